//! The order in which `tune` changes things. Each node edits its own `corosync.conf`, and the second to do so finishes.
//!
//! A run can die between any two steps, and is safe to repeat. The record says that the run is unfinished from before
//! its first change until after its last, and it holds each former value before that value is replaced.

use super::change::Change;
use super::cluster::Cluster;
use super::record::Tuning;
use crate::fencing::key::Setting;
use crate::fencing::totem::{Timeouts, Totem};

#[derive(Clone, Debug, PartialEq)]
pub enum Step {
    /// Saves the record, with the marker that holds it.
    Save(Box<Tuning>),
    /// Turns the unit for booting alone on or off, if that was asked for.
    ChangeUnit,
    WriteFile(Totem),
    /// Makes these settings in turn, and then checks that each holds.
    Set(Vec<Setting>),
    /// Has corosync read its files again on both nodes, unless it has these timeouts already.
    BringIntoForce(Timeouts),
    AddAlert,
    RemoveAlert,
    /// Removes the alert, the marker and at last the record.
    RemoveAll,
}

impl Change {
    /// `in_force` are the running corosync's timeouts.
    pub fn steps(&self, cluster: &Cluster, in_force: Timeouts) -> Vec<Step> {
        let (mut tuning, totem) = (self.tuning.clone(), self.totem());
        let [back, now, last] = self.settings(cluster);
        for (key, _) in now.iter().chain(&last) {
            if tuning.former.iter().all(|(known, _)| known != key) {
                tuning.former.push((key.clone(), cluster.values.value(key)));
            }
        }
        // Delays that are made for shorter timeouts wait until both nodes have those.
        let token_on = |node: &&str| tuning.written.get(*node).unwrap_or(&tuning.former_totem).timeouts().token;
        let longest = cluster.pair.iter().map(token_on).fold(in_force.token, u64::max);
        let (early, late) = if longest > totem.timeouts().token { (Vec::new(), now) } else { (now, Vec::new()) };
        let set = |settings: Vec<Setting>| (!settings.is_empty()).then_some(Step::Set(settings));

        let mut steps = Vec::new();
        if self.changes_unit || self.awaits_peer() || !self.changes(cluster).is_empty() {
            steps = self.own_part(cluster.node, &tuning);
        }
        steps.extend(set(back).into_iter().chain(set(early)));
        if self.awaits_peer() {
            return steps;
        }
        if cluster.nodes == 2 {
            steps.push(Step::BringIntoForce(totem.timeouts()));
        }
        steps.extend(set(late));
        let Some(goal) = &self.goal else {
            steps.push(Step::RemoveAll);
            return steps;
        };
        steps.push(if self.needs_alert() { Step::AddAlert } else { Step::RemoveAlert });
        steps.extend(set(last));
        tuning.former.retain(|setting| goal.holds(setting));
        tuning.written.insert(cluster.node.into(), totem);
        tuning.allowed_ms = Some(goal.allowance.time.as_millis() as u64);
        steps.push(Step::Save(Tuning { unfinished: None, writing: None, ..tuning }.into()));
        steps
    }

    /// Changes this node's files, between two saves of the record.
    fn own_part(&self, node: &str, tuning: &Tuning) -> Vec<Step> {
        let mut begun = Tuning { writing: self.new_totem(), ..tuning.clone() };
        begun.written.insert(node.into(), self.found);
        begun.unfinished.iter_mut().for_each(|run| run.nodes.push(node.into()));
        let mut done = Tuning { writing: None, ..tuning.clone() };
        done.written.insert(node.into(), self.totem());
        let mut steps = vec![Step::Save(begun.into()), Step::ChangeUnit];
        steps.extend(self.new_totem().map(Step::WriteFile));
        steps.push(Step::Save(done.into()));
        steps
    }

    /// Whether any step would change something. `saved` is the record, if all that `tune` keeps in the CIB is intact.
    pub fn is_needed(&self, cluster: &Cluster, in_force: Timeouts, saved: Option<&Tuning>) -> bool {
        self.steps(cluster, in_force).iter().any(|step| match step {
            Step::Save(tuning) => saved != Some(tuning),
            Step::BringIntoForce(timeouts) => *timeouts != in_force,
            Step::ChangeUnit => self.changes_unit,
            Step::AddAlert => !cluster.has_alert,
            Step::RemoveAlert => cluster.has_alert,
            Step::WriteFile(_) | Step::Set(_) | Step::RemoveAll => true,
        })
    }
}

#[cfg(test)]
mod tests;
