"""Each route of the server, for a user that has been granted one table and not the other."""

import json
import re
from pathlib import Path

import psycopg
import pytest

ANN = ("ann", "example")


@pytest.fixture
def shop(stopped):
    stopped.cli("""CREATE TABLE orders (id INT PRIMARY KEY); CREATE TABLE hidden (id INT PRIMARY KEY); INSERT INTO hidden VALUES (1);
                   CREATE SINK hidden_sink FROM hidden WITH (connector = 'files', path = 'out');
                   CREATE USER ann PASSWORD 'example' ROLE restricted; GRANT ALL ON orders TO ann""")
    return stopped.start()


def test_every_route(shop):
    answers = {
        "/v1/sql": shop.post("/v1/sql", "SELECT * FROM hidden", auth=ANN),
        "/v1/tables/{table}/load": shop.post("/v1/tables/hidden/load", "id\n2\n", auth=ANN),
        "/v1/tables/{table}/changes": shop.get("/v1/tables/hidden/changes", auth=ANN),
        "/v1/plan": shop.post("/v1/plan", "{}", auth=ANN),
        "/v1/apply": shop.post("/v1/apply", "{}", auth=ANN),
        "/v1/deployments/{number}": shop.get("/v1/deployments/1", auth=ANN),
    }
    assert {route: answer.status_code for route, answer in answers.items()} == dict.fromkeys(answers, 403)
    lists = {route: shop.get(route, auth=ANN).text for route in ("/v1/objects", "/metrics")}
    assert all("orders" in text and "hidden" not in text for text in lists.values())
    script = shop.post("/v1/script", "SELECT * FROM hidden", auth=ANN).text.splitlines()
    assert len(script) == 2 and json.loads(script[1])["error"]["code"] == "42501"
    assert shop.post("/v1/tables/hidden/load?preview=true", "id\n2\n", auth=ANN).status_code == 403
    assert shop.post("/v1/session", auth=ANN).json() == {"user": "ann", "role": "restricted", "can_sign_out": True}
    assert shop.post("/v1/sql?format=parquet", "SELECT * FROM hidden").status_code == 403
    routes = set(shop.get("/openapi.json", auth=ANN).json()["paths"])
    sources = (Path(__file__).parents[2] / "crates/server/src").rglob("*.rs")
    routes.update(route for source in sources for route in re.findall(r'\.route\(\s*"([^"]+)"', source.read_text()))
    assert routes - {"/", "/health", "/openapi.json"} == {*answers, *lists, "/v1/script", "/v1/session"}
    assert shop.post("/v1/tables/orders/load", "id\n2\n", auth=ANN).status_code == 200


def test_a_preview_shows_no_rows_to_a_user_who_may_only_write(shop):
    shop.cli("GRANT INSERT, UPDATE, DELETE ON hidden TO ann")
    report = shop.post("/v1/tables/hidden/load?preview=true", "id\n2\n", auth=ANN).json()
    assert report["inserted"] == 1 and "preview" not in report


def test_the_postgres_protocol(shop):
    with shop.connect(user="ann", password="example") as ann:
        with pytest.raises(psycopg.errors.InsufficientPrivilege):
            ann.execute("SELECT * FROM hidden WHERE id = %s", [1], prepare=True)
        for statement in ("COPY hidden FROM STDIN", "COPY hidden TO STDOUT", "COPY (SUBSCRIBE hidden) TO STDOUT"):
            with pytest.raises(psycopg.errors.InsufficientPrivilege), ann.cursor().copy(statement):
                pass
        with ann.cursor().copy("COPY orders FROM STDIN") as copy:
            copy.write_row([1])
        with pytest.raises(psycopg.errors.InsufficientPrivilege), ann.cursor().copy("COPY (SUBSCRIBE orders) TO STDOUT") as changes:
            shop.cli("REVOKE SELECT ON orders FROM ann; INSERT INTO orders VALUES (2)")
            changes.read()
