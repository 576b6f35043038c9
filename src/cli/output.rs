//! What the commands print. Colour reaches only a terminal, and a reader that has gone is no error.

use std::fmt::Display;
use std::io::Write;

use anstyle::{AnsiColor, Style};
use rules::state::advice::Advice;
use serde::Serialize;

use crate::log::one_line;

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    Text,
    Json,
}

pub const BOLD: Style = Style::new().bold();
pub const GOOD: Style = AnsiColor::Green.on_default().bold();
pub const POOR: Style = AnsiColor::Yellow.on_default().bold();
pub const BAD: Style = AnsiColor::Red.on_default().bold();

/// Says whether anyone still reads.
pub fn say(text: impl Display) -> bool {
    writeln!(anstream::stdout(), "{}", text.to_string().trim_end()).is_ok()
}

pub fn json(value: &impl Serialize) -> String {
    serde_json::to_string_pretty(value).expect("the commands' own types are JSON")
}

pub fn show(format: Format, value: &(impl Serialize + Display)) {
    say(if format == Format::Json { json(value) } else { value.to_string() });
}

pub fn paint(style: Style, text: &str) -> String {
    format!("{style}{}{style:#}", one_line(text))
}

pub fn next_line(Advice { hint, command, node, only_shows }: &Advice) -> String {
    let hint = hint.as_ref().map(|hint| one_line(hint) + "\n").unwrap_or_default();
    let place = node.as_ref().map(|node| format!(", on {}", one_line(node))).unwrap_or_default();
    format!("{hint}{}{place}: {}\n", if *only_shows { "See" } else { "Next" }, paint(BOLD, command))
}
