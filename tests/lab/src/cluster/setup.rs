//! Building the cluster the way OpenShift's installer and etcd operator do.

use super::certificates::{BUNDLE, CERTS, LEAVES, Trust};
use super::{A, ANNEX, B, BOTH, Cluster, Delivery, Node, Settings};
use crate::journal::Timeline;
use crate::machine::{Identity, Machine};
use crate::power::Rack;
use crate::shell::{lock, pause, sh};
use crate::stack::{PACE, Stack};
use anyhow::{Context, Result};
use serde_json::json;
use std::collections::BTreeMap;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

pub const AGENT: &str = "/usr/lib/ocf/resource.d/heartbeat/podman-etcd";
pub const IMAGE: &str = "localhost/etcd:lab";
pub const MANIFEST: &str = "/etc/kubernetes/static-pod-resources/etcd-certs/configmaps/external-etcd-pod/pod.yaml";

/// corosync's section `system`: no real-time priority, and no leaving the node's cgroup.
pub const SHARED_KERNEL: &str = "sched_rr: no\nmove_to_root_cgroup: no\nallow_knet_handle_fallback: yes\n";

pub(super) const PROGRAMS: [(&str, &str); 4] = [
    ("/usr/sbin/fence_lab", include_str!("../../node/fence_lab")),
    ("/usr/bin/crictl", include_str!("../../node/crictl")),
    ("/usr/bin/oc", include_str!("../../node/oc")),
    ("/usr/local/bin/cert-watcher", include_str!("../../node/cert-watcher")),
];

pub(super) const SETTINGS: [(&str, &str); 5] = [
    (
        "/etc/kubernetes/static-pod-resources/kube-apiserver-certs/secrets/node-kubeconfigs/localhost.kubeconfig",
        "kind: Config\n",
    ),
    ("/etc/containers/containers.conf", "[containers]\npids_limit=0\ndefault_sysctls=[]\ndefault_ulimits=[]\n"),
    ("/etc/systemd/journald.conf", "[Journal]\nStorage=persistent\nRateLimitBurst=0\nReadKMsg=no\nAudit=\n"),
    ("/etc/systemd/system/kubelet.service", "[Service]\nExecStart=/usr/local/bin/lab sidecar\n"),
    ("/var/lib/kubelet/config.json", r#"{"auths":{"registry.example":{"auth":"bGFiOnB1bGwtc2VjcmV0"}}}"#),
];

impl Cluster {
    /// Two machines with blank disks, still off.
    pub fn new(settings: &Settings, ipv6: bool) -> Result<Self> {
        let nodes = match ipv6 {
            false => [("master-0", "192.0.2.20"), ("master-1", "192.0.2.21")],
            // Dotted, and in name and address the first is a prefix of the second.
            true => [("cp.lab.example", "2001:db8::2"), ("cp.lab.example.b", "2001:db8::21")],
        };
        let [a, b] = nodes.map(|(name, ip)| ip.parse().map(|ip| Identity { name: name.into(), ip }));
        crate::host::remove_tree(&crate::machine::share())?;
        let boot_seconds = if settings.real_delays { 10.0 } else { 2.0 };
        let rack = Arc::new(Rack::new([a?, b?], boot_seconds, Timeline::new(settings.verbose))?);
        let closing = Arc::new(AtomicBool::new(false));
        let controller = std::thread::spawn({
            let (rack, closing) = (rack.clone(), closing.clone());
            move || {
                while !closing.load(Relaxed) {
                    if let Err(why) = rack.attend() {
                        rack.timeline.note(format!("power controller: {why:#}"));
                    }
                    pause(0.02);
                }
            }
        });
        let cluster = Self {
            settings: settings.clone(),
            trust: Arc::new(Mutex::new(Trust::new(&rack)?)),
            rack,
            s3: Mutex::default(),
            installed: Mutex::default(),
            episode: Mutex::default(),
            closing,
            controller: Some(controller),
        };
        cluster.begin();
        Ok(cluster)
    }

    /// Brings the pair to where the operator creates the resource: Pacemaker and fencing work, etcd is a static pod.
    pub fn install_openshift(&self) -> Result<()> {
        let images = Stack::chosen()?.images;
        self.on_both(|node| {
            self.format(node)?;
            self.boot(node)?;
            self.await_boot(node)?;
            self.write_first_cib(node, images[0] != images[1])?;
            self.start_cluster_services(node)?;
            self.start_static_pod(node)
        })?;
        self.note("etcd runs as a static pod; setting up Pacemaker and fencing");
        let (a, b) = if self.settings.real_delays { (10, 1) } else { (1, 0) };
        let haste = if self.settings.real_delays { "dc-deadtime=" } else { "load-threshold=1000%" };
        self.until("both nodes to join Pacemaker", || Ok(BOTH.map(|node| self.is_online(A, node)) == [true; 2]))?;
        self.configure(&format!(
            "pcs property set start-failure-is-fatal=false {haste}
             pcs resource create kubelet systemd:kubelet clone meta interleave=true migration-threshold=60
             pcs stonith create fence-A fence_lab pcmk_host_list=$NODE pcmk_delay_base={a}s
             pcs stonith create fence-B fence_lab pcmk_host_list=$PEER pcmk_delay_base={b}s"
        ))?;
        self.on_both(|node| {
            self.eventually("revision.json", || self.machine(node).read("/var/lib/etcd/revision.json").map(drop))
        })
    }

    /// A new cluster would spend 20 s listening for a controller that does not exist. In a mixed pair the newer node
    /// is left to do so, with a schema that the older knows, as the older must take charge.
    fn write_first_cib(&self, node: Node, is_mixed: bool) -> Result<()> {
        let change = match is_mixed && node == B {
            true => r#"sed -i 's/validate-with="[^"]*"/validate-with="pacemaker-3.9"/' $CIB_file"#,
            false => "crm_attribute --name dc-deadtime --update 3s",
        };
        let script = format!(
            "export CIB_file=/var/lib/pacemaker/cib/cib.xml
             cibadmin --empty >$CIB_file; {change}
             chown hacluster:haclient $CIB_file*"
        );
        self.run(node, &script).map(drop)
    }

    /// Runs pcs commands on a copy of the configuration, and applies them together.
    fn configure(&self, commands: &str) -> Result<()> {
        let script = format!(
            "cd /tmp; cibadmin --query >cib.xml
             pcs() {{ command pcs -f cib.xml \"$@\"; }}
             {commands}
             xmllint --xpath /cib/configuration cib.xml | cibadmin --replace --scope configuration --xml-pipe"
        );
        self.run(A, &script).map(drop)
    }

    /// The operator's own commands. A negative `oom` needs CAP_SYS_RESOURCE, which a sandbox's namespaces lack.
    pub fn create_resource(&self) -> Result<()> {
        self.note("creating the etcd resource");
        let oom = if self.machine(A).is_virtual() { "" } else { "oom=0" };
        let monitor = self.settings.monitor_seconds.map(|s| format!("op monitor interval={s}s timeout=25s"));
        self.configure(&format!(
            "pcs resource create etcd ocf:heartbeat:podman-etcd node_ip_map=\"$MAP\" drop_in_dependency=true {oom} {} \
               clone interleave=true notify=true meta migration-threshold=60
             pcs constraint order kubelet-clone then etcd-clone
             pcs constraint colocation add etcd-clone with kubelet-clone",
            monitor.unwrap_or_default()
        ))
    }

    pub fn remove_static_pod(&self, node: Node) -> Result<()> {
        self.step(node, "systemctl stop static-pod; rm /run/static-pod").map(drop)
    }

    /// Moves etcd from the static pods to Pacemaker.
    pub fn hand_over(&self) -> Result<()> {
        self.create_resource()?;
        self.until("both starts to be pending", || Ok(self.status(A)?.starting() == 2))?;
        self.remove_static_pod(A)?;
        self.remove_static_pod(B)?;
        self.heal()
    }

    pub(super) fn format(&self, node: Node) -> Result<()> {
        let machine = self.machine(node);
        machine.format()?;
        for (path, text) in PROGRAMS {
            machine.write(path, text, 0o755)?;
        }
        for (path, text) in SETTINGS {
            machine.write(path, text, 0o644)?;
        }
        machine.write("/usr/local/bin/lab", std::fs::read("/proc/self/exe")?, 0o755)?;
        machine.write("/etc/hostname", self.name(node), 0o644)?;
        let (leaf, host) = (format!("{LEAVES}/etcd-peer-{}", self.name(node)), self.host(node));
        let flags = format!("--cacert {BUNDLE} --cert {leaf}.crt --key {leaf}.key --endpoints 'https://{host}:2379'");
        machine.write("/usr/local/bin/ctl", format!("#!/bin/sh\nexec etcdctl {flags} \"$@\"\n"), 0o755)?;
        self.describe_cluster(node)?;
        self.install(node, &self.settings.agents[node as usize])
    }

    /// Writes the files that name both nodes.
    pub(super) fn describe_cluster(&self, node: Node) -> Result<()> {
        self.write_hosts(self.machine(node))?;
        self.write_corosync_conf(node, &BOTH)?;
        self.write_manifest(node, IMAGE, &[])?;
        self.deliver_certificates(node, Delivery::FolderSwap)
    }

    pub(super) fn write_hosts(&self, machine: &Machine) -> Result<()> {
        let hosts = BOTH.map(|each| format!("{} {}\n", self.ip(each), self.name(each))).concat();
        machine.write("/etc/hosts", format!("127.0.0.1 localhost\n::1 localhost\n{ANNEX} annex\n{hosts}"), 0o644)
    }

    pub(super) fn write_corosync_conf(&self, node: Node, members: &[Node]) -> Result<()> {
        let entry = |&n: &Node| {
            format!("node {{\nname: {}\nnodeid: {}\nring0_addr: {}\n}}\n", self.name(n), n as usize + 1, self.ip(n))
        };
        let token = if *PACE > 1.0 { "token: 8000\n" } else { "" };
        let sections = [
            ("totem", format!("version: 2\ncluster_name: TNF\ntransport: knet\n{token}")),
            ("nodelist", members.iter().map(entry).collect()),
            ("quorum", format!("provider: corosync_votequorum\ntwo_node: {}\n", u8::from(members.len() == 2))),
            ("logging", "to_syslog: yes\n".to_owned()),
            ("system", SHARED_KERNEL.to_owned()),
        ];
        let text = sections.map(|(name, body)| format!("{name} {{\n{body}}}\n")).concat();
        self.machine(node).write("/etc/corosync/corosync.conf", text, 0o644)
    }

    /// Writes the pod manifest, with `changes` to its usual environment. An empty value removes a variable.
    pub fn write_manifest(&self, node: Node, image: &str, changes: &[(&str, &str)]) -> Result<()> {
        let mounted = |path: &str| path.replace(CERTS, "/etc/kubernetes/static-pod-certs");
        let leaf = mounted(&format!("{LEAVES}/etcd-peer-{}", self.name(node)));
        let endpoints = BOTH.map(|each| format!("https://{}:2379", self.host(each))).join(",");
        let election = self.settings.election_ms;
        let usual: [(&str, &str); 17] = [
            ("ALL_ETCD_ENDPOINTS", &endpoints),
            ("ETCDCTL_CACERT", &mounted(BUNDLE)),
            ("ETCDCTL_CERT", &format!("{leaf}.crt")),
            ("ETCDCTL_ENDPOINTS", &endpoints),
            ("ETCDCTL_KEY", &format!("{leaf}.key")),
            ("ETCD_CIPHER_SUITES", "TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256,TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256"),
            ("ETCD_DATA_DIR", "/var/lib/etcd"),
            ("ETCD_ELECTION_TIMEOUT", &election.to_string()),
            ("ETCD_ENABLE_PPROF", "true"),
            ("ETCD_HEARTBEAT_INTERVAL", if election >= 2500 { "500" } else { "100" }),
            ("ETCD_INITIAL_CLUSTER_STATE", "existing"),
            ("ETCD_QUOTA_BACKEND_BYTES", "8589934592"),
            ("ETCD_SOCKET_REUSE_ADDRESS", "true"),
            ("ETCD_STATIC_POD_VERSION", "1"),
            ("ETCD_TLS_MIN_VERSION", "TLS1.2"),
            ("ETCD_WARNING_APPLY_DURATION", "200ms"),
            ("ETCD_WATCH_PROGRESS_NOTIFY_INTERVAL", "5s"),
        ];
        let mut env: BTreeMap<_, _> = usual.iter().chain(changes).copied().collect();
        env.retain(|_, value| !value.is_empty());
        let env: Vec<_> = env.iter().map(|(name, value)| json!({"name": name, "value": value})).collect();
        let volume = |name, path| json!({"name": name, "hostPath": {"path": path}});
        let pod = json!({
            "apiVersion": "v1", "kind": "Pod",
            "metadata": {"name": "etcd", "namespace": "openshift-etcd", "labels": {"app": "etcd", "revision": "1"}},
            "spec": {
                "hostNetwork": true,
                "containers": [{"name": "etcd", "image": image, "env": env}],
                "volumes": [volume("cert-dir", CERTS), volume("data-dir", "/var/lib/etcd")],
            },
        });
        self.machine(node).write(MANIFEST, pod.to_string(), 0o644)
    }

    /// Puts one executable in the agent's place, or lays a staged tree over the node's root. etcd may be running.
    pub fn install(&self, node: Node, agent: &Path) -> Result<()> {
        self.note(format!("{} gets the agent {}", self.name(node), agent.display()));
        let machine = self.machine(node);
        if agent.is_dir() {
            self.lay_over(node, agent)?;
        } else {
            let mut bytes = std::fs::read(agent).with_context(|| agent.display().to_string())?;
            // A shell agent is written for RHEL, whose /bin/sh is bash.
            if let Some(rest) = bytes.strip_prefix(b"#!/bin/sh") {
                bytes = [b"#!/bin/bash", rest].concat();
            }
            machine.write(AGENT, bytes, 0o755)?;
        }
        lock(&self.installed)[node as usize] = agent.to_owned();
        Ok(())
    }

    pub fn lay_over(&self, node: Node, tree: &Path) -> Result<()> {
        let copy = r#"set -o pipefail; tar -cC "$1" . | tar -xC "$2" --keep-directory-symlink --no-overwrite-dir"#;
        sh(copy, &[&tree, &self.machine(node).path("/")]).map(drop)
    }

    /// Runs every action under a command prefix, such as `strace`, for the rest of the scenario.
    pub fn wrap_agent(&self, node: Node, prefix: &str) -> Result<()> {
        self.run(node, "install -D $AGENT /opt/wrapped/podman-etcd")?;
        lock(&self.installed)[node as usize].clear();
        self.machine(node).write(AGENT, format!("#!/bin/sh\nexec {prefix} /opt/wrapped/podman-etcd \"$@\"\n"), 0o755)
    }

    /// Puts back the agents under test where a scenario has installed another.
    pub fn restore_agents(&self) -> Result<()> {
        let installed = lock(&self.installed).clone();
        let mut changed = BOTH.into_iter().filter(|&n| installed[n as usize] != self.settings.agents[n as usize]);
        changed.try_for_each(|node| self.install(node, &self.settings.agents[node as usize]))
    }

    /// `pcs cluster enable` and `start` for a new machine, which also gets the etcd image.
    pub fn start_cluster_services(&self, node: Node) -> Result<()> {
        self.import_image(node)?;
        self.run(node, "systemctl enable --now --no-block corosync pacemaker").map(drop)
    }

    pub fn import_image(&self, node: Node) -> Result<()> {
        self.await_boot(node)?;
        let import = "podman import -q -c 'ENTRYPOINT [\"/usr/bin/etcd\"]' -c 'ENV PATH=/usr/bin:/bin' /etcd-image.tar";
        self.run(node, &format!("{import} {IMAGE}")).map(drop)
    }

    /// Makes a new build of the etcd image under `tag`, after `change` has run in its root folder.
    pub fn build_image(&self, node: Node, tag: &str, change: &str) -> Result<()> {
        let script = format!(
            r#"cd "$(mktemp -d)"; tar -xf /etcd-image.tar; {change}
               tar -c . | podman import -q -c 'ENTRYPOINT ["/usr/bin/etcd"]' -c 'ENV PATH=/usr/bin:/bin' - {tag}
               rm -r $PWD"#
        );
        self.step(node, &script).map(drop)
    }

    fn start_static_pod(&self, node: Node) -> Result<()> {
        let tls = |side: &str, kind: &str| {
            let leaf = format!("{LEAVES}/etcd-{kind}-$NODE");
            format!("--{side}cert-file {leaf}.crt --{side}key-file {leaf}.key --{side}trusted-ca-file {BUNDLE}")
        };
        let script = format!(
            r#"touch /run/static-pod
               systemd-run --collect --unit static-pod -p TimeoutStopSec=1 etcd --name $NODE --data-dir /var/lib/etcd \
                 {} {} --initial-cluster "$NODE=https://$HOST:2380,$PEER=https://$PEER_HOST:2380" \
                 --listen-peer-urls https://0.0.0.0:2380 --initial-advertise-peer-urls "https://$HOST:2380" \
                 --listen-client-urls https://0.0.0.0:2379 --advertise-client-urls "https://$HOST:2379" "#,
            tls("", "serving"),
            tls("peer-", "peer")
        );
        self.run(node, &script).map(drop)
    }
}
