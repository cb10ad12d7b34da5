//! A chart of lines over time, in SVG. It needs no script.

use maud::{Markup, html};

use super::figures::DAY;

const HEIGHT: f64 = 100.0;
const WIDTH: f64 = 1000.0;
/// Round lengths of time for the axis.
const TICKS: [u64; 12] =
    [60, 300, 900, 3600, 3 * 3600, 6 * 3600, DAY, 2 * DAY, 7 * DAY, 30 * DAY, 100 * DAY, 500 * DAY];

pub(super) struct Line<'a> {
    pub class: String,
    pub name: String,
    pub values: &'a [f64],
}

/// The least of 1, 2 and 5 times a power of ten that is no less than `least`.
fn round_step(least: f64) -> f64 {
    let power = 10f64.powf(least.log10().floor());
    [1.0, 2.0, 5.0].map(|factor| factor * power).into_iter().find(|&step| step >= least).unwrap_or(10.0 * power)
}

/// Each value holds for `step` seconds. `label` words a value, given the decimals that the axis needs.
pub(super) fn chart(lines: &[Line], step: u64, seconds: u64, label: impl Fn(f64, usize) -> String) -> Markup {
    let highest = lines.iter().flat_map(|line| line.values).copied().fold(0.0, f64::max);
    let rise = if highest > 0.0 { round_step(highest / 4.0) } else { 1.0 };
    let (levels, decimals) = ((highest / rise).ceil().max(1.0) as u32, (-rise.log10()).ceil().max(0.0) as usize);
    let x = |second: u64| WIDTH * second.min(seconds) as f64 / seconds.max(1) as f64;
    let y = |value: f64| HEIGHT * (1.0 - value / (rise * f64::from(levels)));
    let path = |line: &Line| -> String {
        let level = |(&value, part): (&f64, u64)| {
            format!("{}{:.1}H{:.1}", if part == 0 { "M0 " } else { "V" }, y(value), x((part + 1) * step))
        };
        line.values.iter().zip(0..).map(level).collect()
    };
    let tick = TICKS.into_iter().find(|tick| seconds / tick < 9).unwrap_or(seconds);
    let (unit, sign) = [(DAY, "d"), (3600, "h")].into_iter().find(|(unit, _)| tick >= *unit).unwrap_or((60, "m"));
    html! {
        div.chart {
            svg viewBox=(format!("0 0 {WIDTH} {HEIGHT}")) preserveAspectRatio="none" role="img" {
                @for level in 0..=levels { path.rule d=(format!("M0 {:.1}H{WIDTH}", y(rise * f64::from(level)))) {} }
                @for line in lines.iter().rev() { path class=(line.class) d=(path(line)) { title { (line.name) } } }
            }
            @for value in (0..=levels).map(|level| rise * f64::from(level)) {
                span.level style=(format!("top:{:.1}%", y(value))) { (label(value, decimals)) }
            }
            @for second in (0..=seconds / tick).map(|count| count * tick) {
                span.time style=(format!("left:{:.1}%", 100.0 * x(second) / WIDTH)) { (second / unit) (sign) }
            }
        }
        p.legend { @for line in lines { span { i class=(line.class) {} (line.name) } } }
    }
}
