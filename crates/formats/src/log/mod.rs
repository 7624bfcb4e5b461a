//! What the records of each format mean. Every format reads one record at a time, with no memory of those before it,
//! so that blocks can be parsed in parallel and a record means the same wherever it stands.

mod canal;
mod connect_schema;
mod debezium;
mod debezium_source;
mod delta_feed;
mod dms;
mod generic;
mod maxwell;
mod mongodb;
mod named_position;
mod position;
mod recognise;
mod sql_types;
mod stored;
mod wal2json;

use std::rc::Rc;

pub(crate) use debezium::Placeholders;
pub(crate) use dms::TIME_COLUMN as DMS_TIME_COLUMN;
pub(crate) use named_position::names_coarse_position;
pub use position::stream_position;
pub(crate) use recognise::{field_prefix, json_field_prefix, recognise_columns, recognise_json};
pub use sql_types::{mysql_type, postgresql_type};
pub(crate) use stored::write_stored;

use crate::changes::Op;
use crate::column::{Cell, Kind, epoch_micros};
use crate::error::quoted;
use crate::json::{Json, Tape};
use crate::options::Format;
use crate::read::{Draft, Grain, Job, Member, Stamp};
use crate::value::{Moment, Numeral, Unit};

/// Why a record is bad.
pub(crate) type Outcome<T = ()> = Result<T, String>;

/// Column names, each with the index of its declaration.
type Declarations = Rc<[(String, u32)]>;

pub(crate) struct Parser<'a> {
    pub draft: Draft<'a>,
    job: &'a Job,
    /// The images and the position of the change at hand; their memory is reused.
    new: Vec<Member<'a>>,
    old: Vec<Member<'a>>,
    position: Vec<u8>,
    grain: Grain,
    /// For JSON inside a field.
    inner: Tape<'a>,
    /// What each description of types seen so far declares, by its text.
    declared: Vec<(&'a str, Declarations)>,
}

impl<'a> Parser<'a> {
    pub(crate) fn new(draft: Draft<'a>, job: &'a Job) -> Self {
        Self {
            draft,
            job,
            new: Vec::new(),
            old: Vec::new(),
            position: Vec::new(),
            grain: Grain::Exact,
            inner: Tape::default(),
            declared: Vec::new(),
        }
    }

    pub(crate) fn json(&mut self, record: Json<'_, 'a>) -> Outcome {
        self.clear();
        if record.value().kind == Kind::Null {
            return self.skip();
        }
        if !record.is_object() {
            return Err(format!("the record is not a JSON object: {}", quoted(record.value().raw)));
        }
        match self.job.format {
            _ if self.job.stored.is_some() => self.stored(record),
            Format::Debezium => self.debezium(record),
            Format::Maxwell => self.maxwell(record),
            Format::Canal => self.canal(record),
            Format::Wal2json => self.wal2json(record),
            Format::Dms if record.get("metadata").has("record-type") => self.dms_message(record),
            _ => {
                collect(record, &mut self.new);
                self.flat()
            }
        }
    }

    /// A CSV record of a change log.
    pub(crate) fn fields(&mut self, fields: impl Iterator<Item = Member<'a>>) -> Outcome {
        self.clear();
        self.new.extend(fields);
        self.flat()
    }

    /// A record whose fields, in `self.new`, are all at the top level.
    fn flat(&mut self) -> Outcome {
        match self.job.format {
            Format::Changes => self.generic(),
            Format::Dms => self.dms_row(),
            Format::Delta => self.delta_change(),
            Format::Debezium => self.flattened(),
            _ => self.change(Op::Insert, "", None),
        }
    }

    fn clear(&mut self) {
        self.new.clear();
        self.old.clear();
        self.position.clear();
        self.grain = Grain::Exact;
    }

    fn skip(&mut self) -> Outcome {
        self.draft.skipped += 1;
        Ok(())
    }

    /// Records the change in `new`, `old` and `position`, which is a position of `family`.
    fn change(&mut self, op: Op, family: &'a str, time: Option<i64>) -> Outcome {
        if self.job.options.unavailable_value.is_some() && self.job.format.is_change_log() {
            self.job.placeholders.mark(&mut self.new);
        }
        let stamp = Stamp { family, name: Cell::ABSENT, position: &self.position, grain: self.grain, time };
        self.draft.change(op, &self.new, &self.old, stamp)
    }

    fn truncate(&mut self, family: &'a str, time: Option<i64>) -> Outcome {
        self.draft.truncate(Stamp { family, name: Cell::ABSENT, position: &self.position, grain: Grain::Exact, time });
        Ok(())
    }

    /// Takes a field out of `new`, whatever the case of its name.
    fn take(&mut self, name: &str) -> Cell<'a> {
        let exact = self.new.iter().position(|member| member.name.raw == name);
        let found =
            exact.or_else(|| self.new.iter().position(|member| member.name.text().trim().eq_ignore_ascii_case(name)));
        found.map_or(Cell::ABSENT, |index| self.new.remove(index).value)
    }

    /// Gives the values of both images the types that `description` declares; `parse` runs once for each description.
    fn declare(
        &mut self,
        description: &'a str,
        parse: impl FnOnce(&mut Draft<'a>) -> Outcome<Declarations>,
    ) -> Outcome {
        let columns = self.declarations(description, parse)?;
        for image in [&mut self.new, &mut self.old] {
            for (index, member) in image.iter_mut().enumerate() {
                let name = member.name.text();
                let expected = columns.get(index).filter(|(column, _)| *column == name);
                let found = expected.or_else(|| columns.iter().find(|(column, _)| *column == name));
                member.value.declared = found.map_or(0, |(_, declared)| *declared);
            }
        }
        Ok(())
    }

    fn declarations(
        &mut self,
        description: &'a str,
        parse: impl FnOnce(&mut Draft<'a>) -> Outcome<Declarations>,
    ) -> Outcome<Declarations> {
        if let Some((_, columns)) = self.declared.iter().rfind(|(text, _)| *text == description) {
            return Ok(columns.clone());
        }
        let columns = parse(&mut self.draft)?;
        self.declared.push((description, columns.clone()));
        Ok(columns)
    }

    /// A commit time: a timestamp, or a count since the epoch whose size shows its unit. Zero means none.
    fn source_time(&self, field: &str, cell: Cell) -> Outcome<Option<i64>> {
        let (text, options) = (cell.text(), &self.job.options);
        let micros = match text.trim() {
            text if !cell.has_value() || text.is_empty() || text == "0" => return Ok(None),
            text if Numeral::parse(text).is_some() => epoch_micros(text, options.time_unit(field)),
            text => {
                let format = options.date_format.as_ref();
                Moment::parse(text, format, format.map(|format| format.day_first))
                    .and_then(|time| time.instant(self.job.zone))
            }
        };
        let colon = |cause: &str| if cause.is_empty() { "" } else { ": " };
        micros
            .map(Some)
            .map_err(|cause| format!("{field}: {} is not a valid time{}{cause}", quoted(&text), colon(cause)))
    }
}

fn collect<'a>(object: Json<'_, 'a>, image: &mut Vec<Member<'a>>) {
    if object.is_object() {
        image.extend(object.children().map(|member| Member { name: member.name(), value: member.value() }));
    }
}

/// A commit time in a known unit. Zero means none.
fn epoch(field: &str, cell: Cell, unit: Unit) -> Outcome<Option<i64>> {
    let micros = match cell.word() {
        "" | "0" => return Ok(None),
        count => {
            count.parse().ok().and_then(|count| unit.micros(count)).or_else(|| epoch_micros(count, Some(unit)).ok())
        }
    };
    micros.map(Some).ok_or_else(|| format!("{field}: {} is not a valid time", quoted(cell.raw)))
}

fn unknown_operation(field: &str, op: Cell) -> String {
    match op.word() {
        "" => format!("the operation is missing: the record has no \"{field}\""),
        op => format!("{field}: unknown operation {}", quoted(op)),
    }
}
