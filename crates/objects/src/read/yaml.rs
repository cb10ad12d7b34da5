//! Rewrites YAML as JSON, so that one parser serves both.
//!
//! Every key and value stays on its line, which lets errors name the line of the original. Plain scalars keep
//! their spelling: `1.10` stays `1.10`, and the type of the field decides what it means.

use std::collections::{HashMap, HashSet};

use plimsoll_api::Error;
use plimsoll_engine::cancel::CancellationToken;
use serde_saphyr::granit_parser::{Event, Options, Parser, ScalarStyle};

use crate::json::{Cursor, Fault, MAX_DEPTH, too_deep};

/// Anchors and aliases may copy this much text, and ten times the input's size.
const FREE_COPYING: usize = 16 << 20;

/// The error comes with its line.
pub(super) fn to_json(yaml: &str, cancel: &CancellationToken) -> Result<String, (usize, Error)> {
    let mut writer = Writer { line: 1, may_copy: FREE_COPYING + 10 * yaml.len(), ..Writer::default() };
    // Otherwise the parser keeps comments, and refuses a long run of them.
    let mut options = Options::default();
    options.set_emit_comments(false);
    for event in Parser::new_from_str_with_options(yaml, options) {
        cancel.checkpoint();
        let (event, span) = event.map_err(|error| (error.marker().line(), syntax_error(&error.info())))?;
        writer.write(event, span.start.line()).map_err(|error| (span.start.line(), error))?;
    }
    Ok(writer.out)
}

fn syntax_error(cause: &str) -> Error {
    Error::new(format!("not valid YAML: {cause}")).with_hint("check the indentation and quotes on this line and above")
}

#[derive(Default)]
struct Writer {
    out: String,
    line: usize,
    open: Vec<Collection>,
    /// The JSON of each anchor, on one line.
    anchors: HashMap<usize, String>,
    may_copy: usize,
}

#[derive(Default)]
struct Collection {
    is_mapping: bool,
    start: usize,
    anchor: usize,
    /// Keys and values so far.
    nodes: usize,
    has_merge_key: bool,
}

impl Writer {
    fn write(&mut self, event: Event<'_>, line: usize) -> Result<(), Error> {
        let is_key = self.open.last().is_some_and(|parent| parent.is_mapping && parent.nodes % 2 == 0);
        match event {
            Event::Scalar(text, style, anchor, tag) => {
                let start = self.begin_node(line);
                let is_plain = style == ScalarStyle::Plain && tag.is_none_or(|tag| tag.suffix() != "str");
                if let Some(parent) = self.open.last_mut().filter(|_| is_key && is_plain && text == "<<") {
                    parent.has_merge_key = true;
                }
                match &*text {
                    _ if is_key || !is_plain => push_quoted(&mut self.out, &text),
                    "" | "~" | "null" | "Null" | "NULL" => self.out.push_str("null"),
                    _ if is_json_literal(&text) => self.out.push_str(&text),
                    _ => push_quoted(&mut self.out, &text),
                }
                self.end_node(start, anchor)
            }
            Event::Alias(anchor) => {
                self.begin_node(line);
                let json = self.anchors.get(&anchor).ok_or_else(|| Error::new("an alias is inside its own anchor"))?;
                self.may_copy = spend(self.may_copy, json.len())?;
                if is_key && !json.starts_with('"') {
                    push_quoted(&mut self.out, json)
                } else {
                    self.out.push_str(json)
                }
                Ok(())
            }
            Event::MappingStart(..) | Event::SequenceStart(..) if is_key => {
                Err(Error::new("a key must be a single value"))
            }
            Event::MappingStart(_, anchor, _) => self.begin_collection(true, anchor, line),
            Event::SequenceStart(_, anchor, _) => self.begin_collection(false, anchor, line),
            Event::MappingEnd | Event::SequenceEnd => self.end_collection(),
            _ => Ok(()),
        }
    }

    /// Writes what comes before a node, and returns where the node starts.
    fn begin_node(&mut self, line: usize) -> usize {
        match self.open.last_mut() {
            None => self.out.push(' '),
            Some(parent) => {
                match parent.nodes {
                    0 => {}
                    nodes if parent.is_mapping && nodes % 2 == 1 => self.out.push(':'),
                    _ => self.out.push(','),
                }
                parent.nodes += 1;
            }
        }
        self.out.extend(std::iter::repeat_n('\n', line.saturating_sub(self.line)));
        self.line = self.line.max(line);
        self.out.len()
    }

    fn end_node(&mut self, start: usize, anchor: usize) -> Result<(), Error> {
        if anchor != 0 {
            self.may_copy = spend(self.may_copy, self.out.len() - start)?;
            self.anchors.insert(anchor, self.out[start..].replace('\n', ""));
        }
        Ok(())
    }

    fn begin_collection(&mut self, is_mapping: bool, anchor: usize, line: usize) -> Result<(), Error> {
        if self.open.len() >= MAX_DEPTH as usize {
            return Err(too_deep());
        }
        let start = self.begin_node(line);
        self.out.push(if is_mapping { '{' } else { '[' });
        self.open.push(Collection { is_mapping, start, anchor, ..Collection::default() });
        Ok(())
    }

    fn end_collection(&mut self) -> Result<(), Error> {
        let Some(collection) = self.open.pop() else { return Ok(()) };
        self.out.push(if collection.is_mapping { '}' } else { ']' });
        if collection.has_merge_key {
            let mapping = self.out.split_off(collection.start);
            self.may_copy = spend(self.may_copy, mapping.len())?;
            self.out += &merged(&mapping).map_err(|fault| fault.into_error().at("<<"))?;
        }
        self.end_node(collection.start, collection.anchor)
    }
}

fn spend(allowance: usize, bytes: usize) -> Result<usize, Error> {
    let exceeded = || Error::new("YAML aliases expand to more than 16 MiB plus 10 times the file, which is the limit");
    allowance.checked_sub(bytes).ok_or_else(exceeded)
}

/// Each member of a JSON object: its key, and its text from after the comma to the end of its value.
fn members<'a>(cursor: &mut Cursor<'a>) -> Result<Vec<(String, &'a str)>, Fault> {
    cursor.peek();
    let (mut found, mut start) = (Vec::new(), cursor.offset() + 1);
    cursor.members(|cursor, key| {
        cursor.skip()?;
        found.push((key.to_owned(), &cursor.text()[start..cursor.offset()]));
        start = cursor.offset() + 1;
        Ok(())
    })?;
    Ok(found)
}

/// Replaces a mapping's `<<` by the members that it brings and that the mapping lacks. Earlier ones win.
fn merged(mapping: &str) -> Result<String, Fault> {
    let own = members(&mut Cursor::new(mapping, 0))?;
    let mut taken: HashSet<String> = own.iter().map(|(key, _)| key.clone()).collect();
    let mut out = String::from("{");
    let mut separator = "";
    let mut push = |out: &mut String, member: &str| out.extend([std::mem::replace(&mut separator, ","), member]);
    for (key, member) in own {
        if key != "<<" {
            push(&mut out, member);
            continue;
        }
        let mut cursor = Cursor::new(member, 0);
        cursor.key()?;
        let mut brought = Vec::new();
        let mut bring = |cursor: &mut Cursor<'_>| {
            members(cursor)
                .map(|found| brought.extend(found.into_iter().map(|(key, text)| (key, text.replace('\n', "")))))
        };
        if cursor.peek() == Some(b'[') {
            cursor.elements(bring)?
        } else {
            bring(&mut cursor)?
        }
        out.extend(member.matches('\n'));
        for (key, text) in brought {
            if taken.insert(key) {
                push(&mut out, &text);
            }
        }
    }
    Ok(out + "}")
}

fn is_json_literal(text: &str) -> bool {
    let is_digits = |digits: &str| !digits.is_empty() && digits.bytes().all(|byte| byte.is_ascii_digit());
    let unsigned = text.strip_prefix('-').unwrap_or(text);
    let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, "0"));
    matches!(text, "true" | "false")
        || (is_digits(whole) && is_digits(fraction) && (whole == "0" || !whole.starts_with('0')))
}

fn push_quoted(out: &mut String, text: &str) {
    if text.bytes().any(|byte| matches!(byte, ..b' ' | b'"' | b'\\')) {
        out.push_str(&serde_json::Value::from(text).to_string());
    } else {
        out.extend(["\"", text, "\""]);
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn values_keep_their_line_and_spelling() {
        let json = to_json(
            "# note\na: 1.10\nb:\n  - no\n  - 007\nc:\n---\n---\n{d: \"x\\ty\"}",
            &CancellationToken::default(),
        )
        .unwrap();
        let lines: Vec<&str> = json.lines().map(str::trim).collect();
        assert_eq!(lines[1], r#"{"a":1.10,"#);
        assert_eq!(lines[3..5], [r#"["no","#, r#""007"],"#]);
        assert_eq!(lines[8], r#"{"d":"x\ty"}"#);
    }

    #[test]
    fn own_keys_beat_merged_ones_and_earlier_merges_win() {
        let yaml = "a: &a {x: 1, y: 1}\nb: &b\n  y: 2\n  z: 2\nc:\n  <<: [*a, *b]\n  x: 3\nlast: *a";
        let json = to_json(yaml, &CancellationToken::default()).unwrap();
        assert_eq!(serde_json::from_str::<Value>(&json).unwrap()["c"], json!({"x": 3, "y": 1, "z": 2}));
        assert_eq!(json.lines().count(), 8);
    }
}
