//! Reads how the pair stands, for every command. Nothing here changes the pair.

pub mod audit;
pub mod backups;
pub mod certificates;
pub mod doctor;
pub mod history;
pub mod inspection;
pub mod instance;
pub mod last_backup;
pub mod look;
pub mod operations;
pub mod report;
pub mod spans;
pub mod trends;
pub mod warnings;
pub mod witness;
