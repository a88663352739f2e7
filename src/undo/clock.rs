//! The time of day, by which a turn's changes are told from others', and how far it has jumped meanwhile.

use std::time::{Instant, SystemTime};

use super::turns::SLACK;
use crate::os;

/// A smaller one may only be a pause between reading the two clocks.
const LEAST_LEAP: i64 = 1_000_000_000;

#[derive(Default)]
pub struct Clock {
    /// The latest reading, and an instant just after it.
    last: Option<(i64, Instant)>,
    /// In nanoseconds.
    pub set_back: i64,
    /// How far it jumped ahead between the last two readings.
    pub leap: i64,
}

impl Clock {
    pub fn last(&self) -> i64 {
        self.last.map_or(0, |(time, _)| time)
    }

    pub fn now(&mut self) -> i64 {
        let at_least = self.last.map_or(0, |(time, at)| time.saturating_add(at.elapsed().as_nanos() as i64));
        let now = os::nanoseconds(SystemTime::now());
        self.set_back += Some(at_least - now).filter(|fall| *fall > SLACK).unwrap_or(0);
        self.leap = Some(now - at_least).filter(|leap| self.last.is_some() && *leap > LEAST_LEAP).unwrap_or(0);
        self.last = Some((now, Instant::now()));
        now
    }
}
