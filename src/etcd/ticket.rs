//! A TLS session that etcd has offered to resume. Resuming spares both sides their signatures.

use openssl::ssl::{SslSession, SslSessionRef};

/// Has no `Debug`, since it opens etcd as the node's key does.
#[derive(Clone, PartialEq, Eq)]
pub struct Ticket(Vec<u8>);

impl Ticket {
    pub(super) fn of(session: &SslSessionRef) -> Option<Ticket> {
        session.to_der().ok().map(Ticket)
    }

    pub(super) fn session(&self) -> Option<SslSession> {
        SslSession::from_der(&self.0).ok()
    }

    pub fn from_bytes(bytes: Vec<u8>) -> Ticket {
        Ticket(bytes)
    }

    /// OpenSSL's own encoding, which carries its version.
    pub fn as_bytes(&self) -> &[u8] {
        &self.0
    }
}
