"""Whether a stored answer still holds. One of 0.1.0 may rest on a guess that is no longer made."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from itertools import chain, islice

from towline.core.query.execution.doubts import MAX_TRIALS
from towline.core.query.execution.execute import Restrictions, data_hash, remote_sources
from towline.core.query.execution.stored_result import InPlace, StoredResult
from towline.core.query.functions import catalogue
from towline.core.query.language.answers import Decline, QueryError, ReplayVerdict
from towline.core.query.planning import hashes
from towline.core.query.planning.explain import explain
from towline.core.query.planning.plan import (
    Invocation,
    Plan,
    conditions_of,
    is_grouped,
    measures_of,
    plans_of,
)
from towline.core.query.planning.scope import Scope
from towline.core.query.sources.model import Doubt

Run = Callable[[Scope, Plan | Invocation, Restrictions], str]
"""Gives the hash of a plan's result."""


def read_in_place(scope: Scope, intent: Plan | Invocation) -> InPlace | None:
    reads = [read for plan in plans_of(intent) for read in plan["reads"].items()]
    if not (remote := remote_sources(scope, sorted({source for source, _ in reads}))):
        return None
    types = [
        [source, field.name, field.type, field.utc]
        for source, names in reads
        for field in scope.table(source).fields
        if field.name in names
    ]
    return InPlace(remote, hashes.digest(sorted(types)))


def replay(scope: Scope, stored: StoredResult, run: Run) -> ReplayVerdict:
    before, intent, restrictions = stored.open(scope.grant)
    sources = sorted({source for plan in plans_of(intent) for source in plan["reads"]})
    verdict = ReplayVerdict(
        replay="data_changed", replay_hash=before.replay_hash, explanation=explain(intent)
    )
    if not set(sources) <= set(scope.sources()):
        return verdict

    in_place = stored.in_place
    for source in sources:
        if not in_place or source not in in_place.sources:
            scope.transactions.read_from_a_copy(source)

    @cache
    def result_of(each: Scope) -> str:
        return run(each, intent, restrictions)

    def has_the_same_data(each: Scope) -> bool:
        if read_in_place(each, intent) != in_place:
            return False
        try:
            if in_place:
                result_of(each)
        except Decline as declined:
            if isinstance(declined.outcome, QueryError):
                raise
            return False
        return data_hash(each, sources, restrictions) == before.data_hash

    def matches(each: Scope) -> bool:
        result = result_of(each)
        again = hashes.replay_hash(hashes.digest(intent), before.data_hash, result, before.contract_hash)
        return again == before.replay_hash

    readings = stored.readings
    scope.as_0_1_0 = readings is None
    scopes = _old_readings(scope, sources) if readings is None else [scope.with_reading(*readings)]
    same = next(filter(has_the_same_data, scopes), None)
    if same is None:
        untouched = (scope.warehouse.unchanged_since(source, stored.asked_at) for source in sources)
        if readings is None and all(untouched):
            verdict.replay = "reading_changed"
            verdict.explanation += " The file has not changed, but it is now read differently."
        elif readings is None:
            verdict.explanation += (
                " Towline 0.1.0 gave that answer, and it misread some totals, headers, labels and dates. "
                "If the source has not changed, its reading has been corrected: ask again."
            )
    elif (intent["kind"] != "query" and intent["function"] not in catalogue.functions()) or not matches(same):
        verdict.replay = "mismatch"
    elif readings is None and (guess := next(_guesses(scope, same, intent, matches), None)):
        verdict.replay = "reading_changed"
        verdict.explanation += f" Towline 0.1.0 made a guess that this answer depends on. {guess}"
    else:
        verdict.replay = "match"
    return verdict


def _old_readings(scope: Scope, sources: list[str]) -> Iterator[Scope]:
    """The likely ways in which 0.1.0 read the sources: it made numbers of labels, and guessed at the rest."""
    found = [(source, doubt) for source in sources for doubt in scope.table(source).doubts]
    others = [f"{source}.{choice}" for source, doubt in found for choice in list(doubt.choices)[1:]]
    numbers = [reading for reading in others if ".types." in reading and not reading.endswith("=date")]
    tries = chain(
        [numbers], ([other] for other in others), ([*numbers, other] for other in others if numbers)
    )
    yield _hashed_by_values(scope, sources)
    for readings in islice(tries, MAX_TRIALS):
        with suppress(Decline):
            yield _hashed_by_values(scope.with_reading(*readings), sources)


def _hashed_by_values(scope: Scope, sources: list[str]) -> Scope:
    """0.1.0 copied every file, and so hashed the values even of one that is now read in place."""
    for source in sources:
        scope.tables[source] = scope.warehouse.hashed_by_values(scope.table(source))
    return scope


def _guesses(
    scope: Scope, same: Scope, intent: Plan | Invocation, matches: Callable[[Scope], bool]
) -> Iterator[str]:
    """What an old result depends on that would now be asked or refused. `same` is how it was read."""
    for plan in plans_of(intent):
        for source, names in plan["reads"].items():
            for field in same.table(source).fields:
                if field.unordered and field.hint and field.name in _put_in_order(plan):
                    yield f"It put text in the alphabet's order. {scope.quote(source, field.hint)}"
            shown = [column["field"][-1] for column in plan["columns"] if "field" in column]
            for doubt in scope.table(source).doubts:
                merged_labels = not doubt.one_order and doubt.column in shown
                used = doubt.kind == "value" and doubt.column in (None, *names)
                if merged_labels or (used and _matters(scope, same, source, names, doubt, matches)):
                    yield scope.quote(source, doubt.remark)


def _put_in_order(plan: Plan) -> set[str]:
    """The fields whose order decided a plan of 0.1.0. Its later keys for groups only broke ties."""
    measures = measures_of(plan)
    refs = [sort["column"] for sort in plan["order"][: 1 if is_grouped(plan) else None]]
    refs += [m["of"].get("field", [""]) for m in measures if m["aggregation"] in ("min", "max")]
    for rule in (plan.get("filter"), *(measure.get("filter") for measure in measures)):
        refs += [term["column"] for term in conditions_of(rule) if term["op"] in ("gt", "gte", "lt", "lte")]
    return {ref[-1] for ref in refs}


def _matters(
    scope: Scope, same: Scope, source: str, names: list[str], doubt: Doubt, matches: Callable[[Scope], bool]
) -> bool:
    def types(each: Scope) -> list[tuple[str, str]]:
        return [(field.name, field.type) for field in each.table(source).fields if field.name in names]

    choices = [f"{source}.{choice}" for choice in doubt.choices]
    for choice in choices:
        other = scope.with_reading(*(reading for reading in same.readings if reading not in choices), choice)
        with suppress(Decline):
            if types(other) != types(same) or not matches(other):
                return True
    return False
