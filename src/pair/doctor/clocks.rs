//! The peer's clock against this node's, and what each node makes of the other's certificate.

use jiff::Timestamp;
use rules::ops::certs::clock::{Clock, TOLERANCE, set_clock};
use rules::state::advice::Advice;

use crate::config::params::Node;
use crate::deadline::secs;
use crate::engine::agent::Agent;
use crate::engine::verifiers::{clock_of, time_on};
use crate::pair::audit::{Check, Finding, Level, found};
use crate::sys::certs::fitness::{Flaw, Purpose};
use crate::sys::certs::{self, Bundle, Leaf};
use crate::sys::etcd::peer_port;

const CHECK: Check = Check::Clocks;

/// Says nothing of a peer whose etcd is silent, which the check of the ports finds.
pub fn audit(agent: &Agent) -> Vec<Finding> {
    let Some((peer, credentials)) = agent.peer.as_ref().zip(agent.credentials().ok()) else { return Vec::new() };
    let soon = || agent.deadline.within(secs(2));
    let Ok(handshake) = peer_port::present(&credentials, peer.ip, soon()) else { return Vec::new() };
    let clock = clock_of(agent, peer, soon());
    let files = agent.client_files();
    let (bundle, own) = (Bundle::read(&files.ca).ok(), Leaf::read(&files).ok());
    let judge = |chain: &[_], node: &Node, at| bundle.as_ref()?.admits(chain, Purpose::Peer(node.ip), at).err();
    let own_fault = |at| judge(&own.as_ref()?.chain, &agent.node, at);
    let theirs = judge(&handshake.shown, peer, Timestamp::now());

    let compared = match (&clock, handshake.refusal) {
        (Some(clock), _) => {
            let faults = [own_fault(time_on(clock)), own_fault(Timestamp::now())];
            Some(compare(clock, faults.iter().chain([&theirs]).flatten().any(|unfit| unfit.flaw.is_about_dates())))
        }
        // A certificate that is bad here too has its own finding, and says nothing of the peer's clock.
        (None, Some(alert)) if own_fault(Timestamp::now()).is_none() && !alert.contains("unknown ca") => {
            let why = format!("{} refuses this node's certificate, which is in date by this clock: {alert}", peer.name);
            Some(found(CHECK, why).advise(Level::Error, "the same time and the same CAs on both nodes", set_clock()))
        }
        (None, None) if theirs.is_none() => {
            let why = format!("etcd on {} does not tell the time", peer.name);
            Some(found(CHECK, why).advise(Level::Unknown, wanted(), set_clock()))
        }
        (None, _) => None,
    };
    // Distrust has its own finding, as have dates where a clock is wrong.
    let is_news = |flaw: &Flaw| match flaw {
        Flaw::Untrusted(_) | Flaw::NegativeSerial => false,
        flaw => !flaw.is_about_dates() || !clock.as_ref().is_some_and(Clock::disagrees),
    };
    let theirs = theirs.filter(|unfit| !unfit.is_in_bundle && is_news(&unfit.flaw)).map(|unfit| {
        let fix = Advice::run(certs::renew(&files.cert, false)).on(&peer.name);
        let why = format!("the certificate of {} {unfit}", peer.name);
        found(Check::Certificates, why).advise(Level::Error, "a certificate that etcd accepts", fix)
    });
    theirs.into_iter().chain(compared).collect()
}

fn wanted() -> String {
    format!("the same time on both nodes, to within {TOLERANCE} s")
}

fn compare(clock: &Clock, spoils_certificate: bool) -> Finding {
    let level = if spoils_certificate { Level::Error } else { Level::Warning };
    let finding = found(CHECK, clock);
    if clock.disagrees() { finding.advise(level, wanted(), set_clock()) } else { finding }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_difference_is_an_error_once_it_puts_a_certificate_out_of_date() {
        let level = |ahead_by, spoils| compare(&Clock { node: "b".into(), ahead_by }, spoils).level;
        assert_eq!([level(1, true), level(-60, false), level(60, true)], [Level::Ok, Level::Warning, Level::Error]);
    }
}
