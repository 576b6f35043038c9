//! The result of work that was done side by side.

use std::thread::ScopedJoinHandle;

/// A panic in the thread goes on in its caller.
pub fn joined<T>(work: ScopedJoinHandle<T>) -> T {
    work.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}
