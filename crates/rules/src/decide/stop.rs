//! What a member does for its peer before it stops.

use super::rule::Rule;
use crate::state::etcd::{Etcd, Who};
use crate::state::log::Role;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Farewell {
    /// Hand over leadership and leave the member list, so that the peer keeps quorum.
    Leave,
    /// Hand over leadership and stay a member.
    HandOver,
    Nothing,
}

/// What this member does as it stops, and why. `peer_stays` means that Pacemaker's notification lists the peer as
/// active, and not as stopping.
pub fn farewell(etcd: &Etcd, peer_stays: bool, restart_no_leave: bool) -> (Rule, Farewell, &'static str) {
    let Some(status) = etcd.serving() else {
        return (Rule::Stay, Farewell::Nothing, "etcd does not serve, so the members stay as they are");
    };
    let peer_votes = status.member(Who::Peer).is_some_and(|peer| !peer.learner);
    match (status.role(), peer_votes && peer_stays) {
        (Role::Alone, _) => (Rule::Stay, Farewell::Nothing, "the only voter stays a member"),
        (_, false) => (Rule::Stay, Farewell::Nothing, "no other voter stays active, so this one stays a member"),
        (_, true) if restart_no_leave => (Rule::Stay, Farewell::HandOver, "restart_no_leave is set: staying a member"),
        (Role::Paired, true) => (Rule::Leave, Farewell::Leave, "leaving the member list"),
        (_, true) => (Rule::Stay, Farewell::HandOver, "the other voters keep quorum, so this one stays a member"),
    }
}
