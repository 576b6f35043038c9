//! A real image registry on the lab's own network, behind a relay that can be slow or down.

use crate::cluster::{A, BOTH, Cluster, IMAGE};
use crate::shell::{lock, pause};
use crate::stack::Stack;
use anyhow::Result;
use std::io::{Read, Seek, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Mutex, Weak};

const BEHIND: &str = "127.0.0.1:5000";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Service {
    Fast,
    BytesPerSecond(f64),
    Down,
}

pub struct Registry {
    /// The etcd image's name there, which the manifests now have.
    pub image: String,
    /// Compressed, as it is pulled.
    pub image_bytes: f64,
    service: Arc<Mutex<Service>>,
    server: Child,
}

impl Registry {
    /// Moves the etcd image to a new registry, and restarts the pair from there.
    pub fn start(c: &Cluster) -> Result<Self> {
        let (relay, service) = (TcpListener::bind("192.0.2.254:0")?, Arc::new(Mutex::new(Service::Fast)));
        let (address, control) = (relay.local_addr()?, Arc::downgrade(&service));
        relay.set_nonblocking(true)?;
        std::thread::spawn(move || attend(&relay, &control));
        let mut registry = Self { image: format!("{address}/etcd:lab"), image_bytes: 0.0, service, server: serve()? };
        let image = &registry.image;
        for node in BOTH {
            let insecure = format!("[[registry]]\nlocation = '{address}'\ninsecure = true\n");
            c.machine(node).write("/etc/containers/registries.conf.d/lab.conf", insecure, 0o644)?;
            c.write_manifest(node, image, &[])?;
        }
        c.eventually("the registry to take the image", || c.run(A, &format!("podman push --quiet {IMAGE} {image}")))?;
        let accept = "Accept: application/vnd.oci.image.manifest.v1+json";
        let size = format!("curl -fsH '{accept}' http://{address}/v2/etcd/manifests/lab | jq '[.layers[].size] | add'");
        registry.image_bytes = c.run(A, &size)?.parse()?;
        c.disable()?;
        c.on_both(|node| c.step(node, "podman rmi --all --force").map(drop))?;
        c.enable()?;
        c.heal()?;
        Ok(registry)
    }

    pub fn set(&self, c: &Cluster, service: Service) {
        c.note(format!("the registry: {service:?}"));
        *lock(&self.service) = service;
    }
}

impl Drop for Registry {
    fn drop(&mut self) {
        let _ = self.server.kill().and_then(|()| self.server.wait());
    }
}

/// The node image's own program, which keeps what it is given in memory.
fn serve() -> Result<Child> {
    let mut settings = tempfile::tempfile()?;
    write!(settings, "version: 0.1\nstorage:\n  inmemory:\nhttp:\n  addr: {BEHIND}\n  relativeurls: true\n")?;
    settings.rewind()?;
    let mut command = Command::new("setpriv");
    command.args(["--pdeathsig=KILL", "unshare", "--mount", "--mount-proc", "--root"]);
    command.arg(Stack::chosen()?.images[0].dir()).args(["docker-registry", "serve", "/proc/self/fd/0"]);
    Ok(command.stdin(settings).stdout(Stdio::null()).stderr(Stdio::null()).spawn()?)
}

fn attend(relay: &TcpListener, control: &Weak<Mutex<Service>>) {
    while control.strong_count() > 0 {
        let joined = relay.accept().and_then(|(node, _)| {
            let server = TcpStream::connect(BEHIND)?;
            Ok([(node.try_clone()?, server.try_clone()?), (server, node)])
        });
        for (from, to) in joined.into_iter().flatten() {
            let control = control.clone();
            std::thread::spawn(move || pass_on(from, to, &control));
        }
        pause(0.01);
    }
}

fn pass_on(mut from: TcpStream, mut to: TcpStream, control: &Weak<Mutex<Service>>) {
    let mut bytes = [0; 32 * 1024];
    while let Ok(count @ 1..) = from.read(&mut bytes) {
        match control.upgrade().map(|service| *lock(&service)) {
            Some(Service::Fast) => {}
            Some(Service::BytesPerSecond(rate)) => pause(count as f64 / rate),
            Some(Service::Down) | None => break,
        }
        if to.write_all(&bytes[..count]).is_err() {
            break;
        }
    }
    let _ = to.shutdown(Shutdown::Both);
}
