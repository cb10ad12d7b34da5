//! One quick pass over JSON that checks its syntax and finds where each object is and what it is called.

use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};

use plimsoll_api::Error;
use plimsoll_api::text::grouped;
use plimsoll_api::wire::Text;
use plimsoll_engine::cancel::CancellationToken;
use rayon::prelude::*;

use crate::json::{Cursor, Fault};

/// The least text that is worth another thread.
const MIN_SHARE: usize = if cfg!(test) { 64 } else { 1 << 20 };

/// A header is fifty times the size of an empty object, so the size of the text is no bound on theirs.
const MAX_HEADERS: usize = 2_000_000;

/// How many headers have been made of one text.
#[derive(Default)]
pub(super) struct ObjectCount(AtomicUsize);

impl ObjectCount {
    fn add_one(&self) -> Result<(), Fault> {
        if self.0.fetch_add(1, Ordering::Relaxed) < MAX_HEADERS {
            return Ok(());
        }
        let error = Error::new(format!("more than {} objects, which is the limit", grouped(MAX_HEADERS as u64)));
        Err(error.with_hint("leave out the kinds that planning does not need, or split the file").into())
    }
}

#[derive(Debug, Default, PartialEq)]
pub(super) struct Header {
    pub span: Range<usize>,
    pub kind: Text,
    pub api_version: Text,
    pub namespace: Text,
    pub name: Text,
    /// `generateName`.
    pub name_prefix: Text,
    pub observed: bool,
    /// A key that an object has once only, and this one has twice.
    pub repeated: Option<&'static str>,
    /// The objects in `items`, or in the value itself if that is a list.
    pub items: Option<Vec<Header>>,
}

/// The objects and lists of a text that may hold many values, one after another.
pub(super) fn documents(json: &str, cancel: &CancellationToken) -> Result<Vec<Header>, Fault> {
    let (mut cursor, mut found, count) =
        (Cursor::new(json, 0).cancelled_by(cancel), Vec::new(), ObjectCount::default());
    while cursor.peek().is_some() {
        found.extend(scan(&mut cursor, found.is_empty(), &count)?);
    }
    Ok(found)
}

/// Consumes one value. Scalars have no header.
pub(super) fn scan(cursor: &mut Cursor<'_>, in_parallel: bool, count: &ObjectCount) -> Result<Option<Header>, Fault> {
    cursor.checkpoint();
    let mut header = Header::default();
    let first = cursor.peek();
    let start = cursor.offset();
    match first {
        Some(b'[') => header.items = Some(items(cursor, in_parallel, count)?),
        Some(b'{') => cursor.members(|cursor, key| match (key, cursor.peek()) {
            ("kind", Some(b'"')) => {
                header.repeated = header.repeated.or((!header.kind.is_empty()).then_some("kind"));
                text(cursor, &mut header.kind)
            }
            ("apiVersion", _) => text(cursor, &mut header.api_version),
            ("metadata", Some(b'{')) => metadata(cursor, &mut header),
            ("items", Some(b'[')) => {
                header.repeated = header.repeated.or(header.items.is_some().then_some("items"));
                items(cursor, in_parallel, count).map(|items| header.items = Some(items))
            }
            _ => cursor.skip(),
        })?,
        _ => return cursor.skip().map(|()| None),
    }
    count.add_one()?;
    header.span = start..cursor.offset();
    Ok(Some(header))
}

fn metadata(cursor: &mut Cursor<'_>, header: &mut Header) -> Result<(), Fault> {
    cursor.members(|cursor, key| match (key, cursor.peek()) {
        ("name", _) => text(cursor, &mut header.name),
        ("generateName", _) => text(cursor, &mut header.name_prefix),
        ("namespace", _) => text(cursor, &mut header.namespace),
        ("uid", Some(b'"')) => cursor.scalar("a uid").map(|uid| header.observed = !uid.is_empty()),
        _ => cursor.skip(),
    })
}

/// An unrelated file may have anything under these keys, so only scalars are taken.
fn text(cursor: &mut Cursor<'_>, into: &mut Text) -> Result<(), Fault> {
    match cursor.peek() {
        Some(b'{' | b'[') => cursor.skip(),
        _ => cursor.scalar("a value").map(|text| *into = text.into()),
    }
}

/// A run of a list's elements.
struct Run<'a> {
    items: Vec<Header>,
    /// At the next element, or after the list if it has ended.
    cursor: Cursor<'a>,
    has_ended: bool,
}

/// Scans from the element at the cursor to the first one that starts at or after `limit`.
fn run<'a>(mut cursor: Cursor<'a>, limit: usize, count: &ObjectCount) -> Result<Run<'a>, Fault> {
    let mut items = Vec::new();
    loop {
        items.extend(scan(&mut cursor, false, count)?);
        let has_ended = !cursor.advance(b']', false)?;
        if has_ended || (cursor.peek().is_some() && cursor.offset() >= limit) {
            return Ok(Run { items, cursor, has_ended });
        }
    }
}

/// Consumes a list.
///
/// Where an element starts is only known by scanning all that is before it. To use more threads, we guess from
/// how the second element starts, scan from each guess, and keep a run only if the one before it ends just there.
fn items(cursor: &mut Cursor<'_>, in_parallel: bool, count: &ObjectCount) -> Result<Vec<Header>, Fault> {
    cursor.open(b'[')?;
    if !cursor.advance(b']', true)? {
        return Ok(Vec::new());
    }
    let mut all = run(cursor.clone(), if in_parallel { 0 } else { usize::MAX }, count)?;
    if !all.has_ended {
        let starts = guess_starts(cursor.text(), all.cursor.offset());
        let limits = starts[1..].par_iter().copied().chain([usize::MAX]);
        let scan_from = |(&start, limit): (&usize, usize)| {
            let mut cursor = all.cursor.clone();
            cursor.jump_to(start);
            (start, limit, run(cursor, limit, count))
        };
        let guessed: Vec<_> = starts.par_iter().zip(limits).map(scan_from).collect();
        for (start, limit, guess) in guessed {
            if all.has_ended || all.cursor.offset() >= limit {
                continue;
            }
            let mut next = if all.cursor.offset() == start { guess? } else { run(all.cursor, limit, count)? };
            all.items.append(&mut next.items);
            all = Run { items: all.items, ..next };
        }
    }
    *cursor = all.cursor;
    Ok(all.items)
}

/// `known`, where an element starts, and then rising offsets where others seem to.
fn guess_starts(text: &str, known: usize) -> Vec<usize> {
    let bytes = text.as_bytes();
    let mut starts = vec![known];
    let comma = memchr::memrchr(b',', &bytes[..known]);
    let (Some(comma), Some(colon)) = (comma, memchr::memchr(b':', &bytes[known..])) else { return starts };
    let lead = memchr::memmem::Finder::new(&bytes[comma..known + colon]);
    let share = ((bytes.len() - known) / (4 * rayon::current_num_threads())).max(MIN_SHARE);
    let mut from = known + share;
    while let Some(found) = bytes.get(from..).and_then(|rest| lead.find(rest)).filter(|_| bytes[known] == b'{') {
        starts.push(from + found + (known - comma));
        from += found + (known - comma) + share;
    }
    starts
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn guessed_boundaries_never_change_the_result() {
        for decoys in 0..12 {
            // Owners start just as items do, so many guesses are wrong.
            let owners = vec![r#"{"kind": "Owner"}"#; decoys].join(", ");
            let item = |n| format!(r#"{{"kind": "Pod", "metadata": {{"name": "p{n}", "owners": [{owners}]}}}}"#);
            let items: Vec<String> = (0..40).map(item).collect();
            let list = format!(r#"{{"items": [{}], "kind": "List"}}"#, items.join(", "));
            let text = format!("{list}\n{list}");

            let parallel = scan(&mut Cursor::new(&text, 0), true, &ObjectCount::default()).unwrap().unwrap();
            assert_eq!(parallel.items.as_ref().unwrap().len(), 40);
            assert_eq!(Some(parallel), scan(&mut Cursor::new(&text, 0), false, &ObjectCount::default()).unwrap());
        }
    }
}
