"""The leases that a hook takes for an agent's edits and commands."""

from towline.core.base.clock import to_micros
from towline.core.base.units import spell_duration
from towline.core.hooks.config import HooksConfig
from towline.core.hooks.models import HookEvent
from towline.core.leases.conflicts import Checkout
from towline.core.leases.ending import keep_automatic, release_automatic
from towline.core.leases.granting import decide, decide_each, in_the_way
from towline.core.leases.models import Acquire, Granted, LeaseHeld, LeaseInfo, ReleaseLease
from towline.core.leases.operations import acquire, release
from towline.core.leases.resources import TooManySteps
from towline.core.store.transaction import Tx

MAIN = "main"
"""The owner of the automatic leases that are no subagent's."""
MAX_HOLDERS_NAMED = 5
MAX_REASON_CHARS = 200


class _Refused(Exception):
    pass


def owner_of(event: HookEvent) -> str:
    return event.subagent or MAIN


def guard(tx: Tx, event: HookEvent) -> str | None:
    """Lease all of the event's resources, or none and say why."""
    refusals: list[LeaseHeld] = []
    try:
        with tx.savepoint():
            # One lease each, so that editing a file again renews it whatever else is edited with it.
            answers = decide_each(tx, _request(tx, event), event.resources, _checkout(event))
            refusals += filter(None, (_settle(tx, event, request, answer) for request, answer in answers))
            if refusals:
                raise _Refused
    except _Refused:
        reasons = [_held(tx, each.holders[0]) if each.holders else each.message for each in refusals]
        return _explain(event, reasons)
    except TooManySteps:
        return (
            f"Towline stopped this {event.moment}, because it cannot check so many things against so many "
            "leases at once. Do it in smaller parts."
        )
    return None


def refusal(tx: Tx, event: HookEvent) -> str | None:
    """Why `guard` would refuse, as far as others' leases show. It only reads."""
    holders = in_the_way(tx, _request(tx, event), event.resources, _checkout(event))
    others = [each for each in holders if not _yields(tx, each)]
    return _explain(event, [_held(tx, lease) for lease in others]) if others else None


def release_finished(tx: Tx, event: HookEvent) -> None:
    """Free the owner's leases, but for what background work needs. The agent keeps those for its subagent."""
    release_automatic(tx, owner_of(event), kept=event.background or ())
    if event.background:
        keep_automatic(tx, owner_of(event), event.background, MAIN)


def _checkout(event: HookEvent) -> Checkout | None:
    """A command's lease, such as `deploy`, binds every branch."""
    if event.moment != "edit" or event.checkout is None:
        return None
    return Checkout(event.checkout, event.checkout_branch)


def _request(tx: Tx, event: HookEvent) -> Acquire:
    settings, is_edit = tx.config[HooksConfig].hooks, event.moment == "edit"
    return Acquire(
        resource=event.resources[0],
        owner=owner_of(event),
        files=is_edit,
        automatic=True,
        reason="editing it" if is_edit else "running a command",
        ttl_seconds=settings.edit_lease_seconds if is_edit else settings.command_lease_seconds,
    )


def _settle(tx: Tx, event: HookEvent, request: Acquire, answer: Granted | LeaseHeld) -> LeaseHeld | None:
    """The refusal that stands, once the agent's own leases have made way."""
    if isinstance(answer, LeaseHeld) and answer.holders and all(_is_parents(tx, h) for h in answer.holders):
        # An agent that hands work to a subagent hands over the file too, or each would wait for the other.
        for holder in answer.holders:
            release(tx, ReleaseLease(lease_id=holder.lease_id))
        answer = decide(tx, request, checkout=_checkout(event))
    if isinstance(answer, Granted):
        return None
    return None if answer.holders and all(_is_own(tx, holder) for holder in answer.holders) else answer


def _yields(tx: Tx, lease: LeaseInfo) -> bool:
    return _is_own(tx, lease) or _is_parents(tx, lease)


def _is_own(tx: Tx, lease: LeaseInfo) -> bool:
    """A model may name an owner in a lease that it asks for, and cannot know the id that its hooks use."""
    return lease.holder == tx.caller.id and not lease.automatic


def _is_parents(tx: Tx, lease: LeaseInfo) -> bool:
    return (lease.holder, lease.owner, lease.automatic) == (tx.caller.id, MAIN, True)


def _explain(event: HookEvent, reasons: list[str]) -> str:
    lines = [f"Towline stopped this {event.moment}, because another agent or person is using the same thing."]
    lines += reasons[:MAX_HOLDERS_NAMED]
    if len(reasons) > MAX_HOLDERS_NAMED:
        lines.append(f"({len(reasons) - MAX_HOLDERS_NAMED} more left out)")
    lines.append(
        "Do not get around the lease by another route. Work on something else and try again later, "
        f"wait for it with {acquire.tool} and `wait_seconds`, or ask the holder in Slack."
    )
    return "\n".join(lines)


def _held(tx: Tx, lease: LeaseInfo) -> str:
    who = lease.label if lease.owner in (None, MAIN) else f"{lease.label} ({lease.owner})"
    left = spell_duration(to_micros(lease.expires_at) - tx.now)
    reason = f" Their reason: {lease.reason[:MAX_REASON_CHARS]!r}." if lease.reason else ""
    return (
        f"`{lease.resource}` is held by {who} for another {left}, until {lease.expires_at:%H:%M} UTC.{reason}"
    )
