//! What etcd itself says. Scenarios judge by this, and not by Pacemaker's "Started" alone.

use super::{A, B, BOTH, Cluster, Node};
use crate::client::Etcd;
use crate::shell::now;
use anyhow::{Context, Result, ensure};
use etcd_client::Member;
use std::collections::BTreeSet;

impl Cluster {
    pub fn etcd(&self, node: Node) -> Result<Etcd> {
        self.dialer()(node).with_context(|| format!("etcd on {}", self.name(node)))
    }

    pub fn members(&self, node: Node) -> Result<Vec<Member>> {
        self.etcd(node)?.members()
    }

    pub fn member_ids(&self) -> Result<BTreeSet<u64>> {
        self.eventually("a member list", || Ok(self.members(A)?.iter().map(Member::id).collect()))
    }

    pub fn same_members(&self, before: &BTreeSet<u64>) -> Result<()> {
        let after = self.member_ids()?;
        ensure!(after == *before, "the member IDs changed from {before:x?} to {after:x?}");
        Ok(())
    }

    /// How the peer's member list shows a node, if it does.
    pub fn listed(&self, node: Node) -> Result<Option<Member>> {
        let url = format!("https://{}:2380", self.host(node));
        Ok(self.members(node.peer())?.into_iter().find(|member| member.peer_urls() == [url.clone()]))
    }

    pub fn member_id(&self, node: Node) -> Result<u64> {
        Ok(self.etcd(node)?.status()?.header().context("no header")?.member_id())
    }

    pub fn revision(&self, node: Node) -> Result<i64> {
        Ok(self.etcd(node)?.status()?.header().context("no header")?.revision())
    }

    pub fn leader(&self) -> Result<Node> {
        self.eventually("a leader", || {
            let status = |node| self.etcd(node)?.status();
            let leader = status(A).or_else(|_| status(B))?.leader();
            BOTH.into_iter().find(|&node| self.member_id(node).is_ok_and(|id| id == leader)).context("there is none")
        })
    }

    pub fn make_leader(&self, node: Node) -> Result<()> {
        self.until("leadership to move", || {
            if self.leader()? != node {
                let id = self.member_id(node)?;
                self.etcd(node.peer())?.call(3.0, async |client| client.move_leader(id).await)?;
            }
            Ok(self.leader()? == node)
        })
    }

    /// Whether this node's member answers a linearizable read.
    pub fn serves(&self, node: Node) -> bool {
        self.etcd(node).and_then(|mut etcd| etcd.has("probe")).is_ok()
    }

    /// Waits until a node acknowledges a write sent after `since`, and returns the time of the first.
    pub fn await_write(&self, by: Option<Node>, since: f64) -> Result<f64> {
        let who = by.map_or("etcd".into(), |node| self.name(node));
        let first = || self.ledger().first_ack_after(since, by).context("none came");
        let at = self.eventually(&format!("{who} to acknowledge a write"), first)?;
        self.rack.timeline.note_at(at, format!("{who} acknowledges writes"));
        Ok(at)
    }

    /// Waits until a node serves as the only voter.
    pub fn await_alone(&self, node: Node) -> Result<()> {
        self.until(&format!("{} to be the only voter", self.name(node)), || {
            Ok(self.members(node)?.iter().filter(|member| !member.is_learner()).count() == 1 && self.serves(node))
        })?;
        self.await_write(Some(node), now()).map(drop)
    }

    /// Checks that no write is acknowledged for a while.
    pub fn stays_down(&self, seconds: f64) -> Result<()> {
        let since = now();
        self.throughout(seconds, || {
            ensure!(self.ledger().first_ack_after(since, None).is_none(), "a write was acknowledged");
            Ok(())
        })
    }

    /// When a node's etcd logged these words, from `since` on.
    pub fn etcd_said(&self, node: Node, since: f64, words: &str) -> Result<Vec<f64>> {
        let log = self.machine(node).journal(since, &["--identifier=etcd"])?;
        Ok(crate::journal::entries(&log).filter(|(_, line)| line.contains(words)).map(|(at, _)| at).collect())
    }

    /// When etcd was launched on a node, from `since` on.
    pub fn launches(&self, node: Node, since: f64) -> Result<Vec<f64>> {
        self.etcd_said(node, since, "starting an etcd server")
    }

    pub fn launched(&self, node: Node, since: f64, times: usize) -> Result<()> {
        let found = self.launches(node, since)?.len();
        ensure!(found == times, "etcd was launched {found} times on {}, and not {times}", self.name(node));
        Ok(())
    }

    /// Sends a signal, such as `KILL` or `STOP`, to the etcd in a node's container.
    pub fn signal_etcd(&self, node: Node, signal: &str) -> Result<()> {
        let script =
            format!("pid=$(podman inspect -f '{{{{.State.Pid}}}}' etcd); test $pid -gt 1; kill -{signal} $pid");
        self.step(node, &script).map(drop)
    }

    /// The folders of old data that the agent has set aside on a node.
    pub fn set_aside(&self, node: Node) -> Result<BTreeSet<String>> {
        let entries = std::fs::read_dir(self.machine(node).path("/var/lib/etcd"))?.flatten();
        Ok(entries
            .filter_map(|entry| entry.file_name().into_string().ok())
            .filter(|n| n.starts_with("member-"))
            .collect())
    }

    /// Both members vote in one cluster, under their own names and addresses, and both have quorum.
    pub fn two_voters(&self) -> Result<()> {
        let mut views = Vec::new();
        for node in [B, A] {
            let mut etcd = self.etcd(node)?;
            let members = etcd.members()?;
            let describe = |m: &Member| (m.name().to_owned(), m.peer_urls().join(","), m.is_learner());
            let found: BTreeSet<_> = members.iter().map(describe).collect();
            let wanted = BOTH.map(|each| (self.name(each), format!("https://{}:2380", self.host(each)), false));
            ensure!(members.len() == 2 && found == wanted.into(), "{} lists {found:?}", self.name(node));
            etcd.has("probe")?;
            views.push(members.iter().map(Member::id).collect::<BTreeSet<_>>());
        }
        ensure!(views[0] == views[1], "there are two clusters: {views:x?}");
        Ok(())
    }

    /// Waits for two voters that Pacemaker shows as started, and returns the time.
    pub fn await_redundant(&self) -> Result<f64> {
        self.eventually("two voters", || {
            self.two_voters()?;
            let started = self.status(A)?.started();
            ensure!(started == 2, "Pacemaker shows {started} started");
            Ok(())
        })?;
        self.note("two voters, both started");
        Ok(now())
    }

    /// Waits for two voters, an idle Pacemaker and no attribute left over from a recovery.
    pub fn heal(&self) -> Result<()> {
        self.await_redundant()?;
        self.eventually("the pair to come to rest", || self.at_rest().and_then(|()| self.two_voters()))?;
        Ok(())
    }

    /// A digest of a node's etcd data, to show that nothing has touched it.
    pub fn data_digest(&self, node: Node) -> Result<String> {
        self.run(node, "cd /var/lib/etcd/member; find . -type f -print0 | sort -z | xargs -0 cksum")
    }

    pub fn has_openshifts_etcd(&self, node: Node) -> Result<bool> {
        Ok(self.run(node, "grep -c force-new-cluster-bump-amount /usr/bin/etcd || true")? != "0")
    }

    /// Grows the database by about `mib` MiB.
    pub fn fill(&self, mib: u32) -> Result<()> {
        self.note(format!("writing {mib} MiB"));
        let mut etcd = self.etcd(self.leader()?)?;
        for index in 0..4 * mib {
            let value = vec![index as u8; 256 * 1024 - 4096];
            etcd.call(30.0, async |client| client.put(format!("ballast/{index}"), value, None).await)?;
        }
        Ok(())
    }
}
