//! The rows that a deployment would add and remove.

use arrow::array::AsArray;
use arrow::datatypes::{DataType, Int64Type};
use datafusion::common::{Column, ScalarValue};
use datafusion::functions_aggregate::expr_fn::sum;
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, cast, lit};
use serde_json::value::{RawValue, to_raw_value};

use super::finding::shown;
use super::plan::Change;
use crate::query::Resolver;
use crate::sql::{self, ObjectKind};
use crate::work::Work;
use crate::{Result, catalog};

const SAMPLES: usize = 5;
const WEIGHT: &str = "\u{1}weight";

/// A row as JSON. It stays text, since parsing it would round its decimals to floats.
pub(super) type Sample = Box<RawValue>;

/// A row that changes counts as one removed and one added.
#[derive(Default)]
pub(super) struct Preview {
    pub rows_added: u64,
    pub rows_removed: u64,
    pub sample_added: Vec<Sample>,
    pub sample_removed: Vec<Sample>,
}

pub(super) fn rows(before: &Work, after: &Work, change: &Change) -> Result<Preview> {
    // Their names may also be a table's.
    let rowless =
        [ObjectKind::Schema, ObjectKind::Source, ObjectKind::Sink, ObjectKind::Function, ObjectKind::Database];
    if rowless.iter().any(|kind| change.kind == kind.to_string()) {
        return Ok(Preview::default());
    }
    let mut name = catalog::qualify(&sql::parse_name(&change.object)?);
    let pipeline = after.txn.state().find(&name).or(before.txn.state().find(&name));
    if let Some(output) = pipeline.and_then(|it| after.txn.state().get(catalog::output(it)?)) {
        name = output.name().clone();
    }
    let mut sides = Vec::new();
    for (work, sign) in [(after, 1_i64), (before, -1)] {
        let kind = work.txn.state().find(&name).and_then(|object| catalog::kind(object));
        if let Some(ObjectKind::Table | ObjectKind::View | ObjectKind::MaterializedView) = kind {
            let query = sql::parse_query(&format!("SELECT * FROM {}", shown(&name)))?;
            sides.push((Resolver::for_view(work, &work.session).planner().query(&query)?.plan, sign));
        }
    }
    let mut preview = Preview::default();
    let Some(difference) = difference(&sides) else {
        return Ok(preview);
    };
    for batch in Resolver::for_view(after, &after.session).run(&difference?)? {
        let mut batch = batch?;
        let weights = batch.remove_column(batch.num_columns() - 1);
        for (row, &weight) in weights.as_primitive::<Int64Type>().values().iter().enumerate() {
            let (count, samples) = match weight > 0 {
                true => (&mut preview.rows_added, &mut preview.sample_added),
                false => (&mut preview.rows_removed, &mut preview.sample_removed),
            };
            *count += weight.unsigned_abs();
            if samples.len() < SAMPLES {
                let text = evenkeel_formats::json_rows(&batch.slice(row, 1))?.concat();
                samples.push(serde_json::from_str(&text).or_else(|_| to_raw_value(&text))?);
            }
        }
    }
    Ok(preview)
}

/// Each distinct row whose count differs, with by how much. A column that one side lacks is NULL there.
fn difference(sides: &[(LogicalPlan, i64)]) -> Option<Result<LogicalPlan>> {
    let mut columns: Vec<(String, DataType)> = Vec::new();
    for field in sides.iter().flat_map(|(plan, _)| plan.schema().fields()) {
        match columns.iter_mut().find(|(name, _)| name == field.name()) {
            Some((_, own)) if own == field.data_type() || evenkeel_formats::widens(field.data_type(), own) => {}
            Some((_, own)) => *own = DataType::Utf8,
            None => columns.push((field.name().clone(), field.data_type().clone())),
        }
    }
    let named = |name: &str| Expr::Column(Column::new_unqualified(name));
    let weighted = |(plan, sign): &(LogicalPlan, i64)| {
        let value = |(name, data_type): &(String, DataType)| {
            let own =
                if plan.schema().has_column_with_unqualified_name(name) { named(name) } else { lit(ScalarValue::Null) };
            cast(own, data_type.clone()).alias(name)
        };
        LogicalPlanBuilder::from(plan.clone()).project(columns.iter().map(value).chain([lit(*sign).alias(WEIGHT)]))
    };
    let both = sides.iter().map(weighted).reduce(|one, other| one?.union(other?.build()?))?;
    let keys = || columns.iter().map(|(name, _)| named(name));
    let netted =
        both.and_then(|both| both.aggregate(keys(), [sum(named(WEIGHT)).alias("\u{1}net")])).and_then(|counted| {
            counted.filter(named("\u{1}net").not_eq(lit(0_i64)))?.sort_by(keys().collect::<Vec<_>>())?.build()
        });
    Some(netted.map_err(Into::into))
}
