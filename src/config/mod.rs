//! What the administrator has set: the resource's parameters, the manifest and the settings for backups.

pub mod backup;
pub mod manifest;
pub mod params;
pub mod time;
pub mod witness;
