"""The one SELECT that a plan becomes."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from towline.core.query.execution import terms
from towline.core.query.execution.terms import Parameter, Term
from towline.core.query.language.answers import fail
from towline.core.query.planning.plan import (
    Column,
    Condition,
    Expression,
    JoinStep,
    Measure,
    Plan,
    Ref,
    adds_up,
    is_grouped,
    measures_of,
)
from towline.core.query.sources.model import Table

PARALLEL_FROM_ROWS = 250_000
"""DuckDB gives a thread 122,880 rows at a time."""

_IN_ANY_ORDER = ("sum", "count", "min", "max")


class Statement:
    def __init__(
        self,
        plan: Plan,
        tables: Mapping[str, Table],
        restrictions: Mapping[str, Condition],
        look_up: Callable[[Table, str], Sequence[Sequence[Any]]] = lambda table, sql: (),
    ) -> None:
        """`look_up` runs a statement about a table. Without it, the plan is only checked."""
        self._look_up = look_up
        self._plan, self._tables, self._restrictions = plan, tables, restrictions
        steps = plan.get("joins", [])
        self._aliases = {tuple(step["path"]): (f"j{n}", step["source"]) for n, step in enumerate(steps, 1)}
        self._aliases[()] = ("j0", plan["source"])
        self._early: list[str] | None = None
        self.parameters: list[Parameter] = []
        self.outputs: list[Term] = []
        grouped = is_grouped(plan)
        one_row = not any("field" in column for column in plan["columns"])
        self.counts = not one_row and tables[plan["source"]].row_count > plan["limit"]
        """Whether the limit could cut the result, so that a last column counts the rows before it."""
        self.parallel = (
            grouped
            and not steps
            and tables[plan["source"]].row_count >= PARALLEL_FROM_ROWS
            and not any("transform" in column for column in plan["columns"])
        )
        """Whether more threads would give the same bytes sooner. A measure may yet rule that out."""
        self.sql = self._grouped() if grouped else self._plain_rows()

    def _field(self, ref: Ref) -> Term:
        alias, source = self._aliases[tuple(ref[:-1])]
        return terms.field_term(alias, next(f for f in self._tables[source].fields if f.name == ref[-1]))

    def _test(self, condition: Condition, find: Callable[[Ref], Term] | None = None) -> str:
        return terms.test(condition, find or self._field, self.parameters)

    def _allowed_rows(self, path: Ref) -> list[str]:
        restriction = self._restrictions.get(self._aliases[tuple(path)][1])
        return [self._test(restriction, lambda ref: self._field([*path, *ref]))] if restriction else []

    def _keys(self, step: JoinStep) -> list[tuple[str, str]]:
        pairs = []
        for left_name, right_name in step["on"].items():
            left, right = (
                self._field([*step["path"][:-1], left_name]),
                self._field([*step["path"], right_name]),
            )
            if left.type != right.type:
                raise fail(
                    "invalid_join",
                    f"The join {step['path'][-1]} compares {left_name} with {right_name}, which has another "
                    "type. An operator can set them alike with `types` in the sources' config.",
                )
            cast = "::VARCHAR" if left.type == "text" else ""
            pairs.append((left.sql + cast, right.sql + cast))
        return pairs

    def repeated_key(self, step: JoinStep) -> tuple[str, list[Parameter]]:
        """A statement that gives a row if the join could lead one row to several."""
        alias, source = self._aliases[tuple(step["path"])]
        keys, parameters = [right for _, right in self._keys(step)], list[Parameter]()
        tests = [f"{key} IS NOT NULL" for key in keys]
        if restriction := self._restrictions.get(source):
            tests.append(terms.test(restriction, lambda ref: self._field([*step["path"], *ref]), parameters))
        rows = f"FROM {self._tables[source].sql} {alias} WHERE {' AND '.join(tests)}"
        return f"SELECT 1 {rows} GROUP BY {', '.join(keys)} HAVING count(*) > 1 LIMIT 1", parameters

    def _rows(self) -> str:
        plan = self._plan
        sql = f"FROM {self._tables[plan['source']].sql} j0"
        for number, step in enumerate(plan.get("joins", []), 1):
            on = [f"{left} = {right}" for left, right in self._keys(step)] + self._allowed_rows(step["path"])
            sql += f" LEFT JOIN {self._tables[step['source']].sql} j{number} ON {' AND '.join(on)}"
        tests = self._allowed_rows([]) + ([self._test(plan["filter"])] if "filter" in plan else [])
        return f"{sql} WHERE {' AND '.join(tests)}" if tests else sql

    def _ending(self, find: Callable[[Ref], Term], *last_keys: str) -> str:
        keys = [f"{find(sort['column']).sql} {sort['order']} NULLS LAST" for sort in self._plan["order"]]
        keys += last_keys
        return f" ORDER BY {', '.join(keys)} LIMIT {self._plan['limit']:d}" if keys else ""

    def _plain_rows(self) -> str:
        self.outputs = [self._field(column["field"]) for column in self._plan["columns"]]
        rows, cells = self._rows(), ", ".join(term.sql for term in self.outputs)
        cells += f", (SELECT count(*) {rows})" * self.counts
        return f"SELECT {cells} {rows}{self._ending(self._field, 'j0.rowid')}"

    def _grouped(self) -> str:
        plan, columns = self._plan, self._plan["columns"]
        if any("once_per" in measure for measure in measures_of(plan)):
            self._early = []
        keys = [self._group(column) for column in columns if "field" in column]
        cells = [key.called(self._before_grouping(key.sql)) for key in keys]
        cells += [self._metric(column, keys) for column in columns if "measure" in column]
        rows = self._rows()
        if self._early is not None:
            rows = f"FROM (SELECT {_listed(self._early, 'e')} {rows})"
        if keys:
            rows += f" GROUP BY {', '.join(str(number + 1) for number in range(len(keys)))}"
        self.outputs = [cell.called(f"r{number}") for number, cell in enumerate(cells)]
        selected = _listed([cell.sql for cell in cells], "r")
        if any("transform" in column for column in columns):
            selected, rows = self._transformed(selected, rows)
        positions = {column["name"]: number for number, column in enumerate(columns)}

        def find(ref: Ref) -> Term:
            return self.outputs[positions[ref[0]]]

        if "having" in plan:
            selected, rows = "*", f"FROM (SELECT {selected} {rows}) WHERE {self._test(plan['having'], find)}"
        return f"SELECT {selected}{', count(*) OVER ()' * self.counts} {rows}{self._ending(find)}"

    def _before_grouping(self, sql: str) -> str:
        """Marking a joined row's first appearance takes a window, and so a step of its own."""
        if self._early is None:
            return sql
        self._early.append(sql)
        return f"e{len(self._early) - 1}"

    def _group(self, column: Column) -> Term:
        term, zone, offset = self._field(column["field"]), self._plan["time_zone"], None
        if "grain" not in column:
            return term
        if term.utc and zone != "UTC":
            alias, source = self._aliases[tuple(column["field"][:-1])]
            table = self._tables[source]
            years = self._look_up(table, f"SELECT DISTINCT year({term.sql}) FROM {table.sql} {alias}")
            offset = terms.zone_offset(term, zone, [year for (year,) in years if year is not None])
        return terms.bucket(term, column["grain"], offset)

    def _metric(self, column: Column, keys: list[Term]) -> Term:
        term = self._measure(column["measure"], keys)
        return (
            terms.quotient(term, self._measure(column["divide_by"], keys)) if "divide_by" in column else term
        )

    def _measure(self, measure: Measure, keys: list[Term]) -> Term:
        tests = [self._test(measure["filter"])] if "filter" in measure else []
        if "once_per" in measure:
            row = f"{self._aliases[tuple(measure['once_per'])][0]}.rowid"
            alike = ", ".join([row, *(key.sql for key in keys), *tests])
            tests += [f"{row} IS NOT NULL", f"row_number() OVER (PARTITION BY {alike} ORDER BY j0.rowid) = 1"]
        term = self._expression(measure["of"]) if "of" in measure else None
        if measure["aggregation"] not in _IN_ANY_ORDER or (term and term.type == "float"):
            self.parallel = False
        term = term and term.called(self._before_grouping(term.sql))
        return terms.aggregate(measure, term, [self._before_grouping(test) for test in tests])

    def _expression(self, node: Expression) -> Term:
        if "op" in node:
            return terms.arithmetic(
                node["op"], self._expression(node["left"]), self._expression(node["right"])
            )
        return self._field(node["field"]) if "field" in node else terms.number_term(node["number"])

    def _transformed(self, selected: str, rows: str) -> tuple[str, str]:
        pairs = list(zip(self._plan["columns"], self.outputs, strict=True))
        rows, others, missing = f"FROM (SELECT {selected} {rows})", "", ""
        if along := next((column["along"] for column, _ in pairs if "along" in column), None):
            axis, term = next(pair for pair in pairs if pair[0]["name"] == along)
            rows = f"FROM (SELECT *, {terms.period_number(term, axis.get('grain'))} AS period {rows})"
            missing = f"{term.sql} IS NULL"
            others = ", ".join([missing, *(t.sql for c, t in pairs if "field" in c and c is not axis)])
        cells = []
        for column, term in pairs:
            cell = _transform(column, term, f"PARTITION BY {others} ORDER BY period")
            # A group with no date is in no sequence.
            cells.append(cell.called(f"if({missing}, NULL, {cell.sql})") if "along" in column else cell)
        self.outputs = [cell.called(f"w{number}") for number, cell in enumerate(cells)]
        return _listed([cell.sql for cell in cells], "w"), rows


def _listed(cells: list[str], prefix: str) -> str:
    return ", ".join(f"{sql} AS {prefix}{number}" for number, sql in enumerate(cells))


def _transform(column: Column, term: Term, sequence: str) -> Term:
    back = column.get("periods", 1)
    earlier = term.called(
        f"max({term.sql}) OVER ({sequence} RANGE BETWEEN {back:d} PRECEDING AND {back:d} PRECEDING)"
    )
    match column.get("transform"):
        case "share":
            return terms.quotient(term, terms.total(term, " OVER ()"))
        case "running_total":
            return terms.total(term, f" OVER ({sequence} ROWS UNBOUNDED PRECEDING)")
        case "moving_average":
            window = f" OVER ({sequence} RANGE {back - 1:d} PRECEDING)"
            mean = (
                terms.quotient(terms.total(term, window), terms.number_term(f"{back:d}"))
                if adds_up(column)
                else terms.mean(term, window)
            )
            return mean.called(f"if(period - {back - 1:d} < min(period) OVER (), NULL, {mean.sql})")
        case "previous":
            return earlier
        case "change":
            return terms.arithmetic("-", term, earlier)
        case "percent_change":
            return terms.quotient(terms.arithmetic("-", term, earlier), earlier.called(f"abs({earlier.sql})"))
    return term
