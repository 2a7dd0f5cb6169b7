"""Finds the column names among the first rows of a sheet or a text file."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise, zip_longest
from statistics import median_high, median_low

from towline.core.query.sources.config import Reading
from towline.core.query.sources.model import Doubt, Remark, SourceError, shown

HEAD_ROWS = 100

_FIGURE = re.compile(r"[-+−(]?[$€£¥]? ?\d[\d.,:/'’ \xa0\u202fT-]*(?:[eE][-+]?\d+)?[%)€Z]?")
_PERIOD = re.compile(r"(?:19|20)\d\d(?:[-/]\d\d)?")
_UNIT = re.compile(r"[(\[]\D*[)\]]|[-$€£¥%]|[A-Z]{3}|[°µ]\w+|(?:[kmc]?[gmls]|k?Wh?|units?|pcs)(?:/\w+)?")
_RULE = re.compile(r"[-=:+ ]{3,}")


def is_figure(cell: str) -> bool:
    """Whether a cell looks like an amount or a date."""
    return bool(_FIGURE.fullmatch(cell)) and " - " not in cell


@dataclass(frozen=True)
class Line:
    number: int
    cells: Sequence[str]
    """Stripped of padding."""

    @property
    def filled(self) -> list[str]:
        return [cell for cell in self.cells if cell]

    @property
    def figures(self) -> list[str]:
        return list(filter(is_figure, self.cells))


@dataclass(frozen=True)
class Header:
    names: list[str]
    last_line: int
    """The data starts after the row that starts on this line."""
    notes: list[Remark]
    doubts: list[Doubt] = field(default_factory=list)


def find_header(head: Sequence[Line], settings: Reading, word: str) -> Header:
    """`word` is what the file's user calls a row."""
    lines = [line for line in head if line.filled]
    if not lines:
        raise SourceError("It is empty: there is not even a row of column names.")
    if settings.header_row == 0:
        return Header([""] * max(len(line.cells) for line in lines), 0, [])
    if settings.header_row:
        chosen = next((line for line in lines if line.number == settings.header_row), None)
        if chosen is None:
            raise SourceError(f"`header_row` is {settings.header_row}, but that {word} is empty.")
        return Header(list(chosen.cells), chosen.number, [])

    at = _header_index(lines)
    for top in range(max(at - 1, 0), min(at + 1, len(lines) - 2)):
        if names := _two_rows(*lines[top : top + 3], chosen=lines[at]):
            note = f"Column names are joined from {word}s {lines[top].number} and {lines[top + 1].number}"
            return Header(names, lines[top + 1].number, [Remark.plain(f"{note} (`header_row`).")])
    header, below = lines[at], lines[at + 1 :]
    doubts = []
    if _is_data(header):
        start = f"{word.capitalize()} {header.number} may be data or column names"
        remark = Remark(f"{start}: it holds {shown(header.figures[0])}.", f"{start}.")
        choices = {f"header_row={header.number}": "Column names", "header_row=0": "Data"}
        doubts.append(Doubt(remark, choices, kind="type"))
    elif at and _may_name(lines[at - 1], header):
        numbers = header.number, lines[at - 1].number
        remark = Remark.plain(f"The column names may be in {word} {numbers[1]} or {word} {numbers[0]}.")
        choices = {f"header_row={number}": f"{word.capitalize()} {number}" for number in numbers}
        doubts.append(Doubt(remark, choices, kind="type"))
    notes = []
    if at:
        notes.append(f"Skipped what is above the column names in {word} {header.number} (`header_row`).")
    last = header
    if below and _is_subheading(below[0], below[1:]):
        last = below[0]
        notes.append(f"Skipped {word} {last.number}, which holds units or a rule (`header_row`).")
    return Header(list(header.cells), last.number, [Remark.plain(note) for note in notes], doubts)


def _may_name(line: Line, below: Line) -> bool:
    """Whether a line could be the names of the columns below it, with some left blank."""
    adjoins = line.number + 1 == below.number and not _is_label(line.filled[0], line)
    return adjoins and _is_wordy(line) and len(line.filled) >= max(2, len(below.filled) / 2)


def _two_rows(upper: Line, lower: Line, data: Line, *, chosen: Line) -> list[str] | None:
    """Names such as `Sales Q1`, where groups stand over their parts and one row would not tell them apart."""
    amounts = [index for index, cell in enumerate(data.cells) if is_figure(cell)]

    def names_them(cells: Sequence[str]) -> bool:
        return len({cells[index] for index in amounts if index < len(cells)} - {""}) == len(amounts)

    def is_heading(line: Line) -> bool:
        return _is_wordy(line) or (bool(line.figures) and all(map(_PERIOD.fullmatch, line.figures)))

    open_corner = not lower.cells[0] and bool(upper.cells[0])
    if chosen is upper:
        parts = [lower.cells[index] for index in amounts if index < len(lower.cells)]
        needed = not names_them(upper.cells) and (all(parts) or lower.cells[0] in ("", upper.cells[0]))
    else:
        needed = len(set(lower.filled)) < len(lower.filled) or (open_corner and not is_figure(data.cells[0]))
    if (
        not needed
        or lower.number != upper.number + 1
        or not any(upper.cells[1:])
        or not (is_heading(upper) and is_heading(lower))
        or is_heading(data)
        or _is_label(upper.filled[0], upper)
    ):
        return None
    # A merged cell is saved as its first cell and blanks. The corner's label covers only its own column.
    groups = list(upper.cells[:2])
    for cell in upper.cells[2:]:
        groups.append(cell or groups[-1])
    names = [
        " ".join(dict.fromkeys([group, part])).strip() if part else own
        for group, own, part in zip_longest(groups, upper.cells, lower.cells, fillvalue="")
    ]
    return names if names_them(names) else None


def _header_index(lines: list[Line]) -> int:
    usual = median_low(len(line.filled) for line in lines[len(lines) // 2 :])
    usual = max(usual, median_high(len(line.filled) for line in lines))
    full = [
        index
        for index, line in enumerate(lines)
        if len(line.filled) >= usual and not _is_label(line.filled[0], line)
    ]
    if not full:
        return 0
    first = full[0]
    # Details of an export can be as wide as a narrow table, but a blank row sets them apart.
    starts_as_table = _is_wordy(lines[first]) and any(row.figures for row in lines[first + 1 : first + 2])
    for index in [] if starts_as_table else full[1:10]:
        apart = lines[index].number > lines[index - 1].number + 1
        body = lines[index + 1 :]
        if usual <= 2 and apart and _is_wordy(lines[index]) and body and all(row.figures for row in body[:5]):
            return index
    if first == 0:
        return 0
    line, above = lines[first], lines[first - 1]
    if _may_name(above, line) and len(above.filled) >= max(3, len(line.filled) - 1):
        return first - 1
    if not _is_data(line) and any(row.figures for row in lines[first + 1 : first + 6]) and _is_wordy(line):
        return first
    # The first full row is data if the row above it is a header that leaves some columns unnamed.
    titled = len(above.filled) == 1 and bool(above.cells[0]) and len(above.cells) != len(line.cells)
    lone = len(above.filled) == 1 and bool(above.cells[0]) and not _is_data(line)
    if titled or lone or _is_label(above.filled[0], above):
        return first
    while first > 1 and _is_data(lines[first - 1]) and len(lines[first - 2].filled) > 1:
        first -= 1
    return first - 1


def _is_label(cell: str, line: Line) -> bool:
    return (cell.startswith(("```", "# ")) and len(line.filled) == 1) or (
        cell.endswith(":") and not line.filled[-1].endswith(":")
    )


def _is_wordy(line: Line) -> bool:
    return not line.figures and not {"NA", "N/A", "n/a", "-"} & set(line.cells)


def _is_data(line: Line) -> bool:
    """Names can be figures too, but then they are periods or steps of a series, after a label."""
    figures = line.figures
    if not figures or all(_PERIOD.fullmatch(figure) for figure in figures):
        return False
    if len(figures) < 2:
        return True
    if all(figure.isdecimal() for figure in figures):
        return any(int(right[:18]) != int(left[:18]) + 1 for left, right in pairwise(figures))
    return not all(len(re.findall(r"[-/.]", figure)) == 2 for figure in figures)


def _is_subheading(line: Line, body: list[Line]) -> bool:
    if all(_RULE.fullmatch(cell) for cell in line.filled):
        return True
    if not body or not all(_UNIT.fullmatch(cell) for cell in line.filled):
        return False
    over_figures = [cell for cell, below in zip(line.cells, body[0].cells, strict=False) if is_figure(below)]
    return any(cell and cell not in ("NAN", "-") for cell in over_figures)
