"""A shop's tables, five reports on them, and a seeded series of transactions."""

import datetime
import random
from collections.abc import Callable
from dataclasses import dataclass, field

Row = tuple[int | str, ...]

TABLES = {
    "customers": "id BIGINT, region TEXT, name TEXT",
    "products": "id BIGINT, category TEXT, name TEXT",
    "orders": "id BIGINT, customer_id BIGINT, day DATE, status TEXT, total INTEGER",
    "lines": "order_id BIGINT, n INTEGER, product_id BIGINT, qty INTEGER, amount INTEGER",
}
KEYS = {"customers": ["id"], "products": ["id"], "orders": ["id"], "lines": ["order_id", "n"]}
LINES, DAYS = 4, 730

BY_DAY = "SELECT day, sum(total) AS revenue FROM orders GROUP BY day"
BY_PRODUCT = """SELECT p.id, p.category, sum(amount) AS revenue FROM lines JOIN products p ON p.id = product_id
                GROUP BY p.id, p.category"""
VIEWS = {
    "by_status": "SELECT status, sum(total) AS revenue FROM orders GROUP BY status",
    "running_total": f"SELECT day, sum(revenue) OVER (ORDER BY day) AS running FROM ({BY_DAY}) d",
    "order_counts": """SELECT c.id, count(o.id) AS placed FROM customers c LEFT JOIN orders o ON customer_id = c.id
                       GROUP BY c.id""",
    "best_sellers": f"""SELECT id, category, revenue FROM (
                            SELECT *, row_number() OVER (PARTITION BY category ORDER BY revenue DESC, id) AS place
                            FROM ({BY_PRODUCT}) p) ranked WHERE place <= 3""",
    "by_market": """SELECT category, region, sum(amount) AS revenue FROM lines JOIN orders o ON o.id = order_id
                    JOIN customers c ON c.id = customer_id JOIN products p ON p.id = product_id
                    GROUP BY category, region""",
}


def read(view: str) -> str:
    """A client takes all of a small view, and one row of the large one."""
    return f"SELECT * FROM {view}" + (" WHERE id = 7" if view == "order_counts" else "")


@dataclass
class Transaction:
    upserts: dict[str, list[Row]]
    cancelled: list[int] = field(default_factory=list)

    def deletes(self) -> list[str]:
        ids = ", ".join(map(str, self.cancelled))
        return [f"DELETE FROM {table} WHERE {KEYS[table][0]} IN ({ids})" for table in ("lines", "orders") if ids]


class Shop:
    def __init__(self, scale: float) -> None:
        self.orders = int(1_000_000 * scale)
        self.customers = self.orders // 10
        self.buyers = self.customers - self.customers // 20
        self.products = self.orders // 100
        self.random = random.Random(1)
        self.next_order = self.orders

    def fill(self) -> list[str]:
        """Statements that all engines take. One customer in twenty has no order."""
        def numbers(count: int) -> str:
            return f"(SELECT i::BIGINT AS i FROM generate_series(0, {count - 1}) AS s (i)) s"

        return [
            f"INSERT INTO customers SELECT i, 'region ' || i % 10, 'customer ' || i FROM {numbers(self.customers)}",
            f"INSERT INTO products SELECT i, 'category ' || i % 50, 'product ' || i FROM {numbers(self.products)}",
            f"""INSERT INTO orders SELECT i, i * 7919 % {self.buyers},
                DATE '2025-01-01' + floor(i * {DAYS}.0 / {self.orders})::INTEGER, 'status ' || i * 31 % 101 % 5,
                i * 613 % 50021 FROM {numbers(self.orders)}""",
            f"""INSERT INTO lines SELECT floor(i / {LINES}.0), i % {LINES}, i * 104729 % {self.products}, i % 19 + 1,
                i * 331 % 20011 FROM {numbers(self.orders * LINES)}""",
        ]

    def series(self, runs: int) -> dict[str, list[Transaction]]:
        """Transactions of each kind. The first of each is to warm up."""
        bulk = min(10_000, self.orders // 10)
        kinds: dict[str, tuple[int, Callable[[], Transaction]]] = {
            "1 order": (8, lambda: self._orders(1)),
            "1 customer": (4, lambda: self._move("customers", self.customers, "region", 10)),
            "1 product": (4, lambda: self._move("products", self.products, "category", 50)),
            "100 orders": (3, lambda: self._orders(100)),
            f"{bulk:,} orders": (1, lambda: self._orders(bulk)),
        }
        return {kind: [make() for _ in range(1 + count * runs)] for kind, (count, make) in kinds.items()}

    def _move(self, table: str, rows: int, label: str, groups: int) -> Transaction:
        key = self.random.randrange(rows)
        group = (key + self.random.randrange(1, groups)) % groups
        return Transaction({table: [(key, f"{label} {group}", f"{table.removesuffix('s')} {key}")]})

    def _orders(self, count: int) -> Transaction:
        """Orders from all over the table. A tenth are cancelled, a fifth are new, and the rest are edited."""
        cancelled, new = count // 10, count // 5
        old = self.random.sample(range(self.orders), count - new)
        ids = sorted(old[cancelled:]) + list(range(self.next_order, self.next_order + new))
        self.next_order += new
        draw = self.random.randrange
        orders: list[Row] = []
        lines: list[Row] = []
        for order in ids:
            day = datetime.date(2025, 1, 1) + datetime.timedelta(min(order * DAYS // self.orders, DAYS - 1))
            buyer = order * 7919 % self.buyers
            orders.append((order, buyer, str(day), f"status {draw(5)}", draw(50021)))
            for n in range(LINES):
                lines.append((order, n, (order * LINES + n) * 104729 % self.products, draw(1, 20), draw(20011)))
        return Transaction({"orders": orders, "lines": lines}, sorted(old[:cancelled]))
