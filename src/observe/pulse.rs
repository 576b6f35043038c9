//! Tells from the database's file that a healthy pair still commits, which costs half as much as asking etcd.

use std::path::Path;
use std::time::Duration;

use crate::agent::Agent;
use crate::deadline::{millis, secs};
use crate::etcd::snapshot;
use crate::host::uptime;
use crate::model::etcd::{Etcd, Status, Who};
use crate::store::memo::Heard;

/// etcd writes what it has applied every 100 ms, and it applies only what a quorum has committed.
const BEAT: Duration = millis(250);
/// The file shows no alarm, change of members or stuck client port, and a compaction writes to it without quorum.
const ASK_EVERY: Duration = secs(5);

/// Anything but two voters that serve is about to change, and must be watched closely.
pub fn worth_keeping(etcd: &Etcd) -> Option<Heard> {
    let status = etcd.serving()?;
    let votes = |who| status.member(who).is_some_and(|member| member.started && !member.learner);
    let is_pair = status.members.len() == 2 && votes(Who::Me) && votes(Who::Peer);
    is_pair.then(|| Heard { at: uptime(), status: status.clone() })
}

/// etcd's last answer, if nothing suggests that it would give another now.
pub fn standing_answer(agent: &Agent) -> Option<Status> {
    let heard = agent.memo.heard.as_ref()?;
    let stands = uptime().saturating_sub(heard.at) < ASK_EVERY
        && agent.memo.etcd.is_some_and(|process| process.is_alive())
        && beats(&agent.params.data_dir);
    stands.then(|| heard.status.clone())
}

/// A time in the future, as after a jump of the clock, is no beat.
fn beats(data_dir: &Path) -> bool {
    let written = snapshot::database(data_dir).metadata().and_then(|file| file.modified());
    written.is_ok_and(|at| at.elapsed().is_ok_and(|age| age < BEAT))
}

#[cfg(test)]
mod tests {
    use std::fs::{self, File};
    use std::time::SystemTime;

    use super::*;
    use crate::model::etcd::Member;
    use crate::model::log::{ClusterId, Identity, MemberId};

    fn is_kept(change: impl FnOnce(&mut Status)) -> bool {
        let voter = |id, who| Member { id: MemberId(id), who, learner: false, started: true };
        let mut status = Status {
            identity: Identity { cluster: ClusterId(7), member: MemberId(1) },
            learner: false,
            leader: Some(MemberId(1)),
            index: 9,
            applied: 9,
            size: 0,
            version: "3.5.16".into(),
            alarms: vec![],
            serving: true,
            members: vec![voter(1, Who::Me), voter(2, Who::Peer)],
        };
        change(&mut status);
        worth_keeping(&Etcd::Answers(status)).is_some()
    }

    #[test]
    fn only_the_answer_of_two_voters_that_serve_is_kept() {
        assert!(is_kept(|_| {}));
        assert!(!is_kept(|status| status.serving = false));
        assert!(!is_kept(|status| status.members.truncate(1)));
        assert!(!is_kept(|status| status.members[1].learner = true));
        assert!(!is_kept(|status| status.members[1].started = false));
        assert!(!is_kept(|status| status.members[1].who = Who::Stranger));
        assert!(!is_kept(|status| status.members.push(Member { who: Who::Stranger, ..status.members[1].clone() })));
        assert_eq!(worth_keeping(&Etcd::Silent), None);
    }

    #[test]
    fn a_database_that_is_missing_old_or_from_the_future_has_no_beat() {
        let data = tempfile::tempdir().unwrap();
        assert!(!beats(data.path()));
        fs::create_dir_all(data.path().join("member/snap")).unwrap();
        let database = File::create(data.path().join("member/snap/db")).unwrap();
        let beats_if_written = |at| database.set_modified(at).is_ok() && beats(data.path());
        assert!(!beats_if_written(SystemTime::now() - BEAT));
        assert!(!beats_if_written(SystemTime::now() + secs(3600)));
        assert!((0..100).any(|_| beats_if_written(SystemTime::now())));
    }
}
