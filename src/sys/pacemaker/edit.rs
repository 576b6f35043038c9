//! The changes that commands make to the resource. Each is one call, so Pacemaker never sees half of it.

use std::collections::BTreeMap;

use quick_xml::escape::escape;

use rules::ops::parameters::Values;

use super::ask;
use super::cib::Cib;
use super::xml::Element;
use crate::deadline::Deadline;
use crate::sys::host::program::ProgramError;

/// A meta attribute that `setup` leaves on the resource until it has ended.
pub const UNFINISHED: &str = "podman-etcd-setup";

/// A meta attribute which says that `setup` has set `pe-error-series-max`, for its undo.
pub const BOUNDED_ERRORS: &str = "podman-etcd-bounded-errors";
/// A meta attribute with what `start-failure-is-fatal` was before `setup`, for its undo.
pub const FORMER_RETRIES: &str = "podman-etcd-former-start-failure-is-fatal";
/// The value of that attribute for a property that was not set.
pub const UNSET: &str = "unset";

/// An operation's name, its interval and its timeout, in seconds.
pub type Operation<'a> = (&'a str, u32, u32);

pub(super) fn pairs<'a>(owner: &str, values: impl IntoIterator<Item = (&'a str, &'a str)>) -> String {
    let pair = |(name, value)| format!(r#"<nvpair id="{owner}-{name}" name="{name}" value="{}"/>"#, escape(value));
    values.into_iter().map(pair).collect()
}

/// What a new resource remembers for `setup`.
pub struct Marks<'a> {
    pub former_retries: &'a str,
    /// The remote that the first cluster is restored from. It is the value of [`UNFINISHED`].
    pub restores: Option<&'a str>,
}

fn clone_xml(id: &str, values: &BTreeMap<String, String>, operations: &[Operation], marks: Marks) -> String {
    let options = [("notify", "true"), ("interleave", "true"), ("migration-threshold", "60")];
    let options = pairs(&format!("{id}-clone-meta"), options);
    let unfinished = marks.restores.unwrap_or("unfinished");
    let marks = [("target-role", "Stopped"), (UNFINISHED, unfinished), (FORMER_RETRIES, marks.former_retries)];
    let marks = pairs(&format!("{id}-meta"), marks);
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

/// Creates the clone disabled, and marked as unfinished.
pub fn create_clone(
    id: &str,
    values: &BTreeMap<String, String>,
    operations: &[Operation],
    marks: Marks,
    deadline: Deadline,
) -> Result<(), ProgramError> {
    let xml = clone_xml(id, values, operations, marks);
    ask("cibadmin", &["--create", "--scope", "resources", "--xml-text", &xml], deadline).map(drop)
}

/// `pair` is the ID that [`Cib::plain_parameter`] gives.
pub fn set_value(pair: &str, value: &str, deadline: Deadline) -> Result<(), ProgramError> {
    let xml = format!(r#"<nvpair id="{}" value="{}"/>"#, escape(pair), escape(value));
    modify(&xml, deadline)
}

/// A set of parameters that a rule gives to one node, which Pacemaker then restarts, and no other.
#[derive(Clone, Copy)]
pub enum Canary {
    Image,
    Parameters,
}

impl Canary {
    fn set_id(self, resource: &str) -> String {
        match self {
            Canary::Image => format!("{resource}-upgrade"),
            Canary::Parameters => format!("{resource}-change"),
        }
    }

    pub fn give(self, resource: &str, node: &str, values: &Values, deadline: Deadline) -> Result<(), ProgramError> {
        let set = self.set_id(resource);
        let xml = format!(
            r##"<primitive id="{resource}"><instance_attributes id="{set}" score="INFINITY"><rule id="{set}-rule" score="0">
            <expression id="{set}-node" attribute="#uname" operation="eq" value="{}"/></rule>{}
            </instance_attributes></primitive>"##,
            escape(node),
            pairs(&set, values.iter().map(|(name, value)| (&**name, &**value)))
        );
        modify(&xml, deadline)
    }

    pub fn remove(self, resource: &str, deadline: Deadline) -> Result<(), ProgramError> {
        delete("instance_attributes", &self.set_id(resource), deadline)
    }
}

pub fn modify(xml: &str, deadline: Deadline) -> Result<(), ProgramError> {
    ask("cibadmin", &["--modify", "--scope", "resources", "--xml-text", xml], deadline).map(drop)
}

pub fn delete(kind: &str, id: &str, deadline: Deadline) -> Result<(), ProgramError> {
    let xml = format!(r#"<{kind} id="{}"/>"#, escape(id));
    ask("cibadmin", &["--delete", "--scope", "resources", "--xml-text", &xml], deadline).map(drop)
}

impl Cib {
    /// The XML that sets these parameters for all nodes at once. `None` if one is set anywhere but in the primitive's own
    /// set, or also by a user's rule.
    pub fn change_of_parameters(&self, resource: &str, values: &Values) -> Option<String> {
        let sets = self.lineage(resource).first()?.at("instance_attributes");
        let set = sets.into_iter().find(|set| set.at("rule").is_empty())?;
        let (set_id, present) = (set.get("id")?, self.parameters(resource, None));
        let pair = |(name, value): (&String, &String)| {
            let is_new = !present.contains_key(name) && self.users_pairs(resource, name).is_empty();
            let id = match self.plain_parameter(resource, name) {
                Some((id, _)) if set.at("nvpair").iter().any(|pair| pair.has("id", id)) => id.into(),
                None if is_new => format!("{set_id}-{name}"),
                _ => return None,
            };
            Some(format!(r#"<nvpair id="{}" name="{name}" value="{}"/>"#, escape(id), escape(value)))
        };
        let pairs: String = values.iter().map(pair).collect::<Option<_>>()?;
        Some(format!(r#"<instance_attributes id="{}">{pairs}</instance_attributes>"#, escape(set_id)))
    }

    /// Where a parameter is set, but for a canary's set.
    fn users_pairs(&self, resource: &str, name: &str) -> Vec<(&Element, &Element)> {
        let is_canary =
            |set: &Element| [Canary::Image, Canary::Parameters].iter().any(|it| set.has("id", &it.set_id(resource)));
        let sets = self.parameter_sets(resource).into_iter().filter(|set| !is_canary(set));
        let pairs = sets.flat_map(|set| set.at("nvpair").into_iter().map(move |pair| (set, pair)));
        pairs.filter(|(_, pair)| pair.has("name", name)).collect()
    }

    fn parameter_sets(&self, resource: &str) -> Vec<&Element> {
        self.lineage(resource).into_iter().flat_map(|owner| owner.at("instance_attributes")).collect()
    }

    /// The node and the image of [`Canary::Image`].
    pub fn canary(&self, resource: &str) -> Option<(&str, &str)> {
        let (node, set) = self.canary_set(Canary::Image, resource)?;
        Some((node, set.at("nvpair").pop()?.get("value")?))
    }

    /// The node and the values of [`Canary::Parameters`].
    pub fn canary_parameters(&self, resource: &str) -> Option<(&str, Values)> {
        let (node, set) = self.canary_set(Canary::Parameters, resource)?;
        let pair = |pair: &Element| Some((pair.get("name")?.into(), pair.get("value").unwrap_or_default().into()));
        Some((node, set.at("nvpair").into_iter().filter_map(pair).collect()))
    }

    fn canary_set(&self, canary: Canary, resource: &str) -> Option<(&str, &Element)> {
        let set = self.parameter_sets(resource).into_iter().find(|set| set.has("id", &canary.set_id(resource)))?;
        Some((set.at("rule/expression").pop()?.get("value")?, set))
    }

    /// The ID and value of a parameter that is set in one place for all nodes, but for a canary.
    pub fn plain_parameter(&self, resource: &str, name: &str) -> Option<(&str, &str)> {
        let [(set, pair)] = self.users_pairs(resource, name)[..] else { return None };
        if set.at("rule").is_empty() { pair.get("id").zip(pair.get("value")) } else { None }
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
        let cib = cib(&clone_xml(
            "etcd",
            &[("run_opts".into(), value.into())].into(),
            &[("monitor", 2, 25)],
            Marks { former_retries: UNSET, restores: None },
        ));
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
