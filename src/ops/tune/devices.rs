//! Asks the fence agents which devices can have their reboot split.

use rules::ops::tune::cluster::Cluster;
use rules::ops::tune::devices::splittable;
use rules::ops::tune::record::Tuning;

use crate::deadline::Deadline;
use crate::error::Error;
use crate::pair::audit::Device;
use crate::sys::pacemaker::fencing;

pub fn to_split<'a>(cluster: &Cluster<'a>, tuning: &Tuning, deadline: Deadline) -> Result<Vec<&'a str>, Error> {
    let mut ids = Vec::new();
    for Device { id, agent, parameters, .. } in splittable(cluster, tuning) {
        if fencing::reboots_in_halves(agent, parameters.get("method").map(String::as_str), deadline)? {
            ids.push(id);
        }
    }
    Ok(ids)
}

#[cfg(test)]
mod tests {
    use rules::fencing::key::{Key, OFF_MS, Setting};
    use rules::ops::tune::devices::{delay_settings, outdated_times};

    use crate::pair::audit::Route;
    use crate::pair::audit::testing::{cib, levels};

    const PAIR: [&str; 2] = ["n1", "n10"];

    /// The bases that are set. Each device has delays of its own before, and each node must end with exactly its own.
    fn bases(hosts: &[&str], topology: &str) -> Option<Vec<String>> {
        let devices = Vec::from_iter(hosts.iter().map(|it| format!("pcmk_host_list={it} pcmk_delay_base=7 delay=2")));
        let cib = cib("", &Vec::from_iter(devices.iter().map(String::as_str)), topology);
        let [one, other] = Route::both(&cib, &PAIR).unwrap();
        let settings = delay_settings([(&one, 0), (&other, 4)]).ok()?;
        let spans = [one, other].map(|route| route.with(&settings).span(false));
        assert_eq!(spans.map(|span| (span.least, span.most)), [(0, 0), (4, 4)]);
        let shown = |(key, value): Setting| Some(format!("{key}={}", value?).replace("pcmk_delay_base of ", ""));
        Some(settings.into_iter().filter_map(shown).collect())
    }

    #[test]
    fn each_node_gets_its_delay_once_whatever_its_devices() {
        assert_eq!(bases(&["n1", "n10"], "").unwrap(), ["f=0s", "g=4s"]);
        assert_eq!(bases(&["n1,n10"], "").unwrap(), ["f=n10:4s;n1:0s"]);
        assert_eq!(bases(&["n1", "n10", "n10"], "").unwrap(), ["f=0s", "g=4s", "h=4s"]);
        let topology = levels(&["n10 2 g", "n10 1 h,g"]);
        assert_eq!(bases(&["n1", "n10", "n10"], &topology).unwrap(), ["f=0s", "h=4s"]);
        assert_eq!(bases(&["n1", "n10", "n10"], &topology.replace("target", "target-pattern")), None);
    }

    #[test]
    fn a_device_that_is_first_for_one_node_and_second_for_the_other_delays_only_the_one() {
        let crossed = levels(&["n1 1 f,g", "n10 1 g,f"]);
        assert_eq!(bases(&["n1,n10", "n1,n10"], &crossed).unwrap(), ["f=n10:0s;n1:0s", "g=n10:4s;n1:0s"]);
    }

    #[test]
    fn a_given_time_replaces_only_the_drills_that_were_slower() {
        let cib =
            cib("", &["pcmk_host_list=n1 podman-etcd-off-ms=8000", "pcmk_host_list=n10 podman-etcd-off-ms=900"], "");
        assert_eq!(outdated_times(&Route::both(&cib, &PAIR).unwrap(), 2000), [(Key::meta("f", OFF_MS), None)]);
    }
}
