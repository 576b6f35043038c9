//! The settings that a profile comes to on this pair, and the outage to expect from them.

use std::time::Duration;

use super::cluster::Cluster;
use super::record::{Profile, Tuning};
use super::{TRANSITION_DELAY_MS, devices};
use crate::fencing::allowance::Allowance;
use crate::fencing::delays::{Lead, OPERATOR_DELAYS};
use crate::fencing::key::{Key, PRIORITY_DELAY, REBOOT_ACTION, Setting, TRANSITION_DELAY};
use crate::fencing::outage::Outage;
use crate::fencing::readings::InForce;
use crate::fencing::route::Route;
use crate::fencing::totem::Timeouts;
use crate::ops::{Lines, Refusal, refuse};
use crate::state::advice::Advice;

/// What a goal needs to know beside the configuration.
pub struct Readings<'a> {
    pub in_force: InForce<'a>,
    /// The running corosync has these.
    pub timeouts: Timeouts,
    /// The devices among [`devices::splittable`] whose reboot is an off and an on.
    pub to_split: Vec<&'a str>,
}

pub struct Goal {
    /// What an earlier run has changed and this one does not want, and times that no longer hold.
    pub taken_back: Vec<Setting>,
    /// These are in an order in which no two delays are equal on the way.
    pub settings: Vec<Setting>,
    /// These wait until both nodes are known to have the agent that switches a node on again.
    pub split_reboots: Vec<Setting>,
    pub allowance: Allowance,
    pub remarks: Lines,
}

impl Goal {
    /// `routes` are from [`favoured_first`]. `gives_time` says that the record's `fence_ms` is from this very run.
    pub fn of(
        cluster: &Cluster,
        routes: [Route; 2],
        tuning: &Tuning,
        gives_time: bool,
        read: &Readings,
    ) -> Result<Goal, Refusal> {
        let is_openshift = cluster.is_openshift;
        let split = |id: &&str| (Key::parameter(id, REBOOT_ACTION), Some("off".into()));
        let split_reboots: Vec<Setting> = read.to_split.iter().map(split).collect();
        let mut taken_back = tuning.whole_reboots(cluster.values);
        taken_back.retain(|(key, _)| split_reboots.iter().all(|(split, _)| split != key));
        if is_openshift {
            taken_back.extend(tuning.former_delays().cloned());
        }
        let mut remarks = Lines::new();
        if let (true, Some(given)) = (gives_time, tuning.fence_ms) {
            let outdated = devices::outdated_times(&routes, given);
            let risk =
                "a drill took longer than --fence-time says; if a device does so in a split, both nodes can go off";
            remarks.extend((!outdated.is_empty()).then(|| ("Risk", risk.into())));
            taken_back.extend(outdated);
        }

        let timeouts = tuning.totem().timeouts();
        let allowance = Allowance::of(tuning.fence_ms, &routes.each_ref().map(|it| it.with(&taken_back).timing()));
        let lead = Lead::of(allowance.time, Duration::from_millis(timeouts.token));
        let mut settings = match is_openshift {
            true => Vec::new(),
            false => devices::delay_settings([(&routes[1], 0), (&routes[0], lead.seconds())])?,
        };
        let after = routes.each_ref().map(|route| route.with(&taken_back).with(&settings));
        let only_voter = lead.only_voter(after.each_ref().map(|route| route.span(is_openshift)));
        settings.push((Key::property(PRIORITY_DELAY), Some(format!("{only_voter}s"))));
        let outages = routes.each_ref().map(|route| Outage::of(&cluster.fencing, &read.in_force, route, read.timeouts));
        if outages[0].pause_ms == 0 {
            settings.push((Key::property(TRANSITION_DELAY), Some(format!("{TRANSITION_DELAY_MS}ms"))));
        }
        // Until the marker has started, a node on which etcd has stopped loses by this.
        if cluster.priority <= 0 {
            settings.push((Key::meta(cluster.outermost, "priority"), Some("1".into())));
        }

        remarks.insert(0, ("Device", allowance.why.clone()));
        remarks.extend(risks(tuning, !split_reboots.is_empty()));
        if is_openshift {
            remarks.push(("Keeps", "the devices' delays, which are for OpenShift's operator to set".into()));
            let gap = after[0].span(false).gap(after[1].span(false)).min(OPERATOR_DELAYS[0] - OPERATOR_DELAYS[1]);
            if allowance.untimed.is_none() && gap < lead.seconds() {
                let needs = lead.seconds();
                let risk = format!(
                    "the delays differ by {gap} s and need {needs} s, so a split of two voters can switch both off"
                );
                remarks.push(("Risk", risk));
            }
        }
        for (now, route) in outages.iter().zip(&after) {
            let then = Outage {
                timeouts,
                pause_ms: if now.pause_ms == 0 { TRANSITION_DELAY_MS } else { now.pause_ms },
                delay_ms: route.span(false).most.saturating_mul(1000),
                priority_ms: now.priority_ms.map(|_| only_voter.saturating_mul(1000)),
                device_ms: allowance.untimed.is_none().then_some(allowance.time.as_millis() as u64),
                node: now.node.clone(),
            };
            remarks.push(("Outage", now.against(&then)));
        }
        Ok(Goal { taken_back, settings, split_reboots, allowance, remarks })
    }

    /// Whether this former value is still one for an undo to put back. The other node may have done the taking back.
    pub fn holds(&self, former: &Setting) -> bool {
        match &former.0 {
            Key::Parameter { name, .. } if name == REBOOT_ACTION => {
                self.split_reboots.iter().any(|it| it.0 == former.0)
            }
            _ => !self.taken_back.contains(former),
        }
    }
}

/// Refuses a profile that corosync's nodes or links do not allow.
pub fn must_fit(cluster: &Cluster, tuning: &Tuning, has_only_first_link: bool) -> Result<(), Refusal> {
    let steady = Advice::run("podman-etcd tune --profile steady");
    if tuning.profile == Profile::Fast && cluster.nodes > 2 {
        return refuse("corosync's short consensus is safe only with two nodes", steady);
    }
    if tuning.profile == Profile::Fast && !has_only_first_link {
        return refuse(
            "the profile fast is for corosync on one link, number 0: a second link could not take over in time",
            steady,
        );
    }
    Ok(())
}

/// The favoured node is the one with the longer delay so far. `cure` is for a node that cannot be switched off.
pub fn favoured_first<'a>(
    cluster: &Cluster<'a>,
    cure: impl FnOnce() -> Option<Advice>,
) -> Result<[Route<'a>; 2], Refusal> {
    match cluster.fencing.routes(&cluster.pair) {
        Some(mut routes) if routes.iter().all(|route| route.power_level().is_some()) => {
            routes.sort_by_key(|route| (std::cmp::Reverse(route.span(false).most), route.node));
            Ok(routes)
        }
        _ => refuse("each node needs a fence device with which the other can switch it off", cure()),
    }
}

fn risks(tuning: &Tuning, is_split: bool) -> Lines {
    let mut risks = Lines::new();
    if is_split {
        let risk = "if the survivor fails before it has switched a fenced node on, both stay off until somebody comes";
        risks.push(("Risk", risk.into()));
    } else if tuning.split_on_request {
        risks.push((
            "Keeps",
            "fencing's reboot as one action, as no node has a single device that switches off and on".into(),
        ));
    }
    if tuning.profile == Profile::Fast {
        let timeouts = tuning.totem().timeouts();
        let stall = (timeouts.token + timeouts.consensus) as f32 / 1000.0;
        risks.push(("Risk", format!("a node or its network that stalls for {stall} s is fenced")));
    }
    risks
}
