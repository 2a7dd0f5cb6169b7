"""Rows that total other rows, and so would count their amounts twice."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import accumulate, islice

from towline.core.query.sources.column import PADDING, Typed
from towline.core.query.sources.engine import Connection, literal
from towline.core.query.sources.model import NUMBERS, Field, Remark, SourceError, shown
from towline.core.query.sources.stage import Stage

MAX_TOTALS = 10_000
"""More rows than this with such a label are a category, not totals."""
MAX_SECTIONS = 200
"""How many subtotals a total may cover, unless it covers every row above it."""
LABEL_COLUMNS = 4
AMOUNT_COLUMNS = 50
USUAL_ROWS = 20

_WORDS = (
    "(?:grand |sub-? ?|sous-)?totals?|sum|summe|gesamt(?:summe|ergebnis)?|insgesamt|zwischensumme|"
    "(?:eind|sub)?totaal|totale(?: complessivo)?|total[ts]um|totalt|i alt|summa|suma|razem|celkem|toplam|"
    "yhteensä|total g[ée]n[ée]ral|total geral|итого|всего|合計|総計|小計|合计|总计|합계"
)
_TOTAL = rf"(?i)(?:{_WORDS})(?: \(.*\))?:?"
_AVERAGE = r"(?i)(?:average|avg\.?|mean|mittelwert|durchschnitt|moyenne)\b.*"
_MAYBE = (
    rf"(?i)(?:{_WORDS})(?:[ :].*)?|.+ (?:(?:sub)?totals?|ergebnis|gesamt|summe):?|all(?: .+)?|overall|"
    rf"(?:net|gross|operating) (?:income|profit|loss)|{_AVERAGE.removeprefix('(?i)')}"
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


def rows_of(connection: Connection, condition: str, count: int) -> list[Row]:
    """The last rows of `raw` that meet a condition, last first."""
    rows = connection.execute(f"SELECT rowid, * FROM raw WHERE {condition} ORDER BY rowid DESC LIMIT {count}")
    return [Row(row[0], [(cell or "").strip(PADDING) for cell in row[1:]]) for row in rows.fetchall()]


def is_total(label: str) -> bool:
    return bool(re.fullmatch(_TOTAL, label))


def find_labelled(connection: Connection, stage: Stage, last: list[Row]) -> list[Row]:
    """The rows whose label may call them totals, in order."""
    cells = [f"c{index}" for index in range(min(len(stage.columns), LABEL_COLUMNS))]
    # Matching is slow, so figures are let off first and each other label is matched once.
    labels = " UNION ".join(
        f"SELECT DISTINCT {cell} AS label FROM raw WHERE {cell} >= ':' OR contains({cell}, ' ')"
        for cell in cells
    )
    matches = f"regexp_full_match(trim(label, {literal(PADDING)}), {literal(_MAYBE)})"
    [(found,)] = connection.execute(
        f"SELECT (list(label) FILTER ({matches}))[:{MAX_TOTALS + 1}] FROM ({labels})"
    ).fetchall()
    rows = {row.rowid: row for row in last[:3] if any(map(is_total, row.cells))}
    if found:
        listed = ", ".join(map(literal, found))
        labelled = rows_of(connection, " OR ".join(f"{cell} IN ({listed})" for cell in cells), MAX_TOTALS + 1)
        # In a long list of such labels, a total at the very end is still one.
        rows |= {row.rowid: row for row in labelled if len(labelled) <= MAX_TOTALS}
    return [rows[rowid] for rowid in sorted(rows)]


@dataclass
class _Sums:
    rows: int
    amounts: Sequence[float]

    def __add__(self, other: "_Sums") -> "_Sums":
        return _Sums(
            self.rows + other.rows, [a + b for a, b in zip(self.amounts, other.amounts, strict=True)]
        )


@dataclass
class _Candidate:
    rowid: int
    label: str
    is_record: bool
    """Whether it has other words besides its label, as rows of data do, and leaves none out."""
    has_gaps: bool
    stated: _Sums = field(init=False)
    above: _Sums = field(init=False)
    """The rows since the candidate before."""

    def totals(self, sums: _Sums, scales: list[int]) -> bool:
        """Whether its amounts are those sums. Each amount may have been rounded for show."""
        plain, averages = is_total(self.label), bool(re.fullmatch(_AVERAGE, self.label))
        if sums.rows < (1 if plain or (self.has_gaps and not averages) else 2):
            return False
        slack = 0 if self.is_record else 1 if averages else min(sums.rows, 10)
        fits = [
            abs(stated - (amount / sums.rows if averages else amount))
            <= 1e-11 * abs(stated) + (slack * 0.5 * 10**-scale if scale > 1 or averages else 0)
            for stated, amount, scale in zip(self.stated.amounts, sums.amounts, scales, strict=True)
            if stated
        ]
        if not fits:
            return (
                bool(self.stated.rows) and plain and not self.is_record and max(map(abs, sums.amounts)) < 1e-9
            )
        # A row of totals may hold averages and ratios too.
        return any(fits) and (sum(fits) * 2 >= len(fits) or (plain and sums.rows > 1 and not self.is_record))


def _candidates(rows: list[Row], readings: list[Typed], usual: list[Row]) -> list[_Candidate]:
    """`usual` are rows of data, which show the columns that data always fills with words."""
    wordy = [
        index
        for index, reading in enumerate(readings)
        if reading.type not in NUMBERS and all(row.cells[index] for row in usual)
    ]
    dated = [index for index in wordy if readings[index].type in ("date", "timestamp")]
    candidates = []
    for row in rows:
        label = next((cell for cell in row.cells if re.fullmatch(_MAYBE, cell)), row.filled[0])
        gaps = not all(row.cells[index] for index in wordy)
        said = [index for index in wordy if row.cells[index] not in ("", label)]
        is_record = bool(said) and (not gaps or (not is_total(label) and bool(set(dated) & set(said))))
        # A payment to Total Wine is one, whatever its amount.
        if not is_record or is_total(label) or re.fullmatch("(?i).+ (?:sub)?total", label):
            candidates.append(_Candidate(row.rowid, label, is_record, gaps))
    return candidates


def _measure(connection: Connection, amounts: list[Typed], candidates: list[_Candidate]) -> _Sums:
    """Fill in what each candidate states and has above it, and give the sums below the last."""
    listed = ", ".join(f"try(({reading.sql})::DOUBLE) AS a{index}" for index, reading in enumerate(amounts))
    names = [f"a{index}" for index in range(len(amounts))]
    sums = ", ".join(f"coalesce(fsum({name}), 0)" for name in names)
    total = among(candidate.rowid for candidate in candidates)
    found = connection.execute(f"""
        SELECT section - total::INTEGER, total, count(coalesce({", ".join(names)})), [{sums}]
        FROM (SELECT *, count(*) FILTER (total) OVER (ORDER BY position ROWS UNBOUNDED PRECEDING) AS section
            FROM (SELECT rowid AS position, {total} AS total, {listed} FROM raw))
        GROUP BY ALL
    """).fetchall()
    parts = {(section, total): _Sums(rows, sums) for section, total, rows, sums in found}
    nothing = _Sums(0, [0.0] * len(amounts))
    for section, candidate in enumerate(candidates):
        candidate.stated, candidate.above = parts[section, True], parts.get((section, False), nothing)
    return parts.get((len(candidates), False), nothing)


def _sort_out(candidates: list[_Candidate], below: _Sums, scales: list[int]) -> tuple[set[int], set[int]]:
    """The rows that are totals, and the rows that are data because such a total counts them."""
    totals: set[int] = set()
    counted: set[int] = set()
    sections: list[_Sums] = []
    everything = open_section = nothing = _Sums(0, [0.0] * len(scales))
    unsure: list[int] = []
    for candidate in candidates:
        open_section, everything = open_section + candidate.above, everything + candidate.above
        covered = accumulate(islice(reversed(sections), MAX_SECTIONS), initial=open_section)
        empty = not candidate.stated.rows and is_total(candidate.label) and not candidate.is_record
        if empty or any(candidate.totals(sums, scales) for sums in [everything, *covered]):
            totals.add(candidate.rowid)
            counted.update(() if empty else unsure)
            sections.append(open_section)
            open_section, unsure = nothing, []
        else:
            open_section, everything = open_section + candidate.stated, everything + candidate.stated
            unsure.append(candidate.rowid)
    if totals:
        return totals, counted
    # Totals may also head their rows.
    parts = [*(candidate.above for candidate in candidates), below]
    data = sum(parts, nothing)
    if not parts[0].rows and candidates[0].totals(sum((c.stated for c in candidates[1:]), data), scales):
        return {candidates[0].rowid}, {candidate.rowid for candidate in candidates}
    return {
        candidate.rowid
        for candidate, beneath in zip(candidates, parts[1:], strict=True)
        if not parts[0].rows and (candidate.totals(data, scales) or candidate.totals(beneath, scales))
    }, counted


def _unclear(stage: Stage, rowid: int, why: str, *, is_last: bool, label: str = "") -> SourceError:
    start = f"The last row, {stage.place(rowid)}," if is_last else stage.place(rowid).capitalize()
    fix = (
        "Set `footer_rows` to 1 to leave it out, or to 0 to count it."
        if is_last
        else "Correct or delete it, or set `footer_rows` to 0 to count every row."
    )
    labelled = f" is labelled {shown(label)} and" if label else ""
    return SourceError(
        Remark(f"{start}{labelled} {why}. {fix}", f"{start} {why}. {fix}"), code="source_ambiguous"
    )


def confirm(
    connection: Connection, stage: Stage, readings: list[Typed], rows: list[Row], last: int | None
) -> set[int]:
    """Which of the labelled rows are to be left out. `readings` were made without any of them.

    `last` is the last row, unless the config has said that it is data.
    """
    amounts = [r for r in readings if r.type in NUMBERS and not r.problem][:AMOUNT_COLUMNS]
    usual = rows_of(connection, f"NOT {among(row.rowid for row in rows)}", USUAL_ROWS)
    candidates = _candidates(rows, readings, usual) if amounts and usual else []
    if not candidates:
        return set()
    below = _measure(connection, amounts, candidates)
    totals, counted = _sort_out(candidates, below, [reading.scale for reading in amounts])
    for candidate in candidates if len(totals) == 1 else ():
        # Alone among the data, `All Saints` or `Average` is a name that fits by chance.
        amid = candidate.above.rows and below.rows
        if amid and not (is_total(candidate.label) or candidate.has_gaps):
            totals.discard(candidate.rowid)
    others = [candidate for candidate in candidates if candidate.rowid not in totals]
    # Where records share a label and only some add up, the label is a category and those are chance.
    categories = {other.label for other in others if other.is_record}
    totals -= {c.rowid for c in candidates if c.is_record and c.label in categories}
    for other in others:
        if other.is_record or other.rowid in counted or not other.stated.rows:
            continue
        plain = is_total(other.label) and (
            other.rowid == last or other.has_gaps or other.label.lower() != "total"
        )
        if totals or plain or (other.has_gaps and "total" in other.label.lower()):
            why = "looks like a total, but is not the sum of other rows"
            raise _unclear(stage, other.rowid, why, is_last=other.rowid == last, label=other.label)
    if totals:
        first = stage.place(min(totals))
        which = f"the total in {first}" if len(totals) == 1 else f"{len(totals)} totals, the first in {first}"
        stage.notes.append(Remark.plain(f"Skipped {which}. To count every row, set `footer_rows` to 0."))
    elif told := [other.rowid for other in others if "total" in other.label.lower()]:
        first = stage.place(told[0])
        note = f"Rows labelled like totals, from {first}, are not sums of other rows, so they are counted."
        stage.notes.append(Remark.plain(note))
    return totals


def check_last_row(
    connection: Connection, stage: Stage, table: str, columns: Mapping[int, Field], last: list[Row]
) -> None:
    """A last row whose amounts are the sums of the rest cannot be counted silently, whatever its label."""
    labels = [index for index, field in columns.items() if field.type not in NUMBERS] or [min(columns)]
    amounts = [
        f"{field.sql}::DOUBLE"
        for index, field in columns.items()
        if index not in labels and not field.problem
    ][:AMOUNT_COLUMNS]
    if len(last) < 3 or not amounts:
        return
    said, said_above = ([index for index in labels if row.cells[index]] for row in last[:2])
    if not said_above or len(said) > 1 or (said and (len(last) < 4 or columns[said[0]].type != "text")):
        return

    def fitting(rows: str) -> list[float]:
        """The last row's amounts that are the sums of the other such rows, if most of them are."""
        [(sums, stated)] = connection.execute(f"""
            FROM (SELECT [{", ".join(f"sum({amount})" for amount in amounts)}] FROM {table} WHERE {rows}),
                (SELECT [{", ".join(amounts)}] FROM {table} ORDER BY rowid DESC LIMIT 1)
        """).fetchall()
        pairs = [(one, whole or 0) for one, whole in zip(stated, sums, strict=True) if one]
        fits = [one for one, whole in pairs if abs(2 * one - whole) <= 1e-11 * abs(one)]
        return fits if len(fits) * 2 >= len(pairs) else []

    # Under a label of its own, a round or small amount adds up by chance.
    if any(not said or len(f"{abs(one):.15g}".strip("0.")) > 3 for one in fitting("true")):
        raise _unclear(stage, last[0].rowid, "holds the sum of the rows above", is_last=True)
    unlabelled = " AND ".join(f"{columns[index].sql} IS NULL" for index in labels)
    before = f"(SELECT rowid FROM {table} WHERE {unlabelled} ORDER BY rowid DESC LIMIT 1 OFFSET 1)"
    if not said and any(last[2].cells[index] for index in labels) and fitting(f"rowid > {before}"):
        raise SourceError(
            f"Rows with no label, such as {stage.place(last[0].rowid)}, hold subtotals. "
            "Label each `Subtotal`, or set `footer_rows` to 0 to count every row.",
            code="source_ambiguous",
        )
