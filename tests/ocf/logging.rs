//! Where log lines and exit reasons go.

use std::fs::File;
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;

use predicates::prelude::*;

use crate::harness::*;

#[test]
fn lines_are_appended_with_the_time_the_instance_and_the_words_that_openshift_looks_for() {
    let mut host = Host::bare();
    host.write(file::LOG, "earlier\n");
    host.param("CRM_meta_notify_active_resource", "etcd:0 etcd:1 ").param("CRM_meta_notify_stop_resource", "etcd:0");
    assert_eq!(host.run("stop").exits(SUCCESS).stderr, "");
    let wanted = concat!(
        r"^earlier\n\w{3} \d\d \d\d:\d\d:\d\d\.\d{3} podman-etcd\(etcd:0\)\[\d+\]: INFO: ",
        r".*2 active etcd resources.*1 stopping etcd resources\n"
    );
    let log = host.text(file::LOG);
    assert!(predicate::str::is_match(wanted).unwrap().eval(&log), "{log}");
}

#[test]
fn without_a_log_file_lines_go_to_standard_error() {
    let outcome = Host::bare().unset("HA_LOGFILE").set("HA_LOGFACILITY", "none").run("stop");
    assert!(outcome.exits(SUCCESS).stderr.contains("podman-etcd(etcd:0)["), "{outcome}");
}

#[test]
fn the_exit_reason_takes_the_prefix_that_it_is_given() {
    let outcome = Host::bare().set("OCF_EXIT_REASON_PREFIX", "why:").param("oom", "x").run("validate-all");
    assert!(outcome.logs("ERROR: oom: ").stderr.starts_with("why:oom: "), "{outcome}");
}

#[test]
fn a_long_exit_reason_is_cut_to_fit_and_is_whole_in_the_log() {
    let name = "é".repeat(100);
    let outcome = Host::bare().param("CRM_meta_on_node", &name).run("validate-all");
    outcome.refuses(WRONG_HERE, "é...").logs(&name);
}

#[test]
fn text_from_outside_forges_no_line() {
    let mut host = Host::bare();
    host.set("OCF_RESOURCE_INSTANCE", "etcd\nforged").param("CRM_meta_on_node", "a\x1b[2J\nocf-exit-reason:forged");
    let outcome = host.run("validate-all");
    for text in [&outcome.log, &outcome.stderr] {
        assert!(text.lines().count() == 1 && !text.contains('\x1b'), "{outcome}");
    }
}

#[test]
fn a_log_file_that_takes_nothing_holds_up_no_stop() {
    each(["unread", "full", "folder"], |kind| {
        let host = Host::sole_voter().running();
        host.damage(file::LOG, if kind == "folder" { Damage::Folder } else { Damage::Fifo });
        let _stalled_reader = (kind == "full").then(|| {
            let mut options = File::options();
            let mut pipe =
                options.read(true).write(true).custom_flags(libc::O_NONBLOCK).open(host.path(file::LOG)).unwrap();
            while pipe.write(&[0; 4096]).is_ok() {}
            pipe
        });
        host.run("stop").exits(SUCCESS);
        assert!(!host.etcd_runs());
    });
}
