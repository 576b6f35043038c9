use std::path::Path;
use std::process::Command;

use jiff::SignedDuration;

use super::*;
use crate::sys::certs::authority::{Authority, Validity};
use crate::sys::certs::pem;

const IP: IpAddr = IpAddr::V4(std::net::Ipv4Addr::LOCALHOST);
const P256: &str = "-newkey ec -pkeyopt ec_paramgen_curve:P-256";
const RSA: &str = "-newkey rsa:2048";
const IS_CA: &str = "-addext basicConstraints=critical,CA:TRUE";
const NAMED: &str = "-addext subjectAltName=IP:127.0.0.1";

fn shell(folder: &Path, script: &str) {
    let output = Command::new("sh").args(["-ec", script]).current_dir(folder).output().unwrap();
    assert!(output.status.success(), "{script}: {}", String::from_utf8_lossy(&output.stderr));
}

/// Makes a CA and a leaf with these options of `openssl req`, as a user would. `openssl verify` must accept them.
fn judge(ca: &str, leaf: &str, purpose: Purpose) -> Result<(), String> {
    let folder = tempfile::tempdir().unwrap();
    let script = format!(
        "printf '[req]\\ndistinguished_name=n\\n[n]\\n[dir]\\nCN=n\\n' >bare.cnf
         new() {{ n=$1; shift; openssl req -config bare.cnf -x509 -nodes -keyout $n.key -out $n.crt -subj /CN=$n \"$@\"; }}
         new ca {ca}; new n -CA ca.crt -CAkey ca.key {leaf}; openssl verify -CAfile ca.crt n.crt"
    );
    shell(folder.path(), &script);
    let chain = pem::read(&folder.path().join("n.crt"), pem::certificates).unwrap();
    let bundle = Bundle::read(&folder.path().join("ca.crt")).unwrap();
    bundle.admits(&chain, purpose, Timestamp::now()).map_err(|unfit| unfit.to_string())
}

fn assert_refused(ca: &str, leaf: &str, words: &str) {
    let outcome = judge(ca, leaf, Purpose::Peer(IP));
    assert!(outcome.as_ref().is_err_and(|why| why.contains(words)), "{ca} | {leaf}: {outcome:?}");
}

#[test]
fn the_usual_keys_and_signatures_are_taken() {
    let constrained = "-addext 'nameConstraints=critical,permitted;IP:127.0.0.0/255.0.0.0'";
    for (ca, leaf) in [
        (P256.to_owned(), format!("{P256} -addext extendedKeyUsage=critical,serverAuth,clientAuth")),
        (format!("{P256} {constrained}"), "-newkey ed25519".into()),
        ("-newkey ed25519".into(), RSA.into()),
        (format!("{RSA} -sha1"), format!("{P256} -sigopt rsa_padding_mode:pss -sigopt rsa_pss_saltlen:digest")),
    ] {
        assert_eq!(judge(&format!("{ca} {IS_CA}"), &format!("{leaf} {NAMED}"), Purpose::Peer(IP)), Ok(()), "{leaf}");
    }
}

#[test]
fn a_leaf_that_only_openssl_takes_is_refused() {
    let ca = format!("{P256} {IS_CA}");
    for (leaf, words) in [
        (format!("{P256} -sha1"), "is signed with ecdsa-with-SHA1"),
        (format!("{P256} -sha224"), "is signed with ecdsa-with-SHA224"),
        (format!("{P256} -set_serial -5"), "negative serial"),
        (format!("{P256} -pkeyopt ec_paramgen_curve:secp256k1"), "has a key"),
        (format!("{P256} -pkeyopt ec_paramgen_curve:P-224"), "has a key"),
        ("-newkey ed448".into(), "has a key"),
        ("-newkey rsa:1024".into(), "has a key"),
        (format!("{P256} -addext extendedKeyUsage=serverAuth"), "clientAuth"),
        (format!("{P256} -addext extendedKeyUsage=clientAuth"), "serverAuth"),
        (format!("{P256} -addext keyUsage=nonRepudiation"), "digitalSignature"),
        (format!("{P256} -addext nsCertType=critical,server,client"), "critical extension Netscape Cert Type"),
    ] {
        assert_refused(&ca, &format!("{leaf} {NAMED}"), words);
    }
    assert_refused(&ca, &format!("{P256} -addext subjectAltName=DNS:127.0.0.1"), "does not name 127.0.0.1");
    assert_refused(&ca, &format!("{P256} {NAMED},DNS:münchen"), "not ASCII");
    let long_salt = format!("{P256} {NAMED} -sigopt rsa_padding_mode:pss -sigopt rsa_pss_saltlen:max");
    assert_refused(&format!("{RSA} {IS_CA}"), &long_salt, "RSA-PSS");
}

#[test]
fn a_ca_that_only_openssl_takes_is_named() {
    for (ca, words) in [
        (format!("{P256} -addext keyUsage=keyCertSign"), "CA:TRUE"),
        (format!("{P256} {IS_CA} -addext extendedKeyUsage=serverAuth"), "clientAuth"),
        (format!("{P256} {IS_CA} -addext 'nameConstraints=critical,permitted;dirName:dir'"), "Name Constraints"),
        (format!("-newkey rsa:1024 {IS_CA}"), "has a key"),
    ] {
        for words in [words, "comes with the CA"] {
            assert_refused(&ca, &format!("{P256} {NAMED}"), words);
        }
    }
}

#[test]
fn a_certificate_needs_only_the_usage_of_its_purpose() {
    let ca = format!("{P256} {IS_CA}");
    assert_eq!(judge(&ca, &format!("{P256} {NAMED} -addext extendedKeyUsage=serverAuth"), Purpose::Server(IP)), Ok(()));
    assert_eq!(judge(&ca, &format!("{P256} -addext extendedKeyUsage=clientAuth"), Purpose::Client), Ok(()));
}

#[test]
fn a_ca_that_etcd_cannot_read_spoils_the_bundle_though_nothing_needs_it() {
    let (folder, own) = (tempfile::tempdir().unwrap(), Authority::create(None).unwrap());
    let options = "-pkeyopt ec_param_enc:explicit -nodes -keyout key -out ca.crt -subj /CN=other";
    shell(folder.path(), &format!("openssl req -x509 {P256} {options}"));
    let other = pem::read(&folder.path().join("ca.crt"), pem::certificates).unwrap().remove(0);
    let leaf = own.for_node("a", IP, Validity::days(1)).unwrap();
    let outcome = Bundle::of([own.certificate().clone(), other]).unwrap();
    let outcome = outcome.admits(&leaf.chain, Purpose::Peer(IP), Timestamp::now());
    assert_eq!(outcome, Err(Unfit { ca: Some("other".into()), is_in_bundle: true, flaw: Flaw::Key }));
}

#[test]
fn the_dates_of_each_link_count_at_the_time_that_is_given() {
    let days = |count: i64| Timestamp::now() + SignedDuration::from_hours(24 * count);
    let judge = |ca_since, at| {
        let ca = Authority::create(Some(days(ca_since))).unwrap();
        let leaf = ca.for_node("a", IP, Validity { since: Some(days(-5)), days: 2 }).unwrap();
        let outcome = Bundle::of([ca.certificate().clone()]).unwrap().admits(&leaf.chain, Purpose::Peer(IP), days(at));
        outcome.map_err(|unfit| (unfit.is_in_bundle, matches!(unfit.flaw, Flaw::Expired(_))))
    };
    assert_eq!([judge(-9, -4), judge(-9, 1)], [Ok(()), Ok(())]);
    assert_eq!([judge(-9, -6), judge(-9, 3), judge(-2, -3)], [(false, false), (false, true), (true, false)].map(Err));
}
