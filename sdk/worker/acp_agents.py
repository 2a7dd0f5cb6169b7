"""Agents that speak the Agent Client Protocol on their standard input and output."""

import asyncio
import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

from acp import RequestError

from towline.sdk.redaction import hide_secrets
from towline.sdk.shapes import Json
from towline.sdk.worker.acp_link import Link, connected
from towline.sdk.worker.acp_updates import Progress
from towline.sdk.worker.claim import storable
from towline.sdk.worker.endings import CannotWork, Failed, ProviderAway, failure
from towline.sdk.worker.programs import Session
from towline.sdk.worker.supervisor import Supervisor
from towline.sdk.worker.usage import SessionUsage

REPLAY_SECONDS = 1
NEEDS_LOGIN = -32000
AWAY_CODES = (-32003, 429, 500, 502, 503, 504, 529)
"""ACP's code for a used-up quota, and the HTTP statuses that Gemini CLI passes on as codes."""
ASKING_MODES = {"auto": "default", "agent": "workspace-write"}
"""Claude Code and Codex start in modes in which a model grants permissions. In these, a person does."""
AWAY_KINDS = ("rate_limit", "overloaded", "server_error")


class Cli(NamedTuple):
    command: tuple[str, ...]
    package: str


CLIS = {
    "claude": Cli(("claude-agent-acp",), "@agentclientprotocol/claude-agent-acp"),
    "codex": Cli(("codex-acp",), "@agentclientprotocol/codex-acp"),
    "gemini": Cli(("gemini", "--acp"), "@google/gemini-cli"),
}


class AcpAgent:
    is_an_agent = True

    def __init__(self, command: Sequence[str], mode: str | None) -> None:
        self._command, self._mode = list(command), mode

    def try_out(self, folder: Path, environment: Mapping[str, str]) -> None:
        """Raises `Failed` if it does not start."""

        async def ignore(method: str, params: Any, is_notification: bool) -> None:
            pass

        with connected(self._command, folder, environment, ignore) as link:
            link.handshake(lambda: None)

    @contextmanager
    def session(self, supervisor: Supervisor) -> Iterator[Session]:
        session = _AcpSession(supervisor)
        # The worker relays the agent's permission prompts, so its hook must not.
        environment = {**supervisor.environment, "TOWLINE_APPROVAL_SECONDS": "0"}
        try:
            with connected(self._command, supervisor.folder, environment, session.handle) as link:
                session.open(link, self._command, self._mode)
                yield session
        finally:
            session.report_usage()


class _AcpSession:
    remembers = False

    def __init__(self, supervisor: Supervisor) -> None:
        self._supervisor, self._notes = supervisor, supervisor.claim.notes
        self._usage: SessionUsage | None = None
        self._interruption: Exception | None = None
        """What a handler met. The library would send it to the agent, so `_check` raises it."""
        self._progress = Progress()

    def open(self, link: Link, command: list[str], mode: str | None) -> None:
        self._link, notes = link, self._notes
        abilities = link.handshake(self._check)
        place = {"cwd": str(self._supervisor.folder), "mcpServers": []}
        opened = None
        if notes.get("command") == command:
            with suppress(RequestError):
                opened = self._resume(abilities, place | {"sessionId": notes["session"]})
        self.remembers = opened is not None
        if opened is None:
            opened = self._call("session/new", place)
            if not isinstance(opened.get("sessionId"), str):
                raise Failed("The agent gave its session no id.")
            notes |= {"command": command, "session": opened["sessionId"], "usage": {}}
            if Path(command[0]).name == CLIS["codex"].command[0]:
                self._name_session()
        self._choose_mode(opened, mode)
        self._usage = SessionUsage(self._supervisor)

    def _name_session(self) -> None:
        """Or Codex's adapter has a model make up a title, in a request that no transcript or hook reports."""
        rename = {"type": "text", "text": f"/rename Towline task {self._supervisor.claim.first_task_id}"}
        with suppress(RequestError):
            self._link.call(
                "session/prompt", {"sessionId": self._notes["session"], "prompt": [rename]}, self._check
            )

    def _resume(self, abilities: Json, params: Json) -> Json | None:
        if "resume" in (abilities.get("sessionCapabilities") or {}):
            return self._link.call("session/resume", params, self._check)
        if not abilities.get("loadSession"):
            return None
        loaded = self._link.call("session/load", params, self._check)
        # Gemini CLI answers first and replays the history afterwards, which must not pass for news.
        while self._link.listen(REPLAY_SECONDS):
            self._check()
        return loaded

    def _choose_mode(self, opened: Json, wanted: str | None) -> None:
        """An agent offers its modes as such or, as OpenCode does, as one of its options."""
        modes, options = opened.get("modes") or {}, opened.get("configOptions") or []
        option = next((each for each in options if each.get("category") == "mode"), None)
        if modes or not option:
            offered = [each.get("id") for each in modes.get("availableModes") or []]
            method, params, field = "session/set_mode", {}, "modeId"
        else:
            offered = [each["value"] for each in option.get("options") or [] if "value" in each]
            method, params, field = "session/set_config_option", {"configId": option.get("id")}, "value"
        if wanted and wanted not in offered:
            raise CannotWork(f"The agent has no mode {wanted}. It has: {', '.join(offered) or 'none'}.")
        if (mode := wanted or ASKING_MODES.get(modes.get("currentModeId", ""))) in offered:
            self._call(method, params | {"sessionId": self._notes["session"], field: mode})

    def ask(self, prompt: str) -> str:
        self._progress = progress = Progress()
        params = {"sessionId": self._notes["session"], "prompt": [{"type": "text", "text": prompt}]}
        reason = self._call("session/prompt", params).get("stopReason")
        self.remembers = True
        if progress.has_erred:
            raise failure("The agent failed.", progress.message)
        if reason != "end_turn" and not (reason == "cancelled" and self._supervisor.was_refused):
            raise Failed(f"The agent ended its turn early ({reason}). {progress.message[-1500:]}".strip())
        return storable(progress.message).strip()

    def _call(self, method: str, params: Json) -> Json:
        try:
            return self._link.call(method, params, self._check)
        except RequestError as error:
            words = hide_secrets(f"{error} {json.dumps(error.data) if error.data else ''}".strip()[:1500])
            kind = error.data.get("errorKind") if isinstance(error.data, dict) else None
            if error.code in AWAY_CODES or kind in AWAY_KINDS:
                raise ProviderAway(words) from None
            if error.code == NEEDS_LOGIN or kind == "authentication_failed":
                raise CannotWork(
                    f"The agent is not signed in: {error}. Run its CLI once, and sign in."
                ) from None
            raise failure("The agent failed.", words) from None

    def _check(self) -> None:
        if self._interruption:
            raise self._interruption
        self._supervisor.seconds_left()
        self.report_usage(is_running=True)
        self._supervisor.claim.check()

    def report_usage(self, *, is_running: bool = False) -> None:
        """Without hooks, this is also what shows the agent's steps and halts it at a cap."""
        if self._usage is None:
            return
        steps = self._progress.take_steps()
        for records in self._usage.batches():
            self._supervisor.report("usage", records)
        if is_running and not self._usage.has_hooks():
            for kind in steps:
                self._supervisor.report("command" if kind == "execute" else "tool", [], f"the {kind} tool")
            self._supervisor.report("check", [])

    async def handle(self, method: str, params: Any, is_notification: bool) -> Json | None:
        if method not in ("session/update", "session/request_permission"):
            if is_notification:
                return None
            raise RequestError.method_not_found(method)
        try:
            if method == "session/update":
                self._see(params["update"])
                return None
            return {"outcome": self._decide(params)}
        except (KeyError, TypeError, AttributeError):
            self._interruption = Failed(f"The agent sent a {method} that is not valid ACP.")
        except Exception as error:
            self._interruption = error
        # Any answer to a request would let the agent take further steps before it is cancelled.
        return None if is_notification else await asyncio.get_running_loop().create_future()

    def _see(self, update: Json) -> None:
        self._progress.see(update)
        if update["sessionUpdate"] == "usage_update" and self._usage and (cost := update.get("cost")):
            self._usage.see_cost(cost)

    def _decide(self, params: Json) -> Json:
        if self._interruption:
            raise self._interruption
        self.report_usage(is_running=True)
        is_allowed = self._supervisor.permit(self._progress.whole_call(params["toolCall"]))
        # An answer applies to one request, so an option that adds a lasting rule is never chosen.
        for option in params["options"]:
            if option["kind"] == ("allow_once" if is_allowed else "reject_once"):
                return {"outcome": "selected", "optionId": option["optionId"]}
        return {"outcome": "cancelled"}
