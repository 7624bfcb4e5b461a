//! What expires, and what keeps it from expiring.

use evenkeel_store::*;

use crate::support::*;

fn forgetful(db: &Db) -> ObjectId {
    db.create("t", TableDef { retention: Some(0), ..keyed(&[ID]) })
}

/// Rewrites all twenty rows with each of `values`.
fn churn(db: &Db, id: ObjectId, values: std::ops::Range<i64>) {
    values.for_each(|n| _ = db.write(id, frame(&rows(0..20, n))));
    db.tidy(id, Effort::Vacuum);
}

fn stored_rows(db: &Db, id: ObjectId) -> u64 {
    db.table(id).segments().unwrap().iter().map(|segment| segment.rows).sum()
}

#[test]
fn retention_keeps_every_version_that_held_within_it() {
    let db = Db::new(tiny());
    let id = db.create("t", TableDef { retention: Some(1_000_000), ..keyed(&[ID]) });
    churn(&db, id, 0..3);
    let (oldest, then) = (db.version(), db.store.now());
    db.wait(2_000_000);
    churn(&db, id, 3..5);
    let table = db.table(id);
    assert_eq!(db.store.horizon(table.object()).unwrap().version, oldest);
    assert_eq!(db.store.version_at(table.object(), then).unwrap(), Some(oldest));
    assert_eq!((scan(&table.at(oldest)), stored_rows(&db, id)), (rows(0..20, 2), 60));
}

#[test]
fn a_tag_keeps_just_its_version_even_of_a_dropped_table() {
    let db = Db::new(tiny());
    let id = forgetful(&db);
    churn(&db, id, 0..2);
    let tagged = db.version();
    let tag = db.add(Definition { pin: Some(tagged), ..definition("tag", None) });
    alter(&db, id, |def| def.retired.push((def.columns.remove(3), tagged + 2)));
    db.write(id, with_op(frame(&rows(0..20, 0)), Op::DELETE));
    db.tidy(id, Effort::Optimize);
    assert_eq!(stored_rows(&db, id), 20);
    db.commit(|transaction| transaction.drop_object(id));
    db.tidy(id, Effort::Vacuum);

    let transaction = db.store.begin().unwrap();
    let dropped = transaction.table_of(transaction.base().dropped().next().unwrap()).unwrap();
    assert_eq!(scan(&dropped.as_it_was(tagged).unwrap()), rows(0..20, 1));
    drop((dropped, transaction));
    db.commit(|transaction| transaction.drop_object(tag));
    db.store.sweep(Effort::Routine).unwrap();
    assert_eq!(data_files(&db.store).len(), 0);
}

#[test]
fn a_hold_keeps_changes_until_it_lapses() {
    let db = Db::new(tiny());
    let id = forgetful(&db);
    churn(&db, id, 0..2);
    let hold = Hold::new(id, db.version(), Some(1_000_000));
    let stream = db.add(definition("s", None));
    db.commit(|transaction| {
        transaction.set_progress(stream, Progress { holds: vec![hold.clone()], ..Default::default() })
    });
    db.wait(5_000_000);
    churn(&db, id, 2..4);
    assert!(!db.store.has_lapsed(&hold, db.table(id).object()).unwrap());
    assert_eq!(feed(&db.table(id), ChangeKind::Detail, hold.version).len(), 80);
    db.wait(2_000_000);
    db.tidy(id, Effort::Vacuum);
    assert!(db.store.has_lapsed(&hold, db.table(id).object()).unwrap());
    assert_eq!(stored_rows(&db, id), 20);
}

#[test]
fn a_tag_on_what_expired_meanwhile_conflicts() {
    let db = Db::new(tiny());
    let id = forgetful(&db);
    churn(&db, id, 0..1);
    let mut tagging = db.store.begin().unwrap();
    tagging.create(Transaction::new_id(), Definition { pin: Some(db.version()), ..definition("tag", None) }).unwrap();
    churn(&db, id, 1..2);
    assert_eq!(tagging.commit("tag").unwrap(), Commit::Conflict);
}

#[test]
fn a_change_as_old_as_a_dropped_tombstone_is_set_aside() {
    let db = Db::new(tiny());
    let id = db.create("t", TableDef { tombstone_retention: Some(1_000_000), retention: Some(0), ..keyed(&[ID]) });
    db.write(id, logged(&[row(1, 0)], Op::DELETE, 5));
    db.tidy(id, Effort::Vacuum);
    assert_eq!(stored_rows(&db, id), 1);
    db.wait(2_000_000);
    db.tidy(id, Effort::Vacuum);
    assert_eq!(stored_rows(&db, id), 0);
    let applied = db.commit(|transaction| apply(transaction, id, logged(&[row(1, 4)], Op::UPSERT, 4)));
    assert_eq!((rows_of(&applied.too_old[0]), db.rows(id)), (vec![row(1, 4)], vec![]));
    assert_eq!(db.write(id, logged(&[row(1, 6)], Op::UPSERT, 6)).inserted, 1);
}

#[test]
fn a_hold_on_what_expired_meanwhile_conflicts() {
    let db = Db::new(tiny());
    let (id, stream) = (forgetful(&db), db.add(definition("s", None)));
    let holds = vec![Hold::new(id, db.version(), None)];
    db.write(id, frame(&rows(0..20, 0)));
    let mut holding = db.store.begin().unwrap();
    holding.set_progress(stream, Progress { holds, ..Progress::default() }).unwrap();
    db.tidy(id, Effort::Vacuum);
    assert_eq!(holding.commit("replay").unwrap(), Commit::Conflict);
}

#[test]
fn the_log_of_mere_progress_does_not_grow_for_ever() {
    let db = Db::new(tiny());
    let stream = db.add(definition("s", None));
    for n in 0..5 {
        db.commit(|transaction| transaction.set_progress(stream, Progress { details: n.into(), holds: vec![] }));
    }
    db.wait(8 * 86_400_000_000);
    db.store.sweep(Effort::Vacuum).unwrap();
    assert_eq!(
        db.store.log_pages(None, 0..=99, false).flat_map(Result::unwrap).map(|entry| entry.version).collect::<Vec<_>>(),
        [1, 6]
    );
}

/// `EVENKEEL_COMMITS=3000` runs longer, within the same bounds.
#[test]
fn many_small_commits_leave_few_segments_and_a_small_catalog() {
    let db = Db::new(Config { inline_bytes: 16 << 10, ..Config::default() });
    let (id, mut rng) = (forgetful(&db), fastrand::Rng::with_seed(1));
    db.write(id, frame(&rows(0..2000, -1)));
    for n in 0..std::env::var("EVENKEEL_COMMITS").map_or(500, |commits| commits.parse().unwrap()) {
        db.write(id, frame(&[row(rng.i64(0..3000), n)]));
        if db.store.maintain(id, Effort::Routine).unwrap() {
            db.store.sweep(Effort::Routine).unwrap();
        }
    }
    let catalog = rusqlite::Connection::open(db.store.path().join("catalog.sqlite")).unwrap();
    let number = |sql: &str| catalog.query_row(sql, [], |row| row.get::<_, i64>(0)).unwrap();
    for (table, most) in [("segments", 30), ("masks", 100), ("blobs", 130), ("log", 20), ("garbage", 0)] {
        let count = number(&format!("SELECT count(*) FROM {table}"));
        assert!(count <= most, "{count} rows in {table}");
    }
    assert!(number("PRAGMA page_count") * number("PRAGMA page_size") < 1 << 20);
    assert!(data_files(&db.store).len() <= 12);
    assert_eq!(db.table(id).problems(), Vec::<String>::new());
}
