//! Whether systemd starts the cluster at boot. This reads systemd's links, as a sweep must not start `systemctl`.

use std::path::Path;

use crate::files;

pub const CLUSTER: [&str; 2] = ["corosync", "pacemaker"];
/// The folders in which a link enables a unit. Links under `/run` end with the boot, and so do not count.
const FOLDERS: [&str; 3] = ["etc/systemd/system", "usr/lib/systemd/system", "lib/systemd/system"];

/// A service that would not start at the next boot.
#[derive(Debug, PartialEq, Eq)]
pub struct Disabled {
    pub name: &'static str,
    pub is_masked: bool,
}

pub fn not_at_boot() -> Vec<Disabled> {
    under(Path::new("/"))
}

fn under(root: &Path) -> Vec<Disabled> {
    let folders = FOLDERS.map(|folder| root.join(folder));
    let disabled = |name: &'static str| {
        let unit = format!("{name}.service");
        let is_wanted_by = |target: &Path| target.join(&unit).is_symlink();
        let is_enabled_in = |folder: &Path| {
            let is_target = |path: &&std::path::PathBuf| {
                [".target.wants", ".target.requires"].iter().any(|end| path.to_string_lossy().ends_with(end))
            };
            is_wanted_by(&folder.join("multi-user.target.wants"))
                || files::paths_in(folder).unwrap_or_default().iter().filter(is_target).any(|it| is_wanted_by(it))
        };
        // Without a unit, something other than systemd starts it.
        let file = folders.iter().map(|folder| folder.join(&unit)).find(|file| file.exists())?;
        let is_masked = file.read_link().is_ok_and(|target| target == Path::new("/dev/null"));
        (is_masked || !folders.iter().any(|folder| is_enabled_in(folder))).then_some(Disabled { name, is_masked })
    };
    if root.join("run/systemd/system").is_dir() {
        CLUSTER.into_iter().filter_map(disabled).collect()
    } else {
        Vec::new()
    }
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn only_a_lasting_link_from_a_target_enables_a_service() {
        let root = tempfile::tempdir().unwrap();
        let link = |path: &str, target: &Path| {
            let path = root.path().join(path);
            fs::create_dir_all(path.parent().unwrap()).and_then(|()| symlink(target, path)).unwrap();
        };
        let found = || Vec::from_iter(under(root.path()).iter().map(|it| (it.name, it.is_masked)));
        let unit = root.path().join("unit");
        fs::write(&unit, "[Unit]").unwrap();
        CLUSTER.iter().for_each(|name| link(&format!("usr/lib/systemd/system/{name}.service"), &unit));
        assert_eq!(found(), [], "systemd does not run");

        link("run/systemd/system/multi-user.target.wants/pacemaker.service", &unit);
        assert_eq!(found(), [("corosync", false), ("pacemaker", false)]);
        link("etc/systemd/system/multi-user.target.wants/corosync.service", &unit);
        assert_eq!(found(), [("pacemaker", false)]);
        link("etc/systemd/system/site.target.requires/pacemaker.service", &unit);
        assert_eq!(found(), []);
        link("etc/systemd/system/corosync.service", Path::new("/dev/null"));
        assert_eq!(found(), [("corosync", true)]);
    }
}
