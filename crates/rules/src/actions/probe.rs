//! What Pacemaker is told of an instance that is not being supervised.

use crate::state::fact::Fact;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Found {
    Running,
    Stopped,
    /// etcd ran, and has ended without a stop.
    Failed,
    Unknown(String),
}

/// What a probe reports. Pacemaker must not call an instance stopped, and let the peer go on, while there is a sign
/// that it ran, such as its permit.
pub fn found<T>(process: &Fact<T>, has_run: bool) -> Found {
    match process {
        Fact::Known(_) => Found::Running,
        Fact::Absent if has_run => Found::Failed,
        Fact::Absent => Found::Stopped,
        Fact::Unknown(why) => Found::Unknown(why.clone()),
    }
}
