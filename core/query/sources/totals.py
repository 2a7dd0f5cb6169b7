"""Rows that total other rows, and so would count their amounts twice.

A row is left out when both its label and its amounts say that it is a total. When only one of them does, the
row stays, and the source carries a doubt about it.
"""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import accumulate, islice

from towline.core.query.sources.column import PADDING, Typed
from towline.core.query.sources.engine import Connection, literal
from towline.core.query.sources.model import NUMBERS, Doubt, Remark, shown
from towline.core.query.sources.stage import Stage

MAX_TOTALS = 10_000
"""More rows than this with such a label are a category, not totals."""
MAX_SECTIONS = 200
"""How many subtotals a total may cover, unless it covers every row above it."""
AMOUNT_COLUMNS = 50
USUAL_ROWS = 20
NAMED_ROWS = 5

_WORDS = (
    "(?:grand |sub-? ?|sous-)?totals?|sum|summe|gesamt(?:summe|ergebnis)?|insgesamt|zwischensumme|"
    "(?:eind|sub)?totaal|totale(?: complessivo)?|total[ts]um|totalt|i alt|summa|suma|razem|celkem|toplam|"
    "yhteensä|total g[ée]n[ée]ral|total geral|итого|всего|合計|総計|小計|合计|总计|합계"
)
_PLAIN = re.compile(rf"(?i)(?:{_WORDS})(?: \(.*\))?:?")
_TOTAL = re.compile(rf"(?i)(?:{_WORDS})(?:[ :].*)?|.+ (?:(?:sub)?totals?|ergebnis|gesamt|summe):?")
_CODE = re.compile(r"[A-Za-z]|.*[0-9].*")
_AVERAGE = re.compile(r"(?i)(?:average|avg|mean|mittelwert|durchschnitt|moyenne)\b.*")
_SUMMARY = re.compile(
    rf"{_TOTAL.pattern}|all(?: .+)?|overall|(?:net|gross|operating) (?:income|profit|loss)|"
    r"(?:median|count|m(?:in|ax)(?:imum)?|st(?:d|andard) ?dev\w*)\.?:?|"
    + _AVERAGE.pattern.removeprefix("(?i)")
)


@dataclass
class Row:
    rowid: int
    cells: list[str]

    @property
    def filled(self) -> list[str]:
        return [cell for cell in self.cells if cell]


def among(rowids: Iterable[int]) -> str:
    return f"rowid IN ({', '.join(map(str, rowids)) or -1})"


def rows_of(connection: Connection, condition: str, count: int, order: str = "DESC") -> list[Row]:
    """The last rows of `raw` that meet a condition, last first, or with `ASC` the first ones."""
    rows = connection.execute(f"SELECT rowid, * FROM raw WHERE {condition} ORDER BY 1 {order} LIMIT {count}")
    return [Row(row[0], [(cell or "").strip(PADDING) for cell in row[1:]]) for row in rows.fetchall()]


def is_total(label: str) -> bool:
    return bool(_PLAIN.fullmatch(label))


def find_labelled(connection: Connection, stage: Stage) -> list[Row]:
    """The rows with a label, in any column, that may call them totals."""
    cells = [f"c{index}" for index in range(len(stage.columns))]
    # Matching is slow, so figures are let off first and each other label is matched once.
    words = ", ".join(
        f"(SELECT list(DISTINCT {cell}) FROM raw WHERE {cell} >= ':' OR contains({cell}, ' '))"
        for cell in cells
    )
    found = connection.execute(f"""
        SELECT DISTINCT label
        FROM (SELECT unnest(flatten(words)) AS label FROM (SELECT [{words}] AS words))
        WHERE regexp_full_match(trim(label, {literal(PADDING)}), {literal(_SUMMARY.pattern)})
        ORDER BY label LIMIT {MAX_TOTALS}
    """).fetchall()
    if not found:
        return []
    listed = ", ".join(literal(label) for (label,) in found)
    rows = rows_of(connection, f"list_has_any([{', '.join(cells)}], [{listed}])", MAX_TOTALS + 1)
    # In a long list of such labels, a total at the very end is still one.
    return rows if len(rows) <= MAX_TOTALS else rows[:1]


@dataclass
class _Sums:
    rows: int
    amounts: Sequence[float]

    def __add__(self, other: "_Sums") -> "_Sums":
        added = [mine + theirs for mine, theirs in zip(self.amounts, other.amounts, strict=True)]
        return _Sums(self.rows + other.rows, added)


@dataclass
class _Suspect:
    rowid: int
    label: str
    has_gaps: bool
    """Whether it leaves out words that rows of data have."""
    is_record: bool
    """Whether it has other words besides its label, as rows of data do."""
    stated: _Sums
    above: _Sums
    """The rows since the suspect before."""
    repeats: bool
    """Whether a row of data has the same label."""
    covers: int = 0
    """How many rows it is the sum of."""

    def is_sum_of(self, sums: _Sums, scales: list[int]) -> bool:
        """Most of its amounts must fit, since a row of totals may hold ratios too. Cents may be rounded."""
        says_so = bool(_TOTAL.fullmatch(self.label)) and not self.is_record
        slack = min(sums.rows, 10) * says_so
        amounts = sums.amounts
        if _AVERAGE.fullmatch(self.label):
            amounts, slack = [amount / sums.rows for amount in amounts], 1
        fits = [
            abs(stated - amount)
            <= 1e-11 * abs(stated)
            + (slack * 0.5 * 10**-scale if scale > 1 or amounts is not sums.amounts else 0)
            for stated, amount, scale in zip(self.stated.amounts, amounts, scales, strict=True)
            if stated
        ]
        if not fits:
            return says_so and max(map(abs, sums.amounts)) < 1e-9
        return sum(fits) * 2 >= len(fits) or (says_so and sums.rows > 1 and any(fits))


def sort_out(
    connection: Connection, readings: list[Typed], labelled: list[Row]
) -> tuple[set[int], dict[int, str]]:
    """The rows that are totals, and those that may be, with their labels. `readings` omit `labelled`."""
    amounts = [r for r in readings if r.type in NUMBERS and not r.problem][:AMOUNT_COLUMNS]
    suspects, below = _measure(connection, amounts, _suspects(connection, readings, labelled))
    scales = [reading.scale for reading in amounts]
    confirmed = _add_up(suspects, below, scales)
    totals = {suspect.rowid for suspect in suspects if _is_certain(suspect, suspects)}
    doubtful = {}
    for suspect in suspects:
        if suspect.rowid in totals or suspect.rowid in confirmed:
            continue
        labelled_so = _TOTAL.fullmatch(suspect.label) or (totals and _SUMMARY.fullmatch(suspect.label))
        by_label = labelled_so and not (suspect.is_record and amounts)
        if by_label or suspect.covers >= (3 if _could_be_chance(suspect) else 2):
            doubtful[suspect.rowid] = suspect.label
    return totals, doubtful


def _could_be_chance(suspect: _Suspect) -> bool:
    """A small or round amount is often the sum of two others, in a row whose label cannot mean a total."""
    digits = max((len(f"{abs(amount):.12g}".strip("0.")) for amount in suspect.stated.amounts), default=0)
    is_numbered = bool(suspect.label) and 3 in suspect.stated.amounts  # As the third of rows 1, 2 and 3 is.
    is_data = suspect.is_record or suspect.repeats or is_numbered or bool(_CODE.fullmatch(suspect.label))
    return is_data and not (_SUMMARY.fullmatch(suspect.label) or suspect.has_gaps) and digits <= 3


def _is_certain(suspect: _Suspect, suspects: list[_Suspect]) -> bool:
    if not _TOTAL.fullmatch(suspect.label) or not suspect.stated.amounts:
        return False
    if suspect.is_record:
        # A payment to a firm called Total can fit by chance, but not every time.
        alike = (other.covers for other in suspects if other.label == suspect.label and other is not suspect)
        return suspect.covers > 1 and next(alike, 0) > 0 and all(alike)
    if not suspect.stated.rows:
        # Its formulas have no saved values.
        return is_total(suspect.label) and (suspect.has_gaps or suspect is suspects[-1])
    return suspect.covers > 1 or (suspect.covers == 1 and (suspect.has_gaps or suspect is suspects[-1]))


def _suspects(connection: Connection, readings: list[Typed], labelled: list[Row]) -> list[_Suspect]:
    """The labelled rows, those with no words at all, and the first and the last."""
    ends = [*rows_of(connection, "true", 1, "ASC"), *rows_of(connection, "true", 1)]
    usual = rows_of(connection, f"NOT {among(row.rowid for row in labelled)}", USUAL_ROWS)
    usual = [row for row in usual if row not in ends] or usual
    worded = [index for index, reading in enumerate(readings) if reading.type not in NUMBERS] or [0]
    bare = rows_of(connection, " AND ".join(f"coalesce(c{index}, '') = ''" for index in worded), MAX_TOTALS)
    usual = [row for row in usual if any(row.cells[index] for index in worded)]
    if not usual:
        return []
    always = [index for index in worded if all(row.cells[index] for row in usual)]
    suspects, nothing = [], _Sums(0, [])
    for rowid, row in sorted({row.rowid: row for row in [*ends, *bare, *labelled]}.items()):
        words = [row.cells[index] for index in worded if row.cells[index]]
        label = next((cell for cell in row.cells if _SUMMARY.fullmatch(cell)), words[0] if words else "")
        gaps = not all(row.cells[index] for index in always)
        # A word in a column of dates leaves the row without its date.
        gaps |= any(readings[index].hint and row.cells[index].isalpha() for index in always)
        said = [index for index in always if row.cells[index] not in ("", label)]
        dated = any(readings[index].type != "text" for index in said)
        is_record = bool(said) and (not gaps or (dated and not is_total(label)))
        is_figure = any(row.cells[index] and readings[index].type != "text" for index in worded)
        if _TOTAL.fullmatch(label) or (_SUMMARY.fullmatch(label) and not is_record) or not is_figure:
            repeats = bool(label) and any(label in other.cells for other in [*usual, *ends] if other != row)
            suspects.append(_Suspect(rowid, label, gaps, is_record, nothing, nothing, repeats))
    return suspects


def _measure(
    connection: Connection, amounts: list[Typed], suspects: list[_Suspect]
) -> tuple[list[_Suspect], _Sums]:
    """Fill in what each suspect states and has above it, and give the sums below the last."""
    nothing = _Sums(0, [0.0] * len(amounts))
    if not amounts or not suspects:
        return [suspect for suspect in suspects if is_total(suspect.label)], nothing
    listed = ", ".join(f"try(({reading.sql})::DOUBLE) AS a{index}" for index, reading in enumerate(amounts))
    names = [f"a{index}" for index in range(len(amounts))]
    sums = ", ".join(f"coalesce(fsum({name}), 0)" for name in names)
    found = connection.execute(f"""
        SELECT section - suspect::INTEGER, suspect, count(coalesce({", ".join(names)})), [{sums}]
        FROM (SELECT *, sum(suspect::INTEGER) OVER (ROWS UNBOUNDED PRECEDING) AS section
            FROM (SELECT {among(suspect.rowid for suspect in suspects)} AS suspect, {listed} FROM raw))
        GROUP BY ALL
    """).fetchall()
    parts = {(section, suspect): _Sums(rows, sums) for section, suspect, rows, sums in found}
    for section, suspect in enumerate(suspects):
        suspect.stated, suspect.above = parts[section, True], parts.get((section, False), nothing)
    return suspects, parts.get((len(suspects), False), nothing)


def _add_up(suspects: list[_Suspect], below: _Sums, scales: list[int]) -> set[int]:
    """Fill in how many rows each suspect covers. Gives those that are data, because a total counts them."""
    confirmed: set[int] = set()
    sections: list[_Sums] = []
    everything = section = nothing = _Sums(0, [0.0] * len(scales))
    passed: list[int] = []
    for suspect in suspects:
        section, everything = section + suspect.above, everything + suspect.above
        spans = [everything, *accumulate(islice(reversed(sections), MAX_SECTIONS), initial=section)]
        suspect.covers = next(
            (span.rows for span in spans if span.rows and suspect.is_sum_of(span, scales)), 0
        )
        says_so = bool(_TOTAL.fullmatch(suspect.label))
        if suspect.covers and (says_so or (not suspect.label and suspect.covers > 1)):
            confirmed.update(passed if says_so else ())
            sections.append(section)
            section, passed = nothing, []
        else:
            section, everything = section + suspect.stated, everything + suspect.stated
            passed.append(suspect.rowid)
    if sections or not suspects or suspects[0].above.rows:
        return confirmed
    # Totals may also head their rows: all that follow, or those down to the next total.
    data, section, rest = below, below, below
    for suspect in reversed(suspects):
        says_so = bool(_TOTAL.fullmatch(suspect.label))
        spans = [section, data, rest] if suspect is suspects[0] else [section] * says_so
        fitting = (span.rows for span in spans if span.rows and suspect.is_sum_of(span, scales))
        suspect.covers = next(fitting, suspect.covers)
        own = nothing if says_so and suspect.covers else suspect.stated
        section = suspect.above + (section + own if own is not nothing else nothing)
        data, rest = data + own + suspect.above, rest + suspect.stated + suspect.above
    if _TOTAL.fullmatch(suspects[0].label) and suspects[0].covers == data.rows:
        confirmed.update(suspect.rowid for suspect in suspects[1:] if not suspect.covers)
    return confirmed


def skipped(stage: Stage, rowids: set[int]) -> Remark:
    first = stage.place(min(rowids))
    which = f"the total in {first}" if len(rowids) == 1 else f"{len(rowids)} totals, the first in {first}"
    return Remark.plain(f"Skipped {which}. To count every row, set `footer_rows` to 0.")


def doubt_about(stage: Stage, labels: dict[int, str]) -> Doubt:
    rowids = sorted(labels)[:NAMED_ROWS]
    places = [stage.place(rowid) for rowid in rowids]
    named = [
        f"{place} ({shown(labels[rowid]) if labels[rowid] else 'no label'})"
        for place, rowid in zip(places, rowids, strict=True)
    ]
    more = f" and {len(labels) - len(rowids):,} more" if len(labels) > len(rowids) else ""
    start = "A total of other rows, or data, may be in"
    remark = Remark(f"{start} {', '.join(named)}{more}.", f"{start} {', '.join(places)}{more}.")
    return Doubt(remark, {"totals=keep": "Count as data", "totals=skip": "Leave out"})
