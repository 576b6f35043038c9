//! `backup verify --archive`, and the same checks as a part of `backup`.

use jiff::Timestamp;
use rules::ops::Plan;
use rules::ops::archive::upkeep::is_proof_due;
use rules::ops::next::{Next, Only};
use rules::state::advice::Advice;

use crate::config::backup::Settings;
use crate::deadline::secs;
use crate::engine::agent::Agent;
use crate::engine::archive::turn::Turn;
use crate::engine::archive::{self, Archive, proof};
use crate::engine::backup::{self, WorkDir, take};
use crate::engine::failure::Failure;
use crate::engine::observe;
use crate::error::Error;
use crate::files::name_of;
use crate::log;
use crate::ops::{Earlier, History, JournalOf, Operation, Proposal, Run, Scope};
use crate::sys::store::archive::{Note, Progress, Proof, Stored};

pub fn is_in_use(agent: &Agent, settings: &Settings) -> bool {
    Progress::load(&archive::folder(settings, &agent.resource), &agent.node.name).is_some()
}

/// Takes a turn out of order, so that a backup which has just been taken is in the same span as the one before.
pub fn catch_up(agent: &Agent, settings: &Settings) {
    if is_in_use(agent, settings) && observe::etcd::ask(agent, &agent.node, secs(1)).serving().is_some() {
        Turn::begin(agent, settings).and_then(|mut turn| turn.cut()).map(drop).unwrap_or_else(log::warn);
    }
}

/// Checks the pieces since the backup before this one, and replays them once a day.
pub fn after_backup(run: &mut Run, settings: &Settings, work_dir: &mut WorkDir) -> Result<(), Error> {
    let agent = run.agent()?;
    let archive = Archive::own(&agent, settings)?.0;
    let since = archive.bases.get(1).map_or(0, |base| base.mark.at);
    must_be_sound(archive.pieces.iter().filter(|it| it.about.last.at >= since))?;
    let last = Proof::load(&archive::folder(settings, &agent.resource), &agent.node.name);
    if is_proof_due(last.filter(|it| it.problem.is_none()).map(|it| it.at.as_second()), Timestamp::now().as_second()) {
        replay(run, settings, work_dir)?.iter().for_each(|proven| run.say(&format!("Proved the archive: {proven}.")));
    }
    Ok(())
}

fn unsound(why: String) -> Error {
    Error::Unfinished(why, Some(Advice::see("podman-etcd backup list").after("This shows what can still be restored:")))
}

fn must_be_sound<'a>(pieces: impl Iterator<Item = &'a Stored>) -> Result<(), Error> {
    let damaged = proof::scrub(pieces).map_err(|why| Error::Unknown(format!("cannot verify the archive: {why}")))?;
    let names = Vec::from_iter(damaged.iter().map(|it| name_of(&it.path()).to_string()));
    if names.is_empty() {
        Ok(())
    } else {
        Err(unsound(format!("the archive has damaged pieces: {}", names.join(", "))))
    }
}

fn replay(run: &mut Run, settings: &Settings, work_dir: &mut WorkDir) -> Result<Option<String>, Error> {
    let agent = run.agent()?;
    work_dir.reserve = take::room(&agent, settings, &settings.folder, 0).reserve;
    proof::prove(&agent, settings, work_dir, run).map_err(|failure| match failure {
        Failure::Differs(_) | Failure::ArchiveEnds { .. } => unsound(failure.to_string()),
        _ => Error::Unknown(format!("cannot verify the archive: {failure}")),
    })
}

#[derive(Default)]
pub struct VerifyArchive {
    found: String,
}

impl Operation for VerifyArchive {
    type Goal = ();
    type Step = Only;
    const NAME: &str = "backup verify";

    fn scope(&self) -> Scope {
        Scope::Backups
    }

    fn question(&self) -> Option<String> {
        None
    }

    fn plan(&mut self, _: &mut Run, _: Option<&Earlier<Self>>) -> Result<Proposal<()>, Error> {
        let proves =
            "each piece of this node's archive by its checksum, and the newest by a replay between two backups";
        Ok(Proposal::Begin(Plan::from([("Proves", proves.into())]), ()))
    }

    fn next(&mut self, _: &mut Run, journal: &JournalOf<Self>) -> Result<Next<Only>, Error> {
        Ok(journal.first_due([Only {}]).unwrap_or(Next::done(&self.found)))
    }

    fn act(&mut self, run: &mut Run, _: &(), _: &Only) -> Result<(), Error> {
        let agent = run.agent()?;
        let settings = backup::settings(&agent)?;
        must_be_sound(Archive::own(&agent, &settings)?.0.pieces.iter())?;
        let none = || Error::Unknown("no piece is damaged, and no entries lead from one backup to another yet".into());
        let proven = replay(run, &settings, &mut WorkDir::for_backup(&agent, &settings)?)?.ok_or_else(none)?;
        self.found = format!("The archive is proven: {proven}.");
        Ok(())
    }

    fn history(&self) -> History {
        History::Nothing
    }
}
