#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod deploy;
mod docs;
mod events;
mod front;
mod model;
mod released;
mod sandbox;
mod slt;
mod views;
