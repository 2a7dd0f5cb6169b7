"""What every part of the bot shares."""

import time
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import urlsplit

import structlog
from aiohttp import ClientSession, web

from towline.bot.client import FAILURES, PacedClient, code_of, method_of
from towline.bot.slack_errors import advice
from towline.bot.text import storable
from towline.core.base.caller import Caller, Role, person
from towline.core.base.errors import Unavailable
from towline.core.base.settings import Settings
from towline.core.conversation.config import ConversationConfig, Slack
from towline.core.conversation.outbox.connection import SlackConnection
from towline.core.dispatch.dispatcher import Dispatcher
from towline.core.store.store import Store

log = structlog.get_logger()

MAX_PROFILES = 10_000
MAX_SPEAKER_CHARS = 80
PROFILE_SECONDS = 60
"""How long a person's role may be taken on trust, where it is not asked of Slack every time."""
REPEAT_WARNING_SECONDS = 300

_OUTSIDERS = ("is_restricted", "is_ultra_restricted", "is_stranger", "is_bot", "is_app_user", "deleted")
_SLACKS_OWN = ("slack.com", "slack-gov.com")


@dataclass(eq=False)
class Bot:
    dispatcher: Dispatcher
    client: PacedClient
    settings: Settings
    public_url: str
    user_id: str | None = None
    """The bot's own user. Like the ids below, it is None until Slack has first answered."""
    bot_id: str | None = None
    team_id: str | None = None
    enterprise_id: str | None = None
    workspace_url: str = "https://slack.com/"
    shared: dict[str, bool] = field(default_factory=dict)
    """Whether another organisation can read each channel, as far as Slack has said."""
    shared_until: dict[str, float] = field(default_factory=dict)
    saw_another_server: bool = False
    """A post has come that this app made and this database did not."""
    _profiles: dict[str, tuple[float, dict[str, Any]]] = field(default_factory=dict)
    _warned: dict[str, float] = field(default_factory=dict)

    @property
    def store(self) -> Store:
        return self.dispatcher.store

    @property
    def config(self) -> Slack:
        return self.store.config[ConversationConfig].slack

    @property
    def connection(self) -> SlackConnection:
        return self.store.services[SlackConnection]

    @property
    def http(self) -> ClientSession:
        assert self.client.session is not None
        return self.client.session

    async def identify(self) -> list[str] | None:
        """Ask Slack who we are. Returns the token's scopes, if Slack names them."""
        answer = await self.client.auth_test()
        self.user_id, self.bot_id = answer["user_id"], answer.get("bot_id")
        self.team_id, self.enterprise_id = answer["team_id"], answer.get("enterprise_id")
        self.workspace_url = answer.get("url") or self.workspace_url
        self.connection.workspace = answer.get("team")
        scopes = answer.headers.get("x-oauth-scopes")
        return None if scopes is None else scopes.replace(",", " ").split()

    async def caller_for(
        self, user_id: str, team_id: str | None = None, channel: str | None = None, *, fresh: bool = True
    ) -> Caller:
        """The person as an operator, a member or a guest. Raises `Unavailable` if Slack cannot say."""
        user = await self.profile(user_id, fresh=fresh)
        home = user.get("team_id") or team_id or self.team_id
        in_the_org = user.get("enterprise_user") or {}
        enterprise = in_the_org.get("enterprise_id")
        here = self.team_id in (home, None)
        ours = here or (enterprise is not None and enterprise == self.enterprise_id)
        if not user or not ours or user_id == "USLACKBOT" or any(user.get(flag) for flag in _OUTSIDERS):
            role = Role.GUEST
        elif user_id in self.settings.operator_ids or _rules(user if here else {}) or _rules(in_the_org):
            role = Role.OPERATOR
        else:
            role = Role.MEMBER
        return person(user_id, name_of(user) or user_id, role, channel)

    async def is_person(self, message: dict[str, Any]) -> bool:
        """Whether a person wrote it: in Slack, or through an app that they let post as them."""
        if not (user := tidy_name(message.get("user") or "")) or message.get("subtype") == "bot_message":
            return False
        if not message.get("bot_id"):
            return not (await self.profile(user)).get("is_bot")
        if message["bot_id"] == self.bot_id or user == "USLACKBOT":
            return False
        return (await self.profile(user)).get("is_bot") is False

    async def time_zone(self, user_id: str) -> str:
        return str((await self.profile(user_id)).get("tz") or "UTC")

    async def profile(self, user_id: str, *, fresh: bool = False) -> dict[str, Any]:
        """Slack's `user` object, or an empty one for a user that Slack does not show us."""
        until, user = self._profiles.get(user_id, (0, {}))
        recent = time.monotonic() < until
        if recent and not fresh:
            return user
        try:
            if self.user_id is None:
                await self.identify()
            user = await self._look_up(user_id)
        except FAILURES as error:
            self.report(error)
            if recent:
                return user
            raise Unavailable("Slack could not say who you are. Try again shortly.") from None
        if len(self._profiles) >= MAX_PROFILES:
            self._profiles.clear()
        self._profiles[user_id] = time.monotonic() + PROFILE_SECONDS, user
        return user

    def forget_profile(self, user_id: str) -> None:
        self._profiles.pop(user_id, None)

    async def _look_up(self, user_id: str) -> dict[str, Any]:
        """A stand-in for Slack that keeps no profiles has no guests and no admins: all are members."""
        try:
            return (await self.client.users_info(user=user_id))["user"] or {"id": user_id}
        except FAILURES as error:
            if code_of(error) in ("user_not_found", "user_not_visible"):
                return {}
            stand_in = not (urlsplit(self.client.base_url).hostname or "").endswith(_SLACKS_OWN)
            if not (stand_in and code_of(error) == "unknown_method"):
                raise
            self.warn("What answers at SLACK_API_URL has no users.info, so everyone counts as a member.")
            return {"id": user_id}

    def report(self, error: BaseException, channel: str | None = None) -> None:
        """Log a failed call to Slack, with what to do about it."""
        self.warn(advice(code_of(error), channel, method_of(error)))

    def warn(self, message: str) -> None:
        self.connection.last_error, self.connection.last_error_at = message, self.store.estimate_now()
        if time.monotonic() >= self._warned.get(message, 0):
            self._warned[message] = time.monotonic() + REPEAT_WARNING_SECONDS
            log.warning(message)


BOT = web.AppKey("bot", Bot)
"""Where a server with Slack's settings keeps its bot."""


def _rules(user: dict[str, Any]) -> bool:
    """Whether they are an admin or owner: of a workspace or, given `enterprise_user`, of its organisation."""
    return bool(user.get("is_admin") or user.get("is_owner"))


def name_of(user: dict[str, Any]) -> str:
    profile = user.get("profile") or {}
    return tidy_name(
        profile.get("display_name")
        or profile.get("real_name")
        or user.get("real_name")
        or user.get("name")
        or ""
    )


def tidy_name(name: object) -> str:
    """A name that its bearer chose, on one line."""
    return " ".join(storable(str(name)).split())[:MAX_SPEAKER_CHARS]
