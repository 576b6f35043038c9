//! A FIFO, a huge file, a folder or garbage in place of each file that the agent reads.

use crate::harness::*;

/// etcd cannot run without these.
const NEEDED: [&str; 6] =
    [file::MANIFEST, file::BUNDLE, file::PEER_CERT, file::PEER_KEY, file::SERVING_CERT, file::SERVING_KEY];
const OTHERS: [&str; 13] = [
    file::AUTHFILE,
    file::REVISION,
    file::CONFIG,
    file::WORKING_COPY,
    file::ARCHIVE,
    file::RECORD,
    file::IMAGE,
    file::HISTORY,
    file::LAST_RUNNING,
    file::MEMO,
    file::PERMIT,
    file::LOCK,
    file::LOADED_BUNDLE,
];
const DAMAGES: [Damage; 4] = [Damage::Fifo, Damage::Huge, Damage::Folder, Damage::Garbage];

fn under_each_damage(files: &[&'static str], damages: &[Damage], test: impl Fn(&str, Damage) + Sync) {
    let cases = damages.iter().flat_map(|&damage| files.iter().map(move |&name| (name, damage)));
    each(cases, |(name, damage)| test(name, damage));
}

fn base_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap()
}

#[test]
fn a_start_refuses_a_damaged_manifest_or_certificate_by_name() {
    under_each_damage(&NEEDED, &DAMAGES, |name, damage| {
        let host = Host::sole_voter();
        host.damage(name, damage);
        host.run("start").refuses(ERROR, base_name(name));
        assert_eq!(host.calls("podman run"), 0);
        host.assert_data_untouched();
    });
}

#[test]
#[ignore = "slow: make check runs it"]
fn slow_a_start_gets_past_other_damaged_files() {
    // No file can be written over a folder.
    under_each_damage(&OTHERS, &[Damage::Fifo, Damage::Huge, Damage::Garbage], |name, damage| {
        let host = Host::sole_voter().with_real_etcd();
        // An old container, so that its files are archived.
        host.write("fake/container", format!("--config-file={}\n", host.text_path(file::CONFIG)));
        host.damage(name, damage);
        if (name, damage) == (file::LOCK, Damage::Fifo) {
            host.run("start").refuses(ERROR, "lock");
            return host.assert_data_untouched();
        }
        host.run("start").exits(SUCCESS).logs("[token]");
        assert!(host.etcd_runs() && host.has("fake/container-previous"));
    });
}

#[test]
#[ignore = "slow: make check runs it"]
fn slow_a_start_keeps_a_damaged_log_and_launches_nothing() {
    each(DAMAGES, |damage| {
        let mut host = Host::sole_voter().with_controller();
        host.damage(file::WAL, damage);
        let before = host.path(file::WAL).metadata().unwrap();
        let advice =
            if matches!(damage, Damage::Fifo | Damage::Folder) { "; run: " } else { "; see: podman-etcd status" };
        host.timeout(20).run("start").refuses(ERROR, advice).logs(base_name(file::WAL));
        let after = host.path(file::WAL).metadata().unwrap();
        assert_eq!((before.len(), before.modified().unwrap()), (after.len(), after.modified().unwrap()));
        assert_eq!(host.calls("podman run"), 0);
    });
}

#[test]
#[ignore = "slow: make check runs it"]
fn slow_no_damaged_file_fails_a_probe_a_monitor_or_a_stop() {
    under_each_damage(&[&NEEDED[..], &OTHERS, &[file::RUN_FOLDER]].concat(), &DAMAGES, |name, damage| {
        let mut host = Host::sole_voter().with_controller().running();
        for action in ["probe", "monitor", "stop"] {
            host.damage(name, damage);
            host.timeout(20).run(action).exits(SUCCESS);
            assert_eq!(host.etcd_runs(), action != "stop");
        }
        host.run("probe").exits(NOT_RUNNING);
        host.assert_data_untouched();
    });
}
