//! Snapshots that a real etcd wrote, checked against what that etcd says.

use std::fs;

use etcd_client::{AlarmAction, AlarmType, CompactionOptions};
use openssl::sha::sha256;

use super::*;
use crate::sys::etcd::snapshot;
use crate::sys::etcd::wal::tests::server::{Server, eventually, run};

fn read(bytes: &[u8]) -> Result<Database, String> {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, bytes).unwrap();
    let database = Database::parse(file.path()).map_err(|flaw| flaw.to_string())?;
    let mut checksum = Checksum::default();
    bytes.chunks(4099).for_each(|piece| checksum.add(piece));
    checksum.finish(database.has_hash).map(|_| database).map_err(|flaw| flaw.to_string())
}

async fn snapshot_of(server: &Server) -> Vec<u8> {
    let (mut stream, mut bytes) = (server.client().await.snapshot().await.unwrap(), Vec::new());
    while let Some(piece) = stream.message().await.unwrap() {
        bytes.extend(piece.blob());
    }
    bytes
}

#[test]
fn what_is_no_database_is_named_as_such() {
    assert_eq!(read(b"").unwrap_err(), "is empty");
    for foreign in [&b"kind: Pod\n"[..], &[0; 16384], &[0xff; 70000]] {
        assert_eq!(read(foreign).unwrap_err(), "is not an etcd snapshot");
    }
}

#[test]
fn a_file_that_cannot_be_understood_is_not_taken_for_unused() {
    let file = tempfile::NamedTempFile::new().unwrap();
    assert!(Database::is_unused(file.path()));
    fs::write(&file, [0; 16384]).unwrap();
    assert!(!Database::is_unused(file.path()) && !Database::is_unused(&file.path().join("absent")));
}

#[test]
#[ignore = "needs ETCD_BIN_DIR"]
fn real_etcd_leaves_an_unused_database_after_a_failed_join_and_then_runs_on_it() {
    run(async {
        let (mut server, absent) = (Server::new("one", &[]), Server::new("two", &[]));
        let path = snapshot::database(&server.data_dir());
        server.join(&absent);
        eventually("the join to fail", async || server.has_ended().then_some(())).await;
        server.kill();
        assert!(path.metadata().unwrap().len() > 0 && Database::is_unused(&path));

        server.start(&[&format!("--initial-cluster=one={}", server.peer_url)]);
        server.put("key", 1).await;
        server.kill();
        assert!(!Database::is_unused(&path));
    })
}

#[test]
fn the_checksum_is_that_of_the_whole_file_however_it_arrives() {
    let file = [&[7; 100][..], &sha256(&[7; 100])].concat();
    for length in [1, 31, 32, 33, 200] {
        let mut checksum = Checksum::default();
        file.chunks(length).for_each(|piece| checksum.add(piece));
        assert_eq!(checksum.finish(true).unwrap(), String::from_iter(sha256(&file).map(|it| format!("{it:02x}"))));
    }
}

#[test]
#[ignore = "needs ETCD_BIN_DIR"]
fn real_etcd_agrees_on_the_revision_also_once_its_newest_key_is_compacted_away() {
    run(async {
        let [server] = Server::cluster(&[]).await;
        for number in 0..300 {
            server.put(&format!("key/{number}"), 3000).await;
        }
        let (mut client, status) = (server.client().await, server.status().await);
        let (database, header) = (read(&snapshot_of(&server).await).unwrap(), status.header().unwrap());
        assert_eq!((database.has_hash, database.revision as i64), (true, header.revision()));
        assert_eq!(database.members, [MemberId(header.member_id())].into());
        assert_eq!(database.possible_clusters(), [ClusterId(header.cluster_id())].into());
        assert_eq!((database.has_auth, &database.alarms[..]), (false, &[][..]));
        let running = EtcdVersion::parse(status.version()).unwrap();
        assert_eq!(database.cluster_version, Some(EtcdVersion { patch: 0, ..running }));

        let revision = client.delete("key/299", None).await.unwrap().header().unwrap().revision();
        client.compact(revision, Some(CompactionOptions::new().with_physical())).await.unwrap();
        assert_eq!(read(&snapshot_of(&server).await).unwrap().revision as i64, revision);
    })
}

#[test]
#[ignore = "needs ETCD_BIN_DIR"]
fn real_etcd_snapshots_show_their_alarms_and_their_authentication() {
    run(async {
        let [server] = Server::cluster(&[]).await;
        let mut client = server.client().await;
        client.user_add("root", "secret", None).await.unwrap();
        client.user_grant_role("root", "root").await.unwrap();
        client.alarm(AlarmAction::Activate, AlarmType::Nospace, None).await.unwrap();
        assert_eq!(read(&snapshot_of(&server).await).unwrap().alarms, [Kind::NoSpace]);
        client.auth_enable().await.unwrap();
        let path = snapshot::database(&server.data_dir());
        eventually("the flag to be stored", async || Database::read(&path).ok().filter(|it| it.has_auth)).await;
    })
}

#[test]
#[ignore = "needs ETCD_BIN_DIR"]
fn real_etcd_snapshots_are_refused_after_any_cut_or_flip() {
    let whole = run(async { snapshot_of(&Server::cluster::<1>(&[]).await[0]).await });
    let hashless = &whole[..whole.len() - 32];
    assert!(!read(hashless).unwrap().has_hash);
    for length in [100, 4096, 8192, 8192 + 32, hashless.len() - 512, hashless.len() + 1, whole.len() - 1] {
        assert!(read(&whole[..length]).unwrap_err().starts_with("is cut short"), "at {length}");
    }
    // The heads of the pages, where the reader finds its way.
    for at in (0..whole.len()).filter(|at| at % 4096 < 160) {
        let mut flipped = whole.clone();
        flipped[at] ^= 0x81;
        assert!(read(&flipped).is_err(), "at {at}");
    }
}
