//! A witness in a folder, which is never made here: a folder that is missing can mean a share that is not mounted.

use std::fs::File;
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::sync::mpsc;

use super::{Request, WitnessError};
use crate::deadline::Deadline;
use crate::files::{self, FileError, failed_to, folder_of};

const LIMIT: usize = 64 << 10;

type Answer = Result<Option<String>, FileError>;

pub(super) fn ask(path: PathBuf, request: Request, deadline: Deadline) -> Result<Option<String>, WitnessError> {
    let work: Box<dyn FnOnce(&Path) -> Answer + Send> = match request {
        Request::Get => Box::new(get),
        Request::Create(text) => Box::new(with(text, create)),
        Request::Put(text) => Box::new(with(text, put)),
        Request::Delete => Box::new(|path| files::remove(path).map(|_| None)),
    };
    // A call into a share that has gone never returns, so its thread is left behind.
    let ((sender, receiver), allowed) = (mpsc::channel(), deadline.left());
    let spawned = std::thread::Builder::new().spawn(move || sender.send(work(&path)).is_ok());
    spawned.map_err(failed_to("start a thread for", "the witness".as_ref()))?;
    Ok(receiver.recv_timeout(allowed).map_err(|_| WitnessError::Silent(allowed))??)
}

fn with(text: &str, write: fn(&Path, &str) -> Answer) -> impl FnOnce(&Path) -> Answer + Send + use<> {
    let text = text.to_owned();
    move |path| write(path, &text)
}

fn get(path: &Path) -> Answer {
    // Opening the folder makes an NFS client ask the server whether a name that was missing still is.
    File::open(folder_of(path)).map_err(failed_to("open", folder_of(path)))?;
    Ok(files::read(path, LIMIT)?.map(|bytes| String::from_utf8_lossy(&bytes).into()))
}

fn put(path: &Path, text: &str) -> Answer {
    files::write_durably(path, text.as_bytes(), 0o644).map(|()| Some(String::new()))
}

/// The file is whole before it has its name, so no reader finds half a record.
fn create(path: &Path, text: &str) -> Answer {
    let attempt = || {
        let mut staged = tempfile::Builder::new().prefix(".podman-etcd-").tempfile_in(folder_of(path))?;
        staged.write_all(text.as_bytes())?;
        staged.as_file().sync_all()?;
        staged.persist_noclobber(path).map(drop).map_err(|failure| failure.error)
    };
    match attempt() {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(None),
        outcome => {
            outcome.map_err(failed_to("create", path))?;
            files::sync_folder(folder_of(path)).map(|()| Some(String::new()))
        }
    }
}
