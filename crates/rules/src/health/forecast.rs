//! What the rules would decide, once the agent has told the cluster what it must first.

use crate::decide::{Decision, Step, Write, decide};
use crate::state::fact::Fact;
use crate::state::facts::Facts;
use crate::state::witness::Chain;

/// The most steps that are looked past: the stance, a report, the attributes, and each once more.
const MOST_PRELIMINARIES: usize = 6;

pub struct Forecast {
    pub preliminaries: Vec<Decision>,
    pub decision: Decision,
}

impl Forecast {
    pub fn of(mut facts: Facts) -> Forecast {
        let mut preliminaries = Vec::new();
        loop {
            let decision = decide(&facts);
            match (&decision.step, &mut facts.attributes) {
                _ if preliminaries.len() == MOST_PRELIMINARIES => return Forecast { preliminaries, decision },
                (Step::Publish(report), _) => facts.here.published = Some(report.clone()),
                (Step::Witness(stance, None | Some(Write::Index { .. })), _) => {
                    let is_news = facts.here.stance() != Some(*stance);
                    for witness in facts.here.witness.iter_mut() {
                        (witness.stance, witness.is_damaged, witness.is_due) = (*stance, false, false);
                    }
                    // A sweep reads the witness once.
                    let is_read = facts.here.etcd.serving().is_some() && facts.chain != Chain::NotAsked;
                    if is_read {
                        facts.chain = Chain::NotAsked;
                    }
                    if is_read && !is_news {
                        continue;
                    }
                }
                (Step::SetAttributes(changes), Fact::Known(attributes)) => {
                    for (attribute, value) in changes {
                        attributes.here.remove(attribute);
                        attributes.here.extend(value.clone().map(|value| (*attribute, value)));
                    }
                }
                _ => return Forecast { preliminaries, decision },
            }
            preliminaries.push(decision);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::decide::Rule;
    use crate::health::testing::alone_after_blackout;

    #[test]
    fn looks_past_the_report_and_the_attributes_to_the_rule_that_matters() {
        let forecast = Forecast::of(alone_after_blackout().facts);
        assert_eq!(Vec::from_iter(forecast.preliminaries.iter().map(|it| it.rule)), [Rule::Report, Rule::Attributes]);
        assert_eq!(forecast.decision.rule, Rule::PeerUnheard);
    }
}
