"""Puts the sixteen questions to the tools, and compares each with its independent answer."""

import math
import operator
import sys
import tomllib
from functools import reduce
from pathlib import Path

from reference import answers

from towline import DataTools

HERE = Path(__file__).parent


def agree(got, expected):
    return math.isclose(got, expected, rel_tol=1e-9) if isinstance(expected, float) else got == expected


def main():
    questions, independent, right = tomllib.loads((HERE / "questions.toml").read_text()), answers(), 0
    with DataTools(config=HERE / "towline.toml") as tools:
        for name, entry in questions.items():
            answer = tools.ask(entry["ask"])
            got = reduce(operator.getitem, entry["pick"], answer) if answer["status"] == "ok" else answer
            agrees = (
                answer["status"] == "ok" and agree(got, entry["answer"]) and agree(got, independent[name])
            )
            right += agrees
            print(f"{entry['question']}\n  {got} ({'right' if agrees else 'WRONG'})")
    print(f"{right} of {len(questions)}")
    return right != len(questions)


if __name__ == "__main__":
    sys.exit(main())
