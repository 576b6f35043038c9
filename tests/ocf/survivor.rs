//! A voter that holds its permit goes on alone when its peer is known to be fenced, and on nothing less.

use std::fs;

use crate::harness::*;

fn survivor() -> Host {
    let mut host = Host::paired().with_controller().running();
    let started = host.inside(&["cut", "-d ", "-f22", "/proc/1/stat"]);
    let boot = fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap();
    let permit = format!(
        r#"{{"version":1, "identity":{{"cluster":{CLUSTER_ID}, "member":{MEMBER_ID}}},
            "controller":{{"pid":1, "started":{started}}}, "boot":"{}"}}"#,
        boot.trim()
    );
    host.write(file::PERMIT, permit);
    host.write(file::CONFIG, "force-new-cluster: false\n");
    host.timeout(12);
    host
}

#[test]
#[ignore = "slow: make check runs it"]
fn slow_a_monitor_or_a_notification_seeds_once_the_peer_is_fenced() {
    each(["monitor", "notify"], |action| {
        let mut host = survivor();
        let act = |host: &mut Host| if action == "notify" { host.notify_post_stop() } else { host.run(action) };
        host.peer_is(Peer::Unclean);
        act(&mut host).exits(SUCCESS).logs("[await-fencing]");
        host.assert_data_untouched();
        host.peer_is(Peer::Fenced);
        act(&mut host).exits(SUCCESS).logs("[survivor]");
        assert!(host.has_seeded());
    });
}

#[test]
#[ignore = "slow: make check runs it"]
fn slow_a_query_without_an_answer_is_no_proof_of_fencing() {
    let programs = ["cibadmin", "crm_mon", "attrd_updater"].into_iter();
    each(programs.flat_map(|program| Fault::ALL.map(|fault| (program, fault))), |(program, fault)| {
        let mut host = survivor();
        host.afflict(program, fault);
        host.notify_post_stop().exits(SUCCESS);
        host.assert_data_untouched();
        host.cure(program);
        host.run("monitor").exits(SUCCESS);
        assert!(host.has_seeded());
    });
}

#[test]
#[ignore = "slow: make check runs it"]
fn slow_a_damaged_permit_is_no_permit() {
    each([Damage::Fifo, Damage::Huge, Damage::Folder, Damage::Garbage], |damage| {
        let host = survivor();
        host.damage(file::PERMIT, damage);
        host.run("monitor").exits(SUCCESS).logs("[peer-unheard]");
        host.assert_data_untouched();
    });
}

/// A failed monitor brings a stop, which would cost the permit and leave the cluster down until an order.
#[test]
#[ignore = "slow: make check runs it"]
fn slow_a_passing_fault_of_podman_fails_no_monitor_of_the_survivor() {
    each(Fault::ALL, |fault| {
        let mut host = survivor();
        host.run("probe").exits(SUCCESS);
        host.afflict("podman", fault);
        host.timeout(25).run("monitor").exits(SUCCESS);
        host.cure("podman");
        host.timeout(12).run("monitor").exits(SUCCESS);
        assert!(host.has_seeded() && host.etcd_runs());
    });
}

#[test]
#[ignore = "slow: make check runs it"]
fn slow_monitor_cmd_fails_no_monitor_while_fencing_is_pending() {
    let mut host = survivor();
    host.peer_is(Peer::Unclean);
    host.param("monitor_cmd", "false").run("monitor").exits(SUCCESS);
}

#[test]
#[ignore = "slow: make check runs it"]
fn slow_monitor_cmd_fails_no_monitor_if_etcd_has_just_stopped_serving() {
    let mut host = Host::sole_voter().with_real_etcd();
    host.run("start").exits(SUCCESS);
    host.write("fake/stall", "kill -STOP $(cat etcd.pid); exit 1");
    host.param("monitor_cmd", "sh stall").run("monitor").exits(SUCCESS).logs("monitor_cmd");
    host.inside(&["sh", "-c", &format!("kill -CONT {}", host.text("fake/etcd.pid"))]);
}
