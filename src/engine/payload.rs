//! The files that `setup`, `certs` and `replace` give a node. A payload holds keys, so it never goes through the CIB.

mod trial;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use encoding_rs::UTF_8;
use openssl::error::ErrorStack;
use openssl::x509::X509;
use serde::{Deserialize, Serialize};

use super::agent::DEFAULT_RUN_ROOT;
use super::failure::Failure;
use crate::config::backup;
use crate::config::params::{ParamError, Params, TlsFiles};
use crate::config::witness::Setting;
use crate::deadline::Deadline;
use crate::files::{self, FileError, folder_of};
use crate::input::document::{self, DocumentError, MAX_BYTES};
use crate::sys::certs::authority::{Authority, CURRENT, NEXT};
use crate::sys::certs::{self, Bundle, Leaf};
use crate::sys::store::Store;
use crate::sys::store::versioned::{self, FormatError};
use crate::sys::{boot_unit, podman, ssh};

/// What is `None` stays as it is.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Payload {
    pub node: String,
    pub resource: String,
    pub parameters: BTreeMap<String, String>,
    bundle: Option<String>,
    leaf: Option<KeyPair>,
    authority: Option<String>,
    /// Counts only beside `authority`.
    next_authority: Option<String>,
    #[serde(rename = "outfit")]
    pub provisioning: Option<Provisioning>,
}

#[derive(Clone, Serialize, Deserialize)]
struct KeyPair {
    chain: String,
    key: String,
}

/// A payload's certificates, as etcd would read them.
pub struct Contents {
    pub bundle: Option<Bundle>,
    pub leaf: Option<Leaf>,
    /// The CA that will issue from now on, or once the rotation has ended.
    pub newest_ca: Option<X509>,
}

/// For a node that has no data. It also gets the data directory, the image, the timers and the services at boot.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Provisioning {
    pub settings: Option<String>,
    pub backup_settings: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub witness: Option<Setting>,
    /// The remote from which `setup --from` restores the first cluster.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub restores: Option<backup::Remote>,
    /// The sender has booting alone from `tune`.
    #[serde(default, rename = "boots_alone_by_tune")]
    boots_alone: bool,
    /// A receiver of 0.1 knows only this key. It is never read, as that release's `setup` set it without being asked.
    #[serde(skip_deserializing, rename = "boots_alone")]
    boots_alone_for_old_receiver: bool,
}

impl Provisioning {
    /// With whichever of the two files this node has.
    pub fn of_this_node(params: &Params) -> Result<Provisioning, FileError> {
        let read = |path: &Path| Ok(files::read(path, MAX_BYTES)?.map(|bytes| UTF_8.decode(&bytes).0.into_owned()));
        let settings = params.settings_file.as_deref().map(read).transpose()?.flatten();
        Ok(Provisioning { settings, backup_settings: read(backup::FILE.as_ref())?, ..Provisioning::default() })
    }

    pub fn with_boot_alone(self, is_on: bool) -> Provisioning {
        Provisioning { boots_alone: is_on, boots_alone_for_old_receiver: is_on, ..self }
    }

    pub fn boots_alone(&self) -> bool {
        self.boots_alone
    }
}

#[derive(Debug, thiserror::Error)]
pub enum Problem {
    #[error(transparent)]
    Document(#[from] DocumentError),
    /// Without serde's words, which could quote a key.
    #[error("is not a file that podman-etcd wrote for this command")]
    Foreign,
    #[error(transparent)]
    Format(FormatError),
    #[error(transparent)]
    Parameter(#[from] ParamError),
}

fn text(pem: Vec<u8>) -> String {
    String::from_utf8_lossy(&pem).into()
}

impl Payload {
    pub fn new(node: &str, resource: &str, parameters: &BTreeMap<String, String>) -> Payload {
        Payload { node: node.into(), resource: resource.into(), parameters: parameters.clone(), ..Payload::default() }
    }

    pub fn with_bundle(self, bundle: &Bundle) -> Payload {
        Payload { bundle: Some(text(bundle.to_pem())), ..self }
    }

    pub fn with_leaf(self, leaf: &Leaf) -> Result<Payload, ErrorStack> {
        let pair = KeyPair { chain: text(leaf.chain_pem()?), key: text(leaf.key.private_key_to_pem_pkcs8()?) };
        Ok(Payload { leaf: Some(pair), ..self })
    }

    pub fn with_authorities(self, current: &Authority, next: Option<&Authority>) -> Result<Payload, ErrorStack> {
        let pem = |authority: &Authority| authority.0.to_pem().map(text);
        Ok(Payload { authority: Some(pem(current)?), next_authority: next.map(pem).transpose()?, ..self })
    }

    /// The CA that issues, if the payload has its key.
    pub fn authority(&self) -> Result<Option<Authority>, certs::Problem> {
        self.authority.as_ref().map(|pem| Leaf::parse(pem, pem).map(Authority)).transpose()
    }

    pub fn encode(&self) -> String {
        versioned::encode(self) + "\n"
    }

    /// Through the tolerant reader, as the file may have been pasted into an editor.
    pub fn decode(bytes: &[u8]) -> Result<Payload, Problem> {
        let payload: Payload = match versioned::decode(document::json(bytes)?.to_string().as_bytes()) {
            Err(FormatError::Damaged(_)) => return Err(Problem::Foreign),
            other => other.map_err(Problem::Format)?,
        };
        Params::parse(&|name| payload.parameters.get(name).cloned())?.plain.ok_or(Problem::Foreign)?;
        Ok(payload)
    }

    pub fn params(&self) -> Params {
        Params::lenient(&|name| self.parameters.get(name).cloned())
    }

    pub fn contents(&self) -> Result<Contents, certs::Problem> {
        let newest = self.next_authority.as_ref().or(self.authority.as_ref());
        Ok(Contents {
            bundle: self.bundle.as_deref().map(Bundle::parse).transpose()?,
            leaf: self.leaf.as_ref().map(|pair| Leaf::parse(&pair.chain, &pair.key)).transpose()?,
            newest_ca: newest.map(|pem| Leaf::parse(pem, pem)).transpose()?.map(|ca| ca.own().clone()),
        })
    }

    /// Each file with its content, in the order of writing: trust comes before what it vouches for.
    pub fn files(&self) -> Vec<(PathBuf, String)> {
        let params = self.params();
        let Some(TlsFiles { ca, cert, key }) = params.plain else { return Vec::new() };
        let mut all = vec![(NEXT.into(), self.next_authority.clone()), (ca, self.bundle.clone())];
        all.extend(self.leaf.iter().flat_map(|leaf| match cert == key {
            true => vec![(cert.clone(), Some(leaf.chain.clone() + &leaf.key))],
            false => vec![(key.clone(), Some(leaf.key.clone())), (cert.clone(), Some(leaf.chain.clone()))],
        }));
        all.push((CURRENT.into(), self.authority.clone()));
        if let Some(provisioning) = &self.provisioning {
            all.extend(params.settings_file.map(|path| (path, provisioning.settings.clone())));
            all.push((backup::FILE.into(), provisioning.backup_settings.clone()));
        }
        all.into_iter().filter_map(|(path, content)| Some((path, content?))).collect()
    }

    /// Changes nothing unless etcd has been seen to run with provisioning.
    pub fn unpack(&self, deadline: Deadline) -> Result<(), Failure> {
        self.try_out(deadline).map_err(|failure| Failure::Refused(failure.into()))?;
        self.install(deadline)
    }

    /// Safe to repeat.
    pub fn install(&self, deadline: Deadline) -> Result<(), Failure> {
        let params = self.params();
        for (path, content) in self.files() {
            files::make_private_folder(folder_of(&path))?;
            if Some(&path) == params.settings_file.as_ref() || path == Path::new(backup::FILE) {
                keep_former(&path, &content)?;
            }
            files::write_durably(&path, content.as_bytes(), 0o600)?;
        }
        if self.authority.is_some() && self.next_authority.is_none() {
            files::remove(Path::new(NEXT))?;
        }
        if self.provisioning.is_some() {
            super::units::enable(deadline)?;
        }
        if self.provisioning.as_ref().is_some_and(Provisioning::boots_alone) {
            boot_unit::turn_on(ssh::PROGRAM, &self.resource, "tune", deadline)?;
        }
        if let Some(setting) = self.provisioning.as_ref().and_then(|it| it.witness.as_ref()) {
            let store = Store::new(&params, DEFAULT_RUN_ROOT.as_ref());
            super::witness::install(&store, setting, ssh::PROGRAM, &self.resource, deadline)?;
        }
        // This comes last, as a replacement's agent joins once the folder is there.
        if self.provisioning.is_some() {
            files::make_private_folder(&params.data_dir)?;
            files::sync_folder(folder_of(&params.data_dir))?;
        }
        Ok(())
    }
}

/// Somebody may have written the file by hand.
fn keep_former(path: &Path, new: &str) -> Result<(), FileError> {
    let former = files::read(path, MAX_BYTES)?.filter(|former| UTF_8.decode(former).0 != new);
    former.map_or(Ok(()), |former| files::write_durably(&path.with_extension("former"), &former, 0o600))
}

/// Pulls an image that this node lacks.
pub fn fetch(image: &str, params: &Params, deadline: Deadline) -> Result<(), Failure> {
    if podman::has_image(image, deadline)? {
        return Ok(());
    }
    podman::pull(image, &params.authfile, deadline).map_err(|why| Failure::NoImage(image.into(), format!(": {why}")))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sys::certs::authority::Validity;

    fn payload(key_file: &str) -> Payload {
        let values =
            [("node_ip_map", "a:192.0.2.1"), ("image", "etcd"), ("ca_file", "/t/ca"), ("cert_file", "/t/leaf")];
        let values = values.into_iter().chain([("key_file", key_file)]).map(|(name, it)| (name.into(), it.into()));
        let leaf = Authority::create(None).unwrap().for_client("c", Validity::days(1)).unwrap();
        Payload::new("a", "etcd", &values.collect()).with_leaf(&leaf).unwrap()
    }

    #[test]
    fn a_certificate_and_its_key_share_a_file_only_where_the_parameters_say_so() {
        let kinds =
            |key_file| Vec::from_iter(payload(key_file).files().iter().map(|(_, it)| it.matches("BEGIN").count()));
        assert_eq!((kinds("/t/leaf"), kinds("/t/key")), (vec![2], vec![1, 1]));
    }

    #[test]
    fn booting_alone_is_passed_on_from_tune_and_never_from_an_old_setup() {
        let boots_alone = |text: &str| Payload::decode(text.as_bytes()).unwrap().provisioning.unwrap().boots_alone();
        let text = Payload { provisioning: Some(Provisioning::default().with_boot_alone(true)), ..payload("/t/leaf") }
            .encode();
        let of_old_release = text.replace(r#""boots_alone_by_tune":true,"#, "");
        assert!(of_old_release.contains(r#""boots_alone":true"#));
        assert_eq!([&text, &of_old_release].map(|text| boots_alone(text)), [true, false]);
    }

    #[test]
    fn a_leaf_that_etcd_could_not_use_is_found_before_it_is_written() {
        let (sound, other) = (payload("/t/leaf"), payload("/t/leaf").leaf.unwrap());
        let KeyPair { chain, key } = sound.leaf.clone().unwrap();
        let fault = |chain, key| Payload { leaf: Some(KeyPair { chain, key }), ..sound.clone() }.contents().err();
        assert!(fault(chain.clone(), key.clone()).is_none());
        assert!(matches!(fault(chain.clone(), other.key), Some(certs::Problem::KeyOfAnother)));
        assert!(matches!(fault(format!(" {chain}"), key), Some(certs::Problem::Hidden(..))));
    }

    #[test]
    fn settings_that_are_written_over_are_kept_also_through_a_repeat() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("etcd.yaml");
        for content in ["mine", "new"] {
            std::fs::write(&path, content).unwrap();
            keep_former(&path, "new").unwrap();
        }
        assert_eq!(std::fs::read(folder.path().join("etcd.former")).unwrap(), b"mine");
    }

    #[test]
    fn a_pasted_payload_reads_the_same_and_another_file_is_refused_without_being_quoted() {
        let payload = payload("/t/leaf");
        let pasted = format!("\u{feff}{}\r\n", payload.encode());
        assert_eq!(Payload::decode(pasted.as_bytes()).unwrap().files(), payload.files());
        let refusal = |text: &str| Payload::decode(text.as_bytes()).err().unwrap().to_string();
        assert!(!refusal(r#"{"version": 1, "parameters": "secret"}"#).contains("secret"));
        assert!(refusal(&payload.encode().replace(r#""version":1"#, r#""version":2"#)).contains("version 2"));
    }
}
