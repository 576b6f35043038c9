//! The next command for an operator.

use std::fmt;

use serde::Serialize;

use crate::cli::output::{BOLD, paint};
use crate::log::one_line;

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Advice {
    /// What to know, or do by hand, before the command.
    pub hint: Option<String>,
    pub command: String,
    /// Where to run it, if not on this node.
    pub node: Option<String>,
}

impl Advice {
    pub fn run(command: impl Into<String>) -> Advice {
        Advice { hint: None, command: command.into(), node: None }
    }

    pub fn after(self, hint: impl Into<String>) -> Advice {
        Advice { hint: Some(hint.into()), ..self }
    }

    pub fn on(self, node: &str) -> Advice {
        Advice { node: Some(node.into()), ..self }
    }
}

impl fmt::Display for Advice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.hint.iter().try_for_each(|hint| writeln!(f, "{}", one_line(hint)))?;
        let place = self.node.as_ref().map(|node| format!(", on {}", one_line(node))).unwrap_or_default();
        writeln!(f, "Next{place}: {}", paint(BOLD, &self.command))
    }
}
