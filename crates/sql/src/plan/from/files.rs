//! Files in `FROM`: `'sales/*.parquet'`, or `read_files('sales.csv', delimiter => ';')`.

use datafusion::sql::sqlparser::ast::{Expr as Sql, FunctionArgExpr, ObjectName, TableAlias};
use evenkeel_error::{Error, Result};

use super::Source;
use super::function::Call;
use crate::parser::{fold, place_of};
use crate::plan::expr::parts;
use crate::plan::{Binder, Read, Reference};
use crate::{Name, Options};

pub(super) const READ_FILES: &str = "read_files";

/// The path that stands in the place of a table's name. A plain word in single quotes is still a name.
pub(super) fn path_in(name: &ObjectName) -> Option<&str> {
    let [part] = &name.0[..] else { return None };
    let text = part.as_ident().filter(|ident| ident.quote_style == Some('\''))?;
    text.value.contains(['.', '/', '\\', '*', '?']).then_some(&text.value)
}

impl Binder<'_> {
    pub(super) fn read_files(&mut self, call: &Call) -> Result<Source> {
        let usage = || Error::invalid("read_files takes a path, and then options such as delimiter => ';'");
        let (mut path, mut options) = (None, Options::default());
        for argument in &call.arguments {
            let (name, FunctionArgExpr::Expr(value)) = parts(argument)? else { return Err(usage()) };
            let text = match value {
                Sql::Identifier(word) => word.value.clone(),
                value => self.planner.text(value)?.ok_or_else(usage)?,
            };
            match name {
                Some(name) => options.push(&fold(name), text, place_of(name))?,
                None if path.is_none() => path = Some(text),
                None => return Err(usage()),
            }
        }
        if call.has_ordinality {
            return Err(Error::invalid("read_files has no WITH ORDINALITY: use row_number() OVER ()"));
        }
        self.files(&path.ok_or_else(usage)?, &options, call.alias)
    }

    pub(super) fn files(&mut self, path: &str, options: &Options, alias: Option<&TableAlias>) -> Result<Source> {
        let relation = self.planner.relations.files(path, options)?;
        // Two reads of one path are the same scan only if their options are.
        let settings: String = options.iter().map(|(name, value)| format!(", {name} => {value:?}")).collect();
        let reference = Reference {
            name: Name::bare(format!("{READ_FILES}({path:?}{settings})")),
            read: Read::Current,
            partitions: None,
            hidden: Vec::new(),
            dialect: self.dialect,
            is_target: false,
        };
        let stem = path.trim_end_matches('/').rsplit('/').next().and_then(|name| name.split('.').next());
        let label = alias.map_or_else(|| stem.unwrap_or(READ_FILES).to_lowercase(), |alias| fold(&alias.name));
        self.scanned(relation, &reference, &label)?.aliased(alias)
    }
}
