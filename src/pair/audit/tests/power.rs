use rules::audit::power::audit;
use rules::fencing::route::Route;

use crate::pair::audit::testing::{cib, levels};

const CREATE: &str = "pcs stonith create fence-n1 AGENT 'pcmk_host_list=n1' OPTIONS";

fn fix(devices: &[&str], more: &str) -> Option<String> {
    let cib = cib("", devices, more);
    audit(&(&cib).into(), None, &Route::both(&cib, &["n1", "n10"]).unwrap()[0]).fix
}

#[test]
fn a_device_that_the_peer_cannot_use_is_put_right_and_not_created_again() {
    assert_eq!(fix(&["target-role=Stopped"], "").unwrap(), "pcs stonith enable f");
    let ban =
        |node| format!("<constraints><rsc_location id='b' rsc='f' node='{node}' score='-INFINITY'/></constraints>");
    assert_eq!(["n1", "n10"].map(|node| fix(&[""], &ban(node))), [None, Some("pcs constraint delete b".into())]);
    assert_eq!(fix(&["", "target-role=Stopped"], &levels(&["n1 1 f,g"])).unwrap(), "pcs stonith enable g");
}

#[test]
fn a_node_needs_a_device_that_switches_its_power() {
    for agent in ["type=fence_kdump", "type=fence_scsi", "type=fence_heuristics_ping", "provides=unfencing"] {
        assert_eq!(fix(&[agent], "").unwrap(), CREATE);
    }
    assert_eq!(fix(&["type=fence_ipmilan method=cycle"], "").unwrap(), "pcs stonith update f 'method=onoff'");
    assert_eq!(fix(&["type=fence_kdump", ""], &levels(&["n1 1 f"])).unwrap(), "pcs stonith level add 2 n1 g");
    assert_eq!(fix(&["type=fence_kdump", ""], &levels(&["n1 1 f", "n1 2 g"])), None);
}

#[test]
fn no_level_may_succeed_while_the_node_runs_on() {
    let fix = |topology: &[&str]| fix(&["type=fence_scsi", ""], &levels(topology));
    assert_eq!(fix(&[]).unwrap(), "pcs stonith level add 1 n1 g f");
    assert_eq!(fix(&["n1 1 g", "n1 2 f"]).unwrap(), "pcs stonith level delete 2 target n1");
    assert!(fix(&["n1 1 f"]).unwrap().ends_with("target n1 && pcs stonith level add 1 n1 g f"));
    assert_eq!([fix(&["n1 1 g,f"]), fix(&["N1 1 g"])], [None, None]);
}
