//! What a start gives to podman, and leaves on the disk and in the cluster.

use std::fs::{self, File, Permissions};
use std::io::Read;
use std::os::unix::fs::PermissionsExt;

use flate2::read::GzDecoder;

use crate::harness::*;

/// The arguments of `podman run`, with the host's folder left out.
fn arguments(host: &Host) -> Vec<String> {
    let text = host.text("fake/container").replace(&host.text_path(""), "/");
    text.lines().filter(|word| !word.starts_with("--label=")).map(Into::into).collect()
}

#[test]
fn the_container_is_the_one_that_openshift_expects() {
    let host = Host::sole_voter();
    host.run("start").exits(SUCCESS).logs(&format!("a new working copy of {} was created", host.text_path("pod.json")));
    let certs = "/etc/kubernetes/static-pod-certs";
    let wanted = format!(
        "run --detach --replace --name=etcd --network=host --oom-score-adj=-997 --security-opt=label=disable
         --authfile=/auth.json --volume=/data:/data --volume=/certs:{certs}:ro
         --env=ETCDCTL_CACERT={certs}/configmaps/etcd-all-bundles/server-ca-bundle.crt
         --env=ETCDCTL_CERT={certs}/secrets/etcd-all-certs/etcd-peer-master-0.crt
         --env=ETCDCTL_KEY={certs}/secrets/etcd-all-certs/etcd-peer-master-0.key
         registry.example/etcd:1 --config-file=/data/config.yaml"
    );
    assert_eq!(arguments(&host), wanted.split_whitespace().collect::<Vec<_>>());
    assert_eq!(host.text(file::WORKING_COPY), host.text(file::MANIFEST));
    assert!(host.text(file::CONFIG).contains("force-new-cluster: false"));
    // The peer may run the shell agent, whose index must not reach that of the only voter.
    for (name, value) in
        [("node_ip", "127.79.0.1"), ("revision", "1000000050"), ("cluster_id", &CLUSTER_ID.to_string())]
    {
        assert_eq!(host.attribute("nodes", name).as_deref(), Some(value));
    }
    host.assert_data_untouched();
}

#[test]
fn words_from_parameters_reach_podman_as_they_are() {
    let mut host = Host::sole_voter();
    let folder = host.text_path("made/here");
    host.remove(file::AUTHFILE);
    host.param("name", "db").param("oom", "5").param("image", "other:2").param("allow_pull", "no");
    host.param("run_opts", " --env=A=$HOME;b\t--env=C='*' ").param("run_cmd", "etcd").param("run_cmd_opts", "--last");
    host.param("mount_points", &folder).run("start").exits(SUCCESS);
    let line = arguments(&host).join(" ");
    assert!(
        line.ends_with(" --env=A=$HOME;b --env=C='*' other:2 etcd --config-file=/data/config.yaml --last"),
        "{line}"
    );
    assert!(["--name=db ", "--oom-score-adj=5 ", "--pull=never "].iter().all(|word| line.contains(word)), "{line}");
    assert!(!line.contains("--authfile") && host.has("made/here"));
}

#[test]
#[ignore = "slow: make check runs it"]
fn slow_a_container_is_reused_until_the_manifest_changes_in_substance() {
    let changes = [(r#""revision": "7""#, r#""revision": "8""#, true), ("etcd:1", "etcd:2", false)];
    each(changes, |(old, new, reused)| {
        let host = Host::sole_voter();
        host.run("start").exits(SUCCESS);
        host.run("stop").exits(SUCCESS);
        host.write(file::MANIFEST, host.text(file::MANIFEST).replace(old, new));
        host.run("start").exits(SUCCESS);
        assert!(host.etcd_runs());
        assert_eq!(host.calls("podman start etcd"), usize::from(reused));
        assert_eq!(host.calls("podman rename etcd etcd-previous"), usize::from(!reused));
        assert_eq!(host.has(file::ARCHIVE), !reused);
    });
}

#[test]
fn only_a_container_that_an_agent_made_gives_way_to_the_one_that_is_replaced() {
    let kinds = [
        (r#""Labels": {"io.podman-etcd.arguments": "1"}"#, 0, true),
        (r#""Cmd": ["--config-file=CONFIG"]"#, 0, true),
        (r#""Cmd": ["--config-file=/etc/mine.yaml"]"#, 0, false),
        (r#""Labels": {"io.podman-etcd.arguments": "1"}"#, 1, false),
    ];
    each(kinds, |(config, pid, is_replaced)| {
        let host = Host::sole_voter();
        let (config, path) = (config.replace("CONFIG", &host.text_path(file::CONFIG)), host.text_path(file::CONFIG));
        host.write("fake/container", format!("--config-file={path}\n"));
        host.write(
            "fake/previous.json",
            format!(r#"[{{"Id": "01d", "State": {{"Pid": {pid}}}, "Config": {{{config}}}}}]"#),
        );
        host.run("start").exits(SUCCESS);
        assert!(host.etcd_runs());
        let calls = [host.calls("podman rm"), host.calls("podman rename etcd etcd-previous")];
        assert_eq!(calls, [usize::from(is_replaced); 2], "{config}");
    });
}

#[test]
fn a_users_container_under_etcds_name_is_kept() {
    let host = Host::sole_voter();
    host.write("fake/container", "--config-file=/etc/mine.yaml\n");
    host.run("start").exits(SUCCESS).logs("renames it to etcd-c0ffee");
    assert_eq!([host.calls("podman rename etcd etcd-c0ffee"), host.calls("podman rm")], [1, 0]);
}

#[test]
fn no_secret_reaches_a_log_an_archive_or_an_argument() {
    let mut host = Host::sole_voter().running();
    let debug_log = host.text_path("debug.log");
    host.set("HA_debug", "1").set("HA_DEBUGLOG", &debug_log).run("stop").exits(SUCCESS);
    host.write(file::CONFIG, "name: the-old-name\n");
    fs::set_permissions(host.path(file::MANIFEST), Permissions::from_mode(0o600)).unwrap();
    host.run("start").exits(SUCCESS);
    host.run("stop").exits(SUCCESS);
    // A key where a certificate belongs is what an error is most likely to quote.
    let key = host.text(file::PEER_KEY);
    host.write(file::PEER_CERT, &key);
    let mut written = host.run("start").refuses(ERROR, "etcd-peer-master-0.crt").to_string();

    GzDecoder::new(File::open(host.path(file::ARCHIVE)).unwrap()).read_to_string(&mut written).unwrap();
    assert!(written.contains("the-old-name"));
    for name in [file::LOG, "debug.log", "fake/calls", file::HISTORY, file::MEMO, file::CONFIG, file::LOADED_BUNDLE] {
        assert!(host.has(name), "{name}");
        written += &host.text(name);
    }
    assert!(!written.contains(PULL_SECRET) && !written.contains(key.lines().nth(2).unwrap()));
    for name in [file::WORKING_COPY, file::ARCHIVE] {
        assert_eq!(host.path(name).metadata().unwrap().permissions().mode() & 0o077, 0, "{name}");
    }
}

#[test]
#[ignore = "slow: make check runs it"]
fn slow_a_rescue_that_failed_orders_no_later_start() {
    let mut host = Host::paired();
    let key = host.text(file::PEER_KEY);
    host.write(file::PEER_KEY, "");
    host.param("CRM_meta_notify_start_resource", "etcd").run("start").refuses(ERROR, "etcd-peer-master-0.key");
    host.write(file::PEER_KEY, key);
    host.unset("OCF_RESKEY_CRM_meta_notify_start_resource").run("stop").exits(SUCCESS);
    host.run("start").refuses(ERROR, "[peer-unheard]");
    host.assert_data_untouched();
}

#[test]
#[ignore = "slow: make check runs it"]
fn slow_the_rescue_and_the_attribute_each_order_a_seed() {
    each([true, false], |rescue| {
        let mut host = Host::paired();
        match rescue {
            true => _ = host.param("CRM_meta_notify_start_resource", "etcd"),
            false => host.set_attribute("transient", "force_new_cluster", "master-0"),
        }
        host.run("start").exits(SUCCESS).logs("[ordered]");
        assert!(host.etcd_runs() && host.text(file::CONFIG).contains("force-new-cluster: true"));
    });
}

#[test]
#[ignore = "slow: make check runs it"]
fn slow_only_an_etcd_that_stopped_cleanly_is_restored_from() {
    each([(0, true), (143, true), (137, false), (2, false)], |(code, is_clean)| {
        let mut host = Host::sole_voter().with_real_etcd();
        host.write("fake/exit-code", format!("{code}\n"));
        host.set_attribute("transient", "force_new_cluster", "master-0");
        host.timeout(20).run("start").logs(if is_clean { "raising the revision" } else { "did not stop cleanly" });
        assert_eq!(host.text("fake/calls").contains("--bump-revision"), is_clean);
    });
}

#[test]
#[ignore = "slow: make check runs it"]
fn slow_start_monitor_and_stop_keep_to_openshifts_interface_beside_a_real_etcd() {
    let mut host = Host::sole_voter().with_real_etcd();
    host.set_attribute("transient", "restart_no_leave", "true");
    host.param("drop_in_dependency", "true").run("start").exits(SUCCESS);
    for scope in ["libpod", "libpod-conmon"] {
        let drop_in = host.inside(&["cat", &format!("/run/systemd/transient/{scope}-c0ffee.scope.d/dep.conf")]);
        assert_eq!(drop_in, "[Unit]\nBefore=pacemaker.service\n");
    }
    assert_eq!(host.calls("systemctl daemon-reload"), 1);
    assert_eq!(host.attribute("crm_config", "standalone_node").as_deref(), Some("master-0"));
    assert_eq!(host.attribute("crm_config", "learner_node").as_deref(), Some("master-1"));
    assert_eq!(host.attribute("nodes", "member_id"), Some(format!("{MEMBER_ID:x}")));
    assert_eq!(host.attribute("transient", "restart_no_leave"), None);

    // One monitor in every 30 s sweeps the attributes, and one that etcd is slow to answer asks further.
    let starts_no_program = |_| {
        let before = host.calls("");
        host.run("monitor").exits(SUCCESS);
        host.calls("") == before
    };
    assert!((0..5).any(starts_no_program));

    host.param("monitor_cmd", "true").run("monitor").exits(SUCCESS);
    host.param("monitor_cmd", "false").run("monitor").refuses(ERROR, "monitor_cmd");
    host.run("stop").exits(SUCCESS);
    assert_eq!((host.attribute("crm_config", "learner_node"), host.attribute("nodes", "member_id")), (None, None));
}

#[test]
#[ignore = "slow: make check runs it"]
fn slow_an_order_left_on_a_running_node_does_not_fire_after_a_stop() {
    each([None, Some(Fault::Fail)], |fault| {
        let mut host = Host::paired().with_controller().running();
        host.set_attribute("transient", "force_new_cluster", "master-0");
        fault.inspect(|fault| host.afflict("crm_attribute", *fault));
        host.timeout(20).run("stop").exits(SUCCESS);
        host.cure("crm_attribute");
        host.run("start").refuses(ERROR, "[peer-unheard]");
        assert_eq!(host.attribute("transient", "force_new_cluster"), None);
        host.assert_data_untouched();
    });
}
