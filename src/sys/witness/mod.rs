//! The witness: a chain of small files in a folder or under an S3 prefix. Nothing of ours runs there.

pub mod chain;
mod folder;
mod s3;
#[cfg(test)]
mod tests;

use std::time::Duration;

use crate::config::witness::{Credentials, Place};
use crate::deadline::Deadline;
use crate::files::{FileError, failed_to};
use crate::sys::host::program::ProgramError;
use crate::sys::store::versioned::FormatError;

#[derive(Debug, thiserror::Error)]
pub enum WitnessError {
    #[error(transparent)]
    File(#[from] FileError),
    #[error(transparent)]
    Program(#[from] ProgramError),
    #[error("the share did not answer within {:.1} s", .0.as_secs_f32())]
    Silent(Duration),
    #[error("the store answered {0} {1}")]
    Refused(u16, String),
    #[error("there are no credentials for the store")]
    NoCredentials,
    #[error("{0} {1}")]
    Format(String, FormatError),
    #[error("record {0} is not there, so the store is empty, rolled back or not mounted")]
    Missing(u32),
    #[error("{0} belongs to another chain, or has another number")]
    Misplaced(String),
    #[error("the peer has created record {0} first")]
    Taken(u32),
    #[error("the store lets a file be created twice, so both nodes could win")]
    NotExclusive,
}

/// A place and the means to use it.
#[derive(Clone, Copy)]
pub struct Objects<'a> {
    pub place: &'a Place,
    pub credentials: Option<&'a Credentials>,
    pub deadline: Deadline,
}

/// Makes the last folder of a path. One above it that is missing points to a share that is not mounted.
pub fn make_folder(path: &std::path::Path) -> Result<(), WitnessError> {
    match std::fs::create_dir(path) {
        Err(error) if error.kind() != std::io::ErrorKind::AlreadyExists => Err(failed_to("create", path)(error).into()),
        _ => Ok(()),
    }
}

enum Request<'a> {
    Get,
    /// Fails to take effect if the name is taken.
    Create(&'a str),
    Put(&'a str),
    Delete,
}

impl Objects<'_> {
    /// The answer is `None` if a file to get is missing, or if one to create is there.
    fn ask(&self, name: &str, request: Request) -> Result<Option<String>, WitnessError> {
        match self.place {
            Place::Folder(path) => folder::ask(path.join(name), request, self.deadline),
            Place::Bucket(path) => s3::ask(
                self.credentials.ok_or(WitnessError::NoCredentials)?,
                &format!("{path}/{name}"),
                request,
                self.deadline,
            ),
        }
    }
}
