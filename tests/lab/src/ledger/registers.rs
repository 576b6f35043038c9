//! A client that reads, writes, swaps, deletes and leases a few keys, for which it competes with another.

use super::linearizable::{Answer, Call, Request, Value};
use super::{Book, Flaw, Span};
use crate::client::Etcd;
use crate::power::Node;
use crate::shell::{lock, now, pause};
use anyhow::{Context, Result};
use etcd_client::{Compare, CompareOp, DeleteOptions, GetOptions, KeyValue, PutOptions, Txn, TxnOp, TxnOpResponse};
use std::hash::{BuildHasher, RandomState};
use std::sync::atomic::Ordering::Relaxed;

pub const FOLDER: &str = "register/";
const KEYS: usize = 3;
/// Longer than any scenario, so that a lease that is gone was lost.
const LEASE_SECONDS: i64 = 3600;

/// What the clients saw.
#[derive(Default)]
pub struct History {
    pub calls: Vec<Call>,
    /// For each lease that etcd no longer knew, from its grant until then.
    pub lost_leases: Vec<Span>,
}

#[derive(Clone, Copy)]
struct Held {
    id: i64,
    value: Value,
    granted: f64,
}

pub struct Competitor<'a> {
    book: &'a Book,
    last_seen: [Option<Value>; KEYS],
    leases: [Option<Held>; KEYS],
}

impl<'a> Competitor<'a> {
    pub fn new(book: &'a Book) -> Self {
        Self { book, last_seen: [None; KEYS], leases: [None; KEYS] }
    }

    /// Works over one connection until that fails. It begins with reads, so an outage leaves one write in doubt.
    pub fn work(&mut self, node: Node) -> Result<()> {
        let mut etcd = (self.book.dial)(node)?;
        (0..KEYS).try_for_each(|key| self.call(&mut etcd, key, Request::Get))?;
        while self.book.is_open() {
            let value = self.book.next_key.fetch_add(1, Relaxed) as Value;
            let draw = RandomState::new().hash_one(value) as usize;
            let key = draw % KEYS;
            let request = match draw / KEYS % 8 {
                0 => Request::Put(value),
                1 | 2 => Request::Swap { from: self.last_seen[key], to: value },
                3 => Request::Delete,
                4 => self.leases[key].map_or(Request::Lease(value), |held| Request::Revoke(held.value)),
                _ => Request::Get,
            };
            self.call(&mut etcd, key, request)?;
            pause(0.03 * *crate::stack::PACE);
        }
        Ok(())
    }

    fn call(&mut self, etcd: &mut Etcd, key: usize, request: Request) -> Result<()> {
        let from = now();
        if let Request::Lease(value) = request {
            let id = etcd.call(1.0, async |client| client.lease_grant(LEASE_SECONDS, None).await)?.id();
            self.leases[key] = Some(Held { id, value, granted: from });
        }
        let result = self.send(etcd, key, request);
        let (answer, span) = (*result.as_ref().unwrap_or(&Answer::Missing), Span { from, until: now() });
        lock(&self.book.history).calls.push(Call { key, request, answer, span });
        if let Answer::Found(value) = answer {
            self.last_seen[key] = value;
        }
        result.map(drop)
    }

    fn send(&mut self, etcd: &mut Etcd, key: usize, request: Request) -> Result<Answer> {
        let name = format!("{}{FOLDER}{key}", self.book.prefix);
        let lease = self.leases[key].map_or(0, |held| held.id);
        let put = |value: Value| TxnOp::put(&*name, value.to_string(), Some(PutOptions::new().with_prev_key()));
        let found = match request {
            Request::Get => {
                let stale = self.book.has(Flaw::StaleRead).then(|| self.book.highest_revision() - 50);
                let options = stale.filter(|old| *old > 0).map(|old| GetOptions::new().with_revision(old));
                etcd.call(1.0, async |client| client.get(&*name, options).await)?.kvs().first().cloned()
            }
            Request::Put(value) | Request::Lease(value) => {
                let lease = if request == Request::Put(value) { 0 } else { lease };
                let options = PutOptions::new().with_prev_key().with_lease(lease);
                etcd.call(1.0, async |client| client.put(&*name, value.to_string(), Some(options)).await)?
                    .take_prev_key()
            }
            Request::Swap { from, to } => {
                let holds = |old: Value| Compare::value(&*name, CompareOp::Equal, old.to_string());
                let test = from.map_or(Compare::version(&*name, CompareOp::Equal, 0), holds);
                let swap = Txn::new().when([test]).and_then([put(to)]).or_else([TxnOp::get(&*name, None)]);
                match etcd.call(1.0, async |client| client.txn(swap).await)?.op_responses().pop() {
                    Some(TxnOpResponse::Put(mut reply)) => reply.take_prev_key(),
                    Some(TxnOpResponse::Get(reply)) => reply.kvs().first().cloned(),
                    other => anyhow::bail!("a swap was answered with {other:?}"),
                }
            }
            Request::Delete => {
                let options = DeleteOptions::new().with_prev_key();
                etcd.call(1.0, async |client| client.delete(&*name, Some(options)).await)?.prev_kvs().first().cloned()
            }
            Request::Revoke(_) => return self.revoke(etcd, key),
        };
        Ok(Answer::Found(found.as_ref().map(value_of)))
    }

    /// Tried once, so etcd must still know the lease.
    fn revoke(&mut self, etcd: &mut Etcd, key: usize) -> Result<Answer> {
        let held = self.leases[key].take().context("no lease")?;
        let revoked = etcd.call(1.0, async |client| client.lease_revoke(held.id).await);
        if revoked.as_ref().is_err_and(|why| why.to_string().contains("lease not found")) {
            lock(&self.book.history).lost_leases.push(Span { from: held.granted, until: now() });
        }
        revoked.map(|_| Answer::Done)
    }
}

/// Bytes that no client wrote count as a value that no client wrote.
fn value_of(pair: &KeyValue) -> Value {
    pair.value_str().ok().and_then(|text| text.parse().ok()).unwrap_or(Value::MAX)
}
