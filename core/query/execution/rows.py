"""The rows that a plan reads, before any grouping: their FROM and WHERE, and the SQL of their fields."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from towline.core.query.execution import formulas, terms
from towline.core.query.execution.extract import Extract
from towline.core.query.execution.terms import Parameter, Term
from towline.core.query.language.answers import fail, reject
from towline.core.query.language.formulas import WINDOWS
from towline.core.query.planning.plan import MADE, Condition, Expression, JoinStep, Match, Plan, Ref
from towline.core.query.sources.databases.tables import RemoteTable
from towline.core.query.sources.model import Table

MAX_TERM_CHARS = 500_000
"""Formulas that each use the one before twice would double in length at every step."""
MAX_WINDOWS = 40

LookUp = Callable[[Table, str], Sequence[Sequence[Any]]]


class Data(NamedTuple):
    """What a statement shares with those inside it."""

    tables: Mapping[str, Table]
    restrictions: Mapping[str, Condition]
    extracts: Mapping[int, Extract]
    """What databases sent, by the `id` of the plan that it is for."""
    look_up: LookUp
    parameters: list[Parameter]
    select: Callable[[Plan], tuple[str, list[Term]]]
    """The SQL and the columns of an inner plan."""


class SourceRows:
    """Ask for every field and test first. They may add steps to `sql` and `with_clause`."""

    def __init__(self, plan: Plan, data: Data) -> None:
        self._plan, self._data = plan, data
        steps = plan.get("joins", [])
        self._aliases = {tuple(step["path"]): (f"j{n}", step["source"]) for n, step in enumerate(steps, 1)}
        self._aliases[()] = ("j0", plan["source"])
        self._formulas = {field["name"]: field["of"] for field in plan.get("fields", [])}
        self._made: dict[str, Term] = {}
        self._steps: list[str] = []
        self._windows: list[str] = []
        self.extract = data.extracts.get(id(plan))
        table = self.extract.table if self.extract else data.tables[plan["source"]]
        self._table = self._inner(plan["inner"]) if "inner" in plan else table.sql

    @property
    def with_clause(self) -> str:
        return f"WITH {', '.join(self._steps)} " if self._steps else ""

    def _inner(self, plan: Plan) -> str:
        sql, outputs = self._data.select(plan)
        cells = []
        for number, (column, term) in enumerate(zip(plan["columns"], outputs, strict=True)):
            cell = term.called(f"c{number}")
            if column["type"] == "float":
                cell = Term(f"c{number}::DOUBLE", "float")
            cells.append(f"{cell.sql} AS c{number}")
            self._made[column["name"]] = cell.called(f"j0.c{number}")
        names = ", ".join(f"c{number}" for number in range(len(outputs)))
        numbered = f"SELECT {', '.join(cells)}, row_number() OVER () AS rowid FROM ({sql}) answer({names})"
        self._steps.append(f"inner_rows AS MATERIALIZED ({numbered})")
        return "inner_rows"

    def row_id(self, path: Ref) -> str:
        return f"{self._aliases[tuple(path)][0]}.rowid"

    def _stored(self, ref: Ref) -> Term:
        if self.extract and tuple(ref) in self.extract.fields:
            return terms.field_term("j0", self.extract.fields[tuple(ref)])
        alias, source = self._aliases[tuple(ref[:-1])]
        return terms.field_term(alias, next(f for f in self._data.tables[source].fields if f.name == ref[-1]))

    def field(self, ref: Ref) -> Term:
        if ref[:-1] != [MADE]:
            return self._stored(ref)
        if ref[-1] not in self._made:
            self._made[ref[-1]] = self.expression(self._formulas[ref[-1]])
        return self._made[ref[-1]]

    def test(self, condition: Condition, find: Callable[[Ref], Term] | None = None) -> str:
        return terms.test(condition, find or self.field, self._data.parameters)

    def expression(self, node: Expression) -> Term:
        term = self._expression(node)
        if len(term.sql) > MAX_TERM_CHARS:
            raise reject("too_large", "The formulas are too long once each is written out in the next.")
        return term

    def _expression(self, node: Expression) -> Term:
        if "op" in node:
            return terms.arithmetic(node["op"], self.expression(node["left"]), self.expression(node["right"]))
        if "condition" in node:
            subject = self.expression(node["on"]) if "on" in node else None
            return Term(
                f"({self.test(node['condition'], lambda ref: subject or self.field(ref))})", "boolean"
            )
        if "text" in node:
            self._data.parameters.append(node["text"])
            return Term(f"${len(self._data.parameters)}::VARCHAR", "text")
        if "function" in node:
            parts = [self.expression(part) for part in node["of"]]
            if node["function"] in WINDOWS:
                return self._window(node, parts)
            return formulas.call(node, parts, self._local)
        return self.field(node["field"]) if "field" in node else terms.number_term(node["number"])

    def zone_offset(self, term: Term) -> str | None:
        """How far the query's zone is ahead of an instant. Every instant comes from a field that is read."""
        zone = self._plan["time_zone"]
        if not term.utc or zone == "UTC":
            return None
        read = [(each.table, field) for each in self._data.extracts.values() for field in each.table.fields]
        for source, names in self._plan["reads"].items():
            if not isinstance(table := self._data.tables[source], RemoteTable):
                read += [(table, field) for field in table.fields if field.name in names]
        years: set[int] = set()
        for table, field in read:
            if field.utc:
                found = self._data.look_up(table, f"SELECT DISTINCT year({field.sql}) FROM {table.sql}")
                years.update(year for (year,) in found if year is not None)
        return terms.zone_offset(term, zone, years)

    def _local(self, term: Term) -> Term:
        offset = self.zone_offset(term)
        return Term(f"({term.sql} + {offset})", term.type) if offset else term

    def _window(self, node: Expression, parts: list[Term]) -> Term:
        """A row with an empty `by` belongs to no group, and one with an empty `order` has no place in it."""
        name = node["function"]
        by, order = ([self.expression(key).sql for key in node[option]] for option in ("by", "order"))
        known = [f"({key}) IS NOT NULL" for key in (*by, *order)]
        group = f"PARTITION BY {', '.join(by)}" if by else ""
        if name == "funnel":
            return self._funnel(parts, group, order, known)
        sequence = f" OVER ({group} ORDER BY {', '.join([*order, 'j0.rowid'])})"
        if name == "row_number":
            term = Term(f"row_number(){sequence}", "exact")
        elif name in ("previous", "next"):
            term = parts[0].called(f"{'lag' if name == 'previous' else 'lead'}({parts[0].sql}){sequence}")
        elif name == "count":
            term = Term(f"count({parts[0].sql if parts else '*'}) OVER ({group})", "exact")
        elif name in ("min", "max"):
            term = parts[0].called(f"{name}({parts[0].sql}) OVER ({group})")
        else:
            term = (terms.total if name == "sum" else terms.mean)(parts[0], f" OVER ({group})")
        return self._for_each_row(term, known)

    def _funnel(self, steps: list[Term], group: str, order: list[str], known: list[str]) -> Term:
        """Each step is the first row that fits it after the step before. Ties fall in the steps' order."""
        earliest = " ".join(f"WHEN {step.sql} THEN {number}" for number, step in enumerate(steps))
        keys = ", ".join([*order, f"CASE {earliest} END", "j0.rowid"])
        place = self._for_each_row(Term(f"row_number() OVER ({group} ORDER BY {keys})", "exact"), known).sql
        before, reached = "0", []
        for step in steps:
            first = f"min({place}) FILTER ({step.sql} AND {place} > {before}) OVER ({group})"
            before = self._for_each_row(Term(first, "exact"), known).sql
            reached.append(f"({before} IS NOT NULL)::INTEGER")
        return Term(f"if({place} IS NULL, NULL, {' + '.join(reached)})", "exact")

    def _for_each_row(self, term: Term, tests: list[str]) -> Term:
        """Works a window out in a step of its own, over all of the caller's rows, and joins it back."""
        if len(self._windows) >= MAX_WINDOWS:
            raise reject("too_large", f"The formulas look at other rows more than {MAX_WINDOWS} times.")
        name = f"window{len(self._windows)}"
        self._steps.append(
            f"{name} AS MATERIALIZED (SELECT j0.rowid AS id, {term.sql} AS value {self._where(tests)})"
        )
        self._windows.append(name)
        return term.called(f"{name}.value")

    def _allowed(self, path: Ref, parameters: list[Parameter]) -> list[str]:
        """An inner query has already kept to the caller's rows."""
        restriction = self._data.restrictions.get(self._aliases[tuple(path)][1])
        if self.extract and not path:
            restriction = self.extract.restriction
        if not restriction or "inner" in self._plan:
            return []
        return [terms.test(restriction, lambda ref: self._stored([*path, *ref]), parameters)]

    def _keys(self, step: JoinStep) -> list[tuple[str, str]]:
        pairs = []
        for left_name, right_name in step["on"].items():
            left = self._stored([*step["path"][:-1], left_name])
            right = self._stored([*step["path"], right_name])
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
        tests = [f"{key} IS NOT NULL" for key in keys] + self._allowed(step["path"], parameters)
        rows = f"FROM {self._data.tables[source].sql} {alias} WHERE {' AND '.join(tests)}"
        return f"SELECT 1 {rows} GROUP BY {', '.join(keys)} HAVING count(*) > 1 LIMIT 1", parameters

    def _match(self, match: Match) -> str:
        sql, outputs = self._data.select(match["plan"])
        names = [f"key{number}" for number in range(len(outputs))]
        pairs = (
            terms.alike([self.field(ref), output.called(f"other.{name}")])
            for ref, output, name in zip(match["on"], outputs, names, strict=True)
        )
        equal = " AND ".join(f"{left.sql} = {right.sql}" for left, right in pairs)
        exists = f"EXISTS (SELECT 1 FROM ({sql}) other({', '.join(names)}) WHERE {equal})"
        return f"NOT {exists}" if match["absent"] else exists

    def _where(self, tests: list[str]) -> str:
        sql, parameters = f"FROM {self._table} j0", self._data.parameters
        for number, step in enumerate(self._plan.get("joins", []), 1):
            if self.extract and tuple(step["path"]) in self.extract.joined:
                continue
            on = [f"{left} = {right}" for left, right in self._keys(step)]
            on += self._allowed(step["path"], parameters)
            sql += f" LEFT JOIN {self._data.tables[step['source']].sql} j{number} ON {' AND '.join(on)}"
        sql += "".join(f" LEFT JOIN {name} ON {name}.id = j0.rowid" for name in self._windows)
        tests = self._allowed([], parameters) + tests
        return f"{sql} WHERE {' AND '.join(tests)}" if tests else sql

    def sql(self) -> str:
        condition = self.extract.filter if self.extract else self._plan.get("filter")
        tests = [self.test(condition)] if condition else []
        return self._where(tests + [self._match(match) for match in self._plan.get("matches", [])])
