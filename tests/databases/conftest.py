"""The `engine` fixture runs a test on each database. Only PostgreSQL is among the quick tests."""

import itertools
from datetime import date, datetime

import psycopg
import pytest

from tests.support import engines
from tests.support.outside import require
from towline.core.data_tools import DataTools

_COMMON = {
    "integer": "INTEGER",
    "big": "BIGINT",
    "money": "DECIMAL(9, 2)",
    "fine": "DECIMAL(12, 7)",
    "double": "DOUBLE PRECISION",
    "boolean": "BOOLEAN",
    "date": "DATE",
    "text": "VARCHAR(40)",
    "instant": "TIMESTAMP(6) WITH TIME ZONE",
    "clock": "TIMESTAMP(6)",
}
SQL_TYPES = {
    "duckdb": _COMMON | {"instant": "TIMESTAMPTZ"},
    # With a collation that puts a before B, and with no declared places.
    "postgresql": _COMMON | {"text": 'TEXT COLLATE "en-x-icu"', "fine": "NUMERIC"},
    # Its TIMESTAMP ends in 2038, so instants are kept as teams keep them, and the source says `timezone`.
    "mariadb": _COMMON | {"instant": "DATETIME(6)", "clock": "DATETIME(6)"},
    "trino": _COMMON,
}
_NAMES = itertools.count()


def _literal(value, engine):
    if isinstance(value, datetime):
        zoned = value.tzinfo and engine == "trino"
        return f"TIMESTAMP '{value:%Y-%m-%d %H:%M:%S.%f}{' UTC' if zoned else ''}'"
    if isinstance(value, date):
        return f"DATE '{value}'"
    if isinstance(value, str):
        return "'" + value.replace("'", "''") + "'"
    if isinstance(value, float):
        return f"{value:.17e}"
    return "NULL" if value is None else str(value)


def create(execute, engine, name, types, rows):
    """The first column is the primary key, if it is called `id` and the engine has those."""
    columns = [f'"{column}" {SQL_TYPES[engine].get(kind, kind)}' for column, kind in types.items()]
    columns += ["PRIMARY KEY (id)"] * ("id" in types and engine != "trino")
    execute(f"CREATE TABLE {name} ({', '.join(columns)})")
    # A table has no order of its own.
    rows = rows if engine == "duckdb" else rows[::-1]
    values = ", ".join(f"({', '.join(_literal(value, engine) for value in row)})" for row in rows)
    if rows:
        execute(f"INSERT INTO {name} VALUES {values}")


class Engine:
    def __init__(self, name, url, execute):
        self.name, self.url, self.execute = name, url, execute

    def table(self, types, rows):
        """The config of a source, on a new table."""
        name = f"t{next(_NAMES)}"
        create(self.execute, self.name, name, types, rows)
        return {"url": self.url, "table": name}


def _started(server):
    try:
        yield server.wait()
    finally:
        server.remove()


@pytest.fixture(scope="package")
def mariadb_server():
    require(engines.find_mariadb(), "MariaDB")
    yield from _started(engines.MariaDb())


@pytest.fixture(scope="package")
def trino_server():
    require(engines.find_trino(), "Trino, which `.ci/run` installs in build/engines,")
    yield from _started(engines.Trino())


@pytest.fixture(scope="package")
def mariadb(mariadb_server):
    return Engine("mariadb", mariadb_server.url(), mariadb_server.execute)


@pytest.fixture(scope="package")
def trino(trino_server):
    return Engine("trino", trino_server.url(), trino_server.execute)


@pytest.fixture(scope="package")
def postgresql(cluster):
    name = cluster.create_database()
    cluster.execute(f"ALTER DATABASE {name} SET TimeZone = 'Asia/Kolkata'")

    def execute(statement):
        with psycopg.connect(cluster.url(name), autocommit=True, options="-c TimeZone=UTC") as connection:
            cursor = connection.execute(statement)
            return cursor.fetchall() if cursor.description else []

    return Engine("postgresql", cluster.url(name), execute)


def slow_on(name):
    """The tests of one engine go to one worker, so that it is started once."""
    return [pytest.mark.slow, pytest.mark.xdist_group(name)]


@pytest.fixture(
    params=["postgresql", *(pytest.param(name, marks=slow_on(name)) for name in ("mariadb", "trino"))]
)
def engine(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def open_tools():
    opened = []

    def open_tools(config=None, agent=None, **sources):
        opened.append(DataTools(sources, config=config, agent=agent, clock=lambda: 1_800_000_000_000_000))
        return opened[-1]

    yield open_tools
    for tools in opened:
        tools.close()
