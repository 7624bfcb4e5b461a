//! How a database is opened.

use std::sync::Arc;

use super::Connectors;
use crate::cluster::Cluster;

#[derive(Clone)]
pub struct Config {
    pub(super) store: evenkeel_store::Config,
    pub(super) max_cell_rows: i64,
    pub(super) is_serial: bool,
    pub(super) connectors: Option<Arc<dyn Connectors>>,
    pub(super) cluster: Option<Arc<dyn Cluster>>,
}

impl Default for Config {
    fn default() -> Self {
        let memory_limit = machine_memory().map_or(4 << 30, |bytes| bytes / 2);
        let stop = evenkeel_error::interrupt::for_store;
        let keeper = crate::catalog::keeper;
        let store = evenkeel_store::Config { memory_limit, stop, keeper, ..evenkeel_store::Config::default() };
        Self {
            store,
            max_cell_rows: evenkeel_incremental::Options::default().max_cell_rows,
            is_serial: false,
            connectors: None,
            cluster: None,
        }
    }
}

impl Config {
    /// Work that needs more spills to disk. The default is half of the machine's memory.
    pub fn with_memory_limit(mut self, bytes: usize) -> Self {
        self.store.memory_limit = bytes;
        self
    }

    #[doc(hidden)]
    pub fn memory_limit(&self) -> usize {
        self.store.memory_limit
    }

    /// Shrinks every threshold, so that a test with a few rows meets files, manifests, narrow tables and split cells.
    #[doc(hidden)]
    pub fn miniature(mut self) -> Self {
        self.store.chunk_rows = 64;
        self.store.page_rows = 1;
        self.store.inline_bytes = 512;
        self.store.manifest_files = 8;
        self.max_cell_rows = 3;
        self
    }

    /// Runs DataFusion's tasks on the caller's thread, so that a simulation's reads always come in one order.
    #[doc(hidden)]
    pub fn serial(self) -> Self {
        Self { is_serial: true, ..self }
    }

    #[doc(hidden)]
    pub fn with_connectors(self, connectors: impl Connectors + 'static) -> Self {
        Self { connectors: Some(Arc::new(connectors)), ..self }
    }

    #[doc(hidden)]
    pub fn with_cluster(self, cluster: impl Cluster + 'static) -> Self {
        Self { cluster: Some(Arc::new(cluster)), ..self }
    }

    /// Replaces the clock, which gives microseconds since 1970.
    #[doc(hidden)]
    pub fn with_clock(mut self, clock: impl Fn() -> i64 + Send + Sync + 'static) -> Self {
        self.store.clock = Arc::new(clock);
        self
    }
}

/// The smaller of the machine's memory and this process's share of it, where Linux tells.
fn machine_memory() -> Option<usize> {
    let number =
        |path: &str| std::fs::read_to_string(path).ok()?.split_whitespace().find_map(|word| word.parse::<usize>().ok());
    number("/proc/meminfo")
        .map(|kilobytes| kilobytes << 10)
        .into_iter()
        .chain(number("/sys/fs/cgroup/memory.max"))
        .min()
}
