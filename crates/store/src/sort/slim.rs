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
    /// No row's value is higher.
    highest: i64,
    data_type: DataType,
}

/// One column of a piece: its base and its offsets.
type Part<'a> = (&'a Base, &'a ArrayRef);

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
            let Some(pieces) = pieces else { continue };
            let Some((value, highest)) = pieces.iter().filter_map(Integers::bounds).reduce(widest) else { continue };
            let base = Base { column, value, highest, data_type: first.data_type().clone() };
            if let Some(offsets) = narrow(pieces.as_slice(), &base) {
                bases.push(base);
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

    fn base(&self, column: ColumnId) -> Option<Part<'_>> {
        self.bases.iter().find(|base| base.column == column).zip(self.frame.get(column))
    }

    /// The concatenation of `pieces`. A column that all have as offsets stays so, from the lowest of their bases.
    pub fn concat(pieces: &[Self]) -> Result<Self> {
        let mut bases = Vec::new();
        let mut narrowed = Vec::new();
        for first in pieces.first().into_iter().flat_map(|piece| piece.bases.iter()) {
            let Some(parts) = Self::parts_like(pieces, first) else { continue };
            let bounds = parts.iter().map(|(base, _)| (base.value, base.highest));
            let (value, highest) = bounds.fold((first.value, first.highest), widest);
            let base = Base { column: first.column, value, highest, data_type: first.data_type.clone() };
            if let Some(offsets) = narrow(parts.as_slice(), &base) {
                narrowed.push((base.column, offsets));
                bases.push(base);
            }
        }
        let ids: Vec<ColumnId> = bases.iter().map(|base| base.column).collect();
        let others: Vec<Self> =
            pieces.iter().map(|piece| piece.with_frame(piece.frame.clone().without(&ids))).collect();
        let frame = narrowed.into_iter().fold(Self::widen(&others)?, |frame, (id, offsets)| frame.with(id, offsets));
        Ok(Self { frame, bases: bases.into() })
    }

    /// Each piece's offsets for the column of `first`, if all have them for one type.
    fn parts_like<'a>(pieces: &'a [Self], first: &Base) -> Option<Vec<Part<'a>>> {
        let alike = |piece| Self::base(piece, first.column).filter(|(base, _)| base.data_type == first.data_type);
        pieces.iter().map(alike).collect()
    }

    /// The concatenation of `pieces`, with their values back.
    pub fn widen(pieces: &[Self]) -> Result<Frame> {
        let mut joined: Vec<(ColumnId, ArrayRef)> = Vec::new();
        for first in pieces.first().into_iter().flat_map(|piece| piece.bases.iter()) {
            if let Some(parts) = Self::parts_like(pieces, first) {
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

fn widest(a: (i64, i64), b: (i64, i64)) -> (i64, i64) {
    (a.0.min(b.0), a.1.max(b.1))
}

/// The pieces of a column, as they were given or as offsets.
trait Pieces {
    fn rows(&self) -> usize;

    fn convert<T: Copy>(&self, to: impl Fn(i64) -> T) -> Vec<T>;
}

impl Pieces for [Integers] {
    fn rows(&self) -> usize {
        self.iter().map(Integers::len).sum()
    }

    fn convert<T: Copy>(&self, to: impl Fn(i64) -> T) -> Vec<T> {
        let mut converted = Vec::with_capacity(self.rows());
        for piece in self {
            match piece {
                Integers::Long(values) => converted.extend(values.iter().map(|&value| to(value))),
                Integers::Int(values) => converted.extend(values.iter().map(|&value| to(value.into()))),
            }
        }
        converted
    }
}

impl Pieces for [Part<'_>] {
    fn rows(&self) -> usize {
        self.iter().map(|(_, offsets)| offsets.len()).sum()
    }

    fn convert<T: Copy>(&self, to: impl Fn(i64) -> T) -> Vec<T> {
        let mut converted = Vec::with_capacity(self.rows());
        for (base, offsets) in self {
            let low = base.value;
            let value = |offset: u32| to(low.wrapping_add(offset.into()));
            match offsets.data_type() {
                DataType::UInt8 => {
                    converted.extend(offsets.as_primitive::<UInt8Type>().values().iter().map(|&by| value(by.into())))
                }
                DataType::UInt16 => {
                    converted.extend(offsets.as_primitive::<UInt16Type>().values().iter().map(|&by| value(by.into())))
                }
                DataType::UInt32 => {
                    converted.extend(offsets.as_primitive::<UInt32Type>().values().iter().map(|&by| value(by)))
                }
                _ => converted.resize(converted.len() + offsets.len(), value(0)),
            }
        }
        converted
    }
}

/// `None` if the offsets from `base` would need more than 32 bits.
fn narrow(pieces: &(impl Pieces + ?Sized), base: &Base) -> Option<ArrayRef> {
    fn offsets<T: ArrowPrimitiveType>(pieces: &(impl Pieces + ?Sized), low: i64) -> ArrayRef {
        let offsets = pieces.convert(|value| T::Native::usize_as(value.wrapping_sub(low) as usize));
        Arc::new(PrimitiveArray::<T>::new(offsets.into(), None))
    }
    Some(match base.highest.abs_diff(base.value) {
        0 => Arc::new(NullArray::new(pieces.rows())),
        1..=0xFF => offsets::<UInt8Type>(pieces, base.value),
        0x100..=0xFFFF => offsets::<UInt16Type>(pieces, base.value),
        0x1_0000..=0xFFFF_FFFF => offsets::<UInt32Type>(pieces, base.value),
        _ => return None,
    })
}

fn restore(parts: &[Part], data_type: &DataType) -> Result<ArrayRef> {
    let buffer = match data_type.primitive_width() {
        Some(4) => Buffer::from_vec(parts.convert(|value| value as i32)),
        _ => Buffer::from_vec(parts.convert(|value| value)),
    };
    Ok(make_array(ArrayData::builder(data_type.clone()).len(parts.rows()).add_buffer(buffer).build()?))
}
