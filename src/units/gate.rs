//! This program as the fence agent `fence_podman_etcd`, which Pacemaker asks before the real device.

use std::io::Read;
use std::path::Path;
use std::time::{Duration, Instant};

use rules::decide::Write;
use rules::fencing::gate::{Fencer, Gate, Next};

use crate::config::params::Params;
use crate::deadline::{Deadline, secs};
use crate::engine::agent::{Agent, DEFAULT_RUN_ROOT};
use crate::engine::witness;
use crate::log;
use crate::pair::instance::{PATIENCE, Resource};
use crate::sys::gate::AGENT;
use crate::sys::host::process::Process;
use crate::sys::pacemaker::cib::Cib;
use crate::sys::store::history::{self, Event};

const LOOK_EVERY: Duration = secs(1);
const METADATA: &str = r#"<?xml version="1.0"?>
<resource-agent name="fence_podman_etcd" shortdesc="Holds fencing up on the node that has lost at podman-etcd's witness">
<longdesc>It switches nothing off. `podman-etcd witness set` puts it before the real device on each fencing level.</longdesc>
<parameters>
<parameter name="action" unique="0" required="0"><content type="string" default="reboot"/><shortdesc lang="en">The fencing action</shortdesc></parameter>
<parameter name="resource" unique="0" required="1"><content type="string"/><shortdesc lang="en">The podman-etcd resource</shortdesc></parameter>
</parameters>
<actions><action name="on" automatic="0"/><action name="off"/><action name="reboot"/><action name="monitor"/><action name="metadata"/></actions>
</resource-agent>
"#;

pub fn is_called() -> bool {
    std::env::args_os().next().is_some_and(|program| Path::new(&program).ends_with(AGENT))
}

/// Pacemaker gives its options as lines on standard input. pcs asks for the metadata by arguments.
pub fn run() -> u8 {
    let mut input = String::new();
    if std::env::args_os().any(|word| word == "metadata") {
        input = "action=metadata".into();
    } else if std::io::stdin().take(64 << 10).read_to_string(&mut input).is_err() {
        return 1;
    }
    let option = |name: &str| input.lines().rev().find_map(|line| line.strip_prefix(name)?.strip_prefix('='));
    match (option("action"), option("nodename")) {
        (Some("metadata"), _) => std::io::Write::write_all(&mut std::io::stdout(), METADATA.as_bytes()).is_err().into(),
        (Some("on" | "monitor" | "status" | "validate-all"), _) => 0,
        (Some("off"), Some(peer)) => {
            log::open_syslog("gate");
            let outcome = decide(option("resource"), peer);
            match &outcome {
                Ok(why) => log::info(format_args!("[gate] {peer} may be fenced: {why}")),
                Err(why) => log::warn(format_args!("[gate] not fencing {peer}: {why}")),
            }
            outcome.is_err().into()
        }
        // Pacemaker turns a reboot into an off and an on wherever another device follows.
        _ => 1,
    }
}

fn decide(resource: Option<&str>, peer: &str) -> Result<&'static str, String> {
    let cib = Cib::query(Deadline::after(PATIENCE)).map_err(|why| why.to_string())?;
    if !cib.is_gate_backed(peer) {
        return Err("the gate switches nothing off, and no device follows it; run: podman-etcd doctor".into());
    }
    if cib.is_member(peer) {
        return Ok("it is a member of the cluster, so this is no split");
    }
    let Ok(Some(resource)) = Resource::among(&cib, resource) else { return Ok("there is no such resource") };
    let params = Params::lenient(&|name| resource.values.get(name).cloned());
    let name = cib.node_names().into_iter().find(|name| *name != peer).map(String::from);
    let mut agent = Agent::new(params, &resource.id, name, DEFAULT_RUN_ROOT.into(), Deadline::after(PATIENCE));
    if agent.store.memo().notes.job.is_some_and(|job| job == "seed") {
        return Ok("an operator has ordered this node to go on");
    }
    let (mut gate, began) = (Gate::default(), Instant::now());
    loop {
        agent.deadline = Deadline::after(PATIENCE);
        let Some(fencer) = fencer(&agent).filter(|it| !it.is_suspended()) else { return Ok("no witness is in use") };
        // Pacemaker starts nothing while this fencing is pending, and asks again if it still wants one.
        let is_back = began.elapsed() >= LOOK_EVERY && Cib::query(agent.deadline).is_ok_and(|it| it.is_member(peer));
        let next = match gate.next(&fencer, &witness::read(&agent, Some(fencer.stance)), began.elapsed()) {
            Next::Contend(_) | Next::Wait if is_back => Next::Shut("it is back in the cluster".into()),
            next => next,
        };
        match next {
            Next::Open(why) => return Ok(why),
            Next::Shut(why) => {
                let event =
                    Event::now(&agent.node.name, "gate", &format!("not fencing {peer}: {why}"), began.elapsed());
                history::append(&agent.store, &event).unwrap_or_else(log::debug);
                return Err(why);
            }
            Next::Contend(record @ Write::Record { .. }) if witness::write(&mut agent, record, false).is_ok() => {}
            Next::Contend(_) | Next::Wait => std::thread::sleep(LOOK_EVERY),
        }
    }
}

fn fencer(agent: &Agent) -> Option<Fencer> {
    let (store, chain) = (&agent.store, agent.store.witness().ok()??.chain);
    let stance = store.stance().ok()?.filter(|stance| stance.chain == chain)?;
    let is_alone = store.record().is_ok_and(|record| record.is_some_and(|record| record.alone));
    Some(Fencer { stance, holds_permit: store.permit(Process::controller()) == Some(stance.member), is_alone })
}
