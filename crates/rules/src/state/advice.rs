//! The next command for an operator, and what it is for.

use std::fmt::Display;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Advice {
    /// What to know, or do by hand, before the command.
    pub hint: Option<String>,
    pub command: String,
    /// The node to run the command on, if not this one.
    pub node: Option<String>,
    /// The command only shows something. Such advice never travels to the peer, and is never a `Next` line.
    #[serde(skip)]
    pub only_shows: bool,
}

impl Advice {
    /// Advice to run a command that changes the state. `tests/advice.rs` lists them all.
    pub fn run(command: impl Into<String>) -> Advice {
        Advice { hint: None, command: command.into(), node: None, only_shows: false }
    }

    /// Advice on where to look, if a state passes by itself or another command knows its cure.
    pub fn see(command: impl Into<String>) -> Advice {
        Advice { only_shows: true, ..Advice::run(command) }
    }

    pub fn status() -> Advice {
        Advice::see("podman-etcd status")
    }

    /// The advice for a fault that only a person can mend, as `repair` says.
    pub fn retry(repair: impl Display) -> Advice {
        Advice::run("pcs resource cleanup").after(format!("{repair} Then have Pacemaker try again:"))
    }

    pub fn restart_pacemaker() -> Advice {
        Advice::run("systemctl restart pacemaker").after("Only if that lasts, as this stops the node's resources:")
    }

    pub fn open_ports() -> Advice {
        Advice::run("firewall-cmd --add-port=2379-2380/tcp && firewall-cmd --permanent --add-port=2379-2380/tcp")
            .after("Let etcd's two ports through, on both nodes.")
    }

    pub fn after(self, hint: impl Into<String>) -> Advice {
        Advice { hint: Some(hint.into()), ..self }
    }

    pub fn on(self, node: &str) -> Advice {
        Advice { node: Some(node.into()), ..self }
    }

    /// This advice as it is shown on `here`, where that node need not be named.
    pub fn seen_from(self, here: &str) -> Advice {
        Advice { node: self.node.filter(|node| node != here), ..self }
    }

    /// The command, with its node in a comment.
    pub fn line(&self) -> String {
        self.node.as_ref().map_or(self.command.clone(), |node| format!("{} # on {node}", self.command))
    }

    pub fn cures(self, why: impl Display) -> Problem {
        Problem { why: why.to_string(), cure: self }
    }
}

/// Something that is wrong, and its cure. One that passes by itself has only a place to look.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Problem {
    pub why: String,
    pub cure: Advice,
}

/// Quotes `text` as one word of a shell command. The only text that cannot be quoted holds a NUL, which no name or path
/// does.
pub fn word(text: impl Display) -> String {
    shlex::try_quote(&text.to_string()).unwrap_or_default().into()
}
