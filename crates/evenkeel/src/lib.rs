//! evenkeel as a library: the interface of [`evenkeel_engine`].

// These modules are the `evenkeel` command. It is part of the library so that the Python package can hold it too.
mod address;
mod allocator;
mod args;
mod cluster;
#[doc(hidden)]
pub mod command;
mod commands;
mod ctrl_c;
mod demo;
mod deploy;
mod failure;
mod output;
mod remote;
mod results;
mod script;
mod serve;
mod session;
mod shell;
mod size;
mod sync;
mod table;
mod target;

pub use evenkeel_engine::*;
