//! The command that ends each failure on this node.

use std::error::Error;
use std::io::{self, ErrorKind};
use std::path::Path;

use rules::state::advice::{Advice, Problem, word};

use super::agent::Agent;
use super::failure::Failure;
use crate::sys::certs::{self, CertError, Leaf};
use crate::sys::corosync;
use crate::sys::etcd::config::ConfigError;

pub fn of(agent: &Agent, failure: &Failure) -> Problem {
    let cure = match failure {
        Failure::NoImage(image, _) => pull(agent, image),
        Failure::BadImage(..) | Failure::NoService(..) | Failure::NoEtcdutl(_) => other_image(agent),
        Failure::OldImage { .. } => catch_up(agent).unwrap_or_else(|| other_image(agent)),
        Failure::NameTaken(name) => {
            Advice::run(format!("podman rename {} {}", word(name), word(format!("{name}-other"))))
        }
        Failure::Manifest(_) | Failure::Setup(_) => edit_settings(agent),
        Failure::Settings(error) | Failure::Config(ConfigError::Settings(error)) => {
            Advice::run(format!("vi {}", word(error.path.display())))
        }
        Failure::Certificate(error) => return certificate(error),
        Failure::Witness(_) => Advice::see("podman-etcd witness"),
        Failure::PeerPort(_) => Advice::open_ports(),
        Failure::DiskFull { folder, .. } => make_room(folder),
        Failure::Etcd(error) if error.is_denial() => grant_root(agent),
        _ => match io_error_in(failure) {
            Some(ErrorKind::StorageFull | ErrorKind::QuotaExceeded) => make_room(&agent.params.data_dir),
            Some(ErrorKind::ReadOnlyFilesystem) => make_writable(&agent.params.data_dir),
            _ => Advice::retry(format!("Mend that fault; `journalctl -t 'podman-etcd({})'` has more.", agent.resource)),
        },
    };
    cure.cures(failure)
}

fn io_error_in(failure: &Failure) -> Option<ErrorKind> {
    let mut causes = std::iter::successors(failure.source(), |cause| (*cause).source());
    causes.find_map(|cause| Some(cause.downcast_ref::<io::Error>()?.kind()))
}

pub fn make_room(folder: &Path) -> Advice {
    let folder = word(folder.display());
    Advice::run("mv FILES OTHER_DISK").after(format!(
        "Make room on the disk of {folder}; `du -sh {folder}/*` shows what fills it. Backups and the copies named \
         member-TIME can move, and `member` itself must stay."
    ))
}

pub fn make_writable(folder: &Path) -> Advice {
    Advice::run(format!("mount -o remount,rw $(findmnt -no TARGET -T {})", word(folder.display())))
        .after("If the kernel has found errors on that disk, check it first.")
}

pub fn free_port(port: u16) -> Advice {
    Advice::run(format!("fuser --kill -TERM {port}/tcp"))
        .after(format!("This ends the program that `ss -ltnp 'sport = {port}'` shows."))
}

pub fn corosync_file(peer: &str, problem: &str) -> Advice {
    let file = if problem.contains("authkey") { "/etc/corosync/authkey" } else { corosync::FILE };
    Advice::run(format!("scp -p {}:{file} {file}", word(peer)))
        .after(format!("Mend {file} by hand, or replace it with the copy on {peer}:"))
}

/// The cure of a refused certificate, where each file on this node is sound in itself.
pub fn distrust(agent: &Agent) -> Advice {
    Advice::run(certs::replace(&agent.client_files().ca))
        .after("Set both clocks right. If they are, give both nodes one CA bundle, which holds the CA of each:")
}

pub fn certificate(error: &CertError) -> Problem {
    Advice::run(certs::cure(error)).cures(error)
}

pub fn missing(path: &Path) -> Problem {
    let (name, whole) = (crate::files::name_of(path), path.display());
    Advice::run(certs::replace(path)).cures(format!("waiting for {name}, which does not exist ({whole})"))
}

pub fn missing_data_dir(path: &Path) -> Problem {
    let make = Advice::run(format!("mkdir -m 700 {}", word(path.display())));
    Problem { cure: make.after("If it has a disk of its own, mount that. Otherwise:"), ..missing(path) }
}

pub fn pull(agent: &Agent, image: &str) -> Advice {
    let authfile = Some(&agent.params.authfile).filter(|path| path.exists());
    let login = authfile.map(|path| format!("--authfile {} ", word(path.display()))).unwrap_or_default();
    Advice::run(format!("podman pull {login}{}", word(image)))
}

pub fn other_image(agent: &Agent) -> Advice {
    let cure = match agent.params.image {
        Some(_) => Advice::run(format!("pcs resource update {} image=IMAGE", word(&agent.resource))),
        None => edit_settings(agent),
    };
    cure.after("Put a working image under that name, or name another:")
}

/// The advice to finish an upgrade. Halfway through an upgrade, the peer runs the image that this node needs. Setting
/// the parameter by hand would leave the upgrade's rule behind.
fn catch_up(agent: &Agent) -> Option<Advice> {
    let image =
        agent.peer_notes.as_ref()?.image.as_ref().filter(|image| Some(*image) != agent.params.image.as_ref())?;
    agent.params.plain.is_some().then(|| Advice::run(format!("podman-etcd upgrade {}", word(image))))
}

fn edit_settings(agent: &Agent) -> Advice {
    match agent.params.plain {
        Some(_) => Advice::run(format!("pcs resource update {} NAME=VALUE", word(&agent.resource))),
        None => Advice::run(format!("vi {}", word(agent.params.pod_manifest.display()))),
    }
}

/// The advice that gives this node's user the root role. With authentication on, a client certificate's common name is
/// its user.
pub fn grant_root(agent: &Agent) -> Advice {
    let name = Leaf::read(&agent.client_files()).ok().and_then(|leaf| certs::common_name(leaf.own()));
    let name = name.map_or_else(|| "COMMON_NAME".into(), word);
    let user = format!("podman exec -it {} etcdctl --user root user", word(&agent.params.name));
    Advice::run(format!("{user} add {name} --no-password || true; {user} grant-role {name} root"))
        .after("This asks for the password of etcd's user root.")
}
