use serde_json::{Value, json};

use super::Dialect;
use super::stray::Suspects;

/// All that is needed to read the records of a CSV file.
#[derive(Clone, Debug)]
pub(crate) struct Header {
    pub dialect: Dialect,
    pub names: Vec<String>,
    /// The columns that the file leaves unnamed; they exist only if they have values.
    pub nameless: Vec<usize>,
    /// Whether the names are the file's own.
    pub is_written: bool,
    /// The widths of exports that were joined before the one that has all the columns.
    pub narrower: Vec<usize>,
    /// For each column, whether it holds something other than text.
    pub typed: Vec<bool>,
    pub(super) suspects: Suspects,
}

impl Header {
    pub(crate) fn new(dialect: Dialect, mut names: Vec<String>) -> Self {
        let nameless: Vec<usize> = (0..names.len()).filter(|&index| names[index].trim().is_empty()).collect();
        for &index in &nameless {
            names[index] = format!("column{}", index + 1);
        }
        let suspects = Suspects::new(&names, dialect);
        Self { dialect, names, nameless, is_written: false, narrower: Vec::new(), typed: Vec::new(), suspects }
    }

    /// Records may leave out unnamed columns at the end.
    pub(crate) fn least_width(&self) -> usize {
        (0..self.names.len()).rfind(|index| self.nameless.binary_search(index).is_err()).map_or(0, |last| last + 1)
    }

    /// Whether a record may have so many fields.
    #[inline]
    pub(crate) fn admits(&self, width: usize) -> bool {
        let all = self.names.len();
        width == all || width < all && (width >= self.least_width() || self.narrower.contains(&width))
    }

    pub(crate) fn to_json(&self) -> Value {
        let Dialect { delimiter, quotes, backslash_escapes, bare_escapes, padded, trimmed, bare_numbers } =
            self.dialect;
        let names =
            self.names.iter().enumerate().map(|(index, name)| if self.nameless.contains(&index) { "" } else { name });
        json!({
            "header": names.collect::<Vec<_>>(),
            "delimiter": char::from(delimiter),
            "quotes": quotes,
            "backslash_escapes": backslash_escapes,
            "bare_escapes": bare_escapes,
            "padded": padded,
            "trimmed": trimmed,
            "bare_numbers": bare_numbers,
            "narrower": self.narrower,
        })
    }

    pub(crate) fn from_json(json: &Value) -> Option<Self> {
        let dialect = Dialect {
            delimiter: json["delimiter"].as_str()?.bytes().next().filter(u8::is_ascii)?,
            quotes: json["quotes"].as_bool()?,
            backslash_escapes: json["backslash_escapes"].as_bool()?,
            bare_escapes: json["bare_escapes"] == true,
            padded: json["padded"].as_bool()?,
            trimmed: json["trimmed"] == true,
            bare_numbers: json["bare_numbers"] == true,
        };
        let names = json["header"].as_array()?.iter().map(|name| name.as_str().map(str::to_owned));
        let widths = json["narrower"].as_array().into_iter().flatten();
        let narrower = widths.filter_map(|width| width.as_u64()?.try_into().ok()).collect();
        Some(Self { narrower, ..Self::new(dialect, names.collect::<Option<_>>()?) })
    }
}
