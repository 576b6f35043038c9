//! Everything that one decision rests on.
//!
//! Safety depends on the order of observation: this node's etcd and files first, then the cluster and the peer.

use std::time::Duration;

use serde::Serialize;

use super::advice::{Problem, word};
use super::attributes::{Attribute, Attributes};
use super::data::{Data, Dispute, Holding, Record};
use super::etcd::{Etcd, Who};
use super::fact::Fact;
use super::log::{Identity, Role};
use super::orders::Orders;
use super::report::{Active, Offer, Report};
use super::witness::{Chain, ChainId, Stance, Witness};

/// A member is stranded after this long without quorum, which is more than any election or restart in place takes.
pub const STRANDED: Duration = Duration::from_secs(10);

#[derive(Clone, Debug, Serialize)]
pub struct Facts {
    pub occasion: Occasion,
    pub here: Here,
    /// Pacemaker's view. It is absent where no Pacemaker runs on this node.
    pub cluster: Fact<Cluster>,
    pub attributes: Fact<Attributes>,
    pub peer: Peer,
    /// The witness is read last, and only when a rule asks for it.
    pub chain: Chain,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Occasion {
    Start,
    Monitor,
    /// Pacemaker is about to stop or fence the peer's instance. Only a node that relies on a witness acts on that.
    PeerStopping,
    /// Pacemaker says that the peer's instance has stopped or been fenced, and starts nothing until this returns.
    PeerStopped,
    /// Pacemaker is about to start the peer's instance.
    PeerStarting,
    /// Pacemaker sends any other notification.
    Notify,
    Promote,
}

#[derive(Clone, Debug, Serialize)]
pub struct Here {
    pub name: String,
    pub ip: String,
    pub container: String,
    /// `node_ip_map` has one entry.
    pub single: bool,
    pub promotable: bool,
    pub always_bump: bool,
    /// A random number, to name an order by.
    pub nonce: u32,
    /// This instance has launched or adopted an etcd, and has not stood down since.
    pub launched: bool,
    /// This instance has launched a learner since the node booted.
    pub joined: bool,
    pub etcd: Etcd,
    /// etcd is silent, and either making no progress or out of time.
    pub hung: bool,
    /// What the data directory holds. It is not read while etcd answers.
    pub data: Data,
    /// `data` was rebuilt on an order, and has yet to be moved into place.
    pub rebuilt: bool,
    /// The image has no `etcdutl` that can raise the revision.
    pub cannot_bump: bool,
    pub record: Fact<Record>,
    /// Whose log the permit vouches for. There is none without a Pacemaker controller to bind it to.
    #[serde(rename = "token")]
    pub permit: Option<Identity>,
    #[serde(rename = "can_hold_token")]
    pub can_hold_permit: bool,
    pub config: Config,
    #[serde(rename = "obstacle")]
    pub start_problem: Option<StartProblem>,
    /// etcd keeps crashing on this data, or this node has just failed its monitor to let its peer take over.
    pub unfit: bool,
    pub bundle: Bundle,
    /// This node's report, from the same query as the peer's. If that fails, the last one known to be published.
    pub published: Option<Report>,
    /// The documented rescue, or `podman-etcd seed`, ordered this node to go on alone.
    pub rescue: bool,
    /// `podman-etcd rejoin` gave this data up.
    pub renounced: bool,
    /// `force_new_cluster` on this node is the agent's own claim, and no order.
    pub own_claim: bool,
    /// The index in `revision.json`, when it is time to publish it.
    pub revision: Option<u64>,
    /// The revision of the keys in the database, read only before a launch.
    pub stored_revision: Option<u64>,
    pub quorumless_for: Duration,
    /// Somebody else has just started etcd, so its initial corruption check may be why it has no quorum.
    pub may_be_checking: bool,
    /// How long `restart_no_leave` has been set beside an etcd that serves.
    pub flag_idle_for: Duration,
    pub witness: Option<Witness>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Config {
    /// `config.yaml` is out of the way, so nobody can start etcd.
    Held,
    /// `config.yaml` has settings meant for one start, or the container's follow-up work is due.
    Unsettled,
    Steady,
}

/// What keeps etcd from being launched here.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum StartProblem {
    /// OpenShift has not handed etcd over yet.
    Handover(Problem),
    /// Something is missing or in the way, and may yet come or go by itself.
    Host(Problem),
    /// A file is there, and cannot be used.
    Broken(Problem),
    Certificate(Problem),
}

impl StartProblem {
    pub fn problem(&self) -> &Problem {
        let (StartProblem::Handover(it)
        | StartProblem::Host(it)
        | StartProblem::Broken(it)
        | StartProblem::Certificate(it)) = self;
        it
    }
}

/// The CA bundle on disk, against the one that etcd loaded.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Bundle {
    Loaded,
    Changed { stable_for: Duration },
    Unusable(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Cluster {
    pub fencing: bool,
    pub managed: bool,
    pub peer: Presence,
    /// This instance is next to be stopped.
    pub stops_here: bool,
}

/// The peer, as Pacemaker's scheduler sees it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Presence {
    /// The peer is fenced, has Pacemaker shut down, or is no node of this cluster.
    Offline,
    /// The peer is lost and not yet fenced, or still joining.
    Doubtful,
    Stopped,
    /// The peer's start runs or is due.
    Starting,
    /// The peer's instance is started, stopping or failed.
    Running,
}

#[derive(Clone, Debug, Serialize)]
pub struct Peer {
    pub name: String,
    pub report: Fact<Report>,
    pub etcd: Etcd,
    /// The peer published a report when it was last seen, so it runs this agent.
    pub reported_before: bool,
    /// OpenShift is deleting the peer's Machine.
    pub being_deleted: bool,
    /// How long the peer's instance has been down for a planned restart.
    pub restarting_for: Duration,
    pub turn_for: Duration,
    /// How long a start has waited to hear what data the peer has.
    pub unheard_for: Duration,
    /// How long Pacemaker has shown the peer as neither there nor fenced.
    pub lost_for: Duration,
    /// How long the peer has run etcd and left `revision` unmarked.
    pub unmarked_for: Duration,
}

impl Here {
    /// Whether etcd has been without quorum for `limit`, and not for a reason that passes by itself.
    pub fn is_overdue(&self, limit: Duration) -> bool {
        self.quorumless_for >= limit && !self.may_be_checking
    }

    pub fn identity(&self) -> Option<Identity> {
        self.etcd.status().map(|status| status.identity).or(self.data.log().map(|log| log.identity))
    }

    pub fn role(&self) -> Option<Role> {
        self.etcd.status().map(|status| status.role()).or(self.data.role())
    }

    /// The record, unless it is about other data.
    pub fn own_record(&self) -> Option<&Record> {
        self.record.known().filter(|record| self.identity() == Some(record.identity))
    }

    pub fn is_seeding(&self) -> bool {
        self.own_record().is_some_and(|record| record.seed.is_some())
    }

    pub fn holds_permit(&self) -> bool {
        self.permit.is_some() && self.permit == self.identity()
    }

    pub fn holding(&self) -> Holding {
        match (&self.record, self.data.role()) {
            _ if self.renounced => Holding::new(Data::Empty, None),
            // The record may have held a seed, after which this member must not run beside the other.
            (Fact::Unknown(why), role) if role != Some(Role::Alone) => Holding::new(Data::Unknown(why.clone()), None),
            (record, _) => Holding::new(self.data.clone(), record.known()),
        }
    }

    pub fn offer(&self, starting: bool) -> Report {
        let fit = !self.unfit && self.dispute() != Some(Dispute::Behind);
        Report::Offer(Offer { holding: self.holding(), starting, fit, witness: self.stance() })
    }

    /// The chain that is set on this node.
    pub fn witness_chain(&self) -> Option<ChainId> {
        self.witness.as_ref()?.chain
    }

    /// What this node tells its peer about the witness.
    pub fn stance(&self) -> Option<Stance> {
        self.witness.as_ref()?.published()
    }

    pub fn dispute(&self) -> Option<Dispute> {
        self.own_record().filter(|_| !self.renounced)?.dispute
    }

    /// The beginning of a command line that runs `etcdctl` in the container.
    pub fn etcdctl(&self) -> String {
        format!("podman exec {} etcdctl", word(&self.container))
    }

    pub fn published_active(&self) -> Option<&Active> {
        self.published.as_ref().and_then(Report::active)
    }
}

impl Facts {
    pub fn attribute(&self, attribute: Attribute) -> Option<&str> {
        self.attributes.known()?.here(attribute)
    }

    pub fn peer_attribute(&self, attribute: Attribute) -> Option<&str> {
        self.attributes.known()?.peer(attribute)
    }

    pub fn presence(&self) -> Option<Presence> {
        self.cluster.known().map(|cluster| cluster.peer)
    }

    pub fn peer_is_online(&self) -> bool {
        matches!(self.presence(), Some(Presence::Stopped | Presence::Starting | Presence::Running))
    }

    /// Whether Pacemaker has lost the peer, fenced or not.
    pub fn peer_is_gone(&self) -> bool {
        matches!(self.presence(), Some(Presence::Offline | Presence::Doubtful))
    }

    pub fn peer_offer(&self) -> Option<&Offer> {
        self.peer.report.known().and_then(Report::offer)
    }

    pub fn peer_active(&self) -> Option<&Active> {
        self.peer.report.known().and_then(Report::active)
    }

    /// The orders that either node knows of.
    pub fn orders(&self) -> Orders {
        let own = self.here.record.known().map(|record| record.orders).unwrap_or_default();
        own.and(self.peer.report.known().map(Report::orders).unwrap_or_default())
    }

    /// What a node without data writes down before it joins. It can be promoted, and take writes, before its proof,
    /// and must even then be able to show that the peer's orders are spent.
    pub fn joining_record(&self) -> Option<Record> {
        let (serving, orders) = (self.peer.etcd.serving()?, self.peer_active()?.orders);
        let identity = Identity { member: serving.member(Who::Me)?.id, ..serving.identity };
        (!orders.is_empty()).then_some(Record { orders, ..Record::of(identity) })
    }

    pub fn peer_is_starting(&self) -> bool {
        !self.here.single
            && (self.occasion == Occasion::PeerStarting
                || self.presence() == Some(Presence::Starting)
                || self.peer_offer().is_some_and(|offer| offer.starting))
    }

    /// Whether the peer runs the shell agent. A missing report alone proves nothing: this agent's may not have been
    /// published yet.
    pub fn peer_is_shell(&self) -> bool {
        self.peer.report.is_absent()
            && self.attributes.known().is_some_and(|attributes| {
                let silent = if self.peer_is_online() { attributes.peer_probed } else { !self.peer.reported_before };
                silent && !attributes.peer_is_marked()
            })
    }

    pub fn is_ordered(&self) -> bool {
        self.here.rescue || (self.attribute(Attribute::ForceNewCluster).is_some() && !self.has_own_claim())
    }

    pub fn has_own_claim(&self) -> bool {
        self.here.own_claim || self.attribute(Attribute::OwnClaim).is_some()
    }

    pub fn peer_is_ordered(&self) -> bool {
        self.peer_is_online() && self.peer_attribute(Attribute::ForceNewCluster).is_some()
    }

    pub fn standalone_names_peer(&self) -> bool {
        self.attribute(Attribute::StandaloneNode).is_some_and(|name| name == self.peer.name)
    }

    /// Why Pacemaker's view, the attributes or the peer's report could not be read.
    pub fn unread(&self) -> Option<&str> {
        match (&self.cluster, &self.attributes, &self.peer.report) {
            (Fact::Unknown(why), ..) | (_, Fact::Unknown(why), _) | (.., Fact::Unknown(why)) => Some(why),
            _ => None,
        }
    }

    pub fn sees_distrust(&self) -> bool {
        matches!(self.here.etcd, Etcd::Untrusted(_)) || matches!(self.peer.etcd, Etcd::Untrusted(_))
    }

    pub fn has_distrust(&self) -> bool {
        self.sees_distrust() || self.peer_active().is_some_and(|active| active.distrust)
    }

    /// Whether this node's name sorts before the peer's, which settles a tie.
    pub fn is_first(&self) -> bool {
        self.here.name < self.peer.name
    }
}
