"""Making a task, unless the same work is already open."""

import hashlib
import json
import unicodedata
from typing import NamedTuple

from sqlalchemy import bindparam, insert, select

from towline.core.base.caller import Role
from towline.core.base.errors import Invalid
from towline.core.base.units import to_nanos
from towline.core.conversation.threads.threads import find_thread, open_thread
from towline.core.identity.lookup import project_of
from towline.core.identity.states import is_idle
from towline.core.identity.trust import authority_of
from towline.core.ledger.promises import assign_promise, open_promise
from towline.core.search import index
from towline.core.store.sql import Query, Sql
from towline.core.store.transaction import Tx
from towline.core.tasks import dependencies
from towline.core.tasks.lifecycle import report, settle, stored
from towline.core.tasks.models import CreateTask, TaskCreated
from towline.core.tasks.projects import default_project, what_holds
from towline.core.tasks.rights import known_agent, lane_of, visible
from towline.core.tasks.rows import TaskRow, TaskState
from towline.core.tasks.similar import similar_to, warning_of
from towline.core.tasks.tables import tasks
from towline.core.tasks.views import view


class NewTask(NamedTuple):
    id: int
    title: str
    assignee: str | None
    project: str | None
    thread_id: int | None
    channel: str | None
    creator: str
    creator_label: str
    authority: str
    priority: int
    max_nanos: int | None
    details: str | None = None
    state: TaskState = "ready"
    estimate_nanos: int | None = None
    after_idle: str | None = None
    awaits_idle: bool = False
    key_digest: str | None = None
    title_digest: str = ""
    creator_token_id: int | None = None
    worker: str | None = None
    follows: int | None = None


_c = tasks.c
_ADD = Sql(insert(tasks))
_open = select(tasks).where(_c.ended_at.is_(None)).limit(1)
_SAME_KEY = Query(_open.where(_c.key_digest == bindparam("digest")), TaskRow)
_SAME_TITLE = Query(_open.where(_c.title_digest == bindparam("digest")), TaskRow)


def open_twin(tx: Tx, key_digest: str | None, title_digest: str) -> TaskRow | None:
    """The open task that is the same work."""
    twin = tx.first(_SAME_KEY if key_digest else _SAME_TITLE, digest=key_digest or title_digest)
    twin = twin and settle(tx, twin)
    return twin if twin and twin.ended_at is None else None


def create(tx: Tx, args: CreateTask) -> TaskCreated:
    caller, title = tx.caller, args.title.strip()
    if not title:
        raise Invalid("A task needs a title that says what to do.")
    thread = None if args.thread is None else find_thread(tx, args.thread)
    thread_id, channel = thread and thread.id, thread.channel if thread and not thread.team else None
    earlier = [visible(tx, each) for each in set(args.after)]
    authority = authority_of(caller)
    assignee = args.assignee and known_agent(tx, args.assignee, authority, channel)
    after_idle = args.after_idle and known_agent(tx, args.after_idle)

    # A key is told apart by channel, or its answer would show a task to someone who may not see it.
    key_digest = args.key and _digest(args.key, channel)
    title_digest = _digest(" ".join(title.split()), thread_id)
    if twin := open_twin(tx, key_digest, title_digest):
        message = f"The same work is already open as task {twin.id}, so nothing was added."
        return TaskCreated(status="exists", task_id=twin.id, message=message, task=view(tx, twin))

    task_id = tx.next_id("tasks")
    awaits_idle = after_idle is not None and not is_idle(tx, after_idle)
    text = f"Task {task_id} from {caller.label}{f' for {assignee}' if assignee else ''}: {title}"
    if thread is None and caller.slack_user:
        thread_id = open_thread(tx, "task.created", text, data={"task_id": task_id})
    new = NewTask(
        id=task_id,
        title=title,
        details=args.details,
        state="waiting" if awaits_idle or any(each.state != "done" for each in earlier) else "ready",
        assignee=assignee,
        project=args.project
        or project_of(tx, caller.identity)
        or default_project(tx, thread.channel if thread else caller.slack_channel),
        estimate_nanos=None if args.estimate_usd is None else to_nanos(args.estimate_usd),
        thread_id=thread_id,
        channel=channel,
        after_idle=after_idle,
        awaits_idle=awaits_idle,
        key_digest=key_digest,
        title_digest=title_digest,
        creator=caller.id,
        creator_label=caller.label,
        creator_token_id=caller.token_id,
        authority=authority,
        priority=args.priority,
        max_nanos=None if args.max_usd is None else to_nanos(args.max_usd),
    )
    task = add(tx, new)
    dependencies.add(tx, task_id, args.after)
    report(tx, task, "task.created", text if thread and caller.slack_user else None, assignee=assignee)
    # An agent may make tasks by the thousand, and learns of the gate when it takes one.
    for_a_person = caller.role is not Role.AGENT
    shown = view(tx, task, ask_the_gate=for_a_person)
    similar = similar_to(tx, task)
    return TaskCreated(
        status="created",
        task_id=task_id,
        message=f"Task {task_id} is {task.state}.{warning_of(similar)}",
        similar=similar,
        task=shown,
        held=what_holds(tx, task, shown) if for_a_person else None,
    )


def add(tx: Tx, new: NewTask) -> TaskRow:
    lane = lane_of(new.assignee, new.authority, new.channel, new.project, new.priority)
    derived = {
        "lane": lane,
        "ready_in": lane if new.state == "ready" else None,
        "estimate_nanos": open_promise(tx, new.id, new.estimate_nanos, new.project, at_most=new.max_nanos),
        "created_at": tx.now,
        "changed_at": tx.now,
        "expiries": 0,
        "parked": False,
    }
    tx.run(_ADD, **dict.fromkeys(_c.keys()) | new._asdict() | derived)
    index.mark_changed(tx, index.Kind.TASK, new.id)
    if new.assignee:
        assign_promise(tx, new.id, new.assignee)
    if new.state == "ready":
        tx.wake(dependencies.queue_topic(new.assignee))
    return stored(tx, new.id)


def _digest(text: str, place: int | str | None) -> str:
    return hashlib.sha256(json.dumps([unicodedata.normalize("NFC", text), place]).encode()).hexdigest()[:32]
