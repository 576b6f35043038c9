//! The manual's own commands, typed as its pages give them.

mod failures;
mod pages;

use super::prelude::*;

pub fn scenarios() -> Vec<Scenario> {
    pages::scenarios().into_iter().chain(failures::scenarios()).collect()
}

/// Runs a script on a terminal, and answers yes to its questions. Returns what it printed.
fn type_in(c: &Cluster, node: Node, script: &str) -> Result<String> {
    let script = script.replace("node1", &c.name(A)).replace("node2", &c.name(B));
    c.note(format!("{}# {script}", c.name(node)));
    c.machine(node).write("/root/typed", script, 0o600)?;
    let output =
        c.run(node, "cd /root; echo yes | NO_COLOR=1 script --quiet --return --command 'bash -e typed' /dev/null")?;
    c.note(&output);
    Ok(output)
}
