//! Any time, place, remote or public key that is typed is refused, or reads the same once written again.
#![no_main]

use std::fmt::{Debug, Display};
use std::str::FromStr;

use libfuzzer_sys::fuzz_target;
use podman_etcd::config::backup::Remote;
use podman_etcd::config::time::TypedTime;
use podman_etcd::config::witness::Place;
use podman_etcd::sys::recovery_key::Recipient;

fn check<T: FromStr + Display + PartialEq + Debug>(text: &str) {
    if let Ok(read) = text.parse::<T>() {
        assert_eq!(read.to_string().parse().ok(), Some(read));
    }
}

fuzz_target!(|text: &str| {
    check::<Place>(text);
    check::<Remote>(text);
    check::<Recipient>(text);
    if let Ok(time) = text.parse::<TypedTime>() {
        assert_eq!(time.at.to_string().parse::<TypedTime>().map(|it| it.at), Ok(time.at));
    }
});
