//! `install` and `uninstall`: the agent's entries in Pacemaker's folder, and the timers. The packages' scripts use them too.
//!
//! Pacemaker may run the agent at any moment, so an entry only ever changes by a rename.

use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use crate::deadline::Deadline;
use crate::error::Error;
use crate::files::{self, FileError, failed_to, folder_of, unless_missing};
use crate::log;
use crate::ops::{Earlier, JournalOf, Operation, Proposal, Run};
use crate::ops::{History, Scope};
use crate::pair::instance::{PATIENCE, Resource};
use crate::sys::boot_unit;
use crate::sys::host::process::Process;
use crate::sys::pacemaker::cib::Cib;
use crate::sys::pacemaker::tuning;
use rules::ops::Plan;
use rules::ops::next::{Next, Only};

/// Where the `heartbeat` name points once it is taken over.
const LINK_TARGET: &str = "../tnf/podman-etcd";

macro_rules! unit {
    ($name:literal) => {
        ($name, include_str!(concat!("../../packaging/systemd/", $name)))
    };
}
const UNITS: [(&str, &str); 8] = [
    unit!("podman-etcd-archive.service"),
    unit!("podman-etcd-archive.timer"),
    unit!("podman-etcd-backup.service"),
    unit!("podman-etcd-backup.timer"),
    unit!("podman-etcd-defrag.service"),
    unit!("podman-etcd-defrag.timer"),
    unit!("podman-etcd-metrics.service"),
    unit!("podman-etcd-metrics.timer"),
];
const UNIT_FOLDER: &str = "usr/lib/systemd/system";
const ENABLED_TIMERS: &str = "etc/systemd/system/timers.target.wants";

struct Entries {
    agent: PathBuf,
    heartbeat: PathBuf,
    /// Pacemaker does not list hidden files. The Debian package diverts `heartbeat` to this name.
    set_aside: PathBuf,
}

struct Tree {
    root: PathBuf,
}

/// `install`, or `uninstall` if `ADDS` is false.
pub struct Install<const ADDS: bool> {
    tree: Tree,
    /// For `install`, the heartbeat name is taken too. For `uninstall`, only that name is given back.
    heartbeat: bool,
}

impl<const ADDS: bool> Install<ADDS> {
    pub fn new(root: PathBuf, heartbeat: bool) -> Self {
        Install { tree: Tree { root }, heartbeat }
    }

    /// An agent that a package has linked is already installed, and can still be given the other name.
    fn copies_program(&self, entries: &Entries) -> bool {
        !(self.heartbeat && entries.agent.is_symlink() && entries.agent.is_file())
    }

    fn additions(&self) -> Result<Plan, Error> {
        let (entries, mut plan) = (self.tree.entries(), Plan::default());
        if self.copies_program(&entries) {
            entries.refuse_packaged("replace")?;
            let holds = |path: &Path, content: &[u8], mode| {
                fs::read(path).is_ok_and(|it| it == content)
                    && path.metadata().is_ok_and(|it| it.permissions().mode() & 0o777 == mode)
            };
            let has_units = UNITS
                .iter()
                .all(|(name, text)| holds(&self.tree.root.join(UNIT_FOLDER).join(name), text.as_bytes(), 0o644));
            if !(has_units && holds(&entries.agent, &this_program()?, 0o755)) {
                plan.push(("Installs", format!("ocf:tnf:podman-etcd at {}, with its timers", entries.agent.display())));
            }
        }
        if self.heartbeat && !entries.has_heartbeat() {
            plan.push(("Installs", format!("ocf:heartbeat:podman-etcd at {}", entries.heartbeat.display())));
            plan.extend(
                exists(&entries.heartbeat)?
                    .then(|| ("Keeps", format!("the previous agent at {}", entries.set_aside.display()))),
            );
        }
        Ok(plan)
    }

    fn removals(&self) -> Result<Plan, Error> {
        fs::read_dir(&self.tree.root).map_err(failed_to("open", &self.tree.root))?;
        let (entries, mut plan) = (self.tree.entries(), Plan::default());
        let heartbeat = entries.heartbeat.display();
        match (entries.returns_previous()?, entries.has_heartbeat()) {
            (true, _) => plan.push(("Restores", format!("the previous agent at {heartbeat}"))),
            (false, true) => plan.push(("Removes", heartbeat.to_string())),
            (false, false) => {}
        }
        if !self.heartbeat {
            entries.refuse_packaged("remove")?;
            if self.tree.live_cib().is_some_and(|cib| has_witness(&cib)) {
                return rules::ops::refuse(WITNESS_NEEDS_IT, rules::state::advice::Advice::run(REMOVE_WITNESS));
            }
            let paths = [entries.agent].into_iter().chain(self.tree.unit_files());
            plan.extend(
                paths
                    .filter(|path| path.symlink_metadata().is_ok())
                    .map(|path| ("Removes", path.display().to_string())),
            );
        }
        Ok(plan)
    }
}

impl<const ADDS: bool> Operation for Install<ADDS> {
    /// The plan, as it is told once it has been carried out.
    type Goal = String;
    type Step = Only;
    const NAME: &str = if ADDS { "install" } else { "uninstall" };

    fn scope(&self) -> Scope {
        Scope::Files
    }

    fn question(&self) -> Option<String> {
        None
    }

    fn plan(&mut self, _: &mut Run, _: Option<&Earlier<Self>>) -> Result<Proposal<String>, Error> {
        let (plan, agent) = (if ADDS { self.additions()? } else { self.removals()? }, self.tree.entries().agent);
        let told = crate::format::list(plan.lines());
        Ok(match plan.is_empty() {
            true if ADDS => {
                Proposal::Nothing(format!("ocf:tnf:podman-etcd is installed already, at {}", agent.display()))
            }
            true if self.heartbeat => Proposal::Nothing("The heartbeat name is not this agent's.".into()),
            true => Proposal::Nothing(format!("Nothing is installed at {}", agent.display())),
            false => Proposal::Begin(plan, told),
        })
    }

    fn next(&mut self, _: &mut Run, journal: &JournalOf<Self>) -> Result<Next<Only>, Error> {
        Ok(journal.first_due([Only {}]).unwrap_or(Next::done("Done.")))
    }

    fn act(&mut self, run: &mut Run, told: &String, _: &Only) -> Result<(), Error> {
        let entries = self.tree.entries();
        run.say(told);
        if ADDS {
            if self.copies_program(&entries) {
                entries.copy_this_program()?;
                self.tree.add_units()?;
            }
            return Ok(if self.heartbeat { entries.take_heartbeat() } else { Ok(()) }?);
        }
        self.tree.warn_if_needed();
        entries.give_heartbeat_back()?;
        if !self.heartbeat {
            self.tree.unit_files().iter().chain([&entries.agent]).try_for_each(|path| files::remove(path).map(drop))?;
        }
        Ok(())
    }

    fn history(&self) -> History {
        History::Nothing
    }
}

const WITNESS_NEEDS_IT: &str =
    "the pair has a witness, and without this agent its fencing fails or etcd starts without quorum";
const REMOVE_WITNESS: &str = "podman-etcd witness remove";

fn has_witness(cib: &Cib) -> bool {
    Resource::all(cib).iter().any(|resource| crate::pair::witness::is_in(cib, &resource.id))
}

fn this_program() -> Result<Vec<u8>, FileError> {
    let this = Path::new("/proc/self/exe");
    fs::read(this).map_err(failed_to("read", this))
}

impl Tree {
    fn live_cib(&self) -> Option<Cib> {
        let is_live = self.root == Path::new("/") && Process::controller().is_some();
        is_live.then(|| Cib::query(Deadline::after(PATIENCE)).ok()).flatten()
    }

    /// Only warnings, as a package's removal must not fail.
    fn warn_if_needed(&self) {
        let Some(cib) = self.live_cib() else { return };
        if has_witness(&cib) {
            log::warn(format_args!("{WITNESS_NEEDS_IT}; first run: {REMOVE_WITNESS}"));
        }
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

    fn unit_files(&self) -> Vec<PathBuf> {
        let paths =
            [ENABLED_TIMERS, UNIT_FOLDER].map(|folder| UNITS.map(|(name, _)| self.root.join(folder).join(name)));
        let others = boot_unit::FILES.into_iter().chain([crate::sys::gate::PATH.trim_start_matches('/')]);
        paths.into_iter().flatten().chain(others.map(|file| self.root.join(file))).collect()
    }

    fn entries(&self) -> Entries {
        let providers = self.root.join("usr/lib/ocf/resource.d");
        Entries {
            agent: providers.join("tnf/podman-etcd"),
            heartbeat: providers.join("heartbeat/podman-etcd"),
            set_aside: providers.join("heartbeat/.podman-etcd.distrib"),
        }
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
        let program = this_program()?;
        create_public_folder(folder_of(&self.agent))?;
        files::write_durably(&self.agent, &program, 0o755)
    }

    fn has_heartbeat(&self) -> bool {
        fs::read_link(&self.heartbeat).is_ok_and(|target| target == Path::new(LINK_TARGET))
    }

    fn returns_previous(&self) -> Result<bool, FileError> {
        Ok(exists(&self.set_aside)? && (self.has_heartbeat() || !exists(&self.heartbeat)?))
    }

    fn take_heartbeat(&self) -> Result<(), FileError> {
        let folder = folder_of(&self.heartbeat);
        create_public_folder(folder)?;
        if !self.has_heartbeat() {
            if exists(&self.heartbeat)? {
                files::remove(&self.set_aside)?;
                fs::hard_link(&self.heartbeat, &self.set_aside).map_err(failed_to("set aside", &self.heartbeat))?;
                files::sync_folder(folder)?;
            }
            tempfile::Builder::new()
                .prefix(".podman-etcd-")
                .make_in(folder, |staged| symlink(LINK_TARGET, staged))
                .and_then(|staged| staged.persist(&self.heartbeat).map_err(|failure| failure.error))
                .map_err(failed_to("link", &self.heartbeat))?;
            files::sync_folder(folder)?;
        }
        Ok(())
    }

    /// Leaves alone an agent that something else has put there since.
    fn give_heartbeat_back(&self) -> Result<(), FileError> {
        if self.returns_previous()? {
            fs::rename(&self.set_aside, &self.heartbeat).map_err(failed_to("restore", &self.heartbeat))?;
        } else if self.has_heartbeat() {
            files::remove(&self.heartbeat)?;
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
