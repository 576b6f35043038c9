//! Certificates and keys on disk: what they hold, and whether they fit together.

pub mod authority;
mod bundle;
mod changed;
mod cure;
mod expiry;
#[cfg(test)]
mod faults;
pub mod fitness;
mod leaf;
pub mod pem;
#[cfg(test)]
pub mod testing;
#[cfg(test)]
mod tests;

use std::path::{Path, PathBuf};

pub use bundle::Bundle;
pub use changed::changed_at;
pub use cure::{cure, renew, replace};
pub use expiry::{Expiry, end, expiry, start};
use fitness::{Flaw, Unfit};
pub use leaf::Leaf;
use openssl::asn1::{Asn1Time, Asn1TimeRef};
use openssl::error::ErrorStack;
use openssl::nid::Nid;
use openssl::x509::X509;
use pem::Block;

pub use crate::config::params::TlsFiles;
use crate::input::{BadFile, Unreadable, quote};

pub type CertError = BadFile<Problem>;

/// What is wrong with a certificate or key file. No variant holds anything from inside a file, which may be a key.
#[derive(Debug, thiserror::Error)]
pub enum Problem {
    #[error("does not exist")]
    Missing,
    #[error(transparent)]
    Unreadable(#[from] Unreadable),
    #[error("the PEM block at line {0} is cut off")]
    CutOff(usize),
    #[error("the PEM block at line {0} is damaged")]
    Damaged(usize),
    #[error("the PEM block at line {0} is not a certificate")]
    NotACertificate(usize),
    #[error("its lines end in CR alone, and must end in LF or CRLF")]
    CarriageReturns,
    #[error("etcd cannot read the PEM block at line {0}, because of {1}")]
    Hidden(usize, &'static str),
    #[error("its chain is in the wrong order: the node's own certificate must come first")]
    OutOfOrder { from_end: usize },
    #[error("holds no PEM certificate")]
    NoCertificate,
    #[error("holds no PEM private key")]
    NoKey,
    #[error("is encrypted, and etcd cannot ask for a passphrase")]
    Encrypted,
    #[error("is not the key of {}", crate::files::name_of(.0))]
    WrongKey(PathBuf),
    #[error("holds a key that is not the certificate's")]
    KeyOfAnother,
    #[error("expired on {0}")]
    Expired(String),
    #[error("holds a CA in use that expired on {0}")]
    CaExpired(jiff::Timestamp),
    #[error("is not valid until {0}")]
    NotYetValid(String),
    #[error("is not trusted by the CA bundle: {0}")]
    Untrusted(String),
    #[error(transparent)]
    Unfit(Unfit),
    #[error("holds the CA {}, which {}", quote(.0), .1)]
    UnfitCa(String, Flaw),
    #[error("OpenSSL failed: {0}")]
    OpenSsl(#[from] ErrorStack),
}

/// Checks that etcd can read the certificate and key in `files`, and that they match, are in date and are trusted
/// by `bundle`.
pub fn check(bundle: &Bundle, files: &TlsFiles) -> Result<(), CertError> {
    let chain = Leaf::read(files)?.chain;
    pem::read(&files.key, |blocks| leaf::key_block(blocks)?.check_visible())?;
    let distrust = pem::read(&files.cert, |blocks| {
        let links = blocks.iter().filter(|block| block.is_certificate());
        links.clone().take(1).try_for_each(Block::check_visible)?;
        chain.first().map_or(Err(Problem::NoCertificate), check_dates)?;
        // A later link that etcd skips does harm only if the chain needs it.
        let seen = links.clone().zip(&chain).filter(|(block, _)| block.hidden_by.is_none()).map(|(_, it)| it.clone());
        let distrust = bundle.trusts(&seen.collect::<Vec<_>>()).err();
        links.filter(|_| distrust.is_some()).try_for_each(Block::check_visible).map(|()| distrust)
    })?;
    let Some(why) = distrust else { return Ok(()) };
    Err(match bundle.first_to_expire(&chain).filter(|(at, _)| *at < jiff::Timestamp::now()) {
        Some((at, in_bundle)) => BadFile::new(if in_bundle { &files.ca } else { &files.cert }, Problem::CaExpired(at)),
        None => BadFile::new(&files.cert, Problem::Untrusted(why)),
    })
}

/// The seconds until the first of the file's certificates expires. They are negative once one has.
pub fn expires_in(path: &Path) -> Result<i64, CertError> {
    pem::read(path, |blocks| {
        let certificates = pem::certificates(blocks)?;
        certificates.iter().try_fold(i64::MAX, |least, next| Ok(least.min(seconds_until(next.not_after())?)))
    })
}

pub fn common_name(certificate: &X509) -> Option<String> {
    let entry = certificate.subject_name().entries_by_nid(Nid::COMMONNAME).next()?;
    Some(String::from_utf8_lossy(entry.data().as_slice()).into())
}

fn check_dates(certificate: &X509) -> Result<(), Problem> {
    if seconds_until(certificate.not_after())? < 0 {
        return Err(Problem::Expired(certificate.not_after().to_string()));
    }
    if seconds_until(certificate.not_before())? > 0 {
        return Err(Problem::NotYetValid(certificate.not_before().to_string()));
    }
    Ok(())
}

fn seconds_until(time: &Asn1TimeRef) -> Result<i64, ErrorStack> {
    let span = Asn1Time::days_from_now(0)?.diff(time)?;
    Ok(i64::from(span.days) * 86_400 + i64::from(span.secs))
}
