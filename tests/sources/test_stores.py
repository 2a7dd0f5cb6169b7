"""Sources in a store that speaks S3. Every client here is given a loopback address and made-up keys."""

import gzip
import os
import secrets
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from tests.sources.conftest import rows, save
from tests.support.postgres import free_port
from tests.support.s3 import KEYS, running_store
from towline import DataTools
from towline.core.query.sources import s3
from towline.core.query.sources.model import SourceError

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def store():
    with running_store() as store:
        yield store


@pytest.fixture(autouse=True)
def bucket(store, monkeypatch):
    for name in [name for name in os.environ if name.upper().startswith("AWS_") or "PROXY" in name.upper()]:
        monkeypatch.delenv(name)
    for name, value in (KEYS | {"AWS_ENDPOINT_URL": store.endpoint}).items():
        monkeypatch.setenv(name, value)
    store.put(name := f"b{secrets.token_hex(6)}")
    return name


def test_an_object_a_folder_and_a_pattern(store, bucket, source):
    store.put(f"{bucket}/sales/year=2025/a b.csv", b"k;v\nx;1,5\n")
    store.put(f"{bucket}/sales/year=2026/b.csv.gz", gzip.compress(b"k;v\ny;2\n"))
    store.put(f"{bucket}/sales/year=2026/")
    store.put(f"{bucket}/sales/_SUCCESS", b"x")
    store.put(f"{bucket}/sales-old/c.csv", b"k;v\nz;9\n")
    assert source(path=f"s3://{bucket}/sales/year=2025/a b.csv")["v"] == [1.5]
    for key in ("sales", "sales/", "sales/year=*"):
        assert source(url=f"s3://{bucket}/{key}")["year"] == [2025, 2026]
    assert source(url=f"s3://{bucket}/**/*.gz")["k"] == ["y"]


@pytest.mark.parametrize(
    "log", ["_delta_log/0.json", ".hoodie/hoodie.properties", "metadata/1.metadata.json"]
)
def test_a_table_with_a_log_is_refused_however_its_files_are_named(store, bucket, source, log):
    store.put(f"{bucket}/lake/data/y=1/a.csv", b"v\n1\n")
    assert source(url=f"s3://{bucket}/lake/data/y=1/")["v"] == [1]
    store.put(f"{bucket}/lake/{log}", b"{}")
    for named in ("lake", "**/*.csv", "lake/data", "lake/data/y=1/*.csv"):
        with pytest.raises(SourceError, match="rows that were deleted"):
            source(url=f"s3://{bucket}/{named}")["v"]


def test_parquet_is_read_in_parts_and_a_new_version_is_seen(store, bucket, tmp_path, monkeypatch):
    table = "SELECT i % {} AS v, hash(i) / 7 AS noise FROM range(120000) t(i)"
    content = save(tmp_path / "t.parquet", table.format(2)).read_bytes()
    store.put(f"{bucket}/t.parquet", content)
    lengths, read = [], s3._Object.read
    monkeypatch.setattr(s3._Object, "read", lambda *given: lengths.append(given[2]) or read(*given))
    with DataTools({"t": f"s3://{bucket}/t.parquet"}) as tools:
        first = tools.ask("sum v")
        assert rows(first) == [[60_000]] and sum(lengths) < len(content) / 2
        assert tools.replay(first["replay_hash"])["replay"] == "match"
        store.put(f"{bucket}/t.parquet", save(tmp_path / "t.parquet", "SELECT 5 AS v").read_bytes())
        assert rows(tools.ask("sum v")) == [[5]]
        assert tools.replay(first["replay_hash"])["replay"] == "data_changed"


def test_an_object_that_is_replaced_under_a_query_fails_it(store, bucket, source, tmp_path, in_place):
    store.put(f"{bucket}/t.parquet", save(tmp_path / "t.parquet", "SELECT unnest([1, 2]) v").read_bytes())
    loaded = source(url=f"s3://{bucket}/t.parquet")
    held = loaded.table
    store.put(f"{bucket}/t.parquet", save(tmp_path / "t.parquet", "SELECT unnest([3, 4]) v").read_bytes())
    with pytest.raises(SourceError, match="replaced") as caught:
        loaded.warehouse.execute(f"SELECT sum(c0) FROM {held.sql}")
    assert caught.value.retryable and loaded["v"] == [3, 4]


class Refusing(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_error(403, "Forbidden", self.headers["authorization"])

    do_HEAD = do_GET

    def log_message(self, *arguments):
        pass


def test_a_store_that_is_down_or_refuses_fails_only_its_own_queries(bucket, tmp_path):
    with HTTPServer(("127.0.0.1", 0), Refusing) as refusing:
        threading.Thread(target=refusing.serve_forever, args=[0.01]).start()
        url = f"s3://{bucket}/t/"
        cases = {
            "down": (
                {"url": url, "s3": {"endpoint": f"http://127.0.0.1:{free_port()}"}},
                "cannot be reached",
            ),
            "shut": ({"url": url, "s3": {"endpoint": f"http://127.0.0.1:{refusing.server_port}"}}, "refused"),
            "empty": ({"url": url}, "no such object"),
            "absent": ({"url": "s3://no-such-bucket/t.csv"}, "no such bucket"),
        }
        sources = {name: source for name, (source, _) in cases.items()}
        with DataTools(sources | {"good": save(tmp_path / "t.csv", "v\n1\n")}) as tools:
            answers = {name: tools.ask(f"sum v from {name}") for name in [*cases, "good"]}
        refusing.shutdown()
    assert rows(answers["good"]) == [[1]]
    for name, (_, says) in cases.items():
        assert says in answers[name]["message"] and answers[name]["retryable"] == (name == "down")
        assert not any(secret in str(answers[name]) for secret in ("made-up", "127.0.0.1", bucket))


def test_without_keys_no_client_is_made(bucket, source, monkeypatch):
    monkeypatch.setattr(s3, "S3Store", lambda *arguments, **options: pytest.fail("A client was made."))
    with pytest.raises(SourceError, match="set the environment variable LAKE_KEY"):
        source(url=f"s3://{bucket}/t.csv", s3={"access_key_env": "LAKE_KEY"})["v"]
