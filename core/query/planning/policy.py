"""Who may use which sources, fields, rows and functions. Every policy that applies can only narrow."""

from collections.abc import Iterable
from fnmatch import fnmatchcase
from typing import NamedTuple

from towline.core.query.config import QueryConfig
from towline.core.query.language.answers import Decline, QueryError, fail
from towline.core.query.language.spec import QueryCondition, QueryFilter
from towline.core.query.planning.names import About, ask_which, is_slip, similar
from towline.core.query.planning.plan import Invocation, Plan, plans_of


class Principal(NamedTuple):
    id: str
    policies: tuple[str, ...] = ("default",)
    """The names of the policies that apply, if the config has them."""
    channels: tuple[str, ...] | None = None
    """The channels whose tasks it may see besides the team's, by id or name. None is all of them."""


def denied(what: str, allowed: list[str] | None = None) -> Decline:
    """The name is never repeated: the same refusal answers a replay, whose caller has not seen it."""
    return fail(
        f"policy_denied_{what}",
        f"This needs a {what} that your policy does not allow. Use what is listed, or ask an operator.",
        allowed,
    )


def is_denial(declined: Decline) -> bool:
    return isinstance(declined.outcome, QueryError) and declined.outcome.code.startswith("policy_denied")


def unknown(
    about: About, name: str, found: list[str], visible: list[str], where: str, hiding: str | None
) -> Decline:
    """The answer to a name without one visible match. It is the same whether or not a hidden thing has it.

    `hiding` is the kind of thing, if any, that a policy keeps from the caller here.
    """
    if found or not hiding:
        return ask_which(about, name, found, visible, where)
    if is_slip(name, visible):
        return ask_which(about, name, found, visible, f"{where} that you may use")
    return denied(hiding, similar(name, visible))


class Grant:
    def __init__(self, config: QueryConfig, principal: Principal) -> None:
        self._policies = [config.policy[name] for name in principal.policies if name in config.policy]
        self._channels = None if "tasks" in config.sources else principal.channels

    def hides_sources(self) -> bool:
        return any(policy.allowed_sources is not None for policy in self._policies)

    def hides_fields(self, source: str) -> bool:
        return any(source in policy.allowed_fields for policy in self._policies)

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
        by_channel = source == "tasks" and self._channels is not None
        return self._policy_filters(source) + ([_in_channels(self._channels or ())] if by_channel else [])

    def _policy_filters(self, source: str) -> list[QueryFilter]:
        return [policy.row_filters[source] for policy in self._policies if source in policy.row_filters]

    def row_rules(self, sources: Iterable[str]) -> list[str]:
        """The policies' row filters on these sources, in a form that can be stored and compared."""
        return sorted(
            {f"{name} {rule.model_dump_json()}" for name in sources for rule in self._policy_filters(name)}
        )

    def may_quote(self, source: str, field: str | None) -> bool:
        """Whether a message may show the name and any cell of a field, or with None of every field."""
        if self.row_filters(source):
            return False
        if field is None:
            return not self.hides_fields(source)
        return self.allows_field(source, field)

    def check(self, intent: Plan | Invocation, row_rules: list[str], channels: list[str] | None) -> None:
        """Refuse an earlier answer that rests on anything hidden here. The rest is what bound its caller."""
        sees_less = self._channels is not None and (
            channels is None or not set(channels) <= set(self._channels)
        )
        if intent["kind"] == "computation" and not self.allows_function(intent["function"]):
            raise denied("function")
        for plan in plans_of(intent):
            for source, fields in plan["reads"].items():
                if not self.allows_source(source) or not set(self.row_rules([source])) <= set(row_rules):
                    raise denied("source")
                if source == "tasks" and sees_less:
                    raise denied("source")
                if not all(self.allows_field(source, field) for field in fields):
                    raise denied("field")


def _in_channels(channels: tuple[str, ...]) -> QueryFilter:
    """The built-in tasks that `tasks.list` would show."""
    fields = ("channel", "channel_name") if channels else ()
    granted = [QueryCondition(column=field, op="in", value=list(channels)) for field in fields]
    return QueryFilter(logic="or", conditions=[QueryCondition(column="channel", op="is_null"), *granted])
