pub mod metadata;
pub mod params;
