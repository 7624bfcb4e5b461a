#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod deploy;
mod docs;
#[path = "../../examples/support/elsewhere.rs"]
mod elsewhere;
mod events;
mod front;
mod library;
mod model;
mod released;
mod sandbox;
mod slt;
mod views;
