//! The way out for a node on which etcd keeps ending.

use crate::state::advice::{Advice, word};
use crate::state::data::Data;
use crate::state::facts::Facts;

pub fn way_out(f: &Facts) -> Advice {
    let (here, peer, logs) = (&f.here.name, &f.peer.name, format!("`podman logs {}`", word(&f.here.container)));
    let offer = f.peer_offer();
    let has_data = offer.map_or(f.peer_active().is_some(), |it| it.holding.data.log().is_some());
    let can_run = has_data && offer.is_none_or(|it| it.fit);
    let holding = f.here.holding();
    let has_gone_on = f.peer.etcd.serving().is_some() || f.peer_active().is_some_and(|active| active.alone);
    let is_replaceable = has_gone_on || holding.data == Data::Empty || (can_run && !holding.alone);
    let mend = format!("If {logs} on {here} shows a fault of that host, mend it, and nothing is lost.");
    let retry = || Advice::retry(format!("Mend the fault that {logs} shows on {here}."));
    let is_unseen = offer.is_none() && !f.here.single;
    match (is_replaceable, can_run) {
        (true, _) => retry(),
        (false, false) if is_unseen && f.peer_is_online() => retry(),
        (false, false) if is_unseen => Advice::run("pcs cluster start").on(peer).after(format!(
            "{mend} Otherwise power {peer} on, as it may have a sound copy. Only if it cannot come back, use \
             `podman-etcd restore --latest`, which loses every write since that backup."
        )),
        (false, true) if f.is_ordered() => super::launch::withdraw_order(here)
            .after(format!("{mend} Otherwise take back the order on {here}, so that {peer} can be given one:")),
        (false, true) => Advice::run("podman-etcd seed").on(peer).after(format!(
            "{mend} Otherwise go on from {peer}, which loses every write that {here} took alone. A newer backup \
             would lose less: compare with `podman-etcd backup list`."
        )),
        (false, false) => Advice::run("podman-etcd restore --latest")
            .after(format!("{mend} Otherwise go back to a backup, which loses every write since.")),
    }
}
