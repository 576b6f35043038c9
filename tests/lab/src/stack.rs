//! The versions of Pacemaker, podman and etcd that the nodes can run.

use crate::host;
use crate::image::{Image, KERNEL, PROGRAMS};
use anyhow::{Context, Result};
use std::path::PathBuf;
use std::sync::LazyLock;

#[derive(Clone, Copy)]
pub struct Stack {
    pub name: &'static str,
    pub images: [Image; 2],
    /// What the matrix runs in place of the core scenarios.
    pub scenarios: &'static [&'static str],
}

pub const PACEMAKER_2_1: &str = "pacemaker-2.1";
const DEBIAN_12: Image = Image::debian("bookworm");
const DEBIAN_13: Image = Image::debian("trixie");
const RHEL_9: Image = DEBIAN_12.with_pacemaker(PACEMAKER_2_1).with_etcd("etcd-openshift");

const QEMU: Image = DEBIAN_13.with(KERNEL);

/// How many times as long as usual a wait may take, and a client rests.
pub static PACE: LazyLock<f64> =
    LazyLock::new(|| if Stack::chosen().is_ok_and(|it| it.is_virtual()) && !host::has_kvm() { 8.0 } else { 1.0 });

/// The first is the default.
pub const ALL: [Stack; 12] = [
    Stack::of("debian-13", DEBIAN_13),
    Stack::of("debian-testing", Image::debian("forky")),
    Stack::of("pacemaker-3-new", DEBIAN_13.with_pacemaker("pacemaker-3-new")),
    Stack::of("rhel-9", RHEL_9),
    Stack::of("etcd-3.5", DEBIAN_13.with_etcd("etcd-3.5")),
    Stack::of("etcd-3.6", DEBIAN_13.with_etcd("etcd-3.6")),
    Stack::of("etcd-3.7", DEBIAN_13.with_etcd("etcd-3.7")),
    // Neither pair can take every fault: the older node cannot return once the newer has been alone.
    Stack {
        name: "mixed-etcd",
        images: [DEBIAN_13.with_etcd("etcd-3.5"), DEBIAN_13.with_etcd("etcd-3.6")],
        scenarios: &["handover", "newer_node_comes_and_goes", "older_etcd_is_lost"],
    },
    Stack {
        name: "mixed-pacemaker",
        images: [RHEL_9, DEBIAN_13.with_etcd("etcd-openshift")],
        scenarios: &["handover", "newer_node_comes_and_goes", "older_pacemaker_is_lost"],
    },
    Stack { name: "debian-12", images: [DEBIAN_12.with_etcd("etcd-3.6"); 2], scenarios: &["pacemaker_too_old"] },
    Stack {
        name: "real-programs",
        images: [DEBIAN_13.with(PROGRAMS); 2],
        scenarios: &["devices", "quorum_device", "pcsd", "patroni"],
    },
    Stack { name: "qemu", images: [QEMU; 2], scenarios: &["machines"] },
];

impl Stack {
    const fn of(name: &'static str, image: Image) -> Self {
        Self { name, images: [image; 2], scenarios: &[] }
    }

    pub fn named(name: &str) -> Result<Self> {
        let found = ALL.into_iter().find(|stack| stack.name == name);
        found.with_context(|| format!("there is no stack `{name}`; there are {}", ALL.map(|it| it.name).join(", ")))
    }

    /// The one in `$LAB_STACK`.
    pub fn chosen() -> Result<Self> {
        std::env::var("LAB_STACK").ok().filter(|name| !name.is_empty()).map_or(Ok(ALL[0]), |name| Self::named(&name))
    }

    /// Why this stack cannot run here, if a build that the user supplies is not there.
    pub fn lack(&self) -> Option<String> {
        let absent = self.images.iter().flat_map(Image::supplied_files).find(|file| !file.exists())?;
        Some(format!("the stack {} needs {}", self.name, absent.display()))
    }

    /// Whether each node has a kernel and a disk of its own.
    pub fn is_virtual(&self) -> bool {
        self.images[0].has(KERNEL)
    }

    /// Its name, unless it is the default.
    pub fn unusual_name(&self) -> Option<&'static str> {
        Some(self.name).filter(|name| *name != ALL[0].name)
    }

    pub fn logs(&self) -> PathBuf {
        host::home().join("logs").join(self.unusual_name().unwrap_or_default())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::scenarios::{self, Scenario};

    #[test]
    fn each_stack_names_scenarios_that_exist() {
        for stack in ALL {
            let names: Vec<_> = stack.scenarios.iter().map(ToString::to_string).collect();
            let is_in_theme = |it: &&Scenario| stack.scenarios.contains(&it.theme);
            let (all, named) = (scenarios::all(), scenarios::named(&names).unwrap());
            let single = names.iter().filter(|name| all.iter().all(|it| it.theme != **name)).count();
            assert_eq!(named.len(), single + all.iter().filter(is_in_theme).count(), "{}", stack.name);
        }
    }

    #[test]
    fn a_stack_without_its_build_is_named_with_the_file() {
        let lack = Stack::of("future", DEBIAN_13.with_etcd("etcd-99")).lack().unwrap();
        assert!(lack.contains("future") && lack.ends_with("etcd-99/etcd"), "{lack}");
        assert_eq!(ALL[0].lack(), None);
    }
}
