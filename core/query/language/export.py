"""An answer as a table, for people."""

import csv
import io
import json
import re
from collections.abc import Iterable
from typing import Any

from towline.core.query.language.answers import Executed, QueryAnswer, QueryTable

_FORMULA = re.compile(r"\s*[=+\-@＝＋－＠]|[\t\r\n]")
_NUMBER = re.compile(r"-[0-9]+(?:\.[0-9]+)?")


def as_table(answer: Executed) -> QueryTable:
    if isinstance(answer, QueryAnswer):
        return answer.data
    value = answer.value
    if isinstance(value, dict):
        return QueryTable(columns=["name", "value"], rows=[[key, _flat(item)] for key, item in value.items()])
    return QueryTable(
        columns=["value"], rows=[[_flat(item)] for item in (value if isinstance(value, list) else [value])]
    )


def _flat(value: Any) -> Any:
    return json.dumps(value, ensure_ascii=False) if isinstance(value, list | dict) else value


def inert(cell: Any) -> Any:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    if isinstance(cell, str) and _FORMULA.match(cell) and not _NUMBER.fullmatch(cell):
        return f"'{cell}"
    return str(cell).lower() if isinstance(cell, bool) else cell


def to_csv(answer: Executed) -> bytes:
    """With a byte order mark, without which Excel misreads UTF-8."""
    table = as_table(answer)
    return csv_lines([table.columns, *table.rows]).encode("utf-8-sig")


def csv_lines(rows: Iterable[Iterable[Any]]) -> str:
    text = io.StringIO()
    csv.writer(text).writerows([inert(cell) for cell in row] for row in rows)
    return text.getvalue()
