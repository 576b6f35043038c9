use std::time::Duration;

use super::*;
use crate::health::testing::log;
use crate::memory::{Memory, ProcessId};
use crate::state::data::{Data, Record, Seed};
use crate::state::etcd::Etcd;
use crate::state::fact::Fact;
use crate::state::facts::{Bundle, Here, Occasion, Presence};

fn launched() -> Memory {
    let mut memory = Memory::default();
    memory.find(&Fact::Known(ProcessId::default()), Duration::ZERO);
    memory
}

fn instance() -> Instance {
    let [name, ip, container] = ["a", "192.0.2.1", "etcd"].map(String::from);
    Instance { name, ip, container, single: false, promotable: false, always_bump: false, nonce: 1 }
}

fn no_files() -> Files {
    let (rebuilt, record) = (Fact::Absent, Fact::Absent);
    Files {
        data: Data::Empty,
        rebuilt,
        record,
        permit: None,
        has_controller: true,
        witness: WitnessFiles::NONE,
        revision: None,
        stored_revision: None,
    }
}

fn look(memory: &mut Memory, second: u64, cpu_ticks: u64, new_bundle: Option<&str>) -> Here {
    let (process, new_bundle) = (Fact::Known(cpu_ticks), Ok(new_bundle.map(String::from)));
    let live = Live {
        process,
        copied_at: None,
        answer: Etcd::Down,
        config: ConfigFile::Plain,
        start_problem: None,
        new_bundle,
    };
    here(instance(), no_files(), live, memory, Duration::from_secs(second))
}

#[test]
fn old_data_does_not_stand_in_for_rebuilt_data_that_cannot_be_read() {
    let (old, new) = (log(1, &[1]), log(2, &[2]));
    let data_in_seed_of = |seeded: &Data| {
        let record = Fact::Known(Record { seed: Some(Seed::Replaying), ..Record::of(seeded.log().unwrap().identity) });
        let files = Files { data: old.clone(), rebuilt: Fact::Unknown("I/O error".into()), record, ..no_files() };
        stopped(instance(), files, &Memory::default(), Duration::ZERO).data
    };
    assert_eq!([&new, &old].map(data_in_seed_of), [Data::Unknown("I/O error".into()), old.clone()]);
}

#[test]
fn a_silent_etcd_hangs_sooner_if_it_uses_no_cpu() {
    let hung = |looks: &[(u64, u64)]| {
        let mut memory = launched();
        looks.iter().map(|(second, ticks)| look(&mut memory, *second, *ticks, None).hung).collect::<Vec<_>>()
    };
    assert_eq!(hung(&[(0, 5), (7, 5), (8, 5)]), [false, false, true]);
    assert_eq!(hung(&[(0, 5), (299, 6), (300, 7)]), [false, false, true]);
}

#[test]
fn only_an_etcd_that_somebody_else_started_gets_time_for_its_initial_check() {
    let checking = |mut memory: Memory| [1, 39, 40].map(|second| look(&mut memory, second, 0, None).may_be_checking);
    assert_eq!(checking(launched()), [true, true, false]);
    let mut own = launched();
    own.own_launch();
    assert_eq!(checking(own), [false; 3]);
}

#[test]
fn a_defragmentation_is_no_hang_for_as_long_as_it_writes() {
    let mut memory = launched();
    let hung = [(0, 1), (400, 2), (800, 3), (808, 3)].map(|(second, written)| {
        let (process, answer, config) = (Fact::Known(5), Etcd::Down, ConfigFile::Plain);
        let live =
            Live { process, copied_at: Some(written), answer, config, start_problem: None, new_bundle: Ok(None) };
        here(instance(), no_files(), live, &mut memory, Duration::from_secs(second)).hung
    });
    assert_eq!(hung, [false, false, false, true]);
}

#[test]
fn a_bundle_that_changes_again_is_new_again() {
    let mut memory = launched();
    let changed = |seconds| Bundle::Changed { stable_for: Duration::from_secs(seconds) };
    let seen = [(0, "x"), (3, "x"), (4, "y")].map(|(second, new)| look(&mut memory, second, 0, Some(new)).bundle);
    assert_eq!(seen, [changed(0), changed(3), changed(0)]);
}

#[test]
fn the_third_crash_in_two_minutes_makes_a_node_unfit() {
    let is_unfit_after = |seconds: [u64; 3]| {
        let mut memory = Memory::default();
        for now in seconds.map(Duration::from_secs) {
            memory.find(&Fact::Known(ProcessId::default()), now);
            memory.find(&Fact::Absent, now);
        }
        memory.is_unfit(Duration::from_secs(seconds[2]))
    };
    assert!(is_unfit_after([0, 60, 119]) && !is_unfit_after([0, 60, 120]));
}

#[test]
fn a_stopped_peer_whose_start_is_due_is_starting_except_in_the_notification_of_its_stop() {
    let presence = |occasion| {
        let mut memory = launched();
        let status = Scheduled { fencing: true, managed: true, peer: Presence::Stopped, peer_is_monitored: false };
        let told = Told {
            peer_name: "b".into(),
            status: Fact::Known(status),
            plan: Some(Planned { starts_peer: true, stops_here: false }),
            attributes: Fact::Absent,
            own_report: Fact::Absent,
            peer_report: Fact::Absent,
        };
        with_cluster(occasion, look(&mut memory, 0, 0, None), told, &mut memory).presence()
    };
    assert_eq!(presence(Occasion::Monitor), Some(Presence::Starting));
    assert_eq!(presence(Occasion::PeerStopped), Some(Presence::Stopped));
}
