"""Printing answers. What users and agents wrote is shown as text, never as markup or terminal codes."""

import json
import re
from collections.abc import Iterable, Sequence
from typing import Any

import click

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def plain(value: object) -> str:
    return "" if value is None else _CONTROL.sub("\N{REPLACEMENT CHARACTER}", str(value))


def print_json(answer: Any) -> None:
    click.echo(json.dumps(answer, indent=2))


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]], empty: str = "None.") -> None:
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    table = Table(
        *(Column(Text(plain(name)), overflow="fold") for name in headings), box=None, pad_edge=False
    )
    for row in rows:
        table.add_row(*(Text(plain(cell)) for cell in row))
    console = Console()
    if not console.is_terminal:
        console.width = 10_000
    console.print(table if table.row_count else Text(empty))
