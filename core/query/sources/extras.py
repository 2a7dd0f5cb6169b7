"""The rows of a hand-made table that hold no figures of it: blanks, rules, repeated headers and footnotes."""

import re
from collections.abc import Iterable
from itertools import takewhile

from towline.core.query.sources.column import PADDING
from towline.core.query.sources.config import Reading
from towline.core.query.sources.engine import Connection, literal
from towline.core.query.sources.header import is_figure
from towline.core.query.sources.model import Doubt, Remark, SourceError, shown
from towline.core.query.sources.stage import Stage
from towline.core.query.sources.totals import Row, among, is_total, rows_of

MAX_FOOTNOTES = 20

_STAMP = re.compile(r"(?:report )?(?:generated|exported|printed|prepared)(?: on| at| by|:)", re.IGNORECASE)
_PAGE = re.compile(r"\bpage \d+", re.IGNORECASE)


def drop_extras(connection: Connection, stage: Stage, settings: Reading) -> None:
    """Delete what is plainly not data. The other rows keep their `rowid`, and so their line numbers."""
    footer_rows = settings.footer_rows
    cells = [f"c{index}" for index in range(len(stage.columns))]
    named = [(cell, column.name) for cell, column in zip(cells, stage.columns, strict=True) if column.name]
    # Nearly every row is let off by one cell, and then the other columns need not be read.
    let_off = "unicode(c0) BETWEEN 48 AND 122 AND unicode(c0) NOT IN (61, 95)"  # Not `=` or `_`.
    like_header = f"contains({named[0][0]}, {literal(named[0][1])})" if len(named) > 1 else "false"
    [(total, any_blank, any_header)] = connection.execute(
        f"SELECT count(*), bool_or(({let_off}) IS NOT TRUE), bool_or({like_header}) FROM raw"
    ).fetchall()
    if any_blank:
        rule = "|[-=_]{5,}" if len(cells) > 1 else ""
        pattern = literal(f"(?:[{PADDING}]{rule})*")
        blank = f"regexp_full_match(concat_ws(' ', {', '.join(cells)}), {pattern})"
        connection.execute(f"DELETE FROM raw WHERE CASE WHEN {let_off} THEN false ELSE {blank} END")

    count = max(MAX_FOOTNOTES, footer_rows or 0) + 3
    # Unless rows were deleted, the last ones are found without a scan.
    last = rows_of(connection, f"rowid >= {0 if any_blank else total - count}", count)
    footer = _footnotes(stage, last, settings) if footer_rows is None else footer_rows
    if last[:footer]:
        _delete(connection, (row.rowid for row in last[:footer]))
        first = stage.place(last[:footer][-1].rowid)
        stage.notes.append(Remark.plain(f"Skipped the footer from {first} (`footer_rows`)."))
    if any_header:
        _drop_headers(connection, stage, named, strict=footer_rows is None)


def _delete(connection: Connection, rowids: Iterable[int]) -> None:
    connection.execute(f"DELETE FROM raw WHERE {among(rowids)}")


def _footnotes(stage: Stage, last: list[Row], settings: Reading) -> int:
    """How many of the last rows are remarks. Those that could also be short rows of data leave a doubt."""
    if last and len(last[0].cells) == 1:
        return int(last[0].cells == ["```"])
    short = list(takewhile(lambda row: not any(row.cells[1:]) or _is_stamp(row), last[:MAX_FOOTNOTES]))
    if not short or len(short) == len(last) or not any(last[len(short)].cells[1:]):
        return 0
    data = last[len(short)]
    for count in range(len(short), 0, -1):
        row, above = last[count - 1], last[count]
        if not is_figure(row.cells[0]) and (
            _is_stamp(row)
            or row.cells[0] == "```"
            or (is_figure(data.cells[0]) and " " in row.cells[0])
            or any(map(is_total, above.cells))
            or stage.number(row.rowid) > stage.number(above.rowid) + 1 + "".join(above.cells).count("\n")
        ):
            return count
    prose = list(takewhile(lambda row: not re.fullmatch(r"[\w-]+", row.cells[0]), short))
    if prose and not settings.footnotes:
        start = f"A footnote, or data with empty cells, may be in {stage.place(prose[-1].rowid)}"
        remark = Remark(f"{start} ({shown(prose[-1].cells[0])}).", f"{start}.")
        stage.doubts.append(Doubt(remark, {"footnotes=keep": "Count as data", "footnotes=skip": "Leave out"}))
    return len(prose) if settings.footnotes == "skip" else 0


def _is_stamp(row: Row) -> bool:
    return len(row.filled) == 2 and bool(_STAMP.match(row.filled[0]))


def _drop_headers(
    connection: Connection, stage: Stage, named: list[tuple[str, str]], *, strict: bool
) -> None:
    """A header that is repeated starts another page, or with a title of its own another table."""
    same = " AND ".join(
        f"contains({cell}, {literal(name)}) AND trim({cell}, {literal(PADDING)}) = {literal(name)}"
        for cell, name in named[:20]
    )
    found = connection.execute(f"""
        SELECT position, above FROM (
            SELECT rowid AS position, lag(rowid) OVER (ORDER BY rowid) AS above, {same} AS repeats FROM raw)
        WHERE repeats
    """).fetchall()
    if not found:
        return
    above = rows_of(connection, among(rowid for _, rowid in found if rowid is not None), len(found))
    titles = [row for row in above if len(row.filled) == 1 and not is_figure(row.filled[0])]
    pages = [row for row in titles if _PAGE.search(row.filled[0])]
    if strict and titles and not pages:
        raise SourceError(
            f"Another table with the same columns starts at {stage.place(titles[-1].rowid)}. Choose one with "
            "`header_row` and `footer_rows`, or set `footer_rows` to 0 to read them as one.",
            code="source_ambiguous",
        )
    _delete(connection, [*(rowid for rowid, _ in found), *(row.rowid for row in pages)])
    stage.notes.append(Remark.plain("Skipped rows that repeat the column names."))
