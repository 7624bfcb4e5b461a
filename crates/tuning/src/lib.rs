//! Makes large plans faster. Nothing here changes an answer, or raises an error that the plan as written would not.
//!
//! | Module | Job |
//! |---|---|
//! | `joins` | Orders a logical plan's joins, by estimates from samples of its tables |
//! | `steps` | Replaces steps of a physical plan with quicker ones, and passes a join's keys down to the scan that it probes |

mod joins;
mod steps;

pub use joins::{Sample, Tables, order_joins, planner};
pub use steps::{FollowLead, Lead, LeadSlot, QuickerSteps};
