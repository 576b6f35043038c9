<?xml version="1.0" encoding="UTF-8"?>
<!DOCTYPE resource-agent SYSTEM "ra-api-1.dtd">
<resource-agent name="podman-etcd" version="0.2.0">
  <version>1.1</version>
  <longdesc lang="en">Runs etcd in a podman container on one or two nodes, and manages its membership. When one node stops or is fenced, the other goes on alone. A node that returns joins as a learner and is promoted once it has caught up. Configure it as a clone with notify=true and interleave=true, in a cluster with fencing.</longdesc>
  <shortdesc lang="en">Keeps a two-node etcd alive under podman</shortdesc>
  <parameters>
    <parameter name="node_ip_map" required="1">
      <longdesc lang="en">One or two nodes, as name:address;name:address. Each name is a Pacemaker node name. An address is IPv4 or IPv6, with or without brackets.</longdesc>
      <shortdesc lang="en">Node names and addresses</shortdesc>
      <content type="string"/>
    </parameter>
    <parameter name="pod_manifest" required="0">
      <longdesc lang="en">The Pod, in JSON or YAML, whose etcd container gives the image, the certificate paths and the tuning. Not read when ca_file is set.</longdesc>
      <shortdesc lang="en">Pod manifest</shortdesc>
      <content type="string" default="/etc/kubernetes/static-pod-resources/etcd-certs/configmaps/external-etcd-pod/pod.yaml"/>
    </parameter>
    <parameter name="image" required="0">
      <longdesc lang="en">The image to run, with etcd as its entrypoint. The word default stands for the manifest&apos;s image.</longdesc>
      <shortdesc lang="en">Container image</shortdesc>
      <content type="string" default="default"/>
    </parameter>
    <parameter name="name" required="0">
      <longdesc lang="en">The name of the container.</longdesc>
      <shortdesc lang="en">Container name</shortdesc>
      <content type="string" default="etcd"/>
    </parameter>
    <parameter name="authfile" required="0">
      <longdesc lang="en">The credentials that podman pulls the image with.</longdesc>
      <shortdesc lang="en">Registry credentials</shortdesc>
      <content type="string" default="/var/lib/kubelet/config.json"/>
    </parameter>
    <parameter name="allow_pull" required="0">
      <longdesc lang="en">Whether start may pull the image that the image parameter names. The manifest&apos;s image is always pulled when it is missing.</longdesc>
      <shortdesc lang="en">Pull a missing image</shortdesc>
      <content type="boolean" default="1"/>
    </parameter>
    <parameter name="run_opts" required="0">
      <longdesc lang="en">More options for podman run.</longdesc>
      <shortdesc lang="en">Options for podman run</shortdesc>
      <content type="string"/>
    </parameter>
    <parameter name="run_cmd" required="0">
      <longdesc lang="en">Words to put between the image and --config-file. Needed only if etcd is not the image&apos;s entrypoint or command, nor in its PATH.</longdesc>
      <shortdesc lang="en">Command in the container</shortdesc>
      <content type="string"/>
    </parameter>
    <parameter name="run_cmd_opts" required="0">
      <longdesc lang="en">Words to put after --config-file. etcd itself then ignores its flags: use settings_file.</longdesc>
      <shortdesc lang="en">Arguments for the command</shortdesc>
      <content type="string"/>
    </parameter>
    <parameter name="mount_points" required="0">
      <longdesc lang="en">Host folders to create before the container starts, separated by commas. Use run_opts to mount them.</longdesc>
      <shortdesc lang="en">Folders to create</shortdesc>
      <content type="string"/>
    </parameter>
    <parameter name="monitor_cmd" required="0">
      <longdesc lang="en">A command that monitor runs in the container, in addition to its own checks. It must exit 0 while etcd serves.</longdesc>
      <shortdesc lang="en">Extra liveness command</shortdesc>
      <content type="string"/>
    </parameter>
    <parameter name="force_kill" required="0">
      <longdesc lang="en">Whether stop kills etcd instead of letting it shut down.</longdesc>
      <shortdesc lang="en">Kill on stop</shortdesc>
      <content type="boolean" default="0"/>
    </parameter>
    <parameter name="drop_in_dependency" required="0">
      <longdesc lang="en">Whether to tell systemd to leave the container running at shutdown until Pacemaker has stopped. If unset, true when /etc/sysconfig/podman_drop_in or /etc/default/podman_drop_in exists.</longdesc>
      <shortdesc lang="en">Order the container against Pacemaker</shortdesc>
      <content type="boolean"/>
    </parameter>
    <parameter name="oom" required="0">
      <longdesc lang="en">The container&apos;s OOM score adjustment. The lower it is, the later the kernel kills etcd for memory.</longdesc>
      <shortdesc lang="en">OOM score adjustment</shortdesc>
      <content type="integer" default="-997"/>
    </parameter>
    <parameter name="data_dir" required="0">
      <longdesc lang="en">The folder of etcd&apos;s data, mounted at the same path in the container. A manifest&apos;s ETCD_DATA_DIR must agree.</longdesc>
      <shortdesc lang="en">Data folder</shortdesc>
      <content type="string" default="/var/lib/etcd"/>
    </parameter>
    <parameter name="config_location" required="0">
      <longdesc lang="en">The folder for config.yaml and the copy of the manifest. If unset, data_dir.</longdesc>
      <shortdesc lang="en">Configuration folder</shortdesc>
      <content type="string"/>
    </parameter>
    <parameter name="backup_location" required="0">
      <longdesc lang="en">The folder for copies of the database from before a rejoin. If unset, data_dir. If it is any other, it also holds the folder of backups, which is otherwise /var/lib/podman-etcd/backups.</longdesc>
      <shortdesc lang="en">Backup folder</shortdesc>
      <content type="string"/>
    </parameter>
    <parameter name="max_backup_snapshots" required="0">
      <longdesc lang="en">How many copies of the database to keep from before a rejoin. 0 turns them off.</longdesc>
      <shortdesc lang="en">Database copies to keep</shortdesc>
      <content type="integer" default="3"/>
    </parameter>
    <parameter name="kubeconfig" required="0">
      <longdesc lang="en">The kubeconfig for asking whether the peer&apos;s Machine is being deleted.</longdesc>
      <shortdesc lang="en">Kubernetes credentials</shortdesc>
      <content type="string" default="/etc/kubernetes/static-pod-resources/kube-apiserver-certs/secrets/node-kubeconfigs/localhost.kubeconfig"/>
    </parameter>
    <parameter name="etcd_certs_dir" required="0">
      <longdesc lang="en">The host folder that is mounted at /etc/kubernetes/static-pod-certs. Not used when ca_file is set.</longdesc>
      <shortdesc lang="en">Certificate folder</shortdesc>
      <content type="string" default="/etc/kubernetes/static-pod-resources/etcd-certs"/>
    </parameter>
    <parameter name="revision_bump" required="0">
      <longdesc lang="en">When a node that goes on alone raises etcd&apos;s revision, so that watchers list again: only on an administrator&apos;s order, or always. Without an order, only OpenShift&apos;s build of etcd can.</longdesc>
      <shortdesc lang="en">When to bump the revision</shortdesc>
      <content type="string" default="ordered"/>
    </parameter>
    <parameter name="ca_file" required="0">
      <longdesc lang="en">The PEM bundle that clients and peers are checked against. Set it with cert_file, key_file and image to run without a manifest.</longdesc>
      <shortdesc lang="en">CA bundle, without OpenShift</shortdesc>
      <content type="string"/>
    </parameter>
    <parameter name="cert_file" required="0">
      <longdesc lang="en">This node&apos;s PEM certificate, at the same path on both nodes. It must name the node&apos;s address and allow both server and client use.</longdesc>
      <shortdesc lang="en">Certificate, without OpenShift</shortdesc>
      <content type="string"/>
    </parameter>
    <parameter name="key_file" required="0">
      <longdesc lang="en">The unencrypted PEM key of cert_file.</longdesc>
      <shortdesc lang="en">Key, without OpenShift</shortdesc>
      <content type="string"/>
    </parameter>
    <parameter name="election_timeout" required="0">
      <longdesc lang="en">etcd&apos;s election timeout in milliseconds, at least 5 times the heartbeat interval. If unset, the manifest&apos;s, or else 1000.</longdesc>
      <shortdesc lang="en">Election timeout in ms</shortdesc>
      <content type="integer"/>
    </parameter>
    <parameter name="heartbeat_interval" required="0">
      <longdesc lang="en">etcd&apos;s heartbeat interval in milliseconds. If unset, the manifest&apos;s, or else 100.</longdesc>
      <shortdesc lang="en">Heartbeat interval in ms</shortdesc>
      <content type="integer"/>
    </parameter>
    <parameter name="settings_file" required="0">
      <longdesc lang="en">A YAML file of etcd settings, such as quota-backend-bytes, at the same path on both nodes. Each start applies it. A key that the agent sets, or that the image&apos;s etcd does not know, is refused.</longdesc>
      <shortdesc lang="en">etcd&apos;s own settings</shortdesc>
      <content type="string"/>
    </parameter>
    <parameter name="nic" required="0">
      <longdesc lang="en">No effect. Existing configurations may set it.</longdesc>
      <shortdesc lang="en">No effect</shortdesc>
      <content type="string" default="br-ex"/>
    </parameter>
    <parameter name="reuse" required="0">
      <longdesc lang="en">No effect. Existing configurations may set it.</longdesc>
      <shortdesc lang="en">No effect</shortdesc>
      <content type="boolean" default="0"/>
    </parameter>
  </parameters>
  <actions>
    <action name="start" timeout="600s"/>
    <action name="stop" timeout="90s"/>
    <action name="monitor" timeout="25s" interval="2s" depth="0"/>
    <action name="monitor" timeout="25s" interval="3s" depth="0" role="Promoted"/>
    <action name="promote" timeout="120s"/>
    <action name="demote" timeout="30s"/>
    <action name="notify" timeout="60s"/>
    <action name="meta-data" timeout="5s"/>
    <action name="validate-all" timeout="30s"/>
  </actions>
</resource-agent>
