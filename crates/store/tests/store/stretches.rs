//! Ranges of a table that is sorted by a binary column, against a sorted list.

use std::sync::Arc;

use arrow::array::{AsArray, BinaryArray};
use arrow::datatypes::DataType;
use evenkeel_store::*;

use crate::support::*;

const KEY: ColumnId = 1;

fn keys(values: &[u8]) -> Frame {
    Frame::new(values.len()).with(KEY, Arc::new(BinaryArray::from_iter_values(values.chunks(1))))
}

fn wanted(stored: &[u8], stretch: &Stretch) -> Vec<u8> {
    let mut within = sorted(stored.iter().copied().filter(|key| (stretch.low[0]..stretch.high[0]).contains(key)));
    if stretch.from_end {
        within.reverse();
    }
    let last = within.iter().take(stretch.rows).next_back().copied();
    let is_wanted = |(at, key): &(usize, u8)| *at < stretch.rows || (stretch.with_ties && Some(*key) == last);
    sorted(within.into_iter().enumerate().filter(is_wanted).map(|(_, key)| key))
}

#[test]
fn a_stretch_has_exactly_its_rows_across_files_pages_and_masks() {
    for seed in 0..12 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let db = Db::new(if seed % 3 == 0 {
            Config::default()
        } else {
            Config { inline_bytes: 100, file_rows: 12, manifest_files: 3 << (seed % 2 * 9), ..tiny() }
        });
        let columns = vec![Column::new(KEY, "key", DataType::Binary)];
        let id = db.create("t", TableDef { columns: columns.clone(), key: vec![KEY], ..TableDef::default() });
        let mut stored: Vec<u8> = Vec::new();
        for round in 0..8 {
            let start = rng.u8(..40);
            let added: Vec<u8> = (0..rng.usize(1..50)).map(|_| start + rng.u8(..20)).collect();
            db.write(id, keys(&added));
            stored.extend(added);
            let gone = rng.u8(..50);
            let removed: Vec<u8> = stored.extract_if(.., |key| (gone..gone + 6).contains(key)).collect();
            if !removed.is_empty() {
                db.commit(|transaction| transaction.retract(id, keys(&removed)));
            }
            if round == 5 {
                db.tidy(id, Effort::Optimize);
            }
            for _ in 0..30 {
                let [low, high] = [rng.u8(..40), rng.u8(10..70)].map(|key| [key]);
                let rows = [0, 1, 2, 9, usize::MAX][rng.usize(..5)];
                let stretch = Stretch { low: &low, high: &high, rows, from_end: rng.bool(), with_ties: rng.bool() };
                let found = db.table(id).find_stretches(&[stretch, stretch], &columns).unwrap();
                let mut read = Vec::new();
                for frame in found {
                    read.extend(
                        frame.unwrap().column(KEY).unwrap().as_binary::<i32>().iter().map(|key| key.unwrap()[0]),
                    );
                }
                assert_eq!(sorted(read), wanted(&stored, &stretch), "seed {seed}, {stretch:?}");
            }
        }
    }
}
