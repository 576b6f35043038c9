//! What each step consists of. The engine carries the list out and the model check interprets it, and in both the
//! agent can die between any two effects.

mod effect;

pub use effect::{Awaited, Bump, Effect, Ending, Launch, Mode, Note, Via};

use std::time::Duration;

use crate::decide::{Step, Write, ceiling_above, keep_off, witness};
use crate::state::attributes::Attribute;
use crate::state::data::{Data, Ground, Record, Seed};
use crate::state::etcd::{Etcd, Status, Who};
use crate::state::facts::{Bundle, Facts};
use crate::state::log::{Identity, Role};
use crate::state::orders::Orders;
use crate::state::report::{Active, Report};
use crate::state::witness::{Chain, Entry};
use Effect::*;

/// How long a leader that leaves goes on serving. raft drops the writes that the follower forwards during a handover.
/// Their clients time out and try again, and meanwhile the old leader's are served.
pub const CLIENTS_RETRY: Duration = Duration::from_secs(2);

/// The effects of `step`. There are none for a step that does nothing, or that does not fit the facts.
pub fn of(step: &Step, f: &Facts) -> Vec<Effect> {
    let first = match step {
        Step::RecordSeed(Ground::Ordered) | Step::Rebuild => recording_order(f),
        _ => witness::record_before(step, f).map_or_else(Vec::new, |it| vec![Contend(it), Passed("witness-won")]),
    };
    list(step, f).map(|rest| [first, rest].concat()).unwrap_or_default()
}

fn recording_order(f: &Facts) -> Vec<Effect> {
    Vec::from_iter(f.here.witness_chain().map(|_| RecordOrder))
}

fn list(step: &Step, f: &Facts) -> Option<Vec<Effect>> {
    let (here, record) = (&f.here, f.here.own_record());
    Some(match step {
        Step::Rest | Step::Wait(_) | Step::Fail | Step::Consult => vec![],

        Step::Publish(report) => vec![Publish(report.clone())],
        Step::ForgetPeerReport => vec![ForgetReport(f.peer.name.clone())],
        // Nearly every sweep changes just these two, which then takes one call.
        Step::SetAttributes(changes) => match &changes[..] {
            [(first @ Attribute::RevisionMark, Some(value)), (second @ Attribute::Revision, Some(_))]
                if f.attribute(*first).and(f.attribute(*second)).is_some() =>
            {
                vec![Overwrite(vec![*first, *second], value.clone())]
            }
            _ => vec![SetAttributes(changes.clone())],
        },
        // Marked first: a claim that the agent does not know for its own would read as an order.
        Step::Claim => {
            let set = |attribute| SetAttributes(vec![(attribute, Some(here.name.clone()))]);
            vec![Remember(Note::Claimed), set(Attribute::OwnClaim), set(Attribute::ForceNewCluster)]
        }
        Step::DropOrder => dropping_order(f.attribute(Attribute::OwnClaim).is_some()),
        Step::DropRenunciation => vec![Remember(Note::NotRenounced)],

        Step::Witness(stance, write) => {
            let is_stored = here.witness.as_ref()?.published() == Some(*stance);
            let consulted = (f.chain != Chain::NotAsked && here.etcd.serving().is_some()).then_some(Note::Consulted);
            // A read that succeeds after the chain's end was read shows that the peer has not used that record.
            let read = matches!(write, Some(Write::Record { entry: Entry::BothVote(..), .. })).then_some(Read);
            let writes = read.into_iter().chain(write.map(WriteWitness));
            consulted
                .map(Remember)
                .into_iter()
                .chain((!is_stored).then_some(SaveStance(*stance)))
                .chain(writes)
                .collect()
        }

        // Anyone can run `podman restart etcd`, and a member with a patched log must never run beside the other.
        Step::Halt => vec![Remember(Note::SeedBegan), HoldConfig, EndEtcd(Ending::Kill), Passed("seed-halted")],
        Step::RecordSeed(ground) => {
            let record = begun(f, here.identity()?, *ground);
            // The rules would ask for this next, at the price of one more look.
            let is_untold = here.launched
                && *ground != Ground::Ordered
                && !here.published_active().is_some_and(Active::announces_seed);
            let tell = is_untold
                .then(|| Publish(Report::Active(Active { witness: here.stance(), ..Active::seeding(record.orders) })));
            [SaveRecord(record), Passed("seed-recorded"), Remember(Note::Seeding)].into_iter().chain(tell).collect()
        }
        // Forcing a learner or a removed member makes etcd panic, so an order there starts from the database.
        Step::Rebuild => {
            let record = begun(f, Identity::default(), Ground::Ordered);
            vec![Restore(None), RecordRestored(record), Passed("rebuild-recorded"), Remember(Note::Seeding)]
        }
        Step::Bump(amount) => {
            let record = Record { seed: Some(Seed::Replaying), ..*record? };
            vec![Restore(Some(*amount)), Passed("bump-restored"), RecordRestored(record), Passed("bump-recorded")]
        }
        Step::Adopt => adopting(record?),
        Step::Force => forcing(f, record?),
        Step::EndReplay(next) if here.etcd == Etcd::Down => vec![HoldConfig, SaveRecord(*next)],
        Step::EndReplay(next) => vec![HoldConfig, EndEtcd(Ending::Flush), Passed("replay-ended"), SaveRecord(*next)],
        Step::FinishSeed => {
            let status = here.etcd.serving()?;
            // Older releases of etcd let a member that a snapshot records outlive the forcing.
            let others = status.members.iter().filter(|member| member.id != status.identity.member);
            let removals = others.map(|other| Remove(Via::Here, other.id)).collect();
            let closing = [Unforce, EmptyBin, SaveRecord(Record { seed: None, raise: None, ..*record? })];
            [vec![Passed("seed-served")], removals, closing.into(), vec![Passed("seed-finished")]].concat()
        }

        Step::Launch if here.data == Data::Empty => {
            let launch = launch(f, Mode::Existing);
            let ready = [CheckLink, MakeRoom(f.peer.etcd.serving()?.size), TryLaunch, Remember(Note::Joining)];
            let run = [WriteConfig(launch), RunEtcd, Passed("join-launched"), AwaitLearner(launch)];
            ready.into_iter().chain(f.joining_record().map(SaveRecord)).chain(run).collect()
        }
        Step::Launch => in_place(f, vec![], "resume-launched"),
        Step::Restart => {
            let hang = here.hung.then_some(Remember(Note::Crashed));
            in_place(f, hang.into_iter().chain([EndEtcd(Ending::Kill)]).collect(), "restart-launched")
        }
        Step::Reload => {
            // The last look at the health: with two voters, a read here needs the peer.
            let checks = here.etcd.serving().map(|status| [handing_over(status), vec![Read]].concat());
            let end = vec![EndEtcd(Ending::Brief), Passed("reload-halted"), Remember(Note::Reloading)];
            in_place(f, [vec![Passed("reload-turn")], checks.unwrap_or_default(), end].concat(), "reload-launched")
        }
        Step::Settle => {
            let version = here.etcd.status().map(|status| status.version.clone());
            vec![Settle(Launch { corruption_check: true, ..launch(f, Mode::Existing) }, version)]
        }
        Step::Prove(proven) => {
            let permit = (!here.holds_permit()).then_some([Read, Passed("token-proved"), TakePermit(proven.identity)]);
            let save = (here.record.known() != Some(proven)).then_some(SaveRecord(*proven));
            permit.into_iter().flatten().chain(save).chain((!proven.alone).then_some(PruneProven)).collect()
        }
        Step::Dispute(record) => vec![SaveRecord(*record)],
        Step::StandDown => standing_down(),
        Step::Yield => [vec![Remember(Note::Yielded)], standing_down()].concat(),

        Step::SetAside => clearing(vec![MoveDataAside]),
        Step::Discard => clearing(vec![MoveDataToBin, EmptyBin]),
        Step::Enrol => vec![AddLearner(Via::Peer), Passed("learner-added")],
        Step::AddLearner => vec![AddLearner(Via::Here), Passed("learner-added")],
        Step::PromoteSelf(member) => vec![Promote(Via::Peer, *member), Passed("promoted")],
        Step::Promote(member) => vec![Promote(Via::Here, *member), Passed("promoted")],
        Step::Remove(member) => vec![Remove(Via::Here, *member)],
        Step::Readdress(member, who) => vec![Readdress(*member, *who)],
        Step::Disarm => vec![Disarm],
        Step::Withdraw(member) => vec![Remove(Via::Peer, *member), Remember(Note::Forgiven)],
        Step::Leave => [vec![TryLaunch, DropPermit], leaving(here.etcd.serving()?), standing_down()].concat(),
    })
}

/// The effects of a restore, with both instances stopped. Until the record is saved, the old data is in force.
pub fn restoring(f: &Facts, revision: u64) -> Vec<Effect> {
    // An earlier order's data is in the way. It may be the only copy, and what it overruled must not come back.
    let earlier = match f.here.own_record().filter(|_| f.here.rebuilt) {
        Some(record) if record.raise.is_some() => adopting(record),
        Some(_) => vec![MoveDataAside],
        None => Vec::new(),
    };
    let ceiling = (Attribute::RevisionCeiling, Some(ceiling_above(revision).to_string()));
    let announce = SetAttributes([vec![ceiling], keep_off::begin(f)].concat());
    let record = Record { seed: Some(Seed::Forcing), ..begun(f, Identity::default(), Ground::Ordered) };
    let commit = [TakeStaged, Passed("restore-taken"), RecordRestored(record), Passed("restore-recorded")];
    let forget = [Note::Forgiven, Note::NotOrdered, Note::NotRenounced].map(Remember);
    [
        vec![announce, HoldConfig, Passed("restore-held")],
        earlier,
        recording_order(f),
        commit.into(),
        forget.into(),
        vec![Offer],
    ]
    .concat()
}

/// The effects that put rebuilt data in place. What a bump was made from is in the new data, and goes once that serves.
fn adopting(record: &Record) -> Vec<Effect> {
    let clear = if record.raise.is_some() { MoveDataToBin } else { MoveDataAside };
    vec![clear, Passed("rebuild-cleared"), MoveRestoredIn]
}

pub fn dropping_order(is_marked: bool) -> Vec<Effect> {
    let attributes = [Attribute::ForceNewCluster].into_iter().chain(is_marked.then_some(Attribute::OwnClaim));
    let deletions = attributes.map(|attribute| SetAttributes(vec![(attribute, None)]));
    [Remember(Note::NotOrdered)].into_iter().chain(deletions).chain([Remember(Note::NotClaimed)]).collect()
}

/// The handover of leadership, if this member leads. It spares the peer an election.
pub fn handing_over(status: &Status) -> Vec<Effect> {
    let peer = status.member(Who::Peer).filter(|peer| !peer.learner && status.leads());
    peer.map(|peer| HandOver(peer.id)).into_iter().collect()
}

pub fn leaving(status: &Status) -> Vec<Effect> {
    let handover = handing_over(status).into_iter().flat_map(|effect| [effect, Linger]).collect();
    [handover, vec![Passed("leave-moved"), Leave(status.identity.member), Passed("leave-removed")]].concat()
}

fn begun(f: &Facts, identity: Identity, ground: Ground) -> Record {
    let outranks = ground == Ground::Ordered;
    let seed = if outranks || f.here.always_bump { Seed::Replaying } else { Seed::Forcing };
    // The peer's newest must not be pushed out of the list, or it would seem to stand still.
    let overruled = Orders::default().with(f.peer.report.known().map(Report::orders).unwrap_or_default().0[0]);
    let orders = if outranks { overruled.with(f.here.nonce).and(f.orders()) } else { f.here.holding().orders };
    Record { complete: true, alone: true, outranks, seed: Some(seed), orders, ..Record::of(identity) }
}

fn launch(f: &Facts, mode: Mode) -> Launch {
    Launch {
        mode,
        bump: None,
        renew: !f.here.launched,
        corruption_check: mode == Mode::Existing && f.peer.etcd.status().is_some(),
        keep_bundle: matches!(f.here.bundle, Bundle::Unusable(_)),
    }
}

fn forcing(f: &Facts, record: &Record) -> Vec<Effect> {
    let (mode, bump) = match (record.seed, record.raise) {
        (Some(Seed::Replaying), _) => (Mode::Replay, None),
        (_, Some(raise)) => (Mode::Forced, Some(Bump::By(raise.by))),
        (Some(Seed::Bumping), None) => (Mode::Forced, Some(Bump::Usual)),
        (Some(Seed::Forcing) | None, None) => (Mode::Forced, None),
    };
    let run = [WriteConfig(Launch { bump, ..launch(f, mode) }), RunEtcd, Passed("seed-launched")];
    let patch =
        [CommitTail].into_iter().chain(f.here.witness.as_ref().map(|_| RaiseTerm)).chain([Passed("seed-patched")]);
    [patch.collect(), run.into(), vec![Await(Awaited::SoleVoter(record.identity))]].concat()
}

fn in_place(f: &Facts, mut before: Vec<Effect>, launched: &'static str) -> Vec<Effect> {
    let awaited = match (f.here.identity().zip(f.here.role()), &f.peer.etcd) {
        (Some((mine, Role::Alone)), _) => Awaited::SoleVoter(mine),
        (Some((mine, Role::Paired)), Etcd::Answers(peer)) => Awaited::Pair(mine, peer.identity),
        (_, peer) if peer.is_up() => Awaited::Status,
        _ => Awaited::PeerPort,
    };
    before.extend([WriteConfig(launch(f, Mode::Existing)), RunEtcd, Passed(launched), Await(awaited)]);
    before
}

fn standing_down() -> Vec<Effect> {
    vec![DropPermit, EndEtcd(Ending::Kill), Remember(Note::StoodDown)]
}

/// The effects that clear the data for a join. The record goes first, so that none outlives its data and speaks for an
/// empty directory.
fn clearing(data: Vec<Effect>) -> Vec<Effect> {
    [vec![CheckLink, TryLaunch, RemoveRecord], data, vec![Remember(Note::Forgiven), Passed("join-set-aside")]].concat()
}
