"""From a formula to a plan's expression, with its names resolved and its types checked."""

from collections.abc import Sequence
from datetime import date
from decimal import Decimal
from itertools import takewhile
from typing import TYPE_CHECKING, Any, NamedTuple

from towline.core.query.language.answers import Decline, reject
from towline.core.query.language.formulas import (
    COMPARISONS,
    DATE_PARTS,
    FUNCTIONS,
    MAX_FUNNEL_STEPS,
    SIGNS,
    WINDOWS,
    Call,
    Formula,
    Text,
)
from towline.core.query.language.spec import QueryCondition
from towline.core.query.planning.filters import MAX_DIGITS, Target, plain_number, unordered
from towline.core.query.planning.plan import TIMES, Expression, Ref, label_of
from towline.core.query.sources.model import NUMBERS, FieldType

if TYPE_CHECKING:
    from towline.core.query.planning.fields import QueryFields

CALENDAR_UNITS = ("day", "week", "month", "quarter", "year")
CLOCK_UNITS = ("second", "minute", "hour")


class Resolved(NamedTuple):
    expression: Expression
    type: FieldType
    utc: bool = False
    joins: Ref | None = None
    """The joins that lead to every field in it. None if it has no field."""
    hint: str = ""
    """Why a field that looks like numbers or dates is text."""
    unordered: bool = False


def resolve(formula: Formula, fields: "QueryFields") -> Resolved:
    if isinstance(formula, str):
        found = fields.find(formula)
        joins, hint = fields.joins_to(found), fields.hint(found)
        return Resolved(
            {"field": found.ref}, found.field.type, found.field.utc, joins, hint, found.field.unordered
        )
    if isinstance(formula, Decimal):
        if formula and abs(formula.adjusted()) >= MAX_DIGITS:
            raise reject("invalid_value", f"A number may have at most {MAX_DIGITS} digits.")
        return Resolved(
            {"number": plain_number(formula)}, "integer" if formula == int(formula) else "decimal"
        )
    if isinstance(formula, Text):
        return Resolved({"text": formula.text}, "text")
    name = formula.name
    if name in COMPARISONS.values():
        return _comparison(formula, fields)
    parts = [resolve(argument, fields) for argument in formula.arguments]
    if name == "date_diff":
        parts[1:] = map(_as_date, parts[1:])
    if name in WINDOWS:
        return _window(formula, parts, fields)
    if formula.options:
        raise _misused(name, parts)
    if name in SIGNS.values():
        return _arithmetic(name, *parts)
    return _function(formula, parts)


def _as_date(part: Resolved) -> Resolved:
    """A fixed day, such as '2026-06-30'. Anything else is left as it is."""
    try:
        day = date.fromisoformat(part.expression.get("text", ""))
    except ValueError:
        return part
    return _call("date", [Resolved({"text": day.isoformat()}, "text")], "date")


def _shared_joins(parts: Sequence[Resolved]) -> Ref | None:
    paths = [part.joins for part in parts if part.joins is not None]
    steps = takewhile(lambda names: len(set(names)) == 1, zip(*paths, strict=False))
    return [names[0] for names in steps] if paths else None


def _call(name: str, parts: Sequence[Resolved], kind: FieldType, utc: bool = False, **more: Any) -> Resolved:
    expression = {"function": name, "of": [part.expression for part in parts], **more}
    texts = parts if kind == "text" else []
    hint, misordered = "".join(part.hint for part in texts), any(part.unordered for part in texts)
    return Resolved(expression, kind, utc, _shared_joins(parts), hint, misordered)


def _misused(name: str, parts: Sequence[Resolved]) -> Decline:
    how = f"Write {FUNCTIONS[name]}." if name in FUNCTIONS else f"{name} takes conditions."
    given = ", ".join(part.type for part in parts) or "nothing"
    return reject("type_mismatch", f"{how} It was given {given}.{''.join(part.hint for part in parts)}")


def _common_type(parts: Sequence[Resolved]) -> FieldType:
    types = {part.type for part in parts}
    if types <= NUMBERS:
        return "float" if "float" in types else "decimal" if "decimal" in types else "integer"
    if len(types) > 1:
        hints = "".join(part.hint for part in parts)
        raise reject("type_mismatch", f"A formula mixes {' and '.join(sorted(types))} values.{hints}")
    if len({part.utc for part in parts}) > 1:
        raise reject("type_mismatch", "A formula mixes times that have a zone with times that have none.")
    return types.pop()


def _check_ordered(parts: Sequence[Resolved]) -> None:
    for part in parts:
        if part.unordered:
            raise unordered(label_of(part.expression.get("field", ["A value in the formula"])), part.hint)


def _arithmetic(sign: str, left: Resolved, right: Resolved) -> Resolved:
    if not {left.type, right.type} <= NUMBERS:
        dates = f" For dates, write {FUNCTIONS['date_diff']}." if left.type in TIMES else ""
        why = "A formula does arithmetic on a field that is not a number."
        raise reject("type_mismatch", f"{why}{dates}{left.hint}{right.hint}")
    expression = {"op": sign, "left": left.expression, "right": right.expression}
    kind = "float" if sign == "/" else _common_type([left, right])
    return Resolved(expression, kind, joins=_shared_joins([left, right]))


def _literal(formula: Formula) -> str | int | None:
    """As a filter would give it, or None for anything that depends on a row."""
    match formula:
        case Text(text):
            return text
        case Decimal() if abs(formula.adjusted()) < MAX_DIGITS:
            return int(formula) if formula == int(formula) else str(formula)
        case Call("-", (Decimal() as zero, Decimal() as number)) if not zero:
            return _literal(number.copy_negate())
    return None


def _comparison(formula: Call, fields: "QueryFields") -> Resolved:
    """Against fixed values it is a filter's condition, so that dates and empty values mean the same."""
    first, *others = formula.arguments
    left, values = resolve(first, fields), list(map(_literal, others))
    if None not in values:
        asked = QueryCondition.model_validate({"column": "formula", "op": formula.name, "value": values})
        ref = left.expression.get("field", ["the formula"])
        condition = fields.filters.condition(
            asked, Target(ref, left.type, left.utc, left.hint, left.unordered)
        )
        if "field" in left.expression:
            return Resolved({"condition": condition}, "boolean", joins=left.joins)
        return Resolved({"condition": condition, "on": left.expression}, "boolean", joins=left.joins)
    if len(others) != 1 or formula.name in ("in", "not_in"):
        raise reject("invalid_formula", "In a formula, in takes fixed values, such as in ('won', 'open').")
    sides = [left, resolve(others[0], fields)]
    _common_type(sides)
    if formula.name not in ("eq", "ne"):
        _check_ordered(sides)
    return _call(formula.name, sides, "boolean")


def _function(formula: Call, parts: list[Resolved]) -> Resolved:
    name, types = formula.name, [part.type for part in parts]
    match name, formula.arguments:
        case "and" | "or" | "not", _ if set(types) == {"boolean"}:
            return _call(name, parts, "boolean")
        case "is_null", [_]:
            return _call(name, parts, "boolean")
        case "case", [_, _, *_] if set(types[:-1:2]) == {"boolean"}:
            values = [*parts[1::2], *(parts[-1:] if len(parts) % 2 else [])]
            return _call(name, parts, _common_type(values), values[0].utc)
        case "coalesce", [_, _, *_]:
            return _call(name, parts, _common_type(parts), parts[0].utc)
        case "abs", [_] if types[0] in NUMBERS:
            return _call(name, parts, types[0])
        case "round", [_] if types[0] in NUMBERS:
            return _call(name, parts, types[0], places=0)
        case "round", [_, Decimal() as places] if types[0] in NUMBERS and places in range(MAX_DIGITS):
            return _call(name, parts[:1], types[0], places=int(places))
        case "bucket", [_, Decimal() as width] if types[0] in NUMBERS and width > 0:
            return _call(name, parts, _common_type(parts))
        case _, [_] if name in DATE_PARTS and types[0] in ({"timestamp"} if name == "hour" else TIMES):
            return _call(name, parts, "integer")
        case "fiscal_year" | "fiscal_quarter", [_, Decimal() as month] if types[0] in TIMES:
            if month in range(1, 13):
                return _call(name, parts[:1], "integer", first_month=int(month))
        case "start_of", [Text(unit), _] if unit in CALENDAR_UNITS and types[1] in TIMES:
            return _call(name, parts[1:], "date", unit=unit)
        case "date_diff", [Text(unit), _, _] if unit in CALENDAR_UNITS and set(types[1:]) <= TIMES:
            return _call(name, parts[1:], "integer", unit=unit)
        case "date_diff", [Text(unit), _, _] if (
            unit in CLOCK_UNITS and _common_type(parts[1:]) == "timestamp"
        ):
            return _call(name, parts[1:], "float", unit=unit)
    raise _misused(name, parts)


def _window(formula: Call, parts: list[Resolved], fields: "QueryFields") -> Resolved:
    """A value that depends on the other rows with the same `by`."""
    name, types = formula.name, [part.type for part in parts]
    options = {key: [resolve(item, fields) for item in items] for key, items in formula.options}
    in_order = name in ("previous", "next", "row_number", "funnel")
    if not options.keys() <= {"by", "order"} or in_order != bool(options.get("order")):
        raise _misused(name, parts)
    _check_ordered([*options.get("order", []), *(parts if name in ("min", "max") else [])])
    kind: FieldType
    match name, types:
        case ("row_number" | "count", []) | ("count", [_]):
            kind = "integer"
        case "funnel", _ if set(types) == {"boolean"} and 2 <= len(types) <= MAX_FUNNEL_STEPS:
            kind = "integer"
        case "sum" | "avg", [given] if given in NUMBERS:
            kind = "float" if name == "avg" else given
        case "min" | "max" | "previous" | "next", [given]:
            kind = given
        case _:
            raise _misused(name, parts)
    if name in ("sum", "avg", "count") and _shared_joins(parts):
        raise reject(
            "join_would_multiply",
            f"{name} in a formula would count a joined row once for each row that leads to it. "
            "Ask its own source.",
        )
    keys = {key: [item.expression for item in options.get(key, [])] for key in ("by", "order")}
    return _call(name, parts, kind, kind == "timestamp" and parts[0].utc, **keys)._replace(joins=[])
