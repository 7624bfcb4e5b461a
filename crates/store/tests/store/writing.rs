//! Positions, edits and epochs.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Float64Array, Int32Array, Int64Array, StringArray};
use evenkeel_store::*;

use crate::support::*;

fn table() -> (Db, ObjectId) {
    let db = Db::new(Config::default());
    let id = db.create("t", keyed(&[ID]));
    (db, id)
}

#[test]
fn an_edit_wins_and_keeps_the_position() {
    let (db, id) = table();
    db.write(id, logged(&rows(1..3, 0), Op::UPSERT, 5));
    db.write(id, with_op(frame(&[row(1, 9)]), Op::UPSERT.as_edit()));
    db.write(id, with_op(frame(&[row(2, 0)]), Op::DELETE.as_edit()));
    assert_eq!(db.write(id, logged(&rows(1..3, 0), Op::UPSERT, 5)).repeated, 2);
    assert_eq!(db.write(id, logged(&rows(1..3, 4), Op::UPSERT, 4)).late, 2);
    assert_eq!(db.write(id, frame(&rows(1..3, 3))).late, 2, "no position ranks lowest");
    assert_eq!(db.rows(id), [row(1, 9)]);
    db.write(id, logged(&rows(1..3, 6), Op::UPSERT, 6));
    assert_eq!(db.rows(id), rows(1..3, 6));
}

#[test]
fn a_higher_position_alone_is_no_change() {
    let (db, id) = table();
    let at = |n, time| logged(&[row(1, n)], Op::UPSERT, time as u64).with(system::SOURCE_TIME, longs(&[time]));
    db.write(id, at(0, 1));
    let first = db.version();
    assert_eq!(db.write(id, at(0, 3)).unchanged, 1);
    assert_eq!(db.write(id, at(7, 2)).late, 1);
    let table = db.table(id);
    assert_eq!(feed(&table, ChangeKind::Detail, first), []);
    assert_eq!(
        history(&table, Clock::Source),
        [(row(1, 0), 1, Some(2)), (row(1, 0), 3, None), (row(1, 7), 2, Some(3))]
    );
    let changed = read(&table, &system::columns(&[system::CHANGED_VERSION]));
    assert_eq!(ints(&changed, system::CHANGED_VERSION), [Some(first)]);
    assert_eq!(rows_of(&collect(table.history(Clock::Source, 0, Some(2), None).unwrap())), [row(1, 7)]);
}

#[test]
fn two_changes_at_one_position_end_alike_in_either_order() {
    for order in [[1, 2], [2, 1]] {
        let (db, id) = table();
        order.iter().for_each(|&n| _ = db.write(id, logged(&[row(1, n)], Op::UPSERT, 5)));
        assert_eq!(db.rows(id), [row(1, 2)]);
    }
}

#[test]
fn a_sequence_decides_and_the_later_write_breaks_a_tie() {
    let (db, id) = table();
    let write = |n, sequence| {
        let positions = sequence_positions(&[longs(&[sequence])]).unwrap();
        db.write(id, frame(&[row(1, n)]).with(system::POSITION, positions));
        db.rows(id)[0].n.unwrap()
    };
    assert_eq!([write(5, 300), write(6, -1), write(4, 300), write(7, 301)], [5, 5, 4, 7]);
}

#[test]
fn sequence_positions_sort_as_their_values_whatever_the_width() {
    let positions = |column: ArrayRef| -> Vec<Vec<u8>> {
        let positions = sequence_positions(&[column]).unwrap();
        positions.as_binary::<i32>().iter().flatten().map(<[u8]>::to_vec).collect()
    };
    let ascending: [ArrayRef; 3] = [
        longs(&[i64::MIN, -257, -256, -2, -1, 0, 1, 255, 256, i64::MAX]),
        Arc::new(Float64Array::from(vec![None, Some(f64::NEG_INFINITY), Some(-0.5), Some(0.0), Some(1e9)])),
        Arc::new(StringArray::from(vec!["", "a", "a\0", "ab", "b"])),
    ];
    for column in ascending {
        assert!(positions(column).is_sorted_by(|a, b| a < b));
    }
    assert_eq!(
        positions(Arc::new(Int32Array::from(vec![-7, 300]))),
        positions(Arc::new(Int64Array::from(vec![-7, 300])))
    );
}

#[test]
fn a_new_epoch_outranks_rows_tombstones_and_truncates() {
    let (db, id) = table();
    db.commit(|transaction| {
        let mut staging = db.store.staging();
        staging.truncate(Some(position(50)), None);
        transaction.apply(id, &staging.finish()?)
    });
    db.write(id, logged(&[row(1, 0)], Op::UPSERT, 100));
    db.write(id, logged(&[row(2, 0)], Op::DELETE, 100));
    assert_eq!(db.write(id, logged(&rows(1..4, 1), Op::UPSERT, 2)).late, 3);
    db.commit(|transaction| transaction.forget_positions(id));
    db.write(id, logged(&rows(1..4, 2), Op::UPSERT, 2));
    assert_eq!(db.write(id, logged(&rows(1..4, 3), Op::UPSERT, 1)).late, 3);
    assert_eq!(db.rows(id), rows(1..4, 2));
}

#[test]
fn a_log_without_positions_applies_in_the_order_given() {
    let db = Db::new(tiny());
    let (def, id) = (keyed(&[ID]), db.create("t", keyed(&[ID])));
    db.write(id, frame(&rows(0..5, 0)));
    let big = |id, n| Row { big: Some("large".into()), ..row(id, n) };
    let mut moved = with_op(frame(&[row(8, 2)]), Op::UPSERT.moved());
    Staging::leave_out(&mut moved, &[(BIG, [true].into_iter().collect())]);
    let mut staging = db.store.staging();
    staging.push(&def, frame(&[row(6, 1)])).unwrap();
    staging.truncate(None, None);
    for changes in
        [frame(&[big(9, 1)]), with_op(frame(&[row(9, 0)]), Op::DELETE), moved, frame(&[row(1, 2), row(1, 1)])]
    {
        staging.push(&def, changes).unwrap();
    }
    db.commit(|transaction| transaction.apply(id, &staging.finish()?));
    assert_eq!(db.rows(id), [row(1, 1), big(8, 2)]);
}

#[test]
fn refusals_name_the_key() {
    let (db, id) = table();
    db.write(id, frame(&[row(7, 0)]));
    let refusal = |rows: &[Row], op| apply(&mut db.store.begin().unwrap(), id, with_op(frame(rows), op)).unwrap_err();
    assert!(refusal(&[row(7, 1)], Op::INSERT).to_string().contains("key (id) = (7) already exists"));
    assert!(refusal(&[row(8, 1), row(8, 2)], Op::UPSERT.once()).to_string().contains("(8) would be changed twice"));
    db.write(id, with_op(frame(&rows(7..9, 5)), Op::INSERT_IF_ABSENT));
    assert_eq!(db.rows(id), [row(7, 0), row(8, 5)]);
}

#[test]
fn a_retraction_removes_just_as_many_rows() {
    let db = Db::new(tiny());
    let id = db.create("t", bag(&[ID, NAME, GROUP, N, BIG]));
    db.write(id, frame(&vec![row(1, 1); 70]));
    db.commit(|transaction| transaction.retract(id, frame(&vec![row(1, 1); 68])));
    assert_eq!(db.rows(id), vec![row(1, 1); 2]);
    assert!(db.store.begin().unwrap().retract(id, frame(&vec![row(1, 1); 3])).is_err());
}

#[test]
fn the_head_is_the_lowest_keys_that_are_left() {
    let db = Db::new(tiny());
    let id = db.create("t", keyed(&[ID]));
    db.write(id, frame(&rows(0..100, 0)));
    db.write(id, with_op(frame(&rows(0..40, 0)), Op::DELETE));
    db.write(id, frame(&[row(41, 1)]));
    assert_eq!(rows_of(&db.table(id).head(3).unwrap()), [row(40, 0), row(41, 1), row(42, 0)]);
    assert_eq!(db.table(id).head(500).unwrap().len(), 60);
}

#[test]
fn a_large_load_is_sorted_and_found_by_few_pages() {
    let spilling = Config { chunk_rows: 8192, page_rows: 64, memory_limit: 2 << 20, ..Config::default() };
    let mut given = rows(0..20_000, 0);
    fastrand::Rng::with_seed(1).shuffle(&mut given);
    for (config, key) in [(Config::default(), &[GROUP, ID][..]), (spilling, &[NAME])] {
        let db = Db::new(config);
        let id = db.create("t", keyed(key));
        db.write(id, frame(&given));
        assert_eq!(db.write(id, frame(&rows(19_990..20_010, 1))).updated, 10);
        let (table, wanted) = (db.table(id), only(&frame(&[row(7, 0), row(19_999, 0)]), key));
        assert_eq!(lookup(&table, &wanted), [row(7, 0), row(19_999, 1)]);
        assert!(table.lookup_cost(&KeySet::new(table.def(), &wanted).unwrap()).unwrap() <= 2 * db.config.page_rows);
        assert_eq!((table.object().row_count(), table.problems()), (20_010, vec![]));
    }
}

#[test]
fn a_long_transaction_keeps_few_segments() {
    let (db, id) = table();
    db.write(id, frame(&rows(0..300, -1)));
    db.commit(|transaction| {
        for n in 0..1000 {
            apply(transaction, id, frame(&[row(n % 300, n / 300)]))?;
            transaction.tidy()?;
            assert!(transaction.table(id)?.segments()?.len() < 30);
        }
        Ok(())
    });
    assert_eq!(db.rows(id), [rows(0..100, 3), rows(100..300, 2)].concat());
    assert_eq!(feed(&db.table(id), ChangeKind::Detail, db.version() - 1).len(), 2000);
}

#[test]
fn a_hold_moves_on_over_exactly_the_updates_that_leave_its_text_alone() {
    let (db, id) = table();
    let with_text = |n: i64, text: &str| frame(&[Row { big: Some(text.into()), ..row(1, n) }]);
    db.write(id, with_text(0, "a"));
    // Nobody watches the text yet, and it still tells a change from a repeat.
    assert_eq!(db.write(id, with_text(0, "b")).updated, 1);
    assert_eq!(db.write(id, with_text(0, "b")).unchanged, 1);

    let holder = db.add(definition("holder", None));
    let hold = Hold { columns: Some([BIG].into()), ..Hold::new(id, db.version(), None) };
    let progress = Progress { holds: vec![hold.clone()], ..Progress::default() };
    db.commit(|transaction| transaction.set_progress(holder, progress));
    db.write(id, with_text(1, "b"));
    assert_eq!(hold.reach(db.table(id).object()), db.version());
    db.write(id, with_text(2, "c"));
    assert_eq!(hold.reach(db.table(id).object()), hold.version);
}
