//! Copies the entries that etcd has applied since the end of a span into a new piece.

use std::fs::{self, File};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use jiff::Timestamp;
use rules::ops::archive::upkeep::{ends_to_try, follows};
use rules::ops::archive::{History, Mark, Piece};
use rules::state::log::ClusterId;

use super::Archive;
use crate::deadline::secs;
use crate::engine::act::crash::crash_point;
use crate::engine::agent::Agent;
use crate::engine::failure::Failure;
use crate::files::{self, failed_to};
use crate::sys::etcd::wal::{self, Position, Stretch};
use crate::sys::host;
use crate::sys::store::archive::piece::{Head, Link, Reader, Writer};
use crate::sys::store::archive::{Place, Stored};

/// One large flush would keep etcd's own waiting.
const FLUSH_EVERY: usize = 4 << 20;

pub struct Cut {
    pub about: Piece,
    /// `None` if there are no new entries.
    pub stored: Option<Stored>,
    pub position: Position,
}

/// Where a piece goes, and what must stay free there.
pub struct Target<'a> {
    pub folder: &'a Path,
    pub reserve: u64,
}

/// A time in whole seconds that is not before now.
pub fn now_or_later() -> i64 {
    Timestamp::now().as_second() + 1
}

/// `None` if the log continues no span. `archive` must have been read before this is called.
pub fn cut(agent: &Agent, archive: &Archive, hint: Option<Position>, target: Target) -> Result<Option<Cut>, Failure> {
    let (history, last, revision_at_most) = look(agent)?;
    let ends = ends_to_try(&archive.spans, &archive.bases, &archive.sound, &history);
    for after in ends.into_iter().filter(|after| follows(*after, last)) {
        let Some(stretch) = wal::find_stretch(&agent.params.data_dir, after.index, last.index, hint)? else { continue };
        let (first, about) = (Link::of(&stretch.first), Piece { history: history.clone(), after, last });
        if archived_link(archive, &about).is_some_and(|link| link != first) {
            continue;
        }
        let head = Head { cluster: history.cluster, after: first, last: Link::of(&stretch.last), revision_at_most };
        let stored = (last.index > after.index).then(|| write(agent, (&about, &head), &stretch, target)).transpose()?;
        return Ok(Some(Cut { about, stored, position: stretch.end }));
    }
    Ok(None)
}

/// etcd does not give its index and its revision at one instant, so the revision is asked for before and after.
fn look(agent: &Agent) -> Result<(History, Mark, u64), Failure> {
    let (mut etcd, deadline) = (agent.connect(&agent.node)?, agent.deadline.within(secs(10)));
    let revision = |status: &etcd_client::StatusResponse| status.header().map_or(0, |it| it.revision() as u64);
    etcd.read_linearizably(deadline)?;
    let before = revision(&etcd.status(deadline)?);
    etcd.read_linearizably(deadline)?;
    let status = etcd.status(deadline)?;
    let mark = Mark { index: status.raft_applied_index(), at: now_or_later(), revision: before };
    let cluster = ClusterId(status.header().map_or(0, |it| it.cluster_id())).to_string();
    Ok((History { cluster, etcd_version: status.version().into() }, mark, revision(&etcd.status(deadline)?)))
}

/// The link of the entry that a new piece would follow, if a piece on this node ends with it.
fn archived_link(archive: &Archive, new: &Piece) -> Option<Link> {
    let ends_there = |it: &&Stored| it.about.history == new.history && it.about.last.index == new.after.index;
    let previous = archive.pieces.iter().rev().filter(|it| !it.is_damaged && it.is_here()).find(ends_there)?;
    Some(Reader::open(&previous.path(), &previous.about).ok()?.head.last)
}

fn write(agent: &Agent, (about, head): (&Piece, &Head), stretch: &Stretch, target: Target) -> Result<Stored, Failure> {
    let Target { folder, reserve } = target;
    let draft = folder.join(format!(".podman-etcd-{}.draft", agent.node.name));
    let check_room = || match host::free_bytes(folder).filter(|free| *free < reserve) {
        Some(free) => Err(Failure::DiskFull { folder: folder.into(), free, needed: reserve }),
        None if agent.deadline.has_passed() => Err(Failure::CutShort("timed out")),
        None => Ok(()),
    };
    let pack = || {
        check_room()?;
        let file = File::options().write(true).create(true).truncate(true).mode(0o600).open(&draft);
        let file = file.map_err(failed_to("create", &draft))?;
        let (mut writer, mut unflushed) = (Writer::new(&file, head).map_err(failed_to("write", &draft))?, 0);
        stretch.read(|entry| {
            writer.add(entry).map_err(failed_to("write", &draft))?;
            unflushed += entry.data.len();
            if unflushed >= FLUSH_EVERY {
                unflushed = 0;
                file.sync_data().map_err(failed_to("sync", &draft))?;
                check_room()?;
            }
            Ok::<_, Failure>(())
        })?;
        let size = writer.finish().and_then(|file| file.sync_all().and_then(|()| file.metadata()));
        Ok::<_, Failure>(size.map_err(failed_to("write", &draft))?.len())
    };
    let bytes = pack().inspect_err(|_| _ = files::remove(&draft))?;
    let (node, place) = (agent.node.name.clone(), Place::Folder(folder.into()));
    let stored = Stored { about: about.clone(), node, is_damaged: false, bytes, place };
    crash_point("archive-drafted");
    fs::rename(&draft, stored.path()).map_err(failed_to("name", &stored.path()))?;
    files::sync_folder(folder)?;
    crash_point("archive-named");
    Ok(stored)
}
