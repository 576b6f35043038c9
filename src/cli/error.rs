//! Why a command did not do its job.

use super::UNKNOWN;
use crate::failure::Failure;
use crate::files::FileError;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("this command needs root; run it with sudo")]
    NotRoot,
    #[error(transparent)]
    Agent(#[from] Failure),
    #[error(transparent)]
    File(#[from] FileError),
}

impl Error {
    pub fn code(&self) -> u8 {
        match self {
            Error::NotRoot => UNKNOWN,
            _ => 1,
        }
    }
}
