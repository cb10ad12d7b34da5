//! Numbers as spreadsheets write them, in any country.

/// A cell, taken apart.
#[derive(Debug, PartialEq)]
pub struct Numeral {
    /// Digits, points and commas, and perhaps an exponent.
    digits: String,
    /// All that stood before and after them, such as a currency or a unit, in lower case and without spaces.
    pub unit: String,
}

impl Numeral {
    /// Absent if the cell has no digits, or words among them.
    pub fn parse(cell: &str) -> Option<Self> {
        let is_gap = |c: char| c.is_whitespace() || matches!(c, '\'' | '\u{2019}' | '\u{200b}' | '\u{feff}');
        let cell: String = cell.trim_start_matches('=').chars().filter(|c| !is_gap(*c) && *c != '"').collect();
        let first_digit = cell.find(|c: char| c.is_ascii_digit())?;
        let opens_with_mark =
            cell[..first_digit].strip_suffix(['.', ',']).is_some_and(|before| !before.ends_with(char::is_alphabetic));
        let start = first_digit - usize::from(opens_with_mark);
        let end = cell.rfind(|c: char| c.is_ascii_digit())? + 1;
        let (digits, unit) = (cell[start..end].to_lowercase(), [&cell[..start], &cell[end..]].concat().to_lowercase());
        let mantissa = digits.split('e').next()?;
        mantissa.bytes().all(|byte| byte.is_ascii_digit() || b".,".contains(&byte)).then_some(Self { digits, unit })
    }

    pub fn is_negative(&self) -> bool {
        self.unit.contains(['-', '\u{2212}', '('])
    }

    /// The decimal mark of the file, if this number alone shows it.
    pub fn mark(&self) -> Option<char> {
        let last = self.digits.rfind(['.', ','])?;
        let (whole, mark, tail) =
            (&self.digits[..last], char::from(self.digits.as_bytes()[last]), &self.digits[last + 1..]);
        let could_group =
            tail.len() == 3 && !tail.contains('e') && (1..=3).contains(&whole.len()) && !whole.starts_with('0');
        match whole.contains(mark) {
            true => Some(other(mark)),
            false => (!could_group).then_some(mark),
        }
    }

    /// The mark in a number such as `1,234`, which could be a decimal one or could group thousands.
    pub fn doubtful_mark(&self) -> Option<char> {
        self.digits.chars().find(|c| matches!(c, '.' | ',')).filter(|_| self.mark().is_none())
    }

    /// `mark` is the file's decimal mark, for a number that does not show its own.
    pub fn value(&self, mark: char) -> Option<f64> {
        let mark = self.mark().unwrap_or(mark);
        let (whole, fraction) = self.digits.split_once(mark).unwrap_or((&self.digits, ""));
        let groups: Vec<&str> = whole.split(other(mark)).collect();
        let is_grouped = groups.len() == 1 || groups.last().is_some_and(|group| group.len() == 3);
        let plain = if fraction.is_empty() { groups.concat() } else { format!("{}.{fraction}", groups.concat()) };
        plain.parse().ok().filter(|value: &f64| is_grouped && value.is_finite())
    }
}

fn other(mark: char) -> char {
    if mark == '.' { ',' } else { '.' }
}

/// The code of the currency that a cell or a heading names. A bare `$` could be any dollar, so its code is empty.
pub fn currency(unit: &str) -> Option<&'static str> {
    const SIGNS: [(&str, &str); 11] = [
        ("us$", "USD"),
        ("r$", "BRL"),
        ("ca$", "CAD"),
        ("a$", "AUD"),
        ("$", ""),
        ("€", "EUR"),
        ("£", "GBP"),
        ("¥", "JPY"),
        ("₹", "INR"),
        ("zł", "PLN"),
        ("kr", ""),
    ];
    const CODES: [&str; 16] = [
        "USD", "EUR", "GBP", "JPY", "CNY", "INR", "CHF", "CAD", "AUD", "NZD", "BRL", "SEK", "NOK", "DKK", "PLN", "KRW",
    ];
    let by_code = CODES.into_iter().find(|code| code.eq_ignore_ascii_case(unit));
    by_code.or_else(|| SIGNS.iter().find(|(sign, _)| *sign == unit.trim_end_matches('.')).map(|(_, code)| *code))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_that_show_their_mark_need_no_help() {
        let cells = [
            ("0,096", 0.096),
            ("$.5", 0.5),
            ("1.234,50 €", 1234.5),
            ("USD 1,234.5", 1234.5),
            ("1 234,5", 1234.5),
            ("1'234.567", 1234.567),
            ("8,589,934,592", 8_589_934_592.0),
            ("9,60E-02", 0.096),
            ("=\"12\"", 12.0),
        ];
        for (cell, value) in cells {
            let numeral = Numeral::parse(cell).expect("a numeral");
            assert_eq!([numeral.value('.'), numeral.value(',')], [Some(value); 2], "{cell}");
        }
    }

    #[test]
    fn three_digits_after_a_mark_go_by_the_file() {
        let numeral = Numeral::parse("1,536").expect("a numeral");
        assert_eq!(
            (numeral.doubtful_mark(), numeral.value(','), numeral.value('.')),
            (Some(','), Some(1.536), Some(1536.0))
        );
        assert_eq!(Numeral::parse("1.2.3").and_then(|numeral| numeral.value('.')), None);
        assert_eq!(Numeral::parse("2 or 4"), None);
    }
}
