//! `CREATE`, `ALTER`, `DROP` and `COMMENT`, apart from what only tables and functions have.

use super::cursor::Cursor;
use super::{fold, split_name};
use crate::{
    Alteration, Comment, CommentSubject, CreateLink, CreatePipeline, CreateView, Ddl, IfExists, Name, ObjectKind,
    Options, Statement,
};
use evenkeel_error::Result;

const KINDS: [(&str, ObjectKind); 12] = [
    ("TABLE", ObjectKind::Table),
    ("VIEW", ObjectKind::View),
    ("MATERIALIZED VIEW", ObjectKind::MaterializedView),
    ("STREAM", ObjectKind::Stream),
    ("PIPELINE", ObjectKind::Pipeline),
    ("SOURCE", ObjectKind::Source),
    ("SINK", ObjectKind::Sink),
    ("ASSERTION", ObjectKind::Assertion),
    ("SCHEMA", ObjectKind::Schema),
    ("TAG", ObjectKind::Tag),
    ("FUNCTION", ObjectKind::Function),
    ("INDEX", ObjectKind::Index),
];

impl Cursor<'_> {
    fn kind_among(&mut self, kinds: &[(&str, ObjectKind)]) -> Result<ObjectKind> {
        if let Some((_, kind)) = kinds.iter().find(|(words, _)| self.eat(words)) {
            return Ok(*kind);
        }
        Err(self.expected(&format!("one of {}", kinds.iter().map(|kind| kind.0).collect::<Vec<_>>().join(", "))))
    }

    pub fn relation_kind(&mut self) -> Result<ObjectKind> {
        self.kind_among(&KINDS[..8])
    }

    pub fn name_of(&mut self, kind: ObjectKind) -> Result<Name> {
        match kind {
            ObjectKind::Schema | ObjectKind::Source | ObjectKind::Sink => self.word().map(Name::bare),
            ObjectKind::Tag => self.tag().map(Name::bare),
            _ => self.name(),
        }
    }

    pub fn create(&mut self) -> Result<Statement> {
        if self.eat("USER") {
            return self.create_user();
        }
        let replace = self.eat("OR REPLACE");
        // Every table is logged, which gives all that an unlogged one promises.
        if self.at("UNLOGGED TABLE") {
            self.eat("UNLOGGED");
        }
        if self.at("UNIQUE INDEX") {
            return Err(
                self.unsupported("a UNIQUE index is not supported; ALTER TABLE ... ADD UNIQUE (columns) enforces that")
            );
        }
        let is_temporary = self.temporary();
        let kind = self.kind_among(if is_temporary { &KINDS[..2] } else { &KINDS })?;
        let mut statement = self.create_of_kind(kind, replace)?;
        if is_temporary && let Some((name, _)) = statement.names_mut().into_iter().next() {
            self.make_temporary(name)?;
        }
        Ok(statement)
    }

    pub fn temporary(&mut self) -> bool {
        self.eat_any(&["TEMPORARY", "TEMP", "LOCAL TEMPORARY", "LOCAL TEMP", "GLOBAL TEMPORARY", "GLOBAL TEMP"])
    }

    pub fn make_temporary(&self, name: &mut Name) -> Result<()> {
        match name.schema.replace(Name::TEMPORARY.to_owned()) {
            Some(schema) if schema != Name::TEMPORARY => {
                Err(self.refuse(format!("a temporary object cannot be in {schema}")))
            }
            _ => Ok(()),
        }
    }

    fn create_of_kind(&mut self, kind: ObjectKind, replace: bool) -> Result<Statement> {
        if kind == ObjectKind::Index && !replace {
            return self.create_index();
        }
        if replace && self.at("IF NOT EXISTS") {
            return Err(self.refuse("OR REPLACE and IF NOT EXISTS contradict each other; keep one"));
        }
        let otherwise = if replace { IfExists::Replace } else { IfExists::Fail };
        let if_exists = if self.eat("IF NOT EXISTS") { IfExists::Skip } else { otherwise };
        match kind {
            ObjectKind::Table => self.create_table(if_exists),
            ObjectKind::View => self.create_view(if_exists, false),
            ObjectKind::MaterializedView => self.create_view(if_exists, true),
            ObjectKind::Assertion => self.create_assertion(if_exists),
            ObjectKind::Stream => self.create_stream(if_exists),
            ObjectKind::Pipeline => self.create_pipeline(if_exists),
            ObjectKind::Source | ObjectKind::Sink => self.create_link(kind, if_exists),
            ObjectKind::Schema if replace => Err(self.refuse("a schema cannot be replaced; use IF NOT EXISTS")),
            ObjectKind::Schema => {
                Ok(Ddl::CreateSchema { name: self.word()?, if_not_exists: if_exists == IfExists::Skip }.into())
            }
            ObjectKind::Tag => Ok(Ddl::CreateTag { name: self.tag()?, if_exists }.into()),
            ObjectKind::Function => self.create_function(if_exists),
            ObjectKind::Index => Err(self.refuse("an index cannot be replaced; drop it first")),
            ObjectKind::Database => Err(self.refuse("a database is made by opening its folder")),
        }
    }

    fn tag(&mut self) -> Result<String> {
        self.string().map_or_else(|| self.word(), Ok)
    }

    fn create_view(&mut self, if_exists: IfExists, materialized: bool) -> Result<Statement> {
        let (name, columns) = (self.name()?, self.optional_column_list()?);
        let mut options = Options::default();
        if materialized {
            self.materialized_view_clauses(&mut options)?;
        } else {
            self.with_options(&mut options)?;
            options.check(&["dialect"])?;
        }
        self.expect("AS")?;
        let query = self.query()?;
        // A materialized view is always filled, so the REFRESH that follows WITH NO DATA finds nothing to do.
        if materialized {
            self.with_data();
        }
        Ok(Ddl::CreateView(Box::new(CreateView { name, if_exists, materialized, columns, options, query })).into())
    }

    fn create_pipeline(&mut self, if_exists: IfExists) -> Result<Statement> {
        let name = self.name()?;
        self.expect("INTO")?;
        let (into, columns, mut options) = (self.table()?, self.optional_column_list()?, Options::default());
        self.with_options(&mut options)?;
        self.expect("AS")?;
        let (query, emits_on_close) = (self.query()?, self.emits_on_close);
        self.emits_on_close = false;
        let create = CreatePipeline { name, if_exists, into, columns, options, query, emits_on_close };
        Ok(Ddl::CreatePipeline(Box::new(create)).into())
    }

    fn create_stream(&mut self, if_exists: IfExists) -> Result<Statement> {
        let name = self.name()?;
        self.expect("ON")?;
        self.eat_any(&["TABLE", "MATERIALIZED VIEW", "VIEW"]);
        let (source, mut options) = (self.name()?, Options::default());
        self.with_options(&mut options)?;
        Ok(Ddl::CreateStream { name, source, options, if_exists }.into())
    }

    fn create_link(&mut self, kind: ObjectKind, if_exists: IfExists) -> Result<Statement> {
        let (name, mut options) = (self.name_of(kind)?, Options::default());
        let has_table = if kind == ObjectKind::Sink { self.expect("FROM").map(|()| true)? } else { self.eat("INTO") };
        let table = has_table.then(|| self.table()).transpose()?;
        if !self.with_options(&mut options)? {
            return Err(self.expected("WITH (connector = ...)"));
        }
        Ok(Ddl::CreateLink(Box::new(CreateLink { kind, name, if_exists, table, options })).into())
    }

    pub fn drop(&mut self) -> Result<Statement> {
        if self.eat("USER") {
            return self.drop_user();
        }

        let kind = self.kind_among(&KINDS)?;
        if kind == ObjectKind::Index {
            self.eat("CONCURRENTLY");
        }
        let if_exists = self.eat("IF EXISTS");
        if kind == ObjectKind::Function {
            let functions = self.list(Self::signature)?;
            return Ok(Ddl::DropFunctions { functions, if_exists, cascade: self.cascade() }.into());
        }
        let names = self.list(|cursor| cursor.name_of(kind))?;
        Ok(Ddl::Drop { kind, names, if_exists, cascade: self.cascade() }.into())
    }

    fn cascade(&mut self) -> bool {
        !self.eat("RESTRICT") && self.eat("CASCADE")
    }

    pub fn comment(&mut self) -> Result<Statement> {
        self.expect("ON")?;
        let (name, subject) = if self.eat("COLUMN") {
            let parts = self.dotted()?;
            let Some((column, table)) = parts.split_last().filter(|(_, table)| !table.is_empty()) else {
                return Err(self.refuse("name the column with its table: COMMENT ON COLUMN orders.amount"));
            };
            (split_name(&table.iter().collect::<Vec<_>>())?.0, CommentSubject::Column(fold(column)))
        } else if let Some((_, kind)) = KINDS[..3].iter().find(|(words, _)| self.eat(words)) {
            (self.name()?, CommentSubject::Object(*kind))
        } else {
            return Err(self.unsupported("only a TABLE, COLUMN, VIEW or MATERIALIZED VIEW takes a comment"));
        };
        self.expect("IS")?;
        let text = match self.string() {
            Some(text) => Some(text).filter(|text| !text.is_empty()),
            None if self.eat("NULL") => None,
            None => return Err(self.expected("a comment in single quotes, or NULL")),
        };
        Ok(Ddl::Comment(Comment { name, subject, text }).into())
    }

    /// A catalog has one database, and clients call it by any name.
    fn alter_database(&mut self) -> Result<Statement> {
        if !self.at("SET") && !self.at("RESET") {
            self.word()?;
        }
        let dialect = if self.eat_any(&["RESET DIALECT", "RESET ALL"]) {
            None
        } else if self.eat("SET DIALECT") {
            self.assigned_dialect()?
        } else {
            return Err(self.expected("SET dialect or RESET dialect"));
        };
        Ok(Ddl::AlterDatabase { dialect: dialect.unwrap_or_default() }.into())
    }

    pub fn alter(&mut self) -> Result<Statement> {
        if self.eat("USER") {
            return self.alter_user();
        }
        if self.eat("DATABASE") {
            return self.alter_database();
        }

        let kind = if self.eat("INDEX") { ObjectKind::Index } else { self.relation_kind()? };
        let if_exists = self.eat("IF EXISTS");
        // No table inherits from another.
        if kind == ObjectKind::Table && !self.at_ahead(1, "RENAME") {
            self.eat("ONLY");
        }
        let name = self.name_of(kind)?;
        Ok(Ddl::Alter { kind, name, if_exists, changes: self.list(|cursor| cursor.alteration(kind))? }.into())
    }

    fn alteration(&mut self, kind: ObjectKind) -> Result<Alteration> {
        if self.eat("RENAME TO") {
            return self.name().map(Alteration::Rename);
        }
        if !kind.is_link() && kind != ObjectKind::Index && self.eat("SET SCHEMA") {
            return self.word().map(Alteration::SetSchema);
        }
        for (word, change) in
            [("RESYNC", Alteration::Resync), ("PAUSE", Alteration::Pause), ("RESUME", Alteration::Resume)]
        {
            if kind.is_link() && self.eat(word) {
                return Ok(change);
            }
        }
        if !matches!(kind, ObjectKind::View | ObjectKind::Index) && self.eat("SET") {
            self.eat("PROPERTIES");
            let mut options = Options::default();
            self.option_list(&mut options)?;
            return Ok(Alteration::SetOptions(options));
        }
        match kind {
            ObjectKind::Table => self.table_alteration(),
            ObjectKind::View | ObjectKind::Index => Err(self.expected("RENAME TO")),
            ObjectKind::Source | ObjectKind::Sink => {
                Err(self.expected("PAUSE, RESUME, RESYNC, RENAME TO or SET (...)"))
            }
            _ => Err(self.expected("RENAME TO or SET (...)")),
        }
    }
}
