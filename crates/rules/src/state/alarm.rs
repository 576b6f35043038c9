//! etcd's alarms. They are replicated, so every member reports all of them, and they outlive the member that they name.

use super::log::MemberId;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    NoSpace,
    Corrupt,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Alarm {
    pub kind: Kind,
    /// The member that the alarm names. Where two members' hashes differ, most versions of etcd blame neither.
    pub member: Option<MemberId>,
}

impl Alarm {
    /// Reads an error of a status, such as `memberID:7 alarm:NOSPACE`. Others, such as a missing leader, are no alarms.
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
