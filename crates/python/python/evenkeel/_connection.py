"""Connections and their transactions."""

from __future__ import annotations

import contextlib
import itertools
import os
import re
import threading
import weakref
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

from . import _errors
from ._cursor import Cursor
from ._display import ProgressBar
from ._evenkeel import LoadReport, Session, is_forked
from ._loading import Data, OnProgress, Path, Request, spell_options
from ._parameters import Parameters, spell_all
from ._result import Result
from ._subscription import Subscription

if TYPE_CHECKING:
    from typing_extensions import Self

# A duplicate starts with these. The dialect comes first, since it says how to read the zone.
INHERITED_SETTINGS = ("dialect", "TimeZone", "search_path", "default_transaction_read_only")
RUNS_IN_ONE_CALL = 1000


def connect(
    database: Path | None = None,
    *,
    autocommit: bool = True,
    read_only: bool = False,
    memory_limit: int | str | None = None,
    dialect: str | None = None,
    time_zone: str | None = None,
) -> Connection:
    """Opens a database in this process. Other processes may use it at the same time.

    Args:
        database: A folder, which the first write creates. None or ":memory:" gives a scratch database, in a temporary
            folder that is removed with its last connection.
        autocommit: Whether each statement commits by itself. If not, a statement begins a transaction, which lasts
            until `commit` or `rollback`.
        read_only: Refuses writes, and a folder that does not exist.
        memory_limit: Bytes, or a size such as "2GB". Work that needs more spills to disk. The default is half of the
            machine's memory.
        dialect: "postgres" or "evenkeel". The default is the database's.
        time_zone: The zone in which instants are shown and days begin. The default is UTC.
    """
    limit = None if memory_limit is None else str(memory_limit)
    connection = Connection(Session(_folder(database, must_exist=read_only), limit))
    settings = {"dialect": dialect, "TimeZone": time_zone, "default_transaction_read_only": read_only or None}
    connection._configure(spell_options(settings))
    connection.autocommit = autocommit
    return connection


def _folder(database: Path | None, must_exist: bool) -> str | None:
    if database is None or database == ":memory:":
        return None
    path = os.fspath(database)
    # The message leaves the address out, since it may hold a password.
    if not path or re.match(r"[A-Za-z][\w+]*://", path):
        raise _errors.from_sqlstate("42000", "connect takes a folder; to reach a server, use a PostgreSQL driver")
    if must_exist and not os.path.exists(os.path.expanduser(path)):
        raise _errors.from_sqlstate("58P01", f"there is no database at {path}; check the path")
    # The process may change its working directory.
    return os.path.abspath(os.path.expanduser(path))


class Connection:
    """A session with a database, from `connect`.

    Threads may share one. They then take turns, and share its transaction; `duplicate` gives each one its own. As a
    context manager it commits an open transaction unless there was an exception, and closes.
    """

    Warning = _errors.Warning
    Error = _errors.Error
    InterfaceError = _errors.InterfaceError
    DatabaseError = _errors.DatabaseError
    DataError = _errors.DataError
    OperationalError = _errors.OperationalError
    IntegrityError = _errors.IntegrityError
    InternalError = _errors.InternalError
    ProgrammingError = _errors.ProgrammingError
    NotSupportedError = _errors.NotSupportedError

    def __init__(self, session: Session) -> None:
        self.autocommit = True
        """Whether a statement outside a transaction commits by itself."""
        self._session = session
        self._lock = threading.RLock()
        self._is_loading = False
        self._dependents: weakref.WeakSet[Result | Subscription] = weakref.WeakSet()
        # It also runs when Python exits, so that temporary tables and folders are removed.
        self._close_session = weakref.finalize(self, session.close)

    def sql(self, sql: str, parameters: Parameters | None = None) -> Result:
        """Runs a statement, or a script of several, and returns what the last one gave.

        A list of parameters fills `$1`, `$2` and so on, or else each `?`. A dict fills `$name`. No value is ever read
        as SQL.
        """
        with self._turn():
            self._begin_unless_autocommit()
            return self._run(sql, parameters)

    def execute(self, sql: str, parameters: Parameters | None = None) -> Cursor:
        """Calls `execute` on a new cursor, and returns that."""
        return self.cursor().execute(sql, parameters)

    def executemany(self, sql: str, many_parameters: Iterable[Parameters]) -> Cursor:
        """Calls `executemany` on a new cursor, and returns that."""
        return self.cursor().executemany(sql, many_parameters)

    def cursor(self) -> Cursor:
        """A DB-API cursor, which shares this connection's transaction."""
        self._require_open()
        return Cursor(self)

    def load(
        self,
        table: str,
        data: Data,
        *,
        key: str | Sequence[str] = (),
        progress: bool | OnProgress | None = None,
        **options: object,
    ) -> LoadReport:
        """Loads rows or a change log into a table as one commit, and creates the table if it is missing.

        Args:
            table: Its name, spelled as in SQL.
            data: A path or a pattern; an open file or bytes; a frame of pandas or polars, or anything else that has
                `__arrow_c_stream__`; or an iterable of paths, of frames or of dicts. It is read as it comes.
            key: The columns of the primary key, for a table that is created.
            progress: Whether to show a progress bar, which by default a long load does in a terminal or a notebook.
                A function is called instead with the bytes read so far, and their total or None.
            options: Those of `COPY`, such as `format="debezium"`, `mode="snapshot"` or `on_error="quarantine"`.
        """
        bar = None if callable(progress) else ProgressBar.wanted(table, progress)
        columns = [column.strip() for column in key.split(",")] if isinstance(key, str) else list(key)
        request = Request(table, columns, spell_options(options), progress if callable(progress) else bar)
        with self._turn():
            self._begin_unless_autocommit()
            self._is_loading = True
            try:
                request.read_from(data)
                return self._session.load(request)
            finally:
                self._is_loading = False
                if bar is not None:
                    bar.clear()

    def register(self, name: str, data: Data) -> None:
        """Copies a frame, or anything else that `load` takes, into a temporary table that queries can name."""
        with self.transaction():
            self.unregister(name)
            self.load(_temporary(name), data)

    def unregister(self, name: str) -> None:
        """Drops the table that `register` made, if there is one."""
        with self._turn():
            self._run(f"DROP TABLE IF EXISTS {_temporary(name)}")
            # That there was none is not worth a warning.
            self._session.take_notices()

    def subscribe(
        self,
        name: str,
        *,
        from_version: int | None = None,
        show_initial_rows: bool = False,
        timeout: float | None = None,
    ) -> Subscription:
        """Follows the changes of a table or a materialized view, whichever process commits them.

        Args:
            name: The table or view, spelled as in SQL.
            from_version: Starts after this version, and not now.
            show_initial_rows: Starts with the rows of that version, as `APPEND`.
            timeout: Ends the iteration when nothing has come for so many seconds. By default it waits for ever.
        """
        with self._turn():
            session = self.duplicate()._hand_over()
            subscription = Subscription(session, name, from_version, show_initial_rows, timeout)
            self._dependents.add(subscription)
        return subscription

    def duplicate(self) -> Connection:
        """Another connection to this database, with transactions of its own. The two share one memory limit."""
        with self._turn():
            other = Connection(self._session.duplicate())
            query = "SELECT " + ", ".join("current_setting(?)" for _ in INHERITED_SETTINGS)
            other._configure(zip(INHERITED_SETTINGS, self._run(query, INHERITED_SETTINGS).fetchall()[0]))
        other.autocommit = self.autocommit
        return other

    @property
    def in_transaction(self) -> bool:
        """Whether a transaction is open."""
        with self._turn():
            return self._session.in_transaction()

    def begin(self) -> None:
        """Begins a transaction."""
        with self._turn():
            self._run("BEGIN")

    def commit(self) -> None:
        """Commits the open transaction, if there is one. It raises `Conflict` if another writer got there first."""
        self._end_transaction("COMMIT")

    def rollback(self) -> None:
        """Undoes the open transaction, if there is one."""
        self._end_transaction("ROLLBACK")

    @contextlib.contextmanager
    def transaction(self) -> Iterator[Self]:
        """Commits what a block does, or undoes it on an exception. Inside another transaction, it is a savepoint.

        Other threads wait for this connection until the block ends.
        """
        with self._turn():
            is_nested = self._session.in_transaction()
            self._run("SAVEPOINT python_block" if is_nested else "BEGIN")
            try:
                yield self
                self._end_transaction("RELEASE python_block" if is_nested else "COMMIT")
            except BaseException:
                if not self.closed:
                    self._end_transaction("ROLLBACK TO python_block; RELEASE python_block" if is_nested else "ROLLBACK")
                raise

    def interrupt(self) -> None:
        """Stops the statement that another thread is running on this connection, which raises `Cancelled` there."""
        self._session.interrupt()

    @property
    def closed(self) -> bool:
        """Whether `close` has been called."""
        return not self._close_session.alive

    def close(self) -> None:
        """Undoes an open transaction, and ends the queries and subscriptions that are still being read."""
        with contextlib.nullcontext() if is_forked() else self._lock:
            for dependent in list(self._dependents):
                dependent.close()
            self._close_session()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, exception_type: type[BaseException] | None, *details: object) -> None:
        try:
            if exception_type is None and not self.closed:
                self.commit()
        finally:
            self.close()

    def _require_open(self) -> None:
        if self.closed:
            raise _errors.InterfaceError("the connection is closed")

    @contextlib.contextmanager
    def _turn(self) -> Iterator[None]:
        """Keeps other threads out, and issues the notices of what was done meanwhile."""
        # After a fork, the lock may belong to a thread that does not exist. The session refuses every call then.
        with contextlib.nullcontext() if is_forked() else self._lock:
            self._require_open()
            if self._is_loading:
                raise _errors.InterfaceError("the connection is busy with this load: use one from duplicate()")
            try:
                yield
            finally:
                _errors.warn(self._session.take_notices())

    def _run(self, sql: str, parameters: Parameters | None = None) -> Result:
        answer = self._session.execute(sql, [spell_all(parameters)])
        result = Result(answer, answer.count)
        self._dependents.add(result)
        return result

    def _run_many(self, sql: str, many_parameters: Iterable[Parameters]) -> Result:
        runs = map(spell_all, many_parameters)
        with self._turn():
            self._begin_unless_autocommit()
            with self.transaction():
                answer = self._session.execute(sql, list(itertools.islice(runs, RUNS_IN_ONE_CALL)))
                count = answer.count or 0
                while some := list(itertools.islice(runs, RUNS_IN_ONE_CALL)):
                    answer = self._session.execute(sql, some)
                    count += answer.count or 0
        return Result(answer, count)

    def _begin_unless_autocommit(self) -> None:
        if not self.autocommit and not self._session.in_transaction():
            self._run("BEGIN")

    def _end_transaction(self, sql: str) -> None:
        with self._turn():
            if self._session.in_transaction():
                self._run(sql)

    def _configure(self, settings: Iterable[tuple[str, str]]) -> None:
        for setting in settings:
            self._run("SELECT set_config(?, ?, false)", setting)

    def _hand_over(self) -> Session:
        """Gives up the session without closing it."""
        self._close_session.detach()
        return self._session


def _temporary(name: str) -> str:
    """A name without quotes folds to lower case, so a query finds `Sales` only if it was made so too."""
    return 'pg_temp."{}"'.format((name.lower() if name.isidentifier() else name).replace('"', '""'))
