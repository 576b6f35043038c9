//! The result of an audit, and its check of the acknowledged writes.

use super::Ack;
use anyhow::{Result, ensure};
use std::collections::{HashMap, HashSet};

#[derive(Debug, Default, PartialEq, serde::Serialize)]
pub struct Audit {
    pub acked: usize,
    /// Acknowledged writes that a member lacks.
    pub lost: usize,
    /// Revisions given to two different writes.
    pub reused_revisions: usize,
    /// Writes that a member holds at another revision than the client was told.
    pub moved_revisions: usize,
    pub audited_members: usize,
    /// Reads, writes, swaps, deletes and leases that were checked for linearizability.
    pub requests: usize,
    pub watch_events: usize,
    /// How often a watch was told to list again.
    pub compacted_watches: usize,
    /// What is wrong with the requests, the leases or the watches.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub violations: Vec<String>,
}

impl Audit {
    pub fn verdict(&self) -> Result<()> {
        ensure!(self.audited_members == 2, "only {} members could be audited", self.audited_members);
        let Self { lost, reused_revisions: reused, moved_revisions: moved, violations, .. } = self;
        ensure!(
            lost + reused + moved == 0,
            "the audit failed: {lost} writes lost, {moved} moved, {reused} revisions reused"
        );
        ensure!(violations.is_empty(), "the audit failed: {}", violations.join("; "));
        Ok(())
    }
}

pub(super) fn compare(acks: &[Ack], members: &[HashMap<String, i64>]) -> Audit {
    let count = |wrong: fn(&Ack, Option<&i64>) -> bool| {
        acks.iter().filter(|ack| members.iter().any(|keys| wrong(ack, keys.get(&ack.key)))).count()
    };
    Audit {
        acked: acks.len(),
        lost: count(|_, held| held.is_none()),
        reused_revisions: acks.len() - acks.iter().map(|ack| ack.revision).collect::<HashSet<_>>().len(),
        moved_revisions: count(|ack, held| held.is_some_and(|revision| *revision != ack.revision)),
        audited_members: members.len(),
        ..Audit::default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::power::Node;

    #[test]
    fn the_audit_finds_what_only_one_member_got_wrong() {
        let ack = |key: &str, revision| Ack { key: key.into(), revision, by: Node::A, sent: 0.0, at: 0.0 };
        let acks = [ack("kept", 1), ack("lost", 2), ack("reuses", 2), ack("moved", 3)];
        let right: HashMap<_, _> = acks.iter().map(|ack| (ack.key.clone(), ack.revision)).collect();
        let mut wrong = right.clone();
        wrong.remove("lost");
        wrong.insert("moved".into(), 9);
        let expected = Audit {
            acked: 4,
            lost: 1,
            reused_revisions: 1,
            moved_revisions: 1,
            audited_members: 2,
            ..Audit::default()
        };
        assert_eq!(compare(&acks, &[right, wrong]), expected);
    }
}
