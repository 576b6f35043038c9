//! What `tune` keeps in the CIB: a marker resource that follows the only voter, an alert, and the values to put back.

use quick_xml::escape::escape;
pub use rules::fencing::key::OFF_MS;
use rules::fencing::key::{PRIORITY_DELAY, REBOOT_ACTION, TRANSITION_DELAY, Values};
use rules::ops::tune::TRANSITION_DELAY_MS;
use rules::ops::tune::record::Profile;
pub use rules::ops::tune::record::Tuning;
pub use rules::ops::tune::{alert, marker};
use rules::state::attributes::Attribute;

use super::ask;
use super::attributes::name_and_scope;
use super::cib::Cib;
use super::edit::pairs;
use super::key::{Key, SetKey};
use crate::deadline::Deadline;
use crate::sys::corosync::Totem;
use crate::sys::host::program::ProgramError;
use crate::sys::store::versioned::{self, FormatError};

const RECORD: &str = "podman-etcd-tuning";
/// The other resources of a node are unlikely to add up to this.
const MARKER_PRIORITY: &str = "100000";
/// How long the alert may go on trying to switch a node on.
pub const SWITCH_ON_S: u64 = 600;

/// A cluster property with the record, which outlives the marker.
fn copy(resource: &str) -> String {
    format!("podman_etcd_tuning_{resource}")
}

impl Cib {
    /// The marker's record comes first, as the release 0.1.0 writes no other.
    pub fn tuning(&self, resource: &str) -> Result<Option<Tuning>, FormatError> {
        for text in [self.meta(&marker(resource), RECORD), self.property(&copy(resource))].into_iter().flatten() {
            match versioned::decode(text.as_bytes()) {
                Err(FormatError::Damaged(_)) => {}
                record => return record.map(Some),
            }
        }
        Ok(None)
    }

    /// The record, if saving it again and pointing the alert at `agent` would mend nothing.
    pub fn intact_tuning(&self, resource: &str, agent: &str) -> Option<Tuning> {
        let id = marker(resource);
        let mut alerts = self.0.all("alert").into_iter().filter(|it| it.has("id", &alert(resource)));
        let is_intact = self.meta(&id, RECORD) == self.property(&copy(resource))
            && self.meta(&id, "priority") == Some(MARKER_PRIORITY)
            && PLACES.iter().all(|(test, _)| self.has("rsc_location", &format!("{id}-{test}")))
            && alerts.all(|it| it.has("path", agent));
        if is_intact { self.tuning(resource).ok()? } else { None }
    }

    /// A record that is lost is made up from what `tune` has left in the CIB and in this node's `totem`.
    pub fn tuning_or_traces(&self, resource: &str, totem: Totem) -> Result<Option<Tuning>, FormatError> {
        Ok(self.tuning(resource)?.or_else(|| self.tuning_from_traces(resource, totem)))
    }

    /// The former fence delays are lost with the record, so those stay.
    fn tuning_from_traces(&self, resource: &str, totem: Totem) -> Option<Tuning> {
        let clone = self.lineage(resource).pop()?.get("id")?;
        let holding = |key: Key, value: &str| (self.value(&key).as_deref() == Some(value)).then_some(key);
        let has_alert = self.has("alert", &alert(resource));
        let usual = [
            self.property(PRIORITY_DELAY).map(|_| Key::property(PRIORITY_DELAY)),
            holding(Key::property(TRANSITION_DELAY), &format!("{TRANSITION_DELAY_MS}ms")),
            holding(Key::meta(clone, "priority"), "1"),
        ];
        let mut keys = Vec::new();
        if has_alert || self.has("primitive", &marker(resource)) || usual.iter().all(Option::is_some) {
            keys.extend(usual.into_iter().flatten());
        }
        if has_alert {
            let ids = self.0.all("primitive").into_iter().filter_map(|it| it.get("id"));
            keys.extend(ids.filter_map(|id| holding(Key::parameter(id, REBOOT_ACTION), "off")));
        }
        let before = totem.before_shortening();
        (has_alert || !keys.is_empty() || before.is_some()).then(|| Tuning {
            profile: if before.is_some() { Profile::Fast } else { Profile::Steady },
            former: keys.into_iter().map(|key| (key, None)).collect(),
            former_totem: before.unwrap_or(totem),
            short_totem: before.map(|_| totem),
            ..Tuning::default()
        })
    }
}

fn put(sections: &str, deadline: Deadline) -> Result<(), ProgramError> {
    let xml = format!("<configuration>{sections}</configuration>");
    ask("cibadmin", &["--modify", "--scope", "configuration", "--xml-text", &xml], deadline).map(drop)
}

/// Saves the record with the marker, which holds it. Pacemaker spares the node whose resources have more priority.
pub fn save(tuning: &Tuning, resource: &str, deadline: Deadline) -> Result<(), ProgramError> {
    let (id, record) = (marker(resource), versioned::encode(tuning));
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
    let places = PLACES.map(place).concat();
    let copy = pairs("cib-bootstrap-options", [(copy(resource).as_str(), record.as_str())]);
    let sections = format!(
        r#"<crm_config><cluster_property_set id="cib-bootstrap-options">{copy}</cluster_property_set></crm_config>
            <resources>{primitive}</resources><constraints>{places}</constraints>"#
    );
    put(&sections, deadline)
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

fn delete(cib: &Cib, kind: &str, id: &str, deadline: Deadline) -> Result<(), ProgramError> {
    if !cib.has(kind, id) {
        return Ok(());
    }
    let xml = format!(r#"<{kind} id="{id}"/>"#);
    ask("cibadmin", &["--delete", "--scope", "configuration", "--xml-text", &xml], deadline).map(drop)
}

pub fn remove_alert(resource: &str, deadline: Deadline) -> Result<(), ProgramError> {
    delete(&Cib::query(deadline)?, "alert", &alert(resource), deadline)
}

/// The record goes last, so that a removal that is cut short can be repeated.
pub fn remove(resource: &str, deadline: Deadline) -> Result<(), ProgramError> {
    let cib = Cib::query(deadline)?;
    let places = PLACES.map(|(test, _)| ("rsc_location", format!("{}-{test}", marker(resource))));
    let all = [("alert", alert(resource))].into_iter().chain(places).chain([("primitive", marker(resource))]);
    all.into_iter().try_for_each(|(kind, id)| delete(&cib, kind, &id, deadline))?;
    Key::property(&copy(resource)).set(None, deadline)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn cib(properties: &[(&str, &str)], more: &str) -> Cib {
        let properties = pairs("p", properties.iter().copied());
        Cib::parse(&format!(
            "<cib><configuration><nodes/><crm_config><cluster_property_set>{properties}</cluster_property_set></crm_config>
             <resources><clone id='c'><primitive id='e'/></clone><primitive id='f'><instance_attributes>
             <nvpair name='pcmk_reboot_action' value='off'/></instance_attributes></primitive></resources>{more}
             </configuration></cib>"
        ))
        .unwrap()
    }

    #[test]
    fn the_record_outlives_its_marker() {
        let tuning = Tuning { profile: Profile::Steady, fence_ms: Some(7), ..Tuning::default() };
        let cib = cib(&[("podman_etcd_tuning_e", &versioned::encode(&tuning))], "");
        assert_eq!(cib.tuning_or_traces("e", Totem::default()).unwrap(), Some(tuning));
    }

    #[test]
    fn a_record_is_intact_only_with_its_copy_its_constraints_and_the_right_alert() {
        let record = versioned::encode(&Tuning::default());
        let meta = pairs("m", [("priority", MARKER_PRIORITY), (RECORD, &record)]);
        let whole = format!(
            "<primitive id='e-only-voter'><meta_attributes>{meta}</meta_attributes></primitive><alert id='e-switch-on'
             path='agent'/><rsc_location id='e-only-voter-defined'/><rsc_location id='e-only-voter-not_defined'/>"
        );
        let is_intact = |copy, more: &str, agent| cib(&[(copy, &record)], more).intact_tuning("e", agent).is_some();
        let copy = "podman_etcd_tuning_e";
        assert!(is_intact(copy, &whole, "agent") && !is_intact(copy, &whole, "moved"));
        assert!(!is_intact("other", &whole, "agent") && !is_intact(copy, &whole.replace("not_", ""), "agent"));
    }

    #[test]
    fn a_profile_keeps_its_stored_name() {
        for (profile, name) in
            [(Profile::Steady, "steady"), (Profile::Fast, "fast"), (Profile::Other("new".into()), "new")]
        {
            let tuning = Tuning { profile, ..Tuning::default() };
            let text = versioned::encode(&tuning);
            assert!(text.contains(&format!(r#""profile":"{name}""#)), "{text}");
            assert_eq!(cib(&[("podman_etcd_tuning_e", &text)], "").tuning("e").unwrap(), Some(tuning));
        }
    }

    #[test]
    fn without_any_record_only_what_is_surely_tunes_is_taken_back() {
        let (users, short) = ([(PRIORITY_DELAY, "20s")], Totem::default().shortened());
        assert_eq!(cib(&users, "").tuning_or_traces("e", Totem::default()).unwrap(), None);
        let of_file = cib(&users, "").tuning_or_traces("e", short).unwrap().unwrap();
        assert_eq!((of_file.former, of_file.former_totem), (vec![], Totem::default()));
        let with_alert = cib(&users, "<alerts><alert id='e-switch-on'/></alerts>");
        let tuning = with_alert.tuning_or_traces("e", Totem::default()).unwrap().unwrap();
        assert!(tuning.splits_reboot_of("f", &with_alert) && tuning.former.len() == 2);
    }
}
