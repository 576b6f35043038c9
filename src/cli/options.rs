//! Options that several commands share.

use std::ffi::OsStr;

use clap::builder::TypedValueParser;

use super::output::Format;
use crate::config::backup::Remote;
use crate::config::witness::Place;
use crate::ops::certs::DEFAULT_DAYS;
pub use crate::pair::instance::Target;

#[derive(clap::Args)]
pub struct Layout {
    /// The form of the output
    #[arg(long, value_enum, default_value = "text")]
    pub format: Format,
}

#[derive(clap::Args)]
pub struct Lifetime {
    /// How long the new certificates last
    #[arg(long, default_value_t = DEFAULT_DAYS, value_parser = clap::value_parser!(u32).range(1..=3650))]
    pub days: u32,
}

/// clap's own error would repeat the value, which may hold a secret.
#[derive(Clone)]
pub struct RemoteArgument;

impl TypedValueParser for RemoteArgument {
    type Value = Remote;

    fn parse_ref(&self, _: &clap::Command, flag: Option<&clap::Arg>, value: &OsStr) -> Result<Remote, clap::Error> {
        let flag = flag.and_then(clap::Arg::get_long).unwrap_or_default();
        let refuse = |why| clap::Error::raw(clap::error::ErrorKind::InvalidValue, format!("--{flag} {why}\n"));
        value.to_str().unwrap_or_default().parse().map_err(refuse)
    }
}

/// As [`RemoteArgument`], for the witness's place.
#[derive(Clone)]
pub struct PlaceArgument;

impl TypedValueParser for PlaceArgument {
    type Value = Place;

    fn parse_ref(&self, _: &clap::Command, _: Option<&clap::Arg>, value: &OsStr) -> Result<Place, clap::Error> {
        let refuse =
            |why| clap::Error::raw(clap::error::ErrorKind::InvalidValue, format!("the witness's place {why}\n"));
        value.to_str().unwrap_or_default().parse().map_err(refuse)
    }
}
