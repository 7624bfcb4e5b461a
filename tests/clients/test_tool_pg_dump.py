"""A dump of evenkeel, restored into PostgreSQL, gives what the same statements give in PostgreSQL."""

import pytest
from tools import KINDS, Target, both_dialects, compare, run, shop

OURS = "('shop', 'public')"
DESCRIPTIONS = {
    "schemas": "SELECT nspname FROM pg_namespace WHERE nspname !~ '^pg_' ORDER BY 1",
    "relations": f"""SELECT oid::regclass::text, relkind, obj_description(oid, 'pg_class') FROM pg_class
        WHERE relnamespace::regnamespace::text IN {OURS} ORDER BY 1""",
    "columns": f"""SELECT c.oid::regclass::text, attname, format_type(atttypid, atttypmod), attnotnull, pg_get_expr(adbin, adrelid),
            col_description(c.oid, attnum)
        FROM pg_class c JOIN pg_attribute ON attrelid = c.oid LEFT JOIN pg_attrdef ON (adrelid, adnum) = (attrelid, attnum)
        WHERE relnamespace::regnamespace::text IN {OURS} AND attnum > 0 ORDER BY 1, attnum""",
    "keys": f"""SELECT conname, pg_get_constraintdef(oid) FROM pg_constraint
        WHERE contype <> 'n' AND connamespace::regnamespace::text IN {OURS} ORDER BY 1""",
    "grants": """SELECT table_name, privilege_type FROM information_schema.table_privileges WHERE grantee = 'PUBLIC'
        AND table_schema = 'shop' UNION SELECT table_name || '.' || column_name, privilege_type
        FROM information_schema.column_privileges WHERE grantee = 'PUBLIC' AND table_name = 'customers' ORDER BY 1, 2""",
    "indexes": f"SELECT indexdef FROM pg_indexes WHERE schemaname IN {OURS} ORDER BY 1",
    "functions": f"""SELECT proname, pg_get_function_arguments(oid), pg_get_function_result(oid), proisstrict FROM pg_proc
        WHERE pronamespace::regnamespace::text IN {OURS} ORDER BY 1""",
    "calls": "SELECT shop.twice(21), net(100), net(100, 0.5), (SELECT count(*) FROM shop.of_region('north'))",
    **{name: f"SELECT * FROM {name} ORDER BY 1, 2" for name in [
        "shop.customers", "shop.orders", "shop.kinds", '"Mixed Case"', "shop.large", "shop.revenue", "shop.a_summary", "keyless", "of_keyless"]},
}
# A dump runs with an empty search path, and in the order of names unless it knows what depends on what.
MORE = """
    CREATE TABLE keyless (n integer, at timestamptz DEFAULT now());
    INSERT INTO keyless VALUES (1, NULL), (1, NULL);
    CREATE FUNCTION net(gross numeric, rate numeric DEFAULT 0.25) RETURNS numeric LANGUAGE sql STRICT RETURN gross * (1 - rate);
    CREATE FUNCTION shop.of_region(wanted text) RETURNS TABLE (id bigint) LANGUAGE sql
        AS 'SELECT id FROM shop.orders WHERE region = wanted';
    CREATE VIEW of_keyless AS SELECT n, net(n) > 0 AS positive FROM keyless;
    CREATE VIEW shop.a_summary AS SELECT region, shop.twice(orders::integer) AS twice FROM shop.revenue;
    CREATE TABLE shop.notes (customer integer REFERENCES shop.customers, code text UNIQUE, stars integer CHECK (stars > 0),
                             reply text REFERENCES shop.notes (code));
    ALTER TABLE shop.notes RENAME stars TO rating;
    GRANT SELECT, INSERT ON shop.notes TO PUBLIC;
    GRANT SELECT ON shop.large TO PUBLIC;
    GRANT SELECT (name) ON shop.customers TO PUBLIC;
    CREATE INDEX revenue_by_region ON shop.revenue (region)"""


@both_dialects
@pytest.mark.parametrize("form", ["plain", "custom"])
def test_a_dump_restores_into_postgres(pg, server, dialect, form, tmp_path):
    programs = pg.server.bin

    def scenario(target):
        name = f"{pg.name}_from_{target.database}"
        pg(f"CREATE DATABASE {name}")
        restored, dump = Target(pg.server.port, name), tmp_path / name
        run(programs / "pg_dump", "--no-owner", "--format", form, "--file", dump, target.url)
        if form == "plain":
            run(programs / "psql", "-Xq", "-v", "ON_ERROR_STOP=1", "--file", dump, restored.url)
        else:
            run(programs / "pg_restore", "--no-owner", "--exit-on-error", "--dbname", restored.url, dump)
        return {what: restored(sql) for what, sql in DESCRIPTIONS.items()}

    compare(scenario, pg, server, dialect, f"{shop(dialect)}; {KINDS}; {MORE}")


RULES = """
    CREATE TABLE makers (a integer, b integer, code text UNIQUE, PRIMARY KEY (a, b));
    CREATE TABLE wares (x integer, y integer, code text REFERENCES makers (code), price integer CHECK (price > 0),
                        FOREIGN KEY (x, y) REFERENCES makers (b, a));
    GRANT SELECT, UPDATE ON wares TO PUBLIC;
    GRANT SELECT (code) ON makers TO PUBLIC"""
WITHIN = "WHERE constraint_schema = 'public' AND constraint_name NOT LIKE '%not_null' ORDER BY 1, 2"
LISTS = [
    """SELECT conname, contype::text, conrelid::regclass::text, conindid::regclass::text, confrelid::regclass::text, conkey, confkey
       FROM pg_constraint WHERE connamespace = 'public'::regnamespace AND contype <> 'n' ORDER BY 1""",
    f"SELECT constraint_name, table_name, constraint_type FROM information_schema.table_constraints {WITHIN}",
    f"""SELECT constraint_name, column_name, ordinal_position, position_in_unique_constraint
        FROM information_schema.key_column_usage {WITHIN}""",
    f"SELECT constraint_name, column_name, table_name FROM information_schema.constraint_column_usage {WITHIN}",
    f"SELECT constraint_name, table_name FROM information_schema.constraint_table_usage {WITHIN}",
    f"SELECT constraint_name, unique_constraint_name, delete_rule FROM information_schema.referential_constraints {WITHIN}",
    f"SELECT constraint_name, trim(check_clause, '()') FROM information_schema.check_constraints {WITHIN}",
    """SELECT table_name, column_name, privilege_type FROM information_schema.column_privileges
       WHERE grantee = 'PUBLIC' AND table_schema = 'public' ORDER BY 1, 2, 3""",
]


def test_constraints_and_grants_are_listed_as_in_postgres(pg, server):
    def scenario(target):
        described = run(pg.server.bin / "psql", "-X", "-v", "ON_ERROR_STOP=1", "-c", r"\d makers", "-c", r"\d wares", target.url)
        return {"psql": described, **{sql: target(sql) for sql in LISTS}}

    compare(scenario, pg, server, "postgres", RULES)
