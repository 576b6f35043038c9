//! `install`, `uninstall` and `generate`, on a folder that stands for a node's root.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::Command;

use assert_cmd::assert::{Assert, OutputAssertExt};
use predicates::str::contains;
use tempfile::TempDir;

const PROGRAM: &str = env!("CARGO_BIN_EXE_podman-etcd");
const AGENT: &str = "tnf/podman-etcd";
const HEARTBEAT: &str = "heartbeat/podman-etcd";

/// Runs the program under the strictest umask.
fn run(arguments: &[&str], folder: &Path) -> Assert {
    let mut command = Command::new("sh");
    command.args(["-c", r#"umask 077; exec "$@""#, "sh", PROGRAM]).args(arguments).arg(folder);
    command.env_remove("OCF_ROOT").env_remove("OCF_RESOURCE_INSTANCE").assert()
}

struct Root(TempDir);

impl Root {
    fn new() -> Self {
        Self(tempfile::Builder::new().prefix("a root ").tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap())
    }

    fn run(&self, arguments: &[&str]) -> Assert {
        run(&[arguments, &["--root"]].concat(), self.0.path())
    }

    fn path(&self, entry: &str) -> PathBuf {
        self.0.path().join("usr/lib/ocf/resource.d").join(entry)
    }

    /// Replaces an entry as a package manager does.
    fn put(&self, entry: &str, text: &str) {
        fs::create_dir_all(self.path(entry).parent().unwrap()).unwrap();
        fs::write(self.path("staged"), text).unwrap();
        fs::rename(self.path("staged"), self.path(entry)).unwrap();
    }

    fn text(&self, entry: &str) -> String {
        fs::read_to_string(self.path(entry)).unwrap()
    }

    fn names(&self, provider: &str) -> Vec<String> {
        fs::read_dir(self.path(provider))
            .unwrap()
            .map(|each| each.unwrap().file_name().into_string().unwrap())
            .collect()
    }

    fn assert_answers(&self, entry: &str) {
        Command::new(self.path(entry)).arg("meta-data").assert().success().stdout(contains("<resource-agent"));
    }
}

#[test]
fn installs_a_copy_that_every_user_can_run() {
    let root = Root::new();
    root.run(&["install"]).success().stdout(contains("ocf:tnf:podman-etcd"));
    root.assert_answers(AGENT);
    for path in root.path(AGENT).ancestors().take_while(|path| *path != root.0.path()) {
        assert_eq!(path.symlink_metadata().unwrap().permissions().mode() & 0o777, 0o755, "{}", path.display());
    }
    assert_eq!(root.names(""), ["tnf"]);
    assert_eq!(root.names("tnf"), ["podman-etcd"]);
}

#[test]
fn the_backup_timer_comes_and_goes_with_the_agent() {
    let root = Root::new();
    let unit = |kind: &str| root.0.path().join(format!("usr/lib/systemd/system/podman-etcd-backup.{kind}"));
    root.run(&["install"]).success();
    assert!(fs::read_to_string(unit("timer")).unwrap().contains("OnCalendar=hourly"));
    assert!(fs::read_to_string(unit("service")).unwrap().contains(&format!("/{AGENT} backup --scheduled")));
    root.run(&["uninstall"]).success();
    assert!(!unit("timer").exists() && !unit("service").exists());
}

#[test]
fn an_upgrade_leaves_the_old_file_whole_for_whoever_has_it_open() {
    let root = Root::new();
    root.put(AGENT, "old");
    let open = fs::File::open(root.path(AGENT)).unwrap();
    root.run(&["install"]).success();
    root.assert_answers(AGENT);
    assert_eq!(std::io::read_to_string(open).unwrap(), "old");
}

#[test]
fn the_heartbeat_name_goes_back_to_the_newest_agent_that_had_it() {
    let root = Root::new();
    for version in ["first", "second"] {
        root.put(HEARTBEAT, version);
        for _ in 0..2 {
            root.run(&["install", "--heartbeat"]).success();
            root.assert_answers(HEARTBEAT);
        }
    }
    for _ in 0..2 {
        root.run(&["uninstall", "--heartbeat-only"]).success();
        assert_eq!(root.text(HEARTBEAT), "second");
    }
    assert_eq!(root.names("heartbeat"), ["podman-etcd"]);
    root.assert_answers(AGENT);
}

#[test]
fn a_takeover_that_was_cut_short_can_be_repeated() {
    let root = Root::new();
    root.put(HEARTBEAT, "theirs");
    fs::hard_link(root.path(HEARTBEAT), root.path("heartbeat/.podman-etcd.distrib")).unwrap();
    root.run(&["install", "--heartbeat"]).success();
    root.assert_answers(HEARTBEAT);
    root.run(&["uninstall"]).success();
    assert_eq!(root.text(HEARTBEAT), "theirs");
}

#[test]
fn uninstall_leaves_no_dangling_link() {
    let root = Root::new();
    root.run(&["install", "--heartbeat"]).success();
    root.run(&["uninstall"]).success();
    assert!(root.names("heartbeat").is_empty() && root.names("tnf").is_empty());
    root.run(&["uninstall"]).success().stdout(contains("Nothing is installed"));
}

#[test]
fn uninstall_keeps_an_agent_that_replaced_the_link() {
    let root = Root::new();
    root.put(HEARTBEAT, "first");
    root.run(&["install", "--heartbeat"]).success();
    root.put(HEARTBEAT, "second");
    root.run(&["uninstall"]).success();
    assert_eq!(root.text(HEARTBEAT), "second");
}

#[test]
fn a_packaged_agent_is_neither_replaced_nor_removed() {
    let root = Root::new();
    root.put("tnf/packaged", "packaged");
    symlink("packaged", root.path(AGENT)).unwrap();
    root.run(&["install", "--heartbeat"]).success();
    for command in ["install", "uninstall"] {
        root.run(&[command]).code(1).stderr(contains("a link from a package"));
    }
    assert_eq!([root.text(AGENT), root.text(HEARTBEAT)], ["packaged"; 2]);
}

#[test]
fn the_heartbeat_name_is_not_given_to_a_broken_link() {
    let root = Root::new();
    root.put(HEARTBEAT, "theirs");
    fs::create_dir(root.path("tnf")).unwrap();
    symlink("gone", root.path(AGENT)).unwrap();
    root.run(&["install", "--heartbeat"]).code(1).stderr(contains(AGENT));
    assert_eq!(root.text(HEARTBEAT), "theirs");
}

#[test]
fn a_missing_root_is_named_by_uninstall_and_created_by_install() {
    let root = Root::new();
    let missing = root.0.path().join("not/there");
    run(&["uninstall", "--root"], &missing).code(1).stderr(contains(missing.to_str().unwrap()));
    assert!(!missing.exists());
    run(&["install", "--root"], &missing).success();
    assert!(missing.join("usr/lib/ocf/resource.d").join(AGENT).is_file());
    assert_eq!(missing.metadata().unwrap().permissions().mode() & 0o777, 0o755);
}

#[test]
fn the_routes_without_a_package_give_the_command_and_the_agent_of_the_set_up_guide() {
    // cargo delivers the program under test, and sudo acts on the stand-in root.
    const STAND_INS: &str = r#"
        cargo() { case $1 in build) to=target/release ;; install) to=~/.cargo/bin ;; esac; mkdir -p "$to"; ln -s "$PROGRAM" "$to"; }
        sudo() { case $1 in */podman-etcd) "$@" --root "$HOME" ;; *) "${@/#\//$HOME/}" ;; esac; }
        mkdir -p usr/local/bin"#;
    let guide = include_str!("../docs/setup.md");
    let agent = guide.split_whitespace().find_map(|word| word.strip_prefix("ocf:")).unwrap().replace(':', "/");
    for page in [include_str!("../README.md"), include_str!("../docs/install.md")] {
        let mut blocks = page.split("```sh\n").skip(1).filter_map(|rest| rest.split("```").next());
        let route = blocks.find(|block| block.starts_with("cargo ")).unwrap();
        let root = Root::new();
        let script = format!("{STAND_INS}\n{route}\nPATH=~/usr/local/bin podman-etcd status --help");
        let mut bash = Command::new("bash");
        bash.args(["-ec", &script]).current_dir(root.0.path()).env("HOME", root.0.path()).env("PROGRAM", PROGRAM);
        bash.assert().success().stdout(contains("podman-etcd status"));
        root.assert_answers(&agent);
    }
}

#[test]
fn the_generated_pages_cover_every_parameter_and_command() {
    let share = TempDir::new().unwrap();
    run(&["generate"], share.path()).success();
    let read = |path: &str| fs::read_to_string(share.path().join(path)).expect(path).replace(r"\-", "-");

    let page = read("man/man7/ocf_tnf_podman-etcd.7");
    let metadata = include_str!("../metadata/podman-etcd.xml");
    for element in ["<parameter name=\"", "<action name=\""] {
        let names: Vec<_> = metadata.split(element).skip(1).filter_map(|rest| rest.split('"').next()).collect();
        assert!(names.len() > 5);
        names.iter().for_each(|name| assert!(page.contains(&format!(r"\fB{name}\fR")), "{name}"));
    }

    assert!(
        read("podman-etcd/alerts.yml").contains("PodmanEtcdDown")
            && read("podman-etcd/dashboard.json").contains("panels")
    );
    assert!(read("man/man8/podman-etcd.8").contains("podman-etcd-install(8)"));
    assert!(read("man/man8/podman-etcd-install.8").contains("--heartbeat"));
    assert!(!share.path().join("man/man8/podman-etcd-generate.8").exists());
    for path in [
        "bash-completion/completions/podman-etcd",
        "zsh/site-functions/_podman-etcd",
        "fish/vendor_completions.d/podman-etcd.fish",
    ] {
        let script = read(path);
        assert!(script.contains("status") && script.contains("heartbeat-only"), "{path}");
        assert!(!script.contains("generate"), "{path} offers a hidden command");
    }
}
