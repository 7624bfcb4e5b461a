//! What a statement asks for. Unquoted names are already in lower case.

use std::fmt;
use std::sync::Arc;

use datafusion::sql::sqlparser::ast;
use evenkeel_error::Place;

use super::{Ddl, GrantChange, Name, ObjectKind, Options, RefreshMode, Verb, Write, quote_name};

#[derive(Clone, Debug)]
pub enum Statement {
    Query(Query),
    Explain {
        query: Query,
        analyze: bool,
        verbose: bool,
    },
    /// `INSERT`, `UPDATE`, `DELETE` or `MERGE`.
    Write(Box<Write>),
    Ddl(Ddl),
    ExplainRefresh(Name),
    ExplainChange(Box<ExplainChange>),
    /// `REFRESH ... WITH DRY RUN`.
    DryRefresh {
        name: Name,
        mode: Option<RefreshMode>,
    },
    Erase(Erase),
    Optimize(Option<Name>),
    Vacuum(Option<Name>),
    /// Statistics are kept with every write, so it only checks the names.
    Analyze(Vec<Name>),
    /// No path means standard input, and no columns means all of them.
    CopyFrom {
        table: Name,
        columns: Vec<String>,
        path: Option<String>,
        options: Options,
    },
    /// No path means standard output. `COPY t TO` is given as a query too.
    CopyTo {
        query: Query,
        path: Option<String>,
        options: Options,
    },
    RetryQuarantine(Name),
    Subscribe(Box<Subscribe>),
    User(UserChange),
    Grant(GrantChange),
    /// `None` takes the session's default.
    Begin {
        is_read_only: Option<bool>,
    },
    Savepoint(Savepoint, String),
    Commit,
    Rollback,
    Session(SessionCommand),
    Show(Show),
}

/// A statement that changes nothing but its session.
#[derive(Clone, Debug)]
pub enum SessionCommand {
    /// No value means the default. A local one lasts until its transaction ends.
    Set {
        name: String,
        value: Option<String>,
        is_local: bool,
    },
    /// Every transaction meets every isolation level, so only this is left to say.
    SetTransaction {
        is_read_only: Option<bool>,
    },
    ResetAll,
    Discard(Discard),
    Lock(Vec<Name>),
    Unlisten,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Discard {
    All,
    Temporary,
    /// Plans or sequences, of which a session keeps none.
    Nothing,
}

impl From<SessionCommand> for Statement {
    fn from(command: SessionCommand) -> Self {
        Self::Session(command)
    }
}

impl Statement {
    /// Whether it gives rows as a query does, which `COPY` and a write with `RETURNING` do not.
    pub fn gives_rows(&self) -> bool {
        matches!(
            self,
            Self::Query(_)
                | Self::Explain { .. }
                | Self::Show(_)
                | Self::ExplainRefresh(_)
                | Self::ExplainChange(_)
                | Self::DryRefresh { .. }
                | Self::Erase(_)
        )
    }
}

impl From<Ddl> for Statement {
    fn from(ddl: Ddl) -> Self {
        Self::Ddl(ddl)
    }
}

#[derive(Clone, Debug)]
pub struct Erase {
    pub table: Name,
    /// An expression, as SQL.
    pub condition: String,
    pub is_dry_run: bool,
}

#[derive(Clone, Debug)]
pub struct ExplainChange {
    pub view: Name,
    pub from: ReadClause,
    /// `None` is the latest version.
    pub to: Option<ReadClause>,
    /// An expression over the view's columns, as SQL.
    pub condition: Option<String>,
}

/// `COPY (SUBSCRIBE table WITH (options)) TO STDOUT WITH (copy_options)`.
#[derive(Clone, Debug)]
pub struct Subscribe {
    pub table: Name,
    pub options: Options,
    pub copy_options: Options,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Savepoint {
    Set,
    Release,
    RollBack,
}

/// The options are `password` and `role`.
#[derive(Clone, Debug)]
pub enum UserChange {
    Create { name: String, options: Options, if_not_exists: bool },
    Alter { name: String, options: Options },
    Drop { name: String, if_exists: bool },
}

impl UserChange {
    pub fn verb(&self) -> Verb {
        match self {
            Self::Create { .. } => Verb::CreateUser,
            Self::Alter { .. } => Verb::AlterUser,
            Self::Drop { .. } => Verb::DropUser,
        }
    }
}

/// Without the password.
impl fmt::Display for UserChange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Self::Create { name, .. } | Self::Alter { name, .. } | Self::Drop { name, .. }) = self;
        write!(f, "{} {}", self.verb(), quote_name(name))
    }
}

/// A query, ready for [`Planner::query`](super::Planner::query).
#[derive(Clone, Debug)]
pub struct Query {
    /// The query as the user wrote it.
    pub text: String,
    /// Whether places in the tree are places in the statement.
    pub(super) typed: bool,
    pub(super) tree: Arc<ast::Query>,
    pub(super) mentions: Arc<Mentions>,
}

/// What a statement says that its syntax tree has no room for.
#[derive(Debug, Default)]
pub(super) struct Mentions {
    /// A table's name refers to one of these by a last part that holds [`MARK`] and the index.
    pub qualifiers: Vec<Qualifier>,
    pub hidden: Vec<String>,
}

/// Sets generated names apart from any that a user can write.
pub(super) const MARK: char = '\u{1}';

/// What follows a table's name to say how it is read.
#[derive(Clone, Debug, Default)]
pub(super) struct Qualifier {
    pub read: Option<ReadClause>,
    pub partitions: Option<Vec<Vec<ast::Expr>>>,
}

/// `FOR ... AS OF x` or `@function(...)`, to be evaluated by [`Planner::read`](super::Planner::read).
#[derive(Clone, Debug)]
pub struct ReadClause {
    pub(super) form: ReadForm,
    pub(super) place: Option<Place>,
}

#[derive(Clone, Debug)]
pub(super) enum ReadForm {
    Version(Box<ast::Expr>),
    Time(Box<ast::Expr>),
    SourceTime(Box<ast::Expr>),
    History(Vec<Argument>),
    Incr(Vec<Argument>),
    Lookup,
    Snapshot,
    Reset,
}

#[derive(Clone, Debug)]
pub(super) struct Argument {
    pub name: String,
    pub value: ast::Expr,
    pub place: Option<Place>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Show {
    Objects {
        kind: ObjectKind,
        schema: Option<String>,
    },
    /// `SHOW COLUMNS` and `DESCRIBE`.
    Columns(Name),
    Create {
        kind: ObjectKind,
        name: Name,
    },
    /// `None` is `SHOW ALL`.
    Setting(Option<String>),
    Users,
    Grants,
}
