//! The facts on this node.

use std::time::Duration;

use crate::memory::{Followed, Memory, Since, Stage};
use crate::state::data::{Data, Record};
use crate::state::etcd::Etcd;
use crate::state::fact::Fact;
use crate::state::facts::{Bundle, Config, Here, StartProblem};
use crate::state::log::{Identity, Log};
use crate::state::witness::{ChainId, Stance, Witness};

/// A silent etcd that has used no CPU for this long is stopped or stuck. A slow one still runs its timers.
const STALLED: Duration = Duration::from_secs(8);
/// How long a silent etcd that does use CPU is given. It may be loading a large database.
const SILENT: Duration = Duration::from_secs(300);
/// Two members that others start together each await the other's hash in the initial corruption check. OpenShift's etcd
/// gives up after 30 s at most, and an election follows. The agent's own launches skip a check that nobody would
/// answer.
const MUTUAL_CHECK: Duration = Duration::from_secs(40);
/// After this long, a missing file no longer keeps the peer from going on.
const BLOCKED: Duration = Duration::from_secs(60);

/// The witness is due again this long after it was read. That is at each sweep, and in no monitor between two.
const CONSULT_EVERY: Duration = Duration::from_secs(20);

/// The settings that the rules read, as [`Here`] describes them.
pub struct Instance {
    pub name: String,
    pub ip: String,
    pub container: String,
    pub single: bool,
    pub promotable: bool,
    pub always_bump: bool,
    pub nonce: u32,
}

/// What can be read without asking any program.
pub struct Files {
    pub data: Data,
    /// The log of what an order has made beside the data.
    pub rebuilt: Fact<Log>,
    pub record: Fact<Record>,
    pub permit: Option<Identity>,
    pub has_controller: bool,
    pub revision: Option<u64>,
    pub stored_revision: Option<u64>,
    pub witness: WitnessFiles,
}

pub struct WitnessFiles {
    /// The chain that is set here, and whether this node defers to its peer in a split.
    pub setting: Fact<(ChainId, bool)>,
    pub stance: Fact<Stance>,
}

impl WitnessFiles {
    pub const NONE: WitnessFiles = WitnessFiles { setting: Fact::Absent, stance: Fact::Absent };

    /// A setting that cannot be read counts as removed, which keeps every promise and uses none.
    pub fn facts(self, memory: &Memory, now: Duration) -> Option<Witness> {
        let setting = self.setting.known().copied();
        (!self.setting.is_absent() || !self.stance.is_absent()).then(|| Witness {
            chain: setting.map(|(chain, _)| chain),
            stance: self.stance.known().copied().unwrap_or_default(),
            is_damaged: matches!(self.stance, Fact::Unknown(_)),
            defers: setting.is_some_and(|(_, defers)| defers),
            is_due: memory.since.is_due(Since::Consulted, CONSULT_EVERY, now),
            write_fault: memory.witness_fault.clone(),
        })
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ConfigFile {
    Missing,
    Plain,
    ForcedOrUnread,
}

/// What etcd and its surroundings show.
pub struct Live {
    /// The CPU time that etcd's process has used.
    pub process: Fact<u64>,
    /// When a defragmentation last wrote to its copy of the database, in a unit of its own.
    pub copied_at: Option<u64>,
    /// What etcd's client port said, if there is a process.
    pub answer: Etcd,
    pub config: ConfigFile,
    /// What keeps etcd from being launched. It is looked for only before a launch.
    pub start_problem: Option<StartProblem>,
    /// The fingerprint of a CA bundle that differs from the one that etcd loaded, or why it cannot be used.
    pub new_bundle: Result<Option<String>, String>,
}

/// What stands for the data, if its log is not to be read.
pub fn unread_data(live: &Live) -> Option<Data> {
    match live.answer.status() {
        Some(status) if status.serving || status.learner => Some(Data::Unknown("not read while etcd answers".into())),
        _ if matches!(live.start_problem, Some(StartProblem::Handover(_))) => Some(Data::InUse),
        _ => None,
    }
}

/// The facts of an instance that is known to be stopped.
pub fn stopped(instance: Instance, files: Files, memory: &Memory, now: Duration) -> Here {
    let Instance { name, ip, container, single, promotable, always_bump, nonce } = instance;
    let Files { data, rebuilt, record, permit, has_controller, revision, stored_revision, witness } = files;
    let seeded = record.known().filter(|record| record.seed.is_some()).map(|record| record.identity);
    let (data, rebuilt) = match rebuilt {
        Fact::Known(log) if seeded == Some(log.identity) => (Data::Log(log), true),
        // The seed is of other data than this, so this must not serve.
        Fact::Unknown(why) if seeded.is_some() && seeded != data.log().map(|log| log.identity) => {
            (Data::Unknown(why), false)
        }
        _ => (data, false),
    };
    Here {
        name,
        ip,
        container,
        always_bump,
        nonce,
        single,
        promotable,
        launched: false,
        etcd: Etcd::Down,
        hung: false,
        rebuilt,
        data: data.with_proof(permit, record.known()),
        cannot_bump: memory.cannot_bump,
        joined: memory.joined,
        record,
        permit,
        can_hold_permit: has_controller,
        config: Config::Unsettled,
        start_problem: None,
        unfit: memory.is_unfit(now) || memory.since.age(Since::Blocked, now).is_some_and(|age| age >= BLOCKED),
        bundle: Bundle::Loaded,
        published: memory.published.clone(),
        rescue: memory.order.is_seed(),
        renounced: memory.order.is_rejoin(),
        own_claim: memory.own_claim,
        revision,
        stored_revision,
        quorumless_for: Duration::ZERO,
        may_be_checking: false,
        flag_idle_for: Duration::ZERO,
        witness: witness.facts(memory, now),
    }
}

pub fn here(instance: Instance, files: Files, live: Live, memory: &mut Memory, now: Duration) -> Here {
    let files = Files { data: unread_data(&live).unwrap_or(files.data), ..files };
    let Live { process, copied_at, answer, config, start_problem, new_bundle } = live;
    let launched = memory.stage == Stage::Launched;
    let etcd = etcd(&process, answer, memory);
    let config = match config {
        ConfigFile::Missing => Config::Held,
        ConfigFile::Plain if !memory.unsettled => Config::Steady,
        ConfigFile::Plain | ConfigFile::ForcedOrUnread => Config::Unsettled,
    };
    let bundle = if launched { bundle(new_bundle, memory, now) } else { Bundle::Loaded };
    // A member answers nobody while it defragments, which takes as long as its disk makes it.
    if std::mem::replace(&mut memory.copied_at, copied_at) != copied_at {
        memory.since.clear(Since::Silent);
        memory.since.clear(Since::Stalled);
    }
    let hung = is_hung(&etcd, process.known().copied().unwrap_or_default(), memory, now);
    memory.since.track(
        Since::Blocked,
        matches!(start_problem, Some(StartProblem::Host(_) | StartProblem::Broken(_))),
        now,
    );
    let works = etcd.status().is_some_and(|status| status.serving || (status.learner && status.leader.is_some()));
    let has_tried = launched || memory.since.runs(Since::QuorumLost);
    let quorumless_for = memory.since.track(Since::QuorumLost, has_tried && !works, now);
    memory.since.track(Since::Waiting, !works, now);
    memory.adopted_at.take_if(|at| works || now.saturating_sub(*at) >= MUTUAL_CHECK);
    let may_be_checking = memory.adopted_at.is_some();
    let stopped = stopped(instance, files, memory, now);
    Here { launched, etcd, hung, config, start_problem, bundle, quorumless_for, may_be_checking, ..stopped }
}

fn etcd(process: &Fact<u64>, answer: Etcd, memory: &mut Memory) -> Etcd {
    match (process, answer, &mut memory.etcd) {
        (Fact::Absent, ..) => Etcd::Down,
        (Fact::Unknown(why), ..) => Etcd::Unknown(why.clone()),
        (_, answer @ Etcd::Answers(_), Followed::Etcd { answered, .. }) => {
            *answered = true;
            answer
        }
        (_, answer @ Etcd::Untrusted(_), _) | (_, answer @ Etcd::Waiting, Followed::Etcd { answered: false, .. }) => {
            answer
        }
        _ => Etcd::Silent,
    }
}

fn is_hung(etcd: &Etcd, cpu_ticks: u64, memory: &mut Memory, now: Duration) -> bool {
    if std::mem::replace(&mut memory.cpu_ticks, cpu_ticks) != cpu_ticks {
        memory.since.clear(Since::Stalled);
    }
    let [stalled_for, silent_for] =
        [Since::Stalled, Since::Silent].map(|what| memory.since.track(what, *etcd == Etcd::Silent, now));
    stalled_for >= STALLED || silent_for >= SILENT
}

fn bundle(new: Result<Option<String>, String>, memory: &mut Memory, now: Duration) -> Bundle {
    let fingerprint = new.clone().ok().flatten();
    if std::mem::replace(&mut memory.changed_bundle, fingerprint) != memory.changed_bundle {
        memory.since.clear(Since::BundleChanged);
    }
    let stable_for = memory.since.track(Since::BundleChanged, memory.changed_bundle.is_some(), now);
    new.map_or_else(Bundle::Unusable, |new| new.map_or(Bundle::Loaded, |_| Bundle::Changed { stable_for }))
}
