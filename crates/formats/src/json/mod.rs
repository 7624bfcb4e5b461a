//! JSON syntax. A record is checked and indexed in one pass; nothing is copied, and numbers stay text.

mod frame;
mod scan;

pub(crate) use frame::{Values, is_line_delimited, looks_like_json};
pub(crate) use scan::{Tape, unescape};

use crate::column::{Cell, Kind};

/// A value in a record. Its members or items follow it directly, each with its own.
#[derive(Clone, Copy)]
struct Node<'a> {
    name: &'a str,
    raw: &'a str,
    /// Nodes in the subtree, this one included.
    size: u32,
    name_kind: Kind,
    kind: Kind,
}

const ABSENT: &[Node] = &[Node { name: "", raw: "", size: 1, name_kind: Kind::Text, kind: Kind::Absent }];

/// A view of one value on a [`Tape`]. Looking up what is not there gives an absent value.
#[derive(Clone, Copy)]
pub(crate) struct Json<'t, 'a>(&'t [Node<'a>]);

impl Default for Json<'_, '_> {
    fn default() -> Self {
        Self(ABSENT)
    }
}

impl<'t, 'a> Json<'t, 'a> {
    #[inline]
    pub(crate) fn key(self) -> &'a str {
        self.0[0].name
    }

    #[inline]
    pub(crate) fn name(self) -> Cell<'a> {
        Cell::new(self.0[0].name_kind, self.0[0].name)
    }

    #[inline]
    pub(crate) fn value(self) -> Cell<'a> {
        Cell::new(self.0[0].kind, self.0[0].raw)
    }

    pub(crate) fn is_object(self) -> bool {
        self.0[0].kind == Kind::Object
    }

    pub(crate) fn is_array(self) -> bool {
        self.0[0].kind == Kind::Array
    }

    #[inline]
    pub(crate) fn children(self) -> impl Iterator<Item = Json<'t, 'a>> {
        let mut rest = &self.0[1..];
        std::iter::from_fn(move || {
            let child;
            (child, rest) = rest.split_at(rest.first()?.size as usize);
            Some(Json(child))
        })
    }

    #[inline]
    pub(crate) fn get(self, key: &str) -> Self {
        self.children().find(|child| child.key() == key).unwrap_or_default()
    }

    pub(crate) fn cell(self, key: &str) -> Cell<'a> {
        self.get(key).value()
    }

    pub(crate) fn has(self, key: &str) -> bool {
        self.cell(key).kind != Kind::Absent
    }
}
