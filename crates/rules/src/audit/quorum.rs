//! Whether one node of the pair keeps quorum, and Pacemaker keeps trying to start etcd.

use super::finding::{Check, Finding, Level, found};
use crate::state::advice::Advice;

pub const COROSYNC_CONF: &str = "/etc/corosync/corosync.conf";

/// What `corosync.conf` says of the votes, which is what the node boots with.
pub struct Quorum {
    /// Each name and address under which the file lists a node.
    pub names: Vec<String>,
    pub nodes: usize,
    pub has_device: bool,
    pub two_node: bool,
    pub auto_tie_breaker: bool,
    /// `two_node` turns this on, unless the file says otherwise.
    pub wait_for_all: bool,
}

impl Quorum {
    pub fn lists(&self, node: &str) -> bool {
        self.names.iter().any(|name| name == node)
    }

    pub fn has_third_vote(&self) -> bool {
        self.nodes > 2 || self.has_device
    }
}

/// Why corosync is not known to start with this node's file.
pub enum BadFile {
    Missing,
    Refused(String),
    Untried(String),
}

/// corosync reads its file only when it starts, so a mistake there shows when the node next has to come back.
pub fn restart(file: BadFile, cure: impl FnOnce(&str) -> Advice) -> Finding {
    let fails = "would not start again on this node";
    let (level, text) = match file {
        BadFile::Missing => (Level::Error, format!("{fails}: there is no {COROSYNC_CONF}")),
        BadFile::Refused(why) => (Level::Error, format!("{fails}: {why}")),
        BadFile::Untried(error) => (Level::Unknown, format!("its file could not be tried: {error}")),
    };
    let wanted = "a file that corosync starts with: mend it, or take the peer's";
    found(Check::Corosync, &text).advise(level, wanted, cure(&text))
}

/// The property that bounds the scheduler's files of errors, and Pacemaker's own bound on its other files.
pub const SAVED_ERRORS: &str = "pe-error-series-max";
pub const MOST_SAVED_ERRORS: &str = "4000";

/// `is_fatal` is the value of `start-failure-is-fatal`, and `is_bounded` says whether [`SAVED_ERRORS`] is set.
pub fn retries(is_fatal: bool, is_bounded: bool) -> Finding {
    let wanted = "a bound on the scheduler's files, as it may save one each time that it retries a dead fence device";
    let bound = format!("pcs property set {SAVED_ERRORS}={MOST_SAVED_ERRORS}");
    let finding = found(Check::Retries, format!("start-failure-is-fatal={is_fatal}"));
    finding.unless(is_bounded, Level::Note, wanted, bound).unless(
        !is_fatal,
        Level::Error,
        "false, as a start that waits for its peer fails and must be tried again",
        "pcs property set start-failure-is-fatal=false",
    )
}

pub fn policy(ignores_quorum: bool) -> Option<Finding> {
    let wanted = "stop: the agent takes over only with Pacemaker quorum";
    ignores_quorum.then(|| {
        found(Check::Quorum, "no-quorum-policy=ignore").but(
            Level::Warning,
            wanted,
            "pcs property set no-quorum-policy=stop",
        )
    })
}

/// Without the device's vote, a pair has quorum only while both nodes run. `votes` is `None` if corosync does not say.
pub fn device(votes: Option<bool>) -> Option<Finding> {
    let (level, text) = match votes {
        Some(true) => return None,
        Some(false) => (Level::Error, "the quorum device gives this node no vote, so it could not go on alone"),
        None => (Level::Unknown, "corosync does not say whether the quorum device votes"),
    };
    let restart =
        Advice::run("systemctl restart corosync-qdevice").after("See that corosync-qnetd runs on its host. Then:");
    Some(found(Check::Quorum, text).advise(level, "its vote", restart))
}

/// The fixes edit the file, as `pcs quorum update` refuses while the cluster runs.
pub fn votes(quorum: Option<&Quorum>, pair: &[&str], runs_without_two_node: bool) -> Finding {
    let says = |text: &str| found(Check::Quorum, text);
    let Some(quorum) = quorum else {
        let fix = format!("scp PEER:{COROSYNC_CONF} {COROSYNC_CONF}");
        return says(&format!("cannot read {COROSYNC_CONF}")).but(Level::Unknown, "two_node: 1", fix);
    };
    let without = |name| format!(r"sed -i -e '/^\s*{name}\s*:/d'");
    if pair.len() < 2 {
        says("not a cluster of two")
    } else if quorum.nodes > 2 {
        says(&format!(
            "{} nodes vote, so a node of the pair takes over only if it is with a majority of them",
            quorum.nodes
        ))
    } else if quorum.has_third_vote() {
        says("a quorum device")
    } else if quorum.auto_tie_breaker {
        says("auto_tie_breaker, with which only one of the nodes can take over").but(
            Level::Error,
            "two_node, which takes a restart of the cluster",
            "pcs cluster stop --all && pcs quorum update auto_tie_breaker=0 && pcs cluster start --all",
        )
    } else if !quorum.two_node {
        let edit = format!(r"{} -e '/^\s*quorum\s*{{/a two_node: 1' {COROSYNC_CONF}", without("two_node"));
        says("neither two_node nor a quorum device").but(
            Level::Error,
            "two_node: 1, so that one node keeps quorum",
            format!("{edit} && corosync-cfgtool -R # on both nodes"),
        )
    } else if runs_without_two_node {
        says("corosync has not loaded two_node").but(Level::Error, "two_node in force", "corosync-cfgtool -R")
    } else {
        let waits = quorum.wait_for_all;
        says(if waits { "two_node, with wait_for_all" } else { "two_node with wait_for_all: 0" }).unless(
            waits,
            Level::Warning,
            "wait_for_all, so that a node that boots while cut off does not fence the one that serves",
            format!("{} {COROSYNC_CONF} # on both nodes", without("wait_for_all")),
        )
    }
}
