# Prometheus rules for a fleet of podman-etcd pairs. Give both nodes of each pair the same `site` label.
# A site raises each alert once, whichever of its nodes reports the fault. See monitoring.md in the manual.
groups:
  - name: podman-etcd
    rules:
      # node_exporter goes on serving the last file that was written, so a verdict counts only while its time moves.
      # Going by movement, and not by age, makes this independent of the node's clock.
      - record: node:podman_etcd_verdict:fresh
        expr: podman_etcd_verdict and changes(podman_etcd_status_timestamp_seconds[5m]) > 0
      # A node that is cut off says "down" while its peer serves. So a site is down only if no node sees it serve, or
      # if one sees two clusters.
      - record: site:podman_etcd_verdict:overall
        expr: |
          2 * group by (site) (node:podman_etcd_verdict:fresh and on (site, instance) podman_etcd_cause_info{cause="split"})
          or (clamp_max(max by (site) (node:podman_etcd_verdict:fresh), 1) and min by (site) (node:podman_etcd_verdict:fresh) < 2)
          or min by (site) (node:podman_etcd_verdict:fresh)
      # A node that names no cause, as podman-etcd 0.1.0 does not, is taken to need somebody.
      - record: site:podman_etcd_cause_info:needs_operator
        expr: |
          group by (site) (
            node:podman_etcd_verdict:fresh > 0 unless on (site, instance) podman_etcd_cause_info{needs_operator="false"}
          )
          or 0 * group by (site) (node:podman_etcd_verdict:fresh)
      - record: site:podman_etcd_verdict:dark
        expr: group by (site) (last_over_time(podman_etcd_verdict[7d])) unless site:podman_etcd_verdict:overall

      # A site that was retired or renamed is missed for a week too: silence it.
      - alert: PodmanEtcdSiteDark
        expr: site:podman_etcd_verdict:dark
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "No node of {{ $labels.site }} reports on etcd."
          runbook_url: file:///usr/share/doc/podman-etcd/monitoring.md#podmanetcdsitedark
      # An outage that the agents are ending by themselves gets five minutes more.
      - alert: PodmanEtcdDown
        expr: |
          site:podman_etcd_verdict:overall == 2
          and (site:podman_etcd_cause_info:needs_operator == 1 or site:podman_etcd_verdict:overall offset 5m == 2)
          unless group by (site) (podman_etcd_member_alarms > 0)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: >-
            etcd at {{ $labels.site }} is down
            {{- with printf "podman_etcd_cause_info{site=%q,cause!='none'}" $labels.site | query }}
            ({{ . | sortByLabel "cause" | first | label "cause" }}){{ end }}.
          runbook_url: file:///usr/share/doc/podman-etcd/monitoring.md#podmanetcddown
      - alert: PodmanEtcdUnknown
        expr: site:podman_etcd_verdict:overall == 3
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: >-
            No node of {{ $labels.site }} can tell whether etcd serves
            {{- with printf "podman_etcd_cause_info{site=%q,cause!='none'}" $labels.site | query }}
            ({{ . | sortByLabel "cause" | first | label "cause" }}){{ end }}.
          runbook_url: file:///usr/share/doc/podman-etcd/monitoring.md#podmanetcdunknown
      - alert: PodmanEtcdAlarm
        expr: group by (site) (podman_etcd_member_alarms > 0)
        labels: {severity: critical}
        annotations:
          summary: "etcd at {{ $labels.site }} has raised an alarm, and refuses writes."
          runbook_url: file:///usr/share/doc/podman-etcd/monitoring.md#podmanetcdalarm
      # The wait lets a fenced or patched node boot.
      - alert: PodmanEtcdDegraded
        expr: |
          site:podman_etcd_verdict:overall == 1 and site:podman_etcd_cause_info:needs_operator == 1
          unless group by (site) (podman_etcd_member_alarms > 0)
        for: 15m
        labels: {severity: critical}
        annotations:
          summary: >-
            etcd at {{ $labels.site }} would not outlive another failure, and needs an operator
            {{- with printf "podman_etcd_cause_info{site=%q,cause!='none'}" $labels.site | query }}
            ({{ . | sortByLabel "cause" | first | label "cause" }}){{ end }}.
          runbook_url: file:///usr/share/doc/podman-etcd/monitoring.md#podmanetcddegraded
      - alert: PodmanEtcdRecoverySlow
        expr: site:podman_etcd_verdict:overall == 1 and site:podman_etcd_cause_info:needs_operator == 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: >-
            etcd at {{ $labels.site }} has been recovering for an hour
            {{- with printf "podman_etcd_cause_info{site=%q,cause!='none'}" $labels.site | query }}
            ({{ . | sortByLabel "cause" | first | label "cause" }}){{ end }}.
          runbook_url: file:///usr/share/doc/podman-etcd/monitoring.md#podmanetcdrecoveryslow
      - alert: PodmanEtcdSilent
        expr: site:podman_etcd_verdict:overall == 0 and count by (site) (node:podman_etcd_verdict:fresh) < 2
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Only one node of {{ $labels.site }} reports on etcd, though both serve."
          runbook_url: file:///usr/share/doc/podman-etcd/monitoring.md#podmanetcdsilent
      # Each node counts its own takeovers, and both count every fencing.
      - alert: PodmanEtcdFlapping
        expr: |
          round(sum by (site) (increase(podman_etcd_takeovers_total[1d]))) >= 3
          or round(max by (site) (increase(podman_etcd_fencings_total[1d]))) >= 3
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.site }} has had {{ $value }} takeovers or fencings within a day."
          runbook_url: file:///usr/share/doc/podman-etcd/monitoring.md#podmanetcdflapping
      - alert: PodmanEtcdQuotaNear
        expr: max by (site) (podman_etcd_member_database_size_bytes / podman_etcd_member_database_quota_bytes) > 0.8
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The database at {{ $labels.site }} is above 80% of its quota."
          runbook_url: file:///usr/share/doc/podman-etcd/monitoring.md#podmanetcdquotanear
      - alert: PodmanEtcdReloadStuck
        expr: group by (site) (podman_etcd_member_reload_pending == 1)
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "A member at {{ $labels.site }} has not loaded its new CA bundle."
          runbook_url: file:///usr/share/doc/podman-etcd/monitoring.md#podmanetcdreloadstuck
      - alert: PodmanEtcdCertificateExpires
        expr: |
          min by (site) (podman_etcd_member_certificate_expiry_timestamp_seconds or podman_etcd_trust_expiry_timestamp_seconds)
          - time() < 30 * 86400
        labels: {severity: warning}
        annotations:
          summary: "A certificate at {{ $labels.site }} expires within 30 days."
          runbook_url: file:///usr/share/doc/podman-etcd/monitoring.md#podmanetcdcertificateexpires
      # These two suit an hourly schedule. They fire on a node that has never had a backup, too.
      - alert: PodmanEtcdBackupOld
        expr: time() - min by (site) (podman_etcd_member_backup_timestamp_seconds) > 3 * 3600
        for: 2h
        labels: {severity: warning}
        annotations:
          summary: "A node of {{ $labels.site }} has no recent proven backup."
          runbook_url: file:///usr/share/doc/podman-etcd/monitoring.md#podmanetcdbackupold
      - alert: PodmanEtcdBackupNotOffSite
        expr: time() - max by (site) (podman_etcd_member_backup_off_site_timestamp_seconds) > 3 * 3600
        for: 2h
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.site }} has sent no recent backup off-site."
          runbook_url: file:///usr/share/doc/podman-etcd/monitoring.md#podmanetcdbackupnotoffsite
      - alert: PodmanEtcdArchiveBehind
        expr: >-
          min by (site) (podman_etcd_member_archive_unsent_seconds) > 300
          or time() - max by (site) (podman_etcd_member_archive_timestamp_seconds) > 300
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.site }} has writes that its archive or its remote lacks."
          runbook_url: file:///usr/share/doc/podman-etcd/monitoring.md#podmanetcdarchivebehind
      - alert: PodmanEtcdArchiveUnproven
        expr: >-
          max by (site) (podman_etcd_member_archive_proof_failed) == 1
          or time() - max by (site) (podman_etcd_member_archive_proof_timestamp_seconds) > 3 * 86400
        labels: {severity: warning}
        annotations:
          summary: "An archive at {{ $labels.site }} has failed its proof, or has no recent one."
          runbook_url: file:///usr/share/doc/podman-etcd/monitoring.md#podmanetcdarchiveunproven
      - alert: PodmanEtcdNoOffSiteCopy
        expr: max by (site) (podman_etcd_member_backup_has_remote) == 0
        for: 2h
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.site }} is not set up to send backups off-site."
          runbook_url: file:///usr/share/doc/podman-etcd/monitoring.md#podmanetcdnooffsitecopy
      - alert: PodmanEtcdWitnessSuspended
        expr: max by (site) (podman_etcd_witness_state) == 1
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "The witness of {{ $labels.site }} is suspended."
          runbook_url: file:///usr/share/doc/podman-etcd/monitoring.md#podmanetcdwitnesssuspended
      # The checks that are left out have alerts of their own, as has a pair that is not redundant.
      - alert: PodmanEtcdDoctorFinding
        expr: |
          count by (site) (group by (site, check) (podman_etcd_doctor_finding_level{check!~"backups|certificates|quota"} >= 3))
          and site:podman_etcd_verdict:overall == 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "podman-etcd doctor has warnings or errors at {{ $labels.site }}."
          runbook_url: file:///usr/share/doc/podman-etcd/monitoring.md#podmanetcddoctorfinding
      - alert: PodmanEtcdNoSiteLabel
        expr: group(podman_etcd_verdict{site=""}) or group(absent_over_time(podman_etcd_verdict[7d]))
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The metrics of podman-etcd are missing, or lack a site label."
          runbook_url: file:///usr/share/doc/podman-etcd/monitoring.md#podmanetcdnositelabel
