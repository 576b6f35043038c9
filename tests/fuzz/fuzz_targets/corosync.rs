//! Any section `totem` of plain lines takes new timeouts, and keeps them when it takes them again.
#![no_main]

use libfuzzer_sys::fuzz_target;
use podman_etcd::sys::corosync::{Totem, TotemFile, quorum};

fuzz_target!(|text: &[u8]| {
    let fast = Totem { token: Some(1000), consensus: Some(300), ping_interval: Some(200), ping_timeout: Some(5000) };
    quorum(text);
    fast.put_into(text);
    let lines = Vec::from_iter(text.iter().copied().filter(|byte| !b"{}".contains(byte)));
    let tuned = fast.put_into(&[b"totem {\n", &lines[..], b"\n}\n"].concat());
    assert_eq!((Totem::of(&tuned), fast.put_into(&tuned)), (fast, tuned));
});
