//! Proves the archive: each piece by its checksum, and all between two backups by a replay from the one to the other.

use jiff::Timestamp;
use rules::ops::archive::upkeep::to_prove;

use super::Archive;
use super::replay::Replay;
use crate::config::backup::Settings;
use crate::engine::agent::Agent;
use crate::engine::backup::source::Source;
use crate::engine::backup::{Meter, WorkDir};
use crate::engine::failure::Failure;
use crate::files::name_of;
use crate::log;
use crate::sys::etcd::database::Keys;
use crate::sys::rclone;
use crate::sys::store::archive::{Note, Proof, Stored, piece, subfolder};

/// Sets aside those of the pieces that are damaged, and gives them.
pub fn scrub<'a>(pieces: impl IntoIterator<Item = &'a Stored>) -> Result<Vec<&'a Stored>, Failure> {
    let mut damaged = Vec::new();
    for stored in pieces.into_iter().filter(|it| !it.is_damaged) {
        match piece::check(&stored.path(), &stored.about) {
            Err(bad) if bad.problem.is_damage() => {
                log::warn(bad);
                stored.set_aside()?;
                damaged.push(stored);
            }
            // A turn may have pruned it since.
            Err(bad) if stored.path().exists() => return Err(bad.into()),
            Ok(()) | Err(_) => {}
        }
    }
    Ok(damaged)
}

/// Gives what has been proven in words, or `None` if no entries lead from one backup to another yet.
pub fn prove(
    agent: &Agent,
    settings: &Settings,
    work_dir: &WorkDir,
    meter: &mut dyn Meter,
) -> Result<Option<String>, Failure> {
    let archive = Archive::own(agent, settings)?.0;
    let Some([from, to]) = to_prove(&archive.spans, &archive.bases) else { return Ok(None) };
    let [earlier, later] = [from, to].map(|at| Source::of(&archive.backups[at]));
    earlier.check(meter)?;
    later.check(meter)?;
    let compare = |meter: &mut dyn Meter| {
        let mut replay = Replay::begin(agent, work_dir, (&archive, from), &earlier, meter)?;
        replay.up_to(archive.bases[to].mark.index, meter)?;
        let (found, wanted) = (Keys::open(&replay.file())?.fingerprint()?, Keys::open(&later.path)?.fingerprint()?);
        let checks = [
            ("revision", replay.database.revision == archive.bases[to].mark.revision),
            ("keys", found.keys == wanted.keys),
            ("leases", found.leases == wanted.leases),
            ("users", found.users == wanted.users),
        ];
        match checks.into_iter().find(|(_, is_same)| !is_same) {
            Some((what, _)) => {
                Err(Failure::Differs(format!("it does not give the {what} of {}", name_of(&later.path))))
            }
            None => Ok(replay.entries()),
        }
    };
    let (outcome, folder) = (compare(meter), super::folder(settings, &agent.resource));
    if let Ok(_) | Err(Failure::Differs(_) | Failure::Replay(_) | Failure::ArchiveEnds { .. }) = &outcome {
        let problem = outcome.as_ref().err().map(ToString::to_string);
        Proof { at: Timestamp::now(), problem }.save(&folder, &agent.node.name)?;
    }
    if let Err(Failure::Differs(_)) = &outcome {
        let (base, end) = (&archive.bases[from], archive.bases[to].mark.index);
        let is_between = |it: &&Stored| it.about.last.index > base.mark.index && it.about.after.index < end;
        let wrong = Vec::from_iter(archive.pieces.iter().filter(|it| base.leads_to(&it.about)).filter(is_between));
        wrong.iter().try_for_each(|it| it.set_aside())?;
        // The copies would close the span again, and no checksum would show what is wrong with them.
        for to in &settings.to {
            let names = Vec::from_iter(wrong.iter().map(|it| it.name()));
            rclone::delete(&to.folder(&subfolder(&agent.resource)), &names, agent.deadline).unwrap_or_else(log::warn);
        }
    }
    let (earlier, later) = (name_of(&earlier.path), name_of(&later.path));
    Ok(Some(format!("{earlier} and {} entries give the keys, revisions, leases and users of {later}", outcome?)))
}
