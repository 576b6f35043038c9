//! The site's files at a remote: the parameters, the settings and the CA, encrypted as one.

use std::io;
use std::path::Path;

use jiff::Timestamp;

use crate::config::backup::Remote;
use crate::deadline::Deadline;
use crate::engine::failure::Failure;
use crate::engine::payload::{Payload, Provisioning};
use crate::files::{self, failed_to};
use crate::format::{FILE_TIME, file_second, timestamp};
use crate::input::BadFile;
use crate::input::document::MAX_BYTES;
use crate::log;
use crate::sys::certs::Bundle;
use crate::sys::certs::authority::{Authority, CURRENT, NEXT};
use crate::sys::rclone;
use crate::sys::recovery_key::{Key, Problem, Recipient};

const FOLDER: &str = "site";
const ENDING: &str = ".json.p7m";
/// How many of a node's versions stay at the remote.
const KEPT: usize = 10;

/// Fills a payload that has this node's parameters. `None` on OpenShift, whose installer makes a site.
pub fn gather(mut payload: Payload) -> Result<Option<Payload>, Failure> {
    let params = payload.params();
    let Some(files) = &params.plain else { return Ok(None) };
    payload.provisioning = Some(Provisioning::of_this_node(&params)?);
    let payload = payload.with_bundle(&Bundle::read(&files.ca)?);
    Ok(Some(match Authority::read(CURRENT)? {
        Some(current) => payload.with_authorities(&current, Authority::read(NEXT)?.as_ref())?,
        None => payload,
    }))
}

/// It changes when the files or the key do. Encryption gives other bytes each time, so a name has this instead.
pub fn digest(site: &Payload, recipient: &Recipient) -> String {
    format!("{:.12}", crate::digest::digest(&[site.encode(), recipient.to_string()]))
}

/// The names of the files, the oldest first.
fn list(remote: &Remote, deadline: Deadline) -> Result<Vec<String>, Failure> {
    let names = rclone::list(&remote.folder(FOLDER), deadline)?.into_keys();
    Ok(names.filter(|name| name.starts_with("site_") && name.ends_with(ENDING)).collect())
}

/// The time for a new file's name. A rebuild takes the last name, so it must sort after all others, also within one
/// second or by a slow clock.
fn time_after(names: &[String], now: i64) -> String {
    let later = names.iter().filter_map(|name| Some(file_second(name.split('_').nth(1)?)? + 1));
    timestamp(later.fold(now, i64::max)).strftime(FILE_TIME).to_string()
}

/// Sends the files, unless this node's newest at the remote are the same. Says whether it has.
pub fn send(site: &Payload, recipient: &Recipient, to: &Remote, deadline: Deadline) -> Result<bool, Failure> {
    let (own, digest, folder) = (format!("_{}{ENDING}", site.node), digest(site, recipient), to.folder(FOLDER));
    let mut earlier = list(to, deadline)?;
    let time = time_after(&earlier, Timestamp::now().as_second());
    earlier.retain(|name| name.ends_with(&own));
    if earlier.last().is_some_and(|name| name.ends_with(&format!("_{digest}{own}"))) {
        return Ok(false);
    }
    let name = format!("site_{time}_{digest}{own}");
    let sealed = recipient.encrypt(site.encode().as_bytes())?;
    let drafts = tempfile::tempdir().map_err(failed_to("create a folder in", &std::env::temp_dir()))?;
    files::write(&drafts.path().join(&name), &sealed, 0o600)?;
    rclone::copy(&drafts.path().join(&name), &folder.join(&name), deadline)?;
    rclone::delete(&folder, &earlier[..earlier.len().saturating_sub(KEPT - 1)], deadline).unwrap_or_else(log::debug);
    Ok(true)
}

/// The newest files at a remote, decrypted, and their path. `None` if there are none.
pub fn fetch(from: &Remote, key: &Key, deadline: Deadline) -> Result<Option<(String, Vec<u8>)>, Failure> {
    let Some(name) = list(from, deadline)?.pop() else { return Ok(None) };
    let path = from.folder(FOLDER).join(&name);
    let copies = tempfile::tempdir().map_err(failed_to("create a folder in", &std::env::temp_dir()))?;
    let copy = copies.path().join("site");
    rclone::copy(&path, &copy, deadline)?;
    let missing = || failed_to("find", Path::new(&path))(io::ErrorKind::NotFound.into());
    let sealed = files::read(&copy, 4 * MAX_BYTES)?.ok_or_else(missing)?;
    let plain = key.decrypt(&sealed).map_err(|why| BadFile::<Problem>::new(path.as_ref(), why))?;
    Ok(Some((path, plain)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_new_file_sorts_last_whatever_the_clock_says() {
        let names = ["site_19700101T000100Z_ffffffffffff_b.json.p7m", "site_other.json.p7m"].map(String::from);
        let times = [10, 60, 90].map(|now| time_after(&names, now));
        assert_eq!(times, ["19700101T000101Z", "19700101T000101Z", "19700101T000130Z"]);
    }
}
