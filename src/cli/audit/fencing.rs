//! Fencing, on which every promise rests.

use super::devices::DeviceHealth;
use super::finding::{Finding, Level, command, found};
use super::outage::Outage;
use super::quorum::Corosync;
use super::resource::milliseconds;
use crate::sys::corosync::Timeouts;
use crate::sys::pacemaker::cib::Cib;
use crate::sys::pacemaker::resource_of;
use crate::sys::pacemaker::settings::rank;
use crate::sys::pacemaker::status::Status;
use crate::sys::pacemaker::tuning::OFF_MS;

/// A node that its peer could not fence, and so could not go on without.
struct Unfenceable {
    why: String,
    fix: String,
}

pub(super) fn audit(cib: &Cib, status: &Status, corosync: Option<&Corosync>, pair: &[&str]) -> Vec<Finding> {
    let is_on = status.fencing_is_on();
    let switch = found("fencing", if is_on { "on" } else { "off" });
    let turn_on = format!("pcs property set {}=true", status.fencing_option());
    let mut findings = vec![switch.unless(is_on, Level::Error, "on", turn_on)];
    let mut devices = Vec::new();
    for (node, peer) in targets(pair) {
        findings.push(match device_for(cib, corosync, node, peer) {
            Ok(Some(id)) => {
                devices.push(Device { cib, id, node });
                found("fence-device", format!("{id} for {node}"))
            }
            Ok(None) => found("fence-device", format!("a watchdog for {node}")),
            Err(Unfenceable { why, fix }) => {
                found("fence-device", why).but(Level::Error, "a device with which each node can fence the other", fix)
            }
        });
    }
    findings.extend(devices.try_into().ok().map(|devices| delays(cib, status, devices)));
    findings.extend(health(cib, status, pair).iter().map(DeviceHealth::finding));
    findings
}

fn usable<'a>(cib: &'a Cib, pair: &[&'a str]) -> impl Iterator<Item = (Device<'a>, &'a str)> {
    targets(pair)
        .filter_map(|(node, peer)| Some((Device { cib, id: device_for(cib, None, node, peer).ok()??, node }, peer)))
}

pub fn health(cib: &Cib, status: &Status, pair: &[&str]) -> Vec<DeviceHealth> {
    usable(cib, pair).map(|(it, _)| DeviceHealth::of(cib, status, it.id, it.node, jiff::Timestamp::now())).collect()
}

fn priority_delay_ms(status: &Status) -> u64 {
    status.option("priority-fencing-delay-ms").and_then(|millis| millis.parse().ok()).unwrap_or(0)
}

/// With the longest that the fencing of each node can be held back.
pub fn outages(cib: &Cib, status: &Status, pair: &[&str], timeouts: Timeouts) -> Vec<Outage> {
    let outage = |(device, peer): (Device, &str)| {
        let is_spared = priority(cib, status, device.node) > priority(cib, status, peer);
        let (delay_ms, priority_ms) = (device.longest_delay_ms(), is_spared.then(|| priority_delay_ms(status)));
        let pause_ms = cib.property("transition-delay").and_then(milliseconds).unwrap_or(0).min(3_600_000);
        let device_ms = cib.meta(device.id, OFF_MS).and_then(|text| text.parse().ok()).filter(|it| *it < 3_600_000);
        Outage { node: device.node.into(), timeouts, pause_ms, delay_ms, priority_ms, device_ms }
    };
    usable(cib, pair).map(outage).collect()
}

/// Whether the node with more priority wins, whichever has the longer delay of its own.
pub fn priority_outweighs_delays(cib: &Cib, status: &Status, pair: &[&str]) -> bool {
    let delays = Vec::from_iter(usable(cib, pair).map(|(device, _)| device.longest_delay_ms()));
    matches!(delays[..], [one, other] if priority_delay_ms(status) >= one.abs_diff(other).saturating_mul(2).max(1))
}

/// Every device that can fence the node.
pub fn devices_of<'a>(cib: &'a Cib, node: &str) -> Vec<&'a str> {
    let is_device = |it| cib.agent(it, "class") == Some("stonith") && cib.agent(it, "type") != Some("fence_watchdog");
    let devices = cib.0.all("primitive").into_iter().filter(|it| is_device(it)).filter_map(|it| it.get("id"));
    devices.filter(|id| Device { cib, id, node }.covers()).collect()
}

/// Those that Pacemaker may ask first: the one that its levels begin with, or else any.
pub fn first_devices_of<'a>(cib: &'a Cib, node: &str) -> Vec<&'a str> {
    let levels = cib.0.all("fencing-level").into_iter().filter(|level| level.has("target", node));
    let first = levels.min_by_key(|level| level.get("index").map(rank)).and_then(|level| level.get("devices"));
    first.map_or_else(|| devices_of(cib, node), |list| list.split(',').take(1).collect())
}

pub fn agent_of<'a>(cib: &'a Cib, device: &str) -> &'a str {
    cib.lineage(device).first().and_then(|primitive| cib.agent(primitive, "type")).unwrap_or_default()
}

/// Each node, with the one that would fence it.
fn targets<'a>(pair: &[&'a str]) -> impl Iterator<Item = (&'a str, &'a str)> {
    let both = if let [one, other] = *pair { vec![(one, other), (other, one)] } else { Vec::new() };
    both.into_iter()
}

/// The device's ID, or `None` where a watchdog is enough.
fn device_for<'a>(
    cib: &'a Cib,
    corosync: Option<&Corosync>,
    node: &str,
    peer: &str,
) -> Result<Option<&'a str>, Unfenceable> {
    let mut obstacle = None;
    for id in first_devices_of(cib, node).into_iter().chain(devices_of(cib, node)) {
        let (why, fix) = if cib.meta(id, "target-role").is_some_and(|role| role.eq_ignore_ascii_case("stopped")) {
            ("disabled".into(), command(["pcs", "stonith", "enable", id]))
        } else if let Some(ban) = cib.ban(id, peer) {
            (format!("banned from {peer}"), command(["pcs", "constraint", "delete", ban]))
        } else {
            return Ok(Some(id));
        };
        obstacle = Some(Unfenceable { why: format!("{id}, the fence device for {node}, is {why}"), fix });
    }
    let watchdog = ["stonith-watchdog-timeout", "fencing-watchdog-timeout"].iter().find_map(|name| cib.property(name));
    let has_watchdog = watchdog.is_some_and(|timeout| milliseconds(timeout) != Some(0));
    // A watchdog resets the side that loses quorum, and with two votes neither does.
    if has_watchdog && corosync.is_some_and(Corosync::has_third_vote) {
        return Ok(None);
    }
    let why = match has_watchdog {
        true => format!("{node} has only a watchdog, which cannot settle a split without a third vote"),
        false => format!("{node} has no fence device"),
    };
    let (id, list) = (format!("fence-{node}"), format!("pcmk_host_list={node}"));
    Err(obstacle
        .unwrap_or(Unfenceable { why, fix: command(["pcs", "stonith", "create", &id, "AGENT", &list, "OPTIONS"]) }))
}

#[derive(Clone, Copy)]
struct Device<'a> {
    cib: &'a Cib,
    id: &'a str,
    /// The node to be fenced.
    node: &'a str,
}

impl Device<'_> {
    fn parameter(&self, name: &str) -> Option<String> {
        self.cib.parameters(self.id, None).remove(name)
    }

    /// A device that lists no hosts is asked by Pacemaker, and may fence any.
    fn covers(&self) -> bool {
        let lists: Vec<_> =
            ["pcmk_host_list", "pcmk_host_map"].iter().filter_map(|name| self.parameter(name)).collect();
        let entries = lists.iter().flat_map(|list| list.split([' ', '\t', ',', ';']));
        let mut hosts = entries.filter_map(|entry| entry.split([':', '=']).next());
        let is_static = self.parameter("pcmk_host_check").map_or(!lists.is_empty(), |check| check == "static-list");
        !is_static || hosts.any(|host| host.eq_ignore_ascii_case(self.node))
    }

    fn seconds(&self, name: &str) -> u64 {
        self.parameter(name).as_deref().and_then(milliseconds).unwrap_or(0) / 1000
    }

    /// Pacemaker takes the first entry of a map that `matches`.
    fn base_delay(&self, matches: Matching) -> u64 {
        let (map, node) = (self.parameter("pcmk_delay_base").unwrap_or_default(), self.node.to_ascii_lowercase());
        let mut entries = map.split([' ', '\t', ';']).filter_map(|entry| entry.split_once(':'));
        let entry = entries.find(|(name, _)| matches(&node, &name.to_ascii_lowercase()));
        milliseconds(entry.map_or(&map, |(_, delay)| delay)).unwrap_or(0) / 1000
    }

    fn longest_delay_ms(&self) -> u64 {
        let base = MATCHINGS.iter().map(|it| self.base_delay(*it)).max().unwrap_or(0);
        let seconds = Some(self.seconds("pcmk_delay_max")).filter(|most| *most > 0).unwrap_or(base);
        seconds.saturating_add(self.seconds("delay")).saturating_mul(1000)
    }

    fn fixed_delay(&self, matches: Matching) -> u64 {
        self.base_delay(matches).saturating_add(self.seconds("delay"))
    }
}

type Matching = fn(&str, &str) -> bool;
/// Before 3.0.2, Pacemaker gives `n10` the delay of an earlier entry for `n1`. A map must work either way.
const MATCHINGS: [Matching; 2] = [|node, name| node.starts_with(name), |node, name| node == name];

/// In a split each node fences the other, and with equal delays both can succeed.
fn delays(cib: &Cib, status: &Status, mut devices: [Device; 2]) -> Finding {
    let by_priority = status.option("priority-fencing-delay-ms").is_some_and(|delay| delay != "0");
    if by_priority && priority(cib, status, devices[0].node) != priority(cib, status, devices[1].node) {
        return found("fence-delay", "by priority");
    }
    if devices.iter().any(|device| MATCHINGS.iter().all(|it| device.seconds("pcmk_delay_max") > device.base_delay(*it)))
    {
        return found("fence-delay", "random");
    }
    let tie = MATCHINGS.into_iter().find(|it| devices[0].fixed_delay(*it) == devices[1].fixed_delay(*it));
    let shown =
        devices.map(|device| format!("{} s for {}", device.fixed_delay(tie.unwrap_or(MATCHINGS[0])), device.node));
    let idle = if by_priority { "; priority-fencing-delay has no effect between equal priorities" } else { "" };
    // The longer name goes first, where the shorter cannot be taken for it.
    devices.sort_by_key(|device| std::cmp::Reverse(device.node.len()));
    let [first, second] = devices;
    let longer = MATCHINGS.iter().map(|it| second.fixed_delay(*it)).max().unwrap_or(0).saturating_add(10);
    let map = format!("pcmk_delay_base={}:{longer}s;{}:0s", first.node, second.node);
    // Pacemaker cuts the base down to a maximum.
    let uncapped = first.parameter("pcmk_delay_max").map(|_| "pcmk_delay_max=");
    found("fence-delay", shown.join(", ") + idle).unless(
        tie.is_none(),
        Level::Warning,
        "different delays, so that a split does not switch both nodes off",
        command(["pcs", "stonith", "update", first.id, &map].into_iter().chain(uncapped)),
    )
}

/// The sum over the resources that run on the node, in which a promoted one counts one more.
fn priority(cib: &Cib, status: &Status, node: &str) -> i64 {
    let all = status.0.at("resources").into_iter().flat_map(|section| section.all("resource"));
    let here = all.filter(|it| !it.has("failed", "true") && it.at("node").iter().any(|on| on.has("name", node)));
    let priorities = here.filter_map(|it| {
        let priority = rank(cib.meta(resource_of(it.get("id")?), "priority")?);
        (priority != 0).then(|| priority.saturating_add(it.has("role", "Promoted").into()))
    });
    priorities.fold(0, i64::saturating_add)
}

#[cfg(test)]
mod tests {
    use super::super::finding::fixes;
    use super::*;

    const CREATE: &str = "pcs stonith create fence-n1 AGENT 'pcmk_host_list=n1' OPTIONS";
    const STAGGER: &str = "pcs stonith update f 'pcmk_delay_base=n10:10s;n1:0s'";

    fn pairs(text: &str) -> String {
        let pairs = text.split_whitespace().filter_map(|pair| pair.split_once('='));
        pairs.map(|(name, value)| format!("<nvpair name='{name}' value='{value}'/>")).collect()
    }

    /// `settings` serve as each device's parameters and as its meta attributes.
    fn cib(properties: &str, devices: &[&str], more: &str) -> Cib {
        let device = |(id, settings): (&str, &&str)| {
            let sets =
                ["instance_attributes", "meta_attributes"].map(|set| format!("<{set}>{}</{set}>", pairs(settings)));
            let monitor = "<operations><op name='monitor' interval='60s'/></operations>";
            format!("<primitive id='{id}' class='stonith'>{}{monitor}</primitive>", sets.concat())
        };
        let (properties, devices) =
            (pairs(properties), ["f", "g"].into_iter().zip(devices).map(device).collect::<String>());
        Cib::parse(&format!(
            "<cib><configuration><crm_config><cluster_property_set>{properties}</cluster_property_set></crm_config>
             <nodes><node uname='third'/></nodes><resources>{devices}</resources>{more}</configuration></cib>"
        ))
        .unwrap()
    }

    fn asked(cib: &Cib, options: &str, corosync: &str) -> Vec<String> {
        let status = Status::parse(&format!(
            "<pacemaker-result><summary><cluster_options {options}/></summary><nodes><node/></nodes>
             <resources><resource id='f'><node name='n1'/></resource></resources></pacemaker-result>"
        ));
        fixes(audit(cib, &status.unwrap(), Some(&Corosync(corosync.into())), &["n1", "n10"]))
    }

    fn asked_of(devices: &[&str]) -> Vec<String> {
        asked(&cib("", devices, ""), "stonith-enabled='true'", "")
    }

    #[test]
    fn fencing_is_as_pacemaker_says_and_each_node_needs_a_device_of_its_own_name() {
        let cib = cib("fencing-enabled=true", &["pcmk_host_map=n10:1,2"], "");
        assert_eq!(asked(&cib, "stonith-enabled='false'", ""), ["pcs property set stonith-enabled=true", CREATE]);
    }

    #[test]
    fn a_device_that_the_peer_cannot_use_is_put_right_and_not_created_again() {
        assert_eq!(
            asked_of(&["pcmk_host_list=n1 target-role=Stopped", "pcmk_host_list=n10"]),
            ["pcs stonith enable f"]
        );
        let fix = |node| {
            let ban =
                format!("<constraints><rsc_location id='b' rsc='f' node='{node}' score='-INFINITY'/></constraints>");
            let cib = cib("", &["pcmk_host_list=n1", "pcmk_host_list=n10"], &ban);
            targets(&["n1", "n10"]).find_map(|(node, peer)| Some(device_for(&cib, None, node, peer).err()?.fix))
        };
        assert_eq!(["n1", "n10"].map(fix), [None, Some("pcs constraint delete b".into())]);
    }

    #[test]
    fn a_watchdog_is_enough_only_with_a_third_vote() {
        let cib = cib("stonith-watchdog-timeout=10", &["pcmk_host_list=n10"], "");
        assert_eq!(asked(&cib, "stonith-enabled='true'", "quorum {\ntwo_node: 1\n}"), [CREATE]);
        assert!(asked(&cib, "stonith-enabled='true'", "quorum {\ndevice {\nmodel: net\n}\n}").is_empty());
    }

    #[test]
    fn delays_must_differ_in_any_of_their_forms() {
        assert_eq!(asked_of(&["pcmk_delay_base=1"]), ["pcs stonith update f 'pcmk_delay_base=n10:11s;n1:0s'"]);
        assert!(asked_of(&["pcmk_delay_base=N10:11s;n1:0s"]).is_empty());
        assert!(asked_of(&["pcmk_host_list=n1 delay=5", "pcmk_host_list=n10"]).is_empty());
        assert!(asked_of(&["pcmk_delay_max=15s"]).is_empty());
        assert!(asked_of(&["pcmk_delay_max=5 pcmk_delay_base=5"])[0].ends_with(" 'pcmk_delay_max='"));
    }

    #[test]
    fn a_name_in_a_delay_map_must_not_be_taken_for_a_longer_one() {
        assert_eq!(asked_of(&["pcmk_delay_base=n1:0s;n10:9s"]), [STAGGER]);
    }

    #[test]
    fn a_delay_by_priority_needs_a_node_with_more_of_it() {
        let asked =
            |device| asked(&cib("", &[device], ""), "stonith-enabled='true' priority-fencing-delay-ms='9000'", "");
        assert_eq!(asked(""), [STAGGER]);
        assert!(asked("priority=1").is_empty());
    }
}
