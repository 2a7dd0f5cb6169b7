from typing import Annotated, Literal

from pydantic import Field

from towline.core.base.caller import PEOPLE, TEAM
from towline.core.base.models import MAX_WAIT_SECONDS, Input, Name, Ok, Output, Refusal, Text, Waitable
from towline.core.conversation.inbox.routing import MAX_RECIPIENTS
from towline.core.conversation.outbox.connection import SlackConnection
from towline.core.conversation.rows import Thread
from towline.core.conversation.threads import gaps, history
from towline.core.conversation.threads.posting import Receipt, publish
from towline.core.conversation.threads.prompt import ThreadMessage
from towline.core.conversation.threads.threads import ThreadRef, awaits_history, find_thread, mark_shown
from towline.core.registry import write
from towline.core.store.transaction import Tx

BYTES_PER_TOKEN = 3
MIN_CONTEXT_BYTES = 600
MAX_CONTEXT_TOKENS = 100_000
MAX_UNSEEN_BYTES = 120_000


class InThread(Waitable):
    wait_seconds: float = Field(default=5, ge=0, le=MAX_WAIT_SECONDS)
    """How long to wait if the thread must first be fetched from Slack."""
    channel: Name | None = None
    """A channel's id or name. The default is the team channel."""


class PostMessage(InThread):
    text: Text
    """Markdown. An agent's name or identity in it puts the message in that agent's inbox."""
    thread: ThreadRef | None = None
    """The thread to reply in: its id, a Slack `ts` or a permalink. Without one, the post starts a thread."""
    to: Annotated[list[Name], Field(max_length=MAX_RECIPIENTS)] | Name = Field(default=[])
    """Identities, or names: a name reaches one of its instances."""


class MessagePosted(Ok):
    message_id: int
    thread: int
    recipients: list[str]
    """The identities and names whose inboxes have it."""
    muted: bool
    """True if agents have talked too long in this thread, which fills no inbox until a person writes."""
    undelivered: list[str]
    """Why it did not reach agents that its text names, such as a misspelt `@name`."""


class Transcript(Output):
    prompt: str
    """The messages as text for a model, each quoted under its speaker."""
    messages: list[ThreadMessage]
    omitted: int
    """How many messages did not fit."""


class UnseenMessages(Transcript, Refusal):
    """Nothing was posted. Read these, then post again."""

    status: Literal["unseen_messages"] = "unseen_messages"
    thread: int


class ReadContext(InThread):
    thread: ThreadRef | None = None
    """A thread's id, a Slack `ts` or a permalink. Without one, you get the channel's recent talk."""
    max_tokens: int = Field(default=8_000, ge=1, le=MAX_CONTEXT_TOKENS)
    """The size of the prompt, at three bytes a token. Less than 200 counts as 200."""


class ThreadContext(Transcript):
    thread: int | None
    complete: bool
    """False while Slack may have messages that are not here: it has yet to send them, or is unreachable."""


class TellAgent(Input):
    to: Name
    """An identity, or a name: one of its instances gets the message, now or when one starts."""
    text: Text
    thread: ThreadRef | None = None
    """The thread to write in. Without one, the message starts a thread in the team channel."""


@write("messages.post", TEAM, needs_identity=True, tool="postMessage")
def post(tx: Tx, args: PostMessage) -> MessagePosted | UnseenMessages:
    """Post to Slack under your identity, as a new thread or as a reply.

    If the thread has messages that you have not been shown, you get `unseen_messages` with them and nothing
    is posted: read them, then post again if it still makes sense.
    """
    thread = None if args.thread is None else find_thread(tx, args.thread, args.channel)
    if thread is not None and (unseen := unseen_in(tx, thread)):
        return unseen
    to = [args.to] if isinstance(args.to, str) else args.to
    return as_posted(publish(tx, args.text, thread, args.channel, to))


@write("messages.tell", PEOPLE)
def tell(tx: Tx, args: TellAgent) -> MessagePosted:
    """Send an agent a message. It also appears in Slack, where the agent can reply and reading is marked."""
    thread = None if args.thread is None else find_thread(tx, args.thread)
    return as_posted(publish(tx, args.text, thread, to=[args.to]))


@write("threads.context", TEAM, remember=False, tool="readThread")
def context(tx: Tx, args: ReadContext) -> ThreadContext:
    """Read a Slack thread, or the channel's recent talk, oldest first, as a prefix for a prompt.

    Within the size it keeps the root and the newest messages. What it returns counts as shown to you.
    """
    max_bytes = max(args.max_tokens * BYTES_PER_TOKEN, MIN_CONTEXT_BYTES)
    thread = None if args.thread is None else find_thread(tx, args.thread, args.channel)
    if thread is not None:
        thread = gaps.recheck_if_in_doubt(tx, thread)
    if thread is None:
        digest = history.channel_talk(tx, max_bytes, args.channel)
    elif awaits_history(tx, thread):
        digest = history.Digest("", [], 0, {})
    else:
        digest = history.thread_history(tx, thread, max_bytes)
    if tx.caller.identity:
        mark_shown(tx, tx.caller.identity, digest.marks)
    return ThreadContext(
        prompt=digest.prompt,
        messages=digest.messages,
        omitted=digest.omitted,
        thread=thread.id if thread else None,
        complete=(thread is None or thread.history != "wanted")
        and not tx.services[SlackConnection].is_cut_off,
    )


def unseen_in(tx: Tx, thread: Thread) -> UnseenMessages | None:
    """What the calling agent must read before it may reply in the thread."""
    if tx.caller.identity is None:
        return None
    if awaits_history(tx, thread):
        return UnseenMessages(thread=thread.id, prompt="", messages=[], omitted=0)
    new = history.unseen(tx, thread, MAX_UNSEEN_BYTES)
    if not new.messages:
        return None
    mark_shown(tx, tx.caller.identity, new.marks)
    return UnseenMessages(thread=thread.id, prompt=new.prompt, messages=new.messages, omitted=new.omitted)


def as_posted(receipt: Receipt) -> MessagePosted:
    return MessagePosted(
        message_id=receipt.message_id,
        thread=receipt.thread_id,
        recipients=receipt.recipients,
        muted=receipt.muted,
        undelivered=receipt.undelivered,
    )
