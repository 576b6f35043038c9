//! `can-stop`: the question that a reboot manager asks.

use rules::ops::can_stop::check;

use super::options::Target;
use super::order;
use super::output::{next_line, say};
use super::progress::{Patience, Progress};
use crate::deadline::Deadline;
use crate::error::{Error, Outcome};
use crate::input::quote;
use crate::log::one_line;
use crate::pair::instance::{Instance, PATIENCE};

const EXAMPLES: &str = "\
Exits 0 only if etcd would go on serving with all its data, and otherwise 1. It reserves nothing, so ask for
one node at a time.

Examples:
  podman-etcd can-stop && systemctl reboot
  podman-etcd can-stop node2 --wait --timeout 900";

/// Say whether a node can be stopped or rebooted now
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct CanStop {
    /// This node, unless given
    node: Option<String>,
    /// Wait until it can
    #[arg(long)]
    wait: bool,
    #[command(flatten)]
    patience: Patience,
    #[command(flatten)]
    target: Target,
}

impl CanStop {
    pub fn run(self) -> Outcome {
        let find = || Instance::find(&self.target, Deadline::after(PATIENCE));
        let instance = find()?;
        let asked = self.node.as_deref().unwrap_or(&instance.node);
        let Some(node) = instance.pair().into_iter().find(|name| name.eq_ignore_ascii_case(asked)) else {
            return Err(Error::Unknown(format!("{} is not among {}", quote(asked), instance.pair().join(" and "))));
        };
        let mut answer = check(&order::look(&instance), node);
        if self.wait && answer.is_err() {
            // The answer so far stands if the wait ends. After a boot, the CIB is not there at first.
            let _ = Progress::begin(&self.patience)?.wait(|progress| {
                progress.show(0, &answer.as_ref().err()?.why);
                answer = check(&order::look(&find().ok()?), node);
                answer.is_ok().then_some(())
            });
        }
        say(match &answer {
            Ok(why) => format!("{node} can stop: {why}."),
            Err(refusal) => {
                let next = refusal.next.as_ref().map(next_line).unwrap_or_default();
                format!("{node} must not stop: {}\n{next}", one_line(&refusal.why))
            }
        });
        Ok(answer.is_err().into())
    }
}
