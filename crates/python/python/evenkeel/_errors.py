"""The exceptions of DB-API 2.0, and which SQLSTATE leads to which."""

import inspect
import warnings
from collections.abc import Iterable


class Warning(UserWarning):
    """A notice of the database, such as that a file was skipped. It is issued through `warnings`."""


class Error(Exception):
    """The base of all of evenkeel's errors."""

    sqlstate: str | None = None
    """PostgreSQL's code for it, such as `42P01` for a missing table. An `InterfaceError` has none."""

    def __init_subclass__(cls) -> None:
        # A traceback then gives the name by which to catch it.
        if cls.__module__ == __name__:
            cls.__module__ = "evenkeel"


class InterfaceError(Error):
    """The connection cannot be used: it is closed, busy with a load, or from before a fork."""


class DatabaseError(Error):
    """The base of the errors that have a `sqlstate`."""


class DataError(DatabaseError):
    """A value does not fit: it is malformed or out of range, or a division is by zero."""


class IntegrityError(DatabaseError):
    """A write would break a constraint or an assertion."""


class ProgrammingError(DatabaseError):
    """The statement or its input is wrong, or it came at the wrong moment."""


class NotSupportedError(DatabaseError):
    """The statement uses something that evenkeel lacks."""


class OperationalError(DatabaseError):
    """A limit was reached, or a disk or a network has failed."""


class Conflict(OperationalError):
    """Another writer got there first. Run the transaction again."""


class Cancelled(OperationalError):
    """The statement was stopped by `interrupt` or `statement_timeout`, and has changed nothing."""


class InternalError(DatabaseError):
    """The database is damaged, or evenkeel has a defect."""


_BY_PREFIX: dict[str, type[DatabaseError]] = {
    "0A": NotSupportedError,
    "22": DataError,
    "23": IntegrityError,
    "40": Conflict,
    "55P03": Conflict,
    "57014": Cancelled,
    "5": OperationalError,
    "XX": InternalError,
}


def from_sqlstate(sqlstate: str, message: str) -> DatabaseError:
    fitting = (kind for prefix, kind in _BY_PREFIX.items() if sqlstate.startswith(prefix))
    error = next(fitting, ProgrammingError)(message)
    error.sqlstate = sqlstate
    return error


def warn(notices: Iterable[str]) -> None:
    """Issues notices as warnings of the user's own line."""
    for notice in notices:
        level = 1
        frame = inspect.currentframe()
        while frame and frame.f_globals.get("__name__", "").partition(".")[0] in ("evenkeel", "contextlib"):
            frame = frame.f_back
            level += 1
        warnings.warn(notice, Warning, stacklevel=level)
