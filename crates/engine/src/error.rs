//! The engine's one error type.

use std::{error::Error as StdError, fmt, io};

use arrow::error::ArrowError;
use datafusion::common::{DataFusionError, SchemaError};
use datafusion::sql::sqlparser::parser::ParserError;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What the caller should do about an error.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The statement or its input is wrong: correct it.
    Invalid,
    /// Another writer got there first: try again.
    Conflict,
    /// The work exceeds a limit: raise the limit or ask for less.
    Limit,
    /// A file could not be read or written: look at the disk.
    Storage,
    /// The user may not do this: ask an admin.
    Denied,
    /// The statement was cancelled, or ran out of time, and has changed nothing.
    Cancelled,
    /// A defect in evenkeel: report it.
    Internal,
}

/// A position in a statement. Both numbers start at 1, and columns count characters.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Place {
    pub line: usize,
    pub column: usize,
}

impl Place {
    /// The parser marks an unknown position with line 0.
    pub(crate) fn known(line: u64, column: u64) -> Option<Self> {
        (line > 0).then_some(Self { line: line as usize, column: column as usize })
    }
}

/// A failure, with a message meant for the user.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    kind: ErrorKind,
    message: String,
    place: Option<Place>,
}

impl Error {
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into(), place: None }
    }

    pub fn invalid(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Invalid, message)
    }

    pub fn conflict(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Conflict, message)
    }

    pub fn limit(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Limit, message)
    }

    pub fn storage(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Storage, message)
    }

    pub fn internal(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Internal, message)
    }

    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// Whether it says nothing about the statement or its data, and so must not be recorded against them.
    pub(crate) fn is_passing(&self) -> bool {
        matches!(self.kind, ErrorKind::Storage | ErrorKind::Cancelled)
    }

    pub fn message(&self) -> &str {
        &self.message
    }

    /// Where in the statement the error lies, if that is known.
    pub fn place(&self) -> Option<Place> {
        self.place
    }

    /// Sets the place, unless a more exact one is already known.
    pub fn at(mut self, place: Option<Place>) -> Self {
        self.place = self.place.or(place);
        self
    }

    /// Forgets the place, for an error in text that the user did not just type, such as a view's query.
    pub fn without_place(mut self) -> Self {
        self.place = None;
        self
    }

    /// Puts `context: ` before the message.
    pub fn context(mut self, context: impl fmt::Display) -> Self {
        self.message = format!("{context}: {}", self.message);
        self
    }
}

impl From<Error> for DataFusionError {
    fn from(error: Error) -> Self {
        Self::External(Box::new(error))
    }
}

impl From<DataFusionError> for Error {
    fn from(error: DataFusionError) -> Self {
        from_datafusion(&error)
    }
}

impl From<ArrowError> for Error {
    fn from(error: ArrowError) -> Self {
        from_arrow(&error)
    }
}

impl From<ParserError> for Error {
    fn from(error: ParserError) -> Self {
        from_parser(&error)
    }
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        Self::storage(error.to_string())
    }
}

impl From<evenkeel_store::Error> for Error {
    fn from(error: evenkeel_store::Error) -> Self {
        let kind = match error {
            evenkeel_store::Error::Invalid(_) => ErrorKind::Invalid,
            evenkeel_store::Error::Io(_) | evenkeel_store::Error::Corrupt(_) => ErrorKind::Storage,
            evenkeel_store::Error::Internal(_) => ErrorKind::Internal,
        };
        Self::new(kind, error.to_string())
    }
}

impl From<evenkeel_formats::Error> for Error {
    fn from(error: evenkeel_formats::Error) -> Self {
        match error {
            evenkeel_formats::Error::Io { .. } => Self::storage(error.to_string()),
            evenkeel_formats::Error::Arrow(inner) => inner.into(),
            _ => Self::invalid(error.to_string()),
        }
    }
}

impl From<serde_json::Error> for Error {
    fn from(error: serde_json::Error) -> Self {
        Self::storage(format!("the catalog holds a definition that this evenkeel cannot read: {error}"))
    }
}

fn from_datafusion(error: &DataFusionError) -> Error {
    match error {
        DataFusionError::Diagnostic(diagnostic, inner) => {
            from_datafusion(inner).at(diagnostic.span.and_then(|span| Place::known(span.start.line, span.start.column)))
        }
        DataFusionError::Context(_, inner) => from_datafusion(inner),
        DataFusionError::Shared(inner) => from_datafusion(inner),
        DataFusionError::Collection(all) if !all.is_empty() => from_datafusion(&all[0]),
        DataFusionError::External(inner) => from_foreign(inner.as_ref()),
        DataFusionError::ArrowError(inner, _) => from_arrow(inner),
        DataFusionError::SQL(inner, _) => from_parser(inner),
        DataFusionError::SchemaError(inner, _) => from_schema(inner),
        DataFusionError::IoError(inner) => Error::storage(inner.to_string()),
        DataFusionError::ResourcesExhausted(message) => Error::limit(format!(
            "the query needs more memory than it may use; raise --memory-limit ({})",
            tidy(message)
        )),
        DataFusionError::NotImplemented(message) if is_about_subquery(message) => Error::invalid(
            "a subquery of this form is not supported here; move it into WHERE, \
             correlate it by equal columns, or write a join",
        ),
        DataFusionError::NotImplemented(message) => Error::invalid(format!("not supported: {}", tidy(message))),
        DataFusionError::Internal(message) => Error::internal(tidy(message)),
        DataFusionError::ExecutionJoin(inner) => Error::internal(inner.to_string()),
        other => Error::invalid(tidy(&other.message())),
    }
}

/// A subquery that could not be turned into a join is only noticed when it is to be run.
fn is_about_subquery(message: &str) -> bool {
    let expression = message.strip_prefix("Physical plan does not support logical expression ").unwrap_or_default();
    ["ScalarSubquery", "Exists", "InSubquery"].iter().any(|kind| expression.starts_with(kind))
}

fn from_foreign(error: &(dyn StdError + 'static)) -> Error {
    if let Some(own) = error.downcast_ref::<Error>() {
        own.clone()
    } else if let Some(inner) = error.downcast_ref::<DataFusionError>() {
        from_datafusion(inner)
    } else if let Some(inner) = error.downcast_ref::<ArrowError>() {
        from_arrow(inner)
    } else if error.is::<io::Error>() {
        Error::storage(error.to_string())
    } else {
        Error::invalid(tidy(&error.to_string()))
    }
}

fn from_arrow(error: &ArrowError) -> Error {
    match error {
        ArrowError::ExternalError(inner) => from_foreign(inner.as_ref()),
        ArrowError::DivideByZero => Error::invalid("division by zero"),
        ArrowError::ArithmeticOverflow(message) => Error::invalid(format!("number out of range: {message}")),
        ArrowError::IoError(message, _) | ArrowError::ParquetError(message) => Error::storage(message),
        ArrowError::MemoryError(message) => Error::limit(message),
        ArrowError::CastError(message)
        | ArrowError::ParseError(message)
        | ArrowError::ComputeError(message)
        | ArrowError::InvalidArgumentError(message) => Error::invalid(message),
        other => Error::invalid(other.to_string()),
    }
}

fn from_schema(error: &SchemaError) -> Error {
    let (column, message) = match error {
        SchemaError::FieldNotFound { field, valid_fields } => {
            let known = valid_fields.iter().map(|column| column.name.as_str());
            let hint = suggestion(&field.name, known.filter(|name| *name != field.name));
            (field, format!("column {} does not exist{hint}", field.flat_name()))
        }
        SchemaError::AmbiguousReference { field } => {
            (field, format!("column {} is ambiguous; put its table's name before it", field.name))
        }
        SchemaError::DuplicateQualifiedField { qualifier, name } => {
            return Error::invalid(format!("{qualifier}.{name} appears twice; give one of them an alias"));
        }
        SchemaError::DuplicateUnqualifiedField { name } => {
            return Error::invalid(format!("column {name} appears twice; give one of them an alias"));
        }
    };
    Error::invalid(message).at(column.spans().first().and_then(|span| Place::known(span.start.line, span.start.column)))
}

/// The parser gives the position only as the end of its message.
fn from_parser(error: &ParserError) -> Error {
    let (ParserError::ParserError(text) | ParserError::TokenizerError(text)) = error else {
        return Error::limit("the statement is nested too deeply; split it with WITH or a view");
    };
    let located = text.rsplit_once(" at Line: ").and_then(|(message, position)| {
        let (line, column) = position.split_once(", Column: ")?;
        Some((message, Place::known(line.parse().ok()?, column.parse().ok()?)))
    });
    let (message, place) = located.unwrap_or((text, None));
    let message = message
        .replacen("Expected: ", "expected ", 1)
        .replacen("found: EOF", "found the end of the statement", 1)
        .replacen("found: ", "found ", 1);
    Error::invalid(format!("syntax error: {}", tidy(&message))).at(place)
}

/// Drops the prefixes that nested errors gather, the plea to report a bug, and dumps of syntax trees.
fn tidy(message: &str) -> String {
    const MAX_CHARS: usize = 600;
    const PREFIXES: [&str; 5] =
        ["Error during planning: ", "Execution error: ", "Internal error: ", "Arrow error: ", "Schema error: "];
    let message = message.split("\nThis issue was likely caused").next().unwrap_or(message);
    let mut text = PREFIXES.iter().fold(message.trim().to_owned(), |text, prefix| text.replace(prefix, ""));
    if let Some((end, _)) = text.char_indices().nth(MAX_CHARS) {
        text.replace_range(end.., "...");
    }
    text
}

/// `"; did you mean x?"` for the known name nearest to `name`, or nothing if none is near.
pub(crate) fn suggestion<'a>(name: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    let name = name.to_lowercase();
    known
        .into_iter()
        .map(|candidate| (strsim::jaro_winkler(&name, &candidate.to_lowercase()), candidate))
        .filter(|(likeness, _)| *likeness > 0.75)
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .map_or_else(String::new, |(_, nearest)| format!("; did you mean {nearest}?"))
}
