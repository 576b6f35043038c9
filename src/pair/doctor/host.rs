//! This node's disk, image and ports.

use std::net::{SocketAddr, TcpStream};

use crate::config::params::{CLIENT_PORT, PEER_PORT};
use crate::deadline::{millis, secs};
use crate::engine::act::trial;
use crate::engine::agent::Agent;
use crate::engine::cure;
use crate::engine::failure::Failure;
use crate::format::size;
use crate::pair::audit::{Check, Finding, Level, found};
use crate::sys::etcd::client::knock;
use crate::sys::etcd::snapshot;
use crate::sys::etcd::tls::DialError;
use crate::sys::host;
use crate::sys::podman::image::Image;
use crate::threads::joined;
use rules::health::{Pair, Side, Verdict};
use rules::ops::backup::ROOM_FOR_LOG;
use rules::state::advice::{Advice, word};
use rules::state::data::Data;
use rules::state::etcd::Etcd;
use rules::state::log::Role;

const PORTS: [u16; 2] = [CLIENT_PORT, PEER_PORT];

pub struct Knock {
    port: u16,
    /// It takes connections, whether or not etcd then answers.
    is_open: bool,
    answer: Result<(), DialError>,
    /// The cure for a certificate that was refused.
    trust: Advice,
}

pub fn data(agent: &Agent, pair: &Pair) -> Vec<Finding> {
    let (folder, shown) = (&agent.params.data_dir, word(agent.params.data_dir.display()));
    let Some(free) = host::free_bytes(folder).filter(|_| folder.is_dir()) else {
        let wanted = "the data directory, mounted if it has a disk of its own";
        return vec![found(Check::Disk, format!("{shown} does not exist")).but(
            Level::Error,
            wanted,
            format!("mkdir -m 700 {shown}"),
        )];
    };
    let stored = snapshot::database(folder).metadata().map_or(0, |file| file.len());
    let database = pair.sides().filter_map(|side| side.etcd.status()).map(|status| status.size).fold(stored, u64::max);
    let mut findings = vec![room(&shown, free, database)];
    if nix::unistd::access(folder, nix::unistd::AccessFlags::W_OK).is_err() {
        let fix = cure::make_writable(folder).command;
        findings.push(found(Check::Disk, format!("{shown} is read-only")).but(Level::Error, "a writable disk", fix));
    }
    let fix = match pair.here.data() {
        Some(Data::Damaged(_)) if pair.serving().is_some() => "podman-etcd rejoin".into(),
        // Whether the peer or a backup has the way out is for the verdict to say.
        Some(data @ Data::Damaged(_)) => {
            let next = Verdict::of(pair).next;
            let wanted = next.as_ref().and_then(|it| it.hint.clone()).unwrap_or_else(|| "a readable log".into());
            let fix = next.filter(|it| !it.only_shows).map(|it| it.line());
            findings.push(Finding { level: Level::Error, wanted: Some(wanted), fix, ..found(Check::Data, data) });
            return findings;
        }
        Some(Data::Unknown(_)) if agent.store.record().is_err() => {
            format!("mv {shown}/podman-etcd/record.json {shown}/record.json.damaged && podman-etcd rejoin")
        }
        Some(Data::Unknown(_)) => Advice::retry("").command,
        _ => return findings,
    };
    findings.extend(pair.here.data().map(|data| found(Check::Data, data).but(Level::Error, "a readable log", fix)));
    findings
}

/// A rejoin keeps the old data beside a new copy, and a defragmentation then needs room for one more.
fn room(folder: &str, free: u64, database: u64) -> Finding {
    let [least, ample] = [1, 2].map(|copies| database.saturating_mul(copies).saturating_add(ROOM_FOR_LOG));
    let level = if free < least { Level::Error } else { Level::Warning };
    let wanted = format!(
        "{}, for a rejoin and a defragmentation; backups and the copies named member-TIME can move",
        size(ample)
    );
    found(Check::Disk, format!("{} free in {folder}", size(free))).unless(
        free >= ample,
        level,
        wanted,
        cure::make_room(folder.as_ref()).command,
    )
}

pub fn image(agent: &Agent) -> Finding {
    let setup = match agent.current_setup() {
        Ok((setup, _)) => setup,
        Err(error) => {
            let fix = cure::of(agent, &error).cure.command;
            return found(Check::Image, error).but(Level::Error, "a usable manifest, or image and ca_file", fix);
        }
    };
    let level = if agent.params.image.is_some() && !agent.params.allow_pull { Level::Error } else { Level::Warning };
    let image = &setup.image;
    let tried = Image::inspect(image, agent.deadline).map_err(Failure::from);
    match tried.and_then(|held| held.map(|held| trial::has_etcdutl(agent, &setup, &held)).transpose()) {
        Ok(Some(())) => found(Check::Image, image),
        Err(lack @ Failure::NoEtcdutl(_)) => {
            let by_upgrade = agent.params.plain.is_some() && agent.peer.is_some();
            let fix = if by_upgrade { "podman-etcd upgrade IMAGE".into() } else { cure::other_image(agent).command };
            let wanted =
                "an image with etcdutl, without which there is no backup, and `seed` cannot raise the revision";
            found(Check::Image, lack).but(Level::Error, wanted, fix)
        }
        Ok(None) => found(Check::Image, format!("{image} is not on this node")).but(
            level,
            "the image pulled beforehand, as a registry may be down when etcd is",
            cure::pull(agent, image).command,
        ),
        Err(error) => Finding {
            level: Level::Unknown,
            wanted: Some("an answer from podman".into()),
            ..found(Check::Image, error)
        },
    }
}

pub fn knock_on_peer(agent: &Agent) -> Vec<Knock> {
    let (Some(peer), Ok(credentials)) = (&agent.peer, &agent.credentials()) else { return Vec::new() };
    let on = |port| {
        let address = SocketAddr::new(peer.ip, port);
        let answer = knock(credentials, address, agent.deadline.within(secs(2))).map(drop);
        let is_open = answer.is_ok() || TcpStream::connect_timeout(&address, millis(300)).is_ok();
        Knock { port, is_open, answer, trust: cure::distrust(agent) }
    };
    std::thread::scope(|scope| PORTS.map(|port| scope.spawn(move || on(port))).map(joined).into())
}

/// A port with no program behind it refuses just as a firewall can. A report alone shows nothing, as it outlives etcd.
fn is_known_to_run(pair: &Pair, peer: &Side, knocks: &[Knock]) -> bool {
    let is_supervised = peer.place.is_started() && peer.notes.as_ref().is_none_or(|notes| notes.failed_step.is_none());
    let says_so = pair.facts.peer_active().is_some_and(|report| report.stranded.is_some() || report.admits);
    let lends_its_vote = pair.here.etcd.serving().is_some_and(|status| status.role() == Role::Paired);
    peer.etcd.is_up() || lends_its_vote || knocks.iter().any(|knock| knock.is_open) || (is_supervised && says_so)
}

pub fn ports(pair: &Pair, knocks: Vec<Knock>) -> Vec<Finding> {
    let ip = pair.here.ip;
    let own = match host::listened_on(&PORTS) {
        _ if !host::has_address(ip) => found(Check::Ports, format!("{ip} is not an address of this node")).but(
            Level::Error,
            "the address that node_ip_map gives",
            format!("ip address add {ip}/PREFIX dev DEVICE"),
        ),
        Some(port) if pair.facts.here.etcd == Etcd::Down => {
            found(Check::Ports, format!("another program listens on {port}")).but(
                Level::Error,
                "2379 and 2380 free for etcd; this ends that program",
                cure::free_port(port).command,
            )
        }
        _ => found(Check::Ports, format!("2379 and 2380 on {ip} are etcd's")),
    };
    let theirs = pair.peer.iter().flat_map(|peer| knocks.iter().map(move |knock| (peer, knock)));
    let theirs = theirs.map(|(peer, Knock { port, is_open, answer, trust })| {
        let name = peer.name();
        let heard = found(
            Check::Ports,
            format!("{port} on {name}: {}", answer.as_ref().map_or_else(ToString::to_string, |()| "answers".into())),
        );
        match answer {
            Ok(()) => heard,
            Err(DialError::Untrusted(_)) => heard.but(
                Level::Error,
                "clocks that are right, and on both nodes a bundle with the CA of each",
                trust.line(),
            ),
            Err(DialError::Refused) if !is_known_to_run(pair, peer, &knocks) => {
                found(Check::Ports, format!("{port} on {name}: etcd is not running there"))
            }
            // etcd is silent without quorum, while it loads its data, and when it hangs.
            Err(_) if *is_open => heard,
            Err(_) if peer.place.is_present() => {
                heard.but(Level::Error, "an open port", Advice::open_ports().on(name).line())
            }
            Err(_) => heard.but(Level::Unknown, "a node that is up", format!("pcs cluster start # on {name}")),
        }
    });
    [own].into_iter().chain(theirs).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use rules::health::testing::*;

    #[test]
    fn disk_space_is_judged_against_the_database() {
        let level = |gigabytes: u64| room("/d", gigabytes << 30, 2 << 30).level;
        assert_eq!([2, 3, 5].map(level), [Level::Error, Level::Warning, Level::Ok]);
    }

    fn level(pair: &Pair, is_open: bool, error: DialError) -> Level {
        ports(pair, vec![Knock { port: PEER_PORT, is_open, answer: Err(error), trust: Advice::status() }])[1].level
    }

    #[test]
    fn the_firewall_is_not_blamed_for_an_etcd_that_has_died_or_hangs() {
        let mut pair = healthy();
        (pair.here.etcd, peer(&mut pair).etcd) = (Etcd::Waiting, Etcd::Down);
        assert!(pair.facts.peer_active().is_some());
        assert_eq!(level(&pair, false, DialError::Refused), Level::Ok);
        assert_eq!(level(&pair, true, DialError::TimedOut), Level::Ok);
        assert_eq!(level(&pair, false, DialError::TimedOut), Level::Error);
    }

    #[test]
    fn a_closed_port_is_an_error_only_on_a_peer_that_should_answer() {
        let level = |pair, error| level(&pair, false, error);
        assert_eq!(level(healthy(), DialError::Refused), Level::Error);
        assert_eq!(level(diverged(), DialError::Refused), Level::Ok);
        assert_eq!(level(diverged(), DialError::TimedOut), Level::Error);
        assert_eq!(level(alone_after_blackout(), DialError::TimedOut), Level::Unknown);
    }
}
