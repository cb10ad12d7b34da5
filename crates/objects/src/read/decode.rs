//! From a path to text: reading, gzip and character encodings.

use std::borrow::Cow;
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use encoding_rs::UTF_8;
use flate2::bufread::MultiGzDecoder;
use plimsoll_api::text::excerpt;
use plimsoll_api::{Error, Result};

use super::mistakes;

/// The most that one input may hold, unpacked. A dump of 5,000 nodes and 150,000 pods is about 2 GiB.
const MAX_BYTES: u64 = 16 << 30;
/// Cluster dumps shrink up to 100 times; gzip's own limit, which only a bomb reaches, is about 1,000.
const MAX_RATIO: u64 = 300;
/// Small inputs may have any ratio.
const FREE_BYTES: u64 = 32 << 20;

/// What one thread reads at a time.
#[cfg(unix)]
const SHARE: u64 = 4 << 20;
/// Larger files are read in a way that can report a lack of memory.
#[cfg(unix)]
const MAX_SHARED: u64 = 512 << 20;

/// What messages call an input.
pub fn name_of(path: &Path) -> String {
    if path == "-" { "standard input".into() } else { path.display().to_string() }
}

pub fn cannot_read(path: &Path, error: &io::Error) -> Error {
    Error::new(format!("cannot read: {error}")).at(name_of(path))
}

fn too_large() -> io::Error {
    io::Error::other(format!("larger than {} GiB, which is the limit", MAX_BYTES >> 30))
}

/// The bytes of a file, or for `-` of standard input.
pub fn read(path: &Path) -> Result<Vec<u8>> {
    let bytes = if path == "-" { read_stream(io::stdin().lock(), 0) } else { read_file(path) };
    bytes.map_err(|error| cannot_read(path, &error))
}

fn read_file(path: &Path) -> io::Result<Vec<u8>> {
    let file = File::open(path)?;
    match file.metadata()?.len() {
        #[cfg(unix)]
        size @ SHARE..=MAX_SHARED => read_in_parallel(&file, size as usize),
        size @ ..=MAX_BYTES => read_stream(file, size as usize),
        _ => Err(too_large()),
    }
}

/// Most of the time goes to the system finding fresh memory, which several threads can have it do at once.
#[cfg(unix)]
fn read_in_parallel(file: &File, size: usize) -> io::Result<Vec<u8>> {
    use std::os::unix::fs::FileExt;

    use rayon::prelude::*;

    let mut bytes = vec![0; size];
    let shares = bytes.par_chunks_mut(SHARE as usize).enumerate();
    shares.try_for_each(|(number, share)| file.read_exact_at(share, number as u64 * SHARE))?;
    Ok(bytes)
}

fn read_stream(stream: impl Read, expected: usize) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    bytes.try_reserve_exact(expected)?;
    stream.take(MAX_BYTES + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > MAX_BYTES { Err(too_large()) } else { Ok(bytes) }
}

pub(super) fn is_gzip(bytes: &[u8]) -> bool {
    bytes.starts_with(&[0x1f, 0x8b])
}

pub(super) fn is_tar(bytes: &[u8]) -> bool {
    bytes.get(257..262) == Some(b"ustar")
}

/// The most that so many bytes may unpack to.
pub(super) fn room_for(packed: usize) -> u64 {
    FREE_BYTES + MAX_RATIO * packed as u64
}

/// Unpacks gzip, and leaves anything else as it is.
pub fn decompress(bytes: Vec<u8>) -> Result<Vec<u8>> {
    decompress_within(bytes, u64::MAX)
}

/// The same for a part of a packed input, which has only so much `room` left.
pub(super) fn decompress_within(bytes: Vec<u8>, room: u64) -> Result<Vec<u8>> {
    if !is_gzip(&bytes) {
        return Ok(bytes);
    }
    let failed = |error| Error::new(format!("cannot unpack gzip: {error}"));
    let (mut decoder, mut unpacked) = (MultiGzDecoder::new(bytes.as_slice()), Vec::new());
    while (&mut decoder).take(1 << 20).read_to_end(&mut unpacked).map_err(failed)? > 0 {
        let consumed = bytes.len() - decoder.get_ref().len();
        if unpacked.len() as u64 > MAX_BYTES {
            return Err(failed(too_large()));
        }
        if unpacked.len() as u64 > room.min(room_for(consumed)) {
            let error = Error::new(format!("unpacks to more than {MAX_RATIO} times its size, which is the limit"));
            return Err(error.with_hint("if you trust the file, unpack it first"));
        }
    }
    Ok(unpacked)
}

/// UTF-8, or UTF-16 with a byte-order mark.
///
/// Stray bytes of another encoding become U+FFFD. No name, label or quantity of Kubernetes can hold them, so they
/// can only be in comments, descriptions and logs.
pub fn text(bytes: Vec<u8>) -> Result<String> {
    decode(bytes).map(|(text, _)| text)
}

/// As [`text`], but stray bytes are an error: in prices and traces, one could be a currency's sign or part of a name.
pub fn exact_text(name: &str, bytes: Vec<u8>) -> Result<String> {
    let (text, has_stray_bytes) = decode(bytes).map_err(|error| error.at(name))?;
    let Some((before, _)) = text.split_once(char::REPLACEMENT_CHARACTER).filter(|_| has_stray_bytes) else {
        return Ok(text);
    };
    let (line, start) = (before.split('\n').count(), before.rsplit(['\n', '\r']).next().unwrap_or_default());
    let place =
        if start.is_empty() { "at the start of the line".into() } else { format!("after `{}`", excerpt(start)) };
    Err(Error::new(format!("the character {place} is not in UTF-8")).at(format_args!("{name}:{line}")).with_hint(
        "save the file as UTF-8, which Excel calls `CSV UTF-8`, or convert it, as with `iconv -f windows-1252 -t utf-8`",
    ))
}

fn decode(mut bytes: Vec<u8>) -> Result<(String, bool)> {
    let (text, _, has_stray_bytes) = UTF_8.decode(&bytes);
    let mut text = match text {
        Cow::Owned(text) => text,
        // A dump can be gigabytes, so its buffer is kept.
        Cow::Borrowed(text) => {
            bytes.drain(..bytes.len() - text.len());
            String::from_utf8(bytes).expect("the decoder borrows only what is UTF-8")
        }
    };
    // A file that had a mark gains a second when it is converted.
    text.drain(..text.len() - text.trim_start_matches('\u{feff}').len());
    mistakes::binary(&text).map_or(Ok((text, has_stray_bytes)), Err)
}
