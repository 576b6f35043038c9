//! What `status` shows. The JSON keys are a promise to scripts: add, but do not rename.

use jiff::Timestamp;
use serde::Serialize;

use crate::engine::agent::Agent;
use crate::pair::audit::DeviceHealth;
use crate::pair::instance::{Instance, Source};
use crate::pair::last_backup::LastBackup;
use crate::pair::warnings;
use crate::pair::witness::WitnessView;
use rules::health::{Cause, Health, Newer, Pair, Side, Verdict};
use rules::ops::activity::Operations;
use rules::state::advice::Advice;
use rules::state::alarm::Alarm;
use rules::state::etcd::{Etcd, Status, Who};
use rules::state::facts::Bundle;

#[derive(Serialize)]
pub struct View {
    version: u32,
    pub resource: String,
    pub settings_from: Source,
    pub verdict: Health,
    pub cause: Cause,
    /// The pair does not get better unless somebody runs `next`.
    pub needs_operator: bool,
    pub summary: String,
    pub next: Option<Advice>,
    /// Only while no member serves.
    pub newer_data: Option<Newer>,
    /// This node first.
    pub nodes: Vec<NodeView>,
    pub warnings: Vec<String>,
    /// This node's, as is the quota.
    pub trust_expires: Option<Timestamp>,
    pub quota_bytes: Option<u64>,
    /// `None` if it is not known, and a warning then says why.
    pub backup: Option<LastBackup>,
    pub fence_devices: Vec<DeviceHealth>,
    pub operations: Operations,
    pub witness: WitnessView,
}

#[derive(Serialize)]
pub struct NodeView {
    pub name: String,
    address: String,
    pub pacemaker: &'static str,
    pub role: &'static str,
    pub serving: bool,
    pub leader: bool,
    cluster_id: Option<String>,
    pub member_id: Option<String>,
    /// What a running member has applied, or where a stopped one's log ends.
    pub index: Option<u64>,
    pub lag: Option<u64>,
    pub size_bytes: Option<u64>,
    pub etcd_version: Option<String>,
    pub alarms: Vec<String>,
    pub certificate_expires: Option<Timestamp>,
    pub reload: Option<Reload>,
    pub rejoin: Option<Rejoin>,
    /// Why etcd gives no answer.
    pub problem: Option<String>,
    /// The data of a member that does not answer, in words.
    pub data: Option<String>,
}

#[derive(Serialize)]
pub struct Reload {
    /// Why the CA bundle on disk cannot be loaded.
    pub blocked_by: Option<String>,
}

#[derive(Serialize)]
pub struct Rejoin {
    pub stage: &'static str,
    pub percent: Option<u64>,
}

impl View {
    pub fn of(resource: &str, settings_from: Source, pair: &Pair) -> View {
        let Verdict { health: verdict, cause, summary, next } = Verdict::of(pair);
        let nodes = pair.sides().zip([Who::Me, Who::Peer]).map(|(side, who)| NodeView::of(pair, side, who)).collect();
        let (resource, (warnings, trust_expires, quota_bytes, backup)) = (resource.into(), Default::default());
        View {
            version: 1,
            resource,
            settings_from,
            verdict,
            cause,
            needs_operator: next.is_some(),
            summary,
            next,
            newer_data: Newer::of(pair),
            nodes,
            warnings,
            trust_expires,
            quota_bytes,
            backup,
            fence_devices: Vec::new(),
            operations: pair.operations.clone(),
            witness: WitnessView::NONE,
        }
    }

    pub fn with_warnings(self, instance: &Instance, agent: &Agent, pair: &Pair) -> View {
        let trust_expires = warnings::trust_expiry(agent).map(|expiry| expiry.at);
        let mut warnings = warnings::all(agent, pair);
        let backup = LastBackup::of(agent).inspect_err(|error| warnings.push(error.to_string())).ok();
        let witness = WitnessView::of(instance, &pair.facts);
        View { warnings, trust_expires, quota_bytes: warnings::quota_bytes(agent), backup, witness, ..self }
    }
}

impl NodeView {
    fn of(pair: &Pair, side: &Side, who: Who) -> NodeView {
        let (status, log) = (side.etcd.status(), side.data().and_then(|data| data.log()));
        let identity = status.map(|status| status.identity).or(log.map(|log| log.identity));
        let lead = pair.serving().filter(|lead| identity.is_some_and(|identity| lead.entry_of(identity).is_some()));
        NodeView {
            name: side.name().into(),
            address: side.ip.to_string(),
            pacemaker: side.place.state.word(),
            role: role(&side.etcd),
            serving: side.etcd.serving().is_some(),
            leader: status.is_some_and(Status::leads),
            cluster_id: identity.map(|identity| identity.cluster.to_string()),
            member_id: identity.map(|identity| identity.member.to_string()),
            index: status.map(|status| status.applied).or(log.map(|log| log.last_index)),
            lag: status.zip(lead).map(|(status, lead)| lead.applied.saturating_sub(status.applied)),
            size_bytes: status.map(|status| status.size),
            etcd_version: status.map(|status| status.version.clone()),
            alarms: status.iter().flat_map(|it| &it.alarms).filter(|it| Alarm::parse(it).is_some()).cloned().collect(),
            certificate_expires: side.expires.and_then(|at| Timestamp::from_second(at).ok()),
            reload: reload(pair, who),
            rejoin: pair.serving().and_then(|voter| Rejoin::of(voter, who, &side.etcd)),
            problem: match &side.etcd {
                Etcd::Unknown(why) => Some(why.clone()),
                Etcd::Untrusted(why) => Some(why.to_string()),
                _ => None,
            },
            data: side.data().map(ToString::to_string),
        }
    }
}

fn role(etcd: &Etcd) -> &'static str {
    match etcd {
        Etcd::Answers(status) if status.learner => "learner",
        Etcd::Answers(status) if status.leader.is_none() => "no-quorum",
        Etcd::Answers(status) if status.leads() => "leader",
        Etcd::Answers(_) => "follower",
        Etcd::Waiting => "no-quorum",
        Etcd::Down => "stopped",
        Etcd::Silent => "silent",
        Etcd::Untrusted(_) => "untrusted",
        Etcd::Unknown(_) => "unreachable",
    }
}

/// A peer's reload shows only while it holds the turn.
fn reload(pair: &Pair, who: Who) -> Option<Reload> {
    match (who, &pair.facts.here.bundle) {
        (Who::Me, Bundle::Loaded) => None,
        (Who::Me, Bundle::Changed { .. }) => Some(Reload { blocked_by: None }),
        (Who::Me, Bundle::Unusable(why)) => Some(Reload { blocked_by: Some(why.clone()) }),
        _ => pair.facts.peer_active().filter(|active| active.turn).map(|_| Reload { blocked_by: None }),
    }
}

impl Rejoin {
    fn of(voter: &Status, who: Who, etcd: &Etcd) -> Option<Rejoin> {
        let entry = voter.member(who).filter(|entry| entry.learner)?;
        Some(match etcd.status().filter(|status| status.identity.member == entry.id) {
            Some(learner) => {
                let percent = learner.applied.saturating_mul(100) / voter.index.max(1);
                Rejoin { stage: "catching-up", percent: Some(percent.min(100)) }
            }
            None if etcd.is_up() => Rejoin { stage: "copying", percent: None },
            None => Rejoin { stage: "invited", percent: None },
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use rules::health::testing::*;

    #[test]
    fn the_json_keeps_its_keys() {
        let json = serde_json::json!(View::of("etcd", Source::Cib, &healthy()));
        let follower = serde_json::json!({
            "name": "b", "address": "192.0.2.2", "pacemaker": "started", "role": "follower", "serving": true,
            "leader": false, "cluster_id": "c1", "member_id": "2", "index": 99, "lag": 1, "size_bytes": 1048576,
            "etcd_version": "3.5.16", "alarms": [], "certificate_expires": null, "reload": null, "rejoin": null,
            "problem": null, "data": null,
        });
        let wanted = serde_json::json!({
            "version": 1, "resource": "etcd", "settings_from": "cib", "verdict": "redundant",
            "cause": "none", "needs_operator": false, "newer_data": null,
            "summary": "both members vote and serve", "next": null, "nodes": [json["nodes"][0], follower],
            "warnings": [], "trust_expires": null, "quota_bytes": null, "backup": null, "fence_devices": [],
            "operations": { "running": null, "unfinished": [], "turn": null },
            "witness": { "state": "none", "place": null, "chain": null, "last_record": null, "problem": null },
        });
        assert_eq!(json, wanted);
    }

    #[test]
    fn a_missing_leader_is_no_alarm() {
        let mut pair = healthy();
        let Etcd::Answers(status) = &mut pair.here.etcd else { unreachable!() };
        status.alarms = vec!["etcdserver: no leader".into(), "memberID:1 alarm:NOSPACE ".into()];
        assert_eq!(View::of("etcd", Source::Cib, &pair).nodes[0].alarms, ["memberID:1 alarm:NOSPACE "]);
    }

    #[test]
    fn a_learner_shows_how_far_it_has_come() {
        let (Etcd::Answers(mut voter), Etcd::Answers(mut learner)) = (serving(1, &[1, 2]), serving(2, &[1, 2])) else {
            unreachable!()
        };
        (voter.members[1].learner, learner.applied) = (true, 40);
        let progress = |etcd| Rejoin::of(&voter, Who::Peer, &etcd).map(|rejoin| (rejoin.stage, rejoin.percent));
        assert_eq!(progress(Etcd::Down), Some(("invited", None)));
        assert_eq!(progress(Etcd::Answers(learner)), Some(("catching-up", Some(40))));
    }
}
