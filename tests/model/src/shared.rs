//! Large values that many states hold. Equal values share one address, so that a state stays small and quick to hash.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::ops::Deref;
use std::sync::{LazyLock, Mutex, PoisonError};

use ahash::HashSet;
use rules::state::report::Active;
use rules::state::witness::{Entry, Stance};

use crate::witness::{Reading, Store};

#[derive(Clone, Copy, Eq)]
pub struct Shared<T: 'static + PartialEq>(&'static T);

macro_rules! shared {
    ($($kind:ty),*) => {$(
        impl From<$kind> for Shared<$kind> {
            fn from(value: $kind) -> Self {
                static VALUES: LazyLock<Mutex<HashSet<&$kind>>> = LazyLock::new(Mutex::default);
                let mut known = VALUES.lock().unwrap_or_else(PoisonError::into_inner);
                let kept = known.get(&value).copied().unwrap_or_else(|| Box::leak(value.into()));
                known.insert(kept);
                Shared(kept)
            }
        }
    )*};
}

shared!(Active, Entry, Reading, Stance, Store);

impl<T: PartialEq> Deref for Shared<T> {
    type Target = T;

    fn deref(&self) -> &T {
        self.0
    }
}

impl<T: PartialEq> PartialEq for Shared<T> {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self.0, other.0)
    }
}

impl<T: PartialEq> Hash for Shared<T> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        std::ptr::hash(self.0, state);
    }
}

impl<T: PartialEq + fmt::Debug> fmt::Debug for Shared<T> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.0.fmt(f)
    }
}
