//! `backup archive`: one turn of the archive, as its timer takes each minute.

use rules::ops::Plan;
use rules::ops::backup::{Turn as Serving, turn};
use rules::ops::next::{Next, Only};
use rules::state::advice::Advice;

use crate::deadline::secs;
use crate::engine::archive::turn::{Outcome, Turn};
use crate::engine::archive::{self, site};
use crate::engine::{backup, observe};
use crate::error::Error;
use crate::format::size;
use crate::ops::{Earlier, History, JournalOf, Operation, Proposal, Run, Scope};

const GAP: &str = "etcd's log continues no span of the archive";

#[derive(Default)]
pub struct Archive {
    /// Why etcd here has nothing to archive.
    idle: Option<String>,
    summary: Vec<String>,
}

impl Archive {
    fn cut(&self, run: &mut Run, turn: &mut Turn) -> Result<String, Error> {
        Ok(match turn.cut()? {
            Outcome::Archived(piece) => {
                let (after, last) = (piece.about.after, piece.about.last);
                format!(
                    "Archived {} entries, up to revision {}, in {}.",
                    last.index - after.index,
                    last.revision,
                    size(piece.bytes)
                )
            }
            Outcome::NothingNew => "Nothing has been written since the last turn.".into(),
            Outcome::Gap if turn.ask_for_backup()? => {
                run.record(Self::NAME, &format!("{GAP}, so a backup begins a new one"));
                format!("Started a backup, as {GAP}.")
            }
            Outcome::Gap => format!("Waiting for a backup, as {GAP}."),
        })
    }
}

impl Operation for Archive {
    type Goal = ();
    type Step = Only;
    const NAME: &str = "backup archive";

    /// It has a lock of its own, as the turns must go on during a backup or any other command.
    fn scope(&self) -> Scope {
        Scope::Files
    }

    fn question(&self) -> Option<String> {
        None
    }

    fn plan(&mut self, run: &mut Run, _: Option<&Earlier<Self>>) -> Result<Proposal<()>, Error> {
        let agent = run.agent()?;
        let (settings, etcd) = (backup::settings(&agent)?, observe::etcd::ask(&agent, &agent.node, secs(3)));
        let (folder, mut plan) = (archive::folder(&settings, &agent.resource), Plan::default());
        match turn(&agent.node.name, &etcd) {
            Ok(Serving::Take(_)) => plan.push(("Copies", format!("etcd's new entries into {}", folder.display()))),
            // What was archived before etcd stopped must still leave the site.
            Ok(Serving::Skip(refusal)) | Err(refusal) if !settings.to.is_empty() && folder.is_dir() => {
                self.idle = Some(format!("Archived nothing: {}.", refusal.why))
            }
            Ok(Serving::Skip(refusal)) | Err(refusal) => return Err(refusal.into()),
        }
        plan.extend(settings.to.iter().map(|to| ("Sends", format!("what {to} lacks of the archive"))));
        Ok(Proposal::Begin(plan, ()))
    }

    fn next(&mut self, _: &mut Run, journal: &JournalOf<Self>) -> Result<Next<Only>, Error> {
        Ok(journal.first_due([Only {}]).unwrap_or(Next::done(self.summary.join(" "))))
    }

    fn act(&mut self, run: &mut Run, _: &(), _: &Only) -> Result<(), Error> {
        let (instance, agent) = (run.known()?, run.agent()?);
        let settings = backup::settings(&agent)?;
        let mut turn = Turn::begin(&agent, &settings)?;
        let cut = self.idle.clone().map_or_else(|| self.cut(run, &mut turn), Ok);
        if let Some(to) = settings.to.first() {
            let gather = || site::gather(instance.payload_for(&instance.node));
            let site = if settings.recipient.is_some() { gather() } else { Ok(None) };
            let sent = turn.send(to, site.as_ref().ok().and_then(Option::as_ref)).map_err(|error| {
                let again = Advice::run("podman-etcd backup archive").after("Mend the remote. Then:");
                Error::Unfinished(
                    format!("the archive is on this node, and the next turn tries {to} again: {error}"),
                    Some(again),
                )
            })?;
            site?;
            self.summary.push(format!("Sent {sent} to {to}."));
        }
        self.summary.insert(0, cut?);
        Ok(())
    }

    fn history(&self) -> History {
        History::Nothing
    }
}
