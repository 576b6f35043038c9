//! `peer`: what a command on the other node has done here, over ssh.

mod trials;

use std::io::Read;

use rules::ops::refuse;
use rules::state::notes::Trial;
pub use trials::{Trials, ends_before, try_here};

use super::courier;
use super::options::Target;
use super::output::say;
use crate::deadline::{Deadline, secs};
use crate::engine::payload::Payload;
use crate::engine::review;
use crate::error::{Error, Outcome};
use crate::files::failed_to;
use crate::input::document::MAX_BYTES;
use crate::pair::instance::{Instance, must_be_root};

/// The caller has a deadline of its own. This one ends a pull that has outlived it.
const LONGEST: u64 = 3600;

#[derive(clap::Subcommand)]
pub enum Peer {
    /// Put the files on standard input in place
    Unpack,
    /// Carry out a request for a trial, and print the answer as JSON
    Check {
        request: String,
        #[command(flatten)]
        target: Target,
    },
    /// Pull an image, try it, and print its version of etcd, as the last release asks
    Try {
        image: String,
        #[command(flatten)]
        target: Target,
    },
}

impl Peer {
    /// Without a `Next` line, as the caller shows only the last line of an error.
    pub fn run(self) -> Outcome {
        self.attempt().map_err(|error| Error::Unfinished(error.to_string(), None))
    }

    fn attempt(self) -> Outcome {
        must_be_root()?;
        let deadline = Deadline::after(secs(LONGEST));
        match self {
            Peer::Unpack => {
                let (mut input, mut bytes) = (std::io::stdin().take(MAX_BYTES as u64 + 1), Vec::new());
                input.read_to_end(&mut bytes).map_err(failed_to("read", "standard input".as_ref()))?;
                let payload = Payload::decode(&bytes).or_else(|why| refuse::<_, Error>(why.to_string(), None))?;
                courier::check(&payload)?;
                payload.unpack(deadline)?;
            }
            Peer::Check { request, target } => {
                let mut agent = Instance::find_for_change(&target)?.agent(deadline);
                say(serde_json::json!(review::answer(&mut agent, &Trial::requested_by(&request))));
            }
            Peer::Try { image, target } => {
                let next = try_here(&Instance::find_for_change(&target)?, &Trial::Image(image), deadline)?;
                next.version.iter().for_each(|version| _ = say(version));
            }
        }
        Ok(0)
    }
}
