"""The console, in a real browser."""

import contextlib
import csv
import os
import random
import re
import shutil

import pyarrow.parquet as pq
import pytest
from conftest import Server, wait_until
from console import ENDLESS, MARKUP, tab
from mirrors import mirror
from playwright.sync_api import expect, sync_playwright


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which(os.environ.get("CHROMIUM", "chromium")))


@pytest.fixture(scope="module")
def common_server(tmp_path_factory):
    with contextlib.closing(Server(tmp_path_factory.mktemp("console"))) as server:
        yield server.start()


@pytest.fixture
def console(browser, common_server):
    """On a database that is emptied first."""
    with tab(browser, common_server) as console:
        listing = common_server.get("/v1/objects").json()
        for link in listing["links"]:
            console.sql(f"DROP {link['kind']} {link['name']}")
        for table in (it["name"] for it in listing["objects"] if it["kind"] == "table"):
            console.sql(f'DROP TABLE "{table}" CASCADE')
        yield console


@pytest.fixture
def lone_console(browser, server):
    """On a server of its own."""
    with tab(browser, server) as console:
        yield console


# The overview

EDGES_BEHIND_BOXES = """() => {
    const boxes = [...document.querySelectorAll(".node")].map((node) => [node.title, node.getBoundingClientRect()]);
    const crossed = new Set();
    for (const edge of document.querySelectorAll(".canvas path")) {
        for (let at = 0; at < edge.getTotalLength(); at += 12) {
            const { x, y } = edge.getPointAtLength(at).matrixTransform(edge.getScreenCTM());
            boxes.filter(([, box]) => x > box.left + 1 && x < box.right - 1 && y > box.top && y < box.bottom).forEach(([name]) => crossed.add(name));
        }
    }
    return [...crossed];
}"""
SHOP = """CREATE TABLE customers (id INT PRIMARY KEY, name TEXT); CREATE TABLE orders (id INT PRIMARY KEY, customer INT, amount INT);
    CREATE MATERIALIZED VIEW customer_count AS SELECT count(*) AS n FROM customers;
    CREATE MATERIALIZED VIEW spend AS SELECT customer, sum(amount) AS amount FROM orders GROUP BY customer;
    CREATE MATERIALIZED VIEW report AS SELECT name, amount FROM customers JOIN spend ON id = customer;"""


def test_no_edge_passes_behind_a_box(console):
    console.sql(SHOP)
    console.visit()
    expect(console.locator(".canvas path")).to_have_count(4)
    assert console.evaluate(EDGES_BEHIND_BOXES) == []
    rng, names = random.Random(1), ["customers", "orders", "spend"]
    for n in range(24):
        console.sql(f"CREATE VIEW v{n} AS " + " UNION ALL ".join(f"SELECT 1 AS n FROM {it}" for it in rng.sample(names, 2)))
        names.append(f"v{n}")
    expect(console.locator(".canvas path")).to_have_count(52)
    assert console.evaluate(EDGES_BEHIND_BOXES) == []


def test_search_and_focus_by_keyboard(console):
    console.sql(SHOP)
    console.visit("activity")
    expect(console.locator("h1")).to_have_text("Activity")
    console.keyboard.press("/")
    console.keyboard.type("amount")
    expect(console.locator(".objects strong")).to_have_text(["orders", "report", "spend"])
    for key in ("ArrowDown", "ArrowDown", "ArrowDown", "Enter"):
        console.keyboard.press(key)
    expect(console.locator(".node strong")).to_have_text(["orders", "report", "spend"])
    while "node" not in console.evaluate("document.activeElement.className"):
        console.keyboard.press("Tab")
    expect(console.node("spend")).to_be_focused()
    console.keyboard.press("ArrowRight")
    console.keyboard.press("f")
    expect(console.locator(".node")).to_have_count(4)
    console.keyboard.press("Enter")
    expect(console.locator("h1")).to_have_text("report")


def test_a_thousand_objects_keep_their_scrolling_and_focus(lone_console):
    console = lone_console
    tables = [f"CREATE TABLE t{n} (n INT)" for n in range(10)]
    views = [f"CREATE VIEW v{n} AS FROM t{n % 10}" + (f" UNION ALL FROM t{n % 7}" if n % 10 == 9 else "") for n in range(990)]
    console.sql(";".join(["BEGIN", *tables, *views, "COMMIT"]))
    console.visit()
    expect(console.locator(".node")).to_have_count(1000, timeout=120_000)
    console.node("v500").focus()
    place = console.node("v500").bounding_box()
    assert console.locator(".viewport").evaluate("it => it.scrollTop") > 0
    console.sql("INSERT INTO t0 VALUES (1); CREATE VIEW added AS FROM t3")
    expect(console.locator(".node")).to_have_count(1001, timeout=120_000)
    expect(console.node("t0")).to_contain_text("1 row")
    expect(console.node("v500")).to_be_focused()
    assert console.node("v500").bounding_box() == pytest.approx(place, abs=2)
    console.get_by_label("Search").fill("v989")
    console.keyboard.press("Enter")
    expect(console.locator(".node strong")).to_have_text(["t2", "t9", "v989"])


def test_the_graph_shows_lag_and_errors_as_they_come(console):
    console.sql(SHOP)
    console.visit()
    expect(console.locator("h1")).to_have_text("Everything is fresh")
    console.sql(f"""CREATE MATERIALIZED VIEW "{MARKUP}" AS SELECT 1 / amount AS n FROM orders; CREATE VIEW plain AS FROM "{MARKUP}";
        CREATE MATERIALIZED VIEW slow WITH (refresh = 'manual') AS SELECT id FROM orders; INSERT INTO orders VALUES (1, 1, 0)""")
    expect(console.locator("h1")).to_have_text("2 failing, 1 behind")
    expect(console.get_by_role("alert")).to_have_text(f"{MARKUP}: division by zero")
    expect(console.node("plain")).to_contain_text("cannot be read")
    console.node(MARKUP).click()
    expect(console.locator("rect.failed")).to_have_count(1)


def test_sources_and_sinks_are_in_the_graph(console):
    (console.server.folder / "inbox").mkdir()
    console.sql("""CREATE TABLE orders (id INT); CREATE SOURCE orders INTO orders WITH (connector = 'files', path = 'inbox/*');
        CREATE SINK archive FROM orders WITH (connector = 'files', path = 'out');
        CREATE SOURCE lost INTO orders WITH (connector = 'files', path = 'nowhere/*')""")
    console.visit()
    expect(console.get_by_role("alert")).to_contain_text("lost: the folder")
    expect(console.locator(".canvas path")).to_have_count(3)
    console.node("orders").filter(has_text="files source").click()
    expect(console.locator("dl")).to_contain_text("running")
    expect(console.locator("pre")).to_contain_text("CREATE SOURCE orders INTO orders")


# An object


def test_an_open_page_follows_its_object_and_the_server(lone_console, server):
    console = lone_console
    console.sql("""CREATE TABLE t (n INT); CREATE MATERIALIZED VIEW kept AS SELECT 1 / n AS n FROM t;
        CREATE VIEW plain AS SELECT 1 / n AS n FROM t; INSERT INTO t VALUES (1)""")
    state = console.locator("h1 ~ .state")
    console.visit_object("kept")
    expect(state).to_have_text("fresh")
    console.sql("INSERT INTO t VALUES (0)")
    expect(state).to_have_text("failing")
    expect(console.locator("main")).to_contain_text("These are its last good rows")
    console.visit_object("plain")
    expect(state).to_have_text("cannot be read")
    expect(console.get_by_role("alert")).to_contain_text("division by zero")
    console.sql("DELETE FROM t WHERE n = 0")
    expect(state).to_have_text("computed when read")
    console.visit_object("kept")
    expect(state).to_have_text("fresh")

    console.go("SQL")
    console.run(f"INSERT INTO t VALUES (2); {ENDLESS}")
    expect(console.locator("main")).to_contain_text("statement 2 of 2")
    console.visit_object("kept")
    server.close()
    expect(state).to_have_text("unknown")
    expect(console.locator(".banner")).to_contain_text("The server cannot be reached")
    console.go("SQL")
    expect(console.locator("main")).to_contain_text("1 statement was run and committed. What became of the rest is not known")


def test_history_and_refresh_cost(console):
    console.sql(f"{SHOP} INSERT INTO orders VALUES (1, 1, 100); INSERT INTO orders VALUES (1, 1, 250)")
    console.visit_object("spend")
    expect(console.locator(".chart rect")).to_have_count(3)
    expect(console.rows("Rows")).to_contain_text(["250"])
    console.get_by_role("link", name="What it changed").click()
    expect(console.rows("Changes")).to_contain_text(["100 → 250"])
    console.go_back()
    console.get_by_label("Version", exact=True).press("ArrowLeft")
    expect(console.rows("Rows")).to_contain_text(["100"])
    assert console.download("CSV").read_text("utf-8-sig") == "customer,amount\n1,100\n"


def test_a_stream_says_what_kind_each_change_is(console):
    console.sql("""CREATE TABLE t (id INT PRIMARY KEY, n INT); INSERT INTO t VALUES (1, 1); CREATE STREAM s ON TABLE t;
        INSERT INTO t VALUES (1, 2), (2, 2)""")
    console.visit_object("s")
    expect(console.rows("Rows").locator("td:first-child")).to_have_text(["UPDATE_BEFORE", "UPDATE_AFTER", "APPEND"])


def test_any_two_versions_are_compared_in_order(console):
    console.sql("""CREATE TABLE t (id INT PRIMARY KEY, _change TEXT); INSERT INTO t SELECT value, 'old' FROM generate_series(1, 120);
        CREATE VIEW plain AS SELECT id FROM t; CREATE TAG "it's" """)
    console.sql(f"UPDATE t SET _change = $${MARKUP}$$ WHERE id > 60; UPDATE t SET _change = NULL WHERE id <= 60")
    console.sql("DELETE FROM t WHERE id = 2; INSERT INTO t VALUES (0, 'new')")
    console.visit_object("t", "?tab=compare")
    console.get_by_label("From version").fill("it's")
    console.keyboard.press("Enter")
    ids = console.rows("Changes").locator("td:nth-child(3)")
    expect(ids).to_have_text([str(n) for n in range(50)])
    expect(console.rows("Changes")).to_contain_text(["added0new", "changed1old → NULL", "removed2old"])
    console.button("Next").press("Enter")
    expect(ids).to_have_text([str(n) for n in range(50, 100)])
    console.keyboard.press("Enter")
    expect(console.locator("main")).to_contain_text("101 to 121 of 121")
    expect(console.locator("ins").last).to_have_text(MARKUP)
    console.button("Why?").last.click()
    expect(console.rows("Commits")).to_contain_text(["UPDATE t SET"])
    console.visit_object("plain", "?tab=compare&from=it's")
    expect(console.rows("Changes")).to_contain_text(["added0", "removed2"])


def test_a_row_without_a_key_is_found_by_values_of_any_type(console):
    console.sql(r"""CREATE TABLE t (f DOUBLE, r REAL, j JSONB, l INT[], b BYTEA, at TIMESTAMPTZ, i INTERVAL, d DECIMAL(5, 2), ok BOOLEAN);
        INSERT INTO t VALUES (0.1, 0.1, '{"a": 1}', [1, 2], '\x00ff', now(), INTERVAL '1 month -2 hours', 1.5, true); UPDATE t SET f = 0.3""")
    console.visit_object("t", "?tab=compare")
    expect(console.rows("Changes")).to_contain_text(["removed0.1", "added0.3"])
    console.button("Why?").first.click()
    expect(console.rows("Commits")).to_contain_text(["UPDATE t SET f = 0.3"])


def test_a_changed_row_says_why(console):
    console.sql("""CREATE TABLE sales (id BIGINT PRIMARY KEY, shop TEXT, amount INT); INSERT INTO sales VALUES (1, 'o''hare', 30), (2, NULL, 1);
        CREATE MATERIALIZED VIEW revenue AS SELECT shop, sum(amount) AS amount FROM sales GROUP BY shop;
        INSERT INTO sales VALUES (1, 'o''hare', 35), (9007199254740993, 'o''hare', 7), (2, NULL, 3)""")
    console.visit_object("revenue", "?tab=compare")
    expect(console.rows("Changes")).to_contain_text(["30 → 42", "1 → 3"])
    console.button("Why?").first.press("Enter")
    expect(console.rows("Causes").locator(".effect")).to_have_text(["amount +5", "amount +7"])
    expect(console.rows("Causes")).to_contain_text(["30 → 35", "9007199254740993"])
    console.keyboard.press("Escape")
    expect(console.button("Why?").first).to_be_focused()
    console.button("Why?").last.click()
    expect(console.rows("Causes").locator(".effect")).to_have_text(["amount +2"])

    console.sql("""CREATE VIEW shops AS SELECT shop, sum(amount) AS amount FROM sales GROUP BY shop;
        CREATE MATERIALIZED VIEW total AS SELECT sum(amount) AS amount FROM sales; UPDATE sales SET amount = 31 WHERE id = 1""")
    for view in ("shops", "total"):
        console.visit_object(view, "?tab=compare")
        expect(console.locator("h1")).to_have_text(view)
        console.button("Why?").first.click()
        expect(console.rows("Causes").locator(".effect")).to_have_text(["amount -4"])


# The editor


def test_values_stay_text_on_the_page_and_in_downloads(console):
    console.visit("sql")
    console.run(f"""SELECT 9007199254740993 AS id, $${MARKUP}$$ AS "<img>", NULL::INT AS nothing, '=1+é' AS "@name", -5 AS n""")
    expect(console.rows("Result").locator("td")).to_have_text(["9007199254740993", MARKUP, "NULL", "=1+é", "-5"])
    assert list(csv.reader(console.download("CSV").read_text("utf-8").splitlines())) == [
        ["\ufeffid", "<img>", "nothing", "'@name", "n"], ["9007199254740993", MARKUP, "", "'=1+é", "-5"]]
    assert pq.read_table(console.download("Parquet")).to_pylist() == [
        {"id": 9007199254740993, "<img>": MARKUP, "nothing": None, "@name": "=1+é", "n": -5}]


def test_a_large_result_is_counted_and_downloaded_whole(console):
    console.visit("sql")
    console.run("SELECT value FROM generate_series(1, 100000)")
    expect(console.get_by_role("status")).to_contain_text("100,000 rows in")
    expect(console.locator("main")).to_contain_text("The first 1,000 are shown")
    assert pq.read_table(console.download("Parquet")).num_rows == 100_000


def test_a_write_is_never_repeated(console):
    console.sql("CREATE TABLE t (n INT)")
    console.visit("sql")
    console.editor.fill("INSERT INTO t VALUES (1) RETURNING n")
    console.button("Run").dblclick(delay=150)
    expect(console.get_by_role("status")).to_contain_text("INSERT 1")
    expect(console.button("Download as CSV")).to_have_count(0)
    assert console.sql("FROM t") == [[1]]


def test_a_script_that_stops_says_what_was_committed(console):
    console.visit("sql")
    console.run("CREATE TABLE t (n INT);\nINSERT INTO t VALUES (1);\nBEGIN;\nINSERT INTO t VALUES (2);\nSELECT 1 / 0;\nCOMMIT")
    expect(console.rows("Statements").locator(".state")).to_have_text(["done", "done", "rolled back", "rolled back", "failed", "not run"])
    expect(console.locator("main")).to_contain_text("2 statements were run and committed. 2 statements were rolled back.")
    console.run("BEGIN; SAVEPOINT a; INSERT INTO t VALUES (2); SAVEPOINT b; ROLLBACK TO a; COMMIT")
    expect(console.rows("Statements").locator(".state")).to_have_text(["done", "done", "rolled back", "rolled back", "done", "done"])

    console.run(f"INSERT INTO t VALUES (3); BEGIN; INSERT INTO t VALUES (4); {ENDLESS}; COMMIT")
    expect(console.locator("main")).to_contain_text("statement 4 of 5")
    console.go("Overview")
    expect(console.get_by_role("link", name="SQL running")).to_be_visible()
    console.go("SQL")
    expect(console.get_by_role("status")).to_have_text("Running")
    console.button("Cancel").click()
    expect(console.locator("main")).to_contain_text("Cancelled. 1 statement was run and committed. 2 statements were rolled back.")
    assert console.sql("FROM t ORDER BY n") == [[1], [3]]


def test_an_error_is_shown_at_its_line(console):
    console.sql("CREATE TABLE t (n INT, note TEXT)")
    console.visit("sql")
    console.run("SELECT n,\n  n,\n  n,\n  note + 1\nFROM t")
    expect(console.get_by_role("alert")).to_contain_text("Line 4: operator text + integer")
    expect(console.locator(".cm-line.failed")).to_have_text("note + 1")
    console.run("SELECT 1;\nINSERT INTO t VALUES\n(1, ''),\n('x', '')")
    expect(console.get_by_role("alert")).to_contain_text("In the statement on lines 2 to 4: column n")
    console.write("SELECT 1 / 0;\n\nSELECT nope")
    console.editor.press("Shift+Home")
    console.editor.press("Control+Enter")
    expect(console.get_by_role("alert")).to_contain_text("Line 3: column nope")


def test_a_setting_lasts_until_it_is_reset(console):
    console.visit("sql")
    console.run("SET TIME ZONE 'Asia/Tokyo'")
    expect(console.get_by_role("status")).to_contain_text("SET in")
    console.run("SELECT TIMESTAMPTZ '2026-01-01 00:00:00Z' AS at")
    expect(console.rows("Result")).to_contain_text(["09:00:00"])
    assert "09:00:00" in console.download("CSV").read_text("utf-8")
    console.get_by_title("Reset timezone").click()
    console.button("Run").click()
    expect(console.rows("Result")).to_contain_text(["00:00:00Z"])


def test_completion_charts_and_past_queries(console):
    console.sql("""CREATE TABLE visits (day DATE, "Page Views" INT); INSERT INTO visits VALUES ('2026-01-02', 5), ('2026-01-01', -2)""")
    console.visit("sql")
    for typed, offered in (("FROM visi", "visits"), (" ORDER BY Page", "Page Views")):
        console.editor.press_sequentially(typed)
        expect(console.get_by_role("option").first).to_contain_text(offered)
        console.wait_for_timeout(100)  # CodeMirror ignores keys for a moment after it opens the list.
        console.keyboard.press("Tab")
    expect(console.editor).to_have_text('FROM visits ORDER BY "Page Views"')
    console.editor.press("Control+Enter")
    console.button("Chart").click()
    expect(console.get_by_role("img", name="Page Views by day").locator(".dot")).to_have_text(["2026-01-01: -2", "2026-01-02: 5"])
    console.get_by_label("Shape").select_option("Bars")
    expect(console.locator(".chart rect")).to_have_count(2)
    console.run("ALTER USER nobody PASSWORD 'hunter2'")
    expect(console.get_by_role("alert")).to_be_visible()
    assert "hunter2" not in console.evaluate("JSON.stringify([localStorage, sessionStorage])")
    console.reload()
    console.locator(".past button").click()
    expect(console.editor).to_have_text('FROM visits ORDER BY "Page Views"')


# The other pages


def drop(console, name, text):
    transfer = console.evaluate_handle(
        "([name, text]) => { const it = new DataTransfer(); it.items.add(new File([text], name)); return it; }", [name, text])
    console.dispatch_event("main", "drop", {"dataTransfer": transfer})


def test_a_dropped_file_is_previewed_and_loaded(console):
    console.visit()
    expect(console.locator("h1")).to_have_text("The database is empty")
    expect(console.locator("main")).to_contain_text("connector = 'postgres'")
    drop(console, "My Prices.csv", f"sku;price;note\r\n1;2.50;{MARKUP}\r\n")
    sample = console.get_by_role("group", name="Some of the rows")
    expect(sample.locator("th")).to_have_text(["skuBIGINT", "priceDOUBLE", "noteTEXT"])
    expect(sample.locator("td").last).to_have_text(MARKUP)
    assert console.sql("SHOW TABLES") == []
    console.get_by_label("Primary key").fill("sku")
    console.button("Load").dblclick()
    expect(console.get_by_role("status").first).to_contain_text("Loaded into my_prices: 1 inserted")

    console.locator("input[type=file]").set_input_files({"name": "my_prices.csv", "mimeType": "text/csv", "buffer": b"sku,colour\n2,red\nx,y\n"})
    expect(console.get_by_role("alert")).to_contain_text("my_prices.csv, line 3")
    console.get_by_label("Bad records").select_option("quarantine")
    expect(sample.locator("td")).to_have_text(["2", "NULL", "NULL", "red"])
    console.button("Load").click()
    expect(console.get_by_role("status")).to_contain_text(["1 inserted, 1 quarantined", "column colour TEXT was added"])
    assert console.sql("SELECT count(*) FROM my_prices") == [[2]]


def test_quarantine_is_retried_and_discarded_for_one_table(console):
    names = [f"t{n:02}" for n in range(21)] + ["z'; --"]
    for name in names:
        console.sql(f'CREATE TABLE "{name}" (n INT)')
        console.server.post(f'/v1/tables/"{name}"/load?on_error=quarantine', f"n\n1\n{MARKUP}\n").raise_for_status()
    console.visit()
    console.get_by_text("22 records in quarantine").click()
    tables = console.get_by_role("list", name="Tables").locator("strong")
    expect(tables).to_have_text(names)
    expect(console.rows("Records").locator("code")).to_have_text(MARKUP)
    console.sql("ALTER TABLE t00 ALTER COLUMN n TYPE TEXT")
    console.button("Retry").click()
    expect(console.get_by_role("status")).to_contain_text("t00: 1 inserted")
    expect(tables).to_have_text(names[1:])
    tables.last.click()
    expect(console.locator("h2")).to_have_text(names[-1])
    console.button("Discard…").click()
    console.keyboard.press("Escape")
    console.button("Discard…").click()
    console.button("Discard").click()
    expect(tables).to_have_text(names[1:-1])


def test_a_deployment_shows_its_edits(console):
    for condition in ("n > 0", "n > 1 AND note <> '<img src=x>'"):
        statements = ["CREATE TABLE t (n INT, note TEXT)", f"CREATE MATERIALIZED VIEW v AS\nSELECT n FROM t\nWHERE {condition}"]
        sources = [{"file": "all.sql", "line": 1, "sql": sql} for sql in statements]
        console.server.post("/v1/apply", json={"project": {"sources": sources}}).raise_for_status()
    console.visit("deployments")
    expect(console.locator(".diff > *")).to_have_text(["- WHERE n > 0", f"+ WHERE {condition}"])
    console.get_by_text("The text, against deployment 1").press("Enter")
    expect(console.locator("details ins")).to_have_text(f"+WHERE {condition};")


def test_assertions_with_their_rows_and_audits(console, pg):
    pg("CREATE TABLE stock (id int PRIMARY KEY, n int); INSERT INTO stock VALUES (1, 1)")
    mirror(console.server, pg, "stock", ", audit_every = '1 hour'")
    console.sql("""CREATE TABLE t (n INT CHECK (n < 100)); CREATE MATERIALIZED VIEW total AS SELECT sum(n) FROM t;
        CREATE ASSERTION positive CHECK (NOT EXISTS (SELECT n FROM t WHERE n < 0)) WITH (on_violation = 'hold')""")
    console.visit("checks")
    expect(console.rows("True assertions")).to_have_count(2)
    console.sql("INSERT INTO t VALUES (-7), (1)")
    expect(console.rows("Rows that violate positive")).to_have_text(["-7"])
    expect(console.rows("Audits")).to_contain_text([re.compile("shopstock.*1equal")])
    console.visit_object("total")
    expect(console.locator("h1 ~ .state")).to_have_text("held back")


def test_another_clients_statement_can_be_cancelled(console):
    with contextlib.closing(console.server.connect()) as other:
        other.pgconn.send_query(f"{ENDLESS} /* {MARKUP} */ WHERE value > 0".encode())
        console.visit("activity")
        console.rows("Running statements").filter(has_text=MARKUP).get_by_role("button", name="Cancel").click()
        wait_until(lambda: other.pgconn.consume_input() or not other.pgconn.is_busy())
        assert b"cancelled" in other.pgconn.get_result().error_message
    expect(console.locator("main")).to_contain_text("Nothing is running")


def test_signing_in_and_out(lone_console, server):
    server.cli("""CREATE TABLE granted (n INT); CREATE TABLE hidden (n INT); INSERT INTO granted VALUES (7);
        CREATE USER ann PASSWORD 'pässword' ROLE restricted; GRANT SELECT ON granted TO ann""")
    console = lone_console
    console.visit_object("granted")
    console.sign_in("ann", "wrong")
    expect(console.get_by_role("alert")).to_contain_text("password authentication failed")
    console.get_by_label("Password").fill("pässword")
    console.keyboard.press("Enter")
    expect(console.locator("header")).to_contain_text("ann restricted")
    assert pq.read_table(console.download("Parquet")).to_pylist() == [{"n": 7}]
    for section, text in {"Overview": "1 object", "Checks": "audit_every", "Quarantine": "Nothing has been set aside",
                          "Deployments": "none to show", "Activity": "granted", "SQL": "granted"}.items():
        console.go(section)
        expect(console.locator("main")).to_contain_text(text)
        expect(console.locator("main")).not_to_contain_text("hidden")
        expect(console.get_by_role("alert")).to_have_count(0)

    console.run("SELECT 'mine'")
    server.cli("ALTER USER ann PASSWORD 'renewed'")
    console.sign_in("ann", "renewed")
    expect(console.editor).to_have_text("SELECT 'mine'")
    console.button("Sign out").click()
    expect(console.locator("h1")).to_have_text("Sign in")
    assert "mine" not in console.evaluate("JSON.stringify([localStorage, sessionStorage])")
    assert console.request.get(f"{server.url}/v1/objects").status == 401


def test_every_page_fits_a_phone(browser, console):
    name = "a_name_" * 9
    console.sql(f"{SHOP} CREATE TABLE {name} (note TEXT); INSERT INTO {name} VALUES (repeat('x', 500))")
    ready = {"": ".node", f"?focus=object/{name}": ".node", f"object/{name}": "td", f"object/{name}?tab=compare": "td", "sql": "summary",
             "load": ".drop", "checks": "h2", "quarantine": "code", "deployments": "section", "activity": "td"}
    with tab(browser, console.server, viewport={"width": 375, "height": 700}, has_touch=True) as phone:
        for path, last_to_come in ready.items():
            phone.visit(path)
            expect(phone.locator("main").locator(last_to_come).first).to_be_visible()
            assert phone.evaluate("document.documentElement.scrollWidth") == 375, path
        for link in phone.locator("header nav a").all():
            expect(link).to_be_in_viewport(ratio=1)
