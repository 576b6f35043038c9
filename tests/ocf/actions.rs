//! Each action's exit codes and exit reasons.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::process::Command;

use assert_cmd::assert::OutputAssertExt;
use predicates::prelude::*;

use crate::harness::*;

const WRONG_PARAMETERS: [(&str, &str); 12] = [
    ("node_ip_map", ""),
    ("node_ip_map", "master-0"),
    ("node_ip_map", "master-0:127.79.0.1;master-0:127.79.0.2"),
    ("node_ip_map", "master-0:127.79.0.1;master-1:127.79.0.1"),
    ("node_ip_map", "master-0:127.79.0.1;b:127.79.0.2;c:127.79.0.3"),
    ("pod_manifest", ""),
    ("image", ""),
    ("image", "--privileged"),
    ("oom", "-1001"),
    ("oom", "low\nocf-exit-reason:forged"),
    ("force_kill", "perhaps"),
    ("max_backup_snapshots", "-1"),
];

#[test]
fn a_word_that_is_no_action_is_unimplemented() {
    let host = Host::bare();
    for word in ["", "reload", "reload-agent", "migrate_to", "migrate_from", "status", "seed", "--bogus", "START"] {
        assert!(host.run(word).exits(UNIMPLEMENTED).stderr.contains("usage:"));
    }
    assert_eq!(host.calls(""), 0);
}

#[test]
fn usage_and_help_name_every_action() {
    for word in ["usage", "help"] {
        let outcome = Host::bare().run(word);
        outcome.exits(SUCCESS);
        for action in ["start", "stop", "monitor", "notify", "promote", "demote", "validate-all", "meta-data"] {
            assert!(outcome.stdout.contains(action), "{outcome}");
        }
    }
}

#[test]
fn further_arguments_are_ignored() {
    let host = Host::bare();
    host.run("probe --bogus now").exits(NOT_RUNNING);
    host.run("stop --help").exits(SUCCESS).logs("stopping etcd resources");
    assert!(host.run("meta-data -x").exits(SUCCESS).stdout.starts_with("<?xml"));
}

#[test]
fn meta_data_needs_no_privilege_and_no_environment() {
    // A copy, since the build folder may be closed to other users.
    let folder = tempfile::tempdir().unwrap();
    fs::set_permissions(folder.path(), Permissions::from_mode(0o755)).unwrap();
    let copy = folder.path().join("podman-etcd");
    Command::new("install").arg("-m755").arg(AGENT).arg(&copy).assert().success();
    let mut command = Command::new(copy);
    if nix::unistd::geteuid().is_root() {
        command.uid(65534).gid(65534);
    }
    let assert = command.arg("meta-data").env_clear().current_dir("/").assert();
    assert.success().stderr("").stdout(predicate::eq(include_str!("../../metadata/podman-etcd.xml")));
}

#[test]
fn a_wrong_parameter_is_named_and_is_wrong_everywhere() {
    each(WRONG_PARAMETERS, |(name, value)| {
        let mut host = Host::sole_voter();
        host.param(name, value);
        for action in ["validate-all", "start"] {
            let outcome = host.run(action);
            assert_eq!(outcome.refuses(WRONG_EVERYWHERE, &format!("{name}: ")).stderr.lines().count(), 1);
        }
        assert_eq!(host.calls(""), 0);
    });
}

#[test]
fn a_wrong_parameter_hinders_no_probe_and_no_stop() {
    each(WRONG_PARAMETERS, |(name, value)| {
        let mut host = Host::sole_voter().running();
        host.param(name, value).run("probe").exits(SUCCESS);
        host.run("stop").exits(SUCCESS);
        assert!(!host.etcd_runs());
        host.run("probe").exits(NOT_RUNNING);
    });
}

#[test]
fn parameters_as_people_type_them_are_accepted() {
    let mut host = Host::bare();
    host.param("node_ip_map", " master-0 : 127.79.0.1 ; master-0.b:[::1]; ");
    host.param("force_kill", "YES").param("oom", " 5 ").param("reuse", "1").run("validate-all").exits(SUCCESS);
}

#[test]
fn a_node_that_the_map_lacks_bans_only_itself() {
    let mut host = Host::sole_voter();
    host.param("CRM_meta_on_node", "master-00");
    for action in ["validate-all", "start"] {
        host.run(action).refuses(WRONG_HERE, "node_ip_map: has no entry for this node, master-00");
    }
    host.run("probe").exits(NOT_RUNNING);
    host.run("stop").exits(SUCCESS);
}

#[test]
fn check_level_0_looks_at_the_parameters_alone() {
    let mut host = Host::bare();
    host.remove("bin/cibadmin");
    host.unset("OCF_RESKEY_CRM_meta_on_node").set("OCF_CHECK_LEVEL", "0").run("validate-all").exits(SUCCESS);
    assert!(host.calls("") == 0 && !host.has("run"));
    host.set("OCF_CHECK_LEVEL", "10").run("validate-all").refuses(NOT_INSTALLED, "cibadmin");
    host.set("OCF_CHECK_LEVEL", "0").param("oom", "x").run("validate-all").refuses(WRONG_EVERYWHERE, "oom");
}

#[test]
fn a_missing_tool_is_named_and_hinders_no_probe_and_no_stop() {
    each(["podman", "cibadmin", "crm_mon", "crm_attribute", "attrd_updater", "crm_simulate"], |tool| {
        let host = Host::sole_voter().running();
        host.remove(&format!("bin/{tool}"));
        for action in ["validate-all", "start"] {
            host.run(action).refuses(NOT_INSTALLED, &format!("{tool} is not installed"));
        }
        host.run("stop").exits(SUCCESS);
        assert!(!host.etcd_runs());
        host.run("probe").exits(NOT_RUNNING);
    });
}

#[test]
fn an_old_pacemaker_is_named_and_hinders_no_stop() {
    let host = Host::sole_voter().running();
    host.write("fake/pacemaker", "Pacemaker 2.1.5\n");
    host.run("start").refuses(NOT_INSTALLED, "Pacemaker 2.1.5 is too old; install 2.1.6 or later");
    host.run("stop").exits(SUCCESS);
    assert!(!host.etcd_runs());
}

#[test]
fn an_absent_image_is_an_error_only_if_it_may_not_be_pulled() {
    let mut host = Host::sole_voter();
    host.write("fake/no-image", "");
    host.param("image", "registry.example/other:2").run("validate-all").exits(SUCCESS);
    for action in ["validate-all", "start"] {
        host.param("allow_pull", "0").run(action).refuses(NOT_INSTALLED, "image: is absent");
    }
}

#[test]
fn validation_waits_for_no_file_of_openshift_but_names_a_missing_certificate_of_its_own() {
    let mut host = Host::bare();
    host.run("validate-all").exits(SUCCESS);
    let missing = host.text_path("tls/missing.pem");
    host.param("image", "etcd").param("ca_file", &missing).param("cert_file", &missing).param("key_file", &missing);
    host.run("validate-all").refuses(NOT_INSTALLED, "ca_file: ");
}

#[test]
#[ignore = "slow: make check runs it"]
fn slow_a_start_waits_for_a_missing_file_and_then_names_it() {
    each([file::MANIFEST, file::BUNDLE, file::PEER_KEY, file::SERVING_CERT, "data"], |missing| {
        let host = Host::sole_voter();
        host.remove(missing);
        host.run("start").refuses(ERROR, &format!("waiting for {}", missing.rsplit('/').next().unwrap()));
        assert!(host.calls("podman run") == 0 && !host.has(missing));
        host.run("stop").exits(SUCCESS);
    });
}

#[test]
#[ignore = "slow: make check runs it"]
fn slow_a_start_launches_nothing_on_data_that_may_be_stale_or_in_use_or_on_none() {
    each(["peer-unheard", "handover", "no-data"], |rule| {
        let host = if rule == "peer-unheard" { Host::paired() } else { Host::sole_voter() };
        match rule {
            "handover" => host.write("fake/static-pod", "{\"metadata\": {\"name\": \"etcd\"}}\n"),
            "no-data" => host.remove("data/member"),
            _ => {}
        }
        let advice = match rule {
            "handover" => "; see: crictl ps",
            "no-data" => "; see: podman-etcd status",
            _ => "; run: ",
        };
        host.run("start").refuses(ERROR, &format!("[{rule}]")).refuses(ERROR, advice);
        assert!(host.calls("podman run") == 0 && !host.has_seeded());
    });
}

#[test]
fn a_host_with_nothing_on_it_is_stopped() {
    let mut host = Host::bare();
    host.remove("bin");
    host.unset("OCF_RESKEY_node_ip_map").unset("OCF_RESKEY_CRM_meta_on_node");
    host.run("probe").exits(NOT_RUNNING);
    host.run("stop").exits(SUCCESS);
    assert!(!host.has("data"));
}

#[test]
fn a_stopped_instance_stays_stopped_under_every_action_but_start() {
    let mut host = Host::sole_voter();
    host.run("notify").exits(SUCCESS);
    assert_eq!(host.calls(""), 0);
    host.run("probe").exits(NOT_RUNNING);
    host.run("monitor").exits(NOT_RUNNING);
    host.notify_post_stop().exits(SUCCESS);
    host.run("promote").refuses(ERROR, "etcd is not started");
    host.run("demote").exits(NOT_RUNNING);
    host.run("stop").exits(SUCCESS);
    host.run("stop").exits(SUCCESS);
    assert!(!host.etcd_runs() && !host.has(file::CONFIG));
    host.assert_data_untouched();
}

#[test]
fn a_container_that_has_gone_since_the_last_good_monitor_is_a_failure_until_the_stop() {
    let host = Host::sole_voter();
    host.write(file::LAST_RUNNING, "1\n");
    host.run("monitor").refuses(ERROR, "etcd is not running");
    host.run("stop").exits(SUCCESS);
    host.run("monitor").exits(NOT_RUNNING);
}

#[test]
fn a_monitor_adopts_a_running_container_and_notes_the_time() {
    let host = Host::sole_voter().running();
    host.run("monitor").exits(SUCCESS);
    assert!(host.text(file::LAST_RUNNING).trim().parse::<u64>().unwrap() > 1_700_000_000);
    assert_eq!((host.calls("podman run"), host.calls("podman start")), (1, 0));
}

#[test]
fn only_a_promotable_clone_is_reported_as_promoted() {
    let mut host = Host::sole_voter().running();
    host.run("promote").exits(SUCCESS);
    host.run("monitor").exits(SUCCESS);
    host.param("CRM_meta_promotable", "true").run("monitor").exits(PROMOTED);
    host.run("probe").exits(PROMOTED);
    host.run("demote").exits(SUCCESS);
    host.run("monitor").exits(SUCCESS);
}

#[test]
fn a_stop_ends_an_etcd_that_ignores_the_request() {
    let host = Host::sole_voter();
    host.write("fake/deaf", "");
    let host = host.running();
    host.run("stop").exits(SUCCESS);
    assert!(!host.etcd_runs() && host.has("fake/container"));
    host.assert_data_untouched();
}
