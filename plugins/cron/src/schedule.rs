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
    // croner also takes L, W, # and +, and macros in capitals, none of which a CronJob does.
    let is_plain = match text.trim().strip_prefix('@') {
        Some(name) => !name.contains(char::is_uppercase),
        None => {
            !text.contains(['#', '+']) && text.split(|c: char| !c.is_alphabetic()).all(|w| matches!(w.len(), 0 | 3))
        }
    };
    if !is_plain {
        return Err("is not five cron fields or a macro such as @hourly".into());
    }
    let parser = CronParser::builder().seconds(Seconds::Disallowed).year(Year::Disallowed).sloppy_ranges(true).build();
    parser.parse(text).map_err(|error| format!("is not five cron fields or a macro such as @hourly: {error}"))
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
