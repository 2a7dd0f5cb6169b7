"""The fields that one query can name: its source's or its inner query's, and those that it computes."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from towline.core.query.language.answers import reject
from towline.core.query.language.formulas import FUNCTIONS, Call, Formula, read_formula, steps_in
from towline.core.query.language.limits import MAX_COMPUTED_FIELDS, MAX_FORMULA_STEPS
from towline.core.query.planning import expressions
from towline.core.query.planning.filters import Filters
from towline.core.query.planning.names import ask_which, matches
from towline.core.query.planning.plan import MADE, ComputedField, Ref
from towline.core.query.planning.scope import Fields, Found, Scope
from towline.core.query.sources.model import Field, FieldType, Remark

_LOOKS_LIKE_A_FORMULA = re.compile(rf"\s[-+/]\s|[*<>]|[=!]=|\b(?:{'|'.join(FUNCTIONS)})\(")


class Made(Found):
    """A computed field, or a column of the inner query."""

    @property
    def label(self) -> str:
        return self.ref[-1]


def made_field(
    name: str, kind: FieldType, utc: bool = False, hint: str = "", unordered: bool = False
) -> Field:
    remark = Remark.plain(hint.strip()) if hint else None
    return Field(name, kind, "", "", utc=utc, hint=remark, unordered=unordered)


class QueryFields(Fields):
    def __init__(
        self,
        scope: Scope,
        source: str,
        zone: str = "UTC",
        formulas: Mapping[str, str] | None = None,
        inner: Mapping[str, Field] | None = None,
    ) -> None:
        """`inner` has the columns of the query that this one reads in place of its source."""
        super().__init__(scope, source)
        self.filters, self.inner = Filters(self, zone), inner
        self.formulas = dict(formulas or {})
        self._resolved: dict[str, expressions.Resolved] = {}
        self._resolving: list[str] = []
        self._steps = 0
        self._only_stored = False

    @property
    def computed(self) -> list[ComputedField]:
        """Those that the query uses."""
        return [
            {"name": name, "type": resolved.type, "of": resolved.expression}
            for name, resolved in sorted(self._resolved.items())
        ]

    def check_formulas(self) -> None:
        for name in self.formulas:
            if matches(name, self.visible(self.source)):
                raise reject("duplicate_column", f'There is a field "{name}" already. Choose another name.')

    @contextmanager
    def only_stored(self) -> Iterator[None]:
        """For the config's own definitions, whose names a caller's computed field must not take over."""
        self._only_stored = True
        try:
            yield
        finally:
            self._only_stored = False

    def visible(self, source: str) -> dict[str, Field]:
        return super().visible(source) if self.inner is None else dict(self.inner)

    def labels(self) -> Iterator[str]:
        yield from self.formulas
        yield from super().labels() if self.inner is None else self.inner

    def hiding(self, name: str) -> str | None:
        return super().hiding(name) if self.inner is None else None

    def joins_to(self, found: Found) -> Ref:
        """The joins that lead to a field, or to all that a computed one is made of."""
        if not isinstance(found, Made):
            return found.ref[:-1]
        return (self._resolved[found.label].joins or []) if found.label in self._resolved else []

    def look_for(self, name: str) -> Found | None:
        """A formula may stand in place of a name."""
        if self._only_stored:
            return super().look_for(name)
        declared = matches(name, self.formulas)
        if len(declared) == 1:
            try:
                return self._compute(declared[0], read_formula(self.formulas[declared[0]]))
            except ValueError as how:
                raise reject("invalid_formula", f"{declared[0]} cannot be read: {how}.") from None
        if found := super().look_for(name) if self.inner is None else self._column(name, self.inner):
            return found
        try:
            formula = read_formula(name) if _LOOKS_LIKE_A_FORMULA.search(name) else None
        except ValueError:
            return None
        return self._compute(name, formula) if isinstance(formula, Call) else None

    def _column(self, name: str, inner: Mapping[str, Field]) -> Found | None:
        found = matches(name, inner)
        if len(found) > 1:
            raise ask_which("field", name, found, (), " in the inner query")
        return Made([MADE, found[0]], self.source, inner[found[0]]) if found else None

    def _compute(self, name: str, formula: Formula) -> Found:
        if name in self._resolving:
            raise reject("invalid_formula", f"{name} is computed from itself.")
        if name not in self._resolved:
            if len(self._resolved) + len(self._resolving) >= MAX_COMPUTED_FIELDS:
                raise reject("too_large", f"A query may compute at most {MAX_COMPUTED_FIELDS} fields.")
            self._steps += steps_in(formula)
            if self._steps > MAX_FORMULA_STEPS:
                why = f"A query's formulas may have at most {MAX_FORMULA_STEPS} signs and functions in all."
                raise reject("too_large", why)
            self._resolving.append(name)
            self._resolved[name] = expressions.resolve(formula, self)
            self._resolving.pop()
        resolved = self._resolved[name]
        field = made_field(name, resolved.type, resolved.utc, resolved.hint, resolved.unordered)
        return Made([MADE, name], self.source, field)
