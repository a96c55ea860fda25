//! When a job starts by the clock.

use croner::Cron;
use jiff::{Timestamp, tz::TimeZone};
use serde_json::Value;

#[derive(Debug)]
pub struct Schedule {
    /// As written, so that a change can be told.
    pub text: String,
    pub payload: Value,
    pub(crate) cron: Cron,
    pub(crate) zone: TimeZone,
}

/// Times are milliseconds since 1970. A time that the clocks skip fires just after the gap, and
/// one that they repeat fires once.
impl Schedule {
    pub fn next_after(&self, moment: i64) -> Option<i64> {
        let next = self.cron.find_next_occurrence(&self.local(moment)?, false).ok()?;
        Some(next.timestamp().as_millisecond())
    }

    pub fn latest_by(&self, moment: i64) -> Option<i64> {
        let latest = self.cron.find_previous_occurrence(&self.local(moment)?, true).ok()?;
        Some(latest.timestamp().as_millisecond())
    }

    fn local(&self, moment: i64) -> Option<jiff::ZonedDateTime> {
        Some(
            Timestamp::from_second(moment.div_euclid(1000))
                .ok()?
                .to_zoned_datetime(self.zone.clone()),
        )
    }
}
