"""`towline query` on a file, as a whole process, beside DuckDB alone and the last release."""

import asyncio
import shutil
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

import duckdb

from benchmarks import inputs, servers
from benchmarks.measure import ROUNDS, Figure, Row, run
from benchmarks.servers import BIN, RELEASED, RELEASED_BIN

QUESTION = "sum revenue by region"
BY_REGION = "SELECT region, sum(revenue) FROM {} GROUP BY region"
SETTLE_SECONDS = 3.5
"""A file that changed a moment ago is checked more closely."""
LARGE_ROUNDS = 3


def _towline(path: Path, programs: Path = BIN) -> list[object]:
    return [programs / "towline", "query", path, QUESTION]


def _duckdb(sql: str) -> list[object]:
    return [sys.executable, "-c", f"import duckdb; print(duckdb.execute({sql!r}).fetchall())"]


def _time(figure: Figure, command: Sequence[object], home: Path) -> None:
    printed, milliseconds = run(command, servers.bare_environment(home))
    assert b"North" in printed, printed
    figure.values.append(milliseconds)


def _forget(home: Path) -> None:
    shutil.rmtree(home / ".cache", ignore_errors=True)


async def small_csv() -> list[Row]:
    ours, theirs = Figure("Towline", "ms"), Figure(RELEASED, "ms")
    with tempfile.TemporaryDirectory(dir=servers.SCRATCH) as folder:
        home = Path(folder)
        path = inputs.sales(home, 200)
        await asyncio.sleep(SETTLE_SECONDS)
        for _ in range(3 * ROUNDS):
            _time(ours, _towline(path), home)
            _time(theirs, _towline(path, RELEASED_BIN), home)
    return [Row("`towline query` on a small CSV", ours, theirs, 0.5)]


async def large_parquet() -> list[Row]:
    first, again, alone = Figure("Towline", "ms"), Figure("Towline", "ms"), Figure("DuckDB alone", "ms")
    with tempfile.TemporaryDirectory(dir=servers.SCRATCH) as folder:
        home = Path(folder)
        path = home / "sales.parquet"
        with duckdb.connect() as connection:
            rows = connection.read_csv(str(inputs.sales(home, 5_000_000)), dtype={"revenue": "DECIMAL(9, 2)"})
            rows.write_parquet(str(path))
        await asyncio.sleep(SETTLE_SECONDS)
        for _ in range(ROUNDS):
            _forget(home)
            _time(first, _towline(path), home)
            _time(again, _towline(path), home)
            _time(alone, _duckdb(BY_REGION.format(f"'{path}'")), home)
    work = "`towline query` on a Parquet file of 5,000,000 rows"
    return [Row(f"{work}, first time", first, alone, 5), Row(f"{work}, again", again, alone, 5)]


async def large_csv() -> list[Row]:
    """DuckDB, like Towline, decides the types from every row and keeps the table."""
    first, again, alone = Figure("Towline", "ms"), Figure("Towline", "ms"), Figure("DuckDB alone", "ms")
    with tempfile.TemporaryDirectory(dir=servers.SCRATCH) as folder:
        home = Path(folder)
        path = inputs.sales(home, 10_000_000)
        load = f"CREATE TABLE sales AS FROM read_csv('{path}', sample_size = -1)"
        await asyncio.sleep(SETTLE_SECONDS)
        for _ in range(LARGE_ROUNDS):
            _forget(home)
            _time(first, _towline(path), home)
            _time(again, _towline(path), home)
            _time(alone, _duckdb(f"{load}; {BY_REGION.format('sales')}"), home)
    work = "First answer from a CSV of 10,000,000 rows"
    return [
        Row(work, first, alone, 1.25),
        Row(f"{work}, after a restart", again, Figure("the limit", "ms", [1000]), 1),
    ]
