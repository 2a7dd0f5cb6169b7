"""Holding, listing and breaking leases."""

import re
from collections.abc import Sequence

from towline.bot.ui.blocks import Block, button, context, section, sections
from towline.bot.ui.interaction import Interaction, Reply, said
from towline.bot.ui.mrkdwn import because, clip, code, span, when, who
from towline.bot.ui.paging import PAGE_ROWS, Page
from towline.bot.ui.parser import Parser, Unclear
from towline.bot.ui.routes import Routes
from towline.core.base.errors import Forbidden
from towline.core.base.models import Nothing
from towline.core.base.units import many
from towline.core.leases import operations as leases
from towline.core.leases.models import (
    Acquire,
    BreakLease,
    Granted,
    LeaseHeld,
    LeaseInfo,
    LeaseWaiter,
    ListLeases,
    NotHeld,
    ReleaseLease,
    SetPriority,
)
from towline.core.leases.resources import normalise

routes = Routes()

MAX_WAIT_SECONDS = 25 * 60
"""Slack takes an answer to a command for half an hour."""
SHOWN_WAITERS = 3
SHOWN_RESOURCES = 5
SHOWN_PRIORITIES = 100
MAX_CARRIED_CHARS = 300
"""Of a reason, in a button."""

_NOT_A_RESOURCE = re.compile(
    r"(?:list|show|status|break|renew|extend|cancel|remove|delete)(?!\S)|release(?=\s+[^\s\d]+$)",
    re.IGNORECASE,
)
_BARE_OPTION = re.compile(r"shared|exclusive|wait(?:\s+\d.*)?", re.IGNORECASE)


def lease_row(interaction: Interaction, lease: LeaseInfo, more: str = "", why_break: str = "") -> Block:
    mode = "shared" if lease.mode == "shared" else "held"
    line = (
        f"{code(lease.resource)} is {mode} by {who(lease.holder, lease.label)} "
        f"until {when(lease.expires_at)}{because(lease.reason)}"
    )
    return section(f"{line}\n{more}" if more else line, _lease_button(interaction, lease, why_break))


def queue_line(waiters: Sequence[LeaseWaiter], total: int) -> str:
    names = ", then ".join(who(waiter.holder, waiter.label) for waiter in waiters[:SHOWN_WAITERS])
    others = total - len(waiters[:SHOWN_WAITERS])
    return f"Waiting: {names}" + (f", and {others:,} more" if others else "") if waiters else ""


@routes.command("Leases", {"leases [RESOURCE]": "what is held, by whom, and who waits"})
async def list_leases(interaction: Interaction, parser: Parser) -> Reply:
    page = Page.of("leases", parser)
    if not parser.is_quoted:
        parser.accept("list", "all")
    resource = parser.word("which resource") if parser.left else None
    parser.end()
    found = await interaction.call(
        leases.list_leases, ListLeases(search=resource, limit=PAGE_ROWS, offset=page.offset)
    )
    if not found.total:
        return Reply([section(f"Nobody holds {code(resource)}." if resource else "No lease is held.")])
    blocks = [
        section(f"*{many(found.total, 'lease')}*"),
        *(lease_row(interaction, each) for each in found.leases),
    ]
    if found.waiters:
        blocks += sections(
            [
                f"*{found.total_waiters:,} waiting*, first in line first",
                *(
                    f"{who(each.holder, each.label)} for {code(each.resource)} since {when(each.since)}"
                    for each in found.waiters[:10]
                ),
            ]
        )
    return Reply(blocks + page.footer(found.total))


@routes.command(
    "Leases",
    {
        "lease RESOURCE [30m] [REASON]": "hold a name or a path yourself, or renew it",
        "lease RESOURCE and RESOURCE 2h": "several, together or not at all",
        "lease RESOURCE 2h --shared": "let others share it, and keep exclusive holders out",
        "lease RESOURCE 2h --wait 10m": "queue for it if it is held",
    },
)
async def lease(interaction: Interaction, parser: Parser) -> Reply:
    args = _read_lease(parser)
    outcome = await interaction.call(leases.acquire, args.model_copy(update={"wait_seconds": 0}))
    if isinstance(outcome, LeaseHeld) and args.wait_seconds:
        waiting = f"You are in the queue, for up to {span(args.wait_seconds)}."
        await interaction.responder.send(_held(interaction, outcome, waiting))
        outcome = await interaction.call(leases.acquire, args)
    if not isinstance(outcome, Granted):
        retry = "The wait is over." if args.wait_seconds else "Add `--wait 10m` to queue for it."
        return _held(interaction, outcome, retry)
    why = f": {args.reason}" if args.reason else "."
    news = (
        f"{interaction.caller.label} holds {_named(outcome.resources)} for {span(outcome.ttl_seconds)}{why}"
    )
    await interaction.tell_the_team("lease.held", news, until=outcome.expires_at)
    names = ", ".join(map(code, outcome.resources[:SHOWN_RESOURCES]))
    text = f"You {'still ' if outcome.renewed else ''}hold {names} until {when(outcome.expires_at)}"
    return Reply([section(text + (because(args.reason) or "."), _release_button(outcome.lease_id))])


@routes.command("Leases", {"release RESOURCE": "give up a lease of yours"})
async def release(interaction: Interaction, parser: Parser) -> Reply:
    resource = parser.word("which resource")
    parser.end()
    try:
        return await _release(interaction, ReleaseLease(resource=resource))
    except Forbidden:
        if not interaction.may(leases.break_lease):
            raise
    # An operator whose own lease has run out must not take the next holder's by accident.
    return _choose(
        interaction, await _overlapping(interaction, resource), "That lease is not yours. You can break it:"
    )


@routes.command("Leases", {"break RESOURCE [REASON]": "take a lease away; its holder is told (operators)"})
async def break_by_name(interaction: Interaction, parser: Parser) -> Reply:
    interaction.require(leases.break_lease)
    resource, reason = parser.word("which resource"), parser.reason()
    found = await _overlapping(interaction, resource)
    if not found:
        return Reply([section(f"Nobody holds {code(resource)}.")], failed=True)
    if [each.resource for each in found] != [normalise(resource)]:
        rows = (lease_row(interaction, each, why_break=reason) for each in found)
        return said("Nothing was broken yet. Choose among the leases that overlap it:", *rows)
    return await break_by_id(interaction, found[0].lease_id, reason or None)


@routes.command(
    "Leases",
    {
        "priority [NAME NUMBER]": "who goes first in a queue; higher wins (operators set it)",
        "priority NAME reset": "let the config decide again",
    },
    "priorities",
)
async def priority(interaction: Interaction, parser: Parser) -> Reply:
    parser.skip_listing_word()
    if parser.left:
        parser.accept("set")
        name = parser.agent()
        number = None if parser.accept("reset", "default") else parser.number("the priority")
        parser.end()
        found = await interaction.call(leases.set_priority, SetPriority(name=name, priority=number))
    else:
        found = await interaction.call(leases.priorities, Nothing())
    ranked = sorted(found.priorities.items(), key=lambda item: -item[1])
    lines = [f"{code(name)} has priority {number}" for name, number in ranked[:SHOWN_PRIORITIES]]
    if len(ranked) > SHOWN_PRIORITIES:
        return Reply(sections([*lines, f"and {len(ranked) - SHOWN_PRIORITIES:,} more"]))
    return Reply(sections([*lines, f"Everyone{' else' if lines else ''} has priority 0."]))


@routes.click("lease.release")
async def release_by_id(interaction: Interaction, lease_id: int) -> Reply:
    return await _release(interaction, ReleaseLease(lease_id=lease_id))


@routes.click("lease.break")
async def break_by_id(interaction: Interaction, lease_id: int, reason: str | None = None) -> Reply:
    outcome = await interaction.call(leases.break_lease, BreakLease(lease_id=lease_id, reason=reason))
    if isinstance(outcome, NotHeld):
        return said(f"{outcome.message} Nothing was broken.", failed=True)
    news = f"broke the lease of {outcome.label} on {_named(outcome.resources)}"
    await interaction.tell_the_team(
        "lease.taken_away", f"{interaction.caller.label} {news}{f': {reason}' if reason else '.'}"
    )
    return said(f"You {news}. Its holder has been told.")


def _read_lease(parser: Parser) -> Acquire:
    shared = parser.option_anywhere("shared", lambda _: True)
    wait = parser.option_anywhere("wait", lambda after: after.needed_seconds("how long to wait")) or 0
    if wait > MAX_WAIT_SECONDS:
        raise Unclear(f"From Slack you can wait for at most {span(MAX_WAIT_SECONDS)}.")
    parser.refuse_options()
    if verb := _NOT_A_RESOURCE.match(parser.left):
        raise Unclear(
            f"That would take a lease called “{verb[0]}”. If you mean that, put it in quotes. "
            "`/towline leases` lists leases, and `/towline release` and `/towline break` end them."
        )
    resources = [parser.name("which resource")]
    while parser.accept("and"):
        resources.append(parser.name("which other resource"))
    if resources[-1].endswith(","):
        raise Unclear("Leave the comma out. Join several resources with `and`.")
    ttl_seconds = parser.seconds_before_reason()
    if _BARE_OPTION.fullmatch(parser.left):
        raise Unclear("Write options as `--shared` and `--wait 10m`. Or put the reason in quotes.")
    return Acquire(
        resources=resources,
        mode="shared" if shared else "exclusive",
        wait_seconds=wait,
        ttl_seconds=ttl_seconds,
        reason=parser.reason() or None,
    )


async def _release(interaction: Interaction, args: ReleaseLease) -> Reply:
    outcome = await interaction.call(leases.release, args)
    if isinstance(outcome, NotHeld):
        return said(outcome.message, failed=True)
    await interaction.tell_the_team(
        "lease.given_up", f"{interaction.caller.label} released {_named(outcome.resources)}."
    )
    return said(f"You released {_named(outcome.resources)}.")


async def _overlapping(interaction: Interaction, resource: str) -> list[LeaseInfo]:
    return (await interaction.call(leases.list_leases, ListLeases(resource=resource, limit=PAGE_ROWS))).leases


def _choose(interaction: Interaction, found: list[LeaseInfo], lead: str) -> Reply:
    return said(lead, *(lease_row(interaction, each) for each in found), failed=True)


def _held(interaction: Interaction, outcome: LeaseHeld, advice: str) -> Reply:
    if outcome.status == "deadlock":
        return said(outcome.message, failed=True)
    if not outcome.holders:
        return said(outcome.message, context(advice), failed=True)
    queue = queue_line(outcome.waiters, len(outcome.waiters))
    below = context(f"{queue}\n{advice}".strip())
    return said(
        "It is not free.", *(lease_row(interaction, each) for each in outcome.holders), below, failed=True
    )


def _named(resources: list[str]) -> str:
    others = len(resources) - SHOWN_RESOURCES
    names = ", ".join(f"`{name.replace('`', 'ˋ')}`" for name in resources[:SHOWN_RESOURCES])
    return f"{names} and {others} more" if others > 0 else names


def _release_button(lease_id: int) -> Block:
    return button("Release", "lease.release", lease_id=lease_id)


def _lease_button(interaction: Interaction, lease: LeaseInfo, why_break: str) -> Block | None:
    if lease.holder == interaction.caller.id:
        return _release_button(lease.lease_id)
    if not interaction.may(leases.break_lease):
        return None
    question = f"{lease.label} loses {clip(lease.resource, 120)} at once, even in the middle of its work."
    reason = clip(why_break, MAX_CARRIED_CHARS) or None
    return button(
        "Break", "lease.break", style="danger", confirm=question, lease_id=lease.lease_id, reason=reason
    )
