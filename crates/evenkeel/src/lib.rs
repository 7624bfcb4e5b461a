//! evenkeel as a library: the interface of [`evenkeel_engine`].

pub use evenkeel_engine::*;
