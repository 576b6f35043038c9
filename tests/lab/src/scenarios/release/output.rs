//! The commands' output, beside what the last release printed in the same situation.

#[path = "../../../../release/shape.rs"]
mod shape;

use crate::host::{RELEASE, REPOSITORY};
use crate::scenarios::prelude::*;
use serde_json::Value;
use std::collections::BTreeSet;

/// These keys of `explain` are documented as following the agent's inner types.
const UNSTABLE: [&str; 3] = ["step", "before", "facts"];

pub fn output_keeps_its_keys(c: &Cluster) -> Result<()> {
    BOTH.into_iter().try_for_each(|node| c.step(node, "$AGENT backup").map(drop))?;
    compare(c, A, "healthy")?;
    // The release's node had rejoined too, and so had a copy set aside to list.
    moves::standby(c, B)?;
    c.standby(B)?;
    c.await_idle()?;
    c.until("the peer to invite the node back", || Ok(c.listed(B)?.is_some_and(|member| member.is_learner())))?;
    compare(c, B, "degraded")?;
    c.unstandby(B)
}

fn compare(c: &Cluster, node: Node, situation: &str) -> Result<()> {
    let released = |file: &str| {
        let path = format!("{REPOSITORY}/tests/release/{RELEASE}/{situation}/{file}");
        std::fs::read_to_string(&path).context(path)
    };
    for line in released("exits")?.lines() {
        let [code, file, arguments] = line.splitn(3, ' ').collect::<Vec<_>>()[..] else { anyhow::bail!("{line}?") };
        let script =
            format!("rm -f /root/{situation}.tar.gz; code=0; $AGENT {arguments} || code=$?; [ $code = {code} ]");
        let (old, new) = (released(file)?, c.step(node, &script)?);
        let lost = match file {
            "status.prom" => Vec::from_iter(&metrics(&old) - &metrics(&new)),
            _ => shape::lost_keys(&stable_part(file, &old)?, &stable_part(file, &new)?),
        };
        ensure!(lost.is_empty(), "`{arguments}` has lost {lost:?} on a {situation} pair: {new}");
    }
    Ok(())
}

fn stable_part(file: &str, json: &str) -> Result<Value> {
    let mut keys: serde_json::Map<_, _> = serde_json::from_str(json)?;
    keys.retain(|key, _| file != "explain.json" || !UNSTABLE.contains(&key.as_str()));
    Ok(keys.into())
}

/// Each metric's type, and its name with that of each of its labels.
fn metrics(text: &str) -> BTreeSet<String> {
    let mut found: BTreeSet<_> = text.lines().filter(|line| line.starts_with("# TYPE")).map(str::to_owned).collect();
    for (name, labels) in text.lines().filter(|line| !line.starts_with('#')).filter_map(|line| line.split_once('{')) {
        let labels = labels.split(',').filter_map(|label| label.split_once('='));
        found.extend(labels.map(|(label, _)| format!("{name}{{{label}}}")));
    }
    found
}
