//! How a command that changes things talks: a bar on a terminal, a line for each stage elsewhere, or JSON at the end.

use std::io::{IsTerminal, Write};
use std::time::Instant;

use rules::ops::Plan;
use rules::state::advice::Advice;
use serde::Serialize;

use super::output::{Format, json, next_line, say};
use crate::error::{Error, Outcome};
use crate::format::list;
use crate::log::one_line;
use crate::ops::runner::{Console, Ending, Report};

const BAR_WIDTH: usize = 30;

/// With JSON, standard output has nothing else, and all the rest goes to standard error.
pub struct Terminal {
    format: Format,
    began: Instant,
    /// The share of the whole job, and what the bar shows.
    reached: u64,
    percent: u64,
    stage: String,
    has_bar: bool,
    notes: Vec<String>,
}

/// The JSON keys are a promise to scripts: add, but do not rename.
#[derive(Serialize)]
struct Summary<'a> {
    version: u32,
    command: &'a str,
    changed: bool,
    outcome: &'static str,
    message: String,
    plan: Vec<Line>,
    notes: &'a [String],
    next: Option<&'a Advice>,
}

#[derive(Serialize)]
struct Line {
    label: &'static str,
    text: String,
}

impl Terminal {
    pub fn new(format: Format) -> Terminal {
        Terminal {
            format,
            began: Instant::now(),
            reached: 0,
            percent: 0,
            stage: String::new(),
            has_bar: false,
            notes: Vec::new(),
        }
    }

    /// For a command whose own output has standard output to itself.
    pub fn aside() -> Terminal {
        Terminal::new(Format::Json)
    }

    fn is_terminal(&self) -> bool {
        if self.format == Format::Json { std::io::stderr().is_terminal() } else { std::io::stdout().is_terminal() }
    }

    /// A reader that has gone is no reason to stop half-way.
    fn write(&self, text: &str) {
        let mut out: Box<dyn Write> =
            if self.format == Format::Json { Box::new(std::io::stderr()) } else { Box::new(std::io::stdout()) };
        let _ = out.write_all(text.as_bytes()).and_then(|()| out.flush());
    }

    /// Replaces the terminal's last line, with wrapping off so that a long one stays one line. A crate for this would
    /// make every monitor load the maths library.
    fn redraw(&mut self, line: &str) {
        if self.has_bar || !line.is_empty() {
            self.write(&format!("\r\x1b[2K\x1b[?7l{line}\x1b[?7h"));
        }
        self.has_bar = !line.is_empty();
    }

    /// Prints lines that stay above the bar.
    fn print(&mut self, text: &str) {
        self.redraw("");
        match self.format {
            Format::Text => _ = say(text),
            Format::Json => _ = writeln!(anstream::stderr(), "{}", text.trim_end()),
        }
    }

    /// Shows how the command has ended. An error is passed on, for standard error and the exit code.
    pub fn conclude(mut self, command: &str, Report { plan, changed, outcome }: Report) -> Outcome {
        self.redraw("");
        let (word, message, next) = match &outcome {
            Ok(Ending::DryRun) => ("dry_run", "Dry run: nothing was changed.".into(), None),
            Ok(Ending::Done(summary, next)) => {
                (if changed { "done" } else { "unchanged" }, summary.clone(), next.as_ref())
            }
            Err(error @ Error::Refused(_)) => ("refused", error.why(), error.advice()),
            Err(error) => ("failed", error.why(), error.advice()),
        };
        if self.format == Format::Json {
            let plan = plan.lines().into_iter().map(|(label, text)| Line { label, text }).collect();
            say(json(&Summary {
                version: 1,
                command,
                changed,
                outcome: word,
                message,
                plan,
                notes: &self.notes,
                next,
            }));
        } else if outcome.is_ok() {
            say(format_args!("{}\n{}", one_line(&message), next.map(next_line).unwrap_or_default()));
        }
        outcome.map(|_| 0)
    }

    /// The same for a command that answers a question, whose no is an answer and not an error.
    pub fn answer(mut self, command: &str, report: Report) -> Outcome {
        let (Format::Text, Err(Error::Refused(no))) = (self.format, &report.outcome) else {
            return self.conclude(command, report);
        };
        self.print(&format!("{}\n{}", one_line(&no.why), no.next.as_ref().map(next_line).unwrap_or_default()));
        Ok(1)
    }
}

impl Console for Terminal {
    fn plan(&mut self, plan: &Plan) {
        self.print(&list(plan.lines()));
    }

    fn ask(&mut self, question: &str) -> Option<bool> {
        if !(std::io::stdin().is_terminal() && self.is_terminal()) {
            return None;
        }
        self.redraw("");
        self.write(&format!("{} Type yes to go ahead: ", one_line(question)));
        let mut answer = String::new();
        let is_yes = std::io::stdin().read_line(&mut answer).is_ok() && answer.trim().eq_ignore_ascii_case("yes");
        self.began = Instant::now();
        Some(is_yes)
    }

    fn stage(&mut self, percent: u64, stage: &str) {
        self.reached = percent.clamp(self.reached, 100);
        self.measure(self.reached, stage);
    }

    fn measure(&mut self, percent: u64, stage: &str) {
        let stage = one_line(stage);
        if stage != self.stage && !stage.is_empty() && !self.is_terminal() {
            self.print(&format!("{:>3} s  {stage}", self.began.elapsed().as_secs()));
        }
        (self.percent, self.stage) = (percent.min(100), stage);
        if self.stage.is_empty() {
            self.redraw("");
        }
        self.tick();
    }

    fn tick(&mut self) {
        if self.is_terminal() && !self.stage.is_empty() {
            let (done, seconds) = ("=".repeat(self.percent as usize * BAR_WIDTH / 100), self.began.elapsed().as_secs());
            self.redraw(&format!("[{done:BAR_WIDTH$}] {:>3}% {seconds:>2}s {}", self.percent, self.stage));
        }
    }

    fn note(&mut self, text: &str) {
        self.notes.push(text.trim_end().into());
        self.print(text);
    }

    fn advise(&mut self, advice: &Advice) {
        self.print(&next_line(advice));
    }
}
