"""Reads what follows `/towline`: names, lengths of time and dollars, as people type them."""

import re
from collections.abc import Callable
from decimal import Decimal
from typing import TypeVar

from towline.bot.ui.mrkdwn import clip
from towline.core.base.errors import Invalid

T = TypeVar("T")

_WORD = re.compile(
    r"""(?:["“”„](?P<double>[^"“”]+)["“”] | ['‘](?P<single>[^'’]+)['’] | `(?P<code>[^`]+)`)(?!\S)
    | (?P<bare>\S+)""",
    re.VERBOSE,
)
_OPTION = re.compile(r"(?:--|[–—])([A-Za-z-]+)(?:=|(?!\S))")
_MENTION = re.compile(r"<@(?P<id>[A-Z0-9_]+)(?:\|(?P<name>[^<>]*))?>")
_USER_ID = re.compile(r"[UW][A-Z0-9_]{2,30}")
_NUMBER = re.compile(r"(?:#|(?P<minus>[-–−]))?(?P<digits>[0-9]{1,15})(?:,|[.:]?(?!\S))")
_SECONDS = {"s": 1, "m": 60, "h": 3_600, "d": 86_400, "w": 604_800}
_PART = (
    r"(\d+(?:[.,]\d{1,2})?|\.\d{1,2})\s?((?:second|sec|minute|min|hour|hr|day|week|wk)s?|[smhdw])(?![a-z])"
)
_DURATION = re.compile(rf"(?:for\s+)?(?:{_PART}\s*){{1,4}}[,:]?(?:(?<=\s)|(?!\S))", re.IGNORECASE | re.ASCII)
_NEARLY_A_DURATION = re.compile(
    r"(?:for\s+)?(?:[-–—−]?[\d.,:]+\s*$|[-–—−]?\d[\d.,]*[smhdw]\d*(?!\S)|\d+\s?(?:ms|mo|month|y|yr|year)s?\b)",
    re.IGNORECASE,
)
_MISPLACED_TIME = re.compile(rf"^(?:until|till)\s|(?<!\S){_PART}$", re.IGNORECASE)
_DOLLARS = re.compile(
    r"(?:\$|us\$|usd)?\s?(?P<number>(?:[1-9]\d{0,2}(?:,\d{3})+|\d+)(?:\.\d+)?|\.\d+)(?P<thousands>k)?"
    r"(?:\s?(?:\$|usd|dollars?))?(?=[.,;]?(?:\s|$)|/)",
    re.IGNORECASE | re.ASCII,
)
_DOTTED_THOUSANDS = re.compile(r"[1-9]\d{0,2}\.\d{3}")
_INVISIBLE = dict.fromkeys(map(ord, "\u200b\u2060\ufeff")) | dict.fromkeys(map(ord, "\xa0\u2009\u202f"), " ")
_DASHES = "-–—"
_MAX_DIGITS = 20


class Unclear(Invalid):
    """What was typed does not fit the command. The answer adds how the command is written."""


class Parser:
    """Text, already free of Slack's escapes, that is used up from the left."""

    def __init__(self, text: str) -> None:
        self.left = text.translate(_INVISIBLE).strip()

    def peek(self) -> str:
        """The next word as a keyword, so `--By` is `by`."""
        word = _WORD.match(self.left)
        return word[word.lastgroup or 0].lower().lstrip(_DASHES).rstrip(",:") if word else ""

    def accept(self, *keywords: str) -> str | None:
        keyword = self.peek()
        if not self.left or keyword not in keywords:
            return None
        self.word("")
        return keyword

    def option(self, *names: str) -> str | None:
        """Use up `--name` or `--name=`, if it comes next. Clients turn the two hyphens into a dash."""
        found = _OPTION.match(self.left)
        if found is None or found[1].lower() not in names:
            return None
        self._use(found)
        return found[1].lower()

    def option_anywhere(self, name: str, read: Callable[["Parser"], T]) -> T | None:
        """Take `--name` and what `read` uses after it out of the text, wherever it stands outside quotes."""
        for word in _WORD.finditer(self.left):
            if _OPTION.match(word[0]) and (after := Parser(self.left[word.start() :])).option(name):
                value = read(after)
                self.left = f"{self.left[: word.start()]}{after.left}".strip()
                return value
        return None

    def word(self, what: str) -> str:
        """A word, or several in quotes."""
        word = _WORD.match(self.left)
        if word is None:
            raise Unclear(f"Say {what}.")
        self._use(word)
        return word[word.lastgroup or 0]

    def agent(self) -> str:
        """A name or an identity. Slack makes a mention of `@name` if a user happens to have that name."""
        if mention := _MENTION.match(self.left):
            self._use(mention)
            self.left = self.left.lstrip(",: ")
            return mention["name"] or mention["id"]
        return self.word("which agent").removeprefix("@").rstrip(",:") or "@"

    def person(self) -> str:
        """The id of a person who is mentioned."""
        if mention := _MENTION.match(self.left):
            self._use(mention)
            return mention["id"]
        if not _USER_ID.fullmatch(word := self.word("which person")):
            raise Unclear(f"{_quoted(word)} is not a person. Pick them from the list that @ brings up.")
        return word

    def number(self, what: str) -> int:
        found = _NUMBER.match(self.left)
        if found is None:
            raise Unclear(f"Say {what}, as a whole number.")
        self._use(found)
        return int(found["digits"]) * (-1 if found["minus"] else 1)

    def seconds(self) -> int | None:
        """A length of time, such as `30m`, `1h30m` or `for 2 hours`, if one comes next."""
        found = _DURATION.match(self.left)
        if found is None or len(found[0]) > 4 * _MAX_DIGITS:
            if nearly := found or _NEARLY_A_DURATION.match(self.left):
                raise Unclear(f"{_quoted(nearly[0])} is not a length of time. Write it as 30m, 2h or 1d.")
            return None
        self._use(found)
        parts = re.findall(_PART, found[0].lower())
        return round(sum(Decimal(number.replace(",", ".")) * _SECONDS[unit[0]] for number, unit in parts))

    def seconds_before_reason(self) -> int | None:
        """A time put elsewhere must not pass for part of the reason, with the default in its place."""
        seconds = self.seconds()
        if seconds is None and _MISPLACED_TIME.search(self.left):
            raise Unclear("Give the time as a length, such as 2h, and put it before the reason.")
        return seconds

    def needed_seconds(self, what: str) -> int:
        seconds = self.seconds()
        if seconds is None:
            raise Unclear(f"Say {what}, such as 30m or 2h.")
        return seconds

    def at_dollars(self) -> bool:
        return _DOLLARS.match(self.left) is not None

    def dollars(self, what: str) -> Decimal:
        found = _DOLLARS.match(self.left)
        if found is None or len(found["number"]) > _MAX_DIGITS:
            parser = f"{_quoted(self.left.split()[0])} is not an amount of dollars. " if self.left else ""
            raise Unclear(f"{parser}Say {what}, such as 200, $1,000 or 49.50.")
        number = found["number"]
        if _DOTTED_THOUSANDS.fullmatch(number) and not found["thousands"]:
            raise Unclear(
                f"{_quoted(number)} could be {number.replace('.', '')} or {number}0. Type the one you mean."
            )
        self._use(found)
        self.left = self.left.lstrip(".,;/ ")
        return Decimal(number.replace(",", "")) * (1_000 if found["thousands"] else 1)

    def rest(self) -> str:
        """Everything left, as it was written."""
        rest, self.left = self.left, ""
        return rest

    def reason(self) -> str:
        """Everything left, without a dash or quotes that only set it apart."""
        rest = re.sub(rf"^[{_DASHES}]+(?:reason[= ]|\s)\s*", "", self.rest())
        quoted = _WORD.fullmatch(rest)
        rest = quoted[quoted.lastgroup or 0] if quoted else rest
        return _MENTION.sub(lambda mention: f"@{mention['name'] or mention['id']}", rest)

    def end(self) -> None:
        if self.left:
            raise Unclear(f"I could not place {_quoted(self.left)}, so nothing was done.")

    def _use(self, match: re.Match[str]) -> None:
        self.left = self.left[match.end() :].lstrip()


def _quoted(text: str) -> str:
    return f"“{clip(text.strip(), 60)}”"
