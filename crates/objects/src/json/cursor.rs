//! A position in JSON text, and the ways to move it on.

use std::borrow::Cow;

use plimsoll_api::Error;
use plimsoll_api::text::excerpt;
use plimsoll_engine::cancel::CancellationToken;

use super::Fault;

/// How deeply objects and lists may nest. The largest CustomResourceDefinitions reach about 50.
pub const MAX_DEPTH: u32 = 200;

#[cold]
pub fn too_deep() -> Error {
    Error::new(format!("nested more than {MAX_DEPTH} levels deep, which is the limit"))
}

#[derive(Debug, Clone)]
pub struct Cursor<'a> {
    text: &'a str,
    at: usize,
    depth: u32,
    cancel: Option<&'a CancellationToken>,
}

/// The high bit of each byte that equals `byte`. Only the lowest set bit is reliable.
const fn bytes_equal(word: u64, byte: u8) -> u64 {
    const ONES: u64 = u64::MAX / 255;
    let zeroed = word ^ (ONES * byte as u64);
    zeroed.wrapping_sub(ONES) & !zeroed & (ONES << 7)
}

impl<'a> Cursor<'a> {
    pub fn new(text: &'a str, at: usize) -> Self {
        Self { text, at, depth: 0, cancel: None }
    }

    /// Makes it unwind at the next element of a list, once the token is cancelled.
    #[must_use]
    pub fn cancelled_by(self, cancel: &'a CancellationToken) -> Self {
        Self { cancel: Some(cancel), ..self }
    }

    #[inline]
    pub(crate) fn checkpoint(&self) {
        self.cancel.inspect(|cancel| cancel.checkpoint());
    }

    pub fn text(&self) -> &'a str {
        self.text
    }

    pub fn offset(&self) -> usize {
        self.at
    }

    /// Moves to a character boundary at the same depth.
    pub fn jump_to(&mut self, offset: usize) {
        self.at = offset;
    }

    /// The next eight bytes, the first of them lowest.
    #[inline(always)]
    fn word(&self) -> Option<u64> {
        self.text.as_bytes().get(self.at..)?.first_chunk().map(|bytes| u64::from_le_bytes(*bytes))
    }

    /// Passes over white space, and returns the byte after it.
    #[inline(always)]
    pub fn peek(&mut self) -> Option<u8> {
        match *self.text.as_bytes().get(self.at..)? {
            [byte @ b'!'..=u8::MAX, ..] => Some(byte),
            [b' ', byte @ b'!'..=u8::MAX, ..] => {
                self.at += 1;
                Some(byte)
            }
            _ => self.peek_past_space(),
        }
    }

    fn peek_past_space(&mut self) -> Option<u8> {
        loop {
            match *self.text.as_bytes().get(self.at)? {
                b' ' | b'\t' | b'\r' => self.at += 1,
                b'\n' => {
                    self.at += 1;
                    self.skip_indent();
                }
                byte => return Some(byte),
            }
        }
    }

    /// Half of what kubectl prints is indentation.
    fn skip_indent(&mut self) {
        while let Some(word) = self.word() {
            let spaces = (word ^ u64::from_le_bytes([b' '; 8])).trailing_zeros() as usize / 8;
            self.at += spaces;
            if spaces < 8 {
                break;
            }
        }
    }

    #[inline(always)]
    pub fn eat(&mut self, byte: u8) -> bool {
        let found = self.peek() == Some(byte);
        self.at += usize::from(found);
        found
    }

    #[cold]
    pub fn unexpected(&mut self, expected: &str) -> Fault {
        let found = match self.peek() {
            None => {
                let error = Error::new(format!("the text ends where {expected} should be"));
                return self.fault(error.with_hint("the file looks truncated; write it again"));
            }
            Some(b'{') => "an object".into(),
            Some(b'[') => "a list".into(),
            Some(_) => {
                let rest = excerpt(&self.text[self.at..]);
                format!("`{}`", rest.split([',', '\n', '\r']).find(|part| !part.is_empty()).unwrap_or(","))
            }
        };
        self.fault(Error::new(format!("expected {expected}, found {found}")))
    }

    #[cold]
    fn fault(&self, error: Error) -> Fault {
        Fault::from(error).located(self.at)
    }

    /// Steps into an object or a list, given its opening bracket.
    #[inline(always)]
    pub fn open(&mut self, bracket: u8) -> Result<(), Fault> {
        if !self.eat(bracket) {
            return Err(self.unexpected(if bracket == b'{' { "an object" } else { "a list" }));
        }
        self.depth += 1;
        if self.depth > MAX_DEPTH {
            return Err(self.fault(too_deep()));
        }
        Ok(())
    }

    /// Moves to the next member of an open object or list, or steps out of it and returns false.
    #[inline(always)]
    pub fn advance(&mut self, closing: u8, is_first: bool) -> Result<bool, Fault> {
        if self.eat(closing) {
            self.depth -= 1;
            return Ok(false);
        }
        if is_first || self.eat(b',') {
            return Ok(true);
        }
        Err(self.unexpected(if closing == b'}' { "`,` or `}`" } else { "`,` or `]`" }))
    }

    /// Passes over a string, and tells whether it has escapes.
    #[inline(always)]
    fn skip_string(&mut self) -> Result<bool, Fault> {
        if !self.eat(b'"') {
            return Err(self.unexpected("a quoted name"));
        }
        while let Some(word) = self.word() {
            let special = bytes_equal(word, b'"') | bytes_equal(word, b'\\');
            if special == 0 {
                self.at += 8;
                continue;
            }
            let bits = special.trailing_zeros() - 7;
            if (word >> bits) as u8 != b'"' {
                break;
            }
            self.at += bits as usize / 8 + 1;
            return Ok(false);
        }
        self.finish_string()
    }

    /// For a string that has escapes, or that ends near the end of the text.
    fn finish_string(&mut self) -> Result<bool, Fault> {
        let mut has_escapes = false;
        loop {
            match self.text.as_bytes().get(self.at) {
                Some(b'"') => {
                    self.at += 1;
                    return Ok(has_escapes);
                }
                Some(b'\\') => {
                    has_escapes = true;
                    self.at += 2;
                }
                Some(_) => self.at += 1,
                None => {
                    self.at = self.text.len();
                    return Err(self.unexpected("a closing quote"));
                }
            }
        }
    }

    #[inline(always)]
    fn string(&mut self) -> Result<Cow<'a, str>, Fault> {
        self.peek();
        let start = self.at;
        if self.skip_string()? {
            self.unescaped(start).map(Cow::Owned)
        } else {
            Ok(self.text[start + 1..self.at - 1].into())
        }
    }

    #[cold]
    fn unescaped(&self, start: usize) -> Result<String, Fault> {
        let quoted = &self.text[start..self.at];
        serde_json::from_str(quoted).map_err(|_| self.fault(Error::new(format!("bad escape in {}", excerpt(quoted)))))
    }

    #[inline(always)]
    fn colon(&mut self) -> Result<(), Fault> {
        if self.eat(b':') { Ok(()) } else { Err(self.unexpected("`:`")) }
    }

    /// Reads a member's name and the colon after it.
    #[inline(always)]
    pub fn key(&mut self) -> Result<Cow<'a, str>, Fault> {
        let key = self.string()?;
        self.colon()?;
        Ok(key)
    }

    /// A number, `true`, `false` or `null`, as written.
    #[inline(always)]
    fn literal(&mut self, expected: &str) -> Result<&'a str, Fault> {
        let rest = &self.text.as_bytes()[self.at..];
        let length = match rest {
            [b't', b'r', b'u', b'e', ..] | [b'n', b'u', b'l', b'l', ..] => 4,
            [b'f', b'a', b'l', b's', b'e', ..] => 5,
            [b'0'..=b'9', ..] | [b'-', b'0'..=b'9', ..] => {
                rest.iter().take_while(|byte| matches!(byte, b'0'..=b'9' | b'+' | b'-' | b'.' | b'e' | b'E')).count()
            }
            _ => return Err(self.unexpected(expected)),
        };
        self.at += length;
        Ok(&self.text[self.at - length..self.at])
    }

    /// The text of a string, a number or a boolean. `null` is the empty text.
    #[inline(always)]
    pub fn scalar(&mut self, expected: &str) -> Result<Cow<'a, str>, Fault> {
        match self.peek() {
            Some(b'"') => self.string(),
            Some(b'n') => self.literal(expected).map(|_| "".into()),
            _ => self.literal(expected).map(Cow::Borrowed),
        }
    }

    /// Passes over `null` if that comes next.
    #[inline(always)]
    pub fn eat_null(&mut self) -> bool {
        let found = self.peek() == Some(b'n') && self.text[self.at..].starts_with("null");
        self.at += if found { 4 } else { 0 };
        found
    }

    /// Passes over one value, checking its structure.
    #[inline]
    pub fn skip(&mut self) -> Result<(), Fault> {
        match self.peek() {
            Some(b'"') => self.skip_string().map(drop),
            Some(b'{') => self.skip_object(),
            Some(b'[') => self.elements(Self::skip),
            _ => self.literal("a value").map(drop),
        }
    }

    fn skip_object(&mut self) -> Result<(), Fault> {
        self.open(b'{')?;
        let mut is_first = true;
        while self.advance(b'}', std::mem::take(&mut is_first))? {
            self.skip_string()?;
            self.colon()?;
            self.skip()?;
        }
        Ok(())
    }

    /// Visits each member of an object. The visitor must consume the value.
    pub fn members(&mut self, mut visit: impl FnMut(&mut Self, &str) -> Result<(), Fault>) -> Result<(), Fault> {
        self.open(b'{')?;
        let mut is_first = true;
        while self.advance(b'}', std::mem::take(&mut is_first))? {
            let key = self.key()?;
            visit(self, &key)?;
        }
        Ok(())
    }

    /// Visits each element of a list. The visitor must consume it.
    pub fn elements(&mut self, mut visit: impl FnMut(&mut Self) -> Result<(), Fault>) -> Result<(), Fault> {
        self.open(b'[')?;
        let mut is_first = true;
        while self.advance(b']', std::mem::take(&mut is_first))? {
            self.checkpoint();
            visit(self)?;
        }
        Ok(())
    }
}
