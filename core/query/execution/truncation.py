"""Cuts a full answer down to what a model may see."""

import json
from typing import Any

from pydantic import BaseModel

from towline.core.query.language.answers import ComputationAnswer, Executed, QueryAnswer, QueryTable, reject
from towline.core.query.language.limits import (
    MAX_SHOWN_BYTES,
    MAX_SHOWN_CELLS,
    MAX_SHOWN_PLAN_BYTES,
    MAX_SHOWN_ROWS,
)

MAX_GROWTH = 6
"""At worst, escaping one byte of compact JSON takes this many."""


def size(value: Any) -> int:
    """Measured with spaces and escapes, so that the limit holds however a front end writes its JSON."""
    return len(json.dumps(value.model_dump() if isinstance(value, BaseModel) else value))


def short_enough(plan: Any) -> Any:
    return plan if size(plan) <= MAX_SHOWN_PLAN_BYTES else None


def truncate(full: Executed, compact_bytes: int) -> Executed:
    small = compact_bytes * MAX_GROWTH <= MAX_SHOWN_BYTES
    return _rows(full, small) if isinstance(full, QueryAnswer) else _value(full, small)


def _rows(full: QueryAnswer, small: bool) -> QueryAnswer:
    columns = full.data.columns
    rows = full.data.rows[: min(MAX_SHOWN_ROWS, MAX_SHOWN_CELLS // len(columns))]
    if small and len(rows) == full.returned_rows:
        return full
    answer = full.model_copy(
        update={"data": QueryTable(columns=columns, rows=[]), "plan": short_enough(full.plan)}
    )
    room = MAX_SHOWN_BYTES - size(answer)
    if room < 0:
        raise reject("too_large", f"The columns' names alone pass {MAX_SHOWN_BYTES:,} bytes. Ask for fewer.")
    for row in rows:
        if (room := room - size(row) - len(", ")) < 0:
            break
        answer.data.rows.append(row)
    answer.returned_rows = len(answer.data.rows)
    answer.truncated = answer.returned_rows < answer.total_rows
    return answer


def _value(full: ComputationAnswer, small: bool) -> ComputationAnswer:
    answer = full if small else full.model_copy(update={"invocation": short_enough(full.invocation)})
    most = MAX_SHOWN_CELLS
    while True:
        value = _first(full.value, most)
        if value != full.value:
            answer = answer.model_copy(update={"value": value, "truncated": True})
        if not most or (_cells(value) <= MAX_SHOWN_CELLS and (small or size(answer) <= MAX_SHOWN_BYTES)):
            return answer
        most = most * 9 // 10


def _first(value: Any, most: int) -> Any:
    """The start of each list. A list of lists or objects is a table, which is cut only between rows."""
    if isinstance(value, dict):
        return {key: _first(item, most) for key, item in list(value.items())[: max(most, MAX_SHOWN_ROWS)]}
    if isinstance(value, list):
        return value[: min(most, MAX_SHOWN_ROWS) if value and isinstance(value[0], list | dict) else most]
    return value if most else None


def _cells(value: Any) -> int:
    items = value.values() if isinstance(value, dict) else value
    return sum(map(_cells, items)) if isinstance(value, dict | list) else 1
