//! Tells statements apart by their first words, and reads the short ones.

use datafusion::sql::sqlparser::tokenizer::Token;

use super::cursor::Cursor;
use super::parse_query;
use crate::{
    Ddl, Dialect, ExplainChange, Name, ObjectKind, Options, ReadClause, ReadForm, RefreshMode, Savepoint, Show,
    Statement, quote_name,
};
use evenkeel_error::{Result, suggestion};

const FIRST_WORDS: [&str; 27] = [
    "SELECT", "WITH", "INSERT", "UPDATE", "DELETE", "MERGE", "CREATE", "ALTER", "DROP", "COPY", "TRUNCATE", "EXPLAIN",
    "REFRESH", "RESTORE", "OPTIMIZE", "VACUUM", "RETRY", "BEGIN", "COMMIT", "ROLLBACK", "SHOW", "DESCRIBE", "COMMENT",
    "ANALYZE", "GRANT", "REVOKE", "ERASE",
];

impl Cursor<'_> {
    pub fn statement(&mut self) -> Result<Statement> {
        if self.at_write() || self.at_query() || self.at("TABLE") {
            return self.query_or_write();
        }
        let Token::Word(first) = self.peek(0) else { return Err(self.expected("a statement")) };
        let first = first.to_string().to_uppercase();
        let read: fn(&mut Self) -> Result<Statement> = match first.as_str() {
            "CREATE" => Self::create,
            "ALTER" => Self::alter,
            "DROP" => Self::drop,
            "COPY" => Self::copy,
            "TRUNCATE" => Self::truncate,
            "EXPLAIN" => Self::explain,
            "REFRESH" => Self::refresh,
            "RESTORE" => Self::restore,
            "OPTIMIZE" => |cursor| cursor.optional_table().map(Statement::Optimize),
            "VACUUM" => Self::vacuum,
            "ANALYZE" | "ANALYSE" => Self::analyze,
            "COMMENT" => Self::comment,
            "ERASE" => Self::erase,
            "GRANT" => |cursor| cursor.grant(false),
            "REVOKE" => |cursor| cursor.grant(true),
            "RETRY" => {
                |cursor| cursor.expect("QUARANTINE").and_then(|()| cursor.table()).map(Statement::RetryQuarantine)
            }
            "BEGIN" | "START" => Self::begin,
            "COMMIT" | "END" => Self::commit,
            "ROLLBACK" | "ABORT" => Self::rollback,
            "SAVEPOINT" => |cursor| cursor.savepoint(Savepoint::Set),
            "RELEASE" => |cursor| cursor.savepoint(Savepoint::Release),
            "SUBSCRIBE" => return Err(self.refuse("a subscription is written COPY (SUBSCRIBE name) TO STDOUT")),
            "SET" => Self::set,
            "RESET" => Self::reset,
            "DISCARD" => Self::discard,
            "LOCK" => Self::lock,
            "UNLISTEN" => Self::unlisten,
            "SHOW" => |cursor| cursor.show().map(Statement::Show),
            "DESCRIBE" | "DESC" => |cursor| Ok(Statement::Show(Show::Columns(cursor.table()?))),
            _ => {
                let hint = suggestion(&first, FIRST_WORDS);
                return Err(self.syntax_error(format!("{first} does not start a supported statement{hint}")));
            }
        };
        self.parser.advance_token();
        read(self)
    }

    /// A name, with or without `TABLE` before it.
    pub fn table(&mut self) -> Result<Name> {
        self.eat("TABLE");
        self.name()
    }

    fn optional_table(&mut self) -> Result<Option<Name>> {
        if self.at_end() { Ok(None) } else { self.table().map(Some) }
    }

    fn vacuum(&mut self) -> Result<Statement> {
        self.eat("ANALYZE");
        self.optional_table().map(Statement::Vacuum)
    }

    fn analyze(&mut self) -> Result<Statement> {
        self.eat("VERBOSE");
        let table = |cursor: &mut Self| {
            let name = cursor.table()?;
            cursor.optional_column_list().map(|_| name)
        };
        Ok(Statement::Analyze(if self.at_end() { Vec::new() } else { self.list(table)? }))
    }

    fn truncate(&mut self) -> Result<Statement> {
        self.eat("TABLE");
        let tables = self.list(Self::name)?;
        // There are no sequences to restart, and a foreign key only refuses.
        self.eat_any(&["RESTART IDENTITY", "CONTINUE IDENTITY"]);
        self.eat_any(&["CASCADE", "RESTRICT"]);
        Ok(Ddl::Truncate(tables).into())
    }

    fn commit(&mut self) -> Result<Statement> {
        self.eat_any(&["TRANSACTION", "WORK"]);
        Ok(Statement::Commit)
    }

    fn explain(&mut self) -> Result<Statement> {
        if self.eat("REFRESH") {
            self.eat_any(&["MATERIALIZED VIEW", "PIPELINE", "ASSERTION"]);
            return self.name().map(Statement::ExplainRefresh);
        }
        if self.eat("CHANGE") {
            return self.explain_change();
        }
        let (analyze, verbose) = (self.eat("ANALYZE"), self.eat("VERBOSE"));
        if !self.at_query() {
            return Err(self.expected("a query, CHANGE or REFRESH MATERIALIZED VIEW"));
        }
        Ok(Statement::Explain { query: self.query()?, analyze, verbose })
    }

    fn explain_change(&mut self) -> Result<Statement> {
        self.eat("MATERIALIZED VIEW");
        let view = self.name()?;
        let from = self.moment("FROM")?;
        let to = self.at("TO").then(|| self.moment("TO")).transpose()?;
        let condition = self.eat("WHERE").then(|| self.expression_text()).transpose()?.map(str::to_owned);
        Ok(Statement::ExplainChange(Box::new(ExplainChange { view, from, to, condition })))
    }

    fn refresh(&mut self) -> Result<Statement> {
        if self.eat("PIPELINE") {
            return Ok(Ddl::RefreshPipeline(self.name()?).into());
        }
        if !self.eat("MATERIALIZED VIEW") {
            return Err(self.expected("MATERIALIZED VIEW or PIPELINE"));
        }
        // A refresh never stops readers.
        self.eat("CONCURRENTLY");
        let name = self.name()?;
        self.eat("WITH DATA");
        let mode = if self.eat("INCREMENTAL") {
            Some(RefreshMode::Incremental)
        } else {
            self.eat_any(&["COMPLETE", "FULL"]).then_some(RefreshMode::Complete)
        };
        if self.eat("WITH DRY RUN") {
            return Ok(Statement::DryRefresh { name, mode });
        }
        Ok(Ddl::Refresh { name, mode }.into())
    }

    fn restore(&mut self) -> Result<Statement> {
        let table = self.table()?;
        Ok(Ddl::Restore { table, to: self.moment("TO")? }.into())
    }

    /// `word`, and then a version, a tag or a time.
    fn moment(&mut self, word: &str) -> Result<ReadClause> {
        let mut eat_either = |nouns: [&str; 2]| nouns.iter().any(|noun| self.eat(&format!("{word} {noun}")));
        let form = if eat_either(["VERSION", "TAG"]) {
            ReadForm::Version
        } else if eat_either(["TIME", "TIMESTAMP"]) {
            ReadForm::Time
        } else {
            return Err(self.expected(&format!("{word} VERSION or {word} TIME")));
        };
        self.eat("AS OF");
        let place = self.place();
        Ok(ReadClause { form: form(Box::new(self.expression()?)), place })
    }

    fn copy(&mut self) -> Result<Statement> {
        if self.eat_token(&Token::LParen) {
            if self.eat("SUBSCRIBE") {
                return self.subscribe();
            }
            let query = self.query()?;
            self.expect_token(&Token::RParen)?;
            self.expect("TO")?;
            return Ok(Statement::CopyTo { query, path: self.path("STDOUT")?, options: self.copy_options()? });
        }
        let first = self.parser.index();
        let (table, read) = self.name_and_read()?;
        let (source, columns) = (self.text_since(first), self.optional_column_list()?);
        if read.is_none() && self.eat("FROM") {
            return Ok(Statement::CopyFrom {
                table,
                columns,
                path: self.path("STDIN")?,
                options: self.copy_options()?,
            });
        }
        if !self.eat("TO") {
            return Err(self.expected(if read.is_none() { "FROM or TO" } else { "TO" }));
        }
        let quoted: Vec<_> = columns.iter().map(|column| quote_name(column)).collect();
        let list = if quoted.is_empty() { "*".to_owned() } else { quoted.join(", ") };
        let mut query = parse_query(&format!("SELECT {list} FROM {source}"))?;
        query.typed = false;
        Ok(Statement::CopyTo { query, path: self.path("STDOUT")?, options: self.copy_options()? })
    }

    fn path(&mut self, stream: &str) -> Result<Option<String>> {
        if self.eat(stream) {
            return Ok(None);
        }
        self.string().map(Some).ok_or_else(|| self.expected(&format!("a path in single quotes, or {stream}")))
    }

    /// Options in brackets, or PostgreSQL's older `CSV HEADER DELIMITER ';'`.
    pub fn copy_options(&mut self) -> Result<Options> {
        let mut options = Options::default();
        self.eat_any(&["WITH", "PROPERTIES", "OPTIONS"]);
        if *self.peek(0) == Token::LParen {
            self.option_list(&mut options)?;
        }
        loop {
            let place = self.place();
            if self.eat("CSV") {
                options.push("format", "csv", place)?;
            } else if self.eat("BINARY") {
                options.push("format", "binary", place)?;
            } else if self.eat("HEADER") {
                options.push("header", "true", place)?;
            } else if let Some(name) =
                ["delimiter", "null", "encoding", "quote", "escape"].into_iter().find(|name| self.eat(name))
            {
                self.eat("AS");
                options.push(name, self.string().ok_or_else(|| self.expected("a value in single quotes"))?, place)?;
            } else {
                return Ok(options);
            }
        }
    }

    pub fn dialect(&mut self) -> Result<Dialect> {
        let place = self.place();
        let name = self.scalar().ok_or_else(|| self.expected("'evenkeel' or 'postgres'"))?;
        name.parse::<Dialect>().map_err(|error| error.at(place))
    }

    /// What follows `SET dialect`. `DEFAULT` gives `None`.
    pub fn assigned_dialect(&mut self) -> Result<Option<Dialect>> {
        self.skip_assignment();
        if self.eat("DEFAULT") { Ok(None) } else { self.dialect().map(Some) }
    }

    fn skip_assignment(&mut self) {
        if !self.eat("TO") {
            self.eat_token(&Token::Eq);
        }
    }

    fn show(&mut self) -> Result<Show> {
        const LISTS: [(&str, ObjectKind); 12] = [
            ("TABLES", ObjectKind::Table),
            ("VIEWS", ObjectKind::View),
            ("MATERIALIZED VIEWS", ObjectKind::MaterializedView),
            ("STREAMS", ObjectKind::Stream),
            ("PIPELINES", ObjectKind::Pipeline),
            ("SOURCES", ObjectKind::Source),
            ("SINKS", ObjectKind::Sink),
            ("SCHEMAS", ObjectKind::Schema),
            ("TAGS", ObjectKind::Tag),
            ("FUNCTIONS", ObjectKind::Function),
            ("ASSERTIONS", ObjectKind::Assertion),
            ("INDEXES", ObjectKind::Index),
        ];
        if let Some((_, kind)) = LISTS.into_iter().find(|(words, _)| self.eat(words)) {
            let in_schema = !matches!(kind, ObjectKind::Schema | ObjectKind::Tag)
                && !kind.is_link()
                && self.eat_any(&["FROM", "IN"]);
            Ok(Show::Objects { kind, schema: in_schema.then(|| self.word()).transpose()? })
        } else if self.eat_any(&["COLUMNS FROM", "COLUMNS IN"]) {
            self.name().map(Show::Columns)
        } else if self.eat("USERS") {
            Ok(Show::Users)
        } else if self.eat("GRANTS") {
            Ok(Show::Grants)
        } else if self.eat("CREATE FUNCTION") {
            Ok(Show::Create { kind: ObjectKind::Function, name: self.signature()?.0 })
        } else if self.eat("CREATE INDEX") {
            Ok(Show::Create { kind: ObjectKind::Index, name: self.name()? })
        } else if self.eat("CREATE") {
            let kind = self.relation_kind()?;
            Ok(Show::Create { kind, name: self.name_of(kind)? })
        } else if self.eat("ALL") {
            Ok(Show::Setting(None))
        } else {
            self.setting_name().map(|name| Show::Setting(Some(name)))
        }
    }
}
