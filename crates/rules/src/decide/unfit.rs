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
    let is_replaceable = f.peer.etcd.serving().is_some() || holding.data == Data::Empty || (can_run && !holding.alone);
    let mend = format!("If {logs} on {here} shows a fault of that host, mend it, and nothing is lost.");
    match (is_replaceable, can_run) {
        (true, _) => Advice::retry(format!("Mend the fault that {logs} shows on {here}.")),
        (false, true) => Advice::run("podman-etcd seed").on(peer).after(format!(
            "{mend} Otherwise go on from {peer}, which loses every write that {here} took alone. A newer backup \
             would lose less: compare with `podman-etcd backup list`."
        )),
        (false, false) => Advice::run("podman-etcd restore --latest").after(format!(
            "{mend} Otherwise, unless a sound copy on the other node can be brought back, go back to a backup, which \
             loses every write since."
        )),
    }
}
