use rules::audit::Level;
use rules::audit::quorum::votes;

use crate::sys::corosync::quorum;

#[test]
fn a_pair_needs_two_node_or_a_third_vote() {
    let level = |text: Option<&str>| votes(text.map(|it| quorum(it.as_bytes())).as_ref(), &["a", "b"], false).level;
    assert_eq!(level(Some("quorum {\n  two_node: 1\n}")), Level::Ok);
    assert_eq!(level(Some("quorum {\n device {\n model: net\n}\n}")), Level::Ok);
    assert_eq!(level(Some(&format!("nodelist {{\n{}}}", "node {\nring0_addr: x\n}\n".repeat(3)))), Level::Ok);
    assert_eq!(level(Some("totem {\n two_node: 1\n}")), Level::Error);
    assert_eq!(level(Some("quorum {\n two_node: 1\n wait_for_all: 0\n}")), Level::Warning);
    assert_eq!(level(Some("quorum {\n two_node: 1\n auto_tie_breaker: 1\n}")), Level::Error);
    assert_eq!(level(Some("quorum {\n# two_node: 1\n}")), Level::Error);
    assert_eq!(level(None), Level::Unknown);
    assert_eq!(votes(Some(&quorum(b"quorum {\ntwo_node: 1\n}")), &["a", "b"], true).level, Level::Error);
}
