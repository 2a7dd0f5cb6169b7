"""Text as words, in any script. Both databases get them ready-made, and so agree on what matches."""

import re
import unicodedata
from functools import lru_cache
from typing import Literal, NamedTuple

from towline.core.search.stems import stem

MAX_WORD_CHARS = 40
MIN_PREFIX_CHARS = 3

# In these scripts no space shows where a word begins or ends, so the index holds pieces of the text.
_IN_THREES = (
    "\u0590-\u06ff"  # Hebrew and Arabic, which join articles and prepositions to the next word
    "\u0e00-\u109f"  # Thai, Lao, Tibetan and Burmese
    "\u1780-\u17ff"  # Khmer
)
_IN_TWOS = (
    "\u3005-\u9fff\U00020000-\U0003ffff"  # Chinese and Japanese
    "\uac00-\ud7af"  # Korean, which joins particles to the word before
)
_WORD = re.compile(f"[^ {_IN_THREES}{_IN_TWOS}]+|[{_IN_THREES}]+|[{_IN_TWOS}]+")
_IN_PIECES = re.compile(f"(?P<threes>[{_IN_THREES}])|[{_IN_TWOS}]")
_OPTIONAL_MARK = re.compile(
    "[\u0300-\u036f\u0591-\u05bd\u05bf-\u05c7\u0610-\u061a\u0640\u064b-\u065f\u0670\ufe00-\ufe0f]"
)
"""Accents, vowel points and variation selectors. The marks of other scripts are part of the spelling."""
_PLAIN_LETTERS = {"ı": "i", "ł": "l", "ø": "o", "đ": "d", "æ": "ae", "œ": "oe", "ی": "ي", "ک": "ك"}
_QUOTED_OR_BARE = re.compile(r'["“”„«「]([^"“”„«»「」]+)["“”»」]|(\S+)')


class Term(NamedTuple):
    """What the index is asked for."""

    text: str
    is_prefix: bool


class Phrase(NamedTuple):
    """Words that must follow each other: in any form, exactly, or with the last only a word's beginning."""

    words: list[str]
    match: Literal["stems", "exact", "prefix"]

    @property
    def terms(self) -> list[Term]:
        terms = []
        for position, word in enumerate(self.words, 1):
            if size := _piece_size(word):
                whole = [Term(piece, False) for piece in _pieces(word, size) if len(piece) == size]
                terms += whole or [Term(word, True)]
            else:
                is_prefix = self.match == "prefix" and position == len(self.words)
                terms.append(
                    Term(_stem_of(word) if self.match == "stems" else word[:MAX_WORD_CHARS], is_prefix)
                )
        return terms

    @property
    def needs_the_text(self) -> bool:
        """The index knows neither the order of its terms, nor which of them are stems."""
        return self.match == "exact" or len(self.terms) > 1

    def is_in(self, words: list[str]) -> bool:
        wanted = self.words
        if self.match == "stems":
            wanted, words = list(map(_stem_of, wanted)), list(map(_stem_of, words))
        before = "" if _piece_size(wanted[0]) else " "
        after = "" if self.match == "prefix" or _piece_size(wanted[-1]) else " "
        return f"{before}{' '.join(wanted)}{after}" in f" {' '.join(words)} "


def words_in(text: str) -> list[str]:
    """Without case, accents or punctuation. An emoji is a word."""
    apart = unicodedata.normalize("NFKD", unicodedata.normalize("NFKD", text).casefold())
    plain = apart.translate({ord(char): _plain(char) for char in set(apart)})
    return _WORD.findall(unicodedata.normalize("NFC", plain))


def terms_in(text: str) -> list[str]:
    """What the index holds for a text, each once."""
    terms: list[str] = []
    for word in words_in(text):
        size = _piece_size(word)
        terms += _pieces(word, size) if size else (word[:MAX_WORD_CHARS], _stem_of(word))
    return list(dict.fromkeys(terms))


def stems_in(text: str) -> set[str]:
    """What a text is about, for comparing it with another."""
    stems = set[str]()
    for word in words_in(text):
        size = _piece_size(word)
        stems.update(_pieces(word, size) if size else [_stem_of(word)])
    return stems


def phrases_in(typed: str) -> list[Phrase]:
    """What a search asks for. Words in quotes are one phrase, and so are the parts of `user_id`."""
    phrases = []
    for quoted, bare in _QUOTED_OR_BARE.findall(typed):
        if not (words := words_in(quoted or bare)):
            continue
        # In Slack, stars on both sides only make a word bold.
        if bare.endswith("*") and not bare.startswith("*") and len(words[-1]) >= MIN_PREFIX_CHARS:
            phrases.append(Phrase(words, "prefix"))
        else:
            phrases.append(Phrase(words, "exact" if quoted else "stems"))
    return phrases


def _stem_of(word: str) -> str:
    return word if _piece_size(word) else stem(word[:MAX_WORD_CHARS])


def _piece_size(word: str) -> int:
    """0 for a word that is indexed whole."""
    if (found := _IN_PIECES.match(word)) is None:
        return 0
    return 3 if found["threes"] else 2


def _pieces(word: str, size: int) -> list[str]:
    """One from each character on. The last ones are shorter, so every character begins one."""
    return [word[start : start + size] for start in range(len(word))]


@lru_cache(maxsize=20_000)
def _plain(char: str) -> str:
    category = unicodedata.category(char)
    if _OPTIONAL_MARK.match(char) or (category == "Cf" and char != "\N{ZERO WIDTH SPACE}"):
        return ""
    if category == "Nd":
        return str(unicodedata.digit(char))
    if category[0] in "LMN":
        return _PLAIN_LETTERS.get(char, char)
    # An emoji that is newer than this Python has no category yet.
    return f" {char} " if category in ("So", "Cn") else " "
