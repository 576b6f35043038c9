//! `backup keygen`: makes the key that opens the site's files. Its summary is the public half and nothing else.

use std::io::Write;
use std::path::PathBuf;

use rules::ops::next::{Next, Only};
use rules::ops::{Plan, refuse};

use crate::error::Error;
use crate::files::{self, failed_to, folder_of};
use crate::ops::{Earlier, History, JournalOf, Operation, Proposal, Run, Scope};
use crate::sys::recovery_key::Key;

pub struct Keygen {
    file: PathBuf,
    /// The public half, once the key is made.
    public: String,
}

impl Keygen {
    pub fn new(file: PathBuf) -> Keygen {
        Keygen { file, public: String::new() }
    }
}

impl Operation for Keygen {
    type Goal = ();
    type Step = Only;
    const NAME: &str = "backup keygen";

    fn scope(&self) -> Scope {
        Scope::Files
    }

    fn question(&self) -> Option<String> {
        None
    }

    /// A key that was replaced would take every site's files with it.
    fn plan(&mut self, _: &mut Run, _: Option<&Earlier<Self>>) -> Result<Proposal<()>, Error> {
        let file = self.file.display();
        if self.file.symlink_metadata().is_err() {
            return Ok(Proposal::Begin(Plan::from([("Writes", format!("a new secret key to {file}"))]), ()));
        }
        match Key::read(&self.file) {
            Ok(key) => Ok(Proposal::Nothing(key.recipient()?.to_string())),
            Err(_) => refuse(format!("{file} exists, and is not a recovery key"), None),
        }
    }

    fn next(&mut self, _: &mut Run, journal: &JournalOf<Self>) -> Result<Next<Only>, Error> {
        Ok(journal.first_due([Only {}]).unwrap_or(Next::done(&self.public)))
    }

    fn act(&mut self, _: &mut Run, _: &(), _: &Only) -> Result<(), Error> {
        let key = Key::generate()?;
        let pem = key.to_pem()?;
        self.public = key.recipient()?.to_string();
        let write = || {
            let mut draft = tempfile::NamedTempFile::new_in(folder_of(&self.file))?;
            draft.write_all(&pem)?;
            draft.as_file().sync_all()?;
            draft.persist_noclobber(&self.file).map_err(|failure| failure.error)
        };
        write().map_err(failed_to("write", &self.file))?;
        Ok(files::sync_folder(folder_of(&self.file))?)
    }

    fn history(&self) -> History {
        History::Nothing
    }
}
