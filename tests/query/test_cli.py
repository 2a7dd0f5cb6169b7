import json
import subprocess
import sys

import pytest
from click.testing import CliRunner

from tests.query.conftest import BY_REGION, query
from tests.sources.conftest import save
from tests.support.harness import ADMIN_TOKEN
from towline.cli.main import main


def towline_(*arguments, **options):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False, **options)


def test_a_file_is_queried_without_loading_the_server_or_the_numerical_libraries(sales, tools):
    unwanted = ["sqlalchemy", "aiohttp", "scipy", "pandas", "numpy", "httpx", "fsspec"]
    program = (
        "import sys; from towline.cli.main import main; main(standalone_mode=False); "
        f"sys.exit(sorted(set({unwanted}) & set(sys.modules)) or None)"
    )
    command = [sys.executable, "-c", program, "query", sales, "sum revenue by region", "--json"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert (done.returncode, done.stderr) == (0, "")
    assert json.loads(done.stdout) == tools.query_data(query(**BY_REGION))


def test_a_folder_or_a_pattern_is_one_table_named_after_the_folder(tmp_path):
    parts = [save(tmp_path / "sales" / f"{number}.csv", f"v\n{number}\n") for number in (1, 2)]
    for place in (tmp_path / "sales", tmp_path / "sales" / "*.csv"):
        assert towline_("query", place, "sum v from sales").stdout.split()[:2] == ["v", "3"]
    assert "put their pattern in quotes" in towline_("query", *parts, "sum v").stderr


def test_a_person_gets_a_table_or_the_reason_for_none(sales):
    assert towline_("query", sales, "sum", "revenue", "by", "region").stdout.split()[:4] == [
        "region",
        "revenue",
        "north",
        "420.42",
    ]
    assert towline_("explain", sales, json.dumps(BY_REGION)).stdout.startswith("Sum of revenue by region")
    assert "margin" in towline_("sources", sales).stdout
    for arguments, said in (
        ((sales, "sum revenu"), "Candidates: revenue"),
        (("gone.csv", "count"), "no file gone.csv"),
    ):
        failed = towline_("query", *arguments)
        assert failed.exit_code and said in failed.stderr
    assert json.loads(towline_("query", sales, "sum by", "--json").stdout)["status"] == "rejected"


def test_a_setting_decides_an_ambiguous_file(tmp_path):
    (path := tmp_path / "days.csv").write_text("day\n01/02/2026\n")
    assert "date_order" in towline_("query", path, "max day").stderr
    assert "2026-02-01" in towline_("query", path, "max day", "--set", "date_order=dmy").stdout


def test_csv_has_every_row_and_no_formula(tmp_path):
    (path := tmp_path / "t.csv").write_text("=name,amount\n" + "=1+1,-2.50\n" * 30)
    assert (
        towline_("query", path, "rows", "--csv").stdout_bytes.decode("utf-8-sig")
        == "'=name,amount\r\n" + "'=1+1,-2.50\r\n" * 30
    )


@pytest.mark.parametrize("database", ["sqlite"])
def test_without_a_file_the_server_answers_and_replays(serve, sales):
    towline = serve({"sources": {"sales": {"path": str(sales)}}})
    env = {"TOWLINE_URL": towline.url, "TOWLINE_TOKEN": ADMIN_TOKEN}
    printed = towline_("query", "sum units from sales", env=env).stdout.split()
    assert printed[:2] == ["units", "88"]
    assert towline_("replay", printed[-1], env=env).stdout.startswith("match")
    sales.write_text("units\n1\n")
    assert towline_("replay", printed[-1], env=env).exit_code == 1
    assert "transitions" in towline_("sources", env=env).stdout
