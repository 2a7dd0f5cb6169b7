"""A sheet of a workbook: xlsx, xlsm, xlsb, xls or ods."""

import re
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Iterator
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from python_calamine import (
    CalamineError,
    CalamineSheet,
    CalamineWorkbook,
    CellError,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from towline.core.query.sources.column import UNCALCULATED
from towline.core.query.sources.config import Reading
from towline.core.query.sources.engine import Connection
from towline.core.query.sources.files import File
from towline.core.query.sources.header import HEAD_ROWS, Line, find_header
from towline.core.query.sources.model import Remark, SourceError, shown
from towline.core.query.sources.numbers import CURRENCY
from towline.core.query.sources.rows import stage_rows
from towline.core.query.sources.stage import RawColumn, Stage

MAX_SHEET_CELLS = 30_000_000
MAX_UNPACKED_BYTES = 2 * 1024**3

_DAMAGED = (zipfile.BadZipFile, zlib.error, EOFError, KeyError, StopIteration, ElementTree.ParseError)
_LAST_CELL = re.compile(rb'<dimension ref="\w+:([A-Z]+)(\d+)"')
_STYLED = re.compile(rb'<c r="([A-Z]+)(\d+)"[^>]* s="(\d+)"')
_DOLLAR_FORMATS = ("5", "6", "7", "8", "42", "44")
_UNCALCULATED = re.compile(
    rb'<c r="([A-Z]+)(\d+)"(?![^>]*t="str")[^>]*><f[^>]*(?:/>|>[^<]*</f>)(?:<v ?/>|<v></v>)?</c>'
)


def _cell(value: Any) -> Any:
    """A number as Excel shows it at most, to 15 digits, which drops the noise that formulas leave.

    A duration is a number of hours.
    """
    if type(value) is CellError:
        return value.value
    if type(value) is timedelta:
        value = round(value.total_seconds(), 3) / 3600
    if type(value) is not float:
        return value
    return int(value) if value.is_integer() and abs(value) < 2**63 else float(f"{value:.15g}")


def _column_number(letters: bytes) -> int:
    return sum((letter - 64) * int(26**place) for place, letter in enumerate(reversed(letters)))


def _sheet_xml(path: Path, sheet: str) -> Iterator[bytes]:
    """An xlsx sheet in pieces of whole rows, for what the library does not tell."""
    if not _part(path, "xl/workbook.xml"):
        return
    book, links = (
        ElementTree.fromstring(_part(path, name))
        for name in ("xl/workbook.xml", "xl/_rels/workbook.xml.rels")
    )
    about = next(found for found in book.iterfind(".//{*}sheet") if found.get("name") == sheet)
    link = next(value for key, value in about.items() if key.endswith("}id"))
    target = next(found.attrib["Target"] for found in links if found.get("Id") == link)
    with (
        zipfile.ZipFile(path) as archive,
        archive.open(target[1:] if target.startswith("/") else f"xl/{target}") as member,
    ):
        rest = b""
        while chunk := member.read(2**22):
            whole, _, rest = (rest + chunk).rpartition(b"</row>")
            yield whole


def _part(path: Path, name: str) -> bytes:
    if not zipfile.is_zipfile(path):
        return b""
    with zipfile.ZipFile(path) as archive:
        return archive.read(name) if name in archive.namelist() else b""


def _uncalculated(path: Path, sheet: str) -> Iterator[tuple[int, int]]:
    """The row and column of each formula saved with no value. The library gives those as empty."""
    for xml in _sheet_xml(path, sheet):
        for letters, row in _UNCALCULATED.findall(xml) if b"<f" in xml else ():
            yield int(row) - 1, _column_number(letters) - 1


def _currencies(path: Path) -> dict[bytes, str]:
    """The currency that each cell style shows, by the style's number."""
    styles = ElementTree.fromstring(_part(path, "xl/styles.xml") or b"<none/>")
    codes = dict.fromkeys(_DOLLAR_FORMATS, "$")
    for found in styles.iterfind("{*}numFmts/{*}numFmt"):
        # In `[$€-407]`, the dollar sign only opens the bracket and the digits name a language.
        codes[found.attrib["numFmtId"]] = re.sub(
            r"\[\$([^-\]]*)[^\]]*\]|\\", r"\1", found.attrib["formatCode"]
        )
    return {
        b"%d" % number: currency[0]
        for number, style in enumerate(styles.iterfind("{*}cellXfs/{*}xf"))
        if (currency := re.search(CURRENCY, codes.get(style.get("numFmtId", ""), "")))
    }


def _spell_mixed_currencies(path: Path, sheet: str, rows: list[list[Any]]) -> None:
    """Where a column's formats show several currencies, write them into its cells as a CSV would."""
    currencies = _currencies(path)
    if len(set(currencies.values())) < 2:
        return
    columns: defaultdict[int, dict[int, str]] = defaultdict(dict)
    for xml in _sheet_xml(path, sheet):
        for letters, row, style in _STYLED.findall(xml):
            number, index = int(row) - 1, _column_number(letters) - 1
            inside = number < len(rows) and index < len(rows[number])
            if style in currencies and inside and type(rows[number][index]) in (int, float):
                columns[index][number] = currencies[style]
    for index, cells in columns.items():
        for number, currency in cells.items() if len(set(cells.values())) > 1 else ():
            rows[number][index] = f"{currency}{_cell(rows[number][index])}"


def _check_size(path: Path) -> None:
    """The library allocates a sheet's whole rectangle, however few of its cells are filled."""
    if not zipfile.is_zipfile(path):
        return
    with zipfile.ZipFile(path) as archive:
        if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED_BYTES:
            raise SourceError(
                f"The workbook unpacks to more than the limit of {MAX_UNPACKED_BYTES // 1024**2:,} MB.",
                code="too_large",
            )
        for name in archive.namelist():
            with archive.open(name) as member:
                last = _LAST_CELL.search(member.read(4096))
            if last and _column_number(last[1]) * int(last[2]) > MAX_SHEET_CELLS:
                raise SourceError(
                    f"A sheet reaches to cell {(last[1] + last[2]).decode()}, past the limit of "
                    f"{MAX_SHEET_CELLS:,} cells. Delete the unused rows and columns.",
                    code="too_large",
                )


def stage(file: File, settings: Reading, connection: Connection, folder: Path) -> Stage:
    notes: list[Remark] = []
    path = folder / "workbook"
    path.write_bytes(file.read(0, file.size))
    # The library cannot tell which cells of that format are merged.
    has_merges = not file.name.lower().endswith(".ods")
    try:
        _check_size(path)
        with (
            path.open("rb") as copy,
            CalamineWorkbook.from_filelike(copy) as workbook,
        ):
            sheet = _sheet(workbook, settings, notes, has_merges=has_merges)
            rows: list[list[Any]] = sheet.to_python(skip_empty_area=False, preserve_errors=True)
            merged = sheet.merged_cell_ranges if has_merges else []
        for number, index in _uncalculated(path, sheet.name):
            if number < len(rows) and index < len(rows[number]):
                rows[number][index] = UNCALCULATED
        _spell_mixed_currencies(path, sheet.name, rows)
    except (CalamineError, *_DAMAGED):
        raise SourceError(
            "The file is not a workbook, or is damaged or has a password. Save it again, or set `format`."
        ) from None
    # A label merged down over several rows belongs to each. An amount does not: it would count twice.
    for (top, left), (bottom, _) in merged:
        if top < len(rows) and left < len(rows[top]) and not isinstance(rows[top][left], int | float):
            for row in rows[top + 1 : bottom + 1]:
                row[left] = rows[top][left]
    head = [
        Line(number, [str(_cell(value)).strip() for value in row])
        for number, row in enumerate(rows[: HEAD_ROWS + (settings.header_row or 0)], 1)
    ]
    header = find_header(head, settings, "row")
    columns = [RawColumn(name) for name in header.names]
    body = rows[header.last_line :]
    stage_rows(connection, folder, columns, ([_cell(value) for value in row] for row in body))
    if any(timedelta in map(type, row) for row in body):
        notes.append(Remark.plain("Durations are read as numbers of hours."))
    return Stage(
        columns,
        number=lambda rowid: header.last_line + rowid + 1,
        typed_by_hand=True,
        notes=notes + header.notes,
        doubts=header.doubts,
    )


def _sheet(
    workbook: CalamineWorkbook, settings: Reading, notes: list[Remark], *, has_merges: bool
) -> CalamineSheet:
    load = partial(workbook.get_sheet_by_name, load_merged_cells=has_merges)
    if settings.sheet in workbook.sheet_names:
        return load(settings.sheet)
    sheets = [
        load(about.name)
        for about in workbook.sheets_metadata
        if about.typ == SheetTypeEnum.WorkSheet and about.visible == SheetVisibleEnum.Visible
    ]
    filled = [sheet for sheet in sheets if sheet.height]
    if not filled:
        raise SourceError("The workbook is empty.")
    # A sheet of notes beside the table has a single row or column.
    tables = [sheet for sheet in filled if sheet.height > 1 and sheet.width > 1] or filled
    if len(tables) == 1 and settings.sheet is None:
        if len(filled) > 1:
            notes.append(Remark.plain("Read the only sheet that has several rows and columns (`sheet`)."))
        return tables[0]
    start = "The workbook has " + ("no such sheet" if settings.sheet else "several sheets")
    names = ", ".join(shown(sheet.name) for sheet in filled[:20])
    raise SourceError(
        Remark(f"{start}. Set `sheet` to one of {names}.", f"{start}. Set `sheet`."),
        code="source_ambiguous",
    )
