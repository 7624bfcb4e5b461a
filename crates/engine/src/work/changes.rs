//! The changes of tables, as views and indexes take them in. Each column of a change is read once for all of them.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};

use evenkeel_store::{Column, Frame, Object, Table, Task, Version, system};
use parking_lot::Mutex;
use rayon::prelude::*;

use crate::Result;

/// Fewer changed rows are not worth waking another thread for.
const PARALLEL_ROWS: usize = 4096;
/// Unless they lie in this many segments, each of which has its own pages to read.
const PARALLEL_SEGMENTS: usize = 16;

/// Forks of a transaction share it.
#[derive(Default)]
pub(crate) struct Changes {
    known: Mutex<HashMap<Span, Arc<Known>>>,
    bytes: AtomicUsize,
}

#[derive(PartialEq, Eq, Hash)]
struct Span {
    /// The address of the table as it stands. Each write to it makes another.
    table: usize,
    since: Version,
    with_raises: bool,
}

struct Known {
    /// It keeps the address from being used again.
    _table: Arc<Object>,
    columns: Mutex<Option<Frame>>,
}

impl Changes {
    /// The rows added and removed since version `since`, unless they take more than `most_bytes`.
    /// They count once in `meter`, whoever has read them.
    pub fn of(
        &self,
        table: &Table,
        since: Version,
        columns: &[Column],
        most_bytes: usize,
        meter: &AtomicU64,
    ) -> Result<Option<Frame>> {
        // A raised position changes a row's source time and its arrival, and nothing else of it.
        let with_raises = columns.iter().any(|column| [system::SOURCE_TIME, system::ARRIVAL].contains(&column.id));
        let span = Span { table: Arc::as_ptr(table.object()).addr(), since, with_raises };
        let unknown = || Arc::new(Known { _table: table.object().clone(), columns: Mutex::default() });
        let known = self.known.lock().entry(span).or_insert_with(unknown).clone();
        let mut kept = known.columns.lock();

        let is_kept = |column: &&Column| {
            let values = kept.as_ref().and_then(|frame| frame.get(column.id));
            values.is_some_and(|values| *values.data_type() == column.data_type)
        };
        let missing: Vec<Column> = columns.iter().filter(|column| !is_kept(column)).cloned().collect();
        let frame = match kept.clone().filter(|_| missing.is_empty()) {
            Some(frame) => frame,
            None => {
                let unmetered = table.clone().metered(&Arc::default());
                let Some(more) = read(unmetered.changes(since, &missing, with_raises), most_bytes)? else {
                    return Ok(None);
                };
                let has_room = self.bytes.fetch_add(more.size(), Ordering::Relaxed) + more.size() <= most_bytes;
                // The rows come in the same order each time.
                let frame = kept.iter().fold(more, Frame::with_others_of);
                if has_room {
                    *kept = Some(frame.clone());
                }
                frame
            }
        };
        meter.fetch_add(frame.len() as u64, Ordering::Relaxed);
        Ok(Some(frame))
    }
}

fn read(tasks: Vec<Task>, most_bytes: usize) -> Result<Option<Frame>> {
    let rows: usize = tasks.iter().map(|task| task.rows).sum();
    let is_small = rows < PARALLEL_ROWS && tasks.len() < PARALLEL_SEGMENTS;
    let taken = AtomicUsize::new(0);
    let fits = |frame: &Frame| taken.fetch_add(frame.size(), Ordering::Relaxed) <= most_bytes;
    let run = |tasks| Task::run(tasks).take_while(|it| it.as_ref().map_or(true, fits)).collect::<Result<Vec<_>, _>>();
    let frames = match is_small {
        true => run(tasks)?,
        false => tasks.into_par_iter().map(|task| run(vec![task])).collect::<Result<Vec<_>, _>>()?.concat(),
    };
    Ok((taken.into_inner() <= most_bytes).then(|| Frame::concat(&frames)).transpose()?)
}
