"""The kinds of question that are understood. Each builds a spec, or gives None for another kind."""

from typing import NamedTuple

from towline.core.query.plain import vocabulary
from towline.core.query.plain.conditions import Json
from towline.core.query.plain.measures import aggregation_of, take_measures, usual
from towline.core.query.plain.parts import (
    COUNT,
    GROUPS,
    Group,
    Parts,
    aggregated,
    as_formula,
    name_of,
    unclear,
)
from towline.core.query.plain.phrases import Phrase, read_phrases
from towline.core.query.plain.subject import NotUnderstood, Subject


class Reading(NamedTuple):
    spec: Json
    names_source: bool
    uses_joins: bool


def read_question(question: str, subject: Subject) -> Reading:
    """Raises `NotUnderstood`, or declines with a question where two readings are possible."""
    phrases, names_source = read_phrases(question, subject)
    parts = Parts(phrases, subject)
    while parts.take("ask"):
        pass
    spec = _correlation(parts) or _ranking(parts) or _share(parts) or _listing(parts)
    spec = spec or _figure_of_totals(parts) or _count_of_groups(parts) or _figures(parts)
    if not parts.sees("end"):
        raise parts.stuck()
    if parts.totals:
        raise NotUnderstood(f'Say which groups are tested on {parts.totals[0].column}, such as "by region".')
    if "on average" in parts.flags:
        raise unclear("on average")
    names = [phrase.meaning for phrase in phrases if phrase.kind in ("label", "quantity", "date")]
    names += [phrase.meaning.column for phrase in parts.clauses]
    return Reading(spec, names_source, any(map(subject.is_joined, names)))


def _figures(parts: Parts) -> Json:
    """`total revenue and average price by region in March`."""
    parts.take_cadence()
    transform = parts.take("transform")
    metrics = take_measures(parts) if parts.phrases or not parts.totals else []
    while parts.take_and():
        parts.take_and()
        if parts.sees("quantity") and metrics[-1]["aggregation"] not in ("count", "count_distinct", None):
            metrics.append(metrics[-1] | {"metric": parts.next().meaning})
        else:
            metrics += take_measures(parts)
        _check_shared_conditions(parts)
    if parts.sees("by", "quantity") and parts.peek().meaning == "per" and len(metrics) == 1:
        if metrics[0]["aggregation"] != "sum" or not parts.adds_up(parts.peek(1).meaning):
            raise parts.stuck()
        parts.next()
        metrics = [metrics[0] | {"divide_by": aggregated(parts.next().meaning, "sum")}]
    if metrics != [COUNT]:
        parts.take_rows()
    transform = transform or parts.take("transform")
    parts.take_cadence()
    if any(each.meaning.about == "period" for each in parts.clauses):
        # As in `how many orders shipped last week`, where it named the period's field.
        parts.take("date")
    groups = parts.groups + _compared(parts, metrics)
    if transform:
        metrics = [metric | {"transform": transform.meaning} for metric in metrics]
    spec = parts.query(metrics, groups)
    if len(groups) == 1 and any(phrase.kind == "part" for phrase in parts.words):
        spec["order_by"] = [{"column": name_of(groups[0])}]
    return spec


def _check_shared_conditions(parts: Parts) -> None:
    """In `revenue in north and count of refunds`, a condition may belong to one figure only."""
    kinds = [phrase.kind for phrase in parts.whole]
    for phrase in parts.clauses:
        place = parts.whole.index(phrase)
        is_between = {"aggregation", "count", "quantity"}.intersection(kinds[place:])
        if is_between or (place and kinds[place - 1] == "count"):
            raise NotUnderstood(f'It is not clear which figures "{phrase.text}" applies to.')


def _compared(parts: Parts, metrics: list[Json]) -> list[Group]:
    """`north vs south` gives a row for each. With `and`, a sum or a count may be meant either way."""
    adds_up = all(metric["aggregation"] in ("sum", "count") for metric in metrics)
    says_total = any(phrase.text.lower().startswith(("total", "sum")) for phrase in parts.words)
    together = "combined" in parts.flags or (adds_up and says_total)
    groups = []
    for phrase in parts.clauses:
        clause = phrase.meaning
        if not clause.group or clause.group in parts.groups:
            continue
        apart = clause.joined_by == "versus" or "compare" in parts.flags
        if clause.joined_by == "and" and not (apart or together):
            why = f'"{phrase.text}" may be one figure ("combined") or one for each ("vs").'
            choices = ["combined", "each"] if adds_up else ["each"]
            apart = parts.subject.choose("meaning", phrase.text, why, "Which is meant?", choices) == "each"
        if apart:
            groups.append(clause.group)
    if "compare" in parts.flags and not (groups or parts.groups or len(metrics) > 1):
        raise unclear("compare")
    return groups


def _count_of_groups(parts: Parts) -> Json | None:
    """`how many customers have more than 3 orders`."""
    if not (parts.sees("count", GROUPS) and parts.totals and not parts.groups):
        return None
    parts.next()
    parts.check_about_rows(group := parts.take_group())
    return {"source": parts.query([], [group]), "metric": name_of(group), "aggregation": "count"}


def _is_per_total(parts: Parts) -> bool:
    """`Average revenue per customer` may be one figure, or a figure for each customer."""
    per = next((phrase for phrase in parts.words if phrase.meaning == "per"), None)
    if not (per and parts.sees("aggregation", "quantity", "end") and parts.peek().meaning == "avg"):
        return False
    if len(parts.groups) != 1 or not (
        parts.adds_up(parts.peek(1).meaning) or parts.is_each_row(parts.groups[0])
    ):
        return False
    if parts.is_each_row(parts.groups[0]):
        parts.groups.clear()
        return False
    choices = ["one average of the totals", "an average for each"]
    why = f'An average "{per.text}" may be one figure ("average total … per"), or one for each group ("by").'
    return parts.subject.choose("meaning", per.text, why, "Which is meant?", choices) == choices[0]


def _figure_of_totals(parts: Parts) -> Json | None:
    """`average monthly revenue`, or `average number of orders per customer`."""
    outer = parts.peek()
    says_so = parts.sees("aggregation|superlative", "cadence|count|aggregation") and outer.meaning != "sum"
    if not (says_so or _is_per_total(parts)):
        return None
    how, cadence = aggregation_of(parts.next()), parts.take("cadence")
    if cadence and parts.is_each_row(parts.period(cadence.meaning)) and parts.sees("quantity"):
        return parts.query([aggregated(parts.next().meaning, how)], parts.groups)
    if not cadence and len(parts.groups) != 1:
        raise NotUnderstood(f'Say what the {outer.text} is taken over, such as "per month".')
    over = parts.period(cadence.meaning) if cadence else parts.groups.pop()
    metric, *others = take_measures(parts)
    if others or _compared(parts, [metric]) or any(isinstance(group, dict) for group in parts.groups):
        raise unclear(outer.text)
    return aggregated(metric.get("metric", "count"), how) | {
        "source": parts.query([metric], [over, *parts.groups], with_zeros=how != "max"),
        "group_by": parts.groups,
        "filter": {"conditions": [{"column": name_of(over), "op": "is_not_null"}]},
    }


def _take_size(parts: Parts) -> int | None:
    if not parts.sees("number"):
        return None
    value, unit = parts.peek().meaning
    if unit or value < 1 or value != int(value):
        raise parts.stuck()
    parts.next()
    return int(value)


def _ranking(parts: Parts) -> Json | None:
    """`top 5 X by Y`, `which X has the most Y`, `the 3 highest Y days` and `the most common X`."""
    start = parts.place
    rank, size = parts.take("top"), _take_size(parts)
    if parts.sees("superlative", f"{GROUPS}|rows", "by"):
        rank = parts.next()
    of_rows = parts.take("rows")
    ranked = parts.take_group() if not of_rows and parts.sees(GROUPS) else None
    is_named = bool(of_rows or ranked)
    if is_named and parts.sees("quantity", "superlative", "end"):
        # `Which agent spent the most` is `which agent had the most spend`.
        parts.phrases[-2:] = reversed(parts.phrases[-2:])
    if not rank or parts.sees("superlative|commonest"):
        rank = parts.take("superlative|commonest")
    elif not parts.take("by") and is_named:
        raise NotUnderstood(f'Say what "{rank.text}" ranks by, such as "by count".')
    # What is ranked may come last, as in `highest revenue region`.
    comes_last = parts.sees(GROUPS) or (parts.sees("quantity", f"{GROUPS}|rows") and not parts.peek(1).lead)
    if not rank or not (is_named or size or comes_last) or (not is_named and parts.sees("date", "end")):
        if rank and parts.words[0].text.lower() == "which":
            raise NotUnderstood(f'Say what "{rank.text}" picks from, such as "which region".')
        parts.place = start
        return None
    if ranked is None and _compared(parts, [COUNT]):
        raise unclear(rank.text)
    # One that a superlative asks for comes with those that tie with it.
    top = {"rows": size or 1, "ties": size in (None, 1)}
    if quantity := rank.kind != "commonest" and parts.take("quantity"):
        if not is_named and not parts.take("rows") and parts.sees(GROUPS):
            ranked = parts.take_group()
        if "on average" not in parts.flags and (ranked is None or parts.is_each_row(ranked)):
            per = [as_formula(group) for group in parts.groups]
            names = list(dict.fromkeys([*per, name_of(ranked), quantity.meaning])) if ranked else ["*"]
            order = [{"column": quantity.meaning, "order": rank.meaning}]
            return parts.rows(names) | {"order_by": order, "top": top | {"per": per}}
        is_total = parts.adds_up(quantity.meaning) and rank.text.lower() in vocabulary.OF_TOTALS
        metric = usual(parts, quantity.meaning, is_total=is_total)
    elif rank.kind == "commonest":
        ranked, metric = ranked or (parts.take_group() if parts.sees(GROUPS) else None), COUNT
    else:
        metric = _ranked_by(parts, rank)
    parts.take("rows")
    per = [name_of(group) for group in parts.groups]
    if ranked is None or name_of(ranked) in per:
        raise NotUnderstood(f'Say what "{rank.text}" picks from, such as "which region".')
    spec = parts.query([metric], [*parts.groups, ranked], with_zeros=rank.meaning == "asc")
    return parts.of_named_groups(spec, ranked) | {"order": rank.meaning, "top": top | {"per": per}}


def _ranked_by(parts: Parts, rank: Phrase) -> Json:
    """`The most species` and `the most refunds` are counts. `The largest orders` is not."""
    counts = parts.peek(-1).kind == "by" or rank.text.lower() in ("most", "least", "fewest")
    if counts and parts.sees("label"):
        return aggregated(parts.next().meaning, "count_distinct")
    if counts and parts.sees("end") and parts.clauses and parts.clauses[-1].text.endswith("s"):
        return COUNT
    if not counts and parts.sees("rows|grain"):
        raise unclear(rank.text)
    metric, *others = take_measures(parts)
    if others:
        raise NotUnderstood(f'"{rank.text}" ranks by one figure.')
    return metric


def _share(parts: Parts) -> Json | None:
    """`share of revenue by region`, or `what percent of north's orders were late`."""
    if not (word := parts.take("share")):
        return None
    if parts.sees("quantity"):
        metric = aggregated(parts.next().meaning, "sum")
    else:
        metric = COUNT if parts.sees("end") else take_measures(parts)[0]
    if metric["aggregation"] not in ("sum", "count", None):
        raise unclear(word.text)
    # What comes before the verb is the whole, and what comes after it is the part.
    after = parts.whole[parts.whole.index(word) + 1 :]
    verb = next((place for place, phrase in enumerate(after) if phrase.follows_a_verb), None)
    tests = [each for each in parts.clauses if each.meaning.about != "period"]
    part = tests if verb is None else [each for each in after[verb:] if each in tests]
    if not part and len(parts.groups) == 1:
        return parts.query([metric | {"transform": "share"}], parts.groups)
    if len(part) != 1 or (verb is None and parts.groups) or part[0].meaning.joined_by == "versus":
        raise NotUnderstood(f'Give the {word.text} one condition, as in "what share of orders are late".')
    parts.clauses.remove(part[0])
    ratio = metric | {"name": "share", "filter": parts.filter(part), "divide_by": metric}
    return parts.query([ratio], parts.groups + _compared(parts, [ratio | {"aggregation": None}]))


def _listing(parts: Parts) -> Json | None:
    """Rows, the values of a field, or fields of the one row that the conditions point at."""
    start, opening = parts.place, parts.words[0].text.lower() if parts.words else ""
    if parts.groups or "compare" in parts.flags:
        return None
    may_be_money = parts.subject.is_one_of(parts.peek().text, vocabulary.MONEY)
    if parts.take_rows() and parts.sees("end") and (not may_be_money or opening in ("list", "which")):
        return parts.rows(["*"])
    parts.place = start
    is_distinct = parts.take("distinct")
    if parts.sees(GROUPS, "end") or parts.sees(GROUPS, "rows", "end"):
        group = parts.take_group()
        parts.take("rows")
        if isinstance(group, str) and not parts.totals and _points_at_one_row(parts):
            return parts.rows([group])
        parts.check_about_rows(group)
        return parts.of_named_groups(parts.query([] if parts.totals else [COUNT], [group]), group)
    fields: list[Phrase] = []
    while not is_distinct and parts.sees("label|quantity|date"):
        fields.append(parts.next())
        if not parts.take_and():
            break
    parts.take("rows")
    is_a_list = opening == "list" or any(field.kind != "quantity" for field in fields)
    if fields and parts.sees("end") and (is_a_list or _points_at_one_row(parts)):
        return parts.rows([field.meaning for field in fields])
    parts.place = start
    return None


def _points_at_one_row(parts: Parts) -> bool:
    for clause in (each.meaning for each in parts.clauses if parts.logic == "and"):
        if clause.about == "value" and clause.op == "in":
            if sum(parts.subject.values(clause.column)[value] for value in clause.value) == 1:
                return True
        elif clause.about == "period" and clause.op == "between" and len(set(clause.value)) == 1:
            return parts.subject.is_unique(clause.column)
    return False


def _correlation(parts: Parts) -> Json | None:
    if not any(phrase.kind == "correlation" for phrase in parts.phrases):
        return None
    names = []
    while parts.sees("quantity|correlation|between|and|to|rows"):
        if (phrase := parts.next()).kind == "quantity":
            names.append(phrase.meaning)
    if len(names) != 2 or parts.groups or _compared(parts, [COUNT]):
        raise NotUnderstood("A correlation takes two fields of numbers, and no groups.")
    rows = {"source": parts.subject.source, "filter": parts.filter(parts.clauses)}
    bindings = [rows | {"parameter": place, "field": name} for place, name in enumerate(names)]
    return {"module": "stats", "function": "correlation", "bindings": bindings}
