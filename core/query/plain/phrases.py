"""Cuts a question into phrases, each a keyword, a name, a value, a number or a period."""

import re
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import Any, NamedTuple

from towline.core.query.language.answers import Decline
from towline.core.query.plain import vocabulary
from towline.core.query.plain.dates import read_period
from towline.core.query.plain.subject import NotUnderstood, Subject, key_of, spelling
from towline.core.query.planning.names import ask_which, is_slip
from towline.core.query.planning.plan import TIMES

MAX_PHRASE_WORDS = 8
MAX_WORDS = 80

_TOKEN = re.compile(
    r"""
      ["“”„`](?P<quoted>[^"“”`]*)["“”`] | (?<!\w)['‘](?P<single>[^'’]*)['’](?!\w)
    | <=|>=|<>|!=|==|[=<>≤≥≠,]
    | [-+]?[$€£]?[0-9]{1,3}(?:,[0-9]{3})+(?![0-9])[^\s,?;()]*
    | [^\s,?;()=<>≤≥≠!]+ | !(?=[\w(])
    """,
    re.VERBOSE,
)
_NUMBER = re.compile(
    r"(?P<sign>[-+]?)(?P<currency>[$€£]?)(?P<digits>(?:[1-9][0-9]{0,2}(?:,[0-9]{3})+|[0-9]+)(?:\.[0-9]+)?)"
    r"(?: ?(?P<times>k|thousand|million|billion))?(?: ?(?P<unit>[a-z]+))?"
)
_TIMES = {None: 1, "k": 10**3, "thousand": 10**3, "million": 10**6, "billion": 10**9}
_UNITS = {word: unit for unit, words in vocabulary.UNITS.items() for word in words}
_PERCENTILE = re.compile(r"([1-9][0-9]?)(?:st|nd|rd|th) percentile|p([1-9][0-9]?)")


class Number(NamedTuple):
    value: Decimal
    unit: str | None = None


@dataclass(frozen=True)
class Phrase:
    kind: str
    """A keyword's kind; `quantity`, `label` or `date` for a field; or else `metric`, `value`, `text`,
    `number`, `period` or `clause`."""
    text: str
    meaning: Any = None
    lead: tuple[str, ...] = ()
    """The linking words that came before it."""

    @property
    def follows_a_verb(self) -> bool:
        return not vocabulary.VERBS.isdisjoint(self.lead)


class NearMiss(Decline):
    """A question about a word that is almost a field's name. Another source may have the very word."""


class _Token(NamedTuple):
    text: str
    is_quoted: bool = False


def _tokens(question: str) -> list[_Token]:
    if re.search(r"(?i)\b(?:not|except|excluding)\s*\([^)]*\b(?:and|or)\b", question):
        raise NotUnderstood('For conditions in brackets, write "where", as in: where a != 1 or b != 2.')
    tokens = []
    for match in _TOKEN.finditer(question.rstrip(". ")):
        if match.lastgroup:
            tokens.append(_Token(match[match.lastgroup], is_quoted=True))
        else:
            tokens.append(_Token(match[0].replace("’", "'")))
    if len(tokens) > MAX_WORDS:
        raise NotUnderstood(f"A question in plain words may have at most {MAX_WORDS} words.")
    return tokens


def read_phrases(question: str, subject: Subject) -> tuple[list[Phrase], bool]:
    """The phrases, and whether the question names the source. Refuses a word that is none of them."""
    reader = _Reader(question, subject)
    phrases = _with_searches(reader.phrases(), subject)
    unknown = [phrase.text[:60] for phrase in phrases if phrase.kind == "unknown"]
    if len(unknown) == 1 and is_slip(unknown[0], subject.fields):
        raise NearMiss(ask_which("field", unknown[0], [], subject.fields).outcome)
    if unknown:
        own = (
            "quantity",
            "label",
            "date",
            "fields",
            "metric",
            "rows",
            *(["grain", "period"] if subject.dates else []),
        )
        why = f'"{unknown[0]}" is not a field or a value of {subject.source}, or a known word.'
        raise NotUnderstood(why, sum(phrase.kind in own for phrase in phrases))
    return [_settled(phrase, subject) for phrase in phrases], reader.names_source


def _settled(phrase: Phrase, subject: Subject) -> Phrase:
    """Words that may mean several fields, or are only a part of one's name, are put to the caller."""
    if phrase.kind not in ("fields", "part of a name"):
        return phrase
    name = subject.choices.get(("field", phrase.text))
    if name not in phrase.meaning:
        several = phrase.meaning if len(phrase.meaning) > 1 else []
        asked = ask_which("field", phrase.text, several, phrase.meaning, f" in {subject.source}")
        raise asked if phrase.kind == "fields" else NearMiss(asked.outcome)
    return replace(_named(phrase.text, [str(name)], subject), lead=phrase.lead)


def _named(text: str, names: list[str], subject: Subject) -> Phrase:
    if len(names) > 1:
        return Phrase("fields", text, names)
    [name] = names
    if name in subject.metrics:
        return Phrase("metric", text, name)
    if subject.fields[name].type in TIMES:
        return Phrase("date", text, name)
    return Phrase("quantity" if subject.is_number(name) else "label", text, name)


def _with_searches(phrases: list[Phrase], subject: Subject) -> list[Phrase]:
    """In `name contains X` and `X in the name`, X is text to look for, whatever else it could be."""
    cursor, result = Cursor(phrases), []
    while not cursor.sees("end"):
        before, phrase, after = cursor.peek(-1), cursor.next(), cursor.peek()
        is_in_a_name = (
            after.kind == "label"
            and after.lead in (("in", "the"), ("in", "their"), ("in", "its"))
            and key_of(after.meaning)[-1:] in (("name",), ("title",), ("description",))
        )
        is_free = phrase.kind in ("unknown", "value", "part of a name")
        is_sought = is_free and (before.kind == "contains" or is_in_a_name)
        result.append(replace(phrase, kind="text") if is_sought else phrase)
    return result


class _Reader:
    def __init__(self, question: str, subject: Subject) -> None:
        self._subject, self._tokens = subject, _tokens(question)
        self._values = subject.values_in(question)
        self._source = key_of(subject.source)
        self._shouted = question.isupper()
        self._found: list[Phrase] = []
        self._lead: list[str] = []
        self.names_source = False

    def phrases(self) -> list[Phrase]:
        place = 0
        while place < len(self._tokens):
            length, phrases = self._longest(place)
            place += length
            for phrase in phrases:
                if phrase.kind == "link":
                    self._lead.append(phrase.text.lower())
                elif not self._repeats_a_field(phrase):
                    self._found.append(replace(phrase, lead=tuple(self._lead)))
                    self._lead = []
        return self._found

    def _repeats_a_field(self, phrase: Phrase) -> bool:
        """As in `heaviest body mass`, where the adjective has already named it."""
        last = self._found[-1] if self._found and not self._lead else None
        return bool(last and last.kind == phrase.kind == "quantity" and last.meaning == phrase.meaning)

    def _longest(self, place: int) -> tuple[int, list[Phrase]]:
        first = self._tokens[place]
        if first.is_quoted:
            return 1, [self._of_the_source(first.text) or Phrase("unknown", first.text)]
        for length in range(min(MAX_PHRASE_WORDS, len(self._tokens) - place), 0, -1):
            tokens = self._tokens[place : place + length]
            if not any(token.is_quoted for token in tokens):
                following = self._tokens[place + length : place + length + 3]
                text = " ".join(token.text for token in tokens)
                if phrases := self._read(text, [token.text for token in following], is_first=not place):
                    return length, phrases
        return 1, self._loosely(first.text)

    def _read(self, text: str, following: list[str], *, is_first: bool) -> list[Phrase]:
        subject, lower = self._subject, text.lower()
        if self._lead[-1:] == ["from"] and key_of(text) == self._source and "," not in text:
            self.names_source = True
            return [Phrase("link", text)]
        own, general = self._of_the_source(text), self._general(text, following)
        if own and general:
            is_capitalised = text != lower and not is_first and not self._shouted
            return [own] if self._prefers(own, general[0], following, is_capitalised) else general
        if own or general:
            return [own] if own else general
        if lower in vocabulary.ADJECTIVES:
            noun, kind, meaning = vocabulary.ADJECTIVES[lower]
            if names := subject.names.get((noun,)):
                pair = [Phrase(kind, text, meaning), _named(noun, names, subject)]
                return pair if kind == "superlative" else pair[::-1]
        return []

    def _general(self, text: str, following: list[str]) -> list[Phrase]:
        """What the words mean in any question."""
        lower = re.sub(r"(?<=[a-z])-(?=[a-z])", " ", text.lower())
        if lower in vocabulary.KEYWORDS:
            kind, meaning = vocabulary.KEYWORDS[lower]
            return [Phrase(kind, text, meaning)]
        if lower in vocabulary.FILLERS and self._subject.marks_rows_with(lower):
            return []
        if lower in vocabulary.OF_A_FIELD:
            return [Phrase("link", text)] if self._is_beside_a_field(following) else []
        if lower in vocabulary.LINKS or lower in vocabulary.FILLERS or (lower == "when" and self._found):
            # IT and ALL are names, even where the source has no such value.
            is_a_name = text.isupper() and len(text) > 1 and not self._shouted
            return [Phrase("unknown" if is_a_name else "link", text)]
        if lower in ("type", "types", "code") and self._found and self._found[-1].kind == "label":
            return [Phrase("link", text)]
        if lower == "who" and not self._found:
            people = [
                name for name in self._subject.fields if vocabulary.PEOPLE.intersection(key_of(name)[:1])
            ]
            return [Phrase("ask", text), _named(text, people, self._subject)] if people else []
        if lower == "when":
            return [Phrase("ask", text), Phrase("grain", text, "day")]
        if match := _PERCENTILE.fullmatch(lower):
            return [Phrase("aggregation", text, int(match[1] or match[2]))]
        if match := re.fullmatch("the last (week|month|quarter|year)", lower):
            why, choices = f'"{text}" may be the calendar\'s, or end today.', ["last", "past"]
            lower = self._subject.choose(
                "meaning", text, why, "Which is meant?", [f"{word} {match[1]}" for word in choices]
            )
        if period := read_period(lower.split()):
            return [Phrase("period", text, period)]
        if lower in vocabulary.SMALL_NUMBERS:
            return [Phrase("number", text, Number(Decimal(vocabulary.SMALL_NUMBERS[lower])))]
        if (match := _NUMBER.fullmatch(lower)) and match["unit"] in (None, *_UNITS):
            value = Decimal(match["sign"] + match["digits"].replace(",", "")) * _TIMES[match["times"]]
            return [Phrase("number", text, Number(value, _UNITS.get(match["unit"] or match["currency"])))]
        return []

    def _is_beside_a_field(self, following: list[str]) -> bool:
        if self._found and self._found[-1].kind in ("label", "quantity") and not self._lead:
            return True
        keys = (key_of(" ".join(following[:length])) for length in range(1, len(following) + 1))
        return any(key in self._subject.names and key != self._source for key in keys)

    def _of_the_source(self, text: str) -> Phrase | None:
        """A name or a value that the source has."""
        subject, key = self._subject, key_of(text)
        chosen = subject.choices.get(("field", text))
        if (
            chosen in subject.fields
            and text.lower() != "who"
            and spelling(text) not in self._values
            and not _NUMBER.match(text)
        ):
            return _named(text, [str(chosen)], subject)
        is_words = bool(re.fullmatch(r"[^\W_](?:[\w .'/-]*\w)?", text))
        names = [text] if text in subject.fields else subject.names.get(key) if is_words else None
        is_source = is_words and key in (self._source, self._source[-1:])
        # `order` may be short for order_id, but in a source called orders it means the rows.
        if names and not (is_source and subject.fields.get(names[0]) and key_of(names[0])[:-1] == key):
            self.names_source |= is_source
            return _named(text, names, subject)
        if is_source:
            self.names_source = True
            return Phrase("rows", text)
        return self._value(text, spelling(text))

    def _value(self, text: str, spelt: str) -> Phrase | None:
        """A code such as FAR must be typed as it stands, unless the words before it announce a value."""
        announced = self._lead[-1:] in (["in"], ["for"], ["from"], ["is"]) or (
            self._found and self._found[-1].kind in ("label", "comparison", "and")
        )
        found = {
            name: values
            for name, values in self._values.get(spelt, {}).items()
            if announced
            or text in values
            or len(text) > 4
            or not all(value.isupper() for value in values)
            or spelt not in map(spelling, values)
        }
        return Phrase("value", text, found) if found else None

    def _prefers(self, own: Phrase, general: Phrase, following: list[str], is_capitalised: bool) -> bool:
        """Whether words that are both the source's and anyone's are meant as the source's."""
        if general.kind in ("link", "unknown") and own.text.lower() not in vocabulary.LINKS:
            return True
        if own.kind == "value":
            return self._is_the_value(own, general, is_capitalised)
        if general.kind in ("link", "unknown", "number", "period", "rows"):
            return general.kind in ("unknown", "period")
        if general.kind == "grain":
            return own.kind == "quantity" or (own.kind != "date" and not self._subject.dates)
        if general.kind in ("aggregation", "count", "share", "transform"):
            words = [word for word in following if word.lower() not in ("of", "the", "in")]
            keys = [key_of(" ".join(words[:length])) for length in range(1, len(words) + 1)]
            return not any(key in self._subject.names or key == self._source for key in keys)
        return general.kind in ("part", "missing")

    def _is_the_value(self, own: Phrase, general: Phrase, is_capitalised: bool) -> bool:
        """As `OR` may be Oregon, `May` a person and `2024` a label."""
        previous = self._found[-1] if self._found else Phrase("start", "")
        if previous.kind == "label" and previous.meaning in own.meaning:
            if general.kind in ("number", "period") and not self._lead:
                return True
            if self._lead == ["is"] and general.kind not in ("link", "and", "by", "not", "comparison"):
                return True
        if general.kind == "period" and not self._subject.dates:
            return True
        if general.kind == "period":
            raise NotUnderstood(f'"{own.text}" is both a period and a value. Put the value in quotes.')
        if general.kind == "number":
            return not self._subject.dates and previous.kind not in ("comparison", "top", "between", "and")
        is_as_stored = any(own.text in values for values in own.meaning.values())
        return general.kind == "missing" or (is_capitalised and is_as_stored)

    def _loosely(self, word: str) -> list[Phrase]:
        """One word that is nothing as it stands: `agent's`, `females`, `rainy`, or a part of a name."""
        lower = word.lower()
        if lower.endswith(("'s", "s'")) and (
            phrases := self._read(word.removesuffix("'s").removesuffix("'"), [], is_first=True)
        ):
            return [*phrases, Phrase("link", "s")]
        for stem in re.findall(r"^(.{3,}?)(?:s|es|ed|y)$", lower):
            for spelt in (stem, f"{stem}e", stem[:-1] if stem[-1] == stem[-2] else stem):
                if spelt in self._values and (value := self._value(word, spelt)):
                    return [value]
        key = key_of(word)
        if len(key) == 1 and len(word) > 2 and (names := self._subject.partly_named(key)):
            return [Phrase("part of a name", word, names)]
        if len(key) == 1 and key[0] in self._source:
            return [Phrase("link", word)]
        return [Phrase("unknown", word)]


class Cursor:
    """Steps through phrases."""

    def __init__(self, phrases: list[Phrase]) -> None:
        self.phrases, self.place = phrases, 0

    def peek(self, ahead: int = 0) -> Phrase:
        place = self.place + ahead
        return self.phrases[place] if 0 <= place < len(self.phrases) else Phrase("end", "")

    def sees(self, *kinds: str) -> bool:
        """Each kind may be several, as in `label|date`."""
        return all(self.peek(ahead).kind in kind.split("|") for ahead, kind in enumerate(kinds))

    def take(self, kind: str) -> Phrase | None:
        return self.next() if self.sees(kind) else None

    def next(self) -> Phrase:
        self.place += 1
        return self.peek(-1)

    def stuck(self) -> NotUnderstood:
        if self.sees("end"):
            return NotUnderstood("The question does not say what to count or measure.")
        return NotUnderstood(f'It is not clear what "{self.peek().text[:60]}" does in this question.')
