"""Reads a column as dates or timestamps."""

import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from datetime import datetime

from towline.core.query.sources.column import Column, Either, Misfit, Typed
from towline.core.query.sources.engine import literal
from towline.core.query.sources.model import MONTH_FORMATS

MAX_SPELLINGS = 24
"""Each spelling that first appears far down a column costs another scan."""

_TIME = re.compile(
    r"(?P<gap>T|,? +)\d\d?:\d\d(?P<seconds>:\d\d(?P<fraction>\.\d{1,9})?)?(?P<half> ?[AaPp][Mm])?"
    r"(?P<zone> ?(?:Z|UTC|GMT|[-+]\d\d(?::?\d\d)?))?$"
)
_NUMERIC = re.compile(r"(\d{4}|\d\d?)([-/.] ?)(\d\d?)\2(\d{4}|\d\d?)")
_MONTHS = "january february march april may june july august september october november december"
_WEEKDAYS = "monday tuesday wednesday thursday friday saturday sunday"
_WORDS = (
    {
        word: code
        for names, full, short in [(_MONTHS, "%B", "%b"), (_WEEKDAYS, "%A", "%a")]
        for name in names.split()
        for word, code in [(name, full), (name[:3], short)]
    }
    | {"sept": "%b"}
    | {ending: ending for ending in ("st", "nd", "rd", "th")}
)
_DATE_NAME = re.compile(
    r"(?i:(?:.*[\W_])?(?<![\W_]to[\W_])date|date[\W_].*|.*datum|fecha.*|day)|.*[a-z](?<!To)Date"
)
_COMPACT = r"(?:19|20)\d\d(?:0[1-9]|1[0-2])(?:0[1-9]|[12]\d|3[01])"
FIRST_YEAR = 1950
_SERIAL = r"(?:2[6-9]|[3-6]\d)\d{3}(?:\.\d+)?"
"""Days since 1899, as spreadsheets count them, from 1971 to 2091."""
_ZONED = ("%z", "Z", "UTC", "GMT")


def _date_format(text: str, order: str, declared: bool) -> str | None:
    if declared and re.fullmatch(r"\d{8}", text):
        return "%Y%m%d"
    for spelling in MONTH_FORMATS if declared else ():
        with suppress(ValueError):
            datetime.strptime(text, spelling)  # noqa: DTZ007
            return spelling
    if re.fullmatch(r"\d{4}年\d\d?月\d\d?日", text):
        return "%Y年%m月%d日"
    if numeric := _NUMERIC.fullmatch(text):
        first, mark, middle, last = numeric.groups()
        if len(first) == 4:
            return mark.join(["%Y", "%m", "%d"]) if len(last) < 4 else None
        if len(last) == 1 or (mark == "." and len(last) == 2 and len(first + middle) < 4):
            return None  # A version number.
        return mark.join("%Y" if part == "y" and len(last) == 4 else f"%{part}" for part in order)
    tokens = re.findall(r"\d+|[A-Za-z]+|[-/., ]+|.", text)
    numbers = [token for token in tokens if token.isdecimal()]
    if (
        len(numbers) != 2
        or sum(token.lower() in _WORDS and _WORDS[token.lower()] in "%B%b" for token in tokens) != 1
    ):
        return None
    year = {4: "%Y", 2: "%y"}.get(len(numbers[1]))
    fields = ["%Y", "%d"] if len(numbers[0]) == 4 else ["%d", year]
    parts = [
        fields.pop(0) if token.isdecimal() else token if token[0] in "-/., " else _WORDS.get(token.lower())
        for token in tokens
    ]
    return None if None in parts else "".join(filter(None, parts))


def _format(text: str, order: str, declared: bool = False) -> str | None:
    """The `strptime` format that a cell is written in, going by its look."""
    if len(text) > 60:
        return None
    time = _TIME.search(text)
    date = _date_format(text[: time.start()] if time else text, order, declared)
    if not time or not date:
        return date
    fraction = time["fraction"] or ""
    return "".join(
        [
            date + time["gap"] + ("%I:%M" if time["half"] else "%H:%M"),
            ":%S" if time["seconds"] else "",
            ".%n" if len(fraction) > 7 else ".%f" if fraction else "",
            re.sub(r"\w+", "%p", time["half"] or ""),
            re.sub(r"[-+].*", "%z", time["zone"] or ""),
        ]
    )


def looks_like_date(cell: str) -> bool:
    return _format(cell, "dmy") is not None


def _parse_one(cell: str, spelling: str, first_year: int) -> str:
    if "%b" in spelling:
        cell = rf"regexp_replace({cell}, '(?i)\bsept\b', 'Sep')"
    value = f"try_strptime({cell}, {literal(spelling)})::TIMESTAMP"
    if "%y" in spelling:
        year = f"{first_year} + (year({value}) - {first_year} + 100) % 100"
        return f"({value} + to_years(({year} - year({value}))::INTEGER))"
    return value


def _parse(column: Column, cell: str, formats: Iterable[str]) -> str:
    # `%Y` would take 26 for the year 26, so two-digit years go first.
    ordered = sorted(formats, key=lambda spelling: ("%y" not in spelling, spelling))
    tries = [_parse_one(cell, spelling, column.settings.first_year or FIRST_YEAR) for spelling in ordered]
    return f"coalesce({', '.join(tries)})" if tries else "NULL::TIMESTAMP"


def _read(column: Column, order: str) -> tuple[Typed | Misfit, set[str]]:
    declared = bool(column.declared)
    formats = {spelling for cell in column.sample if (spelling := _format(cell, order, declared))}
    cell = column.sql
    while True:
        value = _parse(column, cell, formats)
        unread = f"coalesce({value} < '0100-01-01' AND {cell} NOT LIKE '00__-%', true)"
        misfit = column.first(f"CASE WHEN {unread} THEN {column.present} IS NOT NULL ELSE false END")
        if misfit is None:
            break
        spelling = _format(misfit.value, order, declared)
        if spelling in formats and cell == column.sql:
            cell = column.present
        elif spelling is None or spelling in formats or len(formats) >= MAX_SPELLINGS:
            return misfit, formats
        else:
            formats.add(spelling)
    if column.settings.null_values:
        cell = column.present

    timed = any(":" in spelling for spelling in formats)
    if column.declared == "date" or not (timed or column.declared):
        # A day is the one written, whatever the offset beside it.
        if timed:
            cell = rf"regexp_replace({column.present}, '(T|,? +)\d\d?:\d\d.*', '')"
            formats = {re.sub(r"(T|,? +)%[HI].*", "", spelling) for spelling in formats}
        # A cast is three times faster, but too lenient to have checked the cells with.
        day = (
            f"try_cast({cell} AS DATE)"
            if formats == {"%Y-%m-%d"}
            else f"{_parse(column, cell, formats)}::DATE"
        )
        typed = Typed("date", "DATE", day)
        if formats and formats <= {*MONTH_FORMATS, "%Y%m%d"}:
            daily = "%Y%m%d" in formats and column.first(f"day({day}) > 1")
            typed.grain = "day" if daily else "month"
        return typed, formats
    zoned = {spelling for spelling in formats if spelling.endswith(_ZONED)}
    local, zone = _parse(column, cell, formats - zoned), column.settings.timezone
    if zone:
        value = f"coalesce({_parse(column, cell, zoned)}, timezone({literal(zone)}, {local})::TIMESTAMP)"
        return Typed("timestamp", "TIMESTAMP", value, utc=True), formats
    if zoned and (zoneless := column.first(f"{local} IS NOT NULL") if formats - zoned else None):
        problem = column.remark(zoneless, "names no time zone, while other cells do", "Set `timezone`.")
        return column.unreadable("timestamp", problem), formats
    return Typed(
        "timestamp", "TIMESTAMP", _parse(column, cell, formats), utc=bool(zoned or not formats)
    ), formats


def read_compact_dates(column: Column) -> Typed | None:
    """Dates such as 20260130. Under a name that does not say so, they could be numbers too."""
    if column.declared or not column.sample or not column.sample_fits(_COMPACT) or column.misfit(_COMPACT):
        return None
    reading = read_dates(replace(column, declared="date"))
    if not isinstance(reading, Typed):
        return None
    if not _DATE_NAME.fullmatch(column.name):
        reading.doubts.append(column.type_doubt("may be a date or a number", "date", "integer"))
    return reading


def are_serial_dates(column: Column) -> bool:
    """Whether it is a column of dates that lost their format in a spreadsheet."""
    meant = column.declared in ("date", "timestamp") or (
        not column.declared and column.stage.typed_by_hand and _DATE_NAME.fullmatch(column.name)
    )
    return bool(meant and column.sample and column.sample_fits(_SERIAL) and not column.misfit(_SERIAL))


def read_serial_dates(column: Column) -> Typed:
    value = f"TIMESTAMP '1899-12-30' + to_seconds(round(try_cast({column.present} AS DOUBLE) * 86400))"
    timed = bool(column.first(f"contains({column.sql}, '.')"))
    if column.declared == "date" or not (column.declared or timed):
        typed = Typed("date", "DATE", f"({value})::DATE")
    elif zone := column.settings.timezone:
        typed = Typed("timestamp", "TIMESTAMP", f"timezone({literal(zone)}, {value})::TIMESTAMP", utc=True)
    else:
        typed = Typed("timestamp", "TIMESTAMP", value)
    typed.notes.append(column.note("numbers are read as a spreadsheet's dates, so 46023 is 2026-01-01."))
    if not column.declared:
        what = "may be a spreadsheet's number for a date, or a plain number"
        typed.doubts.append(column.type_doubt(what, typed.type, "decimal" if timed else "integer"))
    return typed


def _year_may_lead(column: Column) -> bool:
    """Whether, in cells such as 26-01-15, the last part changes more often than the first, as days do."""
    parts = [match.groups() for cell in column.sample if (match := re.match(r"(\d\d)-\d\d-(\d\d)\b", cell))]
    return len({last for _, last in parts}) > len({first for first, _ in parts})


def read_dates(column: Column) -> Typed | Either | Misfit:
    chosen = column.settings.date_order
    first, formats = _read(column, chosen or "dmy")
    numeric = [spelling for spelling in formats if re.match(r"%d[-/.] ?%m", spelling)]
    tried: dict[str, Typed | Misfit] = {chosen or "dmy": first}
    if numeric and not chosen:
        # Nobody puts the month first and separates with points.
        if isinstance(first, Misfit) or not all(spelling[2] == "." for spelling in numeric):
            tried["mdy"] = _read(column, "mdy")[0]
        if _year_may_lead(column):
            tried["ymd"] = _read(column, "ymd")[0]
    readings = {order: reading for order, reading in tried.items() if isinstance(reading, Typed)}
    if not readings:
        return max((found for found in tried.values() if isinstance(found, Misfit)), key=lambda m: m.rowid)
    if not column.settings.first_year and any("%y" in spelling for spelling in formats):
        for reading in readings.values():
            _doubt_the_century(column, reading)
    (order, reading), *others = readings.items()
    if not others:
        reading.proves = order if len(tried) > 1 else None
        return reading
    unclear = column.first(" OR ".join(f"{reading.sql} <> {other.sql}" for _, other in others))
    if unclear is None:
        return reading
    words = {"dmy": "Day first", "mdy": "Month first", "ymd": "Year first"}
    choices = {f"date_order={order}": words[order] for order in readings}
    return Either(readings, column.doubt(unclear, "does not show the order of day, month and year", choices))


def _doubt_the_century(column: Column, reading: Typed) -> None:
    """Programs start the two-digit years at 1930, 1950 or 1969, and so disagree from 30 to 68."""
    choices, cell = {f"first_year={FIRST_YEAR}": "Years from 1950 to 2049"}, None
    for first_year, low, high in [] if reading.problem else [(1930, 2030, 2049), (1969, 1950, 1968)]:
        if found := column.first(f"year({reading.sql}) BETWEEN {low} AND {high}"):
            choices[f"first_year={first_year}"] = f"Years from {first_year} to {first_year + 99}"
            cell = cell or found
    if cell:
        reading.doubts.append(column.doubt(cell, "does not show its century", choices))
