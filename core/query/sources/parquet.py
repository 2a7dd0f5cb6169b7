"""Parquet, whose columns come typed. A small table is copied, and a large one is read where it lies."""

import hashlib
import json
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from itertools import accumulate

import duckdb

from towline.core.query.sources import labels, many_files
from towline.core.query.sources.column import Column, Typed
from towline.core.query.sources.config import Reading
from towline.core.query.sources.engine import DAMAGE, Connection, Engine, literal
from towline.core.query.sources.file_reader import FileReader
from towline.core.query.sources.files import File
from towline.core.query.sources.infer import infer
from towline.core.query.sources.load import SAMPLE_ROWS, check_types, fields_of, load, names_of, remarks_on
from towline.core.query.sources.model import FieldType, Remark, SourceError, Table, shown
from towline.core.query.sources.numbers import MACHINE_DIGITS, MAX_DIGITS
from towline.core.query.sources.stage import RawColumn, Stage, check_width

IN_PLACE_FROM_ROWS = 100_000
IN_PLACE_FROM_BYTES = 64 * 1024**2


def as_text(sql_type: str, column: str) -> tuple[FieldType, str]:
    """The type of a column of DuckDB's, and its cells as text that loses nothing."""
    if sql_type.endswith("]") or sql_type.startswith(("STRUCT", "MAP", "UNION")):
        return "text", f"to_json({column})::VARCHAR"
    if sql_type == "BLOB":
        return "text", f"lower(hex({column}))"
    if sql_type.startswith("TIMESTAMP"):
        return "timestamp", f"{column}::VARCHAR"
    if sql_type.startswith("DECIMAL"):
        return "decimal", f"{column}::VARCHAR"
    if sql_type.endswith(("INT", "INTEGER")):
        return "integer", f"{column}::VARCHAR"
    others: dict[str, FieldType] = {"FLOAT": "float", "DOUBLE": "float", "DATE": "date", "BOOLEAN": "boolean"}
    return others.get(sql_type, "text"), f"{column}::VARCHAR"


@dataclass
class _Scan:
    """All of the files, as the loader's `raw`."""

    sql: str
    """Gives each column as text (`c0`) and as it is stored (`n0`), and `file_number` and `rowid`."""
    files: str
    """Only the columns as they are stored, for a statement about one of very many."""
    stage: Stage
    sql_types: list[str]
    """Of the columns that the files hold. Those of their partitions come after them."""
    row_count: int
    partitions: str
    """One row for each file, with its partitions' columns."""


def load_files(name: str, owner: str, reader: FileReader, engine: Engine) -> Table:
    files, settings = reader.files, reader.settings
    with engine.loading() as (connection, folder), _damage(engine):
        scan = _scan(connection, engine, files, engine.hand_over(owner, files))
        size_bytes = sum(file.size for file in files)
        if not reader.may_stay or (scan.row_count < IN_PLACE_FROM_ROWS and size_bytes < IN_PLACE_FROM_BYTES):
            connection.execute(f"CREATE TEMP TABLE raw AS SELECT COLUMNS('^c') FROM ({scan.sql})")
            return load(name, owner, scan.stage, settings, connection, folder)

        names = names_of(scan.stage)
        check_types(names, settings)
        readings = _read(connection, scan, settings, names)
        fields = fields_of(dict(zip(names, readings, strict=True)))
        cells = [reading.sql for reading in readings]
        stored_count = len(scan.sql_types)
        cells[stored_count:] = [_by_file(connection, scan, each) for each in readings[stored_count:]]
        values = ", ".join(f"{cell} AS c{index}" for index, cell in enumerate(cells))
        connection.execute(
            f"CREATE SCHEMA {owner}; CREATE VIEW {owner}.data AS SELECT {values}, rowid FROM ({scan.sql})"
        )
    covered = [
        [[field.name, field.type, field.utc] for field in fields],
        [[file.version, many_files.partitions(file)] for file in files],
        settings.as_json(),
    ]
    data_hash = hashlib.sha256(json.dumps(covered).encode()).hexdigest()
    notes, doubts = remarks_on(scan.stage, readings)
    return Table(name, f"{owner}.data", fields, scan.row_count, data_hash, notes, doubts, in_place=True)


def _by_file(connection: Connection, scan: _Scan, partition: Typed) -> str:
    """A partition's typed value, from a list. DuckDB then skips the files that a filter on it leaves out."""
    typed = f"SELECT file_number, ({partition.sql})::VARCHAR FROM {scan.partitions}"
    values = dict(connection.execute(typed).fetchall())
    in_order = (values.get(number) for number in range(1, max(values, default=1) + 1))
    listed = ", ".join("NULL" if value is None else literal(value) for value in in_order)
    return f"([{listed}]::{partition.sql_type}[])[file_number]"


@contextmanager
def _damage(engine: Engine) -> Iterator[None]:
    try:
        yield
    except duckdb.Error as error:
        engine.raise_if_a_file_failed(error)
        if type(error) not in DAMAGE:
            raise
        raise SourceError(
            "The file is not Parquet, or is damaged. Write it again, or set `format`."
        ) from None


def _read_parquet(urls: list[str]) -> str:
    listed = ", ".join(map(literal, urls))
    return f"read_parquet([{listed}], hive_partitioning = false, union_by_name = {len(urls) > 1})"


def _columns(connection: Connection, urls: list[str]) -> dict[str, str]:
    return {row[0]: row[1] for row in connection.execute(f"DESCRIBE FROM {_read_parquet(urls)}").fetchall()}


def _scan(connection: Connection, engine: Engine, files: list[File], urls: list[str]) -> _Scan:
    schemas, counts = [], list[int]()
    for file, url in zip(files, urls, strict=True):
        with many_files.naming(file) if len(files) > 1 else nullcontext(), _damage(engine):
            schemas.append(_columns(connection, [url]))
            counts += connection.execute(f"SELECT count(*) FROM {_read_parquet([url])}").fetchall()[0]
    notes = many_files.check_columns(files, schemas)
    _check_types_agree(files, schemas)
    stored = _columns(connection, urls)
    _check_no_place_is_lost(files, schemas, stored)
    check_width(len(stored))
    starts = list(accumulate(counts, initial=0))

    columns, cells = [], []
    for index, (name, sql_type) in enumerate(stored.items()):
        kind, text = as_text(sql_type, f"n{index}")
        columns.append(RawColumn(name, kind, "."))
        cells.append(f"n{index}, {text} AS c{index}")
    # Both the scan and the list of files have `file_index`, so one expression gives a partition in either.
    found = [many_files.partitions(file) for file in files]
    of_file = [
        f"{starts}[file_index::BIGINT + 1]::BIGINT AS position",
        "file_index::BIGINT + 1 AS file_number",
    ]
    for name in dict.fromkeys(name for each in found for name in each if name not in stored):
        values = ", ".join("NULL" if each.get(name) is None else literal(each[name]) for each in found)
        of_file.append(f"[{values}][file_index::BIGINT + 1]::VARCHAR AS c{len(columns)}")
        columns.append(RawColumn(name))
    cells += [*of_file[1:], f"{starts}[file_index::BIGINT + 1] + file_row_number AS rowid"]
    aliases = ", ".join(f"n{index}" for index in range(len(stored)))

    def file_at(rowid: int) -> int:
        return min(bisect_right(starts, rowid), len(files)) - 1

    stage = Stage(columns, number=lambda rowid: rowid - starts[file_at(rowid)] + 1, notes=notes)
    if len(files) > 1:
        stage.file_of = lambda rowid: many_files.base_name(files[file_at(rowid)])
    filled = [index for index, count in enumerate(counts) if count]
    stage.notes += many_files.notes_on_copies([files[index] for index in filled])
    return _Scan(
        f"SELECT {', '.join(cells)} FROM {_read_parquet(urls)} files({aliases})",
        _read_parquet(urls),
        stage,
        list(stored.values()),
        starts[-1],
        f"(SELECT {', '.join(of_file)} FROM unnest({filled}) files(file_index))",
    )


def _check_types_agree(files: list[File], schemas: list[dict[str, str]]) -> None:
    """DuckDB would make floats of exact numbers, or text of anything, to fit a column's types together."""

    def kind(sql_type: str) -> str:
        if sql_type.startswith("TIMESTAMP"):
            return "instant" if sql_type.endswith("ZONE") else "clock reading"
        if sql_type == "BLOB":
            return "binary"
        return as_text(sql_type, "")[0].replace("integer", "decimal")

    first: dict[str, tuple[File, str]] = {}
    for file, schema in zip(files, schemas, strict=True):
        for name, sql_type in schema.items():
            if sql_type == '"NULL"':
                continue
            other, its_type = first.setdefault(name, (file, sql_type))
            if kind(sql_type) != kind(its_type):
                raise _different_types(name, f"{shown(its_type)} in {shown(other.name)}", sql_type, file)


def _check_no_place_is_lost(files: list[File], schemas: list[dict[str, str]], stored: dict[str, str]) -> None:
    """Where two decimals together need more than 38 digits, DuckDB would round the finer one."""

    def places(sql_type: str) -> int:
        return _digits_and_places(sql_type)[1] if as_text(sql_type, "")[0] == "decimal" else 0

    for file, schema in zip(files, schemas, strict=True):
        for name, sql_type in schema.items():
            if places(sql_type) > places(stored[name]):
                raise _different_types(name, f"{shown(stored[name])} in the other files", sql_type, file)


def _digits_and_places(decimal_type: str) -> tuple[int, int]:
    digits, places = decimal_type.removeprefix("DECIMAL(").removesuffix(")").split(",")
    return int(digits), int(places)


def _different_types(name: str, elsewhere: str, sql_type: str, file: File) -> SourceError:
    fix = "Write the files with the same types."
    return SourceError(
        Remark(
            f"Column {shown(name)} is {elsewhere}, but {shown(sql_type)} in {shown(file.name)}. {fix}",
            f"A column has different types in different files. {fix}",
        ),
        code="source_ambiguous",
    )


def _read(connection: Connection, scan: _Scan, settings: Reading, names: list[str]) -> list[Typed]:
    """The readings that a copy would get. Only a column whose stored type does not decide is scanned."""
    rows = f"(SELECT *, rowid AS position FROM ({scan.sql}))"
    stored_count = len(scan.sql_types)
    declared = [
        settings.types.get(name, raw.type) for name, raw in zip(names, scan.stage.columns, strict=True)
    ]
    as_stored = [
        index < stored_count and declared[index] == raw.type and settings.null_values is None
        for index, raw in enumerate(scan.stage.columns)
    ]
    readings = {
        index: typed
        for index in range(stored_count)
        if as_stored[index] and (typed := _as_stored(connection, scan, settings, index))
    }
    first_cells = _first_cells(connection, rows, [n for n in range(stored_count) if n not in readings])
    first_cells |= _first_cells(connection, scan.partitions, range(stored_count, len(names)))

    open_columns: dict[int, Column] = {}
    for index, cells in first_cells.items():
        raw = scan.stage.columns[index]
        column = Column(
            connection,
            scan.stage,
            settings,
            names[index],
            f"c{index}",
            rows if index < stored_count else scan.partitions,
            declared[index],
            raw.decimal_mark,
            raw.all_text,
            cells,
        )
        if as_stored[index] and raw.type == "text":
            readings[index] = labels.checked_for_order(
                column, Typed("text", "VARCHAR", f"nfc_normalize(c{index})")
            )
        else:
            open_columns[index] = column
    readings |= zip(open_columns, infer(list(open_columns.values())), strict=True)
    return [readings[index] for index in range(len(names))]


def _first_cells(connection: Connection, rows: str, indexes: Sequence[int]) -> dict[int, list[str | None]]:
    if not indexes:
        return {}
    cells = ", ".join(f"c{index}" for index in indexes)
    sample = connection.execute(f"SELECT {cells} FROM {rows} LIMIT {SAMPLE_ROWS}").fetchall()
    return {index: [row[place] for row in sample] for place, index in enumerate(indexes)}


def _as_stored(connection: Connection, scan: _Scan, settings: Reading, index: int) -> Typed | None:
    """None for text, and for a column with a value such as infinity, which no type of Towline's has."""
    cell, stored = f"n{index}", scan.sql_types[index]

    def any_row(condition: str) -> bool:
        # The statistics in a file's footer usually answer this.
        column = f"SELECT #{index + 1} AS {cell} FROM {scan.files}"
        return bool(connection.execute(f"FROM ({column}) WHERE {condition} LIMIT 1").fetchall())

    match scan.stage.columns[index].type:
        case "boolean":
            return Typed("boolean", "BOOLEAN", cell)
        case "integer":
            sql_type = "HUGEINT" if any_row(f"{cell} <= -{10**18} OR {cell} >= {10**18}") else "BIGINT"
            return Typed("integer", sql_type, f"{cell}::{sql_type}")
        case "decimal":
            digits, scale = _digits_and_places(stored)
            sql_type = f"DECIMAL({MACHINE_DIGITS if digits <= MACHINE_DIGITS else MAX_DIGITS},{scale})"
            return Typed("decimal", sql_type, f"{cell}::{sql_type}", scale) if scale < MAX_DIGITS else None
        case "float" if not any_row(f"{cell} IN ('inf'::{stored}, '-inf'::{stored})"):
            # By way of text, a short float's 0.1 stays 0.1.
            value = cell if stored == "DOUBLE" else f"c{index}::DOUBLE"
            return Typed("float", "DOUBLE", f"nullif({value}, 'NaN'::DOUBLE)")
        case "date" if not any_row(f"{cell} NOT BETWEEN '0001-01-01' AND '9999-12-31'"):
            return Typed("date", "DATE", cell)
        case "timestamp" if stored.endswith("ZONE") or not settings.timezone:
            # Nanoseconds reach no further than this.
            first, last = ("1678", "2261") if stored == "TIMESTAMP_NS" else ("0001", "9999")
            if not any_row(f"{cell} NOT BETWEEN '{first}-01-01' AND '{last}-12-31 23:59:59.999999'"):
                return Typed("timestamp", "TIMESTAMP", f"{cell}::TIMESTAMP", utc=stored.endswith("ZONE"))
    return None
