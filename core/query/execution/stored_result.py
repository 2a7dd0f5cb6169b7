"""What is kept of an executed answer, so that it can be fetched in full and replayed."""

import json
from collections.abc import Sequence
from typing import Any, NamedTuple

from towline.core.query.language.answers import ComputationAnswer, Executed, QueryAnswer, QueryError, error
from towline.core.query.planning.plan import Condition, Invocation, Plan
from towline.core.query.planning.policy import Grant


class InPlace(NamedTuple):
    """What a replay must know of an answer that databases worked on, before it can run the plan again."""

    sources: list[str]
    types_hash: str
    """Of the fields that the plan reads, in all of its sources."""


class StoredResult(NamedTuple):
    answer: str
    """The full answer, as JSON."""
    rows_seen: str
    """The row filters and readings that it was computed under, as JSON. No caller is shown these."""
    asked_at: int = 0
    """When it was last given, if a server kept it."""

    @classmethod
    def of(
        cls,
        full: Executed,
        rules: list[str],
        channels: Sequence[str] | None,
        restrictions: dict[str, Condition],
        readings: Sequence[str],
        in_place: InPlace | None,
    ) -> "StoredResult":
        return cls(full.model_dump_json(), json.dumps([rules, channels, restrictions, readings, in_place]))

    @property
    def in_place(self) -> InPlace | None:
        """None if every source was read whole."""
        _, _, _, *rest = json.loads(self.rows_seen)
        return InPlace(*rest[1]) if rest[1:] and rest[1] else None

    @property
    def readings(self) -> list[str] | None:
        """None for an answer of 0.1.0, which guessed where there are now doubts."""
        _, _, _, *rest = json.loads(self.rows_seen)
        return rest[0] if rest else None

    def open(self, grant: Grant) -> tuple[Executed, Plan | Invocation, dict[str, Condition]]:
        """Declines if anything that it rests on is hidden under `grant`."""
        document: dict[str, Any] = json.loads(self.answer)
        rules, channels, restrictions, *_ = json.loads(self.rows_seen)
        is_query = document["kind"] == "query"
        intent = document["plan" if is_query else "invocation"]
        grant.check(intent, rules, channels)
        return (QueryAnswer if is_query else ComputationAnswer)(**document), intent, restrictions


class Ran(NamedTuple):
    shown: Executed
    stored: StoredResult


def not_stored(what: str) -> QueryError:
    return error("not_found", f"There is no {what}, or it is no longer kept. Run the query again.")
