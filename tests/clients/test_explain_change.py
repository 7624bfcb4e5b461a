"""EXPLAIN CHANGE over each protocol."""

from decimal import Decimal

SHOP = """CREATE TABLE orders (id INT PRIMARY KEY, shop TEXT, amount DECIMAL(9, 2));
          CREATE MATERIALIZED VIEW revenue AS SELECT shop, sum(amount) AS amount FROM orders GROUP BY shop;
          INSERT INTO orders VALUES (1, 'north', 30), (2, 'south', 5); CREATE TAG yesterday;
          UPDATE orders SET amount = 31.5 WHERE id = 1; INSERT INTO orders VALUES (3, 'south', 777)"""
EXPLAIN = "EXPLAIN CHANGE revenue FROM VERSION 'yesterday' WHERE shop = 'north'"


def test_with_parameters_in_either_format(server):
    server.cli(SHOP)
    with server.connect() as client:
        for binary in (False, True):
            statement = "EXPLAIN CHANGE revenue FROM VERSION %s TO TIME %s WHERE shop = %s"
            [line] = client.execute(statement, [3, "2100-01-01", "north"], prepare=True, binary=binary).fetchall()
            assert line[:4] + line[6:] == ("orders", 5, None, "UPDATE", '{"shop":"north"}', "amount", Decimal("1.5"), "exact")


def test_over_http_and_from_the_command_line(server):
    server.cli(SHOP)
    for answer in (server.post("/v1/sql", EXPLAIN).text, server.psql(EXPLAIN), server.cli(EXPLAIN)):
        assert "1.5" in answer and "UPDATE" in answer and "south" not in answer


def test_a_deployment_is_a_cause(stopped):
    (project := stopped.folder / "project").mkdir()
    table = "CREATE TABLE orders (id INT PRIMARY KEY, amount INT);"
    (project / "all.sql").write_text(f"{table} CREATE MATERIALIZED VIEW revenue AS SELECT sum(amount) AS amount FROM orders")
    stopped.succeeds("apply", "project", "--yes")
    stopped.cli("CREATE TAG yesterday; INSERT INTO orders VALUES (1, 30)")
    (project / "all.sql").write_text(
        f"{table} CREATE MATERIALIZED VIEW revenue AS SELECT count(*) AS n, sum(2 * amount) AS amount FROM orders")
    stopped.succeeds("apply", "project", "--yes")
    stopped.cli("INSERT INTO orders VALUES (2, 4)")
    with stopped.start().connect() as client:
        lines = client.execute("EXPLAIN CHANGE revenue FROM VERSION 'yesterday'").fetchall()
    assert [(line[3], line[7], line[8]) for line in lines] == [
        ("INSERT", "amount", 30), ("DEPLOYMENT", "n", 1), ("DEPLOYMENT", "amount", 30), ("INSERT", "n", 1), ("INSERT", "amount", 8)]
