//! What the check holds the shipped code to.

use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Property {
    /// No cluster serves without a write that was acknowledged, and the only copy of one is never set aside.
    NoLostWrite,
    OneCluster,
    /// A member that declared its tail committed never talks to a peer that may hold other entries there.
    PatchedLogNeverResumes,
    OneReload,
    /// Data that an order overruled never serves again.
    OrderWins,
    /// After an order, no client is served at a revision that has not been raised.
    RevisionNeverGoesBack,
    /// A node that ends its wait for quorum fences the other, so it must be able to serve.
    OnlyServerBootsAlone,
    NoFencingLoop,
    Recovers,
    OrderUsedOnce,
    /// Records and the handshakes' steps come only of faults, and never of a loop.
    WitnessComesToRest,

    OneHolder,
    /// Where a fault has hidden a holder, one of the two ends once they hear each other again.
    OverlapEnds,
    OneGoesAhead,
    LockIsFreed,

    OneFirstCluster,
}

impl fmt::Display for Property {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Property::NoLostWrite => "no acknowledged write is lost",
            Property::OneCluster => "never two clusters",
            Property::PatchedLogNeverResumes => "a patched log never resumes",
            Property::OneReload => "never two reloads at once",
            Property::OrderWins => "the ordered node wins",
            Property::RevisionNeverGoesBack => "the revision never goes back",
            Property::OnlyServerBootsAlone => "only a node that can serve boots alone",
            Property::NoFencingLoop => "no fencing loop",
            Property::Recovers => "recovers once the faults stop, as status says",
            Property::OrderUsedOnce => "an order is good for one use",
            Property::WitnessComesToRest => "the witness's chain and counters come to rest",
            Property::OneHolder => "never two commands past the lock",
            Property::OverlapEnds => "of two holders that hear each other, one ends",
            Property::OneGoesAhead => "of two that ask at once, one goes ahead",
            Property::LockIsFreed => "a killed holder does not keep the lock",
            Property::OneFirstCluster => "never two first clusters",
        })
    }
}
