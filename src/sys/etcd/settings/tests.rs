use serde_json::json;

use super::*;

fn refused(text: &str, version: &str) -> String {
    let checked = parse(text.as_bytes()).and_then(|values| {
        let version = EtcdVersion::parse(version).unwrap();
        Settings { path: PathBuf::new(), values }.check(version).map_err(|error| error.problem)
    });
    checked.err().map(|problem| problem.to_string()).unwrap_or_default()
}

#[test]
fn values_as_people_write_them_become_what_etcd_reads() {
    let text = "\u{feff}quota-backend-bytes: ' 8000'\r\nauto-compaction-retention: 1\r\nenable-pprof: 'Yes'\r\n\
                grpc-keepalive-timeout: 2s\r\nlog-level: WARN\r\ncipher-suites: A, B\r\n\
                feature-gates: CompactHashCheck = true\r\n";
    let wanted = json!({
        "quota-backend-bytes": 8000, "auto-compaction-retention": "1", "enable-pprof": true, "log-level": "warn",
        "auto-compaction-mode": "periodic",
        "grpc-keepalive-timeout": 2_000_000_000, "cipher-suites": ["A", "B"], "feature-gates": "CompactHashCheck=true",
    });
    assert_eq!(Value::Object(parse(text.as_bytes()).unwrap()), wanted);
    assert_eq!(parse(b"auto-compaction-retention: 1 hour").unwrap()[RETENTION], "3600s");
    assert!(parse(b"# nothing yet\n").unwrap().is_empty());
}

#[test]
fn a_key_that_the_agent_owns_is_refused_by_name() {
    for key in ["force-new-cluster", "unsafe-no-fsync", "wal-dir", "experimental-initial-corrupt-check", "name"] {
        assert_eq!(refused(&format!("{key}: true"), "3.6.0"), format!("\"{key}\" is the agent's to set"));
    }
    assert!(refused("feature-gates: InitialCorruptCheck=false", "3.6.0").contains("the agent's"));
}

#[test]
fn a_key_that_this_etcd_does_not_know_is_refused_by_name() {
    assert_eq!(refused("quota-bytes: 1", "3.5.16"), "\"quota-bytes\" is no setting of etcd");
    let (old, new) = ("experimental-corrupt-check-time: 1h", "corrupt-check-time: 1h");
    assert_eq!(
        refused(new, "3.5.16"),
        "etcd 3.5.16 does not know corrupt-check-time; write experimental-corrupt-check-time"
    );
    assert!(refused(old, "3.7.0").ends_with("; write corrupt-check-time"));
    assert_eq!([refused(old, "3.5.0"), refused(old, "3.6.9"), refused(new, "3.6.0")], ["", "", ""]);
    assert_eq!(refused("tls-min-version: TLS1.3", "3.5.7"), "etcd 3.5.7 does not know tls-min-version");
    assert_eq!(refused("feature-gates: PriorityRequest=true", "3.6.9"), "etcd 3.6.9 does not know PriorityRequest");
}

#[test]
fn a_value_over_which_etcd_would_not_start_is_refused() {
    for (text, words) in [
        ("quota-backend-bytes: 8GB", "no unit"),
        ("quota-backend-bytes:", "no unit"),
        ("auto-compaction-retention: soon", "a duration"),
        ("{auto-compaction-mode: revision, auto-compaction-retention: 1h}", "cannot both"),
        ("{memory-mlock: true, experimental-memory-mlock: true}", "cannot both"),
        ("{tls-min-version: TLS1.3, cipher-suites: [A]}", "cannot both"),
        ("--quota-backend-bytes=1", "must hold lines"),
    ] {
        assert!(refused(text, "3.6.0").contains(words), "{text}");
    }
}
