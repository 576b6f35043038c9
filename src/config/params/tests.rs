use std::net::{IpAddr, Ipv6Addr};
use std::path::Path;

use proptest::prelude::*;

use super::kind::{Kind, MAX_VALUE_BYTES};
use super::nodes::MapError;
use super::*;
use crate::input::testing::{MAP, assert_generated, lookup, params, seeded};

const PLAIN: [(&str, &str); 4] =
    [("ca_file", "/pki/ca.crt"), ("cert_file", "/pki/n.crt"), ("key_file", "/pki/n.key"), ("image", "etcd:1")];

fn refusal(pairs: &[(&str, &str)]) -> String {
    params(pairs).unwrap_err().to_string()
}

fn map(text: &str) -> NodeMap {
    text.parse().unwrap()
}

#[test]
fn the_map_alone_gives_openshifts_defaults() {
    let params = params(&[]).unwrap();
    assert_eq!((params.name.as_str(), params.oom, params.max_backup_snapshots), ("etcd", -997, 3));
    assert_eq!((params.allow_pull, params.force_kill, params.always_bump), (true, false, false));
    assert_eq!((params.image, params.drop_in_dependency, params.plain), (None, None, None));
    assert_eq!([&params.data_dir, &params.config_location, &params.backup_location], [Path::new("/var/lib/etcd"); 3]);
    assert!(params.pod_manifest.starts_with(&params.etcd_certs_dir));
    assert!(params.monitor_cmd.is_empty() && params.mount_points.is_empty());
}

#[test]
fn giving_an_advertised_default_changes_nothing() {
    for parameter in PARAMETERS {
        let given: Vec<_> = parameter.default.map(|default| (parameter.name, default)).into_iter().collect();
        assert_eq!(params(&given), params(&[]), "{}", parameter.name);
    }
}

#[test]
fn every_parameter_has_an_effect_unless_advertised_without() {
    for parameter in PARAMETERS {
        let value = match parameter.kind {
            Kind::Nodes => "other:192.0.2.9",
            Kind::Flag if parameter.default == Some("1") => "0",
            Kind::Flag => "1",
            Kind::Integer { .. } => "77",
            Kind::Choice(words) => words[1],
            Kind::Path | Kind::Paths | Kind::MountedFile | Kind::MountedFolder => "/some/other",
            Kind::Image | Kind::ContainerName | Kind::Words | Kind::Unused(_) => "other",
        };
        let changed = params(&[&[(parameter.name, value)], &PLAIN[..]].concat()).unwrap() != params(&PLAIN).unwrap();
        assert_eq!(changed, !matches!(parameter.kind, Kind::Unused(_)), "{}", parameter.name);
    }
}

#[test]
fn values_as_people_type_them_equal_the_clean_form() {
    for (name, typed, clean) in [
        ("node_ip_map", " master-0 : 192.0.2.20 ;\n\tmaster-1:192.0.2.21; ", MAP),
        ("node_ip_map", "a:[2001:DB8:0:0::01];b:::ffff:192.0.2.1", "a:2001:db8::1;b:192.0.2.1"),
        ("force_kill", " tRuE\r\n", "1"),
        ("drop_in_dependency", "ja", "1"),
        ("allow_pull", "OFF", "0"),
        ("oom", " +010", "10"),
        ("oom", "", "-997"),
        ("data_dir", "/srv//etcd/./", "/srv/etcd"),
        ("mount_points", " /a , /b/ ,", "/a,/b"),
        ("run_opts", " -v\t/a:/a\n", "-v /a:/a"),
        ("revision_bump", "Always", "always"),
        ("test_race_delay", "soon", ""),
    ] {
        assert_eq!(params(&[(name, typed)]).unwrap(), params(&[(name, clean)]).unwrap(), "{name}={typed}");
    }
}

#[test]
fn words_and_lists_are_split_and_never_interpreted() {
    let params = params(&[("monitor_cmd", "echo $(id) *;"), ("mount_points", "/a b,/c")]).unwrap();
    assert_eq!(params.monitor_cmd, ["echo", "$(id)", "*;"]);
    assert_eq!(params.mount_points, [Path::new("/a b"), Path::new("/c")]);
}

#[test]
fn the_other_folders_follow_data_dir() {
    let params = params(&[("data_dir", "/srv/etcd")]).unwrap();
    assert_eq!([&params.config_location, &params.backup_location], [Path::new("/srv/etcd"); 2]);
}

#[test]
fn a_wrong_value_is_refused_by_name_and_gives_way_to_the_default_when_lenient() {
    let long = "x".repeat(MAX_VALUE_BYTES + 1);
    for (name, value, cause) in [
        ("oom", "1001", "from -1000 to 1000"),
        ("oom", "1e2", "whole number"),
        ("max_backup_snapshots", "-1", "from 0"),
        ("force_kill", "maybe", "true or false"),
        ("pod_manifest", " ", "must not be empty"),
        ("image", "", "must not be empty"),
        ("image", "--privileged", "image reference"),
        ("name", "-a", "container name"),
        ("kubeconfig", "relative", "absolute path"),
        ("mount_points", "/a,b", "absolute path"),
        ("data_dir", "/a:/b", "mountable"),
        ("data_dir", "/a/..", "mountable"),
        ("data_dir", "/", "would mount /"),
        ("ca_file", "/ca.crt", "would mount /"),
        ("revision_bump", "never", "ordered or always"),
        ("run_opts", &long, "limit of 16 KiB"),
    ] {
        let message = refusal(&[(name, value)]);
        assert!(message.starts_with(&format!("{name}: ")) && message.contains(cause), "{message}");
        assert_eq!(Ok(Params::lenient(&lookup(&[(name, value)]))), params(&[]));
    }
}

#[test]
fn lenient_keeps_the_good_values_beside_a_bad_map() {
    let params = Params::lenient(&lookup(&[("node_ip_map", "a"), ("name", "mine")]));
    assert_eq!((params.node_ip_map.nodes(), params.name.as_str()), (&[][..], "mine"));
}

#[test]
fn the_map_is_required() {
    assert_eq!(Params::parse(&|_| None).unwrap_err().to_string(), "node_ip_map: must be set");
}

#[test]
fn plain_use_needs_all_three_files_and_an_image() {
    assert_eq!(params(&PLAIN).unwrap().plain.unwrap().key, Path::new("/pki/n.key"));
    assert_eq!(refusal(&PLAIN[..3]), "image: must be set when ca_file is");
    assert_eq!(refusal(&PLAIN[1..]), "ca_file: must be set when cert_file is");
    assert_eq!(Params::lenient(&lookup(&PLAIN[1..])).plain, None);
}

#[test]
fn an_election_takes_at_least_five_heartbeats() {
    assert!(params(&[("election_timeout", "500"), ("heartbeat_interval", "100")]).is_ok());
    let error = params(&[("election_timeout", "499"), ("heartbeat_interval", "100")]).unwrap_err();
    assert_eq!(error, ParamError { name: "election_timeout", problem: Problem::BelowFiveHeartbeats(100) });
}

#[test]
fn wrong_maps_are_refused_for_their_own_reason() {
    for (text, error) in [
        (" ; ", MapError::Empty),
        ("a:10.0.0.1;b:10.0.0.2;c:10.0.0.3", MapError::TooMany(3)),
        ("a:10.0.0.1;b", MapError::NoAddress("b".into())),
        ("a:10.0.0.1;A:10.0.0.2", MapError::SameName("A".into())),
        ("a:fd00::1;b:[FD00:0::1]", MapError::SameAddress("fd00::1".parse().unwrap())),
        ("a=b:10.0.0.1", MapError::BadName("a=b".into())),
        (":10.0.0.1", MapError::BadName("".into())),
        ("a:host.example", MapError::BadAddress("host.example".into())),
        ("a:10.0.0.1:2380", MapError::BadAddress("10.0.0.1:2380".into())),
        ("a:010.0.0.1", MapError::BadAddress("010.0.0.1".into())),
        ("a:0.0.0.0", MapError::BadAddress("0.0.0.0".into())),
    ] {
        assert_eq!(text.parse::<NodeMap>(), Err(error));
    }
}

#[test]
fn a_name_or_address_that_begins_another_does_not_match_it() {
    let map = map("n.example.com:10.0.0.11;n:10.0.0.1");
    let short = map.get("n").unwrap();
    assert_eq!(short.client_url(), "https://10.0.0.1:2379");
    assert_eq!(map.peer_of("n").unwrap().name, "n.example.com");
    assert!(!short.has_peer_url("https://10.0.0.11:2380") && !short.has_peer_url("https://10.0.0.1:23800"));
}

#[test]
fn a_lone_node_and_a_stranger_have_no_peer() {
    assert_eq!(map("a:10.0.0.1").peer_of("a"), None);
    assert_eq!(map(MAP).peer_of("stranger"), None);
}

#[test]
fn the_manuals_table_is_the_generated_one() {
    let row = |parameter: &Parameter| {
        let unset = if parameter.required { "required" } else { "" };
        let default = parameter.default.map_or(unset.into(), |default| format!("`{default}`"));
        let takes = match parameter.kind {
            Kind::Integer { min, max } => format!("{min} to {max}"),
            Kind::Choice(words) => format!("`{}`", words.join("`, `")),
            Kind::Path | Kind::MountedFile | Kind::MountedFolder => "path".into(),
            Kind::Paths => "paths".into(),
            Kind::Words => "words".into(),
            other => other.ocf_type().into(),
        };
        format!("| `{}` | {takes} | {} | {default} |\n", parameter.name, parameter.description)
    };
    assert_generated("docs/parameters.md", |page| {
        let head = "| Parameter | Takes | Meaning | Default |\n|---|---|---|---|\n";
        let (before, table) = page.split_once(head).unwrap();
        let after: String = table.split_inclusive('\n').skip_while(|line| line.starts_with('|')).collect();
        format!("{before}{head}{}{after}", PARAMETERS.iter().map(row).collect::<String>())
    });
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn every_spelling_of_an_address_is_the_same_node(name in "[a-z0-9][a-zA-Z0-9._-]{0,30}", low: [u16; 7]) {
        let mut groups = [0xfd00; 8];
        groups[1..].copy_from_slice(&low.map(|group| if group % 2 == 0 { 0 } else { group }));
        let node = Node { name: name.clone(), ip: IpAddr::V6(Ipv6Addr::from(groups)) };
        let long = groups.map(|group| format!("{group:04X}")).join(":");
        for spelling in [node.ip.to_string(), format!("[{}]", node.ip), format!("[{long}]"), long] {
            prop_assert_eq!(map(&format!(" {name} : {spelling} ;")).nodes().to_vec(), [node.clone()]);
            let url = format!("HTTPS://{spelling}:2380/");
            prop_assert!(node.has_peer_url(&url));
        }
        prop_assert!(node.has_peer_url(&node.peer_url()) && !node.has_peer_url(&node.client_url()));
    }

    #[test]
    fn any_value_is_taken_by_both_readers_or_refused_by_name(
        index in 0..PARAMETERS.len(),
        value in prop_oneof!["(?s).{0,60}", "[a1/:;,. \n-]{0,20}"],
    ) {
        let pairs = [&[(PARAMETERS[index].name, value.as_str())], &PLAIN[..]].concat();
        let lenient = Params::lenient(&lookup(&pairs));
        match params(&pairs) {
            Ok(strict) => prop_assert_eq!(strict, lenient),
            Err(error) => {
                prop_assert_eq!(error.name, PARAMETERS[index].name);
                prop_assert!(!error.to_string().contains(char::is_control));
            }
        }
    }
}

#[test]
fn flags_and_variables_that_etcd_ignores_are_named_without_their_values() {
    let ignored = |options: &str, arguments: &str| {
        let given = [("run_opts", options), ("run_cmd_opts", arguments)];
        Params::lenient(&|name| given.iter().find(|(key, _)| *key == name).map(|(_, value)| value.to_string()))
            .ignored_by_etcd()
    };
    assert_eq!(ignored("-e ETCDCTL_API=3 --env=ETCD_UNSUPPORTED_ARCH=arm --cpus=2", ""), None);
    assert_eq!(
        ignored("-e ETCD_A=secret --env=ETCD_B=1", "--quota-backend-bytes 5").unwrap(),
        "etcd ignores --quota-backend-bytes in run_cmd_opts, ETCD_A in run_opts, ETCD_B in run_opts"
    );
}
