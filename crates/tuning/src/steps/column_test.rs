//! Conditions on one column that have a quicker form than Arrow's comparisons.

use std::ops::RangeInclusive;

use arrow::array::{Array, ArrayRef, AsArray, StringViewArray};
use arrow::buffer::BooleanBuffer;
use datafusion::common::Result;

use super::join_keys::KeyTest;
use super::rows::{keep_where, without_nulls};

/// A view holds a text of up to this many bytes itself, and of a longer one the length and the first four.
const INLINE_BYTES: usize = 12;

#[derive(Clone)]
pub(super) enum ColumnTest {
    /// For a column that is held as signed integers: numbers, decimals, dates and times.
    Between(RangeInclusive<i128>),
    /// For a column of string views.
    Among {
        texts: Vec<String>,
        is_negated: bool,
    },
    HasKey(KeyTest),
}

impl ColumnTest {
    /// The rows of `within` for which it is true.
    pub fn passing(&self, values: &ArrayRef, within: &BooleanBuffer) -> Result<BooleanBuffer> {
        match self {
            Self::Between(bounds) => Ok(rows_between(values, bounds, within)),
            Self::Among { texts, is_negated } => {
                let within = without_nulls(within.clone(), values.nulls());
                let equal = texts.iter().map(|text| equal_rows(values.as_string_view(), text, &within));
                let found = equal.fold(BooleanBuffer::new_unset(values.len()), |found, more| &found | &more);
                Ok(if *is_negated { &within ^ &found } else { found })
            }
            Self::HasKey(test) => test.passing(values, within),
        }
    }
}

/// A value is within bounds if its distance above the lower one, taken without sign, is at most theirs.
fn rows_between(values: &ArrayRef, bounds: &RangeInclusive<i128>, within: &BooleanBuffer) -> BooleanBuffer {
    let data = values.to_data();
    macro_rules! as_integers {
        ($signed:ty) => {{
            let low = *bounds.start().max(&<$signed>::MIN.into());
            let high = *bounds.end().min(&<$signed>::MAX.into());
            if low > high {
                return BooleanBuffer::new_unset(values.len());
            }
            let [low, high] = [low, high].map(|bound| bound as $signed);
            let span = high.abs_diff(low);
            let integers = &data.buffer::<$signed>(0)[..values.len()];
            keep_where(within, integers, |value| value.wrapping_sub(low).cast_unsigned() <= span)
        }};
    }
    let rows = match values.data_type().primitive_width() {
        Some(4) => as_integers!(i32),
        Some(8) => as_integers!(i64),
        _ => as_integers!(i128),
    };
    without_nulls(rows, values.nulls())
}

/// `within` has no row that is NULL.
fn equal_rows(values: &StringViewArray, text: &str, within: &BooleanBuffer) -> BooleanBuffer {
    let wanted = arrow::array::make_view(text.as_bytes(), 0, 0);
    let views = values.views();
    if text.len() <= INLINE_BYTES {
        return keep_where(within, views, |view| view == wanted);
    }
    let alike = keep_where(within, views, |view| view as u64 == wanted as u64);
    // Values from a dictionary share one view, so the first that is equal often finds all the others.
    let Some(first) = alike.set_indices().find(|&row| values.value(row) == text) else {
        return BooleanBuffer::new_unset(values.len());
    };
    let known = views[first];
    if keep_where(&alike, views, |view| view == known) == alike {
        return alike;
    }
    BooleanBuffer::collect_bool(values.len(), |row| alike.value(row) && values.value(row) == text)
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow::array::{Int32Array, UInt32Array};

    use super::*;

    #[test]
    fn texts_are_equal_by_their_bytes_wherever_those_are() {
        let texts = ["", "a", "twelve bytes", "twelve bytez", "thirteen byte", "thirteen bytE", "thirteen byte"];
        let own_views = StringViewArray::from_iter_values(texts.iter().cycle().take(70));
        let picks: UInt32Array = (0..70).map(|row| row % 6).collect();
        let shared_views = arrow::compute::take(&own_views, &picks, None).unwrap();
        for values in [own_views.slice(3, 67), shared_views.as_string_view().clone()] {
            for text in texts.into_iter().chain(["thirteen bite"]) {
                let expected: Vec<bool> = values.iter().map(|value| value == Some(text)).collect();
                let found = equal_rows(&values, text, &BooleanBuffer::new_set(values.len()));
                assert_eq!(found.iter().collect::<Vec<_>>(), expected, "{text}");
            }
        }
    }

    #[test]
    fn bounds_hold_at_the_ends_of_a_type() {
        let values = Int32Array::from(vec![Some(7), Some(i32::MIN), None, Some(-1), Some(0), Some(i32::MAX)]);
        let values: ArrayRef = Arc::new(values.slice(1, 5));
        let rows =
            |bounds| rows_between(&values, &bounds, &BooleanBuffer::new_set(5)).set_indices().collect::<Vec<_>>();
        assert_eq!(rows(i128::MIN..=i128::MAX), [0, 2, 3, 4]);
        assert_eq!(rows(i128::MIN..=-1), [0, 2]);
        assert_eq!(rows(-1..=0), [2, 3]);
        assert_eq!(rows(i128::from(i32::MAX) + 1..=i128::MAX), [0_usize; 0]);
        assert_eq!(rows(i128::MIN..=i128::from(i32::MIN) - 1), [0_usize; 0]);
    }
}
