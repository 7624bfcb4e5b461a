use std::io::Cursor;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, RecordBatch, StringArray};
use arrow::datatypes::{DataType, Field, IntervalUnit, Schema, TimeUnit};
use evenkeel_formats::*;

pub fn data_type(name: &str) -> DataType {
    if let Some(item) = name.strip_suffix("[]") {
        return DataType::new_list(data_type(item), true);
    }
    if let Some((precision, scale)) = name.strip_prefix("decimal").and_then(|size| size.split_once('.')) {
        return DataType::Decimal128(precision.parse().unwrap(), scale.parse().unwrap());
    }
    match name {
        "bool" => DataType::Boolean,
        "int" => DataType::Int32,
        "bigint" => DataType::Int64,
        "unsigned" => DataType::UInt64,
        "real" => DataType::Float32,
        "double" => DataType::Float64,
        "text" => DataType::Utf8,
        "bytea" => DataType::Binary,
        "date" => DataType::Date32,
        "time" => DataType::Time64(TimeUnit::Microsecond),
        "timestamp" => DataType::Timestamp(TimeUnit::Microsecond, None),
        "timestamptz" => DataType::Timestamp(TimeUnit::Microsecond, Some("+00:00".into())),
        "interval" => DataType::Interval(IntervalUnit::MonthDayNano),
        _ => panic!("no type {name}"),
    }
}

/// Columns such as `id int key, name text required`. `decimal12.2` is DECIMAL(12,2).
pub fn table(columns: &str) -> Target {
    let columns: Vec<Vec<&str>> = columns.split(',').map(|column| column.split_whitespace().collect()).collect();
    let with = |mark| columns.iter().filter(|words| words.contains(&mark)).map(|words| words[0].to_owned()).collect();
    let fields: Vec<_> = columns
        .iter()
        .map(|words| Field::new(words[0], data_type(words[1]), matches!(words[2..], [] | ["inferred"])))
        .collect();
    Target {
        schema: Arc::new(Schema::new(fields)),
        key: with("key"),
        defaulted: with("defaulted"),
        inferred: with("inferred"),
        guessed: with("inferred"),
        family: None,
    }
}

pub fn new_table(key: &[&str]) -> Target {
    Target { key: key.iter().map(|name| name.to_string()).collect(), ..Target::default() }
}

/// Options such as `format=csv quarantine`.
pub fn options(list: &str) -> ReadOptions {
    let mut options = ReadOptions::default();
    for option in list.split_whitespace() {
        match option.split_once('=') {
            Some(("time_zone", zone)) => options.time_zone = Some(zone.into()),
            Some((name, value)) => options.set(name, value).unwrap(),
            None => options.quarantine = true,
        }
    }
    options
}

pub fn stream(bytes: impl AsRef<[u8]>) -> Input {
    named_stream("input", bytes)
}

pub fn named_stream(name: &str, bytes: impl AsRef<[u8]>) -> Input {
    Input::Stream { name: name.into(), reader: Box::new(Cursor::new(bytes.as_ref().to_vec())) }
}

pub fn try_load(input: Input, options: &ReadOptions, target: &Target) -> Result<Loaded> {
    let mut reader = read(input, options, target)?;
    let (format, key) = (reader.format(), reader.declared_key());
    let batches = reader.by_ref().collect::<Result<_>>()?;
    Ok(Loaded { format, key, batches, notices: reader.notices() })
}

pub fn load(bytes: impl AsRef<[u8]>, list: &str, target: &Target) -> Loaded {
    try_load(stream(bytes), &options(list), target).unwrap_or_else(|error| panic!("{error}"))
}

#[track_caller]
pub fn assert_refused(bytes: impl AsRef<[u8]>, list: &str, target: &Target, parts: &[&str]) {
    match try_load(stream(bytes), &options(list), target) {
        Ok(loaded) => panic!("loaded {:?}", loaded.rows()),
        Err(error) => assert!(parts.iter().all(|part| error.to_string().contains(part)), "{error}"),
    }
}

pub fn text(array: &dyn Array, row: usize) -> Option<String> {
    let mut text = String::new();
    TextColumn::new(array).write(row, &mut text).unwrap().then_some(text)
}

pub fn parsed(values: &[Option<&str>], to: &str) -> ArrayRef {
    convert(&(Arc::new(StringArray::from(values.to_vec())) as ArrayRef), &data_type(to), "UTC").unwrap()
}

pub fn lines(batch: &RecordBatch) -> Vec<String> {
    let values = |row| batch.columns().iter().map(move |array| text(array, row).unwrap_or("NULL".into()));
    (0..batch.num_rows()).map(|row| values(row).collect::<Vec<_>>().join("|")).collect()
}

pub struct Loaded {
    pub format: Format,
    pub key: Vec<String>,
    pub batches: Vec<Changes>,
    pub notices: Notices,
}

impl Loaded {
    /// Each row as `a|b`, led by its operation in a change log.
    pub fn rows(&self) -> Vec<String> {
        let rows = self.batches.iter().flat_map(|changes| {
            lines(&changes.rows).into_iter().enumerate().map(|(row, line)| match &changes.ops {
                Some(ops) => format!("{:?} {line}", ops[row]),
                None => line,
            })
        });
        rows.collect()
    }

    pub fn columns(&self) -> String {
        let schema = self.batches.last().unwrap().rows.schema();
        let columns = schema.fields().iter().map(|field| format!("{} {}", field.name(), type_name(field.data_type())));
        columns.collect::<Vec<_>>().join(", ")
    }

    pub fn positions(&self) -> Vec<Vec<u8>> {
        let all = self.batches.iter().flat_map(|changes| changes.positions.iter().flatten());
        all.map(|position| position.unwrap_or_default().to_vec()).collect()
    }

    pub fn rejects(&self) -> Vec<Reject> {
        self.batches.iter().flat_map(|changes| changes.rejects.clone()).collect()
    }

    pub fn skipped(&self) -> u64 {
        self.batches.iter().map(|changes| changes.skipped).sum::<u64>() + self.notices.skipped
    }

    /// There is one notice for each of the parts, which has it.
    #[track_caller]
    pub fn assert_told(&self, parts: &[&str]) {
        let told = self.notices.guesses();
        let has = |part: &&str| told.iter().any(|notice| notice.contains(part));
        assert!(told.len() == parts.len() && parts.iter().all(has), "{told:?}");
    }

    #[track_caller]
    pub fn assert_ascending(&self) {
        let positions = self.positions();
        assert!(positions.len() > 1 && positions.is_sorted_by(|a, b| a < b), "{positions:x?}");
    }
}
