//! Pipelines. One is a view's machinery with three differences: it is fed each input row once, in the order of their
//! commits; its state forgets what is behind its watermark; and its result is a table of its own, which outlives both.

mod define;
mod feed;
mod forget;
mod inherit;
mod late;
mod outlook;
mod restart;
mod run;

pub(crate) use self::define::{create_pipeline, release_output};
pub(crate) use self::forget::{check_recall, recompute_state, remembers_deleted_rows};
pub(crate) use self::late::tag_late_rows;
pub(crate) use self::outlook::{Outlook, check_replay, outlook};
