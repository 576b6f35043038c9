//! The command line, as a user without root sees it. The lab tests what needs a cluster.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::process::Command;

use assert_cmd::assert::{Assert, OutputAssertExt};
use predicates::prelude::*;
use predicates::str::contains;
use tempfile::TempDir;

const NEED_ROOT: [&str; 12] = [
    "status", "explain", "history", "doctor", "seed", "rejoin", "restart", "report", "init", "can-stop", "certs",
    "defrag",
];
const WITH_ARGUMENTS: [&str; 8] = [
    "setup --image i",
    "upgrade i",
    "replace n",
    "drill n",
    "tune --undo",
    "certs renew",
    "certs rotate-ca",
    "certs client c",
];
const NOBODY: u32 = 65534;

/// A folder that anyone can read. Under root it holds a copy of the program, which then runs as nobody.
struct Home(TempDir);

impl Home {
    fn new() -> Home {
        let folder = tempfile::tempdir().unwrap();
        fs::set_permissions(folder.path(), fs::Permissions::from_mode(0o755)).unwrap();
        // In a process of its own: a file that this one held open for writing could not be run.
        Command::new("install").arg(env!("CARGO_BIN_EXE_podman-etcd")).arg(folder.path()).assert().success();
        Home(folder)
    }

    fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(self.0.path().join("podman-etcd"));
        command.args(arguments.split_whitespace()).env_clear().current_dir(self.0.path());
        if nix::unistd::geteuid().is_root() {
            command.uid(NOBODY).gid(NOBODY);
        }
        command
    }

    fn run(&self, arguments: &str) -> Assert {
        self.command(arguments).assert()
    }

    fn write(&self, path: &str, content: &[u8]) {
        let path = self.0.path().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
        Command::new("chmod").args(["-R", "a+rX"]).arg(self.0.path()).assert().success();
    }
}

#[test]
fn every_command_has_help_with_examples_and_no_colour_in_a_pipe() {
    let home = Home::new();
    for command in NEED_ROOT.into_iter().chain(["inspect", "setup", "upgrade", "replace", "drill"]) {
        let examples = contains(format!("Examples:\n  podman-etcd {command}"));
        home.run(&format!("{command} --help")).success().stdout(examples.and(contains('\x1b').not()));
        home.run("help").success().stdout(contains(format!("\n  {command} ")));
    }
}

#[test]
fn without_root_a_command_says_so_and_exits_3() {
    let home = Home::new();
    for command in NEED_ROOT.into_iter().chain(WITH_ARGUMENTS) {
        home.run(command).code(3).stdout("").stderr(contains("needs root"));
    }
}

#[test]
fn a_usage_error_exits_3_and_never_2() {
    let home = Home::new();
    for (arguments, cause) in [
        ("", "Usage:"),
        ("migrate_to", "unrecognized subcommand"),
        ("status --format xml", "prometheus"),
        ("doctor --format prometheus", "invalid value"),
        ("seed --timeout 0", "--timeout"),
        ("inspect", "<DIR>"),
    ] {
        home.run(arguments).code(3).stderr(contains(cause));
    }
}

#[test]
fn for_pacemaker_a_command_is_an_unimplemented_action() {
    let home = Home::new();
    let called = |word| home.command(word).env("OCF_ROOT", "/usr/lib/ocf").assert();
    for word in ["status", "seed", "reload", "--bogus", ""] {
        called(word).code(3).stderr(contains("usage: podman-etcd {start|"));
    }
    called("help").success();
    called("--version").success().stdout(contains(env!("CARGO_PKG_VERSION")));
}

#[test]
fn a_closed_pipe_changes_no_exit_code() {
    let home = Home::new();
    for (arguments, code) in [("--help", 0), ("inspect .", 1), ("inspect . --format json", 1), ("status", 3)] {
        let (_, writer) = std::io::pipe().unwrap();
        let status = home.command(arguments).stdout(writer.try_clone().unwrap()).stderr(writer).status().unwrap();
        assert_eq!(status.code(), Some(code), "{arguments}");
    }
}

#[test]
fn inspect_tells_a_missing_folder_from_an_empty_one() {
    let home = Home::new();
    home.run("inspect nowhere").code(3).stderr(contains("cannot read nowhere"));
    home.run("inspect . --format json").code(1).stdout(contains(r#""state": "empty""#));
    home.write("data/member/snap/db", b"db");
    home.run("inspect data").code(1).stdout(contains("damaged: a database without a log"));
}

#[test]
fn inspect_names_the_damaged_segment_by_its_own_path_also_in_data_set_aside() {
    let home = Home::new();
    for (member, given) in [("data/member", "data"), ("member-20260101-000000", "member-20260101-000000")] {
        let segment = format!("{member}/wal/0000000000000000-0000000000000000.wal");
        home.write(&segment, &[0x08, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff]);
        home.run(&format!("inspect {given}")).code(1).stdout(contains(format!("{segment} is damaged at byte")));
    }
}
