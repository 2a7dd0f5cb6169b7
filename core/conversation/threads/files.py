"""Files in threads. Slack keeps them: Towline holds an agent's file only until Slack has it."""

import base64
import mimetypes
import re
from typing import Annotated, Any, NamedTuple

from pydantic import Field
from sqlalchemy import bindparam, delete, insert, select, update

from towline.core.base.errors import Invalid, TooLarge
from towline.core.base.models import Output
from towline.core.base.redaction import hide_secrets
from towline.core.conversation.outbox.tables import uploads
from towline.core.store.sql import Query, Sql
from towline.core.store.transaction import Tx

MAX_ATTACHED_BYTES = 2_500_000
"""In base64, this fits in one request."""
MAX_FETCHED_BYTES = 10_000_000
MAX_FILE_NAME_CHARS = 100

FileId = Annotated[str, Field(pattern=r"^[0-9]{1,15}-[0-9]{1,2}$")]
"""A message's id, and the file's number in it. So whoever may read the message may read the file."""

_UNSAFE_IN_A_NAME = re.compile(r"[^\w .,+=@()-]")
_this = uploads.c.message_id == bindparam("message")
_ADD = Sql(insert(uploads))
_DROP = Sql(delete(uploads).where(_this))
_HANDED_OVER = Sql(update(uploads).where(_this).values(slack_id=bindparam("known_as")))


class Upload(NamedTuple):
    content: str
    """In base64."""
    slack_id: str | None


_FIND = Query(select(uploads.c.content, uploads.c.slack_id).where(_this), Upload)


class File(NamedTuple):
    """A file as a message's extras describe it."""

    name: str
    media_type: str
    size: int
    slack_id: str | None = None


class AttachedFile(Output):
    file: str
    """Pass this to `files.read`."""
    name: str
    media_type: str
    size: int


def files_in(extras: dict[str, Any]) -> list[File]:
    return [File(*fields) for fields in extras.get("files", [])]


def listed(message_id: int, extras: dict[str, Any]) -> list[AttachedFile]:
    return [
        AttachedFile(
            file=f"{message_id}-{number}", name=file.name, media_type=file.media_type, size=file.size
        )
        for number, file in enumerate(files_in(extras), 1)
    ]


def safe_name(name: str) -> str:
    """A name that cannot be taken for a path, an option or markup."""
    last = re.split(r"[/\\]", name)[-1]
    return _UNSAFE_IN_A_NAME.sub("_", last)[-MAX_FILE_NAME_CHARS:].lstrip(". -") or "file"


def as_text(content: bytes) -> str | None:
    """The content if it is UTF-8 text."""
    try:
        return None if b"\x00" in content else content.decode()
    except UnicodeDecodeError:
        return None


def prepare(name: str, content: bytes) -> tuple[File, bytes]:
    """Check a file that is to be attached, and hide the secrets in it if it is text."""
    if not content:
        raise Invalid("The file is empty, and Slack takes no empty file.")
    if len(content) > MAX_ATTACHED_BYTES:
        raise TooLarge(f"The file has {len(content):,} bytes, and the limit is {MAX_ATTACHED_BYTES:,}.")
    name, fallback = safe_name(name), "application/octet-stream"
    if b"\x00" not in content:
        # A log may have a stray byte that is not UTF-8, and keeps it.
        content = hide_secrets(content.decode(errors="surrogateescape")).encode(errors="surrogateescape")
        fallback = "text/plain"
    return File(name, mimetypes.guess_type(name)[0] or fallback, len(content)), content


def hold(tx: Tx, message_id: int, content: bytes) -> None:
    tx.run(_ADD, message_id=message_id, content=base64.b64encode(content).decode(), slack_id=None)


def held(tx: Tx, message_id: int) -> Upload | None:
    return tx.first(_FIND, message=message_id)


def handed_over(tx: Tx, message_id: int, slack_id: str) -> None:
    """Slack has the bytes, and has yet to show them in the thread."""
    tx.run(_HANDED_OVER, message=message_id, known_as=slack_id)


def release(tx: Tx, message_id: int) -> None:
    tx.run(_DROP, message=message_id)
