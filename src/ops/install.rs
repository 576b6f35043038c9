//! `install` and `uninstall`: the agent's entries in Pacemaker's folder, and the timers. The packages' scripts use them too.
//!
//! Pacemaker may run the agent at any moment, so an entry only ever changes by a rename.

use std::fs::{self, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use crate::deadline::Deadline;
use crate::error::Outcome;
use crate::files::{self, FileError, failed_to, folder_of, unless_missing};
use crate::log;
use crate::pair::instance::{PATIENCE, Resource};
use crate::sys::boot_unit;
use crate::sys::host::process::Process;
use crate::sys::pacemaker::cib::Cib;
use crate::sys::pacemaker::tuning;

/// Where the `heartbeat` name points once it is taken over.
const LINK_TARGET: &str = "../tnf/podman-etcd";

macro_rules! unit {
    ($name:literal) => {
        ($name, include_str!(concat!("../../packaging/systemd/", $name)))
    };
}
const UNITS: [(&str, &str); 6] = [
    unit!("podman-etcd-backup.service"),
    unit!("podman-etcd-backup.timer"),
    unit!("podman-etcd-defrag.service"),
    unit!("podman-etcd-defrag.timer"),
    unit!("podman-etcd-metrics.service"),
    unit!("podman-etcd-metrics.timer"),
];
const UNIT_FOLDER: &str = "usr/lib/systemd/system";
const ENABLED_TIMERS: &str = "etc/systemd/system/timers.target.wants";

/// Install this program as the agent ocf:tnf:podman-etcd, with its timers
#[derive(clap::Args)]
pub struct Install {
    /// Also answer as ocf:heartbeat:podman-etcd, and set aside the agent that has that name
    #[arg(long)]
    heartbeat: bool,
    #[command(flatten)]
    tree: Tree,
}

/// Undo install, and give the heartbeat name back
#[derive(clap::Args)]
pub struct Uninstall {
    /// Give the heartbeat name back, and keep ocf:tnf:podman-etcd
    #[arg(long)]
    heartbeat_only: bool,
    #[command(flatten)]
    tree: Tree,
}

#[derive(clap::Args)]
struct Tree {
    /// The root folder of the system to change
    #[arg(long, value_name = "DIR", default_value = "/")]
    root: PathBuf,
}

struct Entries {
    agent: PathBuf,
    heartbeat: PathBuf,
    /// Pacemaker does not list hidden files. The Debian package diverts `heartbeat` to this name.
    set_aside: PathBuf,
}

impl Install {
    pub fn run(self) -> Outcome {
        create_public_folder(&self.tree.root)?;
        let entries = self.tree.entries()?;
        // An agent that a package has linked is already installed, and can still be given the other name.
        if !(self.heartbeat && entries.agent.is_symlink() && entries.agent.is_file()) {
            entries.copy_this_program()?;
            say("Installed ocf:tnf:podman-etcd at", &entries.agent);
            self.tree.add_units()?;
        }
        if self.heartbeat {
            entries.take_heartbeat()?;
        }
        Ok(0)
    }
}

impl Uninstall {
    pub fn run(self) -> Outcome {
        let entries = self.tree.entries()?;
        self.tree.warn_if_tuned();
        if self.heartbeat_only {
            entries.give_heartbeat_back()?;
            return Ok(0);
        }
        entries.refuse_packaged("remove")?;
        entries.give_heartbeat_back()?;
        self.tree.remove_units()?;
        let removed = files::remove(&entries.agent)?;
        say(if removed { "Removed" } else { "Nothing is installed at" }, &entries.agent);
        Ok(0)
    }
}

impl Tree {
    /// Only a warning, as a package's removal must not fail.
    fn warn_if_tuned(&self) {
        let is_live = self.root == Path::new("/") && Process::controller().is_some();
        let Some(cib) = is_live.then(|| Cib::query(Deadline::after(PATIENCE)).ok()).flatten() else { return };
        if Resource::all(&cib).iter().any(|resource| cib.has("alert", &tuning::alert(&resource.id))) {
            log::warn(
                "without this agent, a node that this one fences stays off; run on both nodes: podman-etcd tune --undo",
            );
        }
    }

    fn add_units(&self) -> Result<(), FileError> {
        let folder = self.root.join(UNIT_FOLDER);
        create_public_folder(&folder)?;
        UNITS.iter().try_for_each(|(name, text)| files::write_durably(&folder.join(name), text.as_bytes(), 0o644))
    }

    fn remove_units(&self) -> Result<(), FileError> {
        let paths =
            [ENABLED_TIMERS, UNIT_FOLDER].map(|folder| UNITS.map(|(name, _)| self.root.join(folder).join(name)));
        let boot = boot_unit::FILES.map(|file| self.root.join(file));
        paths.as_flattened().iter().chain(&boot).try_for_each(|path| files::remove(path).map(drop))
    }

    fn entries(&self) -> Result<Entries, FileError> {
        fs::read_dir(&self.root).map_err(failed_to("open", &self.root))?;
        let providers = self.root.join("usr/lib/ocf/resource.d");
        Ok(Entries {
            agent: providers.join("tnf/podman-etcd"),
            heartbeat: providers.join("heartbeat/podman-etcd"),
            set_aside: providers.join("heartbeat/.podman-etcd.distrib"),
        })
    }
}

impl Entries {
    fn refuse_packaged(&self, verb: &'static str) -> Result<(), FileError> {
        if self.agent.is_symlink() {
            let why = "it is a link from a package or `make install`; update or remove it the same way";
            return Err(failed_to(verb, &self.agent)(io::Error::other(why)));
        }
        Ok(())
    }

    /// A copy, because Pacemaker's tools also run the agent as users who cannot read a home folder.
    fn copy_this_program(&self) -> Result<(), FileError> {
        self.refuse_packaged("replace")?;
        let this = Path::new("/proc/self/exe");
        let program = fs::read(this).map_err(failed_to("read", this))?;
        create_public_folder(folder_of(&self.agent))?;
        files::write_durably(&self.agent, &program, 0o755)
    }

    fn has_heartbeat(&self) -> bool {
        fs::read_link(&self.heartbeat).is_ok_and(|target| target == Path::new(LINK_TARGET))
    }

    fn take_heartbeat(&self) -> Result<(), FileError> {
        let folder = folder_of(&self.heartbeat);
        create_public_folder(folder)?;
        if !self.has_heartbeat() {
            if exists(&self.heartbeat)? {
                files::remove(&self.set_aside)?;
                fs::hard_link(&self.heartbeat, &self.set_aside).map_err(failed_to("set aside", &self.heartbeat))?;
                files::sync_folder(folder)?;
                say("The previous agent is kept at", &self.set_aside);
            }
            tempfile::Builder::new()
                .prefix(".podman-etcd-")
                .make_in(folder, |staged| symlink(LINK_TARGET, staged))
                .and_then(|staged| staged.persist(&self.heartbeat).map_err(|failure| failure.error))
                .map_err(failed_to("link", &self.heartbeat))?;
            files::sync_folder(folder)?;
        }
        say("Installed ocf:heartbeat:podman-etcd at", &self.heartbeat);
        Ok(())
    }

    /// Leaves alone an agent that something else has put there since.
    fn give_heartbeat_back(&self) -> Result<(), FileError> {
        let ours = self.has_heartbeat();
        if exists(&self.set_aside)? && (ours || !exists(&self.heartbeat)?) {
            fs::rename(&self.set_aside, &self.heartbeat).map_err(failed_to("restore", &self.heartbeat))?;
            say("The previous agent is back at", &self.heartbeat);
        } else if ours {
            files::remove(&self.heartbeat)?;
            say("Removed", &self.heartbeat);
        } else {
            return Ok(());
        }
        files::sync_folder(folder_of(&self.heartbeat))
    }
}

fn exists(path: &Path) -> Result<bool, FileError> {
    Ok(unless_missing(path.symlink_metadata()).map_err(failed_to("read", path))?.is_some())
}

/// Creates what is missing of a path, readable by everyone whatever the umask.
fn create_public_folder(folder: &Path) -> Result<(), FileError> {
    if folder.is_dir() {
        return Ok(());
    }
    create_public_folder(folder_of(folder))?;
    fs::create_dir(folder)
        .and_then(|()| fs::set_permissions(folder, Permissions::from_mode(0o755)))
        .map_err(failed_to("create", folder))?;
    files::sync_folder(folder_of(folder))
}

/// A closed output is no reason to stop half-way.
fn say(what: &str, path: &Path) {
    let _ = writeln!(io::stdout(), "{what} {}", path.display());
}
