"""Towline's own records as sources. `records` reads their rows."""

from typing import NamedTuple

from towline.core.query.sources.model import FieldType


class BuiltIn(NamedTuple):
    description: str
    columns: dict[str, FieldType]


def _texts(*names: str) -> dict[str, FieldType]:
    return dict.fromkeys(names, "text")


_PARTY = _texts("agent", "identity", "owner", "project", "task")

BUILT_IN = {
    "spend": BuiltIn(
        "Each booking or correction of a model's response. Flat-rate dollars are notional. Sum responses to "
        "count responses.",
        {"at": "timestamp", "usd": "decimal", **_PARTY, "provider": "text", "model": "text"}
        | {
            "flat_rate": "boolean",
            "input_tokens": "integer",
            "output_tokens": "integer",
            "responses": "integer",
        },
    ),
    "promises": BuiltIn(
        "Each task's estimate, and how much of it is still waiting or held.",
        {
            **_PARTY,
            "state": "text",
            "estimate_usd": "decimal",
            "waiting_usd": "decimal",
            "held_usd": "decimal",
        },
    ),
    "labour": BuiltIn(
        "The units of work of each finished task.", {"at": "timestamp", "units": "decimal", **_PARTY}
    ),
    "tasks": BuiltIn(
        "Each task as it stands. The channel is empty for the team's.",
        {"task_id": "integer", "created_at": "timestamp", "ended_at": "timestamp", "estimate_usd": "decimal"}
        | _texts("title", "state", "project", "assignee", "taken_by", "creator")
        | {"channel": "text", "channel_name": "text"},
    ),
    "leases": BuiltIn(
        "Each lease in the event log, under its first resource. It is held, released, expired or broken.",
        {"lease_id": "integer", "at": "timestamp"}
        | _texts("resource", "holder", "agent", "mode", "state")
        | {"waited_seconds": "decimal", "held_seconds": "decimal"},
    ),
    "transitions": BuiltIn(
        "Each change of an agent's state in the event log, with how long the previous state lasted.",
        {"at": "timestamp"}
        | _texts("identity", "agent", "state", "previous", "reason")
        | {"previous_seconds": "decimal"},
    ),
}
