//! Any database is refused or read to its end, and each event that it gives can be found again.
//!
//! Random bytes would never get past the checksum, so the first two pages are well formed. The input is the other pages.
#![no_main]

use libfuzzer_sys::fuzz_target;
use podman_etcd::sys::etcd::database::{Database, Keys};

const PAGE: usize = 256;
const BUCKETS: [&str; 5] = ["alarm", "key", "lease", "members", "meta"];

fn meta_page(pages: u64) -> Vec<u8> {
    let head = [0xED0C_DAED, 2, PAGE as u32, 0].map(u32::to_le_bytes).concat();
    let meta = [head, [1, 0, 0, pages, 1].map(u64::to_le_bytes).concat()].concat();
    let fnv = |hash: u64, byte: &u8| (hash ^ u64::from(*byte)).wrapping_mul(0x100_0000_01b3);
    [&[0; 16][..], &meta, &meta.iter().fold(0xcbf2_9ce4_8422_2325, fnv).to_le_bytes()].concat()
}

/// A leaf that puts `key` on the input's first page, and the other buckets on its second.
fn root_page() -> Vec<u8> {
    let mut page = [&1u64.to_le_bytes()[..], &[2, 0, BUCKETS.len() as u8, 0, 0, 0, 0, 0]].concat();
    let mut data = Vec::new();
    for (at, name) in BUCKETS.into_iter().enumerate() {
        let distance = 16 * (BUCKETS.len() - at) + data.len();
        page.extend([1, distance as u32, name.len() as u32, 16].map(u32::to_le_bytes).concat());
        data.extend(name.bytes().chain([if name == "key" { 2 } else { 3 }, 0].map(u64::to_le_bytes).concat()));
    }
    [page, data].concat()
}

fuzz_target!(|rest: &[u8]| {
    let size = (4 * PAGE).max(2 * PAGE + rest.len()).next_multiple_of(512);
    let mut bytes = vec![0; size];
    for (page, content) in [&meta_page((size / PAGE) as u64), &root_page(), rest].into_iter().enumerate() {
        bytes[page * PAGE..][..content.len()].copy_from_slice(content);
    }
    let file = tempfile::NamedTempFile::new_in("/dev/shm").unwrap();
    std::fs::write(&file, bytes).unwrap();
    if let Ok(database) = Database::read(file.path()) {
        assert!(database.last_key <= database.revision && !Database::is_unused(file.path()));
    }
    let keys = Keys::open(file.path()).unwrap();
    drop(keys.events(0, |event| assert_eq!(keys.at(event.place).unwrap(), event.pair)));
    drop(keys.fingerprint());
});
