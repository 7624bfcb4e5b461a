//! The store's own decoder reads back what the `parquet` crate wrote: any width, any NULLs, any rows.

use std::sync::Arc;

use arrow::array::*;
use arrow::compute::{cast, take};
use arrow::datatypes::DataType;
use evenkeel_store::*;
use fastrand::Rng;

use crate::support::*;

const ROWS: usize = 3000;

fn columns(rng: &mut Rng) -> Vec<ArrayRef> {
    let mut arrays = vec![longs(&(0..ROWS as i64).collect::<Vec<_>>())];
    for shift in 0..64 {
        let nulls = [0, 0, 1, 50, 99][rng.usize(..5)];
        let numbers: Int64Array = (0..ROWS).map(|_| (rng.u8(..100) >= nulls).then(|| rng.i64(..) >> shift)).collect();
        let to = match shift {
            32 | 40 => DataType::Int32,
            5 => DataType::Decimal128(18, 0),
            35 => DataType::Decimal128(9, 0),
            49 => DataType::Int16,
            20 => DataType::Float64,
            21 => DataType::Float32,
            10 | 56 | 61 | 63 => DataType::Utf8,
            _ => DataType::Int64,
        };
        arrays.push(cast(&numbers, &to).unwrap());
    }
    // The sample that picks the encoding sees every third row, so this dictionary overflows into plain pages.
    let text = |row: usize| if row.is_multiple_of(3) { "größe".to_owned() } else { format!("{row:0300}") };
    arrays.push(Arc::new(StringArray::from_iter_values((0..ROWS).map(text))));
    arrays.push(Arc::new(StringArray::from_iter_values((0..ROWS).map(|row| ["a", ""][row / 700 % 2]))));
    arrays
}

#[test]
fn any_rows_of_any_column_come_back() {
    for (seed, page_rows) in [7, 33, 300, 2048].into_iter().enumerate() {
        let mut rng = Rng::with_seed(seed as u64);
        let arrays = columns(&mut rng);
        let column = |(array, id): (&ArrayRef, u32)| Column::new(id, format!("c{id}"), array.data_type().clone());
        let mut columns: Vec<Column> = arrays.iter().zip(1..).map(column).collect();
        let given = arrays.iter().zip(1..).fold(Frame::new(ROWS), |frame, (array, id)| frame.with(id, array.clone()));
        let db = Db::new(Config { page_rows, ..Config::default() });
        let id =
            db.create("t", TableDef { columns: columns.clone(), keyed: true, key: vec![1], ..TableDef::default() });
        db.write(id, given.clone());
        let table = db.table(id);
        for one_in in [1, 2, 30, 500, 1, 40] {
            let rows: UInt32Array = (0..ROWS as u32).filter(|_| rng.usize(..one_in) == 0).collect();
            let keys = Frame::new(rows.len()).with(1, cast(&rows, &DataType::Int64).unwrap());
            let found = table.lookup(&KeySet::new(table.def(), &keys).unwrap(), &columns).unwrap();
            for column in &columns {
                let expected = take(&given.values(column).unwrap(), &rows, None).unwrap();
                assert_eq!(found.column(column.id).unwrap(), &expected, "seed {seed}, {}", column.name);
            }
            let text = columns.iter_mut().filter(|column| one_in == 500 && column.data_type == DataType::Utf8);
            text.for_each(|column| column.data_type = DataType::Utf8View);
        }
    }
}
