//! Where a pair's new certificates come from: its own CA, or a folder of the user's.

use std::net::SocketAddr;
use std::path::Path;

use openssl::x509::X509;
use rules::ops::{must_be_plain, refuse};

use crate::config::params::{Node, PEER_PORT, TlsFiles};
use crate::deadline::{Deadline, secs};
use crate::engine::failure::Failure;
use crate::engine::payload::Payload;
use crate::error::Error;
use crate::pair::instance::Instance;
use crate::sys::certs::authority::{Authority, CA_DAYS, CURRENT, NEXT, Validity};
use crate::sys::certs::fitness::Purpose;
use crate::sys::certs::{self, Bundle, CertError, Leaf};
use crate::sys::etcd::client::knock;
use crate::sys::etcd::tls::Credentials;

pub struct Keyring {
    pub current: Authority,
    pub next: Option<Authority>,
    pub files: TlsFiles,
}

impl Keyring {
    pub fn open(instance: &Instance) -> Result<Keyring, Error> {
        must_be_plain(instance.params.plain.is_some(), "the certificates")?;
        let read = |path| Authority::read(path).map_err(Failure::from);
        let (Some(current), Some(files)) = (read(CURRENT)?, instance.params.plain.clone()) else {
            return refuse(format!("the certificates come from a CA of your own: there is no {CURRENT}"), None);
        };
        let keyring = Keyring { current, next: read(NEXT)?, files };
        // A bundle that cannot be read is what a rotation mends.
        let is_foreign = |bundle: Bundle| !keyring.all().any(|it| bundle.certificates().contains(it.certificate()));
        if Bundle::read(&keyring.files.ca).is_ok_and(is_foreign) {
            return refuse(format!("{} does not hold the CA in {CURRENT}", keyring.files.ca.display()), None);
        }
        Ok(keyring)
    }

    pub fn all(&self) -> impl Iterator<Item = &Authority> {
        [&self.current].into_iter().chain(&self.next)
    }

    /// The CA of this node's certificate, which both members are sure to trust also during a rotation.
    pub fn issuer(&self) -> &Authority {
        let own = Leaf::read(&self.files).ok();
        let has_signed = |next: &&Authority| own.as_ref().is_some_and(|own| next.has_signed(own.own()));
        self.next.as_ref().filter(has_signed).unwrap_or(&self.current)
    }

    /// Trusts both CAs, and shows a certificate of one. No clock that takes the CA refuses either.
    pub fn probe(&self, of: &Authority) -> Result<Credentials, Failure> {
        let trusted = Bundle::of(self.all().map(|it| it.certificate().clone()))?;
        let leaf = of.for_client("podman-etcd", Validity { since: certs::start(of.certificate()), days: CA_DAYS })?;
        Ok(Credentials::new(self.files.clone(), &leaf, [&trusted])?.ignoring_dates())
    }
}

/// The certificate that a member shows to its peer.
pub fn shown_by(node: &Node, credentials: &Credentials) -> Option<X509> {
    knock(credentials, SocketAddr::new(node.ip, PEER_PORT), Deadline::after(secs(2))).ok()?.into_iter().next()
}

/// Adds `ca.crt`, `NODE.crt` and `NODE.key` from a folder, once they are seen to fit.
pub fn from_folder(payload: Payload, folder: &Path, node: &Node) -> Result<Payload, Error> {
    let [cert, key] = ["crt", "key"].map(|kind| folder.join(format!("{}.{kind}", node.name)));
    let files = TlsFiles { ca: folder.join("ca.crt"), cert, key };
    let read = || {
        let bundle = Bundle::read(&files.ca)?;
        certs::check(&bundle, &files)?;
        Ok::<_, CertError>((bundle, Leaf::read(&files)?))
    };
    let (bundle, leaf) = read().or_else(|why| refuse::<_, Error>(why.to_string(), None))?;
    if let Err(unfit) = bundle.admits(&leaf.chain, Purpose::Peer(node.ip), jiff::Timestamp::now()) {
        return refuse(format!("{} {unfit}", files.cert.display()), None);
    }
    Ok(payload.with_bundle(&bundle).with_leaf(&leaf)?)
}

/// The name that tells a CA from any other, as `setup` and `rotate-ca` put its serial number in it.
pub fn name_of(authority: &Authority) -> String {
    certs::common_name(authority.certificate()).unwrap_or_default()
}
