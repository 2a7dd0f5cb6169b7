"""Printing answers. What users and agents wrote is shown as text, never as markup or terminal codes."""

import json
import re
import shutil
import sys
import textwrap
import unicodedata
from collections.abc import Iterable, Sequence
from itertools import zip_longest
from typing import Any

import click

MIN_COLUMN_CHARS = 8
GAP = "  "

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")

Cell = list[str]
"""Its lines."""


def plain(value: object) -> str:
    return "" if value is None else _CONTROL.sub("\N{REPLACEMENT CHARACTER}", str(value))


def print_json(answer: Any) -> None:
    click.echo(json.dumps(answer, indent=2))


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]], empty: str = "None.") -> None:
    """In a terminal, the widest columns wrap so that the table fits."""
    table = [[plain(cell).expandtabs().split("\n") for cell in row] for row in (headings, *rows)]
    if len(table) == 1:
        return click.echo(empty)
    if sys.stdout.isatty():
        limit = _widest_that_fits(_column_widths(table))
        table = [[_wrapped(cell, limit) for cell in row] for row in table]
    widths, lines = _column_widths(table), []
    for row in table:
        for texts in zip_longest(*row, fillvalue=""):
            padded = [text + " " * (width - _width(text)) for text, width in zip(texts, widths, strict=False)]
            lines.append(GAP.join(padded).rstrip())
    return click.echo("\n".join(lines))


def _width(text: str) -> int:
    """In a terminal, a Chinese character takes two places and an accent none."""
    if text.isascii():
        return len(text)
    shown = [char for char in text if unicodedata.category(char) not in ("Mn", "Me", "Cf")]
    return sum(2 if unicodedata.east_asian_width(char) in ("W", "F") else 1 for char in shown)


def _column_widths(table: list[list[Cell]]) -> list[int]:
    columns = zip_longest(*table, fillvalue=[""])
    return [max(_width(line) for cell in column for line in cell) for column in columns]


def _widest_that_fits(widths: list[int]) -> int:
    room = shutil.get_terminal_size().columns - len(GAP) * (len(widths) - 1)
    limit = room
    while limit > MIN_COLUMN_CHARS and sum(min(width, limit) for width in widths) > room:
        limit -= 1
    return max(limit, MIN_COLUMN_CHARS)


def _wrapped(cell: Cell, width: int) -> Cell:
    lines = []
    for line in cell:
        parts = [line] if _width(line) <= width else textwrap.wrap(line, width)
        # textwrap counts characters, and some take two places.
        if any(_width(part) > width for part in parts):
            parts = textwrap.wrap(line, width // 2)
        lines += parts or [""]
    return lines
