//! Finding a change, and going back before it.

use super::super::commands::{refuses, succeeds};
use super::super::prelude::*;
use super::super::setup;
use super::{begin, json, keys_at, pieces, restore, turn};

const SHOP: &str = "for n in $(seq 40); do ctl put shop/$n \"secret $n\"; done >/dev/null";

pub fn scenarios() -> Vec<Scenario> {
    vec![
        scenario!(revision_restored, "A restore to a revision after a failover gives its keys, leases and users")
            .core(),
        setup::on_new_pair(scenario!(delete_undone_both_ways, "With the timer, a mass delete is found and undone")),
    ]
}

fn revision_restored(c: &Cluster) -> Result<()> {
    begin(c, "")?;
    c.may_fail(&[B]);
    let lease = c.run(A, "ctl lease grant 900 | cut -d ' ' -f 2")?;
    c.step(A, &format!("ctl put leased yes --lease {lease}; ctl user add early:pass; ctl role add reader"))?;
    c.step(A, "ctl put brief yes --lease $(ctl lease grant 2 | cut -d ' ' -f 2)")?;
    c.ledger().burst(B, 2.0);
    turn(c, A)?;
    c.fail_over(B)?;
    c.rejoin(B)?;
    turn(c, A)?;
    // Such writes raise no revision, so the search for one has to find that out.
    c.step(
        A,
        r#"for n in $(seq 30); do printf 'mod("leased") = "1"\n\nput leased no\n\n\n' | ctl txn; ctl del none; done"#,
    )?;
    c.step(A, &format!("ctl compact {}", c.revision(A)? - 200))?;
    c.ledger().may_be_compacted();
    c.ledger().burst(A, 1.5);
    pause(1.0);
    let saved = now();
    let revision = c.revision(A)?;
    let then = keys_at(c, A, revision)?;
    pause(1.0);
    c.step(A, &format!("ctl lease revoke {lease}; ctl user delete early; ctl user add late:pass"))?;
    turn(c, A)?;

    let members = c.member_ids()?;
    refuses(c, A, &format!("restore --revision {} --yes", revision + 10_000_000), "outside every span")?;
    refuses(c, A, "restore --to '2 days ago' --yes", "outside every span")?;
    c.same_members(&members)?;
    succeeds(c, A, "restore --latest --dry-run", "any mistake before then")?;
    ensure!(restore(c, A, &format!("--revision {revision}"), saved)? == then, "the keys are not those of {revision}");
    c.run(B, &format!("ctl lease timetolive --keys {lease} | grep leased; test \"$(ctl user list)\" = early"))?;
    c.run(B, &format!("ctl lease revoke {lease}; ctl user delete early; ctl role delete reader")).map(drop)
}

fn delete_undone_both_ways(c: &Cluster) -> Result<()> {
    setup::set_up(c)?;
    let grant = |seconds: u32| c.run(A, &format!("ctl lease grant {seconds} | cut -d ' ' -f 2"));
    let (lives, ends) = (grant(900)?, grant(900)?);
    c.step(A, &format!("{SHOP}; ctl put shop/lives 1 --lease {lives}; ctl put shop/ends 1 --lease {ends}"))?;
    let (saved, written) = (now(), c.revision(A)?);
    c.be_patient(120.0);
    c.until("the timer's turn", || {
        Ok(json(c, A, "backup list")?["spans"][0]["last_revision"].as_i64() >= Some(written))
    })?;
    pause(2.0);
    let before = c.run(A, "date +%T")?;
    pause(1.0);
    c.step(A, &format!("ctl del --prefix shop/; ctl put shop/7 newer; ctl put shop/new 1; ctl lease revoke {ends}"))?;
    c.run(A, &format!("test -z \"$(find {} -perm /077)\"", pieces()))?;

    let listed = json(c, A, "changes --prefix shop/")?;
    let changes = listed["changes"].as_array().context("there are no changes")?;
    let deletes = Vec::from_iter(changes.iter().filter(|it| it["kind"] == "delete"));
    ensure!(changes.len() == 45 && !listed.to_string().contains("secret"), "{listed}");
    ensure!(matches!(deletes[..], [it] if it["count"] == 42 && it["key"] == "shop/"), "{deletes:?}");
    succeeds(c, A, "changes --prefix shop/ --since '10 min ago'", "shop/* (42 keys)")?;
    let sound = deletes[0]["revision"].as_i64().context("no revision")? - 1;

    let (since, keys) = (now(), format!("restore --revision {sound} --prefix shop/"));
    succeeds(c, A, &format!("{keys} --dry-run"), "keys that are gone now: 40")?;
    succeeds(c, A, &format!("{keys} --yes"), "Put 40 keys back")?;
    c.run(B, &format!("ctl get shop/7 | grep newer; ctl lease timetolive --keys {lives} | grep shop/lives"))?;
    succeeds(c, A, &format!("{keys} --yes"), "No key is missing")?;
    succeeds(c, A, &format!("{keys} --overwrite --yes"), "Put 1 keys back")?;
    c.run(B, "ctl get shop/7 | grep 'secret 7'; ctl get shop/new | grep 1; test -z \"$(ctl get shop/ends)\"")?;
    refuses(c, A, &format!("restore --revision {sound} --prefix shpo/ --yes"), "no key began with")?;
    BOTH.into_iter().try_for_each(|node| c.launched(node, since, 0))?;

    c.step(A, "ctl del --prefix shop/")?;
    succeeds(c, A, &format!("restore --to {before} --dry-run"), &format!("'{before}' is read as"))?;
    restore(c, A, &format!("--to {before}"), saved)?;
    c.run(B, "test $(ctl get --prefix shop/ --keys-only | grep -c .) = 42; ctl get shop/ends | grep 1")?;
    c.until("a span of the restored cluster", || Ok(json(c, A, "backup list")?["spans"][1]["ending"] == "order"))
}
