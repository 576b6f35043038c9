//! Every parameter, once. Parsing, the metadata and the manual all come from here.

use super::kind::Kind;

#[derive(Debug)]
pub struct Parameter {
    pub name: &'static str,
    pub kind: Kind,
    pub default: Option<&'static str>,
    pub required: bool,
    pub summary: &'static str,
    pub description: &'static str,
}

impl Parameter {
    const fn new(name: &'static str, kind: Kind, summary: &'static str, description: &'static str) -> Self {
        Self { name, kind, default: None, required: false, summary, description }
    }

    const fn default(self, default: &'static str) -> Self {
        Self { default: Some(default), ..self }
    }

    const fn required(self) -> Self {
        Self { required: true, ..self }
    }
}

/// The highest election timeout that etcd accepts.
pub const MAX_ELECTION_MS: i64 = 50_000;

pub const PARAMETERS: &[Parameter] = &[
    Parameter::new(
        "node_ip_map",
        Kind::Nodes,
        "Node names and addresses",
        "One or two nodes, as name:address;name:address. Each name is a Pacemaker node name. An address is IPv4 or \
         IPv6, with or without brackets.",
    )
    .required(),
    Parameter::new(
        "pod_manifest",
        Kind::Path,
        "Pod manifest",
        "The Pod, in JSON or YAML, whose etcd container gives the image, the certificate paths and the tuning. Not \
         read when ca_file is set.",
    )
    .default("/etc/kubernetes/static-pod-resources/etcd-certs/configmaps/external-etcd-pod/pod.yaml"),
    Parameter::new(
        "image",
        Kind::Image,
        "Container image",
        "The image to run, with etcd as its entrypoint. The word default stands for the manifest's image.",
    )
    .default("default"),
    Parameter::new("name", Kind::ContainerName, "Container name", "The name of the container.").default("etcd"),
    Parameter::new("authfile", Kind::Path, "Registry credentials", "The credentials that podman pulls the image with.")
        .default("/var/lib/kubelet/config.json"),
    Parameter::new(
        "allow_pull",
        Kind::Flag,
        "Pull a missing image",
        "Whether start may pull the image that the image parameter names. The manifest's image is always pulled when \
         it is missing.",
    )
    .default("1"),
    Parameter::new("run_opts", Kind::Words, "Options for podman run", "More options for podman run."),
    Parameter::new(
        "run_cmd",
        Kind::Words,
        "Command in the container",
        "Words to put between the image and --config-file. Needed only if etcd is not the image's entrypoint or command, nor in its PATH.",
    ),
    Parameter::new(
        "run_cmd_opts",
        Kind::Words,
        "Arguments for the command",
        "Words to put after --config-file. etcd itself then ignores its flags: use settings_file.",
    ),
    Parameter::new(
        "mount_points",
        Kind::Paths,
        "Folders to create",
        "Host folders to create before the container starts, separated by commas. Use run_opts to mount them.",
    ),
    Parameter::new(
        "monitor_cmd",
        Kind::Words,
        "Extra liveness command",
        "A command that monitor runs in the container, in addition to its own checks. It must exit 0 while etcd serves.",
    ),
    Parameter::new(
        "force_kill",
        Kind::Flag,
        "Kill on stop",
        "Whether stop kills etcd instead of letting it shut down.",
    )
    .default("0"),
    Parameter::new(
        "drop_in_dependency",
        Kind::Flag,
        "Order the container against Pacemaker",
        "Whether to tell systemd to leave the container running at shutdown until Pacemaker has stopped. If unset, \
         true when /etc/sysconfig/podman_drop_in or /etc/default/podman_drop_in exists.",
    ),
    Parameter::new(
        "oom",
        Kind::Integer { min: -1000, max: 1000 },
        "OOM score adjustment",
        "The container's OOM score adjustment. The lower it is, the later the kernel kills etcd for memory.",
    )
    .default("-997"),
    Parameter::new(
        "data_dir",
        Kind::MountedFolder,
        "Data folder",
        "The folder of etcd's data, mounted at the same path in the container. A manifest's ETCD_DATA_DIR must agree.",
    )
    .default("/var/lib/etcd"),
    Parameter::new(
        "config_location",
        Kind::MountedFolder,
        "Configuration folder",
        "The folder for config.yaml and the copy of the manifest. If unset, data_dir.",
    ),
    Parameter::new(
        "backup_location",
        Kind::Path,
        "Backup folder",
        "The folder for copies of the database from before a rejoin. If unset, data_dir. If it is any other, it also \
         holds the folder of backups, which is otherwise /var/lib/podman-etcd/backups.",
    ),
    Parameter::new(
        "max_backup_snapshots",
        Kind::Integer { min: 0, max: 1_000_000 },
        "Database copies to keep",
        "How many copies of the database to keep from before a rejoin. 0 turns them off.",
    )
    .default("3"),
    Parameter::new(
        "kubeconfig",
        Kind::Path,
        "Kubernetes credentials",
        "The kubeconfig for asking whether the peer's Machine is being deleted.",
    )
    .default("/etc/kubernetes/static-pod-resources/kube-apiserver-certs/secrets/node-kubeconfigs/localhost.kubeconfig"),
    Parameter::new(
        "etcd_certs_dir",
        Kind::MountedFolder,
        "Certificate folder",
        "The host folder that is mounted at /etc/kubernetes/static-pod-certs. Not used when ca_file is set.",
    )
    .default("/etc/kubernetes/static-pod-resources/etcd-certs"),
    Parameter::new(
        "revision_bump",
        Kind::Choice(&["ordered", "always"]),
        "When to bump the revision",
        "When a node that goes on alone raises etcd's revision, so that watchers list again: only on an \
         administrator's order, or always. Without an order, only OpenShift's build of etcd can.",
    )
    .default("ordered"),
    Parameter::new(
        "ca_file",
        Kind::MountedFile,
        "CA bundle, without OpenShift",
        "The PEM bundle that clients and peers are checked against. Set it with cert_file, key_file and image to run \
         without a manifest.",
    ),
    Parameter::new(
        "cert_file",
        Kind::MountedFile,
        "Certificate, without OpenShift",
        "This node's PEM certificate, at the same path on both nodes. It must name the node's address and allow both \
         server and client use.",
    ),
    Parameter::new("key_file", Kind::MountedFile, "Key, without OpenShift", "The unencrypted PEM key of cert_file."),
    Parameter::new(
        "election_timeout",
        Kind::Integer { min: 5, max: MAX_ELECTION_MS },
        "Election timeout in ms",
        "etcd's election timeout in milliseconds, at least 5 times the heartbeat interval. If unset, the manifest's, \
         or else 1000.",
    ),
    Parameter::new(
        "heartbeat_interval",
        Kind::Integer { min: 1, max: MAX_ELECTION_MS / 5 },
        "Heartbeat interval in ms",
        "etcd's heartbeat interval in milliseconds. If unset, the manifest's, or else 100.",
    ),
    Parameter::new(
        "settings_file",
        Kind::Path,
        "etcd's own settings",
        "A YAML file of etcd settings, such as quota-backend-bytes, at the same path on both nodes. Each start applies \
         it. A key that the agent sets, or that the image's etcd does not know, is refused.",
    ),
    Parameter::new("nic", Kind::Unused("string"), "No effect", "No effect. Existing configurations may set it.")
        .default("br-ex"),
    Parameter::new("reuse", Kind::Unused("boolean"), "No effect", "No effect. Existing configurations may set it.")
        .default("0"),
];
