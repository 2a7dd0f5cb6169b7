"""The rows of a hand-made table that are not data: blanks, repeated headers, footnotes and totals."""

import re
from collections.abc import Iterable

from towline.core.query.sources.column import PADDING, Typed
from towline.core.query.sources.engine import Connection, literal
from towline.core.query.sources.model import Remark, SourceError, shown
from towline.core.query.sources.stage import Stage

MAX_FOOTNOTES = 20
MAX_TOTALS = 10_000
"""More rows than this with such a label are a category, not totals."""

_TOTAL_WORDS = (
    "(?:grand |sub-? ?)?totals?|sum|summe|gesamt(?:summe)?|zwischensumme|totaal|totale|totalt|summa|suma|"
    "razem|total g[ée]n[ée]ral|total general|итого|合計|合计|总计"
)
_TOTAL = rf"(?i)\s*(?:(?:{_TOTAL_WORDS})(?: \(.*\))?|.+ (?:sub)?total|(?:sub)?total (?:for|of|all) .+):?\s*"
_FOOTNOTE = re.compile(
    r"```|[#*©†]|\(?\d+ (?:rows?|records?)\b|(?:sources?|notes?)\s*:|"
    r"(?:generated|exported|printed|created|downloaded|copyright|confidential|end of)\b",
    re.IGNORECASE,
)


def _cells(stage: Stage) -> list[str]:
    return [f"c{index}" for index in range(len(stage.columns))]


def _among(rowids: Iterable[int]) -> str:
    return f"rowid IN ({', '.join(map(str, rowids))})"


def _last_rows(connection: Connection, count: int) -> list[tuple[int, list[str]]]:
    """Last first."""
    [(total,)] = connection.execute("SELECT count(*) FROM raw").fetchall()
    # Deleted rows leave gaps in `rowid`, so this finds at least `count`.
    rows = connection.execute(
        f"SELECT rowid, * FROM raw WHERE rowid >= {total - count} ORDER BY rowid DESC LIMIT {count}"
    ).fetchall()
    return [(row[0], [(cell or "").strip(PADDING) for cell in row[1:]]) for row in rows]


def drop_extras(connection: Connection, stage: Stage, footer_rows: int | None) -> None:
    """Delete what is plainly not data. The other rows keep their `rowid`, and so their line numbers."""
    cells = _cells(stage)
    blank = f"regexp_full_match(concat({', '.join(cells)}), {literal(f'[{PADDING}]*')})"
    # Nearly every row is let off by its first cell.
    connection.execute(f"DELETE FROM raw WHERE CASE WHEN c0 >= '!' AND c0 < '~' THEN false ELSE {blank} END")
    named = [(cell, column.name) for cell, column in zip(cells, stage.columns, strict=True) if column.name]
    if len(named) > 1:
        same = " AND ".join(
            f"contains({cell}, {literal(name)}) AND trim({cell}, {literal(PADDING)}) = {literal(name)}"
            for cell, name in named[:20]
        )
        if connection.execute(f"DELETE FROM raw WHERE {same}").fetchall()[0][0]:
            stage.notes.append(Remark.plain("Skipped rows that repeat the column names."))

    footer = []
    for rowid, row in _last_rows(connection, MAX_FOOTNOTES if footer_rows is None else footer_rows or 1):
        lone = not any(row[1:]) and (_FOOTNOTE.match(row[0]) if len(row) > 1 else row[0] == "```")
        if footer_rows == 0 or (footer_rows is None and not lone):
            break
        footer.append(rowid)
    if footer:
        connection.execute(f"DELETE FROM raw WHERE {_among(footer)}")
        stage.notes.append(
            Remark.plain(f"Skipped the footer from {stage.place(footer[-1])} (`footer_rows`).")
        )


def labelled_totals(connection: Connection, stage: Stage) -> list[int]:
    """The rows that call themselves totals."""
    labelled = " OR ".join(f"regexp_full_match({cell}, {literal(_TOTAL)})" for cell in _cells(stage)[:2])
    found = connection.execute(f"SELECT rowid FROM raw WHERE {labelled} LIMIT {MAX_TOTALS + 1}").fetchall()
    rowids = {rowid for (rowid,) in found}
    for rowid, row in _last_rows(connection, 1):
        if any(re.fullmatch(_TOTAL, cell) for cell in row):
            rowids.add(rowid)
    return sorted(rowids) if len(rowids) <= MAX_TOTALS else []


def _adding_up(connection: Connection, readings: list[Typed], rowids: list[int]) -> set[int]:
    """Those of the rows in which most amounts are the sum of all other rows, or of those just above."""
    amounts = [r.sql for r in readings if r.type in ("integer", "decimal", "float") and not r.problem][:50]
    if not amounts:
        return set()
    listed = ", ".join(f"try(({sql})::DOUBLE) AS a{index}" for index, sql in enumerate(amounts))
    sums = ", ".join(
        f"[sum(a{index}) FILTER (total), sum(a{index}) FILTER (NOT total)]" for index in range(len(amounts))
    )
    sections = connection.execute(f"""
        SELECT max(position) FILTER (total), {sums} FROM (
            SELECT *, count(*) FILTER (total)
                OVER (ORDER BY position DESC ROWS UNBOUNDED PRECEDING) AS section
            FROM (SELECT rowid AS position, {_among(rowids)} AS total, {listed} FROM raw))
        GROUP BY section
    """).fetchall()
    overall = [sum(pair[1] or 0 for pair in column) for column in list(zip(*sections, strict=True))[1:]]
    adding_up = set()
    for rowid, *pairs in sections:
        fits = [
            any(part is not None and abs(stated - part) <= 1e-11 * abs(stated) for part in (above, whole))
            for (stated, above), whole in zip(pairs, overall, strict=True)
            if stated
        ]
        if any(fits) and sum(fits) * 2 >= len(fits):
            adding_up.add(rowid)
    return adding_up


def _unclear(stage: Stage, rowid: int, why: str, label: str = "") -> SourceError:
    start = f"The last row, {stage.place(rowid)},"
    fix = "Set `footer_rows` to 1 to leave it out, or to 0 to count it."
    labelled = f" is labelled {shown(label)} and" if label else ""
    return SourceError(
        Remark(f"{start}{labelled} {why}. {fix}", f"{start} {why}. {fix}"), code="source_ambiguous"
    )


def are_totals(connection: Connection, stage: Stage, readings: list[Typed], rowids: list[int]) -> bool:
    """Whether the labelled rows are to be left out. `readings` were made without them."""
    adding_up = _adding_up(connection, readings, rowids)
    first = stage.place(rowids[0])
    if len(adding_up) == len(rowids):
        which = f"the total in {first}" if len(rowids) == 1 else f"{len(rowids)} totals, the first in {first}"
        stage.notes.append(Remark.plain(f"Skipped {which}. To count every row, set `footer_rows` to 0."))
        return True
    [(last, row)] = _last_rows(connection, 1)
    if last == rowids[-1]:
        label = next(cell for cell in row if re.fullmatch(_TOTAL, cell) or cell == row[-1])
        words = [cell for cell, r in zip(row, readings, strict=True) if cell and r.type in ("text", "date")]
        amounts = any(reading.type in ("integer", "decimal", "float") for reading in readings)
        bare_label = re.fullmatch(f"(?i)(?:{_TOTAL_WORDS}):?", label) and set(words) <= {label}
        if last in adding_up or (amounts and bare_label):
            raise _unclear(stage, last, "looks like a total, but not every such row adds up", label)
    note = (
        f"Rows labelled like totals, the first in {first}, are not sums of other rows, so they are counted."
    )
    stage.notes.append(Remark.plain(note))
    return False


def check_unlabelled_total(connection: Connection, stage: Stage, readings: list[Typed]) -> None:
    """A last row with no label at all, whose amounts are the sums of the rest, cannot be counted silently."""
    rows = _last_rows(connection, 3)
    labels = [
        index for index, reading in enumerate(readings) if reading.type in ("text", "date", "timestamp")
    ]
    if len(rows) < 3 or any(rows[0][1][index] for index in labels):
        return
    if any(rows[1][1][index] for index in labels) and _adding_up(connection, readings, [rows[0][0]]):
        raise _unclear(stage, rows[0][0], "has no label and holds the sum of the rows above")
