//! Starts the etcd in `ETCD_BIN_DIR` on rendered files, moved to free loopback ports and a scratch folder.

use std::net::TcpListener;
use std::path::Path;
use std::process::{Child, Command};
use std::time::Instant;
use std::{env, fs, thread};

use tempfile::TempDir;

use super::*;
use crate::input::testing::{manifest, params};
use crate::sys::certs::testing::Identity;

struct Host {
    folder: TempDir,
    setup: Setup,
    launch: Launch,
}

struct Running(Child);

impl Drop for Running {
    fn drop(&mut self) {
        _ = self.0.kill();
        _ = self.0.wait();
    }
}

fn etcd() -> Command {
    Command::new(Path::new(&env::var_os("ETCD_BIN_DIR").expect("ETCD_BIN_DIR is not set")).join("etcd"))
}

impl Host {
    fn new(name: &str, variables: &[(&str, &str)]) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let map = format!("{name}:127.0.0.1");
        let params = params(&[("node_ip_map", &map), ("etcd_certs_dir", folder.path().to_str().unwrap())]).unwrap();
        let node = &params.node_ip_map.nodes()[0];
        let mut setup = Setup::new(&params, node, Some(&manifest(variables))).unwrap();
        let ca = Identity::root("ca");
        ca.issue("peer").write(&ca, &setup.client);
        ca.issue("serving").write(&ca, &setup.serving);
        (setup.peer_in_container, setup.serving_in_container) = (setup.client.clone(), setup.serving.clone());
        setup.data_dir = folder.path().join("data");
        let version = etcd().arg("--version").output().unwrap().stdout;
        let launch = Launch {
            version: EtcdVersion::parse(str::from_utf8(&version).unwrap()).unwrap(),
            members: vec![(name.into(), node.peer_url())],
            mode: Mode::Bootstrap,
            bump: None,
            corruption_check: true,
            ca_override: None,
        };
        Self { folder, setup, launch }
    }

    fn render(&self) -> String {
        render(&self.setup, &self.launch).unwrap()
    }

    /// In the last run. From 3.6 on, the settings that etcd logs do not show this.
    fn checked_for_corruption(&self) -> bool {
        fs::read_to_string(self.folder.path().join("log")).unwrap().contains("starting initial corruption check")
    }

    /// Runs etcd until it serves, and gives the settings that it logged.
    fn run(&self, config: &str) -> Value {
        let mut config = config.replace("0.0.0.0", "127.0.0.1");
        let free = [CLIENT_PORT, PEER_PORT, METRICS_PORT].map(|port| (port, TcpListener::bind("127.0.0.1:0").unwrap()));
        for (port, listener) in free {
            config = config.replace(&format!("127.0.0.1:{port}"), &listener.local_addr().unwrap().to_string());
        }
        let (folder, log) = (self.folder.path(), self.folder.path().join("log"));
        fs::write(folder.join("config.yaml"), config).unwrap();
        let stderr = fs::File::create(&log).unwrap();
        let mut etcd =
            Running(etcd().arg("--config-file=config.yaml").current_dir(folder).stderr(stderr).spawn().unwrap());
        let deadline = Instant::now() + Duration::from_secs(60);
        loop {
            let log = fs::read_to_string(&log).unwrap();
            if log.contains("serving client traffic securely") {
                let line = log.lines().find(|line| line.contains("starting an etcd server")).unwrap();
                return serde_json::from_str(line).unwrap();
            }
            assert!(etcd.0.try_wait().unwrap().is_none() && Instant::now() < deadline, "etcd does not serve:\n{log}");
            thread::sleep(Duration::from_millis(50));
        }
    }
}

#[test]
#[ignore = "needs ETCD_BIN_DIR"]
fn real_etcd_reads_a_new_a_forced_and_a_settled_file_as_meant() {
    let mut host = Host::new("master-0", &[]);
    let new = host.run(&host.render());
    assert_eq!((&new["election-timeout"], &new["heartbeat-interval"]), (&json!("2.5s"), &json!("500ms")));
    assert_eq!((&new["quota-backend-bytes"], &new["snapshot-count"]), (&json!(8_u64 << 30), &json!(10_000)));
    // A new member has nothing to check.
    host.run(&host.render());
    assert_eq!((&new[FORCE], host.checked_for_corruption()), (&json!(false), true));

    (host.launch.mode, host.launch.bump, host.launch.corruption_check) = (Mode::Forced, Some(7), false);
    let forced = host.run(&host.render());
    assert_eq!((&forced[FORCE], host.checked_for_corruption()), (&json!(true), false));

    let settled = host.run(&settle(host.render().as_bytes()).unwrap().unwrap());
    assert_eq!((&settled[FORCE], host.checked_for_corruption()), (&json!(false), true));
}

#[test]
#[ignore = "needs ETCD_BIN_DIR"]
fn real_etcd_keeps_names_that_look_like_other_types_under_tls_1_3() {
    for name in ["no", "1e3", "007"] {
        let host = Host::new(name, &[("ETCD_TLS_MIN_VERSION", "TLS1.3")]);
        assert_eq!(host.run(&host.render())["name"], name);
    }
}

#[test]
#[ignore = "needs ETCD_BIN_DIR"]
fn real_etcd_takes_a_socket_named_for_an_ipv6_address() {
    let host = Host::new("master-0", &[]);
    let started = host.run(&host.render().replace("unixs://127.0.0.1:0", "unixs://[fd00::1]:0"));
    assert!(started["listen-client-urls"].as_array().unwrap().contains(&json!("unixs://[fd00::1]:0")));
}
