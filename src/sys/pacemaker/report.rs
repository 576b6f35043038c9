//! Carries reports in a private attribute, which never reaches the CIB and so aborts no transition.

use std::collections::BTreeMap;

use super::xml::Element;
use super::{PATIENCE, ask};
use crate::deadline::Deadline;
use crate::sys::host::program::{self, ProgramError, garbage};
use crate::sys::store::versioned;
use rules::state::fact::Fact;
use rules::state::notes::Notes;
use rules::state::report::Report;
use serde_json::{Value, json};

const ATTRD: &str = "attrd_updater";
const NOTES: &str = "notes";

pub struct Reports(BTreeMap<String, String>);

impl Reports {
    pub fn query(resource: &str, deadline: Deadline) -> Result<Reports, ProgramError> {
        query_private(&name(resource), deadline).map(Reports)
    }

    pub fn of(&self, node: &str) -> Fact<Report> {
        let text = self.0.get(node).filter(|text| !text.is_empty());
        let report = text.map(|text| versioned::decode(text.as_bytes())).transpose();
        report.map_err(|why| format!("the report of {node} {why}")).into()
    }

    pub fn notes_of(&self, node: &str) -> Option<Notes> {
        let report: Value = serde_json::from_str(self.0.get(node)?).ok()?;
        serde_json::from_value(report.as_object()?.values().find_map(|inner| inner.get(NOTES))?.clone()).ok()
    }
}

/// Corosync delivers updates to every node in one order. So a query that shows this report also shows each report
/// before it, and a peer that publishes later sees this one.
///
/// `--wait=cluster` would add nothing, and crashes pacemaker-attrd if the peer is lost during the wait.
pub fn publish(
    resource: &str,
    node: &str,
    report: &Report,
    notes: &Notes,
    deadline: Deadline,
) -> Result<(), ProgramError> {
    publish_private(&name(resource), node, &encode(report, notes), deadline)
}

pub(super) fn publish_private(name: &str, node: &str, value: &str, deadline: Deadline) -> Result<(), ProgramError> {
    ask(ATTRD, &["--private", "--wait=local", "--node", node, "--name", name, "--update", value], deadline).map(drop)
}

/// Every node's value of a private attribute.
pub(super) fn query_private(name: &str, deadline: Deadline) -> Result<BTreeMap<String, String>, ProgramError> {
    let output =
        program::run(ATTRD, ["--query", "--all", "--name", name, "--output-as=xml"], deadline.within(PATIENCE))?;
    // A name that no node has set yet has no exit code of its own.
    if !output.status.success() && !output.stdout.contains("attribute does not exist") {
        return Err(output.failure());
    }
    parse(&output.stdout)
}

fn parse(text: &str) -> Result<BTreeMap<String, String>, ProgramError> {
    let result = Element::parse(ATTRD, text, "pacemaker-result")?;
    let values = result.all("attribute").into_iter().map(|attribute| {
        let host = attribute.get("host").ok_or_else(|| garbage(ATTRD, "an attribute without a host"))?;
        Ok((host.to_owned(), attribute.get("value").unwrap_or_default().to_owned()))
    });
    values.collect()
}

/// The notes go inside the report, where a release that does not know them passes over them.
fn encode(report: &Report, notes: &Notes) -> String {
    let mut report = json!(report);
    report.as_object_mut().into_iter().flatten().for_each(|(_, inner)| inner[NOTES] = json!(notes));
    versioned::encode(&report)
}

pub fn forget(resource: &str, node: &str, deadline: Deadline) -> Result<(), ProgramError> {
    ask(ATTRD, &["--private", "--wait=local", "--node", node, "--name", &name(resource), "--delete"], deadline)
        .map(drop)
}

fn name(resource: &str) -> String {
    format!("podman-etcd-report-{resource}")
}

#[cfg(test)]
mod tests {
    use super::*;
    use rules::state::report::Active;

    fn reports(value: &str) -> Reports {
        Reports(parse(&format!("<pacemaker-result><attribute host='b' value='{value}'/></pacemaker-result>")).unwrap())
    }

    #[test]
    fn reads_what_it_publishes() {
        let report = Report::Active(Active { alone: true, ..Active::default() });
        let notes = Notes { bundle: Some("b0".into()), ..Notes::default() };
        assert_eq!(reports(&versioned::encode(&report)).notes_of("b"), None);
        let reports = reports(&encode(&report, &notes));
        assert_eq!(reports.notes_of("b"), Some(notes));
        assert_eq!((reports.of("b"), reports.of("a")), (Fact::Known(report), Fact::Absent));
    }

    #[test]
    fn a_deleted_report_is_absent_and_an_unreadable_one_is_not() {
        assert_eq!(reports("").of("b"), Fact::Absent);
        assert!(matches!(reports("true").of("b"), Fact::Unknown(why) if why.contains("report of b")));
    }
}
