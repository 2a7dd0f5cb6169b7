"""All that one sandbox knows, shared by the Web API and by the people who use the workspace."""

import time
from dataclasses import dataclass, field

from towline.adapters.sandbox.app import App
from towline.adapters.sandbox.blocks import Surface, checked_view
from towline.adapters.sandbox.delivery import Delivery
from towline.adapters.sandbox.messages import Messages, words
from towline.adapters.sandbox.workspace import APP_ID, BOT_ID, TEAM_ID, Channel, Json, Workspace


@dataclass
class Interaction:
    """One command, click, shortcut or submission, and what the app has done about it so far."""

    id: str
    """Its `trigger_id`, and the secret in its `response_url`."""
    user: str
    channel: Channel | None = None
    source: Json | None = None
    """The message that was clicked."""
    started: float = field(default_factory=time.monotonic)
    ack: Json | None = None
    """What the acknowledgement carried; None if none came in time."""
    answers: list[Json] = field(default_factory=list)
    """The messages sent in the acknowledgement and to the `response_url`."""
    view: Json | None = None
    """The modal that it opened."""
    responses: int = 0

    @property
    def text(self) -> str:
        return "\n".join(map(words, self.answers))


class State:
    def __init__(self, url: str, app: App, speed: float) -> None:
        self.url = url
        self.app = app
        self.workspace = Workspace()
        self.delivery = Delivery(app, speed)
        self.messages = Messages(self.workspace, self.delivery)
        self.interactions: dict[str, Interaction] = {}
        self.refusals: list[Json] = []
        """Everything of the app's that was refused, other than by an injected fault or a rate limit."""

    def new_view(self, given: Json, surface: Surface, view_id: str | None = None) -> Json:
        view_id = view_id or self.workspace.new_id("V")
        return checked_view(given, surface) | {
            "id": view_id,
            "root_view_id": view_id,
            "team_id": TEAM_ID,
            "app_id": APP_ID,
            "bot_id": BOT_ID,
            "hash": self.workspace.new_ts(),
            "state": {"values": {}},
        }
