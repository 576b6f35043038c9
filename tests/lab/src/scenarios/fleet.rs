//! The alert rules and the dashboard, under a real Prometheus that scrapes the nodes through node_exporter.

use std::process::{Child, Command, Stdio};

use serde_json::Value;

use super::Skipped;
use super::commands::{expect, link};
use super::prelude::*;
use super::setup::{on_new_pair, set_up};
use crate::shell::sh;

const ALERTS: &str = include_str!("../../../../ocf/alerts.yml");
const DASHBOARD: &str = include_str!("../../../../ocf/dashboard.json");
/// In the lab's own network namespace.
const ADDRESS: &str = "127.0.0.1:9090";
const SITE: &str = "lab";

pub fn scenarios() -> Vec<Scenario> {
    vec![
        scenario!(metrics_pass_promtool, "promtool accepts the metrics and the alert rules"),
        on_new_pair(scenario!(
            fleet_is_watched,
            "Prometheus sees a failover and a dark site, and the dashboard has data"
        )),
    ]
}

fn program(name: &str) -> Result<String> {
    Ok(sh("command -v $1", &[&name]).or(Err(Skipped("it needs Prometheus's programs in PATH")))?)
}

fn metrics_pass_promtool(c: &Cluster) -> Result<()> {
    program("promtool")?;
    link(c, A)?;
    expect(c, A, "status --format prometheus", 0, "podman_etcd_verdict{resource=\"etcd\"} 0")?;
    let metrics = c.run(A, "podman-etcd status --format prometheus")?;
    sh(r#"promtool check metrics <<<"$1"; promtool check rules /dev/stdin <<<"$2""#, &[&metrics, &ALERTS]).map(drop)
}

struct Prometheus {
    server: Child,
    _folder: tempfile::TempDir,
}

impl Prometheus {
    fn start(c: &Cluster, program: &str) -> Result<Prometheus> {
        let (folder, [a, b]) = (tempfile::tempdir()?, BOTH.map(|node| c.host(node)));
        let settings = format!(
            "global: {{scrape_interval: 2s, evaluation_interval: 2s}}\nrule_files: [alerts.yml]\nscrape_configs:\n\
             - {{job_name: node, static_configs: [{{targets: ['{a}:9100', '{b}:9100'], labels: {{site: {SITE}}}}}]}}"
        );
        std::fs::write(folder.path().join("prometheus.yml"), settings)?;
        std::fs::write(folder.path().join("alerts.yml"), ALERTS)?;
        let server = Command::new("setpriv")
            .args(["--pdeathsig=KILL", program, "--config.file=prometheus.yml", "--storage.tsdb.path=data"])
            .arg(format!("--web.listen-address={ADDRESS}"))
            .current_dir(&folder)
            .stderr(Stdio::null())
            .spawn()?;
        Ok(Prometheus { server, _folder: folder })
    }
}

impl Drop for Prometheus {
    fn drop(&mut self) {
        let _ = self.server.kill().and_then(|()| self.server.wait());
    }
}

fn query(expression: &str) -> Result<Vec<Value>> {
    let ask = r#"curl -sS --noproxy '*' --fail-with-body "http://$1/api/v1/query" --data-urlencode "query=$2""#;
    let answer: Value = serde_json::from_str(&sh(ask, &[&ADDRESS, &expression])?)?;
    answer["data"]["result"].as_array().cloned().context("no result")
}

fn await_data(c: &Cluster, expression: &str) -> Result<()> {
    c.until(expression, || Ok(!query(expression)?.is_empty()))
}

/// The critical alerts that fire, or wait out their time, must be just these, and each once.
fn await_pages(c: &Cluster, wanted: &[&str]) -> Result<()> {
    c.eventually(&format!("the alerts {wanted:?}"), || {
        let alerts = query(&format!("ALERTS{{severity='critical', site='{SITE}'}}"))?;
        ensure!(alerts.iter().map(|it| &it["metric"]["alertname"]).eq(wanted), "there are {alerts:?}");
        Ok(())
    })
}

/// The agent's own timer writes the file, only more often.
fn export(c: &Cluster, node: Node, exporter: &str) -> Result<()> {
    let unit = "[Service]\nExecStart=/usr/local/bin/node_exporter --collector.disable-defaults --collector.textfile \
                --collector.textfile.directory=/var/lib/prometheus/node-exporter\n[Install]\nWantedBy=multi-user.target";
    let often = "[Timer]\nOnUnitActiveSec=5s\nAccuracySec=1s";
    c.machine(node).write("/usr/local/bin/node_exporter", std::fs::read(exporter)?, 0o755)?;
    c.machine(node).write("/etc/systemd/system/node_exporter.service", unit, 0o644)?;
    c.machine(node).write("/etc/systemd/system/podman-etcd-metrics.timer.d/often.conf", often, 0o644)?;
    // The lab's nodes have timers.target masked.
    let start = "systemctl add-wants multi-user.target podman-etcd-metrics.timer; systemctl enable --now node_exporter
                 systemctl restart podman-etcd-metrics.timer";
    c.step(node, start).map(drop)
}

fn fleet_is_watched(c: &Cluster) -> Result<()> {
    let (server, exporter) = (program("prometheus")?, program("prometheus-node-exporter")?);
    set_up(c)?;
    c.on_both(|node| export(c, node, &exporter))?;
    let _prometheus = Prometheus::start(c, &server)?;
    await_data(c, "count(node:podman_etcd_verdict:fresh == 0) == 2 and sum(podman_etcd_takeovers_total) == 0")?;
    await_pages(c, &[])?;
    await_data(c, "ALERTS{alertname='PodmanEtcdNoOffSiteCopy'}")?;

    let cut = now();
    c.fail_over(B)?;
    let outage = now() - cut;
    await_data(c, "podman_etcd_cause_info{cause='node-offline', needs_operator='true'}")?;
    await_pages(c, &["PodmanEtcdDegraded"])?;
    c.rejoin(B)?;
    await_data(c, "count(node:podman_etcd_verdict:fresh == 0) == 2")?;
    await_pages(c, &[])?;
    await_data(c, &format!("abs(podman_etcd_last_outage_seconds - {outage}) < 2"))?;
    await_data(c, &format!("podman_etcd_last_takeover_timestamp_seconds > {cut}"))?;
    let counts = "sum(podman_etcd_takeovers_total) == 1 and count(podman_etcd_fencings_total == 1) == 2";
    await_data(c, counts)?;
    dashboard_has_data(c)?;

    c.may_fail(&BOTH);
    c.cut_power(&BOTH)?;
    await_pages(c, &["PodmanEtcdSiteDark"])?;
    let since = now();
    BOTH.into_iter().try_for_each(|node| c.boot(node))?;
    c.heal()?;
    await_data(c, &format!("count(podman_etcd_status_timestamp_seconds > {since} and podman_etcd_verdict == 0) == 2"))?;
    await_data(c, counts)?;
    await_pages(c, &[])?;
    let fired = query("last_over_time(ALERTS{alertstate='firing'}[1h])")?;
    ensure!(fired.is_empty(), "nobody had to act, and yet {fired:?} fired");
    Ok(())
}

fn dashboard_has_data(c: &Cluster) -> Result<()> {
    let dashboard: Value = serde_json::from_str(&DASHBOARD.replace("$site", SITE))?;
    let panels = dashboard["panels"].as_array().into_iter().flatten();
    let targets = Vec::from_iter(panels.filter_map(|panel| panel["targets"].as_array()).flatten());
    ensure!(targets.len() > 20, "the dashboard has only {} queries", targets.len());
    c.figure("queries", targets.len() as f64);
    targets.iter().try_for_each(|target| await_data(c, target["expr"].as_str().context("no query")?))
}
