//! What a command asks a node to try before its turn, and what the node answers.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::Tls;
use crate::state::advice::Advice;
use crate::state::version::EtcdVersion;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Trial {
    /// All that its next start would run.
    Launch,
    /// The room for a second copy of its database.
    Room,
    /// Its next start, with this image.
    Image(String),
    /// Its next start, with these parameters changed. They are a JSON object, which the rules do not read.
    Parameters(String),
}

impl Trial {
    /// The value of the attribute that asks for it. The last release writes only the number, and means a launch.
    pub fn request(&self, number: i64) -> String {
        format!("{number}:{self}")
    }

    pub fn requested_by(value: &str) -> Trial {
        match value.split_once(':').map_or("", |(_, trial)| trial) {
            "room" => Trial::Room,
            other if other.starts_with('{') => Trial::Parameters(other.into()),
            other => other.strip_prefix("image=").map_or(Trial::Launch, |image| Trial::Image(image.into())),
        }
    }
}

impl fmt::Display for Trial {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Trial::Launch => f.write_str("launch"),
            Trial::Room => f.write_str("room"),
            Trial::Parameters(changes) => f.write_str(changes),
            Trial::Image(image) => write!(f, "image={image}"),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Answer {
    Passed(Next),
    Failed {
        why: String,
        cure: Option<Advice>,
        /// The time ran out, so asking again may get further.
        timed_out: bool,
    },
}

/// The member that the next start would run, as far as the trial has shown it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Next {
    pub version: Option<EtcdVersion>,
    pub tls: Option<Tls>,
    /// The data holds keys of etcd's former API.
    pub has_v2_data: bool,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_request_names_its_trial_and_a_bare_number_means_a_launch() {
        for trial in [
            Trial::Launch,
            Trial::Room,
            Trial::Parameters(r#"{"oom":"1"}"#.into()),
            Trial::Image("host:5000/etcd:room".into()),
        ] {
            assert_eq!(Trial::requested_by(&trial.request(17)), trial);
        }
        assert_eq!(Trial::requested_by("17"), Trial::Launch);
    }
}
