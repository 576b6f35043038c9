//! What a command is about to do, as it is shown before the question.

/// Labels, each with its sentence.
pub type Lines = Vec<(&'static str, String)>;

#[derive(Clone, Debug, Default)]
pub struct Plan(Vec<Line>);

#[derive(Clone, Debug)]
struct Line {
    label: &'static str,
    text: String,
    /// The end of the sentence, with what moves while etcd serves, such as an index or a size.
    figures: String,
}

impl Plan {
    pub fn push(&mut self, (label, text): (&'static str, String)) {
        self.push_with(label, (text, String::new()));
    }

    /// Adds a line that ends in figures. A change in those alone is no change of plan.
    pub fn push_with(&mut self, label: &'static str, (text, figures): (String, String)) {
        self.0.push(Line { label, text, figures });
    }

    pub fn append(&mut self, other: Plan) {
        self.0.extend(other.0);
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn lines(&self) -> Lines {
        self.0.iter().map(|line| (line.label, format!("{}{}", line.text, line.figures))).collect()
    }

    /// What a yes agrees to, which is all but the figures.
    pub fn terms(&self) -> Vec<String> {
        self.0.iter().map(|line| format!("{} {}", line.label, line.text)).collect()
    }

    /// Whether a yes to one of the two plans is a yes to the other.
    pub fn is_same_as(&self, other: &Plan) -> bool {
        self.terms() == other.terms()
    }
}

impl Extend<(&'static str, String)> for Plan {
    fn extend<T: IntoIterator<Item = (&'static str, String)>>(&mut self, lines: T) {
        lines.into_iter().for_each(|line| self.push(line));
    }
}

impl<T: IntoIterator<Item = (&'static str, String)>> From<T> for Plan {
    fn from(lines: T) -> Plan {
        let mut plan = Plan::default();
        plan.extend(lines);
        plan
    }
}

#[cfg(test)]
mod tests {
    use crate::health::testing::*;
    use crate::ops::restore;
    use crate::state::etcd::Etcd;

    #[test]
    fn writes_do_not_change_a_plan_and_a_lost_peer_does() {
        let plan = |pair| restore::check(&pair, 70, 3).unwrap();
        let mut busy = healthy();
        let Etcd::Answers(status) = &mut busy.here.etcd else { unreachable!() };
        (status.index, status.revision) = (5000, 4000);
        let (before, later) = (plan(healthy()), plan(busy));
        assert!(before.is_same_as(&later) && before.lines() != later.lines());
        assert!(!before.is_same_as(&plan(alone_after_blackout())));
    }
}
