//! The engine's errors as the package's exceptions.

use evenkeel::Error;
use pyo3::prelude::*;

fn made_by(py: Python, maker: &str, make: impl FnOnce(Bound<PyAny>) -> PyResult<Bound<PyAny>>) -> PyErr {
    let exception = py.import("evenkeel._errors").and_then(|module| module.getattr(maker)).and_then(make);
    exception.map_or_else(|failure| failure, PyErr::from_value)
}

pub fn exception(py: Python, error: impl Into<Error>) -> PyErr {
    let error = error.into();
    made_by(py, "from_sqlstate", |maker| maker.call1((error.sqlstate(), error.message())))
}

/// For a connection or a result that cannot be used at all.
pub fn unusable(py: Python, message: &str) -> PyErr {
    made_by(py, "InterfaceError", |class| class.call1((message,)))
}
