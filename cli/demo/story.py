"""The story. Agents use only the public API, people only Slack, and each step checks what came of it."""

import asyncio

import click

from towline.cli.demo.stage import PATIENCE_SECONDS, PROJECT, Stage
from towline.cli.demo.usage import book
from towline.cli.output import plain
from towline.sdk.agent import AsyncAgent

REPOSITORY = f"repo:{PROJECT}"


def _scene(title: str) -> None:
    click.secho(f"\n{title}", bold=True)


def _aside(agent: AsyncAgent, text: str) -> None:
    click.secho(plain(f"  {agent.identity} {text}").replace("\n", "\n    "), dim=True)


def _wrong(what: str, answer: object) -> click.ClickException:
    return click.ClickException(f"The demo expected {what}, but got {answer}.")


async def play(stage: Stage, claude: AsyncAgent, codex: AsyncAgent) -> None:
    thread = await _talk(stage, claude, codex)
    await _share(claude, codex)
    await _collide(stage, claude, codex)
    task_id = await _spend(stage, claude, codex, thread)
    await _steer(stage, codex, task_id)
    _scene("7. A number comes from a query, with a hash that replays it")
    if "5539.41" not in (
        answer := await stage.command("/towline query sum revenue by region from sales")
    ).replace(",", ""):
        raise _wrong("the north's revenue", answer)


async def _talk(stage: Stage, claude: AsyncAgent, codex: AsyncAgent) -> int:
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
    return post["thread"]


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


async def _collide(stage: Stage, claude: AsyncAgent, codex: AsyncAgent) -> None:
    _scene("4. Two branches change the same lines, and both agents are warned before the merge")
    for agent, branch in ((claude, "refund-test"), (codex, "retry-limit")):
        await agent.conflicts.report(
            project=PROJECT,
            branch=branch,
            files=[{"path": "src/refunds.py", "hunks": [{"line": 40}]}],
        )
    for agent in (claude, codex):
        items = (await agent.inbox.list())["items"]
        if not (warnings := [item["text"] for item in items if "src/refunds.py" in item["text"]]):
            raise _wrong("a warning of the conflict", items)
        await agent.inbox.ack(ids=[item["id"] for item in items])
    _aside(codex, f"is told: {warnings[0]}")
    await stage.command("/towline conflicts")


async def _spend(stage: Stage, claude: AsyncAgent, codex: AsyncAgent, thread: int) -> int:
    _scene("5. A budget stops new work, and a higher one resumes it")
    await book(claude, "checkout", responses=120)
    await book(codex, "retries", responses=120)
    await stage.command("/towline spend by model")
    task = await claude.tasks.create(title="Review the refund test", estimate_usd="2", thread=thread)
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
    return task["task_id"]


async def _steer(stage: Stage, codex: AsyncAgent, task_id: int) -> None:
    _scene("6. A task has a card. A person allows one command, and later stops the agent")
    card = await stage.posted("of an estimated $2.00")
    await book(codex, "review", responses=2)
    command = "make migrate ENV=staging"
    await codex.approvals.relay(key="migrate", tool="Bash", text=command)
    await stage.click(await stage.sent_directly(command), "Allow")
    outcome = await codex.approvals.relay(
        key="migrate", tool="Bash", text=command, wait_seconds=PATIENCE_SECONDS
    )
    if outcome["state"] != "allowed":
        raise _wrong("the command to be allowed", outcome)
    _aside(codex, "runs it, and then begins to rewrite the wrong module.")
    await stage.click(card, "Stop")
    if not (stop := await codex.agents.await_stop(wait_seconds=PATIENCE_SECONDS))["stop"]:
        raise _wrong(f"task {task_id} to be stopped", stop)
    _aside(codex, f"ends its turn at its next step: {stop['reason']}")
    await codex.agents.set_state(state="idle")
    await stage.posted(f"stopped task {task_id}")
