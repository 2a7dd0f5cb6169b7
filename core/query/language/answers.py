"""What the tools answer. Every outcome is one of these; none is raised to a caller."""

from typing import Any, Literal

from pydantic import Field

from towline.core.base.models import Output, Refusal

RETRYABLE_CODES = frozenset(
    {"network_error", "source_changing", "timeout", "rate_limited", "service_unavailable"}
)


class QueryTable(Output):
    columns: list[str]
    rows: list[list[Any]]
    """Exact decimals, and integers from 2^53, are strings."""


class _Executed(Output):
    status: Literal["ok"] = "ok"
    truncated: bool
    """Whether there is more than is shown here."""
    explanation: str
    """The plan in plain words."""
    result_id: str
    """Gives the full result through query.result, to the caller who asked."""
    data_hash: str
    replay_hash: str
    contract_hash: str


class QueryAnswer(_Executed):
    kind: Literal["query"] = "query"
    data: QueryTable
    types: list[str]
    """Each column's type."""
    total_rows: int
    """How many rows there are before any limit."""
    returned_rows: int
    plan: dict[str, Any] | None
    """What `plan_hash` covers. A very long one is given only by query.result."""
    plan_hash: str
    result_hash: str


class ComputationAnswer(_Executed):
    kind: Literal["computation"] = "computation"
    value: Any
    undefined: str | None = None
    """Set if a part of the value is undefined, and therefore null."""
    invocation: dict[str, Any] | None
    """What `invocation_hash` covers. A very long one is given only by query.result."""
    invocation_hash: str
    computation_hash: str


class QueryPreview(Output):
    status: Literal["ok"] = "ok"
    kind: Literal["query", "computation"]
    executed: Literal[False] = False
    explanation: str
    """The plan in plain words."""
    columns: list[str]
    plan: dict[str, Any] | None
    preview_hash: str
    """Never equal to a hash of an executed answer."""
    contract_hash: str


class NeedsClarification(Refusal):
    status: Literal["needs_clarification"] = "needs_clarification"
    question: str
    candidates: list[str]
    explanation: str
    about: Literal["source", "field", "aggregation", "time_column", "function", "meaning", "reading"]
    """What a candidate would settle. Add a `reading` to the request's `readings`."""
    labels: list[str] = Field(default=[])
    """Each candidate in words, where it is not a name."""
    unclear: str | None = None
    """The name in the spec that the question is about."""


class QueryRejected(Refusal):
    status: Literal["rejected"] = "rejected"
    rejection_reason: str
    candidates: list[str] = Field(default=[])
    explanation: str


class QueryError(Refusal):
    status: Literal["error"] = "error"
    code: str
    message: str
    retryable: bool
    nearest_matches: list[str] = Field(default=[])


class ReplayVerdict(Output):
    status: Literal["ok"] = "ok"
    replay: Literal["match", "data_changed", "reading_changed", "mismatch"]
    replay_hash: str
    explanation: str
    """The plan that was replayed, in plain words."""


class SourceField(Output):
    name: str
    type: str
    synonyms: list[str]
    range: list[str] | None = None
    """The first and the last day of a field of dates."""
    values: list[str] | None = None
    """The most common values of a text field."""
    distinct: int | None = None
    """How many different values a text field has."""


class SourceMetric(Output):
    name: str
    description: str


class SourceListing(Output):
    name: str
    description: str
    rows: int | None = None
    """How many the caller may see. A built-in source has this, ranges and values if asked for alone."""
    fields: list[SourceField]
    more_fields: int = 0
    """How many did not fit. Ask for this source alone to see them."""
    metrics: list[SourceMetric]
    joins: dict[str, str]
    """The source that each join leads to. Its fields are written `join.field`."""
    error: str | None = None
    """Why the source cannot be read just now."""


class TypeOperations(Output):
    aggregations: list[str]
    filters: list[str]
    grains: list[str]


class FunctionListing(Output):
    module: str
    function: str
    signature: str
    description: str


class Capabilities(Output):
    status: Literal["ok"] = "ok"
    sources: list[SourceListing] = Field(default=[])
    operations: dict[str, TypeOperations] = Field(default={})
    """What each type of field allows."""
    modules: dict[str, int] = Field(default={})
    """How many functions each module has."""
    functions: list[FunctionListing] = Field(default=[])
    next_offset: int | None = None
    """Pass it as `offset` for more."""
    contract_hash: str


Declined = NeedsClarification | QueryRejected | QueryError
Executed = QueryAnswer | ComputationAnswer
RunOutcome = Executed | Declined
ExplainOutcome = QueryPreview | Declined
ListOutcome = Capabilities | Declined
ReplayOutcome = ReplayVerdict | Declined


class Decline(Exception):
    """Carries an outcome other than `ok` up to the tool that returns it."""

    def __init__(self, outcome: Declined) -> None:
        super().__init__(outcome)
        self.outcome = outcome


def reject(reason: str, explanation: str, candidates: list[str] | None = None) -> Decline:
    return Decline(
        QueryRejected(rejection_reason=reason, explanation=explanation, candidates=candidates or [])
    )


def error(code: str, message: str, nearest: list[str] | None = None) -> QueryError:
    return QueryError(
        code=code, message=message, retryable=code in RETRYABLE_CODES, nearest_matches=nearest or []
    )


def fail(code: str, message: str, nearest: list[str] | None = None) -> Decline:
    return Decline(error(code, message, nearest))


def in_words(outcome: Declined) -> str:
    """Why there is no answer, for a person."""
    if isinstance(outcome, QueryError):
        return outcome.message
    words = outcome.explanation
    if isinstance(outcome, NeedsClarification):
        words = f"{words} {outcome.question}"
    return f"{words} Candidates: {', '.join(outcome.candidates)}." if outcome.candidates else words
