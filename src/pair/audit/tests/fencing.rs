use crate::pair::audit::audit_fencing;
use crate::pair::audit::testing::{cib, fixes, levels};
use crate::sys::corosync::quorum;
use crate::sys::pacemaker::cib::Cib;
use crate::sys::pacemaker::status::Status;

const CREATE: &str = "pcs stonith create fence-n1 AGENT 'pcmk_host_list=n1' OPTIONS";
const STAGGER: &str = "pcs stonith update f 'pcmk_delay_base=n10:10s;n1:0s'";

fn asked(cib: &Cib, options: &str, corosync: &str) -> Vec<String> {
    let status = Status::parse(&format!(
        "<pacemaker-result><summary><cluster_options {options}/></summary><nodes><node/></nodes>
             <resources><resource id='f'><node name='n1'/></resource></resources></pacemaker-result>"
    ));
    fixes(audit_fencing(cib, &status.unwrap(), Some(&quorum(corosync.as_bytes())), &["n1", "n10"]))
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
fn delays_that_add_up_to_the_peers_are_a_tie() {
    let devices = ["pcmk_host_list=n10 pcmk_delay_base=5", "pcmk_host_list=n1", "pcmk_host_list=n1 pcmk_delay_base=5"];
    for topology in [&["n1 1 g,h"][..], &["n1 1 g", "n1 2 h"]] {
        let fixes = asked(&cib("", &devices, &levels(topology)), "stonith-enabled='true'", "");
        assert_eq!(fixes, ["pcs stonith update f 'pcmk_delay_base=n10:15s;n1:0s'"]);
    }
}

#[test]
fn a_name_in_a_delay_map_must_not_be_taken_for_a_longer_one() {
    assert_eq!(asked_of(&["pcmk_delay_base=n1:0s;n10:9s"]), [STAGGER]);
}

#[test]
fn a_delay_by_priority_needs_a_node_with_more_of_it() {
    let asked = |device| asked(&cib("", &[device], ""), "stonith-enabled='true' priority-fencing-delay-ms='9000'", "");
    assert_eq!(asked(""), [STAGGER]);
    assert!(asked("priority=1").is_empty());
    assert_eq!(asked("priority=1 pcmk_delay_base=n10:10s;n1:1s"), ["pcs property set priority-fencing-delay=20s"]);
}
