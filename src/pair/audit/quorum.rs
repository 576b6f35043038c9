//! Whether one node of the pair keeps quorum, and Pacemaker keeps trying to start etcd.

use super::finding::{Check, Finding, Level, found};
use crate::deadline::Deadline;
use crate::engine::cure;
use crate::sys::corosync::{self, FILE as COROSYNC_CONF, Runtime};
use crate::sys::pacemaker::cib::Cib;
use crate::sys::pacemaker::is_true;
use crate::sys::pacemaker::status::Status;

const NODE: &str = "nodelist.node";

/// `corosync.conf`, which is what the node boots with.
pub struct Corosync(pub(super) Vec<u8>);

impl Corosync {
    pub fn read() -> Option<Corosync> {
        corosync::read_file().ok()?.map(Corosync)
    }

    fn has(&self, name: &str, value: &str) -> bool {
        corosync::values(&self.0, ("quorum", name)).last().is_some_and(|it| it == value)
    }

    fn nodes(&self) -> usize {
        corosync::values(&self.0, (NODE, "ring0_addr")).len()
    }

    pub fn lists(&self, node: &str) -> bool {
        ["name", "ring0_addr"].into_iter().flat_map(|key| corosync::values(&self.0, (NODE, key))).any(|it| it == node)
    }

    pub fn has_third_vote(&self) -> bool {
        self.nodes() > 2 || !corosync::values(&self.0, ("quorum.device", "model")).is_empty()
    }
}

/// Whether the running corosync says that `two_node` is off, whatever its file says.
pub fn runs_without_two_node(deadline: Deadline) -> bool {
    Runtime::query(deadline).is_ok_and(|runtime| runtime.lacks_two_node())
}

/// corosync reads its file only when it starts, so a mistake there shows when the node next has to come back.
pub fn restart(peer: &str, deadline: Deadline) -> Option<Finding> {
    let why = match corosync::read_file().ok()? {
        Some(file) => corosync::problem_with(&file, deadline).transpose()?,
        None => Ok(format!("there is no {COROSYNC_CONF}")),
    };
    let (level, text) = match &why {
        Ok(why) => (Level::Error, format!("would not start again on this node: {why}")),
        Err(error) => (Level::Unknown, format!("its file could not be tried: {error}")),
    };
    let cure = cure::corosync_file(peer, &text);
    Some(found(Check::Corosync, text).advise(
        level,
        "a file that corosync starts with: mend it, or take the peer's",
        cure,
    ))
}

pub fn retries(cib: &Cib) -> Finding {
    let is_fatal = cib.property("start-failure-is-fatal").is_none_or(is_true);
    found(Check::Retries, format!("start-failure-is-fatal={is_fatal}")).unless(
        !is_fatal,
        Level::Error,
        "false, as a start that waits for its peer fails and must be tried again",
        "pcs property set start-failure-is-fatal=false",
    )
}

pub fn policy(status: &Status) -> Option<Finding> {
    let wanted = "stop: the agent goes on alone only with quorum";
    (status.option("no-quorum-policy") == Some("ignore")).then(|| {
        found(Check::Quorum, "no-quorum-policy=ignore").but(
            Level::Warning,
            wanted,
            "pcs property set no-quorum-policy=stop",
        )
    })
}

/// The fixes edit the file, as `pcs quorum update` refuses while the cluster runs.
pub fn votes(corosync: Option<&Corosync>, pair: &[&str], runs_without_two_node: bool) -> Finding {
    let says = |text: &str| found(Check::Quorum, text);
    let Some(corosync) = corosync else {
        let fix = format!("scp PEER:{COROSYNC_CONF} {COROSYNC_CONF}");
        return says(&format!("cannot read {COROSYNC_CONF}")).but(Level::Unknown, "two_node: 1", fix);
    };
    let without = |name| format!(r"sed -i -e '/^\s*{name}\s*:/d'");
    if pair.len() < 2 {
        says("not a cluster of two")
    } else if corosync.nodes() > 2 {
        says(&format!("{} nodes vote, so one of the pair goes on alone only within a majority", corosync.nodes()))
    } else if corosync.has_third_vote() {
        says("a quorum device")
    } else if corosync.has("auto_tie_breaker", "1") {
        says("auto_tie_breaker, with which only one of the nodes can go on alone").but(
            Level::Error,
            "two_node, which takes a restart of the cluster",
            "pcs cluster stop --all && pcs quorum update auto_tie_breaker=0 && pcs cluster start --all",
        )
    } else if !corosync.has("two_node", "1") {
        let edit = format!(r"{} -e '/^\s*quorum\s*{{/a two_node: 1' {COROSYNC_CONF}", without("two_node"));
        says("neither two_node nor a quorum device").but(
            Level::Error,
            "two_node: 1, so that one node keeps quorum",
            format!("{edit} && corosync-cfgtool -R # on both nodes"),
        )
    } else if runs_without_two_node {
        says("corosync has not loaded two_node").but(Level::Error, "two_node in force", "corosync-cfgtool -R")
    } else {
        let waits = !corosync.has("wait_for_all", "0");
        says(if waits { "two_node, with wait_for_all" } else { "two_node with wait_for_all: 0" }).unless(
            waits,
            Level::Warning,
            "wait_for_all, so that a node that boots while cut off does not fence the one that serves",
            format!("{} {COROSYNC_CONF} # on both nodes", without("wait_for_all")),
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pair_needs_two_node_or_a_third_vote() {
        let level = |text: Option<&str>| votes(text.map(|it| Corosync(it.into())).as_ref(), &["a", "b"], false).level;
        assert_eq!(level(Some("quorum {\n  two_node: 1\n}")), Level::Ok);
        assert_eq!(level(Some("quorum {\n device {\n model: net\n}\n}")), Level::Ok);
        assert_eq!(level(Some(&format!("nodelist {{\n{}}}", "node {\nring0_addr: x\n}\n".repeat(3)))), Level::Ok);
        assert_eq!(level(Some("totem {\n two_node: 1\n}")), Level::Error);
        assert_eq!(level(Some("quorum {\n two_node: 1\n wait_for_all: 0\n}")), Level::Warning);
        assert_eq!(level(Some("quorum {\n two_node: 1\n auto_tie_breaker: 1\n}")), Level::Error);
        assert_eq!(level(Some("quorum {\n# two_node: 1\n}")), Level::Error);
        assert_eq!(level(None), Level::Unknown);
        assert_eq!(votes(Some(&Corosync("quorum {\ntwo_node: 1\n}".into())), &["a", "b"], true).level, Level::Error);
    }
}
