//! The changes that commands make to the resource. Each is one call, so Pacemaker never sees half of it.

use std::collections::BTreeMap;

use quick_xml::escape::escape;

use super::ask;
use super::cib::Cib;
use super::xml::Element;
use crate::deadline::Deadline;
use crate::sys::host::program::ProgramError;

/// A meta attribute that `setup` leaves on the resource until it has ended.
pub const UNFINISHED: &str = "podman-etcd-setup";

/// An operation's name, its interval and its timeout, in seconds.
pub type Operation<'a> = (&'a str, u32, u32);

pub(super) fn pairs<'a>(owner: &str, values: impl IntoIterator<Item = (&'a str, &'a str)>) -> String {
    let pair = |(name, value)| format!(r#"<nvpair id="{owner}-{name}" name="{name}" value="{}"/>"#, escape(value));
    values.into_iter().map(pair).collect()
}

fn clone_xml(id: &str, values: &BTreeMap<String, String>, operations: &[Operation]) -> String {
    let options = [("notify", "true"), ("interleave", "true"), ("migration-threshold", "60")];
    let options = pairs(&format!("{id}-clone-meta"), options);
    let marks = pairs(&format!("{id}-meta"), [("target-role", "Stopped"), (UNFINISHED, "unfinished")]);
    let values = pairs(&format!("{id}-parameters"), values.iter().map(|(name, value)| (&**name, &**value)));
    let operation = |(name, every, limit): &Operation| {
        format!(r#"<op id="{id}-{name}" name="{name}" interval="{every}s" timeout="{limit}s"/>"#)
    };
    let operations: String = operations.iter().map(operation).collect();
    format!(
        r#"<clone id="{id}-clone"><meta_attributes id="{id}-clone-meta">{options}</meta_attributes>
        <primitive id="{id}" class="ocf" provider="tnf" type="podman-etcd">
        <meta_attributes id="{id}-meta">{marks}</meta_attributes>
        <instance_attributes id="{id}-parameters">{values}</instance_attributes>
        <operations>{operations}</operations></primitive></clone>"#
    )
}

/// Disabled, and marked as unfinished.
pub fn create_clone(
    id: &str,
    values: &BTreeMap<String, String>,
    operations: &[Operation],
    deadline: Deadline,
) -> Result<(), ProgramError> {
    let xml = clone_xml(id, values, operations);
    ask("cibadmin", &["--create", "--scope", "resources", "--xml-text", &xml], deadline).map(drop)
}

/// `pair` is the ID that [`Cib::plain_parameter`] gives.
pub fn set_value(pair: &str, value: &str, deadline: Deadline) -> Result<(), ProgramError> {
    let xml = format!(r#"<nvpair id="{}" value="{}"/>"#, escape(pair), escape(value));
    ask("cibadmin", &["--modify", "--scope", "resources", "--xml-text", &xml], deadline).map(drop)
}

fn canary_set(resource: &str) -> String {
    format!("{resource}-upgrade")
}

/// Gives one node another image. Pacemaker then restarts the instance there, and no other.
pub fn set_canary(resource: &str, node: &str, image: &str, deadline: Deadline) -> Result<(), ProgramError> {
    let set = canary_set(resource);
    let xml = format!(
        r##"<primitive id="{resource}"><instance_attributes id="{set}" score="INFINITY"><rule id="{set}-rule" score="0">
        <expression id="{set}-node" attribute="#uname" operation="eq" value="{}"/></rule>{}
        </instance_attributes></primitive>"##,
        escape(node),
        pairs(&set, [("image", image)])
    );
    ask("cibadmin", &["--modify", "--scope", "resources", "--xml-text", &xml], deadline).map(drop)
}

pub fn remove_canary(resource: &str, deadline: Deadline) -> Result<(), ProgramError> {
    let xml = format!(r#"<instance_attributes id="{}"/>"#, canary_set(resource));
    ask("cibadmin", &["--delete", "--scope", "resources", "--xml-text", &xml], deadline).map(drop)
}

impl Cib {
    fn parameter_sets(&self, resource: &str) -> Vec<&Element> {
        self.lineage(resource).into_iter().flat_map(|owner| owner.at("instance_attributes")).collect()
    }

    /// The node and the image of [`set_canary`].
    pub fn canary(&self, resource: &str) -> Option<(&str, &str)> {
        let set = self.parameter_sets(resource).into_iter().find(|set| set.has("id", &canary_set(resource)))?;
        Some((set.at("rule/expression").pop()?.get("value")?, set.at("nvpair").pop()?.get("value")?))
    }

    /// The ID and value of a parameter that is set in one place for all nodes, but for the pilot.
    pub fn plain_parameter(&self, resource: &str, name: &str) -> Option<(&str, &str)> {
        let sets = self.parameter_sets(resource).into_iter().filter(|set| !set.has("id", &canary_set(resource)));
        let pairs = sets.flat_map(|set| set.at("nvpair").into_iter().map(move |pair| (set, pair)));
        let [(set, pair)] = pairs.filter(|(_, pair)| pair.has("name", name)).collect::<Vec<_>>()[..] else {
            return None;
        };
        pair.get("id").zip(pair.get("value")).filter(|_| set.at("rule").is_empty())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn cib(resources: &str) -> Cib {
        Cib::parse(&format!("<cib><configuration><nodes/><resources>{resources}</resources></configuration></cib>"))
            .unwrap()
    }

    #[test]
    fn a_new_clone_is_disabled_and_its_values_stay_text() {
        let value = r#"--label=a="<b>&'c'""#;
        let cib = cib(&clone_xml("etcd", &[("run_opts".into(), value.into())].into(), &[("monitor", 2, 25)]));
        assert_eq!(cib.plain_parameter("etcd", "run_opts"), Some(("etcd-parameters-run_opts", value)));
        assert!(cib.is_disabled("etcd") && cib.meta("etcd", UNFINISHED).is_some());
    }

    #[test]
    fn a_parameter_under_a_users_rule_is_not_plain() {
        let with_set = |id| {
            cib(&format!(
                "<primitive id='e'><instance_attributes><nvpair id='p' name='image' value='old'/></instance_attributes>
                 <instance_attributes id='{id}'><rule><expression value='b'/></rule>
                 <nvpair id='q' name='image' value='new'/></instance_attributes></primitive>"
            ))
        };
        let (ours, users) = (with_set("e-upgrade"), with_set("mine"));
        assert_eq!((ours.canary("e"), ours.plain_parameter("e", "image")), (Some(("b", "new")), Some(("p", "old"))));
        assert_eq!((users.canary("e"), users.plain_parameter("e", "image")), (None, None));
    }
}
