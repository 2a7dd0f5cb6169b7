"""Finds the phrases that choose rows, such as `in Q1`, `over $1,000` and `north or south`."""

from collections.abc import Callable
from dataclasses import replace
from datetime import date, datetime, timedelta
from typing import Any, NamedTuple

from towline.core.query.plain import vocabulary
from towline.core.query.plain.dates import Period, bounds
from towline.core.query.plain.phrases import Cursor, Phrase
from towline.core.query.plain.subject import FEW_VALUES, NotUnderstood, Subject, quoted, spelling
from towline.core.query.planning.filters import plain_number

Json = dict[str, Any]

_OPPOSITES = {"eq": "ne", "ne": "eq", "in": "not_in", "gt": "lte", "gte": "lt", "lt": "gte", "lte": "gt"}
_OPPOSITES["is_null"] = "is_not_null"
_YEARS = range(1900, 2101)
_TIME_COMPARISONS = {"since": "gte", "after": "gt", "before": "lt", "until": "lte"}


class Clause(NamedTuple):
    about: str
    """`value`, `period`, `number` or `other`; or `total` for a test of each group's figure."""
    column: str
    op: str
    value: Any = None
    group: Json | str | None = None
    """What tells the listed values apart, if there are several."""
    joined_by: str = ""
    """`and`, `or` or `versus`, between those values."""
    aggregation: str | int | None = None
    """Of a `total`."""
    or_empty: bool = False
    """A row with no discount is one whose discount is `not over 10`."""

    @property
    def condition(self) -> Json:
        test = {"column": self.column, "op": self.op, "value": self.value}
        if self.or_empty:
            return {"logic": "or", "conditions": [test, {"column": self.column, "op": "is_null"}]}
        return test


def time_field(subject: Subject, phrases: list[Phrase]) -> str:
    """The field of dates that the question names, or else the source's only one."""
    cursor, named = Cursor(phrases), []
    while not cursor.sees("end"):
        before, phrase = cursor.peek(-1), cursor.next()
        # In `no ship date in March`, March is not about that field.
        is_missing = before.kind in ("no", "missing") or cursor.sees("missing")
        if phrase.kind == "date" and not is_missing and phrase.meaning not in named:
            named.append(phrase.meaning)
    if not named and not subject.dates:
        raise NotUnderstood(f"{subject.source} has no dates.", code="no_time_field")
    why = f"{subject.source} has several fields of dates."
    return subject.choose("time_column", None, why, "Which one is meant?", named or subject.dates)


def _with_years(phrases: list[Phrase], subject: Subject) -> list[Phrase]:
    """2024 is a year, but not in `over 2024`, `2024 or more` or `with a price of 2024`."""
    cursor, result = Cursor(phrases), list(phrases)
    while not cursor.sees("end"):
        start = cursor.place
        opening = cursor.take("comparison|between")
        numbers = [cursor.place - 1] if cursor.take("number") else []
        while numbers and cursor.sees("and|to", "number"):
            numbers.append(cursor.place + 1)
            cursor.place += 2
        if not numbers:
            cursor.place = start + 1
            continue
        field, before = cursor.peek(start - cursor.place - 1), cursor.peek(start - cursor.place - 2)
        of_dates = field.kind == "date" or (field.kind == "label" and field.meaning == subject.year_field)
        is_tested = field.kind == "quantity" and before.kind not in (
            "aggregation",
            "superlative",
            "how much",
            "ask",
            "end",
        )
        is_a_size = (
            (opening and opening.kind == "comparison")
            or cursor.sees("or more")
            or (opening and cursor.sees("quantity") and not cursor.peek().lead)
            or (is_tested and not {"in", "for", "during"}.intersection(phrases[start].lead))
        )
        if not (subject.dates or subject.year_field):
            is_a_size = is_a_size or not (field.kind == "when" or "in" in phrases[start].lead)
        texts = [phrases[place].text for place in numbers]
        if all(text.isdecimal() and int(text) in _YEARS for text in texts) and (of_dates or not is_a_size):
            for place, text in zip(numbers, texts, strict=True):
                result[place] = replace(phrases[place], kind="period", meaning=Period(int(text)))
    return result


def with_clauses(phrases: list[Phrase], subject: Subject) -> list[Phrase]:
    """The phrases, with each run that is a condition replaced by one phrase of the kind `clause`."""
    phrases = _with_years(phrases, subject)
    finder, result = _Finder(phrases, subject), []
    while not finder.sees("end"):
        start = finder.place
        if clause := finder.clause():
            text = " ".join(phrase.text for phrase in phrases[start : finder.place])
            result.append(Phrase("clause", text, clause, phrases[start].lead))
        else:
            finder.place = start
            result.append(finder.next())
    return result


class _Finder(Cursor):
    def __init__(self, phrases: list[Phrase], subject: Subject) -> None:
        super().__init__(phrases)
        self._subject = subject
        self._negated = False

    def clause(self) -> Clause | None:
        start = self.place
        for find in (
            self._search,
            self._values,
            self._weekdays,
            self._time,
            self._total,
            self._size,
            self._presence,
        ):
            self.place = start
            self._negated = bool(self.take("not"))
            if clause := find():
                if self._negated and clause.op not in _OPPOSITES:
                    raise NotUnderstood(f'Say what to keep, in place of "{self.phrases[start].text}".')
                if not self._negated:
                    return clause
                or_empty = clause.about != "total" and clause.op in ("gt", "gte", "lt", "lte")
                return clause._replace(op=_OPPOSITES[clause.op], group=None, or_empty=or_empty)
        return None

    def _field(self, kinds: str) -> str | None:
        """A field that is not being grouped by, with any `not` after it."""
        if not self.sees(kinds) or self.peek(-1).kind == "by":
            return None
        name: str = self.next().meaning
        if self.take("not"):
            self._negated = not self._negated
        return name

    def _search(self) -> Clause | None:
        if self.sees("text", "label"):
            text = self.next().text
            return Clause("other", self.next().meaning, "contains", text)
        if (name := self._field("label")) and self.take("contains") and self.sees("text"):
            return Clause("other", name, "contains", self.next().text)
        return None

    def _joined(self, fits: Callable[[Phrase], bool]) -> tuple[list[Phrase], str]:
        """A list such as `a, b or c`, and the word that joins it."""
        items, word = [self.next()], ""
        while self.sees("and") or self.sees("rows|grain", "and"):
            # The noun in `sunny days vs rainy days` is said again after the last.
            ahead = 1 if self.sees("and") and not self.sees("and", "and") else 2
            if not fits(self.peek(ahead)) or not (self.sees("and") or self.peek(3).text == self.peek().text):
                break
            word = self.peek(ahead - 1).meaning
            self.place += ahead
            items.append(self.next())
        return items, "and" if word == "," else word

    def _values(self) -> Clause | None:
        name = self._field("label")
        if name and self.sees("comparison") and self.peek().meaning in ("eq", "ne"):
            self._negated ^= self.next().meaning == "ne"
        if not self.sees("value") or (name and name not in self.peek().meaning):
            return None
        names = [name] if name else list(self.peek().meaning)

        def fits(phrase: Phrase) -> bool:
            shared = [other for other in names if phrase.kind == "value" and other in phrase.meaning]
            names[:] = shared or names
            return bool(shared)

        items, word = self._joined(fits)
        if not name and self.sees("label") and self.peek().meaning in names and not self.peek().lead:
            name = self.next().meaning
        name = name or self._holder(items[0].text, names)
        values = [value for item in items for value in item.meaning[name]]
        return Clause("value", name, "in", values, name if len(items) > 1 else None, word)

    def _holder(self, text: str, names: list[str]) -> str:
        """The field of a value that was given without one."""
        why = f'"{text}" is a value of more than one field.'
        name = self._subject.choose("field", text, why, "Which field do you mean?", names)
        values = self._subject.values(name)
        is_a_name = len(values) > FEW_VALUES and len(names) == 1 and text.islower()
        if is_a_name and sum(spelling(text) in spelling(value).split() for value in values) > 1:
            raise NotUnderstood(f'Write "{name} is {text}" or "{name} contains {text}".')
        return name

    def _weekdays(self) -> Clause | None:
        if not self.sees("weekdays"):
            return None
        items, word = self._joined(lambda phrase: phrase.kind == "weekdays")
        part = f"weekday({quoted(time_field(self._subject, self.phrases))})"
        days = [day for item in items for day in item.meaning]
        if len(days) == len(items) or len(items) == 1:
            return Clause("other", part, "in", days, part if word else None, word)
        if sorted(days) != list(range(1, 8)) or word == "or":
            return None
        return Clause(
            "other", part, "is_not_null", None, f"case({part} >= 6, 'weekend', 'weekday')", "versus"
        )

    def _time(self) -> Clause | None:
        subject, name = self._subject, None
        if self.sees("date") or (self.sees("label") and self.peek().meaning == subject.year_field):
            name = self._field("date|label")
        if self.sees("grain", "period") and self.peek(1).lead in ((), ("of",)) and self.peek(-1).kind != "by":
            # As in `the month of March`.
            self.place += self.peek().text.lower() == self.peek(1).meaning.grain
        opening = self.take("when|between|comparison")
        if not self.sees("period"):
            return None
        name = name or subject.year_field or time_field(subject, self.phrases)
        how = (opening.meaning or "between") if opening and opening.text.lower() != "over" else None
        if how in (None, "eq", "ne") and not self.sees("period", "to|when|onwards"):
            self._negated ^= how == "ne"
            return self._among(name, *self._joined(lambda phrase: phrase.kind == "period"))
        first = self.next()
        if how is None and self.take("onwards"):
            how = "since"
        if how in (None, "between"):
            return self._range(name, first)
        start, last = self._days(first.meaning, first.text, name, since=how == "since")
        op = _TIME_COMPARISONS.get(how, how)
        return (
            Clause("period", name, op, start if op in ("gte", "lt") else last)
            if op not in ("eq", "ne")
            else None
        )

    def _days(self, period: Period, text: str, name: str, *, since: bool = False) -> tuple[str, str]:
        """The first and the last value of a field within a period."""
        if name == self._subject.year_field:
            if period.grain != "year" or period.relative:
                raise NotUnderstood(f'{self._subject.source} has only years. Give one in place of "{text}".')
            return str(period.year), str(period.year)
        start, end = bounds(period, text, self._subject, name, since=since)
        last: date = end - (timedelta.resolution if isinstance(end, datetime) else timedelta(days=1))
        return start.isoformat(), last.isoformat()

    def _range(self, name: str, first: Phrase) -> Clause | None:
        word, second = self.next(), self.next()
        if second.kind != "period" or not (word.kind == "to" or word.meaning in ("and", "until")):
            return None
        start, end = first.meaning, second.meaning
        if not start.year and not start.relative and end.year:
            start = start._replace(year=end.year - (start.month > end.month))
        days = [self._days(start, first.text, name)[0], self._days(end, second.text, name)[1]]
        if days[0] > days[1]:
            raise NotUnderstood(f'"{first.text}" comes after "{second.text}". Give the year of each.')
        return Clause("period", name, "between", days)

    def _among(self, name: str, items: list[Phrase], word: str) -> Clause | None:
        periods = [item.meaning._replace(year=item.meaning.year or items[-1].meaning.year) for item in items]
        days = [self._days(period, item.text, name) for period, item in zip(periods, items, strict=True)]
        if name == self._subject.year_field:
            return Clause("period", name, "in", [first for first, _ in days], name if word else None, word)
        if len(items) == 1 and not self._negated:
            return Clause("period", name, "between", list(days[0]))
        grains = {period.grain for period in periods}
        if len(grains) > 1 or None in grains:
            return None
        grain = grains.pop()
        starts, group = [first for first, _ in days], {"column": name, "grain": grain}
        return Clause("period", f"start_of('{grain}', {quoted(name)})", "in", starts, group, word)

    def _comparison(self) -> tuple[str, list[Phrase]] | None:
        if self.sees("comparison", "number"):
            return self.next().meaning, [self.next()]
        if self.sees("number", "or more"):
            number = self.next()
            return self.next().meaning, [number]
        if self.sees("between", "number", "and", "number") or self.sees("number", "to", "number"):
            self.take("between")
            low, _, high = self.next(), self.next(), self.next()
            return "between", [low, high]
        return None

    def _numbers(self, name: str | None, numbers: list[Phrase]) -> Any:
        """Nothing is converted, so a unit must be the field's own."""
        for number in numbers:
            own = self._subject.unit(name) if name else None
            may_be_money = name and own is None and not self._subject.is_one_of(name, vocabulary.COUNTS)
            is_money = number.meaning.unit in vocabulary.CURRENCIES and may_be_money
            if number.meaning.unit not in (None, own) and not is_money:
                raise NotUnderstood(
                    f'The unit of "{number.text}" may not be that of {name or "a count"}. Leave it out.'
                )
        values = [plain_number(number.meaning.value) for number in numbers]
        return values if len(values) > 1 else values[0]

    def _total(self) -> Clause | None:
        """`more than 100 orders` and `total revenue over 500` test each group."""
        if self.sees("aggregation", "quantity") or self.sees("metric"):
            how = self.next().meaning if self.sees("aggregation") else None
            name = self.next().meaning
            if found := self._comparison():
                unit_of = name if how else None
                return Clause("total", name, found[0], self._numbers(unit_of, found[1]), aggregation=how)
        elif (found := self._comparison()) and self.take("rows"):
            return Clause("total", "count", found[0], self._numbers(None, found[1]), aggregation="count")
        return None

    def _size(self) -> Clause | None:
        subject, before = self._subject, self.peek(-1)
        if self.sees("comparison", "quantity", "number") and before.kind != "quantity":
            op, field = self.next().meaning, self.next().meaning
            return Clause("number", field, op, self._numbers(field, [self.next()]))
        name = self._field("quantity|label")
        if name and subject.fields[name].type not in ("integer", "decimal", "float"):
            return None
        found = self._comparison()
        if name and not found and self.sees("number") and before.kind not in ("aggregation", "superlative"):
            found = "eq", [self.next()]
        has_a_lead = self.peek().follows_a_verb or "with" in self.peek().lead
        if (
            not name
            and not found
            and has_a_lead
            and before.kind in ("rows", "grain")
            and self.sees("number", "quantity")
        ):
            found = "eq", [self.next()]
        if not found:
            return None
        op, numbers = found
        if not name and self.sees("quantity") and self.peek().lead in ((), ("of",), ("in",)):
            name = self.next().meaning
        name = name or self._measured(numbers[-1])
        return Clause("number", name, op, self._numbers(name, numbers))

    def _measured(self, number: Phrase) -> str:
        """The field that a number is compared with, where the question does not say."""
        subject, unit = self._subject, number.meaning.unit
        names = [name for name in subject.fields if subject.is_number(name) and not subject.is_joined(name)]
        if unit:
            money = vocabulary.MONEY | {"price", "salary"} if unit in vocabulary.CURRENCIES else frozenset()
            names = [n for n in names if subject.unit(n) == unit or subject.is_one_of(n, money)] or names
        if not names:
            raise NotUnderstood(f'{subject.source} has no numbers to compare with "{number.text}".')
        why = f'The question does not say what is compared with "{number.text}".'
        return subject.choose("field", number.text, why, "Which field do you mean?", names)

    def _presence(self) -> Clause | None:
        if self.sees("no", "quantity") and not self._negated:
            # `No discount` is true of 0 and of an empty cell alike.
            self.next()
            return Clause("number", f"coalesce({quoted(self.next().meaning)}, 0)", "eq", "0")
        if self.sees("missing", "label|quantity|date") or self.sees("no", "label|date"):
            is_no, name = self.next().kind == "no", self.next().meaning
            if is_no and self._subject.fields[name].type == "boolean":
                return Clause("other", name, "eq", value=False)
            return Clause("other", name, "is_null")
        name = self._field("label|quantity|date")
        if name and self.take("missing"):
            return Clause("other", name, "is_null")
        if name and self._subject.fields[name].type == "boolean":
            return Clause("other", name, "eq", value=True)
        return None
