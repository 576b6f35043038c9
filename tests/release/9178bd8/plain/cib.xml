<cib><configuration>
  <crm_config>
    <cluster_property_set id="cib-bootstrap-options">
      <nvpair id="cib-bootstrap-options-dc-deadtime" name="dc-deadtime" value="3s"/>
      <nvpair id="cib-bootstrap-options-have-watchdog" name="have-watchdog" value="false"/>
      <nvpair id="cib-bootstrap-options-dc-version" name="dc-version" value="3.0.0-3.0.0"/>
      <nvpair id="cib-bootstrap-options-cluster-infrastructure" name="cluster-infrastructure" value="corosync"/>
      <nvpair id="cib-bootstrap-options-cluster-name" name="cluster-name" value="TNF"/>
      <nvpair id="cib-bootstrap-options-start-failure-is-fat" name="start-failure-is-fatal" value="false"/>
      <nvpair id="cib-bootstrap-options-load-threshold" name="load-threshold" value="1000%"/>
      <nvpair id="cib-bootstrap-options-priority-fencing-delay" name="priority-fencing-delay" value="7s"/>
      <nvpair id="cib-bootstrap-options-transition-delay" name="transition-delay" value="50ms"/>
    </cluster_property_set>
  </crm_config>
  <nodes>
    <node id="1" uname="master-0">
      <instance_attributes id="nodes-1">
        <nvpair id="nodes-1-node_ip" name="node_ip" value="192.0.2.20"/>
        <nvpair id="nodes-1-podman_etcd_mark" name="podman_etcd_mark" value="4640"/>
        <nvpair id="nodes-1-revision" name="revision" value="4640"/>
        <nvpair id="nodes-1-cluster_id" name="cluster_id" value="11165668076431887333"/>
        <nvpair id="nodes-1-podman_etcd_ceiling" name="podman_etcd_ceiling" value="1004000000"/>
        <nvpair id="nodes-1-member_id" name="member_id" value="e071a766d72aa651"/>
      </instance_attributes>
    </node>
    <node id="2" uname="master-1">
      <instance_attributes id="nodes-2">
        <nvpair id="nodes-2-node_ip" name="node_ip" value="192.0.2.21"/>
        <nvpair id="nodes-2-podman_etcd_mark" name="podman_etcd_mark" value="4601"/>
        <nvpair id="nodes-2-revision" name="revision" value="4601"/>
        <nvpair id="nodes-2-cluster_id" name="cluster_id" value="11165668076431887333"/>
        <nvpair id="nodes-2-podman_etcd_ceiling" name="podman_etcd_ceiling" value="1004000000"/>
        <nvpair id="nodes-2-member_id" name="member_id" value="5faa10bd68608350"/>
      </instance_attributes>
    </node>
  </nodes>
  <resources>
    <clone id="kubelet-clone">
      <meta_attributes id="kubelet-clone-meta_attributes">
        <nvpair id="kubelet-clone-meta_attributes-target-role" name="target-role" value="Stopped"/>
      </meta_attributes>
      <primitive id="kubelet" class="systemd" type="kubelet">
        <meta_attributes id="kubelet-meta_attributes">
          <nvpair id="kubelet-meta_attributes-interleave" name="interleave" value="true"/>
          <nvpair id="kubelet-meta_attributes-migration-threshold" name="migration-threshold" value="60"/>
        </meta_attributes>
        <operations>
          <op name="monitor" interval="60s" timeout="100s" id="kubelet-monitor-interval-60s"/>
          <op name="start" interval="0s" timeout="100s" id="kubelet-start-interval-0s"/>
          <op name="stop" interval="0s" timeout="100s" id="kubelet-stop-interval-0s"/>
        </operations>
      </primitive>
    </clone>
    <primitive id="fence-A" class="stonith" type="fence_lab">
      <instance_attributes id="fence-A-instance_attributes">
        <nvpair id="fence-A-instance_attributes-pcmk_delay_base" name="pcmk_delay_base" value="3s"/>
        <nvpair id="fence-A-instance_attributes-pcmk_host_list" name="pcmk_host_list" value="master-0"/>
        <nvpair id="fence-A-instance_attributes-pcmk_reboot_action" name="pcmk_reboot_action" value="off"/>
      </instance_attributes>
      <operations>
        <op name="monitor" interval="60s" id="fence-A-monitor-interval-60s"/>
      </operations>
    </primitive>
    <primitive id="fence-B" class="stonith" type="fence_lab">
      <instance_attributes id="fence-B-instance_attributes">
        <nvpair id="fence-B-instance_attributes-pcmk_delay_base" name="pcmk_delay_base" value="0s"/>
        <nvpair id="fence-B-instance_attributes-pcmk_host_list" name="pcmk_host_list" value="master-1"/>
        <nvpair id="fence-B-instance_attributes-pcmk_reboot_action" name="pcmk_reboot_action" value="off"/>
      </instance_attributes>
      <operations>
        <op name="monitor" interval="60s" id="fence-B-monitor-interval-60s"/>
      </operations>
      <meta_attributes id="fence-B-meta_attributes">
        <nvpair id="fence-B-meta_attributes-podman-etcd-off-ms" name="podman-etcd-off-ms" value="900"/>
      </meta_attributes>
    </primitive>
    <clone id="etcd-clone">
      <meta_attributes id="etcd-clone-meta">
        <nvpair id="etcd-clone-meta-notify" name="notify" value="true"/>
        <nvpair id="etcd-clone-meta-interleave" name="interleave" value="true"/>
        <nvpair id="etcd-clone-meta-migration-threshold" name="migration-threshold" value="60"/>
      </meta_attributes>
      <primitive id="etcd" class="ocf" provider="tnf" type="podman-etcd">
        <meta_attributes id="etcd-meta"/>
        <instance_attributes id="etcd-parameters">
          <nvpair id="etcd-parameters-ca_file" name="ca_file" value="/etc/podman-etcd/tls/ca.crt"/>
          <nvpair id="etcd-parameters-cert_file" name="cert_file" value="/etc/podman-etcd/tls/node.pem"/>
          <nvpair id="etcd-parameters-drop_in_dependency" name="drop_in_dependency" value="true"/>
          <nvpair id="etcd-parameters-image" name="image" value="localhost/etcd:lab"/>
          <nvpair id="etcd-parameters-key_file" name="key_file" value="/etc/podman-etcd/tls/node.pem"/>
          <nvpair id="etcd-parameters-node_ip_map" name="node_ip_map" value="master-0:192.0.2.20;master-1:192.0.2.21"/>
          <nvpair id="etcd-parameters-oom" name="oom" value="0"/>
          <nvpair id="etcd-parameters-settings_file" name="settings_file" value="/etc/podman-etcd/etcd.yaml"/>
        </instance_attributes>
        <operations>
          <op id="etcd-start" name="start" interval="0s" timeout="600s"/>
          <op id="etcd-stop" name="stop" interval="0s" timeout="90s"/>
          <op id="etcd-monitor" name="monitor" interval="2s" timeout="25s"/>
          <op id="etcd-notify" name="notify" interval="0s" timeout="60s"/>
        </operations>
      </primitive>
      <meta_attributes id="etcd-clone-meta_attributes">
        <nvpair id="etcd-clone-meta_attributes-priority" name="priority" value="1"/>
      </meta_attributes>
    </clone>
    <primitive id="etcd-only-voter" class="ocf" provider="pacemaker" type="Dummy">
      <meta_attributes id="etcd-only-voter-meta">
        <nvpair id="etcd-only-voter-meta-priority" name="priority" value="100000"/>
        <nvpair id="etcd-only-voter-meta-podman-etcd-tuning" name="podman-etcd-tuning" value="{&quot;version&quot;:1,&quot;profile&quot;:&quot;fast&quot;,&quot;fence_ms&quot;:1000,&quot;former&quot;:[[{&quot;parameter&quot;:{&quot;of&quot;:&quot;fence-A&quot;,&quot;name&quot;:&quot;pcmk_delay_base&quot;}},&quot;1s&quot;],[{&quot;property&quot;:{&quot;name&quot;:&quot;priority-fencing-delay&quot;}},null],[{&quot;property&quot;:{&quot;name&quot;:&quot;transition-delay&quot;}},null],[{&quot;meta&quot;:{&quot;of&quot;:&quot;etcd-clone&quot;,&quot;name&quot;:&quot;priority&quot;}},null],[{&quot;parameter&quot;:{&quot;of&quot;:&quot;fence-B&quot;,&quot;name&quot;:&quot;pcmk_reboot_action&quot;}},null],[{&quot;parameter&quot;:{&quot;of&quot;:&quot;fence-A&quot;,&quot;name&quot;:&quot;pcmk_reboot_action&quot;}},null]],&quot;former_totem&quot;:{&quot;token&quot;:null,&quot;consensus&quot;:null,&quot;ping_interval&quot;:null,&quot;ping_timeout&quot;:null},&quot;written&quot;:{&quot;master-0&quot;:{&quot;token&quot;:1000,&quot;consensus&quot;:300,&quot;ping_interval&quot;:200,&quot;ping_timeout&quot;:3000},&quot;master-1&quot;:{&quot;token&quot;:1000,&quot;consensus&quot;:300,&quot;ping_interval&quot;:200,&quot;ping_timeout&quot;:3000}},&quot;writing&quot;:null}"/>
      </meta_attributes>
    </primitive>
  </resources>
  <constraints>
    <rsc_location id="etcd-only-voter-not_defined" rsc="etcd-only-voter">
      <rule id="etcd-only-voter-not_defined-rule" score="-INFINITY">
        <expression id="etcd-only-voter-not_defined-test" attribute="podman_etcd_only_voter" operation="not_defined"/>
      </rule>
    </rsc_location>
    <rsc_location id="etcd-only-voter-defined" rsc="etcd-only-voter">
      <rule id="etcd-only-voter-defined-rule" score="INFINITY">
        <expression id="etcd-only-voter-defined-test" attribute="podman_etcd_only_voter" operation="defined"/>
      </rule>
    </rsc_location>
  </constraints>
  <alerts>
    <alert id="etcd-switch-on" path="/usr/lib/ocf/resource.d/tnf/podman-etcd">
      <select>
        <select_fencing/>
      </select>
      <meta_attributes id="etcd-switch-on-meta">
        <nvpair id="etcd-switch-on-meta-timeout" name="timeout" value="610s"/>
      </meta_attributes>
    </alert>
  </alerts>
</configuration></cib>
