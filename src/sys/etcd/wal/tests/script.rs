//! A replay by a real etcd, beside the etcd that wrote the log.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use etcd_client::{Compare, CompareOp, DeleteOptions, PutOptions, Txn, TxnOp};

use super::server::{Server, eventually, run};
use crate::sys::etcd::database::{Database, Keys};
use crate::sys::etcd::request::{self, Kind};
use crate::sys::etcd::snapshot;
use crate::sys::etcd::wal::{Blank, WalError, find_stretch};

async fn save(server: &Server, path: PathBuf) -> PathBuf {
    let (mut pieces, mut bytes) = (server.client().await.snapshot().await.unwrap(), Vec::new());
    while let Some(piece) = pieces.message().await.unwrap() {
        bytes.extend(piece.blob());
    }
    fs::write(&path, bytes).unwrap();
    path
}

/// Writes of each kind, of which some take no effect. Gives how many of them could have.
async fn work(server: &Server) -> usize {
    let mut client = server.client().await;
    for at in 0..300 {
        let written = client.put(format!("k/{at}"), vec![b'v'; at * 30], None).await.unwrap();
        let seen = written.header().unwrap().revision() - at as i64 % 2;
        let is_unchanged = Compare::mod_revision(format!("k/{at}"), CompareOp::Equal, seen);
        client
            .txn(Txn::new().when([is_unchanged]).and_then([TxnOp::put("winner", at.to_string(), None)]))
            .await
            .unwrap();
    }
    client.compact(200, None).await.unwrap();
    client.delete("k/1", Some(DeleteOptions::new().with_prefix())).await.unwrap();
    client.user_add("guest", "pass", None).await.unwrap();
    let lease = client.lease_grant(2, None).await.unwrap().id();
    client.put("leased", "yes", Some(PutOptions::new().with_lease(lease))).await.unwrap();
    602
}

#[test]
#[ignore = "needs ETCD_BIN_DIR"]
fn real_etcd_replays_in_rounds_to_the_same_keys_and_lets_no_lease_run_out() {
    run(async {
        let ([live], mut replayer) = (Server::cluster(&[]).await, Server::new("replay", &["--snapshot-count=1000000"]));
        let (folder, dir) = (tempfile::tempdir().unwrap(), replayer.data_dir());
        let earlier = save(&live, folder.path().join("earlier")).await;
        let writes = work(&live).await;
        let later = save(&live, folder.path().join("later")).await;
        let [first, last] = [&earlier, &later].map(|file| Database::read(file).unwrap().index);
        let mut entries = Vec::new();
        let stretch = find_stretch(&live.data_dir(), first, last, None).unwrap().unwrap();
        let read = stretch.read(|entry| {
            entries
                .extend(Some((request::kind(entry), entry.data.clone())).filter(|(kind, _)| *kind != Kind::Membership));
            Ok::<_, WalError>(())
        });
        read.unwrap();
        assert_eq!(entries.iter().filter(|(kind, _)| *kind == Kind::Write).count(), writes);

        let etcdutl = Path::new(&std::env::var_os("ETCD_BIN_DIR").unwrap()).join("etcdutl");
        let absent = Server::new("absent", &[]);
        let members = format!("--initial-cluster=replay={},absent={}", replayer.peer_url, absent.peer_url);
        let mut restore = Command::new(etcdutl);
        restore.args(["snapshot", "restore", "--name=replay", "--initial-advertise-peer-urls", &replayer.peer_url]);
        let output = restore.arg(&members).arg(&earlier).arg("--data-dir").arg(&dir).output().unwrap();
        assert!(output.status.success(), "{output:?}");
        let (blank, file) = (Blank::read(&dir).unwrap(), snapshot::database(&dir));
        for (round, linger) in entries.chunks(400).zip([0, 4]) {
            let mut script = blank.script(Database::read(&file).unwrap().index).unwrap();
            round.iter().for_each(|(_, data)| script.add(data.clone()).unwrap());
            let committed = script.commit().unwrap();
            replayer.start(&[]);
            eventually("the replay", async || Database::read(&file).ok().filter(|it| it.index == committed)).await;
            tokio::time::sleep(Duration::from_secs(linger)).await;
            replayer.kill();
        }
        let [found, wanted] = [&file, &later].map(|path| Keys::open(path).unwrap());
        assert_eq!(found.fingerprint().unwrap(), wanted.fingerprint().unwrap());
        assert_eq!((found.fingerprint().unwrap().leases.len(), found.with_prefix(b"k/").unwrap().len()), (1, 189));
        let (revision, mut events) = (Database::read(&file).unwrap().revision, Vec::new());
        found.events(revision - 2, |event| events.push((revision - event.revision, event.is_delete))).unwrap();
        assert_eq!(events, [vec![(1, true); 111], vec![(0, false)]].concat());
    });
}
