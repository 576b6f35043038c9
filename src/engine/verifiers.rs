//! Tries new certificates on all that will check them: each member's running etcd, each bundle and each clock.

use jiff::{SignedDuration, Timestamp};
use openssl::x509::X509;
use rules::ops::certs::clock::{Clock, set_clock};
use rules::ops::{Refusal, refuse};

use super::agent::Agent;
use super::cure;
use super::payload::{Contents, Payload};
use crate::config::params::Node;
use crate::deadline::{Deadline, secs};
use crate::sys::certs::authority::{Authority, CURRENT};
use crate::sys::certs::fitness::{Flaw, Purpose, check_dates};
use crate::sys::certs::{self, Bundle, Leaf};
use crate::sys::etcd::peer_port;
use crate::sys::etcd::tls::{Credentials, Handshake};

pub struct Verifiers {
    pub agent: Agent,
    /// The clocks that could be read, beside that of this process.
    pub clocks: Vec<Clock>,
}

/// The deadline of one look. Each has its own, as a dead peer must not use up the caller's time.
fn soon() -> Deadline {
    Deadline::after(secs(3))
}

/// The clock of a member's etcd, which tells the time only to a client that it accepts.
pub fn clock_of(agent: &Agent, node: &Node, deadline: Deadline) -> Option<Clock> {
    let credentials = agent.credentials().ok()?.ignoring_dates();
    read_clock(&node.name, || peer_port::date(&credentials, node.ip, deadline))
}

/// Compares the clock of `node` with this one. `ask` gives its time in whole seconds.
pub fn read_clock(node: &str, ask: impl FnOnce() -> Option<Timestamp>) -> Option<Clock> {
    let (asked, told, answered) = (Timestamp::now(), ask()?, Timestamp::now());
    Some(Clock::read(node, told.as_second(), asked.as_second()..=answered.as_second()))
}

pub fn time_on(clock: &Clock) -> Timestamp {
    Timestamp::now().checked_add(SignedDuration::from_secs(clock.ahead_by)).unwrap_or(Timestamp::MAX)
}

/// Whether the payload replaces an expired CA. Once the CA has expired there is no trust to keep, and no member takes
/// the new certificates until it restarts.
fn is_rescue(payload: &Payload, contents: &Contents) -> bool {
    let replaces_all = payload.provisioning.is_none() && contents.bundle.is_some() && contents.leaf.is_some();
    let is_spent = |ca: Authority| ca.has_expired() || Some(ca.certificate()) == contents.newest_ca.as_ref();
    replaces_all && Authority::read(CURRENT).ok().flatten().is_none_or(is_spent)
}

impl Verifiers {
    pub fn find(agent: Agent) -> Verifiers {
        let nodes = agent.params.node_ip_map.nodes().iter();
        Verifiers { clocks: nodes.filter_map(|node| clock_of(&agent, node, soon())).collect(), agent }
    }

    /// When a new certificate should begin. Where the peer's clock is unknown, a new certificate begins with `ca`, so
    /// that it is valid wherever that is.
    pub fn safe_start(&self, ca: &X509) -> Option<Timestamp> {
        if self.knows_peers_clock() { None } else { certs::start(ca) }
    }

    pub fn clocks_agree(&self) -> bool {
        self.knows_peers_clock() && !self.clocks.iter().any(Clock::disagrees)
    }

    fn knows_peers_clock(&self) -> bool {
        self.agent.peer.as_ref().is_none_or(|peer| self.clocks.iter().any(|clock| clock.node == peer.name))
    }

    /// Refuses a payload, for either node, that a member would not work with.
    pub fn check(&self, payload: &Payload) -> Result<(), Refusal> {
        let contents = payload.contents().or_else(|why| refuse::<_, Refusal>(format!("the file sent {why}"), None))?;
        let (agent, name) = (&self.agent, &payload.node);
        let Some(node) = agent.params.node_ip_map.get(name) else {
            return refuse(format!("node_ip_map has no entry for {name}"), None);
        };
        let (purpose, is_rescue) = (Purpose::Peer(node.ip), is_rescue(payload, &contents));
        contents.newest_ca.iter().try_for_each(|ca| self.check_ca(ca))?;
        if let Some(leaf) = &contents.leaf {
            let what = format!("the new certificate of {name}");
            let bundle = contents.bundle.clone().map_or_else(|| self.bundle_on_disk(), Ok)?;
            self.check_chain(&what, &leaf.chain, &bundle, purpose)?;
            if !is_rescue {
                self.check_on_own_bundles(&what, leaf, purpose)?;
                self.check_on_members(&what, leaf)?;
            }
        }
        let Some(bundle) = contents.bundle.as_ref().filter(|_| !is_rescue) else { return Ok(()) };
        if let Some(leaf) = &contents.leaf {
            return self.check_trusts_members(bundle, leaf);
        }
        let in_use = Leaf::read(&agent.client_files());
        let in_use = in_use.or_else(|error| refuse::<_, Refusal>(error.to_string(), cure::certificate(&error).cure))?;
        let what = format!("with the new CA bundle, the certificate of {}", agent.node.name);
        self.check_chain(&what, &in_use.chain, bundle, Purpose::Peer(agent.node.ip))?;
        self.check_trusts_members(bundle, &in_use)
    }

    pub fn check_client(&self, leaf: &Leaf, bundle: &Bundle) -> Result<(), Refusal> {
        self.check_chain("the new certificate", &leaf.chain, bundle, Purpose::Client)?;
        self.check_on_members("the new certificate", leaf)
    }

    pub fn check_ca(&self, ca: &X509) -> Result<(), Refusal> {
        self.times().try_for_each(|(clock, now)| {
            check_dates(ca, now).or_else(|flaw| self.refuse_for(format!("the CA {flaw}"), &flaw, clock))
        })
    }

    /// What a member shows, and whether it takes `leaf`. `None` if it does not answer.
    pub fn present(&self, leaf: &Leaf, node: &Node) -> Option<Handshake> {
        let credentials = Credentials::new(self.agent.client_files(), leaf, []).ok()?;
        peer_port::present(&credentials, node.ip, soon()).ok()
    }

    /// The bundle that etcd would get at its next start.
    fn bundle_on_disk(&self) -> Result<Bundle, Refusal> {
        Bundle::read(&self.agent.client_files().ca).or_else(|error| {
            self.agent.loaded_bundle().map_or_else(|| refuse(error.to_string(), cure::certificate(&error).cure), Ok)
        })
    }

    /// The time on each clock. `None` stands for the clock of this process.
    fn times(&self) -> impl Iterator<Item = (Option<&Clock>, Timestamp)> {
        self.clocks.iter().map(|clock| (Some(clock), time_on(clock))).chain([(None, Timestamp::now())])
    }

    fn check_chain(&self, what: &str, chain: &[X509], bundle: &Bundle, purpose: Purpose) -> Result<(), Refusal> {
        self.times().try_for_each(|(clock, now)| {
            let admitted = bundle.admits(chain, purpose, now);
            admitted.or_else(|unfit| self.refuse_for(format!("{what} {unfit}"), &unfit.flaw, clock))
        })
    }

    fn refuse_for(&self, why: String, flaw: &Flaw, clock: Option<&Clock>) -> Result<(), Refusal> {
        if !flaw.is_about_dates() {
            return refuse(why, None);
        }
        let why =
            clock.map_or(format!("by this clock, {why}"), |clock| format!("by the clock of {}, {why}", clock.node));
        match (self.clocks.iter().find(|clock| clock.disagrees()), flaw) {
            (Some(clock), _) => refuse(format!("{why}; {clock}"), set_clock()),
            (None, Flaw::NotYetValid(_)) => refuse(why, set_clock()),
            (None, _) => refuse(why, None),
        }
    }

    /// Refuses a certificate that a running member turns down. A member checks a client's certificate as it does its
    /// peer's: by its own clock, and the bundle that it loaded.
    fn check_on_members(&self, what: &str, leaf: &Leaf) -> Result<(), Refusal> {
        for node in self.agent.params.node_ip_map.nodes() {
            if let Some(alert) = self.present(leaf, node).and_then(|handshake| handshake.refusal) {
                let why = format!("etcd on {} refuses {what} ({alert})", node.name);
                return match self.clocks.iter().find(|clock| clock.disagrees()) {
                    Some(clock) => refuse(format!("{why}; {clock}"), set_clock()),
                    None => refuse(format!("{why}: its clock is wrong, or it has not loaded the CA"), None),
                };
            }
        }
        Ok(())
    }

    /// Refuses a certificate that this node's bundles do not admit. The note of what etcd loaded can lag behind a
    /// restart by hand, so it counts only where etcd does not answer.
    fn check_on_own_bundles(&self, what: &str, leaf: &Leaf, purpose: Purpose) -> Result<(), Refusal> {
        let (agent, what) = (&self.agent, format!("on {}, {what}", self.agent.node.name));
        if !agent.memo.etcd().is_some_and(|etcd| etcd.is_alive()) {
            return Ok(());
        }
        let loaded = agent.loaded_bundle().filter(|_| self.present(leaf, &agent.node).is_none());
        let mut bundles = loaded.into_iter().chain(Bundle::read(&agent.client_files().ca).ok());
        bundles.try_for_each(|bundle| self.check_chain(&what, &leaf.chain, &bundle, purpose))
    }

    fn check_trusts_members(&self, bundle: &Bundle, leaf: &Leaf) -> Result<(), Refusal> {
        for node in self.agent.params.node_ip_map.nodes() {
            let shown = self.present(leaf, node).map(|it| it.shown).filter(|shown| !shown.is_empty());
            let what = format!("with the new CA bundle, the certificate of {}", node.name);
            shown.map_or(Ok(()), |chain| self.check_chain(&what, &chain, bundle, Purpose::Peer(node.ip)))?;
        }
        Ok(())
    }
}
