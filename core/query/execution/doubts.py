"""A source's doubts are put to the caller only when they can change the answer.

The query runs under each way of reading what it uses. If all give one result, that is the answer.
"""

import json
from collections.abc import Callable
from typing import Any, Generic, NamedTuple, TypeVar

from towline.core.query.language.answers import Decline, NeedsClarification, QueryRejected, fail, reject
from towline.core.query.planning.filters import row_restrictions
from towline.core.query.planning.plan import Invocation, Plan, plans_of
from towline.core.query.planning.scope import Scope, Unordered
from towline.core.query.sources.model import Doubt

T = TypeVar("T")

MAX_TRIALS = 24
"""A query that needs more runs than this is asked about its doubts instead."""


class Trial(NamedTuple, Generic[T]):
    """A query under one reading."""

    scope: Scope
    intent: Plan | Invocation
    answer: T
    result: Any
    """What two readings must agree on."""


class _Refused(NamedTuple):
    scope: Scope
    why: Decline


def settle(scope: Scope, work: Callable[[Scope], Trial[T]]) -> Trial[T]:
    """What `work` gives under every reading that the caller left open. Declines if those differ."""
    search = _Search(work)
    found = search.compare(search.attempt(scope), frozenset())
    if isinstance(found, _Refused):
        raise found.why
    if unused := [reading for reading in scope.readings if reading not in scope.ever_applied]:
        raise reject(
            "invalid_spec", f'No source offers the reading "{unused[0]}" for this query. Leave it out.'
        )
    return found


class _Search(Generic[T]):
    def __init__(self, work: Callable[[Scope], Trial[T]]) -> None:
        self._work = work
        self._trials = 0

    def attempt(self, scope: Scope) -> Trial[T] | _Refused:
        self._trials += 1
        try:
            return self._work(scope)
        except Decline as declined:
            return _Refused(scope, declined)

    def compare(self, first: Trial[T] | _Refused, passed: frozenset[str]) -> Trial[T] | _Refused:
        """`first` follows the first choice of each doubt that is open. `passed` are those already taken."""
        for source, doubt in _relevant(first):
            own, *others = (f"{source}.{choice}" for choice in doubt.choices)
            if f"{own} {doubt.column}" in passed:
                continue
            outcomes = [self.compare(first, passed | {f"{own} {doubt.column}"})]
            strict = doubt.kind == "value" or _decides_rows(first.scope, source, doubt)
            for reading in others:
                if self._trials >= MAX_TRIALS or _agreed(outcomes, doubt, strict=strict) is None:
                    return _Refused(first.scope, _ask(first.scope, source, doubt))
                other = self.attempt(first.scope.with_reading(reading))
                # A file that cannot be read that way was not saved that way.
                if source in other.scope.tables or not other.scope.met_a_bad_source:
                    outcomes.append(self.compare(other, passed))
            agreed = _agreed(outcomes, doubt, strict=strict)
            return agreed or _Refused(first.scope, _ask(first.scope, source, doubt))
        return first


def _relevant(trial: Trial[T] | _Refused) -> list[tuple[str, Doubt]]:
    scope, plans = trial.scope, plans_of(trial.intent) if isinstance(trial, Trial) else []
    lacks_dates = _reason(trial) in ("no_time_field", "no_time_group")
    found = []
    for source, table in scope.tables.items():
        if plans and not any(source in plan["reads"] for plan in plans):
            continue
        for doubt in table.doubts:
            used = doubt.column is None or (source, doubt.column) in scope.used
            if doubt.kind == "label" and doubt.column:
                may_be_dates = f"types.{doubt.column}=date" in doubt.choices
                if lacks_dates and may_be_dates:
                    used = scope.grant.allows_field(source, doubt.column)
                elif plans and not scope.grant.row_filters(source):
                    used = used and not _only_shown(trial, doubt.column)
            if used:
                found.append((source, doubt))
    return found


def _only_shown(trial: Trial[T] | _Refused, name: str) -> bool:
    """Whether a field only labels the result's rows, and so keeps its spelling."""
    if isinstance(trial, _Refused) or trial.intent["kind"] != "query":
        return False
    parts = [part for key, part in trial.intent.items() if key not in ("reads", "columns", "order")]
    parts += [column for column in trial.intent["columns"] if "field" not in column]
    return json.dumps(name) not in json.dumps(parts)


def _decides_rows(scope: Scope, source: str, doubt: Doubt) -> bool:
    """Whether it may change which rows a policy lets the caller see. Then no query may pick the reading."""
    if not scope.grant.row_filters(source):
        return False
    try:
        return not doubt.column or json.dumps(doubt.column) in json.dumps(row_restrictions(scope, [source]))
    except Decline:
        return True


def _agreed(outcomes: list[Trial[T] | _Refused], doubt: Doubt, *, strict: bool) -> Trial[T] | _Refused | None:
    """The outcome that stands for all of them, or None if they differ."""
    if not strict:
        fitting = [outcome for outcome in outcomes if not _is_ruled_out(outcome, doubt)]
        # Where no reading fits, a refusal that is not about the type says more.
        outcomes = fitting or sorted(outcomes, key=lambda outcome: _reason(outcome) == "type_mismatch")[:1]
    results = [o.result if isinstance(o, Trial) else o.why.outcome for o in outcomes]
    if all(result == results[0] for result in results):
        return outcomes[0]
    nothing_to_choose = all(isinstance(o, _Refused) and not _is_about_reading(o) for o in outcomes)
    return outcomes[0] if nothing_to_choose and (strict or doubt.one_order) else None


def _is_ruled_out(outcome: Trial[T] | _Refused, doubt: Doubt) -> bool:
    if isinstance(outcome, Trial) or _is_about_reading(outcome):
        return False
    return doubt.one_order or not isinstance(outcome.why, Unordered)


def _is_about_reading(refused: _Refused) -> bool:
    outcome = refused.why.outcome
    return isinstance(outcome, NeedsClarification) and outcome.about == "reading"


def _reason(trial: Trial[T] | _Refused) -> str | None:
    outcome = trial.why.outcome if isinstance(trial, _Refused) else None
    return outcome.rejection_reason if isinstance(outcome, QueryRejected) else None


def _ask(scope: Scope, source: str, doubt: Doubt) -> Decline:
    why = f"The answer depends on how {source} is read. {scope.quote(source, doubt.remark)}"
    setting = f"`{next(iter(doubt.choices)).rpartition('=')[0]}`"
    if scope.grant.row_filters(source):
        named = "" if doubt.kind != "value" else f" with {setting}"
        return fail("source_ambiguous", f"{why} An operator can decide it{named} in the source's settings.")
    may_quote = scope.grant.may_quote(source, doubt.column)
    return Decline(
        NeedsClarification(
            about="reading",
            unclear=source,
            explanation=f"{why} The source's setting {setting} decides it for good.",
            question="How should it be read?",
            candidates=[f"{source}.{choice}" for choice in doubt.choices],
            labels=list(doubt.choices.values() if may_quote else doubt.choices),
        )
    )
