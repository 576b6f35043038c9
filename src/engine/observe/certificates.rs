//! The certificates on disk, against those that the running etcd loaded.

use std::net::{IpAddr, SocketAddr};

use jiff::Timestamp;
use openssl::x509::X509;

use crate::config::params::{CLIENT_PORT, Node, PEER_PORT};
use crate::deadline::secs;
use crate::engine::agent::Agent;
use crate::engine::cure;
use crate::files::name_of;
use crate::sys::certs::fitness::{Flaw, Purpose, Unfit};
use crate::sys::certs::{self, Bundle, CertError, Leaf, TlsFiles};
use crate::sys::etcd::client::knock;
use crate::sys::etcd::setup::Setup;
use rules::state::facts::StartProblem;

pub fn check_leaves(bundle: &Bundle, setup: &Setup) -> Result<(), CertError> {
    certs::check(bundle, &setup.client)?;
    certs::check(bundle, &setup.serving)
}

pub fn start_problem(setup: &Setup) -> Option<StartProblem> {
    let files = [&setup.client, &setup.serving].map(|files| [&files.ca, &files.cert, &files.key]);
    if let Some(missing) = files.as_flattened().iter().find(|path| !path.exists()) {
        return Some(StartProblem::Host(cure::missing(missing)));
    }
    let checked = Bundle::read(&setup.client.ca).and_then(|bundle| check_leaves(&bundle, setup));
    checked.err().map(|error| StartProblem::Certificate(cure::certificate(&error)))
}

/// The file to blame for a failed handshake with this node's own etcd.
pub fn culprit(agent: &Agent) -> Option<CertError> {
    let setup = agent.container_setup().ok()?;
    let bundle = agent.loaded_bundle().or_else(|| Bundle::read(&setup.client.ca).ok())?;
    let unfit = |(files, purpose): (&TlsFiles, Purpose)| {
        let unfit = bundle.admits(&Leaf::read(files).ok()?.chain, purpose, Timestamp::now()).err()?;
        // Only some builds of etcd mind that, so it explains nothing.
        (unfit.flaw != Flaw::NegativeSerial).then(|| unfit.in_files(files))
    };
    check_leaves(&bundle, &setup).err().or_else(|| leaves(&setup, agent.node.ip).into_iter().find_map(unfit))
}

fn leaves(setup: &Setup, ip: IpAddr) -> [(&TlsFiles, Purpose); 2] {
    [(&setup.client, Purpose::Peer(ip)), (&setup.serving, Purpose::Server(ip))]
}

/// What etcd would refuse with a new bundle. A flaw that it lives with already must not hold a reload up.
fn new_flaw(new: &Bundle, loaded: Option<&Bundle>, chain: &[X509], purpose: Purpose) -> Option<Unfit> {
    let judge = |bundle: &Bundle| bundle.admits(chain, purpose, Timestamp::now()).err();
    judge(new).filter(|unfit| loaded.and_then(judge).as_ref() != Some(unfit))
}

/// The bundle that an etcd started by somebody else has loaded, if that differs from what is noted.
pub fn loaded_by_adopted(agent: &Agent) -> Option<Bundle> {
    let process = agent.memo.etcd().filter(|_| agent.memo.state.etcd.is_adopted() && !agent.memo.bundle_overridden)?;
    let path = agent.client_files().ca;
    let on_disk = Bundle::read(&path).ok()?;
    let is_older_than_etcd = certs::changed_at(&path).is_some_and(|changed| changed <= process.started_at());
    // With nothing noted there is no sign of a change, and installing this agent restarts nothing.
    (is_older_than_etcd || agent.loaded_bundle().is_none()).then_some(on_disk)
}

pub fn new_bundle(agent: &Agent) -> Result<Option<String>, String> {
    Ok(changed(agent).map_err(|error| error.to_string())?.map(|bundle| bundle.fingerprint()))
}

fn changed(agent: &Agent) -> Result<Option<Bundle>, CertError> {
    let Ok(setup) = agent.container_setup() else { return Ok(None) };
    if Bundle::is_same_in(&setup.client.ca, &agent.store.loaded_bundle()) {
        return Ok(None);
    }
    let on_disk = Bundle::read(&setup.client.ca)?;
    let loaded = loaded_by_adopted(agent).or_else(|| agent.loaded_bundle());
    if loaded.as_ref().is_none_or(|loaded| *loaded == on_disk) {
        return Ok(None);
    }
    check_leaves(&on_disk, &setup)?;
    for (files, purpose) in leaves(&setup, agent.node.ip) {
        if let Some(unfit) = new_flaw(&on_disk, loaded.as_ref(), &Leaf::read(files)?.chain, purpose) {
            return Err(unfit.in_files(files));
        }
    }
    Ok(Some(on_disk))
}

/// Why the bundle on disk would cut this node off from a peer that answers, judged by what the peer really shows.
pub fn problem_with_peer(agent: &Agent, peer: &Node) -> Option<String> {
    let (credentials, path) = (agent.credentials().ok()?, agent.client_files().ca);
    let bundle = Bundle::read(&path).ok()?;
    let (file, name) = (name_of(&path), &peer.name);
    let loaded = agent.loaded_bundle();
    [(PEER_PORT, Purpose::Peer(peer.ip)), (CLIENT_PORT, Purpose::Server(peer.ip))].into_iter().find_map(
        |(port, purpose)| match knock(&credentials, SocketAddr::new(peer.ip, port), agent.deadline.within(secs(2))) {
            Ok(chain) => {
                let unfit =
                    || new_flaw(&bundle, loaded.as_ref(), &chain, purpose).map(|it| format!("its certificate {it}"));
                bundle.trusts(&chain).err().or_else(unfit).map(|why| format!("{file} would not trust {name}: {why}"))
            }
            Err(why) => Some(format!("cannot check {file} against {name}: {why}")),
        },
    )
}

#[cfg(test)]
mod tests {
    use openssl::ec::{EcGroup, EcKey};
    use openssl::nid::Nid;

    use super::*;
    use crate::sys::certs::testing::{Identity, Request};

    #[test]
    fn only_a_flaw_that_comes_with_the_new_bundle_holds_a_reload_up() {
        let key = EcKey::generate(&EcGroup::from_curve_name(Nid::SECP256K1).unwrap()).unwrap().try_into().unwrap();
        let [own, next, unreadable] =
            [Identity::root("own"), Identity::root("next"), Request { key, ..Request::ca("odd") }.signed_by(None)];
        let chain = [own.issue("n").certificate];
        let flaw = |added: &Identity, ip: &str| {
            let loaded = Bundle::of([own.certificate.clone()]).unwrap();
            let new = Bundle::of([&own, added].map(|it| it.certificate.clone())).unwrap();
            new_flaw(&new, Some(&loaded), &chain, Purpose::Peer(ip.parse().unwrap())).map(|unfit| unfit.flaw)
        };
        assert_eq!(flaw(&unreadable, "127.0.0.1"), Some(Flaw::Key));
        assert_eq!([flaw(&next, "127.0.0.1"), flaw(&next, "192.0.2.1")], [None, None]);
    }
}
