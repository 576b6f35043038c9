//! Every block of commands on the pages for a healthy pair, in each page's order.

use super::type_in;
use crate::cluster::IMAGE;
use crate::scenarios::commands::{refuses, succeeds};
use crate::scenarios::prelude::*;
use crate::scenarios::setup::{on_new_pair, set_up};
use crate::scenarios::tuning;
use crate::scenarios::upgrades::{both_run, next_image};

const APPLICATIONS: &str = include_str!("../../../../../docs/applications.md");
const ARCHIVE: &str = include_str!("../../../../../docs/archive.md");
const BACKUPS: &str = include_str!("../../../../../docs/backups.md");
const CERTIFICATES: &str = include_str!("../../../../../docs/certificates.md");
const FAILURES: &str = include_str!("../../../../../docs/failures.md");
const MONITORING: &str = include_str!("../../../../../docs/monitoring.md");
const TUNING: &str = include_str!("../../../../../docs/tuning.md");
const WITNESS: &str = include_str!("../../../../../docs/witness.md");
const UPKEEP: &str = include_str!("../../../../../docs/upkeep.md");
/// The nodes have no package manager, and the lab reboots them from outside.
const PATCH: &str = " && dnf -y upgrade && systemctl reboot";

pub fn scenarios() -> Vec<Scenario> {
    let all = [
        scenario!(
            manual_clients,
            "The pages on clients, certificates and metrics work, and a current certificate is kept"
        ),
        scenario!(
            manual_backups,
            "The page on backups works, and keys can be read from the data that a restore gave up"
        ),
        scenario!(manual_tuning, "The page on tuning works"),
        scenario!(manual_witness, "The page on the witness works"),
        scenario!(manual_upkeep, "The page on upkeep works, and both its recipes for authentication let a client in"),
    ];
    all.map(on_new_pair).into()
}

fn blocks(page: &str) -> impl Iterator<Item = &str> {
    page.split("```sh\n").skip(1).filter_map(|rest| rest.split("```").next())
}

fn follow(c: &Cluster, page: &str) -> Result<()> {
    blocks(page).try_for_each(|block| run(c, block).map(drop))
}

fn run(c: &Cluster, block: &str) -> Result<String> {
    if !block.contains("podman-etcd drill") {
        return type_in(c, A, block);
    }
    tuning::beside_drill(c, || type_in(c, A, block).map(drop)).map(|()| String::new())
}

fn manual_clients(c: &Cluster) -> Result<()> {
    set_up(c)?;
    [APPLICATIONS, CERTIFICATES, MONITORING].into_iter().try_for_each(|page| follow(c, page))?;
    let certificate = || c.run(A, "openssl x509 -in /root/patroni/client.crt -noout -subject -serial");
    let (again, first) = ("certs client patroni --out /root/patroni --yes --format json", certificate()?);
    ensure!(!first.contains("CN"), "{first}");
    succeeds(c, A, &format!("{again} --no-common-name"), r#""changed": false"#)?;
    c.step(A, "rm /root/patroni/ca.crt")?;
    succeeds(c, A, &format!("{again} --no-common-name"), "Wrote the CA bundle")?;
    ensure!(certificate()? == first, "a current certificate was replaced");
    // One of the other kind is replaced, and so is one that is near its end.
    succeeds(c, A, &format!("{again} --days 20"), "Issued")?;
    succeeds(c, A, again, "Issued")?;
    ensure!(certificate()?.contains("CN"), "the common name is missing");
    refuses(c, A, "certs client ../x --no-common-name --yes", "letters")
}

fn manual_witness(c: &Cluster) -> Result<()> {
    set_up(c)?;
    follow(c, WITNESS)
}

fn manual_backups(c: &Cluster) -> Result<()> {
    let since = now();
    set_up(c)?;
    c.step(A, "rclone config create store local; ctl put /my-app/key given-up")?;
    follow(c, ARCHIVE)?;
    for block in blocks(BACKUPS) {
        let oldest = c.run(A, "ls /var/lib/podman-etcd/backups/*.db | head -n 1")?;
        type_in(c, A, &block.replace("REMOTE:PATH", "store:/srv/site").replace("BACKUP", &oldest))?;
    }
    c.ledger().write_off_since(since);
    let copy = c.run(A, "ls -d /var/lib/etcd/member-* | tail -n 1")?;
    c.step(A, "ctl del /my-app/key")?;
    let recipe = blocks(FAILURES).next().context("no recipe for reading a copy")?;
    let read = type_in(c, A, &recipe.replace("/var/lib/etcd/member-TIME", &copy).replace("IMAGE", IMAGE))?;
    ensure!(read.contains("given-up"), "{read}");
    c.step(A, "find /srv/site -name '*.db*' | grep .")?;
    succeeds(c, A, "status --format prometheus", "podman_etcd_restores_total{resource=\"etcd\"} 1")
}

fn manual_tuning(c: &Cluster) -> Result<()> {
    set_up(c)?;
    follow(c, TUNING)
}

fn manual_upkeep(c: &Cluster) -> Result<()> {
    set_up(c)?;
    let image = next_image(c)?;
    for block in blocks(UPKEEP) {
        c.await_can_stop(A)?;
        let output = run(c, &block.replace(PATCH, "").replace("IMAGE", image))?;
        if block.contains(PATCH) {
            moves::graceful_reboot(c, A)?;
        }
        if block.contains("auth enable") {
            let_the_lab_in(c)?;
        }
        ensure!(!block.contains("/v3/auth/authenticate") || output.contains(r#""token":"#), "{output}");
    }
    both_run(c, image)?;
    let put = |key: &str| {
        let files = "--cacert my-app/ca.crt --cert my-app/client.crt --key my-app/client.key";
        c.step(A, &format!("cd /root; etcdctl --endpoints https://$HOST:2379 {files} put {key} 1"))
    };
    put("/my-app/own")?;
    ensure!(put("/service/other").is_err(), "a client writes beyond its role");
    c.step(A, "ctl auth disable").map(drop)
}

fn let_the_lab_in(c: &Cluster) -> Result<()> {
    c.step(A, "ctl user get lab || ctl user add lab --no-password; ctl user grant-role lab root").map(drop)
}
