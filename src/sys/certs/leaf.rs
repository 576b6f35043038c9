//! A node's certificate and its key.

use std::fmt;
use std::net::IpAddr;

use openssl::error::ErrorStack;
use openssl::pkey::{PKey, Private};
use openssl::x509::X509;

use super::pem::{self, Block};
use super::{CertError, Problem, TlsFiles};
use crate::input::BadFile;

#[derive(Clone)]
pub struct Leaf {
    /// The node's own certificate, then any that follow it in the file. Never empty.
    pub chain: Vec<X509>,
    pub key: PKey<Private>,
}

impl Leaf {
    pub fn read(files: &TlsFiles) -> Result<Self, CertError> {
        let chain = pem::read(&files.cert, pem::certificates)?;
        let key = pem::read(&files.key, private_key)?;
        match chain.iter().position(|link| link.public_key().is_ok_and(|public| public.public_eq(&key))) {
            Some(0) => Ok(Self { chain, key }),
            Some(place) => Err(BadFile::new(&files.cert, Problem::OutOfOrder { from_end: chain.len() - place })),
            None => Err(BadFile::new(&files.key, Problem::WrongKey(files.cert.clone()))),
        }
    }

    /// Reads a chain and its key from text that is about to be written to the files, and so must be as etcd can read
    /// it.
    pub fn parse(chain: &str, key: &str) -> Result<Self, Problem> {
        let (chain, key) = (pem::certificates(&pem::visible_blocks(chain)?)?, private_key(&pem::visible_blocks(key)?)?);
        if chain[0].public_key()?.public_eq(&key) { Ok(Self { chain, key }) } else { Err(Problem::KeyOfAnother) }
    }

    pub fn own(&self) -> &X509 {
        &self.chain[0]
    }

    pub fn chain_pem(&self) -> Result<Vec<u8>, ErrorStack> {
        Ok(self.chain.iter().map(|link| link.to_pem()).collect::<Result<Vec<_>, _>>()?.concat())
    }

    /// The chain and the key together, so that one rename replaces both.
    pub fn to_pem(&self) -> Result<Vec<u8>, ErrorStack> {
        Ok([self.chain_pem()?, self.key.private_key_to_pem_pkcs8()?].concat())
    }
}

pub(super) fn names(certificate: &X509, ip: IpAddr) -> bool {
    let octets = match ip {
        IpAddr::V4(ip) => ip.octets().to_vec(),
        IpAddr::V6(ip) => ip.octets().to_vec(),
    };
    certificate.subject_alt_names().is_some_and(|names| names.iter().any(|name| name.ipaddress() == Some(&octets)))
}

pub(super) fn key_block(blocks: &[Block]) -> Result<&Block, Problem> {
    blocks.iter().find(|block| block.label.ends_with("PRIVATE KEY")).ok_or(Problem::NoKey)
}

/// The first key, as Go takes it: PKCS#1, SEC1 or PKCS#8, told apart by content and not by label.
fn private_key(blocks: &[Block]) -> Result<PKey<Private>, Problem> {
    let block = key_block(blocks)?;
    if block.is_encrypted() { Err(Problem::Encrypted) } else { block.decode(PKey::private_key_from_der) }
}

impl fmt::Debug for Leaf {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let subjects: Vec<_> = self.chain.iter().map(|certificate| certificate.subject_name()).collect();
        formatter.debug_struct("Leaf").field("chain", &subjects).finish_non_exhaustive()
    }
}
