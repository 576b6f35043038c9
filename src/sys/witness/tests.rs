use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::sync::{Arc, Mutex};

use rules::state::log::{Identity, MemberId};
use rules::state::witness::{ChainId, Entry, Link};

use super::chain::Chain;
use super::*;
use crate::deadline::secs;

fn chain<'a>(place: &'a Place, credentials: Option<&'a Credentials>) -> Chain<'a> {
    Chain { objects: Objects { place, credentials, deadline: Deadline::after(secs(30)) }, id: ChainId(7), node: "a" }
}

fn alone(member: u64) -> Entry {
    Entry::Alone(Identity { member: MemberId(member), ..Identity::default() })
}

fn in_folder(test: impl FnOnce(Chain, &std::path::Path)) {
    let folder = tempfile::tempdir().unwrap();
    let place = Place::Folder(folder.path().into());
    chain(&place, None).create(0, Entry::Begun, 0).unwrap();
    test(chain(&place, None), folder.path());
}

#[test]
fn finds_the_end_of_a_chain_of_any_length_and_the_index_under_it() {
    in_folder(|chain, _| {
        for number in 1..20 {
            let link = chain.contend(number, alone(1), 5).unwrap();
            assert_eq!(chain.end(Link::default(), 0).unwrap().link, link);
        }
        assert_eq!(chain.end(Link::default(), 19).unwrap().index, 5);
        chain.store_index(19, 90).unwrap();
        assert_eq!(chain.end(Link::default(), 0).unwrap().index, 90);
    });
}

#[test]
fn a_node_loses_to_its_peer_and_not_to_its_own_gate() {
    in_folder(|chain, _| {
        chain.contend(1, alone(1), 0).unwrap();
        assert!(matches!(chain.contend(1, alone(2), 0), Err(WitnessError::Taken(1))));
        assert_eq!(chain.contend(1, alone(1), 0).unwrap().number, 2);
        chain.race().unwrap();
    });
}

#[test]
fn a_store_that_is_rolled_back_rewritten_or_gone_is_told_from_a_sound_one() {
    in_folder(|chain, folder| {
        let seen = chain.contend(1, alone(1), 0).unwrap();
        assert!(matches!(chain.end(seen, 2), Err(WitnessError::Missing(2))));
        std::fs::remove_file(folder.join("0000000000000007-00000001.json")).unwrap();
        assert!(matches!(chain.end(seen, 0), Err(WitnessError::Missing(1))));
        chain.contend(1, alone(2), 0).unwrap();
        assert!(chain.end(seen, 0).unwrap().rewritten);
        assert!(matches!(Chain { id: ChainId(8), ..chain }.end(Link::default(), 0), Err(WitnessError::Missing(0))));
        std::fs::remove_dir_all(folder).unwrap();
        assert!(chain.create(2, alone(2), 0).is_err() && !folder.exists());
    });
}

#[test]
fn opens_a_version_1_record_and_names_one_that_is_damaged() {
    in_folder(|chain, folder| {
        let path = folder.join("0000000000000007-00000001.json");
        let text = r#"{"version":1,"chain":7,"number":1,"nonce":9,"entry":{"both_vote":[18446744073709551615,[1,2]]},"index":4,"node":"a","at":"2026-01-02T03:04:05Z"}"#;
        std::fs::write(&path, text).unwrap();
        assert_eq!(chain.end(Link::default(), 0).unwrap().link.to_string(), "record 1: members 1 and 2 both vote");
        std::fs::write(&path, &text[..40]).unwrap();
        assert!(chain.end(Link::default(), 0).unwrap_err().to_string().contains("00000001.json is damaged"));
    });
}

/// A server that keeps one object and ignores `if-none-match`. It answers each write with `status`.
fn careless_store(status: u16) -> (Credentials, Arc<Mutex<String>>) {
    let (listener, heads) = (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::new(Mutex::new(String::new())));
    let text = format!(
        "AWS_ACCESS_KEY_ID=id\nAWS_SECRET_ACCESS_KEY=s3cret\nAWS_ENDPOINT_URL=http://{}",
        listener.local_addr().unwrap()
    );
    let (seen, mut object) = (heads.clone(), Vec::new());
    std::thread::spawn(move || {
        for mut stream in listener.incoming().map(|it| BufReader::new(it.unwrap())) {
            let head = Vec::from_iter((&mut stream).lines().map(Result::unwrap).take_while(|line| !line.is_empty()));
            let length = head.iter().find_map(|line| line.strip_prefix("Content-Length: ")?.parse().ok());
            if let Some(length) = length {
                object = vec![0; length];
                stream.read_exact(&mut object).unwrap();
            }
            let (status, body) = if length.is_some() { (status, &[][..]) } else { (200, &object[..]) };
            *seen.lock().unwrap() += &head.join("\n");
            write!(stream.get_mut(), "HTTP/1.1 {status} -\r\nContent-Length: {}\r\n\r\n", body.len()).unwrap();
            stream.get_mut().write_all(body).unwrap();
        }
    });
    (Credentials::parse(text.as_bytes()).unwrap(), heads)
}

#[test]
fn a_store_that_takes_both_creations_is_refused() {
    let ((credentials, heads), place) = (careless_store(200), "s3://bucket/site".parse().unwrap());
    assert!(matches!(chain(&place, Some(&credentials)).race(), Err(WitnessError::NotExclusive)));
    let heads = heads.lock().unwrap();
    assert!(
        heads.contains("PUT /bucket/site/0000000000000007-trial-") && heads.contains("if-none-match: *"),
        "{heads}"
    );
    assert!(heads.contains("AWS4-HMAC-SHA256 Credential=id/") && !heads.contains("s3cret"), "{heads}");
}

#[test]
fn a_write_that_seemed_to_fail_is_read_back() {
    let ((credentials, _), place) = (careless_store(504), "s3://bucket".parse().unwrap());
    assert_eq!(chain(&place, Some(&credentials)).contend(3, alone(1), 0).unwrap().number, 3);
}
