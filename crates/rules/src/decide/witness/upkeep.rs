//! Keeps the chain's end true, and arms or suspends the witness in step with the peer.

use super::{is_alone, is_peer_heard, partner, peer_stance, seeds};
use crate::decide::rule::Rule;
use crate::decide::step::{Decision, Step, Write};
use crate::state::facts::{Facts, Here};
use crate::state::log::Role;
use crate::state::witness::{Chain, End, Entry, Link, Stance, Witness};

/// What the chain's end should say of a member that serves and is proven.
fn truth(here: &Here) -> Option<Entry> {
    let status = here.etcd.serving().filter(|it| matches!(it.role(), Role::Alone | Role::Paired))?;
    (here.holds_permit() && !here.is_seeding()).then(|| Entry::of(status.identity, partner(here)))
}

/// Whether nothing about the witness calls for a look at the peer before the next sweep.
pub fn is_settled(here: &Here) -> bool {
    let Some(witness @ Witness { stance, .. }) = &here.witness else { return true };
    let is_paired = here.role() == Some(Role::Paired);
    let is_bound = is_paired && stance.has_promised();
    let is_idle = !stance.reaches && !stance.relies && !is_bound;
    let is_armed = stance.reaches && (stance.relies, is_bound) == (stance.shared || is_paired, is_paired);
    let is_published = here.published_active().is_some_and(|active| active.witness == Some(*stance));
    is_published
        && match witness.chain {
            None => is_idle,
            Some(_) => witness.is_current() && (is_idle || (is_armed && truth(here) == Some(stance.seen.entry))),
        }
}

/// The step that is due for the witness's sake, if there is one.
pub fn upkeep(f: &Facts) -> Option<Decision> {
    let witness = f.here.witness.as_ref()?;
    let is_paired = f.here.role() == Some(Role::Paired);
    // A record of two voters would undo the peer's, which may have been made as the link broke.
    let truth = truth(&f.here).filter(|_| witness.is_current() && (!is_paired || f.peer_active().is_some()));
    let is_untrue = witness.stance.reaches && truth != Some(witness.stance.seen.entry);
    if f.chain == Chain::NotAsked && truth.is_some() && (witness.is_due || is_untrue) {
        return Some(seeds::consult());
    }
    let stance = wanted(f, witness)?;
    let write = match (&f.chain, truth) {
        (Chain::Ends(end), Some(truth)) if !end.rewritten => write(f, &stance, end, truth),
        _ => None,
    };
    // A sweep notes that it has read the witness, even if nothing has changed.
    let was_read = f.chain != Chain::NotAsked && truth.is_some();
    (stance != witness.stance || witness.is_damaged || was_read)
        .then(|| Rule::Witness.then(Step::Witness(stance, write), describe(f, &witness.stance, &stance, write)))
}

fn write(f: &Facts, stance: &Stance, end: &End, truth: Entry) -> Option<Write> {
    let (number, index) = (end.link.number, f.here.etcd.serving()?.applied);
    if end.link.entry == truth {
        return Some(Write::Index { number, index: index.max(end.index) });
    }
    let may_overwrite = !is_alone(&f.here) || is_peer_heard(f) || !seeds::has_rival(&f.here, stance);
    may_overwrite.then_some(Write::Record { number: number + 1, entry: truth, index })
}

/// The stance that these facts call for. There is none while a damaged one cannot be made anew.
fn wanted(f: &Facts, witness: &Witness) -> Option<Stance> {
    let (old, theirs) = (witness.stance, peer_stance(f));
    let serving = f.here.etcd.serving().filter(|_| !f.here.is_seeding());
    let (is_paired, is_sole) = (serving.is_some_and(|it| it.role() == Role::Paired), is_alone(&f.here));
    if witness.is_damaged && !(serving.is_some() && (is_sole || f.peer_active().is_some())) {
        return None;
    }
    let mut stance = old;
    if let Some(status) = serving.filter(|_| is_paired || is_sole) {
        let partner = partner(&f.here);
        if stance.member != status.identity || (is_paired && partner != stance.partner) {
            stance = Stance { member: status.identity, partner, asked: 0, granted: 0, relies: false, ..stance };
        }
    }
    stance = having_read(f, witness, stance);
    if is_paired {
        // Both nodes are in this cluster, so no record from before this look is a rival's.
        stance.past = stance.past.max(old.seen.number);
        let on_chain = theirs.filter(|it| it.chain == stance.chain);
        stance.past = stance.past.max(on_chain.map_or(0, |it| it.past));
        stance.shared = if f.peer_active().is_some() { on_chain.is_some() } else { stance.shared };
    }
    let is_true = truth(&f.here) == Some(stance.seen.entry) && stance.reaches;
    if is_sole {
        stance.relies = witness.is_current() && (stance.relies || (is_true && stance.shared));
    } else {
        stance = negotiated(f, witness, stance, is_true);
    }
    let is_free = !stance.asks() && !stance.has_promised() && !stance.relies;
    if let Some(chain) = witness.chain.filter(|_| !witness.is_current() && (is_free || (is_sole && serving.is_some())))
    {
        stance = Stance { chain, seen: Link::default(), past: 0, shared: false, reaches: false, ..stance.released() };
    }
    Some(stance)
}

fn having_read(f: &Facts, witness: &Witness, stance: Stance) -> Stance {
    let is_named = |end: &End| f.here.identity().is_some_and(|identity| end.link.entry.names(identity));
    match &f.chain {
        _ if !witness.is_current() => Stance { reaches: false, ..stance },
        Chain::NotAsked => Stance { reaches: stance.reaches && witness.write_fault.is_none(), ..stance },
        Chain::Unusable(_) => Stance { reaches: false, ..stance },
        // The old record stays the one that was seen, so the chain stays unusable.
        Chain::Ends(end) if end.rewritten => {
            let past = if is_named(end) { stance.past } else { stance.past.min(stance.seen.number.saturating_sub(1)) };
            let entry = if is_named(end) { stance.seen.entry } else { end.link.entry };
            Stance { reaches: false, past, seen: Link { entry, ..stance.seen }, ..stance }
        }
        // Storing it would only hold a takeover up.
        Chain::Ends(end) if is_named(end) && f.here.etcd.serving().is_none() && stance.seen.number <= stance.past => {
            stance
        }
        Chain::Ends(end) => {
            let past = if is_named(end) { end.link.number } else { stance.past };
            Stance { reaches: witness.write_fault.is_none(), seen: end.link, past, ..stance }
        }
    }
}

/// One step of the two handshakes with the peer. `is_true` means that this node serves, and has seen the record of both.
fn negotiated(f: &Facts, witness: &Witness, mut mine: Stance, is_true: bool) -> Stance {
    let theirs = peer_stance(f).filter(|it| mine.mirrors(it));
    let Some(theirs) = theirs else {
        // A peer that runs etcd and shows no such stance has promised nothing.
        return if f.peer_active().is_some() && f.here.etcd.serving().is_some() { mine.released() } else { mine };
    };
    let agrees = mine.reaches && theirs.reaches && mine.chain == theirs.chain;
    // A promise counts only from a member that serves, as one that does not may be seeding.
    if theirs.asked > mine.granted && (!theirs.asks() || (agrees && is_true) || witness.is_damaged) {
        mine.granted = theirs.asked;
    }
    // The peer remembers more than this node does, so this node's file is damaged or old.
    if theirs.granted > mine.asked {
        mine = Stance { asked: theirs.granted, ..mine }.released();
    }
    if !agrees {
        return mine.released();
    }
    if is_true && !mine.asks() && f.peer_active().is_some() {
        mine.asked += 1;
    }
    Stance { relies: mine.asks() && (mine.relies || theirs.granted == mine.asked), ..mine }
}

fn describe(f: &Facts, old: &Stance, new: &Stance, write: Option<Write>) -> String {
    let fault = f.here.witness.as_ref().and_then(|it| it.write_fault.as_ref());
    match (write, &f.chain, fault) {
        (Some(Write::Record { number, entry, .. }), ..) => format!("writing record {number}: {entry}"),
        _ if new.relies && !old.relies => "the witness is armed".into(),
        (_, Chain::Unusable(why), _) | (.., Some(why)) => format!("the witness cannot be used: {why}"),
        _ if old.relies && !new.relies => "suspending the witness".into(),
        _ => format!("the witness has {}", new.seen),
    }
}
