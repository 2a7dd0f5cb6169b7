"""Making, listing and steering tasks."""

from typing import Any

from pydantic_core import to_jsonable_python

from towline.bot.ui.areas.schedules import schedule_row
from towline.bot.ui.areas.stops import stop_button
from towline.bot.ui.blocks import Block, actions, button, context, paragraphs, section
from towline.bot.ui.interaction import Interaction, Reply, said
from towline.bot.ui.mrkdwn import because, clip, code, when, who, words
from towline.bot.ui.paging import PAGE_ROWS, Page
from towline.bot.ui.parser import Parser
from towline.bot.ui.routes import Routes
from towline.bot.ui.task_typing import STATES, asks_for_a_list, read_ids, read_new_task, read_steering
from towline.core.base.errors import Invalid
from towline.core.base.models import MAX_LINE_CHARS
from towline.core.base.units import dollars, many
from towline.core.conversation import slack_cache
from towline.core.conversation.inbox.mentions import normal
from towline.core.conversation.rows import Thread
from towline.core.query.service import recurring_tasks
from towline.core.query.service.recurring_tasks import ScheduleTask
from towline.core.store.transaction import Tx
from towline.core.tasks import operations as tasks
from towline.core.tasks.models import (
    AssignTask,
    CreateTask,
    EndTask,
    FinishTask,
    ListTasks,
    RetryTask,
    SetAfter,
    TakeTask,
    TaskSummary,
    TaskTaken,
    WhichTask,
)
from towline.core.tasks.projects import default_project, projects_of, workers_for
from towline.core.tasks.rows import WITH_AN_AGENT

routes = Routes()

SHOWN_DETAIL_CHARS = 2_500
MAX_PROJECT_BUTTONS = 20

_STATE_WORDS = {"needs_input": "needs an answer", "halted": "is kept for its agent"}


def task_line(task: TaskSummary) -> str:
    facts = f"{_money(task)} · {_standing(task)}" + (f" · priority {task.priority}" if task.priority else "")
    mark = ":warning: " if task.needs_person else ""
    return f"{mark}*#{task.task_id}* {words(task.title, 150)}\n{facts}"


def _money(task: TaskSummary) -> str:
    shared = f" together with #{task.follows}" if task.follows not in (None, task.task_id) else ""
    cost = f"cost {dollars(task.cost_usd)}{shared}, " if task.cost_usd or task.taken_by else ""
    limit = f", at most {dollars(task.max_usd)}" if task.max_usd else ""
    return f"{cost}estimated {dollars(task.estimate_usd)}{limit}"


def _standing(task: TaskSummary) -> str:
    if task.state == "waiting" and task.why:
        # Its reason names the state itself.
        return (f"assigned to {code(task.assignee)} · " if task.assignee else "") + words(task.why)
    summary = (
        "held"
        if task.state == "ready" and task.waits_for in ("budget", "pause")
        else task.state.replace("_", " ")
    )
    if task.taken_by and task.state != "cancelled":
        summary += " by" if task.state in ("taken", "done", "failed") else " with"
        summary += f" {who(task.taken_by, task.taken_by_label or task.taken_by)}"
    elif task.assignee:
        summary += f" for {code(task.assignee)}"
    if task.resumes_at:
        summary += f" until {when(task.resumes_at)}"
    return summary + because(task.why)


def task_row(task: TaskSummary) -> Block:
    return section(task_line(task), next(iter(_task_buttons(task)), None))


def retry_button(task_id: int) -> Block:
    return button("Retry", "task.retry", task_id=task_id)


async def create(
    interaction: Interaction, text: str, thread: Thread | None, details: str | None = None, **options: Any
) -> Reply:
    """Make a task, or first ask which project it is for."""
    options["details"] = details
    if not options.get("project") and (
        choices := await project_choices(interaction, thread, options.get("assignee"))
    ):
        asked = {"text": text, "thread_ts": interaction.thread_ts, "options": to_jsonable_python(options)}
        cache_key = await remember(interaction, asked)
        buttons = [button(each, "task.confirm", cache_key=cache_key, project=each) for each in choices]
        return said(
            "Which project is this task for? It is made when you choose.",
            actions(*buttons, button("Any", "task.confirm", cache_key=cache_key, project=None)),
            context("`/towline project NAME` gives this channel a default."),
        )
    return await submit(interaction, text, thread, options)


async def project_choices(
    interaction: Interaction, thread: Thread | None, assignee: str | None = None
) -> list[str]:
    """Nothing, unless the channel has no default and workers of several projects could take a task."""

    def choices(tx: Tx) -> list[str]:
        if default_project(tx, tx.caller.slack_channel):
            return []
        private = thread.channel if thread and not thread.team else None
        return projects_of(workers_for(tx, private, assignee and normal(assignee)))

    found = await interaction.bot.store.read(choices, interaction.caller)
    return found[:MAX_PROJECT_BUTTONS] if len(found) > 1 else []


async def remember(interaction: Interaction, asked: dict[str, Any]) -> str:
    """Keep what was asked until its button is clicked, and return the key that the button carries."""
    asked = asked | {"user": interaction.user, "channel": interaction.caller.slack_channel}
    cache_key = slack_cache.key_of(asked, interaction.bot.store.estimate_now())
    await interaction.bot.store.write(lambda tx: slack_cache.keep(tx, cache_key, asked))
    return cache_key


async def submit(
    interaction: Interaction, text: str, thread: Thread | None, options: dict[str, Any]
) -> Reply:
    """The first line is the title. If there is more, the whole text is kept as the details."""
    title = clip(text.split("\n")[0].strip(), MAX_LINE_CHARS)
    fields = options | {
        "title": title,
        "details": options.get("details") or (text if text != title else None),
    }
    if "every" in options:
        if options.keys() & {"after", "after_idle", "key"}:
            raise Invalid("A task that recurs cannot have --after, --after-idle or --key.")
        fields["time_zone"] = (await interaction.time_zone()).key
        scheduled = await interaction.call(recurring_tasks.add_task, ScheduleTask.model_validate(fields))
        return said("Scheduled. A run is skipped while the last one is still open.", schedule_row(scheduled))
    made = await interaction.call(
        tasks.create, CreateTask.model_validate(fields | {"thread": thread and thread.id})
    )
    place = "this thread" if thread else "its thread in the team channel"
    where = f"Its taking and its outcome will appear in {place}."
    if thread and not thread.team:
        where += " Only agents whose token has this channel can take it."
    shown, held = made.task, []
    if made.held:
        held = paragraphs(made.held)
        # That already says why, with what can be done about it.
        shown = shown.model_copy(update={"why": None}) if shown.state == "ready" else shown
    similar = [context(f"#{each.task_id}: {words(each.title, 150)}") for each in made.similar]
    return said(made.message, task_row(shown), *similar, *held, context(where))


@routes.command(
    "Tasks",
    {"tasks [STATE|all] [AGENT]": "the open tasks, or those that are ready, halted, done, failed and so on"},
)
async def list_tasks(interaction: Interaction, parser: Parser) -> Reply:
    page = Page.of("tasks", parser)
    parser.accept("list")
    state = parser.accept(*STATES, "all", "open") or "open"
    parser.accept("tasks")
    parser.accept("for")
    chosen: dict[str, Any] = {"agent": parser.agent() if parser.left else None}
    parser.end()
    if state != "open":
        chosen["states"] = list(STATES) if state == "all" else [state]
        chosen["newest_first"] = state in ("all", "done", "failed", "cancelled")
    found = await interaction.call(tasks.list_tasks, ListTasks(limit=PAGE_ROWS, offset=page.offset, **chosen))
    noun = "task" if state == "all" else f"{state} task"
    if not found.total:
        whose = f" for {code(chosen['agent'])}" if chosen["agent"] else ""
        return Reply([section(f"There is no {noun}{whose}. `/towline task TEXT` makes one.")])
    return Reply(
        [section(f"*{many(found.total, noun)}*"), *map(task_row, found.tasks), *page.footer(found.total)]
    )


@routes.command(
    "Tasks",
    {
        "task TEXT": "make a task for one agent to take",
        "task --for AGENT --estimate 5 TEXT": "also `--project NAME` and `--key KEY`",
        "task --max 20 --priority 5 TEXT": "you are asked when it has cost $20; higher priorities go first",
        "task --after 3,4 TEXT": "held until those are done; also `--after-idle AGENT`",
        "task --every weekday 9:00 TEXT": "again and again; `/towline schedule list` shows and stops it",
        "task 12": "show one, with its details and result",
        "task cancel|retry|hand back #12 [REASON]": "steer a task of yours (operators: any)",
        "task retry #12 --max 40": "let a task go on, with a new limit",
        "task assign 12 AGENT": "keep it for one identity or name; `unassign 12` opens it to all",
        "task after 12 3,4": "hold it until others are done; `none` for no others",
        "task take 12 [2h]": "do it yourself, then `task done #12 [RESULT]` or `task fail #12 [REASON]`",
    },
)
async def task(interaction: Interaction, parser: Parser) -> Reply | None:
    if await asks_for_a_list(interaction, parser.left):
        return await list_tasks(interaction, parser)
    if steering := await read_steering(interaction, parser.left):
        return await _steer(interaction, *steering)
    text, options = read_new_task(parser)
    return await create(interaction, text, await interaction.thread(), **options)


@routes.click("task.cancel")
async def cancel(interaction: Interaction, task_id: int) -> Reply:
    return await _steer(interaction, "cancel", task_id, Parser(""))


@routes.click("task.retry")
async def retry(interaction: Interaction, task_id: int) -> Reply:
    return await _steer(interaction, "retry", task_id, Parser(""))


async def _steer(interaction: Interaction, verb: str, task_id: int, parser: Parser) -> Reply:
    which = WhichTask(task_id=task_id)
    match verb:
        case "cancel" | "fail" | "handback":
            operation = {"cancel": tasks.cancel, "fail": tasks.fail, "handback": tasks.hand_back}[verb]
            await interaction.call(operation, EndTask(task_id=task_id, reason=parser.reason() or None))
        case "retry":
            limit = parser.dollars("the new limit") if parser.option("max") else None
            parser.end()
            await interaction.call(tasks.retry, RetryTask(task_id=task_id, max_usd=limit))
        case "assign" | "unassign":
            assignee = None
            if verb == "assign":
                parser.accept("to")
                assignee = parser.agent()
            parser.end()
            await interaction.call(tasks.assign, AssignTask(task_id=task_id, assignee=assignee))
        case "after":
            after = [] if parser.accept("none") else read_ids(parser)
            parser.end()
            await interaction.call(tasks.set_after, SetAfter(task_id=task_id, after=after))
        case "take":
            args = TakeTask(task_id=task_id, ttl_seconds=parser.seconds())
            parser.end()
            if not isinstance(taken := await interaction.call(tasks.take, args), TaskTaken):
                now = await interaction.call(tasks.get, which)
                # The row gives the time in the reader's zone, and the message in the server's.
                if now.waits_for in ("budget", "pause"):
                    return said(f"Task {task_id} cannot start.", task_row(now), failed=True)
                return said(taken.message, failed=True)
        case "done":
            await interaction.call(tasks.done, FinishTask(task_id=task_id, result=parser.reason() or None))
        case "show":
            parser.end()
    now = await interaction.call(tasks.get, which)
    if verb != "show":
        until = f" until {when(now.claim_expires_at)}" if now.claim_expires_at else ""
        return Reply(
            [
                section(f"Task {task_id} {_STATE_WORDS.get(now.state, 'is ' + now.state)}{until}."),
                task_row(now),
            ]
        )
    facts = [f"From {who(now.creator, now.creator_label)}, {when(now.created_at)}"]
    facts += [f"project {code(now.project)}"] if now.project else []
    facts += [f"after {', '.join(f'#{each}' for each in now.after)}"] if now.after else []
    blocks = [section(task_line(now)), context(" · ".join(facts))]
    for name, text in (("Details", now.details), ("Result", now.result)):
        blocks += paragraphs(f"{name}:\n{clip(text, SHOWN_DETAIL_CHARS)}") if text else []
    buttons = _task_buttons(now)
    return Reply(blocks + ([actions(*buttons)] if buttons else []))


def _task_buttons(task: TaskSummary) -> list[Block]:
    """The likeliest first, since a row in a list has room for one."""
    if task.state == "done":
        return []
    if task.state in ("failed", "cancelled"):
        return [retry_button(task.task_id)]
    question = f"Task {task.task_id} is withdrawn, and whoever has taken it is told to stop."
    cancel = button("Cancel", "task.cancel", style="danger", confirm=question, task_id=task.task_id)
    if task.state == "stopped":
        return [button("Go on", "task.retry", task_id=task.task_id), cancel]
    is_with_an_agent = task.state in WITH_AN_AGENT and "@" in (task.taken_by or "")
    return [stop_button(task_id=task.task_id), cancel] if is_with_an_agent else [cancel]
