"""Descriptions of columns, the constructors that DB-API 2.0 asks for, and Arrow's protocols."""

import datetime
import re
import time
from typing import Any, NamedTuple, Protocol, runtime_checkable

Row = tuple[Any, ...]


@runtime_checkable
class ArrowStream(Protocol):
    def __arrow_c_stream__(self, requested_schema: Any = None) -> object: ...


class ArrowArray(Protocol):
    def __arrow_c_array__(self, requested_schema: Any = None) -> tuple[object, object]: ...


class Column(NamedTuple):
    """An item of `description`."""

    name: str
    type_code: str
    """The SQL type, such as `BIGINT`. It equals one of `STRING`, `BINARY`, `NUMBER` and `DATETIME`, if any fits."""
    display_size: None = None
    internal_size: None = None
    precision: int | None = None
    scale: int | None = None
    null_ok: None = None


def describe(name: str, sql_type: str) -> Column:
    digits = re.fullmatch(r"DECIMAL\((\d+), ?(\d+)\)", sql_type)
    return Column(name, sql_type, precision=int(digits[1]), scale=int(digits[2])) if digits else Column(name, sql_type)


class TypeFamily:
    """Equals the `type_code` of each of its types."""

    def __init__(self, *names: str) -> None:
        self._names = names

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, str):
            return self is other
        return not other.endswith("]") and re.split("[ (]", other)[0] in self._names

    def __hash__(self) -> int:
        return hash(self._names)


STRING = TypeFamily("TEXT", "VARCHAR", "CHAR", "CITEXT", "JSON", "JSONB", "UUID", "ENUM")
BINARY = TypeFamily("BYTEA")
NUMBER = TypeFamily("TINYINT", "SMALLINT", "INTEGER", "BIGINT", "REAL", "DOUBLE", "DECIMAL", "NUMERIC")
DATETIME = TypeFamily("DATE", "TIME", "TIMESTAMP", "TIMESTAMPTZ", "INTERVAL")
ROWID = TypeFamily()

Binary = bytes
Date = datetime.date
Time = datetime.time
Timestamp = datetime.datetime


def DateFromTicks(ticks: float) -> datetime.date:
    """The local date at so many seconds since 1970."""
    return Date(*time.localtime(ticks)[:3])


def TimeFromTicks(ticks: float) -> datetime.time:
    """The local time of day at so many seconds since 1970."""
    return TimestampFromTicks(ticks).time()


def TimestampFromTicks(ticks: float) -> datetime.datetime:
    """The local date and time at so many seconds since 1970."""
    return Timestamp.fromtimestamp(ticks)
