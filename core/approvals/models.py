"""What the approvals operations take and answer."""

from datetime import datetime
from typing import Annotated, Self

from pydantic import Field, model_validator

from towline.core.approvals.rows import Kind, State
from towline.core.base.models import MAX_TEXT_CHARS, Id, Input, Name, Output, Storable, Text, Waitable

MAX_SHOWN_CHARS = 8_000
"""What one Slack message can show whole, with room left for the buttons."""
MAX_OPTIONS = 10
MAX_ANSWER_CHARS = 3_000

Option = Annotated[str, Field(min_length=1, max_length=200, pattern=r"\S"), Storable]


class Ask(Waitable):
    text: Annotated[Text, Field(max_length=MAX_SHOWN_CHARS // 2, pattern=r"\S")]
    options: list[Option] = Field(default=[], max_length=MAX_OPTIONS)
    """Answers to offer as buttons."""
    task_id: Id | None = None
    """Your task that needs the answer."""


class Relay(Waitable):
    key: Name
    """Your own random name for this request. Send it again to go on waiting."""
    kind: Kind = "permission"
    tool: Name | None = None
    text: Annotated[str, Field(min_length=1, max_length=MAX_TEXT_CHARS, repr=False), Storable]
    """The exact command, file or question."""
    options: list[Option] = Field(default=[], max_length=MAX_OPTIONS)
    whole: bool = True
    """False if `text` leaves anything out. It can then be denied, but not allowed."""
    at_keyboard: bool = False
    """The agent's terminal asks too, so Slack is asked only after a delay."""
    subagent: Name | None = None
    tool_call: Name | None = None
    """A later `hooks.event` with the same value shows that the keyboard allowed it."""


class Withdraw(Input):
    key: Name
    at_keyboard: bool = False
    """It was answered at the agent's terminal."""


class WhichApproval(Waitable):
    approval_id: Id


class Answer(Input):
    approval_id: Id
    allow: bool | None = None
    """For a permission. False also declines a question."""
    answer: Annotated[Text, Field(max_length=MAX_ANSWER_CHARS, pattern=r"\S")] | None = None
    """The reply to a question, or the reason for a denial."""

    @model_validator(mode="after")
    def _says_something(self) -> Self:
        if self.allow is None and self.answer is None:
            raise ValueError("give `allow` or `answer`")
        return self


class Outcome(Output):
    approval_id: int
    state: State
    """Only `allowed` means yes. `open` means that nobody has answered yet."""
    answer: str | None
    """The reply, or the reason for a denial."""
    answered_by: str | None


class Approval(Output):
    approval_id: int
    identity: str
    kind: Kind
    tool: str | None
    text: str
    options: list[str]
    whole: bool
    """If false, the text is not all that was asked for, and it can only be denied."""
    task_id: int | None
    asked_at: datetime


class Approvals(Output):
    approvals: list[Approval]
    """Oldest first."""
    total: int
