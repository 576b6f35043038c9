//! What one healthy monitor costs, with the programs that it starts and waits for.

use super::report::median;
use crate::cluster::{A, Cluster};
use crate::scenarios::moves::AS_MONITOR;
use crate::shell::pause;
use anyhow::{Context, Result};

const TIMED: &str = r#"TIMEFORMAT='%3R %3U %3S'; timed() { { time "$@" &>/dev/null; } 2>&1; }"#;
/// A pair that `setup` has made has parameters that the lab does not know.
const PARAMETERS: &str = r#"for name in image ca_file cert_file key_file settings_file run_cmd drop_in_dependency; do
      if value=$(crm_resource --resource etcd --get-parameter $name 2>/dev/null); then export "OCF_RESKEY_$name=$value"; fi
    done"#;

fn numbers(c: &Cluster, script: &str) -> Result<Vec<f64>> {
    let output = c.run(A, &format!("{AS_MONITOR}\n{PARAMETERS}\n{TIMED}\n{script}"))?;
    output.split_whitespace().map(|word| word.parse().with_context(|| output.clone())).collect()
}

/// Records the medians of what bash's `time` printed.
fn record_times(c: &Cluster, prefix: &str, times: &[f64]) {
    let runs = times.chunks_exact(3);
    c.figure(&format!("{prefix}wall_ms"), 1000.0 * median(runs.clone().map(|run| run[0]).collect()));
    c.figure(&format!("{prefix}cpu_ms"), 1000.0 * median(runs.map(|run| run[1] + run[2]).collect()));
}

pub fn cost(c: &Cluster) -> Result<()> {
    let peak_mib = |kib: Vec<f64>| median(kib) / 1024.0;
    // With Pacemaker's own monitors suspended for this long, the next one also sweeps the attributes.
    c.maintenance(true)?;
    pause(36.0);
    record_times(c, "sweep_", &numbers(c, "timed /usr/bin/time -o /tmp/peak -f %M $AGENT monitor")?);
    c.figure("sweep_peak_mib", peak_mib(numbers(c, "cat /tmp/peak")?));

    let peak = "/usr/bin/time -o /tmp/peak -f %M $AGENT monitor &>/dev/null; cat /tmp/peak";
    c.figure("peak_mib", peak_mib(numbers(c, peak)?));
    let programs =
        "strace -f -z -e trace=execve -o /tmp/trace $AGENT monitor &>/dev/null; grep -c ' execve(' /tmp/trace";
    c.figure("programs_started", median(numbers(c, programs)?) - 1.0);
    record_times(c, "", &numbers(c, "for _ in {1..20}; do timed $AGENT monitor; done")?);
    c.maintenance(false)
}
