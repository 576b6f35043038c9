//! The machines and their power controller, which answers the fence agent.

use crate::journal::Timeline;
use crate::machine::{Identity, Machine};
use crate::shell::{lock, now};
use anyhow::{Context, Result};
use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::sync::{LazyLock, Mutex, MutexGuard};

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
    /// How long the device takes to switch. A reboot takes both, and is confirmed at its end, as with Redfish.
    pub off_seconds: f64,
    pub on_seconds: f64,
    /// The device fails while its node is held off, as a BMC on the same power supply does.
    pub dies_with_node: bool,
    /// Stays off after fencing, until it is booted by hand.
    pub held_off: bool,
    pub may_be_fenced: bool,
    /// Requests that the device has failed or left hanging.
    pub refusals: usize,
    boot_at: Option<f64>,
}

/// A request that a device has taken. It is carried out even if the node that made it goes off meanwhile.
struct Switching {
    request: PathBuf,
    victim: Node,
    off_at: Option<f64>,
    done_at: f64,
    switches_on: bool,
}

pub struct Rack {
    machines: [Machine; 2],
    /// A third host, for what belongs to neither node. It is off until a scenario needs it.
    pub annex: Machine,
    /// The requests that virtual machines wait for.
    calls: Mutex<Vec<(TcpStream, PathBuf)>>,
    identities: Mutex<[Identity; 2]>,
    outlets: [Mutex<Outlet>; 2],
    switchings: Mutex<Vec<Switching>>,
    boot_seconds: f64,
    pub fencings: Mutex<Vec<Fencing>>,
    pub timeline: Timeline,
}

impl Rack {
    pub fn new(identities: [Identity; 2], boot_seconds: f64, timeline: Timeline) -> Result<Self> {
        let (machines, identities) = ([Machine::new(0)?, Machine::new(1)?], Mutex::new(identities));
        Ok(Self {
            machines,
            annex: Machine::new(2)?,
            calls: Mutex::default(),
            identities,
            outlets: Default::default(),
            switchings: Mutex::default(),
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

    /// Takes the waiting requests, and switches and boots what is due. Only devices that take time let two requests cross.
    pub fn attend(&self) -> Result<()> {
        self.relay_calls()?;
        for machine in self.machines.iter().chain([&self.annex]) {
            let requests = fs::read_dir(machine.path("/var/lib/bmc")).into_iter().flatten().flatten();
            for request in requests.map(|entry| entry.path()) {
                if request.extension().is_some_and(|kind| kind == "request") && machine.is_on() {
                    self.take(&request)?;
                }
            }
            self.switch()?;
        }
        for node in BOTH {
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

    /// Files a virtual machine's request as the fence agent does on any other, and tells it the outcome.
    fn relay_calls(&self) -> Result<()> {
        // It serves one cluster after another.
        static SWITCHBOARD: LazyLock<std::io::Result<TcpListener>> = LazyLock::new(|| {
            TcpListener::bind("192.0.2.254:6230").and_then(|it| it.set_nonblocking(true).map(|()| it))
        });
        let mut calls = lock(&self.calls);
        if let Ok((stream, caller)) = SWITCHBOARD.as_ref()?.accept() {
            let node = BOTH.into_iter().find(|&node| self.identity(node).ip == caller.ip()).context("a stranger")?;
            let (mut line, name) = (String::new(), format!("/var/lib/bmc/{}.request", caller.port()));
            stream.set_read_timeout(Some(std::time::Duration::from_secs(2)))?;
            BufReader::new(&stream).read_line(&mut line)?;
            fs::write(self.machine(node).path(&name), line)?;
            calls.push((stream, self.machine(node).path(&name)));
        }
        for (mut stream, request) in calls.extract_if(.., |(_, request)| !request.exists()) {
            if fs::remove_file(request.with_extension("done")).is_ok() {
                stream.write_all(b"done\n")?;
            }
        }
        Ok(())
    }

    fn take(&self, request: &Path) -> Result<()> {
        if lock(&self.switchings).iter().any(|it| it.request == request) {
            return Ok(());
        }
        let text = fs::read_to_string(request)?;
        let (action, name) = text.trim().split_once(' ').context("a fence request without a target")?;
        let Some(victim) = BOTH.into_iter().find(|&node| self.identity(node).name == name) else {
            return Ok(fs::remove_file(request)?);
        };
        let mut outlet = self.outlet(victim);
        let device = if outlet.dies_with_node && outlet.held_off { FenceDevice::Fails } else { outlet.device };
        if device != FenceDevice::Works {
            outlet.refusals += 1;
            if device == FenceDevice::Fails {
                fs::remove_file(request)?;
            }
            return Ok(());
        }
        let (off_at, switches_on) = ((action != "on").then(|| now() + outlet.off_seconds), action != "off");
        let done_at = off_at.unwrap_or_else(now) + if switches_on { outlet.on_seconds } else { 0.0 };
        self.timeline.note(format!("the fence device of {name} is asked for `{action}`"));
        lock(&self.switchings).push(Switching { request: request.into(), victim, off_at, done_at, switches_on });
        Ok(())
    }

    fn switch(&self) -> Result<()> {
        let mut switchings = lock(&self.switchings);
        for Switching { victim, off_at, .. } in switchings.iter_mut() {
            if off_at.take_if(|at| *at <= now()).is_some() {
                let (mut outlet, victim) = (self.outlet(*victim), *victim);
                let surprise = self.machine(victim).is_on() && !outlet.may_be_fenced;
                outlet.boot_at = None;
                self.machine(victim).power_off()?;
                lock(&self.fencings).push(Fencing { victim, at: now(), surprise });
                self.timeline.note(format!("the fence device confirms that {} is off", self.identity(victim).name));
            }
        }
        for done in switchings.extract_if(.., |it| it.off_at.is_none() && it.done_at <= now()) {
            if done.switches_on {
                self.outlet(done.victim).boot_at = Some(now() + self.boot_seconds);
            }
            // The request is gone if its node has booted since.
            let _ = fs::rename(&done.request, done.request.with_extension("done"));
        }
        Ok(())
    }
}
