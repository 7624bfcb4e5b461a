"""The cursor of DB-API 2.0."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

from ._errors import InterfaceError, from_sqlstate
from ._parameters import Parameters
from ._result import Result
from ._types import Column, Row

if TYPE_CHECKING:
    import pandas
    import polars
    import pyarrow
    from typing_extensions import Self

    from ._connection import Connection


class Cursor:
    """Runs statements in its connection's transaction, and hands out the rows of the last one."""

    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self.arraysize = 1
        """How many rows `fetchmany` gives by default."""
        self._result: Result | None = None
        self._unfetched: Iterator[Row] | None = None
        self._is_closed = False

    @property
    def description(self) -> list[Column] | None:
        """The name and type of each column, or None if the last statement gave no rows."""
        return None if self._result is None else self._result.description

    @property
    def rowcount(self) -> int:
        """As `Result.rowcount`."""
        return -1 if self._result is None else self._result.rowcount

    @property
    def lastrowid(self) -> None:
        """Rows have no id. Use `RETURNING`."""
        return None

    def execute(self, sql: str, parameters: Parameters | None = None) -> Self:
        """Runs a statement or a script, as `Connection.sql` does."""
        self._forget_result()
        self._result = self.connection.sql(sql, parameters)
        return self

    def executemany(self, sql: str, many_parameters: Iterable[Parameters]) -> Self:
        """Runs a statement once for each set of parameters, all in one transaction. `Connection.load` is faster."""
        self._forget_result()
        self._result = self.connection._run_many(sql, many_parameters)
        return self

    def fetchone(self) -> Row | None:
        """The next row, or None after the last."""
        return next(self, None)

    def fetchmany(self, size: int | None = None) -> list[Row]:
        """The next rows, which are fewer than `size` only at the end."""
        return list(itertools.islice(self._rows(), self.arraysize if size is None else size))

    def fetchall(self) -> list[Row]:
        """The rows that have not been fetched yet."""
        return list(self._rows())

    def arrow(self, *, string_views: bool = True) -> pyarrow.Table:
        """As `Result.arrow`."""
        return self._last_result().arrow(string_views=string_views)

    def df(self) -> pandas.DataFrame:
        """As `Result.df`."""
        return self._last_result().df()

    def pl(self) -> polars.DataFrame:
        """As `Result.pl`."""
        return self._last_result().pl()

    def batches(self) -> Iterator[pyarrow.RecordBatch]:
        """As `Result.batches`."""
        return self._last_result().batches()

    def __arrow_c_stream__(self, requested_schema: Any = None) -> object:
        return self._last_result().__arrow_c_stream__(requested_schema)

    def setinputsizes(self, sizes: object) -> None:
        """Does nothing, as DB-API allows."""

    def setoutputsize(self, size: int, column: int | None = None) -> None:
        """Does nothing, as DB-API allows."""

    def close(self) -> None:
        """Ends its query. Any further use is an error."""
        if self._result is not None:
            self._result.close()
        self._is_closed = True

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Row:
        return next(self._rows())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return super().__repr__() if self._result is None else repr(self._result)

    def _repr_html_(self) -> str | None:
        return None if self._result is None else self._result._repr_html_()

    def _require_open(self) -> None:
        if self._is_closed or self.connection.closed:
            raise InterfaceError("the cursor is closed" if self._is_closed else "the connection is closed")

    def _forget_result(self) -> None:
        self._require_open()
        self._result = None
        self._unfetched = None

    def _last_result(self) -> Result:
        self._require_open()
        if self._result is None:
            raise from_sqlstate("24000", "there are no rows to fetch: execute a query first")
        return self._result

    def _rows(self) -> Iterator[Row]:
        result = self._last_result()
        if self._unfetched is None:
            self._unfetched = iter(result)
        return self._unfetched
