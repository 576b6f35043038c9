//! `peer`: the parts of a command on the other node that are done here, over ssh. That command holds the pair's lock.

use std::fs::File;
use std::io::Read;

use rules::ops::refuse;
use rules::state::notes::Trial;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{receive, try_here};
use crate::config::witness::Setting;
use crate::deadline::{Deadline, secs};
use crate::engine::payload::Payload;
use crate::engine::{review, units};
use crate::error::Error;
use crate::files::failed_to;
use crate::input::document::MAX_BYTES;
use crate::ops::setup::undo::{self, Removal};
use crate::ops::{tune, witness};
use crate::pair::instance::{Instance, Target};
use crate::sys::host::command_lock;
use crate::sys::store::versioned;

/// The caller has a deadline of its own. This one ends a pull that has outlived it.
const LONGEST: u64 = 3600;

#[derive(Serialize, Deserialize)]
#[serde(tag = "request", rename_all = "snake_case")]
pub enum Request {
    IsLocked,
    /// Makes a trial. Its request may hold a password, and sudo logs arguments.
    Try {
        resource: String,
        trial: String,
    },
    /// Lists the services and timers that `setup` would enable.
    DisabledUnits,
    EnableUnits,
    /// Lists what `setup --undo` would remove.
    Leftovers(Removal),
    Remove(Removal),
    /// Says whether `tune` would turn booting alone on or off.
    ChangesUnit(tune::Wish),
    Tune {
        resource: String,
        wish: tune::Wish,
    },
    TryWitness(Setting),
    /// Gives this node the witness, or takes it away.
    ChangeWitness {
        resource: String,
        setting: Option<Setting>,
    },
}

fn deadline() -> Deadline {
    Deadline::after(secs(LONGEST))
}

fn input() -> Result<Vec<u8>, Error> {
    let (mut input, mut bytes) = (std::io::stdin().take(MAX_BYTES as u64 + 1), Vec::new());
    input.read_to_end(&mut bytes).map_err(failed_to("read", "standard input".as_ref()))?;
    Ok(bytes)
}

/// A part goes on if its command is killed, and must then keep the next command out. A rival that only asks soon goes.
fn hold() -> Result<File, Error> {
    command_lock::take(Deadline::after(secs(30)))?.map_or_else(|| refuse("another command is under way", None), Ok)
}

/// Carries out the request on standard input.
pub fn request() -> Result<Value, Error> {
    let request = versioned::decode(&input()?).or_else(|why| refuse::<_, Error>(format!("the request {why}"), None))?;
    Ok(match request {
        Request::IsLocked => json!(command_lock::is_held()),
        Request::Try { resource, trial } => check(&Target { resource: Some(resource) }, &trial)?,
        Request::DisabledUnits => json!(units::disabled()),
        Request::EnableUnits => json!(hold().and_then(|_held| Ok(units::enable(deadline())?))?),
        Request::Leftovers(removal) => json!(undo::leftovers(&removal)?),
        Request::Remove(removal) => json!(hold().and_then(|_held| undo::clear_node(&removal, deadline()))?),
        Request::ChangesUnit(wish) => json!(wish.unit_change().is_some()),
        Request::TryWitness(setting) => json!(witness::try_here(&setting, "")?),
        Request::ChangeWitness { resource, setting } => {
            let (_held, instance) = (hold()?, Instance::find_for_change(&Target { resource: Some(resource) })?);
            json!(witness::change_here(&instance, setting.as_ref())?)
        }
        Request::Tune { resource, wish } => {
            let (_held, instance) = (hold()?, Instance::find_for_change(&Target { resource: Some(resource) })?);
            json!(wish.do_own_part(&instance, deadline())?)
        }
    })
}

/// Puts the files on standard input in place.
pub fn unpack() -> Result<(), Error> {
    let payload = Payload::decode(&input()?).or_else(|why| refuse::<_, Error>(why.to_string(), None))?;
    let _held = hold()?;
    receive::check(&payload)?;
    Ok(payload.unpack(deadline())?)
}

fn check(target: &Target, request: &str) -> Result<Value, Error> {
    let mut agent = Instance::find_for_change(target)?.agent(deadline());
    Ok(json!(review::answer(&mut agent, &Trial::requested_by(request))))
}

/// Returns the image's version of etcd, as the last release asks for it.
pub fn try_image(target: &Target, image: String) -> Result<String, Error> {
    let next = try_here(&Instance::find_for_change(target)?, &Trial::Image(image), deadline())?;
    Ok(next.version.map(|version| version.to_string()).unwrap_or_default())
}
