//! Every outside program hangs, fails, prints garbage and prints without end, in turn, under every action.

use crate::harness::*;

/// No start can do without these.
const NEEDED: [&str; 6] = ["podman", "cibadmin", "crm_mon", "crm_attribute", "attrd_updater", "crictl"];
const OTHERS: [&str; 4] = ["crm_simulate", "crm_node", "oc", "systemctl"];

fn all() -> Vec<&'static str> {
    [&NEEDED[..], &OTHERS].concat()
}

fn under_each_fault(programs: &[&str], host: fn() -> Host, test: impl Fn(&Host, &str, Fault) + Sync) {
    each(
        Fault::ALL.into_iter().flat_map(|fault| programs.iter().map(move |name| (*name, fault))),
        |(program, fault)| {
            let mut host = host();
            bring_into_play(&mut host, program);
            host.afflict(program, fault);
            test(&host, program, fault);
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
    under_each_fault(&OTHERS, host, |host, program, _| {
        let outcome = host.run("start");
        assert!(host.etcd_runs() && host.calls(program) > 0, "{outcome}");
        outcome.exits(SUCCESS).logs("[token]");
    });
}

#[test]
#[ignore = "slow: make check runs it"]
fn slow_a_stop_stops() {
    let host = || {
        let mut host = stopped().running();
        host.param("CRM_meta_notify_active_uname", "master-0 master-1").param("CRM_meta_notify_stop_uname", "master-0");
        host.write(file::TOKEN, "");
        host
    };
    under_each_fault(&all(), host, |host, _, _| {
        host.run("stop").exits(SUCCESS);
        assert!(!host.etcd_runs() && !host.has(file::TOKEN));
        host.assert_data_untouched();
    });
}

#[test]
#[ignore = "slow: make check runs it"]
fn slow_stopped_is_said_only_when_podman_can_tell() {
    under_each_fault(&all(), stopped, |host, program, fault| {
        for action in ["probe", "monitor"] {
            match program {
                "podman" => host.run(action).refuses(ERROR, &complaint(program, fault)),
                _ => host.run(action).exits(NOT_RUNNING),
            };
        }
        assert!(!host.etcd_runs());
        host.assert_data_untouched();
    });
}

#[test]
#[ignore = "slow: make check runs it"]
fn slow_validation_bans_nobody_for_a_passing_fault() {
    let host = || {
        let mut host = stopped();
        host.param("image", "etcd").param("allow_pull", "0");
        host
    };
    under_each_fault(&all(), host, |host, program, fault| {
        let outcome = host.run("validate-all");
        match program == "podman" && fault != Fault::Garbage {
            true => outcome.refuses(ERROR, &complaint(program, fault)),
            false => outcome.exits(SUCCESS),
        };
    });
}

#[test]
#[ignore = "slow: make check runs it"]
fn slow_an_etcd_that_serves_fails_no_action_and_is_left_running() {
    each(all(), |program| {
        let mut host = Host::sole_voter().with_real_etcd();
        bring_into_play(&mut host, program);
        host.run("start").exits(SUCCESS).logs("[token]");
        host.timeout(25);
        for fault in Fault::ALL {
            host.afflict(program, fault);
            for action in ["probe", "monitor", "notify", "promote", "demote"] {
                // With nothing remembered and an attribute to put right, an action calls all that it ever does.
                host.remove(file::MEMO);
                host.remove("fake/nodes/node_ip");
                if action == "notify" { host.notify_post_stop() } else { host.run(action) }.exits(SUCCESS);
            }
        }
        assert!(host.etcd_runs() && host.calls("etcd") == 1);
        host.afflict(program, Fault::Hang);
        host.run("stop").exits(SUCCESS);
        assert!(!host.etcd_runs() && host.has(file::WAL));
    });
}
