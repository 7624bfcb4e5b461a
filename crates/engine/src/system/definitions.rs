//! Objects written back as the SQL that would create them.

use evenkeel_store::{Column, ColumnId, Object};

use crate::catalog::assertions::{self, Constraint};
use crate::catalog::{
    self, Binding, BoundQuery, Details, LinkDetails, SqlColumn, TableDetails, column_list, options, period, quoted,
};
use crate::sql::{
    Dialect, Name, SqlFunction, SqlParameter, SqlReturns, Type, declared_name, quote_name, quote_text, with_names,
};
use crate::work::Work;
use crate::{Error, Result};

fn with(options: Vec<(&str, Option<String>)>) -> String {
    let option = |(name, value): (&str, Option<String>)| Some(format!("{name} = '{}'", value?.replace('\'', "''")));
    format!("WITH ({})", options.into_iter().filter_map(option).collect::<Vec<_>>().join(", "))
}

fn renamed(query: &BoundQuery) -> String {
    match query.names.is_empty() {
        true => String::new(),
        false => format!(" ({})", query.names.iter().map(|name| quote_name(name)).collect::<Vec<_>>().join(", ")),
    }
}

/// As it was written, with a schema for each name that a search path found.
fn text_of(work: &Work, query: &BoundQuery) -> Result<String> {
    let spelled_out = |written: &Name, kind| {
        let binding =
            query.binding(kind, written).filter(|it| it.name == catalog::found_by_path(kind, &written.name))?;
        Some(catalog::sql_name(work.txn.state().get(binding.object)?.name()))
    };
    let is_by_path = |binding: &Binding| catalog::sql_name(&binding.name).schema.is_some_and(|it| it.is_empty());
    if query.bindings.iter().any(is_by_path) { with_names(&query.sql, spelled_out) } else { Ok(query.sql.clone()) }
}

/// A dialect goes without saying only where it is the default, and also the connection's.
fn stated(work: &Work, dialect: Dialect) -> Option<String> {
    (!dialect.is_default() || dialect != work.dialect()).then(|| dialect.to_string())
}

/// With a `COMMENT ON` for each of its comments.
pub(crate) fn create_statement(work: &Work, object: &Object) -> Result<String> {
    let name = quoted(object.name());
    let comments = &object.definition.comments;
    let mut statements = vec![definition(work, object)?];
    if let Some((kind, text)) = Details::of(object)?.kind().zip(comments.get(None)) {
        statements.push(format!("COMMENT ON {} {name} IS {}", kind.to_string().to_uppercase(), quote_text(text)));
    }
    if !comments.columns.is_empty() {
        for column in super::columns_of(work, object).unwrap_or_default() {
            if let Some(text) = comments.get(Some(&column.name)) {
                statements.push(format!(
                    "COMMENT ON COLUMN {name}.{} IS {}",
                    quote_name(&column.name),
                    quote_text(text)
                ));
            }
        }
    }
    Ok(statements.join(";\n"))
}

fn definition(work: &Work, object: &Object) -> Result<String> {
    let name = quoted(object.name());
    let settings = options::settings(work.txn.state(), object)?;
    let mut settings: Vec<_> = settings.into_iter().map(|it| (it.name, it.is_shown.then_some(it.value))).collect();
    if let Some(dialect) = Details::of(object)?.query().and_then(|query| stated(work, query.dialect)) {
        settings.push((options::DIALECT, Some(dialect)));
    }
    Ok(match Details::of(object)? {
        Details::Table(details) => create_table(work, object, details)? + &with(settings),
        Details::View(query) => {
            let options = if settings.is_empty() { String::new() } else { format!(" {}", with(settings)) };
            format!("CREATE VIEW {name}{}{options} AS {}", renamed(query), text_of(work, query)?)
        }
        Details::Function { overloads } => {
            overloads.iter().map(|function| create_function(work, &name, function)).collect::<Vec<_>>().join(";\n")
        }
        Details::Index(index) => {
            let table = work.txn.state().object(index.table)?;
            let included = column_list(table.table()?, &index.included)?;
            format!(
                "CREATE INDEX {} ON {} ({}){}",
                quote_name(&object.name().name),
                quoted(table.name()),
                column_list(table.table()?, &index.columns)?,
                if included.is_empty() { included } else { format!(" INCLUDE ({included})") }
            )
        }
        Details::Database { dialect } => format!("ALTER DATABASE SET dialect = '{dialect}'"),
        Details::MaterializedView(view) if view.assertion.is_some() => match assertions::constraint(object) {
            Some(constraint) => {
                let table = quoted(work.txn.state().object(constraint.table)?.name());
                format!("ALTER TABLE {table} ADD {}", named_clause(work, object, constraint)?)
            }
            None => format!(
                "CREATE ASSERTION {name} CHECK (NOT EXISTS ({})) {}",
                text_of(work, &view.query)?,
                with(settings)
            ),
        },
        Details::MaterializedView(view) | Details::Pipeline(view) => {
            let table = view
                .pipeline
                .map_or(Ok(object), |pipeline| work.txn.state().object(pipeline.into).map(AsRef::as_ref))?;
            let rest = format!("{} {} AS {}", renamed(&view.query), with(settings), text_of(work, &view.query)?);
            match view.pipeline {
                Some(pipeline) => format!(
                    "CREATE PIPELINE {name} INTO {}{rest}{}",
                    quoted(table.name()),
                    if pipeline.emits_on_close { " EMIT ON WINDOW CLOSE" } else { "" }
                ),
                None => format!("CREATE MATERIALIZED VIEW {name}{rest}"),
            }
        }
        Details::Stream(stream) => {
            let kind = Some(options::word_for(&options::STREAM_KINDS, stream.kind));
            let table = quoted(work.txn.state().object(stream.table)?.name());
            format!("CREATE STREAM {name} ON TABLE {table} {}", with([vec![("type", kind)], settings].concat()))
        }
        Details::Source(link) => create_link(work, object, ("SOURCE", "INTO"), link),
        Details::Sink(link) => create_link(work, object, ("SINK", "FROM"), link),
        Details::Schema
        | Details::Tag
        | Details::Retired { .. }
        | Details::User(_)
        | Details::Grants(_)
        | Details::Erasure(_)
        | Details::Internal { .. } => {
            return Err(Error::invalid(format!("{name} is not a table, view or stream")));
        }
    })
}

fn create_link(work: &Work, object: &Object, (kind, word): (&str, &str), link: &LinkDetails) -> String {
    let table = link.table.and_then(|id| Some(work.txn.state().get(id)?.name())).or(link.creates.as_ref());
    let table = table.map(|table| format!(" {word} {}", quoted(table))).unwrap_or_default();
    let mut options: Vec<_> = link.options.iter().map(|(name, value)| (name.as_str(), Some(value.clone()))).collect();
    options.sort_by_key(|(name, _)| *name != "connector");
    format!("CREATE {kind} {}{table} {}", quote_name(&object.name().name), with(options))
}

fn create_function(work: &Work, name: &str, function: &SqlFunction) -> String {
    // Here a bare NUMERIC stands for any decimal.
    let type_name = |sql_type: &Type| declared_name(sql_type).replace("DECIMAL(38, 10)", "NUMERIC");
    let parameter = |parameter: &SqlParameter| {
        let name = parameter.name.as_ref().map(|name| format!("{} ", quote_name(name))).unwrap_or_default();
        let default = parameter.default.as_ref().map(|default| format!(" DEFAULT {default}")).unwrap_or_default();
        format!("{name}{}{default}", type_name(&parameter.sql_type))
    };
    let parameters = function.parameters.iter().map(parameter).collect::<Vec<_>>().join(", ");
    let returns = match &function.returns {
        SqlReturns::Value(value) => type_name(value),
        SqlReturns::Set(item) => format!("SETOF {}", type_name(item)),
        SqlReturns::Table(columns) => {
            let columns = columns.iter().map(|(name, of)| format!("{} {}", quote_name(name), type_name(of)));
            format!("TABLE ({})", columns.collect::<Vec<_>>().join(", "))
        }
    };
    let strict = if function.is_strict { " STRICT" } else { "" };
    let dialect = stated(work, function.dialect).map(|name| format!(" SET dialect = '{name}'")).unwrap_or_default();
    let body = &function.body;
    let body = if body.contains('$') { quote_text(body) } else { format!("$${body}$$") };
    format!("CREATE FUNCTION {name}({parameters}) RETURNS {returns} LANGUAGE sql{strict}{dialect} AS {body}")
}

fn named_clause(work: &Work, assertion: &Object, constraint: &Constraint) -> Result<String> {
    let present = assertions::present_rule(work.txn.state(), assertion, constraint)?;
    // A table that the user cannot see keeps the name that the constraint was written with.
    let is_seen = present.referenced.is_none_or(|table| work.access().can_see(table));
    let clause = if is_seen { present.rule.to_string() } else { constraint.clause.clone() };
    Ok(format!("CONSTRAINT {} {clause}", quote_name(&assertion.name().name)))
}

fn create_table(work: &Work, table: &Object, details: &TableDetails) -> Result<String> {
    let name = quoted(table.name());
    let def = table.table()?;
    let constraints = assertions::constraints(work.txn.state(), table.id).into_iter();
    let constraints = constraints.map(|(object, own)| Ok(format!(", {}", named_clause(work, object, own)?)));
    let constraints = constraints.collect::<Result<String>>()?;
    let column = |column: &Column| {
        let not_null = if column.not_null && !details.primary_key.contains(&column.id) { " NOT NULL" } else { "" };
        let default = match (&column.default, column.default_dialect()) {
            (None, _) => String::new(),
            (Some(default), dialect) if dialect == work.dialect() => format!(" DEFAULT {default}"),
            (Some(default), dialect) => format!(" DEFAULT {default} DIALECT {dialect}"),
        };
        format!("{} {}{not_null}{default}", quote_name(&column.name), column.type_name())
    };
    let clause = |words: &str, ids: &[ColumnId]| {
        column_list(def, ids).map(|list| if ids.is_empty() { list } else { format!("{words} ({list})") })
    };
    let (columns, key) =
        (def.columns.iter().map(column).collect::<Vec<_>>().join(", "), clause(", PRIMARY KEY", &details.primary_key)?);
    let watermark = details.watermark.map_or(Ok(String::new()), |rule| {
        let delay = if rule.delay == 0 {
            String::new()
        } else {
            format!(" - INTERVAL '{}'", period(Some(rule.delay)).replace(" ms", " milliseconds"))
        };
        column_list(def, &[rule.column]).map(|time| format!(", WATERMARK FOR {time} AS {time}{delay}"))
    })?;
    Ok(format!(
        "CREATE TABLE {name} ({columns}{key}{constraints}{watermark}){}{} ",
        clause(" PARTITION BY", &details.partition_by)?,
        clause(" CLUSTER BY", &details.cluster_by)?
    ))
}
