"""What a statement gave."""

from __future__ import annotations

import importlib
import itertools
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from ._display import Preview
from ._errors import from_sqlstate
from ._evenkeel import Answer, Rows
from ._types import Column, Row, describe

if TYPE_CHECKING:
    import pandas
    import polars
    import pyarrow


def require(library: str) -> Any:
    """Imports a library that the package can do without."""
    try:
        return importlib.import_module(library)
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(f"this needs {library}: pip install {library}", name=library) from error


def record_batches(rows: Rows) -> Iterator[pyarrow.RecordBatch]:
    pyarrow = require("pyarrow")
    for number in itertools.count():
        batch = rows.batch(number)
        if batch is None:
            return
        yield pyarrow.record_batch(batch)


class Tuples(Iterator[Row]):
    """Unlike a generator, it fails again after a failure, and does not seem to have come to its end."""

    def __init__(self, rows: Rows) -> None:
        self._rows = rows
        self._batch: Iterator[Row] = iter(())
        self._batch_count = 0

    def __next__(self) -> Row:
        while (row := next(self._batch, None)) is None:
            batch = self._rows.tuples(self._batch_count)
            if batch is None:
                raise StopIteration
            self._batch = iter(batch)
            self._batch_count += 1
        return row


class Result:
    """The rows of a query, at one version of the database; or the summary of another statement.

    `arrow`, `df`, `pl` and `fetchall` read all the rows and keep them, so they can be called again. Iteration,
    `fetchone`, `fetchmany`, `batches` and `__arrow_c_stream__` read them as they come, in little memory. A result of
    over 10,000 rows can be read in that way only once.
    """

    def __init__(self, answer: Answer, written: int | None) -> None:
        self._rows = answer.rows
        self._summary = answer.summary
        self._written = written
        self._unfetched: Iterator[Row] | None = None

    @property
    def description(self) -> list[Column] | None:
        """The name and type of each column, or None if the statement gives no rows."""
        return None if self._rows is None else [describe(*column) for column in self._rows.columns()]

    @property
    def columns(self) -> list[str]:
        """The names of the columns."""
        return [column.name for column in self.description or []]

    @property
    def rowcount(self) -> int:
        """The rows that the statement wrote, or those of a query once all have been read and kept. Otherwise -1."""
        count = self._written
        if count is None and self._rows is not None:
            count = self._rows.count()
        return -1 if count is None else count

    @property
    def summary(self) -> str | None:
        """What a statement other than a query has done, such as `INSERT 3`."""
        return self._summary

    def arrow(self, *, string_views: bool = True) -> pyarrow.Table:
        """All the rows as a pyarrow table, without a copy.

        Text is held as `string_view`, which some of pyarrow's functions do not take. With `string_views=False`, text
        columns are copied into `large_string`.
        """
        pyarrow = require("pyarrow")
        # `pyarrow.table` would import pandas, which takes longer than most queries.
        table = pyarrow.RecordBatchReader.from_stream(self._of_query().whole("arrow")).read_all()
        if string_views:
            return table
        fields = [it.with_type(pyarrow.large_string()) if it.type == "string_view" else it for it in table.schema]
        return table.cast(pyarrow.schema(fields))

    def df(self) -> pandas.DataFrame:
        """All the rows as a pandas frame. A column of integers or booleans that has NULLs gets a nullable type."""
        pandas = require("pandas")
        pyarrow = require("pyarrow")
        table = pyarrow.table(self._of_query().whole("pandas"))
        # By default such integers would become floats, and lose digits.
        nullable = {pyarrow.bool_(): pandas.BooleanDtype()}
        for name in (f"{sign}Int{bits}" for sign in ("", "U") for bits in (8, 16, 32, 64)):
            nullable[pyarrow.type_for_alias(name.lower())] = pandas.api.types.pandas_dtype(name)
        columns = {
            name: column.to_pandas(date_as_object=False, types_mapper=nullable.get if column.null_count else None)
            for name, column in zip(table.column_names, table.columns)
        }
        return pandas.DataFrame(columns, copy=True)

    def pl(self) -> polars.DataFrame:
        """All the rows as a polars frame. It does not need pyarrow."""
        frame: polars.DataFrame = require("polars").DataFrame(self._of_query().whole("polars"))
        return frame

    def batches(self) -> Iterator[pyarrow.RecordBatch]:
        """The rows as pyarrow batches, as they come."""
        return record_batches(self._of_query())

    def __arrow_c_stream__(self, requested_schema: Any = None) -> object:
        """The rows for any library that takes an Arrow stream, as they come."""
        return self._of_query().stream().__arrow_c_stream__(requested_schema)

    def __iter__(self) -> Iterator[Row]:
        """The rows as tuples, from the first."""
        return Tuples(self._of_query())

    def fetchone(self) -> Row | None:
        """The next row, or None after the last."""
        return next(self._fetching(), None)

    def fetchmany(self, size: int = 1) -> list[Row]:
        """The next rows, which are fewer than `size` only at the end."""
        return list(itertools.islice(self._fetching(), size))

    def fetchall(self) -> list[Row]:
        """All the rows, or the rest of them after `fetchone` or `fetchmany`."""
        if self._unfetched is not None:
            return list(self._unfetched)
        self._of_query().whole("arrow")
        return list(self)

    def close(self) -> None:
        """Ends a query whose rows have not all been read, and frees what it holds. Dropping the result does so too."""
        if self._rows is not None:
            self._rows.close()

    def __repr__(self) -> str:
        return self.summary or "" if self._rows is None else Preview(self._rows).text()

    def _repr_html_(self) -> str | None:
        return None if self._rows is None else Preview(self._rows).html()

    def _of_query(self) -> Rows:
        if self._rows is None:
            raise from_sqlstate("24000", "the statement gave no rows to fetch")
        return self._rows

    def _fetching(self) -> Iterator[Row]:
        if self._unfetched is None:
            self._unfetched = iter(self)
        return self._unfetched
