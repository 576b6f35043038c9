//! What OpenShift's operator, its tests and OCF's own tools expect to find.

use super::prelude::*;
use super::versions::release_of;
use crate::cluster::{BUNDLE, IMAGE, MANIFEST};

pub fn scenarios() -> Vec<Scenario> {
    vec![
        scenario!(handover, "Both starts wait for the static pods, then go on with their data and members")
            .core()
            .from(Start::StaticPods),
        scenario!(metadata, "The metadata is valid under OCF's DTD and 1.1 schema, and pcs shows it").core(),
        scenario!(container_and_files, "The container, its drop-in and etcd's configuration are as OpenShift expects")
            .core(),
        scenario!(attributes, "Each node publishes its address, IDs and revision").core(),
        scenario!(ocf_tester, "ocf-tester passes against real podman and etcd").core(),
        scenario!(ocf_tester_on_sole_voter, "ocf-tester passes on the only voter of a pair"),
        scenario!(new_working_copy, "Without pod.yaml, a start replaces the container and keeps the old one").core(),
        scenario!(manifest_changed, "A new image, tuning and TLS version apply at the next start, and not before"),
        scenario!(handover_throttled, "The handover ends when Pacemaker runs one action at a time, as under load")
            .from(Start::StaticPods),
        scenario!(handover_waits_for_files, "A start waits for manifest, certificates and data, and makes no cluster")
            .from(Start::StaticPods),
        scenario!(handover_with_bootstrap_member, "A member that is not the peer is left in the list")
            .from(Start::StaticPods),
    ]
}

fn handover(c: &Cluster) -> Result<()> {
    let (members, since) = (c.member_ids()?, now());
    c.create_resource()?;
    for node in BOTH {
        c.await_log(node, since, "static pod")?;
        c.launched(node, since, 0)?;
    }
    BOTH.into_iter().try_for_each(|node| c.remove_static_pod(node))?;
    c.heal()?;
    c.same_members(&members)?;
    BOTH.into_iter().try_for_each(|node| c.launched(node, since, 1))
}

fn handover_throttled(c: &Cluster) -> Result<()> {
    c.set(Property("batch-limit"), "1")?;
    handover(c)?;
    c.unset(Property("batch-limit"))
}

fn handover_waits_for_files(c: &Cluster) -> Result<()> {
    let since = now();
    let both = |script: &str| c.on_both(|node| c.step(node, script).map(drop));
    let await_both = |words: &str| BOTH.into_iter().try_for_each(|node| c.await_log(node, since, words));
    c.may_fail(&BOTH);
    both("mv $MANIFEST /root/pod.yaml")?;
    c.create_resource()?;
    BOTH.into_iter().try_for_each(|node| c.remove_static_pod(node))?;
    await_both(MANIFEST)?;
    both(&format!("mv {BUNDLE} /root/bundle; mv /root/pod.yaml $MANIFEST"))?;
    await_both("server-ca-bundle.crt")?;
    both(&format!("mv /var/lib/etcd/member /var/lib/etcd/elsewhere; mv /root/bundle {BUNDLE}"))?;
    c.stays_down(10.0)?;
    BOTH.into_iter().try_for_each(|node| c.launched(node, since, 0))?;
    both("mv -T /var/lib/etcd/elsewhere /var/lib/etcd/member")
}

fn handover_with_bootstrap_member(c: &Cluster) -> Result<()> {
    let add = || c.etcd(A)?.call(3.0, async |client| client.member_add(["https://192.0.2.9:2380"], None).await);
    let bootstrap = c.eventually("a bootstrap member to be added", add)?.member().context("no member")?.id();
    let members = c.member_ids()?;
    c.may_fail(&BOTH);
    c.create_resource()?;
    c.until("both starts to be pending", || Ok(c.status(A)?.starting() == 2))?;
    BOTH.into_iter().try_for_each(|node| c.remove_static_pod(node))?;
    c.await_write(None, now())?;
    c.throughout(35.0, || c.same_members(&members))?;
    c.etcd(A)?.call(3.0, async |client| client.member_remove(bootstrap).await).map(drop)
}

fn metadata(c: &Cluster) -> Result<()> {
    c.run(
        A,
        r#"cd /usr/share/resource-agents
        $AGENT meta-data | xmllint --noout --valid -
        $AGENT meta-data | xmllint --noout --relaxng /usr/share/pcs/data/ocf-1.1.rng -
        pcs resource describe ocf:heartbeat:podman-etcd --full >/tmp/described
        crm_resource --show-metadata ocf:heartbeat:podman-etcd | grep -q 'default="-997"'
        # Debian 12's pcs shows no agent's defaults.
        [ "$(pcs --version)" = 0.11.5 ] || grep -qi 'default: -997' /tmp/described
        for name in node_ip_map pod_manifest image name authfile allow_pull run_opts run_cmd run_cmd_opts mount_points \
          monitor_cmd force_kill drop_in_dependency oom config_location backup_location max_backup_snapshots \
          kubeconfig nic reuse; do
          grep -qw "^ *$name" /tmp/described || { echo "pcs does not show $name"; exit 1; }
        done"#,
    )
    .map(drop)
}

const CONTAINER_CHECKS: &str = r#"
is() { podman inspect etcd | jq -e ".[0] | $1" >/dev/null || { echo "the container fails: $1"; exit 1; }; }
is '.State.Running and .HostConfig.NetworkMode == "host"'
is '.HostConfig.RestartPolicy.Name | . == "" or . == "no"'
is '.Config.CreateCommand | join(" ") | test("--oom-score-adj[= ]0") and test("label=disable") and test("--authfile")'
is '.Args | index("--config-file=/var/lib/etcd/config.yaml")'
is '.Mounts | any(.Source == "/var/lib/etcd" and .Destination == "/var/lib/etcd" and .RW)'
is '.Mounts | any((.Source | endswith("/etcd-certs")) and .Destination == "/etc/kubernetes/static-pod-certs")'
is '[.Config.Env[] | select(startswith("ETCD")) | split("=")[0]] | sort == ["ETCDCTL_CACERT", "ETCDCTL_CERT", "ETCDCTL_KEY"]'
podman exec etcd etcdctl endpoint health --cluster
dropin=/run/systemd/transient/libpod-$(podman inspect -f '{{.Id}}' etcd).scope.d/dep.conf
test "$(stat -c %a $dropin)" = 644
grep -qx Before=pacemaker.service $dropin
systemctl show -p Before "$(basename "${dropin%.d/*}")" | grep -q pacemaker.service
cmp /var/lib/etcd/pod.yaml $MANIFEST
test -s /run/resource-agents/podman-container-last-running
for port in 2379 2380 9978; do ss -Hltn "sport = $port" | grep -q .; done
test -z "$(ss -Hltn 'sport = 2381')"
grep -qF 'podman-etcd(etcd)[' /var/log/pacemaker/pacemaker.log
"#;

/// Checks that etcd's configuration has these settings, however they are quoted.
fn config_has(c: &Cluster, node: Node, settings: &[&str]) -> Result<()> {
    let config = c.run(node, "cat /var/lib/etcd/config.yaml")?.replace(['"', '\''], "");
    for setting in settings {
        ensure!(config.lines().any(|line| line.trim() == *setting), "config.yaml lacks `{setting}`:\n{config}");
    }
    Ok(())
}

fn container_and_files(c: &Cluster) -> Result<()> {
    for node in BOTH {
        c.run(node, CONTAINER_CHECKS)?;
        let (name, ip, host) = (c.name(node), c.ip(node), c.host(node));
        let certs = "/etc/kubernetes/static-pod-certs";
        let prefix = if release_of(c, node, "etcd")? < (3, 6) { "experimental-" } else { "" };
        let settings = [
            &format!("name: {name}"),
            "data-dir: /var/lib/etcd",
            "logger: zap",
            "snapshot-count: 10000",
            "metrics: extensive",
            "force-new-cluster: false",
            "quota-backend-bytes: 8589934592",
            &format!("{prefix}max-learners: 1"),
            &format!("{prefix}warning-apply-duration: 200000000"),
            &format!("{prefix}watch-progress-notify-interval: 5000000000"),
            &format!("election-timeout: {}", c.settings.election_ms),
            &format!("listen-client-urls: https://0.0.0.0:2379,unixs://{ip}:0"),
            "listen-peer-urls: https://0.0.0.0:2380",
            "listen-metrics-urls: https://0.0.0.0:9978",
            &format!("advertise-client-urls: https://{host}:2379"),
            &format!("initial-advertise-peer-urls: https://{host}:2380"),
            &format!("cert-file: {certs}/secrets/etcd-all-certs/etcd-serving-{name}.crt"),
            &format!("cert-file: {certs}/secrets/etcd-all-certs/etcd-peer-{name}.crt"),
            &format!("trusted-ca-file: {certs}/configmaps/etcd-all-bundles/server-ca-bundle.crt"),
            "client-cert-auth: true",
        ];
        config_has(c, node, &settings)?;
    }
    Ok(())
}

fn attributes(c: &Cluster) -> Result<()> {
    for node in BOTH {
        let cluster_id = c.etcd(node)?.status()?.header().context("no header")?.cluster_id();
        c.await_value(Permanent(node, "node_ip"), Some(&c.ip(node).to_string()))?;
        c.await_value(Permanent(node, "member_id"), Some(&format!("{:x}", c.member_id(node)?)))?;
        c.await_value(Permanent(node, "cluster_id"), Some(&cluster_id.to_string()))?;
        c.until("a decimal revision", || {
            Ok(c.get(Permanent(node, "revision"))?.unwrap_or_default().parse::<u64>()? > 0)
        })?;
    }
    Ok(())
}

fn run_ocf_tester(c: &Cluster, map: &str) -> Result<()> {
    c.standby(B)?;
    c.disable()?;
    let report = c.step(A, &format!(r#"ocf-tester -v -n etcd -o "node_ip_map={map}" -o oom=0 $AGENT 2>&1"#))?;
    ensure!(report.contains("passed all tests"), "{report}");
    c.unstandby(B)?;
    c.enable()
}

fn ocf_tester(c: &Cluster) -> Result<()> {
    run_ocf_tester(c, "$NODE:$IP")
}

fn ocf_tester_on_sole_voter(c: &Cluster) -> Result<()> {
    run_ocf_tester(c, "$MAP")
}

fn new_working_copy(c: &Cluster) -> Result<()> {
    let before = c.run(B, "rm /var/lib/etcd/pod.yaml; podman inspect -f '{{.Id}}' etcd")?;
    moves::standby(c, B)?;
    ensure!(c.run(B, "podman inspect -f '{{.Id}}' etcd-previous")? == before, "etcd-previous is another container");
    let line = "a new working copy of $MANIFEST was created";
    c.run(B, &format!(r#"journalctl -u pacemaker --since @{:.0} | grep -F "{line}""#, c.began())).map(drop)
}

fn manifest_changed(c: &Cluster) -> Result<()> {
    let (image, since) = ("localhost/etcd:next", now());
    let speaks_tls_1_2 = || {
        let leaf = format!("{}/etcd-peer-$NODE", crate::cluster::LEAVES);
        c.run(
            B,
            &format!(
                "curl -sS --tls-max 1.2 --cacert {BUNDLE} --cert {leaf}.crt --key {leaf}.key https://$HOST:2379/version"
            ),
        )
    };
    c.run(B, &format!("podman tag {IMAGE} {image}"))?;
    let changes = [
        ("ETCD_QUOTA_BACKEND_BYTES", "4294967296"),
        ("ETCD_TLS_MIN_VERSION", "TLS1.3"),
        ("ETCD_CIPHER_SUITES", ""),
        ("CIPHER_SUITES", "TLS_AES_128_GCM_SHA256"),
    ];
    c.write_manifest(B, image, &changes)?;
    pause(11.0);
    c.launched(B, since, 0)?;
    speaks_tls_1_2()?;

    moves::standby(c, B)?;
    config_has(c, B, &["quota-backend-bytes: 4294967296"])?;
    ensure!(speaks_tls_1_2().is_err(), "TLS 1.2 is still accepted");
    ensure!(c.run(B, "podman inspect -f '{{.ImageName}}' etcd")? == image, "the old image still runs");
    let archived = c.run(B, "tar -xzOf /var/lib/etcd/config-previous.tar.gz")?;
    ensure!(archived.contains(IMAGE), "the old manifest is not archived");
    ensure!(!archived.contains("registry.example"), "the pull secret is archived");

    c.write_manifest(B, IMAGE, &[])?;
    moves::standby(c, B)
}
