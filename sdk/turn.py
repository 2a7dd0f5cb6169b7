"""One question to a model, and the posting of its answer. `Agent.turns` and the worker share it."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from towline.sdk.drive import Driven, Driver, Flow, driven
from towline.sdk.errors import ClientError
from towline.sdk.request import log_outage
from towline.sdk.session import Session

if TYPE_CHECKING:
    from towline.sdk.generated.types import InboxItem

MAX_SECOND_THOUGHTS = 3
"""After these an answer is posted anyway, or a busy thread would never get one."""


class Turn(Driven[Driver]):
    def __init__(
        self,
        session: Session[Driver],
        prompt: str,
        thread: int | str | None,
        items: "Sequence[InboxItem]" = (),
        thoughts: int = 0,
    ) -> None:
        self.prompt = prompt
        """What to give the model: the thread's history, then unread messages or your own prompt."""
        self.thread = thread
        """Where an answer belongs."""
        self.items = list(items)
        """The inbox items that this turn answers. They count as read at its reply, or at the next turn."""
        self.driver = session.driver
        self._session: Session[Driver] = session
        self._thoughts = thoughts
        self._is_read = not items
        self._unposted: list[str] = []
        self._unseen: Mapping[str, Any] = {}

    @driven
    def reply(self, text: str, *, regardless: bool = False) -> Flow[bool]:
        """Post in the turn's thread, or start one. Returns whether it was posted.

        If others have written there meanwhile, it is not, unless `regardless`. The next turn then shows the
        model their messages and this text, and asks for the answer again.
        """
        while regardless or not self._unposted:
            answer = yield from self._session.request("messages.post", {"text": text, "thread": self.thread})
            if answer["status"] == "ok":
                self.thread = answer["thread"]
                try:
                    yield from self.mark_read()
                except ClientError as error:
                    log_outage(error, "The reply was posted, but what it answers is still unread")
                return True
            # With no messages, the thread is still being fetched from Slack.
            if answer["messages"] and not regardless and self._thoughts < MAX_SECOND_THOUGHTS:
                self._unseen = answer
                break
        self._unposted.append(text)
        return False

    def mark_read(self) -> Flow[None]:
        if not self._is_read:
            yield from self._session.request("inbox.ack", {"ids": [item["id"] for item in self.items]})
            self._is_read = True

    def second_thought(self) -> Flow["Turn[Driver] | None"]:
        """The turn that must follow if a reply was not posted."""
        if not self._unposted:
            return None
        prompt = _joined(
            self.prompt,
            "Your answer, not yet posted:\n" + "\n".join(self._unposted),
            f"New since:\n{self._unseen['prompt']}",
            "Give the answer to post now.",
        )
        items = self.items + (yield from _items_shown(self._session, self._unseen))
        return Turn(self._session, prompt, self.thread, items, self._thoughts + 1)


def asked_turn(
    session: Session[Driver], prompt: str, thread: int | str | None, max_tokens: int | None = None
) -> Flow[Turn[Driver]]:
    """A turn for `prompt`, after the thread's history or else the channel's recent talk."""
    history = yield from session.request("threads.context", {"thread": thread, "max_tokens": max_tokens})
    items = (yield from _items_shown(session, history)) if thread else []
    return Turn(session, _joined(history["prompt"], prompt), thread, items)


def inbox_turn(
    session: Session[Driver], inbox: Mapping[str, Any], max_tokens: int | None = None
) -> Flow[Turn[Driver]]:
    """A turn for the oldest unread item, together with the others of its thread."""
    thread = inbox["items"][0]["thread"]
    if any(item["thread"] != thread for item in inbox["items"]):
        inbox = yield from session.request("inbox.list", {"thread": thread or 0})
    if not thread:
        return Turn(session, inbox["prompt"], None, inbox["items"])
    history = yield from session.request("threads.context", {"thread": thread, "max_tokens": max_tokens})
    return Turn(session, _joined(history["prompt"], inbox["prompt"]), thread, inbox["items"])


def _items_shown(session: Session[Any], shown: Mapping[str, Any]) -> Flow["list[InboxItem]"]:
    """What a prompt already holds needs no turn of its own."""
    texts = {(message["message_id"], message["text"]) for message in shown["messages"]}
    inbox = yield from session.request("inbox.list", {"thread": shown["thread"]})
    return [item for item in inbox["items"] if (item["message_id"], item["text"]) in texts]


def _joined(*parts: str) -> str:
    return "\n\n".join(part.rstrip("\n") for part in parts if part)
