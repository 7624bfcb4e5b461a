//! What a user can do and see by its grants.

use evenkeel_engine::service::Client as Caller;
use evenkeel_engine::sql::{self, Ddl, SessionCommand, Show, Statement, UserChange};
use evenkeel_engine::{Config, Load};

use crate::sandbox::{Client, Sandbox};

const SHOP: &str = "
    CREATE TABLE orders (id INT PRIMARY KEY, shop TEXT, amount INT);
    CREATE MATERIALIZED VIEW revenue AS SELECT shop, sum(amount) AS amount FROM orders GROUP BY shop;
    INSERT INTO orders VALUES (1, 'north', 30), (2, 'south', 5);
    CREATE SCHEMA scratch;
    CREATE USER ann PASSWORD 'example' ROLE restricted";

/// An admin, and a client of `ann` on another handle.
fn clients(script: &str) -> (Client, Client) {
    let sandbox = Sandbox::new(Config::default());
    let mut admin = sandbox.client();
    admin.run(&format!("{SHOP}; {script}"));
    let connection = sandbox.open().connect_for(Caller { user: Some("ann".into()), ..Caller::default() });
    (admin, Client { connection, sandbox })
}

#[track_caller]
fn refused(client: &mut Client, statements: &str) {
    for statement in statements.split(';').map(str::trim) {
        let error = client.try_run(statement).expect_err(statement);
        assert_eq!(error.sqlstate(), "42501", "{statement}: {error}");
    }
}

const HIDDEN: &str = "
    CREATE TABLE hidden (id INT PRIMARY KEY, hidden_code TEXT); INSERT INTO hidden VALUES (1, 'hidden value');
    CREATE VIEW hidden_plain AS FROM hidden; CREATE MATERIALIZED VIEW hidden_kept AS FROM hidden;
    CREATE STREAM hidden_stream ON TABLE hidden; CREATE PIPELINE hidden_pipe INTO hidden_out AS FROM hidden;
    ALTER TABLE hidden ADD UNIQUE (hidden_code), ADD CHECK (hidden_code <> ''); ALTER TABLE orders ADD CHECK (id > 0);
    CREATE INDEX hidden_index ON hidden (hidden_code); CREATE SCHEMA hidden_schema; CREATE TAG before;
    CREATE USER hidden_user PASSWORD 'example'; GRANT INSERT ON hidden TO hidden_user;
    CREATE FUNCTION peek() RETURNS TEXT LANGUAGE sql AS 'SELECT max(hidden_code) FROM hidden';
    BEGIN; UPDATE orders SET shop = 'north' WHERE id = 1; UPDATE hidden SET hidden_code = 'hidden again'; COMMIT;
    UPDATE orders SET amount = 6 WHERE id = 2 AND shop <> 'hidden literal';
    GRANT ALL ON orders TO ann; GRANT CREATE ON SCHEMA scratch TO ann";

/// What a kind of statement does for a user who holds nothing on what it names.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Fate {
    Refused,
    /// It runs, and shows nothing that is hidden.
    Harmless,
}

/// Lists the cases, and matches on them, so that a new kind of statement does not compile until it has one.
macro_rules! cases {
    ($($kind:pat => $fate:ident $text:literal,)*) => {
        const CASES: &[(Fate, &str)] = &[$((Fate::$fate, $text)),*];

        fn case_of(statement: &Statement) -> &'static str {
            match statement { $($kind => $text,)* }
        }
    };
}

cases! {
    Statement::Query(_) => Refused "FROM hidden",
    Statement::Explain { .. } => Refused "EXPLAIN FROM hidden",
    Statement::ExplainRefresh(_) => Refused "EXPLAIN REFRESH hidden_kept",
    Statement::ExplainChange(_) => Refused "EXPLAIN CHANGE hidden_kept FROM VERSION 'before'",
    Statement::DryRefresh { .. } => Refused "REFRESH MATERIALIZED VIEW hidden_kept WITH DRY RUN",
    Statement::Write(_) => Refused "DELETE FROM hidden",
    Statement::Erase(_) => Refused "ERASE FROM hidden WHERE id = 1 WITH DRY RUN",
    Statement::Optimize(_) => Refused "OPTIMIZE hidden",
    Statement::Vacuum(_) => Refused "VACUUM hidden",
    Statement::Analyze(_) => Refused "ANALYZE hidden",
    Statement::CopyFrom { .. } => Refused "COPY hidden FROM STDIN",
    Statement::CopyTo { .. } => Refused "COPY hidden TO STDOUT",
    Statement::RetryQuarantine(_) => Refused "RETRY QUARANTINE hidden",
    Statement::Subscribe(_) => Refused "COPY (SUBSCRIBE hidden) TO STDOUT",
    Statement::Grant(_) => Refused "GRANT SELECT ON hidden TO ann",
    Statement::User(UserChange::Create { .. }) => Refused "CREATE USER bo PASSWORD 'example'",
    Statement::User(UserChange::Alter { .. }) => Refused "ALTER USER hidden_user PASSWORD 'another'",
    Statement::User(UserChange::Drop { .. }) => Refused "DROP USER hidden_user",
    Statement::Ddl(Ddl::CreateTable(_)) => Refused "CREATE TABLE scratch.t CLONE hidden",
    Statement::Ddl(Ddl::CreateView(_)) => Refused "CREATE VIEW scratch.v AS FROM hidden",
    Statement::Ddl(Ddl::CreateAssertion(_)) => Refused "CREATE ASSERTION scratch.a CHECK (NOT EXISTS (FROM hidden))",
    Statement::Ddl(Ddl::CreatePipeline(_)) => Refused "CREATE PIPELINE scratch.p INTO scratch.o AS FROM hidden",
    Statement::Ddl(Ddl::CreateStream { .. }) => Refused "CREATE STREAM scratch.s ON TABLE hidden",
    Statement::Ddl(Ddl::CreateLink(_)) => Refused "CREATE SINK k FROM hidden WITH (connector = 'files', path = 'out')",
    Statement::Ddl(Ddl::CreateFunction(_)) => Refused "CREATE OR REPLACE FUNCTION peek() RETURNS TEXT LANGUAGE sql RETURN ''",
    Statement::Ddl(Ddl::CreateIndex(_)) => Refused "CREATE INDEX ON hidden (id)",
    Statement::Ddl(Ddl::CreateSchema { .. }) => Refused "CREATE SCHEMA another",
    Statement::Ddl(Ddl::CreateTag { .. }) => Refused "CREATE OR REPLACE TAG before",
    Statement::Ddl(Ddl::DropFunctions { .. }) => Refused "DROP FUNCTION peek",
    Statement::Ddl(Ddl::AlterDatabase { .. }) => Refused "ALTER DATABASE SET dialect = 'postgres'",
    Statement::Ddl(Ddl::Comment(_)) => Refused "COMMENT ON TABLE hidden IS 'seen'",
    Statement::Ddl(Ddl::Alter { .. }) => Refused "ALTER TABLE hidden RENAME TO seen",
    Statement::Ddl(Ddl::Drop { .. }) => Refused "DROP STREAM hidden_stream",
    Statement::Ddl(Ddl::Refresh { .. }) => Refused "REFRESH MATERIALIZED VIEW hidden_kept",
    Statement::Ddl(Ddl::RefreshPipeline(_)) => Refused "REFRESH PIPELINE hidden_pipe",
    Statement::Ddl(Ddl::Restore { .. }) => Refused "RESTORE TABLE hidden TO VERSION 'before'",
    Statement::Ddl(Ddl::Truncate(_)) => Refused "TRUNCATE hidden",
    Statement::Show(Show::Columns(_)) => Refused "DESCRIBE hidden",
    Statement::Show(Show::Create { .. }) => Refused "SHOW CREATE TABLE hidden",
    Statement::Session(SessionCommand::Lock(_)) => Refused "LOCK hidden",
    Statement::Show(Show::Objects { .. }) => Harmless "SHOW MATERIALIZED VIEWS",
    Statement::Show(Show::Users) => Harmless "SHOW USERS",
    Statement::Show(Show::Grants) => Harmless "SHOW GRANTS",
    Statement::Show(Show::Setting(_)) => Harmless "SHOW ALL",
    Statement::Session(SessionCommand::Set { .. }) => Harmless "SET search_path = hidden_schema",
    Statement::Session(SessionCommand::ResetAll) => Harmless "RESET ALL",
    Statement::Session(SessionCommand::Discard(_)) => Harmless "DISCARD ALL",
    Statement::Session(SessionCommand::Unlisten) => Harmless "UNLISTEN *",
    Statement::Begin { .. } => Harmless "BEGIN",
    Statement::Session(SessionCommand::SetTransaction { .. }) => Harmless "SET TRANSACTION READ ONLY",
    Statement::Savepoint(..) => Harmless "SAVEPOINT here",
    Statement::Commit => Harmless "COMMIT",
    Statement::Rollback => Harmless "ROLLBACK",
}

#[test]
fn every_kind_of_statement_is_refused_or_harmless() {
    let (mut admin, mut ann) = clients(HIDDEN);
    let version = admin.run("SELECT current_version()");
    for &(fate, text) in CASES {
        assert_eq!(case_of(&sql::parse(text).unwrap()), text, "it is of another kind");
        match fate {
            Fate::Refused => refused(&mut ann, text),
            Fate::Harmless => assert!(!ann.run(text).concat().concat().contains("hidden"), "{text}"),
        }
    }
    assert_eq!(admin.run("SELECT current_version()"), version);
}

#[test]
fn a_change_is_explained_only_to_whoever_may_read_all_under_the_view() {
    let (mut admin, mut ann) = clients(
        "CREATE VIEW middle AS FROM revenue; CREATE VIEW overall AS SELECT sum(amount) AS amount FROM middle; CREATE TAG t;
         INSERT INTO orders VALUES (3, 'north', 4); CREATE OR REPLACE VIEW middle AS SELECT * FROM revenue WHERE shop = 'north';
         GRANT SELECT ON overall TO ann; GRANT SELECT (id, shop) ON orders TO ann",
    );
    let explain = "EXPLAIN CHANGE overall FROM VERSION 't'";
    refused(&mut ann, explain);
    admin.run("GRANT SELECT ON orders TO ann");
    let causes: Vec<String> = ann.run(explain).iter().map(|line| [0, 3, 4, 8].map(|at| &*line[at]).join(" ")).collect();
    assert_eq!(causes, ["orders INSERT NULL 4", "NULL DEPLOYMENT NULL -5"]);
    refused(&mut ann, &format!("{explain} WHERE amount > (SELECT max(amount) FROM revenue)"));
}

#[test]
fn no_statement_reaches_what_is_not_granted() {
    let (mut admin, mut ann) = clients(HIDDEN);
    ann.run("CREATE TABLE scratch.own (id INT)");
    let version = admin.run("SELECT current_version()");
    refused(
        &mut ann,
        "FROM hidden; SELECT count(*) FROM hidden; FROM hidden_plain; FROM hidden_kept; FROM hidden_stream; FROM hidden_out;
         FROM hidden@history(); FROM hidden@incr(); FROM hidden FOR VERSION AS OF 'before'; FROM hidden_stream@reset();
         FROM hidden_kept FOR SOURCE_TIME AS OF '2030-01-01'; SELECT (SELECT max(id) FROM hidden); SELECT peek();
         WITH h AS (FROM hidden) FROM h; EXPLAIN FROM hidden; EXPLAIN ANALYZE FROM hidden; COPY hidden TO STDOUT;
         COPY orders TO 'out.csv'; COPY orders FROM 'in.csv'; RETRY QUARANTINE hidden; DELETE FROM system.quarantine;
         INSERT INTO hidden VALUES (2, ''); UPDATE hidden SET id = 3; DELETE FROM hidden; TRUNCATE hidden;
         MERGE INTO hidden USING orders ON false WHEN MATCHED THEN DELETE; INSERT OVERWRITE hidden SELECT 1, '';
         INSERT INTO orders SELECT id, hidden_code, 0 FROM hidden; DELETE FROM orders USING hidden;
         UPDATE orders SET amount = 1 RETURNING (SELECT max(id) FROM hidden);
         DESCRIBE hidden; SHOW CREATE TABLE hidden; SHOW CREATE PIPELINE hidden_pipe; SHOW CREATE INDEX hidden_index;
         EXPLAIN REFRESH MATERIALIZED VIEW hidden_kept; REFRESH MATERIALIZED VIEW hidden_kept; REFRESH PIPELINE hidden_pipe;
         REFRESH MATERIALIZED VIEW hidden_kept WITH DRY RUN; ANALYZE hidden; LOCK hidden; OPTIMIZE; VACUUM hidden;
         RESTORE TABLE hidden TO VERSION 'before'; RESTORE TABLE orders TO VERSION 'before'; COMMENT ON TABLE orders IS 'x';
         ALTER TABLE hidden ADD n INT; ALTER TABLE orders ADD n INT; DROP TABLE hidden CASCADE; DROP TABLE orders CASCADE;
         DROP SCHEMA scratch CASCADE; DROP SCHEMA hidden_schema; DROP TAG before; DROP FUNCTION peek; DROP INDEX hidden_index;
         CREATE TABLE t (n INT); CREATE TEMP TABLE t (n INT); CREATE OR REPLACE TABLE orders (n INT); CREATE INDEX ON orders (shop);
         CREATE TABLE scratch.t CLONE hidden; CREATE TABLE scratch.t (LIKE hidden); CREATE TABLE scratch.t AS FROM hidden;
         CREATE VIEW scratch.v AS FROM hidden; CREATE MATERIALIZED VIEW scratch.v AS SELECT peek();
         ALTER TABLE scratch.own SET SCHEMA public; ALTER TABLE scratch.own ALTER id TYPE TEXT USING peek();
         CREATE STREAM scratch.s ON TABLE orders; CREATE PIPELINE scratch.p INTO scratch.o AS FROM orders; CREATE SCHEMA s;
         CREATE TAG t; CREATE FUNCTION scratch.f() RETURNS INT LANGUAGE sql RETURN 1; ALTER DATABASE SET dialect = 'postgres';
         CREATE SINK k FROM orders WITH (connector = 'files', path = 'out'); CREATE SOURCE s WITH (connector = 'files');
         CREATE USER bo PASSWORD 'example'; ALTER USER ann ROLE admin; DROP USER hidden_user; GRANT ALL ON hidden TO ann;
         REVOKE ALL ON orders FROM ann; ERASE FROM orders WHERE id = 1; CREATE ASSERTION scratch.a CHECK (NOT EXISTS (FROM orders));
         CREATE TABLE scratch.t (id INT REFERENCES orders)",
    );
    for table in ["hidden", "scratch.new"] {
        let load = Load::new(table).reader("rows", Box::new("id\n7\n".as_bytes()));
        assert_eq!(ann.connection.load(load).unwrap_err().sqlstate(), "42501");
    }
    assert_eq!(admin.run("SELECT current_version()"), version);
}

#[test]
fn nothing_that_lists_objects_shows_what_is_not_granted() {
    let (mut admin, mut ann) = clients(&format!("{HIDDEN}; DROP FUNCTION peek"));
    let catalog = "SELECT relnamespace::regnamespace || '.' || relname FROM pg_class WHERE relnamespace::regnamespace::text <> 'public'
                   AND relkind <> 'i'";
    let own = "commits tables files streams pipelines sources sinks audits refreshes quarantine tags users grants deployments assertions erasures";
    let tables = admin.run(catalog).concat().into_iter().chain(own.split(' ').map(|name| format!("system.{name}")));
    let lists =
        "TABLES VIEWS STREAMS PIPELINES SCHEMAS INDEXES USERS GRANTS".split(' ').map(|list| format!("SHOW {list}"));
    let mut revealing = 0;
    for query in tables.map(|table| format!("SELECT * FROM {table}")).chain(lists) {
        revealing += usize::from(admin.run(&query).concat().concat().contains("hidden"));
        assert!(!ann.run(&query).concat().concat().contains("hidden"), "{query}");
    }
    assert!(revealing > 25, "{revealing}");
    assert_eq!(ann.try_run("FROM hiden").unwrap_err().message(), "table hiden does not exist");
    assert_eq!(ann.connection.relations().unwrap().len(), 1);
}

#[test]
fn a_column_is_withheld_however_a_query_comes_to_it() {
    let (mut admin, mut ann) =
        clients("GRANT SELECT (id, shop), UPDATE, DELETE ON orders TO ann; GRANT CREATE ON SCHEMA scratch TO ann");
    assert_eq!(
        ann.run("SELECT shop, (SELECT count(*) FROM orders@history()) FROM orders WHERE id = 1"),
        [["north", "2"]]
    );
    admin.run("ALTER TABLE orders RENAME amount TO price; ALTER TABLE orders RENAME shop TO amount");
    assert_eq!(ann.run("SELECT amount FROM orders WHERE id = 2"), [["south"]]);
    refused(
        &mut ann,
        "FROM orders; SELECT price FROM orders WHERE id = 1; SELECT id FROM orders WHERE price > 9; SELECT o FROM orders o;
         SELECT id FROM orders ORDER BY price; SELECT max(price) FROM orders; SELECT id FROM orders NATURAL JOIN (SELECT 5 AS price) p;
         SELECT price FROM orders@incr(); SELECT amount FROM orders FOR VERSION AS OF 3; SELECT c FROM orders o (a, b, c);
         UPDATE orders SET amount = price::TEXT; UPDATE orders o SET amount = o::TEXT; DELETE FROM orders WHERE \"price\" = 5;
         DELETE FROM orders WHERE EXISTS (SELECT 1 WHERE to_json(orders.*)::TEXT LIKE '%5%'); DELETE FROM orders RETURNING price;
         CREATE VIEW scratch.v AS SELECT id FROM orders; CREATE TABLE scratch.t CLONE orders; CREATE TABLE scratch.t AS FROM orders",
    );
    ann.run("UPDATE orders SET price = 7 WHERE orders.id = 1; DELETE FROM orders WHERE amount = 'south'");
    assert_eq!(admin.run("FROM revenue"), [["north", "7"]]);
    let held = "SELECT has_column_privilege('orders', 'id', 'select'), has_column_privilege('orders', 'price', 'select'),
                has_table_privilege('orders', 'select'), has_table_privilege('orders', 'update'), has_schema_privilege('scratch', 'create')";
    assert_eq!(ann.run(held), [["true", "false", "false", "true", "true"]]);
}

#[test]
fn inserting_does_not_replace_and_a_commit_has_its_user() {
    let (mut admin, mut ann) = clients("GRANT INSERT ON orders TO PUBLIC");
    ann.run("INSERT INTO orders VALUES (3, 'north', 1); INSERT INTO orders VALUES (1, 'x', 0) ON CONFLICT DO NOTHING");
    assert_eq!(ann.try_run("INSERT INTO orders VALUES (1, 'north', 0)").unwrap_err().sqlstate(), "23505");
    refused(&mut ann, "INSERT INTO orders VALUES (1, '', 0) ON CONFLICT (id) DO UPDATE SET amount = 0; FROM orders");
    let last =
        "SELECT user_name, statement FROM system.commits WHERE objects LIKE 'orders%' ORDER BY version DESC LIMIT 2";
    assert_eq!(ann.run(last), [["ann", "INSERT INTO orders VALUES (3, 'north', 1)"], ["NULL", "NULL"]]);

    admin.run("ALTER USER ann ROLE reader");
    ann.run("INSERT INTO orders SELECT 4, shop, amount FROM revenue WHERE shop = 'south'");
    refused(&mut ann, "DELETE FROM orders; CREATE TABLE t (n INT)");
    assert_eq!(admin.run("FROM revenue ORDER BY 1"), [["north", "31"], ["south", "10"]]);
}

#[test]
fn a_revoke_counts_at_once_and_also_for_views_of_ones_own() {
    let (mut admin, mut ann) = clients(
        "CREATE VIEW shops AS SELECT shop FROM orders; GRANT SELECT ON ALL TABLES IN SCHEMA public TO ann;
         GRANT ALL ON SCHEMA scratch TO ann",
    );
    ann.run("BEGIN; CREATE TABLE scratch.t AS FROM revenue; INSERT INTO scratch.t FROM scratch.t; COMMIT");
    ann.run("CREATE MATERIALIZED VIEW scratch.m AS FROM orders; CREATE VIEW scratch.v AS FROM scratch.m; CREATE INDEX ON scratch.t (shop)");
    ann.run("BEGIN; FROM scratch.v");
    admin.run("REVOKE SELECT ON orders FROM ann; CREATE VIEW theirs AS FROM scratch.t");
    refused(&mut ann, "FROM orders");
    ann.run("ROLLBACK; FROM revenue; FROM shops");
    refused(&mut ann, "FROM scratch.v; FROM scratch.m; DROP TABLE scratch.t CASCADE");
    ann.run("DROP MATERIALIZED VIEW scratch.m CASCADE");

    admin.run("DROP USER ann; CREATE USER ann PASSWORD 'another' ROLE restricted");
    refused(&mut ann, "FROM revenue; FROM scratch.t");
    admin.sandbox.verify();
}
