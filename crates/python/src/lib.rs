//! The native half of the Python package. `python/evenkeel` builds what users see on it, and `_evenkeel.pyi` there has
//! its types.

mod errors;
mod frames;
mod helper;
mod load;
mod parameters;
mod rows;
mod session;
mod subscription;
mod values;

use std::ffi::OsString;

use pyo3::prelude::*;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Runs the `evenkeel` command, and returns its exit status.
#[pyfunction]
fn run_command(py: Python, arguments: Vec<OsString>) -> u8 {
    py.detach(|| evenkeel::command::main(arguments))
}

#[pymodule]
fn _evenkeel(module: &Bound<PyModule>) -> PyResult<()> {
    module.add("__version__", env!("CARGO_PKG_VERSION"))?;
    module.add_class::<load::LoadReport>()?;
    module.add_class::<rows::Rows>()?;
    module.add_class::<session::Answer>()?;
    module.add_class::<session::Session>()?;
    module.add_class::<subscription::Follower>()?;
    module.add_function(wrap_pyfunction!(helper::is_forked, module)?)?;
    module.add_function(wrap_pyfunction!(run_command, module)?)
}
