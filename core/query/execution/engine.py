"""The three tools and replay, on a warehouse. `DataTools` and the server's child process both run this."""

import logging
import threading
from collections import OrderedDict
from collections.abc import Callable, Sequence
from contextlib import closing
from typing import Any, NamedTuple, TypeVar

from towline.core.base.clock import MINUTE
from towline.core.base.errors import TowlineError
from towline.core.query.config import QueryConfig
from towline.core.query.execution import doubts, intents, listing
from towline.core.query.execution.attached import FileQuery, config_for
from towline.core.query.execution.bindings import gather
from towline.core.query.execution.doubts import Trial
from towline.core.query.execution.execute import Restrictions, data_hash, execute, tables_of
from towline.core.query.execution.guards import SharedMemory
from towline.core.query.execution.notes import on_the_result, with_notes
from towline.core.query.execution.replay import read_in_place, replay
from towline.core.query.execution.statement import Statement
from towline.core.query.execution.stored_result import Ran, StoredResult
from towline.core.query.execution.truncation import short_enough, truncate
from towline.core.query.functions import run
from towline.core.query.language.answers import (
    ComputationAnswer,
    Decline,
    Declined,
    Executed,
    ExplainOutcome,
    ListOutcome,
    QueryAnswer,
    QueryPreview,
    QueryTable,
    ReplayOutcome,
    error,
    reject,
)
from towline.core.query.language.limits import MAX_RESULT_BYTES
from towline.core.query.language.spec import ListSources, QueryRequest
from towline.core.query.planning import hashes
from towline.core.query.planning.contract import contract_hash
from towline.core.query.planning.explain import clip
from towline.core.query.planning.filters import row_restrictions
from towline.core.query.planning.plan import Invocation, Plan, plans_of
from towline.core.query.planning.policy import Grant, Principal, denied
from towline.core.query.planning.scope import Scope
from towline.core.query.sources.built_in import BuiltIn
from towline.core.query.sources.cache import Cache
from towline.core.query.sources.databases.transactions import Databases
from towline.core.query.sources.warehouse import Warehouse

T = TypeVar("T")

MAX_CACHED_BYTES = 200_000
"""A larger request or answer is not cached."""

log = logging.getLogger(__name__)


class _Cached(NamedTuple):
    ran: Ran
    versions: dict[str, str]
    """Every table that planning or running looked at."""
    minute: int | None
    """When it was planned, if it has a relative period."""


class Engine:
    """Safe to use from several threads. No method raises for anything that a request holds."""

    def __init__(self, config: QueryConfig, compute: Callable[[Callable[[], Any]], Any]) -> None:
        """`compute` makes a function's call, under whatever time limit its process can enforce."""
        self._config, self._compute = config, compute
        self._memory = SharedMemory()
        settings = config.query
        self.warehouse = Warehouse(
            config.sources,
            timeout_seconds=settings.timeout_seconds,
            memory_mb=settings.memory_mb,
            cache=Cache(settings.cache_folder, settings.cache_mb),
        )
        self.databases = Databases(config.sources, settings.timeout_seconds)
        self.built_in: dict[str, BuiltIn] = {}
        self._cache: OrderedDict[tuple[Principal, str], _Cached] = OrderedDict()
        self._cache_lock = threading.Lock()

    def list_sources(self, principal: Principal, now: int, asked: ListSources) -> ListOutcome:
        return self._attempt(principal, now, lambda scope: listing.capabilities(scope, asked))

    def explain(self, principal: Principal, now: int, request: QueryRequest) -> ExplainOutcome:
        return self._attempt(
            principal,
            now,
            lambda scope: doubts.settle(scope, lambda each: _preview(each, request)).answer,
            request.readings,
        )

    def run(self, principal: Principal, now: int, request: QueryRequest | FileQuery) -> Ran | Declined:
        if isinstance(request, FileQuery):
            with (
                config_for(request, self._config) as config,
                closing(Engine(config, self._compute)) as engine,
            ):
                return engine.run(principal, now, request.request)
        return self._attempt(
            principal,
            now,
            lambda scope: self._run(scope, principal, now // MINUTE, request),
            request.readings,
        )

    def replay(self, principal: Principal, now: int, stored: StoredResult) -> ReplayOutcome:
        return self._attempt(principal, now, lambda scope: replay(scope, stored, self._result_hash))

    def close(self) -> None:
        self.databases.close()
        self.warehouse.close()

    def _attempt(
        self, principal: Principal, now: int, work: Callable[[Scope], T], readings: Sequence[str] = ()
    ) -> T | Declined:
        try:
            grant = Grant(self._config, principal)
            for source in self.warehouse.names if readings else ():
                if grant.row_filters(source) and any(each.startswith(f"{source}.") for each in readings):
                    # Another reading could move rows to the caller's side of a filter.
                    raise denied("reading")
            with self.databases.for_one_request() as transactions:
                scope = Scope(self.warehouse, transactions, self.built_in, self._config, grant, now, readings)
                return self._memory.run(lambda: work(scope))
        except Decline as declined:
            return declined.outcome
        except TowlineError as failure:
            return error(failure.code, clip(failure.message))
        except MemoryError:
            return error("memory_limit", "The query needs more memory than there is. Narrow it.")
        except Exception:
            # The cause may quote cells, so only the log gets it.
            log.exception("A query failed unexpectedly")
            return error("internal_error", "The query failed inside the engine. The log has the cause.")

    def _run(self, scope: Scope, principal: Principal, minute: int, request: QueryRequest) -> Ran:
        key = principal, request.model_dump_json()
        cached = self._cache.get(key)
        if (
            cached
            and cached.minute in (None, minute)
            and all(_version(scope, source) == version for source, version in cached.versions.items())
        ):
            return cached.ran
        trial = doubts.settle(scope, lambda each: self._try(each, principal, request))
        ran, scopes = trial.answer, (scope, trial.scope)
        size = len(key[1]) + len(ran.stored.answer)
        if not any(each.met_a_bad_source for each in scopes) and size <= MAX_CACHED_BYTES:
            timed = any(each.read_the_clock for each in scopes)
            with self._cache_lock:
                self._cache[key] = _Cached(ran, scope.versions, minute if timed else None)
                if len(self._cache) > self._config.query.cached_answers:
                    self._cache.popitem(last=False)
        return ran

    def _try(self, scope: Scope, principal: Principal, request: QueryRequest) -> Trial[Ran]:
        intent = intents.resolve(scope, request)
        sources = _sources(intent)
        restrictions = row_restrictions(scope, sources)
        full = self._answer(scope, principal, intent, restrictions)
        rules = scope.grant.row_rules(sources)
        in_place = read_in_place(scope, intent)
        stored = StoredResult.of(full, rules, principal.channels, restrictions, scope.readings, in_place)
        result: Any = full.computation_hash if isinstance(full, ComputationAnswer) else _spelt(full)
        return Trial(scope, intent, Ran(truncate(full, len(stored.answer.encode())), stored), result)

    def _outcome(
        self, scope: Scope, intent: Plan | Invocation, restrictions: Restrictions
    ) -> tuple[Any, str, list[str]]:
        """What the result's hash covers, that hash, and notes on the bound rows."""
        notes: list[str] = []
        scope.fetched.clear()
        outcome: dict[str, Any]
        if intent["kind"] == "query":
            rows, total = execute(scope, intent, restrictions)
            outcome = {
                "columns": [column["name"] for column in intent["columns"]],
                "rows": rows,
                "total_rows": total,
            }
        else:
            function, arguments, notes = gather(scope, intent, restrictions)
            outcome = {"value": hashes.portable(self._compute(lambda: run.call(function, arguments)))}
        canonical = hashes.canonical(outcome)
        if len(canonical) > MAX_RESULT_BYTES:
            raise reject(
                "too_large", f"The result passes the limit of {MAX_RESULT_BYTES:,} bytes. Ask for less."
            )
        return outcome, hashes.sha256(canonical), notes

    def _answer(
        self, scope: Scope, principal: Principal, intent: Plan | Invocation, restrictions: Restrictions
    ) -> Executed:
        outcome, outcome_hash, notes = self._outcome(scope, intent, restrictions)
        intent_hash, data = hashes.digest(intent), data_hash(scope, _sources(intent), restrictions)
        replay_hash = hashes.replay_hash(intent_hash, data, outcome_hash, contract_hash())
        if intent["kind"] == "query":
            notes += on_the_result(scope, intent, restrictions, outcome["rows"])
        common: dict[str, Any] = {
            "explanation": with_notes(scope, intent, notes),
            # One person may be told more in private than in a channel, so each has a record of its own.
            "result_id": hashes.sha256(
                f"{replay_hash} {principal.id} {' '.join(principal.policies)}".encode()
            )[:32],
            "data_hash": data,
            "replay_hash": replay_hash,
            "contract_hash": contract_hash(),
        }
        if intent["kind"] == "computation":
            return ComputationAnswer(
                **common,
                value=outcome["value"],
                undefined="The parts that are null are undefined." if _has_null(outcome["value"]) else None,
                truncated=False,
                invocation=dict(intent),
                invocation_hash=intent_hash,
                computation_hash=outcome_hash,
            )
        return QueryAnswer(
            **common,
            data=QueryTable(columns=outcome["columns"], rows=outcome["rows"]),
            types=[column["type"] for column in intent["columns"]],
            total_rows=outcome["total_rows"],
            returned_rows=len(outcome["rows"]),
            truncated=len(outcome["rows"]) < outcome["total_rows"],
            plan=dict(intent),
            plan_hash=intent_hash,
            result_hash=outcome_hash,
        )

    def _result_hash(self, scope: Scope, intent: Plan | Invocation, restrictions: Restrictions) -> str:
        return self._outcome(scope, intent, restrictions)[1]


def _spelt(answer: QueryAnswer) -> list[object]:
    """The result as a person sees it, to whom 7 and "7" are the same."""
    return [
        answer.total_rows,
        *([cell if cell is None else str(cell) for cell in row] for row in answer.data.rows),
    ]


def _version(scope: Scope, source: str) -> str | None:
    try:
        scope.table(source)
        return scope.versions[source]
    except Decline:
        return None


def _sources(intent: Plan | Invocation) -> list[str]:
    return sorted({source for plan in plans_of(intent) for source in plan["reads"]})


def _preview(scope: Scope, request: QueryRequest) -> Trial[QueryPreview]:
    intent = intents.resolve(scope, request)
    restrictions = row_restrictions(scope, _sources(intent))
    for plan in plans_of(intent):
        Statement(plan, tables_of(scope, plan), restrictions)
    preview = QueryPreview(
        kind=intent["kind"],
        explanation=with_notes(scope, intent),
        columns=short_enough([c["name"] for c in intent["columns"]] if intent["kind"] == "query" else [])
        or [],
        plan=short_enough(intent),
        preview_hash=hashes.digest({"preview": intent}),
        contract_hash=contract_hash(),
    )
    # Nothing is run, so only the query itself can find that two readings differ.
    return Trial(scope, intent, preview, None)


def _has_null(value: Any) -> bool:
    items = value.values() if isinstance(value, dict) else value
    return any(map(_has_null, items)) if isinstance(value, dict | list) else value is None
