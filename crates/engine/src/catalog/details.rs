//! What the engine records about each kind of object. These types are stored as JSON, so their spelling is part of the
//! format.

use std::collections::BTreeMap;
use std::sync::Arc;

use evenkeel_store::{
    ChangeKind, ColumnId, Definition, Name, Object, ObjectId, Opaque, Snapshot, TableDef, Transaction,
};
use serde::{Deserialize, Serialize};

use super::assertions::Assertion;
use super::describe;
use super::erasures::Erasure;
use super::grants::Grants;
use super::users::User;
use crate::sql::{self, Dialect, ObjectKind, SqlFunction};
use crate::{Error, Result};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Details {
    Schema,
    Tag,
    Table(TableDetails),
    View(BoundQuery),
    MaterializedView(ViewDetails),
    Pipeline(ViewDetails),
    Stream(StreamDetails),
    Source(LinkDetails),
    Sink(LinkDetails),
    /// All the functions of one name.
    Function {
        overloads: Vec<Arc<SqlFunction>>,
    },
    Index(IndexDetails),
    /// What `ALTER DATABASE` has set.
    Database {
        dialect: Dialect,
    },
    /// A source that was dropped, until what it holds upstream has been let go of.
    Retired {
        source: ObjectId,
        name: String,
        link: LinkDetails,
    },
    User(User),
    /// What one user, or `PUBLIC`, has been granted.
    Grants(Arc<Grants>),
    Erasure(Erasure),
    /// A table that serves `owner` and goes with it.
    Internal {
        owner: ObjectId,
        role: Role,
    },
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct TableDetails {
    pub primary_key: Vec<ColumnId>,
    pub partition_by: Vec<ColumnId>,
    pub cluster_by: Vec<ColumnId>,
    pub sequence: Vec<ColumnId>,
    pub partition_retention: Option<i64>,
    pub on_new_column: NewColumn,
    /// The columns whose types a load chose, and a later load may therefore widen.
    pub inferred: Vec<ColumnId>,
    pub watermark: Option<WatermarkRule>,
    pub idle_timeout: Option<i64>,
    /// `None` is the default, and `i64::MAX` no limit.
    pub max_future: Option<i64>,
    /// The pipeline whose output this is; 0 once that has been dropped.
    pub written_by: Option<ObjectId>,
    /// The columns to which that pipeline gives a watermark.
    pub given_watermarks: Vec<ColumnId>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub publish: bool,
    /// The table that it is a clone of, the one that that is a clone of, and so on.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub cloned_from: Vec<ObjectId>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct WatermarkRule {
    pub column: ColumnId,
    pub delay: i64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum NewColumn {
    #[default]
    Add,
    Ignore,
    Quarantine,
    Fail,
}

/// A query's text, with what each name in it stood for. It follows its tables through renames and added columns.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct BoundQuery {
    pub sql: String,
    /// New names for the query's first columns.
    pub names: Vec<String>,
    /// Those of its functions and of the names in their bodies too.
    pub bindings: Vec<Binding>,
    #[serde(default, skip_serializing_if = "Dialect::is_default")]
    pub dialect: Dialect,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Binding {
    pub name: Name,
    pub object: ObjectId,
    /// The table's columns under the names that they had. Empty for a plain view or a function.
    pub columns: Vec<(ColumnId, String)>,
    /// Why the query no longer runs: the table's source has dropped or retyped a column that it needs.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub broken: Option<String>,
}

/// Of a materialized view or a pipeline.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ViewDetails {
    pub query: BoundQuery,
    pub time_zone: String,
    pub refresh: Refresh,
    pub require_incremental: bool,
    pub serve_stale: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub publish: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pipeline: Option<PipelineDetails>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub assertion: Option<Assertion>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct PipelineDetails {
    pub into: ObjectId,
    pub emits_on_close: bool,
    pub commit_empty: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Refresh {
    OnCommit,
    Manual,
    /// Microseconds.
    Every(i64),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StreamDetails {
    pub table: ObjectId,
    #[serde(rename = "type")]
    pub kind: StreamKind,
    pub max_lag: Option<i64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum StreamKind {
    MinDelta,
    AppendOnly,
    Detail,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct LinkDetails {
    /// The table of `INTO` or `FROM`.
    pub table: Option<ObjectId>,
    /// The name after `INTO`, until the first load has made that table.
    pub creates: Option<Name>,
    /// As written, but with secrets struck out.
    pub options: BTreeMap<String, String>,
    /// For each option that was written with a secret, the file that has it.
    pub secrets: BTreeMap<String, String>,
    pub resyncs: u32,
    /// Between `PAUSE` and `RESUME`.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_paused: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct IndexDetails {
    pub table: ObjectId,
    pub columns: Vec<ColumnId>,
    pub included: Vec<ColumnId>,
    /// The narrow table that has its entries, from the commit that creates it on.
    pub entries: Option<ObjectId>,
}

/// What one of the engine's own tables is for.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    Quarantine,
    LoadedFiles,
    /// The files of a table's last dump.
    DumpFiles,
    Watermarks,
    Deployments,
    /// What a source's audits have found.
    Audits,
    /// A source's copy of a table, until it is whole.
    Draft,
    /// What a view keeps between refreshes.
    State {
        fingerprint: String,
    },
    /// Some of the owner's columns, sorted by keys that are computed from them. Its own columns are those, keys first.
    Narrow {
        keys: Vec<String>,
        columns: Vec<ColumnId>,
    },
}

impl Details {
    pub fn of(object: &Object) -> Result<&Self> {
        Ok(object.definition.details.get()?)
    }

    pub fn definition(&self, name: Name, table: Option<TableDef>) -> Result<Definition> {
        Ok(Definition { name, table, pin: None, details: Opaque::new(self)?, comments: Default::default() })
    }

    pub fn save(&self, transaction: &mut Transaction, id: ObjectId) -> Result<()> {
        let details = Opaque::new(self)?;
        Ok(transaction.define(id, |definition| definition.details = details)?)
    }

    /// `None` for users and for the engine's own objects.
    pub fn kind(&self) -> Option<ObjectKind> {
        Some(match self {
            Self::Schema => ObjectKind::Schema,
            Self::Tag => ObjectKind::Tag,
            Self::Table(_) => ObjectKind::Table,
            Self::View(_) => ObjectKind::View,
            Self::MaterializedView(_) => ObjectKind::MaterializedView,
            Self::Pipeline(_) => ObjectKind::Pipeline,
            Self::Stream(_) => ObjectKind::Stream,
            Self::Source(_) => ObjectKind::Source,
            Self::Sink(_) => ObjectKind::Sink,
            Self::Function { .. } => ObjectKind::Function,
            Self::Index(_) => ObjectKind::Index,
            Self::Database { .. } => ObjectKind::Database,
            Self::Retired { .. } | Self::User(_) | Self::Grants(_) | Self::Erasure(_) | Self::Internal { .. } => {
                return None;
            }
        })
    }

    /// The objects that the definition names, and that cannot go while it stays.
    pub fn named(&self) -> Vec<ObjectId> {
        match self {
            Self::View(query)
            | Self::MaterializedView(ViewDetails { query, .. })
            | Self::Pipeline(ViewDetails { query, .. }) => {
                query.bindings.iter().map(|binding| binding.object).collect()
            }
            Self::Stream(stream) => vec![stream.table],
            Self::Source(link) | Self::Sink(link) => Vec::from_iter(link.table),
            Self::Schema
            | Self::Tag
            | Self::Table(_)
            | Self::Function { .. }
            | Self::Index(_)
            | Self::Database { .. }
            | Self::Retired { .. }
            | Self::User(_)
            | Self::Grants(_)
            | Self::Erasure(_)
            | Self::Internal { .. } => Vec::new(),
        }
    }

    pub fn table(&self) -> Option<&TableDetails> {
        if let Self::Table(table) = self { Some(table) } else { None }
    }

    /// Of a materialized view or a pipeline.
    pub fn view(&self) -> Option<&ViewDetails> {
        if let Self::MaterializedView(view) | Self::Pipeline(view) = self { Some(view) } else { None }
    }

    pub fn query(&self) -> Option<&BoundQuery> {
        if let Self::View(query) = self { Some(query) } else { Some(&self.view()?.query) }
    }

    pub fn query_mut(&mut self) -> Option<&mut BoundQuery> {
        let (Self::View(query)
        | Self::MaterializedView(ViewDetails { query, .. })
        | Self::Pipeline(ViewDetails { query, .. })) = self
        else {
            return None;
        };
        Some(query)
    }

    pub fn index(&self) -> Option<&IndexDetails> {
        if let Self::Index(index) = self { Some(index) } else { None }
    }

    /// Empty for anything but a function.
    pub fn overloads(&self) -> &[Arc<SqlFunction>] {
        if let Self::Function { overloads } = self { overloads } else { &[] }
    }
}

/// `None` for users, for the engine's own objects, and for one whose details are damaged.
pub fn kind(object: &Object) -> Option<ObjectKind> {
    Details::of(object).ok()?.kind()
}

/// That of a connection which has set none.
pub fn database_dialect(snapshot: &Snapshot) -> Result<Dialect> {
    let settings = snapshot.find(&super::database_name()).map(|object| Details::of(object)).transpose()?;
    Ok(if let Some(Details::Database { dialect }) = settings { *dialect } else { Dialect::default() })
}

pub fn table_details(object: &Object) -> Result<&TableDetails> {
    Details::of(object)?.table().ok_or_else(|| {
        let is_view = kind(object) == Some(ObjectKind::MaterializedView);
        let why =
            if is_view { "changes only with its query: write to the tables that it reads" } else { "is not a table" };
        Error::invalid(format!("{} {why}", describe(object)))
    })
}

/// As `table_details`, for a table that a statement is about to change.
pub fn writable_details<'a>(snapshot: &Snapshot, object: &'a Object) -> Result<&'a TableDetails> {
    match writer(snapshot, object) {
        Some(pipeline) => Err(Error::invalid(format!(
            "only {} writes {}: drop that first, or use another table",
            describe(pipeline),
            object.name()
        ))),
        None => table_details(object),
    }
}

/// The pipeline that writes a table.
pub fn writer<'a>(snapshot: &'a Snapshot, table: &Object) -> Option<&'a Arc<Object>> {
    snapshot.get(Details::of(table).ok()?.table()?.written_by?)
}

/// The table that a pipeline writes.
pub fn output(pipeline: &Object) -> Option<ObjectId> {
    Some(Details::of(pipeline).ok()?.view()?.pipeline?.into)
}

/// Whether it is a materialized view or a pipeline.
pub fn is_refreshed(object: &Object) -> bool {
    matches!(kind(object), Some(ObjectKind::MaterializedView | ObjectKind::Pipeline))
}

pub fn view_details(object: &Object) -> Result<&ViewDetails> {
    Details::of(object)?
        .view()
        .ok_or_else(|| Error::invalid(format!("{} is not a materialized view", describe(object))))
}

/// The object that one of the engine's own tables serves.
pub fn owner(object: &Object) -> Option<ObjectId> {
    if let Ok(Details::Internal { owner, .. }) = Details::of(object) { Some(*owner) } else { None }
}

pub fn is_published(object: &Object) -> bool {
    let Ok(details) = Details::of(object) else { return false };
    details.table().is_some_and(|table| table.publish) || details.view().is_some_and(|view| view.publish)
}

pub fn is_retired(object: &Object) -> bool {
    matches!(Details::of(object), Ok(Details::Retired { .. }))
}

impl TableDetails {
    /// Without a watermark, a definition that spelled them out would be refused.
    pub fn tidy_watermark_options(&mut self) {
        if self.watermark.is_none() {
            self.idle_timeout = None;
            self.max_future = None;
        }
    }
}

impl BoundQuery {
    /// What a name that is written in it stands for.
    pub fn binding(&self, kind: ObjectKind, name: &sql::Name) -> Option<&Binding> {
        Binding::among(&self.bindings, kind, name)
    }
}

impl Binding {
    pub fn among<'a>(bindings: &'a [Self], kind: ObjectKind, name: &sql::Name) -> Option<&'a Self> {
        let under = |key: Name| bindings.iter().find(|binding| binding.name == key);
        let by_path = name.schema.is_none().then(|| under(super::found_by_path(kind, &name.name)));
        by_path.flatten().or_else(|| under(super::filed_name(kind, name)))
    }
}

impl LinkDetails {
    pub fn of(object: &Object) -> Result<&Self> {
        let (Details::Source(link) | Details::Sink(link) | Details::Retired { link, .. }) = Details::of(object)? else {
            return Err(Error::invalid(format!("{} is not a source or sink", describe(object))));
        };
        Ok(link)
    }

    pub fn into_details(self, kind: ObjectKind) -> Details {
        if kind == ObjectKind::Source { Details::Source(self) } else { Details::Sink(self) }
    }

    pub fn connector(&self) -> String {
        self.options.get("connector").map(|name| name.trim().to_lowercase()).unwrap_or_default()
    }
}

impl From<StreamKind> for ChangeKind {
    fn from(kind: StreamKind) -> Self {
        match kind {
            StreamKind::MinDelta => Self::MinDelta,
            StreamKind::AppendOnly => Self::AppendOnly,
            StreamKind::Detail => Self::Detail,
        }
    }
}
