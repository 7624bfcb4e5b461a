//! From the text of a column's values to an Arrow array.
//!
//! Parsers do not convert values: they note where each one stands in the input, as a [`Cell`]. A column of cells is
//! then either built into an array of a known type, or surveyed for the type and the conventions that would fit it.

mod binary;
mod build;
mod cell;
mod nested;
mod shape;
mod style;
mod wire;

pub(crate) use build::{Builder, Failure, Mode, Rules};
pub(crate) use cell::{Cell, Kind};
pub(crate) use shape::{Shape, widened};
pub(crate) use style::{Clues, NullWords, Style};
pub(crate) use wire::{Declared, Wire, epoch_micros};
