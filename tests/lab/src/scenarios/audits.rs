//! What `doctor` finds, and whether its fixes cure it.

use super::commands::{expect, link, succeeds};
use super::prelude::*;
use crate::cluster::{BUNDLE, LEAVES};

pub fn scenarios() -> Vec<Scenario> {
    vec![
        scenario!(doctor_on_certificates, "A file that etcd cannot use is named, and the fix mends it"),
        scenario!(doctor_on_fencing, "Fencing that only looks sound is found, and each fix cures it").spoils_cluster(),
        scenario!(fence_without_power, "Devices that cannot prove a node off are errors").spoils_cluster(),
        scenario!(corosync_would_not_start, "A file that only the next boot would read is tried now").spoils_cluster(),
        scenario!(doctor_on_the_cluster, "Quorum, other nodes, rules and a missing user").spoils_cluster(),
    ]
}

/// Makes a fault, and returns the one fix that `doctor` prints, with the finding that has these words.
fn diagnose(c: &Cluster, node: Node, fault: &str, words: &str) -> Result<String> {
    c.step(node, fault)?;
    let output = c.run(node, "podman-etcd doctor || true")?;
    c.note(output.clone());
    let mut lines = output.lines().skip_while(|line| line.starts_with("ok") || !line.contains(words));
    let fix = lines.nth(2).and_then(|line| line.trim().strip_prefix("fix: "));
    fix.map(str::to_owned).with_context(|| format!("no finding says `{words}`: {output}"))
}

fn cures(c: &Cluster, fault: &str, words: &str) -> Result<()> {
    let fix = diagnose(c, A, fault, words)?;
    c.step(A, &fix.replace("AGENT", "fence_lab").replace("OPTIONS", "pcmk_delay_base=5"))?;
    c.eventually("doctor finds nothing", || succeeds(c, A, "doctor", ""))
}

fn doctor_on_certificates(c: &Cluster) -> Result<()> {
    link(c, A)?;
    let name = format!("etcd-serving-{}", c.name(A));
    let unreadable = "etcd cannot read the PEM block at line 1, because of";
    for (ending, rewrite, cause) in [
        ("crt", r"printf '\xef\xbb\xbf'; cat $file".into(), format!("{unreadable} a byte order mark")),
        ("key", "iconv -t UTF-16 $file".into(), format!("{unreadable} UTF-16")),
        ("crt", format!("cat {BUNDLE} $file"), "its chain is in the wrong order".into()),
    ] {
        let fault = format!("file={LEAVES}/{name}.{ending}; ({rewrite}) >/root/spoilt; cat /root/spoilt >$file");
        cures(c, &fault, &format!("{name}.{ending}: {cause}"))?;
        c.run(A, "ctl endpoint health")?;
    }
    c.deliver_certificates(A, Delivery::FolderSwap)
}

fn doctor_on_fencing(c: &Cluster) -> Result<()> {
    link(c, A)?;
    let set = |name: &str, value: &str| format!("crm_attribute --name {name} --update {value}\n");
    let delay = |device: &str, value: &str| format!("crm_resource -r {device} -p pcmk_delay_base -v \"{value}\"\n");
    // This Pacemaker ignores the newer name.
    cures(c, &(set("stonith-enabled", "false") + &set("fencing-enabled", "true")), "fencing       off")?;
    cures(c, &(set("priority-fencing-delay", "5") + &delay("fence-A", "0")), "equal priorities")?;
    // `master` is a prefix of both names.
    let map = "master:3s;$NODE:9s;$PEER:0s";
    cures(c, &(delay("fence-A", map) + &delay("fence-B", map)), "3 s for")?;
    cures(c, "pcs stonith disable fence-B", "is disabled")?;
    cures(c, "pcs constraint location fence-B avoids $NODE", "is banned from")?;
    // Without sbd, Pacemaker exits on a timeout that it is to use. So the property is in a saved copy only.
    let watchdog = "cibadmin --query >/root/cib.xml; export CIB_file=/root/cib.xml
                    cibadmin --delete --xpath '//primitive[@id=\"fence-B\"]'
                    crm_attribute --name stonith-watchdog-timeout --update 10
                    podman-etcd doctor || true";
    let output = c.step(A, watchdog)?;
    ensure!(output.contains("has only a watchdog"), "a watchdog alone was approved: {output}");
    cures(c, "crm_resource --delete --resource fence-B --resource-type primitive", "has no fence device")
}

fn fence_without_power(c: &Cluster) -> Result<()> {
    link(c, A)?;
    // The lab has none of these agents, so they are named in a saved copy of the CIB.
    for (agent, parameter, words) in [
        ("fence_ipmilan", "cycle", "before the power is off"),
        ("fence_kdump", "onoff", "cannot confirm"),
        ("fence_scsi", "onoff", "leaves etcd running"),
    ] {
        let script = format!(
            "cibadmin --query | sed s/fence_lab/{agent}/ >/root/cib.xml; export CIB_file=/root/cib.xml
             crm_resource -r fence-B -p method -v {parameter}; podman-etcd doctor || true"
        );
        let output = c.step(A, &script)?;
        let is_found = output.lines().any(|line| line.starts_with("error    fence-device") && line.contains(words));
        ensure!(is_found, "{agent} was approved: {output}");
    }
    cures(c, "crm_resource -r fence-B -p pcmk_reboot_action -v status", "without switching the node off")?;
    let second = "pcs stonith create second fence_lab pcmk_host_list=$PEER pcmk_delay_base=1s
                  pcs stonith level add 1 $PEER fence-B second";
    cures(c, second, &format!("1 s for {}", c.name(B)))?;
    cures(c, "pcs stonith disable second", "is disabled")?;
    cures(c, "pcs stonith level add 2 $PEER second; crm_resource -r second -p network_fencing -v on", "leaves etcd")
}

fn corosync_would_not_start(c: &Cluster) -> Result<()> {
    link(c, A)?;
    super::setup::allow_ssh(c)?;
    let since = now();
    expect(c, A, "status", 0, "REDUNDANT")?;
    let log = c.machine(A).journal(since, &["--identifier=corosync"])?;
    ensure!(!log.contains("exiting"), "the trial has written into corosync's log: {log}");
    for (edit, words) in [
        ("$d", "closing brace"),
        ("/^totem/a token: soon", "totem.token"),
        ("/^totem/a crypto_cipher: aes256\\ncrypto_hash: sha256\\nkeyfile: /etc/corosync/lost", "/etc/corosync/lost"),
        ("s/votequorum/votequorom/", "no quorum provider"),
    ] {
        c.step(A, &format!("sed -i '{edit}' /etc/corosync/corosync.conf"))?;
        expect(c, A, "doctor", 2, words)?;
        c.follow(A, &c.await_advice(A, "would not start again")?)?;
    }
    c.step(A, "sed -i '$d' /etc/corosync/corosync.conf")?;
    c.follow(B, &c.await_advice(B, "would not start again")?)
}

fn doctor_on_the_cluster(c: &Cluster) -> Result<()> {
    c.on_both(|node| link(c, node))?;
    let edit = |script: &str| format!("sed -i '{script}' /etc/corosync/corosync.conf");
    cures(c, &edit("/two_node/a wait_for_all: 0"), "wait_for_all: 0")?;
    cures(c, &edit("/two_node/d"), "neither two_node")?;

    // Pacemaker would otherwise try to fence the nodes that it has never seen.
    c.step(A, "crm_attribute --name startup-fencing --update false")?;
    let create = |scope: &str, xml: &str| format!("cibadmin --create --scope {scope} --xml-text \"{xml}\"");
    let remote = "<primitive id='far' class='ocf' provider='pacemaker' type='remote'><meta_attributes id='far-meta'>
                  <nvpair id='far-role' name='target-role' value='Stopped'/></meta_attributes></primitive>";
    cures(c, &create("resources", remote), "far is a remote node")?;
    cures(c, &create("nodes", "<node id='3' uname='third'/>"), "third is a node for Pacemaker")?;

    // In maintenance, so that the changed parameter restarts nothing.
    c.maintenance(true)?;
    let ruled = "<primitive id='etcd'><instance_attributes id='ruled' score='9'><rule id='on-b' score='0'>
                 <expression id='is-b' attribute='#id' operation='eq' value='2'/></rule>
                 <nvpair id='ruled-oom' name='oom' value='much'/></instance_attributes></primitive>";
    diagnose(c, B, &format!("cibadmin --modify --xml-text \"{ruled}\""), "oom")?;
    ensure!(!c.run(A, "podman-etcd doctor || true")?.contains("much"), "the peer's rule was applied here");
    c.step(A, "cibadmin --delete --xpath '//instance_attributes[@id=\"ruled\"]'")?;
    c.maintenance(false)?;

    let lose_user =
        "systemctl stop pacemaker; sed -i '/^ha\\(cluster\\|client\\):/d' /etc/{passwd,shadow,group,gshadow}";
    let fix = diagnose(c, B, lose_user, "no user hacluster")?;
    c.step(B, &format!("{fix}\nsystemctl start pacemaker"))?;
    c.await_redundant().map(drop)
}
