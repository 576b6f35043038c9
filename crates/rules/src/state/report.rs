//! What each instance tells the other, through one private node attribute.

use serde::{Deserialize, Serialize};

use super::data::Holding;
use super::orders::Orders;
use super::witness::Stance;

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Report {
    Offer(Offer),
    Active(Active),
}

/// A promise: this instance holds no permit, and launches nothing before it has withdrawn the offer and read the peer's
/// report again.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Offer {
    pub holding: Holding,
    /// The instance's start is under way.
    pub starting: bool,
    /// The instance expects to be able to run etcd on this data.
    pub fit: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub witness: Option<Stance>,
}

/// An instance that runs etcd, or is about to.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Active {
    /// Its member is the only voter, or is becoming it.
    pub alone: bool,
    pub outranks: bool,
    /// The peer may join this instance now.
    pub admits: bool,
    /// What the instance can show for its log, if its etcd is up and has long had no quorum.
    pub stranded: Option<Proof>,
    /// The instance sees a certificate being refused.
    pub distrust: bool,
    /// The instance holds, or asks for, the turn to reload.
    pub turn: bool,
    /// The instance holds no permit, and so could not take over.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub unproven: bool,
    #[serde(default, skip_serializing_if = "Orders::is_empty")]
    pub orders: Orders,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub witness: Option<Stance>,
}

/// What a member can show for its log, from the weakest proof to the strongest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Proof {
    Nothing,
    Complete,
    #[serde(rename = "token")]
    Permit,
}

impl Active {
    pub fn seeding(orders: Orders) -> Active {
        Active { alone: true, orders, ..Active::default() }
    }

    /// Whether this report announces a seed. A report that still admits the peer is from before its promotion, and
    /// announces nothing.
    pub fn announces_seed(&self) -> bool {
        self.alone && !self.admits
    }
}

impl Report {
    pub fn offer(&self) -> Option<&Offer> {
        match self {
            Report::Offer(offer) => Some(offer),
            Report::Active(_) => None,
        }
    }

    pub fn orders(&self) -> Orders {
        match self {
            Report::Offer(offer) => offer.holding.orders,
            Report::Active(active) => active.orders,
        }
    }

    pub fn stance(&self) -> Option<&Stance> {
        match self {
            Report::Offer(offer) => offer.witness.as_ref(),
            Report::Active(active) => active.witness.as_ref(),
        }
    }

    pub fn active(&self) -> Option<&Active> {
        match self {
            Report::Active(active) => Some(active),
            Report::Offer(_) => None,
        }
    }
}
