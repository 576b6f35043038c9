//! What Pacemaker says about an action through the environment.

use std::time::Duration;

use super::metadata;
use crate::config::params::{ParamError, Params};
use crate::deadline::{Deadline, millis, secs};
use crate::engine::agent::{Agent, DEFAULT_RUN_ROOT};
use crate::sys::pacemaker::{is_true, resource_of};

pub struct Call {
    pub timeout: Duration,
    deadline: Deadline,
}

pub fn variable(name: &str) -> Option<String> {
    std::env::var_os(name).map(|value| value.to_string_lossy().into_owned())
}

fn parameter(name: &str) -> Option<String> {
    variable(&format!("OCF_RESKEY_{name}"))
}

impl Call {
    pub fn from_environment(action: &str) -> Call {
        let given = parameter("CRM_meta_timeout").and_then(|text| text.trim().parse::<u32>().ok()).filter(|ms| *ms > 0);
        let advertised = metadata::ACTIONS.iter().find(|known| known.name == action).map_or(20, |known| known.timeout);
        let timeout = given.map_or(secs(advertised.into()), |ms| millis(ms.into()));
        Call { timeout, deadline: Deadline::after(timeout - (timeout / 5).min(secs(4))) }
    }

    pub fn meta(&self, name: &str) -> Option<String> {
        parameter(&format!("CRM_meta_{name}")).map(|text| text.trim().to_owned()).filter(|text| !text.is_empty())
    }

    pub fn instance(&self) -> String {
        variable("OCF_RESOURCE_INSTANCE").filter(|name| !name.is_empty()).unwrap_or_else(|| "etcd".into())
    }

    pub fn is_probe(&self) -> bool {
        self.meta("interval").is_none_or(|interval| interval == "0")
    }

    /// The words of a notification list, such as `stop_uname`.
    pub fn listed(&self, list: &str) -> Vec<String> {
        self.meta(&format!("notify_{list}")).unwrap_or_default().split_whitespace().map(str::to_owned).collect()
    }

    pub fn lists_peer(&self, agent: &Agent, operation: &str) -> bool {
        agent.peer.as_ref().is_some_and(|peer| self.listed(&format!("{operation}_uname")).contains(&peer.name))
    }

    /// Whether this call is OpenShift's documented rescue, which sets `start_resource` by hand. Pacemaker always sets
    /// the node names beside it.
    pub fn is_rescue(&self) -> bool {
        self.listed("start_resource").len() == 1 && parameter("CRM_meta_notify_start_uname").is_none()
    }

    pub fn params(&self) -> Result<Params, ParamError> {
        Params::parse(&parameter)
    }

    /// An agent whose bad parameters fall back to their defaults. For an etcd that already runs, a wrong parameter is
    /// no reason to stop caring for it.
    pub fn lenient_agent(&self) -> Agent {
        self.agent(Params::lenient(&parameter))
    }

    pub fn agent(&self, params: Params) -> Agent {
        let run_root = variable("HA_RSCTMP").filter(|path| !path.is_empty()).unwrap_or_else(|| DEFAULT_RUN_ROOT.into());
        let mut agent =
            Agent::new(params, resource_of(&self.instance()), self.meta("on_node"), run_root.into(), self.deadline);
        // Pacemaker passes `promoted-max` to the instances of a promotable clone, and not `promotable` itself.
        agent.promotable =
            self.meta("promoted_max").is_some() || self.meta("promotable").is_some_and(|text| is_true(&text));
        agent
    }
}
