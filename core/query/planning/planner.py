"""From a query's spec to its plan, under the caller's policy."""

from collections import Counter
from typing import get_args

from towline.core.query.language import limits
from towline.core.query.language.answers import Decline, NeedsClarification, reject
from towline.core.query.language.periods import zone_named, zones
from towline.core.query.language.spec import Grain, QueryGroup, QueryMatch, QueryMetric, QuerySpec, as_list
from towline.core.query.planning.contract import OPERATIONS
from towline.core.query.planning.fields import QueryFields, made_field
from towline.core.query.planning.filters import Target
from towline.core.query.planning.metrics import Measured, Metrics, ratio
from towline.core.query.planning.names import ask, matches, similar
from towline.core.query.planning.plan import (
    NO_LIMIT,
    TIMES,
    Column,
    Match,
    Plan,
    Ref,
    Sort,
    Top,
    adds_up,
    measures_in,
)
from towline.core.query.planning.policy import is_denial, unknown
from towline.core.query.planning.scope import Found, Scope
from towline.core.query.sources.model import NUMBERS, Field

_GRAINS = get_args(Grain)
_LOOKS_BACK = ("moving_average", "previous", "change", "percent_change")


def plan_query(scope: Scope, spec: QuerySpec) -> Plan:
    """A spec that names no source gets the only one that has its names. A built-in one must be named."""
    if _inner_queries(spec) > limits.MAX_INNER_QUERIES:
        raise reject("too_large", f"A query may hold at most {limits.MAX_INNER_QUERIES} others.")
    if spec.source is not None:
        return _Planner(scope, spec).plan()
    plans, declines = dict[str, Plan](), dict[str, Decline]()
    sources = [name for name in scope.sources() if name not in scope.built_in]
    for source in sources:
        try:
            plans[source] = _Planner(scope, spec.model_copy(update={"source": source})).plan()
        except Decline as declined:
            declines[source] = declined
    if not plans and len({declined.outcome.model_dump_json() for declined in declines.values()}) == 1:
        raise declines[sources[0]]
    fitting = [name for name in sources if name in plans or _has_the_names(scope, name, declines[name])]
    fitting = fitting or [name for name in sources if is_denial(declines[name])][:1]
    if len(fitting) != 1:
        why = "Several sources fit this query." if fitting else "The query names no source, and none fits it."
        raise ask("source", None, why, "Which source do you mean?", fitting or scope.sources())
    if fitting[0] in declines:
        raise declines[fitting[0]]
    return plans[fitting[0]]


def _inner_queries(spec: QuerySpec) -> int:
    sources = [spec.source, *(match.source for match in spec.matches)]
    return len(spec.matches) + sum(
        1 + _inner_queries(each) for each in sources if isinstance(each, QuerySpec)
    )


def _has_the_names(scope: Scope, source: str, declined: Decline) -> bool:
    """Whether a source that could not answer may still be the one meant."""
    if isinstance(declined.outcome, NeedsClarification):
        return declined.outcome.about != "field"
    return source in scope.tables and not is_denial(declined)


class _Planner:
    def __init__(self, scope: Scope, spec: QuerySpec, outer: "_Planner | None" = None) -> None:
        """An inner query takes the zone of the one around it, and has no limit unless it gives one."""
        self._scope, self._spec, self._is_inner = scope, spec, outer is not None
        self._zone: str = zone_of(scope, spec.time_zone or (outer._zone if outer else None))
        self._columns: list[Column] = []
        self._outputs: dict[str, Field] = {}
        self._shown: dict[str, Found] = {}
        """The field behind each column that is not a metric."""
        self._other_names: dict[str, list[str]] = {}
        self._inner: Plan | None = None
        if spec.source is None or spec.question or spec.choices:
            raise reject("invalid_spec", "An inner query needs a source, and cannot be a question in words.")
        if isinstance(spec.source, QuerySpec):
            inner = _Planner(scope, spec.source, self)
            self._inner = inner.plan()
            self._fields = QueryFields(scope, self._inner["source"], self._zone, spec.fields, inner._outputs)
        else:
            self._fields = QueryFields(scope, scope.source(spec.source), self._zone, spec.fields)
        self._filters = self._fields.filters
        scope.table(self._fields.source)

    def plan(self) -> Plan:
        spec = self._spec
        self._fields.check_formulas()
        short = spec.metric is not None or spec.aggregation is not None or spec.percentile is not None
        if short + bool(spec.metrics) + bool(spec.select) > 1:
            raise reject(
                "invalid_spec",
                "Give exactly one of: metric with aggregation, metrics, or select for plain rows.",
            )
        if spec.order and spec.order_by:
            raise reject("invalid_spec", "Give order or order_by, not both.")
        order, top = self._plain_rows() if spec.select else self._grouped()
        condition = self._filters.resolve(spec.filter)
        if spec.having and (spec.having.time_filter or spec.select):
            raise reject("invalid_spec", "having tests the totals of groups. Put this in filter.")
        having = self._filters.resolve(spec.having, self._result_column)
        matches = [self._match(match) for match in spec.matches]
        inner = [match["plan"] for match in matches] + ([self._inner] if self._inner else [])
        reads = self._fields.reads
        for source, names in (read for each in inner for read in each["reads"].items()):
            reads[source] = sorted({*reads.get(source, []), *names})
        limit = min(spec.limit or limits.DEFAULT_ROWS, limits.MAX_ROWS)
        plan: Plan = {
            "kind": "query",
            "source": self._fields.source,
            "reads": reads,
            "columns": self._columns,
            "order": order,
            "limit": (spec.limit or NO_LIMIT) if self._is_inner else limit,
            "time_zone": self._zone,
        }
        if joins := self._fields.joins:
            plan["joins"] = joins
        if condition:
            plan["filter"] = condition
        if having:
            plan["having"] = having
        if self._inner:
            plan["inner"] = self._inner
        if computed := self._fields.computed:
            plan["fields"] = computed
        if matches:
            plan["matches"] = matches
        if top:
            plan["top"] = top
        if spec.offset:
            plan["offset"] = spec.offset
        return plan

    def _match(self, match: QueryMatch) -> Match:
        keys = QuerySpec(source=match.source, select=list(match.on.values()), filter=match.filter)
        planner = _Planner(self._scope, keys, self)
        plan, own = planner.plan(), [self._fields.find(name) for name in match.on]
        if len(own) != len(plan["columns"]) or "*" in match.on.values():
            raise reject("invalid_spec", "A match names its fields one by one.")
        for found, other in zip(own, planner._outputs.values(), strict=True):
            types = {found.field.type, other.type}
            if (len(types) > 1 and not types <= NUMBERS) or found.field.utc != other.utc:
                why = (
                    f"{found.label} ({found.field.type}) cannot be matched with {other.name} ({other.type})."
                )
                raise reject("type_mismatch", f"{why} They must have one type, and both or neither a zone.")
        return {"plan": plan, "on": [found.ref for found in own], "absent": match.absent}

    def _add(self, column: Column, *other_names: str, utc: bool = False, of: Found | None = None) -> None:
        name = column["name"]
        if any(name == other["name"] for other in self._columns):
            raise reject(
                "duplicate_column", f'Two columns would be called "{name}". Name a metric, or drop one.'
            )
        self._columns.append(column)
        for other in dict.fromkeys(other_names):
            self._other_names.setdefault(other, []).append(name)
        self._outputs[name] = made_field(name, column["type"], utc)
        if of:
            self._outputs[name] = made_field(
                name, column["type"], utc, self._fields.hint(of), of.field.unordered
            )
            self._shown[name] = of

    def _top(self, per: list[Ref], by: list[Sort]) -> Top | None:
        top = self._spec.top
        return {"rows": top.rows, "per": per, "by": by, "ties": top.ties} if top else None

    def _plain_rows(self) -> tuple[list[Sort], Top | None]:
        spec, fields = self._spec, self._fields
        if spec.group_by or spec.order:
            raise reject("invalid_spec", "Plain rows take order_by, but neither group_by nor order.")
        names = [*fields.visible(fields.source), *spec.fields] if spec.select == ["*"] else spec.select
        if not 0 < len(names) <= limits.MAX_COLUMNS:
            raise reject(
                "too_large", f"A result has from 1 to {limits.MAX_COLUMNS} columns. Name them in select."
            )
        for found in map(fields.find, names):
            column: Column = {"name": found.label, "type": found.field.type, "field": found.ref}
            self._add(column, utc=found.field.utc, of=found)
        by: list[Sort] = []
        for sort in spec.order_by:
            fields.require_order(found := fields.find(sort.column))
            by.append({"column": found.ref, "order": sort.order})
        if spec.top and not by:
            raise reject("invalid_spec", "top needs order_by, to say which rows come first.")
        per = [fields.find(name).ref for name in spec.top.per] if spec.top else []
        return [*(Sort(column=ref, order="asc") for ref in per), *by], self._top(per, by)

    def _grouped(self) -> tuple[list[Sort], Top | None]:
        spec = self._spec
        aggregation = spec.aggregation or ("count" if spec.metric is None else None)
        asked = [QueryMetric(metric=item) if isinstance(item, str) else item for item in spec.metrics] or [
            QueryMetric(metric=spec.metric, aggregation=aggregation, percentile=spec.percentile)
        ]
        metrics = Metrics(self._fields)
        measured = [
            ratio(metrics.resolve(item), metrics.resolve(item.divide_by))
            if item.divide_by
            else metrics.resolve(item)
            for item in asked
        ]
        asked_groups: list[str | QueryGroup] = as_list(spec.group_by)
        for group in asked_groups:
            self._group(group, any(item.transform in _LOOKS_BACK for item in asked))
        groups = list(self._columns)
        labels = [_with_transform(found.label, item) for item, found in zip(asked, measured, strict=True)]
        counts = Counter([*(item.name or label for item, label in zip(asked, labels, strict=True))])
        counts.update(group["name"] for group in groups)
        for item, found, label in zip(asked, measured, labels, strict=True):
            long_label = _with_transform(found.long_label, item)
            name = item.name or (label if counts[label] == 1 else long_label)
            self._add(_metric(name, item, found, groups), label, long_label, utc=found.utc)
        return self._order(groups)

    def _group(self, group: str | QueryGroup, in_periods: bool) -> None:
        """A word such as `day` is a grain if no field has that name, or if periods are to be counted."""
        name, grain = (group, None) if isinstance(group, str) else (group.column, group.grain)
        unclear = None
        if isinstance(group, str) and group.lower() in _GRAINS:
            named = self._fields.look_for(group)
            if named is None or (in_periods and named.field.type in TIMES):
                name, grain, unclear = named and group, _GRAINS[_GRAINS.index(group.lower())], group
        if grain:
            found = self._filters.time_field(name, unclear)
        elif name:
            found = self._fields.find(name)
        else:
            raise reject("invalid_spec", "A group needs a column or a grain.")
        if in_periods:
            grain = grain or found.field.grain
        column: Column = {"name": found.label, "type": found.field.type, "field": found.ref}
        if grain:
            if grain not in (allowed := OPERATIONS[found.field.type]["grains"]):
                raise reject("type_mismatch", f"{found.label} holds dates with no time of day.", allowed)
            column["grain"] = grain
            column["type"] = "timestamp" if grain == "hour" else "date"
            if any(other["name"] == found.label for other in self._columns):
                column["name"] = f"{found.label}_{grain}"
        utc = found.field.utc and column["type"] == "timestamp"
        self._add(column, grain or name or "", utc=utc, of=found)

    def _order(self, groups: list[Column]) -> tuple[list[Sort], Top | None]:
        """The groups come last, so that ties always fall the same way."""
        spec, first = self._spec, self._columns[len(groups)]
        keys = [(self._result_column(sort.column).ref[0], sort.order) for sort in spec.order_by]
        for name, _ in keys:
            if name in self._shown:
                self._fields.require_order(self._shown[name])
        if not keys:
            in_time = [column["along"] for column in self._columns if "along" in column]
            in_time += [group["name"] for group in groups if "grain" in group]
            ranked = spec.order or spec.top or not in_time
            keys = [(first["name"], spec.order or "desc") if ranked else (in_time[0], "asc")]
        per = [self._result_column(name).ref for name in spec.top.per] if spec.top else []
        order: dict[str, str] = {}
        for name, direction in [
            *((ref[0], "asc") for ref in per),
            *keys,
            *((group["name"], "asc") for group in groups),
        ]:
            order.setdefault(name, direction)
        top = self._top(per, [{"column": [name], "order": direction} for name, direction in keys])
        return [{"column": [name], "order": direction} for name, direction in order.items() if groups], top

    def _result_column(self, name: str) -> Target:
        types = {column["name"]: column["type"] for column in self._columns}
        found = matches(name, types, self._fields.scope.synonyms(self._fields.source))
        if not found:
            others = matches(name, self._other_names)
            found = list(dict.fromkeys(meant for other in others for meant in self._other_names[other]))
        if len(found) != 1:
            where = " among the result's columns"
            hiding = None if found or self._fields.look_for(name) else self._fields.hiding(name)
            raise unknown("field", name, found, list(types), where, hiding)
        output = self._outputs[found[0]]
        return Target(found, output.type, output.utc, unordered=output.unordered)


def zone_of(scope: Scope, name: str | None) -> str:
    name = name or scope.config.query.time_zone
    if (zone := zone_named(name)) is None:
        raise reject("unknown_time_zone", f'There is no time zone "{name}".', similar(name, zones().values()))
    return zone


def _with_transform(label: str, asked: QueryMetric) -> str:
    return f"{label}_{asked.transform}" if asked.transform else label


def _metric(name: str, asked: QueryMetric, found: Measured, groups: list[Column]) -> Column:
    column: Column = {"name": name, "type": found.type, "measure": found.measure}
    if found.addends:
        column["addends"] = list(found.addends)
    if found.divisor:
        column["divide_by"] = found.divisor
    transform = asked.transform
    if asked.periods and transform not in _LOOKS_BACK:
        raise reject("invalid_spec", "periods goes with moving_average, previous, change or percent_change.")
    if transform is None:
        return column
    if found.type not in NUMBERS or (transform in ("share", "running_total") and not adds_up(column)):
        needs = "a sum or a count" if found.type in NUMBERS else "a number"
        raise reject("type_mismatch", f"{transform} needs {needs}, which {found.long_label} is not.")
    if transform in ("share", "running_total") and any("once_per" in each for each in measures_in(column)):
        raise reject(
            "join_would_multiply",
            f"A row behind {found.label} may belong to several groups, so the groups cannot be added up. "
            "Ask its own source.",
        )
    column["transform"] = transform
    if transform in ("share", "moving_average", "percent_change"):
        column["type"] = "float"
    if transform != "share":
        column["along"] = _axis(transform, groups)
    if transform in _LOOKS_BACK:
        if transform == "moving_average" and not asked.periods:
            raise reject("invalid_spec", "moving_average needs periods: how many to average.")
        column["periods"] = asked.periods or 1
    return column


def _axis(transform: str, groups: list[Column]) -> str:
    axes = [group for group in groups if group["type"] in TIMES] or [
        group for group in groups if group["type"] == "integer"
    ]
    if len(axes) != 1:
        raise reject(
            "no_time_group",
            f"{transform} needs exactly one group that is a date or a whole number, such as a year.",
        )
    axis = axes[0]
    if transform in _LOOKS_BACK and axis["type"] in TIMES and "grain" not in axis:
        why = f"{transform} needs the length of a period. Group by a grain of {axis['name']}, such as month."
        raise reject("no_time_group", why, OPERATIONS[axis["type"]]["grains"])
    return axis["name"]
