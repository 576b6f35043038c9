//! Durations as Pacemaker reads them.

use std::time::Duration;

/// A bare number is seconds.
pub fn milliseconds(text: &str) -> Option<u64> {
    let text = text.trim();
    if let Some(period) = text.strip_prefix('P') {
        return iso_8601(&period.to_ascii_uppercase().replace(',', "."));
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

/// Reads hours, minutes and seconds, as in `T1M2.5S`.
fn iso_8601(period: &str) -> Option<u64> {
    let (mut rest, mut total) = (period.strip_prefix('T')?, None);
    for (unit, scale) in [('H', 3600), ('M', 60), ('S', 1)] {
        if let Some((number, after)) = rest.split_once(unit) {
            let time = Duration::try_from_secs_f64(number.parse().ok()?).ok()?.checked_mul(scale)?;
            (rest, total) = (after, Some(time.checked_add(total.unwrap_or_default())?));
        }
    }
    if rest.is_empty() { total?.as_millis().try_into().ok() } else { None }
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
