"""One run of the hook: a CLI's event becomes one `hooks.event`, and its answer becomes the CLI's output."""

import json
import socket
import time
from contextlib import suppress
from pathlib import Path

from towline.sdk.errors import ApiError, ClientError
from towline.sdk.hook import commands, prompts, resources, session, usage
from towline.sdk.hook.approval import Approval
from towline.sdk.hook.caller import Caller
from towline.sdk.hook.catch_up import CatchUp
from towline.sdk.hook.dialects import BATCH_EVENT, Dialect
from towline.sdk.hook.follow_up import FollowUp
from towline.sdk.hook.link import Link, TooSlow
from towline.sdk.shapes import Json

TIMEOUT_SECONDS = 2.0
CLOSING_SECONDS = 1.0
HURRIED_SECONDS = 0.4
SLOW_FOR_SECONDS = 30
"""After a time-out the hook is hurried for this long, so that a stuck server costs an agent little."""
CHORE_SECONDS = 0.5
"""The most spent on each of: waiting for a parallel hook, sending older usage."""
MAX_FILES = 1_000
MAX_REASON_CHARS = 200
TRANSCRIPT_SECONDS = 1
"""How long a CLI may take to write down the response whose tool it is about to run."""
REVOKED = (
    "Towline: this agent's token was revoked, so it is stopped. Use no more tools. To go on, a person runs "
    "`towline connect {cli}` with a new token, or `towline disconnect {cli}`."
)

_BOOKS_USAGE = ("start", "prompt", "after_tool", "check", "stop", "halt", "end", "usage")
_WITHIN_A_TURN = ("edit", "command", "tool", "after_tool", "check")
_CAN_BE_REFUSED = ("prompt", *_WITHIN_A_TURN)
_ALWAYS_WARNS = ("start", "prompt")


def registration_of(event: Json) -> Json:
    project = resources.project(event["cwd"])
    return {"host": socket.gethostname(), "session": event["session_id"], "project": project}


class Call:
    def __init__(self, caller: Caller, dialect: Dialect, event: Json, moment: str) -> None:
        self._caller, self._dialect, self._event, self._moment = caller, dialect, event, moment
        self._link = Link.find(dialect.name, caller.environment)
        self._registration = registration_of(event)
        self._session = session.Session(dialect.name, event["session_id"], self._link.token)
        self._catch_up = CatchUp(dialect.name, self._link, event["session_id"])
        self._follow_up = FollowUp(caller, dialect, event, moment, self._link, self._session)
        self._replaces: str | None = None
        self._warnings: list[str] = []
        self._notes: list[str] = []
        """Warnings for standard error alone, which a CLI shows only when asked."""

    def run(self) -> None:
        if self._moment == "check" and self._session.state.get("old_server", True):
            self._caller.reply()
            return
        self._follow_up.before_asking()
        if self._moment == "after_tool" and self._session.state.get("near_cap"):
            self._wait_for_the_response()
        with self._session:
            records, positions = self._prepare()
            state, answer = self._session.state, None
            try:
                answer = self._ask(records[: usage.BATCH])
                if answer.get("recorded", True):
                    records = records[usage.BATCH :]
                output = self._output(answer)
            except ClientError as error:
                output = self._on_failure(error)
            self._tell_worker_of_refusal(output)
            if self._reply(output, self._warnings + (answer["warnings"] if answer else [])) and answer:
                # Saved only now that the CLI has the text: the next call returns the cursor as proof of that.
                news = {key: answer[key] for key in ("identity", "cursor", "commands")}
                news["near_cap"] = answer.get("near_cap", False)
                if self._moment in _WITHIN_A_TURN and news.items() <= state.items() and not records:
                    # Only the place in the transcript is left to save, and no usage is lost without it.
                    self._caller.let_go()
                state |= news
                state.pop("warned", None)
            if positions is not None and self._catch_up.backlog.add(self._registration, records):
                state |= {"transcripts": positions, "registration": self._registration}
            self._session.save()
        if answer and not state["old_server"]:
            self._follow_up.after_answer(self._registration, answer)
        if answer and answer.get("stopped") and self._moment != "usage":
            self._caller.in_background(self._book_the_last_response)
        if positions is not None and (answer or self._caller.is_gone()) and self._catch_up.is_needed():
            self._catch_up.book_some(CHORE_SECONDS, self._patience())
            self._caller.in_background(self._catch_up.book_all)

    def _wait_for_the_response(self) -> None:
        """Otherwise the response that called this tool might be booked only after the next was made."""
        last_call = (self._event.get("tool_calls") or [self._event])[-1]
        transcript, call_id = self._event.get("transcript_path"), last_call.get("tool_use_id")
        if self._dialect.writes_transcript_late and transcript and call_id:
            usage.wait_until_written(transcript, self._event.get("agent_id"), call_id, TRANSCRIPT_SECONDS)

    def _book_the_last_response(self) -> None:
        """A turn that is ended from here has no later hook to do it."""
        time.sleep(TRANSCRIPT_SECONDS)
        Call(self._caller, self._dialect, self._event, "usage").run()

    def _tell_worker_of_refusal(self, output: Json) -> None:
        """Under a worker nobody is at the keyboard, so a prompt that Towline does not allow is refused."""
        file = self._caller.environment.get("TOWLINE_REFUSED_FILE")
        decision = output.get("hookSpecificOutput", {}).get("decision", {})
        if file and self._is_a_prompt_for_permission and decision.get("behavior") != "allow":
            with suppress(OSError):
                Path(file).write_text("refused")

    def _on_failure(self, error: ClientError) -> Json:
        if isinstance(error, ApiError) and error.body.get("revoked") and self._can_be_refused:
            reason = REVOKED.format(cli=self._dialect.name)
            refusal = {"decision": "block", "stopped": True, "context": reason}
            return self._dialect.output(self._event["hook_event_name"], refusal)
        self._report(error)
        return {}

    @property
    def _is_a_prompt_for_permission(self) -> bool:
        """A notification only says that there is one."""
        return self._event["hook_event_name"] == "PermissionRequest" and "tool_name" in self._event

    @property
    def _can_be_refused(self) -> bool:
        return self._moment in _CAN_BE_REFUSED or self._is_a_prompt_for_permission

    def _wait_for_approval(self, identity: str) -> Json:
        # The session's other hooks must be able to lead meanwhile.
        self._session.state["identity"] = identity
        self._session.save()
        self._session.stop_leading()
        output = Approval(self._caller, self._dialect, self._event, self._link, identity).output()
        if output or self._caller.is_gone():
            return output
        if self._link.call("agents.await_stop", {}, self._patience(), identity)["stop"]:
            refusal = self._ask([])
            self._caller.in_background(self._book_the_last_response)
            return self._dialect.output(self._event["hook_event_name"], refusal)
        return {}

    def _output(self, answer: Json) -> Json:
        state = self._session.state
        if self._moment == "usage":
            return {}
        # A 0.1.0 server knows neither stops nor approvals.
        if self._link.shares and self._is_a_prompt_for_permission and answer.get("stopped") is False:
            return self._wait_for_approval(answer["identity"])
        if self._moment == "start" and not self._dialect.briefs_at_start and self._session.leads:
            state["briefing"] = answer["context"]
            return {}
        if self._moment == "prompt" and answer["decision"] == "proceed" and "briefing" in state:
            answer = answer | {"context": f"{state.pop('briefing')}\n\n{answer['context']}".strip()}
        return self._dialect.output(self._event["hook_event_name"], answer)

    def _prepare(self) -> tuple[list[Json], Json | None]:
        """A full or read-only disk costs the agent its messages and metering, but not its leases."""
        cli = self._dialect.name
        try:
            # A stop must not slip past the inbox, whereas the next tool call can make up for this one.
            waits = {"prompt": self._patience(), "stop": self._patience()}
            usual = CHORE_SECONDS if self._moment in _BOOKS_USAGE else 0
            self._session.try_to_lead(waits.get(self._moment, usual))
            if self._moment == "end":
                # After `/clear`, the note tells the next session which one it replaces.
                if self._event.get("reason") != "clear":
                    session.forget_running(cli, self._caller.parent, self._registration)
                self._session.note_waker(0)
                session.forget_old_sessions()
            else:
                if self._moment == "start" and self._event.get("source") == "clear":
                    self._replaces = session.running(cli, self._caller.parent).get("session")
                session.note_running(cli, self._caller.parent, self._registration)
            if self._moment in ("start", "prompt"):
                session.store(session.fired_file(cli), {"at": time.time()})
            if self._session.leads and self._moment in _BOOKS_USAGE:
                self._warnings += self._catch_up.replace_damaged()
                return self._read_usage()
        except OSError as error:
            self._warnings.append(f"Towline cannot use {error.filename}: {error.strerror}.")
        return [], None

    def _read_usage(self) -> tuple[list[Json], Json | None]:
        paths = [
            path for key in ("transcript_path", "agent_transcript_path") if (path := self._event.get(key))
        ]
        records, positions, passed_over = usage.read_new(paths, self._session.state.get("transcripts", {}))
        return records, positions if self._catch_up.unread.add(self._registration, passed_over) else None

    def _ask(self, records: list[Json]) -> Json:
        state, leads = self._session.state, self._session.leads
        thread = self._caller.environment.get("TOWLINE_THREAD", "")
        request = self._registration | {
            "moment": self._moment,
            "subagent": self._dialect.subagent(self._event),
            "resources": self._resources(state.get("commands", {})),
            "usage": records,
            "cursor": state.get("cursor"),
            "context_bytes": self._dialect.context_bytes,
            "deliver": leads,
            "worker_thread": int(thread) if thread.isdecimal() else None,
        }
        if self._moment == "permission":
            request["reason"] = self._dialect.waiting_for(self._event)[:MAX_REASON_CHARS] or None
        newer = {} if state.get("old_server") and self._moment != "prompt" else self._newer_fields()
        try:
            answer = self._link.event(state, request | newer, self._patience(), self._caller.is_gone)
            request |= newer
        except ApiError as error:
            if error.code != "invalid_request" or "Extra inputs" not in str(error):
                raise
            answer = self._link.event(state, request, self._patience(), self._caller.is_gone)
        state["old_server"] = "stopped" not in answer
        # The server's rules may have changed since the last call, or this may be the first.
        if (
            self._moment == "command"
            and (needed := self._resources(answer["commands"])) != request["resources"]
        ):
            answer = self._link.event(state, request | {"resources": needed}, self._patience())
        return answer

    def _newer_fields(self) -> Json:
        """What a 0.1.0 server would refuse."""
        event = self._event
        fields: Json = {"resends_usage": True, "ends_turn": self._dialect.can_end_a_turn}
        fields |= self._follow_up.fields()
        if self._is_a_prompt_for_permission:
            fields["can_deny"] = True
        # Claude Code begins a turn with this when work in the background ends, as a stopped subagent's does.
        if str(event.get("prompt", "")).startswith("<task-notification>"):
            fields["unprompted"] = True
        if self._replaces:
            fields["replaces"] = self._replaces
        if not self._link.shares:
            return fields
        if event["hook_event_name"] == BATCH_EVENT:
            fields["after_all_tools"] = True
        elif self._moment == "after_tool":
            fields["tool_call"] = prompts.call_name(event)
        return fields | {
            "branch": resources.branch(event["cwd"]),
            "tool": str(event.get("tool_name", ""))[:MAX_REASON_CHARS] or None,
        }

    def _resources(self, rules: dict[str, str]) -> list[str]:
        tool_input = self._event.get("tool_input", {})
        if self._moment == "command":
            return commands.leases_for(tool_input.get("command", ""), rules)
        if self._moment != "edit":
            return []
        files = list(dict.fromkeys(self._dialect.files(tool_input)))
        if len(files) > MAX_FILES:
            self._warnings.append(f"Towline leases only the first {MAX_FILES} files of one edit.")
        return [resources.of_file(file, self._event["cwd"]) for file in files[:MAX_FILES]]

    def _patience(self) -> float:
        with suppress(KeyError, ValueError):
            return float(self._caller.environment["TOWLINE_HOOK_TIMEOUT"])
        was_slow = 0 <= time.time() - self._session.state.get("slow_at", 0) < SLOW_FOR_SECONDS
        # A CLI that is closing ends its hooks early, and the usage must be on disk by then.
        usual = CLOSING_SECONDS if self._moment in ("halt", "end") else TIMEOUT_SECONDS
        return HURRIED_SECONDS if was_slow else usual

    def _report(self, error: ClientError) -> None:
        state = self._session.state
        if isinstance(error, TooSlow) and self._patience() != HURRIED_SECONDS:
            state["slow_at"] = time.time()
        if isinstance(error, ApiError) and 400 <= error.http_status < 500:
            self._warnings.append(
                f"Towline error {error.http_status}: {error} Neither the budget nor any lease was checked."
            )
            return
        warning = f"{error} Carrying on without leases, messages or the budget. Usage is kept for later."
        if state.get("warned") and self._moment not in _ALWAYS_WARNS:
            self._notes.append(warning)
        else:
            self._warnings.append(warning)
        state["warned"] = True

    def _reply(self, output: Json, warnings: list[str]) -> bool:
        if warnings:
            output = output | {"systemMessage": " ".join(warnings)}
        errors = "".join(f"{line}\n" for line in self._notes + warnings)
        return self._caller.reply(json.dumps(output) + "\n" if output else "", errors)
