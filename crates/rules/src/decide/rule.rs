//! The names under which the log, `explain` and `history` know each rule.

use std::fmt;

use serde::{Serialize, Serializer};

use crate::state::advice::Advice;

macro_rules! rules {
    ($($rule:ident $name:literal,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum Rule {
            $($rule,)*
        }

        impl Rule {
            #[cfg(test)]
            pub const ALL: &[Rule] = &[$(Rule::$rule,)*];

            pub fn name(self) -> &'static str {
                match self {
                    $(Rule::$rule => $name,)*
                }
            }
        }
    };
}

rules! {
    Healthy "healthy",
    Report "report",
    Attributes "attributes",
    Settle "settle",
    Permit "token",

    Handover "handover",
    Certificates "certificates",
    HostNotReady "host-not-ready",
    ClusterUnknown "cluster-unknown",
    Unmanaged "unmanaged",
    SoleVoter "sole-voter",
    Resume "resume",
    PeerAlone "peer-alone",
    PeerUnheard "peer-unheard",
    Unproven "unproven",
    Diverged "diverged",
    OlderCopy "older-copy",
    NoData "no-data",
    Unfit "unfit",
    Corrupt "corrupt",
    NoSpace "no-space",

    Survivor "survivor",
    Agreed "agreed",
    Shrunk "shrunk",
    Ordered "ordered",
    OrderDropped "order-dropped",
    PeerOrdered "peer-ordered",
    Seeding "seeding",
    Revision "revision",
    ShellPeer "shell-peer",

    Witness "witness",
    WitnessWon "witness-won",
    WitnessLost "witness-lost",
    AwaitWitness "await-witness",

    NoQuorum "no-quorum",
    AwaitFencing "await-fencing",
    FencingOff "fencing-off",
    PlannedRestart "planned-restart",
    StopQueued "stop-queued",
    Restart "restart",
    Evicted "evicted",
    LinkDown "link-down",
    StandDown "stand-down",

    Join "join",
    Rejoin "rejoin",
    Learner "learner",
    Admit "admit",
    Promote "promote",
    Stranger "stranger",
    PeerUrl "peer-url",
    MachineDeleted "machine-deleted",

    Reload "reload",
    ReloadWaits "reload-waits",
    Leave "leave",
    Stay "stay",
}

impl Rule {
    /// The advice while this rule waits or refuses, unless the decision has advice of its own.
    pub fn advice(self) -> Advice {
        match self {
            Rule::PeerUnheard | Rule::Unproven | Rule::Diverged | Rule::OlderCopy | Rule::Corrupt => {
                Advice::run("podman-etcd seed").after("This loses every write that only the other node has.")
            }
            Rule::FencingOff => Advice::run("podman-etcd seed")
                .after("Make sure that the other node is off. This loses every write that only it has."),
            Rule::AwaitWitness => Advice::run("podman-etcd seed").after(
                "Bring the witness or the other node back, and nothing is lost. Only if neither can be done, go on \
                 without them, which loses every write that only the other node has.",
            ),
            Rule::NoSpace => Advice::run("podman-etcd defrag --compact")
                .after("This drops the keys' history. If the keys themselves fill the quota, delete some first."),
            Rule::Certificates | Rule::HostNotReady => Advice::retry("Mend that fault on this node."),
            Rule::ClusterUnknown => Advice::restart_pacemaker(),
            _ => Advice::status(),
        }
    }
}

impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl Serialize for Rule {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.name())
    }
}
