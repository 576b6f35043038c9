//! The names under which the log, `explain` and `history` know each rule.

use std::fmt;

use serde::{Serialize, Serializer};

pub(super) const STATUS: &str = "podman-etcd status";
const DOCTOR: &str = "podman-etcd doctor";
const SEED: &str = "podman-etcd seed";
const PCS: &str = "pcs status --full";

macro_rules! rules {
    ($($rule:ident $name:literal $advice:expr,)*) => {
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

            /// The command to run while this rule waits or refuses.
            pub fn advice(self) -> &'static str {
                match self {
                    $(Rule::$rule => $advice,)*
                }
            }
        }
    };
}

rules! {
    Healthy "healthy" STATUS,
    Report "report" STATUS,
    Attributes "attributes" STATUS,
    Settle "settle" STATUS,
    Token "token" STATUS,

    Handover "handover" "crictl ps -a --name etcd",
    Certificates "certificates" DOCTOR,
    HostNotReady "host-not-ready" DOCTOR,
    ClusterUnknown "cluster-unknown" PCS,
    Unmanaged "unmanaged" PCS,
    SoleVoter "sole-voter" STATUS,
    Resume "resume" STATUS,
    PeerAlone "peer-alone" STATUS,
    PeerUnheard "peer-unheard" SEED,
    Unproven "unproven" SEED,
    Diverged "diverged" SEED,
    OlderCopy "older-copy" SEED,
    NoData "no-data" STATUS,
    Unfit "unfit" STATUS,
    Corrupt "corrupt" SEED,
    NoSpace "no-space" "podman-etcd defrag --compact",

    Survivor "survivor" STATUS,
    Agreed "agreed" STATUS,
    Shrunk "shrunk" STATUS,
    Ordered "ordered" STATUS,
    OrderDropped "order-dropped" STATUS,
    PeerOrdered "peer-ordered" STATUS,
    Seeding "seeding" STATUS,
    Revision "revision" STATUS,
    ShellPeer "shell-peer" STATUS,

    NoQuorum "no-quorum" STATUS,
    AwaitFencing "await-fencing" "pcs stonith history",
    FencingOff "fencing-off" SEED,
    PlannedRestart "planned-restart" STATUS,
    StopQueued "stop-queued" STATUS,
    Restart "restart" STATUS,
    Evicted "evicted" STATUS,
    LinkDown "link-down" DOCTOR,
    StandDown "stand-down" STATUS,

    Join "join" STATUS,
    Rejoin "rejoin" STATUS,
    Learner "learner" STATUS,
    Admit "admit" STATUS,
    Promote "promote" STATUS,
    Stranger "stranger" STATUS,
    PeerUrl "peer-url" STATUS,
    MachineDeleted "machine-deleted" STATUS,

    Reload "reload" STATUS,
    ReloadWaits "reload-waits" STATUS,
    Leave "leave" STATUS,
    Stay "stay" STATUS,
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
