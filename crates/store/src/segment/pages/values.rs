//! Collects the wanted values of pages into one array.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayData, ArrayRef, BinaryArray, StringArray, UInt32Array, make_array, new_empty_array};
use arrow::buffer::{Buffer, OffsetBuffer};
use arrow::datatypes::{ArrowNativeType, DataType};

use super::bits;
use super::page::{Encoding, Page};

pub(super) enum Values {
    Integers(Vec<i64>),
    /// Their width, and their bytes.
    Floats(usize, Vec<u8>),
    Strings(Strings),
}

/// A writer that finds its dictionary too large goes on with plain pages, so both kinds can follow each other.
#[derive(Default)]
pub(super) struct Strings {
    done: Vec<ArrayRef>,
    /// At most one of these two has values.
    plain: Plain,
    coded: Option<(ArrayRef, Vec<u32>)>,
}

#[derive(Default)]
struct Plain {
    ends: Vec<usize>,
    bytes: Vec<u8>,
}

impl Values {
    /// `None` for a type that is left to the `parquet` crate.
    pub fn new(data_type: &DataType, capacity: usize) -> Option<Self> {
        Some(match data_type {
            DataType::Date32 | DataType::Timestamp(..) | DataType::Time64(_) | DataType::Decimal128(..=18, _) => {
                Self::Integers(Vec::with_capacity(capacity))
            }
            _ if data_type.is_integer() => Self::Integers(Vec::with_capacity(capacity)),
            DataType::Float32 => Self::Floats(4, Vec::with_capacity(capacity * 4)),
            DataType::Float64 => Self::Floats(8, Vec::with_capacity(capacity * 8)),
            DataType::Utf8 | DataType::Utf8View | DataType::Binary => Self::Strings(Strings::default()),
            _ => return None,
        })
    }

    pub fn append(
        &mut self,
        page: &Page,
        wanted: &[Range<usize>],
        dictionary: Option<&ArrayRef>,
        data_type: &DataType,
    ) -> Option<()> {
        match (self, page.encoding) {
            _ if wanted.is_empty() => Some(()),
            (Self::Integers(values), Encoding::Deltas) => bits::deltas(page.body(), wanted, values),
            (Self::Floats(width, bytes), Encoding::Plain) => wanted.iter().try_for_each(|range| {
                page.body().get(range.start * *width..range.end * *width).map(|own| bytes.extend_from_slice(own))
            }),
            (Self::Strings(strings), Encoding::Plain) => {
                strings.close_coded()?;
                strings.plain.append(page.body(), wanted)
            }
            (Self::Strings(strings), Encoding::Dictionary) => {
                let (dictionary, (&width, codes)) = (dictionary?, page.body().split_first()?);
                strings.close_plain(data_type)?;
                if strings.coded.as_ref().is_some_and(|(known, _)| !Arc::ptr_eq(known, dictionary)) {
                    strings.close_coded()?;
                }
                let (_, out) = strings.coded.get_or_insert_with(|| (dictionary.clone(), Vec::new()));
                bits::runs(codes, width.into(), wanted, out)
            }
            _ => None,
        }
    }

    /// `is_short` tells that Parquet holds the integers in 32 bits, in which their differences wrap around.
    pub fn finish(self, data_type: &DataType, is_short: bool) -> Option<ArrayRef> {
        fn convert<T: ArrowNativeType>(values: &[i64], to: impl Fn(i64) -> T) -> Buffer {
            values.iter().map(|&value| to(value)).collect::<Vec<T>>().into()
        }
        let (len, buffer) = match (self, data_type.primitive_width()) {
            (Self::Strings(strings), _) => return strings.finish(data_type),
            (Self::Floats(width, bytes), _) => (bytes.len() / width, bytes.into()),
            (Self::Integers(values), Some(1)) => (values.len(), convert(&values, |value| value as i8)),
            (Self::Integers(values), Some(2)) => (values.len(), convert(&values, |value| value as i16)),
            (Self::Integers(values), Some(4)) => (values.len(), convert(&values, |value| value as i32)),
            (Self::Integers(values), Some(8)) => (values.len(), values.into()),
            (Self::Integers(values), _) if is_short => (values.len(), convert(&values, |it| i128::from(it as i32))),
            (Self::Integers(values), _) => (values.len(), convert(&values, i128::from)),
        };
        ArrayData::builder(data_type.clone())
            .len(len)
            .add_buffer(buffer)
            .align_buffers(true)
            .build()
            .ok()
            .map(make_array)
    }
}

pub(super) fn dictionary(page: &Page, data_type: &DataType) -> Option<ArrayRef> {
    let (mut plain, all) = (Plain::default(), 0..page.values);
    plain.append(page.body(), std::slice::from_ref(&all))?;
    plain.finish(data_type)
}

impl Strings {
    fn close_plain(&mut self, data_type: &DataType) -> Option<()> {
        if !self.plain.ends.is_empty() {
            self.done.push(std::mem::take(&mut self.plain).finish(data_type)?);
        }
        Some(())
    }

    fn close_coded(&mut self) -> Option<()> {
        if let Some((dictionary, codes)) = self.coded.take() {
            let is_within = codes.iter().fold(0, |most, &code| code.max(most)) < dictionary.len() as u32;
            let codes = is_within.then(|| UInt32Array::from(codes))?;
            self.done.push(arrow::compute::take(&dictionary, &codes, None).ok()?);
        }
        Some(())
    }

    fn finish(mut self, data_type: &DataType) -> Option<ArrayRef> {
        self.close_plain(data_type)?;
        self.close_coded()?;
        match self.done.len() {
            0 => Some(new_empty_array(data_type)),
            1 => self.done.pop(),
            _ => arrow::compute::concat(&self.done.iter().map(AsRef::as_ref).collect::<Vec<_>>()).ok(),
        }
    }
}

impl Plain {
    fn append(&mut self, mut body: &[u8], wanted: &[Range<usize>]) -> Option<()> {
        let mut next = || {
            let (length, rest) = body.split_first_chunk()?;
            let value;
            (value, body) = rest.split_at_checked(u32::from_le_bytes(*length) as usize)?;
            Some(value)
        };
        let mut at = 0;
        for range in wanted {
            (at..range.start).try_for_each(|_| next().map(drop))?;
            self.ends.reserve(range.len());
            for _ in range.clone() {
                self.bytes.extend_from_slice(next()?);
                self.ends.push(self.bytes.len());
            }
            at = range.end;
        }
        Some(())
    }

    fn finish(self, data_type: &DataType) -> Option<ArrayRef> {
        i32::try_from(self.bytes.len()).ok()?;
        let offsets: Vec<i32> = [0].into_iter().chain(self.ends.into_iter().map(|end| end as i32)).collect();
        let (offsets, bytes) = (OffsetBuffer::new(offsets.into()), Buffer::from(self.bytes));
        match data_type {
            DataType::Binary => Some(Arc::new(BinaryArray::try_new(offsets, bytes, None).ok()?)),
            _ => arrow::compute::cast(&StringArray::try_new(offsets, bytes, None).ok()?, data_type).ok(),
        }
    }
}
