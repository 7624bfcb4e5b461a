"""Turns whatever `load` is given into paths, blocks of bytes or Arrow streams."""

import itertools
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import IO, Any, TypeAlias

from ._errors import from_sqlstate
from ._frames import is_frame, streams
from ._parameters import to_json
from ._types import ArrowStream

Path: TypeAlias = str | os.PathLike[str]
Data: TypeAlias = Path | ArrowStream | IO[bytes] | IO[str] | bytes | Iterable[Any]
OnProgress: TypeAlias = Callable[[int, int | None], object]

BLOCK_BYTES = 1 << 20
RECORDS_IN_BLOCK = 1000


@dataclass
class Request:
    """What the native half reads. One of `paths`, `blocks` and `frames` has the input."""

    table: str
    key: list[str]
    options: list[tuple[str, str]]
    on_progress: OnProgress | None
    paths: list[str] = field(default_factory=list)
    name: str = "<data>"
    blocks: Iterator[bytes] | None = None
    frames: Iterator[ArrowStream] | None = None

    def read_from(self, data: Any) -> None:
        if is_frame(data):
            self.frames = streams([data])
        elif isinstance(data, str | os.PathLike):
            self.paths = [os.fspath(data)]
        elif isinstance(data, bytes | bytearray | memoryview):
            self.blocks = iter([bytes(data)])
        elif _is_file(data):
            self.name = str(getattr(data, "name", self.name))
            self.blocks = _blocks(data)
        elif isinstance(data, Iterable) and not isinstance(data, Mapping):
            self._read_items(iter(data))
        else:
            raise _not_loadable(data)

    def _read_items(self, items: Iterator[Any]) -> None:
        """The first item says what they all are."""
        head = list(itertools.islice(items, 1))
        items = itertools.chain(head, items)
        if not head or isinstance(head[0], Mapping):
            self.name = "<records>"
            self.blocks = _json_lines(items)
        elif isinstance(head[0], str | os.PathLike):
            self.paths = [os.fspath(path) for path in items]
        else:
            self.frames = streams(map(_checked_frame, items))


def spell_options(options: Mapping[str, object]) -> list[tuple[str, str]]:
    def spell(value: object) -> str:
        if isinstance(value, Sequence) and not isinstance(value, str):
            return ", ".join(map(spell, value))
        return str(value).lower() if isinstance(value, bool) else str(value)

    return [(name, spell(value)) for name, value in options.items() if value is not None]


def _not_loadable(data: object) -> Exception:
    kinds = "a path, a file, a frame, or an iterable of paths, frames or dicts"
    return from_sqlstate("42804", f"load takes {kinds}, and not {type(data).__name__}")


def _checked_frame(item: object) -> object:
    if not is_frame(item):
        raise _not_loadable(item)
    return item


def _is_file(data: object) -> bool:
    # pandas' readers of chunks have `read` too, and are iterables of frames.
    return hasattr(data, "read") and (hasattr(data, "readline") or not isinstance(data, Iterable))


def _blocks(file: IO[Any]) -> Iterator[bytes]:
    while block := file.read(BLOCK_BYTES):
        yield block.encode() if isinstance(block, str) else bytes(block)


def _json_lines(records: Iterator[object]) -> Iterator[bytes]:
    while some := list(itertools.islice(records, RECORDS_IN_BLOCK)):
        yield "".join(f"{to_json(record)}\n" for record in some).encode()
