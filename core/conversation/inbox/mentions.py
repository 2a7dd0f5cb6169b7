"""Finding agents' names and identities in a message."""

import re
from typing import NamedTuple

_NAME = r"[a-z0-9][a-z0-9._-]{0,31}"
_IDENTITY = rf"{_NAME}@[a-z0-9._-]{{1,40}}:[0-9a-f]{{6}}"
# Slack turns the front of an identity into a mail link, which the mirror has undone by now.
_IDENTITIES = re.compile(rf"(?<![a-z0-9.-])(?<![a-z0-9]_){_IDENTITY}(?![a-z0-9])", re.IGNORECASE | re.ASCII)
_CODE = re.compile(r"```.*?```|`[^`\n]*`", re.DOTALL)
_WORD = re.compile(rf"[(\[*_~\"'“‘]*({_NAME}?)[)\]*_~\"'”’.:!?]*", re.IGNORECASE | re.ASCII)
# Dashes, and the scripts that are written without spaces, part words too.
_BREAKS = re.compile(r"[\s,;\u2013\u2014\u2026\u0e00-\u0e7f\u3000-\u9fff\uac00-\ud7af\uff00-\uffef]+")
# `@name`, or several with slashes between, unless it is part of a mail address, a path, a package or a call.
_ADDRESSES = re.compile(
    rf"(?<![^\W_])(?<![^\W_][_.+-])(?<![/\\@<])@(?>{_NAME})(?:/@(?>{_NAME})){{0,9}}+(?![^\W_]|[@(]|/\w)",
    re.IGNORECASE,
)
_BACKTICKED = re.compile(rf"`(@?{_NAME})`", re.IGNORECASE | re.ASCII)
MAX_WORD_CHARS = 48


class Mentions(NamedTuple):
    identities: set[str]
    names: set[str]
    """Written with `@`, so certainly meant as an address."""
    words: set[str]
    """Whole words outside code, paths and links, any of which might be a name."""


def normal(address: str) -> str:
    """A name or identity as it is stored. Only an identity's host has capitals."""
    name, at, place = address.strip().strip("`").removeprefix("@").partition("@")
    host, colon, digits = place.partition(":")
    return f"{name.lower()}{at}{host}{colon}{digits.lower()}"


def mentions_in(text: str) -> Mentions:
    found = Mentions({normal(m) for m in _IDENTITIES.findall(text)} if "@" in text else set(), set(), set())
    prose = _CODE.sub(" ", _BACKTICKED.sub(r" \1 ", text)) if "`" in text else text
    for word in set(_BREAKS.split(prose.lower())):
        if word.isalnum():
            found.words.add(word)
        elif "@" in word:
            for addresses in _ADDRESSES.findall(word) if "://" not in word else ():
                found.names.update(name.strip("@").rstrip("._-") for name in addresses.split("/") if name)
        elif len(word) <= MAX_WORD_CHARS and (match := _WORD.fullmatch(word)):
            found.words.add(match[1])
    return found
