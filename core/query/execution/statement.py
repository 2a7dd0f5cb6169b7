"""The one SELECT that a plan becomes."""

from collections.abc import Callable, Mapping

from towline.core.query.execution import terms
from towline.core.query.execution.extract import Extract, merged, weighted
from towline.core.query.execution.rows import Data, LookUp, SourceRows
from towline.core.query.execution.terms import Parameter, Term
from towline.core.query.planning.metrics import UNMOVED_BY_REPEATS
from towline.core.query.planning.plan import (
    Column,
    Condition,
    Measure,
    Plan,
    Ref,
    Sort,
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
        look_up: LookUp = lambda table, sql: (),
        extracts: Mapping[int, Extract] | None = None,
        outer: "Statement | None" = None,
        *,
        as_0_1_0: bool = False,
    ) -> None:
        """`look_up` runs a statement about a table. Without it, the plan is only checked."""

        def select(inner: Plan) -> tuple[str, list[Term]]:
            statement = Statement(inner, tables, restrictions, look_up, extracts, self, as_0_1_0=as_0_1_0)
            return statement.sql, statement.outputs

        self._plan, self._as_0_1_0 = plan, as_0_1_0
        self._depends_on_order = False
        self._early: list[str] | None = None
        self.parameters: list[Parameter] = outer.parameters if outer else []
        self.outputs: list[Term] = []
        self.rows = SourceRows(
            plan, Data(tables, restrictions, extracts or {}, look_up, self.parameters, select)
        )
        table = self.rows.extract.table if self.rows.extract else tables[plan["source"]]
        grouped, row_count = is_grouped(plan), table.row_count
        one_row = not any("field" in column for column in plan["columns"])
        self.counts = not (outer or one_row) and (row_count > plan["limit"] or "offset" in plan)
        """Whether the limit could cut the result, so that a last column counts the rows before it."""
        self.parallel = (
            grouped
            and row_count >= PARALLEL_FROM_ROWS
            and not plan.keys() & {"joins", "fields", "matches"}
            and not any("transform" in column for column in plan["columns"])
        )
        """Whether more threads would give the same bytes sooner. A measure may yet rule that out."""
        body = self._grouped() if grouped else self._plain_rows()
        self.sql: str = self.rows.with_clause + body
        if self.rows.with_clause:
            self.parallel = False

    def _ending(self, keys: list[str]) -> str:
        skipped = f" OFFSET {self._plan['offset']:d}" if "offset" in self._plan else ""
        return (f" ORDER BY {', '.join(keys)} LIMIT {self._plan['limit']:d}" if keys else "") + skipped

    def _top(self, find: Callable[[Ref], Term], order: list[str]) -> str:
        if not (top := self._plan.get("top")):
            return ""
        per = f"PARTITION BY {', '.join(find(ref).sql for ref in top['per'])}" if top["per"] else ""
        keys = ", ".join(_sorted(top["by"], find) if top["ties"] or not order else order)
        return f" QUALIFY rank() OVER ({per} ORDER BY {keys}) <= {top['rows']:d}"

    def _plain_rows(self) -> str:
        self.outputs = [self.rows.field(column["field"]) for column in self._plan["columns"]]
        order = [*_sorted(self._plan["order"], self.rows.field), "j0.rowid"]
        top = self._top(self.rows.field, order)
        rows, cells = self.rows.sql() + top, ", ".join(term.sql for term in self.outputs)
        cells += f", (SELECT count(*) FROM (SELECT 1 {rows}))" * self.counts
        return f"SELECT {cells} {rows}{self._ending(order)}"

    def _grouped(self) -> str:
        plan, columns = self._plan, self._plan["columns"]
        if self.rows.extract or any("once_per" in measure for measure in measures_of(plan)):
            self._early = []
        keys = [self._group(column) for column in columns if "field" in column]
        cells = [key.called(self._before_grouping(key.sql)) for key in keys]
        cells += [self._metric(column, keys) for column in columns if "measure" in column]
        rows = self.rows.sql()
        if self._early is not None:
            # A window shuffles the rows. 0.1.0 left them so, and its stored floats have the digits of that.
            if self._depends_on_order and not self._as_0_1_0:
                rows += " ORDER BY j0.rowid"
            rows = f"FROM (SELECT {_listed(self._early or ['1'], 'e')} {rows})"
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
            selected, rows = (
                "*",
                f"FROM (SELECT {selected} {rows}) WHERE {self.rows.test(plan['having'], find)}",
            )
        order = _sorted(plan["order"], find)
        if top := self._top(find, order):
            selected, rows = "*", f"FROM (SELECT * FROM (SELECT {selected} {rows}){top})"
        return f"SELECT {selected}{', count(*) OVER ()' * self.counts} {rows}{self._ending(order)}"

    def _before_grouping(self, sql: str) -> str:
        """A joined row's first appearance and a weighted percentile take a window, and so a step before."""
        if self._early is None:
            return sql
        self._early.append(sql)
        return f"e{len(self._early) - 1}"

    def _group(self, column: Column) -> Term:
        term = self.rows.field(column["field"])
        return terms.bucket(term, column["grain"], self.rows.zone_offset(term)) if "grain" in column else term

    def _metric(self, column: Column, keys: list[Term]) -> Term:
        term = self._measure(column["measure"], keys)
        for addend in column.get("addends", []):
            term = terms.arithmetic(addend["op"], term, self._measure(addend["measure"], keys))
        return (
            terms.quotient(term, self._measure(column["divide_by"], keys)) if "divide_by" in column else term
        )

    def _measure(self, measure: Measure, keys: list[Term]) -> Term:
        extract = self.rows.extract
        if extract and repr(measure) in extract.parts:
            parts = (terms.field_term("j0", part) for part in extract.parts[repr(measure)])
            return merged(measure, [part.called(self._before_grouping(part.sql)) for part in parts])
        tests = [self.rows.test(measure["filter"])] if "filter" in measure else []
        if "once_per" in measure:
            row = self.rows.row_id(measure["once_per"])
            alike = ", ".join([row, *(key.sql for key in keys), *tests])
            tests += [f"{row} IS NOT NULL", f"row_number() OVER (PARTITION BY {alike} ORDER BY j0.rowid) = 1"]
        term = self.rows.expression(measure["of"]) if "of" in measure else None
        if measure["aggregation"] not in _IN_ANY_ORDER or (term and term.type == "float"):
            self.parallel = False
        if term and terms.depends_on_order(measure, term):
            self._depends_on_order = True
        counts_repeats = measure["aggregation"] not in UNMOVED_BY_REPEATS and "once_per" not in measure
        if extract and extract.weight and counts_repeats:
            groups = [key.sql for key in keys]
            return weighted(measure, term, tests, f"j0.{extract.weight.sql}", groups, self._before_grouping)
        term = term and term.called(self._before_grouping(term.sql))
        return terms.aggregate(measure, term, [self._before_grouping(test) for test in tests])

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


def _sorted(sorts: list[Sort], find: Callable[[Ref], Term]) -> list[str]:
    return [f"{find(sort['column']).sql} {sort['order']} NULLS LAST" for sort in sorts]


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
