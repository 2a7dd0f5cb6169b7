"""Towline's own records as sources. `records` reads their rows."""

from typing import NamedTuple

from towline.core.query.sources.model import FieldType


class BuiltIn(NamedTuple):
    description: str
    columns: dict[str, FieldType]
    only_grows: bool = False


def _texts(*names: str) -> dict[str, FieldType]:
    return dict.fromkeys(names, "text")


_WHOSE: dict[str, FieldType] = {**_texts("agent", "identity", "owner", "project"), "task_id": "integer"}

BUILT_IN = {
    "spend": BuiltIn(
        "Each booking or correction of a model's response. Notional dollars are covered by a flat-rate plan.",
        {"at": "timestamp", "usd": "decimal", **_WHOSE, **_texts("kind", "provider", "model")}
        | {
            "input_tokens": "integer",
            "output_tokens": "integer",
            "notional": "boolean",
            "estimated": "boolean",
        },
        only_grows=True,
    ),
    "promises": BuiltIn(
        "Each open task, at what it is still expected to cost. Its agent is its taker or assignee.",
        {"usd": "decimal", "held_usd": "decimal", "estimate_usd": "decimal", **_WHOSE, "state": "text"},
    ),
    "labour": BuiltIn(
        "The units of work of each finished task.",
        {"at": "timestamp", "units": "decimal", **_WHOSE},
        only_grows=True,
    ),
    "tasks": BuiltIn(
        "Each task as it stands. The channel is empty for the team's.",
        {
            "task_id": "integer",
            "created_at": "timestamp",
            "ended_at": "timestamp",
            "estimate_usd": "decimal",
            **_texts("title", "state", "project", "assignee", "taken_by", "creator"),
            **_texts("channel", "channel_name"),
        },
    ),
    "leases": BuiltIn(
        "Each lease in the event log, under its first resource. It is held, released, expired or broken.",
        {
            "lease_id": "integer",
            "at": "timestamp",
            **_texts("resource", "holder", "agent", "mode", "state"),
            "waited_seconds": "decimal",
            "held_seconds": "decimal",
        },
    ),
    "transitions": BuiltIn(
        "Each change of an agent's state in the event log, with how long the previous state lasted.",
        {
            "at": "timestamp",
            **_texts("identity", "agent", "state", "previous", "reason"),
            "previous_seconds": "decimal",
        },
    ),
}
