//! Debian's fence agents against simulated BMCs. The Redfish one takes 1 to 11 s at random for each change.

use super::commands::succeeds;
use super::prelude::*;
use super::setup::{set_up, with_real_programs};
use super::tuning::{self, delays, drilled_ms, parameter};
use crate::cluster::Bmc;

pub fn scenarios() -> Vec<Scenario> {
    let all = [
        scenario!(redfish_failover, "The survivor serves only once its peer is off, and `history` has that moment"),
        scenario!(redfish_splits, "After a drill and tune, none of 20 splits switches both nodes off"),
        scenario!(redfish_wrong_password, "`status` names the device, and nobody goes on until it is mended"),
        scenario!(redfish_dead_bmc, "Nobody goes on until the BMC is back, unless a second level has another device"),
        scenario!(ipmi_failover, "A failover, and a drill that leaves the agent's own delay out"),
    ];
    all.map(with_real_programs).into()
}

fn pair_with(c: &Cluster, bmc: Bmc) -> Result<()> {
    set_up(c)?;
    c.fence_by(bmc)?;
    c.check_status()?;
    succeeds(c, A, "doctor", "has answered")
}

fn redfish_failover(c: &Cluster) -> Result<()> {
    pair_with(c, Bmc::Redfish)?;
    moves::power_cut(c, A)?;
    let since = now();
    c.may_be_fenced(B);
    c.machine(B).unplug();
    let off = c.await_fencing(B, since)?;
    c.heal()?;
    let times = tuning::last_timeline(c, A)?;
    ensure!(times.len() == 5 && times.is_sorted() && times[3] > off, "off at {off}, and history has {times:?}");
    Ok(())
}

fn redfish_splits(c: &Cluster) -> Result<()> {
    pair_with(c, Bmc::Redfish)?;
    c.step(A, "pcs stonith update fence-B delay=15; crm_resource --wait")?;
    tuning::drill_and_tune(c, "--profile fast")?;
    let millis = drilled_ms(c)?.context("the drill has left no time")?;
    ensure!((500..14_000).contains(&millis), "a device of up to 11 s was timed at {millis} ms");
    ensure!(parameter(c, "fence-B", "delay")?.is_empty(), "the agent's own delay stands");
    c.note(format!("the drill took {millis} ms, and the delays are {:?}", delays(c)?));
    for round in 1..=20 {
        ensure!(!tuning::split(c)?, "split {round} has switched both nodes off");
    }
    Ok(())
}

/// B loses power beside a device that does not work. Nobody goes on until `mend` has run.
fn waits_for_device(c: &Cluster, mend: impl FnOnce() -> Result<()>) -> Result<()> {
    let since = now();
    c.cut_power(&[B])?;
    c.eventually("a fencing to fail", || c.run(A, "stonith_admin --history $PEER --verbose | grep -i failed"))?;
    c.await_advice(A, "not yet fenced")?;
    c.stays_down(5.0)?;
    c.never_seeded(A, since)?;
    mend()?;
    c.await_alone(A)?;
    c.rejoin(B)
}

fn redfish_wrong_password(c: &Cluster) -> Result<()> {
    pair_with(c, Bmc::Redfish)?;
    c.step(A, "pcs stonith update fence-B password=wrong-horse")?;
    c.await_advice(A, "fence-B")?;
    ensure!(!c.run(A, "podman-etcd status || true; podman-etcd doctor || true")?.contains("wrong-horse"), "it leaks");
    waits_for_device(c, || c.step(A, "pcs stonith update fence-B password=secret").map(drop))
}

fn redfish_dead_bmc(c: &Cluster) -> Result<()> {
    pair_with(c, Bmc::Redfish)?;
    c.stop_bmc(Bmc::Redfish, B)?;
    c.await_advice(A, "fence-B")?;
    waits_for_device(c, || c.start_bmc(Bmc::Redfish, B))?;
    c.check_status()?;

    c.add_device("second-B", Bmc::Ipmi, B, "")?;
    c.step(A, "pcs stonith level add 1 $PEER fence-B; pcs stonith level add 2 $PEER second-B")?;
    c.stop_bmc(Bmc::Redfish, B)?;
    c.fail_over(B)?;
    // Pacemaker retries the dead device without a pause, and saves a file each time.
    c.run(A, "test $(crm_attribute --quiet --name pe-error-series-max) = 4000")?;
    c.start_bmc(Bmc::Redfish, B)?;
    c.rejoin(B)
}

fn ipmi_failover(c: &Cluster) -> Result<()> {
    pair_with(c, Bmc::Ipmi)?;
    moves::power_cut(c, B)?;
    c.step(A, "pcs stonith update fence-B delay=6; crm_resource --wait")?;
    tuning::drill(c)?;
    let millis = drilled_ms(c)?.context("the drill has left no time")?;
    c.figure("drill_s", f64::from(millis) / 1000.0);
    ensure!(millis < 6000, "the drill's {millis} ms include the agent's delay");
    Ok(())
}
