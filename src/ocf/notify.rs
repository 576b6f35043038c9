//! `notify`: reacts at once to the peer's stop or start. Pacemaker ignores the result, and a monitor can begin or
//! finish whatever is missed here.

use std::time::Instant;

use super::call::Call;
use super::exit::{Code, Exit};
use crate::engine::agent::Agent;
use crate::engine::failure::Failure;
use crate::engine::{drive, observe};
use crate::log;
use rules::actions::Next;
use rules::actions::notify::{LAST_ROUND, Notify};
use rules::memory::Stage;
use rules::state::facts::Occasion;

pub fn notify(call: &Call) -> Exit {
    let (Some(when), Some(operation)) = (call.meta("notify_type"), call.meta("notify_operation")) else {
        return Code::Success.into();
    };
    let mut agent = call.lenient_agent();
    let stops_here = call.listed("stop_uname").contains(&agent.node.name);
    let occasion = match (when.as_str(), operation.as_str()) {
        ("post", "stop") if call.lists_peer(&agent, "stop") && !stops_here => Occasion::PeerStopped,
        ("pre", "stop") if call.lists_peer(&agent, "stop") && !stops_here && relies_on_witness(&agent) => {
            Occasion::PeerStopping
        }
        ("pre", "start") if call.lists_peer(&agent, "start") => Occasion::PeerStarting,
        ("post", "start" | "promote") => Occasion::Notify,
        _ => return Code::Success.into(),
    };
    if agent.is_in_map() {
        react(&mut agent, occasion).unwrap_or_else(log::warn);
    }
    Code::Success.into()
}

fn relies_on_witness(agent: &Agent) -> bool {
    observe::witness(agent).is_some_and(|witness| witness.stance.relies)
}

fn react(agent: &mut Agent, occasion: Occasion) -> Result<(), Failure> {
    let is_idle =
        |agent: &mut Agent| agent.memo.state.stage == Stage::Stopped && observe::process(agent).known().is_none();
    if agent.exclusively(|agent| agent.memo.failure.is_some() || is_idle(agent))? {
        return Ok(());
    }
    let (mut notify, began) = (Notify::default(), Instant::now());
    while agent.deadline.left() > LAST_ROUND {
        let round = drive::round(agent, occasion)?;
        let Next::Again(pause) = notify.after(round.turn(agent, began)) else { break };
        agent.deadline.sleep(pause);
    }
    Ok(())
}
