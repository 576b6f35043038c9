//! What Pacemaker, etcd and the two agents say of the pair.

use rules::decide::removal;
use rules::health::{Forecast, Pair, alarm};
use rules::state::advice::{Problem, word};
use rules::state::attributes::Attribute;
use rules::state::etcd::Who;
use rules::state::version::EtcdVersion;

use crate::engine::agent::Agent;
use crate::engine::review;
use crate::pair::audit::{Check, Finding, Level, found};
use crate::pair::warnings;

/// Before this, an only voter acknowledges a write that is not yet on disk.
const DURABLE: EtcdVersion = EtcdVersion { major: 3, minor: 5, patch: 5 };
/// Before this, `etcdutl` cannot raise the revision.
const RESTORES: EtcdVersion = EtcdVersion { major: 3, minor: 5, patch: 10 };

fn finding(check: Check, level: Level, wanted: &str, Problem { why, cure }: Problem) -> Finding {
    found(check, why).but(level, cure.hint.clone().unwrap_or_else(|| wanted.into()), cure.line())
}

pub fn pacemaker(pair: &Pair) -> Vec<Finding> {
    let orders = [pair.facts.is_ordered(), pair.facts.peer_attribute(Attribute::ForceNewCluster).is_some()];
    let mut findings = Vec::new();
    for (side, is_ordered) in pair.sides().zip(orders) {
        let (name, place) = (side.name(), &side.place);
        findings.extend(match place.start_problem() {
            Some(it) => {
                Some(finding(Check::Pacemaker, Level::Warning, &format!("Pacemaker to run the agent on {name}"), it))
            }
            None => place.is_present().then(|| found(Check::Pacemaker, format!("{} on {name}", place.state))),
        });
        let withdraw = format!("crm_attribute --node {name} --lifetime reboot --name force_new_cluster --delete");
        let order = found(Check::Orders, format!("{name} is ordered to become the only voter (force_new_cluster)"));
        findings.extend(is_ordered.then(|| order.but(Level::Warning, "no order, except during a restore", withdraw)));
    }
    findings.dedup_by(|a, b| a.found == b.found);
    findings.extend(review::not_at_boot().map(|it| finding(Check::Boot, Level::Error, "both services enabled", it)));
    findings
}

pub fn etcd(agent: &Agent, pair: &Pair) -> Vec<Finding> {
    let stranger = pair.serving().and_then(|status| status.member(Who::Stranger));
    let stranger =
        stranger.map(|it| removal(&pair.facts.here, it).cures(format!("member {} is no node of the pair", it.id)));
    let all = [
        alarm(pair).map(|it| finding(Check::Alarms, Level::Error, "no alarm", it)),
        warnings::quota(agent, pair).map(|it| finding(Check::Quota, Level::Warning, "room in the quota", it)),
        agent.params.ignored_by_etcd().map(|ignored| {
            let fix = format!("pcs resource update {} settings_file=FILE", word(&agent.resource));
            found(Check::Settings, ignored).but(
                Level::Warning,
                "those settings in a file, and out of the parameters",
                fix,
            )
        }),
        stranger.map(|it| finding(Check::Members, Level::Error, "two members", it)),
    ];
    let outdated = pair.sides().filter_map(|side| outdated(side.name(), &side.etcd.status()?.version));
    all.into_iter().flatten().chain(outdated).collect()
}

fn outdated(node: &str, version: &str) -> Option<Finding> {
    let version = EtcdVersion::parse(version).filter(|version| *version < RESTORES)?;
    let harm = if version < DURABLE {
        "can lose acknowledged writes"
    } else {
        "cannot restore a backup or raise the revision"
    };
    let wanted = format!("etcd {RESTORES} or later");
    Some(found(Check::Version, format!("etcd {version} on {node} {harm}")).but(
        Level::Error,
        wanted,
        "podman-etcd upgrade IMAGE",
    ))
}

pub fn agents(pair: &Pair) -> Vec<Finding> {
    let start_problem =
        pair.facts.here.start_problem.as_ref().and_then(|_| Forecast::of(pair.facts.clone()).decision.problem());
    let notes =
        pair.sides().flat_map(|side| [pair.note(side, |it| &it.failed_step), pair.note(side, |it| &it.rejoin_problem)]);
    let all = notes.chain([start_problem]).flatten();
    let mut findings =
        Vec::from_iter(all.map(|it| finding(Check::Agent, Level::Error, "a node that can start and rejoin", it)));
    findings.dedup_by(|a, b| a.fix == b.fix);
    findings
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_old_etcd_is_judged_by_what_it_cannot_do() {
        let harm = |version| outdated("a", version).filter(|it| it.level == Level::Error).map(|it| it.found);
        assert!(harm("3.5.4").unwrap().ends_with("can lose acknowledged writes"));
        assert!(harm("3.5.9").unwrap().ends_with("raise the revision"));
        assert!(["3.5.10", "3.6.0", ""].iter().all(|version| outdated("a", version).is_none()));
    }
}
