//! The agent dies, or its node loses power, between two of its steps.

use super::CRASH_FILE;
use super::prelude::*;

pub fn scenarios() -> Vec<Scenario> {
    macro_rules! at {
        ($($name:literal: $story:ident, $point:literal, $then:ident;)*) => {
            vec![$(
                Scenario::new($name, Then::$then.about(), |c| $story(c, &Crash { point: $point, then: Then::$then }))
                    .needs(Needs::CrashAgent)
            ),*]
        };
    }
    let mut all = at! {
        "crash_seed_halted": seed, "seed-halted", Retry;
        "crash_seed_recorded": seed, "seed-recorded", Retry;
        "crash_seed_patched": seed, "seed-patched", Retry;
        "crash_seed_launched": seed, "seed-launched", Retry;
        "crash_seed_served": seed, "seed-served", Retry;
        "crash_seed_finished": seed, "seed-finished", Retry;
        "crash_learner_added": join, "learner-added", Retry;
        "crash_join_set_aside": join, "join-set-aside", Retry;
        "crash_join_launched": join, "join-launched", Retry;
        "crash_promoted": join, "promoted", Retry;
        "crash_token_proved": join, "token-proved", Retry;
        "crash_leave_moved": leave, "leave-moved", Retry;
        "crash_leave_removed": leave, "leave-removed", Retry;
        "crash_reload_turn": reload, "reload-turn", Retry;
        "crash_reload_halted": reload, "reload-halted", Retry;
        "crash_reload_launched": reload, "reload-launched", Retry;
        "crash_replay_ended": order, "replay-ended", Retry;
        "crash_bump_restored": order, "bump-restored", Retry;
        "crash_bump_recorded": order, "bump-recorded", Retry;
        "blackout_rebuild_cleared": order, "rebuild-cleared", CutPower;
        "blackout_seed_recorded": seed, "seed-recorded", CutPower;
        "blackout_seed_patched": seed, "seed-patched", CutPower;
        "blackout_seed_served": seed, "seed-served", CutPower;
        "blackout_join_set_aside": join, "join-set-aside", CutPower;
        "blackout_promoted": join, "promoted", CutPower;
        "blackout_reload_halted": reload, "reload-halted", CutPower;
    };
    all.push(scenario!(syncs_in_order, "A seed syncs its record before the log, and the log before etcd starts"));
    all
}

#[derive(Clone, Copy, PartialEq)]
enum Then {
    Retry,
    CutPower,
}

impl Then {
    fn about(self) -> &'static str {
        match self {
            Self::Retry => "The agent is killed at this step, and the next action finishes or undoes it",
            Self::CutPower => "Power is cut at this step, and the pair recovers",
        }
    }
}

struct Crash<'a> {
    point: &'a str,
    then: Then,
}

impl Crash<'_> {
    fn arm(&self, c: &Cluster, nodes: &[Node]) -> Result<()> {
        c.may_fail(&BOTH);
        for &node in nodes {
            c.install(node, c.settings.crash_agent.as_deref().context("no crash agent")?)?;
            c.step(node, &format!("printf {} >{CRASH_FILE}", self.point))?;
        }
        Ok(())
    }

    /// Waits until the agent has died on one of `nodes`, disarms the rest, and cuts the power if that is the plan.
    fn strike(&self, c: &Cluster, nodes: &[Node]) -> Result<Node> {
        let fired = |&node: &Node| c.run(node, &format!("test ! -e {CRASH_FILE}")).is_ok();
        let what = format!("the agent to reach {}", self.point);
        let node = c.eventually(&what, || nodes.iter().copied().find(fired).context("it did not"))?;
        c.note(format!("the agent on {} died at {}", c.name(node), self.point));
        if self.then == Then::CutPower {
            c.cut_power(&[node])?;
        }
        if nodes.contains(&node.peer()) {
            c.run(node.peer(), &format!("rm -f {CRASH_FILE}"))?;
        }
        Ok(node)
    }

    /// Like [`Self::strike`], and boots the node again once it has been fenced.
    fn strike_pair(&self, c: &Cluster) -> Result<()> {
        let node = self.strike(c, &BOTH)?;
        if self.then == Then::CutPower {
            c.await_fencing(node, c.began())?;
            c.boot(node)?;
        }
        Ok(())
    }
}

pub fn blackout_in_seed(c: &Cluster, point: &str) -> Result<()> {
    seed(c, &Crash { point, then: Then::CutPower })
}

fn seed(c: &Cluster, crash: &Crash) -> Result<()> {
    crash.arm(c, &[B])?;
    c.make_leader(A)?;
    c.ledger().burst(A, 2.0);
    pause(1.0);
    c.cut_power(&[A])?;
    crash.strike(c, &[B])?;
    match crash.then {
        Then::Retry => c.await_alone(B)?,
        Then::CutPower => c.boot(B)?,
    }
    c.boot(A)
}

fn order(c: &Cluster, crash: &Crash) -> Result<()> {
    let high = c.revision(B)?;
    c.disable()?;
    crash.arm(c, &[B])?;
    c.order_new_cluster(B)?;
    let since = now();
    // Beside a peer that is to start, the other node could go on first.
    c.standby(A)?;
    c.enable()?;
    crash.strike(c, &[B])?;
    if crash.then == Then::CutPower {
        c.await_fencing(B, since)?;
        c.boot(B)?;
    }
    super::revisions::was_raised(c, B, since, high)?;
    c.unstandby(A)
}

fn join(c: &Cluster, crash: &Crash) -> Result<()> {
    c.standby(A)?;
    c.await_idle()?;
    crash.arm(c, &BOTH)?;
    // The voter may have added its peer already, and must then be made to do so again.
    if let Some(learner) = c.listed(A)?.filter(|_| crash.point == "learner-added") {
        c.etcd(B)?.call(3.0, async |client| client.member_remove(learner.id()).await)?;
    }
    c.unstandby(A)?;
    crash.strike_pair(c)
}

fn leave(c: &Cluster, crash: &Crash) -> Result<()> {
    c.make_leader(B)?;
    crash.arm(c, &[B])?;
    // A stop that was killed has failed, and Pacemaker fences the node for that.
    c.may_be_fenced(B);
    c.set(Permanent(B, "standby"), "on")?;
    c.await_fencing(B, c.began())?;
    // Pacemaker exits on a node that is back before corosync has missed it, and the lab's boot is that short.
    c.cut_power(&[B])?;
    c.await_alone(A)?;
    c.eventually("corosync to miss the node", || c.run(A, "corosync-cmapctl runtime.members.2.status | grep left"))?;
    c.boot(B)?;
    c.unstandby(B)
}

fn reload(c: &Cluster, crash: &Crash) -> Result<()> {
    crash.arm(c, &BOTH)?;
    let client = c.add_authority()?;
    BOTH.into_iter().try_for_each(|node| c.deliver_certificates(node, Delivery::FolderSwap))?;
    crash.strike_pair(c)?;
    for node in BOTH {
        moves::await_trust(c, node, &client)?;
        c.await_value(Transient(node, "restart_no_leave"), None)?;
    }
    Ok(())
}

/// The lab's power cut keeps unsynced data, so only a trace can show that the syncs are there.
fn syncs_in_order(c: &Cluster) -> Result<()> {
    let calls = "fsync,fdatasync,write,pwrite64,writev,rename,renameat,renameat2,execve";
    c.run(A, "rm -rf /tmp/traces; mkdir /tmp/traces")?;
    c.wrap_agent(A, &format!("strace -f -b execve -ttt -y -s 64 -e trace={calls} -o /tmp/traces/$$"))?;
    // A leader that has lost its follower always has entries that it could not commit.
    c.make_leader(A)?;
    c.fail_over(B)?;
    c.await_idle()?;
    c.restore_agents()?;
    let trace = c.run(A, "sort -s -n -k 2,2 /tmp/traces/*")?;
    let lines: Vec<_> = trace.lines().collect();
    let has = |line: &str, words: &[&str]| words.iter().all(|word| line.contains(word));
    let first = |from: usize, what: &str, words: &[&str]| {
        (from..lines.len()).find(|&at| has(lines[at], words)).with_context(|| format!("the trace lacks {what}"))
    };
    let patch = first(0, "a write to the log", &["write", ".wal>"])?;
    let launch = (patch..lines.len()).find(|&at| {
        has(lines[at], &["execve(", r#"podman", "start""#]) || has(lines[at], &["execve(", r#"podman", "run""#])
    });
    let launch = launch.context("the trace lacks the launch")?;
    let renamed = (0..patch).rfind(|&at| has(lines[at], &["rename", "record.json\""]));
    let renamed = renamed.context("no record was put in place before the log was written")?;
    let in_folder = "</var/lib/etcd/podman-etcd/";
    let written =
        (0..renamed).rfind(|&at| has(lines[at], &["write", in_folder])).context("the record was not written")?;
    ensure!(first(written, "the record's sync", &["sync(", in_folder])? < renamed, "the record was not synced");
    let folder_synced = first(renamed, "the folder's sync", &["sync(", "</var/lib/etcd/podman-etcd>"])?;
    ensure!(folder_synced < patch, "the record's folder was not synced before the log was written");
    let last_patch = (patch..launch).rfind(|&at| has(lines[at], &["write", ".wal>"])).unwrap_or(patch);
    ensure!(
        first(last_patch, "the log's sync", &["sync(", ".wal>"])? < launch,
        "the log was not synced before the launch"
    );
    c.rejoin(B)
}
