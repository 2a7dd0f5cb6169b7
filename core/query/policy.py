"""Who may use which sources, fields, rows and functions. Every policy that applies can only narrow."""

from collections.abc import Iterable, Mapping
from fnmatch import fnmatchcase
from typing import NamedTuple

from towline.core.caller import Caller
from towline.core.query.answers import Decline, fail
from towline.core.query.config import Policy
from towline.core.query.plan import Invocation, Plan, plans_of
from towline.core.query.spec import QueryFilter


class Asker(NamedTuple):
    id: str
    policies: tuple[str, ...] = ("default",)
    """The names of the policies that apply, if the config has them."""


def asker_for(caller: Caller) -> Asker:
    """An agent is bound by its owner's policy too, so that nobody learns more by sending an agent."""
    names = ["default"]
    if caller.token_id is not None:
        names.append(caller.name)
    if user := caller.slack_user or caller.owner:
        names.append(f"user:{user}")
    if caller.slack_channel:
        names.append(f"channel:{caller.slack_channel}")
    return Asker(caller.id, tuple(names))


def denied(what: str) -> Decline:
    """The name is never repeated: the same refusal answers a replay, whose caller has not seen it."""
    return fail(
        f"policy_denied_{what}",
        f"This needs a {what} that your policy does not allow. Use what is listed, or ask an operator.",
    )


class Grant:
    def __init__(self, policies: Mapping[str, Policy], asker: Asker | None) -> None:
        """With no asker nothing is hidden, as when a row filter itself is resolved."""
        self._policies = [policies[name] for name in asker.policies if name in policies] if asker else []

    def allows_source(self, source: str) -> bool:
        return all(p.allowed_sources is None or source in p.allowed_sources for p in self._policies)

    def allows_field(self, source: str, field: str) -> bool:
        return all(field in p.allowed_fields[source] for p in self._policies if source in p.allowed_fields)

    def allows_function(self, name: str) -> bool:
        return all(
            p.allowed_functions is None or any(fnmatchcase(name, pattern) for pattern in p.allowed_functions)
            for p in self._policies
        )

    def row_filters(self, source: str) -> list[QueryFilter]:
        return [policy.row_filters[source] for policy in self._policies if source in policy.row_filters]

    def row_rules(self, sources: Iterable[str]) -> list[str]:
        """The row filters on these sources, in a form that can be stored and compared."""
        return sorted(
            {f"{name} {rule.model_dump_json()}" for name in sources for rule in self.row_filters(name)}
        )

    def may_quote(self, source: str, field: str | None) -> bool:
        """Whether a message may show the name and any cell of a field, or with None of every field."""
        if self.row_filters(source):
            return False
        if field is None:
            return not any(source in policy.allowed_fields for policy in self._policies)
        return self.allows_field(source, field)

    def check(self, intent: Plan | Invocation, row_rules: list[str]) -> None:
        """Refuse an earlier answer, made under `row_rules`, that rests on anything hidden here."""
        if intent["kind"] == "computation" and not self.allows_function(intent["function"]):
            raise denied("function")
        for plan in plans_of(intent):
            for source, fields in plan["reads"].items():
                if not self.allows_source(source) or not set(self.row_rules([source])) <= set(row_rules):
                    raise denied("source")
                if not all(self.allows_field(source, field) for field in fields):
                    raise denied("field")
