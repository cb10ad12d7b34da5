//! Maintenance windows, on the clocks of their own places.

use jiff::ToSpan;
use jiff::civil::{Date, Time};
use jiff::tz::TimeZone;
use plimsoll_engine::model::{Timestamp, Window};

/// The first moment from `now` on that is inside a window. Absent if none ever opens.
pub(crate) fn next_opening(windows: &[Window], now: Timestamp) -> Option<Timestamp> {
    if windows.is_empty() { Some(now) } else { windows.iter().filter_map(|window| opening(window, now)).min() }
}

fn opening(window: &Window, now: Timestamp) -> Option<Timestamp> {
    let zone = TimeZone::get(&window.time_zone).ok()?;
    let today = jiff::Timestamp::from_second(now.0).ok()?.to_zoned(zone.clone()).date();
    let at = |day: Date, minutes: u16| {
        let time = day.to_datetime(Time::midnight()).checked_add(i64::from(minutes).minutes()).ok()?;
        Some(Timestamp(zone.to_timestamp(time).ok()?.as_second()))
    };
    // Yesterday's may still be open, and a change of the clocks can swallow this week's.
    let days = today.yesterday().ok()?.series(1.day()).take(16);
    days.filter(|day| window.days[day.weekday().to_monday_zero_offset().unsigned_abs() as usize]).find_map(|day| {
        let last_day = if window.closes > window.opens { day } else { day.tomorrow().ok()? };
        let (opens, closes) = (at(day, window.opens)?, at(last_day, window.closes)?);
        (opens.max(now) < closes).then(|| opens.max(now))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn time(text: &str) -> Timestamp {
        Timestamp(text.parse::<jiff::Timestamp>().unwrap().as_second())
    }

    fn saturday_night() -> Window {
        let days = [false, false, false, false, false, true, false];
        Window { days, opens: 22 * 60, closes: 4 * 60, time_zone: "Europe/Berlin".into() }
    }

    #[test]
    fn a_window_runs_past_midnight_and_through_a_change_of_the_clocks() {
        for (now, expected) in [
            ("2026-03-25T12:00:00Z", "2026-03-28T21:00:00Z"),
            ("2026-03-29T01:59:59Z", "2026-03-29T01:59:59Z"),
            ("2026-03-29T02:00:00Z", "2026-04-04T20:00:00Z"),
        ] {
            assert_eq!(next_opening(&[saturday_night()], time(now)), Some(time(expected)), "{now}");
        }
    }

    #[test]
    fn no_window_means_always_and_no_day_means_never() {
        let now = time("2026-03-25T12:00:00Z");
        assert_eq!(next_opening(&[], now), Some(now));
        assert_eq!(next_opening(&[Window { days: [false; 7], ..saturday_night() }], now), None);
    }
}
