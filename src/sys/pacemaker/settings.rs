//! Which of the CIB's values for a setting is in force.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::ask;
use super::cib::Cib;
use super::xml::Element;
use crate::deadline::Deadline;
use crate::sys::host::program::ProgramError;

const CRM_RESOURCE: &str = "crm_resource";
const META: &str = "meta_attributes";
const PARAMETERS: &str = "instance_attributes";

struct Setting<'a> {
    name: &'a str,
    value: &'a str,
    /// Where and when it holds, if not always.
    rule: Option<&'a Element>,
}

impl Setting<'_> {
    /// The node that the rule names, if that is all it does. Any other rule is for Pacemaker to work out.
    fn only_on(&self) -> Option<&str> {
        let [test] = self.rule?.children.as_slice() else { return None };
        test.get("value").filter(|_| test.has("attribute", "#uname") && test.has("operation", "eq"))
    }
}

impl Cib {
    /// For a cluster option that `Status::option` does not show.
    pub fn property(&self, name: &str) -> Option<&str> {
        unruled(&self.settings(self.0.at("configuration/crm_config"), "cluster_property_set"), name)
    }

    /// A meta attribute of the resource, from itself, its group or clone, or the defaults.
    pub fn meta(&self, resource: &str, name: &str) -> Option<&str> {
        unruled(&self.metas(resource), name)
    }

    pub fn is_disabled(&self, resource: &str) -> bool {
        self.meta(resource, "target-role").is_some_and(|role| role.eq_ignore_ascii_case("stopped"))
    }

    /// The ID of the resource, group or clone that gives the resource this meta attribute.
    pub fn meta_owner(&self, resource: &str, name: &str) -> Option<&str> {
        let sets_it = |owner: &&Element| self.settings([*owner], META).iter().any(|setting| setting.name == name);
        self.lineage(resource).into_iter().find(sets_it)?.get("id")
    }

    /// Like `meta`, but Pacemaker is asked about a value that a rule sets.
    pub fn meta_in_force(&self, id: &str, name: &str, deadline: Deadline) -> Result<Option<String>, ProgramError> {
        if !self.metas(id).iter().any(|setting| setting.name == name && setting.rule.is_some()) {
            return Ok(self.meta(id, name).map(str::to_owned));
        }
        get(&["--resource", id, "--meta", "--get-parameter", name], deadline)
    }

    /// Pacemaker cannot be asked about a node where the resource is stopped, so a set for one `node` is read here.
    pub fn parameters(&self, resource: &str, node: Option<&str>) -> BTreeMap<String, String> {
        let is_here = |it: &Setting| it.only_on().zip(node).is_some_and(|(one, node)| one.eq_ignore_ascii_case(node));
        let settings = self.settings(self.lineage(resource), PARAMETERS).into_iter();
        let settings = settings.filter(|setting| setting.rule.is_none() || is_here(setting));
        settings.rev().map(|setting| (setting.name.into(), setting.value.into())).collect()
    }

    /// Like `parameters`, but Pacemaker is asked about those that any other rule sets.
    pub fn parameters_in_force(
        &self,
        resource: &str,
        node: &str,
        deadline: Deadline,
    ) -> Result<BTreeMap<String, String>, ProgramError> {
        let mut values = self.parameters(resource, Some(node));
        let mut ruled = self.settings(self.lineage(resource), PARAMETERS);
        ruled.retain(|setting| setting.rule.is_some() && setting.only_on().is_none());
        if ruled.is_empty() {
            return Ok(values);
        }
        let instance = self.instance_for(resource, node, deadline);
        for Setting { name, .. } in ruled {
            values.remove(name);
            let value = get(&["--resource", &instance, "--get-parameter", name], deadline)?;
            values.extend(value.map(|value| (name.to_owned(), value)));
        }
        Ok(values)
    }

    /// `--get-parameter` ignores `--node`, and applies rules for the node that the instance runs on. So this is the
    /// instance on `node`, or else a stopped one, to which no other node's rules apply.
    fn instance_for(&self, resource: &str, node: &str, deadline: Deadline) -> String {
        let located = (0..self.node_names().len()).filter_map(|number| {
            let instance = format!("{resource}:{number}");
            let place = get(&["--resource", &instance, "--locate", "--quiet"], deadline).ok()?;
            place.as_ref().is_none_or(|place| place == node).then_some((place, instance))
        });
        located.max().map_or_else(|| resource.into(), |(_, instance)| instance)
    }

    /// The `class` or `type` of a primitive, which may be its template's.
    pub fn agent<'a>(&'a self, primitive: &'a Element, attribute: &str) -> Option<&'a str> {
        primitive.get(attribute).or_else(|| self.template_of(primitive)?.get(attribute))
    }

    /// The primitive's operations, before its template's.
    pub fn operations(&self, resource: &str) -> Vec<&Element> {
        let primitive = self.lineage(resource).into_iter().next();
        let owners = primitive.into_iter().chain(primitive.and_then(|it| self.template_of(it)));
        let lists = owners.flat_map(|owner| owner.at("operations")).filter_map(|list| self.resolved(list));
        lists.flat_map(|list| list.at("op")).collect()
    }

    /// An operation's `timeout` or `interval`, or the default for it.
    pub fn operation_setting<'a>(&'a self, op: Option<&'a Element>, name: &str) -> Option<&'a str> {
        let owners = op.into_iter().chain(self.0.at("configuration/op_defaults"));
        op.and_then(|op| op.get(name)).or_else(|| unruled(&self.settings(owners, META), name))
    }

    /// The resource, then its group, then its clone.
    pub fn lineage(&self, resource: &str) -> Vec<&Element> {
        let is_it = |element: &Element| element.has("id", resource);
        let inner = |outer: &Element| ["primitive", "group"].iter().flat_map(|kind| outer.all(kind)).any(is_it);
        let all = ["primitive", "group", "clone"].into_iter().flat_map(|kind| self.0.all(kind));
        all.filter(|element| is_it(element) || inner(element)).collect()
    }

    fn metas(&self, resource: &str) -> Vec<Setting<'_>> {
        self.settings(self.lineage(resource).into_iter().chain(self.0.at("configuration/rsc_defaults")), META)
    }

    /// Strongest first: by owner, then the bootstrap options, then by score. Of two sets with one score Pacemaker
    /// takes the later, and of two values in one set the earlier.
    fn settings<'a>(&'a self, owners: impl IntoIterator<Item = &'a Element>, kind: &str) -> Vec<Setting<'a>> {
        let mut settings = Vec::new();
        for owner in owners {
            let sets = self.template_of(owner).into_iter().chain([owner]).flat_map(|holder| holder.at(kind));
            let mut sets: Vec<_> = sets.rev().filter_map(|set| self.resolved(set)).collect();
            sets.sort_by_key(|set| Reverse((set.has("id", "cib-bootstrap-options"), set.get("score").map_or(0, rank))));
            for set in sets {
                let rule = set.at("rule").pop().map(|rule| self.resolved(rule).unwrap_or(rule));
                settings.extend(set.at("nvpair").into_iter().filter_map(|pair| {
                    let source = self.resolved(pair)?;
                    Some(Setting { name: pair.get("name").or(source.get("name"))?, value: source.get("value")?, rule })
                }));
            }
        }
        settings
    }

    fn template_of(&self, primitive: &Element) -> Option<&Element> {
        self.find("template", primitive.get("template")?)
    }

    fn resolved<'a>(&'a self, element: &'a Element) -> Option<&'a Element> {
        element.get("id-ref").map_or(Some(element), |id| self.find(&element.name, id))
    }

    pub fn has(&self, kind: &str, id: &str) -> bool {
        self.find(kind, id).is_some()
    }

    fn find(&self, kind: &str, id: &str) -> Option<&Element> {
        self.0.all(kind).into_iter().find(|element| element.has("id", id))
    }
}

fn unruled<'a>(settings: &[Setting<'a>], name: &str) -> Option<&'a str> {
    settings.iter().find(|setting| setting.name == name && setting.rule.is_none()).map(|setting| setting.value)
}

/// crm_resource succeeds and prints nothing if there is no answer.
fn get(arguments: &[&str], deadline: Deadline) -> Result<Option<String>, ProgramError> {
    Ok(Some(ask(CRM_RESOURCE, arguments, deadline)?.trim().to_owned()).filter(|value| !value.is_empty()))
}

/// A score with its sign.
pub fn rank(score: &str) -> i64 {
    score.replace("INFINITY", "1000000").parse().unwrap_or(0)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn cib(inner: &str) -> Cib {
        Cib::parse(&format!("<cib><configuration><nodes/>{inner}</configuration></cib>")).unwrap()
    }

    #[test]
    fn the_bootstrap_options_win_then_the_highest_score_then_the_last_set() {
        let winner = |sets: &[&str]| {
            let set =
                |(n, it)| format!("<cluster_property_set {it}><nvpair name='p' value='{n}'/></cluster_property_set>");
            let sets: String = sets.iter().enumerate().map(set).collect();
            cib(&format!("<crm_config>{sets}</crm_config>")).property("p").unwrap().to_owned()
        };
        assert_eq!(winner(&["score='INFINITY'", "id='cib-bootstrap-options'", ""]), "1");
        assert_eq!(winner(&["score='9'", "score='+INFINITY'", "score='10'"]), "1");
        assert_eq!(winner(&["", "", "score='-INFINITY'"]), "1");
    }

    #[test]
    fn templates_references_and_groups_count_and_a_set_for_one_node_holds_only_there() {
        let cib = cib("<resources><template id='t' type='podman-etcd'><instance_attributes>
              <nvpair name='a' value='template'/><nvpair id='p' name='b' value='template'/></instance_attributes></template>
            <clone id='c'><group id='g'><primitive id='e' template='t'><meta_attributes id-ref='shared'/>
              <instance_attributes><nvpair name='a' value='own'/><nvpair id-ref='p' name='c'/></instance_attributes>
              <instance_attributes score='9'><nvpair name='a' value='ruled'/>
                <rule><expression attribute='#uname' operation='eq' value='n1'/></rule></instance_attributes></primitive>
              <meta_attributes><nvpair name='n' value='group'/></meta_attributes></group></clone>
            <primitive id='other'><meta_attributes id='shared'><nvpair name='m' value='shared'/></meta_attributes></primitive>
            </resources>");
        assert_eq!(cib.parameters("e", None).into_values().collect::<Vec<_>>(), ["own", "template", "template"]);
        assert_eq!(["n1", "n10"].map(|node| cib.parameters("e", Some(node))["a"].clone()), ["ruled", "own"]);
        assert_eq!([cib.meta("e", "m"), cib.meta("e", "n"), cib.meta("c", "n")], [Some("shared"), Some("group"), None]);
        assert_eq!(cib.meta_owner("e", "n"), Some("g"));
        assert_eq!(cib.agent(cib.lineage("e")[0], "type"), Some("podman-etcd"));
    }
}
