//! Fencing does not switch on a peer that has not heard of an order.

use super::given::*;
use Attribute::{FencingAction, PeerKeptOff, StonithAction};

const ORDER: Orders = Orders([7, 0, 0, 0]);

fn settled(facts: Facts) -> [Option<String>; 3] {
    let facts = facts.announced();
    [PeerKeptOff, StonithAction, FencingAction].map(|attribute| facts.attribute(attribute).map(String::from))
}

fn values(wanted: [&str; 3]) -> [Option<String>; 3] {
    wanted.map(|value| (!value.is_empty()).then(|| value.into()))
}

fn ordered() -> Facts {
    start_complete().halted().set(Attribute::ForceNewCluster, "a")
}

fn after_order(peer: Member) -> Facts {
    let record = Record { alone: true, outranks: true, orders: ORDER, ..complete(A) };
    sole_voter(&[peer]).recorded(record).peer_is(Presence::Offline)
}

#[test]
fn the_action_is_off_before_an_order_is_recorded_and_no_other_seed_changes_it() {
    assert_eq!(settled(ordered()), values(["b", "off", ""]));
    assert_eq!(settled(start_complete().halted().peer_offers(offer(Data::Empty))), values(["", "", ""]));
}

#[test]
fn a_restore_sets_it_before_its_data_is_in_force() {
    let first = crate::effects::restoring(&start_complete(), 1).remove(0);
    assert!(
        matches!(first, crate::effects::Effect::SetAttributes(it) if it.contains(&(StonithAction, Some("off".into()))))
    );
}

#[test]
fn it_stays_off_until_the_peer_has_heard() {
    let kept = |facts: Facts| facts.set(PeerKeptOff, "b").set(StonithAction, "off");
    assert_eq!(settled(after_order(unstarted(B))), values(["b", "off", ""]));
    let returned = after_order(unstarted(B)).peer_offers(offer(Data::Log(alone(B))));
    assert_eq!(settled(kept(returned)), values(["b", "off", ""]));
    let has_recorded = after_order(unstarted(B)).peer_says(Active { orders: ORDER, ..Active::default() });
    assert_eq!([has_recorded, pair()].map(kept).map(settled), [values(["", "", ""]), values(["", "", ""])]);
}

#[test]
fn an_administrators_own_values_come_back() {
    let begun = settled(ordered().set(StonithAction, "reboot").set(FencingAction, "reboot"));
    assert_eq!(begun, values(["b stonith-action fencing-action", "off", "off"]));
    let heard = pair().set(PeerKeptOff, begun[0].as_ref().unwrap()).set(StonithAction, "off").set(FencingAction, "off");
    assert_eq!(settled(heard), values(["", "reboot", "reboot"]));
    assert_eq!(settled(ordered().set(StonithAction, "off")), values(["", "off", ""]));
    assert_eq!(settled(pair().set(StonithAction, "off")), values(["", "off", ""]));
}

#[test]
fn a_start_publishes_the_ceiling_of_its_own_data_for_the_peers_order() {
    let facts = start_complete().with(|f| f.here.stored_revision = Some(3_000_000_005)).announced();
    assert_eq!(facts.attribute(Attribute::RevisionCeiling), Some("3002000000"));
}
