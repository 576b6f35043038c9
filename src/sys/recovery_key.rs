//! The key to the site's files. They are encrypted as CMS by the system's OpenSSL, and `openssl cms -decrypt` opens them.

use std::fmt;
use std::path::Path;
use std::str::FromStr;

use encoding_rs::UTF_8;
use openssl::asn1::{Asn1Integer, Asn1Time};
use openssl::base64;
use openssl::bn::BigNum;
use openssl::cms::{CMSOptions, CmsContentInfo};
use openssl::ec::{EcGroup, EcKey};
use openssl::error::ErrorStack;
use openssl::hash::MessageDigest;
use openssl::nid::Nid;
use openssl::pkey::{Id, PKey, Private};
use openssl::stack::Stack;
use openssl::symm::Cipher;
use openssl::x509::{X509, X509Name};

use crate::input::{self, BadFile, Unreadable};

const KEY_FILE_LIMIT: usize = 64 << 10;

/// The public half of a key, in DER. As text it is one line of Base64.
#[derive(Clone, Debug, PartialEq)]
pub struct Recipient(Vec<u8>);

pub struct Key(PKey<Private>);

/// No error repeats its text, which may be a secret key.
#[derive(Debug, thiserror::Error)]
pub enum Problem {
    #[error("must be a public key, as `podman-etcd backup keygen FILE` prints it")]
    NoRecipient,
    #[error(transparent)]
    Unreadable(#[from] Unreadable),
    #[error("does not exist")]
    Missing,
    #[error("is not a secret key with no passphrase, as `podman-etcd backup keygen` writes it")]
    NoKey,
    #[error("was encrypted to another key, or is damaged")]
    NotOpened,
}

impl FromStr for Recipient {
    type Err = Problem;

    fn from_str(text: &str) -> Result<Recipient, Problem> {
        let key = base64::decode_block(text).and_then(|der| PKey::public_key_from_der(&der)).ok();
        let der = key.filter(|key| key.id() == Id::EC).and_then(|key| key.public_key_to_der().ok());
        der.map(Recipient).ok_or(Problem::NoRecipient)
    }
}

impl fmt::Display for Recipient {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&base64::encode_block(&self.0))
    }
}

impl Recipient {
    pub fn encrypt(&self, plain: &[u8]) -> Result<Vec<u8>, ErrorStack> {
        let mut recipients = Stack::new()?;
        recipients.push(self.certificate()?)?;
        CmsContentInfo::encrypt(&recipients, plain, Cipher::aes_256_gcm(), CMSOptions::BINARY)?.to_der()
    }

    /// OpenSSL encrypts only to a certificate. Nothing checks this one, so any key may sign it.
    fn certificate(&self) -> Result<X509, ErrorStack> {
        let (mut name, mut draft, now) = (X509Name::builder()?, X509::builder()?, Asn1Time::days_from_now(0)?);
        name.append_entry_by_nid(Nid::COMMONNAME, "recovery key")?;
        let (name, serial) = (name.build(), Asn1Integer::from_bn(&*BigNum::from_u32(1)?)?);
        draft.set_serial_number(&serial)?;
        draft.set_subject_name(&name)?;
        draft.set_issuer_name(&name)?;
        draft.set_not_before(&now)?;
        draft.set_not_after(&now)?;
        draft.set_pubkey(&*PKey::public_key_from_der(&self.0)?)?;
        draft.sign(&Key::generate()?.0, MessageDigest::sha256())?;
        Ok(draft.build())
    }
}

impl Key {
    pub fn generate() -> Result<Key, ErrorStack> {
        PKey::from_ec_key(EcKey::generate(&*EcGroup::from_curve_name(Nid::X9_62_PRIME256V1)?)?).map(Key)
    }

    /// The file may have come out of a password manager or an editor.
    pub fn read(path: &Path) -> Result<Key, BadFile<Problem>> {
        let read = || {
            let bytes = input::read(path, KEY_FILE_LIMIT)?.ok_or(Problem::Missing)?;
            let text = UTF_8.decode(&bytes).0;
            let pem = Vec::from_iter(text.split(['\r', '\n']).map(str::trim).filter(|it| !it.is_empty())).join("\n");
            // With no callback, OpenSSL would ask for a passphrase on the terminal.
            let key = PKey::private_key_from_pem_callback(pem.as_bytes(), |_| Ok(0)).ok();
            key.filter(|key| key.id() == Id::EC).map(Key).ok_or(Problem::NoKey)
        };
        read().map_err(|problem| BadFile::new(path, problem))
    }

    pub fn recipient(&self) -> Result<Recipient, ErrorStack> {
        self.0.public_key_to_der().map(Recipient)
    }

    pub fn to_pem(&self) -> Result<Vec<u8>, ErrorStack> {
        self.0.private_key_to_pem_pkcs8()
    }

    pub fn decrypt(&self, file: &[u8]) -> Result<Vec<u8>, Problem> {
        let opened = CmsContentInfo::from_der(file).and_then(|it| it.decrypt_without_cert_check(&self.0));
        opened.map_err(|_| Problem::NotOpened)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sealed(key: &Key) -> Vec<u8> {
        key.recipient().unwrap().to_string().parse::<Recipient>().unwrap().encrypt(b"the CA\n").unwrap()
    }

    #[test]
    fn a_key_opens_its_file_however_it_was_saved() {
        let (key, saved) = (Key::generate().unwrap(), tempfile::NamedTempFile::new().unwrap());
        let pem = String::from_utf8(key.to_pem().unwrap()).unwrap();
        let windows = format!("\u{feff}the fleet's key\r\n  {}", pem.replace('\n', " \r\n  "));
        for text in [pem.into(), windows.encode_utf16().flat_map(u16::to_le_bytes).collect(), Vec::from(windows)] {
            std::fs::write(&saved, text).unwrap();
            assert_eq!(Key::read(saved.path()).unwrap().decrypt(&sealed(&key)).unwrap(), b"the CA\n");
        }
    }

    #[test]
    fn another_key_opens_nothing_and_no_flipped_bit_gives_other_text() {
        let key = Key::generate().unwrap();
        let file = sealed(&key);
        assert!(Key::generate().unwrap().decrypt(&file).is_err() && key.decrypt(&file[..file.len() - 1]).is_err());
        for at in 0..file.len() {
            let mut flipped = file.clone();
            flipped[at] ^= 1;
            assert!(key.decrypt(&flipped).ok().is_none_or(|plain| plain == b"the CA\n"), "flipped at {at}");
        }
    }

    #[test]
    fn neither_a_secret_key_nor_a_mistyped_one_is_a_recipient() {
        let key = Key::generate().unwrap();
        let (text, secret) = (key.recipient().unwrap().to_string(), key.0.private_key_to_pkcs8().unwrap());
        let mistyped = format!("{}{}{}", &text[..60], if &text[60..61] == "A" { "B" } else { "A" }, &text[61..]);
        for bad in [base64::encode_block(&secret), mistyped, text[..100].into(), String::new()] {
            assert!(bad.parse::<Recipient>().is_err(), "{bad}");
        }
    }
}
