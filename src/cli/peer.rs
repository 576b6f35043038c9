//! `peer`: what a command on the other node runs here, over ssh.

use super::options::Target;
use super::output::say;
use crate::error::{Error, Outcome};
use crate::ops::peer::serve;
use crate::pair::instance::must_be_root;

#[derive(clap::Subcommand)]
pub enum Peer {
    /// Put the files on standard input in place
    Unpack,
    /// Carry out the request on standard input, and print the answer as JSON
    Do,
    /// Pull an image, try it, and print its version of etcd, as the last release asks
    Try {
        image: String,
        #[command(flatten)]
        target: Target,
    },
}

impl Peer {
    /// An error has no `Next` line, as the caller shows only the last line.
    pub fn run(self) -> Outcome {
        let answer = must_be_root().and_then(|()| match self {
            Peer::Unpack => serve::unpack().map(|()| String::new()),
            Peer::Do => serve::request().map(|answer| answer.to_string()),
            Peer::Try { image, target } => serve::try_image(&target, image),
        });
        say(answer.map_err(|error| Error::Unfinished(error.to_string(), None))?);
        Ok(0)
    }
}
