"""Makes a request of a question, and reads the typed grammar: `sum revenue by region from sales`.

Names and values are passed on as typed, and resolved like any other spec's.
"""

import ast
import re
from collections.abc import Callable
from typing import Any, get_args

from pydantic import ValidationError

from towline.core.query.language.limits import MAX_QUESTION_CHARS
from towline.core.query.language.requests import malformed
from towline.core.query.language.spec import AGGREGATION_WORDS, AggregationName, Grain, QueryRequest
from towline.core.query.language.tokenizer import EXAMPLE, Unreadable, Words, fold

Json = dict[str, Any]

MAX_BRACKETS = 10

_GRAINS = get_args(Grain)
_CADENCES = {"daily": "day"} | {f"{grain}ly": grain for grain in _GRAINS if grain != "day"}
_AGGREGATIONS = {
    **dict.fromkeys(("count distinct", "distinct count", "count unique", "distinct"), "count_distinct"),
    "standard deviation": "stddev",
    "total": "sum",
    **AGGREGATION_WORDS,
    **{name: name for name in get_args(AggregationName) if name != "percentile"},
}
_TRANSFORMS = {
    "share of": "share",
    "running total of": "running_total",
    "running total": "running_total",
    "cumulative": "running_total",
    "previous": "previous",
    "change in": "change",
    "percent change in": "percent_change",
}
_COMPARISONS = {
    **dict.fromkeys(("is not null", "is not empty"), "is_not_null"),
    **dict.fromkeys(("is null", "is empty"), "is_null"),
    **dict.fromkeys(("not in", "is not in"), "not_in"),
    **dict.fromkeys(("in", "is in"), "in"),
    **dict.fromkeys(("between", "is between"), "between"),
    **dict.fromkeys((">=", "≥", "at least", "is at least", "since"), "gte"),
    **dict.fromkeys(("<=", "≤", "at most", "is at most"), "lte"),
    **dict.fromkeys((">", "above", "is above", "after", "is after", "greater than", "is greater than"), "gt"),
    **dict.fromkeys(("<", "below", "is below", "before", "is before", "less than", "is less than"), "lt"),
    **dict.fromkeys(("!=", "<>", "≠", "is not"), "ne"),
    **dict.fromkeys(("=", "==", "is", "equals"), "eq"),
    "contains": "contains",
}
_DIRECTIONS = {"asc": "asc", "ascending": "asc", "desc": "desc", "descending": "desc"}
_ZONE = ("in time zone", "in timezone", "time zone", "timezone", "tz")
_SORT = ("order by", "sort by", "ordered by", "sorted by")
_GROUP = ("by", "group by", "grouped by", "per")
_PERIOD_LEADS = ("in", "for", "during", "over")
_NAMED_PERIODS = ("today", "yesterday", *(f"{grain} to date" for grain in _GRAINS[2:]))
_PERIOD = re.compile(
    rf"(?:(?:last|past|this|previous)[ _](?:[0-9]+[ _])?(?:{'|'.join(_GRAINS)})s?"
    rf"|{'|'.join(name.replace(' ', '[ _]') for name in _NAMED_PERIODS)}|[qmy]td)(?= |$)"
)
_CALENDAR_PERIOD = re.compile(r"[0-9]{4}(?:-q[1-4]|-[0-9]{2}(?:-[0-9]{2})?)?")
_CLAUSES = (*_GROUP, "from", "where", "having", *_SORT, *_ZONE, *_DIRECTIONS, *_CADENCES, "and", "or")
_THOUSANDS = re.compile(r"[-+]?[1-9][0-9]{0,2}(?:,[0-9]{3})+(?:\.[0-9]+)?")
_PERCENT = r"([0-9]{1,3}(?:\.[0-9]{1,6})?)"
_TYPED = re.compile(r"(?i)[=<>]|.\b(?:where|having|order by|moving average|limit)\b|(?:top|bottom) [0-9]+$")
_ENDS_A_NAME = (*_PERIOD_LEADS, "since", "after", "before", "until", "between", "with", "excluding", "except")
_CALL = re.compile(r"\w+\.\w+\s*\(")


def parse(text: str) -> Json:
    """A request for `query.run` or `query.explain`. The engine reads a question; a call is read here."""
    if len(text) > MAX_QUESTION_CHARS:
        raise Unreadable(f"A question may have at most {MAX_QUESTION_CHARS:,} characters.")
    text = text.strip().rstrip("?;").strip()
    if text.startswith("`") and text.endswith("`") and "`" not in text.strip("`"):
        text = text.strip("`")
    if not text:
        raise Unreadable(f"Ask a question, such as: {EXAMPLE}")
    kind, spec = ("computation", _call(text)) if _CALL.match(text) else ("query", {"question": text})
    request = {"version": "1", "kind": kind, "spec": spec}
    try:
        QueryRequest.model_validate(request)
    except ValidationError as error:
        raise Unreadable(malformed(error).explanation) from None
    return request


def read_typed(text: str) -> tuple[Json, list[str]]:
    """A spec, and its values of several words that had no quotes. `Unreadable` says what was expected."""
    question = _Question(text)
    return question.spec(), question.unquoted


def looks_typed(text: str) -> bool:
    """Whether a question has the grammar's own words, so that its complaint is the one to show."""
    return bool(_TYPED.search(text))


def names_in(spec: Any) -> list[str]:
    """The fields and the source that a spec of `read_typed` names."""
    if isinstance(spec, dict):
        return names_in([part for key, part in spec.items() if key not in ("value", "name")])
    if isinstance(spec, list):
        return [name for part in spec for name in names_in(part)]
    return [spec] if isinstance(spec, str) else []


def _call(text: str) -> Json:
    """`finance.npv(0.1, [-100, 60, 60])`, where an argument such as `values=sales.revenue` is a column."""
    how = "A computation looks like: finance.npv(0.1, [-100, 60, 60]). Pass a column as name=source.field."
    try:
        call = ast.parse(re.sub("[“”]", '"', re.sub("[‘’]", "'", text)), mode="eval").body
        if not (isinstance(call, ast.Call) and isinstance(call.func, ast.Attribute)):
            raise Unreadable(how)
        spec: Json = {"module": ast.unparse(call.func.value), "function": call.func.attr}
        spec |= {"args": [_literal(node) for node in call.args], "kwargs": {}, "bindings": []}
        for keyword in call.keywords:
            if isinstance(keyword.value, ast.Attribute):
                source, _, field = ast.unparse(keyword.value).partition(".")
                spec["bindings"].append({"parameter": keyword.arg, "source": source, "field": field})
            else:
                spec["kwargs"][keyword.arg] = _literal(keyword.value)
    except (SyntaxError, ValueError, RecursionError):
        raise Unreadable(how) from None
    return spec


def _literal(node: ast.expr) -> Any:
    if isinstance(node, ast.List | ast.Tuple):
        return [_literal(item) for item in node.elts]
    if isinstance(node, ast.Name):
        return {"true": True, "false": False, "null": None}.get(node.id, node.id)
    if not isinstance(node, ast.Constant | ast.UnaryOp):
        raise ValueError
    if not isinstance(value := ast.literal_eval(node), str | int | float | None):
        raise ValueError
    return value


def _without_separators(value: str) -> str:
    return value.replace(",", "") if _THOUSANDS.fullmatch(value) else value


class _Question:
    def __init__(self, text: str) -> None:
        self._words = Words(text)
        self._spec: Json = {}
        self._filter: Json = {}
        self._ranking = ""
        """The direction that `top` or `bottom` gave."""
        self._window_grains: set[str] = set()
        self.unquoted: list[str] = []

    def spec(self) -> Json:
        words = self._words
        words.take("what is the", "what is", "show me the", "show me")
        while self._size() or self._cadence():
            words.take("of")
        if self._asks_for_rows():
            self._spec["select"] = ["*"] if self._ends() else self._several(lambda: self._name("a field"))
        else:
            self._ranked_groups()
            self._metrics()
        while words.peek():
            if not (words.take(",") or self._clause()):
                raise words.unexpected("by, from, where, having, top, order by or a period")
        self._settle_order()
        groups = self._spec.get("group_by", [])
        grains = {group.lower() if isinstance(group, str) else group["grain"] for group in groups}
        if missing := self._window_grains - grains:
            grain = min(missing)
            raise Unreadable(f'An average over {grain}s needs "by {grain}", or "by {grain} of" a date field.')
        return self._spec | ({"filter": self._filter} if self._filter else {})

    def _group_names(self) -> set[str]:
        groups = self._spec.get("group_by", [])
        return {
            fold(name) for group in groups for name in ([group] if isinstance(group, str) else group.values())
        }

    def _settle_order(self) -> None:
        """With `top` or `bottom`, `order by` says what is ranked."""
        spec = self._spec
        sorts = spec.get("order_by", [])
        if self._ranking and sorts:
            if fold(sorts[0]["column"]) in self._group_names() and not sorts[0]["order"]:
                raise Unreadable(
                    "Top and bottom rank by a figure, and the rows come in that order. To take the first "
                    "groups in another order, use limit."
                )
            sorts[0]["order"] = sorts[0]["order"] or self._ranking
            del spec["order"]
        elif self._ranking and "select" in spec:
            if spec["select"] != ["*"] or self._ranking == "asc":
                raise Unreadable(
                    'Say what the rows are ranked by, with "order by". For the first ones, use limit.'
                )
            del spec["order"]
        for sort in sorts:
            sort["order"] = sort["order"] or "asc"

    def _ranked_groups(self) -> None:
        """In `top 3 region by sum revenue`, the groups come first."""
        words, start = self._words, self._words.position
        if "order" in self._spec and not self._sees_aggregation():
            groups = self._several(self._group)
            if words.take("by") and self._sees_aggregation():
                self._group_by(groups)
            else:
                words.position = start

    def _sees_aggregation(self) -> bool:
        return any(map(self._words.sees, (*_AGGREGATIONS, *_TRANSFORMS))) or bool(self._percentile_ahead())

    def _percentile_ahead(self) -> re.Match[str] | None:
        ordinal = self._words.keyword(1) == "percentile"
        return re.fullmatch(
            f"{_PERCENT}(?:st|nd|rd|th)" if ordinal else f"p{_PERCENT}", self._words.keyword()
        )

    def _asks_for_rows(self) -> bool:
        words = self._words
        shows = words.take("show", "list", "select")
        if words.take("rows", "all rows"):
            return True
        return shows and not self._sees_aggregation()

    def _set(self, holder: Json, key: str, value: Any) -> bool:
        if key in holder:
            raise Unreadable(f"The question gives its {key.replace('_', ' ')} twice. Keep one.")
        holder[key] = value
        return True

    def _clause(self) -> bool:
        words, spec = self._words, self._spec
        if self._period() or self._size() or self._cadence():
            return True
        if words.sees("per") and spec.get("aggregation") == "avg":
            raise Unreadable(
                'An average "per" something may be one figure or several. For several, write "by".'
            )
        if words.take(*_GROUP):
            return self._group_by(self._several(self._group))
        if words.take("from"):
            return self._set(spec, "source", self._name("a source"))
        if words.take("where"):
            return all(self._set(self._filter, key, value) for key, value in self._conditions().items())
        if words.take("having"):
            return self._set(spec, "having", self._conditions())
        if words.take(*_SORT):
            return self._set(spec, "order_by", self._several(self._sort))
        if words.take(*_ZONE):
            return self._set(spec, "time_zone", self._name("a time zone"))
        direction = words.choose(_DIRECTIONS.items())
        return direction is not None and self._set(spec, "order", direction)

    def _group_by(self, groups: list[Any]) -> bool:
        groups = [*self._spec.get("group_by", []), *groups]
        self._spec["group_by"] = groups
        return True

    def _cadence(self) -> bool:
        grain = self._words.choose(_CADENCES.items())
        return grain is not None and self._group_by([{"grain": grain}])

    def _sees_size(self) -> bool:
        words = self._words
        return words.keyword() in ("top", "bottom", "limit", "first") and words.keyword(1).isdecimal()

    def _size(self) -> bool:
        if not self._sees_size():
            return False
        order = self._words.choose((("top", "desc"), ("bottom", "asc"), ("limit", ""), ("first", "")))
        if (limit := self._words.number()) is None:
            raise self._words.unexpected("a number of rows")
        self._set(self._spec, "limit", limit)
        self._ranking = order or ""
        return not order or self._set(self._spec, "order", order)

    def _period_ahead(self) -> tuple[str, int] | None:
        """The period that comes next, and how many words it takes."""
        words = self._words
        lead = int(words.keyword() in _PERIOD_LEADS)
        if lead and _CALENDAR_PERIOD.fullmatch(words.keyword(1)):
            return words.keyword(1), 2
        says_the = words.keyword(lead) == "the"
        lead += says_the
        match = _PERIOD.match(" ".join(words.keyword(lead + ahead) for ahead in range(3)))
        if match and re.fullmatch(f"(?:past{'|last' * says_the}) (?:week|month|quarter|year)", match[0]):
            # It may end today, which is left to the reader of plain words.
            return None
        return (match[0].replace(" ", "_"), lead + len(match[0].split())) if match else None

    def _period(self) -> bool:
        if not (found := self._period_ahead()):
            return False
        self._words.position += found[1]
        self._set(self._filter, "time_filter", found[0])
        if self._words.take("on"):
            self._filter["time_column"] = self._name("a date field")
        return True

    def _ends(self) -> bool:
        words = self._words
        return (
            not words.peek()
            or self._sees_size()
            or bool(self._period_ahead())
            or any(map(words.sees, _CLAUSES))
        )

    def _name(self, wanted: str, *ends: str) -> str:
        words = self._words
        if words.keyword() in ("by", "from", "where", "having"):
            raise words.unexpected(wanted)
        return words.run(wanted, lambda: self._ends() or any(map(words.sees, ends)))

    def _several(self, item: Callable[[], Any]) -> list[Any]:
        items = [item()]
        while self._words.take(", and", "and") or (self._words.take(",") and not self._ends()):
            items.append(item())
        return items

    def _metrics(self) -> None:
        metrics = self._several(self._metric)
        if len(metrics) == 1 and metrics[0].keys() <= {"metric", "aggregation", "percentile"}:
            self._spec |= metrics[0]
        else:
            self._spec["metrics"] = metrics

    def _metric(self) -> Json:
        words, metric, start = self._words, Json(), self._words.position
        if (periods := words.number()) and (
            unit := words.choose((f"{unit} moving average", unit) for unit in (*_GRAINS, "period"))
        ):
            self._window_grains |= {unit} - {"period"}
            words.take("of")
            metric = {"transform": "moving_average", "periods": periods}
        else:
            words.position = start
            if transform := words.choose(_TRANSFORMS.items()):
                metric = {"transform": transform}
        metric |= self._measure()
        if words.take("/", "divided by"):
            metric["divide_by"] = self._measure()
        if words.take("as"):
            metric["name"] = self._name("a name", *_ENDS_A_NAME)
        return metric

    def _measure(self) -> Json:
        words, measure = self._words, Json()
        if match := self._percentile_ahead():
            words.position += 1
            words.take("percentile")
            percent = float(match[1])
            measure = {
                "aggregation": "percentile",
                "percentile": f"{percent:f}%" if 0 < percent < 1 else percent,
            }
        elif aggregation := words.choose(_AGGREGATIONS.items()):
            measure = {"aggregation": aggregation}
        if not measure:
            return {"metric": self._name("a metric", "/", "divided by", "as")}
        bracket = words.take("(")
        words.take("of")
        counts = measure["aggregation"] == "count"
        if counts and words.take("distinct"):
            measure["aggregation"] = "count_distinct"
        elif counts and (words.take("rows", "*") or self._ends() or words.keyword() in (",", ")", "/", "as")):
            words.take(")" if bracket else "rows")
            return measure
        measure["metric"] = self._name("a field", "/", "divided by", "as")
        if bracket:
            words.expect(")")
        return measure

    def _group(self) -> Any:
        words = self._words
        grain = words.keyword()
        if grain in _GRAINS and words.keyword(1) in ("of", "("):
            words.position += 1
            bracket = words.choose((("(", True), ("of", False)))
            group = {"column": self._name("a date field"), "grain": grain}
            if bracket:
                words.expect(")")
            return group
        return self._name("a field to group by")

    def _sort(self) -> Json:
        return {"column": self._name("a column"), "order": self._words.choose(_DIRECTIONS.items())}

    def _conditions(self) -> Json:
        tree = self._joined("or", 0)
        tree = tree if "conditions" in tree else {"logic": "and", "conditions": [tree]}
        if any("conditions" in inner for term in tree["conditions"] for inner in term.get("conditions", ())):
            raise Unreadable("Conditions nest at most two deep, as in: a = 1 and (b = 2 or c = 3).")
        return tree

    def _joined(self, logic: str, depth: int) -> Json:
        terms: list[Json] = []
        while True:
            term = self._joined("and", depth) if logic == "or" else self._condition(depth)
            terms += term["conditions"] if term.get("logic") == logic else [term]
            if not self._words.take(logic) or (logic == "and" and self._period_ahead()):
                return terms[0] if len(terms) == 1 else {"logic": logic, "conditions": terms}

    def _condition(self, depth: int) -> Json:
        words = self._words
        if depth < MAX_BRACKETS and words.take("("):
            inner = self._joined("or", depth + 1)
            words.expect(")")
            return inner
        column = words.run("a field", lambda: self._ends() or any(map(words.sees, _COMPARISONS)))
        if (op := words.choose(_COMPARISONS.items())) is None:
            raise words.unexpected(
                f'a comparison after "{column[:60]}", such as =, >, in, between or contains'
            )
        condition: Json = {"column": column, "op": op}
        if op in ("in", "not_in"):
            words.expect("(")
            condition["value"] = self._list()
            words.expect(")")
        elif op == "between":
            condition["value"] = [self._value()]
            words.expect("and")
            condition["value"].append(self._value())
        elif op not in ("is_null", "is_not_null"):
            condition["value"] = self._value()
            while words.keyword() == "," and re.fullmatch(r"[0-9.]+", words.keyword(1)):
                condition["value"] += f",{words.keyword(1)}"
                words.position += 2
            if op in ("gt", "gte", "lt", "lte"):
                condition["value"] = _without_separators(condition["value"])
        return condition

    def _list(self) -> list[str]:
        """`(100,200)` is two values and `(1,000, 2,000)` is two others, but `(1,500)` could be one or two."""
        words, values, tight = self._words, [self._value()], [False]
        while words.take(","):
            tight.append(words.is_attached())
            values.append(self._value())
        is_spaced, listed = not all(tight[1:]), list[str]()
        for value, is_tight in zip(values, tight, strict=True):
            if not (is_tight and _THOUSANDS.fullmatch(joined := f"{listed[-1]},{value}")) or (
                re.fullmatch(r"[1-9][0-9]{2},[1-9][0-9]{2}", joined) and not is_spaced
            ):
                listed.append(value)
            elif is_spaced or value.startswith("0"):
                listed[-1] = joined
            else:
                raise Unreadable(
                    f"{joined} may be one number or two. Write it with no comma, or with a space."
                )
        return list(map(_without_separators, listed))

    def _value(self) -> str:
        if self._words.keyword() == "null":
            raise Unreadable('Write "is null" or "is not null", or put null in quotes to mean the word.')
        is_word = bool(self._words.keyword())
        value = self._words.run("a value", self._ends)
        if is_word and " " in value:
            self.unquoted.append(value)
        return value
