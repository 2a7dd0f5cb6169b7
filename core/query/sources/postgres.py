"""A copy of a table or view of a PostgreSQL database."""

from collections.abc import Hashable
from pathlib import Path

from psycopg import sql

from towline.core.query.sources.config import Reading
from towline.core.query.sources.databases.database import Column, Relation
from towline.core.query.sources.databases.postgres import Postgres
from towline.core.query.sources.engine import LOAD_TIMEOUT_SECONDS, Connection
from towline.core.query.sources.model import SourceError
from towline.core.query.sources.stage import RawColumn, Reader, Stage, check_staged, stage_csv


def _cell(column: Column) -> sql.Composed:
    text = '::text COLLATE "C"' if column.type == "text" else ""
    return sql.Identifier(column.name) + sql.SQL("::numeric" if column.stored_as == "money" else text)


def _select(relation: Relation) -> sql.Composed:
    cells = sql.SQL(", ").join(map(_cell, relation.columns))
    return sql.SQL("SELECT {} FROM {}").format(cells, sql.Identifier(*relation.names))


class PostgresReader(Reader):
    def __init__(self, settings: Reading, url: str) -> None:
        super().__init__(settings)
        self._url = url
        self._relation = Relation((), ())
        self._version: Hashable = None

    def version(self) -> Hashable:
        if not self.settings.table:
            raise SourceError("Set `table` to the table or view to read.")
        with Postgres(self._url, LOAD_TIMEOUT_SECONDS) as database:
            relation = database.describe(self.settings.table)
            if relation.version is None or relation != self._relation:
                # Something in the cluster was written. A checksum made there says whether it was this table.
                checksum = sql.SQL("SELECT count(*), sum(hashtextextended(ROW(t.*)::text, 0)) FROM ({}) t")
                [figures] = database.rows(checksum.format(_select(relation)).as_string())
                self._relation, self._version = relation, (relation.columns, figures)
            return self._version

    def stage(self, connection: Connection, folder: Path) -> Stage:
        # A table has no order of its own, and an update moves a row.
        columns = self._relation.columns
        key = sorted((each.key_rank, position) for position, each in enumerate(columns, 1) if each.key_rank)
        order = [position for _, position in key] or range(1, len(columns) + 1)
        statement = sql.SQL("COPY ({} ORDER BY {}) TO STDOUT (FORMAT csv)").format(
            _select(self._relation), sql.SQL(", ").join(map(sql.Literal, order))
        )
        path = folder / "table.csv"
        with (
            path.open("wb") as file,
            Postgres(self._url, LOAD_TIMEOUT_SECONDS) as database,
            database.working(),
            database.connection.cursor().copy(statement) as copy,
        ):
            size = 0
            for block in copy:
                size += file.write(block)
                check_staged(size)
        stage_csv(connection, path, len(columns), r"delim = ',', new_line = '\n', allow_quoted_nulls = false")
        return Stage([RawColumn(column.name, column.type, ".") for column in columns])
