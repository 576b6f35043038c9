//! Moves backups out of the data directory, where version 0.1.0 kept them.
//!
//! Each is whole in one folder or in both at every moment, and both folders are read for as long as any is left.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::Path;

use super::take;
use super::work_dir::{Meter, WorkDir};
use crate::config::backup::Settings;
use crate::engine::act::crash::crash_point;
use crate::engine::act::data::stored_bytes;
use crate::engine::agent::Agent;
use crate::engine::failure::Failure;
use crate::files::{self, failed_to};
use crate::log;
use crate::sys::host;
use crate::sys::store::backups::{Backup, Catalog, Description};

const PIECE: u64 = 16 << 20;

/// Moves the backups that are in the former folder. What stays behind is a warning, as it is no reason to go without a
/// new backup.
pub fn run(agent: &Agent, settings: &Settings, meter: &mut dyn Meter) -> Result<(), Failure> {
    let Some(former) = settings.former.as_deref() else { return Ok(()) };
    let mut attempt = || {
        let waiting = Catalog::read(former, Catalog::PATIENCE)?.backups;
        let Some(largest) = waiting.iter().map(|it| it.about.size_bytes).max() else { return Ok(()) };
        let work_dir = WorkDir::for_backup(agent, settings)?;
        files::remove_tree(&former.join(work_dir.folder.file_name().unwrap_or_default()))?;
        // Nothing prunes these, so they must leave room for the timer's backups.
        let database = largest.max(stored_bytes(agent));
        let spare = take::room(agent, settings, &settings.folder, database).for_timer(database);
        move_all(former, &settings.folder, &work_dir.folder.join("moving.db"), spare, meter)
    };
    match attempt() {
        Err(ended @ Failure::CutShort(_)) => return Err(ended),
        Err(error) => log::warn(format_args!("backups stay in {} for now: {error}", former.display())),
        Ok(()) => {}
    }
    Ok(())
}

/// Moves each backup, the newest first. `draft` is a free name on the disk of `to`, where `spare` bytes stay free.
fn move_all(from: &Path, to: &Path, draft: &Path, spare: u64, meter: &mut dyn Meter) -> Result<(), Failure> {
    let mut outcome = Ok(());
    for backup in Catalog::read(from, Catalog::PATIENCE)?.backups {
        // A file of another size is not the one that the agent wrote.
        let is_intact = backup.is_here() || backup.path.symlink_metadata().is_err();
        // A link might lead nowhere from the new folder.
        if is_intact && !backup.packed().iter().any(|path| path.is_symlink()) {
            match move_one(&backup, to, draft, spare, meter) {
                Err(ended @ Failure::CutShort(_)) => return Err(ended),
                moved => outcome = outcome.and(moved),
            }
        }
    }
    // This fails while anything is in it, such as a file of the user's.
    let _ = fs::remove_dir(from);
    outcome
}

fn move_one(backup: &Backup, to: &Path, draft: &Path, spare: u64, meter: &mut dyn Meter) -> Result<(), Failure> {
    let (about, target) = (&backup.about, to.join(backup.about.file()));
    // These go first, as a description that arrived alone would be pruned.
    let packed = backup.packed();
    packed.iter().try_for_each(|path| bring_packed(path, to, draft, spare, meter))?;
    let described = Description::beside(&target)?;
    let found = files::unless_missing(target.symlink_metadata()).map_err(failed_to("find", &target))?;
    let is_same = described.as_ref().is_some_and(|it| it.sha256 == about.sha256);
    match found {
        Some(found) if is_same && found.is_file() && found.len() == about.size_bytes => {}
        None if is_same && !backup.is_here() => {}
        None if is_same || to.join(about.own_file()).symlink_metadata().is_err() => {
            files::remove(draft)?;
            if backup.is_here() {
                link_or_copy(&backup.path, about.size_bytes, draft, spare, meter)?;
            }
            about.save_in(to)?;
            crash_point("move-described");
            if backup.is_here() {
                fs::rename(draft, &target).map_err(failed_to("name", &target))?;
            }
        }
        _ => return Err(name_taken(&target)),
    }
    // The new folder's own name must outlive a power cut too.
    to.ancestors().take(3).try_for_each(files::sync_folder)?;
    crash_point("move-named");
    packed.iter().chain([&backup.path]).try_for_each(|path| files::remove(path).map(drop))?;
    files::remove(&backup.description_path())?;
    Ok(())
}

/// Gives `to` a file of the same name and content.
fn bring_packed(path: &Path, to: &Path, draft: &Path, spare: u64, meter: &mut dyn Meter) -> Result<(), Failure> {
    let target = to.join(path.file_name().unwrap_or_default());
    if let Some(found) = files::unless_missing(target.symlink_metadata()).map_err(failed_to("find", &target))? {
        // No description gives its checksum, so only the bytes show that an earlier move has put it there.
        let is_same = found.is_file() && have_same_bytes(path, &target).map_err(failed_to("compare", &target))?;
        return if is_same { Ok(()) } else { Err(name_taken(&target)) };
    }
    let size = path.metadata().map_err(failed_to("read", path))?.len();
    files::remove(draft)?;
    link_or_copy(path, size, draft, spare, meter)?;
    Ok(fs::rename(draft, &target).map_err(failed_to("name", &target))?)
}

fn name_taken(target: &Path) -> Failure {
    failed_to("move a backup to", target)(io::ErrorKind::AlreadyExists.into()).into()
}

fn have_same_bytes(one: &Path, other: &Path) -> io::Result<bool> {
    let (one, other) = (files::open_regular(one)?.0, files::open_regular(other)?.0);
    let next = |file: &File| {
        let mut piece = Vec::new();
        file.take(PIECE).read_to_end(&mut piece).map(|_| piece)
    };
    loop {
        match (next(&one)?, next(&other)?) {
            (piece, its_twin) if piece != its_twin => return Ok(false),
            (piece, _) if piece.is_empty() => return Ok(true),
            _ => {}
        }
    }
}

fn link_or_copy(path: &Path, size: u64, draft: &Path, spare: u64, meter: &mut dyn Meter) -> Result<(), Failure> {
    if fs::hard_link(path, draft).is_ok() {
        return Ok(());
    }
    let folder = files::folder_of(draft);
    let needed = size.saturating_add(spare);
    if let Some(free) = host::free_bytes(folder).filter(|free| *free < needed) {
        return Err(Failure::DiskFull { folder: files::folder_of(folder).into(), free, needed });
    }
    let (mut source, _) = files::open_regular(path).map_err(failed_to("read", path))?;
    let (mut file, mut done) = (File::create_new(draft).map_err(failed_to("create", draft))?, 0);
    while done < size {
        let copied =
            io::copy(&mut (&mut source).take(PIECE), &mut file).and_then(|bytes| file.sync_all().map(|()| bytes));
        done += match copied.map_err(failed_to("copy", path))? {
            0 => return Err(Failure::Changed("a backup")),
            bytes => bytes,
        };
        meter.measure("moving the backups out of the data directory", done, size).map_err(Failure::CutShort)?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use tempfile::TempDir;

    use super::*;
    use crate::engine::backup::Unwatched;
    use crate::sys::store::backups::tests::{NAME, VERSION_1, store};

    /// On one file system, and on two.
    fn layouts() -> [[TempDir; 2]; 2] {
        ["/tmp", "/dev/shm"].map(|disk| [TempDir::new_in("/tmp").unwrap(), TempDir::new_in(disk).unwrap()])
    }

    fn moved(from: &Path, to: &Path, spare: u64) -> Result<(), String> {
        move_all(from, to, &to.join("draft"), spare, &mut Unwatched).map_err(|failure| failure.to_string())
    }

    /// The content of each backup that a command would see.
    fn seen(from: &Path, to: &Path) -> Vec<String> {
        let [new, old] = [to, from].map(|folder| Catalog::read(folder, Catalog::PATIENCE).unwrap());
        new.with(old).backups.iter().map(|it| fs::read_to_string(&it.path).unwrap_or_default()).collect()
    }

    #[test]
    fn a_move_that_was_cut_short_at_any_step_shows_one_backup_and_is_finished() {
        let json = format!("{NAME}.json");
        let [description, snapshot, draft] = [(json.as_str(), VERSION_1), (NAME, "data"), ("draft", "da")];
        let whole = [description, snapshot];
        let steps: [[&[(&str, &str)]; 2]; 5] = [
            [&whole, &[]],
            [&whole, &[draft]],
            [&whole, &[draft, description]],
            [&whole, &whole],
            [&[description], &whole],
        ];
        for contents in steps {
            for folders in layouts() {
                let [from, to] = folders.each_ref().map(TempDir::path);
                for (folder, files) in [from, to].into_iter().zip(contents) {
                    files.iter().for_each(|(name, content)| fs::write(folder.join(name), content).unwrap());
                }
                assert_eq!(seen(from, to), ["data"], "{contents:?}");
                moved(from, to, 0).unwrap();
                assert!(!from.exists() && seen(from, to) == ["data"], "{contents:?}");
                assert_eq!(fs::read_to_string(to.join(&json)).unwrap().trim(), VERSION_1);
            }
        }
    }

    #[test]
    fn a_full_disk_leaves_the_backup_where_it_is() {
        let [_, folders] = layouts();
        let [from, to] = folders.each_ref().map(TempDir::path);
        store(from, NAME, VERSION_1, "data");
        assert!(moved(from, to, u64::MAX).unwrap_err().starts_with("not enough space"));
        assert!(seen(from, to) == ["data"] && files::paths_in(to).unwrap().is_empty());
    }

    #[test]
    fn the_users_files_are_neither_moved_nor_replaced() {
        let [folders, _] = layouts();
        let [from, to] = folders.each_ref().map(TempDir::path);
        let later = NAME.replace("05Z", "06Z");
        store(from, NAME, VERSION_1, "data");
        store(from, &later, &VERSION_1.replace("05Z", "06Z"), "more");
        store(from, "backup-by-hand.db", VERSION_1, "copy");
        fs::write(to.join(&later), "mine").unwrap();
        assert!(moved(from, to, 0).unwrap_err().contains(&later));
        let content = |folder: &Path, name: &str| fs::read_to_string(folder.join(name)).unwrap();
        let all = [content(to, NAME), content(to, &later), content(from, &later), content(from, "backup-by-hand.db")];
        assert_eq!(all, ["data", "mine", "more", "copy"]);
    }

    #[test]
    fn one_that_was_packed_in_place_moves_with_its_description_or_not_at_all() {
        for (ending, there, moves) in [("gz", None, true), ("zip", Some("packed"), true), ("gz", Some("theirs"), false)]
        {
            for folders in layouts() {
                let [from, to] = folders.each_ref().map(TempDir::path);
                let (packed, json) = (format!("{NAME}.{ending}"), format!("{NAME}.json"));
                fs::write(from.join(&json), VERSION_1).unwrap();
                fs::write(from.join(&packed), "packed").unwrap();
                there.into_iter().for_each(|content| fs::write(to.join(&packed), content).unwrap());
                assert_eq!(moved(from, to, 0).is_ok(), moves);
                let (home, other) = if moves { (to, from) } else { (from, to) };
                assert_eq!(fs::read_to_string(home.join(&packed)).unwrap(), "packed");
                assert!(home.join(&json).exists() && !other.join(&json).exists() && from.exists() != moves);
            }
        }
    }
}
