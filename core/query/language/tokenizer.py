"""Splits a typed question into words, quoted text and signs, and steps through them."""

import re
import unicodedata
from collections.abc import Callable, Iterable
from typing import Literal, NamedTuple, TypeVar

from towline.core.base.errors import Invalid

T = TypeVar("T")

EXAMPLE = "sum revenue by region from sales where units >= 10 last 30 days top 5"

_TOKEN = re.compile(
    r"""
      ["“”„](?P<double>(?:[^"“”]|"")*)["“”]
    | ['‘’‚](?P<single>(?:[^'‘’]|''|['’](?=\w))*)['‘’]
    | `(?P<backtick>[^`]*)`
    | (?P<sign><=|>=|<>|!=|==|[=<>≤≥≠(),])
    | (?P<word>[^\s"“”„'‘’‚`=<>≤≥≠(),](?:[^\s"“”„`=<>≤≥≠(),!]|!(?!=))*)
    | (?P<stray>\S)
    """,
    re.VERBOSE,
)
_SPACING = re.compile(r"[\s_]+|(?<=\w)-(?=\w)")


class Unreadable(Invalid):
    code = "unreadable_question"


class Token(NamedTuple):
    kind: Literal["quoted", "sign", "word"]
    text: str

    @property
    def keyword(self) -> str | None:
        return None if self.kind == "quoted" else self.text.lower()


def _token(match: re.Match[str]) -> Token:
    text = match[match.lastgroup or 0]
    match match.lastgroup:
        case "stray":
            raise Unreadable(f"The quotation mark {text} is never closed.")
        case "double":
            return Token("quoted", text.replace('""', '"'))
        case "single":
            return Token("quoted", text.replace("''", "'"))
        case "backtick":
            return Token("quoted", text)
    return Token("sign" if match.lastgroup == "sign" else "word", text)


class Words:
    def __init__(self, text: str) -> None:
        self._matches = list(_TOKEN.finditer(text))
        self._tokens = [_token(match) for match in self._matches]
        self.position = 0

    def peek(self, ahead: int = 0) -> Token | None:
        index = self.position + ahead
        return self._tokens[index] if index < len(self._tokens) else None

    def is_attached(self) -> bool:
        """Whether a word comes next, with no space before it."""
        if not self.keyword():
            return False
        return self._matches[self.position - 1].end() == self._matches[self.position].start()

    def keyword(self, ahead: int = 0) -> str:
        token = self.peek(ahead)
        return (token and token.keyword) or ""

    def sees(self, phrase: str) -> bool:
        return all(self.keyword(ahead) == word for ahead, word in enumerate(phrase.split()))

    def take(self, *phrases: str) -> bool:
        """Step over the first of the phrases that comes next, if one does."""
        return self.choose((phrase, True) for phrase in phrases) or False

    def choose(self, meanings: Iterable[tuple[str, T]]) -> T | None:
        for phrase, meaning in meanings:
            if self.sees(phrase):
                self.position += len(phrase.split())
                return meaning
        return None

    def expect(self, phrase: str) -> None:
        if not self.take(phrase):
            raise self.unexpected(f'"{phrase}"')

    def number(self) -> int | None:
        word = self.keyword()
        if not re.fullmatch(r"[0-9]{1,9}", word):
            return None
        self.position += 1
        return int(word)

    def unexpected(self, wanted: str) -> Unreadable:
        token = self.peek()
        found = f'"{token.text[:60]}"' if token else "the end"
        return Unreadable(f"Expected {wanted}, but found {found}. A question looks like: {EXAMPLE}")

    def run(self, wanted: str, ends: Callable[[], bool]) -> str:
        """Quoted text, or one word and those after it until a sign comes or `ends()` is true."""
        token = self.peek()
        if token is None or token.kind == "sign":
            raise self.unexpected(wanted)
        self.position += 1
        words = [token.text]
        while token.kind == "word" and (following := self.peek()) and following.kind == "word":
            if ends():
                break
            words.append(following.text)
            self.position += 1
        return " ".join(words)


def fold(name: str) -> str:
    """A name without its case and spacing."""
    return _SPACING.sub("", unicodedata.normalize("NFC", name).casefold())
