//! `CREATE TABLE`, and the parts of `ALTER TABLE` that concern columns.

use std::collections::HashSet;

use datafusion::sql::sqlparser::dialect::{Dialect as _, GenericDialect, Precedence};
use datafusion::sql::sqlparser::tokenizer::Token;

use super::cursor::Cursor;
use crate::types::{beyond_arrow, sql_type, stored_type};
use crate::{
    Alteration, ColumnDefinition, Constraint, CreateTable, Ddl, IfExists, Like, OnCommit, Statement, TableContent,
    Type, WatermarkClause,
};
use evenkeel_error::{Error, Result, suggestion};

impl<'a> Cursor<'a> {
    pub fn create_table(&mut self, if_exists: IfExists) -> Result<Statement> {
        let mut table = CreateTable::new(self.name()?, if_exists);
        if self.eat("CLONE") {
            let (source, at) = self.name_and_read()?;
            self.with_options(&mut table.options)?;
            table.content = TableContent::Clone { source, at };
            return Ok(Ddl::CreateTable(Box::new(table)).into());
        }
        let mut names = Vec::new();
        if *self.peek(0) == Token::LParen {
            self.bracketed(|cursor| cursor.table_element(&mut table, &mut names))?;
        }
        while self.table_clause(&mut table)? {}
        if let (Some(untyped), true) = (names.first(), !table.columns.is_empty() || !self.at("AS")) {
            return Err(self.refuse(format!("column {untyped} needs a type")));
        }
        check_columns(&mut table, &names)?;
        if self.eat("AS") {
            if !table.likes.is_empty() {
                return Err(self.refuse("a table takes its columns from LIKE or from a query, not from both"));
            }
            table.content = TableContent::Query { query: self.query()?, names, has_rows: self.with_data() };
        } else if table.columns.is_empty() && table.likes.is_empty() {
            return Err(self.expected("columns in brackets, AS and a query, or CLONE"));
        }
        Ok(Ddl::CreateTable(Box::new(table)).into())
    }

    fn table_element(&mut self, table: &mut CreateTable, untyped: &mut Vec<String>) -> Result<()> {
        let name = self.constraint_name()?;
        if let Some(rule) = self.constraint_rule(None)? {
            table.constraints.push(Constraint { name, rule });
            return Ok(());
        }
        if self.eat("LIKE") {
            table.likes.push(self.like(table.columns.len())?);
            return Ok(());
        }
        if self.eat("WATERMARK FOR") {
            return match table.watermark.replace(self.watermark()?) {
                Some(_) => Err(self.refuse("a table has one WATERMARK; keep one")),
                None => Ok(()),
            };
        }
        if self.eat("PRIMARY KEY") {
            return set_once(&mut table.primary_key, self.column_list()?, "PRIMARY KEY");
        }
        if matches!(self.peek(1), Token::Comma | Token::RParen) {
            untyped.push(self.word()?);
            return Ok(());
        }
        let (column, is_key) = self.column(&mut table.constraints)?;
        if is_key {
            set_once(&mut table.primary_key, vec![column.name.clone()], "PRIMARY KEY")?;
        }
        table.columns.push(column);
        super::limits::check_columns(table.columns.len())?;
        Ok(())
    }

    /// Reads `WITH [NO] DATA`, if it comes next. Returns whether the rows are wanted.
    pub fn with_data(&mut self) -> bool {
        self.eat("WITH DATA") || !self.eat("WITH NO DATA")
    }

    fn like(&mut self, position: usize) -> Result<Like> {
        /// A table has none of these, apart from constraints, which are never copied.
        const ABSENT: [&str; 6] = ["CONSTRAINTS", "GENERATED", "IDENTITY", "STATISTICS", "STORAGE", "COMPRESSION"];
        let mut like = Like { table: self.name()?, position, has_defaults: false, has_key: false, has_comments: false };
        loop {
            let is_included = self.eat("INCLUDING");
            if !is_included && !self.eat("EXCLUDING") {
                return Ok(like);
            }
            let is_all = self.eat("ALL");
            let mut is_known = is_all;
            let parts = [
                ("DEFAULTS", &mut like.has_defaults),
                ("INDEXES", &mut like.has_key),
                ("COMMENTS", &mut like.has_comments),
            ];
            for (word, part) in parts {
                if is_all || !is_known && self.eat(word) {
                    *part = is_included;
                    is_known = true;
                }
            }
            if !is_known && !self.eat_any(&ABSENT) {
                return Err(self.expected("ALL, DEFAULTS, INDEXES or COMMENTS"));
            }
        }
    }

    /// What follows `WATERMARK FOR`.
    fn watermark(&mut self) -> Result<WatermarkClause> {
        let column = self.word()?;
        self.expect("AS")?;
        let place = self.place();
        if self.word().ok().as_ref() != Some(&column) {
            let form = format!("a watermark is its own column less a delay: AS {column} - INTERVAL '5 minutes'");
            return Err(Error::invalid(form).at(place));
        }
        let delay = if self.eat_token(&Token::Minus) { self.default_value()? } else { None };
        Ok(WatermarkClause { column, delay })
    }

    fn table_clause(&mut self, table: &mut CreateTable) -> Result<bool> {
        if self.eat_any(&["PRIMARY KEY", "UNIQUE KEY"]) {
            set_once(&mut table.primary_key, self.column_list()?, "PRIMARY KEY")?;
        } else if self.eat("DUPLICATE KEY") {
            set_once(&mut table.cluster_by, self.column_list()?, "CLUSTER BY")?;
        } else if self.at("AGGREGATE KEY") {
            return Err(self
                .unsupported("AGGREGATE KEY is not supported; keep the rows, and a materialized view of their sums"));
        } else if self.eat_any(&["PARTITION BY", "PARTITIONED BY"]) {
            set_once(&mut table.partition_by, self.layout_list("PARTITION BY")?, "PARTITION BY")?;
        } else if self.eat("CLUSTER BY") {
            set_once(&mut table.cluster_by, self.layout_list("CLUSTER BY")?, "CLUSTER BY")?;
        } else if self.eat("ON COMMIT") {
            let actions = [
                ("PRESERVE ROWS", OnCommit::PreserveRows),
                ("DELETE ROWS", OnCommit::DeleteRows),
                ("DROP", OnCommit::Drop),
            ];
            let action = actions.into_iter().find(|(words, _)| self.eat(words));
            table.on_commit = action.ok_or_else(|| self.expected("PRESERVE ROWS, DELETE ROWS or DROP"))?.1;
        } else {
            return self.storage_clause(&mut table.options);
        }
        Ok(true)
    }

    /// As in BigQuery, the list needs no brackets. In `ALTER TABLE` a comma would start the next change.
    fn layout_list(&mut self, clause: &str) -> Result<Vec<String>> {
        let mut columns: Vec<String> = Vec::new();
        for column in self.list(|cursor| cursor.layout_columns(clause))?.concat() {
            if columns.contains(&column) {
                return Err(self.refuse(format!("column {column} is named twice")));
            }
            columns.push(column);
        }
        Ok(columns)
    }

    fn layout_columns(&mut self, clause: &str) -> Result<Vec<String>> {
        if *self.peek(1) == Token::LParen || *self.peek(2) == Token::LParen && *self.peek(0) == Token::LParen {
            return Err(self.refuse(format!("{clause} takes only the names of columns, as in {clause} (day)")));
        }
        if *self.peek(0) == Token::LParen { self.column_list() } else { Ok(vec![self.word()?]) }
    }

    /// A column's definition, and whether it says PRIMARY KEY.
    fn column(&mut self, constraints: &mut Vec<Constraint>) -> Result<(ColumnDefinition, bool)> {
        let mut column = ColumnDefinition::new(self.word()?, &self.sql_type()?);
        let mut is_key = false;
        loop {
            let name = self.constraint_name()?;
            self.refuse_generated()?;
            if let Some(rule) = self.constraint_rule(Some(&column.name))? {
                constraints.push(Constraint { name, rule });
            } else if self.eat("NOT NULL") {
                column.nullable = false;
            } else if self.eat("PRIMARY KEY") {
                is_key = true;
            } else if column.default.is_none() && self.eat("DEFAULT") {
                column.default = self.default_value()?;
                column.default_dialect = self.eat("DIALECT").then(|| self.dialect()).transpose()?;
            } else if !(column.nullable && self.eat("NULL")) {
                return Ok((column, is_key));
            }
        }
    }

    pub fn sql_type(&mut self) -> Result<Type> {
        let place = self.place();
        sql_type(&self.parser.parse_data_type()?).map_err(|error| error.at(place))
    }

    /// Reads an expression, and gives it as it was written.
    pub fn expression_text(&mut self) -> Result<&'a str> {
        let first = self.parser.index();
        self.expression()?;
        Ok(self.text_since(first))
    }

    fn default_value(&mut self) -> Result<Option<String>> {
        let first = self.parser.index();
        // Stops before comparisons, so that a NOT NULL which follows is not read as part of the value.
        self.parser.parse_subexpr(GenericDialect.prec_value(Precedence::Between))?;
        let text = self.text_since(first);
        Ok((!text.eq_ignore_ascii_case("null")).then(|| text.to_owned()))
    }

    fn constraint_name(&mut self) -> Result<Option<String>> {
        self.eat("CONSTRAINT").then(|| self.word()).transpose()
    }

    fn refuse_generated(&self) -> Result<()> {
        let generated = ["GENERATED ALWAYS", "GENERATED BY", "AUTO_INCREMENT", "AUTOINCREMENT"];
        match generated.iter().find(|words| self.at(words)) {
            Some(words) => Err(self.unsupported(format!("{words} is not supported; give the values, or a DEFAULT"))),
            None => Ok(()),
        }
    }

    pub fn table_alteration(&mut self) -> Result<Alteration> {
        if self.eat("ADD WATERMARK FOR") {
            Ok(Alteration::SetWatermark(Some(self.watermark()?)))
        } else if self.eat("DROP WATERMARK") {
            Ok(Alteration::SetWatermark(None))
        } else if self.eat("ADD") {
            self.add_column()
        } else if self.eat("DROP CONSTRAINT") {
            Ok(Alteration::DropConstraint { if_exists: self.eat("IF EXISTS"), name: self.word()? })
        } else if self.eat_any(&["DROP COLUMN", "DROP"]) {
            let change = Alteration::DropColumn { if_exists: self.eat("IF EXISTS"), name: self.word()? };
            self.eat("RESTRICT");
            Ok(change)
        } else if self.eat_any(&["RENAME COLUMN", "RENAME"]) {
            let from = self.word()?;
            self.expect("TO")?;
            Ok(Alteration::RenameColumn { from, to: self.word()? })
        } else if self.eat_any(&["ALTER COLUMN", "ALTER"]) {
            self.alter_column()
        } else if self.eat_any(&["MODIFY COLUMN", "MODIFY"]) {
            let column = self.word()?;
            self.new_type(column)
        } else if self.eat("CLUSTER BY NONE") {
            Ok(Alteration::ClusterBy(Vec::new()))
        } else if self.eat("CLUSTER BY") {
            self.layout_columns("CLUSTER BY").map(Alteration::ClusterBy)
        } else {
            Err(self.expected("ADD, DROP, RENAME, ALTER COLUMN, SET (...) or CLUSTER BY"))
        }
    }

    fn add_column(&mut self) -> Result<Alteration> {
        const FIXED_KEY: &str = "the PRIMARY KEY cannot change; create a table with the new key and copy the rows";
        let name = self.constraint_name()?;
        if let Some(rule) = self.constraint_rule(None)? {
            return Ok(Alteration::AddConstraint(Constraint { name, rule }));
        }
        if self.at("PRIMARY KEY") {
            return Err(self.refuse(FIXED_KEY));
        }
        self.eat("COLUMN");
        let if_not_exists = self.eat("IF NOT EXISTS");
        let mut constraints = Vec::new();
        match self.column(&mut constraints)? {
            _ if !constraints.is_empty() => Err(self.unsupported("add the column first, and then ADD its constraint")),
            (_, true) => Err(self.refuse(FIXED_KEY)),
            (column, false) => Ok(Alteration::AddColumn { column, if_not_exists }),
        }
    }

    fn alter_column(&mut self) -> Result<Alteration> {
        let column = self.word()?;
        if self.eat_any(&["TYPE", "SET DATA TYPE", "SET TYPE"]) {
            self.new_type(column)
        } else if self.eat("SET DEFAULT") {
            Ok(Alteration::SetDefault { column, default: self.default_value()?, dialect: None })
        } else if self.eat("DROP DEFAULT") {
            Ok(Alteration::SetDefault { column, default: None, dialect: None })
        } else if self.eat("SET NOT NULL") {
            Ok(Alteration::SetNotNull { column })
        } else if self.eat("DROP NOT NULL") {
            Ok(Alteration::DropNotNull { column })
        } else {
            Err(self.expected("TYPE, SET DEFAULT, DROP DEFAULT, SET NOT NULL or DROP NOT NULL"))
        }
    }

    fn new_type(&mut self, column: String) -> Result<Alteration> {
        let sql_type = self.sql_type()?;
        let using = self.eat("USING").then(|| self.expression_text()).transpose()?.map(str::to_owned);
        Ok(Alteration::SetType { column, data_type: stored_type(&sql_type), declared: beyond_arrow(&sql_type), using })
    }
}

fn set_once(list: &mut Vec<String>, columns: Vec<String>, clause: &str) -> Result<()> {
    if !list.is_empty() {
        return Err(Error::invalid(format!("{clause} is given twice; name all its columns at once: {clause} (a, b)")));
    }
    *list = columns;
    Ok(())
}

fn check_columns(table: &mut CreateTable, untyped: &[String]) -> Result<()> {
    let mut known = HashSet::new();
    if let Some(twice) =
        table.columns.iter().map(|column| &column.name).chain(untyped).find(|name| !known.insert(name.as_str()))
    {
        return Err(Error::invalid(format!("column {twice} is named twice")));
    }
    if table.columns.is_empty() || !table.likes.is_empty() {
        return Ok(());
    }
    for (clause, list) in
        [("PRIMARY KEY", &table.primary_key), ("PARTITION BY", &table.partition_by), ("CLUSTER BY", &table.cluster_by)]
    {
        if let Some(missing) = list.iter().find(|name| !known.contains(name.as_str())) {
            let hint = suggestion(missing, table.columns.iter().map(|column| column.name.as_str()));
            return Err(Error::invalid(format!("{clause} names {missing}, which is not a column{hint}")));
        }
    }
    for column in &mut table.columns {
        column.nullable &= !table.primary_key.contains(&column.name);
    }
    Ok(())
}
