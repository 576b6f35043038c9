//! How an action ended. Each assertion shows all that the agent said.

use std::fmt;

pub struct Outcome {
    pub action: String,
    /// `None` if it had to be killed.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
    /// What it added to the log file.
    pub log: String,
}

impl Outcome {
    pub fn reason(&self) -> Option<&str> {
        self.stderr.lines().rev().find_map(|line| line.strip_prefix("ocf-exit-reason:"))
    }

    /// With no exit reason.
    #[track_caller]
    pub fn exits(&self, code: i32) -> &Self {
        assert!(self.code == Some(code) && self.reason().is_none(), "wanted exit {code} and no reason, but {self}");
        self
    }

    #[track_caller]
    pub fn refuses(&self, code: i32, cause: &str) -> &Self {
        let fits = self.reason().is_some_and(|reason| reason.contains(cause) && reason.len() <= 128);
        assert!(self.code == Some(code) && fits, "wanted exit {code} because of {cause:?}, but {self}");
        self
    }

    #[track_caller]
    pub fn logs(&self, words: &str) -> &Self {
        assert!(self.log.contains(words), "wanted {words:?} in the log, but {self}");
        self
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ended with {:?}\n{}{}{}", self.action, self.code, self.stdout, self.log, self.stderr)
    }
}
