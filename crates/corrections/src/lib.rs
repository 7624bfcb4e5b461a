//! All of evenkeel's corrections to DataFusion: where it gives a wrong answer, refuses a query, or fails to spill.
//!
//! Each has a test that DataFusion by itself is still wrong. When one of those fails after an upgrade, delete the
//! correction that it names.
//!
//! | Module | Applied by |
//! |---|---|
//! | `logical` | [`correct`], on a query before DataFusion analyses it |
//! | `optimiser`, `comparisons`, `in_lists`, `coarse_times`, `aggregate_order`, `swelling` | A session with [`optimiser_rules`] |
//! | `physical` | A session with [`physical_rules`] |
//! | `stoppable` | [`stoppable_windows`], on a plan that has been optimised |
//! | `sum` | A session with [`checked_sum`] |

mod aggregate_order;
mod coarse_times;
mod comparisons;
mod in_lists;
mod logical;
mod optimiser;
mod physical;
mod stoppable;
mod sum;
mod swelling;

pub use logical::{correct, correct_and_settle, for_each_expr, only_value, same_window};
pub use optimiser::optimiser_rules;
pub use physical::{ForgetExec, PhysicalRule, is_join, knows_equalities, physical_rule, physical_rules};
pub use stoppable::{Check, is_unfiltered, stoppable, stoppable_windows};
pub use sum::checked_sum;
