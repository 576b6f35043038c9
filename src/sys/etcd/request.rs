//! What kind of request an entry of the log holds.

use prost::Message;
use prost::bytes::Bytes;

use super::wal::Entry;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    /// It is about the members, or empty, and means nothing to another cluster.
    Membership,
    /// It may change keys, and then raises the revision by one.
    Write,
    Compaction,
    /// It is about leases, users or alarms.
    Other,
}

/// Those fields of etcd's `InternalRaftRequest` that tell the kinds apart.
#[derive(Message)]
struct Request {
    /// A request of the former API, which is also sent bare and then has its method here.
    #[prost(bytes = "bytes", optional, tag = "2")]
    v2: Option<Bytes>,
    #[prost(bytes = "bytes", optional, tag = "4")]
    put: Option<Bytes>,
    #[prost(bytes = "bytes", optional, tag = "5")]
    delete: Option<Bytes>,
    #[prost(bytes = "bytes", optional, tag = "6")]
    transaction: Option<Bytes>,
    #[prost(bytes = "bytes", optional, tag = "7")]
    compaction: Option<Bytes>,
    #[prost(bytes = "bytes", optional, tag = "9")]
    revoke: Option<Bytes>,
    #[prost(bytes = "bytes", optional, tag = "1300")]
    cluster_version: Option<Bytes>,
    #[prost(bytes = "bytes", optional, tag = "1301")]
    member: Option<Bytes>,
    #[prost(bytes = "bytes", optional, tag = "1302")]
    downgrade: Option<Bytes>,
}

pub fn kind(entry: &Entry) -> Kind {
    let is_request = entry.kind == Entry::NORMAL && !entry.data.is_empty();
    let Some(it) = Request::decode(entry.data.clone()).ok().filter(|_| is_request) else { return Kind::Membership };
    let any = |fields: [&Option<Bytes>; 4]| fields.iter().any(|field| field.is_some());
    match it.compaction {
        _ if any([&it.v2, &it.cluster_version, &it.member, &it.downgrade]) => Kind::Membership,
        _ if any([&it.put, &it.delete, &it.transaction, &it.revoke]) => Kind::Write,
        Some(_) => Kind::Compaction,
        None => Kind::Other,
    }
}
