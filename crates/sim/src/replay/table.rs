//! A replay for the terminal.

use plimsoll_api::text::printable;
use plimsoll_report::grid::{Align, grid};

use super::Replay;

impl Replay {
    pub fn table(&self) -> String {
        let names = self.runs.iter().map(|run| (&*run.name, Align::Right));
        let columns: Vec<_> = [("", Align::Left)].into_iter().chain(names).collect();
        let row = |(title, cells): (&str, Vec<String>)| [title.into()].into_iter().chain(cells).collect();
        let rows: Vec<Vec<String>> = self.figures().into_iter().map(row).collect();
        let verdict = self.verdict().map(|verdict| format!("{}.\n", printable(&verdict))).unwrap_or_default();
        let notes = verdict + &self.price_notes();
        let gap = if notes.is_empty() { "" } else { "\n" };
        format!("{}.\n\n{}{gap}{notes}", printable(&self.premise()), grid(&columns, &rows))
    }
}
