//! Kafka: a source of topics, and a sink of Debezium's envelopes.

mod admin;
mod avro;
mod client;
mod cluster;
mod collections;
mod compaction;
mod records;
mod resume;
mod sink;
mod source;
mod topic;
mod transactions;

use crate::connector::Connector;

pub const SOURCE: Connector = Connector {
    required: &["brokers", "topic"],
    optional: &[&["start", "group_id", "schema_registry", "transaction_topic"], &client::SECURITY],
    loads: true,
    check: |link| source::Settings::of(link).map(drop),
    run: source::run,
};

pub const SINK: Connector = Connector {
    required: &["brokers", "topic"],
    optional: &[&["message_max_bytes"], &client::SECURITY],
    loads: false,
    check: |link| sink::config(&link.options()?).map(drop),
    run: sink::run,
};
