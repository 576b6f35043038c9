//! Takes one safety guard out, by misleading the shipped rules or by changing what a step does.

use rules::decide::Rule;
use rules::state::data::Seed;
use rules::state::facts::{Occasion, Presence};
use rules::state::orders::Orders;
use rules::state::report::Active;
use rules::state::witness::{End, Entry, Link, Stance};

use crate::agent::look::{Answer, Look};
use crate::agent::moves::{self, Move, Part, Parts, Verdict};
use crate::etcd::{Rank, Seat, Writes};
use crate::timers::Timer;
use crate::witness::Reading;
use crate::world::{ConfigFile, Kept, Life, Said};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Guard {
    Permit,
    PermitDiesAtStop,
    PermitDiesWithController,
    FencingConfirmed,
    FencingOn,
    HaltBeforeSecondLook,
    ReportAsSecondWitness,
    WithdrawOffer,
    RereadAfterWithdrawal,
    AnnounceBeforeSeed,
    TailRecord,
    RecordBeforePatch,
    ConfigOutOfTheWay,
    ForceOnlyOnce,
    PeerListsMe,
    ReadAfterListing,
    CompleteFlag,
    AloneFlag,
    SetAsideBesideServingPeer,
    ReloadTurn,
    PeersCommit,
    Hearing,
    SpentOrders,
    HiddenReplay,
    RestoreAfterPeerStops,
    OnlyVoterBootsAlone,
    BootsAloneOnce,
    /// The operator heeds the warning of `seed` and `restore`.
    KeptOffAfterOrder,

    CreateIfAbsent,
    RecordNamesMe,
    EverySeedIsRecorded,
    HaltBeforeRecord,
    ReadBeforeBothVote,
    RaisedTerm,
    TimedOutIsNoWin,
    PromiseBeforeWin,
    ReleaseBeforeFreeSeed,
    StartAwaitsRecord,
    OrderIsRecorded,
    RivalStops,
    RollbackIsNoticed,
    StoredIndex,
}

impl Guard {
    pub fn distort(self, mut look: Look) -> Look {
        let life = look.disk.wal().map(|wal| wal.life);
        match self {
            Guard::Permit => look.permit = life,
            Guard::FencingConfirmed if look.presence == Some(Presence::Doubtful) => {
                look.presence = Some(Presence::Offline)
            }
            Guard::FencingOn => look.fencing = true,
            Guard::ReportAsSecondWitness if look.presence == Some(Presence::Stopped) && !look.plan.starts_peer => {
                look.occasion = Occasion::PeerStopped
            }
            Guard::ConfigOutOfTheWay if look.etcd == Answer::Down => look.config = ConfigFile::Held,
            Guard::ForceOnlyOnce if look.config == ConfigFile::Forced => look.config = ConfigFile::Steady,
            Guard::PeerListsMe => {
                if let (Answer::Status { members: mine, .. }, Some(Answer::Status { members, .. })) =
                    (look.etcd, &mut look.peer_etcd)
                    && let Some(seat @ Seat { rank: Rank::Voter, .. }) = mine.seat(look.side)
                {
                    *members = members.with(look.side, Some(seat));
                }
            }
            Guard::CompleteFlag if look.record.is_none() && !look.memo.launched => {
                look.record = life.map(Kept::complete);
            }
            Guard::AloneFlag if life.is_none() => look.record = look.record.map(|kept| Kept { alone: false, ..kept }),
            Guard::PeersCommit => {
                if let Some(Some(Said::Offer { disk, .. })) = &mut look.report {
                    disk.edit(|wal| wal.writes = Writes::Missing);
                }
            }
            Guard::Hearing => look.memo.expired |= Timer::Unheard.bit(),
            Guard::SpentOrders => look.record = look.record.map(|kept| Kept { orders: Orders::default(), ..kept }),
            Guard::ReloadTurn => {
                if let Some(Some(Said::Active(active))) = &mut look.report {
                    *active = Active { turn: false, ..**active }.into();
                }
            }
            Guard::RecordNamesMe if !matches!(look.etcd, Answer::Status { serving: true, .. }) => {
                if let Some((end, stance)) = look.chain.and_then(|it| it.0).zip(look.stance) {
                    let link = Link { entry: Entry::Alone(stance.member), ..end.link };
                    look.chain = Some(Reading(Some(End { link, ..end })).into());
                }
            }
            Guard::PromiseBeforeWin if look.presence == Some(Presence::Doubtful) => {
                look.stance = look.stance.map(|it| Stance { relies: true, ..*it }.into());
            }
            Guard::ReleaseBeforeFreeSeed if look.presence == Some(Presence::Offline) => {
                let is_down = look.chain.is_some_and(|it| it.0.is_none());
                look.stance = look.stance.map(|it| if is_down { Stance { granted: 0, ..*it }.into() } else { it });
            }
            Guard::StartAwaitsRecord if !look.memo.launched => (look.has_witness, look.stance) = (false, None),
            _ => {}
        }
        look
    }

    /// Returns the look that the next decision is to reuse, if any.
    pub fn override_verdict(self, verdict: &mut Verdict, mut look: Look) -> Option<Look> {
        let mut parts = verdict.parts.0.to_vec();
        let life = look.disk.wal().map(|wal| wal.life).unwrap_or_default();
        let seed = Part::SaveRecord(Kept { alone: true, seed: Some(Seed::Forcing), ..Kept::complete(life) });
        match (self, verdict.step, &parts[..]) {
            (Guard::WithdrawOffer, _, &[Part::Publish(said @ Said::Active(_))]) if !look.memo.launched => {
                look.memo.published = Some(said);
                *verdict = moves::verdict(&look);
                return None;
            }
            (Guard::RereadAfterWithdrawal, _, &[Part::Publish(said @ Said::Active(_))]) if !look.memo.launched => {
                look.memo.published = Some(said);
                return Some(look);
            }
            (Guard::RereadAfterWithdrawal, Move::Halt, _) if !look.memo.launched => {
                look.config = ConfigFile::Held;
                return Some(look);
            }
            (Guard::AnnounceBeforeSeed, Move::Publish, _) if verdict.rule == Rule::Survivor => parts = vec![seed],
            (Guard::SetAsideBesideServingPeer, Move::Wait(_), _) if verdict.rule == Rule::PeerUnheard => {
                (verdict.step, parts) = (Move::Other, vec![Part::RemoveRecord, Part::ClearData]);
            }
            (Guard::HaltBeforeSecondLook, Move::Halt, _) => parts.push(seed),
            (Guard::TailRecord, Move::Force, _) => parts.retain(|part| *part != Part::CommitTail),
            (Guard::RecordBeforePatch, Move::RecordSeed, _) => parts.insert(0, Part::CommitTail),
            (Guard::ConfigOutOfTheWay, Move::Halt, _) => parts.retain(|part| *part != Part::HoldConfig),
            (Guard::ReadAfterListing, Move::Prove, _) => parts.retain(|part| *part != Part::Read),
            (Guard::HiddenReplay, Move::Force, _) => parts[1] = Part::WriteConfig(ConfigFile::Forced),
            (Guard::EverySeedIsRecorded, Move::RecordSeed, [Part::Contend(..), ..])
                if verdict.rule == Rule::Survivor =>
            {
                parts.remove(0);
            }
            (Guard::HaltBeforeRecord, Move::Halt, _) if verdict.rule == Rule::WitnessWon => {
                let halted = moves::verdict(&Look { etcd: Answer::Down, config: ConfigFile::Held, ..look }).parts.0;
                if let [contend @ Part::Contend(..), rest @ ..] = halted {
                    parts = [&[*contend], &parts[..], rest].concat();
                }
            }
            (Guard::ReadBeforeBothVote, ..) if verdict.rule == Rule::Witness => parts.retain(|it| *it != Part::Read),
            (Guard::RaisedTerm, Move::Force, _) => parts.retain(|part| *part != Part::RaiseTerm),
            (Guard::RivalStops, Move::StandDown, _) if verdict.rule == Rule::WitnessLost => verdict.step = Move::Rest,
            _ => return None,
        }
        verdict.parts = Parts::of(&parts);
        None
    }
}

impl Kept {
    fn complete(life: Life) -> Kept {
        let (seed, orders, dispute) = Default::default();
        Kept { life, complete: true, alone: false, outranks: false, seed, raising: false, orders, dispute }
    }
}
