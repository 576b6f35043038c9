<!-- A two-node etcd without OpenShift, as a promotable clone: a promoted instance is a voter.
     Edit the first five parameters. docs/setup.md has the other steps. -->
<clone id="etcd-clone">
  <meta_attributes id="etcd-clone-meta">
    <nvpair id="etcd-clone-notify" name="notify" value="true"/>
    <nvpair id="etcd-clone-interleave" name="interleave" value="true"/>
    <nvpair id="etcd-clone-migration-threshold" name="migration-threshold" value="60"/>
    <nvpair id="etcd-clone-promotable" name="promotable" value="true"/>
    <nvpair id="etcd-clone-promoted-max" name="promoted-max" value="2"/>
  </meta_attributes>
  <primitive id="etcd" class="ocf" provider="tnf" type="podman-etcd">
    <instance_attributes id="etcd-parameters">
      <nvpair id="etcd-map" name="node_ip_map" value="node1:192.0.2.1;node2:192.0.2.2"/>
      <nvpair id="etcd-image" name="image" value="registry.example/etcd:v3.5"/>
      <nvpair id="etcd-ca" name="ca_file" value="/etc/podman-etcd/ca.crt"/>
      <nvpair id="etcd-cert" name="cert_file" value="/etc/podman-etcd/node.crt"/>
      <nvpair id="etcd-key" name="key_file" value="/etc/podman-etcd/node.key"/>
      <nvpair id="etcd-drop-in" name="drop_in_dependency" value="true"/>
    </instance_attributes>
    <operations>
      <op id="etcd-start" name="start" interval="0" timeout="600s"/>
      <op id="etcd-stop" name="stop" interval="0" timeout="90s"/>
      <op id="etcd-notify" name="notify" interval="0" timeout="60s"/>
      <op id="etcd-monitor" name="monitor" interval="2s" timeout="25s"/>
      <op id="etcd-monitor-promoted" name="monitor" interval="3s" timeout="25s" role="Promoted"/>
      <op id="etcd-promote" name="promote" interval="0" timeout="120s"/>
      <op id="etcd-demote" name="demote" interval="0" timeout="30s"/>
    </operations>
  </primitive>
</clone>
