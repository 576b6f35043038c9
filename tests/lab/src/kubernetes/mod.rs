//! An API server under load, and the check of what it acknowledged, caches and tells its watchers.

mod informer;
mod server;

pub use server::ApiServer;

use crate::cluster::{BOTH, Cluster, Node};
use crate::shell::{lock, now, pause};
use anyhow::{Context, Result, ensure};
use etcd_client::GetOptions;
use informer::Informer;
use serde_json::{Value, json};
use std::collections::BTreeMap;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

const CONFIG_MAPS: &str = "/api/v1/namespaces/default/configmaps";
/// The API server stores each of these under an etcd lease.
const EVENTS: &str = "/api/v1/namespaces/default/events";

/// Names, with their resource versions.
type Objects = BTreeMap<String, i64>;

struct Created {
    key: String,
    version: i64,
    at: f64,
}

pub struct ControlPlane<'a> {
    c: &'a Cluster,
    pub server: ApiServer,
    informer: Informer,
    created: Mutex<Vec<Created>>,
}

impl<'a> ControlPlane<'a> {
    pub fn start(c: &'a Cluster) -> Result<Self> {
        Self::trusting(c, &c.bundle()?)
    }

    pub fn trusting(c: &'a Cluster, bundle: &[u8]) -> Result<Self> {
        // The API server compacts etcd's history every five minutes.
        c.ledger().may_be_compacted();
        Ok(Self { c, server: ApiServer::start(c, bundle)?, informer: Informer::default(), created: Mutex::default() })
    }

    /// Runs `fault` while objects are created and watched, and then checks them all. Returns how many are gone, having
    /// been written off. Records `api_outage_s`, `api_errors_s` and `api_agrees_s`.
    pub fn endures(&self, fault: impl FnOnce() -> Result<()>) -> Result<usize> {
        let (writes, watches) = (AtomicBool::new(true), AtomicBool::new(true));
        std::thread::scope(|scope| {
            let began = now();
            let writer = scope.spawn(|| self.write(&writes));
            scope.spawn(|| {
                while watches.load(Relaxed) {
                    let _ = self.informer.advance(&self.server);
                    pause(0.1);
                }
            });
            let played = self.await_calm().and_then(|()| fault()).and_then(|()| self.await_calm());
            writes.store(false, Relaxed);
            let checked = played.and_then(|()| {
                self.record_figures(began, &writer.join().ok().context("the writer panicked")?);
                let ended = now();
                let gone = self.c.eventually("the API server to agree with etcd", || self.agreement())?;
                self.c.figure("api_agrees_s", now() - ended);
                Ok(gone)
            });
            watches.store(false, Relaxed);
            checked
        })
    }

    /// Waits for twenty objects in two seconds or so, which no API server manages that still tries a dead member.
    fn await_calm(&self) -> Result<()> {
        let since = now();
        self.c.until("the API server to take writes without a pause", || {
            let times: Vec<_> = lock(&self.created).iter().map(|it| it.at).filter(|at| *at > since).collect();
            Ok(times.len() > 20 && times.windows(2).rev().take(20).all(|pair| pair[1] - pair[0] < 1.0))
        })
    }

    /// Returns when requests failed.
    fn write(&self, wanted: &AtomicBool) -> Vec<f64> {
        let mut failures = Vec::new();
        for turn in (0..).take_while(|_| wanted.load(Relaxed)) {
            let mut object = json!({"metadata": {"generateName": "lab-"}});
            let (path, kind) = if turn % 3 == 0 { (EVENTS, "events") } else { (CONFIG_MAPS, "configmaps") };
            if path == EVENTS {
                object["involvedObject"] = json!({"namespace": "default"});
            }
            match self.server.create(path, &object).and_then(|reply| entry(&reply)) {
                Ok((name, version)) => {
                    lock(&self.created).push(Created { key: folder_of(kind) + &name, version, at: now() })
                }
                Err(_) => failures.push(now()),
            }
            pause(0.05);
        }
        failures
    }

    fn record_figures(&self, since: f64, failures: &[f64]) {
        let times: Vec<_> = lock(&self.created).iter().map(|it| it.at).filter(|at| *at > since).collect();
        self.c.figure("api_outage_s", times.windows(2).map(|pair| pair[1] - pair[0]).fold(0.0, f64::max));
        self.c.figure("api_errors_s", failures.first().zip(failures.last()).map_or(0.0, |(first, last)| last - first));
        self.c.figure("api_objects", lock(&self.created).len() as f64);
    }

    fn agreement(&self) -> Result<usize> {
        let cached = entries(&self.server.get(&format!("{CONFIG_MAPS}?resourceVersion=0"))?)?;
        ensure!(cached == entries(&self.server.get(CONFIG_MAPS)?)?, "a consistent list differs from the cache");
        ensure!(cached == *lock(&self.informer.objects), "the watcher differs from the cache");
        let serving = BOTH.into_iter().filter(|&node| self.c.serves(node));
        let gone = serving.map(|node| self.agreement_with(node, &cached)).collect::<Result<Vec<_>>>()?;
        gone.into_iter().max().context("no member serves")
    }

    fn agreement_with(&self, node: Node, cached: &Objects) -> Result<usize> {
        let mut etcd = self.c.etcd(node)?;
        let (stored, folder) = (etcd.revisions("/registry/")?, folder_of("configmaps"));
        let maps = stored.iter().filter_map(|(key, revision)| Some((key.strip_prefix(&folder)?.to_owned(), *revision)));
        ensure!(maps.collect::<Objects>() == *cached, "the cache differs from etcd on {}", self.c.name(node));
        let all = Some(GetOptions::new().with_prefix());
        let events = etcd.call(5.0, async |client| client.get(folder_of("events"), all).await)?;
        ensure!(events.count() > 0 && events.kvs().iter().all(|it| it.lease() != 0), "events are not under leases");
        let created = lock(&self.created);
        let gone: Vec<_> = created.iter().filter(|it| stored.get(&it.key) != Some(&it.version)).collect();
        match gone.iter().find(|it| !self.c.ledger().is_written_off(it.at)) {
            Some(lost) => anyhow::bail!("{} was acknowledged, and {} lacks it", lost.key, self.c.name(node)),
            None => Ok(gone.len()),
        }
    }
}

fn folder_of(kind: &str) -> String {
    format!("/registry/{kind}/default/")
}

fn version_of(object: &Value) -> Result<i64> {
    Ok(object["metadata"]["resourceVersion"].as_str().with_context(|| format!("no version in {object}"))?.parse()?)
}

fn entry(object: &Value) -> Result<(String, i64)> {
    Ok((object["metadata"]["name"].as_str().context("no name")?.to_owned(), version_of(object)?))
}

fn entries(list: &Value) -> Result<Objects> {
    list["items"].as_array().context("no list")?.iter().map(entry).collect()
}
