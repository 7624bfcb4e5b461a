"""The changes of a table or a materialized view, as they commit."""

from __future__ import annotations

import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

from ._errors import Cancelled, InterfaceError, warn
from ._evenkeel import Follower, Session
from ._result import Tuples

if TYPE_CHECKING:
    from typing_extensions import Self


@dataclass(frozen=True)
class Change:
    """One row that a commit has added, replaced or removed."""

    version: int
    """The version that the commit made."""
    kind: Literal["APPEND", "UPDATE_BEFORE", "UPDATE_AFTER", "DELETE"]
    row: dict[str, Any]


class Subscription:
    """An iterator of `Change`s, in the order of their commits. It waits for the next one.

    After its timeout or Ctrl-C has ended a loop, another loop goes on where that one stopped.
    """

    def __init__(
        self, session: Session, name: str, from_version: int | None, show_initial_rows: bool, timeout: float | None
    ) -> None:
        self._session = session
        self._name = name
        self._timeout = timeout
        self._is_closed = False
        follower = Follower(session, name, from_version, show_initial_rows)
        self._follower: Follower | None = follower
        self._polled_version = follower.start
        self._columns: list[str] = []
        self._rows: Tuples | None = None
        self.version = None if show_initial_rows else follower.start
        """Every change up to this version has been handed out, so it is the `from_version` to resume from.

        It is None until the initial rows have all been handed out.
        """

    def __iter__(self) -> Iterator[Change]:
        return self

    def __next__(self) -> Change:
        quiet_since = time.monotonic()
        while not self._is_closed:
            if self._rows is not None:
                if row := next(self._rows, None):
                    version, kind, *values = row
                    if self.version is not None:
                        self.version = version - 1
                    return Change(version, kind, dict(zip(self._columns, values)))
                self.version = self._polled_version
                self._rows = None
            try:
                self._poll()
            except (Cancelled, InterfaceError):
                if not self._is_closed:
                    raise
            if self._rows is None and self._timeout is not None and time.monotonic() - quiet_since >= self._timeout:
                break
        raise StopIteration

    def _poll(self) -> None:
        # A poll that is interrupted may have moved past changes that nobody got, so its follower is not used again.
        follower, self._follower = self._follower, None
        if follower is None:
            start = self._polled_version if self.version is None else self.version
            follower = Follower(self._session, self._name, start, self.version is None)
        if news := follower.poll():
            rows, self._polled_version = news
            self._columns = [name for name, _ in rows.columns()[2:]]
            self._rows = Tuples(rows)
        self._follower = follower
        warn(self._session.take_notices())

    def close(self) -> None:
        """Ends the iteration, also one that waits in another thread."""
        self._is_closed = True
        self._session.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
