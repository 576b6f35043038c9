//! Running programs on the host, and waiting for conditions.

use anyhow::{Context, Result, bail};
use std::io::{Read, Seek};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

/// Runs a bash script on the host with `args` as `$1`, `$2` and so on, and returns what it printed.
pub fn sh(script: &str, args: &[&dyn AsRef<std::ffi::OsStr>]) -> Result<String> {
    capture(Command::new("bash").args(["-ec", script, "lab"]).args(args)).with_context(|| script.to_owned())
}

/// Collects output in files, not pipes, which a daemon started by the command would hold open.
pub fn capture(command: &mut Command) -> Result<String> {
    let (out, err) = (tempfile::tempfile()?, tempfile::tempfile()?);
    let status = command.stdin(Stdio::null()).stdout(out.try_clone()?).stderr(err.try_clone()?).status()?;
    let text = |mut file: std::fs::File| -> Result<String> {
        let mut bytes = Vec::new();
        file.rewind()?;
        file.read_to_end(&mut bytes)?;
        Ok(String::from_utf8_lossy(&bytes).trim().to_owned())
    };
    if !status.success() {
        bail!("{status}: {} {}", text(out)?, text(err)?);
    }
    text(out)
}

pub fn pause(seconds: f64) {
    std::thread::sleep(Duration::from_secs_f64(seconds.max(0.0)));
}

/// Tries `attempt` until it succeeds. Running out of time reports its last error.
pub fn retry<T>(what: &str, seconds: f64, mut attempt: impl FnMut() -> Result<T>) -> Result<T> {
    let began = Instant::now();
    loop {
        let tried = Instant::now();
        match attempt() {
            Ok(value) => return Ok(value),
            Err(why) if began.elapsed().as_secs_f64() > seconds => bail!("waited {seconds} s for {what}: {why:#}"),
            // A costly probe is repeated less often, to leave the processor to the nodes.
            Err(_) => pause((2.0 * tried.elapsed().as_secs_f64()).clamp(0.15, 0.4 * *crate::stack::PACE)),
        }
    }
}

/// Seconds since the epoch, the time base of the nodes' journals.
pub fn now() -> f64 {
    std::time::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs_f64()
}

/// Locks a mutex whose data stays usable after another thread's panic.
pub fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
