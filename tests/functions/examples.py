"""Arguments that every function of the catalogue has an answer for."""

import random
import zlib

LENGTH = 48
BY_NAME = {
    "cash_flows": [-1000, 300, 420, 380, 290],
    "years": [1, 2, 3, 4, 5],
    "dates": ["2026-01-01", "2026-03-15", "2026-10-30", "2027-02-15", "2027-08-01"],
    "labels": ["a", "b", "c"] * 16,
    "outcomes": [0, 1, 1, 0, 1, 0] * 8,
    "observed": [18, 22, 20],
    "expected": [20, 20, 20],
    "p_values": [0.01, 0.04, 0.3],
    "table": [[12, 5], [7, 16]],
    **dict.fromkeys(["matrix", "covariance", "left", "right"], ((4, 1), (1, 3))),
    "date": "2026-01-31",
    "events": [1, 1, 0, 1, 0, 1] * 8,
    "rate": 0.05,
    "nper": 12,
    "per": 3,
    "pv": 1000,
    "pmt": -120,
    "growth": 0.02,
    "coupon_rate": 0.04,
    "price": 95,
    "face_value": 100,
    "expenses": 50,
    "life": 9,
    "effect_size": 0.4,
    "size": 30,
    "period": 4,
    "window": 5,
    "successes": 7,
    "trials": 20,
    "trials_a": 40,
    "trials_b": 50,
    "n": 12,
    "k": 4,
    "M": 40,
    "N": 9,
    "low": 1,
    "high": 9,
    "at": 50,
    "score": 50,
    "df": 9,
    "dfd": 11,
}
BY_FUNCTION = {
    "bootstrap.difference": {"y": [3, 9, 4, 12, 7]},
    **{
        f"dates.{name}": {"start": "2026-01-31", "end": "2029-11-17"}
        for name in ("days_between", "months_between", "business_days", "year_fraction")
    },
    "finance.cumipmt": {"start": 2, "end": 5},
    "finance.cumprinc": {"start": 2, "end": 5},
    "finance.implied_volatility": {"price": 12, "spot": 100, "strike": 100, "time": 1},
    "accounting.price_for_margin": {"margin": 0.3},
    "finance.call_delta": {"time": 0.5, "volatility": 0.2},
    "accounting.declining_balance_depreciation": {"cost": 900, "salvage": 50},
    "math.solve": {"values": [1, 2]},
    "math.logit": {"p": 0.3},
    "risk.portfolio_volatility": {"weights": [0.4, 0.6]},
}
BY_DISTRIBUTION = {
    "truncated_normal": {"a": -1, "b": 2},
    "log_uniform": {"a": 0.2, "b": 3},
    "trapezoidal": {"c": 0.2, "d": 0.7},
    "extreme_value": {"c": 0.1},
    "generalized_pareto": {"c": 0.1},
    "exponential_power": {"b": 0.7},
    "skew_cauchy": {"a": 0.3},
}


def _made_up(function, parameter):
    # Seeded by name alone, so that two names for one computation would get the same arguments.
    draw = random.Random(zlib.crc32(parameter.name.encode()))
    if parameter.kind == "numbers":
        spread = (-0.05, 0.07) if parameter.name in ("returns", "benchmark") else (10, 90)
        return [round(draw.uniform(*spread), 2) for _ in range(LENGTH - 2)] + [spread[1]] * 2
    if parameter.kind == "columns":
        return [[round(draw.uniform(10, 90), 2) for _ in range(LENGTH)] for _ in range(3)]
    if parameter.kind == "integer":
        return 3
    if function.module == "distributions" and parameter.name == "x":
        return 1 if "scale" not in function.signature else 1.3
    return round(draw.uniform(0.1, 0.9) if parameter.maximum == 1 else draw.uniform(4.5, 8), 3)


def example(function):
    special = BY_FUNCTION.get(function.qualified, {}) | BY_DISTRIBUTION.get(
        function.name.rsplit("_", 1)[0], {}
    )
    arguments = {
        parameter.name: (BY_NAME | special).get(parameter.name) or _made_up(function, parameter)
        for parameter in function.parameters
        if parameter.required
    }
    if function.module == "distributions" and "scale" in function.signature:
        arguments |= {"loc": -0.2, "scale": 1.7}
        if function.name.startswith(("pareto", "truncated_pareto")):
            arguments["loc"] = -1
    return arguments
