//! Text in columns.

use plimsoll_api::text::printable;
use unicode_width::UnicodeWidthStr;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Align {
    Left,
    Right,
}

/// Lays rows out under the headings, two spaces in. A column with no content is left out, and so are the
/// headings if all are empty.
pub fn grid(columns: &[(&str, Align)], rows: &[Vec<String>]) -> String {
    let has_headings = columns.iter().any(|(heading, _)| !heading.is_empty());
    let headings: Vec<String> = columns.iter().map(|(heading, _)| (*heading).into()).collect();
    let lines: Vec<&Vec<String>> = has_headings.then_some(&headings).into_iter().chain(rows).collect();
    let used = (0..columns.len()).filter(|column| rows.iter().any(|row| !row[*column].is_empty()));
    let width_of = |column: usize| lines.iter().map(|line| printable(&line[column]).width()).max().unwrap_or(0);
    let widths: Vec<(usize, usize)> = used.map(|column| (column, width_of(column))).collect();

    let mut out = String::new();
    for line in &lines {
        let mut text = String::new();
        for &(column, width) in &widths {
            let cell = printable(&line[column]);
            let padding = " ".repeat(width - cell.width());
            text.extend(if columns[column].1 == Align::Left {
                ["  ", &cell, &padding]
            } else {
                ["  ", &padding, &cell]
            });
        }
        out.extend([text.trim_end(), "\n"]);
    }
    out
}
