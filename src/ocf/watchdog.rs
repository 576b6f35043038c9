//! Ends an action that is stuck where no deadline reaches, such as in a read from a dead disk. On a timeout Pacemaker
//! would discard the reason.

use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::JoinHandle;
use std::time::Duration;
use std::{process, thread};

use super::Code;
use crate::deadline::{Deadline, millis, secs};
use crate::sys::host::process::kill_descendants;

static GOAL_REACHED: AtomicBool = AtomicBool::new(false);

pub fn arm(action: &'static str, timeout: Duration) {
    let bark = move || {
        thread::sleep(timeout - (timeout / 10).min(secs(1)));
        kill_descendants(process::id() as i32);
        if is_goal_reached() {
            process::exit(Code::Success as i32);
        }
        let reason = format!("{action} is stuck, perhaps on a disk; see: podman-etcd doctor");
        let reporter = thread::Builder::new().spawn(|| Code::Error.because(reason).report());
        Deadline::after(millis(200)).poll(millis(5), || reporter.as_ref().map_or(true, JoinHandle::is_finished));
        process::exit(Code::Error as i32);
    };
    // A host that has no thread to spare is left to Pacemaker's own timeout.
    let _ = thread::Builder::new().spawn(bark);
}

/// Notes that the action has reached its goal. What is left of it is a courtesy, and no reason to fail it.
pub fn goal_reached() {
    GOAL_REACHED.store(true, Ordering::Relaxed);
}

pub fn is_goal_reached() -> bool {
    GOAL_REACHED.load(Ordering::Relaxed)
}
