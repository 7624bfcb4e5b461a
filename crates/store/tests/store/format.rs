//! `tests/format-1` is a database that format version 1 wrote. It never changes, and every later build must use it.

use std::path::Path;

use arrow::datatypes::DataType;
use evenkeel_store::*;

use crate::support::*;

const TABLE: ObjectId = 1;
const CLONE: ObjectId = 2;

fn at(rows: &[Row], op: Op, number: u64) -> Frame {
    logged(rows, op, number).with(system::SOURCE_TIME, longs(&vec![number as i64; rows.len()]))
}

/// The work that made the fixture: each class of segment, some in files and some not, with masks, a key index, a
/// Bloom filter, an inherited value, an added column and a clone.
fn build() -> Db {
    let db = Db::new(Config { page_rows: 8, inline_bytes: 500, ..Config::default() });
    let def = TableDef { cluster: vec![GROUP], ..keyed(&[NAME]) };
    db.commit(|transaction| transaction.create(TABLE, definition("t", Some(def))));
    db.write(TABLE, at(&rows(0..30, 0), Op::UPSERT, 10));
    db.write(TABLE, at(&rows(0..9, 1), Op::UPSERT, 20));
    db.write(TABLE, at(&rows(8..12, 0), Op::DELETE, 30));
    db.tidy(TABLE, Effort::Optimize);
    let mut inheriting = at(&[row(1, 2)], Op::UPSERT, 40);
    Staging::leave_out(&mut inheriting, &[(BIG, [true].into_iter().collect())]);
    db.write(TABLE, inheriting);
    let mut added = Column::new(6, "added", DataType::Int64);
    added.set_initial(longs(&[42])).unwrap();
    alter(&db, TABLE, |def| def.columns.push(added));
    let source = db.table(TABLE).at(3);
    db.commit(|transaction| {
        transaction.create(CLONE, definition("clone", Some(source.def().clone())))?;
        transaction.clone_from(CLONE, &source)
    });
    db
}

/// Writes to the table, compacts it, and describes all that can then be read.
fn exercise(db: &Db, id: ObjectId) -> String {
    let late: Vec<Row> = (0..14).map(|id| Row { big: Some("late".into()), ..row(id, 3) }).collect();
    let counts = db.write(id, at(&late, Op::UPSERT, 25));
    db.tidy(id, Effort::Optimize);
    let table = db.table(id);
    assert_eq!(table.problems(), Vec::<String>::new());
    let versions: Vec<_> = (0..=db.version()).map(|version| scan(&table.at(version))).collect();
    let added = sorted(ints(&read(&table, &table.def().columns), 6));
    let changes = sorted(feed(&table, ChangeKind::Detail, 0).into_iter().map(|(change, row)| (row, change as u8)));
    format!("{:#?}", (counts, versions, added, history(&table, Clock::Source), changes))
}

#[test]
fn a_database_of_format_1_behaves_like_a_new_one() {
    let (new, old) = (build(), Db::new(Config::default()));
    copy_folder(&Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/format-1"), old.store.path());
    for id in [TABLE, CLONE] {
        assert_eq!(exercise(&old, id), exercise(&new, id));
    }
}
