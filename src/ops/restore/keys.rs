//! `restore --prefix`: puts keys back into the cluster that serves. A second run finds them there, so it needs no record.

use std::collections::BTreeMap;
use std::time::Duration;

use openssl::sha::sha256;
use rules::ops::backup::{Turn, turn};
use rules::ops::next::{Next, Only};
use rules::ops::restore::keys::{Fate, Tally, fate};
use rules::ops::{Plan, refuse};
use rules::state::advice::{Advice, word};

use super::origin::Origin;
use super::snapshot::{Snapshot, Wanted};
use crate::deadline::secs;
use crate::engine::agent::Agent;
use crate::engine::backup::Meter;
use crate::engine::failure::Failure;
use crate::engine::observe;
use crate::error::Error;
use crate::input::quote;
use crate::ops::{Earlier, JournalOf, Operation, Proposal, Run, Scope};
use crate::sys::etcd::database::{Keys, Place};
use crate::sys::etcd::writes::Put;

/// How many keys are read, or written, at once.
const BATCH: usize = 64;
const PATIENCE: Duration = secs(30);

pub struct RestoreKeys {
    wanted: Wanted,
    prefix: String,
    overwrites: bool,
    snapshot: Option<Snapshot>,
    /// Each key to put back, with the revision of its last change when the plan was made.
    due: Vec<(Place, i64)>,
    tally: Tally,
    written: usize,
}

impl RestoreKeys {
    pub fn new(mut wanted: Wanted, prefix: String, overwrites: bool) -> RestoreKeys {
        wanted.scope = [vec![format!("--prefix={prefix}")], crate::ops::flags([(overwrites, "--overwrite")])].concat();
        RestoreKeys { wanted, prefix, overwrites, snapshot: None, due: Vec::new(), tally: Tally::default(), written: 0 }
    }

    /// Gives the number of keys with the prefix in the snapshot.
    fn compare(&mut self, agent: &Agent, keys: &Keys, meter: &mut dyn Meter) -> Result<usize, Failure> {
        let (old, mut etcd) = (Vec::from_iter(keys.with_prefix(self.prefix.as_bytes())?), agent.connect(&agent.node)?);
        let mut leases = BTreeMap::new();
        (self.due, self.tally) = Default::default();
        for (at, batch) in old.chunks(BATCH).enumerate() {
            meter.measure("comparing the keys", (at * BATCH) as u64, old.len() as u64).map_err(Failure::CutShort)?;
            let (mut live, deadline) = (BTreeMap::new(), agent.deadline.within(PATIENCE));
            etcd.range(&batch[0].0, &batch[batch.len() - 1].0, deadline, |it| {
                live.insert(it.key().to_vec(), (sha256(it.value()), it.mod_revision()));
            })?;
            for (key, place) in batch {
                let (pair, now) = (keys.at(*place)?, live.get(key));
                if pair.lease != 0 && !leases.contains_key(&pair.lease) {
                    leases.insert(pair.lease, etcd.has_lease(pair.lease, deadline)?);
                }
                let is_same = now.map(|(hash, _)| *hash == sha256(&pair.value));
                let fate = fate(is_same, leases.get(&pair.lease).copied(), self.overwrites);
                self.tally.add(fate, pair.lease != 0);
                self.due
                    .extend(matches!(fate, Fate::Add | Fate::Overwrite).then_some((*place, now.map_or(0, |it| it.1))));
            }
        }
        Ok(old.len())
    }

    fn put(&mut self, agent: &Agent, meter: &mut dyn Meter) -> Result<(), Failure> {
        let snapshot =
            self.snapshot.as_ref().filter(|it| it.is_as_checked()).ok_or(Failure::Changed("the snapshot"))?;
        let (keys, mut etcd) = (Keys::open(&snapshot.source.path)?, agent.connect(&agent.node)?);
        for (at, batch) in self.due.chunks(BATCH).enumerate() {
            meter
                .measure("putting the keys back", (at * BATCH) as u64, self.due.len() as u64)
                .map_err(Failure::CutShort)?;
            let put = |&(place, seen): &(Place, i64)| {
                keys.at(place).map(|it| Put { key: it.key, value: it.value, lease: it.lease, seen })
            };
            let puts = batch.iter().map(put).collect::<Result<_, _>>()?;
            self.written += etcd.put_all(puts, agent.deadline.within(PATIENCE))?;
        }
        Ok(())
    }

    fn left_alone(&self) -> String {
        let counts = [
            (self.tally.of(Fate::Differs), "that differ, which --overwrite would put back"),
            (self.tally.of(Fate::Expired), "whose leases have ended"),
            (self.due.len() - self.written, "that changed meanwhile"),
        ];
        counts.into_iter().filter(|(count, _)| *count > 0).map(|(count, why)| format!(" Left {count} {why}.")).collect()
    }
}

impl Operation for RestoreKeys {
    type Goal = ();
    type Step = Only;
    const NAME: &str = "restore";

    fn arguments(&self) -> Vec<String> {
        self.wanted.arguments()
    }

    fn scope(&self) -> Scope {
        Scope::Backups
    }

    fn question(&self) -> Option<String> {
        Some("Put these keys back?".into())
    }

    fn plan(&mut self, run: &mut Run, _: Option<&Earlier<Self>>) -> Result<Proposal<()>, Error> {
        let agent = run.agent()?;
        if let Turn::Skip(refusal) = turn(&agent.node.name, &observe::etcd::ask(&agent, &agent.node, secs(3)))? {
            return Err(refusal.into());
        }
        let snapshot = match self.snapshot.take().filter(Snapshot::is_as_checked) {
            Some(snapshot) => snapshot,
            None => Snapshot::read(run, &self.wanted)?,
        };
        let Snapshot { choice, source, database, lines, .. } = &snapshot;
        let compared =
            Keys::open(&source.path).map_err(Failure::from).and_then(|keys| self.compare(&agent, &keys, run));
        let (prefix, revision) = (quote(&self.prefix), database.revision);
        if compared.map_err(|failure| super::snapshot::refusal(&agent, None, failure))? == 0 {
            let changes = Advice::see(format!("podman-etcd changes --prefix {}", word(&self.prefix)));
            return refuse(format!("no key began with {prefix} at revision {revision}"), changes);
        }
        let restores = format!("the keys that begin with {prefix}, as they were at revision {revision}");
        let mut plan = Plan::from([("Restores", restores), ("From", choice.name.display().to_string())]);
        plan.extend(lines.iter().cloned().chain(Origin::of(&agent, &*run.look()?, choice, source, database).warning()));
        plan.append(self.tally.plan(self.overwrites));
        self.snapshot = Some(snapshot);
        Ok(match self.due.is_empty() {
            true => Proposal::Nothing(format!("No key is missing under {prefix}.{}", self.left_alone())),
            false => Proposal::Begin(plan, ()),
        })
    }

    fn next(&mut self, _: &mut Run, journal: &JournalOf<Self>) -> Result<Next<Only>, Error> {
        let done = || format!("Put {} keys back under {}.{}", self.written, quote(&self.prefix), self.left_alone());
        Ok(journal.first_due([Only {}]).unwrap_or_else(|| Next::done(done())))
    }

    fn act(&mut self, run: &mut Run, _: &(), _: &Only) -> Result<(), Error> {
        self.put(&run.agent()?, run).map_err(|failure| {
            let why = format!("{} of {} keys are back: {failure}", self.written, self.due.len());
            Error::Unfinished(why, Some(run.again(self)))
        })
    }
}
