"""What one event means beyond its own answer: changes to report, and work that goes on in the background."""

import re
import time
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

from towline.sdk.hook import resources, tool_use
from towline.sdk.hook.background import Background
from towline.sdk.hook.caller import Caller
from towline.sdk.hook.changes.clone import Command, Visit
from towline.sdk.hook.changes.watcher import Watcher, is_large, watcher_of
from towline.sdk.hook.dialects import Dialect
from towline.sdk.hook.link import Link
from towline.sdk.hook.session import Session
from towline.sdk.shapes import Json

FINISH_SECONDS = 2
"""How long a hook waits for the look at an earlier step, so that its warning is not a step late."""

_BEFORE_A_TOOL = ("edit", "command", "tool")
_TURN_ENDS = ("stop", "halt", "end")


class Tool(NamedTuple):
    """What a call of a tool may write with: the files of an edit, or the line of a command."""

    files: tuple[Path, ...] = ()
    line: str | None = None

    @property
    def may_write(self) -> bool:
        return bool(self.files) or self.line is not None


class FollowUp:
    def __init__(
        self, caller: Caller, dialect: Dialect, event: Json, moment: str, link: Link, session: Session
    ) -> None:
        self._caller, self._event, self._moment = caller, event, moment
        self._link, self._session = link, session
        self._background = Background(session.background_file)
        self._dialect, self._subagent = dialect, dialect.subagent(event)
        self._next = self._named_tool() if moment in _BEFORE_A_TOOL else Tool()
        self._ended = self._named_tool() if moment == "after_tool" else Tool()
        self._command: Command | None = None
        """When the tool that has ended ran, if it was a command."""

    def before_asking(self) -> None:
        self._note_tools()
        with suppress(OSError):
            self._note_background_work()
        # The look that a command's own hook has just begun is not one at an earlier step.
        follows_a_command = "command" in map(self._dialect.kind_of_tool, self._event.get("tool_calls", ()))
        waits = self._moment == "stop" or (self._moment == "after_tool" and not follows_a_command)
        if waits and not self._session.state.get("warned"):
            for root in self._roots():
                if self._moment == "stop" or not is_large(root):
                    self._watcher(root).finish(FINISH_SECONDS)

    def fields(self) -> Json:
        """For `hooks.event`."""
        fields: Json = {"background": self._background.leases()}
        roots = {resources.worktree(file.parent) for file in self._next.files}
        if self._moment == "edit" and len(roots) == 1 and (root := roots.pop()) and self._is_watched(root):
            fields |= resources.checkout_fields(root)
        return fields

    def after_answer(self, registration: Json, answer: Json) -> None:
        identity = answer["identity"]
        if self._next.line and answer["decision"] == "block":
            tool_use.forget_command(self._event["session_id"], self._next.line)
        if self._ended.may_write or self._moment in ("prompt", "stop", "halt"):
            for root in self._roots():
                tool_use.note_root(self._event["session_id"], root)
                visit = Visit(self._link, identity, root, [self._command] if self._command else [])
                self._caller.in_background(partial(self._watcher(root).look, visit))
        if (self._command or self._moment in _TURN_ENDS) and self._background.leases() is not None:
            self._caller.in_background(partial(self._background.follow, self._link, registration, identity))

    def _named_tool(self) -> Tool:
        kind, given = self._dialect.kind_of_tool(self._event), self._event.get("tool_input", {})
        if kind == "command":
            return Tool(line=str(given.get("command", "")))
        names = self._dialect.files(given) if kind == "edit" else []
        return Tool(files=tuple(resources.real_path(name, self._event["cwd"]) for name in names))

    def _note_tools(self) -> None:
        session_id = self._event["session_id"]
        if self._dialect.followed_tools and self._moment in (*_BEFORE_A_TOOL, "after_tool", "end"):
            # An edit has no hook after it. It runs alone, so its agent's next hook shows that it has ended.
            edited = tool_use.replace_editing(session_id, self._subagent, self._next.files)
            if edited and not self._ended.may_write:
                self._ended = Tool(files=edited)
        if self._ended.line is not None and (began := tool_use.forget_command(session_id, self._ended.line)):
            self._command = Command(began, time.time_ns(), tool_use.edited_since(began))
        for file in (*self._ended.files, *self._next.files):
            tool_use.note_edit(session_id, file)
        if self._next.line is not None:
            tool_use.note_command(session_id, self._next.line)

    def _note_background_work(self) -> None:
        rules = self._session.state.get("commands", {})
        if self._ended.line and self._command:
            self._background.note_command(self._ended.line, rules, self._command.began)
        if self._moment in _TURN_ENDS and self._subagent is None:
            # A turn can end while a command's tool has yet to return.
            for line, began in tool_use.unfinished(self._event["session_id"]).items():
                self._background.note_command(line, rules, began)
        if "background_tasks" in self._event or self._moment == "end":
            self._background.note_listed(self._event.get("background_tasks", []), rules, self._caller.parent)
        if self._moment in _TURN_ENDS:
            self._background.forget_ended()

    def _is_watched(self, root: Path) -> bool:
        """If not, no warning could follow an edit, so its lease has to bind every branch."""
        return self._link.reports_changes and self._caller.is_resident and not self._watcher(root).git_fails

    def _roots(self) -> set[Path]:
        """An agent may edit files in another working copy than its own, and then run `cd there && ...`."""
        if not self._link.reports_changes:
            return set()
        files, line = self._ended
        folders = {file.parent for file in files} or {resources.real_path(".", self._event["cwd"])}
        if line:
            words = set(re.split(r"""[\s/'";&|()]""", line))
            folders |= {root for root in tool_use.roots_of(self._event["session_id"]) if root.name in words}
        return {root for folder in folders if (root := resources.worktree(folder))}

    def _watcher(self, root: Path) -> Watcher:
        return watcher_of(resources.store(root), self._link.url)
