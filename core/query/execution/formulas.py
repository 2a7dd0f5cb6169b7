"""SQL for the functions of a formula that need only their own row."""

from collections.abc import Callable

from towline.core.query.execution import terms
from towline.core.query.execution.terms import Term
from towline.core.query.planning.plan import Expression

_SECONDS = {"second": 1, "minute": 60, "hour": 3_600}
_PARTS = {"weekday": "isodow", "week": "weekofyear"}


def call(node: Expression, parts: list[Term], local: Callable[[Term], Term]) -> Term:
    """`local` gives the clock reading of a time in the query's zone."""
    name, first = node["function"], parts[0]
    match name:
        case "and" | "or":
            return Term("(" + f" {name} ".join(f"({part.sql})" for part in parts) + ")", "boolean")
        case "not":
            # True of an empty value too, as `!=` is.
            return Term(f"(({first.sql}) IS NOT TRUE)", "boolean")
        case "date":
            return Term(f"({first.sql})::DATE", "date")
        case "is_null":
            return Term(f"(({first.sql}) IS NULL)", "boolean")
        case "eq" | "ne" | "gt" | "gte" | "lt" | "lte":
            left, right = terms.alike(parts)
            return Term(f"({left.sql} {terms.SIGNS[name]} {right.sql})", "boolean")
        case "case":
            conditions = parts[:-1:2]
            values = terms.alike([*parts[1::2], *(parts[-1:] if len(parts) % 2 else [])])
            sql = " ".join(f"WHEN {c.sql} THEN {v.sql}" for c, v in zip(conditions, values, strict=False))
            return values[0].called(f"CASE {sql}{f' ELSE {values[-1].sql}' if len(parts) % 2 else ''} END")
        case "coalesce":
            values = terms.alike(parts)
            return values[0].called(f"coalesce({', '.join(value.sql for value in values)})")
        case "abs":
            return first.called(f"abs({terms.alike(parts)[0].sql})")
        case "round":
            places = min(node["places"], first.scale) if first.type == "exact" else node["places"]
            return Term(f"round({first.sql}, {places:d})", first.type, min(places, first.scale))
        case "bucket":
            return _lower_edge(*terms.alike(parts))
        case "date_diff" if node["unit"] in _SECONDS:
            micros = Term(f"epoch_us({parts[1].sql}) - epoch_us({first.sql})", "exact", 0)
            return terms.quotient(micros, terms.number_term(f"{_SECONDS[node['unit']] * 1_000_000:d}"))
    return _of_dates(node, [local(part) for part in parts])


def _lower_edge(value: Term, width: Term) -> Term:
    if value.type == "float":
        # Without the rounding, 0.3 / 0.1 would fall just short of 3.
        return value.called(f"round(floor(round({value.sql} / {width.sql}, 9)) * {width.sql}, 12)")
    return value.called(f"({value.sql} - ({value.sql} % {width.sql} + {width.sql}) % {width.sql})")


def _of_dates(node: Expression, dates: list[Term]) -> Term:
    name, when = node["function"], dates[0].sql
    match name:
        case "start_of":
            return terms.bucket(dates[0], node["unit"], None)
        case "date_diff":
            days = (date.called(f"({date.sql})::DATE") for date in dates)
            start, end = (terms.period_number(day, node["unit"]) for day in days)
            return Term(f"(({end}) - ({start}))", "exact")
        case "fiscal_year":
            return Term(
                f"(year({when}) + (month({when}) - 1 + {(13 - node['first_month']) % 12:d}) // 12)", "exact"
            )
        case "fiscal_quarter":
            return Term(f"((month({when}) + {12 - node['first_month']:d}) % 12 // 3 + 1)", "exact")
    return Term(f"{_PARTS.get(name, name)}({when})", "exact")
