//! Where a node stands with Pacemaker, and what keeps Pacemaker from running the agent there.

use rules::health::{Activity, Await, NodeState, Place};
use rules::state::advice::{Advice, Problem, word};
use rules::state::facts::Presence;

use crate::pair::instance::Resource;
use crate::sys::host::program::ProgramError;
use crate::sys::pacemaker::cib::{Cib, score};
use crate::sys::pacemaker::is_true;
use crate::sys::pacemaker::plan::Plan;
use crate::sys::pacemaker::status::Status;
use crate::sys::pacemaker::xml::Element;

/// What is asked of Pacemaker only where the answer counts.
pub struct Questions<'a> {
    pub plan: &'a dyn Fn() -> Option<Plan>,
    /// Whether the last try to fence this node has failed, or that cannot be told.
    pub fencing_fails: &'a dyn Fn(&str) -> bool,
}

/// `answer` is `None` where no Pacemaker runs on this node, `me`.
pub fn place(
    answer: Option<&Result<(Cib, Status), ProgramError>>,
    resource: &Resource,
    node: &str,
    me: &str,
    ask: &Questions,
) -> Place {
    match answer {
        None if node == me => {
            hindered(NodeState::Down, format!("Pacemaker is not running on {me}"), Advice::run("pcs cluster start"))
        }
        Some(Err(error)) if node == me => {
            hindered(NodeState::Unknown, format!("Pacemaker does not answer: {error}"), Advice::restart_pacemaker())
        }
        None | Some(Err(_)) => Place::of(NodeState::Unknown),
        Some(Ok((cib, status))) => {
            let view = View { cib, status, resource, node };
            view.absence()
                .or_else(|| view.standstill())
                .or_else(|| view.deadlock(ask))
                .or_else(|| view.exclusion())
                .unwrap_or_else(|| {
                    let activity = view.activity();
                    let is_idle = activity == Activity::Stopped
                        && (ask.plan)().is_some_and(|plan| !plan.starts(&resource.id, node));
                    Place { unplanned: is_idle.then(|| view.neglect()), ..Place::of(NodeState::Online(activity)) }
                })
        }
    }
}

/// What would keep the resource from starting on this node even with quorum, and with its peer fenced.
pub fn beyond_quorum(cib: &Cib, status: &Status, resource: &Resource, node: &str) -> Option<Problem> {
    let view = View { cib, status, resource, node };
    view.absence().or_else(|| view.standstill()).or_else(|| view.exclusion())?.problem
}

fn hindered(state: NodeState, why: String, cure: Advice) -> Place {
    Place::hindered(state, cure.cures(why))
}

struct View<'a> {
    cib: &'a Cib,
    status: &'a Status,
    resource: &'a Resource,
    node: &'a str,
}

impl View<'_> {
    fn nodes(&self) -> impl Iterator<Item = &Element> {
        self.status.0.at("nodes/node").into_iter()
    }

    fn is(&self, flag: &str) -> bool {
        self.nodes().any(|node| node.has("name", self.node) && node.has(flag, "true"))
    }

    fn controller_is(&self, flag: &str) -> bool {
        self.status.0.at("summary/current_dc").iter().any(|dc| dc.has(flag, "true"))
    }

    fn meta(&self, name: &str) -> Option<&str> {
        self.cib.meta(&self.resource.id, name)
    }

    /// The command that ends a meta attribute's effect. `usual` is given the resource that has it. Such commands of
    /// `pcs` only delete a resource's own value, and so cannot undo a default.
    fn undoing(&self, name: &str, wanted: &str, usual: impl FnOnce(&str) -> String) -> String {
        let id = &self.resource.id;
        self.cib.meta_owner(id, name).map_or_else(|| format!("pcs resource meta {id} {name}={wanted}"), usual)
    }

    fn activity(&self) -> Activity {
        let here = self.status.instance_on(&self.resource.id, self.node);
        match (self.status.presence(self.cib, &self.resource.id, self.node), here) {
            (Presence::Starting, _) => Activity::Starting,
            (_, None) => Activity::Stopped,
            (_, Some(it)) if it.has("role", "Stopping") || it.has("pending", "Stopping") => Activity::Stopping,
            (_, Some(it)) if it.has("failed", "true") => Activity::Failed,
            (_, Some(it)) if it.has("role", "Promoted") => Activity::Promoted,
            (_, Some(_)) => Activity::Started,
        }
    }

    fn absence(&self) -> Option<Place> {
        let node = self.node;
        if !self.controller_is("present") {
            let wait = Advice::status().after("That usually takes 20 s.");
            return Some(hindered(NodeState::Unknown, "Pacemaker is still electing its controller".into(), wait));
        }
        let start = Advice::run("pcs cluster start").on(node);
        if self.is("pending") && !self.is("unclean") {
            let why = format!("{node} is not in Pacemaker's cluster, though it is up");
            let start = start.after("Joining takes some seconds. If Pacemaker does not run there:");
            return Some(hindered(NodeState::Joining, why, start));
        }
        if self.is("online") && !self.is("pending") {
            return None;
        }
        let state = if self.is("unclean") { NodeState::Unclean } else { NodeState::Offline };
        let (why, power) = (format!("{node} is not in Pacemaker's cluster"), format!("Power {node} on, if it is off."));
        // Pacemaker leaves the instance there as it last saw it, and so the other node may not go on.
        if self.is("maintenance") && self.status.instance_on(&self.resource.id, node).is_some() {
            let hint = format!("{power} If it cannot come back, end its maintenance. Pacemaker then fences it:");
            let end = Advice::run(format!("pcs node unmaintenance {}", word(node))).after(hint);
            return Some(hindered(state, format!("{why}, and is in maintenance"), end));
        }
        Some(hindered(state, why, start.after(power)))
    }

    /// What stops every action, on either node.
    fn standstill(&self) -> Option<Place> {
        let id = &self.resource.id;
        let unmanaged = |why: &str, cure: String| Some(hindered(NodeState::Unmanaged, why.into(), Advice::run(cure)));
        if self.status.option("maintenance-mode") == Some("true") {
            return unmanaged("the cluster is in maintenance mode", "pcs property set maintenance-mode=false".into());
        }
        if self.is("maintenance") {
            return unmanaged(
                &format!("{} is in maintenance", self.node),
                format!("pcs node unmaintenance {}", self.node),
            );
        }
        // Without the option, a monitor that `unmanage --monitor` disabled would stay off.
        let manage = format!("pcs resource manage {id} --monitor");
        if self.meta("is-managed").is_some_and(|managed| !is_true(managed)) {
            return unmanaged("the resource is unmanaged", self.undoing("is-managed", "true", |_| manage.clone()));
        }
        if self.meta("maintenance").is_some_and(is_true) {
            let cure = self.undoing("maintenance", "false", |owner| format!("pcs resource meta {owner} maintenance="));
            return unmanaged("the resource is in maintenance", cure);
        }
        let instance = self.status.instance_on(id, self.node);
        if instance.is_some_and(|it| it.has("failed", "true") && it.has("blocked", "true")) && !self.is("unclean") {
            let why = format!("an action has failed on {}, and Pacemaker does not recover it", self.node);
            return Some(hindered(NodeState::Blocked, why, Advice::run(format!("pcs resource cleanup {id}"))));
        }
        instance.filter(|it| it.has("managed", "false"))?;
        unmanaged("the resource is unmanaged", manage)
    }

    /// Pacemaker waits for quorum, or for a fencing.
    fn deadlock(&self, ask: &Questions) -> Option<Place> {
        let has_quorum = self.controller_is("with_quorum");
        let lost =
            self.nodes().find(|node| node.has("unclean", "true") || (node.has("online", "false") && !has_quorum))?;
        let peer = lost.get("name")?;
        let held_up = |what, why, cure| hindered(NodeState::Waiting(what, self.activity()), why, cure);
        if !has_quorum && self.status.option("no-quorum-policy") != Some("ignore") {
            let hint = format!(
                "Bring {peer} back. If that is impossible, make sure that it is off. Only then go on, which loses \
                 any data that `seed` or `restore` chose on {peer} while this node was away:"
            );
            let unblock = Advice::run("pcs quorum unblock").after(hint);
            return Some(held_up(Await::Quorum, format!("Pacemaker has no quorum without {peer}"), unblock));
        }
        if !(lost.has("unclean", "true") && self.status.fencing_is_on()) {
            return None;
        }
        let why = format!("{peer} is lost and not yet fenced");
        if !(ask.fencing_fails)(peer) {
            return Some(held_up(Await::Fencing, why, Advice::see("pcs stonith history")));
        }
        let hint = format!(
            "Repair the fence device, and nothing is lost. Otherwise switch {peer} off by hand. Only then give your word \
             that it is off, as a node that still runs makes a second cluster:"
        );
        let confirm = Advice::run(format!("pcs stonith confirm {}", word(peer))).after(hint);
        Some(held_up(Await::FailedFencing, format!("{why}, as fencing has failed"), confirm))
    }

    /// What keeps the resource off this node.
    fn exclusion(&self) -> Option<Place> {
        let (id, node) = (&self.resource.id, self.node);
        let place = |state, why, cure: String| Some(hindered(state, why, Advice::run(cure)));
        if self.is("standby") {
            return place(NodeState::Standby, format!("{node} is in standby"), format!("pcs node unstandby {node}"));
        }
        let bans = |ban: &&Element| {
            let is_ours = ban.get("resource").is_some_and(|id| self.resource.is_called(id));
            is_ours && ban.has("node", node) && ban.has("weight", "-1000000") && !ban.has("promoted-only", "true")
        };
        if let Some(ban) = self.status.0.at("bans/ban").into_iter().find(bans) {
            // A rule's ban has the ID of the rule.
            let holds_it =
                |it: &&Element| [*it].into_iter().chain(it.all("rule")).any(|it| it.get("id") == ban.get("id"));
            let constraint = self.cib.0.all("rsc_location").into_iter().find(holds_it).unwrap_or(ban);
            let cure = format!("pcs constraint delete {}", word(constraint.get("id")?));
            return place(NodeState::Banned, format!("the resource is banned from {node}"), cure);
        }
        if self.status.option("stop-all-resources") == Some("true") {
            return place(
                NodeState::AllStopped,
                "every resource is stopped".into(),
                "pcs property set stop-all-resources=".into(),
            );
        }
        let threshold = self.meta("migration-threshold").map(score).filter(|limit| *limit > 0);
        let failures: u64 = self.cib.fail_counts(id, node).iter().map(|(_, count)| count).sum();
        if failures >= threshold.unwrap_or(score("INFINITY")) {
            let why = format!("the resource has failed too often on {node}");
            return place(NodeState::Banned, why, format!("pcs resource cleanup {id}"));
        }
        let enable = self.undoing("target-role", "Started", |_| format!("pcs resource enable {id}"));
        if self.cib.is_disabled(id) {
            place(NodeState::Disabled, "the resource is disabled".into(), enable)
        } else {
            None
        }
    }

    /// Why the scheduler starts nothing here, though no setting of this resource forbids it.
    fn neglect(&self) -> Problem {
        let is_ours = |it: &Element, side| it.get(side).is_some_and(|id| self.resource.is_called(id));
        let needs =
            [("rsc_colocation", "rsc", "with-rsc"), ("rsc_order", "then", "first")].map(|(kind, ours, other)| {
                Vec::from_iter(
                    self.cib.0.all(kind).into_iter().filter(|it| is_ours(it, ours)).filter_map(|it| it.get(other)),
                )
            });
        let is_disabled =
            |id: &&str| self.cib.meta(id, "target-role").is_some_and(|it| it.eq_ignore_ascii_case("stopped"));
        let why = format!("Pacemaker plans no start on {}", self.node);
        match needs.concat().into_iter().find(is_disabled) {
            Some(id) => {
                Advice::run(format!("pcs resource enable {}", word(id))).cures(format!("{why}: {id} is disabled"))
            }
            None => Advice::retry(
                "Mend the resource or the constraint that `crm_simulate --live-check --run --show-scores` shows with a \
                 score of -INFINITY.",
            )
            .cures(why),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const CIB: &str = "<cib><configuration><crm_config><cluster_property_set></cluster_property_set>
        </crm_config><nodes/><resources><clone id='etcd-clone'><primitive id='etcd' type='podman-etcd'/>
        <meta_attributes><!--meta--></meta_attributes></clone></resources><constraints/>
        </configuration><status><node_state uname='a'><transient_attributes><instance_attributes><!--count-->
        </instance_attributes></transient_attributes></node_state></status></cib>
        <pacemaker-result><summary><current_dc present='true' with_quorum='true'/>
        <cluster_options stonith-enabled='true'/></summary><nodes>
        <node name='a' online='true' unclean='false' pending='false'/>
        <node name='b' pending='false' online='true' unclean='false'/></nodes>
        <resources><resource id='etcd' role='Started'><node name='a'/></resource></resources><bans><!--ban--></bans></pacemaker-result>";
    const LOST: (&str, &str) = ("online='true' unclean='false'/>", "online='false' unclean='true'/>");

    const FAILING: Questions = Questions { plan: &|| None, fencing_fails: &|_| true };

    fn place(node: &str, changes: &[(&str, &str)]) -> (&'static str, String) {
        place_with(&FAILING, node, changes)
    }

    fn place_with(ask: &Questions, node: &str, changes: &[(&str, &str)]) -> (&'static str, String) {
        let text = changes.iter().fold(CIB.to_owned(), |text, (from, to)| text.replace(from, to));
        let cib = Cib::parse(&text).unwrap();
        let resource = Resource::among(&cib, None).unwrap().unwrap();
        let place = super::place(Some(&Ok((cib, Status::parse(&text).unwrap()))), &resource, node, "a", ask);
        (place.state.word(), place.problem.map(|problem| problem.cure.command).unwrap_or_default())
    }

    #[test]
    fn each_problem_has_its_command() {
        let ban = "<ban id='no' resource='etcd-clone' node='a' weight='-1000000'/>";
        let default = |name, value| {
            format!(
                "<rsc_defaults><meta_attributes><nvpair name='{name}' value='{value}'/></meta_attributes></rsc_defaults>"
            )
        };
        for (change, state, command) in [
            (("<!--ban-->", ""), "started", ""),
            (("<!--ban-->", ban), "banned", "pcs constraint delete no"),
            (("<!--ban-->", &ban.replace("node=", "promoted-only='true' node=")), "started", ""),
            (("name='a' online", "name='a' standby='true' online"), "standby", "pcs node unstandby a"),
            (("<!--meta-->", "<nvpair name='target-role' value='stopped'/>"), "disabled", "pcs resource enable etcd"),
            (
                ("<!--meta-->", "<nvpair name='is-managed' value='false'/>"),
                "unmanaged",
                "pcs resource manage etcd --monitor",
            ),
            (
                ("<!--meta-->", "<nvpair name='maintenance' value='true'/>"),
                "unmanaged",
                "pcs resource meta etcd-clone maintenance=",
            ),
            (
                ("<constraints/>", &default("is-managed", "false")),
                "unmanaged",
                "pcs resource meta etcd is-managed=true",
            ),
            (
                ("<constraints/>", &default("target-role", "Stopped")),
                "disabled",
                "pcs resource meta etcd target-role=Started",
            ),
            (("role='Started'", "role='Started' failed='true' blocked='true'"), "failed", "pcs resource cleanup etcd"),
            (("unclean='false' pending='false'", "unclean='false' pending='true'"), "offline", "pcs cluster start"),
            (("<!--count-->", "<nvpair name='fail-count-etcd#start_0' value='7'/>"), "started", ""),
            (
                ("<!--count-->", "<nvpair name='fail-count-etcd#start_0' value='INFINITY'/>"),
                "banned",
                "pcs resource cleanup etcd",
            ),
            (
                ("<cluster_options", "<cluster_options maintenance-mode='true'"),
                "unmanaged",
                "pcs property set maintenance-mode=false",
            ),
        ] {
            assert_eq!(place("a", &[change]), (state, command.into()), "{change:?}");
        }
    }

    #[test]
    fn a_node_that_is_joining_is_not_said_to_be_off() {
        let text = CIB.replace("pending='false' online", "pending='true' online");
        let (cib, status) = (Cib::parse(&text).unwrap(), Status::parse(&text).unwrap());
        let resource = Resource::among(&cib, None).unwrap().unwrap();
        let place = super::place(Some(&Ok((cib, status))), &resource, "b", "a", &FAILING);
        assert!(
            place.state == NodeState::Joining
                && !place.is_present()
                && place.problem.unwrap().why.ends_with("though it is up")
        );
    }

    #[test]
    fn a_dead_peer_in_maintenance_is_taken_out_of_it_only_while_its_instance_is_listed() {
        let (dead, listed) =
            ((LOST.0, "online='false' maintenance='true'/>"), ("<node name='a'/>", "<node name='b'/>"));
        assert_eq!(place("b", &[dead, listed]).1, "pcs node unmaintenance b");
        assert_eq!(place("b", &[dead]).1, "pcs cluster start");
    }

    #[test]
    fn a_lost_peer_needs_quorum_first_and_then_fencing() {
        assert_eq!(place("a", &[LOST, ("with_quorum='true'", "with_quorum='false'")]).1, "pcs quorum unblock");
        assert_eq!(place("a", &[LOST]).1, "pcs stonith confirm b");
        let under_way = Questions { fencing_fails: &|_| false, ..FAILING };
        assert_eq!(place_with(&under_way, "a", &[LOST]).1, "pcs stonith history");
        assert_eq!(place("a", &[(LOST.0, "online='false' unclean='false'/>")]).1, "");
        assert_eq!(place("b", &[LOST]), ("unclean", "pcs cluster start".into()));
    }
}
