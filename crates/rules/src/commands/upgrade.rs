//! Which changes of image are safe, and where an upgrade stands.

use super::restart::{must_be_calm, must_be_idle};
use super::{Plan, Refusal, must_be_plain, refuse};
use crate::screen::{Pair, Side, alarm};
use crate::state::advice::{Advice, Concern, word};
use crate::state::version::EtcdVersion;

/// Earlier releases can keep removed members in their database, which 3.6 would bring back.
const LEAST_BEFORE_3_6: EtcdVersion = EtcdVersion { major: 3, minor: 5, patch: 26 };

/// What the CIB says. Nothing else is kept, so an upgrade goes on from either node.
pub struct Images<'a> {
    pub common: &'a str,
    /// The node that goes first, and its image.
    pub pilot: Option<(&'a str, &'a str)>,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Stage {
    Begin,
    /// This node has been given the image.
    First(String),
    /// Both have.
    Second,
    /// The image that is asked for is the one from before the pilot's.
    Back,
    Done,
}

pub fn stage(images: &Images, wanted: &str) -> Result<Stage, Refusal> {
    Ok(match (images.pilot, images.common == wanted) {
        (None, true) => Stage::Done,
        (None, false) => Stage::Begin,
        (Some((_, image)), true) if image == wanted => Stage::Second,
        (Some((node, image)), false) if image == wanted => Stage::First(node.into()),
        (Some(_), true) => Stage::Back,
        (Some((node, image)), false) => {
            let back = format!("Finish it, or go back with `podman-etcd upgrade {}`.", word(images.common));
            let finish = Advice::run(format!("podman-etcd upgrade {}", word(image))).after(back);
            return refuse(format!("an upgrade to {image} has begun on {node}"), finish);
        }
    })
}

/// The peer first: only this node's image has been tried here, and after the first there is no way back.
pub fn turns(pair: &Pair) -> Vec<&str> {
    pair.peer.iter().chain([&pair.here]).map(Side::name).collect()
}

pub fn check(pair: &Pair, stage: &Stage, image: &str) -> Result<Plan, Refusal> {
    must_be_plain(pair.plain, "the image")?;
    must_be_idle(pair)?;
    let goes_on = |what: String| Ok(vec![("Goes on", what)]);
    match stage {
        Stage::Begin => {}
        Stage::First(node) => return goes_on(format!("with {image}, which {node} has been given")),
        Stage::Second | Stage::Done => return goes_on(format!("with {image}, which both nodes have been given")),
        Stage::Back => return Ok(vec![("Goes back", format!("to {image}, on the node that was given another"))]),
    }
    if pair.peer.is_none() {
        let update = Advice::run(format!("pcs resource update {} image={}", word(&pair.resource), word(image)));
        return refuse("no other node can serve meanwhile", update.after("Take a backup, and accept a pause:"));
    }
    alarm(pair).map_or(Ok(()), |it| refuse::<_, Refusal>(it.why, it.cure))?;
    must_be_calm(pair, None)?;
    if let Some(side) = pair.sides().find(|side| image_on(side).is_none()) {
        let hint = "Install this version of podman-etcd there, and give it 30 s.";
        let check = Advice::run("podman-etcd --version").on(side.name()).after(hint);
        return refuse(format!("the agent on {} does not say which image it runs", side.name), check);
    }
    Ok(vec![
        ("Backs up", "before anything changes".into()),
        ("Replaces", format!("{}: each leaves, and rejoins on {image}", turns(pair).join(", then "))),
        ("Costs", "one voter until each has rejoined".into()),
    ])
}

fn image_on(side: &Side) -> Option<&str> {
    side.notes.as_ref()?.image.as_deref()
}

/// A pair looks the same before a restart as after it, so this takes the word of these nodes.
pub fn has_settled(pair: &Pair, nodes: &[&str], image: &str) -> bool {
    let mut sides = pair.sides().filter(|side| nodes.contains(&side.name()));
    sides.all(|side| image_on(side) == Some(image)) && must_be_calm(pair, None).is_ok()
}

fn version_on(side: &Side) -> Option<EtcdVersion> {
    EtcdVersion::parse(&side.etcd.status()?.version)
}

/// The cluster runs at the lower of its members' versions.
pub fn check_path(pair: &Pair, to: EtcdVersion) -> Result<(), Refusal> {
    let versions: Option<Vec<_>> = pair.sides().map(version_on).collect();
    match versions.and_then(|all| all.into_iter().min()) {
        Some(from) => check_step(from, to),
        None => refuse("a member does not say its version", Advice::run("podman-etcd status")),
    }
}

fn check_step(from: EtcdVersion, to: EtcdVersion) -> Result<(), Refusal> {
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
        _ if to.is_at_least(3, 6) && from < LEAST_BEFORE_3_6 => refuse(
            format!("etcd {to} needs {LEAST_BEFORE_3_6} or later before it, and a member runs {from}"),
            by_way_of(format!("{LEAST_BEFORE_3_6} or a later 3.5")),
        ),
        _ => Ok(()),
    }
}

/// What the node that has been given the image says is wrong, in its own words.
pub fn trouble(pair: &Pair, node: &str) -> Option<Concern> {
    let side = pair.sides().find(|side| side.name == node)?;
    let noted = pair.note(side, |it| &it.setback).or_else(|| pair.note(side, |it| &it.weakness));
    noted.or_else(|| pair.note(side, |it| &it.waiting)).or_else(|| side.place.hindrance.clone())
}

/// A tag can name another build on each node.
pub fn check_outcome(pair: &Pair, node: &str, wanted: EtcdVersion) -> Result<(), String> {
    match pair.sides().find(|side| side.name == node).and_then(version_on) {
        Some(found) if found != wanted => Err(format!("the image holds etcd {found} on {node}, and {wanted} here")),
        _ => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::commands::refusal;
    use crate::screen::testing::*;

    fn step(from: &str, to: &str) -> Result<(), Refusal> {
        check_step(EtcdVersion::parse(from).unwrap(), EtcdVersion::parse(to).unwrap())
    }

    #[test]
    fn a_path_goes_one_minor_version_up_or_stays_within_one() {
        for (from, to) in [("3.5.16", "3.5.30"), ("3.5.30", "3.5.16"), ("3.5.26", "3.6.0"), ("3.6.1", "3.7.1")] {
            assert!(step(from, to).is_ok(), "{from} {to}");
        }
        assert!(refusal(step("3.5.30", "3.7.0")).contains("skip"));
        assert!(refusal(step("3.6.13", "4.0.0")).contains("skip"));
        assert!(refusal(step("3.6.0", "3.5.30")).contains("cannot join"));
        assert!(refusal(step("3.5.25", "3.6.13")).contains("3.5.26 or later"));
    }

    #[test]
    fn the_cib_alone_says_where_an_upgrade_stands() {
        let at = |common, pilot: Option<&'static str>, wanted| {
            stage(&Images { common, pilot: pilot.map(|image| ("b", image)) }, wanted)
        };
        assert_eq!(at("old", None, "new").unwrap(), Stage::Begin);
        assert_eq!(at("old", Some("new"), "new").unwrap(), Stage::First("b".into()));
        assert_eq!(at("new", Some("new"), "new").unwrap(), Stage::Second);
        assert_eq!(at("new", None, "new").unwrap(), Stage::Done);
        assert_eq!(at("old", Some("new"), "old").unwrap(), Stage::Back);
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

    #[test]
    fn it_begins_only_on_a_redundant_pair_outside_openshift() {
        assert!(check(&running(["old"; 2]), &Stage::Begin, "new").unwrap()[1].1.starts_with("b, then a"));
        assert!(refusal(check(&healthy(), &Stage::Begin, "new")).contains("does not say"));
        assert!(refusal(check(&diverged(), &Stage::Begin, "new")).contains("diverged"));
        let openshift = Pair { plain: false, ..healthy() };
        assert!(refusal(check(&openshift, &Stage::Begin, "new")).contains("OpenShift"));
    }
}
