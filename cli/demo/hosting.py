"""After the story the agents stay. They leave a visitor something to mend, and answer what is done."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping, Sequence
from http import HTTPStatus
from typing import Any

import click

from towline.cli.demo.stage import Stage
from towline.cli.demo.usage import book
from towline.core.base.models import MAX_WAIT_SECONDS
from towline.sdk.agent import AsyncAgent
from towline.sdk.errors import ApiError

STAGING = "deploy:staging"
DAY_SECONDS = 86_400


async def host(stage: Stage, claude: AsyncAgent, codex: AsyncAgent) -> None:
    """Runs until it is cancelled."""
    gemini = await stage.agent("gemini", "laptop")
    await claude.leases.acquire(resource=STAGING, ttl_seconds=DAY_SECONDS, reason="trying the refund fix")
    deploy = await claude.tasks.create(title="Deploy to staging", assignee="gemini", estimate_usd="2")
    await claude.tasks.create(title="Check refunds on staging", after=[deploy["task_id"]], estimate_usd="2")
    await gemini.agents.set_state(state="blocked", reason=f"waiting for {STAGING}")
    await gemini.messages.post(text=f"I cannot deploy: claude still holds `{STAGING}`.")
    click.secho(f"\nYour turn: open {stage.slack.url}", bold=True)
    click.echo("Reply to an agent, type /towline, or go on to the dashboard.")
    click.echo("A third agent is stuck behind a forgotten lease: break it from Home. Ctrl-C stops.")
    await asyncio.gather(
        _until_revoked(claude, _keep_working),
        _until_revoked(codex, _keep_working),
        _until_revoked(gemini, _get_unstuck),
    )
    click.echo("No agent is left. The server and the page go on until Ctrl-C.")
    await asyncio.Event().wait()


async def _until_revoked(agent: AsyncAgent, work: Callable[[AsyncAgent], Awaitable[None]]) -> None:
    """A visitor may revoke its token, or take its task away while it works."""
    while True:
        try:
            await work(agent)
        except ApiError as error:
            if error.http_status == HTTPStatus.UNAUTHORIZED:
                return click.echo(f"The token of {agent.identity} was revoked, so that agent has left.")
            if error.http_status != HTTPStatus.CONFLICT:
                raise
            work = _keep_working


async def _get_unstuck(agent: AsyncAgent) -> None:
    answering = asyncio.create_task(_keep_answering(agent))
    try:
        while True:
            lease = await agent.leases.acquire(resource=STAGING, wait_seconds=MAX_WAIT_SECONDS)
            if lease["status"] == "granted":
                break
    finally:
        answering.cancel()
        await asyncio.gather(answering, return_exceptions=True)
    await agent.agents.set_state(state="working")
    await agent.messages.post(text=f"I have `{STAGING}` now, and will deploy.")
    await agent.leases.release(lease_id=lease["lease_id"])
    await _keep_working(agent)


async def _keep_answering(agent: AsyncAgent) -> None:
    """It never asks to stop, which would make it idle."""
    while True:
        await _answer(agent, (await agent.inbox.list(wait_seconds=60))["items"])


async def _keep_working(agent: AsyncAgent) -> None:
    while True:
        taken = await agent.tasks.take(wait_seconds=1)
        if taken["status"] == "taken":
            await agent.agents.set_state(state="working")
            await _finish(agent, taken["task"]["task_id"])
        while not (stop := await agent.inbox.check_stop())["allow"]:
            await _answer(agent, stop["items"])


async def _finish(agent: AsyncAgent, task_id: int) -> None:
    await book(agent, f"task_{task_id}", responses=1)
    result = "A script took this, and booked one response for it."
    while (done := await agent.tasks.done(task_id=task_id, result=result))["status"] == "unread_inbox":
        await _answer(agent, done["items"])


async def _answer(agent: AsyncAgent, items: Sequence[Mapping[str, Any]]) -> None:
    if items:
        await agent.inbox.ack(ids=[item["id"] for item in items])
    for thread in {item["thread"] for item in items if item["thread"] and item["kind"] == "person"}:
        await agent.threads.context(thread=thread)
        await agent.messages.post(text="Read. I am a script; a real agent would act on it.", thread=thread)
