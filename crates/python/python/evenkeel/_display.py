"""Results as tables of text or HTML, and the progress of a load."""

import html
import itertools
import sys
import time
import unicodedata
from collections.abc import Iterable, Sequence
from typing import TextIO

from ._evenkeel import Rows
from ._types import NUMBER

SHOWN_ROWS = 20
# The values share this many characters, so that a plan or a definition is shown whole. Each gets at least the least.
SHOWN_CHARACTERS = 8000
LEAST_CHARACTERS = 80
QUIET_SECONDS = 2
BAR_WIDTH = 30


def _printable(text: str) -> str:
    """Spells out the characters that would move a cursor or reorder the text."""
    return "".join(it if it.isprintable() or unicodedata.category(it) == "Zs" else ascii(it)[1:-1] for it in text)


def _lines(value: str | None, most_characters: int) -> list[str]:
    text = "NULL" if value is None else value if len(value) <= most_characters else value[:most_characters] + "..."
    return [_printable(line) for line in text.split("\n")]


def _width(text: str) -> int:
    return sum(0 if unicodedata.combining(it) else 2 if unicodedata.east_asian_width(it) in "WF" else 1 for it in text)


class Preview:
    """The first rows of a result. Making it consumes none."""

    def __init__(self, rows: Rows) -> None:
        columns = rows.columns()
        self.names = [_printable(name) for name, _ in columns]
        self.types = [_printable(sql_type) for _, sql_type in columns]
        values = rows.preview(SHOWN_ROWS)
        most = max(LEAST_CHARACTERS, SHOWN_CHARACTERS // max(1, len(values) * len(columns)))
        self.rows = [[_lines(value, most) for value in row] for row in values]
        count = rows.count()
        if count is None:
            self.footer = f"the first {len(self.rows)} rows"
        elif count > len(self.rows):
            self.footer = f"the first {len(self.rows)} of {count:,} rows"
        else:
            self.footer = "1 row" if count == 1 else f"{count} rows"

    def text(self) -> str:
        grid: list[Sequence[str]] = [self.names]
        for row in self.rows:
            # As in psql, a plus says that the value goes on in the next line.
            marked = ([*(f"{line}+" for line in lines[:-1]), lines[-1]] for lines in row)
            grid.extend(itertools.zip_longest(*marked, fillvalue=""))
        widths = [max(map(_width, column)) for column in zip(*grid)]

        def aligned(cell: str, width: int, sql_type: str) -> str:
            padding = " " * (width - _width(cell))
            return padding + cell if NUMBER == sql_type else cell + padding

        header, *lines = (" " + " | ".join(map(aligned, row, widths, self.types)) for row in grid)
        rule = "+".join("-" * (width + 2) for width in widths)
        return "\n".join(line.rstrip() for line in [header, rule, *lines, f"({self.footer})"])

    def html(self) -> str:
        def table_row(tag: str, cells: Iterable[Iterable[str]]) -> str:
            markup = ""
            for lines, sql_type in zip(cells, self.types):
                style = f"white-space: pre-wrap; text-align: {'right' if NUMBER == sql_type else 'left'}"
                markup += f'<{tag} style="{style}">{"<br>".join(map(html.escape, lines))}</{tag}>'
            return f"<tr>{markup}</tr>"

        header = table_row("th", zip(self.names, self.types))
        body = "".join(table_row("td", row) for row in self.rows)
        table = f"<table><thead>{header}</thead><tbody>{body}</tbody></table>"
        # The classes keep MathJax from reading text between dollar signs as a formula.
        return f'<div class="tex2jax_ignore mathjax_ignore">{table}<small>{self.footer}</small></div>'


class ProgressBar:
    """One line that is drawn over itself, once a load has taken a while."""

    def __init__(self, table: str, out: TextIO, quiet_seconds: float) -> None:
        self._label = _printable(table)
        self._out = out
        self._due = time.monotonic() + quiet_seconds
        self._line = ""

    @classmethod
    def wanted(cls, table: str, progress: bool | None) -> "ProgressBar | None":
        """Unless `progress` decides, only a terminal or a notebook gets one."""
        is_notebook = "ipykernel" in sys.modules
        # A notebook shows standard error as a failure.
        out = sys.stdout if is_notebook else sys.stderr
        if progress is None and out is not None and (is_notebook or out.isatty()):
            return cls(table, out, QUIET_SECONDS)
        return cls(table, out, 0) if progress else None

    def __call__(self, done: int, total: int | None) -> None:
        if time.monotonic() < self._due:
            return
        amount = f"{done / 2**20:,.0f} MB"
        if total and done >= total:
            amount += " read; applying the changes"
        elif total:
            amount = f"[{'#' * (BAR_WIDTH * done // total):<{BAR_WIDTH}}] {amount} of {total / 2**20:,.0f} MB"
        self._draw(f"{self._label}: {amount}")

    def clear(self) -> None:
        self._draw("")

    def _draw(self, line: str) -> None:
        if line != self._line:
            print(f"\r{line:<{_width(self._line)}}", end="" if line else "\r", file=self._out, flush=True)
            self._line = line
