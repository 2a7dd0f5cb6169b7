"""The sixteen answers, computed with Python's standard library and nothing of Towline."""

import csv
import math
import statistics
from collections import Counter
from decimal import Decimal
from pathlib import Path

ORDERS = list(csv.DictReader(Path(__file__).with_name("orders.csv").read_text().splitlines()))
UNITS = [int(order["units"]) for order in ORDERS]
MINUTES = [int(order["minutes_to_ship"]) for order in ORDERS]


def revenue_by(key, orders=ORDERS):
    totals = Counter()
    for order in orders:
        totals[key(order)] += int(order["units"]) * Decimal(order["price"])
    return totals


def present_value(rate, flows):
    return sum(flow / (1 + rate) ** year for year, flow in enumerate(flows))


def rate_of_return(flows):
    low, high = 0.0, 1.0
    for _ in range(100):
        middle = (low + high) / 2
        low, high = (middle, high) if present_value(middle, flows) > 0 else (low, middle)
    return low


def answers():
    regions = revenue_by(lambda order: order["region"])
    months = revenue_by(lambda order: order["day"][:7])
    rope = [order for order in ORDERS if order["product"] == "rope"]
    large_in_spring = [o for o in ORDERS if "2025-04" <= o["day"] < "2025-07" and int(o["units"]) >= 10]
    return {
        "irr": rate_of_return([-48_000, 9_500, 12_250, 15_800, 17_400, 11_900]),
        "npv": present_value(0.085, [-120_000, 31_000, 42_500, 47_250, 39_800]),
        "loan": -385_000 * 0.0055 / (1 - 1.0055**-360),
        "savings": 450 * (1.004**216 - 1) / 0.004 + 7_500 * 1.004**216,
        "growth": (5_930_000 / 1_840_000) ** (1 / 7) - 1,
        "defects": sum(math.comb(250, k) * 0.018**k * 0.982 ** (250 - k) for k in range(4)),
        "slope": statistics.linear_regression(UNITS, MINUTES).slope,
        "correlation": statistics.correlation(UNITS, MINUTES),
        "p95": statistics.quantiles(MINUTES, n=20, method="inclusive")[-1],
        "spread": statistics.stdev(MINUTES),
        "median": str(statistics.median(Decimal(order["price"]) for order in rope)),
        "regions": [[region, str(total)] for region, total in regions.most_common()],
        "spring": str(revenue_by(lambda order: "all", large_in_spring)["all"]),
        "weighted": float(revenue_by(lambda order: "all", rope)["all"] / sum(int(o["units"]) for o in rope)),
        "share": float(min(regions.values()) / sum(regions.values())),
        "december": float(months["2025-12"] / months["2025-11"] - 1),
    }
