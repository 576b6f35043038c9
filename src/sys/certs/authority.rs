//! The CA that `setup` makes, and the certificates that it issues.

use std::net::IpAddr;
use std::path::Path;

use jiff::Timestamp;
use openssl::asn1::Asn1Time;
use openssl::bn::{BigNum, MsbOption};
use openssl::ec::{EcGroup, EcKey};
use openssl::error::ErrorStack;
use openssl::hash::MessageDigest;
use openssl::nid::Nid;
use openssl::pkey::PKey;
use openssl::x509::extension::{
    AuthorityKeyIdentifier, BasicConstraints, ExtendedKeyUsage, KeyUsage, SubjectAlternativeName, SubjectKeyIdentifier,
};
use openssl::x509::{X509, X509Name};

use super::fitness::check_dates;
use super::{CertError, Leaf, Problem, TlsFiles};

/// The file of the CA in use, outside the folder that the container sees. Each CA's file holds a certificate and its
/// key.
pub const CURRENT: &str = "/etc/podman-etcd/authority/ca.pem";
/// The file of the next CA, which exists only during a rotation.
pub const NEXT: &str = "/etc/podman-etcd/authority/next.pem";

pub const CA_DAYS: u32 = 3650;
pub const LEAF_DAYS: u32 = 730;
/// How far a certificate is backdated, as the peer's or a client's clock may be behind.
const BACKDATED_SECONDS: i64 = 86_400;
/// The common name of a node's certificate. With authentication on, etcd takes the common name for the user, and `root`
/// is one that it cannot lack.
const NODE_USER: &str = "root";

#[derive(Clone)]
pub struct Authority(pub Leaf);

#[derive(Clone, Copy)]
pub struct Validity {
    /// A certificate is valid from this time, or from a day ago if that is earlier.
    pub since: Option<Timestamp>,
    /// The number of days from now until the certificate expires.
    pub days: u32,
}

impl Validity {
    pub fn days(days: u32) -> Validity {
        Validity { since: None, days }
    }
}

enum Subject<'a> {
    Authority,
    Node(&'a str, IpAddr),
    Client(&'a str),
    /// A client that logs in by password. etcd's JSON gateway refuses a certificate with a common name.
    GatewayClient(&'a str),
}

impl Authority {
    pub fn create(since: Option<Timestamp>) -> Result<Authority, ErrorStack> {
        issue(&Subject::Authority, Validity { since, days: CA_DAYS }, None).map(Authority)
    }

    pub fn read(path: impl AsRef<Path>) -> Result<Option<Authority>, CertError> {
        let path = path.as_ref();
        match Leaf::read(&TlsFiles { ca: path.into(), cert: path.into(), key: path.into() }) {
            Err(CertError { problem: Problem::Missing, .. }) => Ok(None),
            read => read.map(|own| Some(Authority(own))),
        }
    }

    pub fn certificate(&self) -> &X509 {
        self.0.own()
    }

    pub fn for_node(&self, name: &str, ip: IpAddr, validity: Validity) -> Result<Leaf, ErrorStack> {
        issue(&Subject::Node(name, ip), validity, Some(self))
    }

    pub fn for_client(&self, name: &str, validity: Validity) -> Result<Leaf, ErrorStack> {
        issue(&Subject::Client(name), validity, Some(self))
    }

    pub fn for_gateway_client(&self, name: &str, validity: Validity) -> Result<Leaf, ErrorStack> {
        issue(&Subject::GatewayClient(name), validity, Some(self))
    }

    pub fn has_expired(&self) -> bool {
        super::end(self.certificate()).is_some_and(|end| end <= Timestamp::now())
    }

    pub fn is_in_date(&self) -> bool {
        check_dates(self.certificate(), Timestamp::now()).is_ok()
    }

    /// Whether this CA has signed the certificate, whatever the dates.
    pub fn has_signed(&self, certificate: &X509) -> bool {
        certificate.verify(&self.0.key).unwrap_or(false)
    }
}

fn issue(subject: &Subject, validity: Validity, issuer: Option<&Authority>) -> Result<Leaf, ErrorStack> {
    let curve = EcGroup::from_curve_name(Nid::X9_62_PRIME256V1)?;
    let key = PKey::from_ec_key(EcKey::generate(&curve)?)?;
    let mut serial = BigNum::new()?;
    serial.rand(127, MsbOption::ONE, false)?;
    let mut name = X509Name::builder()?;
    name.append_entry_by_nid(Nid::ORGANIZATIONNAME, "podman-etcd")?;
    let (field, text) = match subject {
        // Two CAs in one bundle must differ by name.
        Subject::Authority => (Nid::COMMONNAME, format!("etcd CA {}", &serial.to_hex_str()?[..8])),
        Subject::Node(..) => (Nid::COMMONNAME, NODE_USER.into()),
        Subject::Client(name) => (Nid::COMMONNAME, (*name).into()),
        Subject::GatewayClient(name) => (Nid::ORGANIZATIONALUNITNAME, (*name).into()),
    };
    name.append_entry_by_nid(field, &text)?;
    let (name, anchor) = (name.build(), issuer.map(|issuer| issuer.certificate().as_ref()));

    let mut draft = X509::builder()?;
    draft.set_version(2)?;
    draft.set_serial_number(&*serial.to_asn1_integer()?)?;
    draft.set_subject_name(&name)?;
    draft.set_issuer_name(anchor.map_or(&name, |anchor| anchor.subject_name()))?;
    draft.set_pubkey(&key)?;
    let usual = Timestamp::now().as_second() - BACKDATED_SECONDS;
    draft.set_not_before(&*Asn1Time::from_unix(validity.since.map_or(usual, |it| it.as_second().min(usual)))?)?;
    draft.set_not_after(&*Asn1Time::days_from_now(validity.days)?)?;

    let context = draft.x509v3_context(anchor, None);
    let mut extensions = vec![SubjectKeyIdentifier::new().build(&context)?];
    extensions.extend(anchor.map(|_| AuthorityKeyIdentifier::new().keyid(false).build(&context)).transpose()?);
    let signs = || KeyUsage::new().critical().digital_signature().build();
    extensions.extend(match subject {
        Subject::Authority => vec![
            BasicConstraints::new().critical().ca().pathlen(0).build()?,
            KeyUsage::new().critical().key_cert_sign().crl_sign().build()?,
        ],
        Subject::Node(name, ip) => vec![
            signs()?,
            ExtendedKeyUsage::new().server_auth().client_auth().build()?,
            SubjectAlternativeName::new().ip(&ip.to_string()).dns(name).build(&context)?,
        ],
        Subject::Client(_) | Subject::GatewayClient(_) => {
            vec![signs()?, ExtendedKeyUsage::new().client_auth().build()?]
        }
    });
    extensions.into_iter().try_for_each(|extension| draft.append_extension(extension))?;
    draft.sign(issuer.map_or(&key, |issuer| &issuer.0.key), MessageDigest::sha256())?;
    Ok(Leaf { chain: vec![draft.build()], key })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sys::certs::leaf::names;
    use crate::sys::certs::{Bundle, check};

    #[test]
    fn a_nodes_one_file_passes_the_agents_checks_and_only_its_own_ca_trusts_it() {
        let folder = tempfile::tempdir().unwrap();
        let [ca, node] = ["ca.pem", "node.pem"].map(|name| folder.path().join(name));
        assert!(Authority::read(&ca).unwrap().is_none());
        std::fs::write(&ca, Authority::create(None).unwrap().0.to_pem().unwrap()).unwrap();
        let (own, other) = (Authority::read(&ca).unwrap().unwrap(), Authority::create(None).unwrap());
        let ip = "2001:db8::1".parse().unwrap();
        let leaf = own.for_node("a.example", ip, Validity::days(1)).unwrap();
        std::fs::write(&node, leaf.to_pem().unwrap()).unwrap();

        let files = TlsFiles { ca, cert: node.clone(), key: node };
        let is_trusted = |by: &Authority| check(&Bundle::of([by.certificate().clone()]).unwrap(), &files).is_ok();
        assert_eq!([&own, &other].map(is_trusted), [true, false]);
        assert_eq!([&own, &other].map(|it| it.has_signed(leaf.own())), [true, false]);
        let client = own.for_client("app", Validity::days(1)).unwrap();
        assert_eq!([&leaf, &client].map(|it| names(it.own(), ip)), [true, false]);
    }
}
