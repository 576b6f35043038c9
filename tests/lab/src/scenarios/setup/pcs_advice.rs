//! The `pcs` commands that the program advises, on the resource that `setup` writes without `pcs`.

use super::super::prelude::*;
use super::set_up;

/// What an administrator does, and the words with which `status` then asks for a `pcs` command.
const HINDRANCES: [(&str, &str); 10] = [
    ("pcs resource unmanage etcd", "unmanaged"),
    ("pcs resource unmanage etcd-clone --monitor", "unmanaged"),
    ("pcs resource meta etcd maintenance=true", "maintenance"),
    ("pcs resource meta etcd-clone maintenance=true", "maintenance"),
    ("pcs resource defaults update is-managed=false", "unmanaged"),
    ("pcs property set maintenance-mode=true", "maintenance"),
    ("pcs node maintenance $PEER", "maintenance"),
    ("pcs resource ban etcd-clone $PEER", "banned"),
    ("pcs resource disable etcd", "disabled"),
    ("pcs resource disable etcd-clone", "disabled"),
];

/// Each of these has a fix in `doctor`. They are made in maintenance mode, so that nothing restarts.
const MISTAKES: &str = "pcs resource meta etcd-clone notify=false interleave= migration-threshold=3
    pcs resource update etcd op monitor interval=30s timeout=5s op stop timeout=10s
    pcs resource op remove etcd notify
    pcs property set start-failure-is-fatal=";
const FIXES: &str = r#"podman-etcd doctor --format json | jq -r '.findings[].fix // empty
    | select(test("^pcs (resource (meta|update)|property set start)"))' || true"#;

/// On a copy of the CIB, as these would stop both members. The second set is the one that a half-done `upgrade` leaves.
const PARAMETERS: &str = r##"cibadmin --query >/tmp/cib.xml
    value() { CIB_file=/tmp/cib.xml crm_resource --resource etcd --get-parameter $1; }
    pcs -f /tmp/cib.xml resource update etcd image=localhost/other election_timeout=2000 settings_file=/root/etcd.yaml
    test "$(value image) $(value election_timeout) $(value settings_file)" = "localhost/other 2000 /root/etcd.yaml"
    CIB_file=/tmp/cib.xml cibadmin --modify --xml-text '<primitive id="etcd">
      <instance_attributes id="etcd-upgrade" score="INFINITY"><rule id="rule" score="0">
      <expression id="node" attribute="#uname" operation="eq" value="nobody"/></rule>
      <nvpair id="canary" name="image" value="localhost/canary"/></instance_attributes></primitive>'
    pcs -f /tmp/cib.xml resource update etcd image=localhost/third
    test "$(value image)" = localhost/third
    pcs -f /tmp/cib.xml resource config etcd | grep node_ip_map
    pcs -f /tmp/cib.xml resource delete etcd
    if grep 'id="etcd' /tmp/cib.xml | grep -v lrm_; then false; fi"##;

pub fn pcs_advice_works(c: &Cluster) -> Result<()> {
    set_up(c)?;
    c.step(A, PARAMETERS)?;
    c.step(A, &format!("pcs property set maintenance-mode=true\n{MISTAKES}"))?;
    let fixes = c.run(A, FIXES)?;
    ensure!(fixes.lines().count() == 7, "doctor has other fixes than the mistakes call for: {fixes}");
    c.step(A, &fixes)?;
    let left = c.run(A, FIXES)?;
    ensure!(left.is_empty(), "these fixes had no effect: {left}");
    c.step(A, "pcs property set maintenance-mode=false; pcs resource cleanup etcd; pcs resource refresh etcd")?;
    c.check_status()?;

    for (command, words) in HINDRANCES {
        c.step(A, command)?;
        let next = c.await_advice(A, words)?;
        ensure!(next.command.starts_with("pcs "), "after `{command}`, the advice is {next:?}");
        c.follow(A, &next)?;
        let is_cured = || Ok(c.health(A)?.verdict == "redundant");
        c.until(&format!("`{}` to undo `{command}`", next.command), is_cured)?;
        c.run(A, r#"if cibadmin --query --scope resources | grep 'enabled="false"'; then false; fi"#)
            .context("the monitor stays off")?;
    }
    Ok(())
}
