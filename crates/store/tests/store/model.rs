//! Random work against a plain model. `EVENKEEL_SEEDS=2000` runs longer, and `EVENKEEL_SEEDS=7..8` repeats one case.

use std::collections::BTreeMap;

use evenkeel_store::*;
use fastrand::Rng;

use crate::log::{self, Source};
use crate::support::*;

fn for_each_seed(usual: u64, case: impl Fn(&mut Rng)) {
    let asked = std::env::var("EVENKEEL_SEEDS").unwrap_or(usual.to_string());
    let (first, end) = asked.split_once("..").unwrap_or(("0", &asked));
    for seed in first.parse().unwrap()..end.parse().unwrap() {
        let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| case(&mut Rng::with_seed(seed))));
        assert!(outcome.is_ok(), "seed {seed} failed");
    }
}

/// One table, and what it held at each version.
struct Case {
    db: Db,
    id: ObjectId,
    versions: BTreeMap<Version, Vec<Row>>,
}

impl Case {
    fn new(rng: &mut Rng, mut def: TableDef) -> Self {
        let db = Db::new(match rng.u8(..4) {
            0 => Config::default(),
            // With few files to a manifest, nearly all are listed.
            _ => Config {
                chunk_rows: 8 << rng.u8(..4),
                inline_bytes: [0, 600][rng.usize(..2)],
                memory_limit: [12_000, 1 << 30][rng.usize(..2)],
                manifest_files: [2, 4, 48, 1024][rng.usize(..4)],
                file_rows: [3, 1 << 20][rng.usize(..2)],
                ..tiny()
            },
        });
        def.cluster = [&[][..], &[], &[N], &[BIG, GROUP]][rng.usize(..4)].to_vec();
        let id = db.create("t", def);
        Self { versions: BTreeMap::from([(db.version(), Vec::new())]), db, id }
    }

    fn keyed(rng: &mut Rng) -> Self {
        let key = [&[ID][..], &[NAME], &[GROUP, ID], &[GROUP, NAME]][rng.usize(..4)];
        Self::new(rng, keyed(key))
    }

    /// Notes the rows of the latest version, and sometimes rearranges them.
    fn settle(&mut self, rng: &mut Rng) -> Vec<Row> {
        let rows = self.db.rows(self.id);
        assert_eq!(self.db.table(self.id).object().row_count(), rows.len() as u64);
        self.versions.insert(self.db.version(), rows.clone());
        match rng.u8(..8) {
            0 => self.db.tidy(self.id, Effort::Optimize),
            1 => self.db.tidy(self.id, Effort::Vacuum),
            2..6 => self.db.tidy(self.id, Effort::Routine),
            _ => self.db.store = self.db.reopen(),
        }
        rows
    }

    fn pick_version(&self, rng: &mut Rng) -> Version {
        *rng.choice(self.versions.keys()).unwrap()
    }

    fn check_the_past(&self, rng: &mut Rng) {
        let table = self.db.table(self.id);
        assert_eq!(table.problems(), Vec::<String>::new());
        for (&version, rows) in &self.versions {
            assert_eq!(scan(&table.at(version)), *rows, "version {version}");
        }
        for _ in 0..2 {
            let (a, b) = (self.pick_version(rng), self.pick_version(rng));
            self.check_changes(&table.at(a.max(b)), a.min(b));
            check_lookup(rng, &table.at(a), &self.versions[&a]);
            check_lookup(rng, &table, &self.versions[&self.db.version()]);
        }
    }

    fn check_changes(&self, table: &Table, from: Version) {
        let (before, after) = (&self.versions[&from], &self.versions[&table.version()]);
        let [detail, net, appends] =
            [ChangeKind::Detail, ChangeKind::MinDelta, ChangeKind::AppendOnly].map(|kind| feed(table, kind, from));
        assert_eq!(replay(before, &detail, table.def().keyed), *after, "detail since {from} of {table:?}");
        assert_eq!(replay(before, &net, table.def().keyed), *after, "net change since {from} of {table:?}");
        assert_eq!(net.len(), without(before, after).len() + without(after, before).len());
        assert_eq!(appends, detail.into_iter().filter(|(change, _)| *change == Change::Append).collect::<Vec<_>>());

        let raw = labelled(&collect(Task::run(table.changes(from, &table.def().columns, true))));
        let side = |adds| raw.iter().filter(move |(change, _)| change.adds() == adds).map(|(_, row)| row);
        assert_eq!(sorted(before.iter().chain(side(true))), sorted(after.iter().chain(side(false))));
    }

    /// Carries on with a clone of some version in place of the table, or with the table restored to it.
    fn go_back(&mut self, rng: &mut Rng) -> Vec<Row> {
        let version = self.pick_version(rng).max(self.db.table(self.id).object().created);
        let (rows, source) = (self.versions[&version].clone(), self.db.table(self.id).as_it_was(version).unwrap());
        if rng.bool() {
            self.db.commit(|transaction| transaction.restore(self.id, &source, &source.def().columns));
            return rows;
        }
        let old = std::mem::replace(&mut self.id, Transaction::new_id());
        self.versions = BTreeMap::from([(self.db.version(), Vec::new())]);
        self.db.commit(|transaction| {
            transaction.drop_object(old)?;
            transaction.create(self.id, definition("t", Some(source.def().clone())))?;
            transaction.clone_from(self.id, &source)
        });
        rows
    }
}

/// The difference of two bags.
fn without<T: Clone + PartialEq>(rows: &[T], others: &[T]) -> Vec<T> {
    let mut rows = rows.to_vec();
    for other in others {
        rows.iter().position(|row| row == other).map(|at| rows.remove(at));
    }
    rows
}

fn replay(before: &[Row], changes: &[(Change, Row)], keyed: bool) -> Vec<Row> {
    let mut rows = before.to_vec();
    for (at, (change, row)) in changes.iter().enumerate() {
        if *change == Change::UpdateBefore {
            let (next, after) = &changes[at + 1];
            assert!(*next == Change::UpdateAfter && after.id == row.id && after != row, "{row:?}, then {after:?}");
        }
        if change.adds() {
            assert!(!keyed || rows.iter().all(|held| held.id != row.id), "{row:?} is added over another");
            rows.push(row.clone());
        } else {
            rows.remove(rows.iter().position(|held| held == row).expect("a removed row was there"));
        }
    }
    sorted(rows)
}

fn check_lookup(rng: &mut Rng, table: &Table, held: &[Row]) {
    let mut columns = vec![ID, NAME, GROUP, N, BIG];
    rng.shuffle(&mut columns);
    columns.truncate(rng.usize(1..4));
    let mut wanted = vec![row(rng.i64(0..40), 1), Row::default()];
    wanted.extend(held.iter().filter(|_| rng.u8(..5) == 0).cloned());
    let agree = |a: &Row, b: &Row, column: &ColumnId| match *column {
        GROUP => a.id % 3 == b.id % 3,
        N => a.n == b.n,
        BIG => a.big == b.big,
        _ => a.id == b.id,
    };
    let matching = held.iter().filter(|row| wanted.iter().any(|key| columns.iter().all(|id| agree(row, key, id))));
    assert_eq!(lookup(table, &only(&frame(&wanted), &columns)), sorted(matching.cloned()), "by {columns:?}");
}

fn check_log(rng: &mut Rng, inherits: bool) {
    let source = Source::any(rng, inherits);
    let (mut case, steps) = (Case::keyed(rng), rng.i64(5..90));
    let log = source.log(rng, steps);
    let (sent, most, mut done) = (log::deliver(rng, &log), log.len() / rng.usize(1..6) + 1, 0);
    while done < sent.len() {
        let (store, id) = (&case.db.store, case.id);
        case.db.commit(|transaction| {
            (0..rng.u8(1..3)).try_for_each(|_| {
                let events = &sent[done..sent.len().min(done + rng.usize(1..=most))];
                done += events.len();
                let staged = source.stage(store, transaction.read(id)?.table()?, events);
                transaction.apply(id, &staged).map(drop)
            })
        });
        let rows = case.settle(rng);
        if !inherits {
            assert_eq!(rows, log::current(&log::spans(&sent[..done])));
        }
    }
    assert_eq!(case.db.rows(case.id), log::current(&log::spans(&log)), "{source:?}");
    let (spans, expected) = (history(&case.db.table(case.id), Clock::Source), log::spans(&log));
    assert_eq!((without(&spans, &expected), without(&expected, &spans)), (vec![], vec![]), "{source:?}");
    case.check_the_past(rng);

    let (version, again) = (case.db.version(), source.stage(&case.db.store, case.db.table(case.id).def(), &sent));
    let counts = case.db.commit(|transaction| transaction.apply(case.id, &again)).counts;
    assert_eq!(counts, Counts { repeated: again.rows(), ..Counts::default() }, "{source:?}");
    assert_eq!(case.db.version(), version, "a log that is sent again makes no commit");

    case.go_back(rng);
    case.settle(rng);
    if !inherits {
        case.db.commit(|transaction| transaction.apply(case.id, &again));
        assert_eq!(case.db.rows(case.id), log::current(&log::spans(&log)), "positions go back with the rows");
    }
}

#[test]
fn a_table_is_a_function_of_its_log() {
    for_each_seed(8, |rng| check_log(rng, false));
}

#[test]
fn values_left_out_are_inherited_in_any_order() {
    for_each_seed(5, |rng| check_log(rng, true));
}

#[test]
fn expiry_changes_neither_the_table_nor_what_is_tagged_or_held() {
    for_each_seed(4, |rng| {
        // A key change that arrives late can inherit only from history that is still there.
        let source = Source { changes_keys: false, ..Source::any(rng, true) };
        let (mut case, log) = (Case::keyed(rng), source.log(rng, 60));
        alter(&case.db, case.id, |def| def.retention = Some(0));
        let (stream, mut tags, mut held) = (case.db.add(definition("s", None)), Vec::new(), None);
        for events in log::deliver(rng, &log).chunks(9) {
            let staged = source.stage(&case.db.store, case.db.table(case.id).def(), events);
            case.db.commit(|transaction| transaction.apply(case.id, &staged));
            case.settle(rng);
            let version = case.db.version();
            if let Some(from) = held {
                case.check_changes(&case.db.table(case.id).at(version), from);
            }
            if rng.u8(..4) == 0 {
                case.db.add(Definition { pin: Some(version), ..definition(&format!("tag{version}"), None) });
                tags.push(version);
            } else if rng.bool() {
                let holds = vec![Hold::new(case.id, version, None)];
                case.db
                    .commit(|transaction| transaction.set_progress(stream, Progress { holds, ..Default::default() }));
                held = Some(version);
            }
        }
        assert_eq!(case.settle(rng), log::current(&log::spans(&log)), "{source:?}");
        case.db.tidy(case.id, Effort::Vacuum);
        tags.iter().for_each(|tag| assert_eq!(scan(&case.db.table(case.id).at(*tag)), case.versions[tag]));
    });
}

/// Makes one random edit, and returns the rows that it should leave.
fn edit(rng: &mut Rng, transaction: &mut Transaction, id: ObjectId, held: Vec<Row>) -> Result<Vec<Row>> {
    let table = transaction.table(id)?;
    let any_row = |rng: &mut Rng| Row {
        id: rng.i64(0..30),
        n: rng.bool().then(|| rng.i64(0..2)),
        big: (rng.u8(..4) == 0).then(|| "big".into()),
    };
    let given: Vec<Row> = (0..rng.usize(0..40)).map(|_| any_row(rng)).collect();
    let last_wins = |rows: Vec<Row>| match table.def().keyed {
        true => rows.into_iter().map(|row| (row.id, row)).collect::<BTreeMap<_, _>>().into_values().collect(),
        false => sorted(rows),
    };
    Ok(match rng.u8(..12) {
        0 => transaction.truncate(id).map(|_| Vec::new())?,
        1..3 => {
            let staged = stage(transaction, id, frame(&given));
            transaction.replace(id, &staged, &Replacement::default())?;
            last_wins(given)
        }
        3..5 => {
            let found = read(&table, &[table.def().columns.clone(), system::columns(&[system::ADDRESS])].concat());
            let doomed = found.filter_by(|_| rng.bool())?;
            transaction.remove(id, ints(&doomed, system::ADDRESS).into_iter().flatten().collect())?;
            without(&held, &rows_of(&doomed))
        }
        5..7 if table.def().keyed => {
            apply(transaction, id, with_op(frame(&given), Op::DELETE.as_edit()))?;
            held.into_iter().filter(|row| given.iter().all(|gone| gone.id != row.id)).collect()
        }
        5..7 if table.def().key.len() == table.def().columns.len() => {
            let doomed: Vec<Row> = held.iter().filter(|_| rng.bool()).cloned().collect();
            transaction.retract(id, frame(&doomed))?;
            without(&held, &doomed)
        }
        _ => {
            apply(transaction, id, frame(&given))?;
            last_wins([held, given].concat())
        }
    })
}

fn check_edits(rng: &mut Rng, mut case: Case) {
    let mut held = Vec::new();
    for _ in 0..rng.u8(3..10) {
        held = match rng.u8(..5) {
            0 => case.go_back(rng),
            _ => case.db.commit(|transaction| {
                let most_edits = if rng.u8(..4) == 0 { 24 } else { 3 };
                for _ in 0..rng.u8(1..most_edits) {
                    held = edit(rng, transaction, case.id, held)?;
                    transaction.tidy()?;
                }
                // The commit must follow its rows through a compaction that overtakes it.
                if rng.bool() {
                    case.db.tidy(case.id, [Effort::Optimize, Effort::Routine][rng.usize(..2)]);
                    transaction.catch_up(case.db.store.begin()?.base(), || [case.id].into())?;
                }
                assert_eq!(scan(&transaction.table(case.id)?), held, "before the commit");
                Ok(held)
            }),
        };
        // The writer has not read its commit back, and must still hold what a new reader finds.
        let layout = |table: Table| {
            table.segments().unwrap().iter().map(|it| (it.rows, it.masked, it.versions)).collect::<Vec<_>>()
        };
        assert_eq!(layout(case.db.table(case.id)), layout(case.db.reopen().begin().unwrap().table(case.id).unwrap()));
        assert_eq!(case.settle(rng), held);
    }
    case.check_the_past(rng);
    assert_eq!(log::current(&history(&case.db.table(case.id), Clock::Commit)), held);
}

#[test]
fn edits_of_a_keyed_table_match_a_map() {
    for_each_seed(8, |rng| {
        let case = Case::keyed(rng);
        check_edits(rng, case)
    });
}

#[test]
fn edits_of_a_bag_match_a_list() {
    for_each_seed(8, |rng| {
        let sorted_by = [&[][..], &[GROUP], &[N, ID, NAME, GROUP, BIG]][rng.usize(..3)];
        let case = Case::new(rng, bag(sorted_by));
        check_edits(rng, case)
    });
}
