//! Writes Delta Lake's log. Each entry also notes the whole state after it, so the next needs to read only that one.
//! For the files in manifests, the state has only the names of their `lists`.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Schema};
use evenkeel_io::files::{self as io, write_whole};
use evenkeel_store::Table;
use parquet::arrow::ArrowWriter;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::data::{self, Added, Present, guid};
use super::lists::{self, Described, Lists};
use super::schema::Published;
use super::stats;
use crate::{Error, Result};

pub(super) const FOLDER: &str = "_delta_log";
const ENTRIES_PER_CHECKPOINT: u64 = 20;
/// How long a reader may go on with a version that has been replaced.
const GRACE_MILLIS: i64 = 3_600_000;

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct State {
    id: String,
    schema: String,
    /// Those of the loose segments.
    files: Vec<Added>,
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    lists: BTreeSet<String>,
    /// When each file that is no longer needed was last.
    retired: BTreeMap<String, i64>,
}

impl State {
    fn heading(&self) -> [Value; 2] {
        let mut features = vec!["deletionVectors"];
        features.extend(self.schema.contains("\"timestamp_ntz\"").then_some("timestampNtz"));
        let protocol = json!({"minReaderVersion": 3, "minWriterVersion": 7, "readerFeatures": features, "writerFeatures": features});
        let metadata = json!({
            "id": self.id, "format": {"provider": "parquet", "options": {}}, "schemaString": self.schema,
            "partitionColumns": [], "configuration": {"delta.enableDeletionVectors": "true"},
        });
        [json!({"protocol": protocol}), json!({"metaData": metadata})]
    }
}

fn reference(file: &Added) -> Value {
    let mut body = json!({"path": file.path, "partitionValues": {}, "size": file.size, "dataChange": true});
    if let Some((_, description)) = &file.deleted {
        body["deletionVector"] = description.clone();
    }
    body
}

fn add(Described { file, stats }: &Described, changes_data: bool, now: i64) -> Value {
    let mut body = reference(file);
    body["modificationTime"] = now.into();
    body["stats"] = stats.as_str().into();
    body["dataChange"] = changes_data.into();
    json!({"add": body})
}

fn remove(file: &Added, now: i64) -> Value {
    let mut body = reference(file);
    body["deletionTimestamp"] = now.into();
    json!({"remove": body})
}

/// A random GUID, of version 4 and the standard variant.
fn new_id() -> String {
    let fixed_bits = (0xF << 76) | (0b11 << 62);
    guid((fastrand::u128(..) & !fixed_bits) | (0x4 << 76) | (0b10 << 62))
}

/// Of the files in `folder` itself.
fn names(folder: &Path) -> Result<Vec<String>> {
    let own = io::list(folder)?.into_iter().filter(|file| file.path.parent() == Some(folder));
    Ok(own.filter_map(|file| Some(file.path.file_name()?.to_str()?.to_owned())).collect())
}

/// The names in the log, each with its entry's number.
fn entries(log: &Path) -> Result<Vec<(u64, String)>> {
    let names = names(log)?;
    Ok(names.into_iter().filter_map(|name| Some((name.split('.').next()?.parse().ok()?, name))).collect())
}

fn read_state(path: &Path) -> Result<State> {
    let text = String::from_utf8_lossy(&io::read(path)?).into_owned();
    let first: Option<Value> = text.lines().next().and_then(|line| serde_json::from_str(line).ok());
    first.and_then(|first| State::deserialize(first["commitInfo"].get("evenkeel")?).ok()).ok_or_else(|| {
        Error::invalid(format!(
            "{} is another writer's: delete the table's folder, and it is published anew",
            path.display()
        ))
    })
}

/// The log's next entry. The files that it names are in place, but no reader sees them yet.
pub(super) struct Entry<'a> {
    folder: &'a Path,
    /// In milliseconds.
    now: i64,
    /// The names in the log, each with its entry's number.
    earlier: Vec<(u64, String)>,
    state: State,
    /// The state's own files.
    loose: Vec<Described>,
    /// A line for each; `None` if the table is published as it is.
    actions: Option<String>,
    /// Whether the time is up for a file that is no longer needed.
    has_spent_files: bool,
}

fn entry_path(folder: &Path, number: u64) -> PathBuf {
    folder.join(FOLDER).join(format!("{number:020}.json"))
}

impl<'a> Entry<'a> {
    pub fn prepare(folder: &'a Path, table: &Table, now: i64) -> Result<Self> {
        let earlier = entries(&folder.join(FOLDER))?;
        let last = earlier.iter().map(|(number, _)| *number).max();
        let old = last.map(|last| read_state(&entry_path(folder, last))).transpose()?.unwrap_or_default();
        // Earlier releases wrote the id without hyphens, and files without bounds. One entry mends both.
        let id = match last {
            Some(_) => u128::from_str_radix(&old.id, 16).map_or(old.id.clone(), guid),
            None => new_id(),
        };
        let has_new_id = id != old.id;
        let columns = &table.def().columns;
        let schema = Published::of(columns);
        let groups = table.stored_groups()?;
        let names = groups.iter().map(|group| lists::name(group, columns)).collect::<Result<Vec<_>>>()?;
        let lists = names.iter().flatten().cloned().collect();
        let mut state =
            State { id, schema: schema.text.clone(), files: Vec::new(), lists, retired: old.retired.clone() };

        // Only the files outside the lists that both states have are compared.
        let lists = Lists::of(folder);
        let mut before = old.files.clone();
        for name in old.lists.difference(&state.lists) {
            before.extend(lists.read(name)?.into_iter().map(|it| it.file));
        }
        let present = match state.lists.is_empty() {
            true => Present::listed(folder)?,
            false => Present::at_least(folder, before.iter()),
        };
        let was_there: HashSet<&Added> = before.iter().collect();
        let mut after = HashSet::new();
        let mut additions = String::new();
        let mut loose = Vec::new();
        for (group, name) in groups.iter().zip(&names) {
            if name.as_ref().is_some_and(|name| old.lists.contains(name)) {
                continue;
            }
            let mut described = Vec::new();
            for stored in table.stored_rows(group)? {
                let file = data::add(table, &stored, &schema, folder, &present)?;
                let is_new = !was_there.contains(&file);
                after.insert(file.clone());
                let file = Described { file, stats: stats::of(table, &stored)? };
                if is_new || has_new_id {
                    additions += &line(&add(&file, is_new, now));
                }
                described.push(file);
            }
            match name {
                Some(name) => lists.write(name, &described)?,
                None => loose = described,
            }
        }
        state.files = loose.iter().map(|it| it.file.clone()).collect();

        let live: HashSet<&String> = after.iter().flat_map(Added::names).collect();
        let retiring = before.iter().flat_map(Added::names).filter(|name| !live.contains(name));
        state.retired.extend(retiring.map(|name| (name.clone(), now)));
        let retired = state.retired.len();
        state.retired.retain(|_, since| now - *since < GRACE_MILLIS);
        let has_spent_files = state.retired.len() < retired;

        let has_new_heading = has_new_id || old.schema != state.schema;
        let actions = (has_new_heading || old.files != state.files || old.lists != state.lists).then(|| {
            let heading = state.heading().into_iter().filter(|_| has_new_heading);
            let removals = before.iter().filter(|file| !after.contains(*file)).map(|file| remove(file, now));
            heading.chain(removals).map(|action| line(&action)).chain([additions]).collect()
        });
        Ok(Self { folder, now, earlier, state, loose, actions, has_spent_files })
    }

    /// `version` is the database's.
    pub fn commit(self, version: i64) -> Result<()> {
        let Self { folder, now, state, .. } = &self;
        let log = folder.join(FOLDER);
        let number = self.earlier.iter().map(|(number, _)| number + 1).max().unwrap_or(0);
        let is_checkpoint = number > 0 && number.is_multiple_of(ENTRIES_PER_CHECKPOINT);
        if let Some(actions) = &self.actions {
            let info = json!({"timestamp": now, "operation": "WRITE", "userMetadata": format!("evenkeel version {version}"), "evenkeel": state});
            io::sync_folder(folder)?;
            write_whole(&entry_path(folder, number), (line(&json!({"commitInfo": info})) + actions).as_bytes())?;
            if is_checkpoint {
                self.checkpoint(number)?;
                let mut outdated = self.earlier.iter().filter(|(old, _)| old + 2 * ENTRIES_PER_CHECKPOINT < number);
                outdated.try_for_each(|(_, name)| io::remove(&log.join(name)))?;
            }
        }
        Lists::of(folder).remove_all_but(&state.lists)?;
        // A table with lists is gone through only with a checkpoint, or by a VACUUM that finds it at rest.
        let is_due = if self.actions.is_some() { is_checkpoint } else { self.has_spent_files };
        if state.lists.is_empty() || is_due { self.remove_spent_files() } else { Ok(()) }
    }

    /// Calls `visit` with all the table's files, some at a time.
    fn for_all_files(&self, mut visit: impl FnMut(&[Described]) -> Result<()>) -> Result<()> {
        let lists = Lists::of(self.folder);
        self.state.lists.iter().try_for_each(|name| visit(&lists.read(name)?))?;
        visit(&self.loose)
    }

    fn remove_spent_files(&self) -> Result<()> {
        let mut spent: HashSet<String> = names(self.folder)?.into_iter().collect();
        spent.retain(|name| !self.state.retired.contains_key(name));
        self.for_all_files(|files| {
            for name in files.iter().flat_map(|it| it.file.names()) {
                spent.remove(name);
            }
            Ok(())
        })?;
        Ok(spent.iter().try_for_each(|name| io::remove(&self.folder.join(name)))?)
    }

    fn checkpoint(&self, number: u64) -> Result<()> {
        let failed = |error: parquet::errors::ParquetError| Error::internal(error.to_string());
        let schema = checkpoint_schema();
        let mut writer = ArrowWriter::try_new(Vec::new(), schema.clone(), None).map_err(failed)?;
        let mut size = 0;
        let mut write = |actions: &[Value]| {
            size += actions.len();
            let mut decoder = arrow::json::ReaderBuilder::new(schema.clone())
                .with_batch_size(actions.len().max(1))
                .build_decoder()?;
            decoder.serialize(actions)?;
            decoder.flush()?.iter().try_for_each(|batch| writer.write(batch).map_err(failed))
        };
        write(&self.state.heading())?;
        self.for_all_files(|files| write(&files.iter().map(|file| add(file, true, self.now)).collect::<Vec<_>>()))?;
        let log = self.folder.join(FOLDER);
        let bytes = writer.into_inner().map_err(failed)?;
        write_whole(&log.join(format!("{number:020}.checkpoint.parquet")), bytes.as_slice())?;
        write_whole(&log.join("_last_checkpoint"), json!({"version": number, "size": size}).to_string().as_bytes())?;
        Ok(())
    }
}

fn line(action: &Value) -> String {
    format!("{action}\n")
}

fn checkpoint_schema() -> Arc<Schema> {
    use DataType::{Boolean, Int32, Int64, Utf8};
    let plain = |name: &str, of: DataType| Field::new(name, of, true);
    let group = |name: &str, fields: Vec<Field>| Field::new_struct(name, fields, true);
    let list = |name: &str| Field::new_list(name, plain("element", Utf8), true);
    let map = |name: &str| {
        Field::new_map(name, "key_value", Field::new("key", Utf8, false), plain("value", Utf8), false, true)
    };
    let vector = [
        ("storageType", Utf8),
        ("pathOrInlineDv", Utf8),
        ("offset", Int32),
        ("sizeInBytes", Int32),
        ("cardinality", Int64),
    ];
    let file = [("path", Utf8), ("size", Int64), ("modificationTime", Int64), ("dataChange", Boolean), ("stats", Utf8)];
    let mut file = file.map(|(name, of)| plain(name, of)).to_vec();
    file.extend([map("partitionValues"), group("deletionVector", vector.map(|(name, of)| plain(name, of)).into())]);
    let format = group("format", vec![plain("provider", Utf8), map("options")]);
    Arc::new(Schema::new(vec![
        group(
            "protocol",
            vec![
                plain("minReaderVersion", Int32),
                plain("minWriterVersion", Int32),
                list("readerFeatures"),
                list("writerFeatures"),
            ],
        ),
        group(
            "metaData",
            vec![
                plain("id", Utf8),
                format,
                plain("schemaString", Utf8),
                list("partitionColumns"),
                map("configuration"),
            ],
        ),
        group("add", file),
    ]))
}
