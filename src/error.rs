//! Why a command did not do its job.

use crate::engine::failure::Failure;
use crate::files::FileError;
use crate::sys::host::program::ProgramError;
use rules::ops::Refusal;
use rules::state::advice::Advice;

/// Also OCF's "unimplemented". Clap's own 2 would make Pacemaker ban the node, and reads as "down" from `status`.
pub const UNKNOWN: u8 = 3;

/// The exit code of a command that ran, or why it could not.
pub type Outcome = Result<u8, Error>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("this command needs root; run it with sudo")]
    NotRoot,
    /// The command cannot find out what it needs to begin.
    #[error("{0}")]
    Unknown(String),
    /// Nothing has been changed.
    #[error("refused: {}", .0.why)]
    Refused(Refusal),
    #[error("{0}")]
    Unfinished(String, Option<Advice>),
    /// A step has found the pair changed, and has done nothing.
    #[error("the pair has changed")]
    LookAgain,
    #[error(transparent)]
    Agent(#[from] Failure),
    #[error(transparent)]
    File(#[from] FileError),
    #[error(transparent)]
    Program(#[from] ProgramError),
}

impl From<Refusal> for Error {
    fn from(refusal: Refusal) -> Error {
        Error::Refused(refusal)
    }
}

impl From<openssl::error::ErrorStack> for Error {
    fn from(error: openssl::error::ErrorStack) -> Error {
        Error::Agent(error.into())
    }
}

impl Error {
    pub fn code(&self) -> u8 {
        match self {
            Error::NotRoot | Error::Unknown(_) => UNKNOWN,
            _ => 1,
        }
    }

    /// The message, without the word that marks a refusal.
    pub fn why(&self) -> String {
        if let Error::Refused(refusal) = self { refusal.why.clone() } else { self.to_string() }
    }

    pub fn advice(&self) -> Option<&Advice> {
        match self {
            Error::Refused(Refusal { next: advice, .. }) | Error::Unfinished(_, advice) => advice.as_ref(),
            _ => None,
        }
    }
}
