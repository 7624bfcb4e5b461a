//! Stages one partition's messages for a table.

use std::collections::HashMap;
use std::io::Cursor;

use evenkeel_engine::service::{Destination, Feed};
use evenkeel_formats::{Format, Input, ReadOptions, Reject, Target};
use serde_json::value::RawValue;
use serde_json::{Map, Value as Json};

use super::compaction::remedy;
use super::topic::Message;
use crate::fault::Result;

const OP_COLUMN: &str = "_evenkeel_op";

pub struct Stage<'a> {
    pub feed: &'a mut Feed,
    pub to: &'a Destination,
    pub format: Format,
    /// The topic and the partition, as errors and the quarantine name them.
    pub name: String,
    pub is_compacted: bool,
}

/// The format that some messages show, if they show one.
pub fn recognise(messages: &[Message]) -> Option<Format> {
    let values = messages.iter().filter(|it| it.fault.is_none()).filter_map(|it| Some((0, it.value.clone()?)));
    let records: Vec<_> = values.filter(|(_, value)| value.trim_ascii_start().starts_with(b"{")).take(100).collect();
    let input = (!records.is_empty()).then_some(Input::Records { name: String::new(), records })?;
    Some(evenkeel_formats::read(input, &ReadOptions::default(), &Target::default()).ok()?.format())
}

/// A message may hold an array of records, or one on each line.
fn split_json(value: Vec<u8>) -> Vec<Vec<u8>> {
    let owned = |records: Vec<&RawValue>| records.iter().map(|record| record.get().as_bytes().to_vec()).collect();
    let records = match value.trim_ascii() {
        [b'[', ..] => serde_json::from_slice(&value).ok().map(owned),
        text if text.contains(&b'\n') => {
            serde_json::Deserializer::from_slice(text).into_iter().collect::<Result<_, _>>().ok().map(owned)
        }
        _ => None,
    };
    records.unwrap_or(vec![value])
}

impl Stage<'_> {
    /// Returns the highest time in the table's watermark column.
    pub fn messages(&mut self, messages: Vec<Message>) -> Result<Option<i64>> {
        let is_file = self.format == Format::Parquet
            || self.format == Format::Csv && self.to.options.bool("header")? == Some(true);
        // A tombstone counts unless its key comes again, so those that do count can follow all the rows.
        let (mut records, mut tombstones, mut highest) = (Vec::new(), HashMap::new(), None);
        for Message { offset, key, value, fault, follows_gap, .. } in messages {
            if let Some(reason) = fault {
                self.reject(offset, reason, value.or(key).as_deref().unwrap_or_default())?;
                continue;
            }
            let Some(value) = value else {
                let Some(key) = key else { continue };
                if !self.format.is_change_log() {
                    tombstones.insert(key, offset);
                } else if follows_gap && self.is_compacted {
                    // A change log says all in the delete just before. A tombstone has no position to stand in for it.
                    let remedy = remedy(&self.feed.link().name, &self.to.table);
                    let reason = format!("compaction has removed the delete before this tombstone: {remedy}");
                    self.reject(offset, reason, &key)?;
                }
                continue;
            };
            key.and_then(|key| tombstones.remove(&key));
            match self.format {
                _ if is_file => highest = highest.max(self.file(offset, value)?),
                Format::Csv => records.push((offset as u64, value)),
                _ => records.extend(split_json(value).into_iter().map(|record| (offset as u64, record))),
            }
        }
        highest = highest.max(self.records(records, &[("format", self.format.name())])?);
        self.deletes(tombstones).map(|()| highest)
    }

    fn records(&mut self, records: Vec<(u64, Vec<u8>)>, options: &[(&str, &str)]) -> Result<Option<i64>> {
        if records.is_empty() {
            return Ok(None);
        }
        Ok(self.feed.append(self.to, Input::Records { name: self.name.clone(), records }, options)?)
    }

    fn file(&mut self, offset: i64, bytes: Vec<u8>) -> Result<Option<i64>> {
        if self.format == Format::Parquet && !(bytes.starts_with(b"PAR1") && bytes.ends_with(b"PAR1")) {
            return self.reject(offset, "the message is not a Parquet file".into(), &bytes).map(|()| None);
        }
        let input = Input::Stream { name: format!("{}@{offset}", self.name), reader: Box::new(Cursor::new(bytes)) };
        Ok(self.feed.append(self.to, input, &[("format", self.format.name())])?)
    }

    fn reject(&mut self, offset: i64, reason: String, bytes: &[u8]) -> Result<()> {
        let record = str::from_utf8(bytes)
            .ok()
            .filter(|text| !text.contains('\0'))
            .map_or_else(|| format!("\\x{}", hex::encode(bytes)), str::to_owned);
        let reject = Reject { file: self.name.clone(), line: offset as u64, reason, record, context: String::new() };
        Ok(self.feed.reject(self.to, reject)?)
    }

    /// A key is an object of the key's columns or, if there is only one, its value, whose spaces count.
    fn deletes(&mut self, tombstones: HashMap<Vec<u8>, i64>) -> Result<()> {
        let columns = if tombstones.is_empty() { Vec::new() } else { self.feed.key_of(self.to)? };
        let mut records = Vec::new();
        for (key, offset) in tombstones {
            let object: Option<HashMap<String, &RawValue>> = serde_json::from_slice(&key).ok();
            let payload = object.as_ref().filter(|it| it.contains_key("schema")).and_then(|it| it.get("payload"));
            let text = payload.map(|payload| payload.get()).or(str::from_utf8(&key).ok());
            let members = match (text, &columns[..]) {
                (_, []) | (None, _) => None,
                (Some(text), _) if object.is_some() && text.trim_start().starts_with('{') => {
                    Some(text.trim()[1..].to_owned())
                }
                (Some(text), [only]) => {
                    let value = serde_json::from_str::<String>(text).unwrap_or_else(|_| text.to_owned());
                    Some(Json::Object(Map::from_iter([(only.clone(), value.into())])).to_string()[1..].to_owned())
                }
                _ => None,
            };
            match members {
                Some(members) => {
                    records.push((offset as u64, format!("{{\"{OP_COLUMN}\":\"d\",{members}").into_bytes()))
                }
                None => {
                    self.reject(offset, format!("the tombstone's key does not name a row of {}", self.to.table), &key)?
                }
            }
        }
        records.sort_unstable();
        self.records(records, &[("format", "changes"), ("op_column", OP_COLUMN)]).map(drop)
    }
}
