//! `peer`: what a command on the other node has done here, over ssh.

use std::io::Read;

use rules::commands::refuse;

use super::courier;
use super::error::{Error, Outcome};
use super::options::Target;
use super::output::say;
use super::site::{Site, must_be_root};
use super::upgrade::try_image;
use crate::deadline::{Deadline, secs};
use crate::engine::parcel::Parcel;
use crate::files::failed_to;
use crate::input::document::MAX_BYTES;

/// The caller has a deadline of its own. This one ends a pull that has outlived it.
const LONGEST: u64 = 3600;

#[derive(clap::Subcommand)]
pub enum Peer {
    /// Put the files on standard input in place
    Unpack,
    /// Pull an image, try it, and print its version of etcd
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
                let parcel = Parcel::decode(&bytes).or_else(|why| refuse::<_, Error>(why.to_string(), None))?;
                courier::check(&parcel)?;
                parcel.unpack(deadline)?;
            }
            Peer::Try { image, target } => _ = say(try_image(&Site::find_for_change(&target)?, &image, deadline)?),
        }
        Ok(0)
    }
}
