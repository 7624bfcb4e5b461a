//! The windows of TUMBLE and HOP. Window `i` starts `i` slides after an origin, and lasts `size`.
//!
//! Days and months are those of the zone's calendar, so a day can have 23 or 25 hours. Shorter slides are of fixed
//! length, and are counted from midnight in the zone's standard time, so that they never overlap or leave a gap.

use std::sync::Arc;

use chrono::{DateTime, Datelike, Months, NaiveDate, NaiveTime, Offset, TimeDelta, TimeZone};
use datafusion::arrow::array::{ArrayRef, Int64Array, ListArray, timezone::Tz};
use datafusion::arrow::buffer::OffsetBuffer;
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{DataType, Field, IntervalMonthDayNano};
use datafusion::common::{exec_datafusion_err, plan_err};
use datafusion::error::Result;
use datafusion::logical_expr::{
    ColumnarValue, Expr, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
};

const DAY: i64 = 86_400_000_000;
/// 5 January 1970, in days.
const MONDAY: i64 = 4;
const MOST_WINDOWS_PER_ROW: i64 = 10_000;

/// A positive length of time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, serde::Serialize, serde::Deserialize)]
pub enum Span {
    Micros(i64),
    Days(i64),
    Months(i64),
}

impl Span {
    pub fn of(interval: IntervalMonthDayNano) -> Result<Self> {
        let (days, micros) = (i64::from(interval.days), interval.nanoseconds / 1000);
        match (interval.months, days, micros) {
            (months @ 1.., 0, 0) => Ok(Self::Months(months.into())),
            (0, 1.., 0) => Ok(Self::Days(days)),
            (0, 0.., 0..) if days + micros > 0 => Ok(Self::Micros(days.saturating_mul(DAY).saturating_add(micros))),
            _ => plan_err!("an interval here must be positive, and cannot mix months with days or hours"),
        }
    }

    /// With days of 24 hours. Months have no fixed length.
    pub fn micros(self) -> Option<i64> {
        match self {
            Self::Micros(micros) => Some(micros),
            Self::Days(days) => Some(days.saturating_mul(DAY)),
            Self::Months(_) => None,
        }
    }

    fn roughly(self) -> i64 {
        if let Self::Months(months) = self { months.saturating_mul(31 * DAY) } else { self.micros().unwrap_or(1) }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, serde::Serialize, serde::Deserialize)]
pub struct Windows {
    slide: Span,
    size: Span,
    zone: Option<Arc<str>>,
}

impl Windows {
    pub fn new(slide: Span, size: Span, zone: Option<Arc<str>>) -> Result<Self> {
        if slide.roughly() > size.roughly() {
            return plan_err!("the slide is longer than the size, so some rows would be in no window: swap them");
        }
        if size.roughly() / slide.roughly() > MOST_WINDOWS_PER_ROW {
            return plan_err!("each row would be in over {MOST_WINDOWS_PER_ROW} windows: use a longer slide");
        }
        Ok(Self { slide, size, zone })
    }

    pub fn overlap(&self) -> bool {
        self.slide != self.size
    }

    /// The start of each time's window, or a list of the starts if windows overlap.
    pub fn starts(&self, time: Expr) -> Expr {
        self.call(if self.overlap() { Edge::Starts } else { Edge::Start }, time)
    }

    pub fn end(&self, start: Expr) -> Expr {
        self.call(Edge::End, start)
    }

    /// The start of the first window that ends after `time`.
    pub fn first_open(&self, time: i64) -> Option<i64> {
        let grid = self.grid().ok()?;
        grid.start(grid.around(time)?.start)
    }

    fn call(&self, edge: Edge, time: Expr) -> Expr {
        self.function(edge).call(vec![time])
    }

    pub(crate) fn of(function: &ScalarUDF) -> Option<(Self, Edge)> {
        function.inner().downcast_ref::<Function>().map(|own| (own.windows.clone(), own.edge))
    }

    pub(crate) fn function(&self, edge: Edge) -> ScalarUDF {
        // DataFusion tells expressions apart by their text, so the name carries the parameters.
        let name = format!("window_{edge:?}[{:?}, {:?}, {:?}]", self.slide, self.size, self.zone).to_lowercase();
        let signature = Signature::any(1, Volatility::Immutable);
        ScalarUDF::from(Function { windows: self.clone(), edge, name, signature })
    }

    fn grid(&self) -> Result<Grid> {
        let zone: Tz = self.zone.as_deref().unwrap_or("+00:00").parse()?;
        let offset = |month| {
            let date = NaiveDate::from_ymd_opt(2025, month, 1).unwrap_or_default();
            i64::from(zone.offset_from_utc_date(&date).fix().local_minus_utc()) * 1_000_000
        };
        Ok(Grid { slide: self.slide, size: self.size, zone, standard_offset: offset(1).min(offset(7)) })
    }
}

/// Each method gives `None` outside the calendar.
struct Grid {
    slide: Span,
    size: Span,
    zone: Tz,
    standard_offset: i64,
}

fn origin_day(days: i64) -> i64 {
    if days % 7 == 0 { MONDAY } else { 0 }
}

impl Grid {
    /// The last window that starts at or before `time`.
    fn index(&self, time: i64) -> Option<i64> {
        let date = || Some(DateTime::from_timestamp_micros(time)?.with_timezone(&self.zone).date_naive());
        let index = match self.slide {
            _ if time == i64::MIN || time == i64::MAX => return None,
            Span::Micros(slide) => return Some(time.checked_add(self.standard_offset)?.div_euclid(slide)),
            Span::Days(days) => (i64::from(date()?.to_epoch_days()) - origin_day(days)).div_euclid(days),
            Span::Months(months) => {
                date().map(|date| i64::from(date.year() - 1970) * 12 + i64::from(date.month0()))?.div_euclid(months)
            }
        };
        // A clock that is set back can cross midnight, and the new day has then begun all the same.
        Some(index + i64::from(self.start(index + 1).is_some_and(|next| next <= time)))
    }

    fn first_day(&self, index: i64) -> Option<NaiveDate> {
        match self.slide {
            Span::Micros(_) => None,
            Span::Days(days) => NaiveDate::from_epoch_days((index * days + origin_day(days)).try_into().ok()?),
            Span::Months(months) => {
                let (years, month) = ((index * months).div_euclid(12), (index * months).rem_euclid(12));
                NaiveDate::from_ymd_opt((1970 + years).try_into().ok()?, month as u32 + 1, 1)
            }
        }
    }

    /// The first moment of a day, which is later than 00:00 where the clock skips that.
    fn midnight(&self, day: NaiveDate) -> Option<i64> {
        let moment = |quarters: i64| {
            let clock = day.and_time(NaiveTime::MIN).checked_add_signed(TimeDelta::minutes(15 * quarters))?;
            Some(self.zone.from_local_datetime(&clock).earliest()?.timestamp_micros())
        };
        (0..=96).find_map(moment)
    }

    fn start(&self, index: i64) -> Option<i64> {
        match self.slide {
            Span::Micros(slide) => index.checked_mul(slide)?.checked_sub(self.standard_offset),
            _ => self.midnight(self.first_day(index)?),
        }
    }

    fn end(&self, index: i64) -> Option<i64> {
        match (self.size, self.first_day(index)) {
            (Span::Days(days), Some(day)) => self.midnight(day.checked_add_signed(TimeDelta::try_days(days)?)?),
            (Span::Months(months), Some(day)) => self.midnight(day.checked_add_months(Months::new(months as u32))?),
            (Span::Months(months), None) => {
                let start = DateTime::from_timestamp_micros(self.start(index)?.checked_add(self.standard_offset)?)?;
                Some(start.checked_add_months(Months::new(months as u32))?.timestamp_micros() - self.standard_offset)
            }
            (fixed, _) => self.start(index)?.checked_add(fixed.micros()?),
        }
    }

    /// The windows that hold `time`.
    fn around(&self, time: i64) -> Option<std::ops::Range<i64>> {
        let last = self.index(time)?;
        let open = (0..).take_while(|back| self.end(last - back).is_some_and(|end| end > time)).count();
        Some(last + 1 - open as i64..last + 1)
    }

    /// `edge` of the window that starts last before each time. Times mostly come in runs within one slide.
    fn edges(&self, times: &Int64Array, edge: impl Fn(i64) -> Option<i64>) -> Int64Array {
        let mut known = (0..0, 0);
        let mut find = |time: i64| {
            if !known.0.contains(&time) {
                let index = self.index(time)?;
                known = (self.start(index)?..self.start(index + 1)?, edge(index)?);
            }
            Some(known.1)
        };
        times.iter().map(|time| find(time?)).collect()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
pub(crate) enum Edge {
    Start,
    Starts,
    End,
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Function {
    windows: Windows,
    edge: Edge,
    name: String,
    signature: Signature,
}

impl ScalarUDFImpl for Function {
    fn name(&self) -> &str {
        &self.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, args: &[DataType]) -> Result<DataType> {
        Ok(if self.edge == Edge::Starts { DataType::new_list(args[0].clone(), true) } else { args[0].clone() })
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let (given, grid) = (call.args[0].to_array(call.number_rows)?, self.windows.grid()?);
        let (times, data_type) = (super::micros(&given)?, given.data_type());
        Ok(ColumnarValue::Array(match self.edge {
            Edge::Start => cast(&grid.edges(&times, |index| grid.start(index)), data_type)?,
            Edge::End => cast(&grid.edges(&times, |index| grid.end(index)), data_type)?,
            Edge::Starts => lists_of_starts(&grid, &times, data_type)?,
        }))
    }
}

/// A row without a time has one window, which is NULL.
fn lists_of_starts(grid: &Grid, times: &Int64Array, data_type: &DataType) -> Result<ArrayRef> {
    let (mut starts, mut lengths) = (Vec::new(), Vec::with_capacity(times.len()));
    for time in times {
        let before = starts.len();
        starts.extend(time.and_then(|time| grid.around(time)).into_iter().flatten().map(|index| grid.start(index)));
        starts.resize(starts.len().max(before + 1), None);
        lengths.push(starts.len() - before);
        i32::try_from(starts.len()).map_err(|_| exec_datafusion_err!("HOP gives too many windows at once"))?;
    }
    let item = Arc::new(Field::new_list_field(data_type.clone(), true));
    let starts = cast(&Int64Array::from(starts), data_type)?;
    Ok(Arc::new(ListArray::try_new(item, OffsetBuffer::from_lengths(lengths), starts, None)?))
}
