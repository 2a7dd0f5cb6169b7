"""A person's word over the budgets: a bypass opens the gate for a time, and a pause closes it."""

from datetime import datetime
from typing import Annotated, Literal, Self

from pydantic import AwareDatetime, Field, field_validator, model_validator
from sqlalchemy import bindparam, delete, or_, select

from towline.core.base.caller import OPERATORS, PEOPLE, Role
from towline.core.base.clock import SECOND, to_datetime, to_micros
from towline.core.base.errors import Forbidden, NotFound
from towline.core.base.models import Id, Input, Line, Name, Output
from towline.core.base.sentence import Sentence
from towline.core.conversation.outbox.notices import announce
from towline.core.identity.lookup import addressees_by_identity, addressees_by_name, unknown_agent
from towline.core.ledger.rows import OverrideKind, OverrideRow
from towline.core.ledger.scopes import FLEET, Party, split
from towline.core.ledger.tables import overrides, promises
from towline.core.ledger.wording import moment_words, scope_words
from towline.core.registry import periodic, write
from towline.core.store.sql import Query, Sql, one_of, upsert
from towline.core.store.transaction import Tx

MAX_BYPASS_SECONDS = 7 * 86_400
MAX_PAUSE_SECONDS = 31 * 86_400

_c = overrides.c
_LIVE = select(overrides).where(or_(_c.until.is_(None), _c.until > bindparam("now")))
_ALL = Query(_LIVE.order_by(_c.since, _c.target), OverrideRow)
_COVERING = Query(
    _LIVE.where(one_of(_c.target, "targets")).order_by(_c.until.is_not(None), _c.until.desc()), OverrideRow
)
_ENDED = Query(select(overrides).where(_c.until <= bindparam("now")), OverrideRow)
_SET = upsert(overrides, lambda new: {name: new[name] for name in ("reason", "operator", "since", "until")})
_REMOVE = Sql(
    delete(overrides).where(
        _c.target == bindparam("target"), _c.kind == bindparam("kind"), _c.owner == bindparam("owner")
    )
)
_PROMISE = Query(select(promises.c.state).where(promises.c.task == bindparam("task")), str)


class WhichAgent(Input):
    agent: Name | None = None
    """A name or one identity. Without it, the whole fleet."""

    @field_validator("agent")
    @classmethod
    def _names_are_lower_case(cls, agent: str | None) -> str | None:
        name, at, rest = (agent or "").partition("@")
        return agent and f"{name.lower()}{at}{rest}"

    @property
    def target(self) -> str:
        return f"agent:{self.agent}" if self.agent else FLEET


class WhichBypass(WhichAgent):
    task_id: Id | None = None
    """One urgent task, instead of an agent."""

    @model_validator(mode="after")
    def _one_target(self) -> Self:
        if self.agent and self.task_id is not None:
            raise ValueError("give agent or task_id, not both")
        return self

    @property
    def target(self) -> str:
        return super().target if self.task_id is None else f"task:{self.task_id}"


class Bypass(WhichBypass):
    reason: Annotated[Line, Field(pattern=r"\S")]
    duration_seconds: int = Field(ge=1, le=MAX_BYPASS_SECONDS)


class Pause(WhichAgent):
    reason: Line | None = None
    duration_seconds: int | None = Field(default=None, ge=1, le=MAX_PAUSE_SECONDS)
    """Without it, until `fleet.resume`."""


class _Ending(Input):
    since: Annotated[AwareDatetime, Field(strict=False)] | None = None
    """End it only if it began at this time, as `budgets.list` shows. One that has replaced it is left."""


class Resume(WhichAgent, _Ending):
    pass


class EndBypass(WhichBypass, _Ending):
    pass


class Override(Output):
    kind: OverrideKind
    target: str
    """`fleet`, `agent:<name or identity>` or `task:<id>`."""
    reason: str | None
    operator: str
    since: datetime
    until: datetime | None
    owner: str | None = None
    """Of a pause by an owner: the person whose agents it covers."""


class OverrideChange(Output):
    status: Literal["ok", "unchanged"]
    message: str
    """What happened, in words."""
    until: datetime | None = None
    override: Override | None = None
    """The pause or bypass that has just begun, or that has replaced the one that was to be ended."""


def in_force(tx: Tx, party: Party, tasks: tuple[str, ...] = ()) -> list[OverrideRow]:
    """What covers a party and its tasks, the longest-lasting first."""
    agents = (f"agent:{name}" for name in (party.agent, party.identity) if name)
    found = tx.all(_COVERING, now=tx.now, targets=[FLEET, *agents, *(f"task:{task}" for task in tasks)])
    return [row for row in found if row.owner in ("", party.owner)]


def over_scope(tx: Tx, scope: str) -> list[OverrideRow]:
    """What covers all the work in a budget's scope."""
    kind, key = split(scope)
    return in_force(tx, Party(agent=key if kind == "agent" else None, owner=key if kind == "owner" else None))


def list_overrides(tx: Tx) -> list[Override]:
    return [_to_override(row) for row in tx.all(_ALL, now=tx.now)]


def _to_override(row: OverrideRow) -> Override:
    return Override(
        kind=row.kind,
        target=row.target,
        reason=row.reason,
        operator=row.operator,
        since=to_datetime(row.since),
        until=to_datetime(row.until) if row.until else None,
        owner=row.owner or None,
    )


@write("budgets.bypass", OPERATORS)
def bypass(tx: Tx, args: Bypass) -> OverrideChange:
    """Let the fleet, an agent or a task past every budget for a time. Its spend is still booked."""
    if args.task_id is not None and tx.first(_PROMISE, task=str(args.task_id)) in (None, "closed"):
        raise NotFound(f"There is no open task {args.task_id}.")
    return _begin(tx, "bypass", args, "budget.bypass", "bypassed the budget for")


@write("budgets.end_bypass", OPERATORS)
def end_bypass(tx: Tx, args: EndBypass) -> OverrideChange:
    """End a bypass early."""
    return _end_early(tx, "bypass", args.target, args.since)


@write("fleet.pause", PEOPLE)
def pause(tx: Tx, args: Pause) -> OverrideChange:
    """Close the gate for the fleet or an agent: no new task or prompt starts. Running work goes on.

    Operators may pause any agent, and others their own.
    """
    _check_right(tx, args)
    endless = [
        row for row in _own(tx, "pause", args.target) if row.until is None and not args.duration_seconds
    ]
    if same := [row for row in endless if row.owner == _as_owner(tx)]:
        return OverrideChange(
            status="unchanged", message=f"{same[0].operator} has already paused {scope_words(args.target)}."
        )
    return _begin(tx, "pause", args, "budget.paused", "paused")


@write("fleet.resume", PEOPLE)
def resume(tx: Tx, args: Resume) -> OverrideChange:
    """End a pause. Waiting takers go on, unless another pause or a budget stops them.

    Operators may end any pause, and others their own.
    """
    _check_right(tx, args)
    target = args.target
    if not args.since and not _own(tx, "pause", target):
        # An identity may be paused only through its name, and then that is the pause which is meant.
        by_name = target.partition("@")[0]
        target = by_name if _own(tx, "pause", by_name) else target
    change = _end_early(tx, "pause", target, args.since)
    if change.override:
        return change
    party = Party(agent=args.agent and args.agent.partition("@")[0], identity=args.agent, owner=_as_owner(tx))
    if wider := [row for row in in_force(tx, party) if row.kind == "pause"]:
        if change.status == "unchanged" and wider[0].target == args.target:
            raise Forbidden(
                f"{wider[0].operator} paused {scope_words(args.target)}, so only an operator can resume it."
            )
        change.message += f" The pause of {scope_words(wider[0].target)} still applies."
    elif narrower := [row for row in tx.all(_ALL, now=tx.now) if _is_pause_within(row, target)]:
        change.message += f" The pause of {scope_words(narrower[0].target)} still applies."
    return change


def _is_pause_within(row: OverrideRow, target: str) -> bool:
    return row.kind == "pause" and (target == FLEET or row.target.partition("@")[0] == target)


def _as_owner(tx: Tx) -> str:
    """The person whose agents alone the caller's word covers. Empty for an operator."""
    return tx.caller.slack_user or tx.caller.id if tx.caller.role is Role.MEMBER else ""


def _check_right(tx: Tx, args: WhichAgent) -> None:
    if not (owner := _as_owner(tx)):
        return
    if args.agent and (error := unknown_agent(tx, args.agent)):
        raise error
    named = [args.agent] if args.agent else []
    if not any(
        each.owner == owner for each in addressees_by_name(tx, named) + addressees_by_identity(tx, named)
    ):
        raise Forbidden(
            f"Only operators can do that for {scope_words(args.target)}. You can for your own agents."
        )


@periodic(every_seconds=1)
def announce_ended_overrides(tx: Tx) -> None:
    for row in tx.all(_ENDED, now=tx.now):
        _end(tx, [row], f"The {row.kind} for {scope_words(row.target)} has ended.")


def _own(tx: Tx, kind: OverrideKind, target: str) -> list[OverrideRow]:
    """Those on exactly this target that the caller may end."""
    found = [row for row in tx.all(_COVERING, now=tx.now, targets=[target]) if row.kind == kind]
    return [row for row in found if _as_owner(tx) in ("", row.owner)]


def _begin(tx: Tx, kind: OverrideKind, args: Bypass | Pause, event: str, did: str) -> OverrideChange:
    if args.agent and (error := unknown_agent(tx, args.agent)):
        raise error
    until = tx.now + args.duration_seconds * SECOND if args.duration_seconds else None
    row = OverrideRow(args.target, kind, args.reason, tx.caller.label, tx.now, until, _as_owner(tx))
    tx.run(_SET, **row._asdict())
    override = _to_override(row)
    tx.emit(event, row.target, reason=row.reason, until=override.until)
    tx.wake("budget")
    message = Sentence(
        f"{row.operator} {did} {'their ' if row.owner else ''}{scope_words(row.target)}",
        Sentence(" until ", moment_words(tx, until)) if until else "",
        f": {row.reason}" if row.reason else ".",
    )
    data = {"target": row.target, "agent": args.agent, "until": override.until}
    announce(tx, event, message, data=data, urgent=True)
    return OverrideChange(status="ok", message=str(message), until=override.until, override=override)


def _end_early(tx: Tx, kind: OverrideKind, target: str, since: datetime | None) -> OverrideChange:
    found = _own(tx, kind, target)
    if not found:
        return OverrideChange(status="unchanged", message=f"There is no {kind} for {scope_words(target)}.")
    meant = [row for row in found if since is None or to_micros(since) == row.since]
    if not meant:
        message = f"That {kind} has been replaced, so nothing changed."
        return OverrideChange(status="unchanged", message=message, override=_to_override(found[0]))
    message = f"{tx.caller.label} ended the {kind} for {scope_words(target)}."
    _end(tx, meant, message)
    return OverrideChange(status="ok", message=message)


def _end(tx: Tx, rows: list[OverrideRow], message: str) -> None:
    """The rows differ only in their owners."""
    target, kind = rows[0].target, rows[0].kind
    for row in rows:
        tx.run(_REMOVE, target=target, kind=kind, owner=row.owner)
    tx.emit(f"budget.{kind}_ended", target)
    tx.wake("budget")
    announce(tx, f"budget.{kind}_ended", message, data={"target": target}, urgent=True)
