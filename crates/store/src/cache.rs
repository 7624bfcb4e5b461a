//! Keeps blocks of remote files on the local disk. A file never changes, so a block is never stale.
//!
//! Nothing here is synced, and no failure here is an error: the reader checks every byte, and can fetch it again.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{Read, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, SystemTime};

use bytes::Bytes;
use evenkeel_io::files;

/// A request for this much takes hardly longer than one for a single page.
const BLOCK_BYTES: u64 = 256 << 10;
/// A block's time of change tells when it was last used, this closely.
const USE_PRECISION: Duration = Duration::from_secs(60);

#[derive(Debug)]
pub(crate) struct Cache {
    folder: PathBuf,
    limit: u64,
    added_since_trim: AtomicU64,
}

impl Cache {
    pub fn new(folder: PathBuf, limit: u64) -> Self {
        Self { folder, limit, added_since_trim: AtomicU64::new(0) }
    }

    fn blocks_of(&self, file: &Path) -> PathBuf {
        self.folder.join(file.file_name().unwrap_or_default())
    }

    pub fn read(&self, file: &Path, size: u64, ranges: &[Range<u64>]) -> std::io::Result<Vec<Bytes>> {
        let numbers = |range: &Range<u64>| range.start / BLOCK_BYTES..range.end.div_ceil(BLOCK_BYTES);
        let extent = |number: u64| number * BLOCK_BYTES..size.min((number + 1) * BLOCK_BYTES);
        let (folder, mut blocks) = (self.blocks_of(file), BTreeMap::new());
        for number in ranges.iter().flat_map(numbers) {
            let is_whole = |bytes: &Bytes| bytes.len() as u64 == extent(number).end - extent(number).start;
            blocks.entry(number).or_insert_with(|| load(&folder.join(number.to_string())).ok().filter(is_whole));
        }
        let lacking: Vec<u64> = blocks.iter().filter(|(_, bytes)| bytes.is_none()).map(|(&number, _)| number).collect();
        if !lacking.is_empty() {
            let fetched = files::read_ranges(file, &lacking.iter().copied().map(extent).collect::<Vec<_>>())?;
            for (number, bytes) in lacking.into_iter().zip(fetched) {
                let _ = self.keep(&folder, number, &bytes);
                blocks.insert(number, Some(bytes));
            }
        }
        let assemble = |range: &Range<u64>| {
            let pieces = blocks.range(numbers(range)).filter_map(|(&number, bytes)| {
                let block = extent(number);
                let within = |at: u64| (at.clamp(block.start, block.end) - block.start) as usize;
                Some(&bytes.as_ref()?[within(range.start)..within(range.end)])
            });
            Bytes::from(pieces.collect::<Vec<_>>().concat())
        };
        Ok(ranges.iter().map(assemble).collect())
    }

    /// What has just been written is usually read next.
    pub fn fill(&self, file: &Path, bytes: &[u8]) {
        let folder = self.blocks_of(file);
        let _ = (0..).zip(bytes.chunks(BLOCK_BYTES as usize)).try_for_each(|(at, block)| self.keep(&folder, at, block));
    }

    pub fn forget(&self, file: &Path) {
        let _ = fs::remove_dir_all(self.blocks_of(file));
    }

    fn keep(&self, folder: &Path, number: u64, bytes: &[u8]) -> std::io::Result<()> {
        // Others add blocks too, and may each be too short-lived to reach a threshold, so the first trim is by chance.
        let (added, period) = (bytes.len() as u64, (self.limit / 16).max(1));
        let is_lucky = || crate::store::random() % period < added;
        if self.added_since_trim.fetch_add(added, Ordering::Relaxed) >= period || is_lucky() {
            self.added_since_trim.store(0, Ordering::Relaxed);
            self.trim()?;
        }
        if added > self.limit {
            return Ok(());
        }
        fs::create_dir_all(folder)?;
        let mut draft = tempfile::NamedTempFile::new_in(folder)?;
        draft.write_all(bytes)?;
        draft.persist(folder.join(number.to_string())).map(drop).map_err(|error| error.error)
    }

    /// Deletes the blocks that were used longest ago, until there is room for what comes before the next trim.
    fn trim(&self) -> std::io::Result<()> {
        let mut blocks = files::list(&self.folder)?;
        blocks.sort_unstable_by_key(|block| std::cmp::Reverse(block.modified));
        let mut total = 0;
        for block in blocks {
            total += block.size;
            if total > self.limit - self.limit / 8 {
                files::remove(&block.path)?;
                let _ = block.path.parent().map(fs::remove_dir);
            }
        }
        Ok(())
    }
}

fn load(path: &Path) -> std::io::Result<Bytes> {
    let (mut file, mut bytes) = (File::open(path)?, Vec::new());
    if file.metadata()?.modified()?.elapsed().is_ok_and(|age| age > USE_PRECISION) {
        let _ = file.set_modified(SystemTime::now());
    }
    file.read_to_end(&mut bytes).map(|_| bytes.into())
}
