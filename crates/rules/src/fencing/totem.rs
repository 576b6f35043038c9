//! corosync's timeouts, after which a silent node is lost and can be fenced.

use serde::{Deserialize, Serialize};

const DEFAULT_TOKEN_MS: u64 = 3000;
/// corosync's name for each field of [`Totem`].
pub const NAMES: [&str; 4] = ["token", "consensus", "knet_ping_interval", "knet_ping_timeout"];

/// Both are in milliseconds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Timeouts {
    pub token: u64,
    pub consensus: u64,
}

/// The timeouts as the file gives them, if it does.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Totem {
    pub token: Option<u64>,
    pub consensus: Option<u64>,
    pub ping_interval: Option<u64>,
    pub ping_timeout: Option<u64>,
}

impl Totem {
    /// The values are in the order of [`NAMES`].
    pub fn from_values([token, consensus, ping_interval, ping_timeout]: [Option<u64>; 4]) -> Totem {
        Totem { token, consensus, ping_interval, ping_timeout }
    }

    /// Takes over each value of `found` that none of the `known` has in that place.
    pub fn with_news(self, found: Totem, known: &[Totem]) -> Totem {
        let [own, found] = [self, found].map(Totem::values);
        let is_known = |at: usize| known.iter().any(|it| it.values()[at] == found[at]);
        Totem::from_values(std::array::from_fn(|at| if is_known(at) { own[at] } else { found[at] }))
    }

    /// knet would take its timers from the token, and drop the link over one late ping, or in the reload itself.
    pub fn shortened(self) -> Totem {
        Totem {
            token: Some(1000),
            consensus: Some(300),
            ping_interval: self.ping_interval.or(Some(200)),
            ping_timeout: self.ping_timeout.or(Some(self.timeouts().token.max(1000))),
        }
    }

    /// The timeouts that [`Totem::shortened`] turns into exactly these, if there are any.
    pub fn before_shortening(self) -> Option<Totem> {
        let before = Totem { token: self.ping_timeout.filter(|it| *it != DEFAULT_TOKEN_MS), ..Totem::default() };
        (before.shortened() == self).then_some(before)
    }

    fn values(self) -> [Option<u64>; 4] {
        [self.token, self.consensus, self.ping_interval, self.ping_timeout]
    }

    /// Each name that differs, with its value here and in the other.
    pub fn differences(self, other: Totem) -> impl Iterator<Item = (&'static str, Option<u64>, Option<u64>)> {
        let all = NAMES.into_iter().zip(self.values()).zip(other.values());
        all.map(|((key, own), others)| (key, own, others)).filter(|(_, own, others)| own != others)
    }

    /// What is not set has corosync's default for two nodes.
    pub fn timeouts(self) -> Timeouts {
        let token = self.token.unwrap_or(DEFAULT_TOKEN_MS);
        Timeouts { token, consensus: self.consensus.unwrap_or(token.saturating_mul(12) / 10) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn shortened_timeouts_tell_the_token_that_they_replaced() {
        for token in [None, Some(5000)] {
            let before = Totem { token, ..Totem::default() };
            assert_eq!((before.shortened().before_shortening(), before.before_shortening()), (Some(before), None));
        }
    }
}
