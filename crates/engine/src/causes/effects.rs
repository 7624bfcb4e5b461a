//! What each stamp did to each row of the view.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Decimal256Array, Float64Array, RecordBatch};
use arrow::datatypes::{DataType, Decimal256Type, Float64Type, Int64Type, i256};
use datafusion::logical_expr::LogicalPlan;
use evenkeel_formats::json_rows;
use xxhash_rust::xxh3::xxh3_64;

use super::base::Stamp;
use super::subject::Subject;
use crate::layout::as_type;
use crate::{Result, query};

/// The stamps that reached each bundle.
pub(super) type Members = BTreeMap<Stamp, Vec<Stamp>>;
/// A row's keys, as JSON. `None` if the view has none.
pub(super) type ViewRow = Option<String>;

/// A difference in a total. By the view's types, it is all in `exact` or all in `float`.
#[derive(Clone, Copy, Default)]
pub(super) struct Amount {
    exact: i256,
    float: f64,
    /// The largest float that has gone into it, by which its rounding error is judged.
    magnitude: f64,
}

impl Amount {
    fn add(&mut self, other: Self, weight: i64) {
        self.exact = self.exact.wrapping_add(other.exact.wrapping_mul(i256::from(weight)));
        self.float += other.float * weight as f64;
        self.magnitude = self.magnitude.max(other.magnitude);
    }

    /// `tolerance` is relative.
    pub fn is_zero(&self, tolerance: f64) -> bool {
        self.exact == i256::ZERO && self.float.is_finite() && self.float.abs() <= self.magnitude * tolerance
    }

    fn read(values: &ArrayRef, amount_type: &DataType) -> Result<Vec<Self>> {
        let values = as_type(values, &widest(amount_type))?;
        Ok(match values.as_primitive_opt::<Decimal256Type>() {
            Some(exact) => exact.iter().map(|it| Self { exact: it.unwrap_or_default(), ..Self::default() }).collect(),
            None => {
                let floats = values.as_primitive::<Float64Type>().iter().map(Option::unwrap_or_default);
                floats.map(|float| Self { float, magnitude: float.abs(), ..Self::default() }).collect()
            }
        })
    }

    pub fn array(amounts: impl Iterator<Item = Option<Self>>, amount_type: &DataType) -> Result<ArrayRef> {
        if amount_type.is_floating() {
            return Ok(Arc::new(amounts.map(|it| Some(it?.float)).collect::<Float64Array>()));
        }
        let exact = amounts.map(|it| Some(it?.exact)).collect::<Decimal256Array>().with_data_type(widest(amount_type));
        as_type(&(Arc::new(exact) as ArrayRef), amount_type)
    }
}

fn widest(amount_type: &DataType) -> DataType {
    match amount_type {
        DataType::Float64 => DataType::Float64,
        DataType::Decimal128(_, scale) | DataType::Decimal256(_, scale) => DataType::Decimal256(76, *scale),
        _ => DataType::Decimal256(76, 0),
    }
}

/// A sum of weighted rows of the view.
#[derive(Clone)]
pub(super) struct Effect {
    /// One for each of the view's totals.
    pub amounts: Vec<Amount>,
    /// For each of its other computed columns, a sum of hashes that is 0 if the column has kept its values.
    pub digests: Vec<u64>,
    /// The same for its keys. It is not 0 if the row came or went.
    pub presence: u64,
}

impl Effect {
    pub fn none(subject: &Subject) -> Self {
        Self {
            amounts: vec![Amount::default(); subject.totals.len()],
            digests: vec![0; subject.others.len()],
            presence: 0,
        }
    }

    pub fn add(&mut self, other: &Self, weight: i64) {
        let add = |sum: &mut u64, hash: u64| *sum = sum.wrapping_add(hash.wrapping_mul(weight as u64));
        self.amounts.iter_mut().zip(&other.amounts).for_each(|(sum, amount)| sum.add(*amount, weight));
        self.digests.iter_mut().zip(&other.digests).for_each(|(sum, hash)| add(sum, *hash));
        add(&mut self.presence, other.presence);
    }
}

#[derive(Default)]
pub(super) struct Effects(pub BTreeMap<(Stamp, ViewRow), Effect>);

impl Effects {
    /// Runs a plan of the view's columns, a stamp and a weight.
    pub fn read(subject: &Subject, moves: &LogicalPlan) -> Result<Self> {
        let mut effects = Self::default();
        for batch in query::execute(&subject.work.db, &subject.work.session, moves)? {
            effects.add(subject, &batch?)?;
            super::check_moves(effects.0.len())?;
        }
        Ok(effects)
    }

    pub fn stamps(&self) -> impl Iterator<Item = &Stamp> {
        self.0.keys().map(|(stamp, _)| stamp)
    }

    fn add(&mut self, subject: &Subject, moves: &RecordBatch) -> Result<()> {
        let width = subject.schema.fields().len();
        let stamps = moves.column(width).as_binary::<i32>();
        let weights = moves.column(width + 1).as_primitive::<Int64Type>();
        let json = |places: &[usize]| -> Result<Vec<String>> {
            if places.is_empty() {
                return Ok(vec![String::new(); moves.num_rows()]);
            }
            let named = places.iter().map(|&at| (subject.schema.field(at).name(), moves.column(at).clone()));
            Ok(json_rows(&RecordBatch::try_from_iter(named)?)?)
        };
        let amount_type = subject.amount_type();
        let amounts = subject.totals.iter().map(|&at| Amount::read(moves.column(at), &amount_type));
        let amounts = amounts.collect::<Result<Vec<_>>>()?;
        let others = subject.others.iter().map(|&at| Ok((moves.column(at), json(&[at])?)));
        let others = others.collect::<Result<Vec<_>>>()?;

        for (row, keys) in json(&subject.keys)?.into_iter().enumerate() {
            let digest = |(values, texts): &(&ArrayRef, Vec<String>)| {
                if values.is_null(row) { 0 } else { xxh3_64(texts[row].as_bytes()) }
            };
            let effect = Effect {
                amounts: amounts.iter().map(|column| column[row]).collect(),
                digests: others.iter().map(digest).collect(),
                presence: xxh3_64(keys.as_bytes()),
            };
            let view_row = (!subject.is_plain() && !subject.keys.is_empty()).then_some(keys);
            let sum = self.0.entry((stamps.value(row).to_vec(), view_row)).or_insert_with(|| Effect::none(subject));
            sum.add(&effect, weights.value(row));
        }
        Ok(())
    }
}
