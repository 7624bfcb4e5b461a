//! What MySQL says of itself and of its tables, and whether they can be mirrored.

use super::connection::Connection;
use super::source::Settings;
use super::{quoted, values};
use crate::fault::{Result, stuck};
use crate::mirror::{Column, Shape};

pub fn preflight(connection: &mut Connection) -> Result<()> {
    let version: String = connection.first("SELECT version()")?;
    if version.contains("MariaDB") || version.starts_with("5.") {
        return stuck(format!("it takes MySQL 8.0 or later, and this is {version}"));
    }
    let wanted = [
        ("log_bin", "1", "start the server with --log-bin"),
        ("log_slave_updates", "1", "start the server with --log-replica-updates"),
        ("binlog_format", "ROW", "run SET PERSIST binlog_format = ROW"),
        ("binlog_row_image", "FULL", "run SET PERSIST binlog_row_image = FULL"),
        ("binlog_row_value_options", "", "run SET PERSIST binlog_row_value_options = ''"),
        ("binlog_order_commits", "1", "run SET PERSIST binlog_order_commits = ON"),
        ("gtid_mode", "ON", "start the server with --gtid-mode=ON --enforce-gtid-consistency"),
    ];
    let variables: Vec<(String, String)> =
        connection.query("SHOW GLOBAL VARIABLES WHERE Variable_name REGEXP 'log|gtid_mode'")?;
    let is_wrong = |(name, value, fix): (&str, &str, &str)| {
        let (_, found) = variables.iter().find(|(known, _)| known == name)?;
        (found != if value == "1" { "ON" } else { value }).then(|| format!("{name} is {found}: {fix}"))
    };
    let mut problems: Vec<String> = wanted.into_iter().filter_map(is_wrong).collect();
    let (grants, user): (Vec<String>, String) =
        (connection.query("SHOW GRANTS")?, connection.first("SELECT current_user()")?);
    let has = |right: &str| {
        grants.iter().any(|it| it.contains(" ON *.* ") && (it.contains(right) || it.contains("ALL PRIVILEGES")))
    };
    let user =
        user.rsplit_once('@').map(|(name, host)| format!("{}@{}", quoted(name), quoted(host))).unwrap_or_default();
    if !has("REPLICATION SLAVE") || !(has("RELOAD") || has("FLUSH_TABLES")) {
        problems.push(format!("the user lacks a privilege: run GRANT REPLICATION SLAVE, RELOAD ON *.* TO {user}"));
    }
    if problems.is_empty() { Ok(()) } else { stuck(problems.join("; ")) }
}

pub fn read(connection: &mut Connection, settings: &Settings, known: &[Shape]) -> Result<Vec<Shape>> {
    let all: Vec<(String, String, Option<String>)> = connection
        .query("SELECT table_schema, table_name, engine FROM information_schema.tables WHERE table_type = 'BASE TABLE' ORDER BY 1, 2")?;
    let table = |(schema, name, engine): (String, String, Option<String>)| {
        let id = format!("{}.{}", quoted(&schema), quoted(&name));
        let problem = (engine.as_deref() != Some("InnoDB"))
            .then(|| format!("{id} has no transactions: run ALTER TABLE {id} ENGINE = InnoDB"));
        (Shape { id, schema, name, problem, ..Shape::default() }, true)
    };
    let mut shapes = settings.selection.pick(all.into_iter().map(table).collect(), known)?;
    describe(connection, settings, &mut shapes).map(|()| shapes)
}

/// Gives the shapes their columns, keys and problems.
pub fn describe(connection: &mut Connection, settings: &Settings, shapes: &mut [Shape]) -> Result<()> {
    let text = |name: &str| format!("_utf8mb4 X'{}'", hex::encode(name));
    let mut schemas: Vec<String> = shapes.iter().map(|shape| text(&shape.schema)).chain([text("")]).collect();
    schemas.dedup();
    let among = format!("IN ({})", schemas.join(", "));
    type Described = (String, String, String, String, Option<String>, Option<String>);
    let columns: Vec<Described> = connection.query(&format!(
        "SELECT table_schema, table_name, column_name, column_type, character_set_name, column_default
         FROM information_schema.columns WHERE table_schema {among} ORDER BY ordinal_position"
    ))?;
    let keys: Vec<(String, String, String)> = connection.query(&format!(
        "SELECT table_schema, table_name, column_name FROM information_schema.statistics
         WHERE table_schema {among} AND index_name = 'PRIMARY' ORDER BY seq_in_index"
    ))?;
    let mut cascades: Vec<(String, String)> = connection.query(&format!(
        "SELECT constraint_schema, table_name FROM information_schema.referential_constraints
         WHERE constraint_schema {among} AND concat(update_rule, delete_rule) REGEXP 'CASCADE|SET'"
    ))?;
    // From 9.6 on the server cascades itself, and logs that, unless this variable hands it back to InnoDB.
    let native: Vec<(String, String)> = connection.query("SHOW GLOBAL VARIABLES LIKE 'innodb_native_foreign_keys'")?;
    if settings.ignores_cascades || native.iter().any(|(_, value)| value == "OFF") {
        cascades.clear();
    }
    for shape in shapes {
        let is_own = |schema: &String, name: &String| *schema == shape.schema && *name == shape.name;
        let column = |(.., name, declared, wire, initial): &Described| Column {
            name: name.clone(),
            declared: declared.clone(),
            wire: wire.clone().unwrap_or_default(),
            initial: initial.clone(),
            ..Column::default()
        };
        shape.columns = columns.iter().filter(|it| is_own(&it.0, &it.1)).map(column).collect();
        shape.key = keys.iter().filter(|it| is_own(&it.0, &it.1)).map(|it| it.2.clone()).collect();
        let is_foreign = |column: &&Column| !column.wire.is_empty() && values::encoding(&column.wire).is_none();
        let id = &shape.id;
        if let Some(Column { name, wire, .. }) = shape.columns.iter().find(is_foreign) {
            shape.problem =
                Some(format!("column {name} of {id} is in the character set {wire}: convert it to utf8mb4"));
        } else if cascades.iter().any(|it| is_own(&it.0, &it.1)) {
            shape.problem = Some(format!(
                "{id} has a foreign key that cascades, and MySQL before 9.6 does not log what that changes: \
                 set foreign_key_cascades = 'ignore' if it never fires"
            ));
        }
    }
    Ok(())
}

/// Whether rows of the two read alike. A default matters only at the moment when its column is added.
pub fn is_alike(one: &Shape, other: &Shape) -> bool {
    let layout = |column: &Column| (column.name.clone(), column.declared.clone(), column.wire.clone());
    one.key == other.key && one.columns.iter().map(layout).eq(other.columns.iter().map(layout))
}
