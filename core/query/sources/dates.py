"""Reads a column as dates or timestamps."""

import re
from collections.abc import Iterable

from towline.core.query.sources.column import Column, Either, Misfit, Typed
from towline.core.query.sources.engine import literal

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
_DATE_NAME = re.compile(r"(?i:(?:.*[\W_])?date|date[\W_].*|.*datum|fecha.*|day)|.*[a-z]Date")
_SERIAL = r"(?:2[6-9]|[3-6]\d)\d{3}(?:\.\d+)?"
"""Days since 1899, as spreadsheets count them, from 1971 to 2091."""
_ZONED = ("%z", "Z", "UTC", "GMT")


def _date_format(text: str, order: str, declared: bool) -> str | None:
    if declared and re.fullmatch(r"\d{8}|\d{4}-\d\d", text):
        return "%Y-%m" if "-" in text else "%Y%m%d"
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


def _parse_one(cell: str, spelling: str) -> str:
    if "%b" in spelling:
        cell = rf"regexp_replace({cell}, '(?i)\bsept\b', 'Sep')"
    value = f"try_strptime({cell}, {literal(spelling)})::TIMESTAMP"
    if "%y" in spelling:
        # Two-digit years run from 1950 to 2049, as in spreadsheets. DuckDB's start in 1969.
        return f"({value} - to_years(if(year({value}) >= 2050, 100, 0)))"
    return value


def _parse(cell: str, formats: Iterable[str]) -> str:
    # `%Y` would take 26 for the year 26, so two-digit years go first.
    ordered = sorted(formats, key=lambda spelling: ("%y" not in spelling, spelling))
    tries = [_parse_one(cell, spelling) for spelling in ordered]
    return f"coalesce({', '.join(tries)})" if tries else "NULL::TIMESTAMP"


def _read(column: Column, order: str) -> tuple[Typed | Misfit, set[str]]:
    declared = bool(column.declared)
    formats = {spelling for cell in column.sample if (spelling := _format(cell, order, declared))}
    cell = column.sql
    while True:
        value = _parse(cell, formats)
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
        day = f"try_cast({cell} AS DATE)" if formats == {"%Y-%m-%d"} else f"{_parse(cell, formats)}::DATE"
        return Typed("date", "DATE", day), formats
    zoned = {spelling for spelling in formats if spelling.endswith(_ZONED)}
    local, zone = _parse(cell, formats - zoned), column.settings.timezone
    if zone:
        value = f"coalesce({_parse(cell, zoned)}, timezone({literal(zone)}, {local})::TIMESTAMP)"
        return Typed("timestamp", "TIMESTAMP", value, utc=True), formats
    if zoned and (zoneless := column.first(f"{local} IS NOT NULL") if formats - zoned else None):
        problem = column.remark(zoneless, "names no time zone, while other cells do", "Set `timezone`.")
        return column.unreadable("timestamp", problem), formats
    return Typed("timestamp", "TIMESTAMP", _parse(cell, formats), utc=bool(zoned or not formats)), formats


def are_serial_dates(column: Column) -> bool:
    """Whether it is a column of dates that lost their format in a spreadsheet."""
    meant = column.declared in ("date", "timestamp") or (
        not column.declared and column.stage.typed_by_hand and _DATE_NAME.fullmatch(column.name)
    )
    return bool(meant and column.sample and column.sample_fits(_SERIAL) and not column.misfit(_SERIAL))


def read_serial_dates(column: Column) -> Typed:
    value = f"TIMESTAMP '1899-12-30' + to_seconds(round(try_cast({column.present} AS DOUBLE) * 86400))"
    notes = [column.note("numbers are read as a spreadsheet's dates, so 46023 is 2026-01-01 (`types`).")]
    if column.declared == "date" or not (column.declared or column.first(f"contains({column.sql}, '.')")):
        return Typed("date", "DATE", f"({value})::DATE", notes=notes)
    if zone := column.settings.timezone:
        value = f"timezone({literal(zone)}, {value})::TIMESTAMP"
    return Typed("timestamp", "TIMESTAMP", value, utc=bool(zone), notes=notes)


def _year_may_lead(column: Column) -> Misfit | None:
    """A cell such as 26-01-15, if the last part changes more often than the first, as days do."""
    parts = [match.groups() for cell in column.sample if (match := re.match(r"(\d\d)-\d\d-(\d\d)\b", cell))]
    if len({last for _, last in parts}) <= len({first for first, _ in parts}):
        return None
    fits = isinstance(_read(column, "ymd")[0], Typed)
    return column.first(f"{column.present} IS NOT NULL") if fits else None


def read_dates(column: Column) -> Typed | Either | Misfit:
    chosen = column.settings.date_order
    day_first, formats = _read(column, chosen or "dmy")
    numeric = [spelling for spelling in formats if re.match(r"%d[-/.] ?%m", spelling)]
    if chosen or not numeric:
        return day_first
    if cell := _year_may_lead(column):
        fix = 'Set `date_order` to "ymd", "dmy" or "mdy".'
        return column.unreadable("date", column.remark(cell, "is ambiguous: the year could come first", fix))
    # Nobody puts the month first and separates with points.
    if isinstance(day_first, Typed) and all(spelling[2] == "." for spelling in numeric):
        return day_first
    month_first, _ = _read(column, "mdy")
    if isinstance(day_first, Misfit):
        if isinstance(month_first, Misfit):
            return max(day_first, month_first, key=lambda misfit: misfit.rowid)
        month_first.proves = "mdy"
        return month_first
    if isinstance(month_first, Misfit):
        day_first.proves = "dmy"
        return day_first
    unclear = column.first(f"{day_first.sql} <> {month_first.sql}")
    if unclear is None:
        return day_first
    problem = column.remark(
        unclear,
        "is ambiguous: the day or the month could come first",
        'Set `date_order` to "dmy" or "mdy".',
    )
    return Either({"dmy": day_first, "mdy": month_first}, problem)
