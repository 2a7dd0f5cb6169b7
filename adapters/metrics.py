"""`/metrics` for Prometheus. No label takes a value that an agent chose."""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate, permutations
from typing import Any

from aiohttp import web
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, CollectorRegistry, ProcessCollector, generate_latest
from prometheus_client.metrics_core import (
    CounterMetricFamily,
    GaugeMetricFamily,
    HistogramMetricFamily,
    Metric,
)
from prometheus_client.registry import Collector

from towline.adapters.http.responses import caller_of
from towline.core.base.clock import SECOND
from towline.core.base.errors import TowlineError
from towline.core.base.units import NANOS_PER_USD
from towline.core.conversation.outbox.connection import SlackConnection
from towline.core.dispatch.dispatcher import Dispatcher
from towline.core.identity.authenticate import confirm
from towline.core.ledger.throttle.balance import SEVERITY
from towline.core.ledger.throttle.fail_open import GateMonitor
from towline.core.overview.gauges import Gauges, read_gauges
from towline.core.overview.intervals import STATES
from towline.core.overview.measures import WAIT_BOUNDS_SECONDS
from towline.core.store.timekeeping import STEPS_BACK
from towline.core.store.transaction import DOUBTED, Tx

MAX_BUDGETS = 50
QUERY_BOUNDS_SECONDS = (0.005, 0.025, 0.1, 0.25, 1, 2.5, 10, 30)
LEASE_EVENTS = ("granted", "released", "queued", "abandoned", "expired", "broken")
TASK_EVENTS = ("created", "taken", "done", "failed", "cancelled", "returned")
GATE_DECISIONS = ("allowed", "bypassed", "refused", "paused", "degraded")


class Metrics:
    """A call costs one dictionary update here. All else is worked out when Prometheus asks."""

    def __init__(self, dispatcher: Dispatcher) -> None:
        self._dispatcher = dispatcher
        self._calls = defaultdict[tuple[str, str], int](int)
        self._query_buckets = Counter[int]()
        self._query_seconds = 0.0
        dispatcher.observers.append(self._observe)

    def _observe(self, operation: str, outcome: object, seconds: float) -> None:
        self._calls[operation, outcome.code if isinstance(outcome, TowlineError) else "ok"] += 1
        if operation == "query.run":
            self._query_buckets[bisect_left(QUERY_BOUNDS_SECONDS, seconds)] += 1
            self._query_seconds += seconds

    async def serve(self, request: web.Request) -> web.Response:
        def read(tx: Tx) -> Gauges:
            confirm(tx)
            return read_gauges(tx)

        caller = await caller_of(self._dispatcher, request)
        gauges = await self._dispatcher.store.read(read, caller, slow=True)
        registry = CollectorRegistry()
        registry.register(_Families([*_of_the_fleet(gauges), *_of_spend(gauges), *self._of_this_server()]))
        ProcessCollector(registry=registry)
        return web.Response(
            body=generate_latest(registry), headers={"Content-Type": CONTENT_TYPE_PLAIN_0_0_4}
        )

    def _of_this_server(self) -> Iterator[Metric]:
        store = self._dispatcher.store
        doubted, steps_back = (store.last_known(name) for name in (DOUBTED, STEPS_BACK))
        yield _gauge(
            "clock_seconds", "The server's time, to compare with time().", store.estimate_now() / SECOND
        )
        yield _gauge(
            "clock_unwitnessed_seconds", "Skipped time that retention does not count.", doubted / SECOND
        )
        yield _counter("clock_steps_back", "Times that the clock was set back.", {(): steps_back})
        yield _counter("calls", "Finished calls, by error code or ok.", self._calls, "operation", "outcome")
        yield _gauge("waiting_calls", "Calls that are waiting now.", self._dispatcher.traffic.waiters)
        decided = store.services[GateMonitor].decisions
        decisions = {decision: decided[decision] for decision in GATE_DECISIONS}
        yield _counter("gate_decisions", "Decisions on prompts, calls and tasks.", decisions, "decision")
        yield _histogram(
            "query_seconds",
            "How long queries took.",
            QUERY_BOUNDS_SECONDS,
            self._query_buckets,
            self._query_seconds,
        )
        if (connection := store.services[SlackConnection]).transport:
            yield _gauge("slack_connected", "1 while Slack answers.", connection.connected)


class _Families(Collector):
    def __init__(self, families: list[Metric]) -> None:
        self._families = families

    def collect(self) -> list[Metric]:
        return self._families


def _of_the_fleet(gauges: Gauges) -> Iterator[Metric]:
    def events(area: str, kinds: Sequence[str]) -> dict[str, int]:
        return {kind: total.times if (total := gauges.events.get(f"{area}.{kind}")) else 0 for kind in kinds}

    changes, seconds = dict.fromkeys(permutations(STATES, 2), 0), dict.fromkeys(STATES, 0.0)
    for previous, state in changes:
        if total := gauges.transitions.get(f"{previous}>{state}"):
            changes[previous, state] = total.times
            seconds[previous] += total.amount / 1000
    yield _gauge("agents", "Agents in each state.", dict(gauges.agents), "state")
    yield _counter("agent_transitions", "Changes of state.", changes, "from", "to")
    yield _counter("agent_state_seconds", "Time in each state, counted as a stay ends.", seconds, "state")
    yield _gauge("leases", "Leases in force.", gauges.leases)
    yield _gauge("lease_waiters", "Requests queued for a lease.", gauges.waiters)
    yield _gauge("lease_longest_wait_seconds", "The age of the oldest of them.", gauges.longest_wait_seconds)
    yield _counter("lease_events", "Lease churn.", events("lease", LEASE_EVENTS), "event")
    waits = gauges.wait_lengths.values()
    yield _histogram(
        "lease_wait_seconds",
        "Waits that ended, granted or given up.",
        WAIT_BOUNDS_SECONDS,
        {int(total.key): total.times for total in waits},
        sum(total.amount for total in waits) / 1000,
    )
    yield _gauge("tasks", "Open tasks in each state.", gauges.tasks, "state")
    yield _counter("task_events", "What has happened to tasks.", events("task", TASK_EVENTS), "event")
    yield _gauge("inbox_depth", "Unread items in all inboxes.", gauges.unread)
    yield _gauge("outbox_depth", "Posts that wait for Slack.", gauges.outbox.depth)
    yield _gauge("outbox_lag_seconds", "How long the oldest post has waited.", gauges.outbox.lag_seconds)


def _of_spend(gauges: Gauges) -> Iterator[Metric]:
    yield _gauge(
        "spend_usd", "All spend ever booked. A correction can lower it.", gauges.spend.amount / NANOS_PER_USD
    )
    # They are listed fullest first, and a scope's fullest budget stands for it.
    budgets = {each.scope: each for each in reversed(gauges.budgets.budgets[:MAX_BUDGETS])}.values()
    for field, meaning in (
        ("spent_usd", "Spend within a budget's window."),
        ("held_usd", "What running tasks are still expected to spend."),
        ("limit_usd", "A budget's limit."),
        ("burn_usd_per_hour", "What the last hour cost."),
    ):
        values = {budget.scope: value for budget in budgets if (value := getattr(budget, field)) is not None}
        yield _gauge(f"budget_{field}", meaning, values, "scope")
    states = {(budget.scope, state): budget.state == state for budget in budgets for state in SEVERITY}
    yield _gauge("budget_state", "1 for the state that a budget is in.", states, "scope", "state")
    in_state = {state: sum(budget.state == state for budget in gauges.budgets.budgets) for state in SEVERITY}
    yield _gauge("budgets", "Budgets in each state, however many there are.", in_state, "state")
    overrides = {
        kind: sum(each.kind == kind for each in gauges.budgets.overrides) for kind in ("pause", "bypass")
    }
    yield _gauge("overrides", "Pauses and bypasses in force.", overrides, "kind")


def _gauge(name: str, meaning: str, values: float | Mapping[Any, Any], *labels: str) -> Metric:
    return _filled(GaugeMetricFamily(f"towline_{name}", meaning, labels=labels), values)


def _counter(name: str, meaning: str, values: Mapping[Any, Any], *labels: str) -> Metric:
    return _filled(CounterMetricFamily(f"towline_{name}", meaning, labels=labels), values)


def _filled(family: GaugeMetricFamily | CounterMetricFamily, values: float | Mapping[Any, Any]) -> Metric:
    for key, value in values.items() if isinstance(values, Mapping) else [((), values)]:
        family.add_metric([key] if isinstance(key, str) else key, float(value))
    return family


def _histogram(
    name: str, meaning: str, bounds: Sequence[float], counts: Mapping[int, int], whole: float
) -> Metric:
    edges = [*(str(float(bound)) for bound in bounds), "+Inf"]
    running = accumulate(counts.get(index, 0) for index in range(len(edges)))
    buckets = list(zip(edges, running, strict=True))
    return HistogramMetricFamily(f"towline_{name}", meaning, buckets=buckets, sum_value=whole)
