//! Runs each stack in a lab of its own, and prints what passed on which.

use crate::image::Image;
use crate::stack::Stack;
use anyhow::{Context, Result};
use std::ffi::OsString;
use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

/// `arguments` go to each `lab run`. With no `scenarios`, each stack runs its own or else the core.
pub fn run(stacks: &[Stack], scenarios: &[String], arguments: &[OsString]) -> Result<bool> {
    let (mut rows, mut all_well) = (Vec::new(), true);
    for stack in stacks {
        if let Some(lack) = stack.lack() {
            rows.push(format!("| `{}` | | skipped: {lack} |", stack.name));
            continue;
        }
        let mut lab = Command::new(std::env::current_exe()?);
        lab.env("LAB_STACK", stack.name).arg("run").args(arguments);
        match (scenarios, stack.scenarios) {
            ([], []) => lab.arg("--core"),
            ([], own) => lab.args(own),
            (given, _) => lab.args(given),
        };
        let (passed, tally) = relay(&mut lab)?;
        all_well &= passed;
        if !stack.images.iter().all(Image::is_built) {
            rows.push(format!("| `{}` | | {tally}, with its node image unbuilt |", stack.name));
            continue;
        }
        let mut versions = stack.images.map(|image| image.versions().unwrap_or_default()).to_vec();
        versions.dedup();
        rows.push(format!("| `{}` | {} | {tally} |", stack.name, versions.join(" beside ")));
    }
    println!("\n| Stack | Versions | Result |\n|---|---|---|\n{}", rows.join("\n"));
    Ok(all_well)
}

/// Passes a run's lines on. Returns whether it succeeded, and its closing line.
fn relay(lab: &mut Command) -> Result<(bool, String)> {
    let mut child = lab.stdout(Stdio::piped()).spawn()?;
    let mut last = String::new();
    for line in BufReader::new(child.stdout.take().context("no output")?).lines() {
        last = line?;
        println!("{last}");
    }
    let status = child.wait()?;
    Ok((status.success(), if matches!(status.code(), Some(0 | 1)) { last } else { format!("broke off: {status}") }))
}
