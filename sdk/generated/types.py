"""The shapes of answers and nested inputs. Written by `make generate`: do not edit."""

from __future__ import annotations

from typing import Any, Literal, NotRequired, TypedDict


class AccountBalance(TypedDict):
    book: Literal["money", "promises", "labour"]
    account: str
    balance: str


class Acknowledged(TypedDict):
    status: Literal["ok"]
    acknowledged: int


class AgentCounts(TypedDict):
    blocked: int
    working: int
    idle: int
    quiet: int


class AgentInfo(TypedDict):
    identity: str
    name: str
    state: Literal["working", "blocked", "idle"]
    status: Literal["working", "blocked", "idle", "quiet", "revoked"]
    reason: str | None
    since: str
    last_seen_at: str
    quiet: bool
    owner: str | None
    project: str | None
    branch: str | None
    task_id: int | None
    step: str | None
    step_at: str | None
    steps: int
    turn_usd: str | None
    stop: Literal["stopping", "stopped"] | None


class AgentTimeline(TypedDict):
    identity: str
    state: Literal["working", "blocked", "idle"]
    status: Literal["working", "blocked", "idle", "quiet", "revoked"]
    quiet: bool
    spans: list[StateSpan]
    seconds: dict[str, float]


class Agents(TypedDict):
    agents: list[AgentInfo]
    total: int


class Approval(TypedDict):
    approval_id: int
    identity: str
    kind: Literal["permission", "question"]
    tool: str | None
    text: str
    options: list[str]
    whole: bool
    task_id: int | None
    asked_at: str


class Approvals(TypedDict):
    approvals: list[Approval]
    total: int


class AttachedFile(TypedDict):
    file: str
    name: str
    media_type: str
    size: int


class AuditPage(TypedDict):
    events: list[Event]
    older: int | None
    kinds: list[str]
    names: dict[str, str]


class BookRow(TypedDict):
    key: str | None
    name: str | None
    amount: str
    tasks: int


class BookTotals(TypedDict):
    book: Literal["promises", "labour"]
    by: str
    total: str
    rows: list[BookRow]
    truncated: bool


class BranchConflict(TypedDict):
    project: str
    path: str
    cause: Literal["same_lines", "deleted", "renamed", "both_added", "whole_file", "behind"]
    sides: list[Side]
    summary: str
    since: str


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
    owner_name: str | None
    state: Literal["none", "warn", "cap"]
    spent_usd: str
    held_usd: str
    limit_usd: str | None
    window_seconds: int
    period: Literal["day", "week", "month"] | None
    resumes_at: str | None
    work_resumes_at: str | None
    burn_usd_per_hour: str
    overridden_by: Literal["pause", "bypass"] | None
    note: str | None


class Capabilities(TypedDict):
    status: Literal["ok"]
    sources: list[SourceListing]
    operations: dict[str, TypeOperations]
    modules: dict[str, int]
    functions: list[FunctionListing]
    next_offset: int | None
    contract_hash: str


class ChannelProject(TypedDict):
    channel: str
    project: str | None


class ChargedUnit(TypedDict):
    unit: str
    count: int
    rate_usd: str
    per: int
    usd: str


class Chart(TypedDict):
    key: Literal["spend", "spenders", "states", "transitions", "churn", "bottlenecks"]
    title: str
    finding: str
    kind: Literal["line", "bar"]
    over_time: bool
    stacked: bool
    unit: str
    categories: list[str]
    full_categories: list[str]
    series: list[ChartSeries]


class ChartSeries(TypedDict):
    name: str
    values: list[float]


class ClockStatus(TypedDict):
    now: str
    unwitnessed_seconds: float
    went_back_seconds: float
    steps_back: int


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
    parameter: str | int
    source: NotRequired[str | QuerySpec | None]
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


class Concern(TypedDict):
    kind: Literal["approvals", "budgets", "agents", "leases", "conflicts", "tasks"]
    text: str


class Conflicts(TypedDict):
    conflicts: list[BranchConflict]
    total: int
    shared: list[SharedFile]
    total_shared: int


class Contention(TypedDict):
    resource: str
    holders: list[LeaseInfo]
    total_holders: int
    waiters: list[LeaseWaiter]
    total_waiters: int


class Corrected(TypedDict):
    responses: int
    change_usd: str
    message: str


class DashboardLink(TypedDict):
    path: str
    expires_at: str


class Decision(TypedDict):
    decision_id: int
    state: Literal["proposed", "made"]
    text: str
    project: str | None
    channel: str | None
    thread: int | None
    made_by: str | None
    proposed_by: str | None
    at: str


class Decisions(TypedDict):
    decisions: list[Decision]
    total: int


class EntryExplanation(TypedDict):
    lines: list[ChargedUnit]
    response_usd: str
    adjustment_usd: str
    amount_usd: str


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


class FileChange(TypedDict):
    path: str
    kind: NotRequired[Literal["edited", "added", "deleted", "renamed"]]
    renamed_to: NotRequired[str | None]
    hunks: NotRequired[list[Hunk]]
    version: NotRequired[str | None]
    base_version: NotRequired[str | None]
    on_branch: NotRequired[list[Step]]
    before_base: NotRequired[list[Step]]
    in_trunk: NotRequired[TrunkChange | None]


class FileContent(TypedDict):
    name: str
    media_type: str
    size: int
    text: str | None
    next_offset: int | None
    content_base64: str | None


class Found(TypedDict):
    text: str
    truncated: bool
    speaker: str
    kind: Literal["person", "agent", "guest", "unverified", "towline"]
    may_instruct: bool
    at: str
    message_id: int | None
    task_id: int | None
    decision_id: int | None
    project: str | None
    channel: str | None
    thread: int | None
    ts: str | None
    thread_ts: str | None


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


class HookAnswer(TypedDict):
    identity: str
    decision: Literal["proceed", "block", "wake", "wait"]
    stopped: bool
    near_cap: bool
    recorded: bool
    context: str
    cursor: str | None
    commands: dict[str, str]
    warnings: list[str]


class Hunk(TypedDict):
    line: int
    removed: NotRequired[int]
    added: NotRequired[int]


class ImportMark(TypedDict):
    mark: int
    continues: bool


class InboxItem(TypedDict):
    text: str
    speaker: str
    kind: Literal["person", "agent", "guest", "unverified", "towline"]
    at: str
    mention: str | None
    files: list[AttachedFile]
    id: int
    thread: int | None
    message_id: int | None


class InboxItems(TypedDict):
    items: list[InboxItem]
    prompt: str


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


class LedgerCheck(TypedDict):
    status: Literal["ok", "broken"]
    entries: int
    accounts: list[AccountBalance]
    problems: list[str]


class LedgerEntries(TypedDict):
    entries: list[LedgerEntry]
    cursor: str | None


class LedgerEntry(TypedDict):
    entry_id: int
    at: str
    book: Literal["money", "promises", "labour"]
    kind: str
    debit: str
    credit: str
    amount: str
    agent: str | None
    identity: str | None
    owner: str | None
    project: str | None
    task_id: int | None
    provider: str | None
    model: str | None
    notional: bool
    estimated: bool
    response: str | None
    corrects: int | None
    input_tokens: int | None
    output_tokens: int | None
    usage: dict[str, int] | None
    rates: dict[str, str] | None


class MessagePosted(TypedDict):
    status: Literal["ok"]
    message_id: int
    thread: int
    recipients: list[str]
    muted: bool
    undelivered: list[str]


class NeedsClarification(TypedDict):
    status: Literal["needs_clarification"]
    question: str
    candidates: list[str]
    explanation: str
    about: Literal["source", "field", "aggregation", "time_column", "function", "meaning", "reading"]
    labels: list[str]
    unclear: str | None


class NewToken(TypedDict):
    token_id: int
    name: str
    token: str


class NoTask(TypedDict):
    status: Literal["none"]
    message: str


class NotHeld(TypedDict):
    status: Literal["not_held"]
    message: str


class Ok(TypedDict):
    status: Literal["ok"]


class Outcome(TypedDict):
    approval_id: int
    state: Literal["open", "allowed", "denied", "answered", "at_keyboard", "withdrawn", "lapsed"]
    answer: str | None
    answered_by: str | None


class Override(TypedDict):
    kind: Literal["pause", "bypass"]
    target: str
    reason: str | None
    operator: str
    since: str
    until: str | None
    owner: str | None


class OverrideChange(TypedDict):
    status: Literal["ok", "unchanged"]
    message: str
    until: str | None
    override: Override | None


class Overview(TypedDict):
    at: str
    headline: str
    needs_attention: bool
    concerns: list[Concern]
    is_empty: bool
    approvals: list[Approval]
    total_approvals: int
    budget: BudgetStatus
    other_budgets: list[BudgetStatus]
    total_other_budgets: int
    overrides: list[Override]
    total_overrides: int
    agent_counts: AgentCounts
    blocked: list[OverviewAgent]
    contended: list[Contention]
    total_contended: int
    tasks: list[TaskSummary]
    task_counts: dict[str, int]
    others: list[OverviewAgent]
    total_leases: int


class OverviewAgent(TypedDict):
    identity: str
    name: str
    state: Literal["working", "blocked", "idle"]
    status: Literal["working", "blocked", "idle", "quiet", "revoked"]
    reason: str | None
    since: str
    last_seen_at: str
    quiet: bool
    owner: str | None
    project: str | None
    branch: str | None
    task_id: int | None
    step: str | None
    step_at: str | None
    steps: int
    turn_usd: str | None
    stop: Literal["stopping", "stopped"] | None
    spent_usd: str
    paused: bool


class Parked(TypedDict):
    parked: bool


class PlanUse(TypedDict):
    windows: list[UsedWindow]


class PlanWindow(TypedDict):
    window_seconds: int
    used_percent: float
    resets_at: NotRequired[str | None]


class PriceListStatus(TypedDict):
    fetched: bool
    as_of: str
    age_days: int
    models: int
    refresh_hours: int | None
    message: str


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


class QueryChoice(TypedDict):
    about: str
    unclear: NotRequired[str | None]
    candidate: str


class QueryCondition(TypedDict):
    column: str
    op: Literal[
        "eq", "ne", "in", "not_in", "gt", "gte", "lt", "lte", "between", "contains", "is_null", "is_not_null"
    ]
    value: NotRequired[bool | int | float | str | list[bool | int | float | str] | None]
    values: NotRequired[list[bool | int | float | str] | None]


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


class QueryMatch(TypedDict):
    source: str | QuerySpec
    on: dict[str, str]
    filter: NotRequired[QueryFilter | None]
    absent: NotRequired[bool]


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
    percentile: NotRequired[float | str | None]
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
    percentile: NotRequired[float | str | None]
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


class QuerySchedule(TypedDict):
    status: Literal["ok"]
    schedule_id: int
    kind: Literal["query", "task"]
    question: str
    every: str
    day_of_month: int | None
    at: str
    time_zone: str
    channel: str | None
    creator: str
    next_at: str


class QuerySchedules(TypedDict):
    schedules: list[QuerySchedule]


class QuerySort(TypedDict):
    column: str
    order: NotRequired[Literal["asc", "desc"]]


class QuerySpec(TypedDict):
    source: NotRequired[str | QuerySpec | None]
    question: NotRequired[str | None]
    choices: NotRequired[list[QueryChoice]]
    fields: NotRequired[dict[str, str]]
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
    percentile: NotRequired[float | str | None]
    metrics: NotRequired[list[str | QueryMetric]]
    select: NotRequired[list[str]]
    group_by: NotRequired[str | QueryGroup | list[str | QueryGroup] | None]
    filter: NotRequired[QueryFilter | None]
    matches: NotRequired[list[QueryMatch]]
    having: NotRequired[QueryFilter | None]
    order: NotRequired[Literal["asc", "desc"] | None]
    order_by: NotRequired[list[QuerySort]]
    top: NotRequired[QueryTop | None]
    limit: NotRequired[int | None]
    offset: NotRequired[int | None]
    time_zone: NotRequired[str | None]


class QueryTable(TypedDict):
    columns: list[str]
    rows: list[list[Any]]


class QueryTop(TypedDict):
    rows: int
    per: NotRequired[list[str]]
    ties: NotRequired[bool]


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
    replay: Literal["match", "data_changed", "reading_changed", "mismatch"]
    replay_hash: str
    explanation: str


class ReportedChanges(TypedDict):
    conflicts: int


class ReportedWrites(TypedDict):
    holders: list[str]


class SearchResults(TypedDict):
    messages: list[Found]
    total: int
    more: bool
    complete: bool


class SharedFile(TypedDict):
    project: str
    path: str
    branches: list[str]


class Side(TypedDict):
    identity: str | None
    branch: str
    task_id: int | None
    kind: Literal["edited", "added", "deleted", "renamed"]
    lines: str
    does: str


class SimilarTask(TypedDict):
    task_id: int
    title: str
    state: Literal[
        "waiting", "ready", "taken", "needs_input", "halted", "stopped", "done", "failed", "cancelled"
    ]


class SlackFinding(TypedDict):
    check: str
    status: Literal["ok", "note", "fault"]
    message: str


class SlackFindings(TypedDict):
    findings: list[SlackFinding]


class SlackStatus(TypedDict):
    configured: bool
    transport: Literal["socket", "http"] | None
    connected: bool
    workspace: str | None
    team_channel: str | None
    team_channel_id: str | None
    in_team_channel: bool
    team_channel_shared: bool
    other_connections: int
    missing_scopes: list[str]
    outbox_depth: int
    outbox_lag_seconds: float
    last_error: str | None
    last_error_at: str | None


class SourceField(TypedDict):
    name: str
    type: str
    synonyms: list[str]
    range: list[str] | None
    values: list[str] | None
    distinct: int | None


class SourceListing(TypedDict):
    name: str
    description: str
    rows: int | None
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


class SpendPoint(TypedDict):
    at: str
    usd: str
    window_usd: str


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
    plan_windows: NotRequired[list[PlanWindow]]


class SpendRecorded(TypedDict):
    status: Literal["booked", "topped_up", "duplicate"]
    usd: str
    added_usd: str
    estimated: bool
    task_id: int | None


class SpendReport(TypedDict):
    by: str
    since: str
    until: str
    total_usd: str
    notional_usd: str
    input_tokens: int
    output_tokens: int
    responses: int
    rows: list[SpendRow]
    other_usd: str
    truncated: bool


class SpendRow(TypedDict):
    key: str
    name: str
    usd: str
    notional_usd: str
    input_tokens: int
    output_tokens: int
    responses: int


class SpendSeries(TypedDict):
    scope: str
    limit_usd: str | None
    window_seconds: int
    period: Literal["day", "week", "month"] | None
    points: list[SpendPoint]


class StateSpan(TypedDict):
    state: Literal["working", "blocked", "idle"]
    since: str
    until: str


class Stats(TypedDict):
    since: str
    until: str
    charts: list[Chart]


class Step(TypedDict):
    version: str
    hunks: list[Hunk]


class StopAnswer(TypedDict):
    stop: bool
    reason: str | None


class StopVerdict(TypedDict):
    items: list[InboxItem]
    prompt: str
    allow: bool


class Stopping(TypedDict):
    stopping: list[str]
    tasks: list[int]


class Task(TypedDict):
    task_id: int
    title: str
    state: Literal[
        "waiting", "ready", "taken", "needs_input", "halted", "stopped", "done", "failed", "cancelled"
    ]
    why: str | None
    waits_for: Literal["task", "agent", "budget", "pause", "person"] | None
    needs_person: bool
    resumes_at: str | None
    assignee: str | None
    taken_by: str | None
    taken_by_label: str | None
    claim_expires_at: str | None
    estimate_usd: str
    cost_usd: str
    max_usd: str | None
    priority: int
    project: str | None
    thread: int | None
    follows: int | None
    after: list[int]
    after_idle: str | None
    creator: str
    creator_label: str
    created_at: str
    changed_at: str
    details: str | None
    result: str | None


class TaskAnswer(TypedDict):
    approval_id: int
    state: Literal["allowed", "denied", "answered"]
    text: str | None
    answered_by: str


class TaskChanged(TypedDict):
    status: Literal["ok"]
    task: Task


class TaskCreated(TypedDict):
    status: Literal["created", "exists"]
    task_id: int
    message: str
    task: Task
    held: str | None
    similar: list[SimilarTask]


class TaskDone(TypedDict):
    status: Literal["done"]
    task_id: int


class TaskSummary(TypedDict):
    task_id: int
    title: str
    state: Literal[
        "waiting", "ready", "taken", "needs_input", "halted", "stopped", "done", "failed", "cancelled"
    ]
    why: str | None
    waits_for: Literal["task", "agent", "budget", "pause", "person"] | None
    needs_person: bool
    resumes_at: str | None
    assignee: str | None
    taken_by: str | None
    taken_by_label: str | None
    claim_expires_at: str | None
    estimate_usd: str
    cost_usd: str
    max_usd: str | None
    priority: int
    project: str | None
    thread: int | None
    follows: int | None
    after: list[int]
    after_idle: str | None
    creator: str
    creator_label: str
    created_at: str
    changed_at: str


class TaskTaken(TypedDict):
    status: Literal["taken"]
    task: Task
    ttl_seconds: float
    resumed: bool
    taken_over: bool
    answer: TaskAnswer | None


class TaskThrottled(TypedDict):
    status: Literal["throttled"]
    message: str
    task_id: int
    too_large: bool
    resumes_at: str | None


class Tasks(TypedDict):
    tasks: list[TaskSummary]
    total: int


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
    mention: str | None
    files: list[AttachedFile]
    message_id: int
    thread: int
    ts: str | None
    may_instruct: bool
    truncated: bool


class Timeline(TypedDict):
    since: str
    until: str
    cell_seconds: float
    agents: list[AgentTimeline]
    total: int


class TokenInfo(TypedDict):
    token_id: int
    name: str
    role: Literal["agent", "operator"]
    owner: str | None
    owner_name: str | None
    channels: list[str]
    flat_rate: bool
    created_at: str


class Tokens(TypedDict):
    tokens: list[TokenInfo]


class TrunkChange(TypedDict):
    branch: str
    kind: NotRequired[Literal["edited", "added", "deleted", "renamed"]]
    hunks: NotRequired[list[Hunk]]


class TypeOperations(TypedDict):
    aggregations: list[str]
    filters: list[str]
    grains: list[str]


class UnreadInbox(TypedDict):
    status: Literal["unread_inbox"]
    message: str
    items: list[InboxItem]


class UnseenMessages(TypedDict):
    prompt: str
    messages: list[ThreadMessage]
    omitted: int
    status: Literal["unseen_messages"]
    thread: int


class UsageSeries(TypedDict):
    provider: str
    model: str
    ids: list[str]
    aliases: NotRequired[list[list[str]]]
    at_micros: list[int]
    usage: dict[str, list[Any]]


class UsedWindow(TypedDict):
    agent: str | None
    owner: str | None
    window_seconds: int
    used_percent: float
    resets_at: str | None
    seen_at: str
