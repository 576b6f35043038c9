//! `defrag`: gives a database's free pages back to the disk, one member at a time.

use std::time::{Duration, Instant};

use rules::health::Pair;
use rules::ops::defrag::{Wish, check, must_be_fit, turns};
use rules::state::advice::{Advice, word};
use rules::state::alarm::Kind;
use rules::state::etcd::Status;
use rules::state::notes::Trial;

use super::backup::cured;
use super::courier::Reach;
use super::job::Job;
use super::options::{Consent, Target};
use super::output::say;
use super::peer::{Trials, ends_before};
use super::progress::{Patience, Progress};
use super::{leadership, order};
use crate::config::params::Node;
use crate::deadline::{Deadline, secs};
use crate::engine::agent::Agent;
use crate::engine::failure::Failure;
use crate::engine::observe;
use crate::error::{Error, Outcome};
use crate::format::size;
use crate::pair::instance::{Instance, PATIENCE};
use crate::pair::warnings;

const EXAMPLES: &str = "\
A member answers none of its own clients meanwhile, and the other serves.

Examples:
  podman-etcd defrag
  podman-etcd defrag --compact --reason 'NOSPACE'
  systemctl enable --now podman-etcd-defrag.timer";

/// A compaction frees pages batch by batch, so one that has freed none for this long has ended.
const COMPACTION_RESTS: Duration = secs(1);

/// Give the database's free space back, one member at a time
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Defrag {
    /// Only a member whose database has 100 MiB, of which 45% is free
    #[arg(long)]
    if_needed: bool,
    /// First drop the history of all keys
    #[arg(long, conflicts_with = "if_needed")]
    compact: bool,
    /// For a timer: do not ask, never pause an only voter, and exit 0 on a refusal
    #[arg(long)]
    scheduled: bool,
    #[command(flatten)]
    reach: Reach,
    #[command(flatten)]
    consent: Consent,
    #[command(flatten)]
    patience: Patience,
    #[command(flatten)]
    target: Target,
}

impl Defrag {
    pub fn run(mut self) -> Outcome {
        self.consent.yes |= self.scheduled;
        match self.attempt() {
            Err(Error::Refused(refusal)) if self.scheduled => {
                _ = say(format_args!("Skipped this turn: {}.", refusal.why))
            }
            outcome => outcome?,
        }
        Ok(0)
    }

    fn attempt(&self) -> Result<(), Error> {
        let instance = Instance::find_for_change(&self.target)?;
        let wish = Wish { if_needed: self.if_needed, compact: self.compact, scheduled: self.scheduled };
        if self.if_needed && check(&order::look(&instance), wish)?.is_empty() {
            say("No member needs it.");
            return Ok(());
        }
        let Some(pair) = order::agree(&instance, &self.consent, "Defragment?", |it| check(it, wish))? else {
            return Ok(());
        };
        let _job = Job::begin(&instance, "defrag")?;
        let mut progress = Progress::begin(&self.patience)?;
        let (agent, due) = (instance.agent(progress.deadline), turns(&pair, wish));
        let mut trials = Trials::new(&instance, &self.reach);
        // Nothing is changed unless each has room. The first is asked right before its turn in any case.
        for (side, _) in due.iter().skip(usize::from(!self.compact)) {
            trials.run(side, &Trial::Room, &mut progress)?;
        }
        let mut outcomes = Vec::new();
        for (turn, (side, before)) in due.into_iter().enumerate() {
            let node = instance.params.node_ip_map.get(&side.name).ok_or(Failure::NoPeer)?;
            let (began, percent) = (Instant::now(), 5 + 45 * turn as u64);
            if self.compact {
                progress.show(percent, &format!("compacting {}", node.name));
                compact(&agent, node, pair.serving().unwrap_or(before).revision, turn == 0, &mut progress)?;
            }
            make_way(&instance, node, wish, &mut progress)?;
            let (room, has_begun) = (trials.run(side, &Trial::Room, &mut progress), turn > 0 || self.compact);
            if has_begun { room.map_err(ends_before(&node.name)) } else { room }?;
            progress.show(percent + 10, &format!("defragmenting {}", node.name));
            let after = defragment(&agent, node, &mut progress)?;
            let what = if self.compact { "compacted and defragmented" } else { "defragmented" };
            let outcome = format!("{what} {} from {} to {}", node.name, size(before.size), size(after.size));
            order::record(&agent, "defrag", outcome.clone(), began.elapsed(), &self.consent);
            outcomes.push(outcome);
        }
        drop(progress);
        outcomes.iter().for_each(|outcome| _ = say(format_args!("Done: {outcome}.")));
        clear_no_space(&instance, &order::look(&instance), self.compact)
    }
}

/// etcd waits only for the member that took the request. The other compacts by itself.
fn compact(agent: &Agent, node: &Node, revision: u64, is_first: bool, progress: &mut Progress) -> Result<(), Error> {
    if is_first {
        let compact = |deadline| Ok::<_, Failure>(agent.connect(node)?.compact(revision, deadline)?);
        progress.beside(compact).map_err(|failure| cured(agent, failure))?;
    }
    let (mut least, mut fell) = (u64::MAX, Instant::now());
    let rested = progress.wait(|_| {
        let in_use = observe::etcd::ask(agent, node, secs(3)).status()?.size_in_use;
        if in_use < least {
            (least, fell) = (in_use, Instant::now());
        }
        (fell.elapsed() >= COMPACTION_RESTS).then_some(())
    });
    Ok(rested.map_err(Failure::CutShort)?)
}

/// Returns once the pair is fit, and the member does not lead another.
fn make_way(instance: &Instance, node: &Node, wish: Wish, progress: &mut Progress) -> Result<(), Error> {
    let pair = order::look(instance);
    must_be_fit(&pair).map_err(|refusal| ends_before(&node.name)(refusal.into()))?;
    if wish.scheduled && !pair.has_two_voters() {
        return order::unfinished("it ends here, as there is now only one voter".into(), "podman-etcd status");
    }
    leadership::take_from(instance, &node.name, progress)
}

/// Returns the member's status once it has applied what came in meanwhile.
fn defragment(agent: &Agent, node: &Node, progress: &mut Progress) -> Result<Status, Error> {
    progress.ended().map_or(Ok(()), |why| Err(Failure::CutShort(why)))?;
    let ask = |deadline| Ok::<_, Failure>(agent.connect(node)?.defragment(deadline)?);
    progress.beside(ask).map_err(|failure| cured(agent, failure))?;
    Ok(progress.wait(|_| observe::etcd::ask(agent, node, secs(3)).serving().cloned()).map_err(Failure::CutShort)?)
}

/// Clears NOSPACE if every member has room, and otherwise says how to make some.
pub fn clear_no_space(instance: &Instance, pair: &Pair, has_compacted: bool) -> Result<(), Error> {
    let members = || pair.sides().filter_map(|side| Some((side, side.etcd.serving()?)));
    let Some((side, _)) = members().find(|(_, status)| status.has_alarm(Kind::NoSpace)) else { return Ok(()) };
    let agent = instance.agent(Deadline::after(2 * PATIENCE));
    let largest = members().map(|(_, status)| status.size).max().unwrap_or(0);
    if let Some(quota) = warnings::quota_bytes(&agent).filter(|quota| largest >= *quota) {
        let why = format!("NOSPACE stays: the database takes {}, and its quota is {}", size(largest), size(quota));
        return Err(Error::Unfinished(
            why,
            Some(if has_compacted { raise_quota(instance) } else { rules::health::compaction() }),
        ));
    }
    let node = instance.params.node_ip_map.get(&side.name).unwrap_or(&agent.node);
    let disarmed = agent.connect(node).and_then(|mut etcd| Ok(etcd.disarm(Kind::NoSpace, agent.deadline)?));
    disarmed.map_err(|failure| cured(&agent, failure))?;
    say("Cleared NOSPACE: etcd takes writes again.");
    Ok(())
}

fn raise_quota(instance: &Instance) -> Advice {
    let how = match (&instance.params.settings_file, &instance.params.plain) {
        (Some(file), _) => format!("raise quota-backend-bytes in {} on both nodes", word(file.display())),
        (None, Some(_)) => "set quota-backend-bytes in a file that the parameter settings_file names".into(),
        (None, None) => "have OpenShift raise the quota in the manifest".into(),
    };
    Advice::run("podman-etcd restart")
        .after(format!("Delete keys and run `podman-etcd defrag --compact` again, or {how}:"))
}
