"""The ways in which work on a task ends, and how to tell them from what an agent says."""

import re
from datetime import datetime, timedelta
from typing import Literal, NamedTuple

STATUS_RULE = (
    "End your last message with one of these lines, which the worker reads and removes:\n"
    "STATUS: finished (all that was asked is done)\n"
    "STATUS: question (you need a person's answer, and have asked for it above)\n"
    "STATUS: failed (it cannot be done, and you have said why above)"
)
TAIL_CHARS = 600

_STATUS = re.compile(r"(?im)^[\s*_`]*status[*_`]*:[\s*_`]*(finished|question|failed)\b[^\n]*\s*\Z")
_QUESTION_MARK = re.compile(r"\S[?？؟][\"'”’*_)]*(?:\s|$)|？")
_OPTION_LIST = re.compile(r"\s*(?:[-*•]|\(?\w[.)])\s")
_CODE = re.compile(r"```.*?```|`[^`\n]*`", re.DOTALL)
_LACKS_PERMISSION = re.compile(
    r"(?i)\b(?:I(?:['’]ll| will| still)? need|(?:I['’]m|I am) waiting for|I (?:don['’]t|do not) have)"
    r"(?: \w+){0,2} (?:permissions?|approval|confirmation)\b"
    r"|\b(?:needs?|requires?|awaiting|pending) your (?:permission|approval|confirmation)\b"
    r"|\bplease (?:approve|grant|confirm)\b|\b(?:haven['’]t|have not) granted\b"
    r"|\bpermission (?:to [^.\n]{1,80} )?(?:was|has been) (?:denied|refused|not granted)\b"
)
_PROVIDER_TROUBLE = re.compile(
    r"(?i)\b(?:hour|daily|weekly|session|usage|rate)[ _-]limit"
    r"(?:[ _](?:is |has been )?(?:reached|exceeded)|_error)"
    r"|\bhit your (?:\w+ )?limit|too many requests|resource_exhausted|quota exceeded|overloaded_error"
    r"|exhausted your (?:daily quota|capacity)|experiencing high demand|stream disconnected before completion"
    r"|(?:API Error|last status|unexpected status):? (?:429|5\d\d)\b"
    r"|API Error: (?:Connection|Unable to connect|Request timed out|Overloaded)"
)
_RESET_STAMP = re.compile(r'(?:\||"resets_?at":\s*)(\d{10})\b', re.IGNORECASE)
_RESET_IN = re.compile(r"(?i)\b(?:again|retry|resets?) (?:in|after) ((?:[\d.]+\s*[dhms][a-z]*[, ]*)+)")
_RESET_AT = re.compile(r"(?i)\b(?:again|resets?) (?:at )?(1[0-2]|0?[1-9])(?::([0-5]\d))? ?([ap])m\b")
_UNIT_SECONDS = {"d": 86_400, "h": 3_600, "m": 60, "s": 1}


class Failed(Exception):
    """The task fails. Says why, in words for its thread."""


class ProviderAway(Exception):
    """The model's provider limits this worker or is down, which is no fault of the task."""


class ProviderSeemsAway(ProviderAway):
    """Only a program's last words say so."""


class CannotWork(Exception):
    """Every task would fail until a person mends something on this machine."""


class SetAside(Exception):
    """The task was cancelled or stopped, or went to another agent."""


class Waiting(SetAside):
    """The task comes back to this worker when it has its answer, or there is money for it."""


class Closing(Exception):
    """The worker was told to end."""


class Said(NamedTuple):
    text: str
    """Without its status line."""
    status: Literal["finished", "question", "failed"] | None


def read_status(output: str) -> Said:
    """What the agent says of its task. Without a status line, only a question can be recognised."""
    head, _, last_line = output.strip().rpartition("\n")
    if found := _STATUS.match(last_line[:TAIL_CHARS]):
        word = found[1].lower()
        status: Literal["finished", "question", "failed"]
        status = "finished" if word == "finished" else "failed" if word == "failed" else "question"
        return Said(head.strip(), status)
    prose = _CODE.sub("code", output[-10 * TAIL_CHARS :])
    asks = _QUESTION_MARK.search(ending_of(prose)) or _LACKS_PERMISSION.search(prose[-3 * TAIL_CHARS :])
    return Said(output.strip(), "question" if asks else None)


def ending_of(text: str) -> str:
    """The last paragraph. If that is a list of options, it begins with the one that introduces them."""
    paragraphs = text.strip().split("\n\n")
    start = len(paragraphs) - 1
    while start and _OPTION_LIST.match(paragraphs[start]):
        start -= 1
    return "\n\n".join(paragraphs[start:])


def failure(what: str, last_words: str) -> Failed | ProviderSeemsAway:
    """The exception for a run that went wrong, by the last that it wrote."""
    return provider_trouble(last_words) or Failed(f"{what} {last_words.strip()[-1500:]}".strip())


def provider_trouble(last_words: str) -> ProviderSeemsAway | None:
    for line in last_words.strip()[-TAIL_CHARS:].splitlines():
        if _PROVIDER_TROUBLE.search(line):
            return ProviderSeemsAway(line.strip())
    return None


def seconds_until_reset(message: str, now: datetime) -> float | None:
    """When a provider's message says that its limit ends. A CLI prints a time of day in the local zone."""
    if found := _RESET_STAMP.search(message):
        return int(found[1]) - now.timestamp()
    if found := _RESET_IN.search(message):
        parts = re.findall(r"(\d+(?:\.\d+)?)\s*(?!ms|milli)([dhms])", found[1].lower())
        return sum(float(number) * _UNIT_SECONDS[unit] for number, unit in parts)
    if found := _RESET_AT.search(message):
        hour = int(found[1]) % 12 + (12 if found[3].lower() == "p" else 0)
        then = now.replace(hour=hour, minute=int(found[2] or 0), second=0, microsecond=0)
        return ((then - now) % timedelta(days=1)).total_seconds()
    return None
