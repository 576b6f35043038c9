//! The parts of a support archive that come from this node's programs and files, and the archive itself.

pub mod secrets;

use std::fmt;
use std::fs::File;
use std::io;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use flate2::Compression;
use flate2::write::GzEncoder;

use super::instance::Instance;
use crate::deadline::Deadline;
use crate::engine::agent::Agent;
use crate::files;
use crate::input::document::MAX_BYTES;
use crate::sys::host::program;
use crate::threads::joined;

pub fn outputs(instance: &Instance, deadline: Deadline) -> [Part; 6] {
    let (tag, data_dir) =
        (format!("--identifier=podman-etcd({})", instance.resource.id), instance.params.data_dir.to_string_lossy());
    let journal = ["--no-pager", "--output=short-iso-precise", "--lines=5000"];
    let pacemaker = ["--identifier=pacemaker-controld", "--identifier=pacemaker-schedulerd", "--identifier=corosync"];
    let programs: [(_, _, &[&str]); 6] = [
        ("crm_mon.txt", "crm_mon", &["--one-shot", "--inactive", "--include=all"]),
        ("agent.log", "journalctl", &[&journal[..], &[&tag]].concat()),
        ("pacemaker.log", "journalctl", &[journal, pacemaker].concat()),
        ("etcd.log", "podman", &["logs", "--tail=2000", &instance.params.name]),
        ("podman.txt", "podman", &["--version"]),
        ("files.txt", "ls", &["-lAR", "--full-time", &data_dir]),
    ];
    std::thread::scope(|scope| {
        let outputs = programs.map(|(file, tool, arguments)| {
            let output = move || program::run(tool, arguments, deadline).map(|output| output.stdout + &output.stderr);
            scope.spawn(move || (file, or_why(output())))
        });
        outputs.map(joined)
    })
}

/// A file's name and its text, or why there is none.
pub type Part = (&'static str, String);

pub fn own_files(agent: &Agent) -> [Part; 2] {
    let config = [agent.store.config.clone(), agent.store.held_config()].into_iter().find(|path| path.exists());
    let config = config.map_or(Ok(None), |path| files::read(&path, MAX_BYTES));
    let config = config.map(|text| String::from_utf8_lossy(&text.unwrap_or_default()).into());
    // A request for a trial can hold new values of any parameter.
    let mut memo = agent.memo.clone();
    (memo.notes.tried, memo.shown) = (None, None);
    [("memo.json", or_why(serde_json::to_string_pretty(&memo))), ("config.yaml", or_why(config))]
}

pub fn or_why(text: Result<String, impl fmt::Display>) -> String {
    text.unwrap_or_else(|why| format!("not available: {why}\n"))
}

pub fn pack(path: &Path, folder: &str, parts: &[Part]) -> io::Result<()> {
    let file = File::options().write(true).create_new(true).mode(0o600).open(path)?;
    let mut archive = tar::Builder::new(GzEncoder::new(file, Compression::fast()));
    let appended = parts.iter().try_for_each(|(name, text)| {
        let mut header = tar::Header::new_gnu();
        header.set_size(text.len() as u64);
        header.set_mode(0o600);
        header.set_uid(0);
        header.set_gid(0);
        header.set_mtime(jiff::Timestamp::now().as_second().unsigned_abs());
        archive.append_data(&mut header, format!("{folder}/{name}"), text.as_bytes())
    });
    appended.and_then(|()| archive.into_inner()?.finish()).map(drop).inspect_err(|_| drop(files::remove(path)))
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::PermissionsExt;

    use super::*;

    #[test]
    fn the_archive_is_private_and_never_replaces_a_file() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("r.tar.gz");
        pack(&path, "r", &[("a.txt", "first".into())]).unwrap();
        assert_eq!(pack(&path, "r", &[]).unwrap_err().kind(), io::ErrorKind::AlreadyExists);
        assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, 0o600);
        let mut archive = tar::Archive::new(flate2::read::GzDecoder::new(File::open(path).unwrap()));
        assert_eq!(io::read_to_string(archive.entries().unwrap().next().unwrap().unwrap()).unwrap(), "first");
    }
}
