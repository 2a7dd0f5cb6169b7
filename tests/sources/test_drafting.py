"""`towline sources add` prints a config that works as it stands."""

import secrets
import sqlite3
import tomllib
from contextlib import closing

import duckdb
import psycopg
import pytest

from tests.query.test_cli import towline_
from tests.sources.conftest import rows, save
from towline import DataTools

SHOP = """
    CREATE TABLE people (id INT PRIMARY KEY, name TEXT);
    CREATE TABLE tasks (a INT, b INT, title TEXT, PRIMARY KEY (a, b));
    CREATE TABLE "Order Lines" (
        buyer_id INT REFERENCES people, seller_id INT REFERENCES people (id), x INT, y INT, amount INT,
        FOREIGN KEY (x, y) REFERENCES tasks (a, b));
    INSERT INTO people VALUES (1, 'Ann'), (2, 'Bo');
    INSERT INTO tasks VALUES (1, 2, 'right'), (2, 1, 'wrong');
    INSERT INTO "Order Lines" VALUES (1, 2, 1, 2, 5), (1, 2, 1, 2, 6);
"""


@pytest.fixture(params=["sqlite", "duckdb", "postgres"])
def shop(request, tmp_path):
    if request.param == "postgres":
        cluster, name = request.getfixturevalue("cluster"), f"shop_{secrets.token_hex(4)}"
        cluster.execute(f"CREATE DATABASE {name}")
        with psycopg.connect(cluster.url(name), autocommit=True) as database:
            database.execute(SHOP)
        return cluster.url(name)
    path = tmp_path / "shop.db"
    with closing(sqlite3.connect(path) if request.param == "sqlite" else duckdb.connect(path)) as database:
        (database.executescript if request.param == "sqlite" else database.execute)(SHOP)
    return str(path)


def test_the_draft_has_every_table_and_a_join_for_each_foreign_key(shop, tmp_path, monkeypatch):
    monkeypatch.setenv("DATABASE_URL", shop)
    drafted = towline_("sources", "add", shop).stdout
    sources = tomllib.loads(drafted)["sources"]
    (tasks,) = sources.keys() - {"people", "order_lines"}
    assert tasks != "tasks", "Towline has a source of that name"
    with DataTools(config=save(tmp_path / "towline.toml", drafted)) as tools:
        answer = tools.ask(f"sum amount by buyer.name, seller.name, {tasks}.title from order_lines")
    assert rows(answer) == [["Ann", "Bo", "right", 11]]

    some = towline_("sources", "add", shop, "--table", "order*", "--table", "people")
    assert tomllib.loads(some.stdout)["joins"]["order_lines"].keys() == {"buyer", "seller"}
    assert "tasks, which is not among the sources" in some.stderr


def test_a_password_is_never_printed(cluster):
    cluster.execute(f"CREATE DATABASE {(name := f'shop_{secrets.token_hex(4)}')}")
    with psycopg.connect(cluster.url(name), autocommit=True) as database:
        database.execute(SHOP)
    url = cluster.url(name).replace("@", ":made-up@")
    drafted, failed = (towline_("sources", "add", each) for each in (url, url.replace(name, "absent")))
    assert tomllib.loads(drafted.stdout)["sources"]["people"]["url_env"] == "DATABASE_URL"
    assert failed.exit_code == 1 and not failed.stdout and "does not exist" in failed.stderr
    assert "made-up" not in drafted.output + failed.output
