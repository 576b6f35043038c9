//! Nothing that the last release offered to its callers has gone.
//!
//! The release itself wrote every file in the folder that is named for its commit, under the script `capture`. Never
//! edit those. `src/sys/store/released.rs` reads the stored ones, and the lab's theme `release` compares the output
//! that needs a cluster.

mod command_line;
#[allow(dead_code, unused_imports, reason = "the OCF tests use the rest")]
#[path = "../ocf/harness/mod.rs"]
mod harness;
mod ocf;
mod shape;

fn released(file: &str) -> String {
    std::fs::read_to_string(format!("{}/tests/release/9178bd8/{file}", env!("CARGO_MANIFEST_DIR"))).unwrap()
}
