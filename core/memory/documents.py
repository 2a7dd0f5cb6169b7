"""Messages, tasks and decisions in the one shape that is indexed and found."""

from collections.abc import Collection
from typing import NamedTuple

from towline.core.conversation.rows import Kind, MessageRow
from towline.core.conversation.threads import files
from towline.core.conversation.threads.channels import PRIVATE
from towline.core.conversation.threads.lookup import kept_messages
from towline.core.conversation.threads.messages import UNSENT, extras_of
from towline.core.identity.trust import NOBODYS
from towline.core.memory.decisions import find_decisions
from towline.core.memory.rows import DecisionRow
from towline.core.search import index
from towline.core.store.transaction import Tx
from towline.core.tasks.lifecycle import find_tasks
from towline.core.tasks.rows import TaskRow


class Document(NamedTuple):
    source: index.Kind
    id: int
    text: str
    speaker: str
    kind: Kind
    authority: str
    at: int
    channel: str | None
    """None if everyone may read it."""
    thread_id: int | None
    ts: str | None = None
    project: str | None = None


def load(tx: Tx, source: index.Kind, ids: Collection[int]) -> list[Document]:
    """Those of them that still exist and are meant to be found. Checks no access."""
    if source is index.Kind.MESSAGE:
        return [_of_message(row) for row in kept_messages(tx, ids) if _is_searchable(row)]
    if source is index.Kind.TASK:
        return [_of_task(row) for row in find_tasks(tx, ids)]
    return [_of_decision(row) for row in find_decisions(tx, ids) if row.maker]


def _is_searchable(message: MessageRow) -> bool:
    """A command or a task's notice repeats what is found anyway, and a notice that is edited is a status."""
    if message.kind != "towline":
        return not extras_of(message).get("command")
    is_of_a_task = extras_of(message).get("notice", "").startswith("task.")
    return not (is_of_a_task or message.replace_key or message.channel.startswith(PRIVATE))


def _of_message(row: MessageRow) -> Document:
    names = [file.name for file in files.files_in(extras_of(row)) if file.name not in row.text]
    text = "\n".join([row.text, *names])
    at = row.position if row.position < UNSENT else row.stored_at
    return Document(
        index.Kind.MESSAGE,
        row.id,
        text,
        row.speaker,
        row.kind,
        row.authority,
        at,
        row.channel,
        row.thread_id,
        ts=row.ts,
    )


def _of_task(row: TaskRow) -> Document:
    """A task that has ended is spoken by its last taker. It is several people's words, so instructs none."""
    outcome = row.outcome if row.ended_at else None
    text = "\n".join(filter(None, [row.title, outcome, row.details]))
    author, speaker = row.creator, row.creator_label
    if row.ended_at and row.taken_by and row.taken_by_label:
        author, speaker = row.taken_by, row.taken_by_label
    kind: Kind = "person" if author.startswith("slack:") else "agent"
    at = row.ended_at or row.created_at
    return Document(
        index.Kind.TASK,
        row.id,
        text,
        speaker,
        kind,
        NOBODYS,
        at,
        row.channel,
        row.thread_id,
        None,
        row.project,
    )


def _of_decision(row: DecisionRow) -> Document:
    return Document(
        index.Kind.DECISION,
        row.id,
        row.text,
        row.maker_label or "",
        "person",
        row.authority,
        row.at,
        row.channel,
        row.thread_id,
        project=row.project,
    )
