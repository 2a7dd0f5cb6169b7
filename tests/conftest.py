import os
import shutil
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings
from hypothesis.internal.constants_ast import Constants

from tests.support.harness import TestClock, Towline
from tests.support.outside import require
from tests.support.postgres import Cluster, find_binaries
from tests.support.price_server import price_list, price_server
from towline.core.store import migrate
from towline.core.store.postgres import Postgres
from towline.core.store.sqlite import FILE_NAME, Sqlite

pytest_plugins = ["tests.support.slack"]

settings.register_profile(
    "towline", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.register_profile("fresh", settings.get_profile("towline"), derandomize=False, print_blob=True)
settings.load_profile("towline")


@pytest.fixture(scope="session", autouse=True)
def same_examples_in_any_order():
    """Hypothesis also draws the constants of whichever modules are imported, so earlier tests would count."""
    with pytest.MonkeyPatch.context() as patch:
        if settings().derandomize:
            patch.setattr("hypothesis.internal.conjecture.providers._get_local_constants", Constants)
        yield


@pytest.fixture(scope="session")
def real_home():
    """For pip and npm, whose registry settings and caches are there."""
    return str(Path.home())


@pytest.fixture(autouse=True)
def own_home(real_home, tmp_path, tmp_path_factory, monkeypatch):
    """No test sees the settings or the home folder of whoever runs it."""
    for name in list(os.environ):
        if name.startswith(
            ("TOWLINE_", "SLACK_", "CLAUDE", "CODEX", "GEMINI", "ANTHROPIC", "OPENAI", "XDG_")
        ):
            monkeypatch.delenv(name)
    home = tmp_path_factory.mktemp("home")
    monkeypatch.setenv("HOME", str(home))
    yield home
    # A hook's resident process ends when its socket is deleted.
    for folder in (home, tmp_path):
        for socket_file in folder.glob("**/hooks/run/*"):
            socket_file.unlink(missing_ok=True)


@pytest.fixture(scope="session", autouse=True)
def own_price_list():
    """No test fetches the published price list."""
    with price_server(price_list(input_mtok=1)) as server, pytest.MonkeyPatch.context() as patch:
        patch.setattr("genai_prices.update_prices.DEFAULT_UPDATE_URL", server.url)
        yield


@pytest.fixture(scope="session")
def cluster():
    require(find_binaries(), "PostgreSQL")
    cluster = Cluster()
    cluster.execute("CREATE DATABASE migrated")
    migrate.upgrade(Postgres(cluster.url("migrated")))
    yield cluster
    cluster.remove()


@pytest.fixture(scope="session")
def migrated_sqlite(tmp_path_factory):
    path = tmp_path_factory.mktemp("migrated") / FILE_NAME
    migrate.upgrade(Sqlite(path))
    return path


@pytest.fixture(params=["sqlite", "postgres"])
def database(request):
    """Every test that starts a server runs on both. Override this fixture to run on one."""
    return request.param


@pytest.fixture
def database_url(database, request):
    """A new, migrated PostgreSQL database, or None for SQLite."""
    if database == "sqlite":
        yield None
        return
    cluster = request.getfixturevalue("cluster")
    name = cluster.create_database("migrated")
    yield cluster.url(name)
    cluster.execute(f"DROP DATABASE {name} WITH (FORCE)")


@pytest.fixture
def serve(tmp_path, database_url, migrated_sqlite):
    """`serve(config={...}, **settings)` starts a server. On PostgreSQL, a second call starts a replica."""
    started, clock = [], TestClock()

    def serve(config=None, **options):
        data_dir = tmp_path / f"data-{len(started)}"
        data_dir.mkdir()
        if database_url is None:
            shutil.copy(migrated_sqlite, data_dir)
        # Replicas share their database's clock.
        usual = {"database_url": database_url, "clock": clock if database_url else None}
        started.append(Towline(data_dir, config, **usual | options))
        return started[-1].start()

    yield serve
    for towline in reversed(started):
        towline.close()


@pytest.fixture
def towline(serve):
    return serve()
