"""One typed method for each operation. Written by `make generate`: do not edit."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from datetime import datetime
from decimal import Decimal
from typing import TYPE_CHECKING, Any, Literal

from towline.sdk.drive import Driver, Flow, driven
from towline.sdk.session import Group, Session

if TYPE_CHECKING:
    from towline.sdk.generated import types as t


class Agents(Group[Driver]):
    @driven
    def await_stop(self, *, wait_seconds: float | Decimal | None = None) -> Flow[t.StopAnswer]:
        """See whether your turn is to stop, or wait until it is. End the turn, and then report `idle`."""
        return self.request("agents.await_stop", {"wait_seconds": wait_seconds})

    @driven
    def list(
        self,
        *,
        agent: str | None = None,
        state: Literal["working", "blocked", "idle"] | None = None,
        status: Literal["working", "blocked", "idle", "quiet", "revoked"] | None = None,
        quiet: bool | None = None,
        limit: int | None = None,
        offset: int | None = None,
    ) -> Flow[t.Agents]:
        """List agents and their states: blocked, then working, then idle, and those gone quiet last."""
        return self.request(
            "agents.list",
            {
                "agent": agent,
                "state": state,
                "status": status,
                "quiet": quiet,
                "limit": limit,
                "offset": offset,
            },
        )

    @driven
    def register(self, *, host: str, session: str, project: str | None = None) -> Flow[t.Registered]:
        """Get this session's identity, to send as the `Towline-Agent` header. Asking again gives the
        same one."""
        return self.request("agents.register", {"host": host, "session": session, "project": project})

    @driven
    def set_state(
        self, *, state: Literal["working", "blocked", "idle"], reason: str | None = None
    ) -> Flow[t.Ok]:
        """Say that you are working, blocked or idle. Send it when it changes; no heartbeat is needed."""
        return self.request("agents.set_state", {"state": state, "reason": reason})

    @driven
    def stop(
        self, *, agent: str | None = None, task_id: int | None = None, reason: str | None = None
    ) -> Flow[t.Stopping]:
        """End running turns at their next step, and their tasks. Owners stop their own; operators, any.
        A stopped session can be given its next prompt at once. `fleet.pause` is what prevents
        that."""
        return self.request("agents.stop", {"agent": agent, "task_id": task_id, "reason": reason})


class Approvals(Group[Driver]):
    @driven
    def answer(
        self, *, approval_id: int, allow: bool | None = None, answer: str | None = None
    ) -> Flow[t.Outcome]:
        """Allow or deny a permission, or answer a question. The first answer wins, and a later one is
        refused."""
        return self.request(
            "approvals.answer", {"approval_id": approval_id, "allow": allow, "answer": answer}
        )

    @driven
    def ask(
        self,
        *,
        wait_seconds: float | Decimal | None = None,
        text: str,
        options: Sequence[str] | None = None,
        task_id: int | None = None,
    ) -> Flow[t.Outcome]:
        """Ask your person a question in Slack. If it is still `open`, the answer will come to your
        inbox."""
        return self.request(
            "approvals.ask",
            {"wait_seconds": wait_seconds, "text": text, "options": options, "task_id": task_id},
        )

    @driven
    def get(self, *, wait_seconds: float | Decimal | None = None, approval_id: int) -> Flow[t.Outcome]:
        """See how one of your own approvals stands, or wait for its answer."""
        return self.request("approvals.get", {"wait_seconds": wait_seconds, "approval_id": approval_id})

    @driven
    def list(self) -> Flow[t.Approvals]:
        """List the open approvals that you may answer."""
        return self.request("approvals.list", {})

    @driven
    def park(self, *, task_id: int) -> Flow[t.Parked]:
        """Leave your task's open approval to wait for up to a week, and be free for other tasks. When a
        person has answered, `tasks.take` gives you the task again, with the answer."""
        return self.request("approvals.park", {"task_id": task_id})

    @driven
    def relay(
        self,
        *,
        wait_seconds: float | Decimal | None = None,
        key: str,
        kind: Literal["permission", "question"] | None = None,
        tool: str | None = None,
        text: str,
        options: Sequence[str] | None = None,
        whole: bool | None = None,
        at_keyboard: bool | None = None,
        subagent: str | None = None,
        tool_call: str | None = None,
    ) -> Flow[t.Outcome]:
        """Pass a permission prompt or a question of the agent that you run to its person, and wait. Call
        it again with the same input for as long as it is `open`. Act on the answer once."""
        return self.request(
            "approvals.relay",
            {
                "wait_seconds": wait_seconds,
                "key": key,
                "kind": kind,
                "tool": tool,
                "text": text,
                "options": options,
                "whole": whole,
                "at_keyboard": at_keyboard,
                "subagent": subagent,
                "tool_call": tool_call,
            },
        )

    @driven
    def withdraw(self, *, key: str, at_keyboard: bool | None = None) -> Flow[t.Ok]:
        """Say that a request of yours needs no answer any more, so that Slack stops offering one."""
        return self.request("approvals.withdraw", {"key": key, "at_keyboard": at_keyboard})


class Audit(Group[Driver]):
    @driven
    def list(
        self, *, kinds: Sequence[str] | None = None, before: int | None = None, limit: int | None = None
    ) -> Flow[t.AuditPage]:
        """Show who did what, newest first. Members see agents, leases, tasks and budgets; operators see
        all."""
        return self.request("audit.list", {"kinds": kinds, "before": before, "limit": limit})


class Budgets(Group[Driver]):
    @driven
    def bypass(
        self, *, agent: str | None = None, task_id: int | None = None, reason: str, duration_seconds: int
    ) -> Flow[t.OverrideChange]:
        """Let the fleet, an agent or a task past every budget for a time. Its spend is still booked."""
        return self.request(
            "budgets.bypass",
            {"agent": agent, "task_id": task_id, "reason": reason, "duration_seconds": duration_seconds},
        )

    @driven
    def end_bypass(
        self, *, since: str | datetime | None = None, agent: str | None = None, task_id: int | None = None
    ) -> Flow[t.OverrideChange]:
        """End a bypass early."""
        return self.request("budgets.end_bypass", {"since": since, "agent": agent, "task_id": task_id})

    @driven
    def list(self) -> Flow[t.BudgetList]:
        """How every budget stands, and the pauses and bypasses in force."""
        return self.request("budgets.list", {})

    @driven
    def remove(
        self,
        *,
        scope: str | None = None,
        window_seconds: int | None = None,
        period: Literal["day", "week", "month"] | None = None,
    ) -> Flow[t.BudgetRemoval]:
        """Remove a budget. Its spend stays in the books."""
        return self.request(
            "budgets.remove", {"scope": scope, "window_seconds": window_seconds, "period": period}
        )

    @driven
    def set(
        self,
        *,
        scope: str | None = None,
        window_seconds: int | None = None,
        period: Literal["day", "week", "month"] | None = None,
        limit_usd: float | Decimal | str,
    ) -> Flow[t.BudgetStatus]:
        """Limit spend over a rolling window or a calendar period. It applies at once, to waiting takers
        too."""
        return self.request(
            "budgets.set",
            {"scope": scope, "window_seconds": window_seconds, "period": period, "limit_usd": limit_usd},
        )

    @driven
    def status(
        self,
        *,
        scope: str | None = None,
        window_seconds: int | None = None,
        period: Literal["day", "week", "month"] | None = None,
    ) -> Flow[t.BudgetStatus]:
        """How a budget stands, by default the scope's fullest. With none set, spend over the last five
        hours."""
        return self.request(
            "budgets.status", {"scope": scope, "window_seconds": window_seconds, "period": period}
        )


class Clock(Group[Driver]):
    @driven
    def status(self) -> Flow[t.ClockStatus]:
        """The server's time, and the jumps of its clock that still have an effect."""
        return self.request("clock.status", {})


class Conflicts(Group[Driver]):
    @driven
    def list(
        self, *, project: str | None = None, limit: int | None = None, offset: int | None = None
    ) -> Flow[t.Conflicts]:
        """List the unmerged changes that will collide, and the files that branches share without
        colliding."""
        return self.request("conflicts.list", {"project": project, "limit": limit, "offset": offset})

    @driven
    def report(
        self,
        *,
        project: str,
        branch: str,
        clone: str | None = None,
        files: Sequence[t.FileChange],
        is_mine: bool | None = None,
    ) -> Flow[t.ReportedChanges]:
        """Say which files and lines a branch has changed and not yet merged. The hook does this by
        itself. If another branch's changes will collide with them, both agents get a notice
        in their inbox, once."""
        return self.request(
            "conflicts.report",
            {"project": project, "branch": branch, "clone": clone, "files": files, "is_mine": is_mine},
        )

    @driven
    def report_writes(
        self, *, resources: Sequence[str], checkout: str | None = None, checkout_branch: str | None = None
    ) -> Flow[t.ReportedWrites]:
        """Say which files a command of yours changed. If another holds one, both of you get a notice."""
        return self.request(
            "conflicts.report_writes",
            {"resources": resources, "checkout": checkout, "checkout_branch": checkout_branch},
        )


class Dashboard(Group[Driver]):
    @driven
    def link(self) -> Flow[t.DashboardLink]:
        """Make a link that signs a browser in to the dashboard as you. It works once, for five minutes."""
        return self.request("dashboard.link", {})


class Decisions(Group[Driver]):
    @driven
    def accept(self, *, decision_id: int) -> Flow[t.Decision]:
        """Make the decision that an agent proposed."""
        return self.request("decisions.accept", {"decision_id": decision_id})

    @driven
    def list(
        self, *, project: str | None = None, limit: int | None = None, offset: int | None = None
    ) -> Flow[t.Decisions]:
        """List the decisions that are in force and those that are proposed, newest first."""
        return self.request("decisions.list", {"project": project, "limit": limit, "offset": offset})

    @driven
    def make(
        self,
        *,
        text: str | None = None,
        message: int | str | None = None,
        project: str | None = None,
        thread: int | str | None = None,
    ) -> Flow[t.Decision]:
        """Record a decision, or mark a message as one. New agents are told of it until it is withdrawn."""
        return self.request(
            "decisions.make", {"text": text, "message": message, "project": project, "thread": thread}
        )

    @driven
    def propose(
        self, *, text: str, project: str | None = None, thread: int | str | None = None
    ) -> Flow[t.Decision]:
        """Ask in Slack that something be recorded as a decision. It counts only once a person accepts
        it."""
        return self.request("decisions.propose", {"text": text, "project": project, "thread": thread})

    @driven
    def withdraw(self, *, decision_id: int) -> Flow[t.Ok]:
        """Delete a decision, which its maker and operators may, or decline a proposal, which any person
        may."""
        return self.request("decisions.withdraw", {"decision_id": decision_id})


class Events(Group[Driver]):
    @driven
    def list(
        self,
        *,
        wait_seconds: float | Decimal | None = None,
        cursor: int | None = None,
        kinds: Sequence[str] | None = None,
        limit: int | None = None,
    ) -> Flow[t.Events]:
        """Read the log of changes from a cursor, oldest first. With `wait_seconds`, wait for the next
        one."""
        return self.request(
            "events.list", {"wait_seconds": wait_seconds, "cursor": cursor, "kinds": kinds, "limit": limit}
        )


class Files(Group[Driver]):
    @driven
    def attach(
        self,
        *,
        name: str,
        text: str | None = None,
        content_base64: str | None = None,
        comment: str | None = None,
        thread: int | str | None = None,
    ) -> Flow[t.MessagePosted | t.UnseenMessages]:
        """Post a file of up to 2.5 MB, such as a diff or a log, to Slack. Give its content in one form."""
        return self.request(
            "files.attach",
            {
                "name": name,
                "text": text,
                "content_base64": content_base64,
                "comment": comment,
                "thread": thread,
            },
        )

    @driven
    def read(self, *, file: str, offset: int | None = None) -> Flow[t.FileContent]:
        """Read a file that a Slack message lists, of up to 10 MB. Text comes in pieces, from `offset`."""
        return self.request("files.read", {"file": file, "offset": offset})


class Fleet(Group[Driver]):
    @driven
    def pause(
        self, *, agent: str | None = None, reason: str | None = None, duration_seconds: int | None = None
    ) -> Flow[t.OverrideChange]:
        """Close the gate for the fleet or an agent: no new task or prompt starts. Running work goes on.
        Operators may pause any agent, and others their own."""
        return self.request(
            "fleet.pause", {"agent": agent, "reason": reason, "duration_seconds": duration_seconds}
        )

    @driven
    def resume(
        self, *, since: str | datetime | None = None, agent: str | None = None
    ) -> Flow[t.OverrideChange]:
        """End a pause. Waiting takers go on, unless another pause or a budget stops them. Operators may
        end any pause, and others their own."""
        return self.request("fleet.resume", {"since": since, "agent": agent})


class Gate(Group[Driver]):
    @driven
    def check(
        self, *, estimate_usd: float | Decimal | str | None = None, model: str | None = None
    ) -> Flow[t.GateAnswer]:
        """Ask whether the budgets let you start more work now. It reserves nothing; taking a task does."""
        return self.request("gate.check", {"estimate_usd": estimate_usd, "model": model})


class Hooks(Group[Driver]):
    @driven
    def event(
        self,
        *,
        wait_seconds: float | Decimal | None = None,
        host: str,
        session: str,
        project: str | None = None,
        moment: Literal[
            "start",
            "prompt",
            "edit",
            "command",
            "tool",
            "permission",
            "after_tool",
            "check",
            "stop",
            "halt",
            "idle",
            "background",
            "end",
            "usage",
        ],
        subagent: str | None = None,
        resources: Sequence[str] | None = None,
        checkout: str | None = None,
        checkout_branch: str | None = None,
        background: Sequence[str] | None = None,
        reason: str | None = None,
        tool: str | None = None,
        tool_call: str | None = None,
        after_all_tools: bool | None = None,
        branch: str | None = None,
        ends_turn: bool | None = None,
        replaces: str | None = None,
        unprompted: bool | None = None,
        can_deny: bool | None = None,
        resends_usage: bool | None = None,
        usage: Sequence[Mapping[str, Any]] | None = None,
        cursor: str | None = None,
        context_bytes: int | None = None,
        deliver: bool | None = None,
        waker: int | None = None,
        worker_thread: int | None = None,
    ) -> Flow[t.HookAnswer]:
        """Do all that one moment of an agent CLI's turn needs: identity, usage, gate, leases, state and
        inbox. Send `host`, `session` and the `moment`: the first event registers the session.
        Give the answer's `context` to the model, obey its `decision`, and send its `cursor`
        with the next event. The session has an agent's rights, whatever its token's."""
        return self.request(
            "hooks.event",
            {
                "wait_seconds": wait_seconds,
                "host": host,
                "session": session,
                "project": project,
                "moment": moment,
                "subagent": subagent,
                "resources": resources,
                "checkout": checkout,
                "checkout_branch": checkout_branch,
                "background": background,
                "reason": reason,
                "tool": tool,
                "tool_call": tool_call,
                "after_all_tools": after_all_tools,
                "branch": branch,
                "ends_turn": ends_turn,
                "replaces": replaces,
                "unprompted": unprompted,
                "can_deny": can_deny,
                "resends_usage": resends_usage,
                "usage": usage,
                "cursor": cursor,
                "context_bytes": context_bytes,
                "deliver": deliver,
                "waker": waker,
                "worker_thread": worker_thread,
            },
        )


class Inbox(Group[Driver]):
    @driven
    def ack(self, *, ids: Sequence[int]) -> Flow[t.Acknowledged]:
        """Mark inbox items as read. The person who wrote one sees that in Slack."""
        return self.request("inbox.ack", {"ids": ids})

    @driven
    def check_stop(self) -> Flow[t.StopVerdict]:
        """Ask whether you may stop. With nothing unread you may, and are idle from that same moment."""
        return self.request("inbox.check_stop", {})

    @driven
    def list(
        self, *, wait_seconds: float | Decimal | None = None, thread: int | None = None
    ) -> Flow[t.InboxItems]:
        """List your unread messages and notices. They stay until you acknowledge them. Acknowledge a
        message before you reply in its thread, or the reply is handed that message again.
        With `wait_seconds`, an empty inbox waits for the next item."""
        return self.request("inbox.list", {"wait_seconds": wait_seconds, "thread": thread})


class Leases(Group[Driver]):
    @driven
    def acquire(
        self,
        *,
        wait_seconds: float | Decimal | None = None,
        resource: str | None = None,
        resources: Sequence[str] | None = None,
        ttl_seconds: float | Decimal | None = None,
        mode: Literal["exclusive", "shared"] | None = None,
        reason: str | None = None,
        owner: str | None = None,
        files: bool | None = None,
        automatic: bool | None = None,
    ) -> Flow[t.Granted | t.LeaseHeld]:
        """Reserve a name, path or glob so that nobody else uses it meanwhile, or learn who has it and
        until when. Asking again for what you hold renews it. With `wait_seconds` you queue
        for it. Release it when done."""
        return self.request(
            "leases.acquire",
            {
                "wait_seconds": wait_seconds,
                "resource": resource,
                "resources": resources,
                "ttl_seconds": ttl_seconds,
                "mode": mode,
                "reason": reason,
                "owner": owner,
                "files": files,
                "automatic": automatic,
            },
        )

    @driven
    def break_(self, *, lease_id: int, reason: str | None = None) -> Flow[t.Broken | t.NotHeld]:
        """Take a lease away. It is logged, and its holder is told. A lease granted since has another id."""
        return self.request("leases.break", {"lease_id": lease_id, "reason": reason})

    @driven
    def check(self, *, lease_id: int, fencing_token: int) -> Flow[t.LeaseValidity]:
        """Whether a lease is in force under this fencing token. A resource's guard asks before it acts."""
        return self.request("leases.check", {"lease_id": lease_id, "fencing_token": fencing_token})

    @driven
    def list(
        self,
        *,
        resource: str | None = None,
        search: str | None = None,
        holder: str | None = None,
        limit: int | None = None,
        offset: int | None = None,
    ) -> Flow[t.Leases]:
        """List the leases in force and who is waiting, everywhere or where they overlap one resource."""
        return self.request(
            "leases.list",
            {"resource": resource, "search": search, "holder": holder, "limit": limit, "offset": offset},
        )

    @driven
    def priorities(self) -> Flow[t.Priorities]:
        """List the priorities in force, from the config and from operators."""
        return self.request("leases.priorities", {})

    @driven
    def release(
        self,
        *,
        lease_id: int | None = None,
        resource: str | None = None,
        owner: str | None = None,
        any_owner: bool | None = None,
    ) -> Flow[t.Released | t.NotHeld]:
        """Give up a lease of yours, by its id or by its resource. Releasing it twice is harmless."""
        return self.request(
            "leases.release",
            {"lease_id": lease_id, "resource": resource, "owner": owner, "any_owner": any_owner},
        )

    @driven
    def renew(self, *, lease_id: int, ttl_seconds: float | Decimal | None = None) -> Flow[t.Granted]:
        """Extend a lease of yours. If it has ended, this fails with `lease_lost`: stop using the
        resource."""
        return self.request("leases.renew", {"lease_id": lease_id, "ttl_seconds": ttl_seconds})

    @driven
    def set_priority(self, *, name: str, priority: int | None = None) -> Flow[t.Priorities]:
        """Set the priority of an agent name, in place of the config's. It applies to waits that start
        later."""
        return self.request("leases.set_priority", {"name": name, "priority": priority})


class Ledger(Group[Driver]):
    @driven
    def check(self) -> Flow[t.LedgerCheck]:
        """Prove that the books balance and that the gate's totals equal the journal's. It reads every
        entry."""
        return self.request("ledger.check", {})

    @driven
    def entries(
        self,
        *,
        agent: str | None = None,
        identity: str | None = None,
        owner: str | None = None,
        project: str | None = None,
        model: str | None = None,
        task_id: int | None = None,
        period_seconds: int | None = None,
        since: str | datetime | None = None,
        until: str | datetime | None = None,
        first_day: str | None = None,
        last_day: str | None = None,
        time_zone: str | None = None,
        book: Literal["money", "promises", "labour"] | None = None,
        cursor: str | None = None,
        limit: int | None = None,
    ) -> Flow[t.LedgerEntries]:
        """The entries of one book, latest first, with the tokens and rates behind each amount."""
        return self.request(
            "ledger.entries",
            {
                "agent": agent,
                "identity": identity,
                "owner": owner,
                "project": project,
                "model": model,
                "task_id": task_id,
                "period_seconds": period_seconds,
                "since": since,
                "until": until,
                "first_day": first_day,
                "last_day": last_day,
                "time_zone": time_zone,
                "book": book,
                "cursor": cursor,
                "limit": limit,
            },
        )

    @driven
    def explain(self, *, entry_id: int) -> Flow[t.EntryExplanation]:
        """Show how an entry of the money book comes to its amount: each kind of token times its rate."""
        return self.request("ledger.explain", {"entry_id": entry_id})

    @driven
    def totals(
        self,
        *,
        book: Literal["promises", "labour"] | None = None,
        by: Literal["agent", "identity", "owner", "project", "task"] | None = None,
        over: float | Decimal | str | None = None,
        period_seconds: int | None = None,
        since: str | datetime | None = None,
        until: str | datetime | None = None,
        limit: int | None = None,
    ) -> Flow[t.BookTotals]:
        """Open promises or finished labour by agent, project or task, such as promises over $100 by
        agent."""
        return self.request(
            "ledger.totals",
            {
                "book": book,
                "by": by,
                "over": over,
                "period_seconds": period_seconds,
                "since": since,
                "until": until,
                "limit": limit,
            },
        )


class Messages(Group[Driver]):
    @driven
    def post(
        self,
        *,
        wait_seconds: float | Decimal | None = None,
        channel: str | None = None,
        text: str,
        thread: int | str | None = None,
        to: Sequence[str] | str | None = None,
    ) -> Flow[t.MessagePosted | t.UnseenMessages]:
        """Post to Slack under your identity, as a new thread or as a reply. If the thread has messages
        that you have not been shown, you get `unseen_messages` with them and nothing is
        posted: read them, then post again if it still makes sense."""
        return self.request(
            "messages.post",
            {"wait_seconds": wait_seconds, "channel": channel, "text": text, "thread": thread, "to": to},
        )

    @driven
    def search(
        self, *, text: str, channel: str | None = None, limit: int | None = None, offset: int | None = None
    ) -> Flow[t.SearchResults]:
        """Search the Slack history, tasks' results and decisions, in the channels that you may read."""
        return self.request(
            "messages.search", {"text": text, "channel": channel, "limit": limit, "offset": offset}
        )

    @driven
    def tell(self, *, to: str, text: str, thread: int | str | None = None) -> Flow[t.MessagePosted]:
        """Send an agent a message. It also appears in Slack, where the agent can reply and reading is
        marked."""
        return self.request("messages.tell", {"to": to, "text": text, "thread": thread})


class Overview(Group[Driver]):
    @driven
    def get(self, *, limit: int | None = None) -> Flow[t.Overview]:
        """Show who is stuck, on what, and what it costs: budgets, blocked agents, queues, tasks and the
        rest."""
        return self.request("overview.get", {"limit": limit})


class Query(Group[Driver]):
    @driven
    def explain(
        self,
        *,
        version: Literal["1"] | None = None,
        kind: Literal["query", "computation"] | None = None,
        spec: t.QuerySpec | t.ComputationSpec,
        readings: Sequence[str] | None = None,
    ) -> Flow[t.QueryPreview | t.NeedsClarification | t.QueryRejected | t.QueryError]:
        """Check a spec without running it, and get its plan in plain words. It takes queryData's input."""
        return self.request(
            "query.explain", {"version": version, "kind": kind, "spec": spec, "readings": readings}
        )

    @driven
    def replay(
        self, *, hash: str
    ) -> Flow[t.ReplayVerdict | t.NeedsClarification | t.QueryRejected | t.QueryError]:
        """Run an earlier answer's plan again, and say whether it gives the same result. Anyone may
        replay an answer whose sources, fields, rows and function their own policy allows."""
        return self.request("query.replay", {"hash": hash})

    @driven
    def result(
        self, *, result_id: str
    ) -> Flow[t.QueryAnswer | t.ComputationAnswer | t.NeedsClarification | t.QueryRejected | t.QueryError]:
        """Get an earlier answer with all of its rows, up to its limit. Only the caller who asked can."""
        return self.request("query.result", {"result_id": result_id})

    @driven
    def run(
        self,
        *,
        version: Literal["1"] | None = None,
        kind: Literal["query", "computation"] | None = None,
        spec: t.QuerySpec | t.ComputationSpec,
        readings: Sequence[str] | None = None,
    ) -> Flow[t.QueryAnswer | t.ComputationAnswer | t.NeedsClarification | t.QueryRejected | t.QueryError]:
        """Answer a quantitative question exactly, instead of calculating it yourself. A query: {"spec":
        {"source": "sales", "metric": "revenue", "aggregation": "sum", "group_by": "region"}}.
        A computation: {"spec": {"module": "finance", "function": "irr", "args": [[-100, 60,
        60]]}}. At most 25 of total_rows are shown; offset gets the next. If status is
        needs_clarification, choose a candidate or ask the user. Quote replay_hash with a
        figure, so that others can verify it."""
        return self.request(
            "query.run", {"version": version, "kind": kind, "spec": spec, "readings": readings}
        )

    @driven
    def run_on_file(
        self,
        *,
        version: Literal["1"] | None = None,
        kind: Literal["query", "computation"] | None = None,
        spec: t.QuerySpec | t.ComputationSpec,
        readings: Sequence[str] | None = None,
        file: str,
    ) -> Flow[t.QueryAnswer | t.ComputationAnswer | t.NeedsClarification | t.QueryRejected | t.QueryError]:
        """Answer a query from a table that is attached to a message which you may read. The answer has
        all of its rows, up to its limit. It is not kept, so it cannot be replayed."""
        return self.request(
            "query.run_on_file",
            {"version": version, "kind": kind, "spec": spec, "readings": readings, "file": file},
        )


class Schedules(Group[Driver]):
    @driven
    def add(
        self,
        *,
        every: Literal[
            "monday",
            "tuesday",
            "wednesday",
            "thursday",
            "friday",
            "saturday",
            "sunday",
            "day",
            "month",
            "weekday",
        ]
        | None = None,
        day_of_month: int | None = None,
        at: str | None = None,
        time_zone: str | None = None,
        question: str,
        channel: str | None = None,
    ) -> Flow[t.QuerySchedule | t.NeedsClarification | t.QueryRejected | t.QueryError]:
        """Post a question's answer daily, weekly or monthly. It runs under your policy and its
        channel's."""
        return self.request(
            "schedules.add",
            {
                "every": every,
                "day_of_month": day_of_month,
                "at": at,
                "time_zone": time_zone,
                "question": question,
                "channel": channel,
            },
        )

    @driven
    def add_task(
        self,
        *,
        every: Literal[
            "monday",
            "tuesday",
            "wednesday",
            "thursday",
            "friday",
            "saturday",
            "sunday",
            "day",
            "month",
            "weekday",
        ]
        | None = None,
        day_of_month: int | None = None,
        at: str | None = None,
        time_zone: str | None = None,
        title: str,
        details: str | None = None,
        assignee: str | None = None,
        project: str | None = None,
        estimate_usd: float | Decimal | str | None = None,
        max_usd: float | Decimal | str | None = None,
        priority: int | None = None,
    ) -> Flow[t.QuerySchedule]:
        """Make a task again and again. A run is skipped while the last one is still open."""
        return self.request(
            "schedules.add_task",
            {
                "every": every,
                "day_of_month": day_of_month,
                "at": at,
                "time_zone": time_zone,
                "title": title,
                "details": details,
                "assignee": assignee,
                "project": project,
                "estimate_usd": estimate_usd,
                "max_usd": max_usd,
                "priority": priority,
            },
        )

    @driven
    def list(self) -> Flow[t.QuerySchedules]:
        """List your scheduled questions and tasks. Operators see everyone's."""
        return self.request("schedules.list", {})

    @driven
    def remove(self, *, schedule_id: int) -> Flow[t.Ok]:
        """Stop one of your schedules. Operators may stop anyone's."""
        return self.request("schedules.remove", {"schedule_id": schedule_id})


class Slack(Group[Driver]):
    @driven
    def check(self, *, user: str | None = None) -> Flow[t.SlackFindings]:
        """Post, edit, read back and remove each kind of message in the team channel, and say what works."""
        return self.request("slack.check", {"user": user})

    @driven
    def status(self) -> Flow[t.SlackStatus]:
        """Report on this server's connection to Slack, and on the posts that wait."""
        return self.request("slack.status", {})


class Sources(Group[Driver]):
    @driven
    def list(
        self,
        *,
        source: str | None = None,
        capabilitySearch: str | None = None,
        module: str | None = None,
        offset: int | None = None,
    ) -> Flow[t.Capabilities | t.NeedsClarification | t.QueryRejected | t.QueryError]:
        """Call this before writing a spec. With no input or a source: typed fields, row counts, date
        ranges, common values, named metrics and joins. With capabilitySearch (words) or
        module: functions for finance, statistics, forecasts, dates and more. Pass next_offset
        as offset for more."""
        return self.request(
            "sources.list",
            {"source": source, "capabilitySearch": capabilitySearch, "module": module, "offset": offset},
        )


class Spend(Group[Driver]):
    @driven
    def mark_import(self, *, previous: int | None = None) -> Flow[t.ImportMark]:
        """Mark this point in the ledger's history, and say whether an earlier mark is part of that
        history."""
        return self.request("spend.mark_import", {"previous": previous})

    @driven
    def plans(self) -> Flow[t.PlanUse]:
        """How much of each subscription's own windows is used. A window that has since been reset is
        left out."""
        return self.request("spend.plans", {})

    @driven
    def prices(self) -> Flow[t.PriceListStatus]:
        """Say which price list is in use, and how old it is."""
        return self.request("spend.prices", {})

    @driven
    def record(
        self,
        *,
        id: str,
        provider: str | None = None,
        model: str | None = None,
        usage: Mapping[str, Any] | None = None,
        usd: float | Decimal | str | None = None,
        aliases: Sequence[str] | None = None,
        task_id: int | None = None,
        at: str | datetime | None = None,
        service_tier: str | None = None,
        plan_windows: Sequence[t.PlanWindow] | None = None,
    ) -> Flow[t.SpendRecorded]:
        """Book what one response cost. Reporting it again adds nothing, unless the new report is larger."""
        return self.request(
            "spend.record",
            {
                "id": id,
                "provider": provider,
                "model": model,
                "usage": usage,
                "usd": usd,
                "aliases": aliases,
                "task_id": task_id,
                "at": at,
                "service_tier": service_tier,
                "plan_windows": plan_windows,
            },
        )

    @driven
    def record_batch(
        self,
        *,
        project: str | None = None,
        agent: str | None = None,
        records: Sequence[t.SpendRecord],
        whole_sessions: Sequence[str] | None = None,
    ) -> Flow[t.SpendBatchRecorded]:
        """Book many responses in one commit. A record that cannot be priced is named, and stops no
        other."""
        return self.request(
            "spend.record_batch",
            {"project": project, "agent": agent, "records": records, "whole_sessions": whole_sessions},
        )

    @driven
    def record_series(
        self, *, project: str | None = None, agent: str | None = None, series: Sequence[t.UsageSeries]
    ) -> Flow[t.SpendBatchRecorded]:
        """Like `spend.record_batch`, in a compact form for large amounts of usage, and in several
        commits."""
        return self.request("spend.record_series", {"project": project, "agent": agent, "series": series})

    @driven
    def refresh_prices(self) -> Flow[t.PriceListStatus]:
        """Fetch the latest price list, and price new usage by it. What is booked stays as it is."""
        return self.request("spend.refresh_prices", {})

    @driven
    def report(
        self,
        *,
        agent: str | None = None,
        identity: str | None = None,
        owner: str | None = None,
        project: str | None = None,
        model: str | None = None,
        task_id: int | None = None,
        period_seconds: int | None = None,
        since: str | datetime | None = None,
        until: str | datetime | None = None,
        first_day: str | None = None,
        last_day: str | None = None,
        time_zone: str | None = None,
        by: Literal["agent", "identity", "owner", "project", "model", "task", "day"] | None = None,
        limit: int | None = None,
        offset: int | None = None,
    ) -> Flow[t.SpendReport]:
        """Spend over a period by agent, model, task, project or day, optionally narrowed to some of
        them."""
        return self.request(
            "spend.report",
            {
                "agent": agent,
                "identity": identity,
                "owner": owner,
                "project": project,
                "model": model,
                "task_id": task_id,
                "period_seconds": period_seconds,
                "since": since,
                "until": until,
                "first_day": first_day,
                "last_day": last_day,
                "time_zone": time_zone,
                "by": by,
                "limit": limit,
                "offset": offset,
            },
        )

    @driven
    def reprice(self, *, model: str, only_estimated: bool | None = None) -> Flow[t.Corrected]:
        """Price a model's estimated usage again, once the config or the price list has its price."""
        return self.request("spend.reprice", {"model": model, "only_estimated": only_estimated})

    @driven
    def series(
        self, *, scope: str | None = None, period_seconds: int | None = None, points: int | None = None
    ) -> Flow[t.SpendSeries]:
        """Spend over time, and the total that the scope's fullest budget counts, beside its limit."""
        return self.request(
            "spend.series", {"scope": scope, "period_seconds": period_seconds, "points": points}
        )

    @driven
    def void(self, *, entry_id: int, reason: str) -> Flow[t.Corrected]:
        """Take a wrongly reported response out of the totals. Reporting it again does not bring it back."""
        return self.request("spend.void", {"entry_id": entry_id, "reason": reason})


class Stats(Group[Driver]):
    @driven
    def get(
        self,
        *,
        period_seconds: int | None = None,
        time_zone: str | None = None,
        charts: Sequence[Literal["spend", "spenders", "states", "transitions", "churn", "bottlenecks"]]
        | None = None,
    ) -> Flow[t.Stats]:
        """Chart spend, time in each state, transitions, lease churn and waiting, each with its finding."""
        return self.request(
            "stats.get", {"period_seconds": period_seconds, "time_zone": time_zone, "charts": charts}
        )


class Tasks(Group[Driver]):
    @driven
    def assign(self, *, task_id: int, assignee: str | None = None) -> Flow[t.TaskChanged]:
        """Keep a task for one identity or name, or open it to all. Its maker and operators may."""
        return self.request("tasks.assign", {"task_id": task_id, "assignee": assignee})

    @driven
    def cancel(self, *, task_id: int, reason: str | None = None) -> Flow[t.TaskChanged]:
        """Withdraw an open task, and tell its taker. Its maker and operators may."""
        return self.request("tasks.cancel", {"task_id": task_id, "reason": reason})

    @driven
    def create(
        self,
        *,
        title: str,
        details: str | None = None,
        estimate_usd: float | Decimal | str | None = None,
        after: Sequence[int] | None = None,
        after_idle: str | None = None,
        assignee: str | None = None,
        thread: int | str | None = None,
        key: str | None = None,
        project: str | None = None,
        priority: int | None = None,
        max_usd: float | Decimal | str | None = None,
    ) -> Flow[t.TaskCreated]:
        """Add work for exactly one agent to take. If the same work is already open, you get that task
        instead."""
        return self.request(
            "tasks.create",
            {
                "title": title,
                "details": details,
                "estimate_usd": estimate_usd,
                "after": after,
                "after_idle": after_idle,
                "assignee": assignee,
                "thread": thread,
                "key": key,
                "project": project,
                "priority": priority,
                "max_usd": max_usd,
            },
        )

    @driven
    def done(
        self, *, task_id: int, labour: float | Decimal | None = None, result: str | None = None
    ) -> Flow[t.TaskDone | t.UnreadInbox]:
        """Finish a task that you took. While your inbox has unread items, you get those instead."""
        return self.request("tasks.done", {"task_id": task_id, "labour": labour, "result": result})

    @driven
    def fail(self, *, task_id: int, reason: str | None = None) -> Flow[t.TaskChanged]:
        """Give up a task that you took, because it cannot be done. Tasks after it wait until it is
        retried."""
        return self.request("tasks.fail", {"task_id": task_id, "reason": reason})

    @driven
    def get(self, *, task_id: int) -> Flow[t.Task]:
        """One task, with its details and its result."""
        return self.request("tasks.get", {"task_id": task_id})

    @driven
    def hand_back(self, *, task_id: int, reason: str | None = None) -> Flow[t.TaskChanged]:
        """Return a taken task to the queue, unfinished. Its taker, its maker and operators may."""
        return self.request("tasks.hand_back", {"task_id": task_id, "reason": reason})

    @driven
    def list(
        self,
        *,
        states: Sequence[
            Literal[
                "waiting", "ready", "taken", "needs_input", "halted", "stopped", "done", "failed", "cancelled"
            ]
        ]
        | None = None,
        agent: str | None = None,
        newest_first: bool | None = None,
        limit: int | None = None,
        offset: int | None = None,
    ) -> Flow[t.Tasks]:
        """List tasks, by default the open ones, oldest first. A task that is waiting says why."""
        return self.request(
            "tasks.list",
            {
                "states": states,
                "agent": agent,
                "newest_first": newest_first,
                "limit": limit,
                "offset": offset,
            },
        )

    @driven
    def retry(self, *, task_id: int, max_usd: float | Decimal | str | None = None) -> Flow[t.TaskChanged]:
        """Put a failed or cancelled task back in the queue, or let one go on that was stopped or is at
        its limit. Its maker and operators may."""
        return self.request("tasks.retry", {"task_id": task_id, "max_usd": max_usd})

    @driven
    def set_after(
        self, *, task_id: int, after: Sequence[int] | None = None, skip_idle: bool | None = None
    ) -> Flow[t.TaskChanged]:
        """Change what this task waits for. A cycle is refused. Its maker and operators may."""
        return self.request("tasks.set_after", {"task_id": task_id, "after": after, "skip_idle": skip_idle})

    @driven
    def set_project(
        self, *, project: str | None = None, channel: str | None = None
    ) -> Flow[t.ChannelProject]:
        """Give a channel a default project, for the tasks that people make there."""
        return self.request("tasks.set_project", {"project": project, "channel": channel})

    @driven
    def take(
        self,
        *,
        wait_seconds: float | Decimal | None = None,
        task_id: int | None = None,
        ttl_seconds: float | Decimal | None = None,
        worker: bool | None = None,
        project: str | None = None,
    ) -> Flow[t.TaskTaken | t.TaskThrottled | t.NoTask]:
        """Claim a task, if the budget admits it. It stays yours while you keep making calls of any kind.
        End it with tasks.done, tasks.fail or tasks.hand_back."""
        return self.request(
            "tasks.take",
            {
                "wait_seconds": wait_seconds,
                "task_id": task_id,
                "ttl_seconds": ttl_seconds,
                "worker": worker,
                "project": project,
            },
        )


class Threads(Group[Driver]):
    @driven
    def context(
        self,
        *,
        wait_seconds: float | Decimal | None = None,
        channel: str | None = None,
        thread: int | str | None = None,
        max_tokens: int | None = None,
    ) -> Flow[t.ThreadContext]:
        """Read a Slack thread, or the channel's recent talk, oldest first, as a prefix for a prompt.
        Within the size it keeps the root and the newest messages. What it returns counts as
        shown to you."""
        return self.request(
            "threads.context",
            {"wait_seconds": wait_seconds, "channel": channel, "thread": thread, "max_tokens": max_tokens},
        )


class Timeline(Group[Driver]):
    @driven
    def get(
        self,
        *,
        period_seconds: int | None = None,
        search: str | None = None,
        limit: int | None = None,
        offset: int | None = None,
    ) -> Flow[t.Timeline]:
        """Show what state each agent was in over a period that ends now."""
        return self.request(
            "timeline.get",
            {"period_seconds": period_seconds, "search": search, "limit": limit, "offset": offset},
        )


class Tokens(Group[Driver]):
    @driven
    def connect(self, *, flat_rate: bool | None = None) -> Flow[t.NewToken]:
        """Make an agent token owned by the Slack user who asks, and named after them."""
        return self.request("tokens.connect", {"flat_rate": flat_rate})

    @driven
    def create(
        self,
        *,
        name: str,
        owner: str | None = None,
        role: Literal["agent", "operator"] | None = None,
        channels: Sequence[str] | None = None,
        flat_rate: bool | None = None,
    ) -> Flow[t.NewToken]:
        """Make a token. Its name becomes the first part of each of its agents' identities."""
        return self.request(
            "tokens.create",
            {"name": name, "owner": owner, "role": role, "channels": channels, "flat_rate": flat_rate},
        )

    @driven
    def list(self) -> Flow[t.Tokens]:
        """List the tokens in force: all of them for an operator, otherwise one's own."""
        return self.request("tokens.list", {})

    @driven
    def revoke(self, *, token_id: int) -> Flow[t.Ok]:
        """Withdraw a token, at once on every replica. Members can revoke their own."""
        return self.request("tokens.revoke", {"token_id": token_id})

    @driven
    def rotate(self, *, token_id: int) -> Flow[t.NewToken]:
        """Replace a token's secret. Its identities, leases and inboxes stay."""
        return self.request("tokens.rotate", {"token_id": token_id})


class Operations(Session[Driver]):
    @property
    def agents(self) -> Agents[Driver]:
        return Agents(self)

    @property
    def approvals(self) -> Approvals[Driver]:
        return Approvals(self)

    @property
    def audit(self) -> Audit[Driver]:
        return Audit(self)

    @property
    def budgets(self) -> Budgets[Driver]:
        return Budgets(self)

    @property
    def clock(self) -> Clock[Driver]:
        return Clock(self)

    @property
    def conflicts(self) -> Conflicts[Driver]:
        return Conflicts(self)

    @property
    def dashboard(self) -> Dashboard[Driver]:
        return Dashboard(self)

    @property
    def decisions(self) -> Decisions[Driver]:
        return Decisions(self)

    @property
    def events(self) -> Events[Driver]:
        return Events(self)

    @property
    def files(self) -> Files[Driver]:
        return Files(self)

    @property
    def fleet(self) -> Fleet[Driver]:
        return Fleet(self)

    @property
    def gate(self) -> Gate[Driver]:
        return Gate(self)

    @property
    def hooks(self) -> Hooks[Driver]:
        return Hooks(self)

    @property
    def inbox(self) -> Inbox[Driver]:
        return Inbox(self)

    @property
    def leases(self) -> Leases[Driver]:
        return Leases(self)

    @property
    def ledger(self) -> Ledger[Driver]:
        return Ledger(self)

    @property
    def messages(self) -> Messages[Driver]:
        return Messages(self)

    @property
    def overview(self) -> Overview[Driver]:
        return Overview(self)

    @property
    def query(self) -> Query[Driver]:
        return Query(self)

    @property
    def schedules(self) -> Schedules[Driver]:
        return Schedules(self)

    @property
    def slack(self) -> Slack[Driver]:
        return Slack(self)

    @property
    def sources(self) -> Sources[Driver]:
        return Sources(self)

    @property
    def spend(self) -> Spend[Driver]:
        return Spend(self)

    @property
    def stats(self) -> Stats[Driver]:
        return Stats(self)

    @property
    def tasks(self) -> Tasks[Driver]:
        return Tasks(self)

    @property
    def threads(self) -> Threads[Driver]:
        return Threads(self)

    @property
    def timeline(self) -> Timeline[Driver]:
        return Timeline(self)

    @property
    def tokens(self) -> Tokens[Driver]:
        return Tokens(self)
