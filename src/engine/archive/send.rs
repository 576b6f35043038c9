//! Sends this node's pieces off-site. A turn sends only what is new, and the two sides are compared once an hour.

use std::collections::BTreeSet;

use jiff::Timestamp;
use rules::ops::archive::Base;
use rules::ops::archive::upkeep::{complete, is_needed};
use rules::ops::backup::Retention;

use super::cut::now_or_later;
use super::turn::Turn;
use super::{Archive, base, list_remote, proof, site};
use crate::config::backup::Remote;
use crate::engine::backup::off_site;
use crate::engine::failure::Failure;
use crate::engine::payload::Payload;
use crate::log;
use crate::sys::rclone;
use crate::sys::store::archive::{OffSite, Stored, subfolder};

const COMPARE_EVERY: i64 = 3600;
/// A piece may be there before the backup that it follows.
const GRACE: i64 = 24 * 3600;
/// After an outage, each batch that has been sent stays sent when the turn's time is up.
const BATCH: usize = 32;
const LISTING: std::time::Duration = crate::deadline::secs(90);
const MOST_DELETED: usize = 1000;

impl Turn<'_> {
    /// Gives the number of pieces that it has sent. `site` are the site's files, if there are any to send.
    pub fn send(&mut self, to: &Remote, site: Option<&Payload>) -> Result<usize, Failure> {
        let now = Timestamp::now().as_second();
        let fresh =
            || OffSite { to: to.clone(), began: now, complete: None, compared: None, unsent: vec![], site: None };
        let mut state = self.progress.off_site.take().filter(|it| it.to == *to).unwrap_or_else(fresh);
        let sent = self.send_with(&mut state, site, now);
        state.complete = self.complete(&state).or(state.complete.filter(|at| *at <= now_or_later()));
        self.progress.off_site = Some(state);
        self.save().and(sent)
    }

    fn send_with(&mut self, state: &mut OffSite, site: Option<&Payload>, now: i64) -> Result<usize, Failure> {
        let (to, deadline) = (state.to.clone(), self.agent.deadline);
        let sound = || self.archive.pieces.iter().filter(|it| !it.is_damaged);
        let is_due = state.compared.is_none_or(|at| !(0..COMPARE_EVERY).contains(&(now - at)));
        if state.compared.is_none() {
            state.unsent = sound().map(Stored::name).collect();
        }
        let there = match is_due.then(|| list_remote(&to, &self.agent.resource, deadline.within(LISTING))).transpose() {
            Err(error) if state.compared.is_none() => return Err(error),
            // What is new must go all the same.
            listed => listed,
        };
        if let Ok(Some(there)) = &there {
            let has = BTreeSet::from_iter(there.iter().map(|it| (it.name(), it.bytes)));
            state.unsent = sound().filter(|it| !has.contains(&(it.name(), it.bytes))).map(Stored::name).collect();
            (state.compared, state.site) = (Some(now), None);
        }
        let unsent = BTreeSet::from_iter(std::mem::take(&mut state.unsent));
        let due = Vec::from_iter(sound().filter(|it| !unsent.is_empty() && unsent.contains(&it.name())));
        state.unsent = due.iter().map(|it| it.name()).collect();
        for batch in due.chunks(BATCH) {
            // A piece that has rotted here must not take the place of a sound one there.
            let damaged = proof::scrub(batch.iter().copied())?;
            let names = Vec::from_iter(batch.iter().filter(|it| !damaged.contains(it)).map(|it| it.name()));
            rclone::send(&self.folder, &names, &to.folder(&subfolder(&self.agent.resource)), deadline)?;
            state.unsent.drain(..batch.len());
        }
        if let Some((site, recipient)) = site.zip(self.settings.recipient.as_ref()) {
            let digest = site::digest(site, recipient);
            if state.site.as_ref() != Some(&digest) {
                site::send(site, recipient, &to, deadline)?;
                state.site = Some(digest);
            }
        }
        // Keys that may only add files still keep an archive.
        let pruned = there?.map_or(Ok(()), |there| self.prune_remote(&to, &there, now));
        pruned.unwrap_or_else(|error| log::warn(format_args!("expired pieces stay at {to}: {error}")));
        Ok(due.len())
    }

    /// Either node prunes for both, by the backups that are there, so the pieces of a node that is gone go too.
    fn prune_remote(&self, to: &Remote, there: &[Stored], now: i64) -> Result<(), Failure> {
        let old = Vec::from_iter(there.iter().filter(|it| it.about.last.at < now - GRACE));
        if old.is_empty() {
            return Ok(());
        }
        let catalog = off_site::catalog(to, self.agent.deadline)?;
        if let Some(unread) = catalog.unread.into_iter().next() {
            return Err(unread.into());
        }
        // Nobody prunes the backups of a node that is gone, and they must not keep the archive for ever.
        let (own, kept) = (self.settings.retention, Vec::from_iter(catalog.backups.iter().map(|it| it.kept(false))));
        let outlived = Retention { last: 2 * own.last, daily: own.daily + 1 }.expired(&kept, now);
        let there = catalog.backups.iter().enumerate().filter_map(|(at, backup)| {
            base(backup).map(|base| Base { keeps_log: base.keeps_log && !outlived.contains(&at), ..base })
        });
        let bases = Vec::from_iter(there.chain(self.archive.bases.clone()));
        let expired = old.into_iter().filter(|it| !is_needed(&it.about, &bases)).take(MOST_DELETED).map(Stored::name);
        let folder = to.folder(&subfolder(&self.agent.resource));
        Ok(rclone::delete(&folder, &Vec::from_iter(expired), self.agent.deadline)?)
    }

    /// The time up to which what has been sent can restore the cluster that runs now.
    fn complete(&self, state: &OffSite) -> Option<i64> {
        let unsent = BTreeSet::from_iter(&state.unsent);
        let backups = self.archive.backups.iter().filter(|it| it.about.off_site.contains(&state.to)).cloned();
        let pieces = self.archive.pieces.iter().filter(|it| unsent.is_empty() || !unsent.contains(&it.name())).cloned();
        let sent = Archive::of(backups, pieces.collect(), Some(&self.progress));
        complete(&sent.spans, &self.progress.history, now_or_later())
    }
}
