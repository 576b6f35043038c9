//! The record of `tune`: what it has changed, and how far it has come.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::fencing::delays::OPERATOR_DELAYS;
use crate::fencing::key::{DELAY_BASE, Key, REBOOT_ACTION, Setting, Values};
use crate::fencing::readings::Fencing;
use crate::fencing::totem::Totem;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Profile {
    #[default]
    Steady,
    Fast,
    /// A later release has recorded it. It keeps its name, and counts as `Steady`.
    #[serde(untagged)]
    Other(String),
}

impl Profile {
    pub fn name(&self) -> &str {
        match self {
            Profile::Steady => "steady",
            Profile::Fast => "fast",
            Profile::Other(name) => name,
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Tuning {
    pub profile: Profile,
    /// The time that `--fence-time` last gave.
    pub fence_ms: Option<u64>,
    /// The values to put back are in the order in which they were first changed.
    pub former: Vec<Setting>,
    pub former_totem: Totem,
    /// The nodes on which `tune` has run, and what it left in their `corosync.conf`.
    pub written: BTreeMap<String, Totem>,
    /// What a node is about to write there.
    pub writing: Option<Totem>,
    /// `--split-reboot` was given. The release 0.1.0 split the reboot unasked.
    #[serde(default)]
    pub split_on_request: bool,
    /// The time for switching a node off that the delays were made for.
    pub allowed_ms: Option<u64>,
    /// What `fast` has put in a file. A copy of that file can turn up on either node at any time.
    pub short_totem: Option<Totem>,
    pub unfinished: Option<Unfinished>,
}

/// A run that has begun. It is written before anything else is changed, and dropped by the run's last step.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Unfinished {
    pub undo: bool,
    pub boot_alone: bool,
    pub gives_time: bool,
    /// These nodes have yet to do their part.
    pub nodes: Vec<String>,
}

impl Tuning {
    /// The timeouts that the profile wants in each file.
    pub fn totem(&self) -> Totem {
        if self.profile == Profile::Fast { self.former_totem.shortened() } else { self.former_totem }
    }

    /// A node that has replaced another has its file from the survivor, and takes the old one's place in the record.
    pub fn written_on(&self, node: &str, pair: &[&str]) -> Option<Totem> {
        let replaced = || self.written.iter().find(|(name, _)| !pair.contains(&name.as_str())).map(|(_, totem)| totem);
        self.written.get(node).or_else(replaced).copied()
    }

    /// Takes in what this node's file holds. What somebody has put there since `tune` is what to go back to, and what
    /// `tune` has written on either node is not.
    pub fn with_file(mut self, node: &str, pair: &[&str], found: Totem) -> Tuning {
        let own = Vec::from_iter(self.written.values().copied().chain(self.writing).chain(self.short_totem));
        let short = self.former_totem.shortened();
        self.short_totem = self.short_totem.or(own.contains(&short).then_some(short));
        if self.written_on(node, pair).is_some() {
            self.former_totem = self.former_totem.with_news(found, &own);
        }
        self.written = pair.iter().filter_map(|it| Some((it.to_string(), self.written_on(it, pair)?))).collect();
        self
    }

    /// Whether `tune` has made this device's reboot stop at off, and so owes its node the other half.
    pub fn splits_reboot_of(&self, device: &str, cib: &dyn Values) -> bool {
        let key = Key::parameter(device, REBOOT_ACTION);
        self.former.iter().any(|(it, _)| *it == key) && cib.value(&key).as_deref() == Some("off")
    }

    /// The settings with which no reboot is split any more.
    pub fn whole_reboots(&self, cib: &dyn Values) -> Vec<Setting> {
        let is_split = |key: &Key| match key {
            Key::Parameter { of, name } => name == REBOOT_ACTION && self.splits_reboot_of(of, cib),
            _ => false,
        };
        self.former.iter().filter(|(key, _)| is_split(key)).cloned().collect()
    }

    /// What the devices' delays were before `tune`, in the order for putting them back.
    pub fn former_delays(&self) -> impl Iterator<Item = &Setting> {
        self.former.iter().rev().filter(|(key, _)| is_delay(key))
    }

    /// Forgets the delays that OpenShift's operator has set since, as those are no longer for `tune` to put back.
    pub fn leave_to_operator(&mut self, cib: &dyn Values, fencing: &Fencing, [one, other]: [&str; 2]) {
        for (node, seconds) in [one.min(other), one.max(other)].into_iter().zip(OPERATOR_DELAYS) {
            let bases = Vec::from_iter(fencing.devices_for(node).iter().map(|it| Key::parameter(it.id, DELAY_BASE)));
            self.former.retain(|(key, _)| !bases.contains(key) || cib.value(key) != Some(format!("{seconds}s")));
        }
    }

    /// The arguments of the run that has begun, or else of one that brings the pair to the recorded profile.
    pub fn arguments(&self) -> Vec<String> {
        let run = self.unfinished.clone().unwrap_or_default();
        if run.undo {
            return vec!["--undo".into()];
        }
        let mut words = vec!["--profile".into(), if self.profile == Profile::Fast { "fast" } else { "steady" }.into()];
        if let (true, Some(millis)) = (run.gives_time, self.fence_ms) {
            words.extend(["--fence-time".into(), (millis as f64 / 1000.0).to_string()]);
        }
        words.extend(self.split_on_request.then(|| "--split-reboot".into()));
        words.extend(run.boot_alone.then(|| "--boot-alone".into()));
        words
    }
}

fn is_delay(key: &Key) -> bool {
    matches!(key, Key::Parameter { name, .. } if [DELAY_BASE, "pcmk_delay_max", "delay"].contains(&name.as_str()))
}

#[cfg(test)]
mod tests {
    use super::*;

    const PAIR: [&str; 2] = ["a", "b"];

    fn written(totems: &[(&str, Totem)]) -> Tuning {
        Tuning { written: totems.iter().map(|(node, it)| (node.to_string(), *it)).collect(), ..Tuning::default() }
    }

    #[test]
    fn an_edit_by_hand_is_kept_and_one_of_a_killed_tune_is_not_taken_for_it() {
        let (plain, fast) = (Totem::default(), Totem::default().shortened());
        let former = |tuning: Tuning, found| tuning.with_file("a", &PAIR, found).former_totem;
        assert_eq!(former(written(&[("a", fast)]), fast), plain);
        let edited = Totem { token: Some(9000), ..fast };
        assert_eq!(former(written(&[("a", fast)]), edited), Totem { token: Some(9000), ..plain });
        assert_eq!(former(Tuning { writing: Some(fast), ..written(&[("a", plain)]) }, fast), plain);
    }

    #[test]
    fn a_copy_of_a_tuned_file_is_no_edit_by_hand() {
        let (plain, fast) = (Totem::default(), Totem::default().shortened());
        let from_peer = written(&[("a", plain), ("b", fast)]).with_file("a", &PAIR, fast);
        assert_eq!((from_peer.former_totem, from_peer.short_totem), (plain, Some(fast)));
        let from_earlier = Tuning { short_totem: Some(fast), ..written(&[("a", plain), ("b", plain)]) };
        assert_eq!(from_earlier.with_file("a", &PAIR, fast).former_totem, plain);
    }

    #[test]
    fn a_new_node_takes_the_place_of_the_one_that_it_replaced() {
        let fast = Totem::default().shortened();
        assert_eq!(written(&[("a", fast), ("gone", fast)]).written_on("b", &PAIR), Some(fast));
        assert_eq!(written(&[("a", fast)]).written_on("b", &PAIR), None);
    }
}
