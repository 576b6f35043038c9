//! The kinds of value that a parameter takes, and what each accepts.

use std::path::{Component, Path, PathBuf};

use super::nodes::{MapError, NodeMap, is_name};
use crate::input::quote;

pub const MAX_VALUE_BYTES: usize = 16 * 1024;
const TRUE: [&str; 6] = ["1", "true", "yes", "y", "on", "ja"];
const FALSE: [&str; 6] = ["0", "false", "no", "n", "off", "nein"];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Nodes,
    Image,
    ContainerName,
    Flag,
    Integer {
        min: i64,
        max: i64,
    },
    Choice(&'static [&'static str]),
    Path,
    /// A folder that is mounted in the container.
    MountedFolder,
    /// A file whose folder is mounted in the container.
    MountedFile,
    /// A list of paths, separated by commas.
    Paths,
    /// A list of words, separated by white space.
    Words,
    /// A value that nothing reads, so anything goes. The variant holds the OCF type to advertise.
    Unused(&'static str),
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Problem {
    #[error("must be set")]
    Missing,
    #[error("must not be empty")]
    Empty,
    #[error("longer than the limit of {} KiB", MAX_VALUE_BYTES / 1024)]
    TooLong,
    #[error("{} is not {wanted}", quote(found))]
    Not { found: String, wanted: String },
    #[error(transparent)]
    Map(#[from] MapError),
    #[error("must be set when {0} is")]
    NeededBy(&'static str),
    #[error("must be at least 5 times heartbeat_interval ({0} ms)")]
    BelowFiveHeartbeats(u64),
}

impl Kind {
    pub fn ocf_type(self) -> &'static str {
        match self {
            Self::Flag => "boolean",
            Self::Integer { .. } => "integer",
            Self::Unused(advertised) => advertised,
            _ => "string",
        }
    }

    /// Checks a trimmed value that is not empty, and gives it in the one spelling that `Params` reads.
    pub(super) fn clean(self, text: &str) -> Result<String, Problem> {
        let unless = |good: bool, wanted| if good { Ok(text.to_owned()) } else { Err(not(text, wanted)) };
        let among = |words: &[&'static str]| words.iter().copied().find(|word| word.eq_ignore_ascii_case(text));
        match self {
            Self::Unused(_) => Ok(String::new()),
            _ if text.len() > MAX_VALUE_BYTES => Err(Problem::TooLong),
            Self::Nodes => Ok(text.parse::<NodeMap>().map(|_| text.to_owned())?),
            Self::Image => unless(is_image(text), "an image reference"),
            Self::ContainerName => unless(is_name(text), "a container name"),
            Self::Flag => match (among(&TRUE), among(&FALSE)) {
                (None, None) => Err(not(text, "true or false")),
                (yes, _) => Ok(yes.is_some().to_string()),
            },
            Self::Integer { min, max } => match text.parse::<i64>() {
                Ok(number) if (min..=max).contains(&number) => Ok(number.to_string()),
                _ => Err(not(text, &format!("a whole number from {min} to {max}"))),
            },
            Self::Choice(words) => among(words).map(str::to_owned).ok_or_else(|| not(text, &words.join(" or "))),
            Self::Path => clean_path(text),
            Self::MountedFolder => clean_mounted(text, 1),
            Self::MountedFile => clean_mounted(text, 2),
            Self::Paths => {
                let paths = text.split(',').map(str::trim).filter(|path| !path.is_empty());
                Ok(paths.map(clean_path).collect::<Result<Vec<_>, _>>()?.join(","))
            }
            Self::Words => unless(!text.contains('\0'), "a list of words"),
        }
    }
}

/// Whether podman would take `text` for an image, and not for an option.
pub fn is_image(text: &str) -> bool {
    text.starts_with(|first: char| first.is_ascii_alphanumeric() || first == '[')
        && text.bytes().all(|byte| byte.is_ascii_graphic())
}

fn not(found: &str, wanted: &str) -> Problem {
    Problem::Not { found: found.into(), wanted: wanted.into() }
}

fn clean_path(text: &str) -> Result<String, Problem> {
    if !text.starts_with('/') || text.contains(char::is_control) {
        return Err(not(text, "an absolute path"));
    }
    Ok(Path::new(text).components().collect::<PathBuf>().display().to_string())
}

fn clean_mounted(text: &str, least_depth: usize) -> Result<String, Problem> {
    let cleaned = clean_path(text)?;
    let parts: Vec<_> = Path::new(&cleaned).components().skip(1).collect();
    if cleaned.contains(':') || parts.contains(&Component::ParentDir) {
        return Err(not(text, "mountable: it has `:` or `..`"));
    }
    if parts.len() < least_depth {
        return Err(not(text, "mountable: that would mount /"));
    }
    Ok(cleaned)
}
