pub mod manifest;
pub mod revision;
