//! `certs`, on a pair whose CA `setup` made.

use super::commands::{expect, refuses, succeeds};
use super::prelude::*;
use super::setup::{by_hand, carry, issue_client, kill_until_done, on_new_pair, set_up, with_clock, with_ssh_clock};

pub fn scenarios() -> Vec<Scenario> {
    let all = [
        scenario!(certs_rotated, "A renewal restarts nothing, and a rotation that is killed or paused goes on"),
        scenario!(certs_by_file, "A renewal and a whole rotation without ssh"),
        scenario!(certs_expired, "`status` leads out of expired certificates, and out of an expired CA"),
        scenario!(certs_tried_first, "A wrong clock or bundle on either node is found before anything is installed"),
    ];
    all.map(on_new_pair).into()
}

fn digest(c: &Cluster, node: Node, file: &str) -> Result<String> {
    c.run(node, &format!("cksum </etc/podman-etcd/{file}"))
}

/// Both nodes have one CA, the same, and not the one with the digest `old`.
fn has_new_ca(c: &Cluster, old: &str) -> Result<()> {
    let [a, b] = [digest(c, A, "authority/ca.pem")?, digest(c, B, "authority/ca.pem")?];
    ensure!(a == b && a != old, "the nodes' CAs are {a} and {b}, and were {old}");
    let is_tidy = "cd /etc/podman-etcd; test ! -e authority/next.pem; test $(grep -c BEGIN tls/ca.crt) = 1";
    c.on_both(|node| c.run(node, is_tidy).map(drop))
}

fn certs_rotated(c: &Cluster) -> Result<()> {
    set_up(c)?;
    c.be_patient(150.0);
    let (members, old, since) = (c.member_ids()?, digest(c, A, "authority/ca.pem")?, now());
    succeeds(c, B, "certs renew --days 20 --yes", "Renewed")?;
    BOTH.into_iter().try_for_each(|node| succeeds(c, node, "certs", "Next: podman-etcd certs renew"))?;
    succeeds(c, A, "certs renew --yes", "Renewed")?;
    let shown = c.run(B, "podman-etcd certs")?;
    ensure!(shown.matches("in 729 days").count() == 3 && !shown.contains("Next"), "{shown}");
    BOTH.into_iter().try_for_each(|node| c.launched(node, since, 0))?;
    refuses(c, A, "certs client ../x --yes", "letters")?;

    kill_until_done(c, A, "certs rotate-ca --pause", &[0.7, 1.0, 5.0], "Both CAs are trusted")?;
    c.run(A, "cp -r /root/lab /root/former")?;
    issue_client(c)?;
    let since = now();
    kill_until_done(c, B, "certs rotate-ca", &[1.0, 1.5, 2.0, 6.0], "The CA is replaced")?;
    ensure!(c.ledger().first_ack_after(since, None).is_some(), "the new client was never served");
    has_new_ca(c, &old)?;
    let read_as = |folder: &str| {
        let files = format!("--cacert /root/lab/ca.crt --cert {folder}/client.crt --key {folder}/client.key");
        c.run(A, &format!("etcdctl --command-timeout 2s {files} --endpoints https://$PEER_HOST:2379 get key"))
    };
    ensure!(read_as("/root/lab").is_ok() && read_as("/root/former").is_err(), "the old CA still counts");
    c.same_members(&members)
}

fn certs_by_file(c: &Cluster) -> Result<()> {
    set_up(c)?;
    c.be_patient(150.0);
    let (old, leaf) = (digest(c, A, "authority/ca.pem")?, digest(c, B, "tls/node.pem")?);
    by_hand(c, "certs renew", "Renewed", "certs install", 1)?;
    ensure!(digest(c, B, "tls/node.pem")? != leaf, "the peer's certificate is the old one");
    by_hand(c, "certs rotate-ca", "The CA is replaced", "certs install", 3)?;
    has_new_ca(c, &old)?;
    issue_client(c)
}

fn certs_tried_first(c: &Cluster) -> Result<()> {
    set_up(c)?;
    let files = |node| c.run(node, "cd /etc/podman-etcd; cksum tls/* authority/*");
    let before = [files(A)?, files(B)?];
    for (offset, arguments) in [
        ("+3d", "renew"),
        ("+3d", "renew --no-ssh"),
        ("-3d", "renew"),
        ("+3d", "rotate-ca"),
        // By this clock the CA has expired, and everything would be replaced in one step.
        ("+11y", "rotate-ca --no-ssh"),
        ("+3d", "client app"),
    ] {
        with_clock(c, A, offset, &format!("certs {arguments} --yes"), (1, "Next: timedatectl"))?;
    }
    with_ssh_clock(c, B, "-3d", || refuses(c, A, "certs renew --yes", "3 days behind"))?;
    with_clock(c, B, "+1h", "doctor", (1, "is 60 minutes behind"))?;
    with_clock(c, B, "-3d", "doctor", (2, "is 3 days ahead"))?;
    succeeds(c, A, "doctor", "agrees with this one")?;

    // Only B knows of this bundle, which its etcd has not loaded.
    let foreign = "cd /etc/podman-etcd/tls; cp ca.crt /root/ca.crt
                   openssl req -x509 -nodes -newkey rsa:2048 -keyout /dev/null -subj /CN=other -out ca.crt";
    c.step(B, foreign)?;
    refuses(c, A, "certs renew --yes", &format!("on {}: the new certificate", c.name(B)))?;
    c.step(B, "cp /root/ca.crt /etc/podman-etcd/tls/ca.crt")?;
    ensure!([files(A)?, files(B)?] == before, "a refused command has changed a file");

    expect(c, A, "certs renew --yes --no-ssh --timeout 1", 1, "timed out")?;
    let install = format!("certs install {} --yes", carry(c, A)?);
    with_clock(c, B, "-3d", &install, (1, "is not valid until"))?;
    ensure!(files(B)? == before[1], "a refused file was installed");
    succeeds(c, B, &install, "Installed")?;

    // The bundles on disk hold a second CA, but in maintenance mode no member loads them.
    c.maintenance(true)?;
    let second = "cd /etc/podman-etcd; cp authority/ca.pem /root/ca.pem; cp tls/ca.crt /root/ca.crt
                  openssl req -x509 -nodes -newkey rsa:2048 -keyout /root/key -subj /CN=second >authority/ca.pem
                  cat authority/ca.pem >>tls/ca.crt; cat /root/key >>authority/ca.pem";
    c.step(A, second)?;
    refuses(c, A, "certs renew --yes", "has not loaded the CA")?;
    refuses(c, A, "certs client app --yes", "has not loaded the CA")?;
    c.step(A, "cd /etc/podman-etcd; cp /root/ca.pem authority/ca.pem; cp /root/ca.crt tls/ca.crt")?;
    c.maintenance(false)?;
    with_clock(c, A, "+1h", "certs renew --yes", (0, "Renewed"))
}

/// Signs a file's certificate again with the pair's CA, so that it has expired. OpenSSL 3.0 does that only by way of a request.
pub fn expire(c: &Cluster, node: Node, file: &str) -> Result<()> {
    let script = format!(
        "cd /etc/podman-etcd; signer='-CA authority/ca.pem'
         [ {file} != authority/ca.pem ] || signer='-key authority/ca.pem'
         openssl x509 -in {file} -x509toreq -key {file} -copy_extensions copy |
           LD_PRELOAD=$(echo /usr/lib/*/faketime/libfaketime.so.1) FAKETIME=-1d \
           openssl x509 -req -copy_extensions copy $signer -days 0 >new
         openssl pkey -in {file} >>new; chmod 600 new; mv new {file}"
    );
    c.step(node, &script).map(drop)
}

fn certs_expired(c: &Cluster) -> Result<()> {
    set_up(c)?;
    c.be_patient(150.0);
    c.may_fail(&BOTH);
    let (members, since) = (c.member_ids()?, now());
    c.on_both(|node| expire(c, node, "tls/node.pem"))?;
    expect(c, A, "certs", 1, "expired")?;
    c.disable()?;
    c.enable()?;
    c.await_refusal(A)?;
    c.follow(A, &c.await_advice(A, "expired")?)?;
    c.heal()?;

    expire(c, A, "authority/ca.pem")?;
    let expired = std::fs::read(c.machine(A).path("/etc/podman-etcd/authority/ca.pem"))?;
    c.on_both(|node| {
        c.machine(node).write("/etc/podman-etcd/authority/ca.pem", &expired, 0o600)?;
        c.run(node, "cd /etc/podman-etcd; openssl x509 -in authority/ca.pem >tls/ca.crt").map(drop)
    })?;
    let old = digest(c, A, "authority/ca.pem")?;
    refuses(c, B, "certs renew --yes", "Next: podman-etcd certs rotate-ca")?;
    c.follow(B, &c.await_advice(B, "expired")?)?;
    has_new_ca(c, &old)?;
    issue_client(c)?;
    BOTH.into_iter().try_for_each(|node| c.never_seeded(node, since))?;
    c.same_members(&members)
}
