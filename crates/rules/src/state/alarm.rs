//! etcd's alarms. They are replicated, so every member reports all of them, and they outlive the member that they name.

use super::etcd::Status;
use super::log::MemberId;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    NoSpace,
    Corrupt,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Alarm {
    pub kind: Kind,
    /// Where two members' hashes differ, most versions of etcd blame neither.
    pub member: Option<MemberId>,
}

impl Alarm {
    /// From a status's `memberID:7 alarm:NOSPACE`. Its other errors, such as a missing leader, are no alarms.
    pub fn parse(text: &str) -> Option<Alarm> {
        let field = |name| text.split_whitespace().find_map(|word| word.strip_prefix(name));
        let kind = match field("alarm:")? {
            "NOSPACE" => Kind::NoSpace,
            "CORRUPT" => Kind::Corrupt,
            _ => return None,
        };
        Some(Alarm { kind, member: field("memberID:").and_then(|id| id.parse().ok()).map(MemberId) })
    }
}

impl Status {
    pub fn raised(&self, kind: Kind) -> impl Iterator<Item = Alarm> {
        self.alarms.iter().filter_map(|text| Alarm::parse(text)).filter(move |alarm| alarm.kind == kind)
    }

    pub fn has_alarm(&self, kind: Kind) -> bool {
        self.raised(kind).next().is_some()
    }

    /// A CORRUPT alarm names this member, or none.
    pub fn is_suspect(&self) -> bool {
        self.raised(Kind::Corrupt).any(|alarm| alarm.member.is_none_or(|id| id == self.identity.member))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_an_alarm_with_or_without_its_member() {
        let alarms = ["memberID:12  alarm:NOSPACE ", "alarm:CORRUPT ", "etcdserver: no leader"].map(Alarm::parse);
        let named = Alarm { kind: Kind::NoSpace, member: Some(MemberId(12)) };
        assert_eq!(alarms, [Some(named), Some(Alarm { kind: Kind::Corrupt, member: None }), None]);
    }
}
