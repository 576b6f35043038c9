//! Durations as Pacemaker reads them.

use jiff::SignedDuration;

/// A bare number is seconds.
pub fn milliseconds(text: &str) -> Option<u64> {
    let text = text.trim();
    if text.starts_with('P') {
        return text.parse::<SignedDuration>().ok()?.as_millis().try_into().ok();
    }
    let (number, unit) = text.split_at(text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len()));
    let scale = match unit.trim().to_ascii_lowercase().as_str() {
        "ms" | "msec" => 1,
        "" | "s" | "sec" => 1000,
        "m" | "min" => 60_000,
        "h" | "hr" => 3_600_000,
        _ => return None,
    };
    number.parse::<u64>().ok()?.checked_mul(scale)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_durations_in_pacemakers_spellings() {
        assert_eq!(["600", "600s", "10min", "10 M", "600000ms", "PT10M"].map(milliseconds), [Some(600_000); 6]);
        assert_eq!(["", "-1", "n1:5s", "99999999999999999h"].map(milliseconds), [None; 4]);
    }

    #[test]
    fn reads_iso_8601_up_to_hours() {
        assert_eq!(["PT1H2M3S", "PT1.001S", "Pt0,5m"].map(milliseconds), [3_723_000, 1001, 30_000].map(Some));
        assert_eq!(["P", "PT", "P1D", "PT5", "PT-5S", "PT1S2M"].map(milliseconds), [None; 6]);
    }
}
