//! What `tune` keeps in the CIB: a marker resource that follows the only voter, an alert, and the values to put back.

use std::collections::BTreeMap;

use quick_xml::escape::escape;
use rules::state::attributes::Attribute;
use serde::{Deserialize, Serialize};

use super::ask;
use super::attributes::name_and_scope;
use super::cib::Cib;
use super::edit::pairs;
use super::knob::Knob;
use crate::deadline::Deadline;
use crate::sys::corosync::Totem;
use crate::sys::host::program::ProgramError;
use crate::sys::store::versioned::{self, FormatError};

/// A device's meta attribute: the longest that it has taken in a drill to switch its node off.
pub const OFF_MS: &str = "podman-etcd-off-ms";
pub const REBOOT_ACTION: &str = "pcmk_reboot_action";
const RECORD: &str = "podman-etcd-tuning";
/// Above what the other resources of a node are likely to add up to.
const MARKER_PRIORITY: &str = "100000";
/// How long the alert may go on trying to switch a node on.
pub const SWITCH_ON_S: u64 = 600;

/// `None` is not set.
pub type Setting = (Knob, Option<String>);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Tuning {
    pub profile: String,
    /// As `--fence-time` last gave it.
    pub fence_ms: Option<u64>,
    /// In the order in which they were first changed.
    pub former: Vec<Setting>,
    pub former_totem: Totem,
    /// The nodes on which `tune` has run, and what it left in their `corosync.conf`.
    pub written: BTreeMap<String, Totem>,
    /// What a node is about to write there.
    pub writing: Option<Totem>,
}

pub fn marker(resource: &str) -> String {
    format!("{resource}-only-voter")
}

pub fn alert(resource: &str) -> String {
    format!("{resource}-switch-on")
}

impl Cib {
    pub fn tuning(&self, resource: &str) -> Result<Option<Tuning>, FormatError> {
        self.meta(&marker(resource), RECORD).map(|text| versioned::decode(text.as_bytes())).transpose()
    }
}

fn put(sections: &str, deadline: Deadline) -> Result<(), ProgramError> {
    let xml = format!("<configuration>{sections}</configuration>");
    ask("cibadmin", &["--modify", "--scope", "configuration", "--xml-text", &xml], deadline).map(drop)
}

impl Tuning {
    /// What somebody has put in a node's file since `tune` is what to go back to.
    pub fn with_edits_by_hand(self, node: &str, found: Totem) -> Tuning {
        match self.written.get(node).filter(|_| self.writing != Some(found)) {
            Some(left) => Tuning { former_totem: self.former_totem.with_changes(*left, found), ..self },
            None => self,
        }
    }

    /// Whether `tune` has made this device's reboot stop at off, and so owes its node the other half.
    pub fn splits_reboot_of(&self, device: &str, cib: &Cib) -> bool {
        let knob = Knob::parameter(device, REBOOT_ACTION);
        self.former.iter().any(|(it, _)| *it == knob) && knob.value(cib).as_deref() == Some("off")
    }

    /// With the marker, which holds it. Pacemaker spares the node whose resources have more priority.
    pub fn save(&self, resource: &str, deadline: Deadline) -> Result<(), ProgramError> {
        let (id, record) = (marker(resource), versioned::encode(self));
        let meta = pairs(&format!("{id}-meta"), [("priority", MARKER_PRIORITY), (RECORD, &record)]);
        let primitive = format!(
            r#"<primitive id="{id}" class="ocf" provider="pacemaker" type="Dummy">
            <meta_attributes id="{id}-meta">{meta}</meta_attributes></primitive>"#
        );
        let attribute = name_and_scope(Attribute::OnlyVoter, resource).0;
        let place = |(test, score)| {
            format!(
                r#"<rsc_location id="{id}-{test}" rsc="{id}"><rule id="{id}-{test}-rule" score="{score}">
                <expression id="{id}-{test}-test" attribute="{attribute}" operation="{test}"/></rule></rsc_location>"#
            )
        };
        put(
            &format!("<resources>{primitive}</resources><constraints>{}</constraints>", PLACES.map(place).concat()),
            deadline,
        )
    }
}

const PLACES: [(&str, &str); 2] = [("not_defined", "-INFINITY"), ("defined", "INFINITY")];

/// Has Pacemaker run `agent` after each fencing.
pub fn add_alert(resource: &str, agent: &str, deadline: Deadline) -> Result<(), ProgramError> {
    let id = alert(resource);
    let timeout = format!("{}s", SWITCH_ON_S + 10);
    let xml = format!(
        r#"<alert id="{id}" path="{}"><select><select_fencing/></select>
        <meta_attributes id="{id}-meta">{}</meta_attributes></alert>"#,
        escape(agent),
        pairs(&format!("{id}-meta"), [("timeout", timeout.as_str())])
    );
    put(&format!("<alerts>{xml}</alerts>"), deadline)
}

/// The record goes last, so that a removal that is cut short can be repeated.
pub fn remove(resource: &str, deadline: Deadline) -> Result<(), ProgramError> {
    let cib = Cib::query(deadline)?;
    let places = PLACES.map(|(test, _)| ("rsc_location", format!("{}-{test}", marker(resource))));
    let all = [("alert", alert(resource))].into_iter().chain(places).chain([("primitive", marker(resource))]);
    all.filter(|(kind, id)| cib.has(kind, id)).try_for_each(|(kind, id)| {
        let xml = format!(r#"<{kind} id="{id}"/>"#);
        ask("cibadmin", &["--delete", "--scope", "configuration", "--xml-text", &xml], deadline).map(drop)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_edit_by_hand_is_kept_and_one_of_a_killed_tune_is_not_taken_for_it() {
        let totem = |token, consensus| Totem { token, consensus, ..Totem::default() };
        let (fast, edited) = (totem(Some(1000), Some(300)), totem(Some(9000), Some(300)));
        let tuned = Tuning { written: [("a".into(), fast)].into(), ..Tuning::default() };
        assert_eq!(tuned.clone().with_edits_by_hand("a", fast), tuned);
        assert_eq!(tuned.with_edits_by_hand("a", edited).former_totem, totem(Some(9000), None));
        let killed =
            Tuning { written: [("a".into(), Totem::default())].into(), writing: Some(fast), ..Tuning::default() };
        assert_eq!(killed.clone().with_edits_by_hand("a", fast), killed);
    }
}
