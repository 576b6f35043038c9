//! When a pair may be tuned, which nodes have yet to do their part, and whether a tuned pair is still safe.

pub mod change;
pub mod cluster;
pub mod devices;
pub mod goal;
pub mod parts;
pub mod record;
pub mod steps;

use super::{Refusal, needs_actions, refuse};
use crate::fencing::delays::{Lead, Span};
use crate::health::Pair;
use crate::state::advice::Advice;

/// Pacemaker sleeps for a second if it finds updates of the CIB pending when it plans. By then they have been made.
pub const TRANSITION_DELAY_MS: u64 = 50;

pub fn marker(resource: &str) -> String {
    format!("{resource}-only-voter")
}

pub fn alert(resource: &str) -> String {
    format!("{resource}-switch-on")
}

/// Both nodes take part, so each must be able to.
pub fn check(pair: &Pair, splits_reboot: bool) -> Result<(), Refusal> {
    let Some(peer) = &pair.peer else { return refuse("this is the only node", None) };
    if splits_reboot && !pair.plain {
        let why = "--split-reboot is not for OpenShift, which takes the switching on for another fencing of the node";
        return refuse(why, None);
    }
    if pair.facts.peer_is_shell() {
        return refuse(format!("{} runs the shell agent", peer.name), None);
    }
    if pair.facts.cluster.known().is_some_and(|cluster| !cluster.fencing) {
        let cure = pair.misconfigured.as_ref().map(|fault| fault.cure.clone());
        return refuse("fencing is off", cure.unwrap_or_else(|| Advice::run("pcs property set stonith-enabled=true")));
    }
    pair.sides().try_for_each(needs_actions)
}

/// What one run knows of the other node's part.
#[derive(Clone, Copy, Debug, Default)]
pub struct PeersPart {
    /// A run that has not ended waits for the peer.
    pub is_awaited: bool,
    /// That run asked for the same as this one.
    pub is_same_job: bool,
    /// The record does not show the wanted timeouts in the peer's file.
    pub lags: bool,
    /// This node's own files have to change, so the peer's may have to, whatever the record says.
    pub is_in_doubt: bool,
}

impl PeersPart {
    pub fn is_due(self) -> bool {
        self.is_awaited || self.lags || (self.is_in_doubt && !self.is_same_job)
    }
}

/// The delays in force on a tuned pair.
#[derive(Clone, Copy, Debug)]
pub struct Race {
    pub delays: [Span; 2],
    /// `priority-fencing-delay`.
    pub only_voter: u64,
    /// The two delays are the operator's to set, so only `only_voter` is held to account.
    pub is_openshift: bool,
}

impl Race {
    /// Why a split could switch both nodes off, or the one that has the data.
    pub fn flaw(self, lead: Lead) -> Option<String> {
        let (gap, needed) = (self.delays[0].gap(self.delays[1]), lead.only_voter(self.delays));
        if !self.is_openshift && gap < lead.seconds() {
            return Some(format!("the two nodes' fence delays differ by {gap} s, and need {} s", lead.seconds()));
        }
        let beside = if self.is_openshift { " beside the operator's delays" } else { "" };
        (self.only_voter < needed)
            .then(|| format!("priority-fencing-delay is {} s, and needs {needed} s{beside}", self.only_voter))
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::health::testing::*;
    use crate::ops::refusal;

    #[test]
    fn needs_both_nodes() {
        let mut pair = healthy();
        assert!(check(&pair, false).is_ok());
        hinder(peer(&mut pair), NodeState::Offline, "pcs cluster start");
        assert!(refusal(check(&pair, false)).ends_with("-> pcs cluster start"));
    }

    #[test]
    fn the_reboot_is_never_split_on_openshift() {
        assert!(check(&Pair { plain: true, ..healthy() }, true).is_ok());
        assert!(refusal(check(&Pair { plain: false, ..healthy() }, true)).contains("not for OpenShift"));
    }

    #[test]
    fn the_second_node_does_not_send_the_job_back_to_the_first() {
        let first = PeersPart { is_in_doubt: true, ..PeersPart::default() };
        let second = PeersPart { is_same_job: true, ..first };
        let first_again = PeersPart { is_awaited: true, is_in_doubt: false, ..second };
        assert_eq!(
            [first, second, first_again, PeersPart::default()].map(PeersPart::is_due),
            [true, false, true, false]
        );
    }

    #[test]
    fn a_race_is_flawed_once_a_delay_no_longer_gives_the_lead() {
        let lead = Lead::of(Duration::from_secs(1), Duration::from_secs(3));
        let is_flawed = |delays: [u64; 2], only_voter, is_openshift| {
            let delays = delays.map(|seconds| Span { least: seconds, most: seconds });
            Race { delays, only_voter, is_openshift }.flaw(lead).is_some()
        };
        assert!(!is_flawed([4, 0], 9, false) && is_flawed([4, 1], 9, false) && is_flawed([4, 0], 8, false));
        assert!(is_flawed([10, 1], 9, true) && !is_flawed([10, 1], 14, true) && !is_flawed([1, 0], 14, true));
    }
}
