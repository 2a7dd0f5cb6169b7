"""The app as installed: its secrets, and what its manifest lets it do."""

import secrets
from collections.abc import Iterable
from dataclasses import dataclass, field

from towline.adapters.sandbox.workspace import Json, SlackError

ALL_SCOPES = frozenset(
    {
        *("app_mentions:read", "commands", "users:read", "files:read", "files:write"),
        *("chat:write", "chat:write.customize", "reactions:read", "reactions:write"),
        *("channels:history", "channels:read", "channels:join", "groups:history", "groups:read"),
        *("im:history", "im:read", "im:write", "mpim:history", "mpim:read"),
    }
)
EVENT_SCOPES = {
    "message.channels": "channels:history",
    "message.groups": "groups:history",
    "message.im": "im:history",
    "app_mention": "app_mentions:read",
    "reaction_added": "reactions:read",
    "member_joined_channel": "channels:read",
    "member_left_channel": "channels:read",
    "user_change": "users:read",
}


@dataclass
class App:
    scopes: set[str]
    manifest: Json | None = None
    """Without one, the app gets every event and may use every feature."""
    bot_token: str = field(default_factory=lambda: f"xoxb-sandbox-{secrets.token_hex(12)}")
    app_token: str = field(default_factory=lambda: f"xapp-sandbox-{secrets.token_hex(12)}")
    signing_secret: str = field(default_factory=lambda: secrets.token_hex(16))

    @classmethod
    def install(cls, manifest: Json | None, scopes: Iterable[str] | None) -> "App":
        if scopes is None:
            scopes = manifest["oauth_config"]["scopes"]["bot"] if manifest else ALL_SCOPES
        return cls(set(scopes), manifest)

    def require(self, scope: str) -> None:
        if scope not in self.scopes:
            raise SlackError("missing_scope", needed=scope, provided=",".join(sorted(self.scopes)))

    def subscribes_to(self, event: str) -> bool:
        if event in EVENT_SCOPES and EVENT_SCOPES[event] not in self.scopes:
            return False
        return (
            self.manifest is None or event in self.manifest["settings"]["event_subscriptions"]["bot_events"]
        )

    def feature(self, kind: str, key: str, name: str) -> Json:
        """The manifest's entry for a slash command or a shortcut."""
        self.require("commands")
        if self.manifest is None:
            return {key: name, "should_escape": True}
        entries: list[Json] = self.manifest["features"].get(kind, [])
        for entry in entries:
            if entry[key] == name:
                return entry
        known = ", ".join(entry[key] for entry in entries) or "none"
        raise SlackError("unknown_command", f"The app has no {name}. It has {known}.")
