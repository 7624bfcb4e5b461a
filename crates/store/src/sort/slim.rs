//! Rows with their integers stored as small offsets, which a run then sorts, holds and spills in a fraction of the room.
//!
//! A column of 64-bit values from 300,000 to 301,999 becomes the base 300,000 and 16 bits a row. One that holds a
//! single value becomes just its base.

use std::sync::Arc;

use arrow::array::{Array, ArrayData, ArrayRef, AsArray, NullArray, PrimitiveArray, make_array};
use arrow::buffer::Buffer;
use arrow::datatypes::{ArrowNativeType, ArrowPrimitiveType, DataType, UInt8Type, UInt16Type, UInt32Type};

use super::order::{Integers, integers};
use crate::{ColumnId, Frame, Result};

#[derive(Clone)]
pub(super) struct Slim {
    /// Offsets sort as their values do.
    pub frame: Frame,
    pub bases: Arc<[Base]>,
}

pub(super) struct Base {
    column: ColumnId,
    value: i64,
    data_type: DataType,
}

impl Slim {
    /// The concatenation of `frames`, left as it is.
    pub fn plain(frames: &[Frame]) -> Result<Self> {
        Ok(Self { frame: Frame::concat(frames)?, bases: Arc::new([]) })
    }

    /// The concatenation of `frames`, with offsets wherever they are smaller.
    pub fn new(frames: &[Frame]) -> Result<Self> {
        let (mut bases, mut narrowed) = (Vec::new(), Vec::new());
        for (column, first) in frames.first().into_iter().flat_map(Frame::iter) {
            let alike = |frame: &Frame| integers(frame.get(column).filter(|own| own.data_type() == first.data_type())?);
            let pieces: Option<Vec<Integers>> = frames.iter().map(alike).collect();
            if let Some((value, offsets)) = pieces.and_then(|pieces| narrow(&pieces)) {
                bases.push(Base { column, value, data_type: first.data_type().clone() });
                narrowed.push((column, offsets));
            }
        }
        let ids: Vec<ColumnId> = bases.iter().map(|base| base.column).collect();
        let others = Frame::concat(&frames.iter().map(|frame| frame.clone().without(&ids)).collect::<Vec<_>>())?;
        let frame = narrowed.into_iter().fold(others, |frame, (column, offsets)| frame.with(column, offsets));
        Ok(Self { frame, bases: bases.into() })
    }

    pub fn with_frame(&self, frame: Frame) -> Self {
        Self { frame, bases: self.bases.clone() }
    }

    fn base(&self, column: ColumnId) -> Option<(&Base, &ArrayRef)> {
        self.bases.iter().find(|base| base.column == column).zip(self.frame.get(column))
    }

    /// The concatenation of `pieces`, with their values back.
    pub fn widen(pieces: &[Self]) -> Result<Frame> {
        let mut joined: Vec<(ColumnId, ArrayRef)> = Vec::new();
        for first in pieces.first().into_iter().flat_map(|piece| piece.bases.iter()) {
            let alike = |piece| Self::base(piece, first.column).filter(|(base, _)| base.data_type == first.data_type);
            if let Some(parts) = pieces.iter().map(alike).collect::<Option<Vec<_>>>() {
                joined.push((first.column, restore(&parts, &first.data_type)?));
            }
        }
        let ids: Vec<ColumnId> = joined.iter().map(|(column, _)| *column).collect();
        let rest = |piece: &Self| {
            let mut own = piece
                .bases
                .iter()
                .filter(|base| !ids.contains(&base.column))
                .filter_map(|base| piece.base(base.column));
            own.try_fold(piece.frame.clone().without(&ids), |frame, part| {
                Ok(frame.with(part.0.column, restore(&[part], &part.0.data_type)?))
            })
        };
        let others = Frame::concat(&pieces.iter().map(rest).collect::<Result<Vec<_>>>()?)?;
        Ok(joined.into_iter().fold(others, |frame, (column, values)| frame.with(column, values)))
    }
}

fn narrow(pieces: &[Integers]) -> Option<(i64, ArrayRef)> {
    fn offsets<T: ArrowPrimitiveType>(pieces: &[Integers], low: i64) -> ArrayRef {
        let mut offsets = Vec::with_capacity(pieces.iter().map(Integers::len).sum());
        let offset = |value: i64| T::Native::usize_as(value.wrapping_sub(low) as usize);
        for piece in pieces {
            match piece {
                Integers::Long(values) => offsets.extend(values.iter().map(|&value| offset(value))),
                Integers::Int(values) => offsets.extend(values.iter().map(|&value| offset(value.into()))),
            }
        }
        Arc::new(PrimitiveArray::<T>::new(offsets.into(), None))
    }
    let (low, high) = pieces.iter().filter_map(Integers::bounds).reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)))?;
    let narrowed = match high.abs_diff(low) {
        0 => Arc::new(NullArray::new(pieces.iter().map(Integers::len).sum())),
        1..=0xFF => offsets::<UInt8Type>(pieces, low),
        0x100..=0xFFFF => offsets::<UInt16Type>(pieces, low),
        0x1_0000..=0xFFFF_FFFF => offsets::<UInt32Type>(pieces, low),
        _ => return None,
    };
    Some((low, narrowed))
}

fn restore(parts: &[(&Base, &ArrayRef)], data_type: &DataType) -> Result<ArrayRef> {
    fn values<T: ArrowNativeType>(parts: &[(&Base, &ArrayRef)], rows: usize, from: impl Fn(i64) -> T) -> Buffer {
        let mut values = Vec::with_capacity(rows);
        for (base, offsets) in parts {
            let value = |offset: u32| from(base.value.wrapping_add(offset.into()));
            match offsets.data_type() {
                DataType::UInt8 => {
                    values.extend(offsets.as_primitive::<UInt8Type>().values().iter().map(|&by| value(by.into())))
                }
                DataType::UInt16 => {
                    values.extend(offsets.as_primitive::<UInt16Type>().values().iter().map(|&by| value(by.into())))
                }
                DataType::UInt32 => {
                    values.extend(offsets.as_primitive::<UInt32Type>().values().iter().map(|&by| value(by)))
                }
                _ => values.resize(values.len() + offsets.len(), value(0)),
            }
        }
        Buffer::from_vec(values)
    }
    let rows = parts.iter().map(|(_, offsets)| offsets.len()).sum();
    let buffer = match data_type.primitive_width() {
        Some(4) => values(parts, rows, |value| value as i32),
        _ => values(parts, rows, |value| value),
    };
    Ok(make_array(ArrayData::builder(data_type.clone()).len(rows).add_buffer(buffer).build()?))
}
