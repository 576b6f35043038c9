//! Asking Pacemaker's fencer to switch a node, and when it last did so.

use jiff::Timestamp;

use super::ask;
use super::cib::Cib;
use super::xml::Element;
use crate::deadline::{Deadline, secs};
use crate::sys::host::program::{self, ProgramError};

const STONITH_ADMIN: &str = "stonith_admin";

fn switch(action: &str, node: &str, deadline: Deadline) -> Result<(), ProgramError> {
    program::run(STONITH_ADMIN, [action, node, "--delay=-1", "--tag=podman-etcd"], deadline)?.checked().map(drop)
}

/// Without Pacemaker's delays. The fence agent's own `delay` stays.
pub fn reboot(node: &str, deadline: Deadline) -> Result<(), ProgramError> {
    switch("--reboot", node, deadline)
}

/// With Pacemaker's delays, so that two nodes that ask this of each other are not both switched off.
pub fn switch_off(node: &str, deadline: Deadline) -> Result<(), ProgramError> {
    program::run(STONITH_ADMIN, ["--fence", node, "--tag=podman-etcd"], deadline)?.checked().map(drop)
}

/// Tells Pacemaker that the node is off, without asking any device.
pub fn confirm(node: &str, deadline: Deadline) -> Result<(), ProgramError> {
    program::run(STONITH_ADMIN, ["--confirm", node], deadline)?.checked().map(drop)
}

pub fn switch_on(node: &str, deadline: Deadline) -> Result<(), ProgramError> {
    switch("--unfence", node, deadline)
}

impl Cib {
    /// Whether corosync hears the node. A controller before 2.1.7 writes a boolean, and a later one a time or 0.
    pub fn is_member(&self, node: &str) -> bool {
        let state = self.0.at("status/node_state").into_iter().find(|state| state.has("uname", node));
        state.and_then(|state| state.get("in_ccm")).is_some_and(|since| !matches!(since, "false" | "0"))
    }
}

/// Whether this agent's reboot is an off and an on, which another node could as well ask for in turn. `method` is the device's.
pub fn reboots_in_halves(agent: &str, method: Option<&str>, deadline: Deadline) -> Result<bool, ProgramError> {
    let metadata = ask(STONITH_ADMIN, &["--metadata", "--agent", agent], deadline)?;
    let metadata = Element::parse(STONITH_ADMIN, &metadata, "resource-agent")?;
    let parameter = metadata.all("parameter").into_iter().find(|it| it.has("name", "method"));
    let method = method.or_else(|| parameter?.at("content").pop()?.get("default"));
    let resets = ["sbd", "_xvm", "_virt"].iter().any(|ending| agent.ends_with(ending));
    Ok(!resets && method.is_none_or(|it| !it.eq_ignore_ascii_case("cycle")) && has_power_actions(&metadata))
}

fn has_power_actions(metadata: &Element) -> bool {
    let is_remote = |action: &Element| !action.has("on_target", "1") && !action.has("automatic", "1");
    let has = |name: &&str| metadata.all("action").into_iter().any(|it| it.has("name", name) && is_remote(it));
    ["on", "off", "reboot"].iter().all(has)
}

/// The last time that Pacemaker logged each.
#[derive(Debug, Default, PartialEq)]
pub struct Moments {
    pub lost: Option<Timestamp>,
    pub asked: Option<Timestamp>,
    pub confirmed: Option<Timestamp>,
}

impl Moments {
    /// Only the log has all three.
    pub fn of(node: &str, since: Timestamp, deadline: Deadline) -> Result<Moments, ProgramError> {
        let since = format!("--since=@{}", since.as_second());
        let arguments = ["--identifier=pacemaker-controld", "--output=short-unix", "--quiet", "--lines=500", &since];
        Ok(Moments::parse(&program::run("journalctl", arguments, deadline.within(secs(1)))?.checked()?, node))
    }

    fn parse(journal: &str, node: &str) -> Moments {
        let last = |words: &[&str]| {
            let line = journal.lines().rfind(|line| words.iter().all(|it| format!("{line} ").contains(it)))?;
            Timestamp::from_microsecond(line.split(' ').next()?.replace('.', "").parse().ok()?).ok()
        };
        let name = format!(" {node} ");
        Moments {
            lost: last(&[&name, "state is now lost"]),
            asked: last(&[&name, "Requesting fencing"]),
            confirmed: last(&[&format!("Peer {node} was terminated")]),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_moment_is_the_last_for_that_very_node() {
        let journal = "1.000000 a pacemaker-controld[9]:  notice: Node b state is now lost\n\
            2.500000 a pacemaker-controld[9]:  notice: Node b state is now lost\n\
            3.000000 a pacemaker-controld[9]:  notice: Requesting fencing (reboot) targeting node b\n\
            4.000000 a pacemaker-controld[9]:  notice: Requesting fencing (reboot) targeting node b2\n\
            5.000000 a pacemaker-controld[9]:  notice: Peer b was not terminated (reboot) by a";
        let at = |millis| Timestamp::from_millisecond(millis).ok();
        assert_eq!(Moments::parse(journal, "b"), Moments { lost: at(2500), asked: at(3000), confirmed: None });
    }

    #[test]
    fn a_device_that_the_node_itself_must_switch_on_is_no_power_switch() {
        let has = |on: &str| {
            let text = format!("<a><actions><action name='off'/><action name='reboot'/>{on}</actions></a>");
            has_power_actions(&Element::parse("t", &text, "a").unwrap())
        };
        let actions = ["<action name='on' automatic='0'/>", "<action name='on' on_target='1'/>", ""];
        assert_eq!(actions.map(has), [true, false, false]);
    }
}
