"""What a question counts or measures: `how many customers`, `min and max price`, `how much revenue`."""

from itertools import pairwise

from towline.core.query.plain import vocabulary
from towline.core.query.plain.conditions import Json
from towline.core.query.plain.parts import COUNT, Parts, aggregated, as_formula
from towline.core.query.plain.phrases import Phrase
from towline.core.query.plain.subject import NotUnderstood

_AGGREGATIONS = ["sum", "avg", "min", "max", "median"]


def aggregation_of(phrase: Phrase) -> str | int:
    how: str | int = phrase.meaning
    return {"desc": "max", "asc": "min"}[phrase.meaning] if phrase.kind == "superlative" else how


def usual(parts: Parts, name: str, *, is_total: bool) -> Json:
    """A quantity that came with no aggregation."""
    if "on average" in parts.flags:
        parts.flags.remove("on average")
        return aggregated(name, "avg")
    if is_total:
        return aggregated(name, "sum")
    why, question = f"{name} is a field.", "How should it be aggregated?"
    return aggregated(name, parts.subject.choose("aggregation", name, why, question, _AGGREGATIONS))


def take_measures(parts: Parts) -> list[Json]:
    """One measure, or several of one field."""
    if (word := parts.take("count")) or parts.sees("distinct"):
        return [(word and _rows_or_pieces(parts, word)) or _counted(parts)]
    if parts.take("how much"):
        parts.take_cadence()
        if parts.sees("quantity"):
            return [_how_much(parts)]
    if parts.peek().text.lower() in ("most", "least", "fewest", "best"):
        raise NotUnderstood(f'Say what "{parts.peek().text}" picks from, such as "which region".')
    hows = []
    while parts.sees("aggregation|superlative"):
        hows.append(aggregation_of(parts.next()))
        if not (parts.sees("and", "aggregation|superlative") and parts.take_and()):
            break
    if hows in ([], ["sum"]):
        parts.take_cadence()
        if metric := parts.take("metric"):
            return [aggregated(metric.meaning, None)]
        if (
            parts.sees("rows")
            and not parts.sees("rows", "quantity|count")
            and parts.subject.is_one_of(parts.peek().text, vocabulary.MONEY)
        ):
            return [_rows_or_money(parts)]
        if not parts.sees("rows", "quantity") and parts.take_rows():
            parts.take("count")
            return [COUNT]
    if hows and parts.sees("rows", "quantity") and not parts.peek(1).lead:
        # As in `average order amount`.
        parts.next()
    # Text that looks like numbers is left to the planner, which says why it is text.
    is_numeric_text = parts.sees("label") and parts.subject.fields[parts.peek().meaning].unordered
    if hows and (parts.sees("quantity|date") or is_numeric_text):
        name = parts.next().meaning
        return [aggregated(name, how) for how in hows]
    if quantity := parts.take("quantity"):
        return [usual(parts, quantity.meaning, is_total=parts.adds_up(quantity.meaning))]
    raise parts.stuck()


def _rows_or_pieces(parts: Parts, word: Phrase) -> Json | None:
    """`How many anchors` may be the rows that sell anchors, or their units."""
    subject = parts.subject
    thing = next((other for one, other in pairwise(parts.whole) if one is word), None)
    names = [name for name in subject.fields if subject.is_number(name) and not subject.is_joined(name)]
    names = [name for name in names if subject.is_one_of(name, vocabulary.PIECES)]
    if not (names and thing in parts.clauses and parts.sees("end") and thing and not thing.lead):
        return None
    why = f'"{word.text} {thing.text}" may be a count of rows or the sum of a field.'
    chosen = subject.choose("meaning", thing.text, why, "Which is meant?", ["count of rows", *names])
    return aggregated(chosen, "sum") if chosen in names else COUNT


def _counted(parts: Parts) -> Json:
    """What follows `how many`."""
    if not parts.take("distinct"):
        if parts.take_rows() or parts.sees("end|and|cadence"):
            return COUNT
        if parts.sees("quantity") and parts.adds_up(parts.peek().meaning):
            return aggregated(parts.next().meaning, "sum")
        if parts.sees("quantity"):
            raise parts.stuck()
    if not parts.sees("label|quantity|date|grain"):
        raise parts.stuck()
    parts.check_about_rows(group := parts.take_group())
    if parts.sees("rows") and not parts.peek().lead:
        # In `how many customer orders`, it is not customers that are counted.
        raise parts.stuck()
    parts.take("rows")
    return aggregated(as_formula(group), "count_distinct")


def _how_much(parts: Parts) -> Json:
    """`How much wind` and `how much did it cost` ask for a total, but `how much does it cost` for a price."""
    quantity = parts.next()
    follows = any(one.kind == "how much" and other is quantity for one, other in pairwise(parts.whole))
    is_present = any({"do", "does", "is"}.intersection(phrase.lead) for phrase in parts.whole)
    is_total = (follows and not quantity.lead) or (parts.adds_up(quantity.meaning) and not is_present)
    return usual(parts, quantity.meaning, is_total=is_total)


def _rows_or_money(parts: Parts) -> Json:
    """In a source called sales, `sales` may be either."""
    subject, text = parts.subject, parts.next().text
    names = [name for name in subject.fields if subject.is_number(name)]
    why = f'"{text}" may be a count of rows or the sum of a field.'
    chosen = subject.choose("meaning", text, why, "Which is meant?", ["count of rows", *names])
    return aggregated(chosen, "sum") if chosen in names else COUNT
