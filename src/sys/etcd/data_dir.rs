//! What a data directory holds, judged by its log and its database together.

use std::path::Path;

use super::database::Database;
use super::snapshot;
use super::wal::{self, Examined, WalError};

pub enum Contents {
    Log(Box<Examined>),
    Empty,
    Damaged(String),
}

/// What the data directory holds. An error says that the log could not be reached, and nothing about the data.
pub fn contents(data_dir: &Path) -> Result<Contents, WalError> {
    let database = snapshot::database(data_dir);
    match wal::examine(data_dir) {
        Ok(Some(examined)) => Ok(Contents::Log(Box::new(examined))),
        Ok(None) if database.exists() && !Database::is_unused(&database) => {
            Ok(Contents::Damaged("a database without a log".into()))
        }
        Ok(None) => Ok(Contents::Empty),
        Err(error) if error.is_damage() => Ok(Contents::Damaged(error.to_string())),
        Err(error) => Err(error),
    }
}
