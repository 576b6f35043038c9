//! A client that lists, watches from there, and resumes on the other member whenever the watch breaks or falls silent.

use super::streams::{Event, Stream};
use super::{Book, Flaw};
use crate::power::Node;
use crate::shell::{lock, pause};
use anyhow::{Context, Result, ensure};
use etcd_client::{EventType, WatchOptions};
use std::sync::Mutex;

/// A member that has lost its power or its quorum says nothing.
const SILENCE: f64 = 1.0;

pub fn follow(book: &Book, mut node: Node, streams: &Mutex<Vec<Stream>>) {
    while book.is_watched() {
        let _ = resume(book, node, streams);
        node = node.peer();
        pause(0.1 * *crate::stack::PACE);
    }
}

fn resume(book: &Book, node: Node, streams: &Mutex<Vec<Stream>>) -> Result<()> {
    let mut etcd = (book.dial)(node)?;
    if lock(streams).last().is_none_or(|stream| stream.compacted_at.is_some()) {
        let listed = etcd.call(1.0, async |client| client.get(&*book.prefix, None).await)?;
        let after = listed.header().context("a reply without a header")?.revision();
        lock(streams).push(Stream::after(after));
    }
    let mut reached = lock(streams).last().context("the watch was given up")?.reached();
    let skipped = if book.has(Flaw::Gap) { 50 } else { 0 };
    let options = WatchOptions::new().with_prefix().with_start_revision(reached + 1 + skipped);
    let mut watch = etcd.call(1.0, async |client| {
        client.watch_client().max_decoding_message_size(usize::MAX).watch(&*book.prefix, Some(options)).await
    })?;
    while book.is_watched() {
        let reply = etcd.call(SILENCE, async |_| watch.message().await)?.context("the watch ended")?;
        let mut streams = lock(streams);
        let stream = streams.last_mut().filter(|it| it.reached() == reached).context("the watch was given up")?;
        stream.events.extend(reply.events().iter().filter_map(|event| {
            let (pair, is_put) = (event.kv()?, event.event_type() == EventType::Put);
            Some(Event { revision: pair.mod_revision(), key: String::from_utf8_lossy(pair.key()).into(), is_put })
        }));
        reached = stream.reached();
        stream.compacted_at = Some(reply.compact_revision()).filter(|revision| *revision > 0);
        ensure!(stream.compacted_at.is_none() && !reply.canceled(), "the watch was cancelled");
    }
    Ok(())
}
