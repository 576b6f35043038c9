//! Asking and telling Pacemaker, through its own tools: pcs takes a second for each call.

use super::{A, BOTH, Cluster, Node};
use crate::shell::lock;
use anyhow::{Result, bail, ensure};
use serde::Deserialize;

#[derive(Clone, Copy)]
pub enum Attribute {
    Cluster(&'static str),
    Permanent(Node, &'static str),
    Transient(Node, &'static str),
}

/// Any element of crm_mon's XML, with the attributes and children that the lab reads.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Element {
    #[serde(rename = "@id")]
    id: String,
    #[serde(rename = "@name")]
    name: String,
    #[serde(rename = "@role")]
    role: String,
    #[serde(rename = "@online")]
    online: bool,
    #[serde(rename = "@unclean")]
    unclean: bool,
    #[serde(rename = "@failed")]
    failed: bool,
    #[serde(rename = "@pending")]
    pending: String,
    node: Vec<Element>,
    clone: Vec<Element>,
    resource: Vec<Element>,
    failure: Vec<Failure>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Failure {
    #[serde(rename = "@op_key")]
    pub operation: String,
    #[serde(rename = "@node")]
    node: String,
    #[serde(rename = "@exitcode")]
    pub code: i32,
    #[serde(rename = "@exitreason")]
    pub reason: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Status {
    nodes: Element,
    resources: Element,
    failures: Element,
}

impl Status {
    fn instances(&self) -> impl Iterator<Item = &Element> {
        self.resources.clone.iter().filter(|clone| clone.id == "etcd-clone").flat_map(|clone| &clone.resource)
    }

    pub fn started(&self) -> usize {
        let running = |role: &str| ["Started", "Promoted", "Unpromoted"].contains(&role);
        self.instances().filter(|each| running(&each.role) && !each.failed && each.pending.is_empty()).count()
    }

    /// Whether Pacemaker lists the node, and awaits no fencing of it.
    pub fn is_clean(&self, name: &str) -> bool {
        self.nodes.node.iter().any(|node| node.name == name && !node.unclean)
    }

    pub fn starting(&self) -> usize {
        self.instances().filter(|each| each.pending == "Starting" || each.role == "Starting").count()
    }

    pub fn promoted(&self) -> usize {
        self.instances().filter(|each| each.role == "Promoted" && each.pending.is_empty()).count()
    }

    fn is_active_on(&self, name: &str) -> bool {
        self.instances().any(|each| each.node.iter().any(|node| node.name == name))
    }
}

impl Cluster {
    pub fn status(&self, seen_from: Node) -> Result<Status> {
        Ok(quick_xml::de::from_str(&self.run(seen_from, "crm_mon --output-as=xml")?)?)
    }

    /// A node to send cluster-wide commands to.
    fn any_node(&self) -> Node {
        BOTH.into_iter().find(|&node| self.run(node, "pgrep -x pacemaker-based").is_ok()).unwrap_or(A)
    }

    pub fn is_online(&self, seen_from: Node, node: Node) -> bool {
        let name = self.name(node);
        self.status(seen_from).is_ok_and(|status| status.nodes.node.iter().any(|n| n.name == name && n.online))
    }

    fn address(&self, attribute: Attribute) -> (Node, String) {
        let (node, name, lifetime) = match attribute {
            Attribute::Cluster(name) => return (self.any_node(), format!("crm_attribute --name {name}")),
            Attribute::Permanent(node, name) => (node, name, "forever"),
            Attribute::Transient(node, name) => (node, name, "reboot"),
        };
        (self.any_node(), format!("crm_attribute --node {} --lifetime {lifetime} --name {name}", self.name(node)))
    }

    pub fn get(&self, attribute: Attribute) -> Result<Option<String>> {
        let (node, command) = self.address(attribute);
        let value = self.run(node, &format!("{command} --query --quiet || [ $? = 105 ]"))?;
        Ok(Some(value).filter(|value| !value.is_empty()))
    }

    pub fn set(&self, attribute: Attribute, value: &str) -> Result<()> {
        let (node, command) = self.address(attribute);
        self.step(node, &format!("{command} --update '{value}'")).map(drop)
    }

    pub fn unset(&self, attribute: Attribute) -> Result<()> {
        let (node, command) = self.address(attribute);
        self.step(node, &format!("{command} --delete")).map(drop)
    }

    pub fn await_value(&self, attribute: Attribute, wanted: Option<&str>) -> Result<()> {
        self.eventually(&format!("`{}` to give {wanted:?}", self.address(attribute).1), || {
            let found = self.get(attribute)?;
            ensure!(found.as_deref() == wanted, "it gives {found:?}");
            Ok(())
        })
    }

    /// An administrator's order that this node start a cluster of its own.
    pub fn order_new_cluster(&self, node: Node) -> Result<()> {
        self.set(Attribute::Transient(node, "force_new_cluster"), &self.name(node))
    }

    pub fn await_stopped(&self, node: Node) -> Result<()> {
        let name = self.name(node);
        self.until(&format!("etcd to stop on {name}"), || Ok(!self.status(self.any_node())?.is_active_on(&name)))
    }

    /// Puts a node in standby, and waits until its instance has stopped.
    pub fn standby(&self, node: Node) -> Result<()> {
        self.set(Attribute::Permanent(node, "standby"), "on")?;
        self.await_stopped(node)
    }

    pub fn unstandby(&self, node: Node) -> Result<()> {
        self.unset(Attribute::Permanent(node, "standby"))
    }

    /// Stops both instances in one transition, and waits for that.
    pub fn disable(&self) -> Result<()> {
        self.step(self.any_node(), "crm_resource -r etcd-clone --meta -p target-role -v Stopped")?;
        BOTH.into_iter().try_for_each(|node| self.await_stopped(node))
    }

    pub fn enable(&self) -> Result<()> {
        self.step(self.any_node(), "crm_resource -r etcd-clone --meta -d target-role").map(drop)
    }

    /// Turns maintenance mode on or off, and waits until Pacemaker has acted on that.
    pub fn maintenance(&self, on: bool) -> Result<()> {
        self.set(Attribute::Cluster("maintenance-mode"), &on.to_string())?;
        self.await_idle()
    }

    /// Lets a node that booted alone have quorum, as an administrator would.
    pub fn unblock_quorum(&self, node: Node) -> Result<()> {
        self.until("Pacemaker to start", || Ok(self.is_online(node, node)))?;
        self.step(node, "pcs quorum unblock --force").map(drop)
    }

    pub fn await_idle(&self) -> Result<()> {
        // A change takes a moment to reach the controller.
        crate::shell::pause(0.3);
        self.eventually("Pacemaker to be idle", || self.run(self.any_node(), IDLE).map(drop))
    }

    pub(super) fn at_rest(&self) -> Result<()> {
        let cib = self.run(A, &format!("{IDLE}; cibadmin --query"))?;
        for name in ["standalone_node", "learner_node", "force_new_cluster"] {
            let set = |line: &str| line.contains(&format!(" name=\"{name}\"")) && !line.contains(" value=\"\"");
            ensure!(!cib.lines().any(set), "{name} is still set");
        }
        Ok(())
    }

    /// The failed actions of the resource that Pacemaker lists for a node.
    pub fn failures(&self, node: Node) -> Result<Vec<Failure>> {
        let (name, all) = (self.name(node), self.status(self.any_node())?.failures.failure);
        Ok(all.into_iter().filter(|failure| failure.node == name && failure.operation.starts_with("etcd")).collect())
    }

    /// Waits until a start has failed on a node, and returns its exit reason.
    pub fn await_refusal(&self, node: Node) -> Result<String> {
        self.may_fail(&[node]);
        let failure = self.eventually(&format!("a start to fail on {}", self.name(node)), || {
            let failed_start = self.failures(node)?.into_iter().find(|failure| failure.operation.contains("_start_"));
            failed_start.ok_or_else(|| anyhow::anyhow!("none has"))
        })?;
        ensure!(failure.code == 1 && !failure.reason.is_empty(), "a start must give 1 and a reason: {failure:?}");
        Ok(failure.reason)
    }

    /// By default any failed action fails the scenario. This allows failed starts and monitors on these nodes.
    pub fn may_fail(&self, nodes: &[Node]) {
        for &node in nodes {
            lock(&self.episode).may_fail[node as usize] = true;
        }
    }

    /// Fails on a fencing or a failed action that the scenario has not allowed, and clears the allowed ones.
    pub fn settle_accounts(&self) -> Result<()> {
        if let Some(fencing) = lock(&self.rack.fencings).iter().find(|fencing| fencing.surprise) {
            bail!("{} was fenced", self.name(fencing.victim));
        }
        for node in BOTH {
            let (failures, allowed) = (self.failures(node)?, lock(&self.episode).may_fail[node as usize]);
            let excused = |failure: &Failure| allowed && !failure.operation.contains("_stop_");
            ensure!(failures.iter().all(excused), "failed on {}: {failures:?}", self.name(node));
            if !failures.is_empty() {
                self.step(node, "crm_resource --cleanup --resource etcd --node $NODE")?;
                self.heal()?;
            }
        }
        self.run(A, "stonith_admin --cleanup --history '*'").map(drop)
    }
}

const IDLE: &str = r#"crmadmin --quiet --status "$(crmadmin --quiet --dc_lookup)" 2>&1 | grep S_IDLE"#;
