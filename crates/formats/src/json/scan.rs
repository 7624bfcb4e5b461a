use super::{Json, Node};
use crate::column::Kind;
use crate::error::Cause;

const MAX_DEPTH: usize = 128;
const REMEMBERED_SCHEMAS: usize = 16;
const CUT_OFF: Cause = "the record is cut off";

pub(crate) struct Malformed {
    pub at: usize,
    pub cause: Cause,
}

/// The index of one record; its memory is reused for the next.
#[derive(Default)]
pub(crate) struct Tape<'a> {
    nodes: Vec<Node<'a>>,
    /// If set, a top-level `schema` object is not indexed, and one that was seen before is skipped by comparison.
    schemas: Option<Vec<&'a str>>,
}

impl<'a> Tape<'a> {
    pub(crate) fn skipping_schemas() -> Self {
        Self { nodes: Vec::new(), schemas: Some(Vec::new()) }
    }

    pub(crate) fn parse<'t>(&'t mut self, text: &'a str) -> Result<Json<'t, 'a>, Malformed> {
        self.nodes.clear();
        let mut scanner = Scanner { text, bytes: text.as_bytes(), at: 0, tape: self };
        let scanned = scanner.value("", Kind::Text, 0).and_then(|()| {
            scanner.peek();
            if scanner.at < text.len() { Err("more text follows the record") } else { Ok(()) }
        });
        match scanned {
            Ok(()) => Ok(Json(&self.nodes)),
            Err(_) if scanner.at >= text.len() => Err(Malformed { at: text.len(), cause: CUT_OFF }),
            Err(cause) => Err(Malformed { at: scanner.at, cause }),
        }
    }
}

struct Scanner<'t, 'a> {
    text: &'a str,
    bytes: &'a [u8],
    at: usize,
    tape: &'t mut Tape<'a>,
}

impl<'a> Scanner<'_, 'a> {
    /// The next byte that is not white space, or zero at the end.
    #[inline(always)]
    fn peek(&mut self) -> u8 {
        loop {
            match self.bytes.get(self.at) {
                Some(&byte) if byte > b' ' => return byte,
                Some(b' ' | b'\t' | b'\r' | b'\n') => self.at += 1,
                _ => return 0,
            }
        }
    }

    #[inline(always)]
    fn value(&mut self, name: &'a str, name_kind: Kind, depth: usize) -> Result<(), Cause> {
        let (kind, raw) = match self.peek() {
            b'"' => self.string()?,
            b'-' | b'0'..=b'9' => self.number()?,
            b'{' | b'[' => return self.container(name, name_kind, depth),
            _ => self.word()?,
        };
        self.tape.nodes.push(Node { name, raw, size: 1, name_kind, kind });
        Ok(())
    }

    fn container(&mut self, name: &'a str, name_kind: Kind, depth: usize) -> Result<(), Cause> {
        if depth == MAX_DEPTH {
            return Err("it nests more than 128 levels deep");
        }
        let (start, index) = (self.at, self.tape.nodes.len());
        let kind = if self.bytes[start] == b'{' { Kind::Object } else { Kind::Array };
        self.tape.nodes.push(Node { name, raw: "", size: 1, name_kind, kind });
        match kind {
            Kind::Object if depth == 1 && name == "schema" && self.tape.schemas.is_some() => self.schema()?,
            Kind::Object => self.members(depth + 1)?,
            _ => self.items(depth + 1)?,
        }
        let size = (self.tape.nodes.len() - index) as u32;
        let node = &mut self.tape.nodes[index];
        (node.raw, node.size) = (&self.text[start..self.at], size);
        Ok(())
    }

    fn schema(&mut self) -> Result<(), Cause> {
        let (start, nodes) = (self.at, self.tape.nodes.len());
        if let Some(known) = self.tape.schemas.iter().flatten().rfind(|known| self.text[start..].starts_with(**known)) {
            self.at += known.len();
            return Ok(());
        }
        self.members(2)?;
        self.tape.nodes.truncate(nodes);
        if let Some(schemas) = &mut self.tape.schemas {
            schemas.drain(..schemas.len().saturating_sub(REMEMBERED_SCHEMAS));
            schemas.push(&self.text[start..self.at]);
        }
        Ok(())
    }

    fn members(&mut self, depth: usize) -> Result<(), Cause> {
        self.at += 1;
        let mut more = !self.take(b'}');
        while more {
            if self.peek() != b'"' {
                return Err("expected a name in double quotes");
            }
            let (name_kind, name) = self.string()?;
            if !self.take(b':') {
                return Err("expected ':'");
            }
            self.value(name, name_kind, depth)?;
            more = self.take(b',');
            if !more && !self.take(b'}') {
                return Err("expected ',' or '}'");
            }
        }
        Ok(())
    }

    fn items(&mut self, depth: usize) -> Result<(), Cause> {
        self.at += 1;
        let mut more = !self.take(b']');
        while more {
            self.value("", Kind::Text, depth)?;
            more = self.take(b',');
            if !more && !self.take(b']') {
                return Err("expected ',' or ']'");
            }
        }
        Ok(())
    }

    #[inline(always)]
    fn take(&mut self, wanted: u8) -> bool {
        let found = self.peek() == wanted;
        self.at += usize::from(found);
        found
    }

    #[inline(always)]
    fn string(&mut self) -> Result<(Kind, &'a str), Cause> {
        let (start, mut kind) = (self.at + 1, Kind::Text);
        let mut at = start;
        loop {
            at = next_special(self.bytes, at);
            self.at = at;
            match self.bytes.get(at) {
                Some(b'"') => break,
                Some(b'\\') => {
                    at += escape(&self.bytes[at..]).ok_or("a string has a bad escape")?.1;
                    kind = Kind::Escaped;
                }
                _ => return Err("a string has a control character"),
            }
        }
        self.at += 1;
        Ok((kind, &self.text[start..at]))
    }

    #[inline(always)]
    fn number(&mut self) -> Result<(Kind, &'a str), Cause> {
        let (bytes, start) = (self.bytes, self.at);
        let digits = |from: usize| {
            let count = bytes[from..].iter().take_while(|byte| byte.is_ascii_digit()).count();
            if count == 0 { Err("a number is malformed") } else { Ok(from + count) }
        };
        let first = start + usize::from(bytes[start] == b'-');
        let Ok(mut end) = digits(first) else { return self.word() };
        if bytes[first] == b'0' && end > first + 1 {
            return Err("a number has leading zeros");
        }
        if bytes.get(end) == Some(&b'.') {
            end = digits(end + 1)?;
        }
        if matches!(bytes.get(end), Some(b'e' | b'E')) {
            end = digits(end + 1 + usize::from(matches!(bytes.get(end + 1), Some(b'+' | b'-'))))?;
        }
        self.at = end;
        Ok((Kind::Number, &self.text[start..end]))
    }

    /// The last three are not JSON, but Python writes them.
    #[inline]
    fn word(&mut self) -> Result<(Kind, &'a str), Cause> {
        let (kind, word) = match self.bytes[self.at..] {
            [b'n', b'u', b'l', b'l', ..] => (Kind::Null, "null"),
            [b't', b'r', b'u', b'e', ..] => (Kind::Bool, "true"),
            [b'f', b'a', b'l', b's', b'e', ..] => (Kind::Bool, "false"),
            _ => {
                let mut words = ["NaN", "Infinity", "-Infinity"].into_iter();
                (Kind::Number, words.find(|word| self.text[self.at..].starts_with(word)).ok_or("expected a value")?)
            }
        };
        self.at += word.len();
        Ok((kind, word))
    }
}

/// Finds the next quote, backslash or control character, eight bytes at a time. Subtracting `n` from each byte of a
/// word borrows into the top bit of the first byte below `n`; XOR first turns a wanted byte into zero.
#[inline(always)]
fn next_special(bytes: &[u8], mut at: usize) -> usize {
    const EACH: u64 = u64::MAX / 255;
    let below = |word: u64, limit: u8| word.wrapping_sub(EACH * u64::from(limit)) & !word;
    while let Some(chunk) = bytes[at..].first_chunk::<8>() {
        let word = u64::from_le_bytes(*chunk);
        let equal = |byte: u8| below(word ^ (EACH * u64::from(byte)), 1);
        let found = (equal(b'"') | equal(b'\\') | below(word, b' ')) & (EACH << 7);
        if found != 0 {
            return at + found.trailing_zeros() as usize / 8;
        }
        at += 8;
    }
    at + bytes[at..].iter().take_while(|&&byte| byte >= b' ' && byte != b'"' && byte != b'\\').count()
}

/// The character that the escape at the start of `bytes` stands for, and the escape's length.
#[inline]
fn escape(bytes: &[u8]) -> Option<(char, usize)> {
    let unit = |at: usize| {
        let digits = bytes.get(at..at + 6)?.strip_prefix(b"\\u")?;
        digits.iter().try_fold(0, |sum, &digit| Some(sum * 16 + char::from(digit).to_digit(16)?))
    };
    let simple = match *bytes.get(1)? {
        byte @ (b'"' | b'\\' | b'/') => byte,
        b'n' => b'\n',
        b't' => b'\t',
        b'r' => b'\r',
        b'b' => 8,
        b'f' => 12,
        _ => {
            return match (unit(0)?, unit(6)) {
                (high @ 0xD800..0xDC00, Some(low @ 0xDC00..0xE000)) => {
                    Some((char::from_u32(0x10000 + ((high - 0xD800) << 10) + (low - 0xDC00))?, 12))
                }
                (code, _) => Some((char::from_u32(code)?, 6)),
            };
        }
    };
    Some((simple.into(), 2))
}

/// The text of a string that the scanner accepted.
pub(crate) fn unescape(mut raw: &str) -> String {
    let mut text = String::with_capacity(raw.len());
    while let Some(at) = memchr::memchr(b'\\', raw.as_bytes()) {
        let (c, length) = escape(&raw.as_bytes()[at..]).unwrap_or(('\\', 1));
        text.push_str(&raw[..at]);
        text.push(c);
        raw = &raw[at + length..];
    }
    text + raw
}
