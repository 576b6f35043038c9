//! The promises of the order, on a pair that carries the steps out in memory.

use super::*;
use crate::fencing::device::Device;
use crate::fencing::key::{Key, PRIORITY_DELAY, REBOOT_ACTION, Values};
use crate::fencing::power::Kind;
use crate::fencing::readings::{Fencing, InForce};
use crate::ops::tune::change::Request;
use crate::ops::tune::devices::splittable;
use crate::ops::tune::goal::{Goal, Readings, favoured_first};
use crate::ops::tune::record::Profile;

const PAIR: [&str; 2] = ["a", "b"];

#[derive(Clone, Debug, Default, PartialEq)]
struct World {
    settings: Vec<(Key, String)>,
    record: Option<Tuning>,
    has_alert: bool,
    files: [Totem; 2],
    loaded: Totem,
}

impl Values for World {
    fn value(&self, key: &Key) -> Option<String> {
        self.settings.iter().find(|(it, _)| it == key).map(|(_, value)| value.clone())
    }

    fn has_owner(&self, _: &Key) -> bool {
        true
    }
}

impl World {
    /// Each node's device has the node's name.
    fn cluster(&self, node: usize) -> Cluster<'_> {
        let device = |id: &'static str| {
            let own = self.settings.iter().filter_map(|(key, value)| match key {
                Key::Parameter { of, name } if of == id => Some((name.clone(), value.clone())),
                _ => None,
            });
            let parameters = own.chain([("pcmk_host_list".into(), id.into())]).collect();
            Device {
                id,
                agent: "bmc",
                parameters,
                kind: Kind::Power,
                drilled_ms: None,
                is_disabled: false,
                bans: [].into(),
            }
        };
        Cluster {
            resource: "e",
            outermost: "c",
            priority: self.value(&Key::meta("c", "priority")).is_some().into(),
            has_others: false,
            node: PAIR[node],
            pair: PAIR.into(),
            nodes: 2,
            is_openshift: false,
            has_marker: self.record.is_some(),
            has_alert: self.has_alert,
            fencing: Fencing { devices: PAIR.map(device).into(), ..Fencing::default() },
            values: self,
        }
    }

    fn change(&self, node: usize, request: &Request) -> Option<Change> {
        let cluster = self.cluster(node);
        let goal = |tuning: &Tuning| {
            let readings = Readings {
                in_force: InForce { is_on: true, option: "", priority_delay_ms: 0, priorities: [].into() },
                timeouts: self.loaded.timeouts(),
                to_split: splittable(&cluster, tuning).iter().map(|device| device.id).collect(),
            };
            Goal::of(&cluster, favoured_first(&cluster, || None)?, tuning, false, &readings)
        };
        Change::of(request, &cluster, self.record.as_ref(), self.files[node], goal).unwrap()
    }

    fn steps(&self, node: usize, request: &Request) -> Vec<Step> {
        self.change(node, request).map_or(Vec::new(), |it| it.steps(&self.cluster(node), self.loaded.timeouts()))
    }

    fn is_needed(&self, node: usize, request: &Request) -> bool {
        let is_needed = |it: Change| it.is_needed(&self.cluster(node), self.loaded.timeouts(), self.record.as_ref());
        self.change(node, request).is_some_and(is_needed)
    }

    fn take(&mut self, node: usize, step: Step) {
        match step {
            Step::Save(tuning) => self.record = Some(*tuning),
            Step::ChangeUnit => {}
            Step::WriteFile(totem) => self.files[node] = totem,
            Step::Set(settings) => {
                for (key, value) in settings {
                    self.settings.retain(|(it, _)| *it != key);
                    self.settings.extend(value.map(|value| (key, value)));
                }
                self.settings.sort_by_key(|(key, _)| key.to_string());
            }
            Step::BringIntoForce(_) => self.loaded = self.files[node],
            Step::AddAlert => self.has_alert = true,
            Step::RemoveAlert => self.has_alert = false,
            Step::RemoveAll => (self.record, self.has_alert) = (None, false),
        }
    }

    /// The pair after each step of a run on each node in turn.
    fn history(&self, request: &Request) -> Vec<World> {
        let (mut world, mut history) = (self.clone(), Vec::new());
        for node in [0, 1] {
            for step in world.steps(node, request) {
                world.take(node, step);
                history.push(world.clone());
            }
        }
        history
    }

    fn after(&self, request: &Request) -> World {
        self.history(request).pop().unwrap_or_else(|| self.clone())
    }

    fn is_unfinished(&self) -> bool {
        self.record.as_ref().is_some_and(|tuning| tuning.unfinished.is_some())
    }
}

fn untuned() -> World {
    World { settings: vec![(Key::parameter("a", "delay"), "5".into())], ..World::default() }
}

fn steady() -> Request {
    Request { profile: Some(Profile::Steady), ..Request::default() }
}

fn fast() -> Request {
    Request { profile: Some(Profile::Fast), ..Request::default() }
}

fn split() -> Request {
    Request { split_reboot: true, ..fast() }
}

fn undo() -> Request {
    Request::default()
}

/// Each request, on a pair that each other request has left.
fn runs() -> Vec<(World, Request)> {
    let requests = [steady(), fast(), split(), undo()];
    let from = |earlier: &Request| requests.clone().map(|request| (untuned().after(earlier), request));
    requests.iter().flat_map(from).collect()
}

#[test]
fn nothing_changes_but_while_the_record_says_that_a_run_is_unfinished() {
    for (start, request) in runs() {
        let history = [vec![start.clone()], start.history(&request)].concat();
        for [before, after] in history.windows(2).map(|it| [&it[0], &it[1]]) {
            let changes = *before != World { record: before.record.clone(), ..after.clone() };
            assert!(!changes || before.is_unfinished(), "{before:?} -> {after:?}");
        }
        assert!(!start.after(&request).is_unfinished());
    }
}

#[test]
fn an_undo_after_any_step_puts_everything_back() {
    for (start, request) in runs() {
        for killed in start.history(&request) {
            assert_eq!(killed.after(&undo()).after(&undo()), untuned(), "from {killed:?}");
        }
    }
}

#[test]
fn a_run_that_is_killed_after_any_step_ends_the_same_when_it_is_repeated() {
    for (start, request) in runs() {
        for killed in start.history(&request) {
            assert_eq!(killed.after(&request), start.after(&request), "from {killed:?}");
        }
    }
}

#[test]
fn the_first_node_does_only_its_own_part_of_shorter_timeouts() {
    let steps = untuned().steps(0, &split());
    let [Step::Save(begun), Step::ChangeUnit, Step::WriteFile(totem), Step::Save(done)] = &steps[..] else {
        panic!("{steps:?}")
    };
    assert_eq!((begun.writing, begun.written["a"]), (Some(*totem), Totem::default()));
    assert_eq!((done.writing, done.written["a"]), (None, *totem));
    assert_eq!([begun, done].map(|it| it.unfinished.as_ref().unwrap().nodes.concat()), ["ba", "b"]);
}

#[test]
fn corosync_reloads_only_once_both_files_agree() {
    for (start, request) in runs() {
        assert!(start.history(&request).iter().all(|it| it.loaded == start.loaded || it.files == [it.loaded; 2]));
    }
}

#[test]
fn delays_for_short_timeouts_are_never_set_while_long_ones_are_in_force() {
    let delay = |world: &World| world.value(&Key::property(PRIORITY_DELAY));
    // With a device of this speed, the token decides a whole second of the delay.
    let long = untuned().after(&Request { fence_ms: Some(1000), ..steady() });
    let short = long.after(&fast());
    assert_ne!(delay(&long), delay(&short));
    for world in [long.history(&fast()), short.history(&steady()), short.history(&undo())].concat() {
        assert!(delay(&world) != delay(&short) || world.loaded == short.loaded, "{world:?}");
    }
}

#[test]
fn a_reboot_is_split_only_while_the_alert_is_there() {
    let is_split = |world: &World| PAIR.iter().any(|id| world.value(&Key::parameter(id, REBOOT_ACTION)).is_some());
    assert!(is_split(&untuned().after(&split())));
    for (start, request) in runs() {
        assert!(start.history(&request).iter().all(|world| world.has_alert || !is_split(world)));
    }
}

#[test]
fn a_run_is_needed_exactly_if_it_changes_something() {
    for (start, request) in runs() {
        let end = start.after(&request);
        assert!(!end.is_needed(0, &request) && !end.is_needed(1, &request), "{end:?}");
        for world in [vec![start.clone()], start.history(&request)].concat() {
            assert_eq!(world.is_needed(0, &request), world != end, "{world:?}");
        }
    }
}

#[test]
fn a_run_is_needed_for_the_unit_a_new_time_or_timeouts_that_are_not_in_force() {
    let tuned = untuned().after(&fast());
    assert!(tuned.is_needed(0, &Request { changes_unit: true, ..fast() }));
    assert!(tuned.is_needed(0, &Request { fence_ms: Some(9000), ..fast() }));
    assert!(World { loaded: Totem::default(), ..tuned }.is_needed(0, &fast()));
}
