//! The commands that mend a setting.

/// A command line in which each word stays one word.
pub fn command<'a>(words: impl IntoIterator<Item = &'a str>) -> String {
    shlex::try_join(words).unwrap_or_default()
}
