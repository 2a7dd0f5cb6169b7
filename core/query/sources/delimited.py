"""CSV, TSV and their kin."""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import duckdb

from towline.core.query.sources.config import Reading
from towline.core.query.sources.engine import Connection
from towline.core.query.sources.files import File
from towline.core.query.sources.header import HEAD_ROWS, Line, find_header
from towline.core.query.sources.model import Remark, SourceError, shown
from towline.core.query.sources.stage import MAX_ROW_BYTES, RawColumn, Stage, check_width, stage_csv
from towline.core.query.sources.text import text_of

SEPARATORS = "\t;|,"
"""In order of preference, where two split a file equally well: commas also turn up inside cells."""

_LINE = re.compile(r"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+")
_DECLARED = re.compile(r'"?sep=(.)"?[\r\n]')

csv.field_size_limit(max(csv.field_size_limit(), MAX_ROW_BYTES))


class _Records:
    """A text's records, each with the line that it starts on."""

    def __init__(self, text: str, separator: str, start: int = 0, line: int = 0) -> None:
        self._text, self._separator = text, separator
        self.offset, self.line = start, line
        self._ended = False

    def _lines(self) -> Iterator[str]:
        for match in _LINE.finditer(self._text, self.offset):
            self.offset, self.line = match.end(), self.line + 1
            yield match[0]
        self._ended = True

    def __iter__(self) -> Iterator[tuple[int, list[str]]]:
        number = self.line + 1
        try:
            for cells in csv.reader(self._lines(), delimiter=self._separator, skipinitialspace=True):
                if self._ended:
                    raise csv.Error
                yield number, cells
                number = self.line + 1
        except csv.Error:
            raise SourceError(
                f"Line {number} opens a quote that is never closed, or has a cell over the limit of "
                f"{MAX_ROW_BYTES:,} characters. A quote inside a quoted cell is written twice."
            ) from None


def _find_separator(text: str) -> str:
    if declared := _DECLARED.match(text):
        return declared[1]

    def fit(separator: str) -> tuple[int, bool]:
        widths = []
        try:
            for _, cells in islice(_Records(text, separator), HEAD_ROWS):
                widths.append(len(cells))
        except SourceError:
            pass  # A wrong separator can make quotes look unbalanced; the right one reports real faults.
        widths = [width for width in widths if width]
        split = Counter(width for width in widths if width > 1)
        if not split or (widths[0] == 1 and split.total() * 2 < len(widths)):
            return 0, separator == ","
        return max(split.values()) + split.total(), widths[0] > 1

    return max(SEPARATORS, key=fit)


def _is_plain_text(start: str, separator: str | None) -> bool:
    """In unmarked UTF-16, half of a Latin letter is NUL, and half of a Cyrillic one is another control."""
    controls = [each for each in start if each < " " and each not in ("\t", "\r", "\n", separator)]
    return "\0" not in controls or len(controls) * 4 <= len(start)


def stage(file: File, settings: Reading, connection: Connection, folder: Path) -> Stage:
    text, notes, doubts = text_of(file, settings)
    if not _is_plain_text(text[:2000], settings.separator):
        raise SourceError("The file is not plain text. Set `encoding` (such as utf-16-le) or `format`.")
    # Fixed-width exports pad with NUL, and DOS ended files with Ctrl-Z.
    text = text.replace("\0", "").removesuffix("\x1a")
    separator = settings.separator or _find_separator(text)

    records = _Records(text, separator)
    head, ends = [], {0: (0, 0)}
    for number, cells in islice(records, HEAD_ROWS + (settings.header_row or 0)):
        if number > 1 or not _DECLARED.match(text):
            head.append(Line(number, [cell.strip() for cell in cells]))
        ends[number] = records.offset, records.line
    header = find_header(head, settings, "line")
    width = len(header.names)
    check_width(width)
    start = ends[header.last_line]

    def body() -> Iterator[tuple[int, list[str]]]:
        """The records that become rows of `raw`: DuckDB passes over empty lines, unless one is a row."""
        return (record for record in _Records(text, separator, *start) if record[1] or width == 1)

    path = folder / "body.csv"
    with path.open("w", encoding="utf-8", newline="") as copy:
        for offset in range(start[0], len(text), 2**20):
            copy.write(text[offset : offset + 2**20])
    if not _stage_regular(connection, path, width, separator, text):
        notes += _square(body(), path, width, ends_cleanly=text.endswith(("\n", "\r")))
        stage_csv(connection, path, width, r"delim = ',', new_line = '\n'")

    return Stage(
        [RawColumn(name) for name in header.names],
        number=lambda rowid: next(islice(body(), rowid, None))[0],
        word="line",
        typed_by_hand=True,
        separator=separator,
        text_chars=len(text),
        notes=notes + header.notes,
        doubts=doubts + header.doubts,
    )


def _stage_regular(connection: Connection, path: Path, width: int, separator: str, text: str) -> bool:
    """Most files are regular, and DuckDB reads those ten times faster than Python."""
    if (
        not separator.isascii()
        or separator in "' \\"
        or ('"' in text and f"{separator} " in text[:2000] and ' "' in text)
    ):
        return False
    try:
        stage_csv(connection, path, width, f"delim = '{separator}', strict_mode = true")
    except duckdb.InvalidInputException:
        return False
    return True


def _square(
    records: Iterator[tuple[int, list[str]]], path: Path, width: int, *, ends_cleanly: bool
) -> list[Remark]:
    """Write the records with `width` cells each."""
    first_short, cut_off = None, None
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, quoting=csv.QUOTE_ALL, lineterminator="\n")
        for number, cells in records:
            if extra := "".join(cells[width:]).strip():
                start = f"Line {number} has {len(cells)} cells, but there are {width} column names"
                fix = "Put quotes around a cell that holds the separator, or set `separator` or `header_row`."
                raise SourceError(
                    Remark(f"{start}: {shown(extra)} is left over. {fix}", f"{start}. {fix}"),
                    code="source_ambiguous",
                )
            cut_off = number if 1 < len(cells) < width else None
            first_short = first_short or cut_off
            writer.writerow(cells[:width] + [""] * (width - len(cells)))
    if cut_off and cut_off == first_short and not ends_cleanly:
        raise SourceError(
            f"The file stops in the middle of line {cut_off}, as if it were still being written. "
            "If that line is whole, end it with a line break.",
            code="source_ambiguous",
        )
    if first_short:
        return [Remark.plain(f"Short lines, first line {first_short}, are read as ending in empty cells.")]
    return []
