//! `generate`: the manual pages, shell completions, alert rules and dashboard, for `make install` and the packages.

use std::fs;
use std::path::{Path, PathBuf};

use clap::Command;
use clap_complete::Shell;
use clap_mangen::Man;
use clap_mangen::roff::{Roff, bold, italic, roman};

use crate::config::params::{PARAMETERS, Parameter};
use crate::error::Outcome;
use crate::files::{self, FileError, failed_to, folder_of};
use crate::ocf::metadata::{ACTIONS, Action, DESCRIPTION, SUMMARY};

const NAME: &str = "podman-etcd";
const SOURCE: &str = concat!("podman-etcd ", env!("CARGO_PKG_VERSION"));
const AGENT_PAGE: &str = "ocf_tnf_podman-etcd";
/// An empty argument, which the roff crate would leave out.
const NO_DATE: &str = r#""""#;

const COMPLETIONS: [(Shell, &str); 3] = [
    (Shell::Bash, "bash-completion/completions/podman-etcd"),
    (Shell::Zsh, "zsh/site-functions/_podman-etcd"),
    (Shell::Fish, "fish/vendor_completions.d/podman-etcd.fish"),
];

const MONITORING: [(&str, &str); 2] = [
    ("alerts.yml", include_str!("../../ocf/alerts.yml")),
    ("dashboard.json", include_str!("../../ocf/dashboard.json")),
];

const EXAMPLE: [&str; 3] = [
    r"pcs resource create etcd ocf:tnf:podman-etcd \",
    r#"    node_ip_map="node-a:192.0.2.1;node-b:192.0.2.2" \"#,
    r"    clone interleave=true notify=true",
];

/// Write the manual pages, shell completions, alert rules and dashboard
#[derive(clap::Args)]
pub struct Generate {
    /// A folder laid out like /usr/share
    share: PathBuf,
}

impl Generate {
    /// `whole` is the definition behind the help.
    pub fn run(self, whole: Command) -> Outcome {
        write(&self.share.join(format!("man/man7/{AGENT_PAGE}.7")), agent_page().render().as_bytes())?;

        let mut program = whole.clone().disable_help_subcommand(true);
        program.build();
        let commands = visible(&program).flat_map(|command| std::iter::once(command).chain(visible(command)));
        for command in std::iter::once(&program).chain(commands) {
            let page = Man::new(command.clone()).section("8").date(NO_DATE).source(SOURCE);
            let path = self.share.join("man/man8").join(page.get_filename());
            let mut text = Vec::new();
            page.render(&mut text).map_err(failed_to("render", &path))?;
            let mut text = String::from_utf8_lossy(&text).replace(".SH EXTRA\nExamples:\n", ".SH EXAMPLES\n");
            let other = if command.get_name() == NAME { (AGENT_PAGE, 7) } else { (NAME, 8) };
            text += &see_also(&mut Roff::new(), other).to_roff();
            write(&path, text.as_bytes())?;
        }

        MONITORING.iter().try_for_each(|(name, text)| write(&self.share.join(NAME).join(name), text.as_bytes()))?;

        // The generators would offer hidden commands too.
        let mut offered = Command::new(NAME)
            .version(env!("CARGO_PKG_VERSION"))
            .args(whole.get_arguments().cloned())
            .subcommands(visible(&whole).cloned());
        for (shell, path) in COMPLETIONS {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut offered, NAME, &mut script);
            write(&self.share.join(path), &script)?;
        }
        Ok(0)
    }
}

fn visible(program: &Command) -> impl Iterator<Item = &Command> {
    program.get_subcommands().filter(|command| !command.is_hide_set())
}

fn write(path: &Path, content: &[u8]) -> Result<(), FileError> {
    fs::create_dir_all(folder_of(path)).map_err(failed_to("create", folder_of(path)))?;
    files::write(path, content, 0o644)
}

fn agent_page() -> Roff {
    let mut page = Roff::new();
    page.control("TH", [AGENT_PAGE, "7", NO_DATE, SOURCE, "OCF resource agents"]);
    page.control("SH", ["NAME"]).text([roman(format!("{AGENT_PAGE} - {SUMMARY}"))]);
    // Paths must not be hyphenated or stretched.
    page.control("nh", []).control("ad", ["l"]);
    page.control("SH", ["DESCRIPTION"]).text([roman(DESCRIPTION)]);
    page.control("SH", ["PARAMETERS"]);
    for parameter in PARAMETERS {
        page.control("TP", []).text([bold(parameter.name), roman(format!(" ({})", kind_of(parameter)))]);
        page.text([roman(parameter.description)]);
        if let Some(default) = parameter.default {
            page.control("br", []).text([roman("Default: "), italic(default)]);
        }
    }
    page.control("SH", ["ACTIONS"]);
    for action in ACTIONS {
        page.control("TP", []).text([bold(action.name)]).text([roman(timing_of(action))]);
    }
    page.control("SH", ["EXAMPLE"]).control("nf", []);
    for line in EXAMPLE {
        page.text([roman(line)]);
    }
    see_also(page.control("fi", []), (NAME, 8));
    page
}

fn kind_of(parameter: &Parameter) -> String {
    format!("{}{}", parameter.kind.ocf_type(), if parameter.required { ", required" } else { "" })
}

fn timing_of(action: &Action) -> String {
    let interval = action.interval.map(|seconds| format!(", every {seconds} s")).unwrap_or_default();
    let role = action.role.map(|role| format!(", in the role {role}")).unwrap_or_default();
    format!("Timeout {} s{interval}{role}.", action.timeout)
}

fn see_also<'a>(page: &'a mut Roff, (name, section): (&str, u8)) -> &'a mut Roff {
    page.control("SH", ["SEE ALSO"]).text([bold(name), roman(format!("({section})"))])
}
