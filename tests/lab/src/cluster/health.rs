//! What `podman-etcd status` says, and whether that is so.

use super::{BOTH, Cluster, Node};
use anyhow::{Context, Result, ensure};
use serde::Deserialize;

#[derive(Debug, Deserialize)]
pub struct Health {
    pub verdict: String,
    /// The last release has neither this key nor the next.
    #[serde(default)]
    pub cause: String,
    #[serde(default)]
    pub needs_operator: bool,
    pub summary: String,
    pub next: Option<Next>,
    #[serde(default)]
    pub warnings: Vec<String>,
}

#[derive(Clone, Debug, Deserialize, PartialEq)]
pub struct Next {
    pub command: String,
    node: Option<String>,
}

/// What a takeover and a rejoin need on a node, found out without the agent. Listing users takes the same role as
/// changing members.
const IS_FIT: &str = r#"test -e /run/resource-agents/podman-etcd-etcd/token.json
    crm_mon --output-as=xml | grep -E '(stonith|fencing)-enabled="true"'
    stonith_admin --list "$PEER" --quiet | grep .
    test -z "$(podman exec etcd etcdctl alarm list)"
    podman exec etcd etcdctl user list"#;

impl Cluster {
    pub fn health(&self, node: Node) -> Result<Health> {
        Ok(serde_json::from_str(&self.run(node, "$AGENT status --format json || true")?)?)
    }

    /// Waits until the summary has these words and a `Next` line, and returns its command.
    pub fn await_advice(&self, node: Node, words: &str) -> Result<Next> {
        self.eventually(&format!("status on {} to say `{words}`", self.name(node)), || {
            let health = self.health(node)?;
            ensure!(health.verdict != "redundant" && health.summary.contains(words), "it says {health:?}");
            self.note(format!("{}: {health:?}", self.name(node)));
            health.next.context("it has no Next line")
        })
    }

    /// Waits for a pair at rest, without taking the turn.
    pub fn await_can_stop(&self, node: Node) -> Result<()> {
        self.eventually("can-stop to say yes", || self.run(node, "$AGENT can-stop").map(drop))
    }

    /// Runs the `Next` line of `status` on `node`, where that says, and answers yes.
    pub fn follow(&self, node: Node, next: &Next) -> Result<()> {
        let place = BOTH.into_iter().find(|each| Some(self.name(*each)) == next.node).unwrap_or(node);
        let program = r#"podman-etcd() { $AGENT "$@" --yes; }"#;
        self.step(place, &format!("{program}\n{}", next.command)).map(drop)
    }

    /// Holds `status` on both nodes to its three promises. Where it has no `Next` line it must come to `REDUNDANT`
    /// by itself, a `Next` line that stands must cure, and `REDUNDANT` must be true.
    pub fn check_status(&self) -> Result<()> {
        let [one, other] = BOTH.map(|node| self.run(node, "etcd --version | head -n 1 | cut -d. -f1,2"));
        let is_mixed = one? != other?;
        for node in BOTH {
            if self.run(node, "head -c 2 $AGENT")? == "#!" {
                continue;
            }
            let (mut followed, mut seen) = (Vec::new(), Vec::new());
            self.eventually(&format!("status on {} to say REDUNDANT", self.name(node)), || {
                let health = self.health(node)?;
                seen.extend(health.next.clone());
                let stands =
                    |next: &&Next| seen.iter().filter(|it| it == next).count() > 15 && !followed.contains(*next);
                if let Some(next) = health.next.as_ref().filter(stands) {
                    followed.push(next.clone());
                    self.follow(node, next)?;
                }
                // On a stack with two versions of etcd, the older really could not return.
                let is_best = health.verdict == "redundant"
                    || (is_mixed && health.summary.contains("could not return with etcd"));
                ensure!(is_best && health.next.is_none(), "it says {health:?}");
                Ok(())
            })?;
            self.run(node, IS_FIT).context("REDUNDANT is not so")?;
        }
        self.two_voters().context("REDUNDANT is not so")
    }
}
