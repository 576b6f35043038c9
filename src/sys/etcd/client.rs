//! One blocking connection to one member. Every call has a deadline: etcd without quorum accepts and never answers.

use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use etcd_client::{AlarmAction, AlarmOptions, AlarmType, CompactionOptions};
use etcd_client::{Channel, Client, GetOptions, MemberAddOptions, StatusResponse};
use hyper_util::rt::TokioIo;
use openssl::x509::X509;
use tokio::runtime::{Builder, Runtime};
use tokio::time::timeout;
use tonic::transport::Endpoint;

use super::tls::{self, Credentials, DialError};
use crate::deadline::{Deadline, millis};
use rules::state::alarm::{Alarm, Kind};
use rules::state::log::MemberId;

const DENIALS: [&str; 3] = ["permission denied", "user name is empty", "user name not found"];

#[derive(Debug, thiserror::Error)]
pub enum EtcdError {
    #[error("cannot reach etcd at {0}: {1}")]
    Dial(SocketAddr, DialError),
    #[error("etcd did not answer {0} in time")]
    TimedOut(&'static str),
    #[error("etcd refused {0}: {1}")]
    Refused(&'static str, String),
}

impl EtcdError {
    /// Whether etcd's refusal holds these words. etcd tells its errors apart by their text alone.
    pub fn says(&self, words: &str) -> bool {
        matches!(self, EtcdError::Refused(_, message) if message.contains(words))
    }

    /// Whether etcd's own authentication is on, and this node's user may not do that.
    pub fn is_denial(&self) -> bool {
        DENIALS.iter().any(|words| self.says(words))
    }
}

pub struct Connection {
    client: Client,
    runtime: Runtime,
}

pub(super) fn runtime() -> io::Result<Runtime> {
    Builder::new_current_thread().enable_all().build()
}

/// Completes a handshake and returns the certificates that the port shows, unless it turns this node's down.
pub fn knock(credentials: &Credentials, address: SocketAddr, deadline: Deadline) -> Result<Vec<X509>, DialError> {
    runtime()?.block_on(async {
        let mut stream =
            timeout(deadline.left(), credentials.dial(address)).await.map_err(|_| DialError::TimedOut)??;
        match timeout(millis(100), credentials.verdict(&mut stream, address)).await {
            Ok(Err(refusal @ DialError::Untrusted(_))) => Err(refusal),
            _ => Ok(tls::presented_chain(&stream)),
        }
    })
}

impl Connection {
    pub fn open(credentials: &Credentials, address: SocketAddr, deadline: Deadline) -> Result<Connection, EtcdError> {
        let other = |error: &dyn ToString| DialError::Other(error.to_string());
        let connect = async {
            let mut stream = Some(TokioIo::new(credentials.dial(address).await?));
            // The crate's own connector would load and trust the system's CAs, and hide why a handshake failed.
            let once = tower::service_fn(move |_| std::future::ready(stream.take().ok_or("the connection was lost")));
            let endpoint = Endpoint::from_shared(format!("http://{address}")).map_err(|error| other(&error))?;
            let channel = endpoint.connect_with_connector(once).await.map_err(|error| other(&error))?;
            Client::from_channel(Channel::Tonic(channel), None).await.map_err(|error| other(&error))
        };
        let open = || {
            let runtime = runtime()?;
            let client = runtime.block_on(async { timeout(deadline.left(), connect).await });
            Ok(Connection { client: client.map_err(|_| DialError::TimedOut)??, runtime })
        };
        open().map_err(|why| EtcdError::Dial(address, why))
    }

    pub(super) fn call<T>(
        &mut self,
        what: &'static str,
        deadline: Deadline,
        request: impl AsyncFnOnce(&mut Client) -> Result<T, etcd_client::Error>,
    ) -> Result<T, EtcdError> {
        match self.runtime.block_on(async { timeout(deadline.left(), request(&mut self.client)).await }) {
            Ok(Ok(reply)) => Ok(reply),
            Ok(Err(etcd_client::Error::GRpcStatus(status))) => Err(EtcdError::Refused(what, status.message().into())),
            Ok(Err(error)) => Err(EtcdError::Refused(what, error.to_string())),
            Err(_) => Err(EtcdError::TimedOut(what)),
        }
    }

    pub fn status(&mut self, deadline: Deadline) -> Result<StatusResponse, EtcdError> {
        self.call("a status request", deadline, async |client| client.status().await)
    }

    /// Succeeds only once this member has applied all that a quorum had committed when it was sent.
    pub fn read_linearizably(&mut self, deadline: Deadline) -> Result<(), EtcdError> {
        let options = Some(GetOptions::new().with_count_only());
        let reply = self.call("a read", deadline, async |client| client.get("health", options).await);
        // With etcd's own authentication on, the permission is checked after the wait for the quorum.
        forgiving(reply, &DENIALS)
    }

    /// Grants and revokes a lease. Alarms and the quota stop that as they do any write, and no key changes.
    pub fn try_write(&mut self, deadline: Deadline) -> Result<(), EtcdError> {
        let reply = self.call("a write", deadline, async |client| {
            let lease = client.lease_grant(1, None).await?.id();
            client.lease_revoke(lease).await
        });
        forgiving(reply, &[&DENIALS[..], &["lease not found"]].concat())
    }

    pub fn count_keys(&mut self, revision: u64, deadline: Deadline) -> Result<u64, EtcdError> {
        let options = Some(GetOptions::new().with_all_keys().with_count_only().with_revision(revision as i64));
        Ok(self.call("a count of keys", deadline, async |client| client.get("", options).await)?.count() as u64)
    }

    /// Hands the database to `take` piece by piece, and last its hash. `patience` is for each piece.
    pub fn snapshot<E: From<EtcdError>>(
        &mut self,
        patience: Duration,
        mut take: impl FnMut(&[u8]) -> Result<(), E>,
    ) -> Result<(), E> {
        let soon = || Deadline::after(patience);
        let mut stream = self.call("a snapshot", soon(), async |client| client.snapshot().await)?;
        while let Some(piece) = self.call("a snapshot", soon(), async |_| stream.message().await)? {
            take(piece.blob())?;
        }
        Ok(())
    }

    /// The members in this member's own view, which needs no quorum.
    pub fn members(&mut self, deadline: Deadline) -> Result<Vec<etcd_client::Member>, EtcdError> {
        Ok(self.call("the member list", deadline, async |client| client.member_list().await)?.members().to_vec())
    }

    pub fn add_learner(&mut self, peer_url: &str, deadline: Deadline) -> Result<(), EtcdError> {
        let options = Some(MemberAddOptions::new().with_is_learner());
        let reply = self.call("a new learner", deadline, async |client| client.member_add([peer_url], options).await);
        forgiving(reply, &["Peer URLs already exists"])
    }

    pub fn remove(&mut self, member: MemberId, deadline: Deadline) -> Result<(), EtcdError> {
        let reply = self.call("a removal", deadline, async |client| client.member_remove(member.0).await);
        forgiving(reply, &["member not found"])
    }

    pub fn promote(&mut self, member: MemberId, deadline: Deadline) -> Result<(), EtcdError> {
        match self.call("a promotion", deadline, async |client| client.member_promote(member.0).await) {
            // The text for a learner that lags begins with the text for one that already votes.
            Err(error) if error.says("in sync with leader") => Err(error),
            reply => forgiving(reply, &["can only promote a learner member"]),
        }
    }

    pub fn readdress(&mut self, member: MemberId, peer_url: String, deadline: Deadline) -> Result<(), EtcdError> {
        self.call("a new peer URL", deadline, async |client| client.member_update(member.0, [peer_url]).await).map(drop)
    }

    /// Whether etcd denies this user a change of members. It asks to promote a member that cannot exist, as etcd checks
    /// the right first, and writes nothing.
    pub fn is_denied_changes(&mut self, deadline: Deadline) -> bool {
        self.promote(MemberId(0), deadline).is_err_and(|error| error.is_denial())
    }

    /// Drops the history before `revision`, and returns once this member has freed its pages.
    pub fn compact(&mut self, revision: u64, deadline: Deadline) -> Result<(), EtcdError> {
        let options = Some(CompactionOptions::new().with_physical());
        let reply = self.call("a compaction", deadline, async |client| client.compact(revision as i64, options).await);
        forgiving(reply, &["has been compacted"])
    }

    /// Defragments this member alone. etcd goes on with that if the caller gives up.
    pub fn defragment(&mut self, deadline: Deadline) -> Result<(), EtcdError> {
        self.call("a defragmentation", deadline, async |client| client.defragment().await).map(drop)
    }

    /// Clears every alarm of one kind, on all members.
    pub fn disarm(&mut self, kind: Kind, deadline: Deadline) -> Result<(), EtcdError> {
        let alarm_type = if kind == Kind::NoSpace { AlarmType::Nospace } else { AlarmType::Corrupt };
        let status = self.status(deadline)?;
        for alarm in status.errors().iter().filter_map(|text| Alarm::parse(text)).filter(|it| it.kind == kind) {
            let mut options = AlarmOptions::new();
            options.with_member(alarm.member.map_or(0, |member| member.0));
            self.call("to clear an alarm", deadline, async |client| {
                client.alarm(AlarmAction::Deactivate, alarm_type, Some(options)).await
            })?;
        }
        Ok(())
    }

    /// Hands leadership to another member. Only the leader takes this call.
    pub fn move_leader(&mut self, to: MemberId, deadline: Deadline) -> Result<(), EtcdError> {
        let reply = self.call("a change of leader", deadline, async |client| client.move_leader(to.0).await);
        forgiving(reply, &["not leader"])
    }
}

/// Takes the errors that mean "already done" for success, so that a call is safe to repeat.
fn forgiving<T>(reply: Result<T, EtcdError>, harmless: &[&str]) -> Result<(), EtcdError> {
    match reply {
        Err(error) if !harmless.iter().any(|words| error.says(words)) => Err(error),
        _ => Ok(()),
    }
}
