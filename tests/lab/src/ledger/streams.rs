//! Whether a watch was ordered and gapless, and went on across every seed that gave nothing up.

use super::{Ack, LEAST_JUMP, registers};
use std::collections::{HashMap, HashSet};

#[derive(Clone, Debug)]
pub struct Event {
    pub revision: i64,
    pub key: String,
    pub is_put: bool,
}

/// What a watcher saw from one list until etcd told it to list again, over any number of connections.
#[derive(Clone, Debug)]
pub struct Stream {
    /// The revision of the list.
    pub after: i64,
    pub events: Vec<Event>,
    pub compacted_at: Option<i64>,
    /// Where it stood when an older copy went on, and gave the next revisions to other writes.
    pub forks_after: Option<i64>,
}

/// What the streams are held against.
pub struct Truth<'a> {
    pub acks: &'a [Ack],
    /// Each member's keys at the end, with their revisions.
    pub members: &'a [HashMap<String, i64>],
    /// Something besides a raised revision compacts the history.
    pub may_be_compacted: bool,
}

impl Stream {
    pub fn after(revision: i64) -> Self {
        Self { after: revision, events: Vec::new(), compacted_at: None, forks_after: None }
    }

    pub fn reached(&self) -> i64 {
        self.events.last().map_or(self.after, |event| event.revision)
    }

    pub fn faults(&self, truth: &Truth) -> Vec<String> {
        [self.disorder(), self.gap(truth), self.phantom(truth), self.needless_end(truth)]
            .into_iter()
            .flatten()
            .collect()
    }

    fn disorder(&self) -> Option<String> {
        let (mut least, mut seen) = (self.after + 1, HashSet::new());
        let wrong = self.events.iter().find(|event| {
            event.revision < std::mem::replace(&mut least, event.revision) || !seen.insert((event.revision, &event.key))
        })?;
        Some(format!("a watch gave revision {} twice or out of order", wrong.revision))
    }

    fn gap(&self, truth: &Truth) -> Option<String> {
        let seen: HashSet<_> = self.events.iter().map(|event| (event.revision, &event.key)).collect();
        let last_owed = self.compacted_at.map_or(i64::MAX, |_| self.forks_after.unwrap_or(self.reached()));
        let owed = self.after + 1..=last_owed;
        let missed =
            truth.acks.iter().find(|ack| owed.contains(&ack.revision) && !seen.contains(&(ack.revision, &ack.key)))?;
        let other = self.events.iter().find(|event| event.revision == missed.revision);
        let instead = other.map(|event| format!(", where it was given {} for {}", event.key, missed.key));
        let (reached, at) = (self.reached(), missed.revision);
        Some(format!("a watch that reached revision {reached} has a gap at {at}{}", instead.unwrap_or_default()))
    }

    /// A watcher that was not told to list again must not be left with a write that was undone.
    fn phantom(&self, truth: &Truth) -> Option<String> {
        let last: HashMap<_, _> = self.events.iter().map(|event| (&event.key, event)).collect();
        let mut kept = last.values().filter(|event| event.is_put && !event.key.contains(registers::FOLDER));
        let undone = kept.find(|event| truth.members.iter().any(|keys| keys.get(&event.key) != Some(&event.revision)));
        let undone = undone.filter(|_| self.compacted_at.is_none())?;
        Some(format!("a watch was never told that revision {} was undone", undone.revision))
    }

    fn needless_end(&self, truth: &Truth) -> Option<String> {
        let at = self.compacted_at.filter(|at| at - self.reached() < LEAST_JUMP && !truth.may_be_compacted)?;
        Some(format!("a watch could not resume from revision {}: compacted at {at}", self.reached()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::power::Node;

    const RAISED: Option<i64> = Some(1_000_000_005);

    fn stream(seen: &[i64], compacted_at: Option<i64>) -> Stream {
        let events =
            seen.iter().map(|&revision| Event { revision, key: format!("{revision}"), is_put: true }).collect();
        Stream { events, compacted_at, ..Stream::after(1) }
    }

    /// Revisions 2, 3 and 4 were acknowledged, and are on the member.
    fn faults_of(stream: &Stream) -> Vec<String> {
        let acks =
            [2, 3, 4].map(|revision| Ack { key: format!("{revision}"), revision, by: Node::A, sent: 0.0, at: 0.0 });
        let members = [acks.iter().map(|ack| (ack.key.clone(), ack.revision)).collect()];
        stream.faults(&Truth { acks: &acks, members: &members, may_be_compacted: false })
    }

    fn faults(seen: &[i64], compacted_at: Option<i64>) -> Vec<String> {
        faults_of(&stream(seen, compacted_at))
    }

    /// The last event is another write than the one that was kept.
    fn forked(seen: &[i64], forks_after: Option<i64>, compacted_at: Option<i64>) -> Vec<String> {
        let mut stream = Stream { forks_after, ..stream(seen, compacted_at) };
        stream.events.last_mut().unwrap().key = "other".into();
        faults_of(&stream)
    }

    #[test]
    fn a_gap_is_caught_in_the_middle_and_at_the_end() {
        assert!(faults(&[2, 3, 4], None).is_empty());
        assert_eq!(faults(&[2, 4], None), ["a watch that reached revision 4 has a gap at 3"]);
        assert_eq!(faults(&[2, 3], None), ["a watch that reached revision 3 has a gap at 4"]);
    }

    #[test]
    fn a_repeat_and_a_step_back_are_caught() {
        for seen in [[2, 3, 3, 4], [2, 4, 3, 4]] {
            assert_eq!(faults(&seen, None), ["a watch gave revision 3 twice or out of order"]);
        }
    }

    #[test]
    fn only_a_raised_revision_ends_a_watch() {
        assert!(faults(&[2], Some(1_000_000_004)).is_empty());
        assert_eq!(faults(&[2], Some(4)), ["a watch could not resume from revision 2: compacted at 4"]);
    }

    #[test]
    fn a_watcher_that_saw_an_undone_write_must_be_told() {
        assert_eq!(faults(&[2, 3, 4, 5], None), ["a watch was never told that revision 5 was undone"]);
        assert!(faults(&[2, 3, 4, 5], RAISED).is_empty());
    }

    #[test]
    fn a_named_fork_excuses_only_what_follows_it_and_only_after_a_new_list() {
        let swapped = "a watch that reached revision 4 has a gap at 4, where it was given other for 4";
        assert!(forked(&[2, 3, 4], Some(3), RAISED).is_empty());
        assert_eq!(forked(&[2, 3, 4], None, RAISED), [swapped]);
        assert_eq!(forked(&[2, 3, 4], Some(3), None)[0], swapped);
        assert_eq!(forked(&[3, 4], Some(3), RAISED), ["a watch that reached revision 4 has a gap at 2"]);
    }
}
