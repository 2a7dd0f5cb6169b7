import os
import subprocess
import sys
from contextlib import ExitStack, closing
from itertools import count
from typing import NamedTuple

import httpx
import pytest

from tests.support.harness import ADMIN_TOKEN, NO_CERTIFICATES, Api, Towline
from towline.core.store.postgres import Postgres
from towline.core.store.sqlite import FILE_NAME, Sqlite

on_postgres = pytest.mark.parametrize("database", ["postgres"])
on_sqlite = pytest.mark.parametrize("database", ["sqlite"])
TOWLINE = [sys.executable, "-m", "towline.cli"]


class Site(NamedTuple):
    """Where an installation keeps its data."""

    data_dir: os.PathLike
    url: str | None

    @property
    def database(self):
        return Postgres(self.url) if self.url else Sqlite(self.data_dir / FILE_NAME)

    @property
    def environment(self):
        return os.environ | {"TOWLINE_DATA_DIR": str(self.data_dir), "TOWLINE_DATABASE_URL": self.url or ""}

    def cli(self, *arguments):
        command = [*TOWLINE, *map(str, arguments)]
        return subprocess.run(command, env=self.environment, capture_output=True, text=True, timeout=120)

    def serving(self, **options):
        return closing(Towline(self.data_dir, database_url=self.url, **options).start())


@pytest.fixture
def new_site(tmp_path, request):
    """`new_site(kind)` is a data folder and a database that Towline has never used."""
    numbers = count()

    def new_site(kind):
        data_dir = tmp_path / f"site-{next(numbers)}"
        data_dir.mkdir()
        if kind == "sqlite":
            return Site(data_dir, None)
        cluster = request.getfixturevalue("cluster")
        return Site(data_dir, cluster.url(cluster.create_database()))

    return new_site


class Process:
    """`towline serve` as users start it."""

    def __init__(self, stack, site, environment, log):
        environment = site.environment | {"TOWLINE_ADMIN_TOKEN": ADMIN_TOKEN} | environment
        self.log = log
        with log.open("ab") as errors:
            self.process = stack.enter_context(
                subprocess.Popen(
                    [*TOWLINE, "serve", "--port=0"], env=environment, stdout=subprocess.PIPE, stderr=errors
                )
            )
        stack.callback(self.process.kill)
        self.http = stack.enter_context(httpx.Client(timeout=60, verify=NO_CERTIFICATES))
        self.admin = Api(self, ADMIN_TOKEN)

    def ready(self):
        greeting = self.process.stdout.readline().decode()
        assert greeting.startswith("Towline is serving on"), self.log.read_text()
        self.url = greeting.split()[-1]
        return self

    def agent(self, name):
        api = Api(self, self.admin("tokens.create", name=name)["token"])
        api.identity = api("agents.register", host="ci", session="one")["identity"]
        return api


@pytest.fixture
def spawn(tmp_path):
    numbers = count()
    with ExitStack() as stack:
        yield lambda site, **environment: Process(stack, site, environment, tmp_path / f"{next(numbers)}.log")


def status_of(server, path):
    return server.http.get(server.url + path).status_code


def assert_told_to_retry(response, status=503):
    assert (response.status_code, response.headers.get("Retry-After")) == (status, "1"), response.text
    assert response.json()["retryable"]
