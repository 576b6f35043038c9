//! Changes several of a node's permanent attributes in one call, where `crm_attribute` would need one for each.

use std::collections::BTreeMap;

use quick_xml::escape::escape;

use super::ask;
use super::attributes::{Scope, name_and_scope};
use super::cib::Cib;
use crate::deadline::Deadline;
use crate::host::program::ProgramError;
use crate::model::attributes::Change;

/// The IDs of a node's first attribute set, and of the attributes in it by name.
#[derive(Default)]
pub struct Slots {
    set: String,
    pairs: BTreeMap<String, String>,
}

impl Slots {
    pub fn of(cib: &Cib, node: &str) -> Slots {
        let find = || {
            let set = *cib.node(node)?.at("instance_attributes").first()?;
            // Reversed, so that of two with one name the first counts, as it does for a reader.
            let pairs = set.at("nvpair").into_iter().rev();
            let pairs = pairs.filter_map(|pair| Some((pair.get("name")?.into(), pair.get("id")?.into())));
            Some(Slots { set: set.get("id")?.into(), pairs: pairs.collect() })
        };
        find().unwrap_or_default()
    }

    /// Writes the new values that have a slot, and returns the other changes.
    pub fn fill<'a>(
        &self,
        resource: &str,
        changes: &'a [Change],
        deadline: Deadline,
    ) -> Result<Vec<&'a Change>, ProgramError> {
        let (xml, rest) = self.split(resource, changes);
        if let Some(xml) = xml {
            ask("cibadmin", &["--modify", "--scope", "nodes", "--xml-text", &xml], deadline)?;
        }
        Ok(rest)
    }

    fn split<'a>(&self, resource: &str, changes: &'a [Change]) -> (Option<String>, Vec<&'a Change>) {
        let (mut pairs, mut rest) = (String::new(), Vec::new());
        for change @ (attribute, value) in changes {
            let (name, scope) = name_and_scope(*attribute, resource);
            match (scope, self.pairs.get(&name), value) {
                (Scope::Permanent, Some(id), Some(value)) => {
                    pairs += &format!(r#"<nvpair id="{}" name="{name}" value="{}"/>"#, escape(id), escape(value));
                }
                _ => rest.push(change),
            }
        }
        let whole = || format!(r#"<instance_attributes id="{}">{pairs}</instance_attributes>"#, escape(&self.set));
        ((!pairs.is_empty()).then(whole), rest)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::attributes::Attribute;

    const CIB: &str = r#"<cib><configuration><nodes>
      <node uname="a"><instance_attributes id="set&amp;a">
        <nvpair id="r" name="revision" value="7"/><nvpair id="shadowed" name="revision" value="6"/>
        <nvpair id="m" name="podman_etcd_mark" value="7"/><nvpair id="i" name="member_id" value="1"/>
        <nvpair id="f" name="force_new_cluster" value="a"/>
      </instance_attributes></node><node uname="b"/></nodes></configuration></cib>"#;

    fn split(node: &str, changes: &[Change]) -> (Option<String>, Vec<Attribute>) {
        let (xml, rest) = Slots::of(&Cib::parse(CIB).unwrap(), node).split("etcd", changes);
        (xml, rest.into_iter().map(|change| change.0).collect())
    }

    #[test]
    fn values_that_exist_change_together_and_stay_text() {
        let changes = [(Attribute::RevisionMark, Some("8".into())), (Attribute::Revision, Some("\"/><x".into()))];
        let wanted = r#"<instance_attributes id="set&amp;a"><nvpair id="m" name="podman_etcd_mark" value="8"/><nvpair id="r" name="revision" value="&quot;/&gt;&lt;x"/></instance_attributes>"#;
        assert_eq!(split("a", &changes), (Some(wanted.into()), vec![]));
        assert_eq!(split("b", &changes), (None, vec![Attribute::RevisionMark, Attribute::Revision]));
    }

    #[test]
    fn a_new_attribute_a_deletion_and_a_transient_one_are_left_over() {
        let value = || Some("1".into());
        let changes =
            [(Attribute::NodeIp, value()), (Attribute::MemberId, None), (Attribute::ForceNewCluster, value())];
        assert_eq!(split("a", &changes), (None, changes.map(|change| change.0).into()));
    }
}
