import subprocess
import sys

import duckdb
import pytest

from tests.sources.conftest import save
from tests.sources.test_formats import CREATE, assert_records
from towline.core.query.sources.model import SourceError


def write(path, sql):
    with duckdb.connect(path) as database:
        database.execute(sql)
    return path


@pytest.mark.parametrize("name", ["shop.duckdb", "shop.db"])
def test_a_table_keeps_its_types_and_its_owner_can_go_on_writing(source, tmp_path, name):
    loaded = source(path=write(tmp_path / name, CREATE))
    assert_records(loaded)
    write(tmp_path / name, "UPDATE t SET id = 7")
    assert loaded["id"] == [7, 7]


def test_a_view_of_another_schema_is_chosen_by_name(source, tmp_path):
    view = "CREATE SCHEMA mart; CREATE VIEW mart.big AS SELECT id::HUGEINT * id AS id FROM shop.main.t"
    path = write(tmp_path / "shop.duckdb", CREATE + view)
    assert source(path=path, table="mart.big")["id"] == [(2**53 + 1) ** 2, 4]
    with pytest.raises(SourceError) as caught:
        source(path=path)["id"]
    assert "`mart.big`, `t`" in caught.value.remark.text


def test_a_view_cannot_read_a_file_that_the_config_does_not_name(source, tmp_path):
    private = save(tmp_path / "private.csv", "v\n1\n")
    with pytest.raises(SourceError, match="outside its database"):
        source(path=write(tmp_path / "a.duckdb", f"CREATE VIEW t AS FROM read_csv('{private}')"))["v"]


def test_a_writer_makes_a_query_wait_and_its_last_commit_is_seen_after_a_crash(source, tmp_path):
    path = write(tmp_path / "a.duckdb", CREATE)
    program = f"import duckdb; d = duckdb.connect('{path}'); d.sql('UPDATE t SET id = 7'); input('done\\n')"
    loaded = source(path=path)
    with subprocess.Popen([sys.executable, "-c", program], stdin=-1, stdout=-1) as writer:
        writer.stdout.readline()
        with pytest.raises(SourceError, match="open for writing") as caught:
            loaded["id"]
        writer.kill()
    assert caught.value.retryable and loaded["id"] == [7, 7]
