//! `promote` and `demote`. Promoted means voter, and a demoted voter keeps its vote: it leaves only when it stops.

use std::time::Instant;

use super::call::Call;
use super::exit::{Code, Exit};
use crate::deadline::secs;
use crate::engine::act;
use crate::engine::agent::Agent;
use crate::engine::failure::Failure;
use crate::engine::{drive, observe};
use crate::log;
use rules::actions::Next;
use rules::actions::promote::Promote;
use rules::effects;
use rules::memory::Stage;
use rules::state::facts::Occasion;

pub fn promote(call: &Call) -> Exit {
    become_voter(&mut call.lenient_agent()).unwrap_or_else(|error| Code::Error.because(error))
}

fn become_voter(agent: &mut Agent) -> Result<Exit, Failure> {
    if agent.exclusively(is_stopped)? {
        return Ok(Code::Error.because("etcd is not started; see: podman-etcd status"));
    }
    let (mut promote, began) = (Promote::default(), Instant::now());
    loop {
        let round = drive::round(agent, Occasion::Promote)?;
        match promote.after(round.turn(agent, began)) {
            Next::Again(pause) => agent.deadline.sleep(pause),
            Next::Succeed => {
                agent.exclusively(|agent| agent.memo.state.promoted = true)?;
                return Ok(Code::Success.into());
            }
            Next::MakeWay | Next::Fail | Next::FailLate => return Ok(Code::Error.because(round.problem())),
        }
    }
}

pub fn demote(call: &Call) -> Exit {
    let mut agent = call.lenient_agent();
    let peer_stays_promoted = !call.lists_peer(&agent, "demote");
    let demoted = agent.exclusively(|agent| {
        agent.memo.state.promoted = false;
        if is_stopped(agent) {
            return Code::NotRunning;
        }
        if let Some(status) = observe::etcd::ask(agent, &agent.node, secs(1)).serving().filter(|_| peer_stays_promoted)
        {
            act::carry_out(agent, &effects::handing_over(status)).unwrap_or_else(log::warn);
        }
        Code::Success
    });
    demoted.map_or_else(|error| Code::Error.because(error), Exit::from)
}

fn is_stopped(agent: &mut Agent) -> bool {
    agent.memo.state.stage == Stage::Stopped && observe::process(agent).is_absent()
}
