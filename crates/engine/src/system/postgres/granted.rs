//! Grants, as PostgreSQL's access control lists and in `information_schema`. Whoever asks is shown as their grantor.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use evenkeel_functions::quote_ident;
use evenkeel_store::{ColumnId, ObjectId};

use super::Catalog;
use super::classes::columns_of;
use super::information::{named, relations, yes_or_no};
use super::inventory::{Attribute, Class, PUBLIC_OID, Schema};
use super::sheet::{Filled, Request};
use crate::Result;
use crate::catalog::grants;
use crate::sql::Privilege;

/// By grantee, where `None` is `PUBLIC`.
type Holders<'a> = BTreeMap<Option<&'a str>, BTreeSet<Privilege>>;

/// What others than the connection's user have been granted.
pub(super) struct Granted<'a> {
    catalog: &'a Catalog,
    holders: HashMap<(ObjectId, Option<ColumnId>), Holders<'a>>,
}

impl<'a> Granted<'a> {
    pub fn of(catalog: &'a Catalog) -> Result<Self> {
        let mut holders: HashMap<_, Holders> = HashMap::new();
        for (grantee, grant) in crate::system::grants::shown(&catalog.work)? {
            if grantee != Some(catalog.user()) {
                holders
                    .entry((grant.on, grant.column))
                    .or_default()
                    .entry(grantee)
                    .or_default()
                    .insert(grant.privilege);
            }
        }
        Ok(Self { catalog, holders })
    }

    fn holders(&self, class: &Class, column: Option<&Attribute>) -> Option<&Holders<'a>> {
        self.holders.get(&(class.object()?.id, column.map(|column| column.id)))
    }

    fn item(&self, grantee: Option<&str>, letters: &str) -> String {
        format!("{}={letters}/{}", grantee.map(quote_ident).unwrap_or_default(), quote_ident(self.catalog.user()))
    }

    fn items(&self, holders: &Holders) -> Vec<String> {
        // In PostgreSQL's order. Here the privilege to delete is also that to truncate.
        const LETTERS: [(Privilege, &str); 4] =
            [(Privilege::Insert, "a"), (Privilege::Select, "r"), (Privilege::Update, "w"), (Privilege::Delete, "dD")];
        let item = |(grantee, held): (&Option<&str>, &BTreeSet<Privilege>)| {
            let letters: String =
                LETTERS.iter().filter(|(it, _)| held.contains(it)).map(|(_, letter)| *letter).collect();
            self.item(*grantee, &letters)
        };
        holders.iter().map(item).collect()
    }

    /// `None` stands for the default, which is the owner's rights alone.
    pub fn on_relation(&self, class: &Class) -> Option<Vec<String>> {
        let own = self.item(Some(self.catalog.user()), "arwdDxt");
        Some([vec![own], self.items(self.holders(class, None)?)].concat())
    }

    pub fn on_column(&self, class: &Class, column: &Attribute) -> Option<Vec<String>> {
        self.holders(class, Some(column)).map(|holders| self.items(holders))
    }

    /// In PostgreSQL, a grant on a table is of no use without `USAGE` on its schema.
    pub fn on_schema(&self, schema: &Schema) -> Option<Vec<String>> {
        let state = self.catalog.work.txn.state();
        let id = grants::schema_id(state, &schema.name)?;
        let mut letters: BTreeMap<Option<&str>, &str> = BTreeMap::new();
        if schema.oid == PUBLIC_OID {
            // pg_dump takes any other rights on `public` for a change that it must repeat.
            letters.insert(None, "U");
        } else {
            let is_within = |on: &ObjectId| state.get(*on).is_some_and(|object| object.name().schema == schema.name);
            let within = self.holders.iter().filter(|((on, _), _)| is_within(on));
            letters.extend(within.flat_map(|(_, holders)| holders.keys()).map(|grantee| (*grantee, "U")));
        }
        letters
            .extend(self.holders.get(&(id, None)).into_iter().flat_map(Holders::keys).map(|grantee| (*grantee, "UC")));
        let own = self.item(Some(self.catalog.user()), "UC");
        let others: Vec<String> = letters.into_iter().map(|(grantee, letters)| self.item(grantee, letters)).collect();
        (!others.is_empty()).then(|| [vec![own], others].concat())
    }

    /// Each grantee with a privilege, the connection's user first.
    fn privileges(&self, class: &Class, column: Option<&Attribute>) -> Vec<(&'a str, Privilege)> {
        let access = self.catalog.work.access();
        let holds = |privilege: &Privilege| {
            let Some(object) = class.object() else { return false };
            let readable = column.filter(|_| *privilege == Privilege::Select).zip(access.readable_columns(object));
            access.holds(*privilege, object) || readable.is_some_and(|(column, ids)| ids.contains(&column.id))
        };
        let mut held: Vec<_> =
            Privilege::ON_TABLES.into_iter().filter(holds).map(|it| (self.catalog.user(), it)).collect();
        let on_column = column.and_then(|column| self.holders(class, Some(column)));
        for (grantee, privileges) in self.holders(class, None).into_iter().chain(on_column).flatten() {
            for granted in privileges.iter().map(|privilege| (grantee.unwrap_or("PUBLIC"), *privilege)) {
                if !held.contains(&granted) {
                    held.push(granted);
                }
            }
        }
        held
    }
}

pub(super) fn table_privileges(catalog: &Catalog, request: &Request) -> Result<Filled> {
    let granted = Granted::of(catalog)?;
    let mut rows = Vec::new();
    for table in relations(catalog, request) {
        for (grantee, privilege) in granted.privileges(table, None) {
            rows.push((table, grantee, privilege.to_string()));
            if privilege == Privilege::Delete {
                rows.push((table, grantee, "TRUNCATE".into()));
            }
        }
    }
    named(catalog, request, rows, |(table, ..)| *table)
        .set("grantee", |(_, grantee, _)| *grantee)
        .set("privilege_type", |(.., privilege)| privilege.clone())
        .set("with_hierarchy", |(.., privilege)| yes_or_no(privilege == "SELECT"))
        .all(&["grantor"], catalog.user())
        .all(&["is_grantable"], "NO")
        .finish()
}

pub(super) fn column_privileges(catalog: &Catalog, request: &Request) -> Result<Filled> {
    let granted = Granted::of(catalog)?;
    let mut rows = Vec::new();
    for it in relations(catalog, request).flat_map(|table| columns_of(catalog, table)) {
        let held = granted.privileges(it.class, Some(it.column)).into_iter();
        let held = held.filter(|(_, privilege)| *privilege != Privilege::Delete);
        rows.extend(held.map(|(grantee, privilege)| (it.class, it.column, grantee, privilege)));
    }
    named(catalog, request, rows, |(table, ..)| *table)
        .set("column_name", |(_, column, ..)| &column.name)
        .set("grantee", |(_, _, grantee, _)| *grantee)
        .set("privilege_type", |(.., privilege)| privilege.to_string())
        .all(&["grantor"], catalog.user())
        .all(&["is_grantable"], "NO")
        .finish()
}
