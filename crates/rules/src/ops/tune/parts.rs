//! Whose turn it is in `tune`. Each node edits its own files, and what the peer finds there can give this node more to do.

use serde::{Deserialize, Serialize};

use crate::ops::next::{self, Journal, Next};
use crate::state::advice::Advice;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Part {
    Own,
    Peers,
    OwnAgain,
}

impl next::Step for Part {
    fn stage(&self) -> (u64, String) {
        match self {
            Part::Own => (10, "changing this node".into()),
            Part::Peers => (50, "changing the other node".into()),
            Part::OwnAgain => (80, "changing this node again".into()),
        }
    }
}

pub struct Sight<'a> {
    pub here: &'a str,
    pub peer: &'a str,
    /// The peer's part is to be run over ssh.
    pub has_errand: bool,
    /// Why that has failed, if it has.
    pub peer_failure: Option<&'a str>,
    /// The nodes that the record of a profile waits for, if it shows an unfinished run.
    pub awaited: Option<&'a [String]>,
    /// The same command, on the peer.
    pub there: Advice,
}

/// `None` once no node has more to do.
pub fn next(journal: &Journal<(), Part>, sight: Sight) -> Option<Next<Part>> {
    let Sight { here, peer, has_errand, peer_failure, awaited, there } = sight;
    if let Some(part) = journal.first_due([Part::Own].into_iter().chain(has_errand.then_some(Part::Peers))) {
        return Some(part);
    }
    let is_again = journal.has_done(&Part::OwnAgain);
    match (awaited, peer_failure) {
        (Some(_), _) if !has_errand => {
            let why = format!("only this node's part is done, and {peer} has yet to do its own");
            Some(Next::stop(why, there.after("Restart neither node until both have done their part.")))
        }
        (Some(_), _) if is_again => Some(Next::stop(format!("{peer} has more to do"), there)),
        (Some(nodes), failure) if failure.is_none() || nodes == [here] => Some(Next::Do(Part::OwnAgain)),
        (_, Some(why)) if !is_again => Some(Next::stop(why, there)),
        _ => None,
    }
}
