"""Lays out text for a terminal: tables, wrapped lines and names."""

import io
import textwrap
from collections.abc import Container, Iterable, Sequence

from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

WIDTH = 100
WIDEST_CELL = 72


def printable(text: str) -> str:
    """Returns the text with its control characters escaped, as an object's name may have some."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def some_of(names: Sequence[str], most: int = 3) -> str:
    """Returns the first few names, and how many more there are."""
    more = f" and {len(names) - most:,} more" if names[most:] else ""
    return printable(", ".join(names[:most])) + more


def wrap(texts: Iterable[str], indent: int = 0) -> list[str]:
    wrapper = textwrap.TextWrapper(WIDTH, " " * indent, " " * (indent or 4), break_on_hyphens=False)
    return [line for text in texts for line in wrapper.wrap(text)]


def layout(rows: Sequence[Sequence[str]], right: Container[int] = ()) -> list[str]:
    """Returns a table's lines. `right` holds the indices of the columns to align right."""
    last = len(rows[0]) - 1
    columns = (
        Column(
            justify="right" if place in right else "left",
            max_width=None if place == last else WIDEST_CELL,
            overflow="fold",
        )
        for place in range(last + 1)
    )
    table = Table(*columns, box=None, show_header=False, pad_edge=False)
    for row in rows:
        table.add_row(*(Text(printable(cell)) for cell in row))  # In a Text, no bracket is markup.
    Console(file=(text := io.StringIO()), width=10_000, color_system=None).print(table)
    return [line.rstrip() for line in text.getvalue().splitlines()]
