"""JSON and JSON Lines."""

import json
import re
from collections.abc import Iterable, Iterator
from decimal import Decimal
from itertools import chain, islice
from pathlib import Path
from typing import Any

from towline.core.query.sources.config import Reading
from towline.core.query.sources.engine import Connection
from towline.core.query.sources.files import File
from towline.core.query.sources.model import Remark, SourceError, shown
from towline.core.query.sources.rows import stage_mappings
from towline.core.query.sources.stage import Stage
from towline.core.query.sources.text import text_of

_CONTENT = re.compile(r"[^\s\x1e\ufeff]")
_DECODER = json.JSONDecoder(parse_float=Decimal, strict=False)


def _documents(text: str) -> Iterator[Any]:
    end = 0
    try:
        while start := _CONTENT.search(text, end):
            document, end = _DECODER.raw_decode(text, start.start())
            yield document
    except json.JSONDecodeError as error:
        raise SourceError(
            f"Line {error.lineno}, column {error.colno} is not valid JSON: {error.msg.removesuffix(' at')}."
        ) from None
    except (ValueError, ArithmeticError):
        raise SourceError("It holds a number with too many digits.") from None


def _flat(record: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    if not prefix and dict not in map(type, record.values()):
        return record
    flat: dict[str, Any] = {}
    for key, value in record.items():
        flat |= _flat(value, f"{prefix}{key}.") if isinstance(value, dict) else {prefix + key: value}
    return flat


def _checked(records: Iterable[Any]) -> Iterator[dict[str, Any]]:
    for number, record in enumerate(records, 1):
        if not isinstance(record, dict):
            raise SourceError(f"Record {number} is not a JSON object.")
        yield _flat(record)


def stage(file: File, settings: Reading, connection: Connection, folder: Path) -> Stage:
    text, notes, doubts = text_of(file, settings)
    documents = _documents(text)
    has_lines = file.name.lower().removesuffix(".gz").endswith((".jsonl", ".ndjson"))
    try:
        first = list(islice(documents, 2))
        one_line = has_lines and isinstance(first[0:1] and first[0], dict)
        whole = len(first) == 1 and not one_line
        records = _records(first[0], settings) if whole else chain(first, documents)
        columns = stage_mappings(connection, folder, _checked(records))
    except RecursionError:
        raise SourceError("It is nested too deeply.") from None
    return Stage(columns, word="record", text_chars=len(text), notes=notes, doubts=doubts)


def _records(document: Any, settings: Reading) -> Iterable[Any]:
    if not isinstance(document, dict):
        return document if isinstance(document, list) else [document]
    flat = _flat(document)
    lists = {key: value for key, value in flat.items() if isinstance(value, list)}
    tables = [key for key, value in lists.items() if value and isinstance(value[0], dict)]
    if settings.table in lists:
        return lists[settings.table]
    if settings.table or len(tables) > 1:
        start = "It has " + ("no such list" if settings.table else "several lists") + " of records"
        keys = ", ".join(map(shown, tables[:20]))
        raise SourceError(
            Remark(f"{start}. Set `table` to one of {keys}.", f"{start}. Set `table`."),
            code="source_ambiguous",
        )
    if tables:
        return lists[tables[0]]
    if len(lists) == len(flat) and len({len(values) for values in lists.values()}) == 1:
        return (dict(zip(lists, row, strict=True)) for row in zip(*lists.values(), strict=True))
    return [document]
