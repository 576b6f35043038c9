//! When a pair may be set up, and what is left once its resource exists.

pub mod steps;
pub mod undo;

use super::{Refusal, init, must_be_plain, refuse};
use crate::health::Pair;
use crate::state::advice::{Advice, Problem};

/// What is known before there is a resource.
#[derive(Default)]
pub struct Ground {
    pub is_openshift: bool,

    /// The cluster's nodes, and whether each is online.
    pub nodes: Vec<(String, bool)>,
    /// In fencing or quorum.
    pub fault: Option<Problem>,
}

pub fn check(ground: &Ground) -> Result<(), Refusal> {
    must_be_plain(!ground.is_openshift, "the set-up")?;

    if ground.nodes.len() != 2 {
        let why =
            format!("the cluster has {} nodes, and setup takes two; set any other up by hand", ground.nodes.len());
        return refuse(why, None);
    }
    if let Some((name, _)) = ground.nodes.iter().find(|(_, is_online)| !is_online) {
        return refuse(format!("{name} is not in Pacemaker's cluster"), Advice::run("pcs cluster start").on(name));
    }
    ground.fault.clone().map_or(Ok(()), |fault| refuse(fault.why, fault.cure))
}

/// Whether the first cluster has yet to be made. A refusal may pass, as the peer has yet to be probed.
pub fn lacks_cluster(pair: &Pair) -> Result<bool, Refusal> {
    if init::has_cluster(pair) {
        return Ok(false);
    }
    init::check(pair, "", false).map(|_| true)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::health::testing::*;
    use crate::ops::refusal;
    use crate::state::data::Data;

    #[test]
    fn takes_two_nodes_that_are_online_and_fenced_and_have_no_etcd() {
        let ground = || Ground { nodes: vec![("a".into(), true), ("b".into(), true)], ..Ground::default() };
        assert!(check(&ground()).is_ok());
        let fault = Some(Advice::run("fix").cures("fencing is off"));
        for (ground, words) in [
            (Ground { is_openshift: true, ..ground() }, "OpenShift"),
            (Ground { nodes: vec![("a".into(), true), ("b".into(), false)], ..ground() }, "b is not in"),
            (Ground { nodes: Vec::new(), ..ground() }, "takes two"),
            (Ground { fault, ..ground() }, "fencing is off -> fix"),
        ] {
            assert!(refusal(check(&ground)).contains(words), "{words}");
        }
    }

    #[test]
    fn a_setup_that_goes_on_never_makes_a_second_cluster() {
        assert!(lacks_cluster(&stopped(Data::Empty, Some(Data::Empty))).unwrap());
        assert!(!lacks_cluster(&stopped(Data::Empty, Some(log(2, &[2])))).unwrap());
        assert!(lacks_cluster(&stopped(Data::Empty, None)).is_err());
    }

    #[test]
    fn a_first_start_that_wrote_no_entry_is_tried_again() {
        let Data::Log(begun) = log(1, &[]) else { unreachable!() };
        let begun = Data::Log(crate::state::log::Log { last_index: 0, commit: 0, ..begun });
        assert!(lacks_cluster(&stopped(begun, Some(Data::Empty))).unwrap());
    }
}
