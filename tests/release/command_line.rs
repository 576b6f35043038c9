//! Commands, flags, and the output and exit codes that need no cluster.

use std::collections::BTreeSet;
use std::process::{Command, Output};

use serde_json::{Value, json};

use crate::harness::{AGENT, Host, file};
use crate::released;
use crate::shape::lost_keys;

fn run(arguments: &[&str]) -> Output {
    Command::new(AGENT).args(arguments).env_clear().output().unwrap()
}

fn help(command: &[&str]) -> String {
    let output = run(&[command, &["--help"]].concat());
    assert!(output.status.success(), "{command:?} has no help");
    String::from_utf8(output.stdout).unwrap()
}

fn section<'a>(help: &'a str, title: &'a str) -> impl Iterator<Item = &'a str> {
    let lines = help.lines().skip_while(move |line| *line != title).skip(1);
    lines.take_while(|line| line.is_empty() || line.starts_with(' '))
}

fn commands(help: &str) -> BTreeSet<&str> {
    let entries = section(help, "Commands:").filter(|line| !line.starts_with("   "));
    entries.filter_map(|line| line.split_whitespace().next()).collect()
}

/// One item for each spelling of each flag, each default and each possible value.
fn flags(help: &str) -> BTreeSet<String> {
    let mut entries: Vec<(&str, String)> = Vec::new();
    for line in section(help, "Options:") {
        match entries.last_mut() {
            Some((_, words)) if !line.starts_with("  -") && !line.starts_with("      --") => {
                *words += &format!(" {}", line.trim());
            }
            _ => entries.push((line.trim().split("  ").next().unwrap(), line.into())),
        }
    }
    let mut found = BTreeSet::new();
    for (head, words) in entries {
        let (names, value) = head.split_once(" <").map_or((head, ""), |(names, _)| (names, " VALUE"));
        for name in names.split(", ") {
            found.insert(format!("{name}{value}"));
            for label in ["default", "possible values"] {
                let Some((_, rest)) = words.split_once(&format!("[{label}: ")) else { continue };
                let values = rest.split(']').next().unwrap().split(", ");
                found.extend(values.map(|value| format!("{name} {label}: {value}")));
            }
        }
    }
    found
}

/// How many words the usage line demands.
fn required(help: &str) -> usize {
    help.lines().find(|line| line.starts_with("Usage:")).unwrap().matches(" <").count()
}

/// Returns how many commands it has checked: this one, and those below it.
fn assert_kept(command: &[&str]) -> usize {
    let name = if command.is_empty() { "podman-etcd".into() } else { command.join("-") };
    let (old, new) = (released(&format!("help/{name}.txt")), help(command));
    let lost = &flags(&old) - &flags(&new);
    assert!(lost.is_empty(), "{name} has lost {lost:?}");
    assert!(required(&new) <= required(&old), "{new}");
    let below = commands(&old).into_iter().filter(|word| *word != "help");
    1 + below.map(|word| assert_kept(&[command, &[word]].concat())).sum::<usize>()
}

#[test]
fn every_command_keeps_its_flags_and_defaults_and_demands_nothing_new() {
    assert_eq!(assert_kept(&[]), 29);
}

#[test]
fn flags_are_read_from_help_across_wrapped_lines() {
    let found = flags(&released("help/status.txt"));
    for item in ["-w", "--watch", "--resource VALUE", "--format default: text", "--format possible values: prometheus"]
    {
        assert!(found.contains(item), "{item} is not in {found:?}");
    }
}

#[test]
fn inspect_keeps_its_keys() {
    let host = Host::paired();
    host.write("data/member/snap/db", "db");
    let output = run(&["inspect", &host.text_path("data"), "--format", "json"]);
    let new: Value = serde_json::from_slice(&output.stdout).unwrap();
    let mut old: Value = serde_json::from_str(&released("healthy/inspect.json")).unwrap();
    // Members get their names once etcd has run.
    old["log"]["members"].as_array_mut().unwrap().iter_mut().for_each(|member| member["name"] = Value::Null);
    assert_eq!(lost_keys(&old, &new), [""; 0]);
}

#[test]
fn a_key_that_goes_or_changes_its_type_is_noticed() {
    let old = json!({"version": 1, "nodes": [{"lag": 0, "problem": null}]});
    assert_eq!(lost_keys(&old, &json!({"version": 1, "nodes": [{"lag": 7, "problem": "x", "new": 1}]})), [""; 0]);
    let lost = lost_keys(&old, &json!({"version": 2, "nodes": [{"lag": "0"}]}));
    assert_eq!(lost, [".nodes[].lag: number", ".nodes[].problem", "version 1"]);
}

#[test]
fn commands_keep_their_exit_codes() {
    let host = Host::paired();
    let inspect = |folder| run(&["inspect", &host.text_path(folder)]).status.code();
    assert_eq!(["data", "bin", "nowhere"].map(inspect), [0, 1, 3].map(Some));
    host.write(file::WAL, [0xff; 64]);
    assert_eq!(inspect("data"), Some(1));
    assert_eq!(["--version", "bogus"].map(|word| run(&[word]).status.code()), [0, 3].map(Some));
}
