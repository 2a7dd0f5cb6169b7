"""The story. Agents use only the public API, people only Slack, and each step checks what came of it."""

import asyncio

import click

from towline.cli.demo.stage import PATIENCE_SECONDS, Stage
from towline.cli.output import plain
from towline.sdk.agent import AsyncAgent

REPOSITORY = "repo:acme/api"


def _scene(title: str) -> None:
    click.secho(f"\n{title}", bold=True)


def _aside(agent: AsyncAgent, text: str) -> None:
    click.secho(plain(f"  {agent.identity} {text}"), dim=True)


def _wrong(what: str, answer: object) -> click.ClickException:
    return click.ClickException(f"The demo expected {what}, but got {answer}.")


async def play(stage: Stage, claude: AsyncAgent, codex: AsyncAgent) -> None:
    await _talk(stage, claude, codex)
    await _share(claude, codex)
    await _spend(stage, claude, codex)
    _scene("5. A number comes from a query, with a hash that replays it")
    if "5539.41" not in (
        answer := await stage.command("/towline query sum revenue by region from sales")
    ).replace(",", ""):
        raise _wrong("the north's revenue", answer)


async def _talk(stage: Stage, claude: AsyncAgent, codex: AsyncAgent) -> None:
    _scene("1. A person's reply reaches the agent, which may not stop until it has read it")
    post = await claude.messages.post(text="The **checkout tests** pass again. The retry loop was the cause.")
    root = await stage.posted("checkout tests")
    await stage.slack.reply(root, "Good. Is the refund path covered too?")
    stage.print_channel()
    await claude.inbox.list(wait_seconds=PATIENCE_SECONDS)
    stop = await claude.inbox.check_stop()
    if stop["allow"]:
        raise _wrong("the stop to be refused", stop)
    _aside(claude, f"asks to stop, and is handed its inbox: {stop['items'][0]['text']}")
    await claude.inbox.ack(ids=[item["id"] for item in stop["items"]])
    await claude.messages.post(text="Not yet. I will add a refund test.", thread=post["thread"])
    await stage.posted("I will add a refund test")

    _scene("2. Nobody answers a thread that they have not seen")
    blind = await codex.messages.post(text="I can write a refund test.", thread=post["thread"])
    if blind["status"] != "unseen_messages":
        raise _wrong("a blind reply to be held back", blind)
    _aside(
        codex,
        f"offers the same test. Nothing is posted; it gets {len(blind['messages'])} unseen messages.",
    )
    await codex.messages.post(text="The refund test is taken, so I will review it.", thread=post["thread"])
    await stage.posted("I will review it")


async def _share(claude: AsyncAgent, codex: AsyncAgent) -> None:
    _scene("3. Two agents want one repository")
    async with claude.lease(
        REPOSITORY, ttl_seconds=720, reason="adding the refund test", owner="tests"
    ) as lease:
        _aside(claude, f"gets {REPOSITORY}, with fencing token {lease.fencing_token}.")
        refusal = await codex.leases.acquire(resource=f"{REPOSITORY}/src/refunds.py")
        if refusal["status"] == "granted":
            raise _wrong("the lease to be held", refusal)
        _aside(codex, f"is told: {refusal['message']}")


async def _spend(stage: Stage, claude: AsyncAgent, codex: AsyncAgent) -> None:
    _scene("4. A budget stops new work, and a higher one resumes it")
    await claude.spend.record(id="demo-1", usd="120")
    await codex.spend.record(id="demo-2", usd="36")
    task = await claude.tasks.create(title="Review the refund test", estimate_usd="2")
    await stage.command("/towline budget set 100")
    await stage.posted("$156")
    throttled = await codex.tasks.take()
    if throttled["status"] != "throttled":
        raise _wrong("the task to be throttled", throttled)
    _aside(codex, "asks for a task, is throttled, and waits.")
    waiting = asyncio.create_task(codex.tasks.take(wait_seconds=PATIENCE_SECONDS))
    await stage.command("/towline budget set 200")
    if (taken := await waiting)["status"] != "taken":
        raise _wrong("work to resume", taken)
    await stage.posted("$200")
    _aside(codex, f"is given task {task['task_id']}, with no other step.")
    await codex.tasks.done(task_id=task["task_id"])
