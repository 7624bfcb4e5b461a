//! Transactions and upkeep that overlap.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};

use evenkeel_store::*;

use crate::support::*;

#[test]
fn a_commit_validates_what_it_only_read() {
    let db = Db::new(Config::default());
    let [a, b] = ["a", "b"].map(|name| db.create(name, keyed(&[ID])));
    let (mut reader, mut blind) = (db.store.begin().unwrap(), db.store.begin().unwrap());
    reader.read(a).unwrap();
    apply(&mut reader, b, frame(&[row(1, 1)])).unwrap();
    apply(&mut blind, b, frame(&[row(2, 1), row(2, 2)])).unwrap();
    db.write(a, frame(&[row(1, 0)]));
    let before = db.version();
    assert_eq!(reader.commit("reader").unwrap(), Commit::Conflict);
    assert_eq!(blind.commit("blind").unwrap(), Commit::Done(Some(before + 1)));
    assert_eq!((scan(&db.table(b).at(before)), db.rows(b)), (vec![], vec![row(2, 2)]));
    assert_eq!(feed(&db.table(b), ChangeKind::Detail, before).len(), 3);
}

#[test]
fn a_name_has_one_owner_and_two_can_be_swapped() {
    let db = Db::new(Config::default());
    let mut loser = db.reopen().begin().unwrap();
    loser.create(Transaction::new_id(), definition("a", None)).unwrap();
    let [a, b] = ["a", "b"].map(|name| db.add(definition(name, None)));
    assert_eq!(loser.commit("create").unwrap(), Commit::Conflict);
    db.commit(|transaction| {
        let renames = [(a, "c"), (b, "a"), (a, "b")];
        renames.iter().try_for_each(|&(id, name)| transaction.define(id, |new| new.name.name = name.into()))
    });
    assert_eq!(db.reopen().begin().unwrap().base().find(&Name::new("public", "a")).unwrap().id, b);
}

#[test]
fn compaction_conflicts_with_a_writer_that_took_no_lock() {
    let db = Db::new(tiny());
    let id = db.create("t", keyed(&[ID]));
    (0..2).for_each(|n| _ = db.write(id, frame(&rows(n..9, n))));
    let (mut writer, files) = (db.store.begin().unwrap(), data_files(&db.store).len());
    apply(&mut writer, id, frame(&[row(3, 7)])).unwrap();
    assert!(data_files(&db.store).len() > files);
    db.store.maintain(id, Effort::Optimize).unwrap();
    assert_eq!(writer.commit("write").unwrap(), Commit::Conflict);
    db.store.sweep(Effort::Routine).unwrap();
    assert_eq!(data_files(&db.store).len(), db.table(id).segments().unwrap().len());
}

#[test]
fn masks_that_land_during_a_compaction_move_to_its_segments() {
    let db = Db::new(tiny());
    let id = db.create("t", TableDef { cluster: vec![NAME], tombstone_retention: Some(1 << 50), ..keyed(&[ID]) });
    db.write(id, logged(&rows(0..60, 0), Op::UPSERT, 1));
    db.write(id, logged(&rows(0..9, 0), Op::DELETE, 2));
    db.write(id, logged(&rows(9..10, 0), Op::DELETE, 2));
    let before = db.version();

    // A compaction asks the time once it has its snapshot, which is when this clock writes.
    let (writer, calls) = (db.store.clone(), AtomicU32::new(0));
    let clock = move || {
        if calls.fetch_add(1, Ordering::Relaxed) == 0 {
            let mut transaction = writer.begin().unwrap();
            apply(&mut transaction, id, logged(&rows(5..40, 1), Op::UPSERT, 3)).unwrap();
            assert_ne!(transaction.commit("write").unwrap(), Commit::Conflict);
        }
        writer.now()
    };
    let compactor = Store::open(db.store.path(), Config { clock: Arc::new(clock), ..tiny() }).unwrap();
    assert!(compactor.maintain(id, Effort::Optimize).unwrap());

    let table = db.table(id);
    assert_eq!((scan(&table), table.problems()), ([rows(5..40, 1), rows(40..60, 0)].concat(), vec![]));
    assert_eq!(scan(&table.at(before)), rows(10..60, 0));
    assert_eq!(feed(&table, ChangeKind::Detail, before).len(), 5 + 2 * 30);
}

#[test]
fn writers_readers_and_upkeep_lose_nothing_to_each_other() {
    overlap(Config { inline_bytes: 300, ..tiny() });
    overlap(Config { file_rows: 3, manifest_files: 2, ..tiny() });
}

fn overlap(config: Config) {
    let db = Db::new(config);
    let id = db.create("t", TableDef { retention: Some(0), ..keyed(&[ID]) });
    db.write(id, frame(&rows(0..12, 0)));
    let increment = |store: &Store, key: usize, locked: bool| {
        let _lock = locked.then(|| store.lock(&BTreeSet::from([id])).unwrap());
        let mut transaction = store.begin().unwrap();
        let held = scan(&transaction.table(id).unwrap());
        apply(&mut transaction, id, frame(&[row(held[key].id, held[key].n.unwrap() + 1)])).unwrap();
        transaction.commit("increment").unwrap() != Commit::Conflict
    };
    let write = |store: Store| {
        for turn in 0..36 {
            assert!((0..1000).any(|attempt| increment(&store, turn % 12, attempt > 0)));
        }
    };
    let done = AtomicBool::new(false);
    std::thread::scope(|scope| {
        scope.spawn(|| {
            let store = db.reopen();
            while !done.load(Ordering::Relaxed) {
                store.maintain(id, Effort::Optimize).unwrap();
                store.sweep(Effort::Vacuum).unwrap();
            }
        });
        let writers = [db.store.clone(), db.store.clone(), db.reopen()].map(|store| scope.spawn(move || write(store)));
        let outcomes = writers.map(|writer| writer.join().is_ok());
        done.store(true, Ordering::Relaxed);
        assert_eq!(outcomes, [true; 3]);
    });
    assert_eq!(db.rows(id), rows(0..12, 9));
}
