//! Reads how the pair stands, for every command. Nothing here changes anything.

pub mod audit;
pub mod instance;
pub mod look;
pub mod warnings;
