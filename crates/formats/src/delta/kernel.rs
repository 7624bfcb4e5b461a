//! Reads a table with `delta_kernel`, which applies its log, deletion vectors, partitions and column mapping.

use std::path::Path;
use std::sync::mpsc::{SyncSender, sync_channel};
use std::sync::{Arc, LazyLock};

use arrow::array::{RecordBatch, RecordBatchIterator, RecordBatchReader};
use arrow::datatypes::Schema;
use arrow::error::ArrowError;
use delta_kernel::engine::arrow_conversion::TryIntoArrow;
use delta_kernel::engine::arrow_data::EngineDataArrowExt;
use delta_kernel::object_store::local::LocalFileSystem;
use delta_kernel::schema::StructType;
use delta_kernel::table_changes::TableChanges;
use delta_kernel::{Engine, EngineData, KernelResult, Snapshot, SnapshotRef};
use delta_kernel_default_engine::DefaultEngineBuilder;
use delta_kernel_default_engine::executor::tokio::TokioBackgroundExecutor;
use evenkeel_io::files;
use url::Url;

use super::{DeltaHead, DeltaTable};
use crate::error::{Error, Result};
use crate::options::ReadOptions;

/// Connections to S3 are shared, and each lives on the executor that opened it, so this one never ends.
static EXECUTOR: LazyLock<Arc<TokioBackgroundExecutor>> = LazyLock::new(|| Arc::new(TokioBackgroundExecutor::new()));

struct Table {
    name: String,
    url: Url,
    engine: Arc<dyn Engine>,
}

/// The first batch is empty, and gives the columns. `None` marks the end, which tells it from a thread that died.
type Sender = SyncSender<Option<KernelResult<RecordBatch>>>;

impl Table {
    fn open(table: &DeltaTable) -> Result<Self> {
        let name = table.name();
        let folder = Path::new(&name);
        let failed = |cause| Error::io(&name, cause);
        let (url, store) = match files::object_store(folder).map_err(failed)? {
            Some(store) => (Url::parse(&format!("{}/", name.trim_end_matches('/'))).ok(), store),
            None => {
                let url = Url::from_directory_path(folder.canonicalize().map_err(failed)?).ok();
                (url, Arc::new(LocalFileSystem::new()) as _)
            }
        };
        let url = url.ok_or_else(|| Error::in_file(&name, "the path of a Delta table must make a URL"))?;
        let engine = Arc::new(DefaultEngineBuilder::new(store).with_task_executor(EXECUTOR.clone()).build());
        Ok(Self { name, url, engine })
    }

    fn snapshot(&self, version: Option<u64>) -> KernelResult<SnapshotRef> {
        let builder = Snapshot::builder_for(&self.url);
        version.into_iter().fold(builder, |builder, version| builder.at_version(version)).build(self.engine.as_ref())
    }

    fn send(&self, changes_from: Option<u64>, version: Option<u64>, sender: &Sender) -> KernelResult<()> {
        let engine = self.engine.clone();
        match changes_from {
            Some(first) => {
                let changes = TableChanges::try_new(self.url.clone(), engine.as_ref(), first, version)?;
                let scan = changes.into_scan_builder().build()?;
                send_all(scan.logical_schema(), scan.execute(engine)?, sender)
            }
            None => {
                let scan = self.snapshot(version)?.scan_builder().build()?;
                send_all(scan.logical_schema(), scan.execute(engine)?, sender)
            }
        }
    }
}

fn send_all(
    columns: &StructType,
    data: impl Iterator<Item = KernelResult<Box<dyn EngineData>>>,
    sender: &Sender,
) -> KernelResult<()> {
    let schema: Schema = columns.try_into_arrow()?;
    let batches = data.map(|data| data?.try_into_record_batch());
    for batch in [Ok(RecordBatch::new_empty(Arc::new(schema)))].into_iter().chain(batches) {
        // The reader has gone, as after an error of its own.
        if sender.send(Some(Ok(batch?))).is_err() {
            break;
        }
    }
    Ok(())
}

fn unreadable(cause: impl std::fmt::Display) -> String {
    // A backtrace follows the first line, if the environment asks for those.
    format!("the Delta table cannot be read: {}", cause.to_string().lines().next().unwrap_or_default())
}

pub(super) fn head(table: &DeltaTable) -> Result<DeltaHead> {
    let table = Table::open(table)?;
    let snapshot = table.snapshot(None).map_err(|cause| Error::in_file(&table.name, unreadable(cause)))?;
    let has_change_feed = snapshot.table_properties().enable_change_data_feed == Some(true);
    Ok(DeltaHead { version: snapshot.version(), has_change_feed })
}

/// The table's rows or changes. A thread of their own decodes them while the caller converts.
pub(crate) fn batches(table: &DeltaTable, options: &ReadOptions) -> Result<Box<dyn RecordBatchReader + Send>> {
    let table = Table::open(table)?;
    let name = table.name.clone();
    let changes_from = options.delta_changes_from;
    let version = options.delta_version;
    let (sender, receiver) = sync_channel(4);
    let read = move || _ = sender.send(table.send(changes_from, version, &sender).err().map(Err));
    std::thread::Builder::new().name("delta".into()).spawn(read).map_err(|cause| Error::io(&name, cause))?;

    let mut received = std::iter::from_fn(move || match receiver.recv() {
        Ok(batch) => batch.map(|batch| batch.map_err(unreadable)),
        Err(_) => Some(Err(unreadable("it is damaged"))),
    });
    let first = received.next().unwrap_or_else(|| Err(unreadable("it has no columns")));
    let schema = first.map_err(|cause| Error::in_file(&name, cause))?.schema();
    let batches = received.map(|batch| batch.map_err(|cause| ArrowError::ExternalError(cause.into())));
    Ok(Box::new(RecordBatchIterator::new(batches, schema)))
}
