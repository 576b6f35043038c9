//! The agent's own files: durable ones beside etcd's data, and ones under `/run` that end with the boot.

pub mod archive;
pub mod aside;
pub mod backups;
pub mod history;
pub mod memo;
pub mod tally;
pub mod versioned;

use std::fs::{DirBuilder, File, TryLockError};
use std::io::ErrorKind;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::config::params::Params;
use crate::config::witness::Setting;
use crate::deadline::{Deadline, millis};
use crate::files::{self, FileError, failed_to, folder_of};
use crate::sys::etcd::config::EtcdVersion;
use crate::sys::etcd::settings::Settings;
use crate::sys::host::boot_id;
use crate::sys::host::process::Process;
use memo::Memo;
use rules::memory::Order;
use rules::state::data::Record;
use rules::state::log::Identity;
use rules::state::witness::Stance;

const FILE_LIMIT: usize = 64 * 1024;
const BOOTED_ALONE: &str = "booted-alone.json";

#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    #[error(transparent)]
    File(#[from] FileError),
    #[error("{} {}", .0.display(), .1)]
    Format(PathBuf, versioned::FormatError),
    #[error("{} is damaged", .0.display())]
    Damaged(PathBuf),
    #[error("another podman-etcd still holds {}", .0.display())]
    Busy(PathBuf),
}

/// The takeover permit, which says that this log is complete and that the peer can commit nothing without it. It lapses
/// with the controller, because the peer may then be told that this node is down.
#[derive(Serialize, Deserialize)]
struct Permit {
    identity: Identity,
    controller: Process,
    boot: String,
}

#[derive(Serialize, Deserialize)]
struct Image {
    name: String,
    etcd: EtcdVersion,
}

#[derive(Clone, Debug)]
pub struct Store {
    run: PathBuf,
    durable: PathBuf,
    /// The witness's setting holds a key, so it is not beside the data, which people copy.
    witness: PathBuf,
    /// The file that says that etcd ran here. It is kept for the shell agent, which may take over.
    pub last_running: PathBuf,
    pub config: PathBuf,
    /// The manifest that the container was made from.
    pub working_copy: PathBuf,
}

impl Store {
    /// Names the files of one instance. `run_root` is Pacemaker's folder for agents' temporary files.
    pub fn new(params: &Params, run_root: &Path) -> Store {
        Store {
            run: run_root.join(format!("podman-etcd-{}", params.name)),
            durable: params.data_dir.join("podman-etcd"),
            witness: format!("/etc/podman-etcd/witness-{}.json", params.name).into(),
            last_running: run_root.join("podman-container-last-running"),
            config: params.config_location.join("config.yaml"),
            working_copy: params.config_location.join("pod.yaml"),
        }
    }

    pub fn held_config(&self) -> PathBuf {
        self.config.with_extension("yaml.held")
    }

    /// A copy of the CA bundle that the running etcd loaded.
    pub fn loaded_bundle(&self) -> PathBuf {
        self.run.join("loaded-ca.crt")
    }

    /// A data directory of its own, for data that is rebuilt on an order.
    pub fn rebuilt(&self) -> PathBuf {
        self.durable("rebuilt")
    }

    /// Where `restore` works, on the disk that the data will be on.
    pub fn restoring(&self) -> PathBuf {
        self.durable("restoring")
    }

    /// The data directory that `restore` makes.
    pub fn staged(&self) -> PathBuf {
        self.restoring().join("data")
    }

    pub fn transient(&self, name: &str) -> PathBuf {
        self.run.join(name)
    }

    pub fn durable(&self, name: &str) -> PathBuf {
        self.durable.join(name)
    }

    /// Makes the folder for durable files, but never the data directory: its absence can mean a missing mount.
    pub fn make_durable_folder(&self) -> Result<(), FileError> {
        if self.durable.is_dir() {
            return Ok(());
        }
        DirBuilder::new().mode(0o700).create(&self.durable).map_err(failed_to("create", &self.durable))?;
        files::sync_folder(folder_of(&self.durable))
    }

    /// Takes the lock that keeps out commands and forced actions, which bypass Pacemaker's queue, until the file is
    /// dropped.
    pub fn lock(&self, deadline: Deadline) -> Result<File, StoreError> {
        self.lock_named("lock", deadline)
    }

    /// Takes the lock that keeps backups and restores apart. No action waits for it.
    pub fn lock_backups(&self, deadline: Deadline) -> Result<File, StoreError> {
        self.lock_named("backup.lock", deadline)
    }

    /// Takes the lock that keeps two turns of the archive apart.
    pub fn lock_archive(&self, deadline: Deadline) -> Result<File, StoreError> {
        self.lock_named("archive.lock", deadline)
    }

    fn lock_named(&self, name: &str, deadline: Deadline) -> Result<File, StoreError> {
        files::make_private_folder(&self.run)?;
        let path = self.run.join(name);
        let file = File::options()
            .append(true)
            .create(true)
            .custom_flags(libc::O_NONBLOCK)
            .open(&path)
            .map_err(failed_to("open", &path))?;
        let mut outcome = Ok(());
        deadline.poll(millis(10), || {
            outcome = file.try_lock();
            !matches!(outcome, Err(TryLockError::WouldBlock))
        });
        match outcome {
            Ok(()) => Ok(file),
            Err(TryLockError::WouldBlock) => Err(StoreError::Busy(path)),
            Err(TryLockError::Error(error)) => Err(failed_to("lock", &path)(error).into()),
        }
    }

    pub fn record(&self) -> Result<Option<Record>, StoreError> {
        load(&self.durable("record.json"))
    }

    pub fn save_record(&self, record: &Record) -> Result<(), FileError> {
        self.make_durable_folder()?;
        files::write_durably(&self.durable("record.json"), versioned::encode(record).as_bytes(), 0o600)
    }

    pub fn remove_record(&self) -> Result<(), FileError> {
        if files::remove(&self.durable("record.json"))? { files::sync_folder(&self.durable) } else { Ok(()) }
    }

    pub fn witness(&self) -> Result<Option<Setting>, StoreError> {
        // serde's words could quote the key.
        load(&self.witness).map_err(|error| match error {
            StoreError::Format(path, versioned::FormatError::Damaged(_)) => StoreError::Damaged(path),
            other => other,
        })
    }

    pub fn save_witness(&self, setting: &Setting) -> Result<(), FileError> {
        files::make_private_folder(folder_of(&self.witness))?;
        files::write_durably(&self.witness, versioned::encode(setting).as_bytes(), 0o600)
    }

    pub fn remove_witness(&self) -> Result<(), FileError> {
        if files::remove(&self.witness)? { files::sync_folder(folder_of(&self.witness)) } else { Ok(()) }
    }

    pub fn stance(&self) -> Result<Option<Stance>, StoreError> {
        load(&self.durable("witness.json"))
    }

    pub fn save_stance(&self, stance: &Stance) -> Result<(), FileError> {
        self.make_durable_folder()?;
        files::write_durably(&self.durable("witness.json"), versioned::encode(stance).as_bytes(), 0o600)
    }

    /// Whether this node has ended its wait for quorum since it last heard its peer. In doubt it has.
    pub fn has_booted_alone(&self) -> bool {
        self.durable(BOOTED_ALONE).try_exists().unwrap_or(true)
    }

    pub fn set_booted_alone(&self, has: bool) -> Result<(), FileError> {
        let path = self.durable(BOOTED_ALONE);
        if !has {
            return if files::remove(&path)? { files::sync_folder(&self.durable) } else { Ok(()) };
        }
        self.make_durable_folder()?;
        let content = versioned::encode(&serde_json::json!({ "at": jiff::Timestamp::now() }));
        files::write_durably(&path, content.as_bytes(), 0o600)
    }

    /// The identity that the permit vouches for. A permit that cannot be read vouches for nothing.
    pub fn permit(&self, controller: Option<Process>) -> Option<Identity> {
        let permit: Permit = load(&self.run.join("token.json")).ok()??;
        (Some(permit.controller) == controller && permit.boot == boot_id()).then_some(permit.identity)
    }

    pub fn has_permit_file(&self) -> bool {
        match self.run.join("token.json").metadata() {
            Ok(found) => found.is_file(),
            Err(error) => !matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory),
        }
    }

    pub fn take_permit(&self, identity: Identity, controller: Process) -> Result<(), FileError> {
        let permit = Permit { identity, controller, boot: boot_id() };
        files::write(&self.run.join("token.json"), versioned::encode(&permit).as_bytes(), 0o600)
    }

    pub fn drop_permit(&self) -> Result<(), FileError> {
        // A read-only file system refuses to remove even a file that is not there, and a failed stop fences.
        files::remove(&self.run.join("token.json"))
            .map(drop)
            .or_else(|error| if self.has_permit_file() { Err(error) } else { Ok(()) })
    }

    /// The stored memo. Nothing in it is needed for safety, so one that is damaged or from another boot is started
    /// afresh.
    pub fn memo(&self) -> Memo {
        let memo = load_with(&self.run.join("memo.json"), Memo::decode).unwrap_or_else(|error| {
            crate::log::warn(format_args!("{error}; starting it afresh"));
            None
        });
        let boot = boot_id();
        let mut memo = memo.filter(|memo| memo.boot == boot).unwrap_or(Memo { boot, ..Memo::default() });
        if memo.state.order.giver().is_some_and(|giver| !Process::from(giver).is_alive()) {
            memo.state.order = Order::None;
        }
        if !memo.worker.is_some_and(|worker| worker.is_alive()) {
            (memo.worker, memo.notes.job) = (None, None);
        }
        memo
    }

    pub fn save_memo(&self, memo: &Memo) -> Result<(), FileError> {
        files::write(&self.run.join("memo.json"), memo.encode().as_bytes(), 0o600)
    }

    /// The user's settings that etcd was last started with.
    pub fn settings(&self) -> Option<Settings> {
        load(&self.durable("settings.json")).ok()?
    }

    pub fn save_settings(&self, settings: &Settings) -> Result<(), FileError> {
        self.make_durable_folder()?;
        files::write_durably(&self.durable("settings.json"), versioned::encode(settings).as_bytes(), 0o600)
    }

    pub fn etcd_version(&self, image: &str) -> Option<EtcdVersion> {
        load::<Image>(&self.durable("image.json")).ok()?.filter(|known| known.name == image).map(|known| known.etcd)
    }

    pub fn save_etcd_version(&self, image: &str, etcd: EtcdVersion) -> Result<(), FileError> {
        self.make_durable_folder()?;
        files::write(
            &self.durable("image.json"),
            versioned::encode(&Image { name: image.into(), etcd }).as_bytes(),
            0o600,
        )
    }
}

fn load<T: DeserializeOwned>(path: &Path) -> Result<Option<T>, StoreError> {
    load_with(path, versioned::decode)
}

fn load_with<T>(path: &Path, decode: fn(&[u8]) -> Result<T, versioned::FormatError>) -> Result<Option<T>, StoreError> {
    let text = files::read(path, FILE_LIMIT)?;
    text.map(|text| decode(&text)).transpose().map_err(|why| StoreError::Format(path.into(), why))
}

#[cfg(test)]
mod tests {
    use super::*;
    use rules::state::data::Seed;
    use rules::state::log::{ClusterId, MemberId};

    const IDENTITY: Identity = Identity { cluster: ClusterId(u64::MAX), member: MemberId(2) };

    fn store(folder: &Path) -> Store {
        let store =
            Store::new(&Params::lenient(&|name| (name == "data_dir").then(|| folder.display().to_string())), folder);
        store.lock(Deadline::after(millis(0))).unwrap();
        store.make_durable_folder().unwrap();
        store
    }

    #[test]
    fn opens_a_version_1_record() {
        let folder = tempfile::tempdir().unwrap();
        let store = store(folder.path());
        let text = r#"{"version":1,"identity":{"cluster":18446744073709551615,"member":2},"complete":true,"alone":true,"outranks":false,"seed":"forcing"}"#;
        std::fs::write(store.durable("record.json"), text).unwrap();
        let record = Record { complete: true, alone: true, seed: Some(Seed::Forcing), ..Record::of(IDENTITY) };
        assert_eq!(store.record().unwrap(), Some(record));
        assert_eq!(versioned::encode(&record), text);
    }

    #[test]
    fn opens_a_version_1_memo_with_or_without_an_answer() {
        let answer = r#","heard":{"at":{"secs":9,"nanos":0},"status":{"identity":{"cluster":1,"member":2},"learner":false,"leader":2,"index":7,"applied":7,"size":0,"version":"3.5.16","alarms":[],"serving":true,"members":[{"id":2,"who":"me","learner":false,"started":true}]}}"#;
        for heard in ["", answer] {
            let text = format!(r#"{{"version":1,"stage":"launched","promoted":true{heard}}}"#);
            let memo = Memo::decode(text.as_bytes()).unwrap();
            assert!(memo.state.promoted);
        }
    }

    #[test]
    fn a_version_1_memo_keeps_its_order_and_its_wait_for_the_peer() {
        let keys = r#""orderer":{"pid":7,"started":9},"unheard_since":{"secs":5,"nanos":0}"#;
        let read = |kind| Memo::decode(format!(r#"{{"version":1,"{kind}":true,{keys}}}"#).as_bytes()).unwrap().state;
        assert!(read("rescue").order.is_seed() && read("renounced").order.is_rejoin());
        assert_eq!(read("rescue").since.age(rules::memory::Since::PeerUnheard, millis(6000)), Some(millis(1000)));
    }

    #[test]
    fn a_damaged_or_newer_record_is_an_error_that_names_the_file() {
        let folder = tempfile::tempdir().unwrap();
        let store = store(folder.path());
        for (text, cause) in [("", "is damaged"), (r#"{"version":1}"#, "is damaged"), (r#"{"version":2}"#, "version 2")]
        {
            std::fs::write(store.durable("record.json"), text).unwrap();
            let error = store.record().unwrap_err().to_string();
            assert!(error.contains("record.json") && error.contains(cause), "{error}");
        }
    }

    #[test]
    fn a_permit_lapses_with_its_controller() {
        let folder = tempfile::tempdir().unwrap();
        let store = store(folder.path());
        let controller = Process::own();
        store.take_permit(IDENTITY, controller.unwrap()).unwrap();
        assert_eq!(store.permit(controller), Some(IDENTITY));
        assert_eq!(store.permit(Process::with_pid(1)), None);
        assert_eq!(store.permit(None), None);
    }

    #[test]
    fn a_hidden_order_lapses_with_the_process_that_gave_it() {
        let folder = tempfile::tempdir().unwrap();
        let store = store(folder.path());
        let mut giver = std::process::Command::new("sleep").arg("600").spawn().unwrap();
        let mut memo = store.memo();
        memo.state.order = Order::Rejoin(Process::with_pid(giver.id() as i32).unwrap().into());
        store.save_memo(&memo).unwrap();
        assert!(store.memo().state.order.is_rejoin());
        giver.kill().and_then(|()| giver.wait()).unwrap();
        assert_eq!(store.memo().state.order, Order::None);
    }

    #[test]
    fn a_second_holder_waits_for_the_lock_and_gives_up() {
        let folder = tempfile::tempdir().unwrap();
        let store = store(folder.path());
        let _held = store.lock(Deadline::after(millis(20_000))).unwrap();
        assert!(matches!(store.lock(Deadline::after(millis(30))), Err(StoreError::Busy(_))));
    }
}
