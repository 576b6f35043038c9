//! The archive's folder. A piece's name says all that decides a span, so that a listing of a remote is enough.

pub mod piece;

use std::path::{Path, PathBuf};

use jiff::Timestamp;
use rules::ops::archive::{History, Mark, Piece};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::{load, versioned};
use crate::config::backup::Remote;
use crate::files::{self, FileError, failed_to, name_of};
use crate::format::{FILE_TIME, file_second, timestamp};
use crate::log;
use crate::sys::etcd::wal::Position;

const ENDING: &str = ".log.gz";
/// Added to the name of a piece that has failed a check.
const DAMAGED: &str = ".damaged";

/// A piece, and where it is.
#[derive(Clone, Debug, PartialEq)]
pub struct Stored {
    pub about: Piece,
    pub node: String,
    pub is_damaged: bool,
    pub bytes: u64,
    pub place: Place,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Place {
    Folder(PathBuf),
    Remote(Remote),
}

impl Stored {
    pub fn name(&self) -> String {
        let mark = |mark: Mark| format!("{}_{}_{}", timestamp(mark.at).strftime(FILE_TIME), mark.index, mark.revision);
        let (Piece { history, after, last }, damaged) = (&self.about, if self.is_damaged { DAMAGED } else { "" });
        let History { cluster, etcd_version } = history;
        format!("{cluster}_{etcd_version}_{}_{}_{}{ENDING}{damaged}", mark(*after), mark(*last), self.node)
    }

    /// `None` for a file that the agent has not named.
    pub fn named(name: &str, bytes: u64, place: &Place) -> Option<Stored> {
        let sound = name.strip_suffix(DAMAGED);
        let parts = Vec::from_iter(sound.unwrap_or(name).strip_suffix(ENDING)?.splitn(9, '_'));
        let [cluster, version, marks @ .., node] = &<[&str; 9]>::try_from(parts).ok()?;
        let mark = |parts: &[&str]| {
            let at = file_second(parts[0])?;
            let number = |text: &str| text.parse::<i64>().ok()?.try_into().ok();
            Some(Mark { at, index: number(parts[1])?, revision: number(parts[2])? })
        };
        let history = History { cluster: cluster.to_string(), etcd_version: version.to_string() };
        let about = Piece { history, after: mark(&marks[..3])?, last: mark(&marks[3..])? };
        let stored = Stored { about, node: node.to_string(), is_damaged: sound.is_some(), bytes, place: place.clone() };
        let is_plain = !name.contains(|it: char| it == '/' || it.is_control());
        (is_plain && stored.name() == name && stored.about.after.index <= stored.about.last.index).then_some(stored)
    }

    pub fn is_here(&self) -> bool {
        matches!(self.place, Place::Folder(_))
    }

    /// Its path, on this node or at its remote.
    pub fn path(&self) -> PathBuf {
        match &self.place {
            Place::Folder(folder) => folder.join(self.name()),
            Place::Remote(remote) => remote.join(&self.name()).into(),
        }
    }

    /// Takes a piece on this node out of its span, and leaves it for a person to look at.
    pub fn set_aside(&self) -> Result<(), FileError> {
        let (path, marked) = (self.path(), Stored { is_damaged: true, ..self.clone() }.path());
        files::unless_missing(std::fs::rename(&path, marked)).map(drop).map_err(failed_to("rename", &path))
    }
}

/// The archive of a resource, below a folder of backups or a remote.
pub fn subfolder(resource: &str) -> String {
    format!("archive/{resource}")
}

/// The pieces in a folder, the oldest first.
pub fn list(folder: &Path) -> Result<Vec<Stored>, FileError> {
    let (place, paths) = (Place::Folder(folder.into()), files::paths_in(folder).map_err(failed_to("read", folder))?);
    let stored = |path: &PathBuf| Stored::named(&name_of(path).to_string(), path.metadata().ok()?.len(), &place);
    let mut pieces = Vec::from_iter(paths.iter().filter_map(stored));
    pieces.sort_by_key(|it| (it.about.last.at, it.about.last.index));
    Ok(pieces)
}

/// What one node's last turn has left for the next. Without it, a turn only takes longer.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Progress {
    pub history: History,
    /// The end of the span, when it was last seen to be the end of the log.
    pub mark: Option<Mark>,
    /// Where that entry is in the log.
    pub position: Option<Position>,
    /// When a backup was asked for, to begin a span.
    pub asked: Vec<i64>,
    pub off_site: Option<OffSite>,
}

impl Progress {
    /// A piece with no entries, which carries a span on in time while nothing is written.
    pub fn standstill(&self) -> Option<Piece> {
        self.mark.map(|mark| Piece { history: self.history.clone(), after: mark, last: mark })
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct OffSite {
    pub to: Remote,
    /// When the archive began to be sent there.
    pub began: i64,
    /// The remote can restore every write before this time.
    pub complete: Option<i64>,
    /// When the remote was last compared with this node.
    pub compared: Option<i64>,
    pub unsent: Vec<String>,
    /// The digest of the site's files, as they were last sent.
    pub site: Option<String>,
}

/// The last comparison of a replay with a backup.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Proof {
    pub at: Timestamp,
    pub problem: Option<String>,
}

/// A file of one node in the archive's folder, which the nodes may share.
pub trait Note: Serialize + DeserializeOwned {
    const NAME: &str;

    fn path(folder: &Path, node: &str) -> PathBuf {
        folder.join(format!("{}-{node}.json", Self::NAME))
    }

    fn load(folder: &Path, node: &str) -> Option<Self> {
        load(&Self::path(folder, node)).inspect_err(|why| log::warn(why)).ok().flatten()
    }

    fn save(&self, folder: &Path, node: &str) -> Result<(), FileError> {
        files::write_durably(&Self::path(folder, node), versioned::encode(self).as_bytes(), 0o600)
    }
}

impl Note for Progress {
    const NAME: &str = "progress";
}

impl Note for Proof {
    const NAME: &str = "proof";
}

#[cfg(test)]
mod tests {
    use super::*;

    const NAME: &str = "c1_3.6.0-rc.1_19700101T000100Z_4_3_19700101T000200Z_9_7_node_a.log.gz";

    #[test]
    fn a_name_says_what_a_piece_has_and_any_other_file_is_passed_over() {
        let named = |name: &str| Stored::named(name, 1, &Place::Folder("/f".into()));
        let piece = named(NAME).unwrap();
        let marks = (Mark { index: 4, at: 60, revision: 3 }, Mark { index: 9, at: 120, revision: 7 });
        assert_eq!(((piece.about.after, piece.about.last), &*piece.node), (marks, "node_a"));
        assert!(named(&format!("{NAME}.damaged")).unwrap().is_damaged);
        let others = [("_4_", "_04_"), ("_9_", "_2_"), (".gz", ".gz.bak"), ("node", "../node"), ("_4_3", "")];
        assert_eq!(others.map(|(old, new)| named(&NAME.replace(old, new))), [const { None }; 5]);
    }
}
