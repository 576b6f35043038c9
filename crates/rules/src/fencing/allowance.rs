//! The time that the fence devices are allowed for switching a node off.

use std::time::Duration;

/// A device that no drill has timed is taken to need this. OpenShift allows its devices as much.
const UNTIMED_DEVICE_MS: u64 = 9000;
/// A Redfish device takes the request and acts on it later, so one quick drill says little of the next fencing.
const VARYING: &str = "fence_redfish";

/// What is known of the devices that fence one node.
pub struct Timing<'a> {
    pub node: &'a str,
    pub agents: Vec<&'a str>,
    /// How many are asked one after the other.
    pub in_turn: u64,
    /// The time that a drill has measured for all of those together.
    pub drilled_ms: Option<u64>,
}

/// The longest that either node is taken to need to be switched off.
pub struct Allowance {
    pub time: Duration,
    pub why: String,
    /// A node whose drill would shorten it.
    pub untimed: Option<String>,
}

impl Allowance {
    /// `given_ms` is the user's word on one device.
    pub fn of(given_ms: Option<u64>, [one, other]: &[Timing; 2]) -> Allowance {
        let drilled = [one, other].into_iter().filter_map(|it| Some((it.drilled_ms?, it.node))).max();
        let untimed = [other, one].into_iter().find(|it| it.drilled_ms.is_none()).map(|it| it.node.to_owned());
        let seconds = |millis: u64| millis as f32 / 1000.0;
        let in_turn = one.in_turn.max(other.in_turn).max(1);
        let each = if in_turn > 1 { format!(" for each of {in_turn} devices") } else { String::new() };
        let (usual, varies) = (UNTIMED_DEVICE_MS * in_turn, [one, other].iter().any(|it| it.agents.contains(&VARYING)));
        let (time, why, untimed) = match (given_ms.map(|given| given.saturating_mul(in_turn)), drilled) {
            (Some(given), _) if drilled.is_none_or(|(time, _)| time <= given) => (
                given,
                format!("switches off within {:.1} s{each}, as --fence-time says", seconds(given / in_turn)),
                None,
            ),
            (None, Some((time, node))) if varies && time < usual => {
                let (drill, allowed) = (seconds(time), seconds(usual));
                let why = format!("switched {node} off within {drill:.1} s in a drill, and is allowed {allowed:.0} s");
                (usual, format!("{why}, as its time varies"), None)
            }
            (_, Some((time, node))) if untimed.is_none() || given_ms.is_some() || one.agents == other.agents => {
                let rest =
                    untimed.map(|it| format!("; the device for {it} is assumed to be as quick")).unwrap_or_default();
                (time, format!("switched {node} off within {:.1} s in a drill{rest}", seconds(time)), None)
            }
            _ => {
                let time = drilled.map_or(0, |(time, _)| time).max(usual);
                (
                    time,
                    format!("has not been timed, and is allowed {:.0} s to switch off", seconds(time)),
                    untimed.filter(|_| !varies),
                )
            }
        };
        Allowance { time: Duration::from_millis(time), why, untimed }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn allowed(agents: &[&str], given: Option<u64>, drilled_ms: Option<u64>) -> u64 {
        let one = Timing { node: "a", agents: vec!["bmc"], in_turn: 1, drilled_ms };
        let other = Timing { node: "b", agents: agents.to_vec(), in_turn: agents.len() as u64, drilled_ms: None };
        Allowance::of(given, &[one, other]).time.as_secs()
    }

    #[test]
    fn the_longest_known_time_counts_and_a_drill_speaks_only_for_a_device_of_its_kind() {
        assert_eq!([allowed(&["bmc"], None, None), allowed(&["bmc"], None, Some(2000))], [9, 2]);
        assert_eq!(allowed(&["pdu"], None, Some(2000)), 9);
        assert_eq!([15_000, 1000].map(|given| allowed(&["pdu"], Some(given), Some(2000))), [15, 2]);
    }

    #[test]
    fn a_drill_can_only_lengthen_the_time_of_a_redfish_device() {
        assert_eq!([2000, 11_000].map(|drill| allowed(&[VARYING], None, Some(drill))), [9, 11]);
        assert_eq!(allowed(&[VARYING], Some(3000), Some(2000)), 3);
    }

    #[test]
    fn the_devices_of_one_level_take_their_time_in_turn() {
        assert_eq!([None, Some(2000)].map(|given| allowed(&["pdu", "pdu"], given, None)), [18, 4]);
    }
}
