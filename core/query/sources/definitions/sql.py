"""From an expression in SQL to a formula that means the same, empty values included."""

import json
import re
from collections.abc import Callable, Mapping
from decimal import Decimal
from functools import lru_cache
from typing import Any

import sqlglot
from sqlglot import exp

Node = exp.Expr

_DIALECTS = {"ANSI_SQL": "", "SNOWFLAKE": "snowflake", "DATABRICKS": "databricks", "BIGQUERY": "bigquery"}
_DAY = re.compile(r"'\d{4}-\d\d-\d\d'")
_SIGNS = {exp.Add: "+", exp.Sub: "-", exp.Mul: "*", exp.Div: "/"}
_COMPARISONS = {exp.EQ: "==", exp.NEQ: "!=", exp.GT: ">", exp.GTE: ">=", exp.LT: "<", exp.LTE: "<="}
_OPPOSITES = {"==": "!=", "!=": "==", ">": "<=", "<=": ">", "<": ">=", ">=": "<"}
_MIRRORED = {">": "<", "<": ">", ">=": "<=", "<=": ">="}
_AGGREGATIONS: dict[type[Node], str] = {
    exp.Sum: "sum",
    exp.Avg: "avg",
    exp.Min: "min",
    exp.Max: "max",
    exp.Count: "count",
    exp.Median: "median",
    exp.Stddev: "stddev",
    exp.StddevSamp: "stddev",
    exp.StddevPop: "stddev_pop",
}


class NotCarried(Exception):
    """Its text finishes "It cannot be carried over, because"."""


def parse(spellings: Mapping[str, str]) -> Node:
    """`spellings` has the expression in each of its dialects."""
    dialect = next((name for name in _DIALECTS if name in spellings), None)
    if dialect is None:
        raise NotCarried("it is not written in SQL")
    try:
        return sqlglot.parse_one(spellings[dialect], dialect=_DIALECTS[dialect], into=exp.Condition).unnest()
    except (sqlglot.errors.SqlglotError, RecursionError):
        raise NotCarried("its SQL cannot be read") from None


@lru_cache(maxsize=4096)
def table_names(source: str) -> tuple[str, ...]:
    """The parts of `database.schema.table`, without their quotes."""
    for dialect in ("", "databricks"):
        try:
            table = sqlglot.parse_one(source, dialect=dialect, into=exp.Table)
        except sqlglot.errors.SqlglotError:
            continue
        if isinstance(table, exp.Table) and isinstance(table.this, exp.Identifier) and not table.alias:
            return tuple(part.name for part in table.parts)
    raise NotCarried("its source is not the name of a table")


def _unknown(node: Node) -> NotCarried:
    return NotCarried(f"Towline has nothing that is exactly {node.sql()[:80]}")


def _has_only(node: Node, *arguments: str) -> bool:
    return not any(value for name, value in node.args.items() if name not in arguments)


def split_ratio(node: Node) -> list[Node]:
    """All of a metric, or the two sides of its division."""
    node = node.unnest()
    if isinstance(node, exp.Mul):
        number, rest = (node.left, node.right) if node.left.is_number else (node.right, node.left)
        top, *divisor = split_ratio(rest)
        if number.is_number and divisor:
            return [exp.Mul(this=top, expression=number), *divisor]
    if not isinstance(node, exp.Div | exp.SafeDivide):
        return [node]
    bottom = node.expression.unnest()
    # A ratio is a float already, and is empty where its divisor is 0.
    if isinstance(bottom, exp.Nullif) and bottom.expression.sql() == "0":
        bottom = bottom.this.unnest()
    return [
        side.this.unnest() if isinstance(side, exp.Cast) and side.is_type("double", "float") else side
        for side in (node.this.unnest(), bottom)
    ]


def split_sum(node: Node, sign: int = 1) -> list[tuple[int, Node]]:
    """The aggregates that are added, with 1, and those that are subtracted, with -1."""
    node = node.unnest()
    if isinstance(node, exp.Add | exp.Sub):
        return split_sum(node.left, sign) + split_sum(
            node.right, -sign if isinstance(node, exp.Sub) else sign
        )
    if isinstance(node, exp.Mul):
        number, rest = (node.left, node.right) if node.left.is_number else (node.right, node.left)
        if number.is_number and len(parts := split_sum(rest, sign)) > 1:
            return [(each, exp.Mul(this=part.copy(), expression=number.copy())) for each, part in parts]
    return [(sign, node)]


def split_product(node: Node) -> list[Node]:
    """The aggregates that are multiplied. A number among them stays with one of them."""
    node = node.unnest()
    if not isinstance(node, exp.Mul):
        return [node]
    number, rest = (node.left, node.right) if node.left.is_number else (node.right, node.left)
    if not number.is_number:
        return split_product(node.left) + split_product(node.right)
    first, *others = split_product(rest)
    return [exp.Mul(this=first, expression=number), *others]


def for_each_row(metric: dict[str, Any], field: str) -> dict[str, Any]:
    """The same metric, with a formula that also names `field` but does not depend on its value."""
    keys = dict(metric)
    formula = keys.get("expression") or json.dumps(keys.pop("field"), ensure_ascii=False)
    test = f"is_null({json.dumps(field, ensure_ascii=False)})"
    return keys | {"expression": f"case({test} or not {test}, {formula})"}


class Translator:
    def __init__(self, name_of: Callable[[exp.Column], str]) -> None:
        """`name_of` gives the name by which a formula knows a column."""
        self._name_of = name_of

    def metric(self, node: Node) -> dict[str, Any]:
        """An aggregate as the keys of a named metric."""
        node, factor, only = node.unnest(), "", None
        if isinstance(node, exp.Mul):
            number, rest = (node.left, node.right) if node.left.is_number else (node.right, node.left)
            if number.is_number:
                node, factor = rest.unnest(), self.value(number)
        if isinstance(node, exp.Filter):
            node, only = node.this, self.condition(node.expression.this)
        metric, of = self._aggregate(node)
        formula = "1" if of is None else self.value(of)
        if only:
            formula = f"case({only}, {formula})"
        if factor:
            if metric["aggregation"] not in ("sum", "avg"):
                raise NotCarried("only a sum or an average can be multiplied by a number")
            formula = f"{formula} * {factor}"
        if only or factor or not (of is None or isinstance(of, exp.Column)):
            return metric | {"expression": formula}
        return metric | ({"field": self._name_of(of)} if isinstance(of, exp.Column) else {})

    def _aggregate(self, node: Node) -> tuple[dict[str, Any], Node | None]:
        if isinstance(node, exp.WithinGroup) and isinstance(node.this, exp.PercentileCont):
            fraction, [ordered, *more] = node.this.this, node.expression.expressions
            if fraction.is_number and not more and not ordered.args.get("desc"):
                percent = float(Decimal(fraction.sql()) * 100)
                return {"aggregation": "percentile", "percentile": percent}, ordered.this.unnest()
        if type(node) not in _AGGREGATIONS or node.args.get("expressions"):
            if isinstance(node, exp.Binary):
                raise NotCarried(
                    "aggregates can only be multiplied first, "
                    "then added or subtracted, and at the end divided by one"
                )
            raise _unknown(node)
        aggregation, of = _AGGREGATIONS[type(node)], node.this.unnest()
        if aggregation == "count" and isinstance(of, exp.Distinct) and len(of.expressions) == 1:
            return {"aggregation": "count_distinct"}, of.expressions[0].unnest()
        return {"aggregation": aggregation}, None if aggregation == "count" and of.is_star else of

    def value(self, node: Node) -> str:
        node = node.unnest()
        match node:
            case exp.Column():
                return json.dumps(self._name_of(node), ensure_ascii=False)
            case exp.Literal() if node.is_string:
                return "'" + json.dumps(node.name, ensure_ascii=False)[1:-1].replace("'", "\\'") + "'"
            case exp.Literal():
                return str(Decimal(node.name))
            case exp.Cast() if node.this.is_string and node.is_type("date", "timestamp"):
                return self.value(node.this)
            case exp.Neg():
                return f"(-{self.value(node.this)})"
            case exp.Binary() if type(node) in _SIGNS:
                return f"({self.value(node.left)} {_SIGNS[type(node)]} {self.value(node.right)})"
            case exp.Coalesce():
                return f"coalesce({', '.join(map(self.value, [node.this, *node.expressions]))})"
            case exp.Abs():
                return f"abs({self.value(node.this)})"
            case exp.Round() if _has_only(node, "this", "decimals"):
                places = node.args.get("decimals")
                return f"round({self.value(node.this)}, {self.value(places) if places else 0})"
            case exp.Nullif():
                value = self.value(node.this)
                return f"case({value} != {self.value(node.expression)}, {value})"
            case exp.If():
                return self._case(None, [node], node.args.get("false"))
            case exp.Case():
                return self._case(node.this, node.args["ifs"], node.args.get("default"))
        raise _unknown(node)

    def _case(self, subject: Node | None, branches: list[exp.If], otherwise: Node | None) -> str:
        parts = []
        for branch in branches:
            test = exp.EQ(this=subject.copy(), expression=branch.this.copy()) if subject else branch.this
            parts += [self.condition(test), self.value(branch.args["true"])]
        if otherwise and not isinstance(otherwise, exp.Null):
            parts.append(self.value(otherwise))
        return f"case({', '.join(parts)})"

    def condition(self, node: Node, wanted: bool = True) -> str:
        """True for just the rows where SQL's condition is `wanted`. Of an empty value, SQL's is neither."""
        node = node.unnest()
        match node:
            case exp.Not():
                return self.condition(node.this, not wanted)
            case exp.And() | exp.Or():
                word = "and" if isinstance(node, exp.And) == wanted else "or"
                return f"({self.condition(node.left, wanted)} {word} {self.condition(node.right, wanted)})"
            case exp.Is() if isinstance(node.right, exp.Null) and _has_only(node, "this", "expression"):
                return f"{'' if wanted else 'not '}is_null({self.value(node.left)})"
            case exp.EQ() if isinstance(node.right, exp.Boolean):
                return self.condition(node.left, wanted == node.right.this)
            case exp.Between() if _has_only(node, "this", "low", "high"):
                low = exp.GTE(this=node.this.copy(), expression=node.args["low"].copy())
                high = exp.LTE(this=node.this.copy(), expression=node.args["high"].copy())
                return self.condition(exp.And(this=low, expression=high), wanted)
            case exp.In() if any(_DAY.fullmatch(self.value(each)) for each in node.expressions):
                equal = (exp.EQ(this=node.this.copy(), expression=each.copy()) for each in node.expressions)
                return self.condition(exp.or_(*equal), wanted)
            case exp.In() if node.expressions and not any(each.find(exp.Column) for each in node.expressions):
                value, listed = self.value(node.this), ", ".join(map(self.value, node.expressions))
                return f"{value} in [{listed}]" if wanted else _known(f"{value} not in [{listed}]", value)
            case exp.Binary() if type(node) in _COMPARISONS:
                return self._comparison(node, wanted)
            case exp.Column():
                value = self.value(node)
                return value if wanted else _known(f"not {value}", value)
        raise _unknown(node)

    def _comparison(self, node: exp.Binary, wanted: bool) -> str:
        sign, left, right = _COMPARISONS[type(node)], node.left, node.right
        sign = sign if wanted else _OPPOSITES[sign]
        if not left.find(exp.Column):
            sign, left, right = _MIRRORED.get(sign, sign), right, left
        if _DAY.fullmatch(self.value(right)):
            return _against_a_day(self.value(left), sign, self.value(right))
        test = f"{self.value(left)} {sign} {self.value(right)}"
        if sign != "!=":
            return test
        return _known(test, *(self.value(side) for side in (left, right) if side.find(exp.Column)))


def _against_a_day(value: str, sign: str, day: str) -> str:
    """Beside a time, SQL takes a date for its midnight, and a formula for all of its day."""
    midnight = f"{day[:-1]} 00:00:00'"
    if sign == "==":
        return f"({value} >= {day} and {value} <= {midnight})"
    if sign == "!=":
        return f"({value} < {day} or {value} > {midnight})"
    return f"{value} {sign} {midnight if sign in ('>', '<=') else day}"


def _known(test: str, *values: str) -> str:
    """In a formula, an empty value differs from every other."""
    return "(" + " and ".join([test, *(f"not is_null({value})" for value in values)]) + ")"
