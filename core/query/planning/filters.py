"""From a spec's filter to a plan's condition, with each value read as its column's type."""

import re
import unicodedata
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

from towline.core.query.language import periods
from towline.core.query.language.answers import Decline, QueryRejected, fail, reject
from towline.core.query.language.limits import MAX_CANDIDATES, MAX_PLAN_VALUES
from towline.core.query.language.spec import QueryCondition, QueryConditionGroup, QueryFilter, as_list
from towline.core.query.planning.contract import OPERATIONS
from towline.core.query.planning.names import ask
from towline.core.query.planning.plan import TIMES, Condition, Ref, label_of
from towline.core.query.planning.policy import Grant, Principal, denied
from towline.core.query.planning.scope import Fields, Found, Scope, Unordered
from towline.core.query.sources.model import NUMBERS, leading_digits, month_of

MAX_DIGITS = 38

_NUMBER = re.compile(r"[-+]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]{1,3})?")
_ISO_DAY = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}")
_TRUTHS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
_ONE_OR_MANY = {"in": "eq", "not_in": "ne"}
_FORMS = {
    "text": "text",
    "boolean": "true or false",
    "date": "a date such as 2026-03-14",
    "timestamp": "a date or a time such as 2026-03-14T09:30:00",
}


class Target(NamedTuple):
    """What a condition tests: a field, or a column of the result."""

    ref: Ref
    type: str
    utc: bool = False
    hint: str = ""
    unordered: bool = False
    grain: str | None = None
    digits: int | None = None


def joined(logic: str, terms: list[Condition]) -> Condition:
    """The terms in one order and without repeats, so that one intent has one plan."""
    flat = {repr(term): term for outer in terms for term in outer.get(logic, [outer])}
    return {logic: [flat[key] for key in sorted(flat)]} if len(flat) != 1 else flat.popitem()[1]


def unordered(label: str, hint: str) -> Decline:
    why = f"{label} is text, so it cannot be compared by size.{hint}"
    return Unordered(QueryRejected(rejection_reason="type_mismatch", explanation=why))


def plain_number(number: Decimal) -> str:
    text = f"{number:f}"
    return (text.rstrip("0").rstrip(".") if "." in text else text) if number else "0"


class Filters:
    def __init__(self, fields: Fields, zone: str) -> None:
        self._fields, self._zone = fields, zone
        self._values = 0

    def target(self, found: Found) -> Target:
        field = found.field
        return Target(
            found.ref,
            field.type,
            field.utc,
            self._fields.hint(found),
            field.unordered,
            field.grain,
            field.digits,
        )

    def resolve(
        self, rule: QueryFilter | None, find: Callable[[str], Target] | None = None
    ) -> Condition | None:
        if rule is None:
            return None
        terms = [self._group(rule, find)] if rule.conditions else []
        if rule.time_filter:
            terms.append(self._period(rule.time_filter, self.time_field(rule.time_column, None)))
        elif rule.time_column:
            raise reject("invalid_spec", "time_column needs a time_filter.")
        return joined("and", terms) if terms else None

    def time_field(self, name: str | None, unclear: str | None) -> Found:
        """The named field, or else the source's only one that holds dates."""
        fields = self._fields
        dated = [field.name for field in fields.visible(fields.source).values() if field.type in TIMES]
        if name is None and len(dated) > 1:
            why = f"{fields.source} has several fields of dates."
            raise ask("time_column", unclear, why, "Which one is meant?", dated)
        if name is None and not dated:
            if fields.hiding(""):
                raise denied("field")
            raise reject("no_time_field", f"A period or a grain needs dates, and {fields.source} has none.")
        found = fields.find(name or dated[0])
        if found.field.type not in TIMES:
            why = f"{found.label} holds {found.field.type} values, not dates.{fields.hint(found)}"
            raise reject("type_mismatch", why, dated[:MAX_CANDIDATES])
        return found

    def _period(self, period: str, found: Found) -> Condition:
        bounds = periods.bounds(period, self._fields.scope.now(self._zone))
        if bounds is None:
            raise reject("unknown_period", f'"{period}" is not a period.', periods.EXAMPLES)
        if found.field.type == "date" and isinstance(bounds[0], datetime):
            raise reject("type_mismatch", f"{found.label} holds dates with no time of day. Ask for days.")
        return self._from_until(self.target(found), *bounds)

    def _group(
        self, group: QueryFilter | QueryConditionGroup, find: Callable[[str], Target] | None
    ) -> Condition:
        return joined(
            group.logic,
            [
                self.condition(
                    term, find(term.column) if find else self.target(self._fields.find(term.column))
                )
                if isinstance(term, QueryCondition)
                else self._group(term, find)
                for term in group.conditions
            ],
        )

    def condition(self, condition: QueryCondition, target: Target) -> Condition:
        op, label, allowed = condition.op, label_of(target.ref), OPERATIONS[target.type]["filters"]
        if op not in allowed:
            raise reject("type_mismatch", f"{op} does not apply to {label}, which is {target.type}.", allowed)
        if condition.values and condition.value is not None:
            raise reject("invalid_value", f"{op} on {label} has both value and values. Keep one.")
        given = condition.values or as_list(condition.value)
        wanted = {"is_null": 0, "is_not_null": 0, "between": 2}.get(op, 1)
        if len(given) != wanted and not (given and op in _ONE_OR_MANY):
            needs = ("no value", "a value", "a list of two values")[wanted]
            others = "" if wanted != 1 else " For several values use in; for empty ones, is_null."
            raise reject("invalid_value", f"{op} on {label} takes {needs}.{others}")
        self._values += len(given)
        if self._values > MAX_PLAN_VALUES:
            raise reject("too_large", f"A query may compare with at most {MAX_PLAN_VALUES:,} values.")
        if op in ("gt", "gte", "lt", "lte", "between") and target.type == "text":
            self._refuse_numbers_as_text(target, given)
        values = [self._value(target, value) for value in given]
        if op == "between":
            return joined(
                "and", [self._compare(target, "gte", values[0]), self._compare(target, "lte", values[1])]
            )
        if op not in _ONE_OR_MANY:
            return self._compare(target, op, values[0]) if values else {"column": target.ref, "op": op}
        if target.type == "timestamp" or len(set(values)) == 1:
            each = [self._compare(target, _ONE_OR_MANY[op], value) for value in values]
            return joined("or" if op == "in" else "and", each)
        return {
            "column": target.ref,
            "op": op,
            "value": sorted({self._pin(target, value) for value in values}),
        }

    def _refuse_numbers_as_text(self, target: Target, given: list[Any]) -> None:
        """As text, 9 is more than 10."""
        if target.unordered or not all(isinstance(value, str) for value in given):
            raise unordered(label_of(target.ref), target.hint)
        if target.digits and any(leading_digits(value) != target.digits for value in given):
            raise reject(
                "invalid_value",
                f"{label_of(target.ref)} holds codes of {target.digits} digits, which are text. Compare it "
                f'with one of that length, such as "{"5".zfill(target.digits)}".',
            )

    def _value(self, target: Target, value: Any) -> Any:
        text = str(value).strip()
        if target.type == "text" and not isinstance(value, bool | float):
            # Sources keep their text in this form.
            return unicodedata.normalize("NFC", str(value))
        if target.type == "boolean" and text.lower() in _TRUTHS:
            return _TRUTHS[text.lower()]
        if target.type == "float" and _NUMBER.fullmatch(text) and abs(float(text)) != float("inf"):
            return repr(float(text) + 0.0)
        if target.type in NUMBERS and _NUMBER.fullmatch(text):
            if len((number := plain_number(Decimal(text))).lstrip("-").replace(".", "")) <= MAX_DIGITS:
                return number
            raise reject("invalid_value", f"A number may have at most {MAX_DIGITS} digits.")
        if target.type == "date" and target.grain == "month" and (month := month_of(text)):
            return month
        if target.type in TIMES and _ISO_DAY.match(text):
            with suppress(ValueError):
                moment = datetime.fromisoformat(text)
                if target.type == "timestamp" and not _ISO_DAY.fullmatch(text):
                    return moment
                if moment.time() == time():
                    return moment.date()
        form = _FORMS.get(target.type, "a plain number such as 1234.5")
        raise reject("invalid_value", f'Compare {label_of(target.ref)} with {form}, not "{text[:60]}".')

    def _compare(self, target: Target, op: str, value: Any) -> Condition:
        if target.type != "timestamp" or isinstance(value, datetime):
            return self._test(target, op, value)
        # A date stands for all of its day.
        after = min(value, date.max - timedelta(days=1)) + timedelta(days=1)
        if op == "eq":
            return self._from_until(target, value, after)
        if op == "ne":
            outside = [self._test(target, "lt", value), self._test(target, "gte", after)]
            return joined("or", [*outside, {"column": target.ref, "op": "is_null"}])
        return self._test(
            target, "gte" if op.startswith("g") else "lt", after if op in ("gt", "lte") else value
        )

    def _from_until(self, target: Target, start: date, end: date) -> Condition:
        return joined("and", [self._test(target, "gte", start), self._test(target, "lt", end)])

    def _test(self, target: Target, op: str, value: Any) -> Condition:
        return {"column": target.ref, "op": op, "value": self._pin(target, value)}

    def _pin(self, target: Target, value: Any) -> Any:
        if target.type != "timestamp":
            return value.isoformat() if target.type == "date" else value
        zone = ZoneInfo(self._zone)
        moment = value if isinstance(value, datetime) else datetime.combine(value, time())
        try:
            moment = moment.replace(tzinfo=moment.tzinfo or zone).astimezone(UTC if target.utc else zone)
        except OverflowError:
            raise reject("invalid_value", "That time is outside the years 1 to 9999.") from None
        return moment.replace(tzinfo=None).isoformat() + ("Z" if target.utc else "")


def row_restrictions(scope: Scope, sources: list[str]) -> dict[str, Condition]:
    """The caller's row filters. They may test hidden fields, so they stay out of plans and messages."""
    restrictions = {}
    for source in sources:
        if rules := scope.grant.row_filters(source):
            scope.table(source)
            fields = Fields(scope, source, Grant(scope.config, Principal("", policies=())))
            # Not the request's zone, which could move a boundary in the caller's favour.
            filters = Filters(fields, scope.config.query.time_zone)
            try:
                terms = [condition for rule in rules if (condition := filters.resolve(rule))]
            except Decline:
                terms = []
            if not terms or fields.joins:
                raise fail(
                    "invalid_policy",
                    f"A row filter does not fit the fields of {source}, so none of its rows can be read. "
                    "Ask an operator to mend the policy.",
                )
            restrictions[source] = joined("and", terms)
    return restrictions
