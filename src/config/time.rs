//! A time in the past, as people type it.

use jiff::civil::{Date, DateTime, Time};
use jiff::tz::TimeZone;
use jiff::{Span, Timestamp, ZonedDateTime};

#[derive(Clone, Debug, PartialEq)]
pub struct TypedTime {
    pub text: String,
    pub at: Timestamp,
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum TimeError {
    #[error("it takes a time such as 14:07, 'yesterday 14:07', '2026-01-02 14:07', '14:07 UTC' or '90 min ago'")]
    Unreadable,
    #[error("the clocks were changed around that time; give its offset, as in 2026-10-25T02:30+02:00")]
    Ambiguous,
    #[error("that is in the future")]
    Future,
}

impl std::str::FromStr for TypedTime {
    type Err = TimeError;

    fn from_str(text: &str) -> Result<TypedTime, TimeError> {
        let at = read(text, &Timestamp::now().to_zoned_datetime(TimeZone::system()))?;
        Ok(TypedTime { text: text.trim().into(), at })
    }
}

fn read(text: &str, now: &ZonedDateTime) -> Result<Timestamp, TimeError> {
    let (text, lower) = (text.trim(), text.trim().to_ascii_lowercase());
    let named_zone = text.rsplit_once(' ').and_then(|(rest, name)| match name.to_ascii_uppercase().as_str() {
        "UTC" | "GMT" | "Z" => Some((rest, TimeZone::UTC)),
        // Abbreviations such as CET mean different things to different people.
        _ => Some((rest, TimeZone::get(name).ok().filter(|_| name.contains('/'))?)),
    });
    let at = if let Some((rest, zone)) = named_zone {
        on_the_clock(&rest.trim().to_ascii_lowercase(), &now.with_time_zone(zone))?
    } else if let Ok(at) = text.replace(" +", "+").replace(" -", "-").parse::<Timestamp>() {
        at
    } else if let Some(seconds) = text.strip_prefix('@') {
        seconds.parse().ok().and_then(|it| Timestamp::from_second(it).ok()).ok_or(TimeError::Unreadable)?
    } else if lower == "now" {
        now.timestamp()
    } else if let Some(span) = lower.parse::<Span>().ok().filter(|_| !text.contains(':')) {
        now.checked_sub(span.abs()).map_err(|_| TimeError::Unreadable)?.timestamp()
    } else {
        on_the_clock(&lower, now)?
    };
    if at > now.timestamp() { Err(TimeError::Future) } else { Ok(at) }
}

/// A time with no day is the last one that the clock has shown.
fn on_the_clock(text: &str, now: &ZonedDateTime) -> Result<Timestamp, TimeError> {
    let clock = |text: &str| {
        let mut formats = ["%H:%M:%S%.f", "%H:%M", "%I:%M:%S%P", "%I:%M%P", "%I%P"].into_iter();
        formats.find_map(|format| Time::strptime(format, text.replace(' ', "")).ok())
    };
    let yesterday = now.date().yesterday().ok();
    let day = |text: &str| match text {
        "today" => Some(now.date()),
        "yesterday" => yesterday,
        _ => Date::strptime("%Y-%m-%d", text).ok(),
    };
    let both = || {
        let (date, time) = text.split_once(' ').or_else(|| text.split_once('t'))?;
        Some(DateTime::from_parts(day(date)?, clock(time)?))
    };
    let bare = |time| Some(DateTime::from_parts(if time <= now.time() { now.date() } else { yesterday? }, time));
    let midnight = || day(text).map(|date| DateTime::from_parts(date, Time::MIN));
    let civil = clock(text).and_then(bare).or_else(both).or_else(midnight).ok_or(TimeError::Unreadable)?;
    now.time_zone().to_ambiguous_timestamp(civil).unambiguous().map_err(|_| TimeError::Ambiguous)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn in_utc(text: &str) -> Result<String, TimeError> {
        let zone = TimeZone::posix("CET-1CEST,M3.5.0,M10.5.0/3").unwrap();
        let now = "2026-11-02T14:20:00Z".parse::<Timestamp>().unwrap().to_zoned_datetime(zone);
        read(text, &now).map(|at| at.strftime("%d %T").to_string())
    }

    #[test]
    fn a_time_is_local_unless_it_says_otherwise() {
        for text in [
            "14:07",
            " 14:07:00 ",
            "2:07 PM",
            "Today 14:07",
            "2026-11-02 14:07",
            "2026-11-02T14:07:00",
            "13:07 UTC",
            "2026-11-02 13:07:00 utc",
            "2026-11-02T13:07:00Z",
            "2026-11-02 08:07:00 -0500",
            "73 min ago",
            "1h 13m",
            "@1793624820",
        ] {
            assert_eq!(in_utc(text).as_deref(), Ok("02 13:07:00"), "{text}");
        }
        assert_eq!(["16:00", "yesterday 16:00"].map(|text| in_utc(text).unwrap()), ["01 15:00:00"; 2]);
    }

    #[test]
    fn a_time_is_never_guessed() {
        for text in ["1407", "14.07", "02/11/2026 14:07", "14:07 IST", "25:00", "soon", ""] {
            assert_eq!(in_utc(text), Err(TimeError::Unreadable), "{text}");
        }
        assert_eq!(in_utc("2026-10-25 02:30"), Err(TimeError::Ambiguous));
        assert_eq!(in_utc("today 16:00"), Err(TimeError::Future));
    }
}
