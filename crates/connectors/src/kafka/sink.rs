//! Sends a table's changes as Debezium's envelopes. A change always has the same position, so a repeat is harmless.

use std::sync::Arc;
use std::time::Duration;

use arrow::array::{ArrayRef, AsArray, RecordBatch, StringArray};
use base64::prelude::{BASE64_STANDARD, Engine};
use evenkeel_engine::service::{Change, Delivery, Fold};
use evenkeel_formats::json_rows;
use rdkafka::error::KafkaError;
use rdkafka::producer::{BaseProducer, BaseRecord, DeliveryResult, Producer, ProducerContext};
use rdkafka::types::RDKafkaErrorCode as Code;
use serde_json::Value as Json;

use super::client::{self, Context};
use crate::fault::Result;
use crate::run::Run;
use crate::settings::{now, required, table_of};

const DELIVERY_TIMEOUT: Duration = Duration::from_secs(20);

struct Sink {
    producer: BaseProducer<Context>,
    topic: String,
    /// The members of `source` that never change.
    origin: String,
}

impl ProducerContext for Context {
    type DeliveryOpaque = ();

    fn delivery(&self, result: &DeliveryResult<'_>, (): ()) {
        if let Err((error, _)) = result {
            self.undelivered.lock().get_or_insert(error.clone());
        }
    }
}

pub fn run(run: &mut Run) -> Result<()> {
    let (options, table) = (run.link.options()?, table_of(&run.link)?);
    let mut config = client::config(&options)?;
    config.set("enable.idempotence", "true").set("message.timeout.ms", DELIVERY_TIMEOUT.as_millis().to_string());
    // The same partition for a key as Java's producers choose.
    config
        .set("partitioner", "murmur2_random")
        .set("compression.type", "lz4")
        .set("queue.buffering.max.kbytes", "65536");
    let names =
        [format!("evenkeel-{:x}", run.link.id), table.schema.unwrap_or("public".into()), table.name].map(Json::from);
    let origin = format!(r#""connector":"evenkeel","name":{},"schema":{},"table":{}"#, names[0], names[1], names[2]);
    let sink = Sink {
        producer: config.create_with_context(Context::default())?,
        topic: required(&options, "topic")?.to_owned(),
        origin,
    };
    crate::sink::deliver(run, |_, delivery| sink.deliver(delivery).map(|count| (delivery.to, count)))
}

/// Debezium has bytes in base64.
fn objects(rows: &RecordBatch) -> Result<Vec<String>> {
    let encoded = |values: &ArrayRef| match values.as_binary_opt::<i32>() {
        Some(bytes) => {
            Arc::new(bytes.iter().map(|it| it.map(|it| BASE64_STANDARD.encode(it))).collect::<StringArray>())
        }
        None => values.clone(),
    };
    let columns =
        rows.schema_ref().fields().iter().zip(rows.columns()).map(|(field, values)| (field.name(), encoded(values)));
    Ok(json_rows(&RecordBatch::try_from_iter(columns)?)?)
}

impl Sink {
    fn deliver(&self, delivery: &Delivery) -> Result<u64> {
        let (key, mut before, mut count): (Vec<usize>, _, _) =
            (delivery.key().into_iter().map(|(at, _)| at).collect(), None, 0);
        // The rows of a version rank after its changes.
        let (last, null) = (i64::MAX, "null");
        if delivery.replaces {
            self.send(None, Some(&self.envelope("t", [null, null], (delivery.to, last - 1, now()))))?;
        }
        for changed in delivery.read(Fold::Every)? {
            let changed = changed?;
            let keys = if key.is_empty() { Vec::new() } else { objects(&changed.rows.project(&key)?)? };
            for (at, row) in objects(&changed.rows)?.into_iter().enumerate() {
                let (key, mut place) = (
                    keys.get(at).map(String::as_str),
                    (changed.versions[at], changed.ordinals[at], changed.commit_times[at]),
                );
                let (op, images) = match changed.changes[at] {
                    Change::Append if delivery.from.is_none() => {
                        (place.0, place.1) = (delivery.to, last);
                        ("r", [null, &row])
                    }
                    Change::Append => ("c", [null, &row]),
                    Change::UpdateAfter => ("u", [before.as_deref().unwrap_or(null), &row]),
                    Change::Delete => ("d", [&row, null]),
                    Change::UpdateBefore => {
                        before = Some(row);
                        continue;
                    }
                };
                self.send(key, Some(&self.envelope(op, images, place)))?;
                if op == "d" && key.is_some() {
                    self.send(key, None)?;
                }
                count += 1;
            }
        }
        self.producer.flush(DELIVERY_TIMEOUT * 2)?;
        self.check().map(|()| count)
    }

    fn envelope(&self, op: &str, [before, after]: [&str; 2], (version, ordinal, time): (i64, i64, i64)) -> String {
        let (origin, millis, sent) = (&self.origin, time / 1000, now() / 1000);
        let source = format!(r#"{{{origin},"ts_ms":{millis},"ts_us":{time},"lsn":{version},"row":{ordinal}}}"#);
        format!(r#"{{"before":{before},"after":{after},"source":{source},"op":"{op}","ts_ms":{sent}}}"#)
    }

    fn send(&self, key: Option<&str>, value: Option<&str>) -> Result<()> {
        let mut record = BaseRecord { key, payload: value, ..BaseRecord::to(&self.topic) };
        loop {
            match self.producer.send(record) {
                Ok(()) => return Ok(()),
                Err((KafkaError::MessageProduction(Code::QueueFull), unsent)) => record = unsent,
                Err((error, _)) => return Err(self.producer.context().explain(error)),
            }
            self.producer.poll(Duration::from_millis(10));
            self.check()?;
        }
    }

    fn check(&self) -> Result<()> {
        let undelivered = self.producer.context().undelivered.lock().take();
        undelivered.map_or(Ok(()), |error| Err(self.producer.context().explain(error)))
    }
}
