"""A question's conditions and groups, which may stand anywhere in it, and the phrases that are left."""

from collections import Counter
from itertools import dropwhile

from towline.core.query.plain import vocabulary
from towline.core.query.plain.conditions import Clause, Json, time_field, with_clauses
from towline.core.query.plain.phrases import Cursor, Phrase
from towline.core.query.plain.subject import NotUnderstood, Subject, quoted

Group = Json | str
"""A field with a grain, or else a field's name or a formula."""

GROUPS = "label|date|grain|part"
COUNT: Json = {"aggregation": "count"}


def name_of(group: Group) -> str:
    return group["column"] if isinstance(group, dict) else group


def as_formula(group: Group) -> str:
    return f"start_of('{group['grain']}', {quoted(group['column'])})" if isinstance(group, dict) else group


def aggregated(name: str, how: str | int | None) -> Json:
    """A number is a percentile."""
    if isinstance(how, int):
        return {"metric": name, "aggregation": "percentile", "percentile": how}
    return COUNT if how == "count" else {"metric": name, "aggregation": how}


def unclear(text: str) -> NotUnderstood:
    return NotUnderstood(f'It is not clear what "{text}" does in this question.')


class Parts(Cursor):
    """The cursor steps through the phrases that are left."""

    def __init__(self, phrases: list[Phrase], subject: Subject) -> None:
        super().__init__(with_clauses(phrases, subject))
        self.subject, self.words = subject, phrases
        self.whole = self.phrases
        """The question before anything was taken out, with each condition as one phrase."""
        self.clauses: list[Phrase] = []
        self.totals: list[Clause] = []
        """Tests of each group's figure. A query that uses them takes them from here."""
        self.groups: list[Group] = []
        self.logic = "and"
        self.flags: set[str] = set()
        self._set_aside()

    def _set_aside(self) -> None:
        rest: list[Phrase] = []
        averages = any(phrase.kind == "aggregation" and phrase.meaning == "avg" for phrase in self.words)
        while not self.sees("end"):
            if self.sees("by", "clause") and self.peek(1).meaning.about == "value":
                self.next()
                self.groups.append(self.peek().meaning.column)
            elif self.sees("clause"):
                self._take_clause()
            elif self.sees("compare|combined|on average"):
                self.flags.add(self.next().kind)
            elif self.sees("by", "rows") and self.peek().meaning == "per" and averages:
                self.place += 2
            elif self._sees_groups():
                self.next()
                self.groups.append(self.take_group())
                while self.sees("and", GROUPS) and self.take_and():
                    self.groups.append(self.take_group())
            elif not (self.groups and self.sees("and", "by") and self.take_and()):
                rest.append(self.next())
        self.phrases, self.place = rest, 0
        if self.logic == "or" and (len(self.clauses) != 2 or self.totals):
            raise NotUnderstood('With "or" among several conditions, write "where" and use brackets.')

    def _take_clause(self) -> None:
        phrase = self.next()
        if phrase.meaning.about == "total":
            self.totals.append(phrase.meaning)
        else:
            self.clauses.append(phrase)
        if self.sees("and", "clause") and not self.take_and() and self.peek().meaning == "or":
            self.logic = self.next().meaning

    def _sees_groups(self) -> bool:
        """In `top 5 by revenue` and `revenue per unit`, the quantity is no group."""
        if self.sees("by", "quantity"):
            ranks = any(phrase.kind in ("top", "superlative", "commonest") for phrase in self.words)
            return self.peek().meaning != "per" and not ranks and not self.peek(1).lead
        return self.sees("by", GROUPS)

    def take_and(self) -> bool:
        return self.sees("and") and self.peek().meaning in ("and", ",") and bool(self.next())

    def take_group(self) -> Group:
        phrase = self.next()
        if phrase.kind == "date" and self.sees("grain|part") and not self.peek().lead:
            phrase = self.next()
        elif phrase.kind in ("grain", "part") and self.sees("date") and self.peek().lead[:1] == ("of",):
            self.next()
        if phrase.kind == "part":
            return f"{phrase.meaning}({quoted(time_field(self.subject, self.words))})"
        return self.period(phrase.meaning) if phrase.kind == "grain" else str(phrase.meaning)

    def take_cadence(self) -> None:
        if cadence := self.take("cadence"):
            self.groups.insert(0, self.period(cadence.meaning))

    def take_rows(self) -> bool:
        """`orders`, or `days` where each row is one."""
        if self.sees("grain") and self.peek().meaning == "day" and self.is_each_row(self.period("day")):
            return bool(self.next())
        return bool(self.take("rows"))

    def period(self, grain: str) -> Group:
        if grain == "year" and self.subject.year_field:
            return self.subject.year_field
        return {"column": time_field(self.subject, self.words), "grain": grain}

    def is_each_row(self, group: Group) -> bool:
        if isinstance(group, dict):
            return group["grain"] == "day" and self.subject.is_unique(group["column"])
        return group in self.subject.fields and self.subject.is_unique(group)

    def adds_up(self, name: str) -> bool:
        return self.subject.is_one_of(name, vocabulary.ADDS_UP)

    def check_about_rows(self, group: Group) -> None:
        """`customers with revenue over 500` may mean one row or their total, and `not` one row or all."""
        if self.is_each_row(group):
            return
        chosen = [each.meaning.column for each in self.clauses]
        for each in self.clauses:
            clause: Clause = each.meaning
            of_totals = clause.about == "number" and (self.adds_up(clause.column) or isinstance(group, dict))
            of_all_rows = clause.op in ("ne", "not_in", "is_null") or clause.joined_by == "and"
            of_all_rows |= (clause.about, clause.op, clause.value) == ("number", "eq", "0")
            of_all_rows |= any("all" in phrase.lead for phrase in self._after_groups())
            if name_of(group) not in chosen and (of_totals or of_all_rows):
                raise NotUnderstood(
                    f'"{each.text}" may be about one row of each group, or about all of its rows. Write '
                    '"total" before a field to test its sum, or "where" before a condition on rows.'
                )

    def _after_groups(self) -> list[Phrase]:
        """`all` means more in `customers with all orders paid` than in `all customers with paid orders`."""
        return list(dropwhile(lambda phrase: phrase.kind not in GROUPS.split("|"), self.words))[1:]

    def filter(self, clauses: list[Phrase]) -> Json | None:
        columns = Counter(each.meaning.column for each in clauses if each.meaning.op in ("in", "between"))
        for column, count in columns.items():
            if count > 1 and self.logic == "and":
                raise NotUnderstood(f"The question chooses {column} twice. Ask about one at a time.")
        if self.logic == "or" and len(clauses) == 1:
            raise unclear("or")
        conditions = [each.meaning.condition for each in clauses]
        return {"conditions": conditions, "logic": self.logic} if conditions else None

    def of_named_groups(self, spec: Json, group: Group) -> Json:
        """Rows with no city are not a city, so they are neither ranked nor listed as one."""
        tests = [
            *spec.get("having", {}).get("conditions", []),
            {"column": name_of(group), "op": "is_not_null"},
        ]
        return (
            spec | {"having": {"conditions": tests}} if self.subject.has_empty_cells(name_of(group)) else spec
        )

    def rows(self, names: list[str]) -> Json:
        return {"source": self.subject.source, "select": names, "filter": self.filter(self.clauses)}

    def query(self, metrics: list[Json], groups: list[Group], *, with_zeros: bool = False) -> Json:
        """`with_zeros` says that a group with none of the chosen rows matters, as it does to `the fewest`."""
        spec: Json = {"source": self.subject.source, "group_by": groups}
        if self.totals and groups:
            tested = [aggregated(total.column, total.aggregation) for total in self.totals]
            metrics = metrics + [metric for metric in tested if metric not in metrics]
            with_zeros |= any(total.op in ("lt", "lte") for total in self.totals)
            spec["having"] = {"conditions": [total.condition for total in self.totals]}
            self.totals = []
        clauses, names = self.clauses, [name_of(group) for group in groups]
        choosing = [c for c in clauses if c.meaning.about != "period" and c.meaning.column not in names]
        if with_zeros and choosing and metrics[0]["aggregation"] in ("count", "count_distinct", "sum"):
            if metrics != [COUNT] or not all(isinstance(group, dict) for group in groups):
                raise NotUnderstood(
                    f'Some groups may have no rows with "{choosing[0].text}". Ask for the figure of each.'
                )
            metrics = [COUNT | {"filter": self.filter(choosing)}]
            clauses = [each for each in clauses if each not in choosing]
        return spec | {"metrics": metrics, "filter": self.filter(clauses)}
