//! When a node that has booted without its peer may end corosync's wait for it. Pacemaker then fences the peer.

use std::time::Duration;

use crate::decide::{Step, Write, keep_off, witness};
use crate::health::Forecast;
use crate::state::attributes::Change;
use crate::state::data::Ground;
use crate::state::fact::Fact;
use crate::state::facts::{Facts, Presence};
use crate::state::witness::Entry;

/// For the network to come up, and for a peer whose power came back at the same time to be heard.
pub const GRACE: Duration = Duration::from_secs(30);

#[derive(Clone, Copy, Debug)]
pub struct Boot {
    /// corosync has had another node in its membership since it started.
    pub peer_heard: bool,
    pub awaits_quorum: bool,
    pub waited: Duration,
    /// The wait has been ended once, and the peer has not been heard since.
    pub spent: bool,
    /// A witness lets only one node go on, so two cannot fence each other in turn.
    pub has_witness: bool,
}

/// What Pacemaker would do with quorum.
pub struct Prospect {
    pub facts: Facts,
    /// Fencing is on, also for a node that has not been seen since the start.
    pub fences_unseen_nodes: bool,
    /// Why it would start nothing here.
    pub problem: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Next {
    /// The next boot may act again, and this one is over.
    Rearm,
    Wait(String),
    /// Do these things, and then carry [`GOING_ON`] out.
    GoOn(Preparation),
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Preparation {
    /// The record to create at the witness. If the peer has been quicker, this node does not go on.
    pub record: Option<Write>,
    /// The changes that a power cut may have kept from the CIB's file.
    pub changes: Vec<Change>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Deed {
    RecordSpent,
    EndWait,
}

/// In this order, as the node may be switched off as soon as it has quorum.
pub const GOING_ON: [Deed; 2] = [Deed::RecordSpent, Deed::EndWait];

/// `look` is costly, and called only where its answer counts.
pub fn next(boot: Boot, look: impl FnOnce() -> Result<Prospect, String>) -> Next {
    let wait = |why: &str| Next::Wait(why.into());
    match boot {
        Boot { peer_heard: true, .. } => Next::Rearm,
        Boot { awaits_quorum: false, .. } => wait("this node has quorum, and has not heard its peer"),
        Boot { spent: true, has_witness: false, .. } => {
            wait("this node has booted alone before, and has not heard its peer since")
        }
        Boot { waited, .. } if waited < GRACE => wait("giving the peer time to boot"),
        _ => look().and_then(may_serve).map_or_else(Next::Wait, Next::GoOn),
    }
}

/// Asks the rules what a start would do once the peer is fenced.
fn may_serve(Prospect { mut facts, fences_unseen_nodes, problem }: Prospect) -> Result<Preparation, String> {
    problem.map_or(Ok(()), Err)?;
    if !fences_unseen_nodes {
        return Err("Pacemaker would not fence the peer, as stonith-enabled or startup-fencing is off".into());
    }
    if has_won(&facts) {
        return Ok(Preparation::default());
    }
    let Fact::Known(cluster) = &mut facts.cluster else { return Err("Pacemaker does not answer".into()) };
    cluster.peer = Presence::Offline;
    if facts.peer.etcd.status().is_some() {
        return Err(format!("etcd runs on {}", facts.peer.name));
    }
    let changes = keep_off::while_unheard(&facts).unwrap_or_default();
    if facts.here.witness_chain().is_some() {
        return by_witness(facts).map(|record| Preparation { record, changes });
    }
    let was_alone = facts.here.holding().alone;
    let decision = Forecast::of(facts).decision;
    match (was_alone, starts(&decision.step)) {
        (true, true) => Ok(Preparation { record: None, changes }),
        (true, false) => Err(format!("[{}] {}", decision.rule, decision.reason)),
        (false, _) => Err("this node was not the only voter, so its peer may have newer data".into()),
    }
}

/// Pacemaker needs no quorum to start etcd beside a witness, so this node may serve already.
fn has_won(f: &Facts) -> bool {
    let alone = f.here.etcd.serving().map(|status| Entry::Alone(status.identity));
    alone.is_some() && alone == f.chain.end().filter(|end| !end.rewritten).map(|end| end.link.entry)
}

fn starts(step: &Step) -> bool {
    matches!(step, Step::Launch | Step::Force | Step::Bump(_) | Step::Adopt | Step::EndReplay(_))
}

/// The record to create first, if the witness lets this node go on.
fn by_witness(facts: Facts) -> Result<Option<Write>, String> {
    if !witness::relies(&facts.here) {
        return Err("the witness was not armed when this node last ran".into());
    }
    let record = witness::next_record(&facts).map_err(|refusal| format!("[{}] {}", refusal.rule, refusal.reason))?;
    let decision = Forecast::of(facts).decision;
    match starts(&decision.step) || matches!(decision.step, Step::Halt | Step::RecordSeed(Ground::Witness)) {
        true => Ok(Some(record)),
        false => Err(format!("[{}] {}", decision.rule, decision.reason)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::health::testing::*;
    use crate::state::data::{Dispute, Record};

    const ALONE: Boot =
        Boot { peer_heard: false, awaits_quorum: true, waited: GRACE, spent: false, has_witness: false };

    fn outcome(boot: Boot, change: impl FnOnce(&mut Prospect)) -> String {
        let facts = stopped(log(1, &[1]), None).facts;
        let mut prospect = Prospect { facts, fences_unseen_nodes: true, problem: None };
        change(&mut prospect);
        format!("{:?}", next(boot, || Ok(prospect)))
    }

    #[test]
    fn the_only_voter_goes_on_once_and_after_the_grace() {
        assert_eq!(outcome(ALONE, |_| {}), "GoOn(Preparation { record: None, changes: [] })");
        assert!(outcome(Boot { waited: GRACE / 2, ..ALONE }, |_| {}).contains("time to boot"));
        assert!(outcome(Boot { spent: true, ..ALONE }, |_| {}).contains("booted alone before"));
        assert_eq!(outcome(Boot { spent: true, peer_heard: true, ..ALONE }, |_| {}), "Rearm");
    }

    #[test]
    fn an_ordered_node_does_not_switch_its_peer_on() {
        let said = outcome(ALONE, |it| {
            let record = Record::of(it.facts.here.identity().unwrap());
            it.facts.here.record = Fact::Known(Record { alone: true, outranks: true, ..record });
        });
        assert!(said.starts_with("GoOn") && said.contains(r#"(StonithAction, Some("off"))"#), "{said}");
    }

    #[test]
    fn a_node_that_would_not_serve_fences_nobody() {
        let waits = |words, change: fn(&mut Prospect)| {
            let said = outcome(ALONE, change);
            assert!(said.starts_with("Wait") && said.contains(words), "{said}");
        };
        waits("not the only voter", |it| it.facts = alone_after_blackout().facts);
        waits("standby", |it| it.problem = Some("a is in standby".into()));
        waits("startup-fencing", |it| it.fences_unseen_nodes = false);
        waits("does not answer", |it| it.facts.cluster = Fact::Absent);
        waits("etcd runs on b", |it| it.facts.peer.etcd = serving(2, &[2]));
        waits("older-copy", |it| {
            let record = Record::of(it.facts.here.identity().unwrap());
            it.facts.here.record = Fact::Known(Record { dispute: Some(Dispute::Behind), ..record });
        });
    }
}
