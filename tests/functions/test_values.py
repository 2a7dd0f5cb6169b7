import re
import statistics

import pytest

from tests.support.outside import shared_data
from towline.core.base.errors import TooLarge
from towline.core.query.functions.arguments import check
from towline.core.query.functions.catalogue import functions
from towline.core.query.functions.model import BadArgument, Undefined
from towline.core.query.functions.run import call

SAMPLE = [2, 4, 4, 4, 5, 5, 7, 9.5]


def compute(name, *args, **kwargs):
    return call(functions()[name], check(functions()[name], args, kwargs))


@pytest.mark.parametrize(
    ("name", "args", "expected"),
    [
        ("finance.pmt", [0.005, 360, 200_000], -200_000 * 0.005 / (1 - 1.005**-360)),
        ("finance.pmt", [0, 10, 1000], -100),
        ("finance.nper", [0, -100, 1000], 10),
        ("finance.irr", [[-100, 0, 121]], 0.1),
        ("finance.xirr", [[-100, 121], ["2025-01-01", "2027-01-01"]], 0.1),
        ("finance.npv", [0.1, [-100, 110, 121]], 100),
        ("finance.rate", [2, 0, -100, 121], 0.1),
        ("finance.cagr", [100, 121, 2], 0.1),
        ("finance.bond_yield", [100, 0.04, 100, 10], 0.04),
        ("finance.loan_balance", [0.1, 1, 2, 210], 110),
        (
            "finance.black_scholes_call",
            [100, 100, 1, 0, 0.2],
            100 * (2 * statistics.NormalDist().cdf(0.1) - 1),
        ),
        ("accounting.declining_balance_depreciation", [1000, 100, 5, 2], 240),
        ("stats.std", [SAMPLE], statistics.stdev(SAMPLE)),
        ("stats.percentile", [SAMPLE, 90], statistics.quantiles(SAMPLE, n=10, method="inclusive")[-1]),
        ("stats.gini", [[0, 0, 0, 8]], 0.75),
        ("stats.outliers", [[1, 2, 3, 4, 8]], [8]),
        ("risk.max_drawdown", [[100, 120, 90, 130]], 0.25),
        ("series.forecast_linear", [[1, 3, 5], 2], [7, 9]),
        ("distributions.normal_cdf", [110, 100, 15], statistics.NormalDist(100, 15).cdf(110)),
        ("distributions.binomial_pmf", [2, 4, 0.5], 6 / 16),
    ],
)
def test_values_agree_with_an_independent_calculation(name, args, expected):
    assert compute(name, *args) == pytest.approx(expected, rel=1e-10)


def test_arithmetic_on_money_and_large_counts_is_exact():
    assert compute("accounting.working_capital", 1234.56, "1000.10") == 234.46
    assert compute("math.factorial", 20) == "2432902008176640000"


def test_the_undefined_part_of_a_series_is_null():
    assert compute("series.moving_average", [1, 2, 3], 2) == [None, 1.5, 2.5]


@pytest.mark.parametrize(
    ("name", "args"),
    [
        ("stats.correlation", [[1, 2, 3], [0.1, 0.1, 0.1]]),
        ("tests.pearson", [[1, 2, 3], [0.1, 0.1, 0.1]]),
        ("tests.spearman", [[1, 2, 3], [4, 4, 4]]),
        ("finance.irr", [[100, 200]]),
        ("finance.xirr", [[100, 200], ["2025-01-01", "2026-01-01"]]),
        ("finance.nper", [0.1, -5, 1000]),
        ("accounting.current_ratio", [5, 0]),
        ("accounting.current_ratio", [0, 0]),
        ("stats.std", [[1]]),
        ("math.ln", [0]),
        ("math.inverse", [[[1, 2], [2, 4]]]),
        ("regression.ols", [[1, 2, 3, 5], [[1, 2, 3, 4], [2, 4, 6, 8]]]),
        ("regression.logistic", [[0, 0, 1, 1], [1, 2, 3, 4]]),
        ("regression.polynomial", [[1, 2], [1, 2], 3]),
        ("distributions.normal_ppf", [1]),
    ],
)
def test_an_undefined_result_is_said_to_be_undefined(name, args):
    with pytest.raises(Undefined, match="undefined"):
        compute(name, *args)


@pytest.mark.parametrize(
    ("name", "args", "kwargs", "error", "words"),
    [
        ("finance.irr", [[1] * 601], {}, TooLarge, "limit of 600"),
        ("math.factorial", [10**9], {}, BadArgument, "0..1000"),
        ("series.forecast_linear", [[1, 2], 10**9], {}, BadArgument, "1..1000"),
        ("stats.mean", [[1, None]], {}, BadArgument, "wrong type"),
        ("stats.mean", [[True]], {}, BadArgument, "wrong type"),
        ("stats.mean", [[10**400]], {}, BadArgument, "out of range"),
        ("stats.mean", [[]], {}, BadArgument, "no values"),
        ("stats.mean", [], {"value": [1]}, BadArgument, "Did you mean values"),
        ("stats.mean", [[1]], {"values": [1]}, BadArgument, "twice"),
        ("stats.percentile", [[1]], {}, BadArgument, "`q` is missing"),
        ("math.dot", [[1], [1, 2]], {}, BadArgument, "equally long"),
        ("finance.xnpv", [0.1, [1], ["today"]], {}, BadArgument, "YYYY-MM-DD"),
    ],
)
def test_bad_arguments_are_refused_with_the_reason(name, args, kwargs, error, words):
    with pytest.raises(error, match=words):
        compute(name, *args, **kwargs)


def nist(name):
    """A file's text, and the columns of numbers that it ends with."""
    text = shared_data(f"nist/{name}").read_text()
    rows = []
    for line in reversed(text.strip().splitlines()):
        if not re.fullmatch(r"(\s*-?[\d.]+)+\s*", line):
            break
        rows.insert(0, [float(cell) for cell in line.split()])
    return text, [list(column) for column in zip(*rows, strict=True)]


@pytest.mark.parametrize("name", ["Lew", "Lottery", "NumAcc1", "NumAcc2", "NumAcc3"])
def test_summary_statistics_agree_with_nist(name):
    text, [values] = nist(f"{name}.txt")
    for function, label in [
        ("stats.mean", "Mean"),
        ("stats.std", "Standard"),
        ("series.autocorrelation", "Auto"),
    ]:
        certified = float(re.search(rf"(?im)^(?:sample )?{label}.*[:=]\s+(-?[\d.]+)", text)[1])
        assert compute(function, values) == pytest.approx(certified, rel=1e-9, abs=0)


@pytest.mark.parametrize(("name", "degree"), [("Norris", 1), ("NoInt1", 1), ("Pontius", 2), ("Wampler1", 5)])
def test_regression_agrees_with_nist(name, degree):
    text, [y, x] = nist(f"{name}.dat")
    certified = re.findall(r"^\s+B\d\s+(\S+)\s+(\S+)\s*$", text, re.MULTILINE)
    estimates, errors = ([float(row[column]) for row in certified] for column in (0, 1))
    powers = [[value**power for value in x] for power in range(1, degree + 1)]
    fit = compute("regression.ols", y, powers, intercept=name != "NoInt1")
    assert fit["coefficients"] == pytest.approx(estimates, rel=1e-8, abs=0)
    assert fit["standard_errors"] == pytest.approx(errors, rel=1e-8, abs=0 if any(errors) else 1e-8)
    assert fit["r_squared"] == pytest.approx(float(re.search(r"R-Squared\s+(\S+)", text)[1]), rel=1e-12)
    if name != "NoInt1":
        assert compute("regression.polynomial", x, y, degree) == pytest.approx(estimates, rel=1e-8, abs=0)
