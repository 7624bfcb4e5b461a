#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod background;
mod causes;
mod deploy;
mod direct;
mod docs;
mod dumps;
#[path = "../../examples/support/elsewhere.rs"]
mod elsewhere;
mod erasure;
mod errors;
mod events;
mod front;
mod grants;
mod growth;
mod indexes;
mod library;
mod long_transactions;
mod many_objects;
mod model;
mod released;
mod sandbox;
mod slt;
mod tuned;
mod views;
