//! Puts Python's values in the places of `$1`, `?` and `$name`.

use std::collections::HashMap;

use evenkeel::sql::{Value, count_parameters, lexemes};
use evenkeel::{Parameter, Result};
use evenkeel_error::Code;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyBytes, PyList, PyString};

/// The types that `_parameters.py` can name beside a value's text.
const NUMERIC_TYPES: [&str; 3] = ["DOUBLE", "DECIMAL(38, 0)", "DECIMAL(76, 0)"];
const OTHER_TYPES: [&str; 5] = ["DATE", "TIME", "TIMESTAMP", "TIMESTAMPTZ", "INTERVAL"];

/// A value as `_parameters.py` spells it.
pub struct Spelled(Value);

impl FromPyObject<'_, '_> for Spelled {
    type Error = PyErr;

    fn extract(given: Borrowed<PyAny>) -> PyResult<Self> {
        let value = if given.is_none() {
            Value::Null(None)
        } else if given.is_instance_of::<PyBool>() {
            Value::Boolean(given.extract()?)
        } else if given.is_instance_of::<PyString>() {
            Value::Text(given.extract()?)
        } else if let Ok(bytes) = given.cast::<PyBytes>() {
            Value::Bytes(bytes.as_bytes().to_vec())
        } else if given.is_instance_of::<PyList>() {
            Value::List(given.extract::<Vec<Self>>()?.into_iter().map(|item| item.0).collect(), "TEXT")
        } else {
            let (text, sql_type): (String, String) = given.extract()?;
            match OTHER_TYPES.into_iter().find(|known| *known == sql_type) {
                Some(known) => Value::Typed(text, known),
                None => Value::number(&text, NUMERIC_TYPES.into_iter().find(|known| *known == sql_type))
                    .map_err(|error| PyValueError::new_err(error.to_string()))?,
            }
        };
        Ok(Self(value))
    }
}

pub enum Parameters {
    Listed(Vec<Spelled>),
    Named(HashMap<String, Spelled>),
}

/// A derived one would hide a value's error behind its own.
impl FromPyObject<'_, '_> for Parameters {
    type Error = PyErr;

    fn extract(given: Borrowed<PyAny>) -> PyResult<Self> {
        if given.is_instance_of::<PyList>() {
            given.extract().map(Self::Listed)
        } else {
            given.extract().map(Self::Named)
        }
    }
}

impl Parameters {
    pub fn is_empty(&self) -> bool {
        match self {
            Self::Listed(values) => values.is_empty(),
            Self::Named(values) => values.is_empty(),
        }
    }

    pub fn fill(self, script: &str) -> Result<String> {
        let (script, values) = match self {
            Self::Named(values) => number_names(script, &values)?,
            // `?` is an operator of JSON too, so it is a parameter only where nothing else can take the values.
            Self::Listed(values) if !values.is_empty() && count_parameters(script)? == 0 => {
                (number_question_marks(script), values.into_iter().map(|value| value.0).collect())
            }
            Self::Listed(values) => (script.to_owned(), values.into_iter().map(|value| value.0).collect()),
        };
        Parameter::fill(&script, &values.into_iter().map(Parameter::from).collect::<Vec<_>>())
    }
}

fn number_question_marks(script: &str) -> String {
    let mut numbered = String::with_capacity(script.len());
    let mut count = 0;
    for lexeme in lexemes(script) {
        if lexeme == "?" {
            count += 1;
            numbered += &format!(" ${count} ");
        } else {
            numbered += lexeme;
        }
    }
    numbered
}

/// The script with a number for each use of a name, and the values in that order.
fn number_names(script: &str, named: &HashMap<String, Spelled>) -> Result<(String, Vec<Value>)> {
    let mut numbered = String::with_capacity(script.len());
    let mut values = Vec::new();
    for lexeme in lexemes(script) {
        // Text in dollar quotes has a second dollar sign.
        match lexeme.strip_prefix('$').filter(|name| !name.is_empty() && !name.contains('$')) {
            Some(name) => {
                let missing = || Code::UndefinedParameter.error(format!("no value is given for ${name}"));
                values.push(named.get(name).ok_or_else(missing)?.0.clone());
                numbered += &format!("${}", values.len());
            }
            None => numbered += lexeme,
        }
    }
    Ok((numbered, values))
}
