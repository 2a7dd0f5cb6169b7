"""The rows of a hand-made table that hold no figures of it: blanks, rules, repeated headers and footnotes."""

import re
from collections.abc import Iterable
from itertools import takewhile

from towline.core.query.sources.column import PADDING
from towline.core.query.sources.engine import Connection, literal
from towline.core.query.sources.header import is_figure
from towline.core.query.sources.model import Remark, SourceError
from towline.core.query.sources.stage import Stage
from towline.core.query.sources.totals import Row, among, is_total, rows_of

MAX_FOOTNOTES = 20

_FOOTNOTE = re.compile(
    r"```|[#*©†¹²³]|[(\[]\w[)\]] |\(?\d+ (?:rows?|records?)\b|(?:sources?|notes?|quelle)\s*:|"
    r"(?:generated|exported|printed|created|downloaded|copyright|confidential|end of|prepared by)\b|"
    r"page \d+\b|(?:\S+ ){3,}(?-i:[a-z]{3,})\.$",
    re.IGNORECASE,
)
_STAMP = re.compile(r"(?:report )?(?:generated|exported|printed|prepared)(?: on| at| by|:)", re.IGNORECASE)
_STATISTIC = re.compile(
    r"(?:count|m(?:in|ax)(?:imum)?|median|mean|average|st(?:d|andard) ?dev\w*)\.?:?", re.IGNORECASE
)
_PAGE = re.compile(r"\bpage \d+", re.IGNORECASE)


def drop_extras(connection: Connection, stage: Stage, footer_rows: int | None) -> list[Row]:
    """Delete what is plainly not data, and give the last rows that are left, last first.

    The other rows keep their `rowid`, and so their line numbers.
    """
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
    footer = _footnotes(last) if footer_rows is None else footer_rows
    if last[:footer]:
        _delete(connection, (row.rowid for row in last[:footer]))
        first = stage.place(last[:footer][-1].rowid)
        stage.notes.append(Remark.plain(f"Skipped the footer from {first} (`footer_rows`)."))
    if any_header and _drop_headers(connection, stage, named, strict=footer_rows is None):
        return rows_of(connection, "true", 3)
    return last[footer:]


def _delete(connection: Connection, rowids: Iterable[int]) -> None:
    connection.execute(f"DELETE FROM raw WHERE {among(rowids)}")


def _footnotes(last: list[Row]) -> int:
    """How many of the last rows are remarks."""
    if last and len(last[0].cells) == 1:
        return int(last[0].cells == ["```"])
    statistics = len(list(takewhile(lambda row: row.filled and _STATISTIC.fullmatch(row.filled[0]), last)))
    if statistics and any(is_total(cell) for row in last[statistics : statistics + 1] for cell in row.cells):
        return statistics
    lone = 0
    while lone < min(len(last), MAX_FOOTNOTES):
        filled = last[lone].filled
        if any(last[lone].cells[1:]) and not (len(filled) == 2 and _STAMP.match(filled[0])):
            break
        lone += 1
    if lone == len(last) and not any(_FOOTNOTE.match(row.cells[0]) for row in last):
        return 0
    remarks = [row.filled[0] for row in last[:lone]]
    if above := last[lone : lone + 1]:
        prose = all(" " in remark and not is_figure(remark) for remark in remarks)
        if prose and (is_total(above[0].filled[0]) or is_figure(above[0].cells[0])):
            return lone
    return next(
        (
            index
            for index, remark in enumerate(remarks)
            if not (_FOOTNOTE.match(remark) or _STAMP.match(remark))
        ),
        lone,
    )


def _drop_headers(
    connection: Connection, stage: Stage, named: list[tuple[str, str]], *, strict: bool
) -> bool:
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
        return False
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
    return True
