"""The shapes of answers and nested inputs. Written by `make generate`: do not edit."""

from __future__ import annotations

from typing import Any, Literal, NotRequired, TypedDict


class AgentInfo(TypedDict):
    identity: str
    name: str
    state: Literal["working", "blocked", "idle"]
    reason: str | None
    since: str
    last_seen_at: str
    quiet: bool
    owner: str | None
    project: str | None


class Agents(TypedDict):
    agents: list[AgentInfo]
    total: int


class Broken(TypedDict):
    status: Literal["broken"]
    holder: str
    label: str
    resources: list[str]


class BudgetList(TypedDict):
    budgets: list[BudgetStatus]
    overrides: list[Override]


class BudgetRemoval(TypedDict):
    status: Literal["ok", "unchanged"]
    message: str


class BudgetStatus(TypedDict):
    scope: str
    state: Literal["none", "warn", "cap"]
    spent_usd: str
    held_usd: str
    limit_usd: str | None
    window_seconds: int
    resumes_at: str | None
    burn_usd_per_hour: str
    note: str | None


class Capabilities(TypedDict):
    status: Literal["ok"]
    sources: list[SourceListing]
    operations: dict[str, TypeOperations]
    modules: dict[str, int]
    functions: list[FunctionListing]
    next_offset: int | None
    contract_hash: str


class ComputationAnswer(TypedDict):
    status: Literal["ok"]
    truncated: bool
    explanation: str
    result_id: str
    data_hash: str
    replay_hash: str
    contract_hash: str
    kind: Literal["computation"]
    value: Any
    undefined: str | None
    invocation: dict[str, Any] | None
    invocation_hash: str
    computation_hash: str


class ComputationBinding(TypedDict):
    parameter: str
    source: NotRequired[str | None]
    field: str | list[str]
    filter: NotRequired[QueryFilter | None]
    order_by: NotRequired[list[QuerySort]]
    aggregation: NotRequired[
        Literal[
            "sum",
            "avg",
            "count",
            "min",
            "max",
            "count_distinct",
            "median",
            "percentile",
            "stddev",
            "stddev_pop",
        ]
        | None
    ]
    group_by: NotRequired[str | QueryGroup | list[str | QueryGroup] | None]


class ComputationSpec(TypedDict):
    module: str
    function: str
    args: NotRequired[list[Any]]
    kwargs: NotRequired[dict[str, Any]]
    bindings: NotRequired[list[ComputationBinding]]


class DashboardLink(TypedDict):
    path: str
    expires_at: str


class Event(TypedDict):
    id: int
    at: str
    kind: str
    actor: str
    subject: str
    data: dict[str, Any]


class Events(TypedDict):
    events: list[Event]
    cursor: int


class Failure(TypedDict):
    status: Literal["error"]
    code: str
    message: str
    retryable: bool


class FunctionListing(TypedDict):
    module: str
    function: str
    signature: str
    description: str


class GateAnswer(TypedDict):
    allowed: bool
    state: Literal["none", "warn", "cap"]
    degraded: bool
    reason: str | None
    resumes_at: str | None
    scope: str | None
    paused: bool
    bypassed: bool


class Granted(TypedDict):
    status: Literal["granted"]
    lease_id: int
    fencing_token: int
    expires_at: str
    ttl_seconds: float
    resources: list[str]
    renewed: bool


class LeaseHeld(TypedDict):
    status: Literal["held", "deadlock"]
    message: str
    holders: list[LeaseInfo]
    waiters: list[LeaseWaiter]
    cycle: list[str]


class LeaseInfo(TypedDict):
    lease_id: int
    resource: str
    holder: str
    label: str
    owner: str | None
    mode: Literal["exclusive", "shared"]
    reason: str | None
    automatic: bool
    since: str
    expires_at: str


class LeaseValidity(TypedDict):
    valid: bool


class LeaseWaiter(TypedDict):
    resource: str
    holder: str
    label: str
    owner: str | None
    mode: Literal["exclusive", "shared"]
    reason: str | None
    since: str


class Leases(TypedDict):
    leases: list[LeaseInfo]
    total: int
    waiters: list[LeaseWaiter]
    total_waiters: int


class MessagePosted(TypedDict):
    status: Literal["ok"]
    message_id: int
    thread: int
    recipients: list[str]
    muted: bool


class NeedsClarification(TypedDict):
    status: Literal["needs_clarification"]
    question: str
    candidates: list[str]
    explanation: str
    about: Literal["source", "field", "aggregation", "time_column", "function"]
    unclear: str | None


class NewToken(TypedDict):
    token_id: int
    name: str
    token: str


class NotHeld(TypedDict):
    status: Literal["not_held"]
    message: str


class Ok(TypedDict):
    status: Literal["ok"]


class Override(TypedDict):
    kind: Literal["pause", "bypass"]
    target: str
    reason: str | None
    operator: str
    since: str
    until: str | None


class OverrideChange(TypedDict):
    status: Literal["ok", "unchanged"]
    message: str
    until: str | None


class Priorities(TypedDict):
    priorities: dict[str, int]


class QueryAnswer(TypedDict):
    status: Literal["ok"]
    truncated: bool
    explanation: str
    result_id: str
    data_hash: str
    replay_hash: str
    contract_hash: str
    kind: Literal["query"]
    data: QueryTable
    types: list[str]
    total_rows: int
    returned_rows: int
    plan: dict[str, Any] | None
    plan_hash: str
    result_hash: str


class QueryCondition(TypedDict):
    column: str
    op: Literal[
        "eq", "ne", "in", "not_in", "gt", "gte", "lt", "lte", "between", "contains", "is_null", "is_not_null"
    ]
    value: NotRequired[bool | int | float | str | list[bool | int | float | str] | None]


class QueryConditionGroup(TypedDict):
    logic: NotRequired[Literal["and", "or"]]
    conditions: list[QueryCondition]


class QueryError(TypedDict):
    status: Literal["error"]
    code: str
    message: str
    retryable: bool
    nearest_matches: list[str]


class QueryFilter(TypedDict):
    conditions: NotRequired[list[QueryCondition | QueryConditionGroup]]
    logic: NotRequired[Literal["and", "or"]]
    time_filter: NotRequired[str | None]
    time_column: NotRequired[str | None]


class QueryGroup(TypedDict):
    column: NotRequired[str | None]
    grain: NotRequired[Literal["hour", "day", "week", "month", "quarter", "year"] | None]


class QueryMeasure(TypedDict):
    metric: NotRequired[str | None]
    aggregation: NotRequired[
        Literal[
            "sum",
            "avg",
            "count",
            "min",
            "max",
            "count_distinct",
            "median",
            "percentile",
            "stddev",
            "stddev_pop",
        ]
        | None
    ]
    percentile: NotRequired[float | None]
    filter: NotRequired[QueryFilter | None]


class QueryMetric(TypedDict):
    metric: NotRequired[str | None]
    aggregation: NotRequired[
        Literal[
            "sum",
            "avg",
            "count",
            "min",
            "max",
            "count_distinct",
            "median",
            "percentile",
            "stddev",
            "stddev_pop",
        ]
        | None
    ]
    percentile: NotRequired[float | None]
    filter: NotRequired[QueryFilter | None]
    name: NotRequired[str | None]
    divide_by: NotRequired[QueryMeasure | None]
    transform: NotRequired[
        Literal["share", "running_total", "moving_average", "previous", "change", "percent_change"] | None
    ]
    periods: NotRequired[int | None]


class QueryPreview(TypedDict):
    status: Literal["ok"]
    kind: Literal["query", "computation"]
    executed: Literal[False]
    explanation: str
    columns: list[str]
    plan: dict[str, Any] | None
    preview_hash: str
    contract_hash: str


class QueryRejected(TypedDict):
    status: Literal["rejected"]
    rejection_reason: str
    candidates: list[str]
    explanation: str


class QuerySort(TypedDict):
    column: str
    order: NotRequired[Literal["asc", "desc"]]


class QuerySpec(TypedDict):
    source: NotRequired[str | None]
    metric: NotRequired[str | None]
    aggregation: NotRequired[
        Literal[
            "sum",
            "avg",
            "count",
            "min",
            "max",
            "count_distinct",
            "median",
            "percentile",
            "stddev",
            "stddev_pop",
        ]
        | None
    ]
    percentile: NotRequired[float | None]
    metrics: NotRequired[list[str | QueryMetric]]
    select: NotRequired[list[str]]
    group_by: NotRequired[str | QueryGroup | list[str | QueryGroup] | None]
    filter: NotRequired[QueryFilter | None]
    having: NotRequired[QueryFilter | None]
    order: NotRequired[Literal["asc", "desc"] | None]
    order_by: NotRequired[list[QuerySort]]
    limit: NotRequired[int | None]
    time_zone: NotRequired[str | None]


class QueryTable(TypedDict):
    columns: list[str]
    rows: list[list[Any]]


class RefusedRecord(TypedDict):
    index: int
    id: str
    message: str


class Registered(TypedDict):
    identity: str


class Released(TypedDict):
    status: Literal["released"]
    resources: list[str]


class ReplayVerdict(TypedDict):
    status: Literal["ok"]
    replay: Literal["match", "data_changed", "mismatch"]
    replay_hash: str
    explanation: str


class SlackStatus(TypedDict):
    configured: bool
    transport: Literal["socket", "http"] | None
    connected: bool
    workspace: str | None
    team_channel: str | None
    team_channel_id: str | None
    in_team_channel: bool
    missing_scopes: list[str]
    outbox_depth: int
    outbox_lag_seconds: float
    last_error: str | None
    last_error_at: str | None


class SourceField(TypedDict):
    name: str
    type: str
    synonyms: list[str]


class SourceListing(TypedDict):
    name: str
    description: str
    fields: list[SourceField]
    more_fields: int
    metrics: list[SourceMetric]
    joins: dict[str, str]
    error: str | None


class SourceMetric(TypedDict):
    name: str
    description: str


class SpendBatchRecorded(TypedDict):
    booked: int
    topped_up: int
    duplicates: int
    added_usd: str
    added_tokens: int
    estimated_models: list[str]
    refused: list[RefusedRecord]


class SpendRecord(TypedDict):
    id: str
    provider: NotRequired[str | None]
    model: NotRequired[str | None]
    usage: NotRequired[dict[str, Any] | None]
    usd: NotRequired[float | str | None]
    aliases: NotRequired[list[str]]
    task_id: NotRequired[int | None]
    at: NotRequired[str | None]
    service_tier: NotRequired[str | None]


class SpendRecorded(TypedDict):
    status: Literal["booked", "topped_up", "duplicate"]
    usd: str
    added_usd: str
    estimated: bool
    task_id: int | None


class ThreadContext(TypedDict):
    prompt: str
    messages: list[ThreadMessage]
    omitted: int
    thread: int | None
    complete: bool


class ThreadMessage(TypedDict):
    text: str
    speaker: str
    kind: Literal["person", "agent", "guest", "unverified", "towline"]
    at: str
    message_id: int
    thread: int
    ts: str | None
    may_instruct: bool
    truncated: bool


class TokenInfo(TypedDict):
    token_id: int
    name: str
    role: Literal["agent", "operator"]
    owner: str | None
    channels: list[str]
    flat_rate: bool
    created_at: str


class Tokens(TypedDict):
    tokens: list[TokenInfo]


class TypeOperations(TypedDict):
    aggregations: list[str]
    filters: list[str]
    grains: list[str]


class UnseenMessages(TypedDict):
    prompt: str
    messages: list[ThreadMessage]
    omitted: int
    status: Literal["unseen_messages"]
    thread: int
