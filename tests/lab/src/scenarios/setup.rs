//! `setup` and `replace`, on a pair that has only Pacemaker and fencing.

use super::commands::{self, expect, on_terminal, refuses, succeeds};
use super::plain;
use super::prelude::*;
use crate::client::credentials;
use crate::cluster::IMAGE;
use crate::pki::Pair;
use openssl::pkey::PKey;
use openssl::x509::X509;

/// A negative score needs CAP_SYS_RESOURCE, which sandboxes drop.
const LAB_OPTIONS: &str = "--set oom=0";

pub fn scenarios() -> Vec<Scenario> {
    let all = [
        scenario!(setup_over_ssh, "setup refuses what it must, and ends well however often it is killed"),
        scenario!(setup_by_file, "Without ssh, with the user's CA and an image that has no entrypoint"),
        scenario!(replace_guided, "A dead node is replaced under a new name over ssh, and in kind by a file"),
    ];
    all.map(on_new_pair).into()
}

pub fn on_new_pair(scenario: Scenario) -> Scenario {
    scenario.from(Start::StaticPods).spoils_cluster()
}

/// The agent's units, and an etcdctl that follows the node's certificates.
fn install(c: &Cluster, node: Node) -> Result<()> {
    c.run(node, "$AGENT install")?;
    commands::link(c, node)?;
    c.machine(node).write("/usr/local/bin/ctl", "#!/bin/sh\nexec podman exec -i etcd etcdctl \"$@\"", 0o755)
}

/// Lets root on each node log in on the other.
pub fn allow_ssh(c: &Cluster) -> Result<()> {
    c.run(A, "mkdir -p /root/.ssh; cd /root/.ssh; [ -e id_ed25519 ] || ssh-keygen -q -t ed25519 -N '' -f id_ed25519")?;
    let read = |name| std::fs::read(c.machine(A).path(&format!("/root/.ssh/{name}")));
    let (key, public) = (read("id_ed25519")?, read("id_ed25519.pub")?);
    c.on_both(|node| {
        c.machine(node).write("/root/.ssh/id_ed25519", &key, 0o600)?;
        c.machine(node).write("/root/.ssh/authorized_keys", &public, 0o600)?;
        c.machine(node).write("/root/.ssh/config", "StrictHostKeyChecking accept-new\n", 0o600)?;
        c.run(node, "rm -f /root/.ssh/known_hosts; systemctl enable --now ssh").map(drop)
    })
}

fn bare(c: &Cluster) -> Result<()> {
    c.on_both(|node| install(c, node))?;
    plain::remove_openshift(c)?;
    c.step(A, "crm_attribute --name start-failure-is-fatal --delete").map(drop)
}

/// Has the lab's clients use these files of A's.
fn use_files(c: &Cluster, [ca, certificate, key]: [&str; 3]) -> Result<()> {
    let read = |path| std::fs::read(c.machine(A).path(path));
    let client =
        Pair { certificate: X509::from_pem(&read(certificate)?)?, key: PKey::private_key_from_pem(&read(key)?)? };
    c.use_client(credentials(&client, X509::stack_from_pem(&read(ca)?)?)?);
    Ok(())
}

pub fn issue_client(c: &Cluster) -> Result<()> {
    succeeds(c, A, "certs client lab --out /root/lab --yes", "Try it")?;
    use_files(c, ["/root/lab/ca.crt", "/root/lab/client.crt", "/root/lab/client.key"])
}

/// A pair as `setup` leaves it, under the lab's load. Records `setup_s`.
pub fn set_up(c: &Cluster) -> Result<()> {
    set_up_with(c, IMAGE, || Ok(()))
}

pub fn set_up_with(c: &Cluster, image: &str, make_image: impl FnOnce() -> Result<()>) -> Result<()> {
    bare(c)?;
    allow_ssh(c)?;
    make_image()?;
    let began = now();
    succeeds(c, A, &format!("setup --image {image} {LAB_OPTIONS} --yes"), "REDUNDANT")?;
    c.figure("setup_s", now() - began);
    issue_client(c)?;
    c.await_write(None, now())?;
    c.heal()
}

/// Kills a command later and later, until it comes to its end. `sign` is how it says that it has.
pub fn kill_until_done(c: &Cluster, node: Node, arguments: &str, seconds: &[f64], sign: &str) -> Result<()> {
    for limit in seconds.iter().chain(&[c.patience()]) {
        let said = c.run(node, &format!("timeout -s KILL {limit} podman-etcd {arguments} --yes 2>&1 || true"))?;
        c.note(format!("`{arguments}`, with {limit} s to live:\n{said}"));
        if said.contains(sign) {
            return Ok(());
        }
    }
    anyhow::bail!("`{arguments}` never said `{sign}`")
}

/// Moves the file that a command has written to the other node, and returns its name.
pub fn carry(c: &Cluster, from: Node) -> Result<String> {
    let name = format!("podman-etcd-{}.json", c.name(from.peer()));
    let path = c.machine(from).path(&format!("/{name}"));
    let content = c.eventually("a file for the other node", || Ok(std::fs::read(&path)?))?;
    c.run(from, &format!("test $(stat -c %a {name}) = 600; rm {name}"))?;
    c.machine(from.peer()).write(&format!("/{name}"), content, 0o600)?;
    Ok(name)
}

/// Runs a command that waits for files to be carried, and carries each.
pub fn by_hand(c: &Cluster, arguments: &str, words: &str, takes_in: &str, files: usize) -> Result<()> {
    c.on_both(|node| match node {
        A => succeeds(c, A, &format!("{arguments} --no-ssh --yes"), words),
        B => (0..files).try_for_each(|_| succeeds(c, B, &format!("{takes_in} {} --yes", carry(c, A)?), "Writes")),
    })
}

fn setup_over_ssh(c: &Cluster) -> Result<()> {
    let setup = format!("setup --image {IMAGE} {LAB_OPTIONS}");
    commands::link(c, A)?;
    refuses(c, A, &format!("{setup} --yes"), "OpenShift")?;
    c.run(A, "rm /usr/lib/ocf/resource.d/tnf/podman-etcd")?;
    bare(c)?;
    allow_ssh(c)?;
    c.step(
        A,
        "crm_attribute --name stonith-enabled --update false; crm_attribute --name fencing-enabled --update false",
    )?;
    refuses(c, A, &format!("{setup} --yes"), "fencing is off")?;
    c.step(A, "crm_attribute --name stonith-enabled --delete; crm_attribute --name fencing-enabled --delete")?;
    refuses(c, A, &format!("{setup} --set quota=1 --yes"), "quota=1")?;
    refuses(c, A, &format!("{setup} --set ca_file=/root/pki/ca.crt --yes"), "--certificates")?;
    refuses(c, A, "setup --image localhost/absent --yes", "localhost/absent")?;
    succeeds(c, A, &format!("{setup} --dry-run"), "nothing was changed")?;
    ensure!(on_terminal(c, A, &format!("podman-etcd {setup}"), "no")?.contains("not confirmed"), "it did not ask");
    c.run(A, "test ! -e /etc/podman-etcd")?;
    for node in BOTH {
        c.step(node, "mkdir /var/lib/etcd/member")?;
        expect(c, A, &format!("{setup} --yes"), 1, &format!("{} has etcd data already", c.name(node)))?;
        c.step(node, "rmdir /var/lib/etcd/member")?;
    }

    kill_until_done(c, A, &format!("{setup} --reason 'site 12'"), &[0.4, 0.8, 1.2, 1.6, 2.0, 2.5, 3.0], "REDUNDANT")?;
    refuses(c, B, &format!("{setup} --yes"), "set up already")?;
    succeeds(c, A, "history", "site 12")?;
    issue_client(c)?;
    c.on_both(|node| {
        c.step(
            node,
            r#"cibadmin --query >/tmp/cib; if grep -E 'PRIVATE|podman-etcd-setup' /tmp/cib; then false; fi
               test -z "$(find /etc/podman-etcd -type f -perm /077)"
               grep auto-compaction-retention /var/lib/etcd/config.yaml
               test ! -e /etc/systemd/system/podman-etcd-boot-alone.service
               systemctl is-active podman-etcd-{backup,defrag,metrics}.timer
               systemctl start podman-etcd-{backup,defrag,metrics}.service
               grep '^podman_etcd_verdict' /var/lib/prometheus/node-exporter/podman-etcd.prom"#,
        )?;
        succeeds(c, node, "doctor", "fence-device")
    })?;
    moves::power_cut(c, A)?;
    let both = c.run(A, "podman-etcd history --both")?;
    ensure!(both.contains("site 12") && both.contains("survivor"), "one node's events are missing: {both}");
    Ok(())
}

fn setup_by_file(c: &Cluster) -> Result<()> {
    const BARE_IMAGE: &str = "localhost/etcd:bare";
    bare(c)?;
    plain::make_certificates(c)?;
    let import = format!(
        "podman import -q -c 'CMD [\"/usr/bin/etcd\"]' -c 'ENV PATH=/usr/bin:/bin' /etcd-image.tar {BARE_IMAGE}"
    );
    c.on_both(|node| c.run(node, &import).map(drop))?;
    let setup = format!("setup --image {BARE_IMAGE} {LAB_OPTIONS} --client-compacts --yes --certificates");
    refuses(c, A, &format!("{setup} /root"), "ca.crt: does not exist")?;
    succeeds(c, A, &format!("{setup} /root/etcd-pki"), "podman-etcd setup --join")?;
    refuses(c, A, &format!("setup --join podman-etcd-{}.json --yes", c.name(B)), "these files are for")?;
    let file = carry(c, A)?;
    succeeds(c, B, &format!("setup --join {file} --yes"), "REDUNDANT")?;
    c.run(B, &format!("test ! -e {file}; if grep auto-compaction /var/lib/etcd/config.yaml; then false; fi"))?;
    refuses(c, A, "certs renew --yes", "a CA of your own")?;
    refuses(c, A, "history --both", "history --with FILE")?;
    c.machine(A).write("/root/other.json", c.run(B, "podman-etcd history --format json")?, 0o600)?;
    succeeds(c, A, "history --with /root/other.json", "set the pair up")
}

/// What the `Next` line's `pcs` commands would do, which need pcsd.
fn add_blank_machine(c: &Cluster, name: &str, ip: &str) -> Result<()> {
    c.replace(B, name, ip)?;
    c.boot(B)?;
    c.await_boot(B)?;
    install(c, B)?;
    c.run(B, "rm -r /usr/bin/crictl /usr/bin/oc /etc/kubernetes /var/lib/kubelet")?;
    c.start_cluster_services(B)?;
    c.until("the new node to be online", || Ok(c.is_online(A, B)))
}

fn replace_guided(c: &Cluster) -> Result<()> {
    set_up(c)?;
    c.may_fail(&[B]);
    let renamed = format!("replace {} --name master-2 --address 192.0.2.22", c.name(B));
    refuses(c, A, &format!("{renamed} --yes"), "is not dead")?;
    c.fail_over(B)?;
    refuses(c, A, &format!("replace {} --yes", c.name(A)), "not this node's peer")?;
    expect(c, A, &format!("{renamed} --yes"), 1, "pcs cluster node add master-2")?;
    add_blank_machine(c, "master-2", "192.0.2.22")?;
    allow_ssh(c)?;
    succeeds(c, A, &format!("{renamed} --yes"), "has taken its place")?;
    c.heal()?;

    c.fail_over(B)?;
    expect(c, A, "replace master-2 --yes", 1, "is not in Pacemaker's cluster yet")?;
    add_blank_machine(c, "master-2", "192.0.2.22")?;
    by_hand(c, "replace master-2", "has taken its place", "setup --join", 1)?;
    succeeds(c, B, "certs client app --dry-run", "Issues")
}
