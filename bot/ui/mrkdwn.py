"""Values as Slack's mrkdwn. Whatever a person or an agent wrote goes through `words` or `code`."""

import re
from datetime import datetime

from towline.bot.text import escape
from towline.core.base.clock import SECOND
from towline.core.base.redaction import hide_secrets
from towline.core.base.sentence import SentenceField
from towline.core.base.units import spell_duration

_MARKUP = re.compile(
    r"`(?P<span>[^`\n]+)`|`|(?<![^\W_])(?:(?P<mark>[*_~])[^`\n]{1,200}?(?P=mark)+|:[a-z0-9_+-]+:)(?![^\W_])"
)
_COMMAND_FOR = {"tasks.list": "tasks", "tokens.list": "tokens"}
"""The subcommand to name where a message names an operation."""


def clip(text: str, most: int) -> str:
    return text if len(text) <= most else text[: most - 1] + "…"


def one_line(text: str, most: int) -> str:
    return clip(" ".join(hide_secrets(text).split()), most)


def prose(text: str) -> str:
    """Text that can neither ping, link nor restyle. Slack has no escape for `*` or `_` but a code span."""
    return _MARKUP.sub(_as_written, escape(text))


def words(text: str, most: int = 200) -> str:
    """A title or a reason, on one line so that it cannot pass for the next row of a list."""
    return prose(one_line(text, most))


def code(text: str, most: int = 120) -> str:
    """A name, shown character for character."""
    return f"`{escape(one_line(text, most)).replace('`', 'ˋ') or ' '}`"


def who(caller_id: str, label: str) -> str:
    """A person by name, and an agent by its identity."""
    return words(label) if caller_id.startswith("slack:") else code(label)


def because(reason: str | None) -> str:
    return f": {words(reason)}" if reason and reason.strip() else ""


def when(moment: datetime) -> str:
    """A time that each reader's Slack shows in their own zone."""
    return f"<!date^{int(moment.timestamp())}^{{date_short_pretty}} at {{time}}|{moment:%Y-%m-%d %H:%M} UTC>"


def sentence_field(field: SentenceField) -> str:
    if field.kind == "time":
        return when(datetime.fromisoformat(field.value))
    if field.kind == "person":
        return f"<@{field.value}>"
    command = _COMMAND_FOR.get(field.value)
    return f"`/towline {command}`" if command else prose(field.text)


def span(seconds: float) -> str:
    return spell_duration(round(seconds * SECOND))


def _as_written(match: re.Match[str]) -> str:
    if match["span"]:
        return match[0]
    return "ˋ" if match[0] == "`" else f"`{match[0]}`"
