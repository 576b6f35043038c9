//! Certificates as OpenShift issues them: RSA, with keys in PKCS#1.

use crate::shell::now;
use anyhow::Result;
use openssl::asn1::Asn1Time;
use openssl::bn::{BigNum, MsbOption};
use openssl::hash::MessageDigest;
use openssl::pkey::{PKey, Private};
use openssl::rsa::Rsa;
use openssl::x509::extension::{
    AuthorityKeyIdentifier, BasicConstraints, ExtendedKeyUsage, KeyUsage, SubjectAlternativeName, SubjectKeyIdentifier,
};
use openssl::x509::{X509, X509Builder, X509NameBuilder};
use std::net::IpAddr;

const DAY: i64 = 86_400;

#[derive(Clone)]
pub struct Pair {
    pub certificate: X509,
    pub key: PKey<Private>,
}

impl Pair {
    /// A new authority, with a name that no other has.
    pub fn authority() -> Result<Self> {
        let (mut draft, key) = draft(&format!("etcd-signer@{:.3}", now()), 365, None)?;
        draft.append_extension(BasicConstraints::new().critical().ca().build()?)?;
        draft.append_extension(KeyUsage::new().critical().digital_signature().key_cert_sign().build()?)?;
        draft.append_extension(SubjectKeyIdentifier::new().build(&draft.x509v3_context(None, None))?)?;
        draft.sign(&key, MessageDigest::sha256())?;
        Ok(Self { certificate: draft.build(), key })
    }

    /// A certificate for servers and clients that expires in `days`, which may be negative.
    pub fn issue(&self, name: &str, ip: Option<IpAddr>, days: i64) -> Result<Self> {
        let (mut draft, key) = draft(name, days, Some(&self.certificate))?;
        let mut names = SubjectAlternativeName::new();
        names.dns("localhost").ip("127.0.0.1").ip("::1");
        if let Some(ip) = ip {
            names.ip(&ip.to_string());
        }
        let context = draft.x509v3_context(Some(&self.certificate), None);
        for extension in [
            names.build(&context)?,
            AuthorityKeyIdentifier::new().keyid(true).build(&context)?,
            BasicConstraints::new().critical().build()?,
            KeyUsage::new().critical().digital_signature().key_encipherment().build()?,
            ExtendedKeyUsage::new().server_auth().client_auth().build()?,
        ] {
            draft.append_extension(extension)?;
        }
        draft.sign(&self.key, MessageDigest::sha256())?;
        Ok(Self { certificate: draft.build(), key })
    }

    pub fn certificate_pem(&self) -> Result<Vec<u8>> {
        Ok(self.certificate.to_pem()?)
    }

    pub fn key_pem(&self) -> Result<Vec<u8>> {
        Ok(self.key.rsa().map_or_else(|_| self.key.private_key_to_pem_pkcs8(), |rsa| rsa.private_key_to_pem())?)
    }
}

fn draft(name: &str, days: i64, issuer: Option<&X509>) -> Result<(X509Builder, PKey<Private>)> {
    let key = PKey::from_rsa(Rsa::generate(2048)?)?;
    let mut subject = X509NameBuilder::new()?;
    subject.append_entry_by_text("CN", name)?;
    let subject = subject.build();
    let mut serial = BigNum::new()?;
    serial.rand(63, MsbOption::ONE, false)?;
    let mut draft = X509::builder()?;
    draft.set_version(2)?;
    draft.set_serial_number(&*serial.to_asn1_integer()?)?;
    draft.set_subject_name(&subject)?;
    draft.set_issuer_name(issuer.map_or(&subject, |issuer| issuer.subject_name()))?;
    draft.set_not_before(&*Asn1Time::from_unix(now() as i64 - 30 * DAY)?)?;
    draft.set_not_after(&*Asn1Time::from_unix(now() as i64 + days * DAY)?)?;
    draft.set_pubkey(&key)?;
    Ok((draft, key))
}
