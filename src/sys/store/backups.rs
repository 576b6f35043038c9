//! A folder of backups: each `backup-<time>-<node>.db` beside its description, `backup-<time>-<node>.db.json`.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use jiff::Timestamp;
use rules::ops::archive::Mark;
use rules::ops::backup::descent::Candidate;
use rules::ops::backup::{Kept, Term};
use serde::{Deserialize, Serialize};

use super::{StoreError, load, versioned};
use crate::config::backup::Remote;
use crate::files::{self, FileError, failed_to};
use crate::format::FILE_TIME;

/// What is known of a backup. It is written before its snapshot gets a name, and kept for as long as a copy may be
/// off-site.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Description {
    pub node: String,
    pub resource: String,
    pub taken: Timestamp,
    pub cluster: String,
    pub revision: u64,
    /// The number of keys. It is unknown if a compaction came between the snapshot and the count.
    pub keys: Option<u64>,
    pub etcd_version: String,
    pub size_bytes: u64,
    pub sha256: String,
    /// When the snapshot was last restored on trial, or `None` once a trial has failed.
    pub proven: Option<Timestamp>,
    /// The remotes to which the backup has been sent.
    pub off_site: Vec<Remote>,
    #[serde(flatten)]
    pub label: Label,
    /// The clusters that this one is known to descend from, the parent first. Version 0.1.0 did not say.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ancestors: Option<Vec<String>>,
    /// The snapshot's place in etcd's log, from which the archive can be replayed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub mark: Option<Mark>,
}

/// Why a backup was taken, and how long it stays. Version 0.1.0 said none of it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Label {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub scheduled: Option<bool>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub keep_until: Option<Timestamp>,
}

impl Label {
    pub fn term(&self) -> Term {
        match (self.keep_until, self.scheduled) {
            (Some(end), _) => Term::Until(end.as_second()),
            (None, Some(true)) => Term::Rotating,
            (None, Some(false) | None) => Term::Forever,
        }
    }
}

impl Description {
    pub fn file(&self) -> String {
        format!("backup-{}-{}.db", self.taken.strftime(FILE_TIME), self.node)
    }

    pub fn own_file(&self) -> String {
        format!("{}.json", self.file())
    }

    pub fn is_of_same_snapshot(&self, other: &Description) -> bool {
        self.sha256 == other.sha256 && self.file() == other.file()
    }

    pub fn is_named_like_one(name: &str) -> bool {
        name.starts_with("backup-") && name.ends_with(".db.json")
    }

    /// The description that lies beside a snapshot. One under another name than it gives itself is somebody's copy.
    pub fn beside(snapshot: &Path) -> Result<Option<Description>, StoreError> {
        let mut path = snapshot.as_os_str().to_owned();
        path.push(".json");
        let is_backup = files::name_of(snapshot).to_string().starts_with("backup-");
        let found: Option<Description> = if is_backup { load(path.as_ref())? } else { None };
        Ok(found.filter(|it| snapshot.file_name().is_some_and(|name| *name == *it.file())))
    }

    pub fn save_in(&self, folder: &Path) -> Result<(), FileError> {
        files::write_durably(&folder.join(self.own_file()), (versioned::encode(self) + "\n").as_bytes(), 0o600)
    }
}

#[derive(Clone, Debug)]
pub struct Backup {
    pub about: Description,
    pub path: PathBuf,
    /// The size of the regular file at `path`, if there is one.
    pub found_bytes: Option<u64>,
}

impl Backup {
    pub fn is_here(&self) -> bool {
        self.found_bytes == Some(self.about.size_bytes)
    }

    pub fn is_proven(&self) -> bool {
        self.is_here() && self.about.proven.is_some()
    }

    /// The remotes that hold a sound copy, as far as is known. With no file here, `proven` speaks for those copies.
    pub fn sound_at(&self) -> &[Remote] {
        if self.found_bytes.is_none() && self.about.proven.is_none() { &[] } else { &self.about.off_site }
    }

    /// Stores the description of a backup on this node, whose folder may be the former one.
    pub fn save(&self) -> Result<(), FileError> {
        self.about.save_in(files::folder_of(&self.path))
    }

    pub fn description_path(&self) -> PathBuf {
        self.path.with_file_name(self.about.own_file())
    }

    pub fn candidate(&self) -> Candidate<'_> {
        let Description { cluster, revision, taken, ancestors, .. } = &self.about;
        let (proven, may_share_id) = (self.is_proven(), ancestors.is_none());
        Candidate { cluster, revision: *revision, taken: taken.as_second(), proven, may_share_id }
    }

    /// Whether the description has no snapshot anywhere. A backup that was killed before it had its name leaves such a
    /// one. One that was packed in place does not.
    fn describes_nothing(&self) -> bool {
        self.found_bytes.is_none()
            && self.about.off_site.is_empty()
            && files::is_absent(&self.path)
            && self.packed().is_empty()
    }

    /// The files into which somebody has packed the snapshot in place.
    pub fn packed(&self) -> Vec<PathBuf> {
        let paths = ["db.gz", "db.zip"].map(|ending| self.path.with_extension(ending));
        paths.into_iter().filter(|path| !files::is_absent(path)).collect()
    }

    pub fn kept(&self, ends_line: bool) -> Kept {
        let proven = self.is_proven() || (self.about.proven.is_some() && !self.about.off_site.is_empty());
        Kept {
            taken: self.about.taken.as_second(),
            proven,
            bytes: if self.is_here() { self.about.size_bytes } else { 0 },
            term: if self.describes_nothing() { Term::Until(0) } else { self.about.label.term() },
            ends_line,
        }
    }
}

#[derive(Default)]
pub struct Catalog {
    /// The backups, the newest first.
    pub backups: Vec<Backup>,
    /// Descriptions that cannot be read. Their snapshots are left alone.
    pub unread: Vec<StoreError>,
}

impl Catalog {
    pub const PATIENCE: Duration = Duration::from_secs(20);

    /// Reads a folder's backups within `patience`, as the folder may be a network's, and never answer.
    pub fn read(folder: &Path, patience: Duration) -> Result<Catalog, FileError> {
        let ((sender, receiver), owned) = (mpsc::channel(), folder.to_owned());
        thread::spawn(move || sender.send(Catalog::scan(&owned)).is_ok());
        receiver.recv_timeout(patience).map_err(|_| failed_to("read", folder)(ErrorKind::TimedOut.into()))?
    }

    fn scan(folder: &Path) -> Result<Catalog, FileError> {
        let mut catalog = Catalog::default();
        for path in files::paths_in(folder).map_err(failed_to("read", folder))? {
            let Some(path) = path.extension().filter(|it| *it == "json").map(|_| path.with_extension("")) else {
                continue;
            };
            let found_bytes = path.symlink_metadata().ok().filter(|it| it.is_file()).map(|it| it.len());
            match Description::beside(&path) {
                Ok(about) => catalog.backups.extend(about.map(|about| Backup { about, path, found_bytes })),
                Err(error) => catalog.unread.push(error),
            }
        }
        Ok(catalog.sorted())
    }

    fn sorted(mut self) -> Catalog {
        self.backups.sort_by(|one, other| (other.about.taken, &other.path).cmp(&(one.about.taken, &one.path)));
        self
    }

    /// This catalog with what is still in the former folder. A move that was cut short leaves a backup in both, and it
    /// counts once.
    pub fn with(mut self, former: Catalog) -> Catalog {
        for old in former.backups {
            match self.backups.iter_mut().find(|it| it.about.is_of_same_snapshot(&old.about)) {
                Some(moved) if moved.is_here() || !old.is_here() => {}
                Some(half_moved) => *half_moved = old,
                None => self.backups.push(old),
            }
        }
        self.unread.extend(former.unread);
        self.sorted()
    }

    /// The backups that this instance wrote. A file of another size is not what it wrote.
    pub fn own(self, node: &str, resource: &str) -> Vec<Backup> {
        let is_own = |it: &Backup| {
            let is_intact = it.is_here() || it.path.symlink_metadata().is_err();
            it.about.node == node && it.about.resource == resource && is_intact
        };
        self.backups.into_iter().filter(is_own).collect()
    }
}

#[cfg(test)]
pub mod tests {
    use std::fs;

    use super::*;

    pub const VERSION_1: &str = r#"{"version":1,"node":"a","resource":"etcd","taken":"2026-01-02T03:04:05Z","cluster":"c1","revision":7,"keys":3,"etcd_version":"3.5.16","size_bytes":4,"sha256":"ab","proven":"2026-01-02T03:04:06Z","off_site":["s3:b/site"]}"#;
    pub const NAME: &str = "backup-20260102T030405Z-a.db";

    /// A backup that is proven, and is both here and off-site.
    pub fn described() -> Backup {
        Backup { about: versioned::decode(VERSION_1.as_bytes()).unwrap(), path: NAME.into(), found_bytes: Some(4) }
    }

    pub fn store(folder: &Path, name: &str, description: &str, snapshot: &str) {
        fs::write(folder.join(format!("{name}.json")), description).unwrap();
        fs::write(folder.join(name), snapshot).unwrap();
    }

    #[test]
    fn opens_a_version_1_description_whole() {
        let folder = tempfile::tempdir().unwrap();
        store(folder.path(), NAME, VERSION_1, "data");
        let [backup] = &Catalog::read(folder.path(), Catalog::PATIENCE).unwrap().backups[..] else { panic!() };
        assert!(backup.is_proven());
        assert_eq!(backup.kept(false).term, Term::Forever, "it does not say who took it");
        assert_eq!(versioned::encode(&backup.about), VERSION_1);
    }

    #[test]
    fn an_only_copy_that_has_failed_is_sound_nowhere() {
        let mut backup = Backup { found_bytes: None, ..described() };
        assert_eq!(backup.sound_at(), backup.about.off_site);
        backup.about.proven = None;
        assert!(backup.sound_at().is_empty());
        backup.found_bytes = Some(4);
        assert_eq!(backup.sound_at(), backup.about.off_site, "it is the file here that has failed");
    }

    #[test]
    fn only_the_timers_rotate() {
        let term = |keys: &str| {
            let text = VERSION_1.replace('}', &format!(",{keys}}}"));
            let about: Description = versioned::decode(text.as_bytes()).unwrap();
            assert_eq!(versioned::encode(&about), text);
            about.label.term()
        };
        assert_eq!(term(r#""scheduled":true,"ancestors":[]"#), Term::Rotating);
        assert_eq!(term(r#""scheduled":false,"reason":"a \"test\"","ancestors":["c0"]"#), Term::Forever);
        assert_eq!(term(r#""scheduled":true,"keep_until":"1970-01-01T00:01:00Z""#), Term::Until(60));
    }

    #[test]
    fn a_description_of_nothing_is_not_kept() {
        let folder = tempfile::tempdir().unwrap();
        let term = || Catalog::read(folder.path(), Catalog::PATIENCE).unwrap().backups[0].kept(false).term;
        let (snapshot, packed) = (folder.path().join(NAME), folder.path().join(format!("{NAME}.gz")));
        store(folder.path(), NAME, &VERSION_1.replace(r#""s3:b/site""#, ""), "data");
        fs::rename(snapshot, &packed).unwrap();
        assert_eq!(term(), Term::Forever);
        fs::remove_file(packed).unwrap();
        assert_eq!(term(), Term::Until(0));
    }

    #[test]
    fn copies_other_nodes_backups_and_replaced_files_are_not_its_own() {
        let folder = tempfile::tempdir().unwrap();
        let at = |second: &str| (NAME.replace("05Z", second), VERSION_1.replace("05Z", second));
        store(folder.path(), NAME, VERSION_1, "data");
        store(folder.path(), "backup-before-upgrade.db", VERSION_1, "data");
        store(folder.path(), &NAME.replace("-a", "-b"), &VERSION_1.replace("\"a\"", "\"b\""), "data");
        store(folder.path(), &at("07Z").0, &at("07Z").1, "something else");
        store(folder.path(), &at("08Z").0, &at("08Z").1.replace(":1,", ":2,"), "data");
        store(folder.path(), "notes", "not a description", "");

        let catalog = Catalog::read(folder.path(), Catalog::PATIENCE).unwrap();
        assert_eq!(Vec::from_iter(catalog.backups.iter().map(Backup::is_proven)), [false, true, true]);
        assert!(matches!(&catalog.unread[..], [error] if error.to_string().contains("format version 2")));
        assert_eq!(Vec::from_iter(catalog.own("a", "etcd").into_iter().map(|it| it.path)), [folder.path().join(NAME)]);
    }
}
