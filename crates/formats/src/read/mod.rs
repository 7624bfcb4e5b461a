//! Reading an input for a table.
//!
//! Blocks are parsed in parallel under a *plan*: the table's columns, with their types. Most loads never need more.
//! When a block does not fit the plan (a new column, a number that is too large, a date such as 03/04/2026), the rest
//! of the input is surveyed once, and the plan is settled from all of it. What does not fit then is a bad record.

mod draft;
mod finish;
mod growth;
mod infer;
mod job;
mod open;
mod parquet_rows;
mod parse;
mod plan;
mod reject;
mod survey;
mod tables;
mod text;
mod ties;
mod window;

use std::collections::{BTreeSet, VecDeque};

pub(crate) use draft::{Draft, MAX_COLUMNS, Member, Stamp};
pub use infer::{Inferred, infer};
pub(crate) use job::Job;
pub(crate) use plan::fold;
pub use reject::reject_rows;
pub use ties::Ties;
pub(crate) use ties::{Grain, Identity};

use self::growth::Growth;
use self::open::Opening;
use self::parquet_rows::ParquetRows;
use self::text::TextReader;
use crate::changes::{Changes, Input, Reject, Target};
use crate::delta::{self, DeltaTable};
use crate::error::Result;
use crate::input::{BatchStream, Columnar, Partition, Progress};
use crate::notices::{Notebook, Notices, PLACED, TIES, counted};
use crate::options::{Format, ReadOptions};

enum Batches {
    Text(Box<TextReader>),
    Parquet(ParquetRows),
    Finished,
}

/// The changes of an input, in its order. It ends after the first error.
pub struct Reader {
    format: Format,
    declared_key: Vec<String>,
    partitions: Vec<Partition>,
    batches: Batches,
    ready: VecDeque<Changes>,
    growth: Growth,
    ties: Ties,
    tables: BTreeSet<String>,
    /// Rejects still to be read, in runs that were read in the same way.
    retries: VecDeque<Vec<Reject>>,
    /// The batches still to come, of a stream of them.
    stream: Option<BatchStream>,
    opening: Opening,
}

/// Opens an input, recognises its format and starts to read it for a table.
pub fn read(input: Input, options: &ReadOptions, target: &Target) -> Result<Reader> {
    let mut opening = Opening {
        name: input.name(),
        is_file: false,
        options: options.clone(),
        target: target.clone(),
        progress: Progress::default(),
        notebook: Notebook::default(),
    };
    let mut retries = VecDeque::new();
    let mut stream = None;
    let mut batches = match input {
        Input::File(log) if let Some(table) = DeltaTable::of_log(&log) => {
            let reader = delta::batches(&table, options)?;
            opening.name = table.name();
            opening.notebook.used(&["delta_version", "delta_changes_from"]);
            opening.options.format = options.delta_changes_from.map(|_| Format::Delta);
            opening.batches(stream.insert(BatchStream::new(&opening.name, reader)).next_group()?)?
        }
        Input::File(path) => {
            opening.is_file = true;
            opening.file(&path)?
        }
        Input::Stream { reader, .. } => opening.stream(reader)?,
        Input::Batches(batches) => opening.batches(Columnar::of_batches(batches, 0)?)?,
        Input::BatchStream(reader) => {
            opening.batches(stream.insert(BatchStream::new(&opening.name, reader)).next_group()?)?
        }
        Input::Records { records, .. } => opening.messages(&records)?,
        Input::Rejected(rejects) => {
            retries = reject::runs(rejects);
            retries.pop_front().map_or(Ok(Batches::Finished), |run| reject::open(run, &opening))?
        }
    };
    let (format, declared_key, partitions) = match &mut batches {
        Batches::Text(text) => (text.job.format, std::mem::take(&mut text.declared_key), text.job.partitions.clone()),
        Batches::Parquet(rows) => (Format::Parquet, Vec::new(), rows.job().partitions.clone()),
        Batches::Finished => (Format::Json, Vec::new(), Vec::new()),
    };
    Ok(Reader {
        format,
        declared_key,
        partitions,
        batches,
        ready: VecDeque::new(),
        growth: Growth::new(&target.defaulted),
        ties: Ties::default(),
        tables: BTreeSet::new(),
        retries,
        stream,
        opening,
    })
}

impl Reader {
    pub fn format(&self) -> Format {
        self.format
    }

    /// How much of the raw input has been read.
    pub fn bytes_read(&self) -> u64 {
        self.opening.progress.get()
    }

    /// The key that the log's first records name, if they do.
    pub fn declared_key(&self) -> Vec<String> {
        self.declared_key.clone()
    }

    /// The source tables whose changes have been yielded so far, for telling a mixed log that spans files.
    pub fn source_tables(&self) -> Vec<String> {
        self.tables.iter().cloned().collect()
    }

    /// The values that the file's folders give its rows, as text. Files of one content differ by it.
    pub fn partition(&self) -> String {
        let folder = |it: &Partition| {
            format!("/{}{}", it.column, it.value.as_ref().map_or(String::new(), |it| format!("={it}")))
        };
        self.partitions.iter().map(folder).collect()
    }

    /// Has this input go on where another of the same load ended, as a log does that was cut into files.
    pub fn follow(&mut self, earlier: Ties) {
        self.ties = earlier.uncounted();
    }

    pub fn into_ties(self) -> Ties {
        self.ties
    }

    /// What there is to tell of all that has been read.
    pub fn notices(&self) -> Notices {
        let Opening { name, notebook, .. } = &self.opening;
        if self.ties.broken > 0 {
            let changes = counted(self.ties.broken, "change");
            let text =
                format!("{changes} tied with an earlier one to the same key, and the order of the input decided");
            notebook.say(TIES, name, format!("{text}; position_column can name a finer position"));
        }
        if self.ties.placed_deletes > 0 {
            let deletes = counted(self.ties.placed_deletes.into(), "delete");
            notebook.say(PLACED, name, format!("{deletes} had no position, and took that of the record before"));
        }
        notebook.lock().clone()
    }

    fn advance(&mut self) -> Result<Option<Changes>> {
        loop {
            if let Some(mut changes) = self.ready.pop_front() {
                self.ties.break_ties(&mut changes);
                if self.format == Format::Debezium {
                    self.ties.place_deletes(&mut changes);
                }
                return self.growth.conform(changes).map(Some);
            }
            let next = match &mut self.batches {
                Batches::Text(text) => text.next().inspect(|_| self.tables.extend(text.tables.iter().cloned()))?,
                Batches::Parquet(rows) => rows.next()?,
                Batches::Finished => return Ok(None),
            };
            match next {
                Some(batches) => self.ready.extend(batches),
                None => self.batches = self.open_next_part()?,
            }
        }
    }

    fn open_next_part(&mut self) -> Result<Batches> {
        let opening = || Opening { target: self.growth.applied_to(&self.opening.target), ..self.opening.clone() };
        if let Some(stream) = &mut self.stream {
            return opening().batches(stream.next_group()?);
        }
        self.retries.pop_front().map_or(Ok(Batches::Finished), |run| reject::open(run, &opening()))
    }
}

impl Iterator for Reader {
    type Item = Result<Changes>;

    fn next(&mut self) -> Option<Self::Item> {
        let next = self.advance();
        if next.is_err() {
            self.batches = Batches::Finished;
            self.ready.clear();
        }
        next.transpose()
    }
}
