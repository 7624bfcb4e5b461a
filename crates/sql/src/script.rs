//! Cuts a script into statements without parsing them, so that a mistake in one does not stop those before it.

/// One statement of a script.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ScriptStatement<'a> {
    /// The statement, without leading comments or its semicolon.
    pub text: &'a str,
    /// Where `text` starts in the script, in bytes.
    pub offset: usize,
    /// The line on which `text` starts, from 1.
    pub line: usize,
    /// Whether a semicolon ends it. Only the last statement can lack one; a shell then asks for more.
    pub terminated: bool,
}

/// The statements of a script, in order. Empty ones are left out.
pub fn split_statements(script: &str) -> impl Iterator<Item = ScriptStatement<'_>> {
    let bytes = script.as_bytes();
    let (mut next, mut line, mut counted) = (0, 1, 0);
    std::iter::from_fn(move || {
        let offset = statement_start(bytes, next)?;
        line += bytes[counted..offset].iter().filter(|byte| **byte == b'\n').count();
        counted = offset;
        let end = statement_end(bytes, offset);
        next = end;
        Some(ScriptStatement { text: script[offset..end].trim_end(), offset, line, terminated: end < bytes.len() })
    })
}

/// The semicolons between `BEGIN ATOMIC` and its `END` belong to a function's body.
fn statement_end(bytes: &[u8], start: usize) -> usize {
    let is_definition = bytes[start..lexeme_end(bytes, start)].eq_ignore_ascii_case(b"create");
    let mut end = start;
    let mut depth = 0;
    let mut follows_begin = false;
    while end < bytes.len() && (bytes[end] != b';' || depth > 0) {
        let lexeme = &bytes[end..lexeme_end(bytes, end)];
        end += lexeme.len();
        if is_definition && is_word(lexeme[0]) {
            let is = |word: &str| lexeme.eq_ignore_ascii_case(word.as_bytes());
            if follows_begin && is("atomic") || depth > 0 && is("case") {
                depth += 1;
            } else if depth > 0 && is("end") {
                depth -= 1;
            }
            follows_begin = is("begin");
        }
    }
    end
}

fn statement_start(bytes: &[u8], mut at: usize) -> Option<usize> {
    loop {
        at = match &bytes[at..] {
            [] => return None,
            [0xEF, 0xBB, 0xBF, ..] => at + 3,
            [byte, ..] if byte.is_ascii_whitespace() || *byte == b';' => at + 1,
            [b'-', b'-', ..] => lexeme_end(bytes, at),
            // A comment that never ends would hide the rest of the script, so it is handed on as a mistake.
            [b'/', b'*', ..] => match comment_end(bytes, at) {
                Some(end) => end,
                None => return Some(at),
            },
            _ => return Some(at),
        };
    }
}

/// The end of the word, quoted text, comment or single byte that starts at `at`.
pub(super) fn lexeme_end(bytes: &[u8], at: usize) -> usize {
    let end = match &bytes[at..] {
        [b'-', b'-', ..] => find(bytes, at, b"\n"),
        [b'/', b'*', ..] => comment_end(bytes, at),
        [b'e' | b'E', b'\'', ..] => escaped_string_end(bytes, at + 2),
        [quote @ (b'\'' | b'"' | b'`'), ..] => find(bytes, at + 1, &[*quote]),
        [b'$', ..] => dollar_quote_end(bytes, at),
        [byte, rest @ ..] if is_word(*byte) => {
            Some(at + 1 + rest.iter().take_while(|byte| is_word(**byte) || **byte == b'$').count())
        }
        _ => Some(at + 1),
    };
    end.unwrap_or(bytes.len())
}

fn is_word(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_' || !byte.is_ascii()
}

/// The position just past the next `needle`.
fn find(bytes: &[u8], from: usize, needle: &[u8]) -> Option<usize> {
    let found = bytes[from..].windows(needle.len()).position(|window| window[0] == needle[0] && window == needle)?;
    Some(from + found + needle.len())
}

fn comment_end(bytes: &[u8], mut at: usize) -> Option<usize> {
    let mut depth = 0;
    loop {
        match bytes.get(at..at + 2)? {
            b"/*" => (depth, at) = (depth + 1, at + 2),
            b"*/" if depth == 1 => return Some(at + 2),
            b"*/" => (depth, at) = (depth - 1, at + 2),
            _ => at += 1,
        }
    }
}

fn escaped_string_end(bytes: &[u8], mut at: usize) -> Option<usize> {
    loop {
        match bytes.get(at..)? {
            [b'\\', ..] | [b'\'', b'\'', ..] => at += 2,
            [b'\'', ..] => return Some(at + 1),
            _ => at += 1,
        }
    }
}

fn dollar_quote_end(bytes: &[u8], at: usize) -> Option<usize> {
    let tag_end = at + 1 + bytes[at + 1..].iter().take_while(|byte| is_word(**byte)).count();
    if bytes.get(tag_end) == Some(&b'$') { find(bytes, tag_end + 1, &bytes[at..=tag_end]) } else { Some(tag_end) }
}

/// The words, quoted texts, comments and single characters that make up `text`. `$1` and `$name` are one each.
pub fn lexemes(text: &str) -> impl Iterator<Item = &str> {
    let mut at = 0;
    std::iter::from_fn(move || {
        let start = at;
        (start < text.len()).then(|| {
            at = lexeme_end(text.as_bytes(), start);
            &text[start..at]
        })
    })
}

/// Where `$1`, `$2` and so on stand outside quotes and comments, with their numbers.
pub fn placeholders(text: &str) -> Vec<(std::ops::Range<usize>, usize)> {
    let (bytes, mut at, mut found) = (text.as_bytes(), 0, Vec::new());
    while at < bytes.len() {
        let digits =
            if bytes[at] == b'$' { bytes[at + 1..].iter().take_while(|byte| byte.is_ascii_digit()).count() } else { 0 };
        let end = if digits > 0 { at + 1 + digits } else { lexeme_end(bytes, at) };
        if digits > 0 {
            found.push((at..end, text[at + 1..end].parse().unwrap_or(usize::MAX)));
        }
        at = end;
    }
    found
}
