"""A shop's tables with all that engines disagree on, and generated questions about them."""

import random
import unicodedata
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

ZONES = [
    "UTC",
    "Europe/Oslo",
    "America/New_York",
    "Australia/Lord_Howe",
    "Asia/Kathmandu",
    "America/Santiago",
]
CITIES = ["Oslo", "oslo", "Oslo ", "", "Zürich", "Zurich", "zürich", "Århus", "İzmir", "Straße", "Strasse"]
CITIES += ["東京", "😀", "\uffee", "O'Hara", "a\\b", "100%", "a_b", "?", "$1"]
LABELS = ["café", "Café", "cafe", "crème", "Việt", "tea", "zest"]
LABELS += [unicodedata.normalize("NFD", label) for label in LABELS[:2] + LABELS[3:5]]
# The clocks change, in one of the zones above, near each of these but the last.
MOMENTS = ["2025-03-30T01:00", "2025-10-26T01:00", "2025-11-02T06:00", "2025-04-05T15:00", "2025-09-07T04:00"]
MOMENTS += ["2025-12-31T23:00"]

TYPES = {
    "orders": {
        "id": "integer",
        "customer_id": "integer",
        "city": "text",
        "label": "text",
        "units": "integer",
        "serial": "big",
        "price": "money",
        "rate": "fine",
        "weight": "double",
        "paid": "boolean",
        "due": "date",
        "placed": "instant",
        "packed": "clock",
    },
    "customers": {"id": "integer", "segment": "text", "town": "text", "credit": "money", "seen": "instant"},
    "towns": {"name": "text", "coast": "boolean", "people": "integer"},
    "visits": {"id": "integer", "customer_id": "integer", "minutes": "integer"},
}
IN_A_FILE = ["visits", "cities"]
"""These stay files, so that joins lead both into a database and out of it. `cities` is `towns` again."""
CONFIG = {
    "joins": {
        "orders": {
            "customer": {"to": "customers", "on": {"customer_id": "id"}},
            "place": {"to": "cities", "on": {"city": "name"}},
        },
        "customers": {"home": {"to": "towns", "on": {"town": "name"}}},
        "visits": {"customer": {"to": "customers", "on": {"customer_id": "id"}}},
    },
    "policy": {
        "north": {
            "row_filters": {
                "orders": [{"column": "city", "op": "not_in", "value": ["Oslo", "Zürich"]}],
                "customers": [{"column": "credit", "op": "gt", "value": 100}],
            }
        },
        "accents": {
            "row_filters": {
                "orders": [{"column": "label", "op": "ne", "value": "café"}],
                "customers": [{"column": "segment", "op": "in", "value": ["crème", "tea", "café"]}],
            }
        },
    },
}


def make_rows(seed=1):
    rng = random.Random(seed)

    def maybe(value):
        return None if rng.random() < 0.12 else value

    def moment():
        return datetime.fromisoformat(rng.choice(MOMENTS)) + timedelta(
            minutes=rng.choice([15, 30, 600, 6_000]) * rng.randint(-6, 6), microseconds=rng.choice([0, 0, -1])
        )

    def instant():
        return moment().replace(tzinfo=UTC)

    def money():
        return Decimal(rng.choice([1_000, 1_050, -250, rng.randint(-5_000, 99_999)])).scaleb(-2)

    orders = [
        [
            number,
            *map(
                maybe,
                [
                    rng.randint(1, 33),
                    rng.choice(CITIES),
                    rng.choice(LABELS),
                    rng.randint(-2, 6),
                    rng.choice([2**62, 2**53, 7]) + rng.randint(0, 3),
                    money(),
                    Decimal(rng.randint(0, 10**7)).scaleb(-7),
                    rng.choice([0.1, 0.3, -0.0, 1e-9, 1e15, rng.uniform(-50, 50)]),
                    rng.random() < 0.5,
                    date(2024, 12, 20) + timedelta(days=rng.randint(0, 400)),
                    instant(),
                    moment(),
                ],
            ),
        ]
        for number in range(1, 301)
    ]
    customers = [
        [number, *map(maybe, [rng.choice(LABELS), rng.choice(CITIES), money(), instant()])]
        for number in range(1, 31)
    ]
    customers[3][4], customers[4][4] = (
        datetime(1965, 6, 30, 23, 30, tzinfo=UTC),
        datetime(2050, 6, 30, 22, 30, tzinfo=UTC),
    )
    towns = [[name, maybe(rng.random() < 0.5), maybe(rng.randint(1, 9))] for name in sorted(CITIES[:-3])]
    visits = [[number, maybe(rng.randint(1, 33)), maybe(rng.randint(1, 9))] for number in range(80)]
    return {"orders": orders, "customers": customers, "towns": towns, "visits": visits}


TEXTS = ["city", "city", "label", "customer.segment", "customer.town"]
EXACT = [
    "units",
    "price",
    "price",
    "rate",
    "serial",
    "customer.credit",
    "customer.home.people",
    "place.people",
]
EXACT += ["price * units", "price * (1 - rate)", "coalesce(price, 0) + abs(units)", "round(rate, 2)"]
EXACT += ["case(paid, price, units > 2, 1.5, 0)", "case(city == 'Zürich' or not paid, units)"]
FLOATS = ["weight", "price / units"]
TIMES = ["due", "placed", "placed", "packed", "customer.seen"]
GROUPS = [*TEXTS, "units", "paid", "price", "weight", "customer_id", "customer.home.coast", "place.coast"]
GROUPS += ["weekday(placed)", "hour(placed)", "bucket(price, 250)", "price > 10", "start_of('week', packed)"]


class Questions:
    def __init__(self, seed):
        self.rng = random.Random(seed)

    def condition(self):
        pick = self.rng.choice
        column = pick([*TEXTS, *TIMES, "units", "price", "serial", "weight", "paid", "price * units"])
        ops = ["eq", "ne", "in", "not_in", "is_null", "is_not_null"]
        ops += ["gt", "gte", "lt", "lte"] * (column != "paid") + ["contains"] * 3 * (column in TEXTS)
        op = pick(ops)
        if column in TEXTS:
            values = CITIES if column in ("city", "customer.town") else LABELS
            values = (
                ["O", "Ü", "i", "ss", "%", "_", "e", "É", "\\"]
                if op == "contains"
                else [v for v in values if v]
            )
        elif column in TIMES:
            values = [moment[:10] for moment in MOMENTS] + (MOMENTS if column != "due" else [])
        else:
            values = {
                "paid": [True, False],
                "weight": [0.1, 0.3, 0, 1e15],
                "serial": [2**62 + 1, 2**53 + 1, 8, 10**20],
            }.get(column, [0, 2, "10.5", "10.00", "-2.5", "300.005"])
        if op.startswith("is_"):
            return {"column": column, "op": op}
        return {
            "column": column,
            "op": op,
            "value": self.rng.sample(values, 2) if "in" in op[-2:] else pick(values),
        }

    def filter(self):
        conditions = [self.condition() for _ in range(self.rng.choice([1, 1, 2]))]
        return {"logic": self.rng.choice(["and", "or"]), "conditions": conditions}

    def measure(self):
        pick = self.rng.choice
        aggregation = pick(
            ["sum", "sum", "sum", "count", "avg", "min", "max", "count_distinct", "percentile"]
        )
        aggregation = "stddev" if self.rng.random() < 0.04 else aggregation
        fields = (
            EXACT
            + FLOATS
            + [*TEXTS, *TIMES, "paid"] * (aggregation in ("min", "max", "count", "count_distinct"))
        )
        measure = {"metric": pick(fields), "aggregation": aggregation}
        if aggregation == "count" and self.rng.random() < 0.5:
            del measure["metric"]
        if aggregation == "percentile":
            measure["percentile"] = pick([0, 25, 50, 99.9, 100])
        return measure | ({"filter": self.filter()} if self.rng.random() < 0.2 else {})

    def period(self):
        column = self.rng.choice(TIMES)
        grains = ["day", "week", "month", "quarter", "year"] + ["hour"] * (column != "due")
        return {"column": column, "grain": self.rng.choice(grains)}

    def grouped(self):
        rng = self.rng
        metrics = [self.measure() | {"name": f"m{place}"} for place in range(rng.choice([1, 1, 2]))]
        spec = {"metrics": metrics, "group_by": rng.sample(GROUPS, rng.choice([0, 1, 1, 1, 2]))}
        if rng.random() < 0.35:
            spec["group_by"] = [self.period(), *spec["group_by"][:1]]
            if rng.random() < 0.25:
                transform = rng.choice(["running_total", "change", "share"])
                metrics.append({"metric": "price", "aggregation": "sum", "transform": transform, "name": "t"})
        match rng.randrange(10):
            case 0:
                metrics.append(
                    {"metric": "price", "aggregation": "sum", "divide_by": {"aggregation": "count"}}
                )
            case 1:
                metrics.append({"aggregation": "count", "name": "n"})
                spec["having"] = {"conditions": [{"column": "n", "op": "gt", "value": 3}]}
            case 2:
                spec["top"] = {"rows": 2, "ties": True}
            case 3 | 4 | 5:
                spec["order_by"] = [{"column": "m0", "order": rng.choice(["asc", "desc"])}]
        return spec

    def plain_rows(self):
        rng = self.rng
        columns = [*TYPES["orders"], "customer.segment", "customer.home.people", "price * units"]
        spec = {"select": rng.sample(columns, 3)}
        spec["order_by"] = [
            {"column": column, "order": rng.choice(["asc", "desc"])}
            for column in rng.sample(columns, rng.randint(0, 2))
        ]
        if rng.random() < 0.15:
            spec["fields"] = {"before": "previous(price, by=[customer_id], order=[placed])"}
            spec["select"].append("before")
        return spec

    def spec(self):
        rng = self.rng
        spec = {"source": "orders", **(self.plain_rows() if rng.random() < 0.22 else self.grouped())}
        if rng.random() < 0.6:
            spec["filter"] = self.filter()
        if rng.random() < 0.6:
            spec |= {"limit": rng.choice([1, 3, 7]), "offset": rng.choice([0, 0, 2, 500])}
        match rng.randrange(25):
            case 0:
                inner = {"source": "orders", "group_by": "customer_id", "filter": self.filter()}
                inner["metrics"] = [{"metric": "price", "aggregation": "sum", "name": "spent"}]
                spec = {"source": inner, "metric": "spent", "aggregation": "median"}
            case 1:
                match = {"source": "orders", "on": {"id": "customer_id"}, "filter": self.filter()}
                spec = {
                    "source": "customers",
                    "select": ["*"],
                    "matches": [match | {"absent": rng.random() < 0.5}],
                }
            case 2:
                group = rng.choice(["customer.segment", "customer.home.coast"])
                spec = {"source": "visits", "metric": "minutes", "aggregation": "sum", "group_by": group}
            case 3:
                binding = {
                    "parameter": 0,
                    "source": "orders",
                    "field": rng.choice(["price", "units", "weight"]),
                }
                return {
                    "module": "stats",
                    "function": "mean",
                    "bindings": [binding | {"filter": self.filter()}],
                }
        return spec | {"time_zone": rng.choice(ZONES)}
