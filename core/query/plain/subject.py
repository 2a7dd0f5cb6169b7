"""The source that a question is read against: the names and values by which people may refer to it."""

import json
import math
import re
from collections.abc import Mapping, Sequence
from datetime import date, datetime
from functools import cached_property
from typing import Protocol

from towline.core.query.language.answers import Decline
from towline.core.query.language.tokenizer import Unreadable
from towline.core.query.plain import vocabulary
from towline.core.query.planning.metrics import named_metrics
from towline.core.query.planning.names import About, ask
from towline.core.query.planning.plan import TIMES
from towline.core.query.planning.scope import Fields, Scope
from towline.core.query.sources.model import NUMBERS, Field

FEW_VALUES = 100
"""A text field with more holds names, and not categories."""
MAX_SEARCHED_FIELDS = 40
"""How many text fields are searched for a value that is given without its field."""

Key = tuple[str, ...]
Choices = Mapping[tuple[str, str | None], str]
"""The candidate that was chosen, by what a clarification was about and what was unclear."""

_NAME_WORDS = re.compile(r"[^\W_]+")
_CAMEL_HUMP = re.compile(r"(?<=[a-z])(?=[A-Z])")


class Facts(Protocol):
    """What the caller's own rows hold."""

    def row_count(self, source: str) -> int: ...

    def values(self, source: str, name: str) -> Mapping[str, int]: ...

    def days(self, source: str, name: str) -> Sequence[date]: ...


class NotUnderstood(Unreadable):
    """The question cannot be read as one about this source."""

    def __init__(self, why: str, fit: float = math.inf, code: str | None = None) -> None:
        """`fit` is how many of its words are the source's own, if some word is unknown."""
        super().__init__(why, code=code)
        self.fit = fit


def singular(word: str) -> str:
    """A stem that a word shares with its plural. It need not be a word."""
    word = re.sub(r"(?<=..)ies$", "y", word)
    word = re.sub(r"(?<=..)(?:(?<=ss|us|ch|sh)es|(?<=x)es|(?<![su])s)$", "", word)
    return vocabulary.SAME_WORDS.get(word, word)


def key_of(name: str) -> Key:
    return tuple(singular(word.casefold()) for word in _NAME_WORDS.findall(_CAMEL_HUMP.sub(" ", name)))


def spelling(value: str) -> str:
    return " ".join(value.casefold().replace("_", " ").replace("’", "'").split())


def quoted(name: str) -> str:
    """A field's name inside a formula."""
    return name if re.fullmatch(r"[a-z]+_[a-z_]+|date", name) else json.dumps(name, ensure_ascii=False)


class Subject:
    def __init__(self, scope: Scope, source: str, facts: Facts, choices: Choices, zone: str) -> None:
        self.source, self.choices = source, choices
        self._scope, self._facts, self._zone = scope, facts, zone
        own = Fields(scope, source)
        self.metrics = named_metrics(own)
        self.fields: dict[str, Field] = dict(own.visible(source))
        self._homes = dict.fromkeys(self.fields, source)
        for name, join in own.visible_joins(source).items():
            try:
                joined = own.visible(join.to)
            except Decline:
                continue
            for field in joined.values():
                if field.name not in join.on.values():
                    self.fields[f"{name}.{field.name}"], self._homes[f"{name}.{field.name}"] = field, join.to
        self.dates = [name for name, field in own.visible(source).items() if field.type in TIMES]
        years = [name for name in own.visible(source) if key_of(name) == ("year",)]
        self.year_field = years[0] if years and not self.dates else None

    @property
    def now(self) -> datetime:
        return self._scope.now(self._zone)

    @cached_property
    def row_count(self) -> int:
        return self._facts.row_count(self.source)

    def choose(
        self, about: About, unclear: str | None, why: str, question: str, candidates: list[str]
    ) -> str:
        """The only candidate, or the one that the caller chose. Otherwise the caller is asked."""
        if len(candidates) == 1:
            return candidates[0]
        if (chosen := self.choices.get((about, unclear))) in candidates:
            return str(chosen)
        raise ask(about, unclear, why, question, candidates)

    @cached_property
    def names(self) -> dict[Key, list[str]]:
        """The fields and named metrics that each run of words may mean. Closer names hide looser ones."""
        synonyms = self._scope.synonyms(self.source)
        if self.source in self._scope.built_in:
            synonyms = vocabulary.BUILT_IN_NAMES.get(self.source, {})
        exact = [(key_of(name), name) for name in self.fields if name not in self.metrics]
        declared = [(key_of(name), meant) for name, meant in synonyms.items() if meant in self.fields]
        declared += [(key_of(name), meant) for meant, m in self.metrics.items() for name in m.synonyms]
        own = [
            (other, name) for name in self.fields if not self.is_joined(name) for other in _shortened(name)
        ]
        joined = [
            (other, name)
            for name, field in self.fields.items()
            if self.is_joined(name)
            for other in (key_of(field.name), *_shortened(field.name), *_shortened(name))
        ]
        names: dict[Key, list[str]] = {}
        for pairs in (joined, own, declared, exact, [(key_of(name), name) for name in self.metrics]):
            closer: dict[Key, list[str]] = {}
            for key, name in dict.fromkeys(pairs):
                closer.setdefault(key, []).append(name)
            names |= closer
        return names

    def partly_named(self, key: Key) -> list[str]:
        return [name for name in self.fields if set(key) <= set(key_of(name)) and not self.is_joined(name)]

    def marks_rows_with(self, word: str) -> bool:
        """Whether a word may choose rows, as `used` does given `is_used` or a status of `used up`."""
        for name, field in self.fields.items():
            if field.type not in NUMBERS or key_of(name)[:1] == ("is",):
                values = self.values(name)
                labels = [name, *(values if len(values) <= FEW_VALUES else ())]
                if any(word in spelling(_CAMEL_HUMP.sub(" ", label)).split() for label in labels):
                    return True
        return False

    def is_joined(self, name: str) -> bool:
        return self._homes.get(name, self.source) != self.source

    def values(self, name: str) -> Mapping[str, int]:
        field = self.fields[name]
        return {} if field.problem else self._facts.values(self._homes[name], field.name)

    def values_in(self, question: str) -> dict[str, dict[str, list[str]]]:
        """By its spelling, each value that the question might hold, and in which fields."""
        text, found = spelling(question), dict[str, dict[str, list[str]]]()
        texts = [name for name, field in self.fields.items() if field.type == "text"]
        for name in texts[:MAX_SEARCHED_FIELDS]:
            values = self.values(name)
            for value in values:
                if spelling(value) in text:
                    found.setdefault(spelling(value), {}).setdefault(name, []).append(value)
            for typed, codes in vocabulary.OTHER_SPELLINGS.get("".join(key_of(name)[-1:]), {}).items():
                if typed in text and (present := [code for code in codes if code in values]):
                    found.setdefault(typed, {}).setdefault(name, present)
        return found

    def days(self, name: str) -> Sequence[date]:
        return self._facts.days(self._homes[name], self.fields[name].name)

    def is_unique(self, name: str) -> bool:
        """Whether each row has a value, or a day, of its own."""
        found = self.days(name) if self.fields[name].type in TIMES else self.values(name)
        return not self.is_joined(name) and len(found) == self.row_count

    def has_empty_cells(self, name: str) -> bool:
        is_text = name in self.fields and self.fields[name].type == "text"
        return is_text and sum(self.values(name).values()) != self.row_count

    def is_number(self, name: str) -> bool:
        """Whether a field is a quantity, and not a year or an identifier."""
        labels = ("year", "id", "code", "zip")
        return self.fields[name].type in NUMBERS and not set(key_of(name)[-1:]) & set(labels)

    def unit(self, name: str) -> str | None:
        last = name.casefold().replace("(", " ").rstrip(")").replace("_", " ").split()[-1:]
        return next((unit for unit in last if unit in vocabulary.UNITS), None)

    def is_one_of(self, name: str, words: frozenset[str]) -> bool:
        key = key_of(name)
        return bool(set(key[-1:]) & words) and not set(key[:-1]) & {"unit", "avg", "per", "max", "min"}

    def example(self) -> str:
        """A question that works here."""

        def first(kind: str) -> str:
            for name, field in self.fields.items():
                fits = (
                    self.is_number(name)
                    if kind == "number"
                    else field.type == kind and 0 < len(self.values(name)) <= FEW_VALUES
                )
                if fits and not field.problem and re.fullmatch(r"[\w .]+", name):
                    return name if re.fullmatch(r"\w+", name) else f'"{name}"'
            return ""

        number, label = first("number"), first("text")
        source = self.source if re.fullmatch(r"[\w-]+", self.source) else f'"{self.source}"'
        how = "total" if self.is_one_of(number, vocabulary.ADDS_UP) else "average"
        return f"{f'{how} {number}' if number else 'count'}{f' by {label}' * bool(label)} from {source}"


def _shortened(name: str) -> list[Key]:
    """Such as `body mass` for body_mass_g, `customer` for customer_id and `max temp` for temp_max."""
    key, shorter = key_of(name), []
    if len(key) > 1:
        is_unit = key[-1] in map(singular, vocabulary.UNITS)
        is_time = key[-1] in ("at", "on", "date") and key[-2].endswith("ed")
        if is_unit or is_time or key[-1] in ("id", "name", "code"):
            shorter.append(key[:-1])
        if len(key) == 2 and {"min", "max", "avg"} & set(key):
            shorter.append(key[::-1])
        if is_unit and key[-2] == "weight":
            shorter.append(("weight",))
    return shorter
