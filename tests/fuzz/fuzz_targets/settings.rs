//! Any file of etcd's settings is refused, or sets no key that would force a cluster or weaken its log.
#![no_main]

use libfuzzer_sys::fuzz_target;
use podman_etcd::sys::etcd::settings;

fuzz_target!(|text: &[u8]| {
    if let Ok(values) = settings::parse(text) {
        assert!(["force-new-cluster", "unsafe-no-fsync", "data-dir"].iter().all(|key| !values.contains_key(*key)));
    }
});
