//! A set of trusted certificates.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::path::Path;

use openssl::error::ErrorStack;
use openssl::sha::sha256;
use openssl::stack::Stack;
use openssl::x509::store::X509StoreBuilder;
use openssl::x509::verify::X509VerifyFlags;
use openssl::x509::{X509, X509StoreContext, X509VerifyResult};

use super::pem::{self, Block};
use super::{CertError, Problem, expiry};
use crate::digest::hex;

/// The certificates of a CA file. Two bundles are equal when they hold the same certificates, whatever their order,
/// repeats and comments.
#[derive(Clone)]
pub struct Bundle {
    certificates: Vec<X509>,
    /// The certificates sorted and written out again, which makes it the same for equal bundles.
    pem: Vec<u8>,
    hidden_from_etcd: bool,
}

impl Bundle {
    pub fn read(path: &Path) -> Result<Self, CertError> {
        pem::read(path, Self::from_blocks)
    }

    pub fn parse(text: &str) -> Result<Self, Problem> {
        Self::from_blocks(&pem::visible_blocks(text)?)
    }

    /// Whether two files spell the same certificates. This is a quick test, and a no proves nothing.
    pub fn is_same_in(one: &Path, other: &Path) -> bool {
        let texts = |path| pem::read(path, |blocks| Ok(blocks.iter().map(Block::text).collect::<BTreeSet<_>>())).ok();
        texts(one).is_some_and(|one| !one.is_empty() && Some(one) == texts(other))
    }

    pub(super) fn from_blocks(blocks: &[Block]) -> Result<Self, Problem> {
        // etcd does not start with anything else in its bundle.
        if let Some(other) = blocks.iter().find(|block| !block.is_certificate()) {
            return Err(Problem::NotACertificate(other.line));
        }
        let hidden_from_etcd = blocks.iter().any(|block| block.hidden_by.is_some());
        Ok(Self { hidden_from_etcd, ..Self::of(pem::certificates(blocks)?)? })
    }

    pub fn of(certificates: impl IntoIterator<Item = X509>) -> Result<Self, openssl::error::ErrorStack> {
        let mut by_pem = BTreeMap::new();
        for certificate in certificates {
            by_pem.insert(certificate.to_pem()?, certificate);
        }
        Ok(Self {
            hidden_from_etcd: false,
            pem: by_pem.keys().flatten().copied().collect(),
            certificates: by_pem.into_values().collect(),
        })
    }

    pub fn certificates(&self) -> &[X509] {
        &self.certificates
    }

    /// Whether etcd would skip a certificate in the file, behind a byte order mark or indentation. It skips none
    /// in `to_pem`.
    pub fn is_partly_hidden_from_etcd(&self) -> bool {
        self.hidden_from_etcd
    }

    pub fn to_pem(&self) -> Vec<u8> {
        self.pem.clone()
    }

    /// The SHA-256 of `to_pem`, in hex.
    pub fn fingerprint(&self) -> String {
        hex(&sha256(&self.pem))
    }

    /// Whether a chain, leaf first, is in date and leads to any certificate of the bundle, root or not.
    pub fn trusts(&self, chain: &[X509]) -> Result<(), String> {
        let (leaf, intermediates) = chain.split_first().ok_or("there is no certificate")?;
        let mut reason = "none of its CAs issued the certificate".to_owned();
        for anchor in self.anchors(chain) {
            let outcome = verify(anchor, leaf, intermediates, X509VerifyFlags::empty());
            match outcome.map_err(|error| format!("OpenSSL failed: {error}"))? {
                Ok(_) => return Ok(()),
                Err(failure) => reason = failure,
            }
        }
        Err(reason)
    }

    /// The ways from a chain's leaf to a certificate of the bundle, whatever their dates.
    pub(super) fn paths(&self, chain: &[X509]) -> Vec<Vec<X509>> {
        let Some((leaf, intermediates)) = chain.split_first() else { return Vec::new() };
        // Of an intermediate and its renewal, OpenSSL takes the first.
        let mut intermediates = intermediates.to_vec();
        intermediates.sort_by_key(|link| Reverse(expiry::end(link)));
        let path = |anchor| verify(anchor, leaf, &intermediates, X509VerifyFlags::NO_CHECK_TIME).ok()?.ok();
        self.anchors(chain).filter_map(path).collect()
    }

    /// The certificates that could anchor a chain. They are to be tried one at a time: of two CAs with one name OpenSSL
    /// may try only the first, where Go tries both.
    fn anchors(&self, chain: &[X509]) -> impl Iterator<Item = &X509> {
        self.certificates.iter().filter(|anchor| {
            chain.first() == Some(anchor) || chain.iter().any(|link| anchor.issued(link) == X509VerifyResult::OK)
        })
    }
}

/// The path from the leaf to the anchor, or what is wrong with it.
fn verify(
    anchor: &X509,
    leaf: &X509,
    intermediates: &[X509],
    flags: X509VerifyFlags,
) -> Result<Result<Vec<X509>, String>, ErrorStack> {
    let mut store = X509StoreBuilder::new()?;
    store.add_cert(anchor.clone())?;
    store.set_flags(flags | X509VerifyFlags::PARTIAL_CHAIN)?;
    let mut untrusted = Stack::new()?;
    intermediates.iter().try_for_each(|certificate| untrusted.push(certificate.clone()))?;
    let outcome = X509StoreContext::new()?.init(&store.build(), leaf, &untrusted, |context| {
        if context.verify_cert()? {
            return Ok(Ok(context.chain().into_iter().flatten().map(ToOwned::to_owned).collect()));
        }
        let whose = if context.error_depth() == 0 { "" } else { "at a CA, " };
        Ok(Err(format!("{whose}{}", context.error().error_string())))
    });
    // A bad signature stays on this thread's error queue, where a later TLS call would take it for its own.
    drop(ErrorStack::get());
    outcome
}

impl PartialEq for Bundle {
    fn eq(&self, other: &Self) -> bool {
        self.pem == other.pem
    }
}

impl Eq for Bundle {}

impl fmt::Debug for Bundle {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "Bundle({} certificates, {})", self.certificates.len(), self.fingerprint())
    }
}
