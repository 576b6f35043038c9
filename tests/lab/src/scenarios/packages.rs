//! Each way of installing, from what `make routes` leaves in `dist/`. The nodes cannot see the checkout.

use super::Skipped;
use super::prelude::*;
use crate::shell::sh;
use std::path::Path;

pub fn scenarios() -> Vec<Scenario> {
    vec![
        scenario!(from_rpm, "The RPMs go in under a running etcd, pass ocf-tester and a failover, and come out"),
        scenario!(from_deb, "The same with the Debian packages"),
        scenario!(from_git, "The same with `cargo install --git` and `podman-etcd install`"),
        scenario!(from_make_install, "After `make install`, ocf:tnf:podman-etcd passes ocf-tester and a failover")
            .spoils_cluster(),
    ]
}

const TNF_AGENT: &str = "/usr/lib/ocf/resource.d/tnf/podman-etcd";
const NOT_BUILT: Skipped = Skipped("dist/ lacks what it installs; `make routes` builds that");

fn from_rpm(c: &Cluster) -> Result<()> {
    // The nodes are Debian's, so rpm knows of none of the packages that are there.
    let install = "rpm --install --nodeps /root/dist/*.rpm";
    let remove = "rpm --erase podman-etcd podman-etcd-heartbeat";
    as_heartbeat(c, "podman-etcd-*.$(uname -m).rpm podman-etcd-*.noarch.rpm", install, "/usr/bin/podman-etcd", remove)
}

fn from_deb(c: &Cluster) -> Result<()> {
    // dpkg knows nothing of a Pacemaker that is laid over Debian's.
    let install = r#"dpkg-query --show pacemaker | grep -qF "$(pacemakerd --version | grep -om1 '[0-9][0-9.]*')" ||
            unknown=--ignore-depends=pacemaker,pacemaker-cli-utils
        dpkg ${unknown-} --install /root/dist/*.deb"#;
    let remove = "dpkg --purge podman-etcd podman-etcd-heartbeat";
    as_heartbeat(c, "podman-etcd_*.deb podman-etcd-heartbeat_*.deb", install, "/usr/bin/podman-etcd", remove)
}

fn from_git(c: &Cluster) -> Result<()> {
    let install = "/root/dist/podman-etcd install --heartbeat; rm /root/dist/podman-etcd";
    as_heartbeat(c, "cargo-install/bin/podman-etcd", install, TNF_AGENT, "$AGENT uninstall")
}

fn from_make_install(c: &Cluster) -> Result<()> {
    let staged = Path::new("dist/make-install");
    ensure!(staged.is_dir(), NOT_BUILT);
    BOTH.into_iter().try_for_each(|node| c.install(node, staged))?;
    ocf_tester(c)?;
    c.step(A, r#"cibadmin --modify --xml-text '<primitive id="etcd" provider="tnf"/>'"#)?;
    c.on_both(|node| c.step(node, "rm $AGENT").map(drop))?;
    failover(c)
}

/// `install` must make `program` answer to the name that the resource uses, and `remove` must undo that.
fn as_heartbeat(c: &Cluster, files: &str, install: &str, program: &str, remove: &str) -> Result<()> {
    sh(&format!("cd dist; ls {files}"), &[]).map_err(|_| NOT_BUILT)?;
    let before = c.run(A, "cksum $AGENT")?;
    c.on_both(|node| {
        sh(&format!(r#"cd dist; install -D -t "$1" {files}"#), &[&c.machine(node).path("/root/dist")])?;
        c.step(node, &format!("{install}; rm -r /root/dist"))?;
        let found = c.run(node, "realpath $AGENT")?;
        ensure!(found == program, "the heartbeat name leads to {found}");
        let listed = c.run(node, "crm_resource --list-agents ocf:heartbeat | grep podman-etcd")?;
        ensure!(listed == "podman-etcd", "Pacemaker lists {listed}");
        c.launched(node, c.began(), 0)
    })?;
    ocf_tester(c)?;
    failover(c)?;
    c.on_both(|node| c.step(node, &format!("{remove}; test ! -L $AGENT; test ! -e {TNF_AGENT}")).map(drop))?;
    ensure!(c.run(A, "cksum $AGENT")? == before, "the previous agent is not back");
    Ok(())
}

/// Leaves the resource disabled and the second node in standby.
fn ocf_tester(c: &Cluster) -> Result<()> {
    c.standby(B)?;
    c.disable()?;
    let report = c.step(A, &format!(r#"ocf-tester -n etcd -o "node_ip_map=$NODE:$IP" -o oom=0 {TNF_AGENT} 2>&1"#))?;
    ensure!(report.contains("passed all tests"), "{report}");
    Ok(())
}

fn failover(c: &Cluster) -> Result<()> {
    c.unstandby(B)?;
    moves::enable(c)?;
    moves::power_cut(c, A)
}
