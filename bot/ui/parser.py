"""Reads what follows `/towline`: names, lengths of time and dollars, as people type them."""

import re
from collections.abc import Callable
from decimal import Decimal
from typing import TypeVar

from towline.bot.ui.mrkdwn import clip
from towline.core.base.errors import Invalid
from towline.core.base.units import DURATION_PART, Misread, read_dollars, read_duration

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
_SPELLED_LENGTH = (
    r"(?:(?:an?|one|two|three|four|five|six|seven|eight|nine|ten|eleven|twelve|fifteen|twenty|thirty|forty"
    r"|fifty|sixty|ninety|half|quarter|couple|few|several|of|the|next|rest|whole|all)[\s-]+){1,5}"
    r"(?:second|minute|min|hour|hr|day|week|month)s?\b"
)
_SPELLED_TIME = re.compile(rf"(?:^|\bfor\s+){_SPELLED_LENGTH}|\b{_SPELLED_LENGTH}\.?$", re.IGNORECASE)
_MISPLACED_TIME = re.compile(
    rf"\b(?:until|till|til)\s|(?<!\S){DURATION_PART}"
    r"|(?:^|\bfor\s+)(?:the\s+)?(?:today|tonight|tomorrow|overnight|weekend|night|morning|afternoon)\b",
    re.IGNORECASE,
)
_SECOND_TIME = re.compile(rf"(?:until|till|til|from|starting)\s|(?:for\s+)?{DURATION_PART}", re.IGNORECASE)
_LEADING_TIME = re.compile(
    rf"(?:for\s+)?(?:{DURATION_PART}){{1,4}}(?!\S)|for\s|{_SPELLED_LENGTH}(?!\S)", re.IGNORECASE
)
_CONTINUATION = re.compile(
    r"(?:and|or|&|\+|plus|except|excluding|but|only|apart\s+from)\s|(?:task\s+)?#?[0-9][#0-9,\s]*$",
    re.IGNORECASE,
)
_INVISIBLE = dict.fromkeys(map(ord, "\u200b\u2060\ufeff")) | dict.fromkeys(map(ord, "\xa0\u2009\u202f"), " ")
_DASHES = "-–—"


class Unclear(Invalid):
    """What was typed does not fit the command. The answer adds how the command is written."""


class Parser:
    """Text, already free of Slack's escapes, that is used up from the left."""

    def __init__(self, text: str) -> None:
        self.left = text.translate(_INVISIBLE).strip()

    @property
    def is_quoted(self) -> bool:
        """Whether all that is left is in quotes, and so is plain text whatever it says."""
        word = _WORD.fullmatch(self.left)
        return word is not None and word.lastgroup != "bare"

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

    def skip_listing_word(self) -> None:
        """A lone `list` or `all` asks for what the command shows anyway. In quotes it is a name."""
        if self.left.lower() in ("list", "all", "list all", "show"):
            self.left = ""

    def project_filter(self) -> str | None:
        """What narrows a list: `acme/api`, `in acme/api` or `--project acme/api`. `all` narrows nothing."""
        self.accept("list")
        is_named = self.option("project") or self.accept("for", "in")
        if not is_named and (not self.left or self.accept("all")):
            return None
        if self.left.startswith(tuple(_DASHES)):
            self.end()
        return self.word("which repository")

    def number(self, what: str) -> int:
        found = _NUMBER.match(self.left)
        if found is None:
            raise Unclear(f"Say {what}, as a whole number.")
        self._use(found)
        return int(found["digits"]) * (-1 if found["minus"] else 1)

    def seconds(self) -> int | None:
        """A length of time, such as `30m`, `1h30m` or `for 2 hours`, if one comes next."""
        found = self._read(read_duration)
        return None if found is None else round(found)

    def seconds_before_reason(self) -> int | None:
        """A time put elsewhere must not pass for part of the reason, with the default in its place."""
        seconds = self.seconds()
        if self.is_quoted:
            return seconds
        if seconds is None and _SPELLED_TIME.search(self.left):
            raise Unclear(
                "Give the time in figures, such as 2h, before the reason. Or put the reason in quotes."
            )
        if seconds is None and _MISPLACED_TIME.search(self.left):
            raise Unclear(
                "Give the time as a length, such as 2h, before the reason. Or put the reason in quotes."
            )
        if _SECOND_TIME.match(self.left):
            raise Unclear("Give one length of time, which begins now. Or put the reason in quotes.")
        return seconds

    def name(self, what: str) -> str:
        """A word that, unless it is in quotes, is no length of time."""
        if _LEADING_TIME.match(self.left):
            raise Unclear(f"Say {what} first, and then the time. If that is its name, put it in quotes.")
        return self.word(what)

    def refuse_options(self) -> None:
        """Once the known options are used up, another must not pass for part of a reason."""
        for name in self.options_left():
            if name != "reason":
                raise Unclear(f"“--{name}” is not an option here. Put a reason that has one in quotes.")

    def options_left(self) -> list[str]:
        """The names of all that look like options, outside quotes."""
        found = (_OPTION.match(word[0]) for word in _WORD.finditer(self.left))
        return [clip(option[1].lower(), 60) for option in found if option]

    def refuse_continuation(self) -> None:
        """In `stop claude and codex` or `cancel #1 #2`, what follows is more of the command, and no text."""
        if _CONTINUATION.match(self.left):
            raise Unclear(
                f"I could not place {_quoted(self.left)}, so nothing was done. Name one at a time, "
                "or put the text in quotes."
            )

    def needed_seconds(self, what: str) -> int:
        seconds = self.seconds()
        if seconds is None:
            raise Unclear(f"Say {what}, such as 30m or 2h.")
        return seconds

    def dollars(self, what: str) -> Decimal:
        amount = self._read(read_dollars)
        if amount is None:
            typed = f"{_quoted(self.left.split()[0])} is not an amount of dollars. " if self.left else ""
            raise Unclear(f"{typed}Say {what}, such as 200, $1,000 or 49.50.")
        self.left = self.left.lstrip(".,;/ ")
        return amount

    def rest(self) -> str:
        """Everything left, as it was written."""
        rest, self.left = self.left, ""
        return rest

    def reason(self) -> str:
        """The text that ends a command, unless it begins like more of the command."""
        self.refuse_continuation()
        Parser(" ".join(self.left.split(maxsplit=1)[:1])).refuse_options()
        return self.text()

    def text(self) -> str:
        """Everything left, without a dash or quotes that only set it apart."""
        rest = re.sub(rf"^[{_DASHES}]+(?:reason[= ]|\s)\s*", "", self.rest())
        quoted = _WORD.fullmatch(rest)
        rest = quoted[quoted.lastgroup or 0] if quoted else rest
        return _MENTION.sub(lambda mention: f"@{mention['name'] or mention['id']}", rest)

    def end(self) -> None:
        if self.left:
            raise Unclear(f"I could not place {_quoted(self.left)}, so nothing was done.")

    def _read(self, reader: Callable[[str], tuple[Decimal, str] | None]) -> Decimal | None:
        try:
            found = reader(self.left)
        except Misread as error:
            raise Unclear(str(error)) from None
        if found is None:
            return None
        self.left = found[1].lstrip()
        return found[0]

    def _use(self, match: re.Match[str]) -> None:
        self.left = self.left[match.end() :].lstrip()


def _quoted(text: str) -> str:
    return f"“{clip(text.strip(), 60)}”"
