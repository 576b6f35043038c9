use rules::audit::nodes::outsiders;

use crate::pair::audit::testing::fixes;
use crate::pair::instance::Resource;
use crate::sys::corosync::quorum;
use crate::sys::pacemaker::cib::Cib;
use crate::sys::pacemaker::status::Status;

#[test]
fn etcd_is_kept_off_other_nodes_and_a_leftover_is_removed() {
    let cib = Cib::parse(
            "<cib><configuration><nodes/><resources><clone id='c'><primitive id='e' type='podman-etcd'/></clone></resources>
             <constraints><rsc_location id='l' rsc='c' node='banned' score='-INFINITY'/></constraints></configuration></cib>",
        );
    let status = Status::parse(
        "<pacemaker-result><summary><cluster_options stonith-enabled='true'/></summary><nodes><node name='a'/>
             <node name='b'/><node name='third'/><node name='banned'/><node name='far' type='remote' online='false'/>
             <node name='gone' online='false'/></nodes></pacemaker-result>",
    );
    let (cib, corosync) = (cib.unwrap(), quorum(b"nodelist {\nnode {\nname: a\n}\n}"));
    let etcd = Resource::among(&cib, None).unwrap().unwrap();
    assert_eq!(
        fixes(outsiders(&status.unwrap().nodes_for(&cib, &etcd.id), Some(&corosync), etcd.outermost(), &["a", "b"])),
        [
            "pcs constraint location c avoids third",
            "pcs constraint location c avoids far",
            "crm_node --force --remove gone"
        ]
    );
}
