//! The OCF interface: actions, parameters, notifications and exit codes.

mod call;
mod exit;
pub mod metadata;
mod monitor;
mod notify;
mod promote;
mod start;
mod stop;
mod validate;
mod watchdog;

use std::io::Write;

use call::Call;
pub use exit::Code;
use exit::Exit;

use crate::log;

type Action = fn(&Call) -> Exit;

const ACTIONS: [(&str, Action); 7] = [
    ("start", start::start),
    ("stop", stop::stop),
    ("monitor", monitor::monitor),
    ("notify", notify::notify),
    ("promote", promote::promote),
    ("demote", promote::demote),
    ("validate-all", validate::validate_all),
];

/// Whether Pacemaker or one of its tools is the caller, so every word is an OCF action or an unimplemented one.
pub fn is_caller() -> bool {
    ["OCF_ROOT", "OCF_RESOURCE_INSTANCE"].iter().any(|name| std::env::var_os(name).is_some())
}

pub fn is_action(word: &str) -> bool {
    word == "meta-data" || word == "usage" || ACTIONS.iter().any(|(name, _)| *name == word)
}

pub fn run(word: &str) -> Code {
    let print = |text: &str| std::io::stdout().write_all(text.as_bytes()).map_or(Code::Error, |()| Code::Success);
    let names = ACTIONS.map(|(name, _)| name).join("|");
    let usage =
        format!("usage: podman-etcd {{{names}|meta-data}}\nFor an operator's commands, run: podman-etcd --help\n");
    match (word, ACTIONS.iter().find(|(name, _)| *name == word)) {
        ("meta-data", _) => print(&metadata::xml()),
        ("usage" | "help" | "--help" | "-h", _) => print(&usage),
        (_, None) => {
            let _ = std::io::stderr().write_all(usage.as_bytes());
            Code::Unimplemented
        }
        (_, Some((name, action))) => {
            let call = Call::from_environment(name);
            log::open(&call.instance(), &call::variable);
            exit::report_panics();
            watchdog::arm(name, call.timeout);
            action(&call).report()
        }
    }
}
