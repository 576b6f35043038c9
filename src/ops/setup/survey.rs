//! What `setup` finds: the nodes, their addresses, and whether they could fence each other.

use std::net::IpAddr;

use rules::ops::refuse;
use rules::ops::setup::{Ground, check};
use rules::state::advice::Advice;

use crate::config::params::Params;
use crate::deadline::Deadline;
use crate::error::Error;
use crate::pair::audit;
use crate::pair::instance::{Resource, SLOW_NODE};
use crate::sys::host::program;
use crate::sys::pacemaker::cib::Cib;
use crate::sys::pacemaker::status::Status;
use crate::sys::pacemaker::{self, edit};

pub struct Survey {
    pub cib: Cib,
    status: Status,
    pub node: String,
    pub resource: Option<Resource>,
}

impl Survey {
    pub fn take(wanted: Option<&str>) -> Result<Survey, Error> {
        let deadline = Deadline::after(SLOW_NODE);
        let ask = || Ok((Cib::query(deadline)?, Status::query(deadline)?, pacemaker::node_name(deadline)?));
        let (cib, status, node) = ask().or_else(|why: program::ProgramError| {
            refuse::<_, Error>(format!("Pacemaker does not answer: {why}"), Advice::run("pcs cluster start"))
        })?;
        Ok(Survey { resource: Resource::among(&cib, wanted)?, cib, status, node })
    }

    pub fn unfinished(&self) -> Option<&str> {
        let id = self.resource.as_ref()?.id.as_str();
        self.cib.meta(id, edit::UNFINISHED).map(|_| id)
    }

    pub fn nodes(&self) -> Vec<String> {
        self.cib.node_names().into_iter().map(String::from).collect()
    }

    pub fn is_openshift(&self) -> bool {
        let has_manifest = || Params::lenient(&|_| None).pod_manifest.exists();
        self.resource.as_ref().map_or_else(has_manifest, |it| !it.values.contains_key("ca_file"))
    }

    pub fn check(&self) -> Result<(), Error> {
        let names = self.cib.node_names();
        let is_online =
            |name| self.status.0.at("nodes/node").iter().any(|it| it.has("name", name) && it.has("online", "true"));

        Ok(check(&Ground {
            is_openshift: self.is_openshift(),

            nodes: names.iter().map(|name| (name.to_string(), is_online(name))).collect(),
            fault: audit::first_fault(&audit::foundation(&self.cib, &self.status, &names, Deadline::after(SLOW_NODE))),
        })?)
    }

    /// From the addresses of corosync's first link.
    pub fn node_ip_map(&self) -> Result<String, Error> {
        let deadline = Deadline::after(SLOW_NODE);
        let listing = pacemaker::ask("corosync-cmapctl", &["nodelist.node"], deadline)?;
        let entry = |name: &str| match resolve(link_of(&listing, name).unwrap_or(name), deadline) {
            Some(ip) => Ok(format!("{name}:{ip}")),
            None => refuse::<_, Error>(
                format!("cannot find the address of {name}"),
                Advice::run("podman-etcd setup --image IMAGE --set 'node_ip_map=NAME:ADDRESS;NAME:ADDRESS'"),
            ),
        };
        Ok(self.cib.node_names().into_iter().map(entry).collect::<Result<Vec<_>, _>>()?.join(";"))
    }
}

fn link_of<'a>(listing: &'a str, name: &str) -> Option<&'a str> {
    let values = || listing.lines().filter_map(|line| line.split_once(" (str) = "));
    let (key, _) = values().find(|(key, value)| key.ends_with(".name") && *value == name)?;
    let link = format!("{}ring0_addr", key.strip_suffix("name")?);
    values().find(|(key, _)| *key == link).map(|(_, value)| value)
}

/// Through a program, as the resolver has no deadline. Debian gives a host's own name a loopback address.
fn resolve(host: &str, deadline: Deadline) -> Option<IpAddr> {
    host.parse().ok().or_else(|| {
        let found = program::run("getent", ["ahosts", "--", host], deadline).ok()?.stdout;
        let mut addresses = found.lines().filter_map(|line| line.split_whitespace().next()?.parse::<IpAddr>().ok());
        addresses.find(|ip| !ip.is_loopback())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_nodes_link_is_found_by_its_whole_name() {
        let listing = "nodelist.node.0.name (str) = n10\nnodelist.node.0.ring0_addr (str) = 192.0.2.10\n\
                       nodelist.node.1.name (str) = n1\nnodelist.node.1.nodeid (u32) = 2\n\
                       nodelist.node.1.ring0_addr (str) = n1.example\n";
        assert_eq!(
            ["n1", "n10", "n"].map(|name| link_of(listing, name)),
            [Some("n1.example"), Some("192.0.2.10"), None]
        );
    }
}
