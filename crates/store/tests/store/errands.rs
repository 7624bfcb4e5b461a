//! Replacing and compacting give the same table, changes and history whether workers do them or not.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use evenkeel_store::*;
use fastrand::Rng;

use crate::support::*;

/// Runs each errand twice, as a cluster may, in a store that has no catalog.
pub struct Crew {
    store: Store,
    errands: AtomicUsize,
    _scratch: tempfile::TempDir,
}

impl Crew {
    pub fn new() -> Arc<Self> {
        let scratch = tempfile::tempdir().unwrap();
        let store = Store::worker(scratch.path(), 0, Config::default()).unwrap();
        Arc::new(Self { store, errands: AtomicUsize::new(0), _scratch: scratch })
    }

    fn replace(&self, transaction: &mut Transaction, id: ObjectId, rows: &Frame, how: &Replacement) -> Result<Applied> {
        let def = transaction.read(id)?.table()?.clone();
        let splits = Splits::of_sample(&def, &rows.filter_by(|row| row % 7 == 0)?, self.count())?;
        let ranges = splits.range_of(rows)?;
        let assignment = transaction.share_out(id, how)?;
        let mut reports = Vec::new();
        for range in 0..splits.ranges() {
            let mut staging = self.store.unordered_staging();
            staging.push(&def, rows.filter_by(|row| ranges[row] == range)?)?;
            reports.push(Share::open(&self.store, &assignment)?.write(range as u32, &staging.finish()?)?);
        }
        transaction.replace_from_shares(id, &reports, how, self)
    }
}

impl Workers for Crew {
    fn count(&self) -> usize {
        4
    }

    fn run(&self, errands: Vec<Vec<u8>>) -> Result<Vec<Vec<u8>>> {
        self.errands.fetch_add(errands.len(), Ordering::Relaxed);
        errands.iter().map(|errand| self.store.run_errand(errand).and_then(|_| self.store.run_errand(errand))).collect()
    }
}

fn some_rows(rng: &mut Rng) -> Vec<Row> {
    let lacking = rng.i64(0..5);
    let ids: Vec<i64> = (0..rng.i64(60..160)).filter(|id| id % 3 != lacking && rng.u8(..8) > 0).collect();
    ids.into_iter().map(|id| row(id, rng.i64(0..2))).collect()
}

fn some_missing(rng: &mut Rng, def: &TableDef) -> Missing {
    let digests = def.partitions_of(&[GROUP], &frame(&[row(rng.i64(0..3), 0)])).unwrap().into_iter().collect();
    match rng.u8(..5) {
        0 => Missing::Keep,
        1 => Missing::DeleteWithin(vec![GROUP]),
        2 if def.key.contains(&GROUP) => Missing::DeleteOutside(Partitions { columns: vec![GROUP], digests }),
        _ => Missing::Delete,
    }
}

fn everything(db: &Db, id: ObjectId) -> impl PartialEq + std::fmt::Debug {
    let table = db.table(id);
    let versions = table.object().floor()..=table.version();
    let changes = feed(&table, ChangeKind::Detail, *versions.start()).into_iter();
    let past: Vec<_> = versions.map(|version| scan(&table.at(version))).collect();
    (
        past,
        sorted(changes.map(|(change, row)| (change as u8, row))),
        lookup(&table, &only(&frame(&rows(0..160, 0)), &[ID])),
    )
}

#[test]
fn workers_leave_the_same_table_and_history() {
    let shapes = [
        keyed(&[ID]),
        keyed(&[GROUP, NAME]),
        TableDef { cluster: vec![N, ID], tombstone_retention: Some(500), ..keyed(&[ID]) },
        bag(&[GROUP]),
        bag(&[]),
    ];
    for (mut def, seed) in shapes.into_iter().zip(0..) {
        def.columns.iter_mut().for_each(|column| column.not_null = def.key.contains(&column.id));
        let mut rng = Rng::with_seed(seed);
        let crew = Crew::new();
        let config = Config { manifest_files: 4, ..tiny() };
        let (alone, helped) = (Db::new(config.clone()), Db::new(config));
        let (own, other) = (alone.create("t", def.clone()), helped.create("t", def.clone()));
        for round in 0..6 {
            let rows = frame(&some_rows(&mut rng));
            let how = Replacement { missing: some_missing(&mut rng, &def), ..Replacement::default() };
            if def.keyed {
                let expected = alone.commit(|it| it.replace(own, &stage(it, own, rows.clone()), &how));
                let applied = helped.commit(|it| crew.replace(it, other, &rows, &how));
                assert_eq!(applied.counts, expected.counts, "{how:?}");
                // Rows that are named lie outside the spared partitions in any real dump, and here they need not.
                assert!(applied.covered == expected.covered || matches!(how.missing, Missing::DeleteOutside(_)));
            } else {
                assert_eq!(alone.write(own, rows.clone()), helped.write(other, rows));
            }
            let effort = [Effort::Routine, Effort::Optimize, Effort::Vacuum][round % 3];
            [&alone, &helped].iter().for_each(|db| db.wait(1000));
            alone.store.maintain(own, effort).unwrap();
            helped.store.with_workers(crew.clone()).maintain(other, effort).unwrap();
            helped.store.sweep(effort).unwrap();
            assert_eq!(everything(&helped, other), everything(&alone, own), "{:?}", def.key);
        }
        assert!(crew.errands.load(Ordering::Relaxed) > 0);
        assert_eq!(helped.table(other).problems(), Vec::<String>::new());
    }
}
