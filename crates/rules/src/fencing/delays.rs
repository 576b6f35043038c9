//! The delays before a node is fenced, and those with which a split has one winner. Pacemaker counts them in seconds.

use std::time::Duration;

/// The `pcmk_delay_base` that OpenShift's operator gives the first and the second node by name, at each of its starts.
pub const OPERATOR_DELAYS: [u64; 2] = [10, 1];
/// Pacemaker 3.0 ends a delay on a whole second of its clock, which can be this much early, or late.
const TIMER_EARLY: Duration = Duration::from_millis(250);
const TIMER_LATE: Duration = Duration::from_millis(750);
/// A device is not always as quick as when it was timed.
const LEEWAY: f32 = 1.2;
/// The node that was not in charge first elects itself.
const ELECTION: Duration = Duration::from_millis(300);
/// Pacemaker waits this long if it plans while an update is pending. `transition-delay` makes that rare, not impossible.
const REPLAN: Duration = Duration::from_secs(1);

/// The least and the most that a delay can come to.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Span {
    pub least: u64,
    pub most: u64,
}

impl Span {
    pub fn plus(self, other: Span) -> Span {
        Span { least: self.least.saturating_add(other.least), most: self.most.saturating_add(other.most) }
    }

    pub fn either(self, other: Span) -> Span {
        Span { least: self.least.min(other.least), most: self.most.max(other.most) }
    }

    fn overlaps(self, other: Span) -> bool {
        self.least <= other.most && other.least <= self.most
    }

    /// By how much one of the two is sure to end first.
    pub fn gap(self, other: Span) -> u64 {
        self.least.saturating_sub(other.most).max(other.least.saturating_sub(self.most))
    }
}

/// What holds one device back, each time that it is asked.
#[derive(Clone, Copy, Debug, Default)]
pub struct Delay {
    /// `pcmk_delay_base`.
    pub base: u64,
    /// `pcmk_delay_max`, which also cuts the base down.
    pub max: u64,
    /// The fence agent's own `delay`. Most agents sleep a second more than it says.
    pub own: u64,
}

impl Delay {
    fn span(self) -> Span {
        let most = if self.max == 0 { self.base } else { self.max };
        Span { least: self.base.min(most), most }.plus(self.sleep())
    }

    fn sleep(self) -> Span {
        Span { least: self.own, most: self.own.saturating_add((self.own > 0).into()) }
    }
}

/// Devices that are asked one after the other, and must all succeed.
#[derive(Clone, Debug)]
pub struct Level {
    pub delays: Vec<Delay>,
    pub cuts_power: bool,
}

/// Every way in which one node can be fenced.
#[derive(Clone, Debug)]
pub struct Delays {
    pub levels: Vec<Level>,
    /// A level is tried once those before it have failed. Without a topology, any device may be the first.
    pub is_ordered: bool,
}

impl Delays {
    /// The delay so far, at the end of each level that can switch the node off.
    fn spans(&self) -> Vec<Span> {
        let has_power = self.levels.iter().any(|level| level.cuts_power);
        let (mut spans, mut failed) = (Vec::new(), Span::default());
        for level in &self.levels {
            let whole = level.delays.iter().map(|delay| delay.span()).fold(Span::default(), Span::plus);
            if level.cuts_power || !has_power {
                spans.push(failed.plus(whole));
            }
            if self.is_ordered {
                // A level can fail at its first device, or at its last.
                failed = failed.plus(level.delays.first().map_or(whole, |first| first.span().either(whole)));
            }
        }
        spans
    }

    pub fn span(&self) -> Span {
        self.spans().into_iter().reduce(Span::either).unwrap_or_default()
    }

    /// The span now, and after the operator has put either of its delays on any one device and deleted the others.
    pub fn span_on_openshift(&self) -> Span {
        let delays = self.levels.iter().flat_map(|level| &level.delays);
        let reset = delays.flat_map(|delay| OPERATOR_DELAYS.map(|base| Delay { base, ..*delay }.span()));
        reset.fold(self.span(), Span::either)
    }

    /// Whether chance has a part in the delay, whichever device is asked first.
    pub fn is_random(&self) -> bool {
        let is_random = |level: &Level| level.delays.iter().any(|delay| delay.max > delay.base);
        if self.is_ordered { self.levels.first().is_some_and(is_random) } else { self.levels.iter().all(is_random) }
    }

    /// A delay of each node, on any of their levels, with which both can be switched off at the same moment.
    pub fn tie(&self, other: &Delays) -> Option<[Span; 2]> {
        let mut pairs = self.spans().into_iter().flat_map(|own| other.spans().into_iter().map(move |it| [own, it]));
        pairs.find(|[own, others]| own.overlaps(*others))
    }

    /// What is left of a drill's time without the agents' own sleep, which Pacemaker cannot turn off.
    pub fn without_sleep(&self, measured: Duration) -> Duration {
        let sleep_of = |level: &Level| level.delays.iter().map(|it| it.sleep()).fold(Span::default(), Span::plus);
        let sleep = match self.is_ordered {
            true => self.levels.first().map(sleep_of),
            // Which device was asked is not known, and too long a time is the safer mistake.
            false => self.levels.iter().map(sleep_of).min_by_key(|sleep| sleep.most),
        };
        let Span { least, most } = sleep.unwrap_or_default();
        [most, least].into_iter().find_map(|it| measured.checked_sub(Duration::from_secs(it))).unwrap_or(measured)
    }
}

/// The head start with which a node has switched its peer off before the peer's own request is carried out.
#[derive(Clone, Copy, Debug)]
pub struct Lead(Duration);

impl Lead {
    /// `off` is the time that a node takes to be switched off, and `token` is corosync's.
    pub fn of(off: Duration, token: Duration) -> Lead {
        // An idle ring holds the token for a fifth of its timeout, and one node can miss it that much sooner.
        Lead(off.mul_f32(LEEWAY) + token / 5 + ELECTION + REPLAN + TIMER_EARLY)
    }

    /// By how much the two nodes' delays must differ.
    pub fn seconds(self) -> u64 {
        whole_seconds(self.0)
    }

    /// The `priority-fencing-delay` with which either node wins as the only voter, beside these delays of their own.
    pub fn only_voter(self, [one, other]: [Span; 2]) -> u64 {
        let handicap = one.most.saturating_sub(other.least).max(other.most.saturating_sub(one.least));
        handicap.saturating_add(whole_seconds(self.0 + TIMER_LATE))
    }
}

fn whole_seconds(time: Duration) -> u64 {
    time.as_millis().div_ceil(1000) as u64
}

#[cfg(test)]
mod tests {
    use super::*;

    fn base(base: u64) -> Delay {
        Delay { base, ..Delay::default() }
    }

    fn own(own: u64) -> Delay {
        Delay { own, ..Delay::default() }
    }

    fn levels(levels: &[&[Delay]]) -> Delays {
        let levels = levels.iter().map(|delays| Level { delays: delays.to_vec(), cuts_power: true });
        Delays { levels: levels.collect(), is_ordered: true }
    }

    fn exactly(seconds: u64) -> Span {
        Span { least: seconds, most: seconds }
    }

    #[test]
    fn the_loser_is_off_before_its_delay_ends_however_the_timers_fall() {
        for (off, token) in (0..20_000).step_by(70).flat_map(|off| [(off, 500), (off, 3000)]) {
            let lead = Lead::of(Duration::from_millis(off), Duration::from_millis(token));
            let (favoured, only_voter) = (lead.seconds(), lead.only_voter([exactly(0), exactly(lead.seconds())]));
            // Only the winner holds an election, and only the winner has to plan again.
            let needed = off + token / 5 + 300 + 1000;
            assert!(favoured * 1000 - 250 >= needed);
            assert!(only_voter * 1000 - 250 >= favoured * 1000 + 750 + needed, "an only voter that is not favoured");
        }
    }

    #[test]
    fn on_openshift_the_only_voter_wins_whichever_delays_the_operator_has_put_back() {
        let lead = Lead::of(Duration::from_secs(1), Duration::from_secs(3));
        for (first, second) in [(10, 1), (1, 0), (0, 4), (30, 0), (0, 30), (5, 5)] {
            let extra = lead.only_voter([first, second].map(|it| levels(&[&[base(it)]]).span_on_openshift()));
            for (one, other) in [(first, second), (10, second), (first, 1), (10, 1)] {
                assert!(extra > one.abs_diff(other) + lead.seconds(), "{extra} s beside {one} s and {other} s");
            }
        }
    }

    #[test]
    fn delays_add_up_within_a_level_and_across_those_that_have_failed() {
        assert_eq!(levels(&[&[base(2), base(3)]]).span(), exactly(5));
        let three = levels(&[&[base(2), base(3)], &[base(0)], &[own(4)]]);
        assert_eq!(three.spans(), [exactly(5), Span { least: 2, most: 5 }, Span { least: 6, most: 10 }]);
        let any = Delays { is_ordered: false, ..levels(&[&[base(2)], &[base(3)]]) };
        assert_eq!(any.span(), Span { least: 2, most: 3 });
        assert_eq!(levels(&[&[Delay { base: 10, max: 1, own: 0 }]]).span(), exactly(1));
    }

    #[test]
    fn a_tie_on_any_level_counts_unless_that_level_switches_nothing() {
        let five = levels(&[&[base(5)]]);
        assert!(five.tie(&levels(&[&[base(0), base(5)]])).is_some());
        assert!(five.tie(&levels(&[&[base(0)], &[base(5)]])).is_some());
        assert!(five.tie(&levels(&[&[own(4)]])).is_some());
        let mut after_kdump = [10, 0].map(|seconds| levels(&[&[base(0)], &[base(seconds)]]));
        after_kdump.iter_mut().for_each(|delays| delays.levels[0].cuts_power = false);
        assert_eq!(after_kdump[0].tie(&after_kdump[1]), None);
    }

    #[test]
    fn a_drill_does_not_count_the_sleep_of_the_agents_that_were_asked() {
        let left = |delays: Delays| delays.without_sleep(Duration::from_millis(8500)).as_millis();
        assert_eq!(left(levels(&[&[base(5)]])), 8500);
        assert_eq!(left(levels(&[&[own(5)], &[own(1)]])), 2500);
        assert_eq!(left(levels(&[&[own(2), own(3)]])), 1500);
        assert_eq!([8, 20].map(|seconds| left(levels(&[&[own(seconds)]]))), [500, 8500]);
        assert_eq!(left(Delays { is_ordered: false, ..levels(&[&[own(5)], &[own(0)]]) }), 8500);
    }
}
