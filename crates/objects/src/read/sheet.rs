//! A table, as a spreadsheet saves it.

use plimsoll_api::{Error, Result};

/// A line's number and its cells.
pub type Record = (u64, Vec<String>);

/// Whether a cell says that there is no value, or that it is not known.
pub fn is_blank(cell: &str) -> bool {
    let blanks = ["", "-", "\u{2013}", "\u{2014}", "null", "none"];
    is_unknown(cell) || blanks.iter().any(|blank| blank.eq_ignore_ascii_case(cell))
}

/// Whether a cell says that its value is not known.
pub fn is_unknown(cell: &str) -> bool {
    ["n/a", "na", "#n/a", "unavailable"].iter().any(|word| word.eq_ignore_ascii_case(cell))
}

#[derive(Debug)]
pub struct Sheet {
    /// The cells above the header.
    pub titles: Vec<String>,
    pub header: Vec<String>,
    /// Without empty lines, comments and repeats of the header.
    pub records: Vec<Record>,
    pub delimiter: u8,
}

impl Sheet {
    /// Finds the delimiter and the header: the line, among any titles, in which `known` finds the most columns.
    pub fn find(text: &str, known: impl Fn(&[String]) -> usize) -> Option<Self> {
        let split = |delimiter: u8| {
            let reader = csv::ReaderBuilder::new()
                .has_headers(false)
                .flexible(true)
                .delimiter(delimiter)
                .from_reader(text.as_bytes());
            let clean = |cell: &str| {
                cell.trim_matches(|c: char| c.is_whitespace() || "\"\u{200b}\u{feff}".contains(c)).to_owned()
            };
            let record = move |record: csv::StringRecord| -> Record {
                (record.position().map_or(0, csv::Position::line), record.iter().map(clean).collect())
            };
            reader.into_records().flatten().map(record)
        };
        let lines = b",;\t|"
            .iter()
            .flat_map(|&delimiter| split(delimiter).take(50).enumerate().map(move |line| (delimiter, line)));
        let headers = lines.map(|(delimiter, (index, (_, cells)))| (delimiter, index, known(&cells), cells));
        let (delimiter, index, _, header) =
            headers.filter(|(_, _, found, _)| *found > 0).min_by_key(|(_, _, found, _)| usize::MAX - found)?;
        let is_data = |(_, cells): &Record| {
            *cells != header && cells.iter().any(|cell| !cell.is_empty()) && !cells[0].starts_with('#')
        };
        let records = split(delimiter).skip(index + 1).filter(is_data).collect();
        let titles = split(delimiter).take(index).flat_map(|(_, cells)| cells).collect();
        Some(Self { titles, header, records, delimiter })
    }

    pub fn check_width(&self, cells: &[String]) -> Result<()> {
        let width = |cells: &[String]| cells.iter().rposition(|cell| !cell.is_empty()).map_or(0, |last| last + 1);
        if width(cells) <= width(&self.header) {
            return Ok(());
        }
        let error = Error::new(format!("{} cells under {} headings", width(cells), width(&self.header)));
        Err(error.with_hint(format!(
            "put quotes around a value that holds `{}`",
            char::from(self.delimiter).escape_default()
        )))
    }
}
