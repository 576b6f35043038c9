//! The operator's commands, on a healthy, a degraded and a dead pair.

use super::prelude::*;

const PASSWORD: &str = "correct-horse-battery";

pub fn scenarios() -> Vec<Scenario> {
    vec![
        scenario!(commands_when_healthy, "Every command reads, refuses or does its job on a redundant pair").core(),
        scenario!(commands_when_degraded, "The same with one node out, and `status` leads back to two voters"),
        scenario!(commands_when_dead, "One node returns without Pacemaker, and `status` leads to a seed"),
        scenario!(commands_when_diverged, "`status` leads out of diverged data, and an unused order is taken back"),
        scenario!(doctor_fixes_work, "The commands that doctor prints mend what it finds").spoils_cluster(),
    ]
}

pub struct Output {
    code: i32,
    pub text: String,
    seconds: f64,
}

/// Gives a node that has only the one executable the names that a package would.
pub fn link(c: &Cluster, node: Node) -> Result<()> {
    let script = "for name in /usr/bin/podman-etcd /usr/lib/ocf/resource.d/tnf/podman-etcd; do
                    [ -e $name ] || { mkdir -p ${name%/*}; ln -s $AGENT $name; }
                  done";
    c.run(node, script).map(drop)
}

fn type_in(c: &Cluster, node: Node, line: &str) -> Result<Output> {
    let script = format!("began=$EPOCHREALTIME code=0; {line} 2>&1 || code=$?; echo; echo $code $began $EPOCHREALTIME");
    let output = c.run(node, &script)?;
    let (text, last) = output.rsplit_once('\n').unwrap_or(("", &output));
    let numbers = last.split(' ').map(str::parse).collect::<Result<Vec<f64>, _>>()?;
    let [code, began, ended] = numbers[..] else { anyhow::bail!("no exit code after {output}") };
    c.note(format!("{}# {line}\n{text}", c.name(node)));
    Ok(Output { code: code as i32, text: text.into(), seconds: ended - began })
}

pub fn on_terminal(c: &Cluster, node: Node, line: &str, answer: &str) -> Result<String> {
    let session =
        format!(r#"echo {answer} | TERM=xterm script --quiet --command "stty cols 100 rows 40; {line}" /dev/null"#);
    Ok(type_in(c, node, &session)?.text)
}

pub fn expect(c: &Cluster, node: Node, arguments: &str, code: i32, words: &str) -> Result<Output> {
    let output = type_in(c, node, &format!("podman-etcd {arguments}"))?;
    let is_right = output.code == code && output.text.contains(words) && !output.text.contains('\x1b');
    ensure!(is_right, "`{arguments}` must give {code} and `{words}`, and gave {}: {}", output.code, output.text);
    Ok(output)
}

pub fn succeeds(c: &Cluster, node: Node, arguments: &str, words: &str) -> Result<()> {
    expect(c, node, arguments, 0, words).map(drop)
}

pub fn refuses(c: &Cluster, node: Node, arguments: &str, words: &str) -> Result<()> {
    let output = expect(c, node, arguments, 1, words)?;
    ensure!(output.text.contains("podman-etcd: refused: "), "`{arguments}` failed, and did not refuse");
    Ok(())
}

/// Runs each command that reads, in both forms. Records how long each takes, as `status_s` and so on.
fn read_all(c: &Cluster, node: Node, [status, explain, doctor]: [(i32, &str); 3]) -> Result<()> {
    for (arguments, (code, words)) in [
        ("status", status),
        ("explain", explain),
        ("doctor", doctor),
        ("history", (0, "RULE")),
        ("inspect /var/lib/etcd", (0, "sound")),
        ("report --output $(mktemp -u)", (0, "Wrote")),
    ] {
        let name = arguments.split(' ').next().unwrap_or_default();
        c.figure(&format!("{name}_s"), expect(c, node, arguments, code, words)?.seconds);
        let json = c.run(node, &format!("podman-etcd {arguments} --format json || [ $? = {code} ]"))?;
        ensure!(serde_json::from_str::<serde_json::Value>(&json)?["version"] == 1, "{name} gave {json}");
    }
    Ok(())
}

/// The command that `status` names for this node.
pub fn next(c: &Cluster, node: Node) -> Result<Option<String>> {
    let output = type_in(c, node, "podman-etcd status")?;
    Ok(output.text.lines().find_map(|line| line.strip_prefix("Next: ")).map(str::to_owned))
}

/// Types whatever `status` names until the node serves, agreeing to every question. Returns those commands.
fn follow_the_advice(c: &Cluster, node: Node) -> Result<Vec<String>> {
    let mut typed: Vec<String> = Vec::new();
    c.until("`status` to lead the way out", || {
        let is_new = |command: &String| command != "podman-etcd status" && !typed.contains(command);
        if let Some(command) = next(c, node)?.filter(|_| !c.serves(node)).filter(is_new) {
            let agreement = match command.as_str() {
                "podman-etcd seed" | "podman-etcd rejoin" => "--yes --reason 'by the advice'",
                _ => "",
            };
            let output = type_in(c, node, &format!("{command} {agreement}"))?;
            typed.push(if output.code == 0 { command } else { format!("{command}, which failed: {}", output.text) });
        }
        Ok(c.serves(node))
    })?;
    Ok(typed)
}

fn commands_when_healthy(c: &Cluster) -> Result<()> {
    c.on_both(|node| link(c, node))?;
    let members = c.member_ids()?;
    c.make_leader(A)?;
    refuses(c, A, "seed --yes", "serves already")?;
    refuses(c, A, "init --yes", "OpenShift")?;
    for command in ["rejoin", "restart"] {
        refuses(c, A, command, "--yes")?;
        succeeds(c, A, &format!("{command} --dry-run --yes"), "nothing was changed")?;
    }
    BOTH.into_iter().try_for_each(|node| c.launched(node, c.began(), 0))?;

    succeeds(c, A, "restart --yes --reason 'new image'", "same members")?;
    c.same_members(&members)?;
    BOTH.into_iter().try_for_each(|node| c.launched(node, c.began(), 1))?;
    ensure!(c.launches(B, c.began())? < c.launches(A, c.began())?, "the leader went first");
    BOTH.into_iter().try_for_each(|node| c.await_value(Transient(node, "restart_no_leave"), None))?;
    succeeds(c, A, "history", "(operator: new image)")?;
    read_all(c, A, [(0, "REDUNDANT"), (0, "healthy"), (0, "two_node")])?;
    c.step(A, "set -o pipefail; timeout 20 podman-etcd status --watch --format json | head -n 2 | jq -e .verdict")?;

    let before = c.set_aside(B)?;
    ensure!(on_terminal(c, B, "podman-etcd status", "")?.contains('\x1b'), "a terminal gets no colour");
    ensure!(!on_terminal(c, B, "NO_COLOR=1 podman-etcd status", "")?.contains('\x1b'), "NO_COLOR is ignored");
    ensure!(on_terminal(c, B, "podman-etcd rejoin", "no")?.contains("not confirmed"), "`no` is not heeded");
    let rejoined = on_terminal(c, B, "podman-etcd rejoin --reason 'bad disk'", "yes")?;
    ensure!(rejoined.contains("[=") && rejoined.contains("has rejoined"), "no bar, or no rejoin: {rejoined}");
    c.two_voters()?;
    let aside = c.set_aside(B)?.difference(&before).next().cloned().context("no data was set aside")?;
    succeeds(c, B, &format!("inspect /var/lib/etcd/{aside}"), "sound")?;
    succeeds(c, B, "history", "(operator: bad disk)")?;
    report_has_no_secret(c)
}

fn report_has_no_secret(c: &Cluster) -> Result<()> {
    let text = c.step(
        A,
        &format!(
            "crm_resource -r fence-A -p password -v {PASSWORD} >/dev/null
             logger -t 'podman-etcd(etcd)' 'tried {PASSWORD}'
             journalctl --sync; archive=$(mktemp -u); podman-etcd report --output $archive
             crm_resource -r fence-A -d password; tar -xOf $archive"
        ),
    )?;
    for secret in [PASSWORD, "PRIVATE KEY", "bGFiOnB1bGwtc2VjcmV0", "digest"] {
        ensure!(!text.contains(secret), "the report holds `{secret}`");
    }
    for part in ["password=[removed]", "tried [removed]", "starting an etcd server", "Cluster Summary", "etcd-clone"] {
        ensure!(text.contains(part), "the report lacks `{part}`");
    }
    Ok(())
}

fn commands_when_degraded(c: &Cluster) -> Result<()> {
    c.on_both(|node| link(c, node))?;
    c.standby(B)?;
    c.await_idle()?;
    read_all(c, B, [(1, "DEGRADED"), (0, "join"), (1, "in standby")])?;
    refuses(c, B, "seed --yes", "two clusters")?;
    refuses(c, B, "rejoin --yes", "pcs node unstandby")?;
    refuses(c, A, "rejoin --yes", "only good copy")?;
    refuses(c, A, "restart --yes", "serves alone")?;
    let typed = follow_the_advice(c, B)?;
    ensure!(typed == [format!("pcs node unstandby {}", c.name(B))], "`status` named {typed:?}");
    Ok(())
}

fn commands_when_dead(c: &Cluster) -> Result<()> {
    c.on_both(|node| link(c, node))?;
    c.be_patient(180.0);
    c.step(A, "systemctl disable pacemaker")?;
    c.cut_power(&BOTH)?;
    c.may_fail(&[A]);
    c.boot(A)?;
    c.await_boot(A)?;
    c.step(A, "systemctl enable pacemaker")?;
    read_all(c, A, [(2, "last saved"), (0, "peer-unheard"), (1, "pcs cluster start")])?;
    refuses(c, A, "seed --yes", "pcs cluster start")?;
    refuses(c, A, "rejoin --yes", "only good copy")?;
    refuses(c, A, "restart --yes", "pcs cluster start")?;
    c.step(A, "mv /var/lib/pacemaker/cib/cib.xml /root")?;
    expect(c, A, "status", 2, "guessed from local files")?;
    c.step(A, "mv /root/cib.xml /var/lib/pacemaker/cib")?;

    let typed = follow_the_advice(c, A)?;
    ensure!(typed == ["pcs cluster start", "podman-etcd seed"], "`status` named {typed:?}");
    succeeds(c, A, "history", "(operator: by the advice)")?;
    expect(c, A, "status", 1, "serves alone")?;
    c.boot(B)
}

/// Leaves the resource disabled, and B with a cluster of its own.
pub fn estrange(c: &Cluster) -> Result<()> {
    c.heal()?;
    c.disable()?;
    let script = r#"cd /var/lib/etcd; url="https://$HOST:2380"
        etcdutl snapshot restore --skip-hash-check member/snap/db --data-dir other --initial-cluster-token "$RANDOM" \
          --name $NODE --initial-cluster "$NODE=$url" --initial-advertise-peer-urls "$url"
        rm -r member; mv other/member .; rmdir other"#;
    c.step(B, script).map(drop)
}

fn commands_when_diverged(c: &Cluster) -> Result<()> {
    c.on_both(|node| link(c, node))?;
    c.may_fail(&BOTH);
    estrange(c)?;
    // Without the kubelet no start comes, which the command cannot foresee.
    c.step(A, "crm_resource -r kubelet-clone --meta -p target-role -v Stopped")?;
    c.enable()?;
    expect(c, A, "seed --yes --timeout 1", 1, "timed out: the order was not used")?;
    let interrupted = type_in(c, A, "timeout --signal INT 3 podman-etcd seed --yes")?.text;
    ensure!(interrupted.contains("interrupted: the order was not used"), "{interrupted}");
    ensure!(c.get(Transient(A, "force_new_cluster"))?.is_none(), "the order still stands");
    c.step(A, "crm_resource -r kubelet-clone --meta -d target-role")?;

    c.await_refusal(A)?;
    succeeds(c, A, "seed --dry-run", "took alone")?;
    let typed = follow_the_advice(c, A)?;
    ensure!(typed == ["podman-etcd seed"], "`status` named {typed:?}");

    estrange(c)?;
    let since = now();
    c.enable()?;
    c.await_log(B, since, "[diverged]")?;
    succeeds(c, B, "rejoin --yes", "has rejoined")?;
    c.await_log(A, since, "raising the revision").map(drop)
}

fn doctor_fixes_work(c: &Cluster) -> Result<()> {
    link(c, A)?;
    c.step(
        A,
        r#"crm_attribute --name start-failure-is-fatal --delete; crm_attribute --name stonith-enabled --update false
        crm_resource -r etcd-clone --meta -p migration-threshold -v 1; crm_resource -r fence-A -d pcmk_delay_base
        cibadmin --delete --xpath '//primitive[@id="etcd"]//op[@name="notify"]'
        cibadmin --modify --xml-text '<op id="etcd-monitor-interval-2s" interval="30s"/>'"#,
    )?;
    let findings = expect(c, A, "doctor", 2, "fix: ")?.text;
    // The faults come after the notes.
    let faults = findings.lines().skip_while(|line| !line.starts_with("warning"));
    let fixes: Vec<_> = faults.filter_map(|line| line.trim().strip_prefix("fix: ")).collect();
    ensure!(fixes.len() == 6, "six faults were made: {findings}");
    c.step(A, &fixes.join("\n"))?;
    succeeds(c, A, "doctor", "monitor interval=2s")
}
