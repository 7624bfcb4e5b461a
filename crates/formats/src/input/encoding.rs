//! Turns text into UTF-8. ASCII passes as it is, so the choice of encoding can wait for the first other byte,
//! however far into the file that is.

use std::io::{self, Cursor, Read};

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use encoding_rs::{Decoder, DecoderResult, Encoding, SHIFT_JIS, UTF_8, UTF_16BE, UTF_16LE, WINDOWS_1252};

use super::Bytes;
use crate::json::looks_like_json;

const CHUNK_BYTES: u64 = 1 << 18;
/// With fewer bytes outside ASCII, statistics cannot tell one legacy encoding from another.
const ENOUGH_EVIDENCE: usize = 64;

enum State {
    Start(Option<&'static Encoding>),
    Ascii,
    Utf8,
    Decoding(Decoder),
}

pub(crate) struct Utf8Reader {
    bytes: Bytes,
    state: State,
    ready: Cursor<Vec<u8>>,
    finished: bool,
}

impl Utf8Reader {
    pub(crate) fn new(bytes: Bytes, encoding: Option<&'static Encoding>) -> Self {
        Self { bytes, state: State::Start(encoding), ready: Cursor::default(), finished: false }
    }

    fn refill(&mut self) -> io::Result<()> {
        let mut chunk = Vec::with_capacity(CHUNK_BYTES as usize);
        self.finished = self.bytes.by_ref().take(CHUNK_BYTES).read_to_end(&mut chunk)? == 0;
        if let State::Start(given) = self.state {
            let marked = Encoding::for_bom(&chunk).map(|(encoding, length)| {
                chunk.drain(..length);
                encoding
            });
            let known =
                marked.or(given).or_else(|| unmarked_utf16(&chunk)).or(looks_like_json(&chunk).then_some(UTF_8));
            self.state = known.map_or(State::Ascii, State::of);
        }
        if matches!(self.state, State::Ascii) && !chunk.is_ascii() {
            self.bytes.by_ref().take(CHUNK_BYTES).read_to_end(&mut chunk)?;
            self.state = State::of(guess(&chunk));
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

/// In UTF-16, delimiters and digits have a zero byte, always on the same side.
fn unmarked_utf16(head: &[u8]) -> Option<&'static Encoding> {
    let head = &head[..head.len().min(4096)];
    let zeros = |side| head.iter().skip(side).step_by(2).filter(|&&byte| byte == 0).count();
    let mostly = |side| zeros(side) * 8 > head.len() && zeros(1 - side) * 4 < zeros(side);
    mostly(1).then_some(UTF_16LE).or(mostly(0).then_some(UTF_16BE))
}

fn guess(sample: &[u8]) -> &'static Encoding {
    let (mut valid, mut invalid) = (0, 0);
    // The sample may end inside a character.
    let whole = memchr::memrchr(b'\n', sample)
        .filter(|_| sample.len() as u64 > CHUNK_BYTES)
        .map_or(sample, |end| &sample[..end]);
    for chunk in whole.utf8_chunks() {
        valid += chunk.valid().chars().filter(|c| !c.is_ascii()).count();
        invalid += chunk.invalid().len();
    }
    if valid >= invalid {
        return UTF_8;
    }
    let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
    detector.feed(sample, false);
    let guessed = detector.guess(None, Utf8Detection::Deny);
    if guessed == SHIFT_JIS || sample.iter().filter(|byte| !byte.is_ascii()).count() >= ENOUGH_EVIDENCE {
        return guessed;
    }
    // Western text has its accents among ASCII letters; Japanese comes in runs.
    let has_runs = sample.windows(3).any(|three| !three.iter().any(u8::is_ascii));
    match SHIFT_JIS.decode_without_bom_handling_and_without_replacement(whole) {
        _ if !has_runs => WINDOWS_1252,
        Some(text) if !text.contains(|c| ('\u{ff61}'..='\u{ff9f}').contains(&c)) => SHIFT_JIS,
        _ => guessed,
    }
}
