//! Column types, and columns that come, go and widen.

use std::sync::Arc;

use arrow::array::*;
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Field, IntervalMonthDayNano, TimeUnit, i256};
use evenkeel_store::*;

use crate::support::*;

/// Ten values of each type, extremes and NULLs among them.
fn every_type() -> Vec<ArrayRef> {
    let numbers = [Some(0), Some(1), None, Some(99), Some(1), Some(7), None, Some(3), Some(2), Some(5)];
    let small: ArrayRef = Arc::new(Int32Array::from(numbers.to_vec()));
    let wide = || numbers.iter().map(|n| n.map(|n| [i64::MIN, i64::MAX, i64::from(n)][n as usize % 3]));
    let long: ArrayRef = Arc::new(wide().collect::<Int64Array>());
    use DataType::*;
    let from_small = [Boolean, Int8, Int16, Int32, UInt8, UInt16, Float32, Utf8, Date32];
    let decimals = [Decimal128(1, 0), Decimal128(9, 2), Decimal128(18, 2), Decimal128(38, 9), Decimal256(10, 2)];
    let from_long = [Int64, Float64, Timestamp(TimeUnit::Microsecond, None), Decimal256(76, 40)];
    let mut arrays: Vec<ArrayRef> = from_small.iter().chain(&decimals).map(|to| cast(&small, to).unwrap()).collect();
    arrays.extend(from_long.iter().map(|to| cast(&long, to).unwrap()));
    let interval = |n: i64| IntervalMonthDayNano::new(n as i32, -3, n);
    let intervals: ArrayRef = Arc::new(wide().map(|n| n.map(interval)).collect::<IntervalMonthDayNanoArray>());
    arrays.extend::<[ArrayRef; 10]>([
        Arc::new(wide().map(|n| n.map(|n| n as u64)).collect::<UInt64Array>()),
        Arc::new(wide().map(|n| n.map(|n| n as u32)).collect::<UInt32Array>()),
        Arc::new(wide().map(|n| n.map(|n| if n < 0 { i32::MIN } else { i32::MAX })).collect::<Date32Array>()),
        Arc::new(wide().map(|n| n.map(|n| n.clamp(0, 86_400_000_000))).collect::<Time64MicrosecondArray>()),
        Arc::new(wide().collect::<TimestampMicrosecondArray>().with_timezone("+00:00")),
        Arc::new(wide().map(|n| n.map(i64::to_be_bytes)).collect::<BinaryArray>()),
        Arc::new(wide().map(|n| n.map(|n| if n < 0 { f64::NAN } else { -0.0 })).collect::<Float64Array>()),
        Arc::new(wide().map(|n| n.map(i256::from)).collect::<Decimal256Array>()),
        new_null_array(&Utf8, 10),
        intervals,
    ]);
    let nulls = || Some(NullBuffer::from_iter((0..10).map(|row| row != 4)));
    let fields: Vec<_> =
        arrays.iter().zip(0..).map(|(a, n)| Field::new(format!("f{n}"), a.data_type().clone(), true)).collect();
    arrays.push(Arc::new(StructArray::new(fields.into(), arrays.clone(), nulls())));
    let list = |items: &ArrayRef| {
        let item = Arc::new(Field::new_list_field(items.data_type().clone(), true));
        let offsets = OffsetBuffer::from_lengths([3, 0, 1, 1, 0, 2, 0, 0, 2, 1]);
        Arc::new(ListArray::new(item, offsets, items.clone(), nulls())) as ArrayRef
    };
    let lists: Vec<ArrayRef> = arrays.iter().map(list).collect();
    [arrays, vec![list(&lists[7])], lists].concat()
}

fn table_of(arrays: &[ArrayRef]) -> (TableDef, Frame) {
    let columns =
        arrays.iter().zip(1..).map(|(array, id)| Column::new(id, format!("c{id}"), array.data_type().clone()));
    let frame = arrays.iter().zip(1..).fold(Frame::new(10), |frame, (array, id)| frame.with(id, array.clone()));
    (TableDef { columns: columns.collect(), keyed: true, key: vec![1], ..TableDef::default() }, frame)
}

#[test]
fn every_type_comes_back_as_it_went_in() {
    let arrays = [vec![longs(&[0, 1, 2, 3, 4, 5, 6, 7, 8, 9])], every_type()].concat();
    let (def, given) = table_of(&arrays);
    for config in [Config::default(), tiny()] {
        let db = Db::new(config);
        let id = db.create("t", def.clone());
        db.write(id, given.slice(0, 3));
        db.write(id, given.slice(3, 7));
        assert_eq!(db.write(id, given.clone()).unchanged, 10);
        db.tidy(id, Effort::Optimize);
        let table = db.reopen().begin().unwrap().table(id).unwrap();
        let mut as_views = def.columns.clone();
        as_views.iter_mut().filter(|c| c.data_type == DataType::Utf8).for_each(|c| c.data_type = DataType::Utf8View);
        for columns in [&def.columns, &as_views] {
            let all = read(&table, columns);
            let some = table.lookup(&KeySet::new(&def, &only(&given.slice(5, 2), &[1])).unwrap(), columns).unwrap();
            for column in columns {
                let expected = given.values(column).unwrap();
                assert_eq!(all.column(column.id).unwrap(), &expected);
                assert_eq!(some.column(column.id).unwrap(), &expected.slice(5, 2));
            }
        }
    }
}

#[test]
fn every_type_can_be_sorted_by_and_looked_up() {
    let db = Db::new(tiny());
    for (number, array) in every_type().into_iter().enumerate() {
        let (def, given) = table_of(std::slice::from_ref(&array));
        let id = db.create(&format!("t{number}"), TableDef { keyed: false, ..def });
        db.write(id, given.clone());
        db.commit(|transaction| transaction.retract(id, given.clone()));
        let table = db.table(id);
        assert_eq!((table.object().row_count(), table.problems()), (0, vec![]), "{}", array.data_type());
    }
}

#[test]
fn columns_are_added_dropped_and_widened_without_a_rewrite() {
    for config in [Config::default(), tiny()] {
        let db = Db::new(config);
        let mut narrow = keyed(&[ID]);
        narrow.columns[0].data_type = DataType::Int32;
        let id = db.create("t", narrow);
        let old: Vec<Row> = (0..9).map(|id| Row { big: Some("old".into()), ..row(id, 0) }).collect();
        db.write(id, frame(&old));
        let (before, mut added) = (db.version(), Column::new(6, "big", DataType::Int64));
        added.set_initial(longs(&[42])).unwrap();
        alter(&db, id, |def| {
            def.columns[0].data_type = DataType::Int64;
            def.retired.push((def.columns.remove(4), before + 1));
            def.columns.push(added);
        });
        let new = frame(&[row(0, 0), row(1, 0), row(1 << 40, 0)]).with(6, longs(&[42, 7, 8]));
        assert_eq!(db.write(id, new), Counts { inserted: 1, updated: 1, unchanged: 1, ..Counts::default() });
        for _ in 0..2 {
            let table = db.reopen().begin().unwrap().table(id).unwrap();
            let values = sorted(ints(&read(&table, &table.def().columns), 6).into_iter().flatten());
            assert_eq!(values, [vec![7, 8], vec![42; 8]].concat());
            assert_eq!(lookup(&table, &only(&frame(&[row(1 << 40, 0)]), &[ID])), [row(1 << 40, 0)]);
            let past = table.as_it_was(before).unwrap();
            assert_eq!(scan(&past), old);
            assert_eq!(lookup(&past, &only(&frame(&old), &[ID])), old);
            db.tidy(id, Effort::Optimize);
        }
    }
}

#[test]
fn a_key_cannot_change_to_a_type_that_sorts_differently() {
    let db = Db::new(tiny());
    let id = db.create("t", keyed(&[ID]));
    db.write(id, frame(&rows(0..20, 0)));
    let to_text = |place: usize| {
        let change = |new: &mut Definition| new.table.as_mut().unwrap().columns[place].data_type = DataType::Utf8;
        db.store.begin().unwrap().define(id, change)
    };
    assert!(to_text(0).unwrap_err().to_string().contains("sorted by id"));
    assert!(to_text(3).is_ok());
}
