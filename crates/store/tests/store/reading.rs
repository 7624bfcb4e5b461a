//! What reads give besides rows: times, counts and samples.

use arrow::array::AsArray;
use arrow::datatypes::{DataType, Int64Type};
use evenkeel_store::*;

use crate::support::*;

#[test]
fn a_change_carries_its_own_version_and_commit_time() {
    let db = Db::new(tiny());
    let id = db.create("t", keyed(&[ID]));
    db.write(id, frame(&rows(0..2, 0)));
    db.write(id, frame(&[row(0, 1)]));
    db.commit(|transaction| transaction.truncate(id));
    let log = db.store.log(id, 1, db.version()).unwrap();
    assert_eq!(log.iter().map(|entry| (entry.added, entry.removed)).collect::<Vec<_>>(), [(2, 0), (1, 1), (0, 2)]);
    let expected: Vec<_> = log.iter().flat_map(|entry| [(Some(entry.version), Some(entry.committed_at)); 2]).collect();
    for _ in 0..2 {
        let table = db.table(id);
        let changes = Task::run(table.changes(0, &system::columns(&[system::COMMITTED_AT]), false));
        let changes = collect(table.feed(ChangeKind::Detail, changes).unwrap());
        let stamps = ints(&changes, system::VERSION).into_iter().zip(ints(&changes, system::COMMITTED_AT));
        assert_eq!(stamps.collect::<Vec<_>>(), expected);
        assert_eq!(history(&table, Clock::Commit)[0], (row(0, 0), log[0].committed_at, Some(log[1].committed_at)));
        db.tidy(id, Effort::Optimize);
    }
}

#[test]
fn a_scan_reads_only_the_zones_that_are_asked_for() {
    let db = Db::new(Config { chunk_rows: 1000, ..tiny() });
    let id = db.create("t", TableDef { cluster: vec![N], ..keyed(&[ID]) });
    db.write(id, frame(&(0..400).map(|id| row(id, id % 100)).collect::<Vec<_>>()));
    let counter = Default::default();
    let table = db.table(id).metered(&counter);
    let from_98 = |zones: &ZoneStats| {
        let highs = zones.max(table.def().column(N).unwrap())?;
        Some(highs.as_primitive::<Int64Type>().iter().map(|high| high >= Some(98)).collect())
    };
    let found = collect(Task::run(table.scan(&table.def().columns, Some(&from_98)).unwrap()));
    assert_eq!(ints(&found, N), [[Some(98); 4], [Some(99); 4]].concat());
    assert_eq!(counter.load(std::sync::atomic::Ordering::Relaxed), 8);
    assert_eq!(table.sample(50, &table.def().columns).unwrap().len(), 44);
}

#[test]
fn initial_rows_pass_through_a_feed_that_spills() {
    let db = Db::new(Config { memory_limit: 12_000, ..tiny() });
    let id = db.create("t", keyed(&[NAME]));
    let given: Vec<Row> = (0..200).map(|id| Row { big: Some(format!("{id:040}")), ..row(id, 0) }).collect();
    db.write(id, frame(&given));
    let (table, mut columns) = (db.table(id), keyed(&[]).columns);
    columns.iter_mut().filter(|c| c.data_type == DataType::Utf8).for_each(|c| c.data_type = DataType::Utf8View);
    let changes = table.feed(ChangeKind::MinDelta, Task::run(table.rows_as_changes(&columns).unwrap())).unwrap();
    assert_eq!(labelled(&collect(changes)), given.into_iter().map(|row| (Change::Append, row)).collect::<Vec<_>>());
}
