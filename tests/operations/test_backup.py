"""`towline backup`, `restore` and `move-to-postgres`."""

import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import count

import psycopg
import pytest

from tests.fixtures import dumps
from tests.operations.conftest import Site, on_sqlite
from tests.support.harness import eventually
from tests.support.postgres import free_port
from towline.core.base.errors import TowlineError
from towline.core.store import copy
from towline.core.store.postgres import Postgres
from towline.core.store.sqlite import FILE_NAME, Sqlite

LATEST = dumps.RELEASES[-1]


@pytest.fixture
def filled(new_site, database):
    site = new_site(database)
    dumps.load(LATEST, site.database)
    return site


def succeeds(result):
    assert result.returncode == 0, result.stderr
    return result.stdout


def fails(result):
    assert result.returncode == 1 and "Traceback" not in result.stderr, result.stderr
    return result.stderr


def test_a_backup_of_either_database_restores_to_either_row_for_row(filled, new_site, tmp_path):
    expected, file = dumps.read(LATEST)[1], tmp_path / "out" / "nightly backup #1?.db"
    file.parent.mkdir()
    assert f"{sum(map(len, expected.values()))} rows" in succeeds(filled.cli("backup", file))
    assert [(path, path.stat().st_mode & 0o777) for path in file.parent.iterdir()] == [(file, 0o600)]
    folder, written = tmp_path / "new" / "data", file.read_bytes()
    for target in (Site(folder, None), new_site("postgres")):
        succeeds(target.cli("restore", file))
        assert dumps.contents(target.database) == expected
    assert [path for path in (folder, *folder.iterdir()) if path.stat().st_mode & 0o077] == []
    assert file.read_bytes() == written


def test_a_backup_made_while_serving_is_one_moment_and_goes_on_from_there(towline, database_url, new_site):
    agent, booked, stop = towline.agent(), [], threading.Event()
    site, restored = Site(towline.settings.data_dir, database_url), new_site("sqlite")
    file = restored.data_dir.parent / "backup.db"

    def spend():
        for number in count():
            if stop.wait(0.005):
                return
            booked.append(agent("spend.record", id=f"response-{number}", usd="1"))

    with ThreadPoolExecutor(1) as pool:
        spending = pool.submit(spend)
        before = eventually(lambda: len(booked))
        try:
            succeeds(site.cli("backup", file))
        finally:
            stop.set()
        spending.result()
    later = agent("leases.acquire", resource="deploy")
    copy.copy(Sqlite(file), restored.database)
    with restored.serving() as agent.towline:
        assert agent.towline.admin("ledger.check")["status"] == "ok"
        assert before <= float(agent("budgets.status")["spent_usd"]) <= len(booked)
        assert agent("leases.acquire", resource="deploy")["fencing_token"] > later["fencing_token"]


@on_sqlite
def test_a_move_takes_everything_and_leaves_the_rest_alone(filled, new_site):
    target, original = new_site("postgres"), filled.database.path.read_bytes()
    with psycopg.connect(target.url) as connection:
        connection.execute("CREATE TABLE theirs AS SELECT 1 AS id")
    succeeds(filled.cli("move-to-postgres", target.url))
    assert dumps.contents(target.database) == dumps.read(LATEST)[1] | {"theirs": [{"id": 1}]}
    assert filled.database.path.read_bytes() == original
    assert "already holds a Towline database" in fails(filled.cli("move-to-postgres", target.url))
    copy.back_up(target.database, file := filled.data_dir / "back.db")
    assert dumps.contents(Sqlite(file)) == dumps.read(LATEST)[1]


@on_sqlite
def test_a_move_is_refused_while_the_server_runs(towline, new_site):
    target = new_site("postgres")
    moving = Site(towline.settings.data_dir, None).cli("move-to-postgres", target.url)
    assert "Another Towline server is using" in fails(moving)
    assert dumps.contents(target.database) == {}


def test_a_copy_that_fails_half_way_leaves_nothing_and_can_be_repeated(new_site, database):
    good, damaged, target = new_site("sqlite"), new_site("sqlite"), new_site(database)
    for site in (good, damaged):
        dumps.load(LATEST, site.database)
    with closing(sqlite3.connect(damaged.database.path)) as connection:
        connection.execute("DROP TABLE yield_requests")
    with pytest.raises(TowlineError, match="Nothing was copied: no such table"):
        copy.copy(damaged.database, target.database)
    assert dumps.contents(target.database) == {}
    copy.copy(good.database, target.database)
    assert dumps.contents(target.database) == dumps.read(LATEST)[1]


@on_sqlite
@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda whole: b"", "not a Towline database"),
        (lambda whole: b"region,revenue\n" * 100, "not a database"),
        (lambda whole: whole[: len(whole) // 2], "malformed"),
    ],
    ids=["empty", "text", "cut short"],
)
def test_a_file_that_is_no_whole_backup_is_refused(filled, tmp_path, spoil, cause):
    (file := tmp_path / "backup.db").write_bytes(spoil(filled.database.path.read_bytes()))
    with pytest.raises(TowlineError, match=cause):
        copy.copy(Sqlite(file), Sqlite(tmp_path / "new" / FILE_NAME))
    assert not (tmp_path / "new").exists()


@on_sqlite
def test_each_mistake_is_named_and_overwrites_nothing(filled, tmp_path, cluster):
    source, existing = filled.database, tmp_path / "existing.db"
    existing.write_text("precious")
    original = source.path.read_bytes()
    cluster.execute("CREATE DATABASE latin TEMPLATE template0 ENCODING 'LATIN1' LOCALE 'C'")
    unreachable = Postgres(f"postgresql://towline:a-password@127.0.0.1:{free_port()}/towline")
    for attempt, origin, destination, cause in (
        (copy.back_up, source, existing, "already exists"),
        (copy.back_up, source, tmp_path / "missing" / "backup.db", "No such file or directory"),
        (copy.back_up, Sqlite(tmp_path / "typo" / FILE_NAME), tmp_path / "backup.db", "Check --data-dir"),
        (copy.back_up, unreachable, tmp_path / "backup.db", "Connection refused"),
        (copy.copy, source, Sqlite(existing / FILE_NAME), "Cannot use .*existing.db"),
        (copy.copy, source, filled.database, "already holds a Towline database"),
        (copy.move, source, unreachable, "Connection refused"),
        (copy.move, source, Postgres(cluster.url("latin")), "encoding is LATIN1"),
    ):
        with pytest.raises(TowlineError, match=cause) as refusal:
            attempt(origin, destination)
        assert "a-password" not in refusal.value.message
    assert sorted(tmp_path.iterdir()) == [existing, filled.data_dir]
    assert (existing.read_text(), source.path.read_bytes()) == ("precious", original)


@on_sqlite
def test_a_backup_from_a_later_release_is_refused(filled, new_site):
    with filled.database.engine().begin() as connection:
        connection.exec_driver_sql("UPDATE alembic_version SET version_num = '9999'")
    with pytest.raises(TowlineError, match="newer than this program"):
        copy.copy(filled.database, new_site("sqlite").database)
