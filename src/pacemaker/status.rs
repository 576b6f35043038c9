//! The scheduler's view of a node and of this resource on it.

use super::xml::Element;
use super::{ask, resource_of};
use crate::deadline::Deadline;
use crate::host::program::{ProgramError, garbage};
use crate::model::facts::Presence;

const CRM_MON: &str = "crm_mon";

pub struct Status(pub Element);

impl Status {
    pub fn query(deadline: Deadline) -> Result<Status, ProgramError> {
        Status::parse(&ask(CRM_MON, &["--one-shot", "--inactive", "--output-as=xml", "--exclude=fencing"], deadline)?)
    }

    pub fn parse(text: &str) -> Result<Status, ProgramError> {
        let root = Element::parse(CRM_MON, text, "pacemaker-result")?;
        // While the controller starts or stops, crm_mon succeeds and lists nothing.
        if root.at("nodes/node").is_empty() { Err(garbage(CRM_MON, "no nodes")) } else { Ok(Status(root)) }
    }

    fn instances(&self, resource: &str) -> Vec<&Element> {
        let all = self.0.at("resources").into_iter().flat_map(|section| section.all("resource"));
        all.filter(|instance| instance.get("id").map(resource_of) == Some(resource)).collect()
    }

    fn instance_on(&self, resource: &str, node: &str) -> Option<&Element> {
        self.instances(resource).into_iter().find(|instance| instance.at("node").iter().any(|on| on.has("name", node)))
    }

    pub fn is_managed(&self, resource: &str, node: &str) -> bool {
        self.instance_on(resource, node).is_none_or(|instance| !instance.has("managed", "false"))
    }

    pub fn presence(&self, resource: &str, name: &str) -> Presence {
        let Some(node) = self.0.at("nodes/node").into_iter().find(|node| node.has("name", name)) else {
            return Presence::Offline;
        };
        let clean = node.has("unclean", "false") && node.has("pending", "false");
        // Without quorum and a controller in charge, the status may be from before the peer left or came back.
        let current = self.0.at("summary/current_dc").iter().any(|dc| dc.has("with_quorum", "true"));
        match (node.get("online"), self.instance_on(resource, name)) {
            (Some("false"), None) if clean && current => Presence::Offline,
            (Some("true"), None) if clean => Presence::Stopped,
            (Some("true"), Some(instance)) if clean && instance.has("pending", "Starting") => Presence::Starting,
            (Some("true"), Some(instance)) if clean && instance.has("role", "Starting") => Presence::Starting,
            (Some("true"), Some(_)) if clean => Presence::Running,
            _ => Presence::Doubtful,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn presence(quorum: bool, node: &str, instance: &str) -> Presence {
        let text = format!(
            "<pacemaker-result><summary><current_dc with_quorum='{quorum}'/></summary><nodes><node name='b' {node}/></nodes>
             <resources><clone><resource id='etcd2'><node name='b'/></resource>{instance}</clone></resources></pacemaker-result>"
        );
        Status::parse(&text).unwrap().presence("etcd", "b")
    }

    const ONLINE: &str = "online='true' unclean='false' pending='false'";
    const OFFLINE: &str = "online='false' unclean='false' pending='false'";

    #[test]
    fn only_a_clean_absence_seen_with_quorum_is_offline() {
        assert_eq!(presence(true, OFFLINE, ""), Presence::Offline);
        assert_eq!(presence(false, OFFLINE, ""), Presence::Doubtful);
        assert_eq!(presence(true, "online='false' unclean='true' pending='false'", ""), Presence::Doubtful);
        assert_eq!(presence(true, "online='false' unclean='false' pending='true'", ""), Presence::Doubtful);
        assert_eq!(presence(true, "online='false'", ""), Presence::Doubtful);
    }

    #[test]
    fn tells_a_stopped_instance_from_a_starting_or_stopping_one() {
        let on_b = |state| format!("<resource id='etcd:1' {state}><node name='b'/></resource>");
        assert_eq!(presence(true, ONLINE, "<resource id='etcd' role='Stopped'/>"), Presence::Stopped);
        assert_eq!(presence(true, ONLINE, &on_b("role='Starting' pending='Starting'")), Presence::Starting);
        assert_eq!(presence(true, ONLINE, &on_b("role='Stopping' pending='Stopping'")), Presence::Running);
    }

    #[test]
    fn a_status_without_nodes_is_no_answer() {
        assert!(Status::parse("<pacemaker-result><status code='0'/></pacemaker-result>").is_err());
    }
}
