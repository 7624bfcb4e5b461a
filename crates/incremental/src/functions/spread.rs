//! `spread(mean, count, spread)` merges the sums of squared deviations of several sets of numbers, by Chan's formula.
//!
//! Unlike a sum of squares, it keeps its digits when the numbers are large and close together.

use std::sync::{Arc, LazyLock};

use datafusion::arrow::array::{ArrayRef, AsArray};
use datafusion::arrow::datatypes::{DataType, Float64Type};
use datafusion::common::ScalarValue;
use datafusion::error::Result;
use datafusion::logical_expr::{
    Accumulator, AccumulatorFactoryFunction, AggregateUDF, Expr, Volatility, cast, create_udaf,
};

/// One instance, so that equal calls compare equal.
static SPREAD: LazyLock<AggregateUDF> = LazyLock::new(|| {
    let types = vec![DataType::Float64; 3];
    let start: AccumulatorFactoryFunction = Arc::new(|_| Ok(Box::new(Spread::default())));
    create_udaf("spread", types.clone(), DataType::Float64.into(), Volatility::Immutable, start, types.into())
});

pub fn spread(mean: Expr, count: Expr, spread: Expr) -> Expr {
    SPREAD.call(vec![mean, cast(count, DataType::Float64), spread])
}

#[derive(Debug, Default)]
struct Spread {
    mean: f64,
    count: f64,
    spread: f64,
}

impl Accumulator for Spread {
    fn update_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        let column = |at: usize| values[at].as_primitive::<Float64Type>().iter();
        for set in column(0).zip(column(1)).zip(column(2)) {
            let ((Some(mean), Some(count @ 1.0..)), Some(spread)) = set else { continue };
            let (gap, share) = (mean - self.mean, count / (self.count + count));
            self.spread += spread + gap * self.count * share * gap;
            self.mean += gap * share;
            self.count += count;
        }
        Ok(())
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        self.update_batch(states)
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        Ok([self.mean, self.count, self.spread].map(ScalarValue::from).into())
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        Ok(self.spread.into())
    }

    fn size(&self) -> usize {
        size_of_val(self)
    }
}
