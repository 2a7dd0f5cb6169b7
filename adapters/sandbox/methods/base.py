"""How a method is declared, with its scope and rate tier, and what several of them share."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from towline.adapters.sandbox.faults import Tier
from towline.adapters.sandbox.state import State
from towline.adapters.sandbox.workspace import (
    BOT,
    Channel,
    Json,
    SlackError,
)


class Arguments(dict[str, Any]):
    """A call's arguments. In a form or a query string they are all text."""

    def __missing__(self, name: str) -> Any:
        raise SlackError("invalid_arguments", f"missing required field: {name}")

    def flag(self, name: str) -> bool:
        return str(self.get(name)).lower() in ("1", "true")

    def decode_json(self) -> None:
        for name in ("blocks", "attachments", "metadata", "view", "files"):
            if isinstance(self.get(name), str):
                try:
                    self[name] = json.loads(self[name])
                except ValueError:
                    raise SlackError(f"invalid_{name}_format") from None


Function = Callable[[State, Arguments], Json]


@dataclass(frozen=True)
class Method:
    function: Function
    tier: Tier
    scope: str | None


METHODS: dict[str, Method] = {}


def method(name: str, tier: Tier, scope: str | None = None) -> Callable[[Function], Function]:
    def enter(function: Function) -> Function:
        METHODS[name] = Method(function, tier, scope)
        return function

    return enter


def joined(state: State, channel_id: str) -> Channel:
    channel = state.workspace.channel(channel_id)
    if BOT not in channel.members:
        raise SlackError("not_in_channel")
    return channel


def as_history(message: Json, args: Arguments) -> Json:
    if "metadata" in message and not args.flag("include_all_metadata"):
        return message | {"metadata": {"event_type": message["metadata"]["event_type"]}}
    return message
