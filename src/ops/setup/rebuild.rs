//! What `setup --from` finds at a remote: the site's files, and its data.

use std::path::{Path, PathBuf};

use openssl::hash::MessageDigest;
use rules::ops::archive::Moment;
use rules::ops::parameters::Values;
use rules::ops::{Lines, refuse};
use rules::state::advice::{Advice, word};

use super::survey::Survey;
use crate::config::backup::{self, Remote};
use crate::engine::archive::site;
use crate::engine::failure::Failure;
use crate::engine::payload::Payload;
use crate::error::Error;
use crate::format::local_time;
use crate::ops::Run;
use crate::ops::restore::{Shelf, Wanted, Way};
use crate::sys::host;
use crate::sys::recovery_key::Key;

/// The remote, and the backup there if `from` names one.
fn split(from: &Remote) -> (Remote, Option<PathBuf>) {
    match from.split() {
        (remote, name) if name.starts_with("backup-") && name.ends_with(".db") => {
            (remote, Some(from.to_string().into()))
        }
        _ => (from.clone(), None),
    }
}

pub fn wanted(from: &Remote) -> Wanted {
    let (remote, file) = split(from);
    Wanted { file, from: Some(remote), moment: Some(Moment::Latest), ..Wanted::default() }
}

/// The site's files, with no `to` in them, and what the plan says of them.
pub fn read_site(run: &mut Run, survey: &Survey, from: &Remote, key: &Path) -> Result<(Payload, Lines), Error> {
    let (remote, key) = (split(from).0, Key::read(key).or_else(|why| refuse::<_, Error>(why.to_string(), None))?);
    let fetched = run.beside(|deadline| site::fetch(&remote, &key, deadline));
    let Some((path, plain)) = fetched.or_else(|why| refuse::<_, Error>(why.to_string(), None))? else {
        let hint = "If the path is right, the site had no `recipient`. Set the pair up with a new CA, and then:";
        let data_only = Advice::run(format!("podman-etcd restore --latest --from {}", word(&remote))).after(hint);
        return refuse(format!("{remote} has none of a site's files"), data_only);
    };
    let mut site = Payload::decode(&plain).or_else(|why| refuse::<_, Error>(format!("{path} {why}"), None))?;
    // The old addresses stay if these are the old nodes, as etcd may have had a network of its own.
    let (map, nodes) = (site.params().node_ip_map, survey.nodes());
    if !(nodes.iter().all(|node| map.get(node).is_some())
        && map.get(&survey.node).is_some_and(|it| host::has_address(it.ip)))
    {
        site.parameters.remove("node_ip_map");
    }
    let provisioning = site.provisioning.get_or_insert_default();
    let without_remote = provisioning.backup_settings.as_deref().map(backup::without_remote).transpose();
    provisioning.backup_settings = Some(
        without_remote
            .or_else(|why| refuse::<_, Error>(format!("the site's backup.yaml {why}"), None))?
            .unwrap_or_default(),
    );
    provisioning.restores = Some(from.clone());
    Ok((site, vec![("Rebuilds", format!("the site from {path}"))]))
}

/// Anybody who has the public key can write a site's files, so the operator sees all that will run or be trusted.
pub fn for_review(payload: &Payload) -> Result<Lines, Error> {
    let shown = |values: &Values| Vec::from_iter(values.iter().map(|(name, value)| format!("{name}={}", word(value))));
    let mut lines = Vec::from_iter(shown(&payload.parameters).into_iter().map(|it| ("Parameter", it)));
    let settings = payload.provisioning.iter().flat_map(|it| it.settings.iter().flat_map(|text| text.lines()));
    lines.extend(
        settings.map(str::trim).filter(|it| !it.is_empty() && !it.starts_with('#')).map(|it| ("Setting", it.into())),
    );
    let contents = payload.contents().or_else(|why| refuse::<_, Error>(format!("the site's CA {why}"), None))?;
    for certificate in contents.bundle.iter().flat_map(|bundle| bundle.certificates()) {
        let digest = certificate.digest(MessageDigest::sha256()).map_err(Failure::from)?;
        let fingerprint = Vec::from_iter(digest.iter().map(|byte| format!("{byte:02X}"))).join(":");
        lines.push(("Trusts", format!("the CA with the SHA-256 fingerprint {fingerprint}")));
    }
    lines
        .push(("Check", "the image, its options and the fingerprint: encryption does not prove who wrote them".into()));
    lines.push(("Leaves off", "`to` and the witness, so that a rehearsal cannot touch the live site's".into()));
    Ok(lines)
}

/// Refuses unless the remote has data to restore.
pub fn data(run: &mut Run, from: &Remote) -> Result<Lines, Error> {
    let (remote, named) = split(from);
    let shelf = Shelf::at(&remote, run.deadline)?;
    let archive = shelf.archive(None, run.deadline)?;
    let (backup, way) = match named.as_ref().map(|name| shelf.proven(name)) {
        Some(Some(backup)) => (backup.clone(), Way::after(archive, &backup.path)),
        Some(None) => return refuse(format!("{from} is no proven backup"), None),
        None => shelf.newest_data(archive, run).or_else(|error| {
            let name_one = Advice::run("podman-etcd setup --from REMOTE:PATH/BACKUP --recovery-key FILE");
            refuse::<_, Error>(error.why(), name_one.after("If there are several, name the one whose data you want:"))
        })?,
    };
    let (name, taken) = (backup.path.display(), local_time(backup.about.taken));
    let mut lines = vec![("Restores", format!("{name}, taken at {taken}, before any client is served"))];
    lines.extend(way.iter().flat_map(|way| way.lines(None, None)).filter(|(label, _)| *label != "Repeats"));
    Ok(lines)
}
