"""Printing answers. What users and agents wrote is shown as text, never as markup or terminal codes."""

import json
import re
import shutil
import sys
from collections.abc import Iterable, Sequence
from typing import Any

import click

MIN_COLUMN_CHARS = 8

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def plain(value: object) -> str:
    return "" if value is None else _CONTROL.sub("\N{REPLACEMENT CHARACTER}", str(value))


def print_json(answer: Any) -> None:
    click.echo(json.dumps(answer, indent=2))


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]], empty: str = "None.") -> None:
    from tabulate import tabulate

    lines = [[plain(cell).expandtabs() for cell in row] for row in (headings, *rows)]
    if len(lines) == 1:
        return click.echo(empty)
    widths = _fitted_widths(lines) if sys.stdout.isatty() else None
    return click.echo(
        tabulate(
            lines, tablefmt="plain", disable_numparse=True, preserve_whitespace=True, maxcolwidths=widths
        )
    )


def _fitted_widths(lines: list[list[str]]) -> list[int | None]:
    """The width at which each column wraps so that the table fits the terminal. The widest give way."""
    needed = [max(map(len, column)) for column in zip(*lines, strict=False)]
    room = shutil.get_terminal_size().columns - 2 * (len(needed) - 1)
    limit = room
    while limit > MIN_COLUMN_CHARS and sum(min(width, limit) for width in needed) > room:
        limit -= 1
    limit = max(limit, MIN_COLUMN_CHARS)
    return [limit if width > limit else None for width in needed]
