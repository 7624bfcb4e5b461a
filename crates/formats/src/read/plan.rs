use arrow::datatypes::DataType;
use hashbrown::HashMap;

use super::Job;
use crate::changes::Target;
use crate::column::Style;
use crate::error::{Error, Result};

/// A name without its case and its stray spaces.
pub(crate) fn fold(name: &str) -> String {
    let words = name.split(|c: char| c.is_whitespace() || matches!(c, '\u{feff}' | '\u{200b}'));
    words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" ").to_lowercase()
}

#[derive(Clone)]
pub(super) struct Column {
    pub name: String,
    pub data_type: DataType,
    pub style: Style,
    pub key: bool,
    pub required: bool,
    pub defaulted: bool,
    pub inferred: bool,
    pub guessed: bool,
    /// The table does not have it yet.
    pub new: bool,
}

impl Column {
    /// Its conventions, with what the table says of it.
    pub(super) fn strict_style(&self) -> Style {
        Style { unrounded: self.inferred, guessed: self.guessed, ..self.style }
    }
}

/// The columns that records are read into.
#[derive(Clone)]
pub(super) struct Plan {
    pub columns: Vec<Column>,
    pub key: Vec<String>,
    pub creating: bool,
    /// The whole input has been taken into account.
    pub settled: bool,
    exact: HashMap<String, usize>,
    folded: HashMap<String, usize>,
}

impl Plan {
    pub(super) fn new(target: &Target, job: &Job) -> Self {
        let mut plan = Self {
            columns: Vec::new(),
            key: target.key.clone(),
            creating: target.schema.fields().is_empty(),
            settled: false,
            exact: HashMap::new(),
            folded: HashMap::new(),
        };
        // A folder pads its month for the order of its name.
        let is_partition = |name: &str| job.partitions.iter().any(|partition| fold(&partition.column) == fold(name));
        for field in target.schema.fields() {
            let (name, key) = (field.name(), target.key.contains(field.name()));
            plan.push(Column {
                name: name.clone(),
                data_type: field.data_type().clone(),
                style: job.style(name, Style::default()),
                key,
                required: key || !field.is_nullable(),
                defaulted: target.defaulted.contains(name),
                inferred: target.inferred.contains(name),
                guessed: target.guessed.contains(name) && !is_partition(name),
                new: false,
            });
        }
        plan
    }

    pub(super) fn into_settled(self) -> Self {
        Self { settled: true, ..self }
    }

    fn push(&mut self, column: Column) {
        self.exact.insert(column.name.clone(), self.columns.len());
        self.folded.entry(fold(&column.name)).or_insert(self.columns.len());
        self.columns.push(column);
    }

    /// Adds a column that the table lacks. A key column is spelled as the key is.
    pub(super) fn add(&mut self, name: &str, data_type: DataType, style: Style) {
        let key = self.new_key(name).cloned();
        let (is_key, name) = (key.is_some(), key.unwrap_or_else(|| name.trim().to_owned()));
        self.push(Column {
            name,
            data_type,
            style,
            key: is_key,
            required: is_key,
            defaulted: false,
            inferred: false,
            guessed: false,
            new: true,
        });
    }

    pub(super) fn find(&self, name: &str) -> Option<usize> {
        self.exact.get(name).or_else(|| self.folded.get(&fold(name))).copied()
    }

    pub(super) fn new_key(&self, name: &str) -> Option<&String> {
        self.key.iter().find(|key| fold(key) == fold(name))
    }

    /// Refuses an input whose columns, `names`, lack the key or have nothing to do with the table.
    pub(super) fn check_columns(&self, names: &[&str], job: &Job) -> Result<()> {
        let has = |wanted: &str| names.iter().any(|name| fold(name) == fold(wanted));
        let is_defaulted = |name: &str| self.find(name).is_some_and(|column| self.columns[column].defaulted);
        let cause = match self.key.iter().find(|key| !has(key) && !is_defaulted(key)) {
            Some(key) => format!("the key column \"{key}\" is missing"),
            None if self.creating || self.columns.iter().any(|column| !column.new && has(&column.name)) => {
                return Ok(());
            }
            None => "it shares no column with the table".to_owned(),
        };
        let shown: Vec<_> = names.iter().take(20).map(|name| format!("\"{}\"", name.trim())).collect();
        let found =
            if names.is_empty() { "no columns".to_owned() } else { format!("the columns {}", shown.join(", ")) };
        let options = if job.csv.is_some() { "header, delimiter, skip_rows or format" } else { "format" };
        Err(Error::in_file(
            &job.name,
            format!("{cause}; read as {}, it has {found}. If that is wrong, set {options}", job.format),
        ))
    }
}
