//! Sizes, times and tables, as a person reads them.

use crate::log::one_line;

/// Aligned columns, whose cells cannot drive the terminal.
pub fn table<const N: usize>(rows: impl IntoIterator<Item = [String; N]>) -> String {
    let rows: Vec<_> = rows.into_iter().map(|row| row.map(|cell| one_line(&cell))).collect();
    let widths: [usize; N] =
        std::array::from_fn(|column| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0));
    let line = |row: &[String; N]| {
        let cells: String = row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}  ")).collect();
        format!("{}\n", cells.trim_end())
    };
    rows.iter().map(line).collect()
}

/// Labels and their values.
pub fn list<'a>(rows: impl IntoIterator<Item = (&'a str, String)>) -> String {
    table(rows.into_iter().map(|(label, value)| [label.into(), value]))
}

pub fn or_dash(value: Option<impl ToString>) -> String {
    value.map_or_else(|| "-".into(), |value| value.to_string())
}

pub fn size(bytes: u64) -> String {
    match [("GiB", 1 << 30), ("MiB", 1 << 20), ("KiB", 1 << 10)].into_iter().find(|(_, size)| bytes >= *size) {
        Some((unit, size)) => format!("{:.2} {unit}", bytes as f64 / size as f64),
        None => format!("{bytes} B"),
    }
}

/// Rounded down, in the largest unit of which there are two.
pub fn age(since: jiff::Timestamp) -> String {
    let seconds = jiff::Timestamp::now().as_second() - since.as_second();
    let units = [("d", 86400), ("h", 3600), ("min", 60)];
    let (unit, length) = units.into_iter().find(|(_, length)| seconds.abs() >= 2 * length).unwrap_or(("s", 1));
    format!("{} {unit}", seconds / length)
}

/// How a time in UTC stands in a file's name.
pub const FILE_TIME: &str = "%Y%m%dT%H%M%SZ";

/// Reads such a time, as seconds since the epoch.
pub fn file_second(text: &str) -> Option<i64> {
    let civil = jiff::civil::DateTime::strptime(FILE_TIME, text).ok()?;
    Some(jiff::tz::TimeZone::UTC.to_timestamp(civil).ok()?.as_second())
}

/// The time of a number of seconds since the epoch, or the epoch if that is out of range.
pub fn timestamp(second: i64) -> jiff::Timestamp {
    jiff::Timestamp::from_second(second).unwrap_or_default()
}

/// The local time of a number of seconds since the epoch.
pub fn second(at: i64) -> String {
    jiff::Timestamp::from_second(at).map(local_time).unwrap_or_default()
}

pub fn local_time(at: jiff::Timestamp) -> String {
    at.to_zoned_datetime(jiff::tz::TimeZone::system()).strftime("%Y-%m-%d %H:%M:%S").to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_table_aligns_its_columns_and_keeps_control_characters_out() {
        let rows = [["é", "x\x1b[2J\ny"], ["long", ""]].map(|row| row.map(String::from));
        assert_eq!(table(rows), "é     x [2J y\nlong\n");
    }
}
