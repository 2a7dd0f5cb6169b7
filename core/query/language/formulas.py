"""Reads a formula, such as `price * quantity`, into a tree. It is only parsed, never evaluated as Python."""

import ast
from decimal import Decimal, InvalidOperation
from functools import lru_cache
from typing import NamedTuple

from towline.core.base.errors import did_you_mean, nearest

MAX_DEPTH = 130
MAX_FUNNEL_STEPS = 8

DATE_PARTS = ("year", "quarter", "month", "week", "day", "weekday", "hour")
WINDOWS = ("sum", "avg", "min", "max", "count", "previous", "next", "row_number", "funnel")
FUNCTIONS = {
    "case": "case(condition, value, ..., otherwise)",
    "coalesce": "coalesce(value, value, ...)",
    "is_null": "is_null(value)",
    "abs": "abs(number)",
    "round": "round(number, 2)",
    "bucket": "bucket(number, 100)",
    **{part: f"{part}({'time' if part == 'hour' else 'date'})" for part in DATE_PARTS},
    **{name: f"{name}(date, first month from 1 to 12)" for name in ("fiscal_year", "fiscal_quarter")},
    "start_of": "start_of('month', date)",
    "date_diff": "date_diff('day', start, end)",
    **{name: f"{name}(value, by=[fields])" for name in ("sum", "avg", "min", "max", "count")},
    **{name: f"{name}(value, by=[fields], order=[fields])" for name in ("previous", "next")},
    "row_number": "row_number(by=[fields], order=[fields])",
    "funnel": f"funnel(2 to {MAX_FUNNEL_STEPS} conditions, by=[fields], order=[fields])",
}
"""Each function, with how it is called."""

HOW = (
    "a formula is made of fields, numbers, + - * / and brackets, comparisons such as == and >=, and "
    "functions. Put a name that has spaces in double quotes, and text in single quotes"
)


class Text(NamedTuple):
    text: str


class Call(NamedTuple):
    """A function, a sign of arithmetic, a comparison such as `gte`, or `and`, `or` or `not`."""

    name: str
    arguments: tuple["Formula", ...]
    options: tuple[tuple[str, tuple["Formula", ...]], ...] = ()
    """Such as `by=[region, rep]`."""


Formula = str | Decimal | Text | Call
"""A plain string is a field's name."""

SIGNS = {ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/"}
COMPARISONS = {
    ast.Eq: "eq",
    ast.NotEq: "ne",
    ast.Gt: "gt",
    ast.GtE: "gte",
    ast.Lt: "lt",
    ast.LtE: "lte",
    ast.In: "in",
    ast.NotIn: "not_in",
}


@lru_cache(maxsize=1_024)
def read_formula(text: str) -> Formula:
    """Raises `ValueError`, which says how a formula is written."""
    text = " ".join(text.splitlines()).strip()
    try:
        return _as_field(_read(ast.parse(text, mode="eval").body, text, 0))
    except (SyntaxError, InvalidOperation):
        raise ValueError(HOW) from None


def steps_in(formula: Formula) -> int:
    """How many signs and functions it has."""
    if not isinstance(formula, Call):
        return 0
    return 1 + sum(
        map(steps_in, [*formula.arguments, *(item for _, items in formula.options for item in items)])
    )


def _as_field(formula: Formula) -> Formula:
    """Where text would make no sense, a name may be in either kind of quotes."""
    return formula.text if isinstance(formula, Text) else formula


def _read(node: ast.expr, text: str, depth: int) -> Formula:
    if depth > MAX_DEPTH:
        raise SyntaxError

    def read(*nodes: ast.expr) -> tuple[Formula, ...]:
        return tuple(_read(inner, text, depth + 1) for inner in nodes)

    match node:
        case ast.BinOp() if type(node.op) in SIGNS:
            return Call(SIGNS[type(node.op)], tuple(map(_as_field, read(node.left, node.right))))
        case ast.UnaryOp(op=ast.USub()):
            return Call("-", (Decimal(0), _as_field(*read(node.operand))))
        case ast.UnaryOp(op=ast.Not()):
            return Call("not", read(node.operand))
        case ast.BoolOp():
            return Call("and" if isinstance(node.op, ast.And) else "or", read(*node.values))
        case ast.Compare(ops=[op], comparators=[right]) if type(op) in COMPARISONS:
            return Call(COMPARISONS[type(op)], read(node.left, *_items(right)))
        case ast.Call(func=ast.Name(id=name)):
            if name.lower() not in FUNCTIONS:
                others = (
                    did_you_mean(nearest(name, FUNCTIONS)) or f" The functions are {', '.join(FUNCTIONS)}."
                )
                raise ValueError(f"{HOW}. There is no function {name[:60]!r}.{others}".rstrip(".?"))
            options = tuple((str(option.arg), read(*_items(option.value))) for option in node.keywords)
            return Call(name.lower(), read(*node.args), options)
        case ast.Name() | ast.Attribute():
            return ast.unparse(node)
        case ast.Constant(value=str(quoted)):
            return quoted if (ast.get_source_segment(text, node) or "").endswith('"') else Text(quoted)
        case ast.Constant():
            return Decimal(ast.get_source_segment(text, node) or "")
    raise SyntaxError


def _items(node: ast.expr) -> list[ast.expr]:
    return node.elts if isinstance(node, ast.List | ast.Tuple) else [node]
