//! Turns away the rows that are late by the watermark as it stood before they came:
//!
//! ```text
//! dG = dX where time >= watermark_before           or, for windows, where window_end > watermark_before
//! ```

use datafusion::arrow::array::BooleanArray;
use datafusion::error::Result;

use crate::data::Lateness;
use crate::delta::Delta;
use crate::event::{GateKind, micros};
use crate::graph::Gate;
use crate::run::Run;

pub fn change(gate: &Gate, run: &mut Run) -> Result<Delta> {
    let change = run.change(gate.input);
    let Some(clock) = &gate.clock else { return Ok(change) };
    let before = run.bounds(clock).0;
    let (judged, least) = match gate.kind {
        GateKind::Closed(_) => (gate.columns[2], before.saturating_add(1)),
        GateKind::Behind => (gate.columns[0], before),
        _ => (gate.columns[0], i64::MIN),
    };
    let times = micros(change.rows.column(judged))?;
    // An infinite time would wait for ever.
    let known = |time: Option<i64>| time.filter(|time| ![i64::MIN, i64::MAX].contains(time));
    let rows =
        |test: &dyn Fn(Option<i64>) -> bool| times.iter().map(|time| test(known(time))).collect::<BooleanArray>();
    let passing = rows(&|time| time >= Some(least));
    if passing.true_count() < change.len() {
        run.turn_away(gate.input, &change.filter(&rows(&|time| time.is_none()))?, Lateness::NoTime);
        run.turn_away(gate.input, &change.filter(&rows(&|time| time.is_some_and(|it| it < least)))?, Lateness::Late);
    }
    change.filter(&passing)
}
