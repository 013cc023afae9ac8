//! When a schedule's turns are. Times are Unix seconds.

use croner::Cron;
use croner::parser::{CronParser, Seconds, Year};
use jiff::tz::TimeZone;
use jiff::{Timestamp, ZonedDateTime};

pub struct Schedule {
    pub cron: Cron,
    pub zone: TimeZone,
}

pub fn parse_cron(text: &str) -> Result<Cron, String> {
    const NOT_CRON: &str = "is not a schedule: five cron fields, each within its range, or a macro such as @hourly";
    if has_extension(text) {
        return Err(NOT_CRON.into());
    }
    let parser = CronParser::builder().seconds(Seconds::Disallowed).year(Year::Disallowed).sloppy_ranges(true).build();
    parser.parse(&text.replace('?', "*")).map_err(|_| NOT_CRON.into())
}

/// What croner takes and a CronJob does not: L, W, # and +, a macro in capitals, and Sunday as the seventh day.
fn has_extension(text: &str) -> bool {
    if let Some(name) = text.trim().strip_prefix('@') {
        return name.contains(char::is_uppercase);
    }
    let weekdays = text.split_whitespace().nth(4).unwrap_or_default().to_uppercase();
    let mut ranges = weekdays.split(',').filter_map(|item| item.split('/').next());
    text.contains(['#', '+'])
        || text.split(|c: char| !c.is_alphabetic()).any(|word| !matches!(word.len(), 0 | 3))
        || ranges.any(|range| range.ends_with('7') || (range.ends_with("-SUN") && range != "SUN-SUN"))
}

pub fn parse_zone(name: Option<&str>) -> Result<TimeZone, String> {
    let Some(name) = name else { return Ok(TimeZone::UTC) };
    // The lookup ignores case, which a CronJob does not.
    let zone = TimeZone::get(name).ok().filter(|zone| zone.iana_name() == Some(name));
    zone.ok_or_else(|| format!("unknown time zone {name:?}"))
}

impl Schedule {
    /// The latest turn that is not after `now`.
    pub fn latest(&self, now: i64) -> Option<i64> {
        Some(self.cron.find_previous_occurrence(&self.local(now)?, true).ok()?.timestamp().as_second())
    }

    /// The first turn after `now`. A schedule such as February 30 has none.
    pub fn next(&self, now: i64) -> Option<i64> {
        Some(self.cron.find_next_occurrence(&self.local(now)?, false).ok()?.timestamp().as_second())
    }

    fn local(&self, time: i64) -> Option<ZonedDateTime> {
        Some(Timestamp::from_second(time).ok()?.to_zoned_datetime(self.zone.clone()))
    }
}
