"""Several files as one table. Each has its own header and totals, and the types are decided over them all."""

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path, PurePosixPath
from urllib.parse import unquote

from towline.core.query.sources.config import Reading
from towline.core.query.sources.engine import Connection, literal
from towline.core.query.sources.files import MAX_FILE_BYTES, File, check_size
from towline.core.query.sources.load import names_of, read_body
from towline.core.query.sources.model import Doubt, Remark, SourceError, shown
from towline.core.query.sources.stage import RawColumn, Stage, check_width

StageOne = Callable[[File, Reading, Connection, Path], Stage]

MAX_NOTES = 5
_NO_PARTITION = "__HIVE_DEFAULT_PARTITION__"


def partitions(file: File) -> dict[str, str | None]:
    """The values that folders such as `year=2026` give to each of a file's rows."""
    pairs = (folder.partition("=") for folder in PurePosixPath(file.name).parts[:-1])
    return {
        unquote(key): None if value in (_NO_PARTITION, "NULL") else unquote(value)
        for key, equals, value in pairs
        if key and equals
    }


def base_name(file: File) -> str:
    """For a remark about one column, which must not show the value of a partition."""
    return "/".join(part for part in PurePosixPath(file.name).parts if "=" not in part)


def about(file: File, remark: Remark) -> Remark:
    return Remark(f"In {shown(file.name)}: {remark.text}", f"In one of its files: {remark.bare}")


@contextmanager
def naming(file: File) -> Iterator[None]:
    try:
        yield
    except SourceError as error:
        raise SourceError(about(file, error.remark), code=error.code) from None


def check_columns(files: Sequence[File], columns: Sequence[Collection[str]]) -> list[Remark]:
    """A table may have gained columns over time. A file with columns of its own is of another table."""
    widest = max(range(len(files)), key=lambda index: len(columns[index]))
    notes: list[Remark] = []
    for file, names in zip(files, columns, strict=True):
        if other := [name for name in names if name not in columns[widest]]:
            fix = "Give the files the same columns, or choose some with a pattern."
            raise SourceError(
                Remark(
                    f"{shown(file.name)} has a column {shown(other[0])}, which {shown(files[widest].name)} "
                    f"does not. {fix}",
                    f"Its files have different columns. {fix}",
                ),
                code="source_ambiguous",
            )
        if not notes and (lacking := [name for name in columns[widest] if name not in names]):
            notes.append(
                Remark(
                    f"Column {shown(lacking[0])} is empty where a file lacks it, as {shown(file.name)} does.",
                    "A column is empty where a file lacks it.",
                )
            )
    return notes


def notes_on_copies(files: Sequence[File]) -> list[Remark]:
    """A second download, such as `sales (1).csv`, is easily left in a folder. `files` are those with rows."""
    first: dict[tuple[str, PurePosixPath], File] = {}
    for file in files:
        other = first.setdefault((file.version, PurePosixPath(file.name).parent), file)
        if other is not file:
            said = "are the same, byte for byte, and both are counted."
            return [Remark(f"{shown(other.name)} and {shown(file.name)} {said}", f"Two of its files {said}")]
    return []


def stage(
    files: list[File], stage_one: StageOne, settings: Reading, connection: Connection, folder: Path
) -> Stage:
    """Fill `raw` with the rows of data of each file in turn, matching the columns by name."""
    columns: dict[str, RawColumn] = {}
    stages: list[Stage] = []
    named: list[list[str]] = []
    filled: list[File] = []
    text_chars = 0
    connection.execute("CREATE TEMP TABLE joined (file INTEGER, position BIGINT)")
    for number, file in enumerate(files):
        with naming(file):
            part = stage_one(file, settings, connection, folder)
            names = names_of(part)
            read_body(connection, part, settings, names)
        stages.append(part)
        text_chars += part.text_chars
        check_size(text_chars, MAX_FILE_BYTES, "Unpacked, its files are")
        named.append([name for name, column in zip(names, part.columns, strict=True) if column.name])
        cells = {
            name: (column, f"c{index}")
            for index, (name, column) in enumerate(zip(names, part.columns, strict=True))
        }
        for name, value in partitions(file).items():
            cells.setdefault(name, (RawColumn(name), "NULL" if value is None else literal(value)))
        for name, (column, _) in cells.items():
            if name not in columns:
                connection.execute(f"ALTER TABLE joined ADD COLUMN c{len(columns)} VARCHAR")
            columns[name] = _alike(columns.get(name, column), column)
        check_width(len(columns))
        values = ", ".join(cells[name][1] if name in cells else "NULL" for name in columns)
        insert = f"INSERT INTO joined SELECT {number}, position, {values} FROM body"
        [(row_count,)] = connection.execute(insert).fetchall()
        connection.execute("DROP TABLE raw")
        if row_count:
            filled.append(file)
    listed = ", ".join(f"c{index}" for index in range(len(columns)))
    connection.execute(f"CREATE TEMP TABLE raw AS SELECT {listed} FROM joined")

    def origin(rowid: int) -> tuple[int, int]:
        [(number, position)] = connection.execute(
            f"SELECT file, position FROM joined WHERE rowid = {rowid}"
        ).fetchall()
        return number, stages[number].number(position)

    first = stages[0]
    # JSON's records name their own keys, so there a file may have any.
    notes = check_columns(files, named) if first.typed_by_hand else []
    return Stage(
        [replace(column, name=column.name and name) for name, column in columns.items()],
        number=lambda rowid: origin(rowid)[1],
        file_of=lambda rowid: base_name(files[origin(rowid)[0]]),
        word=first.word,
        typed_by_hand=first.typed_by_hand,
        only_data=True,
        separator=_separator(files, stages),
        notes=notes + notes_on_copies(filled) + _notes(files, stages),
        doubts=_doubts(files, stages),
    )


def _alike(one: RawColumn, other: RawColumn) -> RawColumn:
    """What two files agree on about a column."""
    return RawColumn(
        one.name,
        one.type if one.type == other.type else None,
        one.decimal_mark or other.decimal_mark,
        one.all_text and other.all_text,
    )


def _separator(files: list[File], stages: list[Stage]) -> str | None:
    """Files with different separators come from programs that may also mean different things by 1.234."""
    for file, part in zip(files, stages, strict=True):
        if part.separator != stages[0].separator:
            fix = "Save them alike, or make them separate sources."
            raise SourceError(
                Remark(
                    f"{shown(files[0].name)} and {shown(file.name)} have different separators. {fix}",
                    f"Its files have different separators. {fix}",
                ),
                code="source_ambiguous",
            )
    return stages[0].separator


def _notes(files: list[File], stages: list[Stage]) -> list[Remark]:
    notes = [about(file, note) for file, part in zip(files, stages, strict=True) for note in part.notes]
    if len(notes) <= MAX_NOTES:
        return notes
    return [*notes[:MAX_NOTES], Remark.plain(f"There are {len(notes) - MAX_NOTES:,} more such notes.")]


def _doubts(files: list[File], stages: list[Stage]) -> list[Doubt]:
    """A choice holds for every file, so each is offered once."""
    doubts: dict[tuple[str, ...], Doubt] = {}
    for file, part in zip(files, stages, strict=True):
        for doubt in part.doubts:
            doubts.setdefault(tuple(doubt.choices), replace(doubt, remark=about(file, doubt.remark)))
    return list(doubts.values())
