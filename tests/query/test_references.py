"""Agreement with certified values, a public benchmark, real tables and an independent oracle."""

import csv
import random
import re
import statistics
import subprocess
import sys
from collections import defaultdict
from datetime import date, timedelta
from decimal import Decimal
from fractions import Fraction
from pathlib import Path

import pytest

from tests.query.conftest import query, rows
from tests.support.outside import ROOT, require, shared_data


@pytest.mark.parametrize("name", ["Lew", "Lottery", "NumAcc1", "NumAcc2", "NumAcc3"])
def test_nist_means_and_standard_deviations(open_tools, name):
    text = shared_data(f"nist/{name}.txt").read_text()
    labels = (r"mean +=|Sample Mean .*ybar:", r"standardDeviation +=|Standard Deviation .* s:")
    certified = [float(re.search(rf"(?:{label}) +(-?[\d.]+)", text)[1]) for label in labels]
    values = re.findall(r"(?m)^\s*(-?[\d.]+)\s*$", text)
    tools = open_tools(t="\n".join(["y", *values]))
    assert rows(tools.ask("avg y, stddev y")) == [pytest.approx(certified, rel=1e-14)]


def test_a_spread_is_not_lost_beside_a_large_mean(open_tools):
    tools = open_tools(t="y\n900000000000000.01\n900000000000000.02\n900000000000000.03\n")
    assert rows(tools.ask("stddev y")) == [[pytest.approx(0.01, rel=1e-14)]]


TPCH_METRICS = {
    "sum_qty": ("sum", "l_quantity"),
    "sum_base_price": ("sum", "l_extendedprice"),
    "sum_disc_price": ("sum", "l_extendedprice * (1 - l_discount)"),
    "sum_charge": ("sum", "l_extendedprice * (1 - l_discount) * (1 + l_tax)"),
    "avg_qty": ("avg", "l_quantity"),
    "avg_price": ("avg", "l_extendedprice"),
    "avg_disc": ("avg", "l_discount"),
    "count_order": ("count", None),
    "revenue": ("sum", "l_extendedprice * l_discount"),
}


def test_tpch_q1_and_q6_through_named_metrics(open_tools, tmp_path):
    expected = [
        list(csv.reader(shared_data(f"tpch/{name}.csv").read_text().splitlines(), delimiter="|"))
        for name in ("q01", "q06")
    ]
    generator = Path(sys.executable).with_name("tpchgen-cli")
    require(generator.exists(), "tpchgen-cli")
    subprocess.run(
        [generator, "parquet", "-s", "0.01", "--tables", "lineitem"],
        cwd=tmp_path,
        check=True,
        capture_output=True,
    )
    metrics = {name: {"aggregation": how, "expression": what} for name, (how, what) in TPCH_METRICS.items()}
    tools = open_tools({"metrics": {"lineitem": metrics}}, lineitem=tmp_path / "lineitem.parquet")
    questions = (
        f"{', '.join(expected[0][0][2:])} by l_returnflag, l_linestatus where l_shipdate <= 1998-09-02 "
        "order by l_returnflag, l_linestatus",
        "revenue in 1994 on l_shipdate where l_discount between 0.05 and 0.07 and l_quantity < 24",
    )
    for question, (columns, *table) in zip(questions, expected, strict=True):
        answer = tools.ask(question)
        for got, wanted in zip(rows(answer), table, strict=True):
            for name, cell, text in zip(columns, got, wanted, strict=True):
                if name.startswith("avg"):
                    assert cell == pytest.approx(float(text), rel=1e-15)
                else:
                    assert cell == text if text.isalpha() else Decimal(cell) == Decimal(text)
        assert answer["data"]["columns"] == columns


def percentile(values, percent):
    ordered, position = sorted(values), (len(values) - 1) * Fraction(str(percent)) / 100
    low = ordered[int(position)]
    return low + (ordered[-(-position // 1)] - low) * (position % 1)


ORACLE = {
    "sum": sum,
    "avg": statistics.mean,
    "min": min,
    "max": max,
    "median": statistics.median,
    "percentile": lambda values: percentile(values, 37.5),
    "stddev": lambda values: statistics.stdev(values) if len(values) > 1 else None,
    "stddev_pop": statistics.pstdev,
    "count": len,
    "count_distinct": lambda values: len(set(values)),
}


def aggregate(how, values):
    values = [value for value in values if value is not None]
    return ORACLE[how](values) if values or how.startswith("count") else None


def agrees(cell, exact, how):
    if cell is None or exact is None:
        return cell is exact
    if how.startswith("stddev"):
        return cell == pytest.approx(exact, rel=1e-12)
    return cell == float(exact) if isinstance(cell, float) else Fraction(cell) == exact


@pytest.mark.parametrize(
    ("name", "field", "group"),
    [
        ("penguins", "bill_length_mm", "island"),
        ("seattle-weather", "precipitation", "weather"),
        ("airports", "latitude", "country"),
    ],
)
def test_real_tables(open_tools, name, field, group):
    path, groups = shared_data(f"tables/{name}.csv"), defaultdict(list)
    for row in csv.DictReader(path.read_text().splitlines()):
        groups[row[group]].append(None if row[field] == "NA" else Fraction(row[field]))
    tools = open_tools(t=path)
    for how in ORACLE:
        extra = {"percentile": 37.5} if how == "percentile" else {}
        got = dict(rows(tools.query_data(query(metric=field, aggregation=how, group_by=group, **extra))))
        assert got.keys() == groups.keys()
        assert all(agrees(got[key], aggregate(how, values), how) for key, values in groups.items()), how


DRAWS = {
    "colour": lambda draw: draw.choice(["red", "Red", "green", "blå"]),
    "size": lambda draw: draw.randint(-3, 6),
    "price": lambda draw: Decimal(draw.randint(-500, 9000)) / 100,
    "day": lambda draw: date(2025, 11, 1) + timedelta(days=draw.randint(0, 200)),
}
TESTS = {
    "eq": lambda cell, value: cell == value,
    "ne": lambda cell, value: cell != value,
    "in": lambda cell, values: cell in values,
    "not_in": lambda cell, values: cell not in values,
    "gt": lambda cell, value: cell is not None and cell > value,
    "gte": lambda cell, value: cell is not None and cell >= value,
    "lt": lambda cell, value: cell is not None and cell < value,
    "lte": lambda cell, value: cell is not None and cell <= value,
    "between": lambda cell, ends: cell is not None and ends[0] <= cell <= ends[1],
    "is_null": lambda cell, _: cell is None,
    "is_not_null": lambda cell, _: cell is not None,
}
BUCKETS = {
    "week": lambda day: day - timedelta(days=day.weekday()),
    "month": lambda day: day.replace(day=1),
    "quarter": lambda day: date(day.year, (day.month - 1) // 3 * 3 + 1, 1),
}


def random_filter(draw):
    """A spec's filter, and the same as a Python predicate."""
    conditions, tests = [], []
    for _ in range(draw.randint(0, 2)):
        column, op = draw.choice(list(DRAWS)), draw.choice(list(TESTS))
        value = sorted(DRAWS[column](draw) for _ in range(2))
        value = value if op in ("in", "not_in", "between") else None if "null" in op else value[0]
        conditions.append({"column": column, "op": op, "value": value})
        tests.append(lambda row, column=column, op=op, value=value: TESTS[op](row[column], value))
    logic = draw.choice(["and", "or"])
    combine = any if tests and logic == "or" else all
    return {"logic": logic, "conditions": conditions}, lambda row: combine(test(row) for test in tests)


@pytest.mark.parametrize("seed", range(3))
def test_seeded_random_specs_agree_with_plain_python(open_tools, seed):
    draw = random.Random(seed)
    table = [
        {name: make(draw) if draw.random() > 0.1 else None for name, make in DRAWS.items()}
        for _ in range(120)
    ]
    tools = open_tools(t=table)
    for _ in range(100):
        how, field = draw.choice(list(ORACLE)), draw.choice(["size", "price"])
        (outer, keeps), (inner, counts) = random_filter(draw), random_filter(draw)
        keys = draw.sample(["colour", "size", draw.choice(list(BUCKETS))], draw.randint(0, 2))
        groups = defaultdict(list) if keys else {(): []}
        for row in filter(keeps, table):
            key = tuple(
                row[k] if k in row else row["day"] and BUCKETS[k](row["day"]).isoformat() for k in keys
            )
            groups[key].append(Fraction(row[field]) if counts(row) and row[field] is not None else None)
        exact = {key: aggregate(how, values) for key, values in groups.items()}
        order, limit = draw.choice(["asc", "desc"]), draw.choice([3, 1000])
        metric = {
            "metric": field,
            "aggregation": how,
            "filter": inner,
            "percentile": 37.5 if how == "percentile" else None,
        }
        spec = query(metrics=[metric], group_by=keys, filter=outer, order=order, limit=limit)
        shown = tools.query_data(spec)
        assert shown.get("total_rows") == len(exact), (spec, shown)
        got = rows(tools.result(shown["result_id"]))
        assert all(agrees(row[-1], exact[tuple(row[:-1])], how) for row in got), spec
        if not how.startswith("stddev"):
            sign = 1 if order == "asc" else -1
            ranked = sorted(
                exact, key=lambda k: (exact[k] is None, sign * (exact[k] or 0), [(c is None, c) for c in k])
            )
            assert [tuple(row[:-1]) for row in got] == ranked[:limit], spec


def test_the_sixteen_questions():
    script = ROOT / "examples" / "questions" / "run.py"
    done = subprocess.run([sys.executable, "-B", script], capture_output=True, text=True, check=False)
    assert (done.returncode, done.stdout.splitlines()[-1:]) == (0, ["16 of 16"]), done.stdout + done.stderr


def test_nist_regression_on_bound_columns(open_tools):
    header, _, data = shared_data("nist/Norris.dat").read_text().rpartition("Data:")
    certified = [float(re.search(rf"{name} +(-?[\d.]+)", header)[1]) for name in (" B0", " B1")]
    tools = open_tools(t="\n".join(",".join(line.split()) for line in data.strip().splitlines()))
    line = tools.ask("regression.linear(x=t.x, y=t.y)")["value"]
    assert [line["intercept"], line["slope"]] == pytest.approx(certified, rel=1e-10)
