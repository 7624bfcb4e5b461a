//! Large tables, whose files are in manifests. Work is counted in the manifests that it has to read.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use arrow::array::AsArray;
use arrow::datatypes::{DataType, Int64Type};
use evenkeel_store::*;

use crate::support::*;

const FILE_ROWS: i64 = 4;
const MANIFEST_FILES: i64 = 32;
const MANIFEST_ROWS: i64 = FILE_ROWS * MANIFEST_FILES;

fn config() -> Config {
    Config {
        file_rows: FILE_ROWS as usize,
        manifest_files: MANIFEST_FILES as usize,
        inline_bytes: 0,
        ..Config::default()
    }
}

/// Ids count up from 0, and fill so many manifests.
fn large(def: TableDef, manifests: i64) -> (Db, ObjectId) {
    let db = Db::new(config());
    let id = db.create("t", def);
    db.write(id, frame(&rows(0..manifests * MANIFEST_ROWS, 0)));
    db.tidy(id, Effort::Routine);
    (db, id)
}

/// How many manifests `work` reads in a process that has just opened the database.
fn manifests_read(db: &mut Db, work: impl FnOnce(&Db)) -> u64 {
    db.store = db.reopen();
    work(db);
    db.store.manifests_read()
}

fn manifest_files(store: &Store) -> usize {
    data_files(store).iter().filter(|path| path.extension().is_some_and(|it| it == "manifest")).count()
}

/// Rules out the zones whose bounds in `column` exclude `value`.
fn only_with(column: &Column, value: i64) -> impl Fn(&ZoneStats) -> Option<Vec<bool>> {
    move |zones| {
        let (lows, highs) = (zones.min(column)?, zones.max(column)?);
        let bounds = lows.as_primitive::<Int64Type>().iter().zip(highs.as_primitive::<Int64Type>());
        Some(bounds.map(|(low, high)| low <= Some(value) && high.is_none_or(|high| value <= high)).collect())
    }
}

#[test]
fn small_work_reads_one_manifest_or_none() {
    let (mut db, id) = large(keyed(&[ID]), 6);
    let loaded = db.version();
    assert_eq!(manifest_files(&db.store), 6 + 1);
    let totals = |db: &Db| assert_eq!((db.table(id).object().row_count(), db.table(id).size().files), (768, 192));
    assert_eq!(manifests_read(&mut db, totals), 0);
    let find = |db: &Db| assert_eq!(lookup(&db.table(id), &only(&frame(&[row(300, 0)]), &[ID])), [row(300, 0)]);
    assert_eq!(manifests_read(&mut db, find), 1);
    let scan_a_range = |db: &Db| {
        let table = db.table(id);
        let tasks = table.scan(&table.def().columns, Some(&only_with(&table.def().columns[0], 501))).unwrap();
        assert_eq!(rows_of(&collect(Task::run(tasks))), rows(500..504, 0));
    };
    assert_eq!(manifests_read(&mut db, scan_a_range), 1);

    for (changed, expected) in [(row(9000, 1), 0), (row(300, 1), 1)] {
        let commit = |db: &Db| {
            db.write(id, frame(&[changed]));
            db.tidy(id, Effort::Routine);
        };
        assert_eq!(manifests_read(&mut db, commit), expected);
    }
    let follow = |db: &Db| assert_eq!(feed(&db.table(id), ChangeKind::Detail, loaded).len(), 3);
    assert_eq!(manifests_read(&mut db, follow), 1);
    assert_eq!(db.table(id).object().row_count(), 769);
}

#[test]
fn vacuum_and_backup_read_only_the_manifests_that_have_changed() {
    let (mut db, id) = large(TableDef { retention: Some(0), ..keyed(&[ID]) }, 1);
    for start in (1..6).map(|manifest| manifest * MANIFEST_ROWS) {
        // Each process names its files apart from those of the others.
        db.store = db.reopen();
        db.write(id, frame(&rows(start..start + MANIFEST_ROWS, 0)));
        db.tidy(id, Effort::Routine);
    }
    let backup = db.scratch.path().join("backup");
    db.store.backup(&backup).unwrap();
    assert_eq!(manifests_read(&mut db, |db| db.tidy(id, Effort::Vacuum)), 0);
    assert_eq!(manifests_read(&mut db, |db| assert_eq!(db.store.backup(&backup).unwrap().files_copied, 0)), 0);

    db.write(id, frame(&[row(300, 1)]));
    // The one that loses a file, and the one that takes its place.
    assert_eq!(manifests_read(&mut db, |db| db.tidy(id, Effort::Vacuum)), 2);
    assert_eq!(manifests_read(&mut db, |db| _ = db.store.backup(&backup).unwrap()), 1);
    let copy = Store::open(&backup, config()).unwrap();
    let copied = copy.begin().unwrap().table(id).unwrap();
    assert_eq!((scan(&copied), copied.problems()), (db.rows(id), vec![]));
    assert_eq!(data_files(&copy).len(), copied.size().files + 6 + 1);
    assert_eq!(data_files(&copy).len(), data_files(&db.store).len());
}

#[test]
fn a_stray_file_goes_and_one_that_a_backup_has_lost_comes_back() {
    let (mut db, id) = large(keyed(&[ID]), 2);
    let backup = db.scratch.path().join("backup");
    db.store.backup(&backup).unwrap();
    let files = data_files(&db.store);
    std::fs::remove_file(backup.join("data").join(files[9].file_name().unwrap())).unwrap();
    assert_eq!(db.store.backup(&backup).unwrap().files_copied, 1);

    // Its name lies among those of a manifest.
    let stray = files[9].to_str().unwrap().replace(".parquet", "0.parquet");
    evenkeel_io::files::create(stray.as_ref(), "stray".into()).unwrap();
    db.store = db.reopen();
    db.tidy(id, Effort::Vacuum);
    assert_eq!(data_files(&db.store), files);
}

#[test]
fn a_clone_keeps_the_listed_files_of_a_dropped_source() {
    let (db, source) = large(keyed(&[ID]), 2);
    let (clone, table) = (Transaction::new_id(), db.table(source));
    db.commit(|transaction| {
        transaction.create(clone, definition("clone", Some(table.def().clone())))?;
        transaction.clone_from(clone, &table)
    });
    db.tidy(clone, Effort::Routine);
    assert!(db.table(clone).shares_rows_with(&table).unwrap());
    drop(table);
    db.commit(|transaction| transaction.drop_object(source));
    db.store.sweep(Effort::Vacuum).unwrap();
    assert_eq!((db.rows(clone), manifest_files(&db.store)), (rows(0..2 * MANIFEST_ROWS, 0), 2 + 1));
    db.commit(|transaction| transaction.drop_object(clone));
    db.store.sweep(Effort::Routine).unwrap();
    assert_eq!(data_files(&db.store).len(), 0);
}

#[test]
fn a_reader_can_still_open_manifests_that_have_been_replaced() {
    let (db, id) = large(TableDef { retention: Some(0), ..keyed(&[ID]) }, 2);
    let reader = db.reopen().begin().unwrap();
    db.write(id, frame(&rows(0..2 * MANIFEST_ROWS, 1)));
    db.tidy(id, Effort::Vacuum);
    assert_eq!(scan(&reader.table(id).unwrap()), rows(0..2 * MANIFEST_ROWS, 0));
}

#[test]
fn masks_that_land_while_manifests_are_written_follow_their_files() {
    let (db, id) = large(TableDef { tombstone_retention: Some(1 << 50), ..keyed(&[ID]) }, 2);
    // The first manifest is to lose a file, and new files are to be listed.
    db.write(id, frame(&rows(0..3, 1)));
    db.write(id, frame(&rows(1000..1020, 1)));
    let landing = [3, 50, 200, 1010].map(|id| row(id, 2));

    // A compaction asks the time once it has its snapshot, which is when this clock writes.
    let (writer, has_written, changes) = (db.store.clone(), AtomicBool::new(false), frame(&landing));
    let clock = move || {
        if !has_written.swap(true, Ordering::Relaxed) {
            let mut transaction = writer.begin().unwrap();
            apply(&mut transaction, id, changes.clone()).unwrap();
            assert_ne!(transaction.commit("write").unwrap(), Commit::Conflict);
        }
        writer.now()
    };
    let compactor = Store::open(db.store.path(), Config { clock: Arc::new(clock), ..config() }).unwrap();
    let mut expected = db.rows(id);
    assert!(compactor.maintain(id, Effort::Routine).unwrap());
    for row in expected.iter_mut().filter(|row| landing.iter().any(|it| it.id == row.id)) {
        row.n = Some(2);
    }
    let table = db.table(id);
    assert_eq!((scan(&table), table.problems()), (expected.clone(), vec![]));
    assert_eq!(table.object().row_count(), expected.len() as u64);
}

#[test]
fn bounds_hold_across_added_and_widened_columns() {
    const ADDED: ColumnId = 6;
    let db = Db::new(Config { chunk_rows: 8, ..config() });
    let id = db.create("t", bag(&[]));
    db.write(id, frame(&rows(0..3, 0)));
    let mut added = Column::new(ADDED, "added", DataType::Int64);
    added.set_initial(longs(&[42])).unwrap();
    alter(&db, id, |def| def.columns.push(added.clone()));
    db.write(id, frame(&rows(3..6, 0)).with(ADDED, longs(&[7, 7, 7])));
    alter(&db, id, |def| def.columns[2].data_type = DataType::Int64);
    db.write(id, frame(&rows(6..9, 0)).with(ADDED, longs(&[8, 8, 8])).with(GROUP, longs(&[1 << 40; 3])));
    db.tidy(id, Effort::Routine);
    assert_eq!(manifest_files(&db.store), 2 + 1);

    let table = db.table(id);
    let group = &table.def().columns[2];
    for (column, value, ids) in [(&added, 42, 0..3), (&added, 8, 6..9), (group, 1 << 40, 6..9)] {
        let tasks = table.scan(&table.def().columns, Some(&only_with(column, value))).unwrap();
        let found = collect(Task::run(tasks));
        let values = ints(&found, column.id);
        assert_eq!(rows_of(&found.filter_by(|row| values[row] == Some(value)).unwrap()), rows(ids.clone(), 0));
        assert_eq!(lookup(&table, &Frame::new(1).with(column.id, longs(&[value]))), rows(ids, 0));
    }
}

#[test]
fn a_table_with_a_damaged_manifest_gives_errors_and_can_be_dropped() {
    let (mut db, id) = large(keyed(&[ID]), 1);
    let manifest =
        data_files(&db.store).into_iter().find(|it| it.extension().is_some_and(|it| it == "manifest")).unwrap();
    let mut bytes = evenkeel_io::files::read(&manifest).unwrap();
    bytes[100] ^= 1;
    evenkeel_io::files::write_whole(&manifest, bytes.as_slice()).unwrap();
    std::fs::remove_dir_all(db.store.path().join("cache")).ok();
    db.store = db.reopen();
    let table = db.table(id);
    assert!(matches!(table.scan(&table.def().columns, None), Err(Error::Corrupt(_))));
    assert!(matches!(Task::run(table.changes(0, &[], false)).next(), Some(Err(Error::Corrupt(_)))));
    assert!(table.problems()[0].contains("does not match its checksum"));
    assert!(db.store.backup(&db.scratch.path().join("backup")).is_err());

    drop(table);
    db.commit(|transaction| transaction.drop_object(id));
    db.store.sweep(Effort::Vacuum).unwrap();
    assert_eq!(data_files(&db.store).len(), 0);
}

#[test]
fn a_task_gets_a_short_message_and_reads_only_its_manifests() {
    let (db, id) = large(keyed(&[ID]), 8);
    db.write(id, frame(&[row(301, 5)]));
    let folder = tempfile::tempdir().unwrap();
    let worker = Store::worker(folder.path(), 0, config()).unwrap();
    let files = data_files(&db.store);
    let mut transaction = db.store.begin().unwrap();

    let table = transaction.table(id).unwrap();
    let columns = &table.def().columns;
    let groups: Vec<Vec<Task>> = table.scan(columns, None).unwrap().chunks(100).map(<[Task]>::to_vec).collect();
    let messages = Task::pack(&groups).unwrap();
    assert!(messages.concat().len() < 1000);
    let scanned = messages.iter().flat_map(|it| rows_of(&collect(worker.scan_packed(it, columns).unwrap())));
    assert_eq!(sorted(scanned), db.rows(id));
    assert_eq!(worker.manifests_read(), 0);
    drop((groups, table));

    let how = Replacement { missing: Missing::Keep, ..Replacement::default() };
    let assignment = transaction.share_out(id, &how).unwrap();
    assert!(assignment.len() < 8000);
    let staged = stage(&transaction, id, frame(&[row(300, 1), row(301, 5), row(302, 0)]));
    let report = Share::open(&worker, &assignment).unwrap().write(0, &staged).unwrap();
    assert_eq!(worker.manifests_read(), 1);
    let counts = transaction.replace_from_shares(id, &[report], &how, &*crate::errands::Crew::new()).unwrap().counts;
    assert_eq!(counts, Counts { updated: 1, unchanged: 2, ..Counts::default() });
    drop(transaction);
    assert_eq!(data_files(&db.store), files);
}

#[test]
fn settled_runs_are_not_merged() {
    let db = Db::new(config());
    let id = db.create("t", keyed(&[ID]));
    for run in 0..14 {
        db.write(id, frame(&rows(run * 8..run * 8 + 8, 0)));
        db.tidy(id, Effort::Routine);
    }
    assert_eq!(manifest_files(&db.store), 14 + 1);
}

/// Updates the row at `place` in each of these files, and tidies up. Returns the data files that have gone.
fn update_in_files(db: &Db, id: ObjectId, files: std::ops::Range<i64>, place: i64) -> Vec<std::path::PathBuf> {
    let mut gone = data_files(&db.store);
    let updated: Vec<Row> = files.map(|file| row(file * FILE_ROWS + place, 1)).collect();
    db.write(id, frame(&updated));
    db.tidy(id, Effort::Routine);
    let left = data_files(&db.store);
    gone.retain(|file| !left.contains(file));
    gone
}

#[test]
fn amendments_are_folded_in_once_they_are_as_many_as_a_manifest_can_have_files() {
    let (db, id) = large(keyed(&[ID]), 2);
    let half = 0..MANIFEST_FILES / 2;
    // The new rows settle at once, so each round has a new root.
    assert_eq!(update_in_files(&db, id, half.clone(), 0).len(), 1);
    let gone = update_in_files(&db, id, half, 1);
    assert_eq!(gone.len(), 1 + 1);
    assert!(gone.iter().all(|file| file.extension().is_some_and(|it| it == "manifest")));
    let is_updated = |key: i64| key < MANIFEST_ROWS / 2 && key % FILE_ROWS < 2;
    let expected: Vec<Row> = (0..2 * MANIFEST_ROWS).map(|key| row(key, i64::from(is_updated(key)))).collect();
    assert_eq!(db.rows(id), expected);
}

#[test]
fn footers_are_not_read_again_after_their_manifest_is_rewritten() {
    let (db, id) = large(keyed(&[ID]), 1);
    let all = 0..MANIFEST_ROWS;
    let keys = only(&frame(&rows(all.clone(), 0)), &[ID]);
    lookup(&db.table(id), &keys);
    let new_files = MANIFEST_FILES / FILE_ROWS;
    let footers = db.store.footers_read();
    assert!(!update_in_files(&db, id, 0..MANIFEST_FILES, 0).is_empty());
    let expected: Vec<Row> = all.map(|key| row(key, i64::from(key % FILE_ROWS == 0))).collect();
    assert_eq!(lookup(&db.table(id), &keys), expected);
    assert_eq!(db.store.footers_read() - footers, new_files as u64);
}

#[test]
fn a_very_large_table_gets_files_of_several_chunks() {
    let db = Db::new(Config { chunk_rows: 4, ..Config::default() });
    let id = db.create("t", bag(&[]));
    let mut transaction = db.store.begin().unwrap();
    let mut most_rows_after = |count: i64| {
        apply(&mut transaction, id, only(&frame(&rows(0..count, 0)), &[ID])).unwrap();
        transaction.table(id).unwrap().segments().unwrap().iter().map(|segment| segment.rows).max().unwrap()
    };
    assert_eq!(most_rows_after(4 * 2000), 4);
    assert!(most_rows_after(4 * 4096) >= 3 * 4);
}
