"""Python's values as parameters of a statement, and as JSON."""

import datetime
import enum
import json
import os
import sys
import uuid
from collections.abc import Mapping, Sequence
from decimal import Decimal
from typing import Any, TypeAlias

from ._errors import from_sqlstate

Parameters: TypeAlias = Sequence[Any] | Mapping[str, Any]

# A tuple is a value's text and its SQL type. A number that is to have the type of its literal names none.
Spelled: TypeAlias = "bool | str | bytes | tuple[str, str] | list[Spelled] | None"
SpelledParameters: TypeAlias = list[Spelled] | dict[str, Spelled]

MOST_DIGITS = 76
MOST_DIMENSIONS = 6
# `json` can write a decimal only as a string. This marks the quotes to take off, and no user's text can have it.
_UNQUOTE = uuid.uuid4().hex


def spell_all(parameters: Parameters | None) -> SpelledParameters:
    if parameters is None:
        return []
    if isinstance(parameters, Mapping):
        return {name: _spell(value) for name, value in parameters.items()}
    values = _plain(parameters)
    if isinstance(values, str | bytes | bytearray) or not isinstance(values, Sequence):
        raise from_sqlstate("42P02", f"give the parameters as a list or a dict, not as {type(parameters).__name__}")
    return [_spell(value) for value in values]


def _plain(value: Any) -> Any:
    """The standard library's counterpart of an enum's member, or of a value from numpy, pandas, polars or pyarrow."""
    if isinstance(value, enum.Enum):
        return _plain(value.value)
    library = type(value).__module__.partition(".")[0]
    if library == "numpy" and hasattr(value, "dtype"):
        # Times in nanoseconds would become integers.
        is_too_fine = value.dtype.kind in "mM" and value.dtype.name.endswith("[ns]")
        return (value.astype(f"{value.dtype.kind}8[us]") if is_too_fine else value).tolist()
    if library == "pandas" and (value is sys.modules[library].NA or value is sys.modules[library].NaT):
        return None
    if library in ("pandas", "polars", "pyarrow"):
        for method in ("as_py", "to_pylist", "to_list"):
            if hasattr(type(value), method):
                return getattr(value, method)()
    return value


def _spell(given: object, depth: int = 0) -> Spelled:
    match value := _plain(given):
        case None | bool() | str():
            return value
        case int() if -(2**63) <= value < 2**63:
            return str(int(value)), ""
        case int() | Decimal():
            return _spell_decimal(Decimal(value))
        case float():
            return repr(value), "DOUBLE"
        case bytes() | bytearray() | memoryview():
            return bytes(value)
        case datetime.datetime():
            return value.isoformat(), "TIMESTAMP" if value.utcoffset() is None else "TIMESTAMPTZ"
        case datetime.date():
            return value.isoformat(), "DATE"
        case datetime.time() if value.tzinfo is None:
            return value.isoformat(), "TIME"
        case datetime.timedelta():
            return _interval(value), "INTERVAL"
        case uuid.UUID() | os.PathLike():
            return str(value)
        case Mapping():
            return to_json(value)
        case list() | tuple() | set() | frozenset() | range():
            if depth == MOST_DIMENSIONS:
                raise from_sqlstate("54000", f"an array has at most {MOST_DIMENSIONS} dimensions")
            # As text, an empty array takes the type that its place asks for.
            return [_spell(item, depth + 1) for item in value] if value or depth else "{}"
        case datetime.time():
            raise from_sqlstate("0A000", "a time of day cannot have a time zone")
    raise from_sqlstate("42804", f"a value of type {type(given).__name__} cannot be a parameter")


def _spell_decimal(value: Decimal) -> Spelled:
    if not value.is_finite() or abs(value.adjusted()) >= MOST_DIGITS:
        raise from_sqlstate("22003", f"a decimal must be finite, and have at most {MOST_DIGITS} digits")
    digits = format(value, "f")
    # Without a point or a type it would be an integer, and divide as one.
    return digits, "" if "." in digits else "DECIMAL(38, 0)" if value.adjusted() < 38 else "DECIMAL(76, 0)"


def _interval(value: datetime.timedelta) -> str:
    sign = "-" if value < datetime.timedelta() else ""
    length = abs(value)
    return f"{sign}{length.days} days {sign}{length.seconds}.{length.microseconds:06} seconds"


def to_json(value: object) -> str:
    text = json.dumps(value, ensure_ascii=False, default=_for_json)
    return text.replace(f'"{_UNQUOTE}', "").replace(f'{_UNQUOTE}"', "")


def _for_json(given: object) -> object:
    match value := _plain(given):
        case datetime.date() | datetime.time():
            return value.isoformat()
        case datetime.timedelta():
            return _interval(value)
        case Decimal():
            return f"{_UNQUOTE}{value}{_UNQUOTE}"
        case uuid.UUID() | os.PathLike():
            return str(value)
        case bytes() | bytearray() | memoryview():
            return value.hex()
        case Mapping():
            return dict(value)
        case set() | frozenset():
            return list(value)
    if value is given:
        raise from_sqlstate("42804", f"a value of type {type(given).__name__} cannot be written as JSON")
    return value
