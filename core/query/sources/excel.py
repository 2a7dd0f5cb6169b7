"""A sheet of a workbook: xlsx, xlsm, xlsb, xls or ods."""

import re
import zipfile
from functools import partial
from pathlib import Path
from typing import Any

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from towline.core.query.sources.engine import Connection
from towline.core.query.sources.files import FileReader
from towline.core.query.sources.header import HEAD_ROWS, Line, find_header
from towline.core.query.sources.model import Remark, SourceError, shown
from towline.core.query.sources.rows import stage_rows
from towline.core.query.sources.stage import RawColumn, Stage

MAX_SHEET_CELLS = 30_000_000
MAX_UNPACKED_BYTES = 2 * 1024**3

_LAST_CELL = re.compile(rb'<dimension ref="\w+:([A-Z]+)(\d+)"')


def _cell(value: Any) -> Any:
    """A number as Excel shows it at most, to 15 digits, which drops the noise that formulas leave."""
    if type(value) is not float:
        return value
    return int(value) if value.is_integer() and abs(value) < 2**63 else float(f"{value:.15g}")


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
            if last:
                width = sum((letter - 64) * 26**place for place, letter in enumerate(reversed(last[1])))
                if width * int(last[2]) > MAX_SHEET_CELLS:
                    raise SourceError(
                        f"A sheet reaches to cell {(last[1] + last[2]).decode()}, past the limit of "
                        f"{MAX_SHEET_CELLS:,} cells. Delete the unused rows and columns.",
                        code="too_large",
                    )


class ExcelReader(FileReader):
    max_bytes = 256 * 1024**2

    def stage(self, connection: Connection, folder: Path) -> Stage:
        notes: list[Remark] = []
        try:
            _check_size(self.path)
            with (
                self.path.open("rb") as file,
                CalamineWorkbook.from_filelike(file) as workbook,
            ):
                sheet = self._sheet(workbook, notes)
                rows = sheet.to_python(skip_empty_area=False)
                merged = sheet.merged_cell_ranges or []
        except (CalamineError, zipfile.BadZipFile):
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
            for number, row in enumerate(rows[: HEAD_ROWS + (self.settings.header_row or 0)], 1)
        ]
        header = find_header(head, self.settings, "row")
        columns = [RawColumn(name) for name in header.names]
        body = ([_cell(value) for value in row] for row in rows[header.last_line :])
        stage_rows(connection, folder, columns, body)
        return Stage(
            columns,
            place=lambda rowid: f"row {header.last_line + rowid + 1}",
            typed_by_hand=True,
            notes=notes + header.notes,
        )

    def _sheet(self, workbook: CalamineWorkbook, notes: list[Remark]) -> CalamineSheet:
        load = partial(workbook.get_sheet_by_name, load_merged_cells=self.path.suffix.lower() != ".ods")
        if self.settings.sheet in workbook.sheet_names:
            return load(self.settings.sheet)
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
        if len(tables) == 1 and self.settings.sheet is None:
            if len(filled) > 1:
                notes.append(Remark.plain("Read the only sheet that has several rows and columns (`sheet`)."))
            return tables[0]
        start = "The workbook has " + ("no such sheet" if self.settings.sheet else "several sheets")
        names = ", ".join(shown(sheet.name) for sheet in filled[:20])
        raise SourceError(
            Remark(f"{start}. Set `sheet` to one of {names}.", f"{start}. Set `sheet`."),
            code="source_ambiguous",
        )
