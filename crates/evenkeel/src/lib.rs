//! evenkeel as a library: everything that the command line does, through [`evenkeel_engine`].

pub use evenkeel_engine::*;
