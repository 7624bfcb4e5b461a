//! The names of objects in a statement, for a search path to complete and for a catalog to spell out.

use std::convert::Infallible;
use std::ops::{ControlFlow, Range};

use datafusion::sql::sqlparser::ast::{self, Ident, ObjectName, TableFactor, Visit, Visitor};
use datafusion::sql::sqlparser::tokenizer::Location;
use evenkeel_error::Result;

use crate::parser::{fold, parse_expression, parse_query, split_name};
use crate::{
    Alteration, Constraint, Ddl, GrantChange, GrantTarget, MARK, Name, ObjectKind, Query, SessionCommand, Show,
    Statement, TableContent, quote_name,
};

/// What a statement does with a name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Usage {
    Creates,
    /// `Table` stands for all kinds that share its names.
    Finds(ObjectKind),
}

const TABLE: Usage = Usage::Finds(ObjectKind::Table);

/// `None` for the kinds that are in no schema.
fn finding(kind: ObjectKind) -> Option<Usage> {
    match kind {
        ObjectKind::Function | ObjectKind::Index => Some(Usage::Finds(kind)),
        ObjectKind::Source | ObjectKind::Sink | ObjectKind::Schema | ObjectKind::Tag | ObjectKind::Database => None,
        _ => Some(TABLE),
    }
}

impl Statement {
    /// The names that can be in a schema, apart from those within queries.
    pub fn names_mut(&mut self) -> Vec<(&mut Name, Usage)> {
        let names: Vec<&mut Name> = match self {
            Self::Ddl(statement) => return statement.names_mut(),
            Self::Show(Show::Create { kind, name }) => {
                return finding(*kind).map(|it| (name, it)).into_iter().collect();
            }
            Self::Write(write) => vec![&mut write.table],
            Self::Erase(erase) => vec![&mut erase.table],
            Self::ExplainChange(explain) => vec![&mut explain.view],
            Self::Subscribe(subscribe) => vec![&mut subscribe.table],
            Self::ExplainRefresh(name)
            | Self::DryRefresh { name, .. }
            | Self::CopyFrom { table: name, .. }
            | Self::RetryQuarantine(name)
            | Self::Show(Show::Columns(name)) => vec![name],
            Self::Optimize(name) | Self::Vacuum(name) => name.iter_mut().collect(),
            Self::Analyze(names) | Self::Session(SessionCommand::Lock(names)) => names.iter_mut().collect(),
            Self::Grant(GrantChange { on: GrantTarget::Tables(names), .. }) => names.iter_mut().collect(),
            Self::Query(_)
            | Self::Grant(_)
            | Self::Explain { .. }
            | Self::CopyTo { .. }
            | Self::User(_)
            | Self::Begin { .. }
            | Self::Savepoint(..)
            | Self::Commit
            | Self::Rollback
            | Self::Session(_)
            | Self::Show(_) => Vec::new(),
        };
        names.into_iter().map(|name| (name, TABLE)).collect()
    }
}

impl Ddl {
    fn names_mut(&mut self) -> Vec<(&mut Name, Usage)> {
        match self {
            Self::CreateTable(create) => {
                let mut names = vec![(&mut create.name, Usage::Creates)];
                names.extend(create.likes.iter_mut().map(|like| (&mut like.table, TABLE)));
                names.extend(create.constraints.iter_mut().filter_map(Constraint::table_mut).map(|it| (it, TABLE)));
                if let TableContent::Clone { source, .. } = &mut create.content {
                    names.push((source, TABLE));
                }
                names
            }
            Self::CreateView(create) | Self::CreateAssertion(create) => vec![(&mut create.name, Usage::Creates)],
            Self::CreatePipeline(create) => {
                vec![(&mut create.name, Usage::Creates), (&mut create.into, Usage::Creates)]
            }
            Self::CreateStream { name, source, .. } => vec![(name, Usage::Creates), (source, TABLE)],
            Self::CreateLink(create) => create.table.iter_mut().map(|table| (table, TABLE)).collect(),
            Self::CreateFunction(create) => {
                let tables = create.overloads.iter_mut().filter_map(|overload| overload.rows_of.as_mut());
                tables.map(|table| (table, TABLE)).chain([(&mut create.name, Usage::Creates)]).collect()
            }
            Self::DropFunctions { functions, .. } => {
                functions.iter_mut().map(|(name, _)| (name, Usage::Finds(ObjectKind::Function))).collect()
            }
            Self::Alter { kind, name, changes, .. } => {
                let referenced = changes.iter_mut().filter_map(|change| match change {
                    Alteration::AddConstraint(constraint) => Some((constraint.table_mut()?, TABLE)),
                    _ => None,
                });
                finding(*kind).map(|usage| (name, usage)).into_iter().chain(referenced).collect()
            }
            Self::Drop { kind, names, .. } => {
                names.iter_mut().filter_map(|name| Some((name, finding(*kind)?))).collect()
            }
            Self::CreateIndex(create) => vec![(&mut create.table, TABLE)],
            Self::Comment(comment) => vec![(&mut comment.name, TABLE)],
            Self::Refresh { name, .. } | Self::RefreshPipeline(name) | Self::Restore { table: name, .. } => {
                vec![(name, TABLE)]
            }
            Self::Truncate(names) => names.iter_mut().map(|name| (name, TABLE)).collect(),
            Self::AlterDatabase { .. } | Self::CreateSchema { .. } | Self::CreateTag { .. } => Vec::new(),
        }
    }
}

/// A name within a query.
struct Mention {
    name: Name,
    kind: ObjectKind,
    span: Range<Location>,
    /// Whether columns may be qualified by it, since it has no alias.
    is_label: bool,
}

#[derive(Default)]
struct Mentioned {
    found: Vec<Mention>,
    /// Those of each query around the place being visited.
    with_queries: Vec<Vec<WithName>>,
}

struct WithName {
    name: String,
    /// Where it starts to hide a table of its name.
    from: Location,
}

impl Mentioned {
    fn add(&mut self, written: &ObjectName, kind: ObjectKind, is_label: bool) {
        let parts: Vec<&Ident> = written.0.iter().filter_map(|part| part.as_ident()).collect();
        let proper: Vec<&Ident> = parts.iter().copied().filter(|part| !part.value.starts_with(MARK)).collect();
        let (Some(first), Some(last), Ok((name, _))) = (proper.first(), proper.last(), split_name(&proper)) else {
            return;
        };
        let is_hidden =
            self.with_queries.iter().flatten().any(|it| it.name == name.name && it.from <= first.span.start);
        if kind == ObjectKind::Function || name.schema.is_some() || !is_hidden {
            let is_label = is_label && proper.len() == parts.len();
            self.found.push(Mention { name, kind, span: first.span.start..last.span.end, is_label });
        }
    }
}

impl Visitor for Mentioned {
    type Break = Infallible;

    fn pre_visit_query(&mut self, query: &ast::Query) -> ControlFlow<Infallible> {
        let is_recursive = query.with.as_ref().is_some_and(|with| with.recursive);
        let defined = query.with.iter().flat_map(|with| &with.cte_tables).map(|cte| WithName {
            name: fold(&cte.alias.name),
            from: if is_recursive { Location::empty() } else { cte.closing_paren_token.0.span.end },
        });
        self.with_queries.push(defined.collect());
        ControlFlow::Continue(())
    }

    fn post_visit_query(&mut self, _: &ast::Query) -> ControlFlow<Infallible> {
        self.with_queries.pop();
        ControlFlow::Continue(())
    }

    fn pre_visit_table_factor(&mut self, factor: &TableFactor) -> ControlFlow<Infallible> {
        match factor {
            TableFactor::Table { name, args: None, alias, .. } => self.add(name, ObjectKind::Table, alias.is_none()),
            TableFactor::Table { name, .. } | TableFactor::Function { name, .. } => {
                self.add(name, ObjectKind::Function, false)
            }
            _ => {}
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_expr(&mut self, expr: &ast::Expr) -> ControlFlow<Infallible> {
        if let ast::Expr::Function(call) = expr {
            self.add(&call.name, ObjectKind::Function, false);
        }
        ControlFlow::Continue(())
    }
}

impl Query {
    fn mentioned(&self) -> Vec<Mention> {
        let mut mentioned = Mentioned::default();
        let ControlFlow::Continue(()) = self.tree.visit(&mut mentioned);
        mentioned.found
    }

    pub(crate) fn tables(&self) -> impl Iterator<Item = Name> {
        self.mentioned().into_iter().filter(|it| it.kind == ObjectKind::Table).map(|it| it.name)
    }
}

/// The text of a query, with each name of a table or function for which `rename` has another replaced by that.
pub fn with_names(text: &str, rename: impl Fn(&Name, ObjectKind) -> Option<Name>) -> Result<String> {
    let mut mentions = parse_query(text)?.mentioned();
    mentions.sort_by_key(|mention| mention.span.start);
    let mut bytes = Bytes { rest: text.char_indices(), at: Location::new(1, 1) };
    let mut written = String::new();
    let mut done = 0;
    for Mention { name, kind, span, is_label } in mentions {
        let Some(new) = rename(&name, kind).filter(|new| *new != name && span.start >= bytes.at) else { continue };
        written.push_str(&text[done..bytes.up_to(span.start)]);
        written.extend(new.schema.iter().map(|schema| quote_name(schema) + "."));
        written.push_str(&quote_name(&new.name));
        if is_label && new.name != name.name {
            written.push_str(&format!(" AS {}", quote_name(&name.name)));
        }
        done = bytes.up_to(span.end);
    }
    Ok(written + &text[done..])
}

/// The text of an expression, with each column for which `rename` has another name replaced by that.
pub fn with_column_names(text: &str, mut rename: impl FnMut(&str) -> Option<String>) -> Result<String> {
    let mut renamed = Vec::new();
    let ControlFlow::<Infallible>::Continue(()) = ast::visit_expressions(&parse_expression(text)?, |expr| {
        let column = match expr {
            ast::Expr::Identifier(column) => Some(column),
            ast::Expr::CompoundIdentifier(parts) => parts.last(),
            _ => None,
        };
        renamed.extend(column.and_then(|it| Some((it.span, rename(&fold(it)).filter(|new| *new != fold(it))?))));
        ControlFlow::Continue(())
    });
    renamed.sort_by_key(|(span, _)| span.start);
    let mut bytes = Bytes { rest: text.char_indices(), at: Location::new(1, 1) };
    let mut written = String::new();
    let mut done = 0;
    for (span, name) in renamed {
        written.push_str(&text[done..bytes.up_to(span.start)]);
        written.push_str(&quote_name(&name));
        done = bytes.up_to(span.end);
    }
    Ok(written + &text[done..])
}

/// Turns rising lines and columns into bytes.
struct Bytes<'a> {
    rest: std::str::CharIndices<'a>,
    at: Location,
}

impl Bytes<'_> {
    fn up_to(&mut self, wanted: Location) -> usize {
        while self.at < wanted
            && let Some((_, passed)) = self.rest.next()
        {
            self.at = if passed == '\n' {
                Location::new(self.at.line + 1, 1)
            } else {
                Location::new(self.at.line, self.at.column + 1)
            };
        }
        self.rest.offset()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tables_are_renamed_and_with_queries_are_not() {
        let text = "WITH t AS (SELECT 'é', t.a FROM t)\nSELECT f(a) FROM t, public.t x";
        let rename = |name: &Name, _| Some(Name { schema: Some("s".into()), name: name.name.replace('t', "u") });
        let renamed = "WITH t AS (SELECT 'é', t.a FROM s.u AS t)\nSELECT s.f(a) FROM t, s.u x";
        assert_eq!(with_names(text, rename).unwrap(), renamed);
    }
}
