"""Reads a question by the typed grammar, or else as plain words about the one source that fits."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from datetime import date
from typing import Any, TypeVar

from pydantic import ValidationError

from towline.core.query.execution import facts
from towline.core.query.language import text
from towline.core.query.language.answers import Decline, NeedsClarification, QueryRejected, reject
from towline.core.query.language.requests import clarified, malformed
from towline.core.query.language.spec import ComputationSpec, QueryRequest, QuerySpec
from towline.core.query.language.tokenizer import EXAMPLE, Unreadable
from towline.core.query.plain.phrases import NearMiss
from towline.core.query.plain.question import Reading, read_question
from towline.core.query.plain.subject import NotUnderstood, Subject, key_of
from towline.core.query.plain.vocabulary import ADDS_UP, BUILT_IN_NAMES, KEYWORDS, LINKS
from towline.core.query.planning.filters import row_restrictions
from towline.core.query.planning.names import ask, is_slip
from towline.core.query.planning.plan import Plan, conditions_of
from towline.core.query.planning.planner import plan_query, zone_of
from towline.core.query.planning.policy import is_denial
from towline.core.query.planning.scope import Fields, Scope
from towline.core.query.sources.model import NUMBERS

T = TypeVar("T")
Json = dict[str, Any]

_BESIDE_A_QUESTION = ("source", "limit", "offset", "time_zone")


class _Facts:
    def __init__(self, scope: Scope, zone: str) -> None:
        self._scope, self._zone = scope, zone

    def row_count(self, source: str) -> int:
        return facts.row_count(self._scope, source, row_restrictions(self._scope, [source]))

    def values(self, source: str, name: str) -> Mapping[str, int]:
        return facts.known_values(self._scope, source, name, row_restrictions(self._scope, [source]))

    def days(self, source: str, name: str) -> Sequence[date]:
        return facts.days(self._scope, source, name, row_restrictions(self._scope, [source]), self._zone)


def plan_question(
    scope: Scope, asked: QuerySpec, plan: Callable[[QuerySpec | ComputationSpec], T]
) -> Plan | T:
    """`plan` takes the spec that plain words turn out to mean."""
    others = asked.model_dump(exclude_defaults=True).keys() - {"question", "choices", *_BESIDE_A_QUESTION}
    if others or isinstance(asked.source, QuerySpec):
        raise reject("invalid_spec", f"A question goes only with {', '.join(_BESIDE_A_QUESTION)}.")
    typed: Json = {}
    refusal: Decline | None
    try:
        typed, unquoted = text.read_typed(asked.question or "")
        for choice in asked.choices:
            typed = clarified({"spec": typed}, choice.about, choice.unclear, choice.candidate)["spec"]
        found = plan_query(scope, QuerySpec.model_validate(_beside(asked) | typed))
        _check_values(scope, found, unquoted)
        _check_ratio(asked.question or "", found)
        return found
    except ValidationError as invalid:
        refusal = Decline(malformed(invalid))
    except Unreadable as unreadable:
        refusal = (
            reject(unreadable.code, unreadable.message)
            if typed or text.looks_typed(asked.question or "")
            else None
        )
    except Decline as declined:
        if not _may_be_plain_words(declined):
            raise
        refusal = declined if _is_about_the_whole(declined, typed) else None
    try:
        spec = _read_plainly(scope, asked)
    except NotUnderstood as failure:
        raise refusal or reject(failure.code, failure.message) from None
    except Decline as declined:
        is_new = isinstance(declined.outcome, NeedsClarification) and declined.outcome.about == "meaning"
        raise (declined if is_new else refusal or declined) from None
    try:
        request = QueryRequest.model_validate({"spec": spec if "function" in spec else _beside(asked) | spec})
    except ValidationError as invalid:
        raise Decline(malformed(invalid)) from None
    return plan(request.spec)


def _beside(asked: QuerySpec) -> Json:
    return asked.model_dump(include=set(_BESIDE_A_QUESTION), exclude_none=True)


def _check_values(scope: Scope, plan: Plan, unquoted: list[str]) -> None:
    """Several words without quotes may hold another clause, unless a row has them."""
    sources = {(): plan["source"]} | {tuple(step["path"]): step["source"] for step in plan.get("joins", [])}
    for term in conditions_of(plan.get("filter")):
        values = term["value"] if isinstance(term.get("value"), list) else [term.get("value")]
        for value in (value for value in values if value in unquoted):
            *path, name = term["column"]
            source = sources.get(tuple(path))
            known = _Facts(scope, plan["time_zone"]).values(source, name) if source else {}
            if any(value.casefold() in other.casefold() for other in known):
                continue
            for word in value.split()[1:]:
                if known or word.lower() in KEYWORDS or word.lower() in LINKS:
                    raise Unreadable(
                        f'No {name} is "{value}". If "{word}" is a part of the value, use quotes.'
                    )


def _check_ratio(question: str, plan: Plan) -> None:
    """To the typed grammar `per` is `by`, but `total revenue per unit` is a ratio."""
    after = key_of(question.lower().partition(" per ")[2])
    for column in plan["columns"]:
        key = key_of(column["name"])
        is_a_sum = "field" in column and column["type"] in NUMBERS and ADDS_UP.intersection(key[-1:])
        if is_a_sum and after[: len(key)] == key:
            raise Unreadable(
                f'Write "by {column["name"]}" for groups, or "/ sum {column["name"]}" for a ratio.'
            )


def _may_be_plain_words(declined: Decline) -> bool:
    """The typed grammar takes any run of words for a name, and knows no usual aggregation."""
    outcome = declined.outcome
    if isinstance(outcome, NeedsClarification):
        return outcome.about in ("field", "source", "aggregation")
    if isinstance(outcome, QueryRejected):
        return outcome.rejection_reason in ("invalid_value", "invalid_spec", "no_time_field")
    return is_denial(declined)


def _is_about_the_whole(declined: Decline, typed: Json) -> bool:
    """Whether the typed grammar's refusal still stands if plain words fail too.

    A candidate must not replace more words than it has, as `revenue` would `revenue in March`.
    """
    outcome = declined.outcome
    if isinstance(outcome, NeedsClarification) and outcome.unclear and outcome.about != "aggregation":
        size = len(outcome.unclear.split())
        return size == 1 or is_slip(
            outcome.unclear, [c for c in outcome.candidates if len(key_of(c)) >= size]
        )
    if isinstance(outcome, NeedsClarification) and outcome.about == "aggregation":
        return "order" not in typed
    words = {word.lower() for name in text.names_in(typed) if " " in name for word in name.split()}
    if words and isinstance(outcome, NeedsClarification):
        return False
    return words.isdisjoint(KEYWORDS) and words.isdisjoint(LINKS)


def _read_plainly(scope: Scope, asked: QuerySpec) -> Json:
    question, zone = asked.question or "", zone_of(scope, asked.time_zone)
    choices = {(choice.about, choice.unclear): choice.candidate for choice in asked.choices}
    chosen = choices.get(("source", None)) or asked.source
    readings: dict[str, Reading | Decline] = {}
    failures: list[tuple[NotUnderstood, Subject]] = []
    for source in [scope.source(chosen)] if isinstance(chosen, str) else _sources_to_try(scope, question):
        try:
            subject = Subject(scope, source, _Facts(scope, zone), choices, zone)
        except Decline:
            if chosen or len(scope.sources()) == 1:
                raise
            continue
        try:
            readings[source] = read_question(question, subject)
        except Decline as declined:
            readings[source] = declined
        except NotUnderstood as failure:
            failures.append((failure, subject))
    if not failures and not readings:
        raise NotUnderstood(f"No source fits this question. Name one, as in: {EXAMPLE}")
    if not readings:
        closest, subject = max(failures, key=lambda pair: pair[0].fit)
        why = f"{closest.message} A question that works here: {subject.example()}"
        raise NotUnderstood(why, code=closest.code)
    readings = {
        name: found for name, found in readings.items() if not isinstance(found, NearMiss)
    } or readings
    named = [name for name, found in readings.items() if isinstance(found, Reading) and found.names_source]
    direct = [
        name for name, found in readings.items() if not (isinstance(found, Reading) and found.uses_joins)
    ]
    fitting = named or direct or list(readings)
    if len(fitting) > 1:
        raise ask("source", None, "Several sources fit this question.", "Which source do you mean?", fitting)
    if isinstance(reading := readings[fitting[0]], Decline):
        raise reading
    return reading.spec


def _sources_to_try(scope: Scope, question: str) -> list[str]:
    """A ledger or a database's table may be vast, so it is read only if the question has a word of it."""
    words = set(key_of(question)) - {word for phrase in (*LINKS, *KEYWORDS) for word in key_of(phrase)}

    def is_mentioned(source: str) -> bool:
        return any(words.intersection(key_of(name)) for name in _names_in(scope, source))

    sources = sorted(scope.sources(), key=lambda name: name in scope.built_in)
    in_place = [name for name in sources if scope.transactions.runs_in_place(name)]
    chosen = [name for name in sources if name not in (*scope.built_in, *in_place) or is_mentioned(name)]
    return chosen or (in_place if len(in_place) == 1 else [])


def _names_in(scope: Scope, source: str) -> list[str]:
    """Those that can be had without reading its rows."""
    if source in scope.built_in:
        return [source, *scope.built_in[source].columns, *BUILT_IN_NAMES.get(source, {})]
    metrics = scope.config.metrics.get(source, {})
    names = [source, *scope.synonyms(source), *metrics]
    names += [synonym for metric in metrics.values() for synonym in metric.synonyms]
    with suppress(Decline):
        names += Fields(scope, source).labels()
    return names
