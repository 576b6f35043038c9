//! One run of the agent on one node: its settings, its files and its deadline.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::path::PathBuf;

use rules::state::notes::Notes;

use crate::config::manifest::Manifest;
use crate::config::params::{CLIENT_PORT, Node, NodeMap, Params, REPLAY_PORT, is_name};
use crate::deadline::{Deadline, secs};
use crate::engine::failure::Failure;
use crate::sys::certs::{Bundle, Leaf, TlsFiles};
use crate::sys::etcd::client::Connection;
use crate::sys::etcd::settings::Settings;
use crate::sys::etcd::setup::Setup;
use crate::sys::etcd::tls::Credentials;
use crate::sys::host::process::Process;
use crate::sys::podman::Container;
use crate::sys::store::Store;
use crate::sys::store::memo::Memo;
use crate::sys::{host, pacemaker};

pub const DEFAULT_RUN_ROOT: &str = "/run/resource-agents";

pub struct Agent {
    pub params: Params,
    pub resource: String,
    /// This node. It has the loopback address if the map lacks this node, as it may at a stop or a probe.
    pub node: Node,
    pub peer: Option<Node>,
    pub promotable: bool,
    pub store: Store,
    pub memo: Memo,
    pub deadline: Deadline,
    /// The next change of attributes also brings `revision` up to date.
    pub revision_is_due: bool,
    /// The peer's fencing, join, probe, start or first monitor is due, but cannot begin before this action ends.
    pub peer_is_held_up: bool,
    pub static_pod_gone: bool,
    /// This node's etcd was launched to replay its log.
    pub replays: bool,
    /// The container, as it was seen to have ended. That holds while `config.yaml` is away, and asking podman again is
    /// slow.
    pub halted: Option<Container>,
    /// The peer's notes, from the last look at its report.
    pub peer_notes: Option<Notes>,
}

impl Agent {
    /// Makes the agent for one run. `name` is this node's name in Pacemaker, if the caller knows it.
    pub fn new(params: Params, resource: &str, name: Option<String>, run_root: PathBuf, deadline: Deadline) -> Agent {
        let map = &params.node_ip_map;
        let name = name.unwrap_or_else(|| find_own_name(map, deadline));
        let store = Store::new(&params, &run_root);
        Agent {
            resource: resource.into(),
            peer: map.peer_of(&name).cloned(),
            node: map.get(&name).cloned().unwrap_or(Node { name, ip: IpAddr::V4(Ipv4Addr::LOCALHOST) }),
            promotable: false,
            memo: Memo::default(),
            store,
            params,
            deadline,
            revision_is_due: false,
            peer_is_held_up: false,
            static_pod_gone: false,
            replays: false,
            halted: None,
            peer_notes: None,
        }
    }

    pub fn is_in_map(&self) -> bool {
        self.params.node_ip_map.get(&self.node.name).is_some()
    }

    /// Runs `work` on the stored memo while no other run can, and stores what it changed.
    pub fn exclusively<T>(&mut self, work: impl FnOnce(&mut Agent) -> T) -> Result<T, Failure> {
        let _lock = self.store.lock(self.deadline)?;
        self.memo = self.store.memo();
        let result = work(self);
        self.store.save_memo(&self.memo)?;
        Ok(result)
    }

    /// The argument by which etcd's process can be told from any other.
    pub fn config_argument(&self) -> String {
        format!("--config-file={}", self.store.config.display())
    }

    /// The setup for a new container, and the manifest behind it if there is one.
    pub fn current_setup(&self) -> Result<(Setup, Option<Manifest>), Failure> {
        let manifest = if self.params.plain.is_some() { None } else { Manifest::read(&self.params.pod_manifest)? };
        let mut setup = Setup::new(&self.params, &self.node, manifest.as_ref())?;
        setup.settings = self.params.settings_file.as_deref().map(Settings::read).transpose()?.unwrap_or_default();
        Ok((setup, manifest))
    }

    /// The setup that the container was made with: a changed manifest or file of settings applies only from the next
    /// start.
    pub fn container_setup(&self) -> Result<Setup, Failure> {
        let copy = Manifest::read(&self.store.working_copy).ok().flatten();
        match Setup::new(&self.params, &self.node, copy.as_ref()) {
            Ok(mut setup) => {
                let applied = |path: &PathBuf| self.store.settings().or_else(|| Settings::read(path).ok());
                setup.settings = self.params.settings_file.as_ref().and_then(applied).unwrap_or_default();
                Ok(setup)
            }
            Err(_) => Ok(self.current_setup()?.0),
        }
    }

    pub fn client_files(&self) -> TlsFiles {
        self.container_setup().map_or_else(|_| Setup::default_client(&self.params, &self.node), |setup| setup.client)
    }

    pub fn loaded_bundle(&self) -> Option<Bundle> {
        Bundle::read(&self.store.loaded_bundle()).ok()
    }

    /// The credentials to dial etcd with. They trust what etcd loaded as well as what is on disk, so that a bad new
    /// bundle does not blind the agent.
    pub fn credentials(&self) -> Result<Credentials, Failure> {
        let files = self.client_files();
        let bundles = match (self.loaded_bundle(), Bundle::read(&files.ca)) {
            (None, Err(error)) => return Err(error.into()),
            (loaded, on_disk) => [loaded, on_disk.ok()],
        };
        let leaf = Leaf::read(&files)?;
        Ok(Credentials::new(files, &leaf, bundles.iter().flatten())?)
    }

    pub fn client_address(&self, node: &Node) -> SocketAddr {
        SocketAddr::new(node.ip, if self.replays && *node == self.node { REPLAY_PORT } else { CLIENT_PORT })
    }

    pub fn connect(&self, node: &Node) -> Result<Connection, Failure> {
        Ok(Connection::open(&self.credentials()?, self.client_address(node), self.deadline.within(secs(3)))?)
    }

    pub fn peer(&self) -> Result<&Node, Failure> {
        self.peer.as_ref().ok_or(Failure::NoPeer)
    }
}

fn find_own_name(map: &NodeMap, deadline: Deadline) -> String {
    let from_pacemaker = || pacemaker::node_name(deadline.within(secs(2))).ok().filter(|name| is_name(name));
    let host_name = nix::unistd::gethostname().unwrap_or_default().to_string_lossy().into_owned();
    let from_host = || {
        let nodes = || map.nodes().iter();
        let named =
            nodes().find(|node| node.name == host_name || Some(node.name.as_str()) == host_name.split('.').next());
        named.or_else(|| nodes().find(|node| host::has_address(node.ip))).map(|node| node.name.clone())
    };
    // Without a controller, crm_node is slow to give up.
    match Process::controller() {
        Some(_) => from_pacemaker().or_else(from_host),
        None => from_host().or_else(from_pacemaker),
    }
    .unwrap_or(host_name)
}
