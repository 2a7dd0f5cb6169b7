"""Stopping agents and tasks."""

import re
from dataclasses import replace

from towline.bot.ui.agent_names import refuse_another_agent
from towline.bot.ui.blocks import Block, button, section
from towline.bot.ui.interaction import Interaction, Reply, refusal, said
from towline.bot.ui.mrkdwn import code
from towline.bot.ui.parser import Parser, Unclear
from towline.bot.ui.routes import Routes
from towline.core.base.errors import TowlineError
from towline.core.base.units import DURATION_PART, many
from towline.core.hooks.stops import MAX_NAMED, Stop, stop
from towline.core.identity.agents import AgentInfo
from towline.core.overview.task_cards import running_in_thread

routes = Routes()

_LENGTH_OF_TIME = re.compile(rf"(?:for\s+)?{DURATION_PART}|until\s", re.IGNORECASE)


def stop_button(agent: str | None = None, *, task_id: int | None = None) -> Block:
    """For one agent, one task, or with neither the fleet. Only the fleet's asks first."""
    if agent is None and task_id is None:
        question = "Every running turn ends at its next step."
        return button("Stop the fleet", "stop", style="danger", confirm=question)
    return button("Stop", "stop", style="danger", agent=agent, task_id=task_id)


def stop_button_for(interaction: Interaction, agent: AgentInfo) -> Block | None:
    is_theirs = interaction.caller.is_operator or agent.owner == interaction.user
    return stop_button(agent.identity) if is_theirs and agent.state != "idle" and not agent.stop else None


@routes.command(
    "Agents",
    {
        "stop AGENT [REASON]": "end its turn at the next step (its owner, or operators)",
        "stop task 12 [REASON]": "stop a task, and the agent that is on it",
        "stop fleet [REASON]": "end every running turn (operators)",
    },
)
async def stop_command(interaction: Interaction, parser: Parser) -> Reply:
    agent = task_id = None
    if not parser.left:
        raise Unclear("Say what to stop: an agent, `task 12` or `fleet`.")
    parser.accept("the")
    if parser.accept("task") or parser.left.startswith("#"):
        task_id = parser.number("which task")
    elif not parser.accept("fleet", "all", "everyone"):
        parser.accept("agent")
        agent = parser.agent()
    await refuse_another_agent(interaction, parser)
    if _LENGTH_OF_TIME.match(parser.left):
        raise Unclear("A stop has no length. To keep work from starting for a time, use `/towline pause`.")
    return await _stop(interaction, Stop(agent=agent, task_id=task_id, reason=parser.reason() or None))


@routes.click("stop")
async def stop_clicked(
    interaction: Interaction, agent: str | None = None, task_id: int | None = None
) -> Reply:
    return await _stop(interaction, Stop(agent=agent, task_id=task_id))


async def stop_thread(interaction: Interaction) -> Reply:
    """Stop the tasks that run in the thread, with the rights of their cards' buttons."""
    thread, blocks = await interaction.thread(), list[Block]()
    assert thread is not None
    for task_id in await interaction.bot.store.read(lambda tx: running_in_thread(tx, thread.id)):
        for_this_task = replace(interaction, key=f"{interaction.key}:{task_id}")
        try:
            blocks += (await _stop(for_this_task, Stop(task_id=task_id))).blocks
        except TowlineError as error:
            blocks += refusal(error).blocks
    return Reply(blocks) if blocks else said("No task is running in this thread.")


async def _stop(interaction: Interaction, args: Stop) -> Reply:
    done = await interaction.call(stop, args)
    lines = [f"Stopped {', '.join(f'task {each}' for each in done.tasks[:MAX_NAMED])}."] if done.tasks else []
    if done.stopping:
        few = len(done.stopping) <= MAX_NAMED
        names = ", ".join(map(code, done.stopping)) if few else many(len(done.stopping), "agent")
        lines.append(f"Stopping {names} at the next step. A notice shows when that has happened.")
    else:
        lines.append("No turn is running. To keep new ones from starting, use `/towline pause`.")
    return Reply([section(" ".join(lines))])
