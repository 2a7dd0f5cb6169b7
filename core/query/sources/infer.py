"""Gives each column the type that all of its cells fit."""

import re
from collections.abc import Callable, Iterable
from dataclasses import replace

from towline.core.query.sources import labels
from towline.core.query.sources.column import MISSING_TEXT, NOT_FOUND, Column, Either, Misfit, Typed
from towline.core.query.sources.dates import (
    are_serial_dates,
    looks_like_date,
    read_compact_dates,
    read_dates,
    read_serial_dates,
)
from towline.core.query.sources.engine import literal
from towline.core.query.sources.model import NUMBERS, FieldType
from towline.core.query.sources.numbers import MACHINE_DIGITS, looks_numeric, read_numbers

_CODE = re.compile(r"[A-Z]{2,5}")
_NA_IS_A_NAME = re.compile(r"region|countr|continent|market|geo|territor|zone|area|iso|name", re.IGNORECASE)
_FAILED_FORMULA = re.compile(r"#[A-Z][A-Z/0 ]+[!?]|#{4,}")
_DASH = r"\s*(?:--?|–|—)\s*"
_AMOUNT = r"\D*(?:\d+|.*\d[.,]\d\d)\D*|.*[^-\d.,].*|.*(?:\..*,|,.*\.).*"
"""Whole, with cents, with a unit or with both marks: not a list such as `1,2`, nor a version."""
_FIX = "Correct the cell, list it in `null_values`, or set the column's type with `types`."
_NOUNS: dict[FieldType, str] = {
    "integer": "a whole number",
    "decimal": "a number",
    "float": "a number",
    "date": "a date",
    "timestamp": "a date and time",
    "boolean": "true or false",
}


def infer(columns: list[Column]) -> list[Typed]:
    readings = [_read(column) for column in columns]
    evidence = [
        (reading.proves, column.sample_fits(_AMOUNT) or reading.type not in NUMBERS)
        for column, reading in zip(columns, readings, strict=True)
        if isinstance(reading, Typed) and reading.proves
    ]
    return [
        _label_or_value(
            column, _settle(column, reading, evidence) if isinstance(reading, Either) else reading
        )
        for column, reading in zip(columns, readings, strict=True)
    ]


def _settle(column: Column, either: Either, evidence: list[tuple[str, bool]]) -> Typed:
    """One file spells numbers and dates one way, so a column that fits only one speaks for the others.

    `evidence` has each such spelling, and whether its column can be nothing but amounts or dates.
    """
    separator = column.stage.separator
    choices = [choice for choice in either.readings if any(choice == shown for shown, _ in evidence)]
    if either.usual and (not choices or (separator != "," and either.usual in choices)):
        return either.readings[either.usual]
    if len(choices) == 1:
        pair = separator, choices[0]
        # Between commas, a quoted `10,12` is as likely a list as a decimal.
        if pair in ((",", "."), (";", ",")) or (pair != (",", ",") and (choices[0], True) in evidence):
            return either.readings[choices[0]]
    first = next(iter(either.readings.values()))
    return replace(first, doubts=[either.doubt, *first.doubts])


def _label_or_value(column: Column, reading: Typed) -> Typed:
    """Text keeps its spelling. It becomes numbers or months only for a query that needs them."""
    if reading.problem or (column.declared and reading.type != "text"):
        return reading
    if reading.type in NUMBERS:
        if not labels.may_be_labels(column, reading):
            return reading
        return labels.numbers_as_text(column, _text(column), reading.type)
    return labels.checked_for_order(column, reading) if reading.type == "text" else reading


def _read_booleans(column: Column) -> Typed | Misfit:
    # Undeclared, only these two words count: a column of `NO` is Norway.
    true, false = ("true|t|yes|y|1", "false|f|no|n|0") if column.declared else ("true", "false")
    value = f"regexp_full_match({column.present}, '(?i){true}')"
    return column.misfit(f"(?i:{true}|{false})") or Typed("boolean", "BOOLEAN", value)


def _read(column: Column) -> Typed | Either:
    if column.declared == "text":
        return _text(column)
    if not column.sample:
        more = f"SELECT {column.sql} FROM {column.body} WHERE {column.present} IS NOT NULL LIMIT 100"
        cells = [cell for (cell,) in column.connection.execute(more).fetchall()]
        if not cells and not column.declared:
            return _text(column)
        column = replace(column, first_cells=cells)

    if are_serial_dates(column):
        return read_serial_dates(column)
    if compact := read_compact_dates(column):
        return compact
    kind = column.declared or _likely(column.sample)
    if kind == "text":
        return _text(column)
    zeroed = replace(column, sql=f"if({column.matches(_DASH)}, '0', {column.sql})")
    reading = (
        _read_booleans(column)
        if kind == "boolean"
        else read_dates(column)
        if kind in ("date", "timestamp")
        else read_numbers(zeroed if column.settings.dash == "zero" else column)
    )
    if reading is None:
        return _text(column)
    if kind in NUMBERS and not isinstance(reading, Misfit):
        _doubt_dashes(column, list(reading.readings.values()) if isinstance(reading, Either) else [reading])
    if isinstance(reading, Typed) and column.stage.typed_by_hand and not reading.complete:
        _note_failed_lookups(column, reading)
    if isinstance(reading, Typed) and _is_whole(column, reading):
        return replace(reading, type="integer", sql_type="BIGINT", sql=f"({reading.sql})::BIGINT", scale=0)
    if not isinstance(reading, Misfit):
        return reading
    if column.declared:
        return column.unreadable(kind, column.remark(reading, f"is not {_NOUNS[kind]}", _FIX))
    if re.fullmatch(r"0\d+", reading.value):
        hint = column.remark(
            reading, "starts with a zero, so the column is text", "To change that, set `types`."
        )
    elif _FAILED_FORMULA.fullmatch(reading.value):
        fix = "Correct it in the spreadsheet and save again, or list it in `null_values` to leave it out."
        hint = column.remark(reading, "is a formula with no value, so the column is text", fix)
    else:
        near_top = column.stage.typed_by_hand and reading.rowid < 5
        fix = _FIX + " If the column names are further down, set `header_row`." * near_top
        hint = column.remark(reading, f"is not {_NOUNS[kind]}, so the column is text", fix)
    return replace(_text(column), hint=hint)


def _doubt_dashes(column: Column, readings: list[Typed]) -> None:
    """Accountants write zero as a dash, and others write a missing value so."""
    if readings[0].complete or column.settings.dash or column.settings.null_values is not None:
        return
    if dash := column.first(column.matches(_DASH)):
        choices = {"dash=missing": "No value", "dash=zero": "Zero"}
        for reading in readings:
            reading.doubts.append(column.doubt(dash, "may mean zero, or no value", choices))


def _is_whole(column: Column, reading: Typed) -> bool:
    """pandas writes 7 as 7.0 in a column that has a gap."""
    return (
        reading.sql_type == f"DECIMAL({MACHINE_DIGITS},1)"
        and not column.declared
        and column.stage.separator is not None
        and all(cell.endswith(".0") for cell in column.sample)
        and not column.first(f"({reading.sql}) % 1 <> 0")
    )


def _note_failed_lookups(column: Column, reading: Typed) -> None:
    """A spreadsheet would not sum such a column at all."""
    if column.settings.null_values is None and (
        failed := column.first(f"list_contains({_list(NOT_FOUND)}, {column.sql})")
    ):
        reading.notes.append(column.remark(failed, "is read as missing", "Sums and averages leave it out."))


def _likely(sample: list[str]) -> FieldType:
    """The type that at least half of the first cells look like."""
    looks: list[tuple[FieldType, Callable[[str], object]]] = [
        ("boolean", lambda cell: cell.lower() in ("true", "false")),
        ("date", looks_like_date),
        ("decimal", lambda cell: looks_numeric(cell) or _FAILED_FORMULA.fullmatch(cell)),
    ]
    for kind, look in looks:
        if sum(bool(look(cell)) for cell in sample) * 2 >= len(sample):
            return kind
    return "text"


def _text(column: Column) -> Typed:
    chosen, by_hand = column.settings.null_values, column.stage.typed_by_hand
    missing = list(chosen or ())
    if by_hand:
        missing += ["", *(() if chosen is not None else (*MISSING_TEXT, "NA"))]
    tidy = f"nfc_normalize({column.trimmed if by_hand else column.sql})"
    if by_hand and any(cell.startswith('="') for cell in column.sample):
        # Exports write a code as a formula, so that a spreadsheet keeps its zeros.
        tidy = f"""regexp_replace({tidy}, '^="([^"]*)"$', '\\1')"""
    # Most columns need no tidying, and finding that out costs less than doing it.
    [(untidy, found)] = column.connection.execute(f"""
        SELECT bool_or(tidy <> cell), list(DISTINCT tidy) FILTER (list_contains({_list(missing)}, tidy))
        FROM (SELECT {column.sql} AS cell, {tidy} AS tidy
            FROM (SELECT DISTINCT {column.sql} FROM {column.body}))
    """).fetchall()
    found, notes, doubts = set(found or ()), [], []
    if "NA" in found and chosen is None and column.settings.na != "missing":
        cell = column.first(f"{column.trimmed} = 'NA'") or column.first_filled
        as_value, as_missing = {"na=value": "A value"}, {"na=missing": "No value"}
        if column.settings.na == "value":
            found.remove("NA")
        elif _NA_IS_A_NAME.search(column.name) or any(map(_CODE.fullmatch, column.sample)):
            found.remove("NA")
            if _others_with_na(column):
                doubts.append(column.doubt(cell, "may be a code, or mean no value", as_value | as_missing))
            else:
                notes.append(column.note("`NA` is kept as a value. If it means missing, set `na`."))
        elif any(_holds_figures(column, other) for other in _others_with_na(column)):
            notes.append(column.note("`NA` is read as missing, as it is among this file's numbers."))
        else:
            doubts.append(column.doubt(cell, "may be a code, or mean no value", as_missing | as_value))
    value = tidy if untidy else column.sql
    if found:
        value = f"CASE WHEN NOT list_contains({_list(found)}, {value}) THEN {value} END"
    return Typed("text", "VARCHAR", value, notes=notes, doubts=doubts)


def _others_with_na(column: Column) -> list[str]:
    """If there are any, it may be the file's word for a missing value, even among codes."""
    cells = [f"c{index}" for index in range(len(column.stage.columns))]
    tests = ", ".join(f"bool_or({cell} = 'NA')" for cell in cells)
    [found] = column.connection.execute(f"SELECT {tests} FROM raw").fetchall()
    return [cell for cell, has_na in zip(cells, found, strict=True) if has_na and cell != column.sql]


def _holds_figures(column: Column, other: str) -> bool:
    first = column.connection.execute(f"SELECT {other} FROM raw WHERE {other} <> 'NA' LIMIT 100").fetchall()
    return bool(first) and all(looks_numeric(cell) or looks_like_date(cell) for (cell,) in first)


def _list(words: Iterable[str]) -> str:
    return f"[{', '.join(map(literal, words))}]"
