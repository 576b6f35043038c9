//! rclone, through its command line. It reads its own configuration, and so its credentials.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::path::Path;

use serde::Deserialize;

use crate::config::backup::Remote;
use crate::deadline::Deadline;
use crate::sys::host::program::{self, ProgramError, garbage};

const RCLONE: &str = "rclone";
/// The options that make rclone give up soon. Its defaults try for many minutes, and the next backup tries again
/// anyway.
const IMPATIENT: [&str; 4] = ["--retries=1", "--low-level-retries=3", "--contimeout=15s", "--timeout=60s"];
/// rclone's exit codes for a folder and for a file that is not there.
const NOT_FOUND: [Option<i32>; 2] = [Some(3), Some(4)];

/// Runs rclone and gives its output, or `None` if the place is not there.
fn run(words: &[&dyn AsRef<OsStr>], input: &str, deadline: Deadline) -> Result<Option<String>, ProgramError> {
    let words = words.iter().map(|it| it.as_ref()).chain(IMPATIENT.map(OsStr::new));
    let output = program::run_fed(RCLONE, words, input.as_bytes(), deadline)?;
    if NOT_FOUND.contains(&output.status.code()) { Ok(None) } else { output.checked().map(Some) }
}

/// Copies a file, but skips one that is there already, by its size and, where the remote has one, its hash.
pub fn copy(from: &dyn AsRef<OsStr>, to: &dyn AsRef<OsStr>, deadline: Deadline) -> Result<(), ProgramError> {
    transfer(&["copyto", "--checksum"], [from.as_ref(), to.as_ref()], "", deadline)
}

/// Copies a file over any that is there. Without a hash, a damaged file at the remote would pass for the same.
pub fn overwrite(from: &dyn AsRef<OsStr>, to: &dyn AsRef<OsStr>, deadline: Deadline) -> Result<(), ProgramError> {
    transfer(&["copyto", "--ignore-times"], [from.as_ref(), to.as_ref()], "", deadline)
}

/// Copies the files of a folder whose names are these, and does not list the remote.
pub fn send(folder: &Path, names: &[String], to: &Remote, deadline: Deadline) -> Result<(), ProgramError> {
    let words = ["copy", "--checksum", "--no-traverse", "--files-from-raw=-"];
    transfer(&words, [folder.as_ref(), to.to_string().as_ref()], &names.join("\n"), deadline)
}

/// rclone would begin by creating an S3 bucket, which few keys may, so it gets to do that only where there is none.
fn transfer(command: &[&str], places: [&OsStr; 2], input: &str, deadline: Deadline) -> Result<(), ProgramError> {
    let attempt = |flags: &[&str]| {
        let words = command.iter().chain(flags).copied().chain(IMPATIENT);
        program::run_fed(RCLONE, words.map(OsStr::new).chain(places), input.as_bytes(), deadline)
    };
    let mut output = attempt(&["--s3-no-check-bucket"])?;
    if !output.status.success() && output.stderr.contains("NoSuchBucket") {
        output = attempt(&[])?;
    }
    output.checked().map(drop)
}

/// The size of each file in a folder, by name.
pub fn list(folder: &Remote, deadline: Deadline) -> Result<BTreeMap<String, u64>, ProgramError> {
    #[derive(Deserialize)]
    #[serde(rename_all = "PascalCase")]
    struct Entry {
        name: String,
        size: i64,
    }
    let text =
        run(&[&"lsjson", &"--files-only", &"--no-modtime", &"--no-mimetype", &folder.to_string()], "", deadline)?;
    let entries: Vec<Entry> =
        serde_json::from_str(text.as_deref().unwrap_or("[]")).map_err(|why| garbage(RCLONE, why))?;
    Ok(entries.into_iter().map(|entry| (entry.name, entry.size.try_into().unwrap_or(0))).collect())
}

/// Hands over the name and the size of each file in a folder that may have very many.
pub fn list_each(folder: &Remote, deadline: Deadline, mut take: impl FnMut(&str, u64)) -> Result<(), ProgramError> {
    let words = ["lsf", "--files-only", "--format=sp", "--separator=;", &folder.to_string()].map(String::from);
    let output = program::run_listing(RCLONE, words.iter().map(String::as_str).chain(IMPATIENT), deadline)?;
    let text = if NOT_FOUND.contains(&output.status.code()) { String::new() } else { output.checked()? };
    let files = text.lines().filter_map(|line| line.split_once(';'));
    files.for_each(|(size, name)| take(name, size.parse().unwrap_or(0)));
    Ok(())
}

/// Copies the files of a folder whose names are these.
pub fn fetch(folder: &Remote, names: &[String], to: &Path, deadline: Deadline) -> Result<(), ProgramError> {
    run_on(names, &[&"copy", &"--transfers=16", &folder.to_string(), &to], deadline)
}

/// Deletes the files of a folder whose names are these.
pub fn delete(folder: &Remote, names: &[String], deadline: Deadline) -> Result<(), ProgramError> {
    run_on(names, &[&"delete", &folder.to_string()], deadline)
}

/// Runs rclone on the files with these names. A file that is not there is no error.
fn run_on(names: &[String], words: &[&dyn AsRef<OsStr>], deadline: Deadline) -> Result<(), ProgramError> {
    if names.is_empty() {
        return Ok(());
    }
    run(&[words, &[&"--files-from-raw=-"]].concat(), &names.join("\n"), deadline).map(drop)
}
