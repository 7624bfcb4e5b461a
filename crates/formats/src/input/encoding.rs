//! Turns text into UTF-8. The byte order mark decides, then the option, then `chardetng`. ASCII passes as it is, so
//! the library is asked at the first other byte, however far into the file that is.

use std::io::{self, Cursor, Read};

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use encoding_rs::{Decoder, DecoderResult, Encoding, SHIFT_JIS, UTF_8, UTF_16BE, UTF_16LE};

use super::Bytes;
use crate::json::looks_like_json;
use crate::notices::Notebook;

const CHUNK_BYTES: u64 = 1 << 18;

enum State {
    Start(Option<&'static Encoding>),
    Ascii,
    Utf8,
    /// It refuses bad bytes, which a ready-made reader would replace without a word.
    Decoding(Decoder),
}

pub(crate) struct Utf8Reader {
    name: String,
    notebook: Notebook,
    bytes: Bytes,
    state: State,
    ready: Cursor<Vec<u8>>,
    finished: bool,
}

impl Utf8Reader {
    pub(crate) fn new(name: &str, bytes: Bytes, encoding: Option<&'static Encoding>, notebook: &Notebook) -> Self {
        Self {
            name: name.to_owned(),
            notebook: notebook.clone(),
            bytes,
            state: State::Start(encoding),
            ready: Cursor::default(),
            finished: false,
        }
    }

    fn refill(&mut self) -> io::Result<()> {
        let mut chunk = Vec::with_capacity(CHUNK_BYTES as usize);
        self.finished = self.bytes.by_ref().take(CHUNK_BYTES).read_to_end(&mut chunk)? == 0;
        if let State::Start(given) = self.state {
            self.state = self.start(&mut chunk, given);
        }
        if matches!(self.state, State::Ascii) && !chunk.is_ascii() {
            self.bytes.by_ref().take(CHUNK_BYTES).read_to_end(&mut chunk)?;
            self.state = self.guessed(guess(&chunk));
        }
        if let State::Decoding(decoder) = &mut self.state {
            let mut text = String::with_capacity(chunk.len() * 3 + 32);
            let (result, _) = decoder.decode_to_string_without_replacement(&chunk, &mut text, self.finished);
            if result != DecoderResult::InputEmpty {
                let name = decoder.encoding().name();
                return Err(io::Error::other(format!(
                    "it is not valid {name}, or is cut off; set the option encoding"
                )));
            }
            chunk = text.into_bytes();
        }
        self.ready = Cursor::new(chunk);
        Ok(())
    }

    fn start(&self, head: &mut Vec<u8>, given: Option<&'static Encoding>) -> State {
        if let Some((marked, length)) = Encoding::for_bom(head) {
            head.drain(..length);
            if given.is_some_and(|given| given != marked) {
                let text = format!("option encoding had no effect, since a byte order mark says {}", marked.name());
                self.notebook.say("mark", &self.name, text);
            }
            return State::of(marked);
        }
        match (given, unmarked_utf16(head)) {
            (Some(given), _) => State::of(given),
            (None, Some(utf16)) => self.guessed(utf16),
            (None, None) if looks_like_json(head) => State::Utf8,
            (None, None) => State::Ascii,
        }
    }

    fn guessed(&self, encoding: &'static Encoding) -> State {
        if encoding != UTF_8 {
            let text = format!("it was read as {}, which is a guess; the option encoding sets it", encoding.name());
            self.notebook.say(encoding.name(), &self.name, text);
        }
        State::of(encoding)
    }
}

impl State {
    fn of(encoding: &'static Encoding) -> Self {
        if encoding == UTF_8 { Self::Utf8 } else { Self::Decoding(encoding.new_decoder_without_bom_handling()) }
    }
}

impl Read for Utf8Reader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            match self.ready.read(buffer)? {
                0 if self.finished || buffer.is_empty() => return Ok(0),
                0 if matches!(self.state, State::Utf8) => return self.bytes.read(buffer),
                0 => self.refill()?,
                count => return Ok(count),
            }
        }
    }
}

/// The library does not know UTF-16. In that, delimiters and digits have a zero byte, always on the same side.
fn unmarked_utf16(head: &[u8]) -> Option<&'static Encoding> {
    let head = &head[..head.len().min(4096)];
    let zeros = |side| head.iter().skip(side).step_by(2).filter(|&&byte| byte == 0).count();
    let mostly = |side| zeros(side) * 8 > head.len() && zeros(1 - side) * 4 < zeros(side);
    mostly(1).then_some(UTF_16LE).or(mostly(0).then_some(UTF_16BE))
}

/// For the library one stray byte rules UTF-8 out, and would spoil every other line. So a file that starts out as
/// UTF-8, in one of its first two lines beyond ASCII, stays so, and the stray byte makes one bad record.
fn guess(sample: &[u8]) -> &'static Encoding {
    let lines = sample.split(|&byte| byte == b'\n' || byte == b'\r').filter(|line| !line.is_ascii());
    if lines.take(2).any(|line| str::from_utf8(line).is_ok()) {
        return UTF_8;
    }
    if is_japanese(sample) {
        return SHIFT_JIS;
    }
    let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
    detector.feed(sample, false);
    detector.guess(None, Utf8Detection::Allow)
}

/// The library needs more than a name or two to see Shift_JIS. Its kana and common kanji begin with bytes that other
/// encodings keep mostly for punctuation, so text with two of them in a row, and nothing else beyond ASCII, is that.
fn is_japanese(sample: &[u8]) -> bool {
    let (mut rest, mut has_two) = (sample, false);
    loop {
        rest = match rest {
            [] => return has_two,
            [0..=0x7f, rest @ ..] => rest,
            [0x81..=0x9f, 0x40..=0xfc, rest @ ..] => {
                has_two |= matches!(rest, [0x81..=0x9f, ..]);
                rest
            }
            _ => return false,
        };
    }
}
