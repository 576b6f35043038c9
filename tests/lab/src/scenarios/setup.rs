//! `setup` and `replace`, on a pair that has only Pacemaker and fencing.

mod again;
mod pcs_advice;

use super::commands::{self, expect, on_terminal, refuses, succeeds};
use super::plain;
use super::prelude::*;
use crate::client::credentials;
use crate::cluster::IMAGE;
use crate::pki::Pair;
use again::{setup_is_declarative, setup_on_both, setup_to_upgrade, setup_undone};
use openssl::pkey::PKey;
use openssl::x509::X509;
use pcs_advice::pcs_advice_works;

/// A negative score needs CAP_SYS_RESOURCE, which sandboxes drop.
pub const LAB_OPTIONS: &str = "--set oom=0";
const AT_BOOT: &str = "systemctl is-enabled corosync && systemctl is-enabled pacemaker";
const UNTOUCHED: &str = "test ! -e /etc/podman-etcd";

pub fn scenarios() -> Vec<Scenario> {
    let all = [
        scenario!(setup_over_ssh, "setup refuses what it must, and ends well however often it is killed"),
        scenario!(setup_to_upgrade, "A pair is set up, backed up, restored and upgraded"),
        scenario!(setup_on_both, "setup on both nodes at once, and once more, ends with one CA, with or without ssh"),
        scenario!(setup_is_declarative, "Run again, setup changes what differs, one node at a time, or goes back"),
        scenario!(setup_undone, "An undo leaves the nodes as they were, but for the data and the backups"),
        scenario!(setup_by_file, "Without ssh, with the user's CA and an image that has no entrypoint"),
        scenario!(replace_guided, "A dead node is replaced under a new name over ssh, and in kind by a file"),
        scenario!(setup_tries_first, "An image, a clock or a certificate that one node cannot use changes neither"),
        scenario!(setup_beside_slow_cib, "A CIB that is slow for a moment does not end the command"),
        scenario!(pcs_advice_works, "The pcs commands that status and doctor advise work on what setup made"),
        scenario!(setup_beside_release, "setup and certs do for a peer with the last release what it does not")
            .needs(Needs::ReleasedAgent),
    ];
    all.map(on_new_pair).into()
}

pub fn on_new_pair(scenario: Scenario) -> Scenario {
    scenario.from(Start::StaticPods).spoils_cluster()
}

pub fn with_real_programs(scenario: Scenario) -> Scenario {
    on_new_pair(scenario).needs(Needs::RealPrograms)
}

/// The agent's units, and an etcdctl that follows the node's certificates.
pub fn install(c: &Cluster, node: Node) -> Result<()> {
    c.run(node, "$AGENT install")?;
    commands::link(c, node)?;
    c.machine(node).write("/usr/local/bin/ctl", "#!/bin/sh\nexec podman exec -i etcd etcdctl \"$@\"", 0o755)
}

/// Lets root on each node log in on the other.
pub fn allow_ssh(c: &Cluster) -> Result<()> {
    c.run(A, "mkdir -p /root/.ssh; cd /root/.ssh; [ -e id_ed25519 ] || ssh-keygen -q -t ed25519 -N '' -f id_ed25519")?;
    let read = |name| c.machine(A).read(&format!("/root/.ssh/{name}"));
    let (key, public) = (read("id_ed25519")?, read("id_ed25519.pub")?);
    c.on_both(|node| {
        c.machine(node).write("/root/.ssh/id_ed25519", &key, 0o600)?;
        c.machine(node).write("/root/.ssh/authorized_keys", &public, 0o600)?;
        c.machine(node).write("/root/.ssh/config", "StrictHostKeyChecking accept-new\n", 0o600)?;
        c.run(node, "rm -f /root/.ssh/known_hosts; systemctl enable --now ssh").map(drop)
    })
}

pub fn bare(c: &Cluster) -> Result<()> {
    c.on_both(|node| install(c, node))?;
    plain::remove_openshift(c)?;
    // As `pcs cluster setup` leaves them.
    c.on_both(|node| c.run(node, "systemctl disable corosync pacemaker").map(drop))?;
    c.step(A, "crm_attribute --name start-failure-is-fatal --delete").map(drop)
}

/// Has the lab's clients use these files of A's.
fn use_files(c: &Cluster, [ca, certificate, key]: [&str; 3]) -> Result<()> {
    let read = |path| c.machine(A).read(path);
    let client =
        Pair { certificate: X509::from_pem(&read(certificate)?)?, key: PKey::private_key_from_pem(&read(key)?)? };
    c.use_client(credentials(&client, X509::stack_from_pem(&read(ca)?)?)?);
    Ok(())
}

pub fn issue_client(c: &Cluster) -> Result<()> {
    succeeds(c, A, "certs client lab --out /root/lab --yes", "Try it")?;
    use_files(c, ["/root/lab/ca.crt", "/root/lab/client.crt", "/root/lab/client.key"])
}

/// Once etcd has been launched, the command's next three questions to the CIB get no answer in time.
fn setup_beside_slow_cib(c: &Cluster) -> Result<()> {
    let slow = r#"#!/bin/bash
        if grep -qz '^setup$' /proc/$PPID/cmdline && [ -e /var/lib/etcd/config.yaml ] && [ "$*" = --query ]; then
          for at in 1 2 3; do mkdir /run/slow-$at 2>/dev/null && exec sleep 5; done
        fi
        exec /opt/cibadmin "$@""#;
    c.run(A, "cp /usr/sbin/cibadmin /opt")?;
    c.machine(A).write("/usr/sbin/cibadmin", slow, 0o755)?;
    set_up(c)?;
    c.run(A, "test -d /run/slow-3").map(drop)
}

/// A pair as `setup` leaves it, under the lab's load. Records `setup_s`.
pub fn set_up(c: &Cluster) -> Result<()> {
    set_up_with(c, IMAGE, || Ok(()))
}

pub fn set_up_with(c: &Cluster, image: &str, make_image: impl FnOnce() -> Result<()>) -> Result<()> {
    run_setup(c, image, make_image)?;
    c.on_both(|node| c.run(node, AT_BOOT).map(drop))?;
    put_under_load(c)
}

/// The same for a benchmark, whose other agent may be a release that enables no service.
pub fn set_up_any_release(c: &Cluster) -> Result<()> {
    run_setup(c, IMAGE, || Ok(()))?;
    c.on_both(|node| c.run(node, "systemctl enable corosync pacemaker").map(drop))?;
    put_under_load(c)
}

fn run_setup(c: &Cluster, image: &str, make_image: impl FnOnce() -> Result<()>) -> Result<()> {
    bare(c)?;
    allow_ssh(c)?;
    make_image()?;
    set_up_bare(c, image)
}

pub fn set_up_bare(c: &Cluster, image: &str) -> Result<()> {
    let began = now();
    succeeds(c, A, &format!("setup --image {image} {LAB_OPTIONS} --yes"), "REDUNDANT")?;
    c.figure("setup_s", now() - began);
    Ok(())
}

pub fn put_under_load(c: &Cluster) -> Result<()> {
    issue_client(c)?;
    c.await_write(None, now())?;
    c.heal()
}

/// Variables with which a program's clock is off by `offset`. etcd, which is written in Go, takes no notice of them.
pub fn wrong_clock(offset: &str) -> String {
    format!("LD_PRELOAD=$(echo /usr/lib/*/faketime/libfaketime.so.1) FAKETIME={offset} DONT_FAKE_MONOTONIC=1")
}

/// Fails unless the command, with its clock off by `offset`, gives this exit code and these words.
pub fn with_clock(c: &Cluster, node: Node, offset: &str, arguments: &str, (code, words): (i32, &str)) -> Result<()> {
    let line = format!("code=0; {} podman-etcd {arguments} 2>&1 || code=$?; echo $code", wrong_clock(offset));
    let said = c.run(node, &line)?;
    c.note(format!("`{arguments}`, at {offset}:\n{said}"));
    let is_right = said.lines().last() == Some(&code.to_string()) && said.contains(words);
    ensure!(is_right, "at {offset}, `{arguments}` must give {code} and `{words}`: {said}");
    Ok(())
}

/// Does `work` while whatever ssh runs on `node` has its clock off by `offset`.
pub fn with_ssh_clock(c: &Cluster, node: Node, offset: &str, work: impl FnOnce() -> Result<()>) -> Result<()> {
    c.machine(node).write("/root/.bashrc", format!("export {}\n", wrong_clock(offset)), 0o644)?;
    work()?;
    c.run(node, "rm /root/.bashrc").map(drop)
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
    succeeds(c, B, &format!("{setup} --yes"), "set up already")?;
    succeeds(c, A, "backup list", "the first backup")?;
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
    c.on_both(|node| c.run(node, AT_BOOT).map(drop))?;
    refuses(c, A, "certs renew --yes", "a CA of your own")?;
    refuses(c, A, "history --both", "history --with FILE")?;
    c.machine(A).write("/root/other.json", c.run(B, "podman-etcd history --format json")?, 0o600)?;
    succeeds(c, A, "history --with /root/other.json", "The pair is set up")
}

/// Gives `node` an image without `etcdutl` under this name, and its peer a whole one.
fn lack_etcdutl(c: &Cluster, node: Node, name: &str) -> Result<()> {
    c.run(node.peer(), &format!("podman tag {IMAGE} {name}"))?;
    let script = format!(
        r#"cp /etcd-image.tar /tmp/image.tar; tar --delete -f /tmp/image.tar ./usr/bin/etcdutl
           podman import -q -c 'ENTRYPOINT ["/usr/bin/etcd"]' -c 'ENV PATH=/usr/bin:/bin' /tmp/image.tar {name}
           rm /tmp/image.tar"#
    );
    c.run(node, &script).map(drop)
}

fn setup_tries_first(c: &Cluster) -> Result<()> {
    const PARTIAL: &str = "localhost/etcd:partial";
    bare(c)?;
    allow_ssh(c)?;
    let setup = |image: &str| format!("setup --image {image} {LAB_OPTIONS} --yes");
    lack_etcdutl(c, B, PARTIAL)?;
    refuses(c, B, &setup(PARTIAL), "etcdutl")?;
    refuses(c, A, &setup(PARTIAL), &format!("on {}: the image has no etcdutl", c.name(B)))?;
    with_clock(c, A, "+3d", &setup(IMAGE), (1, "3 days behind"))?;
    with_ssh_clock(c, B, "-3d", || refuses(c, A, &setup(IMAGE), "3 days behind"))?;

    plain::make_certificates(c)?;
    let sign_again = |options: &str| {
        let (name, ip) = (c.name(B), c.ip(B));
        let script = format!(
            "cd /root/etcd-pki; openssl req -x509 -key {name}.key -out {name}.crt -subj /CN={name} -CA ca.crt \
               -CAkey ca.key -addext subjectAltName=IP:{ip} -addext basicConstraints=CA:FALSE {options}"
        );
        c.run(A, &script)
    };
    for (options, words) in [("-sha1", "sha1WithRSA"), ("-addext extendedKeyUsage=serverAuth", "clientAuth")] {
        sign_again(options)?;
        refuses(c, A, &format!("{} --certificates /root/etcd-pki", setup(IMAGE)), words)?;
    }
    c.on_both(|node| c.run(node, UNTOUCHED).map(drop))?;

    let by_file =
        |image| succeeds(c, A, &format!("{} --no-ssh", setup(image)), "setup --join").and_then(|()| carry(c, A));
    refuses(c, B, &format!("setup --join {} --yes", by_file(PARTIAL)?), "etcdutl")?;
    let join = format!("setup --join {} --yes", by_file(IMAGE)?);
    with_clock(c, B, "-3d", &join, (1, "is not valid until"))?;
    c.run(B, UNTOUCHED)?;
    succeeds(c, B, &join, "REDUNDANT")?;
    issue_client(c)
}

fn setup_beside_release(c: &Cluster) -> Result<()> {
    const PARTIAL: &str = "localhost/etcd:partial";
    bare(c)?;
    allow_ssh(c)?;
    let released = std::fs::read(c.settings.released_agent.as_ref().context("no released agent")?)?;
    c.machine(B).write("/root/released", released, 0o755)?;
    let swap = "for name in $AGENT /usr/lib/ocf/resource.d/tnf/podman-etcd $(command -v podman-etcd); do
                  install /root/released $(readlink -f $name)
                done; podman-etcd --version | grep -F 0.1.0";
    c.run(B, swap)?;
    let setup = |image: &str| format!("setup --image {image} {LAB_OPTIONS} --yes");
    lack_etcdutl(c, B, PARTIAL)?;
    refuses(c, A, &setup(PARTIAL), "etcdutl")?;
    c.on_both(|node| c.run(node, UNTOUCHED).map(drop))?;
    succeeds(c, A, &setup(IMAGE), "REDUNDANT")?;
    c.run(B, &format!("{AT_BOOT} && test ! -e /etc/systemd/system/podman-etcd-boot-alone.service"))?;
    issue_client(c)?;
    with_clock(c, A, "+3d", "certs renew --yes", (1, "3 days behind"))?;
    succeeds(c, A, "certs renew --yes", "Renewed")?;

    // The release renews by a wrong clock without a word, and this agent must lead out of that.
    c.may_fail(&BOTH);
    with_clock(c, B, "+3d", "certs renew --yes --no-ssh --timeout 1", (1, "timed out"))?;
    expect(c, A, "certs", 1, "not yet valid")?;
    expect(c, A, "doctor", 2, &format!("the certificate of {} is not valid until", c.name(B)))?;
    succeeds(c, A, "certs renew --yes", "Renewed")?;
    c.run(B, "cd /etc/podman-etcd/tls; openssl verify -CAfile ca.crt node.pem").map(drop)
}

/// What the `Next` line's `pcs` commands would do, which need pcsd.
pub fn add_blank_machine(c: &Cluster, name: &str, ip: &str) -> Result<()> {
    add_blank_machine_as(c, B, name, ip)
}

pub fn add_blank_machine_as(c: &Cluster, node: Node, name: &str, ip: &str) -> Result<()> {
    c.replace(node, name, ip)?;
    c.boot(node)?;
    c.await_boot(node)?;
    install(c, node)?;
    c.on_both(|node| c.run(node, "rm -rf /usr/bin/crictl /usr/bin/oc /etc/kubernetes /var/lib/kubelet").map(drop))?;
    c.start_cluster_services(node)?;
    c.until("the new node to be online", || Ok(c.is_online(node.peer(), node)))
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
    c.run(B, "systemctl disable corosync pacemaker")?;
    with_ssh_clock(c, B, "-3d", || refuses(c, A, &format!("{renamed} --yes"), "3 days behind"))?;
    c.run(B, UNTOUCHED)?;
    succeeds(c, A, &format!("{renamed} --yes"), "has taken its place")?;
    c.run(B, AT_BOOT)?;
    c.heal()?;

    c.fail_over(B)?;
    expect(c, A, "replace master-2 --yes", 1, "is not in Pacemaker's cluster yet")?;
    add_blank_machine(c, "master-2", "192.0.2.22")?;
    by_hand(c, "replace master-2", "has taken its place", "setup --join", 1)?;
    succeeds(c, B, "certs client app --dry-run", "Issues")
}
