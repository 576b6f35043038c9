//! Whether etcd would take a certificate. It checks with Go's library, which refuses much that OpenSSL accepts.

#[cfg(test)]
mod tests;

use std::collections::BTreeSet;
use std::net::IpAddr;

use jiff::Timestamp;
use openssl::ec::Asn1Flag;
use openssl::nid::Nid;
use openssl::pkey::Id;
use openssl::x509::{X509, X509ExtendedKeyUsage as Usage, X509KeyUsage};

use super::{Bundle, CertError, Problem, TlsFiles, common_name, expiry, leaf};
use crate::input::{BadFile, quote};

/// The sizes that an RSA key may have. The agent's OpenSSL takes no shorter key, and Go no longer one.
const RSA_BITS: std::ops::RangeInclusive<u32> = 2048..=8192;
const TLS_CURVES: [Nid; 3] = [Nid::X9_62_PRIME256V1, Nid::SECP384R1, Nid::SECP521R1];
const SIGNATURES: [Nid; 6] = [
    Nid::SHA256WITHRSAENCRYPTION,
    Nid::SHA384WITHRSAENCRYPTION,
    Nid::SHA512WITHRSAENCRYPTION,
    Nid::ECDSA_WITH_SHA256,
    Nid::ECDSA_WITH_SHA384,
    Nid::ECDSA_WITH_SHA512,
];
/// Each hash that Go takes for RSA-PSS, with the one length of salt that it takes beside it.
const PSS: [(&str, &str); 3] = [("sha256", "0x20"), ("sha384", "0x30"), ("sha512", "0x40")];
/// Go cannot read a certificate in which one of these extensions is critical.
const NEVER_CRITICAL: [&str; 3] =
    ["X509v3 Authority Key Identifier", "X509v3 Subject Key Identifier", "Authority Information Access"];
/// The extensions that Go understands are those of X.509 itself, whose names begin so.
const STANDARD: &str = "X509v3 ";
/// The kinds of name constraint that Go understands.
const CONSTRAINTS: [&str; 6] = ["Permitted:", "Excluded:", "DNS:", "IP:", "email:", "URI:"];

#[derive(Clone, Copy, Debug)]
pub enum Purpose {
    /// A member is both server and client to its peer.
    Peer(IpAddr),
    Server(IpAddr),
    Client,
}

#[derive(Debug, PartialEq, thiserror::Error)]
#[error("{}{flaw}", ca.as_ref().map(|name| format!("comes with the CA {}, which ", quote(name))).unwrap_or_default())]
pub struct Unfit {
    /// The CA that has the flaw, if the leaf does not.
    pub ca: Option<String>,
    pub is_in_bundle: bool,
    pub flaw: Flaw,
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Flaw {
    #[error("is not valid until {0}")]
    NotYetValid(Timestamp),
    #[error("expired on {0}")]
    Expired(Timestamp),
    #[error("is not trusted by the CA bundle: {0}")]
    Untrusted(String),
    #[error("does not name {0}")]
    Address(IpAddr),
    #[error("lacks the {0}")]
    Usage(&'static str),
    #[error("has a key that etcd cannot use: it takes RSA of 2048 to 8192 bits, P-256, P-384, P-521 or Ed25519")]
    Key,
    #[error("is signed with {0}, which etcd does not accept")]
    Signature(String),
    #[error("lacks the basic constraint CA:TRUE")]
    NotACa,
    #[error("spells its issuer's name in other bytes than the issuer does")]
    IssuerName,
    #[error("has the critical extension {0}, which etcd does not accept")]
    Critical(String),
    #[error("has the extension {0} twice")]
    Repeated(String),
    #[error("has an alternative name that is not ASCII")]
    Name,
    #[error("has a negative serial number, which etcd cannot read if it was built with Go 1.23 or later")]
    NegativeSerial,
}

impl Unfit {
    /// Names the file that holds the flawed certificate.
    pub fn in_files(self, files: &TlsFiles) -> CertError {
        match self {
            Unfit { ca: Some(name), is_in_bundle: true, flaw } => BadFile::new(&files.ca, Problem::UnfitCa(name, flaw)),
            unfit => BadFile::new(&files.cert, Problem::Unfit(unfit)),
        }
    }
}

impl Flaw {
    pub fn is_about_dates(&self) -> bool {
        matches!(self, Flaw::NotYetValid(_) | Flaw::Expired(_))
    }
}

impl Bundle {
    /// Judges a chain, leaf first, as an etcd with this bundle would at the time `at`.
    pub fn admits(&self, chain: &[X509], purpose: Purpose, at: Timestamp) -> Result<(), Unfit> {
        let blame = |link: &X509, flaw| {
            let is_leaf = chain.first() == Some(link);
            let ca = (!is_leaf).then(|| common_name(link).unwrap_or_default());
            Unfit { ca, is_in_bundle: !is_leaf && self.certificates().contains(link), flaw }
        };
        let untrusted = || {
            let flaw = Flaw::Untrusted(self.trusts(chain).err().unwrap_or_default());
            Unfit { ca: None, is_in_bundle: false, flaw }
        };
        let own = chain.first().ok_or_else(untrusted)?;
        check_leaf(own, purpose).map_err(|flaw| blame(own, flaw))?;
        let check_path = |path: &Vec<X509>| {
            for (link, issuer) in path.iter().zip(&path[1..]) {
                check_signature(link, issuer).map_err(|flaw| blame(link, flaw))?;
                check_issuer(issuer).map_err(|flaw| blame(issuer, flaw))?;
            }
            path.iter().try_for_each(|link| {
                let checked = check_critical(link).and(check_usage(link, purpose)).and(check_dates(link, at));
                checked.map_err(|flaw| blame(link, flaw))
            })
        };
        let outcomes = self.paths(chain).iter().map(check_path).reduce(Result::or);
        outcomes.unwrap_or_else(|| Err(untrusted()))?;
        // etcd does not start with a bundle of which it cannot read every certificate, needed or not.
        let mut all = chain.iter().chain(self.certificates());
        all.try_for_each(|link| check_readable(link).map_err(|flaw| blame(link, flaw)))
    }
}

pub fn check_dates(certificate: &X509, at: Timestamp) -> Result<(), Flaw> {
    match (expiry::start(certificate), expiry::end(certificate)) {
        (Some(start), _) if at < start => Err(Flaw::NotYetValid(start)),
        (_, Some(end)) if at > end => Err(Flaw::Expired(end)),
        _ => Ok(()),
    }
}

fn require(holds: bool, flaw: Flaw) -> Result<(), Flaw> {
    if holds { Ok(()) } else { Err(flaw) }
}

fn check_leaf(own: &X509, purpose: Purpose) -> Result<(), Flaw> {
    require(has_usable_key(own, &TLS_CURVES), Flaw::Key)?;
    let (Purpose::Peer(ip) | Purpose::Server(ip)) = purpose else { return Ok(()) };
    require(leaf::names(own, ip), Flaw::Address(ip))?;
    // Go ignores a leaf's key usage, but the agent's OpenSSL does not.
    let serves = X509KeyUsage::DIGITAL_SIGNATURE | X509KeyUsage::KEY_ENCIPHERMENT | X509KeyUsage::KEY_AGREEMENT;
    require(own.key_usage().is_none_or(|usage| usage.intersects(serves)), Flaw::Usage("key usage digitalSignature"))
}

fn has_usable_key(certificate: &X509, curves: &[Nid]) -> bool {
    certificate.public_key().is_ok_and(|key| match key.id() {
        Id::RSA => RSA_BITS.contains(&key.bits()),
        Id::EC => has_curve_among(certificate, curves),
        kind => kind == Id::ED25519,
    })
}

/// Whether the key is on one of `curves`. That is true also for a key that has no curve. Go knows a curve only by its
/// name, and not by its parameters.
fn has_curve_among(certificate: &X509, curves: &[Nid]) -> bool {
    let key = certificate.public_key().and_then(|key| key.ec_key()).ok();
    key.is_none_or(|key| {
        let is_named = key.group().asn1_flag() == Asn1Flag::NAMED_CURVE;
        is_named && key.group().curve_name().is_some_and(|name| curves.contains(&name))
    })
}

/// The curves that Go knows. Go verifies a signature made on P-224, though its TLS cannot use such a key.
fn known_curves() -> Vec<Nid> {
    [&TLS_CURVES[..], &[Nid::SECP224R1]].concat()
}

fn check_signature(link: &X509, issuer: &X509) -> Result<(), Flaw> {
    let algorithm = link.signature_algorithm().object();
    if algorithm.nid() == Nid::RSASSAPSS {
        let text = text_of(link);
        let has = |line: String| text.lines().any(|it| it.trim() == line);
        let is_standard = PSS.iter().any(|(hash, salt)| {
            has(format!("Hash Algorithm: {hash}"))
                && has(format!("Mask Algorithm: mgf1 with {hash}"))
                && has(format!("Salt Length: {salt}"))
        });
        require(is_standard, Flaw::Signature("RSA-PSS whose hash is weak, or whose salt is not as long".into()))?;
    } else if algorithm.nid().as_raw() != Id::ED25519.as_raw() {
        require(SIGNATURES.contains(&algorithm.nid()), Flaw::Signature(algorithm.to_string()))?;
    }
    // OpenSSL compares names whatever their case, spacing and type of string.
    require(link.issuer_name().to_der().ok() == issuer.subject_name().to_der().ok(), Flaw::IssuerName)
}

fn check_issuer(issuer: &X509) -> Result<(), Flaw> {
    require(has_usable_key(issuer, &known_curves()), Flaw::Key)?;
    let is_ca = |it: &Extension| it.name == "X509v3 Basic Constraints" && it.lines.concat().starts_with("CA:TRUE");
    // Version 3, which is numbered 2, is the first that has extensions.
    require(issuer.version() < 2 || extensions(issuer).iter().any(is_ca), Flaw::NotACa)
}

/// Checks one link's extended key usage. A CA's extended key usage limits all that it issues.
fn check_usage(link: &X509, purpose: Purpose) -> Result<(), Flaw> {
    let allows = |usage| link.extended_key_usage().is_none_or(|allowed| allowed.intersects(usage));
    // For Go "any" is enough. The agent's OpenSSL, which checks servers, wants the usage by name.
    let (serves, dials) = (allows(Usage::SSL_SERVER), allows(Usage::SSL_CLIENT | Usage::ANYEKU));
    require(serves || matches!(purpose, Purpose::Client), Flaw::Usage("extended key usage serverAuth"))?;
    require(dials || matches!(purpose, Purpose::Server(_)), Flaw::Usage("extended key usage clientAuth"))
}

fn check_critical(link: &X509) -> Result<(), Flaw> {
    let is_understood = |it: &Extension| match it.name.as_str() {
        "X509v3 Name Constraints" => it.lines.iter().all(|line| CONSTRAINTS.iter().any(|kind| line.starts_with(kind))),
        name => name.starts_with(STANDARD),
    };
    let unknown = extensions(link).into_iter().find(|it| it.is_critical && !is_understood(it));
    unknown.map_or(Ok(()), |it| Err(Flaw::Critical(it.name)))
}

fn check_readable(certificate: &X509) -> Result<(), Flaw> {
    require(has_curve_among(certificate, &known_curves()), Flaw::Key)?;
    let mut seen = BTreeSet::new();
    for Extension { name, is_critical, .. } in extensions(certificate) {
        require(!is_critical || !NEVER_CRITICAL.contains(&name.as_str()), Flaw::Critical(name.clone()))?;
        require(seen.insert(name.clone()), Flaw::Repeated(name))?;
    }
    let names = certificate.subject_alt_names();
    let mut texts = names.iter().flatten().filter_map(|name| name.dnsname().or(name.email()).or(name.uri()));
    require(texts.all(str::is_ascii), Flaw::Name)?;
    require(!certificate.serial_number().to_bn().is_ok_and(|serial| serial.is_negative()), Flaw::NegativeSerial)
}

struct Extension {
    name: String,
    is_critical: bool,
    lines: Vec<String>,
}

fn text_of(certificate: &X509) -> String {
    String::from_utf8_lossy(&certificate.to_text().unwrap_or_default()).into()
}

/// The certificate's extensions. The binding has no list of extensions, so this takes OpenSSL's printed one, which sets
/// each name in by 12 columns.
fn extensions(certificate: &X509) -> Vec<Extension> {
    let (text, mut all) = (text_of(certificate), Vec::<Extension>::new());
    let listing = text.lines().skip_while(|line| line.trim() != "X509v3 extensions:").skip(1);
    for line in listing.take_while(|line| !line.starts_with("    Signature Algorithm:")) {
        let heading = line.strip_prefix(&" ".repeat(12)).filter(|rest| !rest.starts_with(' '));
        match (heading.and_then(|heading| heading.rsplit_once(':')), all.last_mut()) {
            (Some((name, mark)), _) => {
                all.push(Extension { name: name.into(), is_critical: mark.trim() == "critical", lines: Vec::new() });
            }
            (None, Some(last)) if !line.trim().is_empty() => last.lines.push(line.trim().into()),
            (None, _) => {}
        }
    }
    all
}
