//! The position that `position_column` names.

use super::position::{self, Rank};
use super::{Outcome, Parser};
use crate::changes::Op;
use crate::column::{Cell, Kind};
use crate::json::Json;
use crate::options::ReadOptions;
use crate::read::{Grain, Member};

/// A column with one of these in its name numbers each change. Any other, such as a time or a batch, is coarse.
const FINE: [&str; 5] = ["lsn", "scn", "seq", "offset", "pos"];

pub(crate) fn names_coarse_position(options: &ReadOptions) -> bool {
    let last = options.position_columns.last().map(|name| name.to_ascii_lowercase());
    last.is_some_and(|name| !FINE.iter().any(|word| name.contains(word)))
}

impl<'a> Parser<'a> {
    /// Moves the position's columns out of the row. One that the user named must be there.
    pub(super) fn take_position(&mut self, default: &str, rank: Rank) -> Outcome {
        let named = &self.job.options.position_columns;
        if named.is_empty() {
            let part = (default, self.take(default));
            return self.write_position(&[part], rank);
        }
        let parts: Vec<_> = named.iter().map(|name| (name.as_str(), self.take(name))).collect();
        self.write_named_position(&parts, rank)
    }

    /// For a format that has positions of its own. The columns are looked for in the record, as `source.ts_ms`; then in
    /// its `source`; then in the row, where they stay. Returns the family of the position.
    pub(super) fn position_by_column(&mut self, record: Json<'_, 'a>, rank: Rank) -> Outcome<&'static str> {
        let find = |name: &str| {
            let in_row = |image: &[Member<'a>]| {
                image
                    .iter()
                    .find(|member| member.name.raw.eq_ignore_ascii_case(name))
                    .map_or(Cell::ABSENT, |it| it.value)
            };
            let by_path = name.split('.').fold(record, Json::get).value();
            let places = [by_path, record.get("source").cell(name), in_row(&self.new), in_row(&self.old)];
            places.into_iter().find(|cell| cell.kind != Kind::Absent).unwrap_or_default()
        };
        let parts: Vec<_> = self.job.options.position_columns.iter().map(|name| (name.as_str(), find(name))).collect();
        self.position.clear();
        self.write_named_position(&parts, rank).map(|()| "changes")
    }

    /// Records a change that has a position of `family`, unless the user has named another.
    pub(super) fn ordered_change(
        &mut self,
        record: Json<'_, 'a>,
        op: Op,
        family: &'a str,
        time: Option<i64>,
    ) -> Outcome {
        let family = if self.job.orders_by_column { self.position_by_column(record, Rank::of(op))? } else { family };
        self.change(op, family, time)
    }

    pub(super) fn ordered_truncate(&mut self, record: Json<'_, 'a>, family: &'a str, time: Option<i64>) -> Outcome {
        let family = if self.job.orders_by_column { self.position_by_column(record, Rank::Read)? } else { family };
        self.truncate(family, time)
    }

    fn write_named_position(&mut self, parts: &[(&str, Cell)], rank: Rank) -> Outcome {
        match parts.iter().find(|(_, cell)| cell.kind == Kind::Absent) {
            Some((name, _)) => Err(format!("the record has no \"{name}\", which position_column names")),
            None => self.write_position(parts, rank),
        }
    }

    fn write_position(&mut self, parts: &[(&str, Cell)], rank: Rank) -> Outcome {
        let is_time = |(_, cell): &(&str, Cell)| cell.raw.as_bytes().get(4) == Some(&b'-');
        if self.job.has_coarse_positions || parts.last().is_some_and(is_time) {
            self.grain = Grain::Ranked;
        }
        position::write_general(&mut self.position, parts, rank, self.job.zone)
    }
}
