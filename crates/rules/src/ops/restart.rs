//! When a member may be restarted.

pub mod steps;

use super::activity::respect_turn;
use super::upgrade::{check_path, version_gap};
use super::{Plan, Refusal, needs_actions, refuse};
use crate::health::{Pair, Side, Verdict, is_redundant_but_for_space};
use crate::state::advice::Advice;
use crate::state::attributes::Attribute;
use crate::state::etcd::Status;
use crate::state::notes::Next;

pub fn must_be_calm(pair: &Pair, flagged: Option<&str>) -> Result<(), Refusal> {
    must_be_steady(pair, flagged)?;
    version_gap(pair).map_or(Ok(()), |(why, cure)| refuse(why, cure))
}

/// Calm, but that the members may be of two versions, as they are halfway through an upgrade.
pub(super) fn must_be_steady(pair: &Pair, flagged: Option<&str>) -> Result<(), Refusal> {
    let is_single = pair.peer.is_none() && pair.here.etcd.serving().is_some();
    if !is_redundant_but_for_space(pair) && !is_single {
        let verdict = Verdict::of(pair);
        return refuse(verdict.summary, verdict.next);
    }
    pair.sides().try_for_each(needs_actions)?;
    must_be_settled(pair, flagged)
}

/// No member restarts, or is about to.
pub(super) fn must_be_settled(pair: &Pair, flagged: Option<&str>) -> Result<(), Refusal> {
    let facts = &pair.facts;
    let busy = |why: String| refuse(why, Advice::see("podman-etcd status --watch"));
    let flags = [facts.attribute(Attribute::RestartNoLeave), facts.peer_attribute(Attribute::RestartNoLeave)];
    let reports = [facts.here.published_active(), facts.peer_active()];
    for ((side, flag), report) in pair.sides().zip(flags).zip(reports) {
        let name = side.name();
        match (flag.is_some(), flagged == Some(name)) {
            (true, false) => return busy(format!("another restart is under way on {name}")),
            (false, true) => return busy(format!("restart_no_leave is not set on {name}")),
            _ if report.is_some_and(|active| active.turn) => return busy(format!("{name} is loading a new CA bundle")),
            _ if !side.place.is_started() => {
                return busy(format!("Pacemaker shows {name} as {}", side.place.state));
            }
            _ => {}
        }
    }
    Ok(())
}

pub fn check(pair: &Pair) -> Result<Plan, Refusal> {
    respect_turn(pair)?;
    must_be_calm(pair, None)?;
    let names = Vec::from_iter(turns(pair).into_iter().map(Side::name));
    Ok(Plan::from([("Restarts", names.join(", then ")), ("Costs", "a pause in writes while each is down".into())]))
}

/// Whether the members that the restarts would bring suit the cluster, and each other. A tag may name another etcd by now.
pub fn check_next(pair: &Pair, members: &[Next]) -> Result<(), Refusal> {
    for Next { version, has_v2_data, .. } in members {
        version.map_or(Ok(()), |version| check_path(pair, version, *has_v2_data))?;
    }
    let [one, other] = members else { return Ok(()) };
    if one.tls.as_ref().zip(other.tls.as_ref()).is_some_and(|(one, other)| !one.suits(other)) {
        return refuse("the new settings of the two nodes have no TLS version or cipher suite in common", None);
    }
    match one.version.zip(other.version) {
        Some((one, other)) if (one.major, one.minor) != (other.major, other.minor) && pair.plain => {
            refuse(format!("the image holds etcd {one} on one node, and {other} on the other"), None)
        }
        _ => Ok(()),
    }
}

pub fn turns(pair: &Pair) -> Vec<&Side> {
    let mut sides: Vec<_> = pair.sides().collect();
    sides.sort_by_key(|side| side.etcd.status().is_some_and(Status::leads));
    sides
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::health::testing::*;
    use crate::ops::refusal;
    use crate::state::fact::Fact;
    use crate::state::notes::Tls;
    use crate::state::version::EtcdVersion;

    #[test]
    fn the_leader_goes_last() {
        assert_eq!(check(&healthy()).unwrap().lines()[0].1, "b, then a");
    }

    #[test]
    fn what_the_restarts_would_bring_must_be_a_safe_step_and_able_to_talk() {
        let next = |version, v1_2: bool| Next {
            version: EtcdVersion::parse(version),
            tls: Some(Tls { v1_2, v1_3: !v1_2, ciphers: Vec::new(), rsa: false }),
            has_v2_data: false,
        };
        let check = |members: [Next; 2]| check_next(&healthy(), &members);
        assert!(check([next("3.5.30", true), next("3.5.16", true)]).is_ok());
        assert!(check([next("3.5.30", true), Next::default()]).is_ok());
        assert!(refusal(check([next("3.5.16", true), next("3.5.16", false)])).contains("in common"));
        assert!(refusal(check([next("3.6.13", true), next("3.6.13", true)])).contains("3.5.26 or later"));
    }

    #[test]
    fn a_full_database_does_not_block_the_restart_that_raises_its_quota() {
        let mut pair = healthy();
        let crate::state::etcd::Etcd::Answers(status) = &mut pair.here.etcd else { unreachable!() };
        status.alarms.push("memberID:1 alarm:NOSPACE ".into());
        assert!(check(&pair).is_ok());
    }

    #[test]
    fn refuses_a_pair_that_is_not_redundant_or_already_restarting() {
        assert!(refusal(check(&diverged())).contains("diverged"));
        let mut pair = healthy();
        assert!(refusal(must_be_calm(&pair, Some("b"))).contains("not set on b"));
        let Fact::Known(attributes) = &mut pair.facts.attributes else { unreachable!() };
        attributes.peer.insert(Attribute::RestartNoLeave, "true".into());
        assert!(refusal(must_be_calm(&pair, Some("a"))).contains("not set on a"));
        assert!(refusal(check(&pair)).contains("under way on b"));
        assert!(must_be_calm(&pair, Some("b")).is_ok());
    }
}
