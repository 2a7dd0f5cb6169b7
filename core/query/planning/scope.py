"""One request's view of the data: its caller's grant, its moment, and one version of each table."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from typing import TYPE_CHECKING, NamedTuple
from zoneinfo import ZoneInfo

from towline.core.base.clock import to_datetime
from towline.core.query.config import Join, QueryConfig
from towline.core.query.language.answers import Decline, QueryRejected, fail
from towline.core.query.language.limits import MAX_JOIN_DEPTH
from towline.core.query.planning.names import ask_which, matches
from towline.core.query.planning.plan import JoinStep, Ref
from towline.core.query.planning.policy import Grant, unknown
from towline.core.query.sources.built_in import BuiltIn
from towline.core.query.sources.model import Field, Remark, SourceError, Table

if TYPE_CHECKING:
    from towline.core.query.sources.databases.transactions import Transactions
    from towline.core.query.sources.warehouse import Warehouse


class Unordered(Decline):
    """Text that looks like numbers or dates was to be put in order."""


class Scope:
    def __init__(
        self,
        warehouse: "Warehouse",
        transactions: "Transactions",
        built_in: Mapping[str, BuiltIn],
        config: QueryConfig,
        grant: Grant,
        now: int,
        readings: Sequence[str] = (),
    ) -> None:
        """`readings` are choices for the sources' doubts, such as `sales.date_order=dmy`."""
        self.warehouse, self.config, self.grant = warehouse, config, grant
        self.transactions, self.built_in = transactions, built_in
        self._now = now
        self.tables: dict[str, Table] = {}
        self.readings = tuple(readings)
        self.applied: dict[str, tuple[str, ...]] = {}
        """The choices that each table was read with."""
        self.ever_applied: set[str] = set()
        """The readings that some table offered, here or under a further reading."""
        self.used: set[tuple[str, str]] = set()
        """Each source and field that a name led to, whether or not a plan came of it."""
        self._as_configured: dict[str, Table] = {}
        self.fetched: list[str] = []
        """The hash of what each statement for the result brought from a database."""
        self.empty_cells: dict[tuple[str, tuple[str, ...]], int] = {}
        """What those statements counted on the way, by the `repr` of a plan and a field that it measures."""
        self.as_0_1_0 = False
        """Whether an answer of that version is being replayed."""
        self.read_the_clock = False
        self.met_a_bad_source = False

    def with_reading(self, *more: str) -> "Scope":
        """The same request and the same versions of the tables, under more choices."""
        readings = *self.readings, *more
        other = Scope(
            self.warehouse, self.transactions, self.built_in, self.config, self.grant, self._now, readings
        )
        other._as_configured, other.ever_applied = self._as_configured, self.ever_applied
        other.as_0_1_0 = self.as_0_1_0
        return other

    @property
    def versions(self) -> dict[str, str]:
        return {source: table.sql for source, table in self._as_configured.items()}

    def now(self, zone: str) -> datetime:
        self.read_the_clock = True
        return to_datetime(self._now).astimezone(ZoneInfo(zone))

    def sources(self) -> list[str]:
        return [name for name in self.warehouse.names if self.grant.allows_source(name)]

    def source(self, name: str) -> str:
        visible = self.sources()
        found = matches(name, visible)
        if len(found) == 1:
            return found[0]
        raise unknown("source", name, found, visible, "", "source" if self.grant.hides_sources() else None)

    def table(self, source: str) -> Table:
        if source not in self.tables:
            try:
                self.tables[source] = self._read(source)
            except SourceError as error:
                raise self.cannot_read(source, error) from None
        return self.tables[source]

    def cannot_read(self, source: str, error: SourceError) -> Decline:
        self.met_a_bad_source = True
        return fail(error.code, f"Cannot read {source}. {self.quote(source, error.remark)}")

    def _read(self, source: str) -> Table:
        """A caller can choose only what a doubt offers. One choice may bring up another doubt."""
        if source not in self._as_configured:
            home = self.transactions if self.transactions.runs_in_place(source) else self.warehouse
            self._as_configured[source] = home.table(source)
        table, chosen = self._as_configured[source], tuple[str, ...]()
        while offered := [
            choice
            for doubt in table.doubts
            for choice in doubt.choices
            if f"{source}.{choice}" in self.readings and choice not in chosen
        ]:
            chosen = *chosen, offered[0]
            self.ever_applied.add(f"{source}.{offered[0]}")
            table = self.warehouse.reread(self._as_configured[source], chosen)
        self.applied[source] = chosen
        return table

    def quote(self, source: str, remark: Remark) -> str:
        return remark.text if self.grant.may_quote(source, remark.column) else remark.bare

    def synonyms(self, source: str) -> dict[str, str]:
        return self.config.sources[source].synonyms if source in self.config.sources else {}


class Found(NamedTuple):
    ref: Ref
    source: str
    field: Field

    @property
    def label(self) -> str:
        return ".".join(self.ref)


class Fields:
    """Finds fields from one source, through its joins too, and notes all that is used."""

    def __init__(self, scope: Scope, source: str, grant: Grant | None = None) -> None:
        self.scope, self.source = scope, source
        self._grant = grant or scope.grant
        self._reads: dict[str, set[str]] = {source: set()}
        self._visible: dict[str, dict[str, Field]] = {}
        self._joins: dict[tuple[str, ...], JoinStep] = {}

    @property
    def reads(self) -> dict[str, list[str]]:
        return {source: sorted(fields) for source, fields in self._reads.items()}

    @property
    def joins(self) -> list[JoinStep]:
        return [self._joins[path] for path in sorted(self._joins)]

    def visible(self, source: str) -> dict[str, Field]:
        if source not in self._visible:
            fields, allows = self.scope.table(source).fields, self._grant.allows_field
            hides = self._grant.hides_fields(source)
            self._visible[source] = {f.name: f for f in fields if not hides or allows(source, f.name)}
        return self._visible[source]

    def visible_joins(self, source: str) -> dict[str, Join]:
        allows = self._grant.allows_field
        return {
            name: join
            for name, join in self.scope.config.joins.get(source, {}).items()
            if self._grant.allows_source(join.to)
            and all(allows(source, left) and allows(join.to, right) for left, right in join.on.items())
        }

    def labels(self) -> Iterator[str]:
        """The names to offer: the source's own fields, then those one join away."""
        yield from self.visible(self.source)
        for name, join in self.visible_joins(self.source).items():
            try:
                yield from (f"{name}.{field}" for field in self.visible(join.to))
            except Decline:
                continue

    def find(self, name: str) -> Found:
        if found := self.look_for(name):
            return found
        raise unknown("field", name, [], list(self.labels()), f" in {self.source}", self.hiding(name))

    def look_for(self, name: str) -> Found | None:
        """None if nothing visible has the name. An ambiguous one is declined."""
        for path, source, rest in self._places(name):
            visible = self.visible(source)
            found = matches(rest, visible, self.scope.synonyms(source))
            if len(found) == 1:
                self._follow(path)
                return self._use(path, source, visible[found[0]])
            if found:
                raise ask_which(
                    "field", name, [".".join([*path, other]) for other in found], (), f" in {source}"
                )
        return None

    def hiding(self, name: str) -> str | None:
        """The kind of thing that a policy hides where this name would be, whether or not one has the name."""
        *_, (_, source, rest) = self._places(name)
        joins, visible = self.scope.config.joins.get(source, {}), self.visible_joins(source)
        hidden = [join.to for key, join in joins.items() if key not in visible] if "." in rest else []
        if not all(map(self._grant.allows_source, hidden)):
            return "source"
        return "field" if hidden or self._grant.hides_fields(source) else None

    def _places(self, name: str) -> Iterator[tuple[Ref, str, str]]:
        """Each way to read a name: the joins that it starts with, where they lead, and the rest of it."""
        source, rest, path = self.source, name, Ref()
        while True:
            yield path, source, rest
            head, dot, rest = rest.partition(".")
            joins = self.visible_joins(source)
            if not dot or len(path) == MAX_JOIN_DEPTH or len(found := matches(head, joins)) != 1:
                return
            path, source = [*path, found[0]], joins[found[0]].to

    def _follow(self, path: Ref) -> None:
        source = self.source
        for length, name in enumerate(path, 1):
            join = self.scope.config.joins[source][name]
            for left, right in join.on.items():
                for owner, key in ((source, left), (join.to, right)):
                    if key not in (visible := self.visible(owner)):
                        raise fail(
                            "invalid_join", f'The join {name} needs a field "{key}", which {owner} lacks.'
                        )
                    self._use([], owner, visible[key])
            step: JoinStep = {"path": path[:length], "source": join.to, "on": dict(sorted(join.on.items()))}
            self._joins[tuple(step["path"])], source = step, join.to

    def _use(self, path: Ref, source: str, field: Field) -> Found:
        self.scope.used.add((source, field.name))
        if field.problem:
            raise fail("source_ambiguous", f"Cannot read {source}. {self.scope.quote(source, field.problem)}")
        self._reads.setdefault(source, set()).add(field.name)
        return Found([*path, field.name], source, field)

    def require_order(self, found: Found) -> None:
        if found.field.unordered:
            why = f"{found.label} is text, so it cannot be compared by size.{self.hint(found)}"
            raise Unordered(QueryRejected(rejection_reason="type_mismatch", explanation=why))

    def hint(self, found: Found) -> str:
        """Why a column that looks like numbers or dates is text."""
        return f" {self.scope.quote(found.source, found.field.hint)}" if found.field.hint else ""
