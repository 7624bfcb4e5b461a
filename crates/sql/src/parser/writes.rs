//! `INSERT`, `UPDATE`, `DELETE` and `MERGE`.

use datafusion::sql::sqlparser::ast::helpers::attached_token::AttachedToken;
use datafusion::sql::sqlparser::ast::{self, Ident};
use datafusion::sql::sqlparser::tokenizer::Token;

use super::cursor::Cursor;
use super::{fold, parse_query, split_name};
use crate::write::{Assignment, Clause, Effect, Form, Insert, Matching, OnConflict, Source};
use crate::{CreateTable, Ddl, IfExists, Name, Query, Statement, TableContent, WRITTEN_SCHEMA, Write, quote_name};
use evenkeel_error::Result;

/// The table that is written, and its alias.
type Subject = (Name, Option<String>);

impl Cursor<'_> {
    pub fn at_write(&self) -> bool {
        ["INSERT", "UPDATE", "DELETE", "MERGE"].iter().any(|word| self.at(word))
    }

    pub fn query_or_write(&mut self) -> Result<Statement> {
        let (first, with) = (self.parser.index(), self.with_clause()?);
        if self.at_write() {
            let with_text = if with.is_some() { self.text_since(first) } else { "" };
            return self.write(with, with_text);
        }
        if with.is_some() && self.at("WITH") {
            return Err(self.expected("a comma or a query"));
        }
        let mut tree = *self.query_tree()?;
        let into = take_into(&mut tree.body);
        let query = self.query_since(first, ast::Query { with, ..tree });
        match into {
            Some(into) => self.select_into(&into, query),
            None => Ok(Statement::Query(query)),
        }
    }

    /// `SELECT ... INTO t` is `CREATE TABLE t AS SELECT ...`.
    fn select_into(&self, into: &ast::SelectInto, query: Query) -> Result<Statement> {
        let parts: Vec<_> = into.name.0.iter().filter_map(|part| part.as_ident()).collect();
        let mut table = CreateTable::new(split_name(&parts)?.0, IfExists::Fail);
        if into.temporary {
            self.make_temporary(&mut table.name)?;
        }
        table.content = TableContent::Query { query, names: Vec::new(), has_rows: true };
        Ok(Ddl::CreateTable(Box::new(table)).into())
    }

    fn with_clause(&mut self) -> Result<Option<ast::With>> {
        if !self.eat("WITH") {
            return Ok(None);
        }
        let recursive = self.eat("RECURSIVE");
        let cte_tables = self.list(|cursor| Ok(cursor.parser.parse_cte()?))?;
        Ok(Some(ast::With { with_token: AttachedToken::empty(), recursive, cte_tables }))
    }

    fn write(&mut self, with: Option<ast::With>, with_text: &str) -> Result<Statement> {
        let ((table, alias), form) = if self.eat("INSERT") {
            self.insert()?
        } else if self.eat("UPDATE") {
            self.update()?
        } else if self.eat("DELETE") {
            self.delete()?
        } else {
            self.merge()?
        };
        let mut write = Write { table, alias, with, form, returning: None, mentions: self.mentions.clone() };
        if self.eat("RETURNING") {
            write.returning = Some(self.returning(&write, with_text)?);
        }
        Ok(Statement::Write(Box::new(write)))
    }

    fn returning(&mut self, write: &Write, with_text: &str) -> Result<Query> {
        let alias = quote_name(write.alias.as_deref().unwrap_or(&write.table.name));
        let first = self.parser.index();
        self.list(|cursor| {
            if *cursor.peek(0) == Token::Mul && write.joins_other_tables() {
                return Err(cursor.unsupported(format!("RETURNING sees only the written table; write {alias}.*")));
            }
            Ok(cursor.parser.parse_select_item()?)
        })?;
        let list = self.text_since(first);
        let mut query =
            parse_query(&format!("{with_text} SELECT {list} FROM \"{WRITTEN_SCHEMA}\".written AS {alias}"))?;
        query.typed = false;
        Ok(query)
    }

    fn subject(&mut self) -> Result<Subject> {
        let name = self.name()?;
        match self.parser.maybe_parse_table_alias()? {
            Some(alias) if !alias.columns.is_empty() => {
                Err(self.refuse("the written table's columns cannot be renamed"))
            }
            alias => Ok((name, alias.map(|alias| fold(&alias.name)))),
        }
    }

    fn insert(&mut self) -> Result<(Subject, Form)> {
        let overwrite = self.eat("OVERWRITE");
        if !self.eat("INTO") && !overwrite {
            return Err(self.expected("INTO or OVERWRITE"));
        }
        let subject = (self.table()?, self.eat("AS").then(|| self.word()).transpose()?);
        let has_columns = *self.peek(0) == Token::LParen && !self.at_query();
        let columns = if has_columns { self.bracketed(Self::ident)? } else { Vec::new() };
        let source = if !has_columns && self.eat("DEFAULT VALUES") {
            Source::Defaults
        } else if self.at_query() {
            Source::Query(self.query_tree()?)
        } else {
            return Err(self.expected("VALUES or a query"));
        };
        if overwrite && self.at("ON CONFLICT") {
            return Err(self.refuse("INSERT OVERWRITE leaves no row to conflict with; leave out ON CONFLICT"));
        }
        let on_conflict = self.eat("ON CONFLICT").then(|| self.on_conflict().map(Box::new)).transpose()?;
        Ok((subject, Form::Insert(Insert { columns, source, overwrite, on_conflict })))
    }

    fn on_conflict(&mut self) -> Result<OnConflict> {
        let key = if *self.peek(0) == Token::LParen { self.bracketed(Self::ident)? } else { Vec::new() };
        if self.eat("DO NOTHING") {
            return Ok(OnConflict { key, update: None });
        }
        if !self.eat("DO UPDATE") {
            return Err(self.expected("DO NOTHING or DO UPDATE"));
        }
        let effect = Effect::Update(self.assignments()?);
        Ok(OnConflict {
            key,
            update: Some(Clause { matching: Matching::Both, effect, condition: self.condition("WHERE")? }),
        })
    }

    fn update(&mut self) -> Result<(Subject, Form)> {
        let (subject, assignments) = (self.subject()?, self.assignments()?);
        Ok((subject, Form::Update { assignments, from: self.other_tables("FROM")?, filter: self.condition("WHERE")? }))
    }

    fn delete(&mut self) -> Result<(Subject, Form)> {
        self.expect("FROM")?;
        Ok((self.subject()?, Form::Delete { using: self.other_tables("USING")?, filter: self.condition("WHERE")? }))
    }

    fn other_tables(&mut self, word: &str) -> Result<Vec<ast::TableWithJoins>> {
        if self.eat(word) { self.list(|cursor| Ok(cursor.parser.parse_table_and_joins()?)) } else { Ok(Vec::new()) }
    }

    fn condition(&mut self, word: &str) -> Result<Option<ast::Expr>> {
        self.eat(word).then(|| self.expression()).transpose()
    }

    fn assignments(&mut self) -> Result<Vec<Assignment>> {
        self.expect("SET")?;
        Ok(self.list(Self::assignment)?.concat())
    }

    /// `a = 1` or `(a, b) = (1, 2)`.
    fn assignment(&mut self) -> Result<Vec<Assignment>> {
        if *self.peek(0) != Token::LParen {
            let column = self.assigned_column()?;
            self.expect_token(&Token::Eq)?;
            return Ok(vec![Assignment { column, value: self.expression()? }]);
        }
        let columns = self.bracketed(Self::assigned_column)?;
        self.expect_token(&Token::Eq)?;
        self.eat("ROW");
        if self.at_query() {
            return Err(self.refuse("one subquery cannot set several columns; use UPDATE ... FROM"));
        }
        let values = self.bracketed(Self::expression)?;
        if values.len() != columns.len() {
            return Err(self.refuse(format!("SET names {} columns but gives {} values", columns.len(), values.len())));
        }
        Ok(columns.into_iter().zip(values).map(|(column, value)| Assignment { column, value }).collect())
    }

    fn assigned_column(&mut self) -> Result<(Option<Ident>, Ident)> {
        let first = self.ident()?;
        Ok(if self.eat_token(&Token::Period) { (Some(first), self.ident()?) } else { (None, first) })
    }

    fn merge(&mut self) -> Result<(Subject, Form)> {
        self.expect("MERGE")?;
        self.eat("INTO");
        let subject = self.subject()?;
        self.expect("USING")?;
        let source = Box::new(self.parser.parse_table_factor()?);
        self.expect("ON")?;
        let (on, mut clauses) = (self.expression()?, vec![self.merge_clause()?]);
        while self.at("WHEN") {
            clauses.push(self.merge_clause()?);
        }
        Ok((subject, Form::Merge { source, on, clauses }))
    }

    fn merge_clause(&mut self) -> Result<Clause> {
        let matching = if self.eat("WHEN MATCHED") {
            Matching::Both
        } else if self.eat("WHEN NOT MATCHED BY SOURCE") {
            Matching::TargetOnly
        } else if self.eat_any(&["WHEN NOT MATCHED BY TARGET", "WHEN NOT MATCHED"]) {
            Matching::SourceOnly
        } else {
            return Err(self.expected("WHEN MATCHED or WHEN NOT MATCHED"));
        };
        let condition = self.condition("AND")?;
        self.expect("THEN")?;
        let effect = match matching {
            _ if self.eat("DO NOTHING") => Effect::Nothing,
            Matching::SourceOnly if self.eat("INSERT") => self.merge_insert()?,
            Matching::SourceOnly => return Err(self.expected("INSERT or DO NOTHING")),
            _ if self.eat("DELETE") => Effect::Delete,
            Matching::Both if *self.peek(2) == Token::Mul && self.eat("UPDATE SET") => {
                self.parser.advance_token();
                Effect::UpdateByName
            }
            _ if self.eat("UPDATE") => Effect::Update(self.assignments()?),
            _ => return Err(self.expected("UPDATE, DELETE or DO NOTHING")),
        };
        Ok(Clause { matching, condition, effect })
    }

    fn merge_insert(&mut self) -> Result<Effect> {
        if self.eat_token(&Token::Mul) || self.at("WHEN") || self.at_end() {
            return Ok(Effect::InsertByName);
        }
        if self.eat("DEFAULT VALUES") {
            return Ok(Effect::Insert { columns: Vec::new(), values: Vec::new() });
        }
        let columns = if *self.peek(0) == Token::LParen { self.bracketed(Self::ident)? } else { Vec::new() };
        self.expect("VALUES")?;
        Ok(Effect::Insert { columns, values: self.bracketed(Self::expression)? })
    }
}

/// `INTO` stands in the first `SELECT` of a query.
fn take_into(mut body: &mut ast::SetExpr) -> Option<ast::SelectInto> {
    loop {
        match body {
            ast::SetExpr::Select(select) => return select.into.take(),
            ast::SetExpr::SetOperation { left, .. } => body = left,
            _ => return None,
        }
    }
}
