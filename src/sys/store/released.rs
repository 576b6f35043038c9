//! What each release stored and published is read whole.

use std::path::{Path, PathBuf};

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::config::backup;
use crate::config::params::{Params, TlsFiles};
use crate::engine::payload::Payload;
use crate::sys::certs::Leaf;
use crate::sys::certs::authority::Authority;
use crate::sys::etcd::settings::Settings;
use crate::sys::pacemaker::cib::Cib;
use crate::sys::pacemaker::tuning::{OFF_MS, marker};
use crate::sys::store::backups::Description;
use crate::sys::store::history::Event;
use crate::sys::store::memo::Memo;
use crate::sys::store::versioned::{decode, encode};
use crate::sys::store::{Image, Permit};
use rules::state::data::Record;
use rules::state::notes::Notes;
use rules::state::report::Report;

const FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/release");
const RELEASES: [&str; 2] = ["9d8bba7", LAST];
const LAST: &str = "9178bd8";

/// Whether `new` holds all of `old`. Objects may have gained keys, at any depth.
fn holds(new: &Value, old: &Value) -> bool {
    match (new, old) {
        (Value::Object(new), Value::Object(old)) => {
            old.iter().all(|(key, old)| new.get(key).is_some_and(|new| holds(new, old)))
        }
        (Value::Array(new), Value::Array(old)) => {
            new.len() == old.len() && new.iter().zip(old).all(|(new, old)| holds(new, old))
        }
        _ => new == old,
    }
}

#[track_caller]
fn assert_holds(new: &str, old: &Value) {
    assert!(holds(&serde_json::from_str(new).unwrap(), old), "the release wrote\n{old}\nwhich became\n{new}");
}

/// Each line of `file` is one content that a release wrote.
fn contents(releases: &[&str], file: &str) -> Vec<Value> {
    let read = |release| {
        let text = std::fs::read_to_string(format!("{FOLDER}/{release}/stored/{file}")).unwrap();
        let all = Vec::from_iter(text.lines().filter(|it| !it.is_empty()).map(|it| serde_json::from_str(it).unwrap()));
        assert!(!all.is_empty(), "{file} of {release} is empty");
        all
    };
    releases.iter().flat_map(read).collect()
}

#[track_caller]
fn assert_survive<T: Serialize + DeserializeOwned>(contents: Vec<Value>) {
    for old in contents {
        let read: T = decode(old.to_string().as_bytes()).unwrap_or_else(|why| panic!("{old} {why}"));
        assert_holds(&encode(&read), &old);
    }
}

fn plain(file: &str) -> PathBuf {
    Path::new(FOLDER).join(LAST).join("plain").join(file)
}

#[test]
fn records_survive() {
    assert_survive::<Record>(contents(&RELEASES, "record.jsonl"));
}

/// A peer that runs the last release reads these too, so their version must stay.
#[test]
fn reports_and_their_notes_survive() {
    let mut reports = contents(&RELEASES, "report.jsonl");
    let inner = reports.iter_mut().flat_map(|report| report.as_object_mut().unwrap().values_mut());
    let all_notes = Vec::from_iter(inner.filter_map(|inner| inner.as_object_mut()?.remove("notes")));
    assert!(!all_notes.is_empty());
    for notes in all_notes {
        assert_holds(&json!(serde_json::from_value::<Notes>(notes.clone()).unwrap()).to_string(), &notes);
    }
    assert_survive::<Report>(reports);
}

#[test]
fn the_history_survives() {
    assert_survive::<Event>(contents(&RELEASES, "history.jsonl"));
}

#[test]
fn the_images_version_survives() {
    assert_survive::<Image>(contents(&RELEASES, "image.jsonl"));
}

#[test]
fn permits_survive() {
    assert_survive::<Permit>(contents(&RELEASES, "token.jsonl"));
}

#[test]
fn backup_descriptions_and_stored_settings_survive() {
    assert_survive::<Description>(contents(&[LAST], "description.jsonl"));
    assert_survive::<Settings>(contents(&[LAST], "settings.jsonl"));
}

#[test]
fn memos_come_whole_into_version_2() {
    for mut old in contents(&RELEASES, "memo.jsonl") {
        let memo = Memo::decode(old.to_string().as_bytes()).unwrap_or_else(|why| panic!("{old} {why}"));
        let mut take = |key| old.as_object_mut().unwrap().remove(key).unwrap_or_default();
        let [process, answered, adopted] = ["etcd", "answered", "adopted"].map(&mut take);
        // `heard` cached etcd's last answer, and etcd is now asked at every monitor.
        let [rescue, renounced, giver, unheard, _] =
            ["rescue", "renounced", "orderer", "unheard_since", "heard"].map(&mut take);
        old["version"] = json!(2);
        old["etcd"] = match process {
            Value::Null => json!("nothing"),
            process => json!({"etcd": {"process": process, "answered": answered, "adopted": adopted}}),
        };
        old["order"] = match (rescue == true, renounced == true) {
            (_, true) => json!({"rejoin": giver}),
            (true, _) => json!({"seed": giver}),
            _ => json!("none"),
        };
        if !unheard.is_null() {
            old["since"]["peer_unheard"] = unheard;
        }
        assert_holds(&memo.encode(), &old);
        assert_eq!(Memo::decode(memo.encode().as_bytes()).unwrap(), memo);
    }
}

#[test]
fn the_cas_files_and_a_file_for_the_other_node_open() {
    let authority = Authority::read(plain("authority/ca.pem")).unwrap().unwrap();
    let files = TlsFiles { ca: plain("tls/ca.crt"), cert: plain("tls/node.pem"), key: plain("tls/node.pem") };
    assert!(authority.has_signed(Leaf::read(&files).unwrap().own()));
    let payload = Payload::decode(&std::fs::read(plain("parcel.json")).unwrap()).unwrap();
    let held = std::fs::read_to_string(plain("authority/ca.pem")).unwrap();
    assert!(payload.files().iter().any(|(path, content)| path.ends_with("authority/ca.pem") && *content == held));
}

#[test]
fn the_files_of_settings_open() {
    let read = backup::Settings::read(&plain("backup.yaml"), &Params::lenient(&|_| None)).unwrap();
    assert_eq!((read.retention.last, read.retention.daily, read.keep_free_percent), (12, 3, 5));
    assert_eq!(Vec::from_iter(read.to.iter().map(ToString::to_string)), ["store:/srv/site"]);
    assert!(Settings::read(&plain("etcd.yaml")).unwrap().values.contains_key("auto-compaction-retention"));
}

#[test]
fn the_records_in_the_cib_survive() {
    let cib = Cib::parse(&std::fs::read_to_string(plain("cib.xml")).unwrap()).unwrap();
    let old = serde_json::from_str(cib.meta(&marker("etcd"), "podman-etcd-tuning").unwrap()).unwrap();
    assert_holds(&encode(&cib.tuning("etcd").unwrap().unwrap()), &old);
    assert_eq!(cib.meta("fence-B", OFF_MS), Some("900"));
}

#[test]
fn a_wait_for_a_role_is_known_by_the_text_that_the_last_release_sends() {
    let denied = "cannot talk to a: etcd's authentication is on, and this node's user lacks the root role";
    for (why, is_for_role) in [(denied, true), ("peer.crt has expired", false)] {
        let notes: Notes = serde_json::from_value(json!({"waiting": {"why": why, "cure": {"command": "x"}}})).unwrap();
        assert_eq!((notes.waits_for_role, json!(notes).get("waits_for_role")), (is_for_role, None));
    }
}
