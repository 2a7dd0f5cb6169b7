"""Argument order, signs and conventions of the functions that analysts reach for, worked out by hand."""

import math
import statistics as st

import pytest

from tests.functions.test_values import compute
from towline.core.query.functions.model import Undefined

X, Y = [1, 2, 3, 4, 5], [2.0, 4.5, 5.5, 8.5, 9.0]
RETURNS, MARKET = [0.02, -0.01, 0.03, -0.04, 0.05], [0.01, -0.02, 0.02, -0.01, 0.03]
SALES = [112, 118, 132, 129, 121, 135, 148, 148, 136, 119, 104, 118, 115, 126, 141, 135]
NORMAL = st.NormalDist()
Z = NORMAL.inv_cdf(0.975)
PAYMENT = 1000 * 0.1 / (1 - 1.1**-3)
CALL = 100 * (2 * NORMAL.cdf(0.1) - 1)
WELCH = (st.mean(X) - st.mean(Y)) / math.sqrt((st.variance(X) + st.variance(Y)) / 5)


@pytest.mark.parametrize(
    ("name", "args", "expected"),
    [
        ("finance.fv", [0.1, 2, -100, -1000], 1210 + 210),
        ("finance.fv", [0.1, 2, -100, 0, "begin"], 231),
        ("finance.pv", [0.1, 2, 0, 121], -100),
        ("finance.cumipmt", [0.1, 3, 1000, 1, 2], -(100 + 0.1 * (1100 - PAYMENT))),
        ("finance.cumprinc", [0.1, 3, 1000, 1, 3], -1000),
        ("finance.total_interest", [0.1, 3, 1000], 3 * PAYMENT - 1000),
        ("finance.mirr", [[-100, 50, 80], 0.1, 0.2], math.sqrt(1.4) - 1),
        ("finance.xnpv", [0.1, [-100, 121], ["2025-01-01", "2026-01-01"]], 10),
        ("finance.payback_period", [[-100, 60, 80]], 1.5),
        ("finance.payback_period", [[0, -100, 150, -100, 100]], 3.5),
        ("finance.discounted_payback_period", [0.1, [-100, 55, 121]], 1.5),
        ("finance.dcf", [0.1, [110], 0], 1100),
        ("finance.wacc", [60, 40, 0.1, 0.05, 0.25], 0.075),
        ("finance.effective_rate", [0.12, 12], 1.01**12 - 1),
        ("finance.periodic_rate", [0.21, 2], 0.1),
        ("finance.bond_price", [100, 0.05, 0.1, 2], 5 / 1.1 + 105 / 1.21),
        ("finance.implied_volatility", [CALL, 100, 100, 1, 0], 0.2),
        ("finance.call_theta", [100, 100, 1, 0, 0.2], -10 * NORMAL.pdf(0.1)),
        ("accounting.markup", [150, 100], 0.5),
        ("accounting.percent_change", [-100, -50], 0.5),
        ("accounting.break_even_units", [1000, 25, 15], 100),
        ("accounting.sum_of_years_depreciation", [1600, 100, 5, 2], 400),
        ("stats.weighted_mean", [[10, 20], [3, 1]], 12.5),
        ("stats.covariance", [X, Y], st.covariance(X, Y)),
        ("stats.kth_largest", [Y, 2], 8.5),
        ("stats.margin_of_error", [400], Z / 40),
        ("stats.odds_ratio", [[[12, 4], [6, 8]]], 4),
        ("stats.roc_auc", [[0, 1, 0, 1], [1, 2, 3, 4]], 0.75),
        ("tests.welch_t_test:statistic", [X, Y], WELCH),
        ("tests.welch_anova:statistic", [[X, Y]], WELCH**2),
        ("tests.chi_square:statistic", [[30, 10], [0.5, 0.5]], 10),
        ("tests.two_proportions:p_value", [60, 100, 40, 100], 2 * NORMAL.cdf(-0.2 / math.sqrt(0.005))),
        ("tests.sample_size_survey", [0.05], Z**2 * 100),
        ("regression.linear:slope", [X, Y], st.linear_regression(X, Y).slope),
        ("regression.ols:coefficients", [Y, [X]], list(st.linear_regression(X, Y))[::-1]),
        ("regression.predict", [X, Y, 10], 0.5 + 18),
        (
            "regression.prediction_interval:high",
            [X, Y, 3],
            5.9 + 3.182446305284263 * math.sqrt(1.3 / 3 * 1.2),
        ),
        ("risk.sharpe_ratio", [RETURNS, 0.001, 12], (0.01 - 0.001) / st.stdev(RETURNS) * math.sqrt(12)),
        ("risk.beta", [RETURNS, MARKET], st.covariance(RETURNS, MARKET) / st.variance(MARKET)),
        ("risk.value_at_risk", [RETURNS, 0.75], 0.01),
        ("risk.expected_shortfall", [RETURNS, 0.75], 0.025),
        ("risk.max_drawdown_of_returns", [[-0.1, 0.05, -0.2]], 1 - 0.9 * 1.05 * 0.8),
        ("series.ewma", [[10, 20, 40], 0.25], [10, 12.5, 19.375]),
        ("series.seasonal_indices", [[10, 30] * 3, 2], [0.5, 1.5]),
    ],
)
def test_values_agree_with_a_calculation_by_hand(name, args, expected):
    name, _, part = name.partition(":")
    result = compute(name, *args)
    assert (result[part] if part else result) == pytest.approx(expected, rel=1e-9)


def test_a_sum_of_money_is_exact_and_a_constant_has_no_spread():
    assert compute("stats.sum", [0.1, 0.2]) == 0.3
    assert compute("stats.std", [0.1] * 3) == 0
    assert compute("regression.linear", [1, 2, 3], [0.1] * 3)["r"] is None


@pytest.mark.parametrize(("name", "more"), [("holt", []), ("holt_winters", [4]), ("arima", [])])
def test_a_forecast_does_not_depend_on_the_unit(name, more):
    [small] = compute(f"series.forecast_{name}", SALES, *more)
    [large] = compute(f"series.forecast_{name}", [value * 1e6 for value in SALES], *more)
    assert large == pytest.approx(small * 1e6, rel=1e-4)


@pytest.mark.parametrize(
    ("name", "args"),
    [
        ("finance.nper", [0.01, 100, 1000]),
        ("finance.cagr", [100, -50, 1]),
        ("finance.payback_period", [[100, 60]]),
        ("finance.profitability_index", [0.1, [100, 50]]),
        ("tests.t_test", [[0.1] * 3, [0.3] * 3]),
        ("tests.paired_t_test", [[1.1, 2.2, 3.3], [1, 2.1, 3.2]]),
    ],
)
def test_a_meaningless_figure_is_undefined(name, args):
    with pytest.raises(Undefined):
        compute(name, *args)
