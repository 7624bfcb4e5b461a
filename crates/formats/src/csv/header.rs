use serde_json::{Value, json};

use super::Dialect;

/// All that is needed to read the records of a CSV file.
#[derive(Clone, Debug)]
pub(crate) struct Header {
    pub dialect: Dialect,
    pub names: Vec<String>,
    /// The columns that the file leaves unnamed; they exist only if they have values.
    pub nameless: Vec<usize>,
}

impl Header {
    pub(crate) fn new(dialect: Dialect, mut names: Vec<String>) -> Self {
        let nameless: Vec<usize> = (0..names.len()).filter(|&index| names[index].trim().is_empty()).collect();
        for &index in &nameless {
            names[index] = format!("column{}", index + 1);
        }
        Self { dialect, names, nameless }
    }

    /// Records may leave out unnamed columns at the end.
    pub(crate) fn least_width(&self) -> usize {
        (0..self.names.len()).rfind(|index| !self.nameless.contains(index)).map_or(0, |last| last + 1)
    }

    pub(crate) fn to_json(&self) -> Value {
        let Dialect { delimiter, quotes, backslash_escapes, padded } = self.dialect;
        let names =
            self.names.iter().enumerate().map(|(index, name)| if self.nameless.contains(&index) { "" } else { name });
        json!({
            "header": names.collect::<Vec<_>>(),
            "delimiter": char::from(delimiter),
            "quotes": quotes,
            "backslash_escapes": backslash_escapes,
            "padded": padded,
        })
    }

    pub(crate) fn from_json(json: &Value) -> Option<Self> {
        let dialect = Dialect {
            delimiter: json["delimiter"].as_str()?.bytes().next().filter(u8::is_ascii)?,
            quotes: json["quotes"].as_bool()?,
            backslash_escapes: json["backslash_escapes"].as_bool()?,
            padded: json["padded"].as_bool()?,
        };
        let names = json["header"].as_array()?.iter().map(|name| name.as_str().map(str::to_owned));
        Some(Self::new(dialect, names.collect::<Option<_>>()?))
    }
}
