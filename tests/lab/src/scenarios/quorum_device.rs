//! A pair whose third vote is corosync-qdevice, with qnetd on the annex.

use super::commands::succeeds;
use super::pcsd;
use super::prelude::*;
use super::setup::{set_up, with_real_programs};
use super::tuning;

pub fn scenarios() -> Vec<Scenario> {
    let all = [
        scenario!(qdevice_failover, "A failover and a split work, and without qnetd the pair is not REDUNDANT"),
        scenario!(qdevice_boots_alone, "The only voter boots alone and serves, and a stale node waits"),
    ];
    all.map(with_real_programs).into()
}

fn pair_with_qdevice(c: &Cluster) -> Result<()> {
    set_up(c)?;
    c.start_annex()?;
    c.on_annex(&format!("{}; systemctl start corosync-qnetd", pcsd::START))?;
    pcsd::connect(c, "annex")?;
    c.step(A, "pcs quorum device add model net host=annex algorithm=ffsplit")?;
    c.on_both(|node| {
        c.eventually("three votes", || c.run(node, "corosync-quorumtool -s | grep 'Total votes: *3'").map(drop))
    })?;
    succeeds(c, A, "doctor", "a quorum device")?;
    c.check_status()
}

fn qdevice_failover(c: &Cluster) -> Result<()> {
    pair_with_qdevice(c)?;
    moves::power_cut(c, A)?;
    c.may_fail(&BOTH);
    c.slow_devices(5.0, 0.0);
    ensure!(!tuning::split(c)?, "both nodes were switched off");
    c.check_status()?;

    // Neither node would have quorum alone.
    c.on_annex("systemctl stop corosync-qnetd")?;
    BOTH.into_iter().try_for_each(|node| c.await_advice(node, "quorum device").map(drop))?;
    c.on_annex("systemctl start corosync-qnetd").map(drop)
}

fn qdevice_boots_alone(c: &Cluster) -> Result<()> {
    pair_with_qdevice(c)?;
    c.be_patient(150.0);
    c.may_fail(&BOTH);
    c.fail_over(B)?;
    c.cut_power(&[A])?;
    let since = now();
    c.boot(B)?;
    c.await_fencing(A, since)?;
    c.await_log(B, since, "may have newer data")?;
    c.stays_down(8.0)?;
    c.never_seeded(B, since)?;

    c.cut_power(&[B])?;
    let since = now();
    c.boot(A)?;
    c.figure("boot_alone_s", c.await_write(Some(A), since)? - since);
    c.rejoin(B)
}
