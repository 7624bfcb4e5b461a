"""Tables and reports that stay exactly right while their inputs repeat, reorder or arrive late.

    import evenkeel

    db = evenkeel.connect("shop")
    db.load("orders", "changes.jsonl", key="id")
    db.sql("CREATE MATERIALIZED VIEW by_status AS SELECT status, count(*) FROM orders GROUP BY status")
    db.sql("SELECT * FROM by_status").df()

The database runs in this process. The module follows DB-API 2.0 (PEP 249).
"""

from ._connection import Connection, connect
from ._cursor import Cursor
from ._errors import (
    Cancelled,
    Conflict,
    DatabaseError,
    DataError,
    Error,
    IntegrityError,
    InterfaceError,
    InternalError,
    NotSupportedError,
    OperationalError,
    ProgrammingError,
    Warning,
)
from ._evenkeel import LoadReport, __version__
from ._result import Result
from ._subscription import Change, Subscription
from ._types import (
    BINARY,
    DATETIME,
    NUMBER,
    ROWID,
    STRING,
    Binary,
    Column,
    Date,
    DateFromTicks,
    Time,
    TimeFromTicks,
    Timestamp,
    TimestampFromTicks,
)

apilevel = "2.0"
paramstyle = "qmark"
threadsafety = 2

__all__ = [
    "BINARY",
    "DATETIME",
    "NUMBER",
    "ROWID",
    "STRING",
    "Binary",
    "Cancelled",
    "Change",
    "Column",
    "Conflict",
    "Connection",
    "Cursor",
    "DataError",
    "DatabaseError",
    "Date",
    "DateFromTicks",
    "Error",
    "IntegrityError",
    "InterfaceError",
    "InternalError",
    "LoadReport",
    "NotSupportedError",
    "OperationalError",
    "ProgrammingError",
    "Result",
    "Subscription",
    "Time",
    "TimeFromTicks",
    "Timestamp",
    "TimestampFromTicks",
    "Warning",
    "__version__",
    "apilevel",
    "connect",
    "paramstyle",
    "threadsafety",
]
