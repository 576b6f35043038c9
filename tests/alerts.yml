# For `promtool test rules`. Time starts at 0, and a series has one sample a minute.
rule_files: [../ocf/alerts.yml]
tests:
  - name: one site among several goes dark, though their nodes have the same names
    interval: 1m
    input_series:
      - {series: 'podman_etcd_verdict{site="north",instance="a"}', values: 0x3000}
      - {series: 'podman_etcd_status_timestamp_seconds{site="north",instance="a"}', values: 0+60x3000}
      - {series: 'podman_etcd_verdict{site="north",instance="b"}', values: 0x3000}
      - {series: 'podman_etcd_status_timestamp_seconds{site="north",instance="b"}', values: 0+60x3000}
      - {series: 'podman_etcd_verdict{site="south",instance="a"}', values: 0x10 stale _x2900 0x80}
      - {series: 'podman_etcd_status_timestamp_seconds{site="south",instance="a"}', values: 0+60x10 stale _x2900 1+60x80}
      - {series: 'podman_etcd_verdict{site="south",instance="b"}', values: 0x10 stale}
      - {series: 'podman_etcd_status_timestamp_seconds{site="south",instance="b"}', values: 0+60x10 stale}
    alert_rule_test:
      - {alertname: PodmanEtcdSiteDark, eval_time: 14m}
      - alertname: PodmanEtcdSiteDark
        eval_time: 17m
        exp_alerts:
          - exp_labels: {severity: critical, site: south}
            exp_annotations:
              summary: "No node of south reports on etcd."
              runbook_url: file:///usr/share/doc/podman-etcd/monitoring.md#podmanetcdsitedark
      - {alertname: PodmanEtcdSiteDark, eval_time: 49h}
    promql_expr_test:
      - expr: ALERTS{alertstate="firing"}
        eval_time: 2d
        exp_samples:
          - {labels: 'ALERTS{alertstate="firing",alertname="PodmanEtcdSiteDark",severity="critical",site="south"}', value: 1}

  - name: files that are no longer rewritten make one node silent, and two a dark site
    interval: 1m
    input_series:
      - {series: 'podman_etcd_verdict{site="north",instance="a"}', values: 0x90}
      - {series: 'podman_etcd_status_timestamp_seconds{site="north",instance="a"}', values: 0+60x90}
      - {series: 'podman_etcd_verdict{site="north",instance="b"}', values: 0x90}
      - {series: 'podman_etcd_status_timestamp_seconds{site="north",instance="b"}', values: 0+60x10 600x80}
      - {series: 'podman_etcd_verdict{site="south",instance="a"}', values: 0x90}
      - {series: 'podman_etcd_status_timestamp_seconds{site="south",instance="a"}', values: 0+60x10 600x80}
      - {series: 'podman_etcd_verdict{site="south",instance="b"}', values: 0x90}
      - {series: 'podman_etcd_status_timestamp_seconds{site="south",instance="b"}', values: 0+60x10 600x80}
    alert_rule_test:
      - {alertname: PodmanEtcdSilent, eval_time: 25m}
      - alertname: PodmanEtcdSilent
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: warning, site: north}
            exp_annotations:
              summary: "Only one node of north reports on etcd, though both serve."
              runbook_url: file:///usr/share/doc/podman-etcd/monitoring.md#podmanetcdsilent
    promql_expr_test:
      - expr: ALERTS{alertstate="firing"}
        eval_time: 40m
        exp_samples:
          - {labels: 'ALERTS{alertstate="firing",alertname="PodmanEtcdSilent",severity="warning",site="north"}', value: 1}
          - {labels: 'ALERTS{alertstate="firing",alertname="PodmanEtcdSiteDark",severity="critical",site="south"}', value: 1}

  - name: a site is down once, and sooner if somebody must act
    interval: 1m
    input_series:
      - {series: 'podman_etcd_verdict{site="north",instance="a"}', values: 2x90}
      - {series: 'podman_etcd_status_timestamp_seconds{site="north",instance="a"}', values: 0+60x90}
      - {series: 'podman_etcd_cause_info{site="north",instance="a",cause="diverged",needs_operator="true"}', values: 1x90}
      - {series: 'podman_etcd_verdict{site="north",instance="b"}', values: 2x90}
      - {series: 'podman_etcd_status_timestamp_seconds{site="north",instance="b"}', values: 0+60x90}
      - {series: 'podman_etcd_cause_info{site="north",instance="b",cause="diverged",needs_operator="true"}', values: 1x90}
      - {series: 'podman_etcd_verdict{site="south",instance="a"}', values: 2x90}
      - {series: 'podman_etcd_status_timestamp_seconds{site="south",instance="a"}', values: 0+60x90}
      - {series: 'podman_etcd_cause_info{site="south",instance="a",cause="recovering",needs_operator="false"}', values: 1x90}
    alert_rule_test:
      - {alertname: PodmanEtcdDown, eval_time: 2m}
      - alertname: PodmanEtcdDown
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: critical, site: north}
            exp_annotations:
              summary: "etcd at north is down (diverged)."
              runbook_url: file:///usr/share/doc/podman-etcd/monitoring.md#podmanetcddown
    promql_expr_test:
      - expr: ALERTS{alertstate="firing"}
        eval_time: 30m
        exp_samples:
          - {labels: 'ALERTS{alertstate="firing",alertname="PodmanEtcdDown",severity="critical",site="north"}', value: 1}
          - {labels: 'ALERTS{alertstate="firing",alertname="PodmanEtcdDown",severity="critical",site="south"}', value: 1}

  - name: a node that is cut off does not make its site down, but two clusters do
    interval: 1m
    input_series:
      - {series: 'podman_etcd_verdict{site="north",instance="a"}', values: 1x90}
      - {series: 'podman_etcd_status_timestamp_seconds{site="north",instance="a"}', values: 0+60x90}
      - {series: 'podman_etcd_cause_info{site="north",instance="a",cause="node-offline",needs_operator="true"}', values: 1x90}
      - {series: 'podman_etcd_verdict{site="north",instance="b"}', values: 2x90}
      - {series: 'podman_etcd_status_timestamp_seconds{site="north",instance="b"}', values: 0+60x90}
      - {series: 'podman_etcd_cause_info{site="north",instance="b",cause="pacemaker-down",needs_operator="true"}', values: 1x90}
      - {series: 'podman_etcd_verdict{site="south",instance="a"}', values: 1x90}
      - {series: 'podman_etcd_status_timestamp_seconds{site="south",instance="a"}', values: 0+60x90}
      - {series: 'podman_etcd_cause_info{site="south",instance="a",cause="rejoining",needs_operator="false"}', values: 1x90}
      - {series: 'podman_etcd_verdict{site="south",instance="b"}', values: 2x90}
      - {series: 'podman_etcd_status_timestamp_seconds{site="south",instance="b"}', values: 0+60x90}
      - {series: 'podman_etcd_cause_info{site="south",instance="b",cause="split",needs_operator="true"}', values: 1x90}
    alert_rule_test:
      - {alertname: PodmanEtcdDegraded, eval_time: 14m}
      - alertname: PodmanEtcdDegraded
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: critical, site: north}
            exp_annotations:
              summary: "etcd at north would not outlive another failure, and needs an operator (node-offline)."
              runbook_url: file:///usr/share/doc/podman-etcd/monitoring.md#podmanetcddegraded
    promql_expr_test:
      - expr: ALERTS{alertstate="firing"}
        eval_time: 20m
        exp_samples:
          - {labels: 'ALERTS{alertstate="firing",alertname="PodmanEtcdDegraded",severity="critical",site="north"}', value: 1}
          - {labels: 'ALERTS{alertstate="firing",alertname="PodmanEtcdDown",severity="critical",site="south"}', value: 1}

  - name: a rejoin pages nobody, unless the node does not say what it needs
    interval: 1m
    input_series:
      - {series: 'podman_etcd_verdict{site="north",instance="a"}', values: 1x90}
      - {series: 'podman_etcd_status_timestamp_seconds{site="north",instance="a"}', values: 0+60x90}
      - {series: 'podman_etcd_cause_info{site="north",instance="a",cause="rejoining",needs_operator="false"}', values: 1x90}
      - {series: 'podman_etcd_verdict{site="north",instance="b"}', values: 1x90}
      - {series: 'podman_etcd_status_timestamp_seconds{site="north",instance="b"}', values: 0+60x90}
      - {series: 'podman_etcd_cause_info{site="north",instance="b",cause="rejoining",needs_operator="false"}', values: 1x90}
      - {series: 'podman_etcd_verdict{site="south",instance="a"}', values: 1x90}
      - {series: 'podman_etcd_status_timestamp_seconds{site="south",instance="a"}', values: 0+60x90}
    alert_rule_test:
      - {alertname: PodmanEtcdRecoverySlow, eval_time: 50m}
    promql_expr_test:
      - expr: ALERTS{alertstate="firing"}
        eval_time: 70m
        exp_samples:
          - {labels: 'ALERTS{alertstate="firing",alertname="PodmanEtcdRecoverySlow",severity="warning",site="north"}', value: 1}
          - {labels: 'ALERTS{alertstate="firing",alertname="PodmanEtcdDegraded",severity="critical",site="south"}', value: 1}

  - name: an alarm is one alert, and so is a state that nobody can tell
    interval: 1m
    input_series:
      - {series: 'podman_etcd_verdict{site="north",instance="a"}', values: 1x90}
      - {series: 'podman_etcd_status_timestamp_seconds{site="north",instance="a"}', values: 0+60x90}
      - {series: 'podman_etcd_cause_info{site="north",instance="a",cause="no-space",needs_operator="true"}', values: 1x90}
      - {series: 'podman_etcd_member_alarms{site="north",instance="a",member="a"}', values: 1x90}
      - {series: 'podman_etcd_member_alarms{site="north",instance="a",member="b"}', values: 1x90}
      - {series: 'podman_etcd_verdict{site="south",instance="a"}', values: 3x90}
      - {series: 'podman_etcd_status_timestamp_seconds{site="south",instance="a"}', values: 0+60x90}
      - {series: 'podman_etcd_cause_info{site="south",instance="a",cause="certificates",needs_operator="true"}', values: 1x90}
      - {series: 'podman_etcd_verdict{site="south",instance="b"}', values: 3x90}
      - {series: 'podman_etcd_status_timestamp_seconds{site="south",instance="b"}', values: 0+60x90}
      - {series: 'podman_etcd_cause_info{site="south",instance="b",cause="certificates",needs_operator="true"}', values: 1x90}
    alert_rule_test:
      - alertname: PodmanEtcdUnknown
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: critical, site: south}
            exp_annotations:
              summary: "No node of south can tell whether etcd serves (certificates)."
              runbook_url: file:///usr/share/doc/podman-etcd/monitoring.md#podmanetcdunknown
    promql_expr_test:
      - expr: ALERTS{alertstate="firing"}
        eval_time: 30m
        exp_samples:
          - {labels: 'ALERTS{alertstate="firing",alertname="PodmanEtcdAlarm",severity="critical",site="north"}', value: 1}
          - {labels: 'ALERTS{alertstate="firing",alertname="PodmanEtcdUnknown",severity="critical",site="south"}', value: 1}

  - name: takeovers add up across the nodes, and fencings that both count do not
    interval: 1m
    input_series:
      - {series: 'podman_etcd_takeovers_total{site="north",instance="a"}', values: 0x10 1x10 2x70}
      - {series: 'podman_etcd_takeovers_total{site="north",instance="b"}', values: 5x40 6x50}
      - {series: 'podman_etcd_fencings_total{site="south",instance="a"}', values: 0x10 1x10 2x70}
      - {series: 'podman_etcd_fencings_total{site="south",instance="b"}', values: 0x10 1x10 2x70}
    alert_rule_test:
      - {alertname: PodmanEtcdFlapping, eval_time: 30m}
      - alertname: PodmanEtcdFlapping
        eval_time: 60m
        exp_alerts:
          - exp_labels: {severity: warning, site: north}
            exp_annotations:
              summary: "north has had 3 takeovers or fencings within a day."
              runbook_url: file:///usr/share/doc/podman-etcd/monitoring.md#podmanetcdflapping

  - name: one member nears its own quota
    interval: 1m
    input_series:
      - {series: 'podman_etcd_member_database_size_bytes{site="north",instance="a",member="a"}', values: 700+10x20}
      - {series: 'podman_etcd_member_database_size_bytes{site="south",instance="a",member="a"}', values: 700+10x20}
      - {series: 'podman_etcd_member_database_quota_bytes{site="north",instance="a",member="a"}', values: 1000x20}
      - {series: 'podman_etcd_member_database_quota_bytes{site="south",instance="a",member="a"}', values: 2000x20}
    alert_rule_test:
      - {alertname: PodmanEtcdQuotaNear, eval_time: 10m}
      - alertname: PodmanEtcdQuotaNear
        eval_time: 17m
        exp_alerts:
          - exp_labels: {severity: warning, site: north}
            exp_annotations:
              summary: "The database at north is above 80% of its quota."
              runbook_url: file:///usr/share/doc/podman-etcd/monitoring.md#podmanetcdquotanear

  - name: a site without an off-site copy is named, and so is one whose copies have stopped
    interval: 1m
    input_series:
      - {series: 'podman_etcd_member_backup_has_remote{site="north",instance="a",member="a"}', values: 0x400}
      - {series: 'podman_etcd_member_backup_has_remote{site="north",instance="b",member="b"}', values: 0x400}
      - {series: 'podman_etcd_member_backup_has_remote{site="south",instance="a",member="a"}', values: 1x400}
      - {series: 'podman_etcd_member_backup_has_remote{site="south",instance="b",member="b"}', values: 0x400}
      - {series: 'podman_etcd_member_backup_off_site_timestamp_seconds{site="south",instance="a",member="a"}', values: 0x400}
      - {series: 'podman_etcd_member_backup_timestamp_seconds{site="south",instance="a",member="a"}', values: 0+60x400}
      - {series: 'podman_etcd_member_backup_timestamp_seconds{site="south",instance="b",member="b"}', values: 0x400}
    alert_rule_test:
      - {alertname: PodmanEtcdNoOffSiteCopy, eval_time: 1h}
      - alertname: PodmanEtcdNoOffSiteCopy
        eval_time: 3h
        exp_alerts:
          - exp_labels: {severity: warning, site: north}
            exp_annotations:
              summary: "north is not set up to send backups off-site."
              runbook_url: file:///usr/share/doc/podman-etcd/monitoring.md#podmanetcdnooffsitecopy
      - {alertname: PodmanEtcdBackupNotOffSite, eval_time: 4h}
      - alertname: PodmanEtcdBackupNotOffSite
        eval_time: 6h
        exp_alerts:
          - exp_labels: {severity: warning, site: south}
            exp_annotations:
              summary: "south has sent no recent backup off-site."
              runbook_url: file:///usr/share/doc/podman-etcd/monitoring.md#podmanetcdbackupnotoffsite
      - alertname: PodmanEtcdBackupOld
        eval_time: 6h
        exp_alerts:
          - exp_labels: {severity: warning, site: south}
            exp_annotations:
              summary: "A node of south has no recent proven backup."
              runbook_url: file:///usr/share/doc/podman-etcd/monitoring.md#podmanetcdbackupold

  - name: an archive is behind only if neither node keeps up, and one failed proof is enough
    interval: 1m
    input_series:
      - {series: 'podman_etcd_member_archive_unsent_seconds{site="north",instance="a",member="a"}', values: 0+60x30}
      - {series: 'podman_etcd_member_archive_unsent_seconds{site="north",instance="b",member="b"}', values: 40x30}
      - {series: 'podman_etcd_member_archive_unsent_seconds{site="south",instance="a",member="a"}', values: 0+60x30}
      - {series: 'podman_etcd_member_archive_timestamp_seconds{site="south",instance="a",member="a"}', values: 0+60x30}
      - {series: 'podman_etcd_member_archive_proof_failed{site="north",instance="a",member="a"}', values: 1x30}
      - {series: 'podman_etcd_member_archive_proof_failed{site="north",instance="b",member="b"}', values: 0x30}
    alert_rule_test:
      - {alertname: PodmanEtcdArchiveBehind, eval_time: 15m}
      - alertname: PodmanEtcdArchiveBehind
        eval_time: 25m
        exp_alerts:
          - exp_labels: {severity: warning, site: south}
            exp_annotations:
              summary: "south has writes that its archive or its remote lacks."
              runbook_url: file:///usr/share/doc/podman-etcd/monitoring.md#podmanetcdarchivebehind
      - alertname: PodmanEtcdArchiveUnproven
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: warning, site: north}
            exp_annotations:
              summary: "An archive at north has failed its proof, or has no recent one."
              runbook_url: file:///usr/share/doc/podman-etcd/monitoring.md#podmanetcdarchiveunproven

  - name: drift on a redundant site
    interval: 1m
    input_series:
      - {series: 'podman_etcd_verdict{site="north",instance="a"}', values: 0x90}
      - {series: 'podman_etcd_status_timestamp_seconds{site="north",instance="a"}', values: 0+60x90}
      - {series: 'podman_etcd_verdict{site="north",instance="b"}', values: 0x90}
      - {series: 'podman_etcd_status_timestamp_seconds{site="north",instance="b"}', values: 0+60x90}
      - {series: 'podman_etcd_doctor_finding_level{site="north",instance="a",check="disk"}', values: 3x90}
      - {series: 'podman_etcd_doctor_finding_level{site="north",instance="b",check="clocks"}', values: 4x90}
      - {series: 'podman_etcd_verdict{site="south",instance="a"}', values: 0x90}
      - {series: 'podman_etcd_status_timestamp_seconds{site="south",instance="a"}', values: 0+60x90}
      - {series: 'podman_etcd_verdict{site="south",instance="b"}', values: 0x90}
      - {series: 'podman_etcd_status_timestamp_seconds{site="south",instance="b"}', values: 0+60x90}
      - {series: 'podman_etcd_doctor_finding_level{site="south",instance="a",check="certificates"}', values: 3x90}
      - {series: 'podman_etcd_doctor_finding_level{site="south",instance="a",check="only-voter"}', values: 1x90}
      - {series: 'podman_etcd_trust_expiry_timestamp_seconds{site="south",instance="a"}', values: 86400x90}
      - {series: 'podman_etcd_member_certificate_expiry_timestamp_seconds{site="south",instance="a",member="a"}', values: 9000000x90}
      - {series: 'podman_etcd_member_reload_pending{site="south",instance="a",member="a"}', values: 1x90}
    alert_rule_test:
      - {alertname: PodmanEtcdDoctorFinding, eval_time: 50m}
    promql_expr_test:
      - expr: ALERTS{alertstate="firing"}
        eval_time: 70m
        exp_samples:
          - {labels: 'ALERTS{alertstate="firing",alertname="PodmanEtcdDoctorFinding",severity="warning",site="north"}', value: 1}
          - {labels: 'ALERTS{alertstate="firing",alertname="PodmanEtcdCertificateExpires",severity="warning",site="south"}', value: 1}
          - {labels: 'ALERTS{alertstate="firing",alertname="PodmanEtcdReloadStuck",severity="warning",site="south"}', value: 1}

  - name: nodes without a site label
    interval: 1m
    input_series:
      - {series: 'podman_etcd_verdict{instance="a"}', values: 0x30}
    alert_rule_test:
      - alertname: PodmanEtcdNoSiteLabel
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: "The metrics of podman-etcd are missing, or lack a site label."
              runbook_url: file:///usr/share/doc/podman-etcd/monitoring.md#podmanetcdnositelabel

  - name: a witness that no node has armed is named, and a site without one is not
    interval: 1m
    input_series:
      - {series: 'podman_etcd_witness_state{site="north",instance="a"}', values: 1x60}
      - {series: 'podman_etcd_witness_state{site="north",instance="b"}', values: 1x60}
      - {series: 'podman_etcd_witness_state{site="south",instance="a"}', values: 2x60}
      - {series: 'podman_etcd_witness_state{site="south",instance="b"}', values: 1x60}
      - {series: 'podman_etcd_witness_state{site="west",instance="a"}', values: 0x60}
    alert_rule_test:
      - {alertname: PodmanEtcdWitnessSuspended, eval_time: 20m}
      - alertname: PodmanEtcdWitnessSuspended
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: warning, site: north}
            exp_annotations:
              summary: "The witness of north is suspended."
              runbook_url: file:///usr/share/doc/podman-etcd/monitoring.md#podmanetcdwitnesssuspended
