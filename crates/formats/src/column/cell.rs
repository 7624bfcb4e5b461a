use std::borrow::Cow;

use crate::json::unescape;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    /// The record does not mention the column.
    Absent,
    Null,
    /// The change left the value out because it stayed as it was.
    Unchanged,
    Bool,
    Number,
    /// A JSON string without escapes, or any text that is ready to use.
    Text,
    /// A JSON string with escapes.
    Escaped,
    Object,
    Array,
    /// A CSV field, which says nothing of its type.
    Field,
    /// A CSV field in which `""` stands for a quote.
    Doubled,
    /// A CSV field in which a backslash protects the next character.
    Backslashed,
    /// The same without quotes, where a backslash before a letter or a digit is itself.
    Protected,
}

/// A value as it stands in the input, without its outer quotes.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Cell<'a> {
    pub raw: &'a str,
    pub kind: Kind,
    /// What the source says of the value, as an index into the block's declarations; 0 is the format's default.
    pub declared: u32,
}

impl Default for Cell<'_> {
    fn default() -> Self {
        Self::ABSENT
    }
}

impl<'a> Cell<'a> {
    pub(crate) const ABSENT: Self = Self::new(Kind::Absent, "");
    pub(crate) const NULL: Self = Self::new(Kind::Null, "");

    pub(crate) const fn new(kind: Kind, raw: &'a str) -> Self {
        Self { raw, kind, declared: 0 }
    }

    #[inline]
    pub(crate) fn has_value(&self) -> bool {
        !matches!(self.kind, Kind::Absent | Kind::Null | Kind::Unchanged)
    }

    pub(crate) fn is_field(&self) -> bool {
        matches!(self.kind, Kind::Field | Kind::Doubled | Kind::Backslashed | Kind::Protected)
    }

    pub(crate) fn is_string(&self) -> bool {
        matches!(self.kind, Kind::Text | Kind::Escaped)
    }

    /// The raw text, or nothing for NULL. For names and keywords, which have no escapes.
    pub(crate) fn word(&self) -> &'a str {
        if self.has_value() { self.raw } else { "" }
    }

    #[inline]
    pub(crate) fn text(&self) -> Cow<'a, str> {
        match self.kind {
            Kind::Escaped => unescape(self.raw).into(),
            Kind::Doubled => self.raw.replace("\"\"", "\"").into(),
            Kind::Backslashed => without_backslashes(self.raw, |_| true).into(),
            Kind::Protected => without_backslashes(self.raw, |c| !c.is_alphanumeric()).into(),
            _ => self.raw.into(),
        }
    }
}

fn without_backslashes(raw: &str, is_protected: fn(&char) -> bool) -> String {
    let (mut text, mut chars) = (String::with_capacity(raw.len()), raw.chars().peekable());
    while let Some(c) = chars.next() {
        text.push(if c == '\\' { chars.next_if(is_protected).unwrap_or(c) } else { c });
    }
    text
}
