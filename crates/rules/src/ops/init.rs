//! When the first, empty cluster may be made.

pub mod handshake;

use super::{Plan, Refusal, describe, refuse};
use crate::health::{Pair, Side};
use crate::state::advice::Advice;
use crate::state::data::Data;
use crate::state::etcd::Etcd;
use crate::state::facts::StartProblem;

pub fn check(pair: &Pair, folder: &str, folder_is_missing: bool) -> Result<Plan, Refusal> {
    if !pair.plain {
        return refuse("OpenShift makes its own cluster; init is for a resource with ca_file set", None);
    }
    must_be_new(pair, folder_is_missing, &pair.resource)?;
    if let Some(StartProblem::Certificate(it) | StartProblem::Broken(it) | StartProblem::Host(it)) =
        pair.facts.here.start_problem.as_ref().filter(|_| !folder_is_missing)
    {
        return refuse(&it.why, it.cure.clone());
    }
    Ok(vec![("Makes", format!("an empty cluster in {folder}, with {} as its only member", pair.here.name))])
}

fn must_be_new(pair: &Pair, folder_is_missing: bool, resource: &str) -> Result<(), Refusal> {
    let status = Advice::status;
    if let Some(side) = pair.sides().find(|side| side.etcd.status().is_some() || side.etcd == Etcd::Waiting) {
        return refuse(format!("etcd on {} {}", side.name(), side.etcd), status());
    }
    if !folder_is_missing && !pair.here.data().is_some_and(Data::is_blank) {
        return refuse(describe(&pair.here), status());
    }
    let needs_presence = |side: &Side| match &side.place.problem {
        Some(absence) if !side.place.is_present() => {
            refuse(format!("a node may have data: {}", absence.why), absence.cure.clone())
        }
        _ => Ok(()),
    };
    pair.sides().try_for_each(needs_presence)?;
    let Some(peer) = &pair.peer else { return Ok(()) };
    let (name, ask_again) = (peer.name(), Advice::run(format!("pcs resource refresh {resource}")));
    match peer.data() {
        Some(Data::Empty) => Ok(()),
        Some(Data::Log(_) | Data::Damaged(_) | Data::InUse) => refuse(describe(peer), status()),
        Some(Data::Unknown(why)) => refuse(
            format!("{name} may have data: {why}"),
            ask_again.after(format!("Create the data directory on {name}.")),
        ),
        None if pair.facts.peer_active().is_some() => refuse(format!("{name} is starting etcd"), status()),
        None => refuse(format!("{name} has not said whether it has data"), ask_again),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::health::testing::*;
    use crate::ops::refusal;

    fn refused(pair: &Pair) -> String {
        refusal(must_be_new(pair, false, "etcd"))
    }

    #[test]
    fn refuses_where_either_node_has_data() {
        assert!(must_be_new(&stopped(Data::Empty, Some(Data::Empty)), false, "etcd").is_ok());
        assert!(refused(&healthy()).contains("etcd on a serves"));
        assert!(refused(&stopped(log(1, &[1]), Some(Data::Empty))).contains("a is the only voter"));
        assert!(refused(&stopped(Data::Empty, Some(Data::Damaged("crc".into())))).contains("b is damaged"));
    }

    #[test]
    fn a_peer_that_is_not_heard_may_have_data() {
        assert!(refused(&stopped(Data::Empty, None)).ends_with("-> pcs cluster start"));
        let mut pair = stopped(Data::Empty, Some(Data::Unknown("no such folder".into())));
        assert_eq!(refused(&pair), "b may have data: no such folder -> pcs resource refresh etcd");
        peer(&mut pair).holding = None;
        assert!(refused(&pair).contains("b has not said"));
    }
}
