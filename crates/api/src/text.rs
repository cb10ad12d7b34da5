//! Small pieces of English, and safe display of users' text.

use std::borrow::Cow;
use std::fmt::Display;

/// "1 pod", "2,000 pods".
pub fn count(number: usize, noun: &str) -> String {
    format!("{} {noun}{}", grouped(number as u64), if number == 1 { "" } else { "s" })
}

/// With commas between thousands.
pub fn grouped(number: u64) -> String {
    match number {
        ..1000 => number.to_string(),
        _ => format!("{},{:03}", grouped(number / 1000), number % 1000),
    }
}

/// "a", "a and b", "a, b and 5 more": at most `most` of the items.
pub fn some_of(items: &[impl Display], most: usize) -> String {
    let mut words: Vec<String> = items.iter().take(most).map(ToString::to_string).collect();
    if items.len() > most {
        words.push(format!("{} more", grouped((items.len() - most) as u64)));
    }
    match words.split_last() {
        Some((last, rest)) if !rest.is_empty() => format!("{} and {last}", rest.join(", ")),
        _ => words.concat(),
    }
}

/// The start of a value that may be very long, for a message.
pub fn excerpt(text: &str) -> Cow<'_, str> {
    text.char_indices().nth(60).map_or(text.into(), |(end, _)| format!("{}...", &text[..end]).into())
}

/// The candidate that `written` is most likely a slip for.
pub fn closest<'a>(written: &str, candidates: &[&'a str]) -> Option<&'a str> {
    let written = excerpt(written).to_lowercase();
    let likeness = |candidate: &str| {
        let candidate = candidate.to_lowercase();
        let is_part = written.len() >= 4 && candidate.contains(&written);
        strsim::normalized_damerau_levenshtein(&written, &candidate) + if is_part { 0.4 } else { 0.0 }
    };
    let scored = candidates.iter().map(|candidate| (likeness(candidate), *candidate));
    scored.filter(|(score, _)| *score >= 0.6).max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, candidate)| candidate)
}

/// One line with its control characters escaped, so that a name cannot move the cursor or reorder text.
pub fn printable(line: &str) -> Cow<'_, str> {
    let is_unsafe = |c: char| c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    if !line.contains(is_unsafe) {
        return line.into();
    }
    line.chars().map(|c| if is_unsafe(c) { c.escape_default().to_string() } else { c.to_string() }).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lists_read_as_english() {
        assert_eq!(some_of(&["a"], 2), "a");
        assert_eq!(some_of(&["a", "b"], 2), "a and b");
        assert_eq!(some_of(&["a", "b", "c", "d"], 2), "a, b and 2 more");
        assert_eq!(count(1_002_003, "pod"), "1,002,003 pods");
    }

    #[test]
    fn slips_find_their_field() {
        let fields = ["name", "maxNodes", "minNodes", "availabilityZones"];
        assert_eq!(closest("maxnodes", &fields), Some("maxNodes"));
        assert_eq!(closest("zones", &fields), Some("availabilityZones"));
        assert_eq!(closest("colour", &fields), None);
    }

    #[test]
    fn escape_sequences_become_text() {
        assert_eq!(printable("a\u{1b}[2J\né"), "a\\u{1b}[2J\\né");
    }
}
