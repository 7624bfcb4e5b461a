//! Dumps, clones and restores.

use evenkeel_store::*;

use crate::support::*;

fn replace(db: &Db, id: ObjectId, dump: Frame, how: &Replacement) -> Result<Applied> {
    let mut transaction = db.store.begin()?;
    let mut staging = db.store.unordered_staging();
    staging.push(transaction.read(id)?.table()?, dump)?;
    let applied = transaction.replace(id, &staging.finish()?, how)?;
    assert_ne!(transaction.commit("replace")?, Commit::Conflict);
    Ok(applied)
}

/// A keyed table and a bag, each with rows 0 to 89.
fn tables(db: &Db) -> [ObjectId; 2] {
    [("keyed", keyed(&[ID])), ("bag", bag(&[]))].map(|(name, def)| {
        let id = db.create(name, def);
        db.write(id, logged(&rows(0..90, 0), Op::UPSERT, 5));
        id
    })
}

fn clone(db: &Db, name: &str, source: &Table) -> ObjectId {
    let id = Transaction::new_id();
    db.commit(|transaction| {
        transaction.create(id, definition(name, Some(source.def().clone())))?;
        transaction.clone_from(id, source)
    });
    id
}

#[test]
fn missing_rows_are_kept_or_deleted_as_asked() {
    let dump = [row(0, 0), row(3, 0), row(300, 1)];
    let others = || rows(0..90, 0).into_iter().filter(|row| row.id % 3 != 0);
    for (missing, left, covered) in [
        (Missing::Keep, [rows(0..90, 0), vec![row(300, 1)]].concat(), 0),
        (Missing::Delete, dump.to_vec(), 90),
        (Missing::DeleteWithin(vec![GROUP]), sorted(others().chain(dump.clone())), 30),
    ] {
        let (db, how) = (Db::new(tiny()), Replacement { missing, ..Replacement::default() });
        for id in tables(&db) {
            let applied = replace(&db, id, frame(&dump), &how).unwrap();
            let counts = Counts { inserted: 1, unchanged: 2, deleted: 91 - left.len() as u64, ..Counts::default() };
            assert_eq!((applied.counts, applied.covered, db.rows(id)), (counts, covered, left.clone()));
        }
    }
}

#[test]
fn a_dump_that_differs_only_in_ignored_columns_makes_no_commit() {
    let db = Db::new(tiny());
    for id in tables(&db) {
        let (version, how) = (db.version(), Replacement { ignore: vec![N], ..Replacement::default() });
        assert_eq!(replace(&db, id, frame(&rows(0..90, 1)), &how).unwrap().counts.unchanged, 90);
        assert_eq!((db.version(), db.rows(id)), (version, rows(0..90, 0)));
    }
}

#[test]
fn spared_keys_are_not_missing_and_deleted_ones_keep_their_position() {
    let db = Db::new(tiny());
    let [id, _] = tables(&db);
    let how = Replacement { spared: vec![only(&frame(&rows(4..6, 0)), &[ID])], ..Replacement::default() };
    replace(&db, id, frame(&[row(1, 1)]), &how).unwrap();
    db.write(id, logged(&rows(0..90, 4), Op::UPSERT, 4));
    assert_eq!(db.rows(id), [row(1, 1), row(4, 0), row(5, 0)]);
}

#[test]
fn a_key_twice_with_different_values_is_refused_unless_a_sequence_decides() {
    let db = Db::new(Config::default());
    let (id, how) =
        (db.create("t", keyed(&[ID])), Replacement { duplicates: Duplicates::Refuse, ..Default::default() });
    assert_eq!(replace(&db, id, frame(&[row(1, 1), row(1, 1)]), &how).unwrap().counts.repeated, 1);
    let twice = frame(&[row(1, 3), row(1, 2)]);
    let refusal = replace(&db, id, twice.clone(), &how).unwrap_err().to_string();
    assert!(refusal.contains("key (id) = (1) appears more than once"), "{refusal}");
    replace(&db, id, twice.with(system::POSITION, sequence_positions(&[longs(&[3, 2])]).unwrap()), &how).unwrap();
    assert_eq!(db.rows(id), [row(1, 3)]);
}

#[test]
fn clones_copy_nothing_and_outlive_their_source() {
    let db = Db::new(tiny());
    let id = db.create("t", keyed(&[ID]));
    db.write(id, logged(&rows(0..50, 0), Op::UPSERT, 1));
    db.write(id, logged(&rows(0..10, 0), Op::DELETE, 5));
    let past = db.version();
    db.write(id, logged(&rows(0..20, 1), Op::UPSERT, 9));
    db.tidy(id, Effort::Optimize);
    let files = data_files(&db.store);
    let first = clone(&db, "first", &db.table(id).at(past));
    let second = clone(&db, "second", &db.table(first));
    assert_eq!(data_files(&db.store), files);
    db.commit(|transaction| transaction.drop_object(id).and_then(|()| transaction.drop_object(first)));
    db.store.sweep(Effort::Vacuum).unwrap();

    let table = db.reopen().begin().unwrap().table(second).unwrap();
    assert_eq!((scan(&table), table.problems()), (rows(10..50, 0), vec![]));
    assert_eq!(feed(&table, ChangeKind::AppendOnly, 0).len(), 40);
    drop(table);
    let counts = db.write(second, logged(&rows(0..20, 2), Op::UPSERT, 3));
    assert_eq!((counts.late, counts.updated), (10, 10), "it has the tombstones of that version");
    db.commit(|transaction| transaction.drop_object(second));
    db.store.sweep(Effort::Routine).unwrap();
    assert_eq!(data_files(&db.store).len(), 0);
}

#[test]
fn a_restore_puts_rows_and_positions_back_as_a_change() {
    let db = Db::new(tiny());
    let id = db.create("t", keyed(&[ID]));
    db.write(id, logged(&rows(0..3, 0), Op::UPSERT, 1));
    let good = db.version();
    db.write(id, logged(&[row(0, 9), row(1, 0), row(7, 9)], Op::UPSERT, 9));
    db.write(id, logged(&[row(2, 0), row(8, 0)], Op::DELETE, 9));
    let (bad, source) = (db.version(), db.table(id).at(good));
    db.commit(|transaction| transaction.restore(id, &source, &source.def().columns));
    assert_eq!(db.rows(id), rows(0..3, 0));
    assert_eq!(feed(&db.table(id), ChangeKind::Detail, bad).len(), 4);
    db.write(id, logged(&rows(0..9, 2), Op::UPSERT, 2));
    assert_eq!(db.rows(id), rows(0..9, 2));
}
