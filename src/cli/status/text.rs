//! `status` for a person.

use std::fmt;

use super::view::{NodeView, View};
use crate::cli::output::{BAD, GOOD, POOR, next_line, paint};
use crate::format::{or_dash, second, size, table};
use crate::log::one_line;
use crate::pair::instance::Source;
use rules::health::Health;
use rules::ops::activity::{Operations, Unfinished};

impl fmt::Display for View {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let word = match self.verdict {
            Health::Redundant => paint(GOOD, "REDUNDANT"),
            Health::Degraded => paint(POOR, "DEGRADED"),
            Health::Down => paint(BAD, "DOWN"),
            Health::Unknown => paint(BAD, "UNKNOWN"),
        };
        writeln!(f, "{word}  {}\n", one_line(&self.summary))?;
        let heads = ["NODE", "PACEMAKER", "ETCD", "MEMBER", "INDEX", "LAG", "SIZE", "CERT EXPIRES"].map(String::from);
        let rows = self.nodes.iter().zip([" (here)", ""]).map(|(node, mark)| row(node, mark));
        write!(f, "{}", table([heads].into_iter().chain(rows)))?;

        let source = match self.settings_from {
            Source::Cib => None,
            Source::SavedCib => Some("The settings are from the CIB as it was last saved here.".to_owned()),
            Source::LocalFiles => Some("No CIB has the resource: the settings are guessed from local files.".into()),
        };
        let warnings = self.warnings.iter().map(|warning| format!("warning: {warning}"));
        let fencing = self.fence_devices.iter().map(|health| format!("fencing: {health}"));
        let backup = self.backup.as_ref().map(|last| format!("backups: {last}"));
        let notes = self
            .nodes
            .iter()
            .flat_map(notes)
            .chain(self.newer_data.iter().map(|newer| format!("data: {}", newer.why)))
            .chain(operations(&self.operations))
            .chain(fencing)
            .chain(self.witness.place.iter().map(|_| format!("witness: {}", self.witness)))
            .chain(backup)
            .chain(self.backup.iter().flat_map(|last| &last.archive).map(|it| format!("archive: {it}")))
            .chain(warnings)
            .chain(source);
        let notes: Vec<_> = notes.map(|note| one_line(&note)).collect();
        if !notes.is_empty() {
            writeln!(f, "\n{}", notes.join("\n"))?;
        }
        self.next.iter().try_for_each(|next| write!(f, "\n{}", next_line(next)))
    }
}

fn operations(Operations { running, unfinished, turn }: &Operations) -> impl Iterator<Item = String> {
    let running = running.iter().map(|it| format!("under way: {}, on {}", it.command, it.node));
    let unfinished = unfinished.iter().map(|Unfinished { command, node, began, .. }| {
        format!(
            "unfinished: `{command}`, begun at {} and cut short on {node}; run it again to finish it",
            second(*began)
        )
    });
    let turn = turn
        .iter()
        .map(|it| format!("turn: {} may stop; that holds until it is back, or until {}", it.node, second(it.until)));
    running.chain(unfinished).chain(turn)
}

fn row(node: &NodeView, mark: &str) -> [String; 8] {
    [
        format!("{}{mark}", node.name),
        node.pacemaker.into(),
        node.role.into(),
        or_dash(node.member_id.as_ref()),
        or_dash(node.index),
        or_dash(node.lag),
        or_dash(node.size_bytes.map(size)),
        or_dash(node.certificate_expires.map(|at| at.strftime("%Y-%m-%d").to_string())),
    ]
}

fn notes(node: &NodeView) -> impl Iterator<Item = String> {
    let reload = node.reload.as_ref().map(|reload| match &reload.blocked_by {
        Some(why) => format!("cannot load the CA bundle on disk: {why}"),
        None => "a reload for a new CA bundle is pending".into(),
    });
    let rejoin = node.rejoin.as_ref().map(|rejoin| match (rejoin.stage, rejoin.percent) {
        (_, Some(percent)) => format!("catching up as a learner: {percent}%"),
        ("copying", None) => "copying the data, as a learner".into(),
        (_, None) => "listed as a learner, and not running".into(),
    });
    let data = node.data.as_ref().map(|data| format!("on disk, it is {data}"));
    let all = [node.problem.clone(), data, reload, rejoin].into_iter().flatten();
    all.map(|note| format!("{}: {note}", node.name))
}

#[cfg(test)]
mod tests {
    use super::*;
    use rules::health::testing::diverged;

    #[test]
    fn diverged_data_shows_both_sides_and_the_command_that_chooses() {
        let text = View::of("etcd", Source::Cib, &diverged()).to_string();
        let text = anstream::adapter::strip_str(&text).to_string();
        assert!(text.starts_with("DOWN  ") && text.ends_with("\nNext: podman-etcd seed\n"), "{text}");
        assert!(text.contains("data: a and b have each been the only voter"), "{text}");
        for name in ["a", "b"] {
            assert!(
                text.contains(&format!("{name}: on disk, it is the only voter of cluster c1 at index 9")),
                "{text}"
            );
        }
    }
}
