//! Comparing and sorting rows, in memory and beyond it. Order is ascending, with NULL first.

mod memory;
mod order;
mod run;
mod slim;
mod sorter;

pub(crate) use memory::{sort_frame, sort_rows};
pub use order::Order;
pub(crate) use order::{Integers, group_starts, integers, partition_point};
pub use sorter::{Sorted, Sorter};
