//! What is on the disk of a host that OpenShift has handed etcd over to.

use std::net::Ipv4Addr;

use openssl::asn1::Asn1Time;
use openssl::ec::{EcGroup, EcKey};
use openssl::hash::MessageDigest;
use openssl::nid::Nid;
use openssl::pkey::{PKey, Private};
use openssl::x509::extension::{BasicConstraints, SubjectAlternativeName};
use openssl::x509::{X509, X509Name};
use prost::encoding::{bytes, uint64};

use super::{Host, file};

pub const CLUSTER_ID: u64 = 0xc1;
pub const MEMBER_ID: u64 = 1;
pub const PULL_SECRET: &str = "c2VjcmV0LW9mLXRoZS10ZXN0";

pub fn install(host: &Host, own_address: Ipv4Addr) {
    let manifest = include_str!("../../samples/pod.json").replace("/var/lib/etcd", &host.text_path("data"));
    host.write(file::MANIFEST, manifest);
    host.write(file::AUTHFILE, format!(r#"{{"auths": {{"registry.example": {{"auth": "{PULL_SECRET}"}}}}}}"#));
    host.write(file::REVISION, format!(r#"{{"clusterId": {CLUSTER_ID}, "maxRaftIndex": 50}}"#));
    let ca = certificate(None);
    host.write(file::BUNDLE, ca.0.to_pem().unwrap());
    for (cert_file, key_file) in [(file::PEER_CERT, file::PEER_KEY), (file::SERVING_CERT, file::SERVING_KEY)] {
        let (cert, key) = certificate(Some((&ca, own_address)));
        host.write(cert_file, cert.to_pem().unwrap());
        host.write(key_file, key.private_key_to_pem_pkcs8().unwrap());
    }
}

type Signed = (X509, PKey<Private>);

/// A CA, or a leaf for an address.
fn certificate(leaf: Option<(&Signed, Ipv4Addr)>) -> Signed {
    let key = EcKey::generate(&EcGroup::from_curve_name(Nid::X9_62_PRIME256V1).unwrap()).unwrap();
    let key = PKey::from_ec_key(key).unwrap();
    let mut name = X509Name::builder().unwrap();
    name.append_entry_by_nid(Nid::COMMONNAME, if leaf.is_some() { "leaf" } else { "ca" }).unwrap();
    let name = name.build();
    let mut builder = X509::builder().unwrap();
    builder.set_version(2).unwrap();
    builder.set_subject_name(&name).unwrap();
    builder.set_issuer_name(leaf.map_or(&name, |(ca, _)| ca.0.subject_name())).unwrap();
    builder.set_not_before(&Asn1Time::from_unix(0).unwrap()).unwrap();
    builder.set_not_after(&Asn1Time::days_from_now(365).unwrap()).unwrap();
    builder.set_pubkey(&key).unwrap();
    let extension = match leaf {
        Some((_, ip)) => SubjectAlternativeName::new().ip(&ip.to_string()).build(&builder.x509v3_context(None, None)),
        None => BasicConstraints::new().critical().ca().build(),
    };
    builder.append_extension(extension.unwrap()).unwrap();
    builder.sign(leaf.map_or(&key, |(ca, _)| &ca.1), MessageDigest::sha256()).unwrap();
    (builder.build(), key)
}

/// The write-ahead log of the first of these voters.
pub fn log_of(voters: &[Ipv4Addr]) -> Vec<u8> {
    const METADATA: u64 = 1;
    const ENTRY: u64 = 2;
    const STATE: u64 = 3;
    const CRC_SEED: u64 = 4;
    const SNAPSHOT: u64 = 5;
    let mut records = vec![
        (CRC_SEED, Vec::new()),
        (METADATA, message(&[MEMBER_ID, CLUSTER_ID], None)),
        (SNAPSHOT, message(&[0, 0], None)),
    ];
    for (id, address) in (MEMBER_ID..).zip(voters) {
        let member = format!(r#"{{"id":{id},"peerURLs":["https://{address}:2380"]}}"#);
        let addition = message(&[0, 0, id], Some(member.into()));
        records.push((ENTRY, message(&[1, 1, id], Some(addition))));
    }
    records.push((STATE, message(&[1, 0, voters.len() as u64], None)));

    let (mut log, mut crc) = (Vec::new(), 0);
    for (kind, data) in records {
        crc = crc32c::crc32c_append(crc, &data);
        let record = message(&[kind, crc.into()], Some(data));
        let padding = record.len().next_multiple_of(8) - record.len();
        let mark = if padding == 0 { 0 } else { (0x80 | padding as u64) << 56 };
        log.extend([&(record.len() as u64 | mark).to_le_bytes(), &record[..], &[0; 8][..padding]].concat());
    }
    log.resize(4096, 0);
    log
}

/// Protobuf with numbers in the first fields, and perhaps bytes in the next.
fn message(numbers: &[u64], last: Option<Vec<u8>>) -> Vec<u8> {
    let mut encoded = Vec::new();
    (1..).zip(numbers).for_each(|(tag, number)| uint64::encode(tag, number, &mut encoded));
    last.inspect(|last| bytes::encode(numbers.len() as u32 + 1, last, &mut encoded));
    encoded
}
