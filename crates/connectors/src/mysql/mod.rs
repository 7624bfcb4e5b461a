//! MySQL as a source, through its row binlog.

mod catalog;
mod connection;
mod gtid;
mod source;
mod statements;
mod values;

pub use self::source::Source;
use crate::mirror;
use crate::registry::Connector;

pub const SOURCE: Connector = Connector {
    required: &["url", "tables"],
    optional: &[&["schema", "foreign_key_cascades"]],
    loads: false,
    check: |link| source::Settings::of(link).map(drop),
    run: mirror::run,
};

fn quoted(name: &str) -> String {
    format!("`{}`", name.replace('`', "``"))
}
