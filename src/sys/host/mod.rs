//! This machine: its programs, processes, ports and clock.

pub mod command_lock;
pub mod process;
pub mod program;
pub mod services;

use std::fs;
use std::net::{IpAddr, UdpSocket};
use std::path::Path;
use std::time::Duration;

use nix::time::{ClockId, clock_gettime};

/// The time since boot, which no one can set.
pub fn uptime() -> Duration {
    clock_gettime(ClockId::CLOCK_BOOTTIME).map(Duration::from).unwrap_or_default()
}

pub fn boot_id() -> String {
    fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default().trim().to_owned()
}

pub fn has_address(ip: IpAddr) -> bool {
    UdpSocket::bind((ip, 0)).is_ok()
}

/// The first of `ports` on which something listens. A trial bind could take the port from an etcd that is starting.
pub fn listened_on(ports: &[u16]) -> Option<u16> {
    const LISTEN: &str = "0A";
    let port_of = |line: &str| {
        let mut fields = line.split_whitespace();
        let (local, state) = (fields.nth(1)?, fields.nth(1)?);
        u16::from_str_radix(local.rsplit(':').next()?, 16).ok().filter(|port| state == LISTEN && ports.contains(port))
    };
    let tables = ["/proc/net/tcp", "/proc/net/tcp6"].into_iter().filter_map(|table| fs::read_to_string(table).ok());
    tables.into_iter().find_map(|table| table.lines().find_map(port_of))
}

pub fn free_bytes(path: &Path) -> Option<u64> {
    let disk = nix::sys::statvfs::statvfs(path).ok()?;
    Some(disk.blocks_free().saturating_mul(disk.fragment_size()))
}

pub fn disk_bytes(path: &Path) -> Option<u64> {
    let disk = nix::sys::statvfs::statvfs(path).ok()?;
    Some(disk.blocks().saturating_mul(disk.fragment_size()))
}

/// A number that no other call gives, on any node. It is no secret.
pub fn random() -> u64 {
    std::hash::BuildHasher::hash_one(&std::hash::RandomState::new(), ())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sees_a_port_only_while_something_listens() {
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let port = listener.local_addr().unwrap().port();
        assert_eq!(listened_on(&[1, port]), Some(port));
        assert_eq!(listened_on(&[1]), None);
    }
}
