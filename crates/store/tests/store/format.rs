//! `tests/format-N` is a database that format version N wrote. It never changes, and every later build must use it.

use std::path::Path;

use arrow::datatypes::DataType;
use evenkeel_store::*;

use crate::support::*;

const TABLE: ObjectId = 1;
const CLONE: ObjectId = 2;

fn at(rows: &[Row], op: Op, number: u64) -> Frame {
    logged(rows, op, number).with(system::SOURCE_TIME, longs(&vec![number as i64; rows.len()]))
}

/// The work that made the fixtures: each class of segment, some in files and some not, with masks, a key index, a
/// Bloom filter, an inherited value, an added column and a clone.
fn build(config: Config) -> Db {
    let db = Db::new(Config { page_rows: 8, inline_bytes: 500, ..config });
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

/// Files of each class in manifests, with masks there and in the catalog.
fn build_with_manifests() -> Db {
    let mut db = build(Config { file_rows: 8, manifest_files: 3, ..Config::default() });
    db.config.inline_bytes = 0;
    db.config.file_rows = 4;
    db.store = db.reopen();
    db.write(TABLE, at(&rows(40..56, 0), Op::UPSERT, 50));
    db.write(TABLE, at(&[20, 21, 22, 23, 24, 25, 41, 60].map(|id| row(id, 0)), Op::DELETE, 60));
    db.tidy(TABLE, Effort::Routine);
    db.tidy(CLONE, Effort::Routine);
    db.write(TABLE, at(&[row(50, 1)], Op::UPSERT, 70));
    db
}

fn behaves_like(fixture: &str, new: &Db) {
    let old = Db::new(Config::default());
    copy_folder(&Path::new(env!("CARGO_MANIFEST_DIR")).join("tests").join(fixture), old.store.path());
    for id in [TABLE, CLONE] {
        assert_eq!(exercise(&old, id), exercise(new, id));
    }
}

#[test]
fn a_database_of_format_1_behaves_like_a_new_one() {
    behaves_like("format-1", &build(Config::default()));
}

#[test]
fn a_database_of_format_3_behaves_like_a_new_one() {
    behaves_like("format-3", &build_with_manifests());
}
