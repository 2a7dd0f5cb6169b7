"""A query's answer as blocks."""

import json
import math
from collections.abc import Sequence
from typing import Any

from towline.bot.ui.blocks import MAX_CELL_CHARS, MAX_TABLE_COLUMNS, Block, button, context, section, table
from towline.core.base.units import many

SHOWN_ROWS = 25
SHOWN_DIGITS = 6


def answer_table(
    columns: Sequence[str], rows: Sequence[Sequence[Any]], total_rows: int, replay_hash: str | None
) -> tuple[list[Block], bool]:
    """The table with a line under it, and whether it shows all of `rows` in full."""
    cells = [[_cell(value) for value in row] for row in rows[:SHOWN_ROWS]]
    block, shown = table(columns, cells)
    extent = many(total_rows, "row") if shown == total_rows else f"The first {shown} of {total_rows:,} rows"
    if wide := len(columns) > MAX_TABLE_COLUMNS:
        extent += f", and {MAX_TABLE_COLUMNS} of {len(columns)} columns"
    if any(isinstance(value, float) and _rounded(value) != value for row in rows[:shown] for value in row):
        extent += ", rounded"
    clipped = any(len(cell) > MAX_CELL_CHARS for row in cells for cell in row)
    blocks = [
        block if total_rows else section("No row matches."),
        context(f"{extent} · replay hash `{replay_hash}`" if replay_hash else extent),
    ]
    return blocks, shown == len(rows) and not (wide or clipped)


def verify_button(replay_hash: str, label: str = "Verify") -> Block:
    return button(label, "query.verify", replay_hash=replay_hash)


def _cell(value: Any) -> str:
    if isinstance(value, float) and 1e-4 <= abs(value) < 1e15:
        return str(_rounded(value)).removesuffix(".0")
    if isinstance(value, float):
        return f"{value:.{SHOWN_DIGITS}g}"
    return "" if value is None else value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _rounded(value: float) -> float:
    """To a few significant digits, but never past the cents. Exact decimals are text, and stay whole."""
    return round(value, max(2, SHOWN_DIGITS - 1 - math.floor(math.log10(abs(value))))) if value else value
