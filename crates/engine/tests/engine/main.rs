#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod docs;
mod front;
mod model;
mod sandbox;
mod slt;
mod views;
