//! The TLS session that monitors resume between two sweeps.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use crate::harness::{Host, SUCCESS, file};

fn host_with_ticket() -> Host {
    let host = Host::sole_voter().with_real_etcd();
    host.run("start").exits(SUCCESS);
    host.run("monitor").exits(SUCCESS);
    host
}

/// A sweep is due at the next monitor, or not for a long time.
fn set_last_sweep(host: &Host, seconds_since_boot: u64) {
    let mut memo: serde_json::Value = serde_json::from_str(&host.text(file::MEMO)).unwrap();
    memo["since"]["sweep"]["secs"] = seconds_since_boot.into();
    host.write(file::MEMO, memo.to_string());
}

#[test]
#[ignore = "slow: make check runs it"]
fn slow_a_ticket_stands_in_for_the_key_until_a_sweep_finds_the_key_gone() {
    let host = host_with_ticket();
    assert_eq!(host.path(file::TICKET).metadata().unwrap().permissions().mode() & 0o777, 0o600);
    host.remove(file::PEER_KEY);
    set_last_sweep(&host, u32::MAX.into());
    let calls = host.calls("");
    host.run("monitor").exits(SUCCESS);
    assert_eq!(host.calls(""), calls, "it had to ask further");

    set_last_sweep(&host, 0);
    host.run("monitor").logs("etcd-peer-master-0.key");
    assert!(!host.has(file::TICKET));
}

#[test]
#[ignore = "slow: make check runs it"]
fn slow_a_damaged_ticket_or_one_of_another_etcd_is_replaced() {
    let host = host_with_ticket();
    let foreign = fs::read(host_with_ticket().path(file::TICKET)).unwrap();
    set_last_sweep(&host, u32::MAX.into());
    for bad in [&foreign[..], &foreign[..foreign.len() / 2], b""] {
        host.write(file::TICKET, bad);
        host.run("monitor").exits(SUCCESS);
        let renewed = fs::read(host.path(file::TICKET)).unwrap();
        assert!(renewed != bad && !renewed.is_empty());
    }
}
