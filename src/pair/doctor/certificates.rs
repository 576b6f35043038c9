//! This node's certificates and its CA bundle.

use jiff::Timestamp;

use crate::engine::agent::Agent;
use crate::files::name_of;
use crate::pair::audit::{Check, Finding, Level, command, found};
use crate::sys::certs::fitness::{Flaw, Purpose, Unfit};
use crate::sys::certs::{self, Bundle, CertError, Leaf, Problem, TlsFiles};
use rules::health::Pair;
use rules::state::facts;

const CHECK: Check = Check::Certificates;
const DAY: i64 = 86_400;
const WARNING_DAYS: i64 = 30;

pub fn audit(agent: &Agent, pair: &Pair) -> Vec<Finding> {
    let (as_peer, as_server) = (Purpose::Peer(agent.node.ip), Purpose::Server(agent.node.ip));
    let files = match agent.current_setup() {
        Ok((setup, _)) if setup.serving != setup.client => vec![(setup.client, as_peer), (setup.serving, as_server)],
        Ok((setup, _)) => vec![(setup.client, as_peer)],
        Err(_) => vec![(agent.client_files(), as_peer)],
    };
    let mut findings = on_disk(&files);
    match &pair.facts.here.bundle {
        facts::Bundle::Loaded => {}
        facts::Bundle::Changed { .. } => findings.push(found(CHECK, "the CA bundle has changed").but(
            Level::Warning,
            "etcd to have loaded it, for which the agent restarts etcd once both members serve",
            command(["podman-etcd", "restart", "--resource", &agent.resource]),
        )),
        // Any other fault has been found above, in the file that has it.
        facts::Bundle::Unusable(why) if findings.iter().any(|it| it.found == *why && !distrusts(&files)) => {}
        facts::Bundle::Unusable(why) => findings.push(found(CHECK, why).but(
            Level::Error,
            "a CA bundle that trusts both nodes",
            certs::replace(&agent.client_files().ca),
        )),
    }
    findings
}

/// Whether the bundle and a leaf are each sound and do not fit, so that either may be the wrong one.
fn distrusts(files: &[(TlsFiles, Purpose)]) -> bool {
    let mut faults = files.iter().filter_map(|(files, _)| certs::check(&Bundle::read(&files.ca).ok()?, files).err());
    faults.any(|fault| matches!(fault.problem, Problem::Untrusted(_)))
}

fn on_disk(files: &[(TlsFiles, Purpose)]) -> Vec<Finding> {
    let examine = |(files, purpose): &(TlsFiles, Purpose)| {
        let bundle = Bundle::read(&files.ca)?;
        certs::check(&bundle, files)?;
        match bundle.admits(&Leaf::read(files)?.chain, *purpose, Timestamp::now()) {
            Ok(()) => expiry(files),
            Err(unfit) => Ok(refused(files, unfit)),
        }
    };
    let mut findings: Vec<_> = files.iter().map(|files| examine(files).unwrap_or_else(|it| broken(&it))).collect();
    findings.dedup_by(|a, b| a.found == b.found);
    findings
}

fn expiry(files: &TlsFiles) -> Result<Finding, CertError> {
    let certs::Expiry { at, path } = certs::expiry(files)?;
    let days = (at.as_second() - Timestamp::now().as_second()).div_euclid(DAY);
    let what = if path == files.cert { "" } else { "holds the CA in use, which " };
    Ok(found(CHECK, format!("{} {what}expires in {days} days", name_of(&path))).unless(
        days >= WARNING_DAYS,
        Level::Warning,
        format!("at least {WARNING_DAYS} days left, in the whole chain"),
        certs::renew(&path, path != files.cert),
    ))
}

fn refused(files: &TlsFiles, unfit: Unfit) -> Finding {
    // The etcd that runs now may be old enough to read it.
    let level = if unfit.flaw == Flaw::NegativeSerial { Level::Warning } else { Level::Error };
    let wanted = match unfit.flaw {
        Flaw::Address(_) => "this node's address as a subject alternative name",
        _ => "a certificate that etcd accepts",
    };
    if unfit.is_in_bundle {
        return found(CHECK, unfit.in_files(files)).but(level, wanted, certs::replace(&files.ca));
    }
    found(CHECK, format!("{} {unfit}", name_of(&files.cert))).but(level, wanted, certs::renew(&files.cert, false))
}

fn broken(error: &CertError) -> Finding {
    found(CHECK, error).but(Level::Error, "a PEM file that etcd can read, in date and trusted", certs::cure(error))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sys::certs::testing::{Identity, Request};

    #[test]
    fn names_the_file_that_lacks_the_address_or_is_about_to_expire() {
        let folder = tempfile::tempdir().unwrap();
        let files = TlsFiles { ca: "ca.crt".into(), cert: "a.crt".into(), key: "a.key".into() }.under(folder.path());
        let finding = |ip: &str| on_disk(&[(files.clone(), Purpose::Peer(ip.parse().unwrap()))]).remove(0);
        assert!(finding("127.0.0.1").found.starts_with("ca.crt: does not exist"));
        let ca = Request { days: -1..10, ..Request::ca("ca") }.signed_by(None);
        Identity::issue(&ca, "a").write(&ca, &files);
        let [leaf, bundle] = ["192.0.2.77", "127.0.0.1"].map(finding);
        assert_eq!((leaf.level, leaf.found.as_str()), (Level::Error, "a.crt does not name 192.0.2.77"));
        assert_eq!(bundle.level, Level::Warning);
        assert!(bundle.found.starts_with("ca.crt holds the CA in use, which expires in "), "{}", bundle.found);
    }
}
