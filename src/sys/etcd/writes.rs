//! Reads and writes users' keys, for a restore of some keys into a cluster that serves.

use etcd_client::{Compare, CompareOp, GetOptions, KeyValue, PutOptions, Txn, TxnOp};
use tokio::task::JoinSet;

use super::client::{Connection, EtcdError};
use crate::deadline::Deadline;

const PAGE: i64 = 100;

/// A put that takes effect only if nobody has changed the key since it was read.
pub struct Put {
    pub key: Vec<u8>,
    pub value: Vec<u8>,
    pub lease: i64,
    /// The revision of the key's last change, or 0 if it did not exist.
    pub seen: i64,
}

impl Connection {
    /// Hands over each key from `first` to `last`, both included.
    pub fn range(
        &mut self,
        first: &[u8],
        last: &[u8],
        deadline: Deadline,
        mut take: impl FnMut(&KeyValue),
    ) -> Result<(), EtcdError> {
        let mut from = Some(first.to_vec());
        while let Some(key) = from {
            let options = Some(GetOptions::new().with_range([last, &[0]].concat()).with_limit(PAGE));
            let page = self.call("a read", deadline, async |client| {
                client.kv_client().max_decoding_message_size(usize::MAX).get(key, options).await
            })?;
            page.kvs().iter().for_each(&mut take);
            from = page.kvs().last().filter(|_| page.more()).map(|it| [it.key(), &[0]].concat());
        }
        Ok(())
    }

    pub fn has_lease(&mut self, lease: i64, deadline: Deadline) -> Result<bool, EtcdError> {
        Ok(self.call("a lease's time", deadline, async |client| client.lease_time_to_live(lease, None).await)?.ttl()
            >= 0)
    }

    /// Sends the puts side by side, and counts those that took effect. One whose lease has just ended does not.
    pub fn put_all(&mut self, puts: Vec<Put>, deadline: Deadline) -> Result<usize, EtcdError> {
        self.call("a write", deadline, async |client| {
            let tasks = JoinSet::from_iter(puts.into_iter().map(|Put { key, value, lease, seen }| {
                let (unchanged, mut keys) =
                    (Compare::mod_revision(key.clone(), CompareOp::Equal, seen), client.kv_client());
                let put = TxnOp::put(key, value, Some(PutOptions::new().with_lease(lease)));
                async move { keys.txn(Txn::new().when([unchanged]).and_then([put])).await }
            }));
            let counts = tasks.join_all().await.into_iter().map(|reply| match reply {
                Err(etcd_client::Error::GRpcStatus(status)) if status.message().contains("lease not found") => Ok(0),
                reply => reply.map(|it| usize::from(it.succeeded())),
            });
            counts.sum()
        })
    }
}
