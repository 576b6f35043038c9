//! The nodes that `node_ip_map` names.

use std::net::{IpAddr, SocketAddr};
use std::str::FromStr;

use crate::input::quote;

pub const CLIENT_PORT: u16 = 2379;
pub const PEER_PORT: u16 = 2380;
/// The port that takes the place of the client port, while a seed replays its log.
pub const REPLAY_PORT: u16 = 2378;
const MAX_NAME_BYTES: usize = 253;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Node {
    pub name: String,
    pub ip: IpAddr,
}

impl Node {
    pub fn client_url(&self) -> String {
        format!("https://{}", SocketAddr::new(self.ip, CLIENT_PORT))
    }

    pub fn peer_url(&self) -> String {
        format!("https://{}", SocketAddr::new(self.ip, PEER_PORT))
    }

    /// Whether `url` has this node's address and the peer port, however they are spelled.
    pub fn has_peer_url(&self, url: &str) -> bool {
        let address = url.trim().split_once("://").and_then(|(_, rest)| rest.trim_end_matches('/').rsplit_once(':'));
        address.is_some_and(|(host, port)| parse_ip(host) == Some(self.ip) && port.parse() == Ok(PEER_PORT))
    }
}

/// One or two nodes, in the order given. Only the default map has none.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct NodeMap(Vec<Node>);

impl NodeMap {
    pub fn nodes(&self) -> &[Node] {
        &self.0
    }

    pub fn get(&self, name: &str) -> Option<&Node> {
        self.0.iter().find(|node| node.name == name)
    }

    /// The other node. A node that is not in the map has no peer.
    pub fn peer_of(&self, name: &str) -> Option<&Node> {
        self.get(name).and(self.0.iter().find(|node| node.name != name))
    }
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum MapError {
    #[error("names no node; write name:address;name:address")]
    Empty,
    #[error("names {0} nodes, and the most is two")]
    TooMany(usize),
    #[error("{} has no address; write name:address;name:address", quote(.0))]
    NoAddress(String),
    #[error("{} is not a node name", quote(.0))]
    BadName(String),
    #[error("{} is not a node's IP address; write name:address;name:address", quote(.0))]
    BadAddress(String),
    #[error("names {} twice", quote(.0))]
    SameName(String),
    #[error("gives both nodes the address {0}")]
    SameAddress(IpAddr),
}

impl FromStr for NodeMap {
    type Err = MapError;

    fn from_str(text: &str) -> Result<Self, MapError> {
        let entries = text.split(';').map(str::trim).filter(|entry| !entry.is_empty());
        let nodes = entries.map(parse_node).collect::<Result<Vec<_>, _>>()?;
        match nodes.as_slice() {
            [] => Err(MapError::Empty),
            [_, _, _, ..] => Err(MapError::TooMany(nodes.len())),
            // Pacemaker takes names that differ only in case for one node.
            [a, b] if a.name.eq_ignore_ascii_case(&b.name) => Err(MapError::SameName(b.name.clone())),
            [a, b] if a.ip == b.ip => Err(MapError::SameAddress(a.ip)),
            [_] | [_, _] => Ok(Self(nodes)),
        }
    }
}

fn parse_node(entry: &str) -> Result<Node, MapError> {
    let (name, address) = entry.split_once(':').unwrap_or((entry, ""));
    let (name, address) = (name.trim(), address.trim());
    if address.is_empty() {
        return Err(MapError::NoAddress(name.into()));
    }
    if !is_name(name) {
        return Err(MapError::BadName(name.into()));
    }
    let ip = parse_ip(address).filter(|ip| !ip.is_unspecified() && !ip.is_multicast());
    Ok(Node { name: name.into(), ip: ip.ok_or_else(|| MapError::BadAddress(address.into()))? })
}

/// Whether `text` is safe as a name. Names become file names, arguments and parts of `initial-cluster`, which has no
/// quoting.
pub fn is_name(text: &str) -> bool {
    text.len() <= MAX_NAME_BYTES
        && text.starts_with(|first: char| first.is_ascii_alphanumeric())
        && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte))
}

fn parse_ip(text: &str) -> Option<IpAddr> {
    let bare = text.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')).unwrap_or(text);
    bare.trim().parse().ok().map(|ip: IpAddr| ip.to_canonical())
}
