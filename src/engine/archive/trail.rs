//! Follows the log from a backup on, through whichever pieces have it. An entry is never skipped.

use std::collections::BTreeSet;
use std::fs::File;
use std::path::PathBuf;

use rules::ops::archive::Base;

use super::Archive;
use crate::deadline::Deadline;
use crate::engine::backup::WorkDir;
use crate::engine::failure::Failure;
use crate::input::BadFile;
use crate::log;
use crate::sys::etcd::wal::Entry;
use crate::sys::rclone;
use crate::sys::store::archive::piece::{self, Link, Reader};
use crate::sys::store::archive::{Place, Stored};

/// The last entry that has been handed over.
#[derive(Clone)]
pub struct Cursor {
    pub index: u64,
    /// A backup names its entry by index alone.
    link: Option<Link>,
    /// What the live member's revision is known to have been, at least and at most.
    pub revisions: (u64, u64),
}

pub struct Trail<'a> {
    /// Those on this node come first, and then those that reach furthest.
    pieces: Vec<&'a Stored>,
    work_dir: &'a WorkDir,
    deadline: Deadline,
    checked: BTreeSet<PathBuf>,
}

impl Cursor {
    pub fn at(base: &Base) -> Cursor {
        Cursor { index: base.mark.index, link: None, revisions: (base.mark.revision, base.mark.revision) }
    }
}

impl<'a> Trail<'a> {
    pub fn new(archive: &'a Archive, base: &Base, work_dir: &'a WorkDir, deadline: Deadline) -> Trail<'a> {
        let mut pieces = Vec::from_iter(archive.pieces.iter().filter(|it| !it.is_damaged && base.leads_to(&it.about)));
        pieces.sort_by_key(|it| (!it.is_here(), std::cmp::Reverse(it.about.last.index)));
        Trail { pieces, work_dir, deadline, checked: BTreeSet::new() }
    }

    /// Hands over the entries after the cursor, up to `last` or until `take` has enough, and moves the cursor along.
    pub fn follow(
        &mut self,
        cursor: &mut Cursor,
        last: u64,
        mut take: impl FnMut(&Entry, &Cursor) -> Result<bool, Failure>,
    ) -> Result<(), Failure> {
        while cursor.index < last {
            let (stored, mut reader) = self.open_after(cursor, last)?;
            let (about, most) = (&stored.about, reader.head.revision_at_most);
            while let Some(entry) = reader.next().map_err(|flaw| BadFile::<piece::Flaw>::new(&stored.path(), flaw))? {
                let is_last = entry.index == about.last.index;
                let least = if is_last { about.last.revision } else { about.after.revision };
                (cursor.index, cursor.revisions) = (entry.index, (least, most));
                let goes_on = take(&entry, cursor)? && entry.index < last;
                if is_last || !goes_on {
                    cursor.link = Some(Link::of(&entry));
                }
                if !goes_on {
                    return Ok(());
                }
            }
        }
        Ok(())
    }

    fn after(&self, index: u64) -> impl Iterator<Item = &'a Stored> {
        self.pieces.iter().copied().filter(move |it| (it.about.after.index..it.about.last.index).contains(&index))
    }

    /// A sound piece that continues from the cursor, read up to there.
    fn open_after(&mut self, cursor: &Cursor, last: u64) -> Result<(&'a Stored, Reader<File>), Failure> {
        let mut why = "no piece has the next entry".to_owned();
        for stored in Vec::from_iter(self.after(cursor.index)) {
            let path = self.fetch(stored, last)?;
            why = match self.open(&path, stored, cursor) {
                Ok(Some(reader)) => return Ok((stored, reader)),
                Ok(None) => format!("{} is of another history", stored.path().display()),
                Err(flaw) => format!("{} {flaw}", stored.path().display()),
            };
            log::warn(&why);
            self.pieces.retain(|it| *it != stored);
        }
        Err(Failure::ArchiveEnds { revision: cursor.revisions.0, why })
    }

    fn open(&mut self, path: &PathBuf, stored: &Stored, cursor: &Cursor) -> Result<Option<Reader<File>>, piece::Flaw> {
        if !self.checked.contains(path) {
            piece::check(path, &stored.about).map_err(|bad| bad.problem)?;
            self.checked.insert(path.clone());
        }
        let mut reader = Reader::open(path, &stored.about).map_err(|bad| bad.problem)?;
        let mut link = reader.head.after.clone();
        for _ in link.index..cursor.index {
            link = reader.next()?.filter(|it| it.index == cursor.index).map_or(link, |it| Link::of(&it));
        }
        Ok(cursor.link.as_ref().is_none_or(|own| *own == link).then_some(reader))
    }

    /// The piece's file on this node. One call of rclone brings all that the way to `last` is likely to need.
    fn fetch(&self, stored: &'a Stored, last: u64) -> Result<PathBuf, Failure> {
        let Place::Remote(remote) = &stored.place else { return Ok(stored.path()) };
        let folder = self.work_dir.folder.join("pieces");
        if !folder.join(stored.name()).exists() {
            let next = |it: &&Stored| self.after(it.about.last.index).next().filter(|_| it.about.last.index < last);
            let wanted =
                Vec::from_iter(std::iter::successors(Some(stored), next).filter(|it| it.place == stored.place));
            self.work_dir.check_room(wanted.iter().map(|it| it.bytes).sum())?;
            rclone::fetch(remote, &Vec::from_iter(wanted.into_iter().map(Stored::name)), &folder, self.deadline)?;
        }
        Ok(folder.join(stored.name()))
    }
}
