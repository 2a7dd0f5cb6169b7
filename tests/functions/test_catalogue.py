import hashlib
import json
import subprocess
import sys
from collections import defaultdict

import pytest

from tests.functions.examples import example
from towline.core.base.errors import TowlineError
from towline.core.query.functions.catalogue import functions, modules, search
from towline.core.query.functions.run import call


def digest(value):
    return hashlib.sha256(json.dumps(value, allow_nan=False).encode()).hexdigest()


@pytest.fixture(scope="module")
def results():
    return {name: call(function, example(function)) for name, function in functions().items()}


def test_there_are_a_thousand_functions_each_described_in_a_line():
    assert len(functions()) >= 1_000
    assert {function.module for function in functions().values()} == set(modules())
    assert len({function.description for function in functions().values()}) == len(functions())
    for function in functions().values():
        assert function.description.endswith(".") and len(function.description) < 160


def test_every_function_gives_the_same_hash_twice(results):
    for name, function in functions().items():
        assert digest(call(function, example(function))) == digest(results[name]), name


def test_every_result_has_the_shape_that_its_signature_gives(results):
    shapes = {"number": int | float, "integer": int | str, "numbers": list, "matrix": list, "date": str}
    for name, function in functions().items():
        if function.returns.startswith("{"):
            assert list(results[name]) == function.returns[1:-1].split(", "), name
        else:
            assert isinstance(results[name], shapes[function.returns]), name


def outcome(function, **changes):
    arguments = example(function)
    try:
        return call(function, arguments | {key: changes[key] for key in changes.keys() & arguments.keys()})
    except TowlineError:
        return None


def test_no_two_functions_are_aliases(results):
    alike = defaultdict(list)
    for name, result in results.items():
        alike[digest(result)].append(functions()[name])
    # Small whole numbers coincide, so those are told apart on more arguments.
    others = [
        {"x": x, "q": q, "confidence": q, "p": p}
        for x, q, p in [(0, 0.02, 0.5), (2, 0.97, 0.2), (-1, 0.999, 0.8)]
    ]
    others += [{"values": [1, 1, 5], "labels": ["a"]}, {"x": -0.1}, {"q": 0.3, "a": 0.1}]
    for group in (group for group in alike.values() if len(group) > 1):
        behaviours = {digest([outcome(function, **changes) for changes in others]) for function in group}
        assert len(behaviours) == len(group), [function.qualified for function in group]


@pytest.mark.slow
@pytest.mark.parametrize("extreme", [0, -1, 1e-300, 1e6, 1e300])
def test_extreme_arguments_give_json_or_a_clear_error(extreme):
    for function in functions().values():
        for name, value in example(function).items():
            for odd in [[extreme], [extreme] * len(value)] if isinstance(value, list) else [extreme]:
                assert digest(outcome(function, **{name: odd}))


@pytest.mark.parametrize(
    ("words", "best"),
    [
        ("loan payment", "finance.pmt"),
        ("Internal rate of return", "finance.irr"),
        ("standard deviation", "stats.std"),
        ("percentiles", "stats.percentile"),
        ("normal cdf", "distributions.normal_cdf"),
        ("average", "stats.mean"),
        ("what is the weighted average", "stats.weighted_mean"),
        ("forecast next month", "series.forecast_linear"),
        ("A/B test", "tests.two_proportions"),
        ("year over year growth", "accounting.percent_change"),
        ("regression", "regression.linear"),
        ("anomalies", "stats.outliers"),
        ("gross margin", "accounting.gross_margin"),
    ],
)
def test_search_puts_the_usual_function_first(words, best):
    assert search(words)[0].qualified == best


def test_search_keeps_to_the_functions_it_is_given():
    allowed = [function for function in functions().values() if function.module == "stats"]
    assert {function.module for function in search("mean rate of return", allowed)} == {"stats"}


def test_listing_and_checking_import_no_numerical_library():
    program = """
import sys
from towline.core.query.functions import arguments, catalogue
arguments.check(catalogue.search("median")[0], [[1, 2]], {})
print(sorted({"numpy", "scipy", "pandas", "statsmodels"} & set(sys.modules)))"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "[]\n"
