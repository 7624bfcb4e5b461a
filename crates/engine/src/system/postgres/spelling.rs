//! Names and definitions, as PostgreSQL's clients are told them.

use evenkeel_functions::quote_ident;

use super::inventory::{Class, Routine};
use super::{Catalog, types};
use crate::catalog::{self, Details};
use crate::sql::{self, Name, ObjectKind, SqlParameter, SqlReturns, Type};

pub(super) fn qualified(schema: &str, name: &str) -> String {
    format!("{}.{}", quote_ident(schema), quote_ident(name))
}

pub(super) fn listed<'a>(names: impl IntoIterator<Item = &'a String>) -> String {
    names.into_iter().map(|name| quote_ident(name)).collect::<Vec<_>>().join(", ")
}

/// Without a size, as a function has it.
fn bare_type(sql_type: &Type) -> String {
    types::spelled(&types::of_declared(sql_type), None)
}

impl Catalog {
    /// With its schema, unless the search path finds it.
    pub(super) fn class_name(&self, class: &Class) -> String {
        if self.is_visible(class) { quote_ident(&class.name) } else { qualified(&class.schema, &class.name) }
    }

    /// The query as it was written, with the names that its tables and functions have now, on this search path.
    pub(super) fn view_definition(&self, class: &Class) -> Option<String> {
        let state = self.work.txn.state();
        let details = Details::of(class.object()?).ok()?;
        let columns = || listed(self.attributes(class).iter().map(|column| &column.name));
        if let Details::Stream(stream) = details {
            // A stream's rows are not a query's, so it has those of none.
            let table = self.class_name(self.inventory().class_of(stream.table)?);
            return Some(format!(" SELECT {} FROM {table} WHERE false;", columns()));
        }
        let query = details.query()?;
        let present_name = |written: &Name, kind: ObjectKind| {
            let own = catalog::qualify(&catalog::sql_name(state.get(query.binding(kind, written)?.object)?.name()));
            let is_found = catalog::qualify(&self.path.locate(state, kind, &Name::bare(&own.name))) == own;
            Some(Name { schema: (!is_found).then_some(own.schema), name: own.name })
        };
        let text = sql::with_names(&query.sql, present_name).ok()?;
        // The text may end in a comment.
        let end = if text.lines().last().is_some_and(|line| line.contains("--")) { "\n" } else { "" };
        if query.names.is_empty() {
            return Some(format!(" {text}{end};"));
        }
        Some(format!(" SELECT * FROM ({text}{end}) AS renamed ({});", columns()))
    }

    pub(super) fn index_definition(&self, class: &Class, is_pretty: bool) -> Option<String> {
        let index = class.index()?;
        let table = self.inventory().class(index.table)?;
        let table = if is_pretty { self.class_name(table) } else { qualified(&table.schema, &table.name) };
        let (keys, included) = self.attributes(class).split_at_checked(index.keys)?;
        let keys = listed(keys.iter().map(|column| &column.name));
        let included = listed(included.iter().map(|column| &column.name));
        Some(format!(
            "CREATE {}INDEX {} ON {table} USING btree ({keys}){}",
            if index.is_unique { "UNIQUE " } else { "" },
            quote_ident(&class.name),
            if included.is_empty() { included } else { format!(" INCLUDE ({included})") }
        ))
    }

    pub(super) fn is_routine_visible(&self, routine: &Routine) -> bool {
        let found = self.path.locate(self.work.txn.state(), ObjectKind::Function, &Name::bare(&routine.function.name));
        catalog::qualify(&found).schema == routine.schema
    }

    pub(super) fn routine_name(&self, routine: &Routine) -> String {
        let name = &routine.function.name;
        if self.is_routine_visible(routine) { quote_ident(name) } else { qualified(&routine.schema, name) }
    }
}

impl Routine {
    pub fn parameter_types(&self) -> String {
        self.function.parameters.iter().map(|parameter| bare_type(&parameter.sql_type)).collect::<Vec<_>>().join(",")
    }

    pub fn parameters(&self, with_defaults: bool) -> String {
        let spelled = |parameter: &SqlParameter| {
            let name = parameter.name.iter().map(|name| quote_ident(name));
            let default = parameter.default.iter().filter(|_| with_defaults).map(|value| format!("DEFAULT {value}"));
            name.chain([bare_type(&parameter.sql_type)]).chain(default).collect::<Vec<_>>().join(" ")
        };
        self.function.parameters.iter().map(spelled).collect::<Vec<_>>().join(", ")
    }

    pub fn result(&self) -> String {
        match &self.function.returns {
            SqlReturns::Value(value) => bare_type(value),
            SqlReturns::Set(item) => format!("SETOF {}", bare_type(item)),
            SqlReturns::Table(columns) => {
                let columns = columns.iter().map(|(name, of)| format!("{} {}", quote_ident(name), bare_type(of)));
                format!("TABLE({})", columns.collect::<Vec<_>>().join(", "))
            }
        }
    }

    pub fn result_type(&self) -> Type {
        match &self.function.returns {
            SqlReturns::Value(value) | SqlReturns::Set(value) => value.clone(),
            SqlReturns::Table(columns) => Type::Record(columns.as_slice().into()),
        }
    }

    pub fn definition(&self) -> String {
        format!(
            "CREATE OR REPLACE FUNCTION {}({})\n RETURNS {}\n LANGUAGE sql\n{}AS {}\n",
            qualified(&self.schema, &self.function.name),
            self.parameters(true),
            self.result(),
            if self.function.is_strict { " STRICT\n" } else { "" },
            sql::quote_text(&self.function.body)
        )
    }
}
