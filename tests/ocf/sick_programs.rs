//! Every outside program hangs, fails, prints garbage and prints without end, in turn, under every action that
//! calls it.

use crate::harness::*;

/// No start can do without these.
const NEEDED: [&str; 6] = ["podman", "cibadmin", "crm_mon", "crm_attribute", "attrd_updater", "crictl"];
const OTHERS: [&str; 4] = ["crm_simulate", "crm_node", "oc", "systemctl"];

fn all() -> Vec<&'static str> {
    [&NEEDED[..], &OTHERS].concat()
}

/// The programs that are called during `work`.
fn called_by(host: &mut Host, work: impl FnOnce(&mut Host)) -> Vec<&'static str> {
    let count = |host: &Host| all().into_iter().map(|name| (name, host.calls(&format!("{name} ")))).collect::<Vec<_>>();
    let before = count(host);
    work(host);
    count(host).into_iter().filter(|calls| !before.contains(calls)).map(|(name, _)| name).collect()
}

/// A fault in any other program could show nothing.
#[track_caller]
fn assert_calls_only(programs: &[&str], mut host: Host, action: &str) {
    all().into_iter().for_each(|program| bring_into_play(&mut host, program));
    assert_eq!(called_by(&mut host, |host| _ = host.run(action)), programs, "{action}");
}

fn under_each_fault(programs: &[&str], host: fn() -> Host, test: impl Fn(&Host, &str, Fault) + Sync) {
    each(
        Fault::ALL.into_iter().flat_map(|fault| programs.iter().map(move |name| (*name, fault))),
        |(program, fault)| {
            let mut host = host();
            bring_into_play(&mut host, program);
            host.afflict(program, fault);
            let called = called_by(&mut host, |host| test(host, program, fault));
            assert!(called.contains(&program), "{program} was never called");
        },
    );
}

fn bring_into_play(host: &mut Host, program: &str) {
    match program {
        "crm_node" => _ = host.unset("OCF_RESKEY_CRM_meta_on_node"),
        "crm_simulate" => host.peer_is(Peer::Idle),
        // Only for a host with namespaces: the drop-in goes to /run.
        "systemctl" => _ = host.param("drop_in_dependency", "true"),
        _ => {}
    }
}

fn stopped() -> Host {
    let mut host = Host::sole_voter().with_controller();
    host.timeout(20);
    host
}

fn complaint(program: &str, fault: Fault) -> String {
    let words = match fault {
        Fault::Hang => "did not end",
        Fault::Fail => "failed (exit status: 1): Error: out of order",
        Fault::Garbage => "printed something",
        Fault::Flood => "printed more",
    };
    format!("{program} {words}")
}

#[test]
#[ignore = "slow: make check runs it"]
fn slow_a_start_launches_nothing_without_a_program_that_it_needs() {
    let host = || {
        let mut host = stopped();
        host.timeout(35);
        host
    };
    under_each_fault(&NEEDED, host, |host, program, fault| {
        let outcome = host.run("start");
        match (program, fault) {
            // It has no output to check, so the only sign is that nothing changes.
            ("crm_attribute", Fault::Garbage) => outcome.refuses(ERROR, "[attributes]"),
            _ => outcome.refuses(ERROR, program).logs(&complaint(program, fault)),
        };
        assert!(!host.etcd_runs(), "{outcome}");
        host.assert_data_untouched();
    });
}

#[test]
#[ignore = "slow: make check runs it"]
fn slow_a_start_does_without_the_other_programs() {
    let host = || Host::sole_voter().with_real_etcd();
    under_each_fault(&OTHERS, host, |host, _, _| {
        let outcome = host.run("start");
        assert!(host.etcd_runs(), "{outcome}");
        outcome.exits(SUCCESS).logs("[token]");
    });
}

#[test]
#[ignore = "slow: make check runs it"]
fn slow_a_stop_stops() {
    let host = || {
        let mut host = stopped().running();
        host.param("CRM_meta_notify_active_uname", "master-0 master-1").param("CRM_meta_notify_stop_uname", "master-0");
        host.write(file::PERMIT, "");
        host
    };
    let programs = ["podman", "cibadmin", "crm_attribute", "attrd_updater", "crm_node"];
    assert_calls_only(&programs, host(), "stop");
    under_each_fault(&programs, host, |host, _, _| {
        host.run("stop").exits(SUCCESS);
        assert!(!host.etcd_runs() && !host.has(file::PERMIT));
        host.assert_data_untouched();
    });
}

#[test]
#[ignore = "slow: make check runs it"]
fn slow_stopped_is_said_only_when_podman_can_tell() {
    let probe = ["podman", "attrd_updater", "crm_node"];
    for (action, programs) in [("probe", &probe[..]), ("monitor", &["podman", "crm_node"])] {
        assert_calls_only(programs, stopped(), action);
        under_each_fault(programs, stopped, |host, program, fault| {
            match program {
                "podman" => host.run(action).refuses(ERROR, &complaint(program, fault)),
                _ => host.run(action).exits(NOT_RUNNING),
            };
            assert!(!host.etcd_runs());
            host.assert_data_untouched();
        });
    }
}

#[test]
#[ignore = "slow: make check runs it"]
fn slow_validation_bans_nobody_for_a_passing_fault() {
    let host = || {
        let mut host = stopped();
        host.param("image", "etcd").param("allow_pull", "0");
        host
    };
    let programs = ["podman", "crm_node"];
    assert_calls_only(&programs, host(), "validate-all");
    under_each_fault(&programs, host, |host, program, fault| {
        let outcome = host.run("validate-all");
        match program == "podman" && fault != Fault::Garbage {
            true => outcome.refuses(ERROR, &complaint(program, fault)),
            false => outcome.exits(SUCCESS),
        };
    });
}

const CALLED_BY_A_ROUND: [&str; 8] =
    ["podman", "cibadmin", "crm_mon", "crm_attribute", "attrd_updater", "crm_node", "oc", "systemctl"];
/// What each action calls beside an etcd that serves alone.
const CALLED_WHILE_SERVING: [(&str, &[&str]); 6] = [
    ("probe", &["podman", "crm_node"]),
    ("monitor", &CALLED_BY_A_ROUND),
    ("notify", &CALLED_BY_A_ROUND),
    ("promote", &CALLED_BY_A_ROUND),
    ("demote", &["podman", "crm_node"]),
    ("stop", &["podman", "cibadmin", "crm_attribute", "attrd_updater", "crm_node"]),
];

fn serving(programs: &[&str]) -> Host {
    let mut host = Host::sole_voter().with_real_etcd();
    programs.iter().for_each(|program| bring_into_play(&mut host, program));
    host.run("start").exits(SUCCESS).logs("[token]");
    host.timeout(25);
    host
}

/// Returns the programs that the action called.
fn succeeds_afresh(host: &mut Host, action: &str) -> Vec<&'static str> {
    // With nothing remembered and an attribute to put right, an action calls all that it ever does.
    host.remove(file::MEMO);
    host.remove("fake/nodes/node_ip");
    called_by(host, |host| {
        _ = if action == "notify" { host.notify_post_stop() } else { host.run(action) }.exits(SUCCESS)
    })
}

#[test]
#[ignore = "slow: make check runs it"]
fn slow_beside_an_etcd_that_serves_no_other_program_is_called() {
    let mut host = serving(&all());
    let called = CALLED_WHILE_SERVING.map(|(action, _)| (action, succeeds_afresh(&mut host, action)));
    assert_eq!(called, CALLED_WHILE_SERVING.map(|(action, programs)| (action, programs.to_vec())));
}

#[test]
#[ignore = "slow: make check runs it"]
fn slow_an_etcd_that_serves_fails_no_action_and_is_left_running() {
    let callers = |program| {
        let calling = CALLED_WHILE_SERVING.into_iter().filter(move |(_, programs)| programs.contains(&program));
        calling.map(|(action, _)| action)
    };
    each(all().into_iter().filter(|program| callers(*program).count() > 0), |program| {
        let mut host = serving(&[program]);
        for fault in Fault::ALL {
            host.afflict(program, fault);
            for action in callers(program).filter(|action| *action != "stop") {
                assert!(succeeds_afresh(&mut host, action).contains(&program), "{action} never met {fault:?}");
            }
        }
        assert!(host.etcd_runs() && host.calls("etcd") == 1);
        host.afflict(program, Fault::Hang);
        let called = succeeds_afresh(&mut host, "stop");
        assert_eq!(called.contains(&program), callers(program).any(|action| action == "stop"));
        assert!(!host.etcd_runs() && host.has(file::WAL));
    });
}
