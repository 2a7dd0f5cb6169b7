"""Resolves what is measured: a field with an aggregation, or a metric named in the config."""

from decimal import Decimal
from typing import Literal, NamedTuple

from towline.core.query.config import NamedMetric
from towline.core.query.language.answers import (
    Decline,
    NeedsClarification,
    QueryError,
    fail,
    in_words,
    reject,
)
from towline.core.query.language.formulas import read_formula
from towline.core.query.language.spec import QueryMeasure
from towline.core.query.planning.contract import OPERATIONS
from towline.core.query.planning.expressions import Resolved, resolve
from towline.core.query.planning.fields import QueryFields
from towline.core.query.planning.filters import joined, plain_number, unordered
from towline.core.query.planning.names import ask, matches
from towline.core.query.planning.plan import Addend, Condition, Measure
from towline.core.query.planning.policy import denied, is_denial, unknown
from towline.core.query.planning.scope import Fields
from towline.core.query.sources.model import NUMBERS, FieldType

PERCENTILE_PLACES = 9

UNMOVED_BY_REPEATS = ("min", "max", "count_distinct")


class Measured(NamedTuple):
    measure: Measure
    type: FieldType
    label: str
    """The field's name, the named metric's, or `count`."""
    long_label: str
    """What tells it from other metrics on the same field."""
    utc: bool = False
    divisor: Measure | None = None
    addends: tuple[Addend, ...] = ()


def _trials(fields: Fields) -> dict[str, Decline | None]:
    """Each named metric, with why the caller cannot use it. One that rests on anything hidden is denied."""
    trials: dict[str, Decline | None] = {}
    for name in fields.scope.config.metrics.get(fields.source, {}):
        try:
            Metrics(QueryFields(fields.scope, fields.source)).use_named(name, None, None)
            trials[name] = None
        except Decline as declined:
            trials[name] = declined
    return trials


def named_metrics(fields: Fields) -> dict[str, NamedMetric]:
    """Those that the caller can use."""
    declared = fields.scope.config.metrics.get(fields.source, {})
    return {name: declared[name] for name, declined in _trials(fields).items() if not declined}


class Metrics:
    def __init__(self, fields: QueryFields) -> None:
        self._fields, self._filters = fields, fields.filters
        self._named = fields.scope.config.metrics.get(fields.source, {}) if fields.inner is None else {}

    def resolve(self, asked: QueryMeasure) -> Measured:
        name, aggregation = asked.metric, asked.aggregation
        if (aggregation == "percentile") != (asked.percentile is not None):
            raise reject(
                "invalid_spec", 'The aggregation "percentile" and a percentile, such as 95, go together.'
            )
        condition = self._filters.resolve(asked.filter)
        if name is None or name == "*":
            if aggregation != "count":
                raise reject("invalid_spec", "Name a metric, or count rows with the aggregation count.")
            return Measured(_measure("count", None, None, condition), "integer", "count", "count")
        synonyms = {other: meant for meant, metric in self._named.items() for other in metric.synonyms}
        named = matches(name, self._named, synonyms)
        found = self._fields.look_for(name) if aggregation else None
        if found is None and len(named) == 1:
            try:
                return self.use_named(named[0], aggregation, condition)
            except Decline as declined:
                if not is_denial(declined):
                    raise
        if (found := found or self._fields.look_for(name)) is None:
            raise self._unknown(name, named)
        if aggregation is None:
            allowed = [word for word in OPERATIONS[found.field.type]["aggregations"] if word != "percentile"]
            raise ask(
                "aggregation", name, f"{found.label} is a field.", "How should it be aggregated?", allowed
            )
        return self._aggregate(aggregation, resolve(name, self._fields), found.label, asked, condition)

    def _unknown(self, name: str, named: list[str]) -> Decline:
        fields, trials = self._fields, _trials(self._fields) if self._named else {}
        visible = [*(other for other, declined in trials.items() if not declined), *fields.labels()]
        hides_metrics = any(declined and is_denial(declined) for declined in trials.values())
        hiding = fields.hiding(name) or ("field" if hides_metrics else None)
        found = [other for other in named if other in visible]
        return unknown("field", name, found, visible, f" in {fields.source}", hiding)

    def use_named(self, name: str, aggregation: str | None, condition: Condition | None) -> Measured:
        metric = self._named[name]
        try:
            measured = self._define(metric, condition)._replace(label=name, long_label=name)
            for other in metric.times:
                measured = _combined(measured, "*", self._define(self._named[other], condition))
            for other in metric.plus:
                measured = _combined(measured, "+", self._define(self._named[other], condition))
            for other in metric.minus:
                measured = _combined(measured, "-", self._define(self._named[other], condition))
            if metric.divide_by:
                divisor = self._define(self._named[metric.divide_by], condition)
                measured = ratio(measured, divisor)._replace(label=name, long_label=name)
        except Decline as declined:
            if isinstance(declined.outcome, QueryError):
                raise
            # The question would quote a name from the config, which may be a hidden field's.
            unclear = declined.outcome.unclear if isinstance(declined.outcome, NeedsClarification) else None
            if unclear and self._fields.hiding(unclear):
                raise denied("field") from None
            raise fail(
                "invalid_metric", f"That metric's definition is wrong. {in_words(declined.outcome)}"
            ) from None
        if aggregation and (metric.parts or aggregation != metric.aggregation):
            raise reject(
                "invalid_spec", f"{name} is a named metric with its own aggregation. Leave that out."
            )
        return measured

    def _define(self, metric: NamedMetric, condition: Condition | None) -> Measured:
        formula = read_formula(metric.expression) if metric.expression else metric.field
        with self._fields.only_stored():
            of = None if formula is None else resolve(formula, self._fields)
            terms = [term for term in (self._filters.resolve(metric.filter), condition) if term]
        label = metric.expression or metric.field or "count"
        return self._aggregate(metric.aggregation, of, label, metric, joined("and", terms) if terms else None)

    def _aggregate(
        self,
        aggregation: str,
        of: Resolved | None,
        label: str,
        asked: QueryMeasure | NamedMetric,
        condition: Condition | None,
    ) -> Measured:
        kind, hint = (of.type, of.hint) if of else ("integer", "")
        if aggregation not in (allowed := OPERATIONS[kind]["aggregations"]):
            why, source = (
                f"{aggregation} does not apply to {label}, which is {kind}.{hint}",
                self._fields.source,
            )
            if not self._fields.scope.table(source).row_count:
                why += f" {source} has no rows to take a type from; `types` can declare one."
            raise reject("type_mismatch", why, allowed)
        if aggregation in ("min", "max") and of and of.unordered:
            raise unordered(label, hint)
        percentile = 50 if aggregation == "median" else asked.percentile
        measure = _measure(aggregation, of, percentile, condition)
        prefix = f"p{measure['percentile']}" if aggregation == "percentile" else aggregation
        if aggregation in ("count", "count_distinct"):
            kind = "integer"
        elif aggregation not in ("sum", "min", "max") and (percentile is None or kind == "integer"):
            kind = "float"
        return Measured(
            measure, kind, label, f"{prefix}_{label}", kind == "timestamp" and bool(of and of.utc)
        )


def _combined(left: Measured, op: Literal["*", "+", "-"], right: Measured) -> Measured:
    types = {left.type, right.type}
    if not types <= NUMBERS:
        raise reject("type_mismatch", "Only numbers can be multiplied, added or subtracted.")
    kind: FieldType = "float" if "float" in types else "decimal" if "decimal" in types else "integer"
    return left._replace(type=kind, addends=(*left.addends, Addend(op=op, measure=right.measure)))


def ratio(top: Measured, bottom: Measured) -> Measured:
    if top.divisor or bottom.divisor or not {top.type, bottom.type} <= NUMBERS:
        raise reject("type_mismatch", "A ratio is one number divided by another, and neither may be a ratio.")
    if bottom.addends:
        raise reject(
            "type_mismatch", f"{bottom.label} is made of several metrics, so it cannot be a divisor."
        )
    labels = f"{top.label}_per_{bottom.label}", f"{top.long_label}_per_{bottom.long_label}"
    return Measured(top.measure, "float", *labels, divisor=bottom.measure, addends=top.addends)


def _measure(
    aggregation: str, of: Resolved | None, percentile: float | str | None, condition: Condition | None
) -> Measure:
    measure: Measure = {"aggregation": aggregation if percentile is None else "percentile"}
    if of:
        measure["of"] = of.expression
    if percentile is not None:
        measure["percentile"] = plain_number(round(Decimal(str(percentile).rstrip("%")), PERCENTILE_PLACES))
    if condition:
        measure["filter"] = condition
    if aggregation not in UNMOVED_BY_REPEATS and of and of.joins:
        measure["once_per"] = of.joins
    return measure
