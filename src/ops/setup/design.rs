//! What `setup` gives the two nodes: the parameters, the certificates and etcd's settings.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use rules::ops::{Lines, refuse};
use rules::state::advice::{Advice, word};

use super::survey::Survey;
use crate::config::backup::Remote;
use crate::config::params::{Node, PARAMETERS, Params};
use crate::config::witness::Place;
use crate::deadline::Deadline;
use crate::engine::act::container;
use crate::engine::cure;
use crate::engine::failure::Failure;
use crate::engine::payload::{self, Payload, Provisioning};
use crate::error::Error;
use crate::input::quote;
use crate::ops::certs::keyring::from_folder;
use crate::ops::peer::receive;
use crate::ops::witness;
use crate::pair::instance::DEFAULT_RESOURCE;
use crate::sys::certs::Bundle;
use crate::sys::certs::authority::{Authority, CURRENT, LEAF_DAYS, Validity};
use crate::sys::etcd::settings::{RETENTION, Settings};
use crate::sys::podman::image::Image;
use rules::ops::parameters::Values;

pub const TLS: &str = "/etc/podman-etcd/tls";
pub const SETTINGS_FILE: &str = "/etc/podman-etcd/etcd.yaml";
const SETTINGS_HEAD: &str = "# etcd's own settings. Edit this on both nodes, then run: podman-etcd restart\n\
                             # quota-backend-bytes: 8589934592\n";
const COMPACTION: &str = "auto-compaction-retention: 1h";

#[derive(Default)]
pub struct Wishes {
    pub image: Option<String>,
    /// A folder with the user's certificates, in place of a new CA.
    pub certificates: Option<PathBuf>,
    pub client_compacts: bool,
    /// Other parameters, each as a name, an equals sign and a value.
    pub set: Vec<String>,
    pub witness: Option<Place>,
    /// The file with the witness's credentials.
    pub credentials: Option<PathBuf>,
    /// The remote from which the site is rebuilt, and the file with the key to its files.
    pub from: Option<(Remote, PathBuf)>,
}

impl Wishes {
    pub fn witness(&self) -> Option<witness::Set> {
        Some(witness::Set::new(self.witness.clone()?, self.credentials.clone()))
    }

    /// The parameters that are asked for by name.
    pub fn values(&self) -> Result<Values, Error> {
        let mut values = Values::from_iter(self.image.iter().map(|image| ("image".into(), image.trim().into())));
        for given in &self.set {
            let pair = given.split_once('=').map(|(name, value)| (name.trim(), value.trim()));
            let Some((name, value)) = pair.filter(|(name, _)| PARAMETERS.iter().any(|known| known.name == *name))
            else {
                return refuse(
                    format!("--set {} is not a parameter's name, an equals sign and a value", quote(given)),
                    None,
                );
            };
            values.insert(name.into(), value.into());
        }
        Ok(values)
    }
}

pub struct Design {
    /// This node's, then the peer's.
    pub payloads: [Payload; 2],
}

impl Design {
    /// `site` has the files of a site that is rebuilt.
    pub fn draw(wishes: &Wishes, survey: &Survey, site: Option<&Payload>) -> Result<Design, Error> {
        let values = parameters(wishes, survey, site)?;
        let params = Params::parse(&|name| values.get(name).cloned())
            .or_else(|why| refuse::<_, Error>(why.to_string(), None))?;
        let map = &params.node_ip_map;
        let (Some(own), Some(peer)) = (map.get(&survey.node), map.peer_of(&survey.node)) else {
            return refuse(format!("node_ip_map must name {} and one other node", survey.node), None);
        };
        if let Some(site) = site {
            return Ok(Design {
                payloads: [rebuilt(wishes, site, &values, own)?, rebuilt(wishes, site, &values, peer)?],
            });
        }
        let mut provisioning = Provisioning::of_this_node(&params)?;
        provisioning.settings = Some(settings(&params, provisioning.settings, wishes.client_compacts)?);
        // That of an earlier try, which the peer may have been given.
        let earlier = Authority::read(CURRENT).map_err(Failure::from)?.filter(Authority::is_in_date);
        let authority = earlier.map_or_else(|| Authority::create(None), Ok)?;
        let payload = |node: &Node| {
            let mut payload = Payload::new(&node.name, DEFAULT_RESOURCE, &values);
            payload.provisioning = Some(provisioning.clone());
            if let Some(folder) = &wishes.certificates {
                return from_folder(payload, folder, node);
            }
            let payload = payload.with_bundle(&Bundle::of([authority.certificate().clone()])?);
            Ok(payload
                .with_leaf(&authority.for_node(&node.name, node.ip, Validity::days(LEAF_DAYS))?)?
                .with_authorities(&authority, None)?)
        };
        Ok(Design { payloads: [payload(own)?, payload(peer)?] })
    }

    pub fn plan(&self, wishes: &Wishes) -> Lines {
        let params = self.payloads[0].params();
        let nodes: Vec<_> = params.node_ip_map.nodes().iter().map(|it| format!("{} at {}", it.name, it.ip)).collect();
        let certificates = match &wishes.certificates {
            Some(folder) => format!("yours, from {}", folder.display()),
            None if wishes.from.is_some() => "new ones for the nodes, from the site's CA".into(),
            None => "from a new CA, whose key both nodes keep".into(),
        };
        let (cluster, compacts) = match (&wishes.from, wishes.client_compacts) {
            (Some(_), _) => ("the site's data", "the site's"),
            (None, true) => ("a new, empty cluster", "the client compacts"),
            (None, false) => ("a new, empty cluster", "etcd compacts by itself"),
        };
        vec![
            ("Nodes", nodes.join(", ")),
            ("Runs", format!("{}, with {cluster} in {}", params.image.unwrap_or_default(), params.data_dir.display())),
            ("Certificates", certificates),
            ("Settings", format!("{}; {compacts}", params.settings_file.unwrap_or_default().display())),
            ("Creates", format!("the resource {DEFAULT_RESOURCE}, and lets Pacemaker retry a failed start")),
            ("Takes", "the first backup".into()),
            ("Schedules", "backups, the archive, defragmentation and the metrics file".into()),
            ("Enables", "corosync and Pacemaker at boot, on both nodes".into()),
        ]
    }

    /// Pulls the image, and names its program if it has no entrypoint, as a peer with release 0.1 would not find it.
    pub fn fit_to_image(&mut self, deadline: Deadline) -> Result<(), Error> {
        let params = self.payloads[0].params();
        let name = params.image.clone().unwrap_or_default();
        payload::fetch(&name, &params, deadline).or_else(|why| refuse::<_, Error>(why.to_string(), None))?;
        let image = Image::inspect(&name, deadline)?;
        let program = container::program(&receive::agent_for(&self.payloads[0]), image.as_ref()).join(" ");
        if params.run_cmd.is_empty() && !program.is_empty() {
            self.payloads
                .iter_mut()
                .for_each(|payload| _ = payload.parameters.insert("run_cmd".into(), program.clone()));
        }
        Ok(())
    }
}

/// A node's files for a site that is rebuilt. The clients' certificates go on working, as the CA is the same.
fn rebuilt(wishes: &Wishes, site: &Payload, values: &Values, node: &Node) -> Result<Payload, Error> {
    let mut payload = if wishes.certificates.is_some() { Payload::default() } else { site.clone() };
    (payload.node, payload.resource) = (node.name.clone(), DEFAULT_RESOURCE.into());
    (payload.parameters, payload.provisioning) = (values.clone(), site.provisioning.clone());
    match (&wishes.certificates, site.authority()) {
        (Some(folder), _) => from_folder(payload, folder, node),
        (None, Ok(Some(ca))) => {
            Ok(payload.with_leaf(&ca.for_node(&node.name, node.ip, Validity::days(LEAF_DAYS))?)?)
        }
        (None, Ok(None)) => {
            refuse("the site had certificates of your own CA; give the new nodes' with --certificates", None)
        }
        (None, Err(why)) => refuse(format!("the site's CA {why}"), None),
    }
}

fn parameters(wishes: &Wishes, survey: &Survey, site: Option<&Payload>) -> Result<Values, Error> {
    // One file for a certificate and its key lets a renewal replace both at once.
    let [cert, key] = if wishes.certificates.is_some() { ["node.crt", "node.key"] } else { ["node.pem"; 2] };
    let files = [("ca_file", "ca.crt"), ("cert_file", cert), ("key_file", key)];
    let mut values = BTreeMap::from(files.map(|(name, file)| (name.to_owned(), format!("{TLS}/{file}"))));
    values.extend(
        [("settings_file", SETTINGS_FILE), ("drop_in_dependency", "true")]
            .map(|(name, value)| (name.into(), value.into())),
    );
    if let Some(site) = site {
        values.retain(|name, _| files.iter().any(|(file, _)| file == name));
        values
            .extend(site.parameters.clone().into_iter().filter(|(name, _)| files.iter().all(|(file, _)| file != name)));
    }
    let asked = wishes.values()?;
    // They would be written over.
    if let Some((name, _)) = files.iter().find(|(name, _)| asked.contains_key(*name)) {
        return refuse(format!("setup makes {name} itself; give your own files with --certificates"), None);
    }
    if !asked.contains_key("image") && !values.contains_key("image") {
        return refuse(
            "this pair is not set up yet, and needs an image",
            Advice::run("podman-etcd setup --image IMAGE"),
        );
    }
    values.extend(asked);
    if !values.contains_key("node_ip_map") {
        values.insert("node_ip_map".into(), survey.node_ip_map()?);
    }
    Ok(values)
}

/// Whether a file of settings is still as `setup` wrote it.
pub fn is_unedited(text: &str) -> bool {
    [true, false].into_iter().any(|compacts| fresh_settings(compacts) == text)
}

fn fresh_settings(compacts: bool) -> String {
    if compacts { format!("{SETTINGS_HEAD}{COMPACTION}\n") } else { SETTINGS_HEAD.into() }
}

/// A file that is there already is the user's, and is taken as it is.
fn settings(params: &Params, existing: Option<String>, client_compacts: bool) -> Result<String, Error> {
    let path = params.settings_file.as_deref().unwrap_or(Path::new(SETTINGS_FILE));

    let Some(text) = existing.filter(|text| !is_unedited(text)) else {
        return Ok(fresh_settings(!client_compacts));
    };
    let edit = Advice::run(format!("vi {}", word(path.display())));
    match Settings::read(path) {
        Err(why) => refuse(why.to_string(), edit),
        Ok(settings) if !client_compacts && !settings.values.contains_key(RETENTION) => refuse(
            format!("{} turns no compaction on, so the database would fill up", path.display()),
            edit.after(format!("Give --client-compacts, or add the line `{COMPACTION}`.")),
        ),
        Ok(_) => Ok(text),
    }
}

/// Refuses unless etcd runs from the image with the payload's files.
pub fn try_out(payload: &Payload, deadline: Deadline) -> Result<(), Error> {
    payload.try_out(deadline).or_else(|failure| {
        // Any other cure is for a resource that exists.
        let is_in_file = matches!(&failure, Failure::Settings(error) if error.path.exists());
        refuse(failure.to_string(), is_in_file.then(|| cure::of(&receive::agent_for(payload), &failure).cure))
    })
}
