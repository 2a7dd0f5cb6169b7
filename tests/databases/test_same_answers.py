"""Every engine gives what the local one gives on a Parquet file of the same rows."""

import os
import re
import unicodedata
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import duckdb
import pytest

from tests.databases import shop
from tests.databases.conftest import create, slow_on
from towline.core.query.execution.remote.expressions import COMPOSED

SEED = int(os.environ.get("SPECS_SEED", "1"))
AGENTS = [None, None, None, "north", "accents"]
PATIENT = {"query": {"timeout_seconds": 600}}
NOT_THE_SAME = ("data_hash", "replay_hash", "result_id")


def save_as_files(folder, tables, timezone):
    with duckdb.connect() as database:
        database.execute("SET TimeZone = 'UTC'")
        for name, rows in tables.items():
            create(database.execute, "duckdb", name, shop.TYPES[name], rows)
            database.execute(f"COPY {name} TO '{folder / name}.parquet'")
            os.utime(folder / f"{name}.parquet", (1e9, 1e9))
    files = {name: {"path": folder / f"{name}.parquet"} | timezone for name in tables}
    return files | {"cities": files["towns"]}


@pytest.mark.parametrize(
    ("name", "count"),
    [
        ("postgresql", 40),
        *(pytest.param(name, 300, marks=slow_on(name)) for name in ("postgresql", "mariadb")),
        # Trino takes about a second to plan and compile each.
        pytest.param("trino", 200, marks=slow_on("trino")),
    ],
)
@pytest.mark.timeout(1_200)
def test_generated_specs(request, open_tools, tmp_path, name, count):
    engine, tables = request.getfixturevalue(name), shop.make_rows(SEED)
    timezone = {"timezone": "UTC"} if name == "mariadb" else {}
    files = save_as_files(tmp_path, tables, timezone)
    remote = {
        table: file if table in shop.IN_A_FILE else engine.table(shop.TYPES[table], tables[table]) | timezone
        for table, file in files.items()
    }
    pairs = {
        agent: [open_tools(shop.CONFIG | PATIENT, agent, **sources) for sources in (files, remote)]
        for agent in set(AGENTS)
    }
    questions = shop.Questions(SEED)
    cases = [(AGENTS[number % len(AGENTS)], questions.spec()) for number in range(count)]

    # Counting each joined row once takes a window, which must not change the order in which floats are added.
    spread = {"source": "orders", "metric": "customer.credit", "aggregation": "stddev", "group_by": "city"}
    cases.append(("accents", spread))

    def answers(case):
        agent, spec = case
        both = (tools.query_data({"spec": spec}) for tools in pairs[agent])
        return [{key: part for key, part in answer.items() if key not in NOT_THE_SAME} for answer in both]

    answered = 0
    with ThreadPoolExecutor(3) as pool, closing(pool.map(answers, cases)) as results:
        for case, (local, there) in zip(cases, results, strict=True):
            assert there == local, case
            answered += local["status"] == "ok"
    assert answered > 0.9 * count


def test_the_characters_that_are_trusted_stay_as_they_are_beside_any_other():
    trusted = set(re.findall(f"[{COMPOSED}]", "".join(map(chr, range(0x20000)))))
    assert all(
        unicodedata.normalize("NFC", each) == each and not unicodedata.combining(each) for each in trusted
    )
    pairs = (unicodedata.decomposition(chr(code)).split() for code in range(0x20000))
    assert not {chr(int(pair[1], 16)) for pair in pairs if len(pair) == 2 and "<" not in pair[0]} & trusted
