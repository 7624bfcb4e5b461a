//! The database's objects under the OIDs by which PostgreSQL's clients know them.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use evenkeel_store::{ColumnId, Name as StoredName, Object, ObjectId, Snapshot};

use super::constraints::{Constraint, ConstraintType};
use super::shapes::{SHAPES, Shape};
use super::{Catalog, types};
use crate::catalog::users::Role;
use crate::catalog::{self, Details, INFORMATION_SCHEMA, PG_CATALOG, SearchPath, SqlColumn, part_oid};
use crate::sql::{Dialect, Name, ObjectKind, SqlFunction, Type, type_name};
use crate::work::Access;

/// PostgreSQL's own numbers.
pub(super) const PG_CATALOG_OID: i64 = 11;
pub(super) const PUBLIC_OID: i64 = 2200;
const INFORMATION_SCHEMA_OID: i64 = 13_000;
const FIRST_ROLE_OID: i64 = 10;

/// The OIDs that follow an object's own.
pub(super) const KEY_INDEX: i64 = 1;
pub(super) const KEY_CONSTRAINT: i64 = 2;
pub(super) const VIEW_RULE: i64 = 3;

pub(super) struct Inventory {
    pub schemas: Vec<Schema>,
    /// In the order of their schemas and names.
    pub classes: Vec<Class>,
    pub routines: Vec<Routine>,
    pub constraints: Vec<Constraint>,
    pub roles: Vec<Member>,
    /// The connection's user. Objects have no owners, so each user is shown as owning them all.
    pub owner: i64,
    oids: HashMap<ObjectId, i64>,
    places: HashMap<i64, usize>,
}

pub(super) struct Schema {
    pub oid: i64,
    pub name: String,
}

pub(super) struct Member {
    pub oid: i64,
    pub name: String,
    pub role: Role,
}

/// One overload of a function.
pub(super) struct Routine {
    pub oid: i64,
    pub schema: String,
    pub namespace: i64,
    pub object: ObjectId,
    pub function: Arc<SqlFunction>,
}

/// A row of `pg_class`.
pub(super) struct Class {
    pub oid: i64,
    pub schema: String,
    pub namespace: i64,
    pub name: String,
    pub source: Source,
    attributes: OnceLock<Vec<Attribute>>,
}

pub(super) enum Source {
    /// A table, a view of either kind, or a stream.
    Relation(Arc<Object>, ObjectKind),
    Index(Index),
    Catalog(&'static Shape),
}

pub(super) struct Index {
    pub table: i64,
    /// The indexed columns, and then the included ones.
    pub columns: Vec<ColumnId>,
    pub keys: usize,
    pub is_primary: bool,
    /// Whether it stands for a primary key or a `UNIQUE` constraint.
    pub is_unique: bool,
    /// The narrow table with its entries.
    pub entries: Option<ObjectId>,
}

#[derive(Clone)]
pub(super) struct Attribute {
    pub id: ColumnId,
    pub name: String,
    pub sql_type: Type,
    /// As `evenkeel` names the type in which it is held.
    pub held_name: String,
    pub not_null: bool,
    pub default: Option<String>,
}

impl Inventory {
    pub fn take(snapshot: &Snapshot, access: &Access, path: &SearchPath, user: &str) -> Self {
        let oids: HashMap<_, _> =
            snapshot.objects().map(|object| (object.id, catalog::oid(snapshot, object))).collect();
        let own = [
            (PG_CATALOG_OID, PG_CATALOG),
            (PUBLIC_OID, StoredName::DEFAULT_SCHEMA),
            (INFORMATION_SCHEMA_OID, INFORMATION_SCHEMA),
        ];
        let created = catalog::of_kind(snapshot, ObjectKind::Schema)
            .into_iter()
            .filter(|it| access.can_see(it))
            .map(|it| (oids[&it.id], it.name().name.as_str()));
        let temporary = path.temporary.as_deref().map(|name| (part_oid(0, name), name));
        let schemas =
            own.into_iter().chain(created).chain(temporary).map(|(oid, name)| Schema { oid, name: name.to_owned() });
        let schemas: Vec<Schema> = schemas.collect();
        let namespaces: HashMap<&str, i64> = schemas.iter().map(|schema| (schema.name.as_str(), schema.oid)).collect();

        let mut classes = Vec::new();
        let mut routines = Vec::new();
        let mut roles = Vec::new();
        // What is in another connection's temporary schema is left out.
        let mut add = |oid, schema: &str, name: &str, source| {
            classes.extend(namespaces.get(schema).map(|&namespace| Class {
                oid,
                schema: schema.to_owned(),
                namespace,
                name: name.to_owned(),
                source,
                attributes: OnceLock::new(),
            }));
        };
        SHAPES.iter().for_each(|shape| add(shape.oid, shape.schema, shape.name, Source::Catalog(shape)));
        for object in snapshot.objects().filter(|it| access.can_see(it) && catalog::assertions::of(it).is_none()) {
            let Ok(details) = Details::of(object) else { continue };
            let oid = oids[&object.id];
            let StoredName { schema, name } = object.name();
            let schema_of_filed = || catalog::schema_of(object);
            if let Some(key) = details.table().map(|table| table.primary_key.clone()).filter(|key| !key.is_empty()) {
                let index = Index {
                    table: oid,
                    keys: key.len(),
                    columns: key,
                    is_primary: true,
                    is_unique: true,
                    entries: None,
                };
                add(oid + KEY_INDEX, schema, &format!("{name}_pkey"), Source::Index(index));
            }
            match (details, details.kind()) {
                (
                    _,
                    Some(
                        kind @ (ObjectKind::Table
                        | ObjectKind::View
                        | ObjectKind::MaterializedView
                        | ObjectKind::Stream),
                    ),
                ) => {
                    add(oid, schema, name, Source::Relation(object.clone(), kind));
                }
                (Details::Index(own), _) if let Some(&table) = oids.get(&own.table) => {
                    let columns = [own.columns.as_slice(), &own.included].concat();
                    let index = Index {
                        table,
                        keys: own.columns.len(),
                        columns,
                        is_primary: false,
                        is_unique: false,
                        entries: own.entries,
                    };
                    add(oid, &schema_of_filed(), name, Source::Index(index));
                }
                (Details::Function { overloads }, _)
                    if let Some(&namespace) = namespaces.get(schema_of_filed().as_str()) =>
                {
                    routines.extend(overloads.iter().map(|function| {
                        let types: Vec<_> = function.parameters.iter().map(|it| it.sql_type.to_string()).collect();
                        let oid = part_oid(oid, &types.join(","));
                        Routine {
                            oid,
                            schema: schema_of_filed(),
                            namespace,
                            object: object.id,
                            function: function.clone(),
                        }
                    }));
                }
                (Details::User(user), _) => roles.push(Member { oid, name: name.clone(), role: user.role }),
                _ => {}
            }
        }
        let constraints = Constraint::all(snapshot, access, &oids);
        for constraint in constraints.iter().filter(|constraint| constraint.kind == ConstraintType::Unique) {
            let Constraint { table, columns, .. } = constraint.clone();
            let index =
                Index { table, keys: columns.len(), columns, is_primary: false, is_unique: true, entries: None };
            add(constraint.index(), &constraint.schema, &constraint.name, Source::Index(index));
        }
        let owner = roles.iter().find(|role| role.name == user).map_or(FIRST_ROLE_OID, |role| role.oid);
        if owner == FIRST_ROLE_OID {
            roles.push(Member { oid: owner, name: user.to_owned(), role: Role::Admin });
        }
        classes.sort_unstable_by(|a, b| (&a.schema, &a.name, a.oid).cmp(&(&b.schema, &b.name, b.oid)));
        let places = classes.iter().enumerate().map(|(place, class)| (class.oid, place)).collect();
        Self { schemas, classes, routines, constraints, roles, owner, oids, places }
    }

    pub fn class(&self, oid: i64) -> Option<&Class> {
        self.classes.get(*self.places.get(&oid)?)
    }

    pub fn class_of(&self, object: ObjectId) -> Option<&Class> {
        self.class(*self.oids.get(&object)?)
    }

    /// A table that has the name of another's key wins.
    pub fn class_in(&self, schema: &str, name: &str) -> Option<&Class> {
        let first = self.classes.partition_point(|class| (class.schema.as_str(), class.name.as_str()) < (schema, name));
        let named = self.classes[first..].iter().take_while(|class| class.schema == schema && class.name == name);
        named.min_by_key(|class| class.index().is_some())
    }

    pub fn routine(&self, oid: i64) -> Option<&Routine> {
        self.routines.iter().find(|routine| routine.oid == oid)
    }

    pub fn relations(&self) -> impl Iterator<Item = &Class> {
        self.classes.iter().filter(|class| class.object().is_some())
    }

    /// Each with its table.
    pub fn indexes(&self) -> impl Iterator<Item = (&Class, &Index, &Class)> {
        self.classes.iter().filter_map(|class| Some((class, class.index()?, self.class(class.index()?.table)?)))
    }
}

impl Attribute {
    /// As PostgreSQL shows it, which is with a type if it is nothing but a quoted string.
    pub fn typed_default(&self) -> Option<String> {
        let default = self.default.as_ref()?;
        let quoted = default.strip_prefix('\'').and_then(|rest| rest.strip_suffix('\''));
        let is_string = quoted.is_some_and(|inner| !inner.replace("''", "").contains('\''));
        let own = types::spelled(&types::of_declared(&self.sql_type), Some(-1));
        Some(if is_string { format!("{default}::{own}") } else { default.clone() })
    }
}

impl Class {
    pub fn object(&self) -> Option<&Arc<Object>> {
        if let Source::Relation(object, _) = &self.source { Some(object) } else { None }
    }

    pub fn index(&self) -> Option<&Index> {
        if let Source::Index(index) = &self.source { Some(index) } else { None }
    }

    /// Its `relkind`. A stream is a view.
    pub fn kind(&self) -> &'static str {
        match self.source {
            Source::Relation(_, ObjectKind::Table) | Source::Catalog(Shape { is_view: false, .. }) => "r",
            Source::Relation(_, ObjectKind::MaterializedView) => "m",
            Source::Relation(..) | Source::Catalog(_) => "v",
            Source::Index(_) => "i",
        }
    }

    /// `None` if it keeps none.
    pub fn rows(&self) -> Option<u64> {
        self.object().filter(|object| object.definition.table.is_some()).map(|object| object.row_count())
    }
}

impl Catalog {
    /// Those of a view take planning it. One that no longer runs has none, and does not keep the others from being listed.
    pub(super) fn attributes<'a>(&'a self, class: &'a Class) -> &'a [Attribute] {
        class.attributes.get_or_init(|| match &class.source {
            Source::Relation(object, _) => {
                let attribute = |column: evenkeel_store::Column| Attribute {
                    id: column.id,
                    sql_type: self.shown_type(&column),
                    held_name: type_name(&column.data_type),
                    not_null: column.not_null,
                    default: column.default.filter(|_| class.kind() == "r"),
                    name: column.name,
                };
                crate::system::columns_of(&self.work, object).unwrap_or_default().into_iter().map(attribute).collect()
            }
            Source::Index(index) => {
                let all = self.inventory().class(index.table).map_or(&[][..], |table| self.attributes(table));
                let own = index.columns.iter().filter_map(|id| all.iter().find(|column| column.id == *id));
                own.map(|column| Attribute { not_null: false, default: None, ..column.clone() }).collect()
            }
            Source::Catalog(shape) => {
                let attribute = |(name, sql_type): &(&str, Type)| Attribute {
                    id: 0,
                    name: name.to_string(),
                    sql_type: sql_type.clone(),
                    held_name: String::new(),
                    not_null: false,
                    default: None,
                };
                shape.columns.iter().map(attribute).collect()
            }
        })
    }

    /// A column of PostgreSQL cannot be a record, so one has the type in which its values are sent.
    fn shown_type(&self, column: &evenkeel_store::Column) -> Type {
        let own = column.sql_type();
        match own.element() {
            _ if self.work.dialect() == Dialect::Evenkeel
                && types::of(&column.data_type).0 == postgres_types::Type::JSON =>
            {
                Type::Json
            }
            Type::Record(_) => Type::Text,
            _ => own,
        }
    }

    pub(super) fn column_numbers(&self, columns: &[ColumnId], table: &Class) -> Vec<i64> {
        let all = self.attributes(table);
        columns.iter().filter_map(|id| Some(all.iter().position(|column| column.id == *id)? as i64 + 1)).collect()
    }

    /// What a name stands for on the search path.
    pub(super) fn class_named(&self, name: &Name) -> Option<&Class> {
        let within = |schema: &str| self.inventory().class_in(schema, &name.name);
        match name.schema.as_deref() {
            Some(Name::TEMPORARY) => within(self.path.temporary.as_deref().unwrap_or(Name::TEMPORARY)),
            Some(schema) => within(schema),
            None => self.path.searched().chain([PG_CATALOG]).find_map(within),
        }
    }

    /// Whether its name alone finds it.
    pub(super) fn is_visible(&self, class: &Class) -> bool {
        self.class_named(&Name::bare(&class.name)).is_some_and(|found| found.oid == class.oid)
    }
}
