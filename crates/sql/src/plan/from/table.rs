//! A table, view, stream or `WITH` query, by its name.

use datafusion::common::{Column, TableReference};
use datafusion::datasource::provider_as_source;
use datafusion::logical_expr::{LogicalPlan, LogicalPlanBuilder};
use datafusion::sql::sqlparser::ast::{self, ObjectName, TableAlias};
use evenkeel_error::{Error, Result};
use evenkeel_functions::Type;

use super::Source;
use crate::parser::{fold, place_of, split_name};
use crate::plan::query::Rows;
use crate::plan::scope::Attribute;
use crate::plan::{Binder, Read, Reference, Relation, Typed};
use crate::{Name, Qualifier};

/// The plan's columns, under their own names.
fn attributes(plan: &LogicalPlan) -> Vec<Attribute> {
    let attribute = |(table, field): (_, &arrow::datatypes::FieldRef)| {
        Attribute::new(field.name(), Typed::held_as(Column::from((table, field)).into(), field.data_type().clone()))
    };
    plan.schema().iter().map(attribute).collect()
}

impl Rows {
    /// A plan made elsewhere, whose columns have these types.
    pub fn of(plan: LogicalPlan, types: Vec<Type>) -> Self {
        let mut columns = attributes(&plan);
        columns
            .iter_mut()
            .zip(types)
            .for_each(|(column, sql_type)| column.value = column.value.clone().labelled(sql_type));
        Self { plan, columns, order: Vec::new() }
    }
}

impl Binder<'_> {
    pub(super) fn table(&mut self, written: &ObjectName, alias: Option<&TableAlias>) -> Result<Source> {
        let parts: Vec<_> = written.0.iter().filter_map(|part| part.as_ident()).collect();
        let place = parts.first().and_then(|first| place_of(first));
        let (name, qualifier) = split_name(&parts)?;
        let label = alias.map_or_else(|| name.name.clone(), |alias| fold(&alias.name));
        if name.schema.is_none()
            && let Some(source) = self.with_query(&name.name, &label).map_err(|error| error.at(place))?
        {
            return match qualifier {
                Some(_) => {
                    Err(Error::invalid(format!("{name} is a WITH query, which has no past or changes")).at(place))
                }
                None => source.aliased(alias),
            };
        }
        let qualifier = qualifier.and_then(|index| self.mentions.qualifiers.get(index));
        let source = self.reference(name, qualifier).and_then(|reference| self.relation(&reference, &label));
        source.map_err(|error| error.at(place))?.aliased(alias)
    }

    /// The table that a write goes to, which no `WITH` query hides. It must have the hidden column `needed`.
    pub(crate) fn target(&mut self, name: &Name, alias: &str, needed: Option<&str>) -> Result<Source> {
        let mut hidden = self.mentions.hidden.clone();
        hidden.extend(needed.filter(|needed| !hidden.iter().any(|name| name == needed)).map(str::to_owned));
        let reference = Reference {
            name: name.clone(),
            read: Read::Current,
            partitions: None,
            hidden,
            dialect: self.dialect,
            is_target: true,
        };
        let source = self.relation(&reference, alias)?;
        let has = |needed: &&str| source.scope.columns.iter().any(|column| column.is_hidden && column.name == *needed);
        match needed.filter(|needed| !has(needed)) {
            Some(needed) => {
                Err(Error::invalid(format!("rename column {needed} of {name}: a table without a key needs that name")))
            }
            None => Ok(source),
        }
    }

    fn reference(&self, name: Name, qualifier: Option<&Qualifier>) -> Result<Reference> {
        let read = match qualifier.and_then(|qualifier| qualifier.read.as_ref()) {
            Some(clause) => self.planner.read(clause)?,
            None => self.planner.default_read.clone(),
        };
        let values = |partition: &Vec<ast::Expr>| partition.iter().map(|value| self.planner.text(value)).collect();
        let partitions = qualifier.and_then(|qualifier| qualifier.partitions.as_ref());
        let partitions = partitions.map(|list| list.iter().map(values).collect::<Result<_>>()).transpose()?;
        Ok(Reference {
            name,
            read,
            partitions,
            hidden: self.mentions.hidden.clone(),
            dialect: self.dialect,
            is_target: false,
        })
    }

    fn relation(&mut self, reference: &Reference, label: &str) -> Result<Source> {
        self.scanned(self.planner.relations.resolve(reference)?, reference, label)
    }

    pub(super) fn scanned(&mut self, relation: Relation, reference: &Reference, label: &str) -> Result<Source> {
        let mut source = match relation {
            Relation::Plan { plan, types } => self.relabelled(Rows::of(plan, types), label)?,
            Relation::Table { provider, hidden, declared, key } => {
                let scan = LogicalPlanBuilder::scan(scan_name(reference), provider_as_source(provider), None)?;
                let alias = self.names.table(label);
                let plan = if alias == scan_name(reference) { scan.build()? } else { scan.alias(alias)?.build()? };
                self.names.learn(plan.schema());
                let mut columns = attributes(&plan);
                for column in &mut columns {
                    column.is_hidden = hidden.contains(&column.name);
                    if let Some(declared) = declared.get(&column.name) {
                        column.value = column.value.clone().labelled(declared.clone());
                    }
                }
                let key = plan.schema().columns().into_iter().filter(|column| key.contains(&column.name)).collect();
                let mut source = Source::of(plan, label, columns);
                source.scope.ranges[0].key = key;
                source
            }
        };
        source.scope.ranges[0].schema = Some(reference.name.schema.clone().unwrap_or_else(|| "public".to_owned()));
        Ok(source)
    }
}

/// DataFusion takes two scans of one name to be the same, and may compute only one of them.
fn scan_name(reference: &Reference) -> TableReference {
    match &reference.name {
        _ if reference.read != Read::Current || reference.partitions.is_some() => {
            TableReference::bare(reference.to_string())
        }
        Name { schema: Some(schema), name } => TableReference::partial(schema.as_str(), name.as_str()),
        Name { schema: None, name } => TableReference::bare(name.as_str()),
    }
}
