//! When a node's chain of trust stops being valid.

use std::path::PathBuf;

use jiff::Timestamp;
use openssl::asn1::{Asn1Time, Asn1TimeRef};
use openssl::x509::X509;

use super::{Bundle, CertError, Problem, TlsFiles, pem};
use crate::input::BadFile;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Expiry {
    pub at: Timestamp,
    /// The file that holds the certificate which expires first.
    pub path: PathBuf,
}

/// The first end among the leaf in `files`, its intermediates, and the CA of the bundle that anchors them.
pub fn expiry(files: &TlsFiles) -> Result<Expiry, CertError> {
    let chain = pem::read(&files.cert, pem::certificates)?;
    let first = Bundle::read(&files.ca)?.first_to_expire(&chain);
    first.ok_or_else(|| BadFile::new(&files.cert, Problem::NoCertificate)).map(|(at, is_ours)| {
        let path = if is_ours { &files.ca } else { &files.cert };
        Expiry { at, path: path.clone() }
    })
}

impl Bundle {
    /// When this bundle stops trusting a chain, and whether a CA of its own is the cause. The longest-lived path
    /// counts, so a CA that was renewed beside its old self is no fault. An untrusted chain ends with its leaf.
    pub fn first_to_expire(&self, chain: &[X509]) -> Option<(Timestamp, bool)> {
        let leaf = chain.first()?;
        let ends = self.paths(chain).into_iter().filter_map(|path| {
            let ends = path.iter().map(|link| Some((end(link)?, link != leaf && self.certificates().contains(link))));
            ends.flatten().min()
        });
        ends.max().or(Some((end(leaf)?, false)))
    }
}

pub fn start(certificate: &X509) -> Option<Timestamp> {
    timestamp(certificate.not_before())
}

pub fn end(certificate: &X509) -> Option<Timestamp> {
    timestamp(certificate.not_after())
}

fn timestamp(time: &Asn1TimeRef) -> Option<Timestamp> {
    let age = Asn1Time::from_unix(0).ok()?.diff(time).ok()?;
    // The date that means "never", the end of 9999, is a day beyond a timestamp.
    Some(Timestamp::from_second(i64::from(age.days) * 86_400 + i64::from(age.secs)).unwrap_or(Timestamp::MAX))
}
