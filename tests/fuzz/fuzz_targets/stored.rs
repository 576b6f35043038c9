//! Any of the agent's own files or reports is refused, or reads the same once written again.
#![no_main]

use std::fmt::Debug;

use libfuzzer_sys::fuzz_target;
use podman_etcd::sys::store::memo::Memo;
use podman_etcd::sys::store::versioned::{decode, encode};
use rules::state::data::Record;
use rules::state::report::Report;
use serde::Serialize;
use serde::de::DeserializeOwned;

fn check<T: Serialize + DeserializeOwned + PartialEq + Debug>(text: &[u8]) {
    if let Ok(read) = decode::<T>(text) {
        let written = encode(&read);
        assert!(!written.contains('\n'));
        assert_eq!(decode::<T>(written.as_bytes()).unwrap(), read);
    }
}

fuzz_target!(|text: &[u8]| {
    check::<Record>(text);
    check::<Report>(text);
    check::<rules::state::witness::Stance>(text);
    check::<podman_etcd::sys::witness::chain::Record>(text);
    drop(podman_etcd::config::witness::Credentials::parse(text));
    if let Ok(read) = Memo::decode(text) {
        assert_eq!(Memo::decode(read.encode().as_bytes()).unwrap(), read);
    }
});
