//! `nexmark DIR EVENTS BATCH` writes Nexmark's people, auctions and bids as Parquet, a folder for each batch of events.

use std::fs::File;
use std::path::Path;
use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, RecordBatch, StringArray, TimestampMicrosecondArray};
use nexmark::EventGenerator;
use nexmark::config::NexmarkConfig;
use nexmark::event::Event;
use parquet::arrow::ArrowWriter;
use parquet::basic::Compression;
use parquet::file::properties::WriterProperties;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

/// 2026-01-01. A time ahead of the clock would not move a watermark.
const START_MILLIS: u64 = 1_767_225_600_000;

fn numbers<T>(rows: &[T], value: impl Fn(&T) -> usize) -> ArrayRef {
    Arc::new(Int64Array::from_iter_values(rows.iter().map(|row| value(row) as i64)))
}

fn texts<T>(rows: &[T], value: impl Fn(&T) -> &String) -> ArrayRef {
    Arc::new(StringArray::from_iter_values(rows.iter().map(value)))
}

fn times<T>(rows: &[T], millis: impl Fn(&T) -> u64) -> ArrayRef {
    Arc::new(TimestampMicrosecondArray::from_iter_values(rows.iter().map(|row| millis(row) as i64 * 1000)))
}

fn write(path: &Path, columns: Vec<(&str, ArrayRef)>) -> Result<()> {
    let batch = RecordBatch::try_from_iter(columns)?;
    let properties = WriterProperties::builder().set_compression(Compression::SNAPPY).build();
    let mut writer = ArrowWriter::try_new(File::create(path)?, batch.schema(), Some(properties))?;
    writer.write(&batch)?;
    Ok(writer.close().map(drop)?)
}

fn write_batch(folder: &Path, events: impl Iterator<Item = Event>) -> Result<()> {
    let (mut people, mut auctions, mut bids) = (Vec::new(), Vec::new(), Vec::new());
    events.for_each(|event| match event {
        Event::Person(person) => people.push(person),
        Event::Auction(auction) => auctions.push(auction),
        Event::Bid(bid) => bids.push(bid),
    });
    std::fs::create_dir_all(folder)?;
    let columns = vec![
        ("id", numbers(&people, |it| it.id)),
        ("name", texts(&people, |it| &it.name)),
        ("email_address", texts(&people, |it| &it.email_address)),
        ("credit_card", texts(&people, |it| &it.credit_card)),
        ("city", texts(&people, |it| &it.city)),
        ("state", texts(&people, |it| &it.state)),
        ("ts", times(&people, |it| it.date_time)),
        ("extra", texts(&people, |it| &it.extra)),
    ];
    write(&folder.join("person.parquet"), columns)?;
    let columns = vec![
        ("id", numbers(&auctions, |it| it.id)),
        ("item_name", texts(&auctions, |it| &it.item_name)),
        ("description", texts(&auctions, |it| &it.description)),
        ("initial_bid", numbers(&auctions, |it| it.initial_bid)),
        ("reserve", numbers(&auctions, |it| it.reserve)),
        ("ts", times(&auctions, |it| it.date_time)),
        ("expires", times(&auctions, |it| it.expires)),
        ("seller", numbers(&auctions, |it| it.seller)),
        ("category", numbers(&auctions, |it| it.category)),
        ("extra", texts(&auctions, |it| &it.extra)),
    ];
    write(&folder.join("auction.parquet"), columns)?;
    let columns = vec![
        ("auction", numbers(&bids, |it| it.auction)),
        ("bidder", numbers(&bids, |it| it.bidder)),
        ("price", numbers(&bids, |it| it.price)),
        ("channel", texts(&bids, |it| &it.channel)),
        ("url", texts(&bids, |it| &it.url)),
        ("ts", times(&bids, |it| it.date_time)),
        ("extra", texts(&bids, |it| &it.extra)),
    ];
    write(&folder.join("bid.parquet"), columns)
}

fn main() -> Result<()> {
    let [folder, events, batch] = &std::env::args().skip(1).collect::<Vec<_>>()[..] else {
        return Err("usage: nexmark DIR EVENTS BATCH".into());
    };
    let (events, batch): (usize, std::num::NonZeroUsize) = (events.parse()?, batch.parse()?);
    let mut generator = EventGenerator::new(NexmarkConfig { base_time: START_MILLIS, ..NexmarkConfig::default() });
    (0..events / batch)
        .try_for_each(|n| write_batch(&Path::new(folder).join(n.to_string()), generator.by_ref().take(batch.get())))
}
