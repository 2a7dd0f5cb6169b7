"""Tasks whose titles are much like a new one's."""

from functools import lru_cache
from typing import NamedTuple

from sqlalchemy import bindparam, select, union_all

from towline.core.base.clock import DAY
from towline.core.search.words import stems_in
from towline.core.store.sql import Query
from towline.core.store.transaction import Tx
from towline.core.tasks.models import SimilarTask
from towline.core.tasks.rights import may_see
from towline.core.tasks.rows import OPEN, TaskRow, TaskState
from towline.core.tasks.tables import tasks

COMPARED_PER_STATE = 200
MAX_NAMED = 3
MIN_LIKENESS = 2 / 3
JUST_DONE = 7 * DAY

_FILLERS = stems_in("a an the to of in on for and is it our this that please")


class _Title(NamedTuple):
    id: int
    title: str
    state: TaskState
    project: str | None
    channel: str | None
    ended_at: int | None


_c = tasks.c
_newest = select(*(_c[name] for name in _Title._fields)).order_by(_c.id.desc()).limit(bindparam("most"))
_RECENT = Query(
    union_all(*(select(_newest.where(_c.state == state).subquery()) for state in (*OPEN, "done"))), _Title
)


def similar_to(tx: Tx, task: TaskRow) -> list[SimilarTask]:
    """Those that are open or were just done and that the caller may see, the most alike first."""
    words, alike = _words_of(task.title), []
    for other in tx.all(_RECENT, most=COMPARED_PER_STATE):
        if (likeness := _likeness(words, _words_of(other.title))) >= MIN_LIKENESS:
            alike.append((likeness, other))
    similar = []
    for _, other in sorted(alike, reverse=True):
        projects = {each.casefold() for each in (task.project, other.project) if each}
        is_recent = other.ended_at is None or other.ended_at > tx.now - JUST_DONE
        if other.id != task.id and len(projects) < 2 and is_recent and may_see(tx, other.channel):
            similar.append(SimilarTask(task_id=other.id, title=other.title, state=other.state))
        if len(similar) == MAX_NAMED:
            break
    return similar


def warning_of(similar: list[SimilarTask]) -> str:
    """Sentences to add to an answer. The titles are others' words, so they stay in their own field."""
    return "".join(
        f" Task {each.task_id} is very similar, and {'was just done' if each.state == 'done' else 'is open'}."
        for each in similar
    )


@lru_cache(maxsize=2_000)
def _words_of(title: str) -> frozenset[str]:
    return frozenset(stems_in(title) - _FILLERS)


def _likeness(one: frozenset[str], other: frozenset[str]) -> float:
    """The share of their words that both have. With different numbers, as of two issues, they differ."""
    if not (shared := len(one & other)):
        return 0
    likeness = shared / (len(one) + len(other) - shared)
    if likeness >= MIN_LIKENESS and _has_a_number(one - other) and _has_a_number(other - one):
        return 0
    return likeness


def _has_a_number(words: frozenset[str]) -> bool:
    return any(char.isdigit() for word in words for char in word)
