//! Which changes of image are safe, and where an upgrade stands.

pub mod steps;

use super::activity::respect_turn;
use super::restart::{must_be_calm, must_be_steady};
use super::{Plan, Refusal, must_be_plain, refuse};
use crate::health::{Pair, Side, Verdict, alarm};
use crate::state::advice::{Advice, Problem, word};
use crate::state::log::Role;
use crate::state::version::EtcdVersion;

/// Earlier releases can keep removed members in their database, which 3.6 would bring back.
const LEAST_BEFORE_3_6: EtcdVersion = EtcdVersion { major: 3, minor: 5, patch: 26 };
const LEAST_BEFORE_3_6_WITH_V2_DATA: EtcdVersion = EtcdVersion { major: 3, minor: 5, patch: 32 };
const LEAST_BEFORE_3_7: EtcdVersion = EtcdVersion { major: 3, minor: 6, patch: 11 };

/// What the CIB says. Nothing else is kept, so an upgrade goes on from either node.
pub struct Images<'a> {
    pub common: &'a str,
    /// The node that goes first, and its image.
    pub canary: Option<(&'a str, &'a str)>,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Stage {
    Begin,
    /// This node has been given the image.
    First(String),
    /// Both have.
    Second,
    /// The image that is asked for is the one from before that which this node has been given.
    Back {
        node: String,
        given: String,
    },
    Done,
}

pub fn stage(images: &Images, wanted: &str) -> Result<Stage, Refusal> {
    Ok(match (images.canary, images.common == wanted) {
        (None, true) => Stage::Done,
        (None, false) => Stage::Begin,
        (Some((_, image)), true) if image == wanted => Stage::Second,
        (Some((node, image)), false) if image == wanted => Stage::First(node.into()),
        (Some((node, given)), true) => Stage::Back { node: node.into(), given: given.into() },
        (Some((node, image)), false) => {
            let back = match image == images.common {
                true => "Both nodes have been given that image. Finish it first:".into(),
                false => format!("Finish it, or go back with `podman-etcd upgrade {}`.", word(images.common)),
            };
            let finish = Advice::run(format!("podman-etcd upgrade {}", word(image))).after(back);
            return refuse(format!("an upgrade to {image} has begun on {node}"), finish);
        }
    })
}

/// The peer first, so that the node on which the command runs goes on serving until the image has been seen to work.
pub fn turns(pair: &Pair) -> Vec<&str> {
    pair.peer.iter().chain([&pair.here]).map(Side::name).collect()
}

pub fn check(pair: &Pair, stage: &Stage, image: &str) -> Result<Plan, Refusal> {
    must_be_plain(pair.plain, "the image")?;
    let goes_on = |what: String| Ok(Plan::from([("Goes on", what)]));
    match stage {
        Stage::Begin => {}
        Stage::First(node) => return goes_on(format!("with {image}, which {node} has been given")),
        Stage::Second | Stage::Done => return goes_on(format!("with {image}, which both nodes have been given")),
        Stage::Back { node, given } => {
            return check_back(pair, node, given)
                .map(|()| Plan::from([("Goes back", format!("to {image}, on {node}"))]));
        }
    }
    if pair.peer.is_none() {
        let update = Advice::run(format!("pcs resource update {} image={}", word(&pair.resource), word(image)));
        return refuse("no other node can serve meanwhile", update.after("Take a backup, and accept a pause:"));
    }
    alarm(pair).map_or(Ok(()), |it| refuse::<_, Refusal>(it.why, it.cure))?;
    must_be_calm(pair, None)?;
    respect_turn(pair)?;
    if let Some(side) = pair.sides().find(|side| image_on(side).is_none()) {
        let hint = "Install this version of podman-etcd on that node, and wait 30 s.";
        let check = Advice::see("podman-etcd --version").on(side.name()).after(hint);
        return refuse(format!("the agent on {} does not say which image it runs", side.name), check);
    }
    Ok(Plan::from([
        ("Backs up", "before anything changes".into()),
        ("Replaces", format!("{}: each leaves, and rejoins on {image}", turns(pair).join(", then "))),
        ("Costs", "one voter until each has rejoined".into()),
    ]))
}

fn image_on(side: &Side) -> Option<&str> {
    side.notes.as_ref()?.image.as_deref()
}

/// A pair looks the same before a restart as after it, so this takes the word of these nodes.
pub fn has_settled(pair: &Pair, nodes: &[&str], image: &str) -> bool {
    let mut sides = pair.sides().filter(|side| nodes.contains(&side.name()));
    sides.all(|side| image_on(side) == Some(image)) && must_be_steady(pair, None).is_ok()
}

/// How it stands with the node that has been given the image.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum First {
    /// It does not serve on that image, and the other does without it.
    Away,
    /// The other does not serve, so this one may have the only current data. It must not be taken back.
    Needed,
    /// It votes on that image, but the pair has yet to come to rest.
    Votes,
    Settled,
    /// It serves alone on that image. The cluster's version may have risen, so the other can only follow.
    OnlyVoter,
}

pub fn first_member(pair: &Pair, node: &str, image: &str) -> First {
    let side = pair.sides().find(|side| side.name == node && image_on(side) == Some(image));
    match side.and_then(|side| Some((side.etcd.serving()?.role(), side.place.is_started()))) {
        _ if pair.is_split() => First::Needed,
        Some((Role::Alone, true)) => First::OnlyVoter,
        Some(_) if has_settled(pair, &[node], image) => First::Settled,
        Some(_) => First::Votes,
        None if check_back(pair, node, image).is_ok() => First::Away,
        None => First::Needed,
    }
}

/// A node goes back only beside a member that serves on the old image. That one has all the data, and keeps the
/// cluster's version from rising.
pub fn check_back(pair: &Pair, node: &str, given: &str) -> Result<(), Refusal> {
    let serves = |is_it: bool| pair.sides().any(|side| (side.name == node) == is_it && side.etcd.serving().is_some());
    let finish = Advice::run(format!("podman-etcd upgrade {}", word(given)));
    match (serves(true), serves(false)) {
        (_, true) if !pair.is_split() => Ok(()),
        (true, false) => refuse(format!("{node} is the only voter, and the old image may not read its data"), finish),
        _ => {
            let Verdict { summary, next, .. } = Verdict::of(pair);
            refuse(format!("{node} may have the only current data; {summary}"), next)
        }
    }
}

/// Why a pair with two minor versions is not redundant: left alone, the newer member raises the cluster's version.
pub fn version_gap(pair: &Pair) -> Option<(String, Option<Advice>)> {
    let peer = pair.peer.as_ref()?;
    [(&pair.here, peer), (peer, &pair.here)].into_iter().find_map(|(older, newer)| {
        let next = older.notes.as_ref().and_then(|notes| notes.next_version).or_else(|| version_on(older))?;
        let other = version_on(newer).filter(|other| !next.is_at_least(other.major, other.minor))?;
        let why =
            format!("{} could not return with etcd {next}, once {} had run {other} alone", older.name, newer.name);
        // On OpenShift, the operator is on its way to the other node.
        let image = image_on(newer).filter(|_| pair.plain && pair.operations.running.is_none());
        let cure = image.map(|image| match image_on(older) == Some(image) {
            true if older.name == pair.here.name => Advice::run(format!("podman pull {}", word(image))),
            true => Advice::run(format!("podman pull {}", word(image))).on(older.name()),
            false => Advice::run(format!("podman-etcd upgrade {}", word(image))),
        });
        Some((why, cure))
    })
}

fn version_on(side: &Side) -> Option<EtcdVersion> {
    EtcdVersion::parse(&side.etcd.status()?.version)
}

/// The cluster runs at the lower of its members' versions.
pub fn check_path(pair: &Pair, to: EtcdVersion, has_v2_data: bool) -> Result<(), Refusal> {
    let versions: Option<Vec<_>> = pair.sides().map(version_on).collect();
    match versions.and_then(|all| all.into_iter().min()) {
        Some(from) => check_step(from, to, has_v2_data),
        None => refuse("a member does not say its version", Advice::status()),
    }
}

fn check_step(from: EtcdVersion, to: EtcdVersion, has_v2_data: bool) -> Result<(), Refusal> {
    let least = match (to.major, to.minor) {
        (3, 6) if has_v2_data => Some(LEAST_BEFORE_3_6_WITH_V2_DATA),
        (3, 6) => Some(LEAST_BEFORE_3_6),
        (3, 7) => Some(LEAST_BEFORE_3_7),
        _ => None,
    };
    let by_way_of = |version: String| {
        Advice::run("podman-etcd upgrade IMAGE").after(format!("First upgrade to an image of etcd {version}."))
    };
    match (from.major, from.minor) {
        (major, minor) if !to.is_at_least(major, minor) => {
            refuse(format!("etcd {to} cannot join a cluster that runs {from}, and cannot read its data"), None)
        }
        (major, minor) if to.is_at_least(major, minor + 2) => refuse(
            format!("etcd cannot skip a minor version, from {from} to {to}"),
            by_way_of(format!("{major}.{}", minor + 1)),
        ),
        (major, minor) => least.filter(|least| from < *least).map_or(Ok(()), |least| {
            refuse(
                format!("etcd {to} needs {least} or later before it, and a member runs {from}"),
                by_way_of(format!("{least} or a later {major}.{minor}")),
            )
        }),
    }
}

/// What the node that has been given the image says is wrong, in its own words.
pub fn problem(pair: &Pair, node: &str) -> Option<Problem> {
    let side = pair.sides().find(|side| side.name == node)?;
    let noted = pair.note(side, |it| &it.failed_step).or_else(|| pair.note(side, |it| &it.rejoin_problem));
    noted.or_else(|| pair.note(side, |it| &it.waiting)).or_else(|| side.place.problem.clone())
}

/// A tag can name another build on each node.
pub fn check_outcome(pair: &Pair, first: &str, seconds: Option<EtcdVersion>) -> Result<(), String> {
    match pair.sides().find(|side| side.name == first).and_then(version_on).zip(seconds) {
        Some((found, other)) if found != other => {
            Err(format!("the image holds etcd {found} on {first}, and {other} on the other node"))
        }
        _ => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::health::testing::*;
    use crate::ops::refusal;
    use crate::state::etcd::Etcd;

    fn step(from: &str, to: &str) -> Result<(), Refusal> {
        check_step(EtcdVersion::parse(from).unwrap(), EtcdVersion::parse(to).unwrap(), false)
    }

    #[test]
    fn a_path_goes_one_minor_version_up_or_stays_within_one() {
        for (from, to) in [("3.5.16", "3.5.30"), ("3.5.30", "3.5.16"), ("3.5.26", "3.6.0"), ("3.6.11", "3.7.1")] {
            assert!(step(from, to).is_ok(), "{from} {to}");
        }
        assert!(refusal(step("3.5.30", "3.7.0")).contains("skip"));
        assert!(refusal(step("3.6.13", "4.0.0")).contains("skip"));
        assert!(refusal(step("3.6.0", "3.5.30")).contains("cannot join"));
        assert!(refusal(step("3.5.25", "3.6.13")).contains("3.5.26 or later"));
        assert!(refusal(step("3.6.10", "3.7.0")).contains("3.6.11 or later"));
        let with_v2_data = |from| check_step(EtcdVersion::parse(from).unwrap(), LEAST_BEFORE_3_7, true);
        assert!(refusal(with_v2_data("3.5.31")).contains("3.5.32 or later") && with_v2_data("3.5.32").is_ok());
    }

    #[test]
    fn the_cib_alone_says_where_an_upgrade_stands() {
        let at = |common, canary: Option<&'static str>, wanted| {
            stage(&Images { common, canary: canary.map(|image| ("b", image)) }, wanted)
        };
        assert_eq!(at("old", None, "new").unwrap(), Stage::Begin);
        assert_eq!(at("old", Some("new"), "new").unwrap(), Stage::First("b".into()));
        assert_eq!(at("new", Some("new"), "new").unwrap(), Stage::Second);
        assert_eq!(at("new", None, "new").unwrap(), Stage::Done);
        assert_eq!(at("old", Some("new"), "old").unwrap(), Stage::Back { node: "b".into(), given: "new".into() });
        assert!(refusal(at("old", Some("new"), "other")).ends_with("-> podman-etcd upgrade new"));
    }

    fn running(images: [&str; 2]) -> Pair {
        let mut pair = healthy();
        for (side, image) in [&mut pair.here].into_iter().chain(&mut pair.peer).zip(images) {
            side.notes.as_mut().unwrap().image = Some(image.into());
        }
        pair
    }

    #[test]
    fn a_node_whose_restart_has_yet_to_begin_has_not_settled() {
        let pair = running(["old", "new"]);
        assert!(has_settled(&pair, &["b"], "new") && !has_settled(&pair, &["a", "b"], "new"));
    }

    /// The peer has been given the new image, which holds 3.6.
    fn half_done() -> Pair {
        let mut pair = running(["old", "new"]);
        let Etcd::Answers(status) = &mut peer(&mut pair).etcd else { unreachable!() };
        status.version = "3.6.13".into();
        pair
    }

    #[test]
    fn the_first_node_goes_back_only_while_the_other_serves() {
        let mut pair = half_done();
        let back = Stage::Back { node: "b".into(), given: "new".into() };
        let state = |pair: &Pair| (first_member(pair, "b", "new"), check(pair, &back, "old").is_ok());
        assert_eq!(state(&pair), (First::Settled, true));
        pair.facts.here.permit = None;
        assert_eq!(state(&pair), (First::Votes, true));
        (pair.here.etcd, peer(&mut pair).etcd) = (serving(1, &[1]), Etcd::Down);
        assert_eq!(state(&pair), (First::Away, true));
        (pair.here.etcd, peer(&mut pair).etcd) = (Etcd::Down, serving(2, &[2]));
        assert_eq!(state(&pair), (First::OnlyVoter, false));
        assert!(refusal(check(&pair, &back, "old")).ends_with("-> podman-etcd upgrade new"));
        peer(&mut pair).etcd = Etcd::Down;
        assert_eq!(state(&pair), (First::Needed, false));
    }

    #[test]
    fn no_node_stops_while_one_would_return_with_a_lower_minor_version() {
        let mut pair = half_done();
        for node in ["a", "b"] {
            let refused = refusal(crate::ops::can_stop::check(&pair, node));
            assert!(refused.starts_with("a could not return") && refused.ends_with("-> podman-etcd upgrade new"));
        }
        pair.here.notes.as_mut().unwrap().next_version = EtcdVersion::parse("3.6.0");
        assert!(version_gap(&pair).is_none() && version_gap(&running(["old", "new"])).is_none());
    }

    #[test]
    fn it_begins_only_on_a_redundant_pair_outside_openshift() {
        assert!(check(&running(["old"; 2]), &Stage::Begin, "new").unwrap().lines()[1].1.starts_with("b, then a"));
        assert!(refusal(check(&healthy(), &Stage::Begin, "new")).contains("does not say"));
        assert!(refusal(check(&diverged(), &Stage::Begin, "new")).contains("diverged"));
        let openshift = Pair { plain: false, ..healthy() };
        assert!(refusal(check(&openshift, &Stage::Begin, "new")).contains("OpenShift"));
    }
}
