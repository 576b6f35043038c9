use proptest::prelude::*;

use super::*;
use crate::input::testing::{MAP, manifest, params, seeded};

/// In the style of a file that was written line by line, with a forced start left in it.
const FOREIGN: &str = "\
name: 007
initial-cluster: 007=https://[fd00::1]:2380
initial-cluster-state: new
force-new-cluster: true
force-new-cluster-bump-amount: 1000000000
experimental-initial-corrupt-check: true
quota-backend-bytes: 8589934592
peer-transport-security:
  client-cert-auth: true
cipher-suites:
  - \"A\"
";

fn pair(map: &str, version: &str) -> (Setup, Launch) {
    let params = params(&[("node_ip_map", map)]).unwrap();
    let nodes = params.node_ip_map.nodes();
    let launch = Launch {
        version: EtcdVersion::parse(version).unwrap(),
        members: nodes.iter().map(|node| (node.name.clone(), node.peer_url())).collect(),
        mode: Mode::Existing,
        bump: None,
        corruption_check: true,
        ca_override: None,
    };
    (Setup::new(&params, &nodes[0], Some(&manifest(&[]))).unwrap(), launch)
}

fn rendered(version: &str, edit: impl FnOnce(&mut Launch)) -> String {
    let (setup, mut launch) = pair(MAP, version);
    edit(&mut launch);
    render(&setup, &launch).unwrap()
}

fn read(text: &str) -> Value {
    document::yaml_or_json(text.as_bytes()).unwrap()
}

#[test]
fn each_first_cluster_gets_a_token_of_its_own() {
    let token = |mode| read(&rendered("3.5.30", |launch| launch.mode = mode)).get(TOKEN).cloned();
    assert_ne!(token(Mode::Bootstrap).unwrap(), token(Mode::Bootstrap).unwrap());
    assert_eq!(token(Mode::Existing), None);
}

#[test]
fn a_member_of_a_pair_gets_both_nodes_and_the_manifests_tuning() {
    let config = read(&rendered("3.5.30", |_| {}));
    assert_eq!(config["initial-cluster"], "master-0=https://192.0.2.20:2380,master-1=https://192.0.2.21:2380");
    assert_eq!((&config[STATE], &config[FORCE]), (&json!("existing"), &json!(false)));
    assert_eq!(config["listen-client-urls"], "https://0.0.0.0:2379,unixs://192.0.2.20:0");
    assert_eq!((&config["election-timeout"], &config["heartbeat-interval"]), (&json!(2500), &json!(500)));
    assert_eq!(config["socket-options"], json!({ "reuse-address": true }));
    assert_eq!(config["tls-min-version"], "TLS1.2");
    assert_eq!(config["cipher-suites"][1], "TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256");
    for (side, purpose) in [("client", "serving"), ("peer", "peer")] {
        let key = format!("/etc/kubernetes/static-pod-certs/secrets/etcd-all-certs/etcd-{purpose}-master-0.key");
        let security = &config[format!("{side}-transport-security")];
        assert_eq!((&security["key-file"], &security["client-cert-auth"]), (&json!(key), &json!(true)));
    }
    assert_eq!(config.get("force-new-cluster-bump-amount"), None);
}

#[test]
fn a_forced_start_can_be_found_with_grep() {
    let text = rendered("3.5.30", |launch| (launch.mode, launch.bump) = (Mode::Forced, Some(240)));
    for line in ["force-new-cluster: true", "force-new-cluster-bump-amount: 240"] {
        assert!(text.lines().any(|found| found == line), "{text}");
    }
    assert!(is_forced(text.as_bytes()).unwrap());
}

#[test]
fn a_bootstrap_is_new_but_not_forced() {
    let config = read(&rendered("3.5.30", |launch| launch.mode = Mode::Bootstrap));
    assert_eq!((&config[STATE], &config[FORCE]), (&json!("new"), &json!(false)));
}

#[test]
fn each_version_gets_its_own_key_names() {
    let old = read(&rendered("3.5.30", |_| {}));
    assert_eq!(old["experimental-warning-apply-duration"], 200_000_000);
    assert_eq!(old["experimental-watch-progress-notify-interval"], 5_000_000_000_u64);
    assert_eq!((&old[CHECK_BEFORE_3_6], old.get(GATES)), (&json!(true), None));
    for version in ["3.6.0", "3.7.1", "4.0.0"] {
        let text = rendered(version, |_| {});
        let new = read(&text);
        assert!(!text.contains("experimental"), "{text}");
        assert_eq!(new[GATES], "InitialCorruptCheck=true");
        for key in ["warning-apply-duration", "watch-progress-notify-interval", "max-learners"] {
            assert_eq!(new.get(key), Some(&old[format!("experimental-{key}")]));
        }
    }
}

#[test]
fn another_bundle_replaces_the_usual_one_on_both_sides() {
    let text = rendered("3.6.5", |launch| launch.ca_override = Some("/var/lib/etcd/ca.crt".into()));
    assert_eq!(text.matches("trusted-ca-file: \"/var/lib/etcd/ca.crt\"").count(), 2, "{text}");
}

#[test]
fn ipv6_addresses_are_in_brackets() {
    let (setup, launch) = pair("a:fd00::1", "3.5.30");
    let config = read(&render(&setup, &launch).unwrap());
    assert_eq!(config["advertise-client-urls"], "https://[fd00::1]:2379");
    assert_eq!(config["listen-client-urls"], "https://0.0.0.0:2379,unixs://[fd00::1]:0");
}

#[test]
fn a_launch_that_etcd_would_misread_is_refused() {
    let (setup, launch) = pair(MAP, "3.5.30");
    let with_members = |name: &str| Launch { members: vec![(name.into(), "https://a:2380".into())], ..launch.clone() };
    assert!(matches!(render(&setup, &with_members("a,b")), Err(ConfigError::BadMember(_))));
    assert!(matches!(render(&setup, &with_members("")), Err(ConfigError::BadMember(_))));
    assert!(matches!(render(&setup, &with_members("master-1")), Err(ConfigError::NotAMember(_))));
    assert!(matches!(render(&setup, &pair(MAP, "3.4.37").1), Err(ConfigError::TooOld(_))));
}

#[test]
fn settling_another_agents_file_changes_only_force_and_state() {
    let settled = settle(FOREIGN.as_bytes()).unwrap().unwrap();
    let expected = FOREIGN.replace("cluster: true", "cluster: false").replace(": new", ": existing");
    assert_eq!(read(&settled), read(&expected));
    assert!(settled.contains("name: \"007\"\n") && settled.contains("bump-amount: 1000000000\n"), "{settled}");
    assert_eq!(settle(expected.as_bytes()).unwrap(), None);
}

#[test]
fn settling_keeps_other_feature_gates() {
    let settled = read(&settle(b"feature-gates: A=true,InitialCorruptCheck=false,B=false").unwrap().unwrap());
    assert_eq!(settled, json!({ GATES: "A=true,InitialCorruptCheck=true,B=false", STATE: "existing" }));
}

#[test]
fn force_is_read_as_etcd_reads_it() {
    for (text, forced) in [
        ("force-new-cluster: True", true),
        ("force-new-cluster: yes\r\n", true),
        ("{\"force-new-cluster\": true}", true),
        ("force-new-cluster: false\nforce-new-cluster: true", true),
        ("force-new-cluster: off", false),
        ("name: a\n# force-new-cluster: true", false),
        ("force-new-cluster-bump-amount: 5", false),
    ] {
        assert_eq!(is_forced(text.as_bytes()).unwrap(), forced, "{text}");
    }
}

#[test]
fn a_damaged_file_is_not_taken_for_an_unforced_one() {
    for text in ["", "words", "name: \"a", "\0\0\0"] {
        assert!(is_forced(text.as_bytes()).unwrap_err().to_string().starts_with("config.yaml: "), "{text}");
        assert!(settle(text.as_bytes()).unwrap_err().to_string().starts_with("config.yaml: "), "{text}");
    }
    assert!(matches!(is_forced(b"force-new-cluster: tr"), Err(ConfigError::UnclearForce)));
}

#[test]
fn text_without_an_etcd_version_gives_none() {
    for text in ["", "3.5", "3.5.x", "3.5.1.2", "Go Version: go1.24.0", "Error: image 1.2.3 not known"] {
        assert_eq!(EtcdVersion::parse(text), None, "{text}");
    }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn a_version_is_read_bare_or_from_etcds_output(major: u32, minor: u32, patch: u32, tag in "(-rc\\.1|\\+git)?") {
        let version = EtcdVersion { major, minor, patch };
        for text in [format!("v{version}{tag}\n"), format!("a warning\r\netcd Version: {version}{tag}\r\nGo: 1.2.3")] {
            prop_assert_eq!(EtcdVersion::parse(&text), Some(version));
        }
    }

    #[test]
    fn a_name_is_always_quoted(
        name in prop_oneof!["no|y|null|1e3|007|0x1f|1_0|2001-01-01", "[a-z0-9][a-z0-9._-]{0,200}"],
    ) {
        let (setup, launch) = pair(&format!("{name}:10.0.0.1"), "3.5.30");
        let line = format!("name: \"{name}\"");
        prop_assert!(render(&setup, &launch).unwrap().lines().any(|found| found == line));
    }

    #[test]
    fn any_text_stays_one_value(path in "(?s).{0,120}") {
        let text = rendered("3.6.5", |launch| launch.ca_override = Some(path.clone().into()));
        prop_assert_eq!(&read(&text)["peer-transport-security"]["trusted-ca-file"], &json!(path));
        prop_assert_eq!(text.lines().count(), rendered("3.6.5", |_| {}).lines().count());
    }

    #[test]
    fn settling_any_launch_gives_the_plain_one_with_its_bump(
        version in "3\\.[567]\\.1",
        mode in prop::sample::select(&[Mode::Existing, Mode::Forced, Mode::Bootstrap][..]),
        bump: Option<u64>,
        check: bool,
    ) {
        let text = rendered(&version, |launch| {
            (launch.mode, launch.bump, launch.corruption_check) = (mode, bump, check);
        });
        let plain = rendered(&version, |launch| launch.bump = bump);
        prop_assert_eq!(is_forced(text.as_bytes()).unwrap(), mode == Mode::Forced);
        prop_assert_eq!(settle(text.as_bytes()).unwrap(), Some(plain).filter(|plain| *plain != text));
    }
}
