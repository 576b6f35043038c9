mod alarms;
mod faults;
mod given;
mod join;
mod keep_off;
mod membership;
mod older_copy;
mod orders;
mod reload;
mod revision;
mod shell_peer;
mod start;
mod stop;
mod survivor;
mod witness;

use super::Rule;

#[test]
fn every_rule_has_a_row_in_the_safety_page() {
    let page = include_str!("../../../../../docs/safety.md");
    let missing: Vec<_> = Rule::ALL.iter().filter(|rule| !page.contains(&format!("| `{rule}` |"))).collect();
    assert!(missing.is_empty(), "{missing:?}");
}
