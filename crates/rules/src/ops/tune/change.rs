//! What one run of `tune` changes on this node, and whether the peer has a part to do.

use super::cluster::Cluster;
use super::goal::Goal;
use super::record::{Profile, Tuning, Unfinished};
use super::{PeersPart, alert, marker};
use crate::fencing::key::Setting;
use crate::fencing::totem::Totem;
use crate::ops::Lines;
use crate::state::advice::Advice;

#[derive(Clone, Default)]
pub struct Request {
    /// `None` takes the profile back.
    pub profile: Option<Profile>,
    pub fence_ms: Option<u64>,
    pub split_reboot: bool,
    pub boot_alone: bool,
    /// The unit for booting alone is to be turned on or off on this node.
    pub changes_unit: bool,
}

pub struct Change {
    /// The record to save has this run in `unfinished`.
    pub(super) tuning: Tuning,
    /// The timeouts in this node's file.
    pub(super) found: Totem,
    /// `None` takes the profile back.
    pub(super) goal: Option<Goal>,
    pub(super) changes_unit: bool,
}

impl Change {
    /// There is no change if a pair that is not tuned is to stay so. `goal` works out what a profile comes to.
    pub fn of<E>(
        request: &Request,
        cluster: &Cluster,
        recorded: Option<&Tuning>,
        found: Totem,
        goal: impl FnOnce(&Tuning) -> Result<Goal, E>,
    ) -> Result<Option<Change>, E> {
        let mut tuning = match recorded {
            Some(tuning) => tuning.clone().with_file(cluster.node, &cluster.pair, found),
            None if request.profile.is_none() => return Ok(None),
            None => Tuning { former_totem: found, ..Tuning::default() },
        };
        if let Some(profile) = &request.profile {
            (tuning.profile, tuning.split_on_request) = (profile.clone(), request.split_reboot);
            tuning.fence_ms = request.fence_ms.or(tuning.fence_ms);
            if tuning.profile == Profile::Fast {
                tuning.short_totem = Some(tuning.totem());
            }
        }
        let goal = if request.profile.is_some() { Some(goal(&tuning)?) } else { None };
        let mut change = Change { tuning, found, goal, changes_unit: request.changes_unit };
        let peers = cluster.pair.iter().filter(|node| **node != cluster.node);
        let nodes = peers.filter(|peer| change.peers_part(request, cluster, recorded, peer).is_due());
        change.tuning.unfinished = Some(Unfinished {
            undo: request.profile.is_none(),
            boot_alone: request.boot_alone,
            gives_time: request.fence_ms.is_some(),
            nodes: nodes.map(|node| node.to_string()).collect(),
        });
        Ok(Some(change))
    }

    fn peers_part(&self, request: &Request, cluster: &Cluster, recorded: Option<&Tuning>, peer: &str) -> PeersPart {
        let is_undo = self.goal.is_none();
        let begun = recorded.and_then(|it| Some((it, it.unfinished.as_ref()?)));
        // Only the last step of an undo removes the marker. The release 0.1.0 leaves the record's copy behind then.
        if is_undo && begun.is_some_and(|(_, run)| run.undo) && !cluster.has_marker {
            return PeersPart::default();
        }
        PeersPart {
            is_awaited: begun.is_some_and(|(_, run)| run.nodes.iter().any(|node| node == peer)),
            is_same_job: begun.is_some_and(|(earlier, run)| {
                (run.undo, run.boot_alone, &earlier.profile) == (is_undo, request.boot_alone, &self.tuning.profile)
            }),
            lags: self.tuning.written.get(peer).map_or(!is_undo, |written| *written != self.totem()),
            // Short timeouts can have been copied to the peer, and an undo is the last chance to find them there.
            is_in_doubt: self.changes_unit
                || self.new_totem().is_some()
                || (is_undo && self.tuning.short_totem.is_some()),
        }
    }

    pub(super) fn totem(&self) -> Totem {
        if self.goal.is_some() { self.tuning.totem() } else { self.tuning.former_totem }
    }

    /// The timeouts to write into this node's file, if it has others.
    pub fn new_totem(&self) -> Option<Totem> {
        (self.found != self.totem()).then(|| self.totem())
    }

    /// The command that finishes this run if it is cut short.
    pub fn again(&self, cluster: &Cluster) -> Advice {
        cluster.again(&self.tuning)
    }

    pub fn untimed(&self) -> Option<&str> {
        self.goal.as_ref()?.allowance.untimed.as_deref()
    }

    pub fn awaits_peer(&self) -> bool {
        self.tuning.unfinished.as_ref().is_some_and(|run| !run.nodes.is_empty())
    }

    /// What is to be put back, what is to be set, and what is to be set once both nodes have run the command.
    pub(super) fn settings(&self, cluster: &Cluster) -> [Vec<Setting>; 3] {
        let cib = cluster.values;
        let all = match &self.goal {
            Some(goal) => [goal.taken_back.clone(), goal.settings.clone(), goal.split_reboots.clone()],
            None => [self.tuning.former.iter().rev().cloned().collect(), Vec::new(), Vec::new()],
        };
        all.map(|list| list.into_iter().filter(|(key, value)| cib.has_owner(key) && cib.value(key) != *value).collect())
    }

    pub(super) fn needs_alert(&self) -> bool {
        self.goal.as_ref().is_some_and(|goal| !goal.split_reboots.is_empty())
    }

    pub(super) fn changes(&self, cluster: &Cluster) -> Lines {
        let sets = |what: String, old: String, new: String| ("Sets", format!("{what}: {old} -> {new}"));
        let changes = self.settings(cluster).concat().into_iter();
        let mut plan: Lines = changes
            .map(|(key, new)| sets(key.to_string(), or_dash(cluster.values.value(&key)), or_dash(new)))
            .collect();
        for (name, old, new) in self.found.differences(self.totem()) {
            plan.push(sets(format!("corosync's {name}"), or_dash(old), or_dash(new)));
        }
        let (marker, alert) = (marker(cluster.resource), alert(cluster.resource));
        match (self.goal.is_some(), cluster.has_marker) {
            (true, true) => {}
            (true, false) => {
                plan.push(("Adds", format!("the resource {marker}, by which the only voter wins a fencing race")))
            }
            (false, true) => plan.push(("Removes", format!("the resource {marker} and the record of tune"))),
            (false, false) => plan.push(("Removes", "the record of tune".into())),
        }
        match (self.needs_alert(), cluster.has_alert) {
            (true, false) => plan.push(("Adds", format!("the alert {alert}, which switches a fenced node on"))),
            (false, true) => plan.push(("Removes", format!("the alert {alert}"))),
            _ => {}
        }
        plan
    }

    pub fn plan(&self, cluster: &Cluster) -> Lines {
        let remarks = self.goal.iter().flat_map(|goal| goal.remarks.iter().cloned());
        self.changes(cluster).into_iter().chain(remarks).collect()
    }
}

fn or_dash(value: Option<impl ToString>) -> String {
    value.map_or_else(|| "-".into(), |value| value.to_string())
}
