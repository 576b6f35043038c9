//! The steps of `setup`, on a new pair and on one that differs from what is asked.

use serde::{Deserialize, Serialize};

use super::lacks_cluster;
use crate::health::Pair;
use crate::ops::init::has_cluster;
use crate::ops::next::{self, Journal, Next, Wait};
use crate::state::advice::Advice;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Goal {
    /// Both nodes get their files, the resource is created, and the first cluster is made.
    New,
    /// The same, but the first cluster is restored from this remote.
    Rebuild(String),
    /// This node gets its files, and the other a file that the operator carries there.
    FirstOfTwo,
    /// This node gets its files, and the agent does the rest, as the pair has a resource.
    Replacement,
    /// These steps bring a pair that is set up to what is asked.
    Mend(Vec<Step>),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Step {
    Try,
    /// Gives both nodes their files. It is one step, so that they never keep those of two runs.
    Prepare,
    Create,
    MakeCluster,
    Restore,
    Enable,
    Backup,
    /// Removes the mark of an unfinished set-up from the resource.
    Unmark,
    EnableUnits(String),
    AllowRetries,
    Upgrade,
    ChangeParameters,
    SetWitness,
}

impl Goal {
    /// Whether the resource is created.
    pub fn creates(&self) -> bool {
        matches!(self, Goal::New | Goal::Rebuild(_))
    }
}

impl next::Step for Step {
    fn stage(&self) -> (u64, String) {
        match self {
            Step::Try => (2, "pulling and trying the image".into()),
            Step::Prepare => (15, "preparing the nodes".into()),
            Step::Create => (25, "creating the resource".into()),
            Step::MakeCluster => (40, "making the first cluster".into()),
            Step::Restore => (40, "restoring the data".into()),
            Step::Enable => (60, "starting".into()),
            Step::Backup => (96, "taking the first backup".into()),
            Step::Unmark => (99, "ending the set-up".into()),
            Step::EnableUnits(node) => (0, format!("enabling the services and timers on {node}")),
            Step::AllowRetries => (0, "letting Pacemaker retry a failed start".into()),
            Step::SetWitness => (97, "setting the witness".into()),
            Step::Upgrade => (0, "changing the image".into()),
            Step::ChangeParameters => (0, "changing the parameters".into()),
        }
    }

    fn is_check(&self) -> bool {
        *self == Step::Try
    }
}

/// The resource, once there is one.
pub struct Created<'a> {
    pub pair: &'a Pair,
    pub is_marked: bool,
    pub is_disabled: bool,
    /// A run that was killed while it made the cluster has left its claim or its etcd on this node.
    pub is_left_running: bool,
    pub has_own_ca: bool,
    pub wants_witness: bool,
    pub endpoints: String,
}

/// `carried` says what to do with the other node's file, once that has been written.
pub fn next(journal: &Journal<Goal, Step>, created: Option<&Created>, carried: Option<&Advice>) -> Next<Step> {
    let prepare = || journal.first_due([Step::Try, Step::Prepare]);
    match (&journal.goal, created) {
        (Goal::Mend(steps), _) => journal.first_due(steps.clone()).unwrap_or(Next::done("The pair is as asked.")),
        (Goal::Replacement, _) => prepare().unwrap_or_else(|| {
            Next::Done(
                "This node is prepared, and joins by itself.".into(),
                Some(Advice::see("podman-etcd status --watch")),
            )
        }),
        (Goal::FirstOfTwo, _) => prepare().unwrap_or_else(|| {
            Next::Pause("This node is prepared.".into(), carried.cloned().unwrap_or_else(Advice::status))
        }),
        (Goal::New | Goal::Rebuild(_), None) => prepare().unwrap_or(Next::Do(Step::Create)),
        (Goal::New | Goal::Rebuild(_), Some(created)) => finish(journal, created),
    }
}

fn finish(journal: &Journal<Goal, Step>, created: &Created) -> Next<Step> {
    if !created.is_marked {
        // A witness that fails leaves a pair that is set up, and that `setup` or `witness set` can give it later.
        if let Some(step) = journal.first_due(created.wants_witness.then_some(Step::SetWitness)) {
            return step;
        }
        if let Goal::Rebuild(_) = journal.goal {
            let hint =
                "Unless this is a rehearsal, put `to` back on both nodes, and run `tune` and `witness set` again:";
            let summary = format!("The site is rebuilt and REDUNDANT. Clients use {}", created.endpoints);
            return Next::Done(summary, Some(Advice::run("vi /etc/podman-etcd/backup.yaml").after(hint)));
        }
        let summary =
            format!("The pair is set up and REDUNDANT, with hourly backups. Clients use {}", created.endpoints);
        return Next::Done(summary, created.has_own_ca.then(|| Advice::run("podman-etcd certs client NAME")));
    }
    if let Goal::Rebuild(_) = journal.goal {
        // Nothing has served while the resource is disabled and has no cluster, so a second restore loses nothing.
        if created.is_disabled && !has_cluster(created.pair) && !journal.has_done(&Step::Restore) {
            return Next::Do(Step::Restore);
        }
    // Once the resource has been enabled, a node that shows no data may be one that is starting.
    } else if !journal.has_done(&Step::Enable) && !journal.has_just_done(&Step::MakeCluster) {
        match lacks_cluster(created.pair) {
            _ if created.is_left_running => return Next::Do(Step::MakeCluster),
            Err(refusal) => return Next::Wait(Wait { percent: 30, what: refusal.why, cure: refusal.next }),
            Ok(true) => return Next::Do(Step::MakeCluster),
            Ok(false) => {}
        }
    }
    if created.is_disabled {
        return Next::Do(Step::Enable);
    }
    journal
        .until_redundant(created.pair)
        .or_else(|| journal.first_due([Step::Backup]))
        .unwrap_or(Next::Do(Step::Unmark))
}
