"""From a reader's raw cells to a typed, hashed table."""

import hashlib
import json
import os
import unicodedata
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from towline.core.query.sources import extras, totals
from towline.core.query.sources.column import PADDING, Column, Typed
from towline.core.query.sources.config import Reading
from towline.core.query.sources.engine import Connection, literal
from towline.core.query.sources.infer import infer
from towline.core.query.sources.model import Doubt, Field, Remark, SourceError, Table, shown
from towline.core.query.sources.stage import Stage, check_width

SAMPLE_ROWS = 100
MAX_NAME_CHARS = 200
MAX_ENUM_VALUES = 20_000
MIN_ENUM_ROWS = 2_000


def load(name: str, sql: str, stage: Stage, settings: Reading, connection: Connection, folder: Path) -> Table:
    names = names_of(stage)
    check_types(names, settings)
    readings = read_body(connection, stage, settings, names)

    # A separator at the end of each line, or a margin in a sheet, makes a column with no name or cells.
    kept = {
        names[index]: reading
        for index, reading in enumerate(readings)
        if stage.columns[index].name
        or connection.execute(f"FROM body WHERE ({reading.sql}) IS NOT NULL LIMIT 1").fetchall()
    }
    check_width(len(kept))
    fields = fields_of(kept)
    [(row_count,)] = connection.execute("SELECT count(*) FROM body").fetchall()
    values = ", ".join(
        f"{_stored(connection, reading, row_count)} AS c{place}"
        for place, reading in enumerate(kept.values())
    )
    connection.execute(f"CREATE TABLE {sql} AS SELECT {values} FROM body; DROP TABLE raw")
    data_hash = hash_of_values(connection, folder, sql, fields)
    return Table(name, sql, fields, row_count, data_hash, *remarks_on(stage, readings))


def fields_of(readings: Mapping[str, Typed]) -> tuple[Field, ...]:
    return tuple(
        Field(
            name,
            r.type,
            f"c{place}",
            r.sql_type,
            r.scale,
            r.utc,
            r.problem,
            r.hint,
            r.unordered,
            r.grain,
            r.digits,
        )
        for place, (name, r) in enumerate(readings.items())
    )


def remarks_on(stage: Stage, readings: Sequence[Typed]) -> tuple[tuple[Remark, ...], tuple[Doubt, ...]]:
    notes = (*stage.notes, *(note for reading in readings for note in reading.notes))
    doubts = (*stage.doubts, *(doubt for reading in readings for doubt in reading.doubts))
    return notes, doubts


def read_body(connection: Connection, stage: Stage, settings: Reading, names: list[str]) -> list[Typed]:
    """Make the view `body` of the rows of `raw` that are data, and say how to read each of its columns."""
    if stage.typed_by_hand and not stage.only_data:
        extras.drop_extras(connection, stage, settings)
        if settings.footer_rows != 0:
            return _read_without_totals(connection, stage, settings, names)
    return _read(connection, stage, settings, names, set())


def _read_without_totals(
    connection: Connection, stage: Stage, settings: Reading, names: list[str]
) -> list[Typed]:
    labelled = totals.find_labelled(connection, stage)
    set_aside = {row.rowid for row in labelled}
    readings = _read(connection, stage, settings, names, set_aside)
    left_out, doubtful = totals.sort_out(connection, readings, labelled)
    if settings.totals == "skip":
        left_out |= doubtful.keys()
    elif doubtful and not settings.totals:
        stage.doubts.append(totals.doubt_about(stage, doubtful))
    if left_out:
        stage.notes.append(totals.skipped(stage, left_out))
    return readings if left_out == set_aside else _read(connection, stage, settings, names, left_out)


def names_of(stage: Stage) -> list[str]:
    """A different name for each column."""
    given = [
        " ".join(
            unicodedata.normalize("NFC", column.name.encode(errors="replace").decode()).strip(PADDING).split()
        )[:MAX_NAME_CHARS]
        for column in stage.columns
    ]
    names: dict[str, None] = {}
    taken = set(given)
    for position, wanted in enumerate(given, 1):
        base = name = wanted or f"column_{position}"
        copy = 1
        while name in names or (name != wanted and name in taken):
            copy += 1
            name = f"{base}_{copy}"
        if wanted and name != wanted:
            note = f"Column {position} repeats the name {shown(wanted)}, so it is called {shown(name)}."
            stage.notes.append(Remark(note, f"Column {position} repeats a name, so it is numbered."))
        names[name] = None
    return list(names)


def check_types(names: list[str], settings: Reading) -> None:
    for name in settings.types:
        if name not in names:
            bare = "`types` names a column that the source does not have"
            raise SourceError(Remark(f"{bare}: {shown(name)}.", f"{bare}.", name))


def _read(
    connection: Connection, stage: Stage, settings: Reading, names: list[str], without: set[int]
) -> list[Typed]:
    rest = f"WHERE NOT {totals.among(without)}" if without else ""
    connection.execute(f"CREATE OR REPLACE TEMP VIEW body AS SELECT *, rowid AS position FROM raw {rest}")
    sample = connection.execute(f"FROM body LIMIT {SAMPLE_ROWS}").fetchall()
    return infer(
        [
            Column(
                connection,
                stage,
                settings,
                name,
                f"c{index}",
                f"(SELECT c{index}, rowid AS position FROM raw {rest})",
                settings.types.get(name, raw.type),
                raw.decimal_mark,
                raw.all_text,
                [row[index] for row in sample],
            )
            for index, (name, raw) in enumerate(zip(names, stage.columns, strict=True))
        ]
    )


def _stored(connection: Connection, reading: Typed, row_count: int) -> str:
    """Text that repeats is stored as an ENUM, which groups three times faster. Its order is the text's."""
    if reading.sql_type != "VARCHAR" or row_count < MIN_ENUM_ROWS:
        return reading.sql
    most = min(MAX_ENUM_VALUES, row_count // 4)
    for rows in (f"(FROM body LIMIT {2 * MAX_ENUM_VALUES})", "body"):
        values = connection.execute(
            f"SELECT DISTINCT {reading.sql} AS value FROM {rows} WHERE value IS NOT NULL LIMIT {most + 1}"
        ).fetchall()
        if len(values) > most:
            return reading.sql
    if not values or any("\0" in value for (value,) in values):
        return reading.sql
    return f"({reading.sql})::ENUM({', '.join(literal(value) for (value,) in sorted(values))})"


def hash_of_values(connection: Connection, folder: Path, sql: str, fields: Sequence[Field]) -> str:
    shape = json.dumps([[field.name, field.type, field.utc] for field in fields])
    rows = f"SELECT {', '.join(field.sql for field in fields)} FROM {sql}"
    # Through a pipe the text is hashed while it is written, and never reaches the disk.
    path = folder / "typed.csv"
    os.mkfifo(path)
    with os.fdopen(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb") as pipe, ThreadPoolExecutor(1) as pool:
        os.set_blocking(pipe.fileno(), True)
        # Held open so that the reader neither ends before DuckDB starts nor waits after it fails.
        with path.open("wb"):
            digest = pool.submit(hashlib.file_digest, pipe, lambda: hashlib.sha256(shape.encode()))
            connection.execute(
                f"COPY ({rows}) TO {literal(path)} (FORMAT csv, HEADER false, USE_TMP_FILE false)"
            )
        return digest.result().hexdigest()
