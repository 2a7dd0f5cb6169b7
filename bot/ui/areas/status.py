"""The overview, most urgent first: short as an answer, and in full as App Home."""

from towline.bot.ui.areas.agents import agent_line, message_button
from towline.bot.ui.areas.approvals import approval_rows
from towline.bot.ui.areas.budgets import budget_row
from towline.bot.ui.areas.leases import lease_row, queue_line
from towline.bot.ui.areas.overrides import bypass_button, override_rows, pause_button
from towline.bot.ui.areas.stops import stop_button, stop_button_for
from towline.bot.ui.areas.tasks import task_row
from towline.bot.ui.blocks import Block, actions, button, context, header, section
from towline.bot.ui.interaction import Interaction, Reply
from towline.bot.ui.mrkdwn import code, words
from towline.bot.ui.parser import Parser
from towline.bot.ui.routes import Routes
from towline.core.base.units import dollars, many
from towline.core.ledger.scopes import FLEET
from towline.core.overview.present import (
    AgentCounts,
    Contention,
    GetOverview,
    Overview,
    OverviewAgent,
    get_overview,
)

routes = Routes()

STATUS_ROWS = 3
MAX_APPROVALS = 2
HOME_ROWS = 10
"""With this many of each kind, App Home stays within Slack's 100 blocks."""

_HOW_TO_BEGIN = (
    "*No agent has connected yet. To begin:*\n"
    "1. Type `/towline connect` and run the command that it gives you, where your agent runs.\n"
    "2. Limit what the fleet may spend in five hours, with `/towline budget set 200`.\n"
    "3. Give it work with `/towline task fix the flaky test`, and reply in the thread to steer it.\n"
    "`/towline help` lists the rest."
)


@routes.command("Agents", {"status": "the budget, and who is stuck on what"}, "overview")
async def status(interaction: Interaction, parser: Parser) -> Reply:
    parser.end()
    blocks = await overview_blocks(interaction, STATUS_ROWS)
    return Reply([*blocks, context("Towline's App Home shows more, and stays up to date.")])


async def overview_blocks(interaction: Interaction, rows: int) -> list[Block]:
    now = await interaction.call(get_overview, GetOverview(limit=rows))
    if now.is_empty:
        return [section(_HOW_TO_BEGIN), *_budget(interaction, now)]
    mark = ":warning:" if now.needs_attention else ":white_check_mark:"
    parts = (_approvals, _budget, _blocked, _contended, _tasks, _others)
    lead = _HOW_TO_BEGIN if now.agent_counts == AgentCounts() else f"{mark} *{words(now.headline, 500)}*"
    return [section(lead), *(block for part in parts for block in part(interaction, now))]


def _approvals(interaction: Interaction, now: Overview) -> list[Block]:
    if not now.approvals:
        return []
    shown = now.approvals[:MAX_APPROVALS]
    return [
        header(f"Needs you ({now.total_approvals:,})"),
        *(block for approval in shown for block in approval_rows(approval)),
        *_left_out(now.total_approvals - len(shown), "more approval", "approvals"),
    ]


def _budget(interaction: Interaction, now: Overview) -> list[Block]:
    blocks = [header("Budget"), budget_row(interaction, now.budget)]
    if interaction.caller.is_operator:
        paused = any((each.kind, each.target) == ("pause", FLEET) for each in now.overrides)
        pausing = [] if paused else [pause_button(None)]
        pausing += [stop_button()] if now.agent_counts.working or now.agent_counts.blocked else []
        blocks.append(actions(bypass_button(FLEET), *pausing, button("Pause an agent", "pause.edit")))
    pressed = [each for each in now.other_budgets if each.state != "none"]
    return [
        *blocks,
        *(budget_row(interaction, each) for each in pressed),
        *_left_out(now.total_other_budgets - len(pressed), "other budget", "budget"),
        *override_rows(interaction, now.overrides, now.total_overrides),
    ]


def _blocked(interaction: Interaction, now: Overview) -> list[Block]:
    if not now.blocked:
        return []
    blocks = [header(f"Blocked ({now.agent_counts.blocked:,})")]
    for agent in now.blocked:
        stop = stop_button_for(interaction, agent)
        buttons = [stop] if stop else []
        if (interaction.caller.is_operator or agent.owner == interaction.user) and not agent.paused:
            buttons.append(pause_button(agent.identity))
        if buttons:
            blocks += [section(_agent_line(agent)), actions(message_button(agent.identity), *buttons)]
        else:
            blocks.append(section(_agent_line(agent), message_button(agent.identity)))
    return blocks + _left_out(
        now.agent_counts.blocked - len(now.blocked), "more blocked agent", "agents blocked"
    )


def _contended(interaction: Interaction, now: Overview) -> list[Block]:
    if not now.contended:
        return []
    return [
        header(f"Contended leases ({now.total_contended:,})"),
        *(_queue(interaction, each) for each in now.contended),
        *_left_out(now.total_contended - len(now.contended), "more queue", "leases"),
    ]


def _tasks(interaction: Interaction, now: Overview) -> list[Block]:
    if not now.tasks:
        return []
    counts = ", ".join(
        f"{number:,} {state.replace('_', ' ')}" for state, number in now.task_counts.items() if number
    )
    shown = sum(task.state in now.task_counts for task in now.tasks)
    return [
        header(f"Tasks ({counts})" if counts else "Tasks"),
        *map(task_row, now.tasks),
        *_left_out(sum(now.task_counts.values()) - shown, "more open task", "tasks"),
    ]


def _others(interaction: Interaction, now: Overview) -> list[Block]:
    counts = now.agent_counts
    summary = f"{counts.working:,} working · {counts.idle:,} idle · {counts.quiet:,} quiet"
    return [
        header("Everyone else"),
        section(
            f"{summary} · {many(now.total_leases, 'lease')} held", button("Message an agent", "agent.write")
        ),
        *(section(_agent_line(agent), stop_button_for(interaction, agent)) for agent in now.others),
        *_left_out(counts.working + counts.idle + counts.quiet - len(now.others), "more agent", "agents"),
    ]


def _agent_line(agent: OverviewAgent) -> str:
    notes = [f"{dollars(agent.spent_usd)} spent"] * bool(agent.spent_usd) + ["paused"] * agent.paused
    return agent_line(agent, *notes)


def _queue(interaction: Interaction, queue: Contention) -> Block:
    waiting = queue_line(queue.waiters, queue.total_waiters)
    if not queue.holders:
        return section(f"{code(queue.resource)} is about to be granted.\n{waiting}")
    others = f"Also in the way: {many(queue.total_holders - 1, 'lease')}. " if queue.total_holders > 1 else ""
    wanted = f" (for {code(queue.resource)})" if queue.resource != queue.holders[0].resource else ""
    return lease_row(interaction, queue.holders[0], others + waiting + wanted)


def _left_out(number: int, noun: str, subcommand: str) -> list[Block]:
    return [context(f"Not shown: {many(number, noun)}. See `/towline {subcommand}`.")] if number > 0 else []


@routes.click("home.refresh")
async def refresh(interaction: Interaction) -> None:
    """Every click in App Home publishes it again, so this one need do nothing more."""
