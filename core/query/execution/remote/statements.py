"""What is sent to a database for one plan.

The database filters, joins and groups. Whatever it cannot work out exactly, it groups by the fields that the
local engine needs to do so. If its groups are the result's own, it also orders them and applies the limit.
"""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

from sqlalchemy import Select, and_, case, func, or_, select

from towline.core.query.execution import terms
from towline.core.query.execution.extract import Path
from towline.core.query.execution.remote.expressions import OnlyLocal, RemoteRows, Value, number
from towline.core.query.execution.rows import SourceRows
from towline.core.query.language.formulas import DATE_PARTS, WINDOWS
from towline.core.query.planning.filters import MAX_DIGITS, joined
from towline.core.query.planning.plan import (
    MADE,
    Column,
    Condition,
    Expression,
    Measure,
    Plan,
    Ref,
    conditions_of,
    is_grouped,
    measures_of,
    operands_of,
)
from towline.core.query.sources.databases.database import Sql
from towline.core.query.sources.model import Field, Table

AnySelect = Select[*tuple[Any, ...]]

_COUNT = Field("", "integer", "", "")
_OF_THE_DAY = {*DATE_PARTS, "start_of", "fiscal_year", "fiscal_quarter"}


class Sent(NamedTuple):
    """The statements for one plan, and what their columns are."""

    rows: AnySelect
    """Each row has `columns`, and then the figures if `figures` is None."""
    figures: AnySelect | None
    """One row: how many rows there are before any limit, whether one is doubtful, and each of `gaps`."""
    columns: list[Field]
    fields: dict[Path, Field]
    weight: Field | None
    parts: dict[str, list[Field]]
    gaps: list[Path]
    """The measured fields whose empty cells are counted."""
    is_cut: bool


class Sending:
    def __init__(
        self,
        plan: Plan,
        remote: RemoteRows,
        local: SourceRows,
        tables: Mapping[str, Table],
        restriction: Condition | None,
        max_rows: int,
    ) -> None:
        """`remote` has the joins that the database makes. `local` is only asked for the types of formulas."""
        self._plan, self._remote, self._local, self._tables = plan, remote, local, tables
        self._max_rows = max_rows
        self._has_windows = any(
            node.get("function") in WINDOWS
            for root in (*remote.formulas.values(), *(m["of"] for m in measures_of(plan) if "of" in m))
            for node in _nodes(root)
        )
        self._where: list[Sql] = []
        self._cells: list[Sql] = []
        self._columns: list[Field] = []
        self._needed: dict[Path, set[str | None]] = {}
        """The fields for the local engine, each with the grains that it needs. None is the value itself."""
        self._summed: dict[Path, tuple[Sql, Sql]] = {}
        """The fields that are summed as they are stored, each with its cell and the doubt about a group."""
        self.restriction = self._send(restriction)
        # A window looks at the rows that the filter leaves out, too.
        self.filter = plan.get("filter") if self._has_windows else self._send(plan.get("filter"))
        local_joins = [step for step in plan.get("joins", []) if tuple(step["path"]) not in remote.joined]
        refs = [test["column"] for rest in (self.restriction, self.filter) for test in conditions_of(rest)]
        refs += [[*step["path"][:-1], name] for step in local_joins for name in step["on"]]
        refs += [ref for match in plan.get("matches", []) for ref in match["on"]]
        for ref in refs:
            self._need({"field": ref})
        self._has_the_rows = not (refs or self._has_windows)
        """Whether the database's rows are just the plan's."""

    def _send(self, condition: Condition | None) -> Condition | None:
        """Gives what is left to test."""
        rest = []
        for term in condition.get("and", [condition]) if condition else ():
            try:
                self._where.append(self._remote.test(term))
            except OnlyLocal:
                self._where.append(self._remote.loose_test(term))
                rest.append(term)
        return joined("and", rest) if rest else None

    def _need(self, node: Expression, grain: str | None = None) -> None:
        """Notes the stored fields that the local engine works an expression out from."""
        if "field" in node and node["field"][:-1] == [MADE]:
            self._need(self._remote.formulas[node["field"][-1]], grain)
        elif "field" in node and self._remote.has(node["field"]):
            self._needed.setdefault(tuple(node["field"]), set()).add(grain)
        name = node.get("function")
        for part in _parts(node):
            self._need(part, None if name not in _OF_THE_DAY else "hour" if name == "hour" else "day")

    def _need_measure(self, measure: Measure) -> None:
        self._need(measure.get("of", {}))
        for test in conditions_of(measure.get("filter")):
            self._need({"field": test["column"]})

    def _add(self, cell: Sql, like: Field) -> Field:
        name = f"c{len(self._cells)}"
        self._cells.append(cell.label(name))
        self._columns.append(replace(like, name=name, sql=name))
        return self._columns[-1]

    def _stored(self, ref: Ref | Path) -> Field:
        steps = self._plan.get("joins", [])
        source = next((step["source"] for step in steps if step["path"] == [*ref[:-1]]), self._plan["source"])
        return next(field for field in self._tables[source].fields if field.name == ref[-1])

    def _select(self, *cells: Sql) -> AnySelect:
        return select(*cells).select_from(self._remote.source).where(*self._where)

    def _any_doubt(self) -> Sql:
        return func.max(_as_number(self._remote.doubts)) if self._remote.doubts else number(0)

    def _page(self) -> Sql:
        """How many of the first rows decide the result."""
        plan = self._plan
        rows = plan["limit"] + plan.get("offset", 0)
        sees_all = "having" in plan or "top" in plan or any("transform" in each for each in plan["columns"])
        if sees_all or rows > self._max_rows or not self._has_the_rows:
            raise OnlyLocal
        return number(rows)

    def statement(self, *, in_any_order: bool, from_totals: bool) -> Sent:
        """With `in_any_order`, neither the order of plain rows nor their repeats matter.

        A sum of floats or a standard deviation takes the rows, so that its last digits are those that a file
        would give. `from_totals` has it worked out from exact totals instead.
        """
        grouped = is_grouped(self._plan)
        for column in self._plan["columns"]:
            if "field" in column:
                self._need({"field": column["field"]}, column.get("grain"))
        needs_every_row = self._has_windows or (self._ordered_measures() and not from_totals)
        if (grouped or in_any_order) and not needs_every_row:
            return self._groups()
        for measure in measures_of(self._plan):
            self._need_measure(measure)
        if not grouped:
            for sort in self._plan["order"]:
                self._need({"field": sort["column"]})
        return self._rows()

    def can_use_totals(self) -> bool:
        """Whether `from_totals` would spare fetching the rows."""
        try:
            partials = [self._partial(measure) for measure in self._ordered_measures()]
        except OnlyLocal:
            return False
        return bool(partials) and not self._has_windows

    def _ordered_measures(self) -> list[Measure]:
        return [
            measure
            for measure in measures_of(self._plan)
            if "of" in measure and terms.depends_on_order(measure, self._local.expression(measure["of"]))
        ]

    def _rows(self) -> Sent:
        remote, database = self._remote, self._remote.database
        fields = {ref: self._add(remote.field(ref).sql, self._stored(ref)) for ref in sorted(self._needed)}
        if not fields:
            self._add(number(1), _COUNT)
        try:
            if is_grouped(self._plan):
                raise OnlyLocal
            limit, is_cut = self._page(), True
            order = [
                key
                for sort in self._plan["order"]
                for key in database.sorted(remote.compared(remote.field(sort["column"])), sort["order"])
            ]
            figures = self._select(func.count(), self._any_doubt())
        except OnlyLocal:
            limit, is_cut, order = number(self._max_rows + 1), False, []
            some = self._select(_as_number(remote.doubts).label("doubt")).limit(limit).subquery("some_rows")
            figures = select(func.count(), func.max(some.c.doubt))
        rows = self._select(*self._cells).order_by(*order, *remote.row_order()).limit(limit)
        return Sent(rows, figures, self._columns, fields, None, {}, [], is_cut)

    def _groups(self) -> Sent:
        plan, remote = self._plan, self._remote
        groups = [column for column in plan["columns"] if "field" in column]
        is_final = self._has_the_rows and all(remote.has(column["field"]) for column in groups)
        measures = {repr(measure): measure for measure in measures_of(plan)}
        partials = {}
        for name, measure in measures.items():
            try:
                partials[name] = self._partial(measure)
            except OnlyLocal:
                self._need_measure(measure)
                is_final = False
        periods = {
            (ref, grain): remote.periods(ref, grain)
            for ref, grains in sorted(self._needed.items())
            for grain in sorted(filter(None, grains))
            if None not in grains
        }
        texts = [column for column in groups if column["type"] == "text"]
        is_final &= all(len(keys) == 1 for keys in periods.values()) and (remote.trusting or not texts)
        # Counts of different values cannot be added up.
        distinct = [name for name in partials if measures[name]["aggregation"] == "count_distinct"]
        for name in distinct if not is_final else ():
            del partials[name]
            self._need_measure(measures[name])

        keys, fields = [key for each in periods.values() for key in each], {}
        for ref, grains in sorted(self._needed.items()):
            cell = remote.field(ref).sql
            keys += [cell] * (None in grains)
            fields[ref] = self._add(cell if None in grains else func.min(cell), self._stored(ref))
        # Counting a group's rows slows the scan, and only a measure that is finished locally needs it.
        is_counted = not keys or len(partials) < len(measures)
        weight = self._add(func.count() if is_counted else number(1), _COUNT)
        parts = {name: [self._add(*part) for part in each] for name, each in partials.items()}
        gaps = self._gaps()
        order: list[tuple[Sql | Field, Column, str]] = []
        limit = None
        if is_final and is_grouped(plan) and groups:
            with suppress(OnlyLocal):
                order, limit = self._order(fields, periods, parts), self._page()

        spoilt = (doubt for _, doubt in self._summed.values())
        hidden = [_as_number([self._any_doubt() > number(0), *spoilt]).label("doubt")]
        hidden += [count.label(f"gaps{place}") for place, count in enumerate(gaps.values())]
        sorts = [
            key if isinstance(key, Field) else key.label(f"sort{n}") for n, (key, *_) in enumerate(order)
        ]
        hidden += [key for key in sorts if not isinstance(key, Field)]
        found = self._select(*self._cells, *hidden).group_by(*keys).subquery("found")
        doubts = [found.c.doubt > number(0)]
        if is_final and (distinct or limit is not None):
            doubts += [remote.may_be_decomposed(found.c[fields[tuple(c["field"])].sql]) for c in texts]
        rows = select(
            *(found.c[column.sql] for column in self._columns),
            func.count().over().label("total"),
            func.max(_as_number(doubts)).over().label("doubt"),
            *(func.sum(found.c[f"gaps{place}"]).over().label(f"gaps{place}") for place in range(len(gaps))),
        )
        if limit is None:
            rows = self._all_or_one(rows)
        else:
            for key, (_, column, direction) in zip(sorts, order, strict=True):
                cell = found.c[key.name]
                cell = remote.database.in_order(cell) if column["type"] == "text" else cell
                rows = rows.order_by(*remote.database.sorted(cell, direction))
            rows = rows.limit(limit)
        return Sent(rows, None, self._columns, fields, weight, parts, list(gaps), limit is not None)

    def _all_or_one(self, rows: AnySelect) -> AnySelect:
        """Groups that are too many, or doubtful, stay in the database, but for one that says so."""
        numbered = rows.add_columns(func.row_number().over().label("place")).subquery("numbered")
        wanted = and_(numbered.c.total <= number(self._max_rows), numbered.c.doubt == number(0))
        return select(*list(numbered.c)[:-1]).where(or_(wanted, numbered.c.place == number(1)))

    def _partial(self, measure: Measure) -> list[tuple[Sql, Field]]:
        """The figures that a measure can be finished from, each with a field of its type."""
        remote, name = self._remote, measure["aggregation"]
        if name == "percentile" or "once_per" in measure:
            raise OnlyLocal
        test = remote.test(measure["filter"]) if "filter" in measure else None

        def chosen(cell: Sql) -> Sql:
            return cell if test is None else case((test, cell))

        if "of" not in measure:
            return [(func.count() if test is None else func.count(chosen(number(1))), _COUNT)]
        value = self._measured(measure, measure["of"])
        may_trust = remote.trusting and test is None and name in ("sum", "avg")
        if may_trust and value.column and value.stored is not None:
            doubt = remote.database.spoilt_sum(value.column, value.stored)
            if doubt is not None:
                self._summed[tuple(measure["of"]["field"])] = value.stored, doubt
                value = value._replace(sql=value.stored)
        count = func.count(chosen(value.sql)), _COUNT
        if name == "count":
            return [count]
        if name == "count_distinct":
            return [(func.count(chosen(remote.compared(value)).distinct()), _COUNT)]
        if value.type == "boolean":
            raise OnlyLocal
        scale = self._local.expression(measure["of"]).scale
        like = Field("", value.column.type if value.column else "decimal", "", "", scale, value.utc)
        if name in ("min", "max"):
            return [(getattr(func, name)(chosen(remote.compared(value))), like)]
        cell = remote.database.summable(value.column, value.sql) if value.column else value.sql
        sums: list[tuple[Sql, Field]]
        if name in ("stddev", "stddev_pop"):
            if 2 * scale >= MAX_DIGITS:
                raise OnlyLocal
            squares = func.sum(chosen(remote.square(value))), Field("", "decimal", "", "", 2 * scale)
            sums = [(func.sum(chosen(cell)), like), squares]
        elif value.type == "float":
            sums = [(func.sum(part), _COUNT) for part in remote.whole_numbers(chosen(value.sql))]
        else:
            sums = [(func.sum(chosen(cell)), like)]
        return sums if name == "sum" else [*sums, count]

    def _measured(self, measure: Measure, node: Expression) -> Value:
        is_summed = measure["aggregation"] in ("sum", "avg")
        return self._remote.float_formula(node) if is_summed else self._remote.expression(node)

    def _gaps(self) -> dict[Path, Sql]:
        """An answer says how many cells its figures leave out. Counting them here saves a second scan."""
        gaps = {}
        for measure in measures_of(self._plan) if self._has_the_rows else ():
            for ref in operands_of(measure.get("of", {})):
                with suppress(OnlyLocal):
                    if (value := self._measured(measure, {"field": ref})).type in ("exact", "float"):
                        cell, _ = self._summed.get(tuple(ref), (value.sql, None))
                        gaps[tuple(ref)] = self._remote.database.count_empty(cell)
        return gaps

    def _order(
        self,
        fields: Mapping[Path, Field],
        periods: Mapping[tuple[Path, str], list[Sql]],
        parts: Mapping[str, list[Field]],
    ) -> list[tuple[Sql | Field, Column, str]]:
        """Each key that orders the result, the column that it stands for, and its direction."""
        columns = {column["name"]: column for column in self._plan["columns"]}
        order: list[tuple[Sql | Field, Column, str]] = []
        for sort in self._plan["order"]:
            column = columns[sort["column"][0]]
            key: Sql | Field
            if "measure" in column:
                # A quotient is rounded, so two that differ there might tie here.
                if "divide_by" in column or column["measure"]["aggregation"] == "avg":
                    raise OnlyLocal
                if "addends" in column or column["measure"] in self._ordered_measures():
                    raise OnlyLocal
                key = parts[repr(column["measure"])][0]
            elif "grain" not in column:
                key = fields[tuple(column["field"])]
            elif (period := (tuple(column["field"]), column["grain"])) in periods:
                key = periods[period][0]
            else:
                raise OnlyLocal
            order.append((key, column, sort["order"]))
        return order


def _as_number(tests: list[Sql]) -> Sql:
    return case((or_(*tests), number(1)), else_=number(0)) if tests else number(0)


def _parts(node: Expression) -> list[Expression]:
    if "condition" in node:
        tests = conditions_of(node["condition"])
        return [node["on"]] if "on" in node else [{"field": test["column"]} for test in tests]
    sides = [node[side] for side in ("left", "right") if side in node]
    return [*sides, *node.get("of", []), *node.get("by", []), *node.get("order", [])]


def _nodes(node: Expression) -> Iterator[Expression]:
    yield node
    for part in _parts(node):
        yield from _nodes(part)
