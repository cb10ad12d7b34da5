//! A replay as one HTML page that needs nothing else.

use maud::{Markup, html};
use plimsoll_api::text::{grouped, printable};
use plimsoll_report::html::{bar, page, warnings};
use plimsoll_report::table::money;

use super::chart::{Line, chart};
use super::figures::{amount, length};
use super::{Replay, Series};

const STYLE: &str = include_str!("style.css");
/// The report's style has so many bright colours, from `c1` on.
const COLOURS: usize = 8;

fn colour(run: usize) -> String {
    format!("c{}", 1 + run % COLOURS)
}

impl Replay {
    pub fn page(&self) -> String {
        let step = self.runs.first().map_or(1, |run| run.series.step_seconds);
        let cost_alone = || self.runs.first().map(|run| format!("The trace costs {}", amount(run.cost, run)));
        let plain = |value: f64, decimals: usize| format!("{value:.decimals$}");
        let mut costs = self.lines(|series| &series.cost_hourly);
        costs.extend(self.runs.iter().find(|run| run.name == self.best).map(|best| Line {
            class: "bound".into(),
            name: if self.runs.len() > 1 {
                format!("lower bound of {}", printable(&best.name))
            } else {
                "lower bound".into()
            },
            values: &best.series.lower_bound_hourly,
        }));
        let body = html! {
            header {
                h1 { (printable(&self.verdict().or_else(cost_alone).unwrap_or_default())) }
                p.quiet { (printable(&self.premise())) ". Each level in a chart is the mean of " (length(step)) ". " (self.price_notes()) }
            }
            main {
                section #hourly .full {
                    h2 { "Cost an hour" }
                    (chart(&costs, step, self.seconds, |value, decimals| money(value, if decimals == 1 { 2 } else { decimals }, false)))
                }
                section #figures { h2 { "Figures" } (self.figure_table()) }
                section #totals { h2 { "Cost of the whole trace" } (self.totals()) h2 { "Evictions" } (self.evictions()) }
                section #nodes { h2 { "Nodes" } (chart(&self.lines(|series| &series.nodes), step, self.seconds, plain)) }
                section #pending {
                    h2 { "Pending pods" }
                    (chart(&self.lines(|series| &series.pending_pods), step, self.seconds, plain))
                }
                (warnings(&self.warnings()))
            }
        };
        page(&format!("Replay of {}", printable(&self.trace)), STYLE, body)
    }

    fn lines(&self, values: impl Fn(&Series) -> &[f64]) -> Vec<Line<'_>> {
        let lines = self.runs.iter().enumerate();
        lines
            .map(|(at, run)| Line { class: colour(at), name: printable(&run.name).into(), values: values(&run.series) })
            .collect()
    }

    fn figure_table(&self) -> Markup {
        html! {
            table {
                tr { th {} @for run in &self.runs { th.number { (printable(&run.name)) } } }
                @for (title, cells) in self.figures() { tr { th { (title) } @for cell in cells { td.number { (cell) } } } }
            }
        }
    }

    fn evictions(&self) -> Markup {
        let most = self.runs.iter().map(|run| run.evictions).max().unwrap_or(0);
        html! {
            table {
                @for (at, run) in self.runs.iter().enumerate() {
                    tr {
                        th { (printable(&run.name)) }
                        td.wide { (bar(&[(&colour(at), run.evictions as f64)], most as f64)) }
                        td.number { b { (grouped(run.evictions)) } }
                    }
                }
            }
        }
    }

    fn totals(&self) -> Markup {
        let most = self.runs.iter().map(|run| run.cost).fold(0.0, f64::max);
        html! {
            table {
                @for (at, run) in self.runs.iter().enumerate() {
                    tr {
                        th { (printable(&run.name)) }
                        td.wide { (bar(&[("stays", run.lower_bound_cost), (&colour(at), run.cost - run.lower_bound_cost)], most)) }
                        td.number { b { (amount(run.cost, run)) } }
                    }
                }
            }
            p.legend { span { i.stays {} "lower bound: no fleet runs the same pods at the same times for less" } }
        }
    }
}
