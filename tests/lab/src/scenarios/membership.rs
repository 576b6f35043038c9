//! Nodes that are replaced, removed and added, and the promotable clone.

use super::prelude::*;

pub fn scenarios() -> Vec<Scenario> {
    vec![
        scenario!(shrink_and_grow, "The map goes to one node, which waits for nobody, and back to two"),
        scenario!(removed_by_hand, "A voter that is removed behind the agent's back rejoins, and its peer serves on"),
        scenario!(machine_deleted, "A peer whose Machine is being deleted is not added again"),
        scenario!(api_hangs, "A Kubernetes API that hangs does not hold up a rejoin"),
        scenario!(node_replaced_in_kind, "The operator replaces a node, with the same name and address"),
        scenario!(node_replaced, "The operator replaces a node, with a new name and address").spoils_cluster(),
        scenario!(promotable, "In a promotable clone each voter is Promoted, through failovers and a demotion")
            .spoils_cluster(),
    ]
}

fn shrink_and_grow(c: &Cluster) -> Result<()> {
    let set_map = |map: &str| c.step(A, &format!(r#"pcs resource update etcd "node_ip_map={map}" --wait=80"#));
    c.standby(B)?;
    set_map("$NODE:$IP")?;
    c.await_alone(A)?;
    c.until("a list of one member", || Ok(c.members(A)?.len() == 1))?;
    c.await_value(Property("standalone_node"), Some(&c.name(A)))?;
    c.may_fail(&[A]);
    c.signal_etcd(A, "KILL")?;
    c.await_alone(A)?;
    set_map("$MAP")?;
    c.unstandby(B)
}

fn removed_by_hand(c: &Cluster) -> Result<()> {
    c.make_leader(A)?;
    let (id, since) = (c.member_id(B)?, now());
    c.may_fail(&[B]);
    c.eventually("the removal", || c.step(A, &format!("ctl member remove {id:x}")))?;
    c.heal()?;
    ensure!(c.member_id(B)? != id, "the removed member is still there");
    c.launched(A, since, 0)?;
    c.never_seeded(B, since)
}

fn machine_deleted(c: &Cluster) -> Result<()> {
    let machine =
        |node, metadata| serde_json::json!({"metadata": metadata, "status": {"nodeRef": {"name": c.name(node)}}});
    let deleting = serde_json::json!({"name": "b", "deletionTimestamp": "2026-01-01T00:00:00Z"});
    let list = serde_json::json!({"kind": "List", "items": [machine(A, serde_json::json!({"name": "a"})), machine(B, deleting)]});
    let both = |script: &str| c.on_both(|node| c.step(node, script).map(drop));
    both(&format!("echo '{list}' >/run/machines.json"))?;
    c.may_fail(&[B]);
    c.standby(B)?;
    c.unstandby(B)?;
    c.throughout(35.0, || {
        ensure!(c.listed(B)?.is_none(), "the peer was added again");
        Ok(())
    })?;
    c.await_value(Property("standalone_node"), Some(&c.name(A)))?;
    c.await_value(Property("learner_node"), None)?;
    both("rm /run/machines.json")
}

fn api_hangs(c: &Cluster) -> Result<()> {
    c.on_both(|node| c.step(node, "touch /run/oc-hangs").map(drop))?;
    moves::standby(c, A)?;
    c.on_both(|node| c.step(node, "rm /run/oc-hangs").map(drop))
}

fn replace(c: &Cluster, name: &str, ip: &str) -> Result<()> {
    c.fail_over(B)?;
    c.replace(B, name, ip)?;
    c.order_new_cluster(A)?;
    c.step(A, r#"pcs resource update etcd node_ip_map="$MAP" --wait=300"#)?;
    start_new_node(c)
}

/// The last steps of the operator's replacement.
pub fn start_new_node(c: &Cluster) -> Result<()> {
    let members = c.members(A)?;
    let unstarted = members.iter().find(|member| member.name().is_empty());
    let id = unstarted.context("the operator's job fails without an unstarted member to remove")?.id();
    c.step(A, &format!("podman exec etcd /usr/bin/etcdctl member remove {id:x}"))?;
    pause(10.0);
    c.boot(B)?;
    c.start_cluster_services(B)
}

fn node_replaced_in_kind(c: &Cluster) -> Result<()> {
    replace(c, &c.name(B), &c.ip(B).to_string())
}

fn node_replaced(c: &Cluster) -> Result<()> {
    replace(c, "master-2", "192.0.2.22")
}

fn promotable(c: &Cluster) -> Result<()> {
    let promoted = |count| c.until(&format!("{count} promoted"), || Ok(c.status(A)?.promoted() == count));
    c.disable()?;
    c.step(
        A,
        "pcs resource meta etcd-clone promotable=true promoted-max=2
         pcs resource config etcd | grep -q role=Promoted || pcs resource op add etcd monitor interval=7s role=Promoted",
    )?;
    moves::enable(c)?;
    promoted(2)?;
    c.fail_over(B)?;
    promoted(1)?;
    c.rejoin(B)?;
    promoted(2)?;
    moves::partition(c, A)?;
    promoted(2)?;
    moves::standby(c, B)?;
    promoted(2)?;

    let since = now();
    for count in [1, 2] {
        c.step(A, &format!("crm_resource -r etcd-clone --meta -p promoted-max -v {count}"))?;
        promoted(count)?;
        c.await_idle()?;
        ensure!(BOTH.into_iter().any(|node| c.serves(node)), "the demotion cost quorum");
    }
    BOTH.into_iter().try_for_each(|node| c.launched(node, since, 0))
}
