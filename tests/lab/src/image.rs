//! A node's root: a Debian release, with builds that the user supplies laid over it.

use crate::host;
use crate::shell::sh;
use anyhow::{Result, anyhow};
use std::ffi::OsStr;
use std::fs;
use std::path::PathBuf;

const BASE_RECIPE: &str = include_str!("../host/build-image");
const LAYER_RECIPE: &str = include_str!("../host/lay-over");

/// More of Debian than most scenarios need, and a script that finishes it.
#[derive(Clone, Copy, PartialEq)]
pub struct Extras {
    name: &'static str,
    packages: &'static str,
    recipe: &'static str,
}

pub const PROGRAMS: Extras = Extras {
    name: "programs",
    packages: "fence-agents-redfish fence-agents-ipmilan ipmitool openipmi corosync-qdevice corosync-qnetd patroni \
        python3-etcd postgresql python3-flask python3-tenacity python3-bcrypt python3-webob python3-pbr",
    recipe: include_str!("../host/add-programs"),
};

pub const KERNEL: Extras = Extras {
    name: "kernel",
    packages: "linux-image-cloud-amd64 tiny-initramfs kmod qemu-system-x86",
    recipe: include_str!("../host/add-kernel"),
};

/// `pacemaker` and `etcd` name folders in [`host::builds`].
#[derive(Clone, Copy, PartialEq)]
pub struct Image {
    suite: &'static str,
    extras: Option<Extras>,
    pacemaker: Option<&'static str>,
    etcd: Option<&'static str>,
}

impl Image {
    pub const fn debian(suite: &'static str) -> Self {
        Self { suite, extras: None, pacemaker: None, etcd: None }
    }

    pub const fn with(self, extras: Extras) -> Self {
        Self { extras: Some(extras), ..self }
    }

    pub fn has(&self, extras: Extras) -> bool {
        self.extras == Some(extras)
    }

    pub const fn with_pacemaker(self, tree: &'static str) -> Self {
        Self { pacemaker: Some(tree), ..self }
    }

    pub const fn with_etcd(self, folder: &'static str) -> Self {
        Self { etcd: Some(folder), ..self }
    }

    pub fn dir(&self) -> PathBuf {
        let parts = [Some(self.suite), self.extras.map(|it| it.name), self.pacemaker, self.etcd];
        let parts = Vec::from_iter(parts.into_iter().flatten());
        host::home().join("images").join(parts.join("+"))
    }

    pub fn supplied_files(&self) -> Vec<PathBuf> {
        let pacemaker = self.pacemaker.map(|tree| host::builds().join(tree).join("usr/sbin/pacemakerd"));
        let programs = |folder| ["etcd", "etcdctl", "etcdutl"].map(|name| host::builds().join(folder).join(name));
        pacemaker.into_iter().chain(self.etcd.into_iter().flat_map(programs)).collect()
    }

    /// What the programs in the built image say that they are.
    pub fn versions(&self) -> Result<String> {
        let script = r#"for program in pacemakerd podman etcd; do
            echo $program "$(unshare --mount --mount-proc --root "$1" $program --version | grep -om1 '[0-9][0-9.]*')"
            done"#;
        Ok(sh(script, &[&self.dir()])?.replace("pacemakerd", "Pacemaker").replace('\n', ", "))
    }

    fn base(&self) -> Self {
        Self { pacemaker: None, etcd: None, ..*self }
    }

    fn base_recipe(&self) -> String {
        [BASE_RECIPE, self.extras.map_or("", |it| it.recipe)].concat()
    }

    fn more_packages(&self) -> &'static str {
        self.extras.map_or("", |it| it.packages)
    }

    fn stamp_file(&self) -> PathBuf {
        let mut path = self.dir().into_os_string();
        path.push(".recipe");
        path.into()
    }

    /// Changes with anything that the image is made from.
    fn stamp(&self) -> String {
        if *self == self.base() {
            return self.base_recipe() + self.more_packages();
        }
        let sources = self.supplied_files().into_iter().chain([self.base().stamp_file()]);
        let states = sources.map(|file| format!("{:?}\n", file.metadata().map(|it| (it.len(), it.modified().ok()))));
        states.chain([BASE_RECIPE.into(), LAYER_RECIPE.into()]).collect()
    }

    pub fn is_built(&self) -> bool {
        self.dir().join("lab-node").exists() && fs::read_to_string(self.stamp_file()).is_ok_and(|it| it == self.stamp())
    }

    pub fn build(&self) -> Result<()> {
        if self.is_built() {
            return Ok(());
        }
        if *self == self.base() {
            eprintln!("Building the node image in {}. This takes a few minutes, once.", self.dir().display());
            return self.follow(&self.base_recipe(), [&host::mirror()?, &self.suite, &self.more_packages()]);
        }
        self.base().build()?;
        let [pacemaker, etcd] =
            [self.pacemaker, self.etcd].map(|name| name.map(|name| host::builds().join(name)).unwrap_or_default());
        self.follow(LAYER_RECIPE, [&self.base().dir(), &pacemaker, &etcd])
    }

    fn follow<const N: usize>(&self, recipe: &str, arguments: [&dyn AsRef<OsStr>; N]) -> Result<()> {
        let dir = self.dir();
        fs::create_dir_all(host::home().join("images"))?;
        host::remove_tree(&self.stamp_file())?;
        host::remove_tree(&dir)?;
        let arguments = [&[&dir as &dyn AsRef<OsStr>], &arguments[..]].concat();
        sh(recipe, &arguments).map_err(|why| anyhow!("node image: {}", why.root_cause()))?;
        Ok(fs::write(self.stamp_file(), self.stamp())?)
    }
}
