//! The two machines and their power controller, which answers the fence agent.

use crate::journal::Timeline;
use crate::machine::{Identity, Machine};
use crate::shell::{lock, now};
use anyhow::{Context, Result};
use std::fs;
use std::path::Path;
use std::sync::{Mutex, MutexGuard};

/// One of the two places in the cluster. `A` sorts first by name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Node {
    A,
    B,
}

pub const BOTH: [Node; 2] = [Node::A, Node::B];

impl Node {
    pub fn peer(self) -> Self {
        BOTH[1 - self as usize]
    }
}

/// How a node's fence device answers a request to switch that node.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum FenceDevice {
    #[default]
    Works,
    Fails,
    Hangs,
}

#[derive(Clone, Copy)]
pub struct Fencing {
    pub victim: Node,
    pub at: f64,
    /// The victim had power, and no scenario had said that it might be fenced.
    pub surprise: bool,
}

#[derive(Default)]
pub struct Outlet {
    pub device: FenceDevice,
    /// Stays off after fencing, until it is booted by hand.
    pub held_off: bool,
    pub may_be_fenced: bool,
    /// Requests that the device has failed or left hanging.
    pub refusals: usize,
    boot_at: Option<f64>,
}

pub struct Rack {
    machines: [Machine; 2],
    identities: Mutex<[Identity; 2]>,
    outlets: [Mutex<Outlet>; 2],
    boot_seconds: f64,
    pub fencings: Mutex<Vec<Fencing>>,
    pub timeline: Timeline,
}

impl Rack {
    pub fn new(identities: [Identity; 2], boot_seconds: f64, timeline: Timeline) -> Result<Self> {
        let (machines, identities) = ([Machine::new(0)?, Machine::new(1)?], Mutex::new(identities));
        Ok(Self {
            machines,
            identities,
            outlets: Default::default(),
            boot_seconds,
            fencings: Mutex::default(),
            timeline,
        })
    }

    pub fn machine(&self, node: Node) -> &Machine {
        &self.machines[node as usize]
    }

    pub fn identity(&self, node: Node) -> Identity {
        lock(&self.identities)[node as usize].clone()
    }

    pub fn rename(&self, node: Node, identity: Identity) {
        lock(&self.identities)[node as usize] = identity;
    }

    pub fn outlet(&self, node: Node) -> MutexGuard<'_, Outlet> {
        lock(&self.outlets[node as usize])
    }

    pub fn boot(&self, node: Node) -> Result<()> {
        let (mut outlet, identity) = (self.outlet(node), self.identity(node));
        (outlet.held_off, outlet.boot_at) = (false, None);
        if !self.machine(node).is_on() {
            self.timeline.note(format!("{} is switched on", identity.name));
        }
        self.machine(node).power_on(&identity)
    }

    /// Answers the waiting requests one at a time, so that a fencing race has one winner, and boots what is due.
    pub fn attend(&self) -> Result<()> {
        for node in BOTH {
            let requests = fs::read_dir(self.machine(node).path("/var/lib/bmc")).into_iter().flatten().flatten();
            for request in requests.map(|entry| entry.path()) {
                if request.extension().is_some_and(|kind| kind == "request") && self.machine(node).is_on() {
                    self.answer(&request)?;
                }
            }
            let due = {
                let mut outlet = self.outlet(node);
                outlet.boot_at.take_if(|at| *at <= now()).is_some() && !outlet.held_off
            };
            if due {
                self.boot(node)?;
            }
        }
        Ok(())
    }

    fn answer(&self, request: &Path) -> Result<()> {
        let text = fs::read_to_string(request)?;
        let (action, name) = text.trim().split_once(' ').context("a fence request without a target")?;
        let Some(victim) = BOTH.into_iter().find(|&node| self.identity(node).name == name) else {
            return Ok(fs::remove_file(request)?);
        };
        let mut outlet = self.outlet(victim);
        if outlet.device != FenceDevice::Works {
            outlet.refusals += 1;
            if outlet.device == FenceDevice::Fails {
                fs::remove_file(request)?;
            }
            return Ok(());
        }
        if action != "on" {
            let surprise = self.machine(victim).is_on() && !outlet.may_be_fenced;
            self.machine(victim).power_off()?;
            lock(&self.fencings).push(Fencing { victim, at: now(), surprise });
            self.timeline.note(format!("the fence device confirms that {name} is off"));
        }
        if action != "off" {
            outlet.boot_at = Some(now() + self.boot_seconds);
        }
        Ok(fs::rename(request, request.with_extension("done"))?)
    }
}
