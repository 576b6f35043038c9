//! Log lines, where Pacemaker's agents put them: syslog and `HA_LOGFILE`, or else standard error.
//!
//! No sink may block, and a line that cannot be written is dropped.

use std::fmt::Display;
use std::fs::File;
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::os::unix::net::UnixDatagram;
use std::sync::OnceLock;

use syslog::{Facility, Formatter3164, LogFormat, Severity};

const LINE_LIMIT: usize = 2000;

static SINKS: OnceLock<Sinks> = OnceLock::new();

struct Sinks {
    tag: String,
    facility: Option<Facility>,
    file: Option<String>,
    debug: bool,
    debug_file: Option<String>,
}

/// Opens the log's sinks. Until this is called, only warnings and errors are shown, on standard error.
pub fn open(instance: &str, env: &dyn Fn(&str) -> Option<String>) {
    let setting = |name| env(name).filter(|value| !value.is_empty() && value != "none");
    SINKS.get_or_init(|| Sinks {
        tag: format!("podman-etcd({})", one_line(instance)),
        facility: setting("HA_LOGFACILITY").map(|name| name.parse().unwrap_or(Facility::LOG_DAEMON)),
        file: setting("HA_LOGFILE"),
        debug: setting("HA_debug").is_some_and(|value| value != "0"),
        debug_file: setting("HA_DEBUGLOG"),
    });
}

/// Opens syslog for a job that no action runs, and so has none of Pacemaker's settings.
pub fn open_syslog(job: &str) {
    open(job, &|name| (name == "HA_LOGFACILITY").then(|| "daemon".into()));
}

pub fn debug(message: impl Display) {
    if SINKS.get().is_some_and(|sinks| sinks.debug) {
        write(Severity::LOG_DEBUG, "DEBUG", &message);
    }
}

pub fn info(message: impl Display) {
    if SINKS.get().is_some() {
        write(Severity::LOG_INFO, "INFO", &message);
    }
}

pub fn warn(message: impl Display) {
    write(Severity::LOG_WARNING, "WARNING", &message);
}

pub fn error(message: impl Display) {
    write(Severity::LOG_ERR, "ERROR", &message);
}

/// Keeps text from outside from forging a line or driving a terminal.
pub fn one_line(text: &str) -> String {
    text.chars().take(LINE_LIMIT).map(|c| if c.is_control() { ' ' } else { c }).collect()
}

fn write(severity: Severity, level: &str, message: &dyn Display) {
    let line = format!("{level}: {}", one_line(&message.to_string()));
    let Some(sinks) = SINKS.get() else {
        let _ = writeln!(std::io::stderr(), "{line}");
        return;
    };
    let pid = std::process::id();
    if let Some(facility) = sinks.facility {
        let mut packet = Vec::new();
        let format = Formatter3164 { facility, hostname: None, process: sinks.tag.clone(), pid };
        if format.format(&mut packet, severity, &line).is_ok()
            && let Ok(socket) = UnixDatagram::unbound()
            && socket.set_nonblocking(true).is_ok()
        {
            let _ = socket.send_to(&packet, "/dev/log");
        }
    }
    let stamped =
        || format!("{} {}[{pid}]: {line}\n", jiff::ZonedDateTime::now().strftime("%b %d %H:%M:%S%.3f"), sinks.tag);
    let file = if matches!(severity, Severity::LOG_DEBUG) { &sinks.debug_file } else { &sinks.file };
    if let Some(path) = file {
        let file = File::options().append(true).create(true).mode(0o660).custom_flags(libc::O_NONBLOCK).open(path);
        let _ = file.and_then(|mut file| file.write_all(stamped().as_bytes()));
    } else if sinks.facility.is_none() {
        let _ = std::io::stderr().write_all(stamped().as_bytes());
    }
}
