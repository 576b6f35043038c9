//! A pair without OpenShift, set up from the guide and from the example configuration.

use super::commands::{self, succeeds};
use super::prelude::*;
use crate::client::credentials;
use crate::cluster::IMAGE;
use crate::pki::Pair;
use openssl::pkey::PKey;
use openssl::x509::X509;

const GUIDE: &str = include_str!("../../../../docs/setup.md");
const PROMOTABLE: &str = include_str!("../../../../ocf/etcd-promotable.xml");
const PKI: &str = "/root/etcd-pki";

pub fn scenarios() -> Vec<Scenario> {
    let all = [
        scenario!(plain_guide, "The guide's commands give a pair without OpenShift an etcd that fails over"),
        scenario!(
            plain_promotable,
            "The promotable example starts once init has run beside its waiting starts, and is restored"
        ),
    ];
    all.map(|each| each.from(Start::StaticPods).spoils_cluster()).into()
}

/// The guide's blocks of commands, in order. The first only sets values.
fn blocks() -> Result<[&'static str; 6]> {
    let by_hand = GUIDE.split_once("## By hand").context("the guide has no manual way")?.1;
    let blocks = by_hand.split("```sh\n").skip(1).filter_map(|rest| rest.split("```").next());
    blocks.collect::<Vec<_>>().try_into().ok().context("the guide has other steps than this scenario knows")
}

fn follow(c: &Cluster, block: &str) -> Result<()> {
    let [(name1, ip1), (name2, ip2)] = BOTH.map(|node| (c.name(node), c.ip(node)));
    let values = format!("NODE1={name1} IP1={ip1} NODE2={name2} IP2={ip2} IMAGE={IMAGE} MORE=oom=0");
    let run = |node| c.step(node, &format!("{}{values}\n{block}", blocks()?[0])).map(drop);
    match block.lines().next() {
        Some("# On the first node") => run(A),
        Some("# On both nodes") => c.on_both(run),
        other => anyhow::bail!("the guide does not say where to run {other:?}"),
    }
}

pub fn remove_openshift(c: &Cluster) -> Result<()> {
    c.step(A, "crm_resource -r kubelet-clone --meta -p target-role -v Stopped; crm_resource --wait")?;
    c.on_both(|node| {
        commands::link(c, node)?;
        c.remove_static_pod(node)?;
        c.step(node, "rm -r /usr/bin/crictl /usr/bin/oc /etc/kubernetes /var/lib/kubelet /var/lib/etcd/*").map(drop)
    })?;
    c.ledger().write_off_since(0.0);
    c.ledger().restart_watchers();
    Ok(())
}

/// As the guide says. The lab's clients use them too.
pub fn make_certificates(c: &Cluster) -> Result<()> {
    follow(c, blocks()?[1])?;
    let read = |name: &str| std::fs::read(c.machine(A).path(&format!("{PKI}/{name}")));
    let [certificate, key] = ["crt", "key"].map(|kind| format!("{}.{kind}", c.name(B)));
    for name in ["ca.crt", &certificate, &key] {
        c.machine(B).write(&format!("{PKI}/{name}"), read(name)?, 0o600)?;
    }
    let client =
        Pair { certificate: X509::from_pem(&read(&certificate)?)?, key: PKey::private_key_from_pem(&read(&key)?)? };
    c.use_client(credentials(&client, [X509::from_pem(&read("ca.crt")?)?])?);
    Ok(())
}

/// Follows the guide up to the resource.
fn prepare(c: &Cluster) -> Result<()> {
    remove_openshift(c)?;
    make_certificates(c)?;
    follow(c, blocks()?[2])
}

fn plain_guide(c: &Cluster) -> Result<()> {
    prepare(c)?;
    let [.., resource, init, check] = blocks()?;
    follow(c, resource)?;
    succeeds(c, A, "init --dry-run", "nothing was changed")?;
    follow(c, init)?;
    c.heal()?;
    follow(c, check)?;
    succeeds(c, B, "init --yes", "has a cluster already")?;
    moves::power_cut(c, A)
}

fn plain_promotable(c: &Cluster) -> Result<()> {
    prepare(c)?;
    c.may_fail(&BOTH);
    let example = PROMOTABLE
        .replace("node1:192.0.2.1;node2:192.0.2.2", &c.node_ip_map())
        .replace("registry.example/etcd:v3.5", IMAGE)
        .replace("</instance_attributes>", r#"<nvpair id="etcd-oom" name="oom" value="0"/></instance_attributes>"#);
    c.machine(A).write("/root/etcd.xml", example, 0o644)?;
    c.step(A, "cibadmin --create --scope resources --xml-file /root/etcd.xml")?;
    c.await_refusal(B)?;
    c.until("status to name init", || Ok(commands::next(c, B)?.as_deref() == Some("podman-etcd init")))?;
    succeeds(c, B, "init --yes", "the only voter")?;
    succeeds(c, A, "init --yes", "has a cluster already")?;
    c.until("two promotions", || Ok(c.status(A)?.promoted() == 2))?;
    c.heal()?;
    c.step(B, r#"grep -x 'initial-cluster-state: "existing"' /var/lib/etcd/config.yaml"#)?;
    succeeds(c, A, "doctor", "promoted-max=2")?;
    c.on_both(|node| {
        c.machine(node).write("/usr/local/bin/ctl", "#!/bin/sh\nexec podman exec etcd etcdctl \"$@\"", 0o755)
    })?;
    super::restores::round_trip(c, A)?;
    c.until("two promotions", || Ok(c.status(A)?.promoted() == 2))
}
