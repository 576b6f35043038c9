//! Backups at an rclone remote, where they lie as they do in a folder. What a description says of a remote is checked
//! there, as somebody may have emptied it.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};

use super::source::Source;
use super::tidy;
use super::work_dir::{Growing, Meter, WorkDir};
use crate::config::backup::{Remote, Settings};
use crate::deadline::Deadline;
use crate::engine::agent::Agent;
use crate::engine::failure::Failure;
use crate::files::{self, failed_to};
use crate::log;
use crate::sys::rclone;
use crate::sys::store::backups::{Backup, Catalog, Description};

const DESCRIPTION_LIMIT: u64 = 64 << 10;
/// The most backups that one turn tries to delete, the oldest first. At a remote that forbids deleting, the expired
/// ones pile up.
const MOST_DELETED: usize = 100;
/// The most expired backups that this node remembers. It forgets the oldest beyond that, and will then never delete
/// them.
const MOST_REMEMBERED: usize = 2000;

/// The size of each file at a remote, by name.
type Sizes = BTreeMap<String, u64>;

/// Sends each proven backup that the remote lacks, the newest first, and says how many those were. Only after that are
/// this node's expired ones deleted there.
pub fn send(
    agent: &Agent,
    settings: &Settings,
    work_dir: &WorkDir,
    to: &Remote,
    meter: &mut dyn Meter,
) -> Result<usize, Failure> {
    let mut own = super::own(agent, settings)?;
    let listed = confirm(to, &mut own, agent.deadline);
    for &lost in listed.iter().flat_map(|(_, it)| it.lost.iter().chain(&it.failed)) {
        log::warn(format_args!("{to} no longer has a sound copy of {}", own[lost].about.file()));
        tidy::save_or_forget(settings, &own[lost])?;
    }
    let due = Vec::from_iter(own.iter_mut().filter(|it| it.is_proven() && !it.about.off_site.contains(to)));
    let (count, total, mut done, mut sent) = (due.len(), due.iter().map(|it| it.about.size_bytes).sum(), 0, 0);
    for (at, backup) in due.into_iter().enumerate() {
        let is_described = listed.as_ref().is_ok_and(|(sizes, _)| is_described_at(to, sizes, backup, agent.deadline));
        if is_described && is_sound_at(to, backup, work_dir, agent.deadline, meter)? {
            // A kill came before the upload was noted, and the remote may forbid a second one.
            backup.about.off_site.push(to.clone());
            backup.save()?;
        } else if is_still_sound(backup, meter)? {
            let stage = format!("sending {} of {count} to {to}", at + 1);
            let replaces = listed.as_ref().is_ok_and(|(sizes, _)| sizes.contains_key(&backup.about.own_file()));
            backup.about.off_site.push(to.clone());
            work_dir.watch(Growing { stage: &stage, folder: &work_dir.folder, bytes: done..total }, meter, |_| {
                // In this order, so that a description there shows a whole snapshot.
                let copy = if replaces { rclone::overwrite } else { rclone::copy };
                copy(&backup.path, &to.join(&backup.about.file()), agent.deadline)?;
                describe(to, &backup.about, work_dir, agent.deadline)
            })?;
            backup.save()?;
            sent += 1;
        }
        done += backup.about.size_bytes;
    }
    // Keys that may only add files still make a backup.
    let pruned = listed.and_then(|(sizes, _)| prune(settings, &own, to, &sizes, agent.deadline));
    pruned.unwrap_or_else(|error| log::warn(format_args!("expired backups stay at {to}: {error}")));
    Ok(sent)
}

fn is_described_at(remote: &Remote, sizes: &Sizes, backup: &Backup, deadline: Deadline) -> bool {
    let name = backup.about.own_file();
    sizes.contains_key(&name)
        && read(remote, sizes, [name].into_iter(), deadline).is_ok_and(|there| has_proven(&there.backups, backup))
}

fn has_proven(copies: &[Backup], backup: &Backup) -> bool {
    copies.iter().any(|copy| copy.is_proven() && copy.about.is_of_same_snapshot(&backup.about))
}

/// Whether the remote's copy of a backup is sound. This reads the copy back, as `verify` cannot mark a damaged one at a
/// remote that forbids replacing.
fn is_sound_at(
    remote: &Remote,
    backup: &Backup,
    work_dir: &WorkDir,
    deadline: Deadline,
    meter: &mut dyn Meter,
) -> Result<bool, Failure> {
    let (file, folder) = (remote.join(&backup.about.file()), work_dir.folder.join("read-back"));
    let copy = Backup { path: folder.join(backup.about.file()), ..backup.clone() };
    let growing = Growing { stage: &format!("fetching {file}"), folder: &folder, bytes: 0..backup.about.size_bytes };
    let checked = work_dir
        .check_room(backup.about.size_bytes)
        .and_then(|()| work_dir.watch(growing, meter, |_| Ok(rclone::copy(&file, &copy.path, deadline)?)))
        .and_then(|()| Source::of(&copy).check(meter));
    files::remove_tree(&folder)?;
    match checked {
        Err(ended @ Failure::CutShort(_)) => Err(ended),
        checked => Ok(checked.is_ok()),
    }
}

/// Checks a backup again before it is sent. One that was damaged while it waited would be called proven at the remote.
fn is_still_sound(backup: &mut Backup, meter: &mut dyn Meter) -> Result<bool, Failure> {
    match Source::of(backup).check(meter) {
        Err(damage) if super::is_damage(&damage) => {
            log::warn(damage);
            backup.about.proven = None;
            Ok(backup.save().map(|()| false)?)
        }
        checked => checked.map(|_| true),
    }
}

/// Puts this description at the remote, in the place of any that is there.
pub fn describe(remote: &Remote, about: &Description, work_dir: &WorkDir, deadline: Deadline) -> Result<(), Failure> {
    about.save_in(&work_dir.folder)?;
    Ok(rclone::overwrite(&work_dir.folder.join(about.own_file()), &remote.join(&about.own_file()), deadline)?)
}

/// The places of the descriptions that were wrong about a remote.
#[derive(Debug, Default, PartialEq)]
pub struct Corrected {
    /// The descriptions that no longer name the remote.
    pub lost: Vec<usize>,
    /// The backups that have no file here, and whose copy has failed a trial. They still name the remote, so that it is
    /// pruned.
    failed: Vec<usize>,
}

/// Corrects each description that is wrong about `remote`, in memory only.
pub fn confirm(remote: &Remote, backups: &mut [Backup], deadline: Deadline) -> Result<(Sizes, Corrected), Failure> {
    let sizes = rclone::list(remote, deadline)?;
    let wanted = backups.iter().filter(|it| it.about.off_site.contains(remote) && it.about.proven.is_some());
    let there = read(remote, &sizes, wanted.map(|it| it.about.own_file()), deadline)?.backups;
    let corrected = correct(remote, backups, &sizes, &there);
    Ok((sizes, corrected))
}

fn correct(remote: &Remote, backups: &mut [Backup], sizes: &Sizes, there: &[Backup]) -> Corrected {
    let mut corrected = Corrected::default();
    for (at, it) in backups.iter_mut().enumerate().filter(|(_, it)| it.about.off_site.contains(remote)) {
        let is_there = match it.is_proven() {
            true => has_proven(there, it),
            false => sizes.get(&it.about.file()) == Some(&it.about.size_bytes),
        };
        let has_failed = |copy: &Backup| copy.about.proven.is_none() && copy.about.is_of_same_snapshot(&it.about);
        if !is_there {
            it.about.off_site.retain(|other| other != remote);
            corrected.lost.push(at);
        } else if it.about.proven.is_some() && there.iter().any(has_failed) {
            it.about.proven = None;
            corrected.failed.push(at);
        }
    }
    corrected
}

fn prune(settings: &Settings, own: &[Backup], to: &Remote, sizes: &Sizes, deadline: Deadline) -> Result<(), Failure> {
    let is_there = |it: &&Backup| it.about.off_site.contains(to) && sizes.contains_key(&it.about.file());
    let expired = Vec::from_iter(tidy::expired(settings, own).into_iter().filter(is_there));
    let oldest = &expired[expired.len().saturating_sub(MOST_DELETED)..];
    let (gone, outcome) = delete(to, oldest, deadline);
    for backup in gone.into_iter().chain(expired.iter().skip(MOST_REMEMBERED).copied()) {
        let mut backup = backup.clone();
        backup.about.off_site.retain(|remote| remote != to);
        tidy::save_or_forget(settings, &backup)?;
    }
    outcome
}

/// Deletes backups at a remote. It gives those that are seen to be gone, and fails unless that is all of them.
pub fn delete<'a>(
    remote: &Remote,
    backups: &[&'a Backup],
    deadline: Deadline,
) -> (Vec<&'a Backup>, Result<(), Failure>) {
    if backups.is_empty() {
        return (Vec::new(), Ok(()));
    }
    let names = Vec::from_iter(backups.iter().flat_map(|it| [it.about.own_file(), it.about.file()]));
    let deleted = rclone::delete(remote, &names, deadline);
    let sizes = match rclone::list(remote, deadline) {
        Ok(sizes) => sizes,
        Err(error) => return (Vec::new(), Err(deleted.err().unwrap_or(error).into())),
    };
    let (left, gone): (Vec<_>, Vec<_>) = backups.iter().copied().partition(|it| sizes.contains_key(&it.about.file()));
    let still_there = |it: &Backup| {
        failed_to("delete", remote.join(&it.about.file()).as_ref())(io::Error::other("it is still there"))
    };
    let outcome =
        left.first().map_or(Ok(()), |it| Err(deleted.map_or_else(Failure::from, |()| still_there(it).into())));
    (gone, outcome)
}

/// The backups at a remote. The `path` of each is the remote's.
pub fn catalog(remote: &Remote, deadline: Deadline) -> Result<Catalog, Failure> {
    let sizes = rclone::list(remote, deadline)?;
    read(remote, &sizes, sizes.keys().filter(|name| Description::is_named_like_one(name)).cloned(), deadline)
}

/// The backup at the remote whose snapshot has this name.
pub fn find(file: &Remote, deadline: Deadline) -> Result<Option<Backup>, Failure> {
    let (remote, name) = file.split();
    let sizes = rclone::list(&remote, deadline)?;
    Ok(read(&remote, &sizes, [format!("{name}.json")].into_iter(), deadline)?.backups.pop())
}

fn read(
    remote: &Remote,
    sizes: &Sizes,
    descriptions: impl Iterator<Item = String>,
    deadline: Deadline,
) -> Result<Catalog, Failure> {
    let is_fit = |name: &String| sizes.get(name).is_some_and(|size| *size <= DESCRIPTION_LIMIT) && !name.contains('\n');
    let copies = tempfile::tempdir().map_err(failed_to("create a folder in", &std::env::temp_dir()))?;
    rclone::fetch(remote, &Vec::from_iter(descriptions.filter(is_fit)), copies.path(), deadline)?;
    let mut catalog = Catalog::read(copies.path(), deadline.left())?;
    for backup in &mut catalog.backups {
        let name = backup.about.file();
        (backup.path, backup.found_bytes) = (remote.join(&name).into(), sizes.get(&name).copied());
        backup.about.off_site = vec![remote.clone()];
    }
    Ok(catalog)
}

/// Copies a snapshot into the work dir, with its description if it has one.
pub fn fetch(agent: &Agent, work_dir: &WorkDir, file: &Remote, meter: &mut dyn Meter) -> Result<PathBuf, Failure> {
    let ((remote, name), folder) = (file.split(), work_dir.folder.join("fetched"));
    let sizes = rclone::list(&remote, agent.deadline)?;
    let missing = || failed_to("find", Path::new(&file.to_string()))(io::ErrorKind::NotFound.into());
    let bytes = *sizes.get(name).ok_or_else(missing)?;
    work_dir.check_room(bytes.saturating_mul(2))?;
    let path = folder.join(name);
    let description = format!("{}.json", files::name_of(&super::unpack::plain_name(&path)));
    work_dir.watch(Growing { stage: &format!("fetching {file}"), folder: &folder, bytes: 0..bytes }, meter, |_| {
        let mut names = [name.to_owned(), description].into_iter().filter(|name| sizes.contains_key(name));
        Ok(names.try_for_each(|name| rclone::copy(&remote.join(&name), &folder.join(name), agent.deadline))?)
    })?;
    Ok(path)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sys::store::backups::tests::described;

    #[test]
    fn only_a_whole_and_proven_copy_of_the_same_snapshot_counts() {
        let counts = |change: fn(&mut Backup)| {
            let mut copy = described();
            change(&mut copy);
            has_proven(&[copy], &described())
        };
        assert!(counts(|_| {}));
        assert!(!counts(|it| it.found_bytes = Some(3)));
        assert!(!counts(|it| it.about.proven = None));
        assert!(!counts(|it| it.about.sha256 = "cd".into()));
    }

    #[test]
    fn a_failed_copy_is_sent_again_or_else_is_no_longer_proven() {
        let mut copy = described();
        copy.about.proven = None;
        let (remote, sizes) = (copy.about.off_site[0].clone(), Sizes::from([(copy.about.file(), 4)]));
        let mut own = [described(), Backup { found_bytes: None, ..described() }];
        assert_eq!(correct(&remote, &mut own, &sizes, &[described()]), Corrected::default());
        assert_eq!(correct(&remote, &mut own, &sizes, &[copy]), Corrected { lost: vec![0], failed: vec![1] });
        assert!(own[0].is_proven() && own[0].about.off_site.is_empty());
        assert!(own[1].about.proven.is_none() && own[1].about.off_site == [remote]);
    }
}
