"""Shows an agent its messages within a size, and marks them read only when the cursor comes back."""

from collections.abc import Sequence

from pydantic import BaseModel, ValidationError

from towline.core.base.errors import Invalid
from towline.core.base.models import Id
from towline.core.conversation.inbox.delivery import InboxItem, acknowledge, edited_since, render_items
from towline.core.conversation.threads.history import Digest, channel_talk, thread_news
from towline.core.conversation.threads.threads import existing_threads, mark_shown
from towline.core.memory.briefing import decisions_for
from towline.core.store.transaction import Tx

MIN_DIGEST_BYTES = 700
TALK_BYTES = 5_000


class Cursor(BaseModel):
    """It needs no signature: an agent that forges one only marks its own messages as read."""

    reader: str
    seq: Id
    items: list[Id] = []
    marks: dict[Id, Id] = {}


def confirm(tx: Tx, text: str) -> None:
    try:
        cursor = Cursor.model_validate_json(text)
    except ValidationError:
        raise Invalid("The cursor is not one that hooks.event gave out.", code="bad_cursor") from None
    if cursor.reader != tx.caller.id:
        return
    edited = set(edited_since(tx, cursor.items, cursor.seq))
    acknowledge(tx, cursor.reader, set(cursor.items) - edited)
    marks = {thread_id: cursor.marks[thread_id] for thread_id in existing_threads(tx, cursor.marks)}
    mark_shown(tx, cursor.reader, marks)


class AgentContext:
    def __init__(self, tx: Tx, max_bytes: int) -> None:
        self.text = ""
        self._tx, self._max_bytes = tx, max_bytes
        self._items: list[int] = []
        self._marks: dict[int, int] = {}
        self._messages: set[int] = set()

    @property
    def cursor(self) -> str | None:
        if not (self._items or self._marks):
            return None
        seq = self._tx.counter("messages")
        return Cursor(
            reader=self._tx.caller.id, seq=seq, items=self._items, marks=self._marks
        ).model_dump_json()

    @property
    def _room(self) -> int:
        return self._max_bytes - len(self.text.encode())

    def say(self, text: str) -> None:
        """Words of our own, cut only if names in them are very long."""
        if len(text.encode()) >= self._room:
            ending = " (the rest is left out)"
            text = text.encode()[: self._room - len(ending) - 1].decode(errors="ignore") + ending
        self.text += f"{text}\n"

    def inbox(self, items: Sequence[InboxItem]) -> None:
        text, self._items = render_items(items, self._room)
        self._messages = {item.message_id for item in items if item.message_id}
        self.text += text

    def thread_news(self) -> None:
        if self._room >= MIN_DIGEST_BYTES:
            self._add(thread_news(self._tx, self._room, self._messages))

    def decisions(self, project: str | None) -> None:
        """They get half of the room, which leaves the rest for the channel's talk."""
        self.text += decisions_for(self._tx, project, self._room // 2)

    def channel_talk(self) -> None:
        self._add(channel_talk(self._tx, min(self._room, TALK_BYTES)))

    def _add(self, digest: Digest) -> None:
        self.text += digest.prompt
        self._marks |= digest.marks
