//! Folders: one that is watched, and one that is written to.

mod delta;
mod sink;
mod source;
mod writers;

use crate::connector::Connector;

pub const SOURCE: Connector = Connector {
    required: &["path"],
    optional: &[&["ready_file", "settle"]],
    loads: true,
    check: |link| source::Settings::of(link).map(drop),
    run: source::run,
};

pub const SINK: Connector = Connector {
    required: &["path"],
    optional: &[&["format", "interval"]],
    loads: false,
    check: |link| sink::Settings::of(link).map(drop),
    run: sink::run,
};
