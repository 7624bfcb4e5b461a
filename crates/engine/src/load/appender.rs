//! A load that is handed its inputs one by one, as a source receives them.

use arrow::array::AsArray;
use arrow::datatypes::{DataType, TimestampMicrosecondType};
use evenkeel_formats::{Changes, Input, Op, Reject};

use super::Request;
use super::intake::Intake;
use super::read::open_target;
use super::settings::Settings;
use super::stager::Stager;
use crate::sql::{Name, Options};
use crate::work::Work;
use crate::{Result, watermarks};

pub(crate) struct Appender(Stager);

impl Appender {
    pub fn new(work: &Work, table: &Name, key: &[String], options: &Options) -> Result<Self> {
        let request = Request::files(table, key, options, &[]);
        let target = open_target(work, &request)?;
        let settings = Settings::parse(options, &target, work.zone())?;
        Stager::new(work, &request, target, settings).map(Self)
    }

    /// The names of the primary key's columns.
    pub fn key(&self) -> &[String] {
        &self.0.key
    }

    /// `more` are read options for this input alone. Returns the highest time that may move the table's watermark.
    pub fn push(&mut self, work: &Work, input: Input, more: &[(&str, &str)]) -> Result<Option<i64>> {
        let (mut options, mut highest) = (self.0.settings.read.clone(), None);
        more.iter().try_for_each(|(name, value)| options.set(name, value))?;
        let reader = evenkeel_formats::read(input, &options, &self.0.format_target()?)?;
        self.0.adopt_key(reader.declared_key());
        for changes in reader {
            let changes = changes?;
            highest = highest.max(self.highest_time(work, &changes));
            self.0.push(work, changes)?;
        }
        Ok(highest)
    }

    /// For a message that is not even a record. It is an error unless `on_error` says otherwise.
    pub fn reject(&mut self, reject: Reject) -> Result<()> {
        match self.0.settings.read.quarantine {
            true => self.0.rejects.push(&[reject]),
            false => Err(crate::Error::invalid(format!("{}, line {}: {}", reject.file, reject.line, reject.reason))),
        }
    }

    fn highest_time(&self, work: &Work, changes: &Changes) -> Option<i64> {
        let target = &self.0.target;
        let times = changes.rows.column_by_name(&target.def.column(target.details.watermark?.column).ok()?.name)?;
        let times = matches!(times.data_type(), DataType::Timestamp(..))
            .then(|| times.as_primitive::<TimestampMicrosecondType>())?;
        let most = watermarks::latest_credible(&target.details, work.db.store.now());
        let is_row = |row: usize| changes.ops.as_ref().is_none_or(|ops| ops[row] != Op::Delete);
        times.iter().enumerate().filter_map(|(row, time)| time.filter(|&time| time <= most && is_row(row))).max()
    }

    pub fn finish(self) -> Result<Intake> {
        self.0.finish()
    }
}
