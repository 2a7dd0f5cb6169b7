"""Runs a plan's statements on their databases, and holds what comes back in the local engine."""

import itertools
import math
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from typing import Any
from weakref import WeakKeyDictionary

import duckdb
import msgspec
from sqlalchemy import func, select

from towline.core.query.execution.extract import Extract
from towline.core.query.execution.remote.expressions import OnlyLocal, RemoteRows, number
from towline.core.query.execution.remote.statements import AnySelect, Sending, Sent
from towline.core.query.execution.statement import Statement
from towline.core.query.language.answers import Decline, fail, reject
from towline.core.query.planning.filters import MAX_DIGITS
from towline.core.query.planning.hashes import digest
from towline.core.query.planning.plan import (
    NO_LIMIT,
    Condition,
    JoinStep,
    Plan,
    conditions_of,
    measures_of,
    plans_of,
)
from towline.core.query.planning.scope import Scope
from towline.core.query.sources.databases.database import Row, out_of_range
from towline.core.query.sources.databases.tables import RemoteTable
from towline.core.query.sources.engine import literal
from towline.core.query.sources.model import Field, SourceError, Table

MAX_FETCHED_BYTES = 1024**3

_SERIALS = itertools.count()
_PROBES: WeakKeyDictionary[Table, dict[str, Any]] = WeakKeyDictionary()
_LOCAL_TYPES = {"integer": "HUGEINT", "float": "DOUBLE", "text": "VARCHAR"}


def _plain_rows(source: str, names: Iterable[str], zone: str = "UTC") -> Plan:
    return {
        "kind": "query",
        "source": source,
        "reads": {source: list(names)},
        "columns": [{"name": name, "type": "text", "field": [name]} for name in names],
        "order": [],
        "limit": NO_LIMIT,
        "time_zone": zone,
    }


class Fetched:
    """All that one plan needs from databases. Close it to let go of the rows."""

    def __init__(
        self, scope: Scope, plan: Plan, restrictions: Mapping[str, Condition], *, all_or_none: bool
    ) -> None:
        """With `all_or_none`, plain rows that pass the plan's limit are only counted."""
        self._scope, self._plan, self._restrictions = scope, plan, restrictions
        self._all_or_none = all_or_none
        self._max_rows = scope.config.query.max_fetched_rows
        self._held: list[str] = []
        self.tables = {source: scope.table(source) for source in plan["reads"]}
        """A remote table that is joined here is replaced by a copy of the fields that are read."""
        self.extracts: dict[int, Extract] = {}
        """By the `id` of their plan."""
        self.hashes: list[str] = []

    def fetch(self) -> None:
        for source, table in self.tables.items():
            if isinstance(table, RemoteTable):
                with self._reading(source):
                    self.tables[source] = self._with_places(table)
        parts = plans_of(self._plan)
        matched = {id(match["plan"]) for part in parts for match in part.get("matches", [])}
        copied = set()
        for part in parts:
            extract = None
            if "inner" not in part and isinstance(self.tables[part["source"]], RemoteTable):
                extract = self.extracts[id(part)] = self._extract(part, in_any_order=id(part) in matched)
            done = extract.joined if extract else frozenset()
            copied |= {step["source"] for step in part.get("joins", []) if tuple(step["path"]) not in done}
        for source in sorted(copied):
            if isinstance(self.tables[source], RemoteTable):
                extract = self._extract(_plain_rows(source, self._used(source)), in_any_order=False)
                fields = tuple(replace(field, name=ref[-1]) for ref, field in extract.fields.items())
                self.tables[source] = replace(extract.table, fields=fields)

    def close(self) -> None:
        for name in self._held:
            self._scope.warehouse.drop(name)

    @contextmanager
    def _reading(self, source: str) -> Iterator[None]:
        try:
            yield
        except SourceError as error:
            raise self._scope.cannot_read(source, error) from None

    def _used(self, source: str) -> list[str]:
        tested = (test["column"][-1] for test in conditions_of(self._restrictions.get(source)))
        return sorted({*self._plan["reads"][source], *tested})

    def _rows_of(self, table: RemoteTable, plan: Plan, *, trusting: bool) -> RemoteRows:
        return RemoteRows(self._scope.transactions.on(table.url), table, plan, trusting=trusting)

    def _probe(self, table: RemoteTable, question: str, statement: AnySelect) -> Any:
        """One value, or None, that holds for as long as the table's version does."""
        known = _PROBES.setdefault(self._scope.table(table.name), {})
        if question not in known:
            rows = list(self._scope.transactions.on(table.url).select(statement))
            known[question] = rows[0][0] if rows else None
        return known[question]

    def _with_places(self, table: RemoteTable) -> RemoteTable:
        """A PostgreSQL `numeric` may declare no places. Then it has those of its longest value."""
        fields, used = [], self._used(table.name)
        for field, column in zip(table.fields, table.relation.columns, strict=True):
            if column.scale is None and field.name in used:
                rows = self._rows_of(table, _plain_rows(table.name, []), trusting=False)
                longest = select(func.max(func.scale(rows.field([field.name]).sql))).select_from(rows.source)
                field = replace(field, scale=self._probe(table, f"places of {field.name}", longest) or 0)
            if field.scale >= MAX_DIGITS and field.name in used:
                raise out_of_range()
            fields.append(field)
        return replace(table, fields=tuple(fields))

    def _is_composed(self, source: str, name: str) -> bool:
        """Whether a field can be a join's key in its database."""
        table, restriction = self.tables[source], self._restrictions.get(source)
        assert isinstance(table, RemoteTable)
        rows = self._rows_of(table, _plain_rows(source, []), trusting=False)
        if (value := rows.field([name])).type != "text":
            return True
        tests = [rows.may_be_decomposed(value.sql), *([rows.loose_test(restriction)] if restriction else [])]
        doubtful = select(number(1)).select_from(rows.source).where(*tests).limit(number(1))
        return not self._probe(table, f"decomposed {name} {restriction}", doubtful)

    def _join(self, rows: RemoteRows, plan: Plan, step: JoinStep) -> None:
        own, other = self.tables[plan["source"]], self.tables[step["source"]]
        if not (isinstance(own, RemoteTable) and isinstance(other, RemoteTable) and own.url == other.url):
            return
        # Counting a joined row once takes its identity, which only a copy has.
        counted = [measure["once_per"] for measure in measures_of(plan) if "once_per" in measure]
        if step["path"] in counted or not rows.has(step["path"]):
            return
        before = (each["source"] for each in plan["joins"] if each["path"] == step["path"][:-1])
        keys = [(next(before, own.name), list(step["on"])), (other.name, list(step["on"].values()))]
        if all(self._is_composed(source, name) for source, names in keys for name in names):
            with suppress(OnlyLocal):
                rows.join(step, other, self._restrictions.get(other.name))

    def _extract(self, plan: Plan, *, in_any_order: bool) -> Extract:
        """Nearly all text is composed, so the first statement trusts that it is, and checks."""
        with self._reading(plan["source"]):
            extract = self._attempt(plan, in_any_order, trusting=True)
            extract = extract or self._attempt(plan, in_any_order, trusting=False)
        if extract is None:
            # The one doubt that is left is a float which the database cannot sum exactly.
            raise self._too_many(plan["source"], grouped=False)
        return extract

    def _attempt(
        self, plan: Plan, in_any_order: bool, *, trusting: bool, from_totals: bool = False
    ) -> Extract | None:
        """None if the database met a doubtful row."""
        table = self.tables[plan["source"]]
        assert isinstance(table, RemoteTable)
        local = Statement(plan, self.tables, self._restrictions).rows
        remote = self._rows_of(table, plan, trusting=trusting)
        for step in plan.get("joins", []):
            self._join(remote, plan, step)
        sending = Sending(
            plan, remote, local, self.tables, self._restrictions.get(table.name), self._max_rows
        )
        sent = sending.statement(in_any_order=in_any_order, from_totals=from_totals)
        width = len(sent.columns)
        with closing(remote.database.select(sent.rows)) as rows:
            if sent.figures is not None:
                [figures] = remote.database.select(sent.figures)
                first = []
            else:
                first = list(itertools.islice(rows, 1))
                figures = first[0][width:] if first else [0] * (2 + len(sent.gaps))
            total, is_doubtful, *gaps = (int(figure or 0) for figure in figures)
            if is_doubtful or (total > self._max_rows and not sent.is_cut):
                if first:
                    # Read to the end, which is near, so that the transaction can go on.
                    list(rows)
                if is_doubtful:
                    return None
                if not from_totals and sending.can_use_totals():
                    return self._from_totals(plan, in_any_order, trusting=trusting)
                raise self._too_many(table.name, grouped=sent.weight is not None)
            is_partial = plan is self._plan and sent.is_cut and total > plan["limit"]
            if self._all_or_none and is_partial and not first:
                rows.close()
            # Waiting for the first row is the slow part, and the local engine is not held meanwhile.
            first = first or list(itertools.islice(rows, 1))
            held = self._hold(table.name, sent, itertools.chain(first, rows))
        self.hashes.append(digest([held.data_hash, total]))
        for ref, count in zip(sent.gaps, gaps, strict=True):
            self._scope.empty_cells[repr(plan), ref] = count
        cut_from = total if sent.is_cut else None
        rests = sending.restriction, sending.filter
        return Extract(held, sent.fields, remote.joined, *rests, sent.weight, sent.parts, cut_from)

    def _from_totals(self, plan: Plan, in_any_order: bool, *, trusting: bool) -> Extract | None:
        try:
            return self._attempt(plan, in_any_order, trusting=trusting, from_totals=True)
        except SourceError as error:
            if error.code != "out_of_range":
                raise
            # Squares have twice the digits, so they can overflow where no value does.
            raise self._too_many(plan["source"], grouped=False) from None

    def _too_many(self, source: str, *, grouped: bool) -> Decline:
        need = (
            "groups or different values. Narrow it with a filter, or group by less."
            if grouped
            else "rows. Narrow it with a filter. Rows are fetched for a join to another database or a file, "
            "for a formula that looks at other rows, for the stddev of floats or of very long numbers, and "
            "for a sum or a mean of quotients, of a joined table's floats or of floats beyond 1e-18 to 4e18. "
            "A view can cast such values to decimals with few places."
        )
        return reject(
            "too_large",
            f"To be exact, this query would have to fetch from {source} more than the limit of "
            f"{self._max_rows:,} {need}",
        )

    def _hold(self, source: str, sent: Sent, rows: Iterable[Row]) -> Table:
        name, columns = f"extract{next(_SERIALS)}", sent.columns
        floats = [place for place, column in enumerate(columns) if column.type == "float"]
        cells = ", ".join(_typed(column, place) for place, column in enumerate(columns))
        # With no rows to group, the database still sends one, which stands for none.
        real = f"WHERE {sent.weight.sql} > 0" if sent.weight else ""
        with self._scope.warehouse.loading() as (connection, folder):
            size = count = 0
            with (folder / "rows").open("wb") as file:
                for count, row in enumerate(rows, 1):
                    size += file.write(msgspec.json.encode(row[: len(columns)]) + b"\n")
                    if any(row[place] is not None and math.isinf(row[place]) for place in floats):
                        raise out_of_range()
                    if count > self._max_rows:
                        raise self._too_many(source, grouped=sent.weight is not None)
                    if size > MAX_FETCHED_BYTES:
                        raise reject("too_large", f"This needs more than 1 GB from {source}. Narrow it.")
            lines = (
                f"read_json({literal(folder / 'rows')}, format = 'newline_delimited', records = false, "
                "columns = {cells: 'VARCHAR[]'})"
            )
            self._held.append(name)
            try:
                connection.execute(f"CREATE TABLE {name} AS FROM (SELECT {cells} FROM {lines}) {real}")
                hashed = f"SELECT sha256(to_json({name})::VARCHAR) AS line, rowid AS place FROM {name}"
                # Groups come in no fixed order.
                every = f"string_agg(line, '' ORDER BY {'line' if sent.weight else 'place'})"
                [(rows_hash,)] = connection.execute(
                    f"SELECT sha256(coalesce({every}, '')) FROM ({hashed})"
                ).fetchall()
            except duckdb.OutOfMemoryException:
                raise fail("memory_limit", "The query needs more memory than the limit. Narrow it.") from None
            except (duckdb.DataError, duckdb.InvalidInputException):
                raise out_of_range() from None
        return Table(source, name, tuple(columns), count, rows_hash)


def _typed(column: Field, place: int) -> str:
    sql_type = f"DECIMAL({MAX_DIGITS}, {column.scale})" if column.type == "decimal" else column.type
    cell = f"cells[{place + 1}]::{_LOCAL_TYPES.get(column.type, sql_type)}"
    return f"{f'nfc_normalize({cell})' if column.type == 'text' else cell} AS {column.sql}"
