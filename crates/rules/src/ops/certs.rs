//! The order in which a CA is replaced, so that the members never stop trusting each other.

pub mod clock;
pub mod rotation;

use serde::{Deserialize, Serialize};

/// What one member's ports show.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Trust {
    pub accepts_new: bool,
    pub shows_new: bool,
    /// It has been seen to turn the old CA's client down. Silence is no refusal.
    pub refuses_old: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Phase {
    AddCa,
    Reissue,
    DropCa,
    /// The old CA has expired, so there is no trust to keep, and everything is replaced together.
    Rescue,
}

impl Phase {
    pub fn is_done(self, members: &[Trust]) -> bool {
        members.iter().all(|it| match self {
            Phase::AddCa => it.accepts_new,
            Phase::Reissue => it.accepts_new && it.shows_new,
            Phase::DropCa | Phase::Rescue => it.accepts_new && it.shows_new && it.refuses_old,
        })
    }
}

/// What is left to do. The last phase always is, as it also retires the old CA's key.
pub fn phases(has_expired: bool, members: &[Trust]) -> Vec<Phase> {
    if has_expired {
        return vec![Phase::Rescue];
    }
    let due = [Phase::AddCa, Phase::Reissue].into_iter().skip_while(|phase| phase.is_done(members));
    due.chain([Phase::DropCa]).collect()
}

/// The step of `certs renew` that gives this node a new certificate and key.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Renew(pub String);

impl super::next::Step for Renew {
    fn stage(&self) -> (u64, String) {
        (50, format!("renewing the certificate of {}", self.0))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rotation_goes_on_from_the_member_that_is_furthest_behind() {
        let old = Trust::default();
        let trusting = Trust { accepts_new: true, ..old };
        let reissued = Trust { shows_new: true, ..trusting };
        assert_eq!(phases(false, &[trusting, old]), [Phase::AddCa, Phase::Reissue, Phase::DropCa]);
        assert_eq!(phases(false, &[reissued, trusting]), [Phase::Reissue, Phase::DropCa]);
        assert_eq!(phases(false, &[reissued, reissued]), [Phase::DropCa]);
        assert_eq!(phases(true, &[old, old]), [Phase::Rescue]);
    }
}
