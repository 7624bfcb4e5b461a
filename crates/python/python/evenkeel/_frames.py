"""Frames of pandas and polars as Arrow streams that a load can read."""

import sys
from collections.abc import Iterable, Iterator
from typing import Any

from ._types import ArrowStream


def _is_from(library: str, data: object) -> bool:
    """It imports nothing, since an object of a library that is not loaded cannot exist."""
    module = sys.modules.get(library)
    return any(isinstance(data, getattr(module, name, ())) for name in ("DataFrame", "LazyFrame", "Series"))


def is_frame(data: object) -> bool:
    return _is_from("pandas", data) or _is_from("polars", data) or isinstance(data, ArrowStream)


def streams(frames: Iterable[Any]) -> Iterator[ArrowStream]:
    first_schema = None
    for frame in frames:
        if _is_from("pandas", frame):
            table = _from_pandas(frame)
            if first_schema is None:
                first_schema = table.schema
            # pandas infers the types of each chunk by itself. The cast refuses to lose a value.
            yield table.cast(first_schema) if table.schema.names == first_schema.names else table
        else:
            yield _from_polars(frame) if _is_from("polars", frame) else frame


def _from_pandas(frame: Any) -> Any:
    import pandas
    import pyarrow

    # An index without a name only numbers the rows.
    table = pyarrow.Table.from_pandas(pandas.DataFrame(frame), preserve_index=None not in frame.index.names)
    for number, field in enumerate(table.schema):
        # A load would take UUIDs for bytes.
        if getattr(field.type, "extension_name", None) == "arrow.uuid":
            texts = [value and str(value) for value in table.column(number).to_pylist()]
            table = table.set_column(number, field.name, pyarrow.array(texts, pyarrow.string()))
    return table


def _from_polars(frame: Any) -> Any:
    import polars

    def portable(dtype: Any) -> Any:
        """Polars exports these types in ways that only it can read."""
        if dtype == polars.Null:
            return polars.String
        if str(dtype) in ("Int128", "UInt128"):
            return polars.Decimal(38, 0)
        if isinstance(dtype, polars.List | polars.Array):
            return polars.List(portable(dtype.inner))
        if isinstance(dtype, polars.Struct):
            return polars.Struct({field.name: portable(field.dtype) for field in dtype.fields})
        return dtype

    frame = frame.collect() if isinstance(frame, polars.LazyFrame) else polars.DataFrame(frame)
    return polars.DataFrame([column.cast(portable(column.dtype)) for column in frame.get_columns()])
