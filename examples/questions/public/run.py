"""Puts a file of questions to three public tables, and compares each answer with one that SQLite computes.

python examples/questions/public/run.py FOLDER [QUESTIONS.toml]
"""

import csv
import json
import math
import sqlite3
import statistics
import sys
import tomllib
from collections import Counter
from contextlib import closing, suppress
from pathlib import Path

from towline import DataTools

SIXTY = Path(__file__).with_name("sixty.toml")
FILES = {"weather": "seattle-weather.csv", "penguins": "penguins.csv", "airports": "airports.csv"}
STATISTICS = {"median": statistics.median, "stddev": statistics.stdev, "corr": statistics.correlation}


def reference_cell(column, text):
    if text in ("", "NA"):
        return None
    if column == "date":
        return text.replace("/", "-")
    for kind in () if column in ("iata", "name") else (int, float):
        with suppress(ValueError):
            return kind(text)
    return text


def aggregate(function):
    class Aggregate(list):
        def step(self, *values):
            if None not in values:
                self.append(values)

        def finalize(self):
            return function(*zip(*self, strict=True)) if self else None

    return Aggregate


def reference_database(folder):
    """The tables as Python's own CSV reader sees them. Nothing of Towline is used."""
    database = sqlite3.connect(":memory:")
    for name, function in STATISTICS.items():
        database.create_aggregate(name, -1, aggregate(function))
    for name, file in FILES.items():
        header, *lines = csv.reader((folder / file).read_text().splitlines())
        database.execute(f"CREATE TABLE {name} ({', '.join(header)})")
        rows = [list(map(reference_cell, header, line)) for line in lines]
        database.executemany(f"INSERT INTO {name} VALUES ({', '.join('?' * len(header))})", rows)
    return database


def same(got, expected):
    if isinstance(expected, int | float) and got is not None:
        with suppress(ValueError):
            return math.isclose(float(got), expected, rel_tol=1e-9, abs_tol=1e-9)
    return got == expected


def holds(row, expected):
    """An answer's row may have more columns than the expected one, in any order."""
    return all(any(same(cell, wanted) for cell in row) for wanted in expected)


def agrees(rows, expected, ordered):
    if len(rows) != len(expected):
        return False
    if ordered:
        return all(map(holds, rows, expected))
    return all(any(holds(row, wanted) for row in rows) for wanted in expected)


def judge(tools, answer, expected, ordered):
    """`right`, `WRONG` or `declined`, and what the tools said."""
    if answer["status"] != "ok":
        return "declined", answer.get("explanation") or answer["message"]
    full = tools.result(answer["result_id"])
    rows = full["data"]["rows"] if full["kind"] == "query" else [[full["value"]]]
    if agrees(rows, expected, ordered):
        return "right", full["explanation"]
    return "WRONG", f"{full['explanation']} Got {rows[:5]}, expected {expected[:5]}."


def main(folder, file=SIXTY):
    folder, questions = Path(folder), tomllib.loads(Path(file).read_text())["question"]
    counts = Counter()
    with (
        closing(reference_database(folder)) as database,
        DataTools({name: folder / file for name, file in FILES.items()}) as tools,
    ):
        for question in questions:
            expected = (
                question["answer"] if "answer" in question else database.execute(question["sql"]).fetchall()
            )
            answers = {"words": tools.ask(question["text"])}
            if "spec" in question:
                answers["spec"] = tools.query_data({"spec": json.loads(question["spec"])})
            print(question["text"])
            for way, answer in answers.items():
                verdict, said = judge(tools, answer, expected, question.get("ordered", False))
                counts[way, verdict] += 1
                print(f"  {way}: {verdict}. {said}")
    wrong = counts["words", "WRONG"] + counts["spec", "WRONG"]
    print(
        f"Of {len(questions)} questions, {counts['spec', 'right']} were right from one spec, "
        f"{counts['words', 'right']} were right as typed, and {wrong} answers were wrong."
    )
    return bool(wrong)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]) if 2 <= len(sys.argv) <= 3 else __doc__)
