"""Making, listing and steering tasks."""

import re
from typing import Any, get_args

from towline.bot.ui.blocks import Block, actions, button, context, paragraphs, section
from towline.bot.ui.interaction import Interaction, Reply, said
from towline.bot.ui.mrkdwn import because, clip, code, when, who, words
from towline.bot.ui.paging import PAGE_ROWS, Page
from towline.bot.ui.parser import Parser, Unclear
from towline.bot.ui.routes import Routes
from towline.core.base.errors import NotFound
from towline.core.base.models import MAX_LINE_CHARS
from towline.core.base.units import dollars, many
from towline.core.conversation.rows import Thread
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
from towline.core.tasks.rows import TaskState

routes = Routes()

SHOWN_DETAIL_CHARS = 2_500

_STATES: tuple[str, ...] = get_args(TaskState)
_VERB = re.compile(
    r"(?:(?P<verb>show|cancel|retry|assign|unassign|after|take|done|fail|hand[ -]?back)\s+(?:task\s+)?"
    r"|(?=#?[0-9]+$))(?P<hash>#)?(?P<id>[0-9]{1,15})(?:\.?$|(?P<pause>[:,]|\s+[-–—]|\s+because)?\s+(?P<rest>.*))",
    re.IGNORECASE | re.DOTALL,
)
_WHOLE_ARGUMENTS = {
    "assign": r"(?i)(to\s+)?\S+",
    "after": r"(?i)[#0-9,\s]+|none",
    "take": r"(?i)(for\s+)?\d\S*",
}
_OPTIONS = ("for", "estimate", "after", "after-idle", "project", "key")
_LATE_OPTION = re.compile(rf"\s(?:--|[–—])(?:{'|'.join(_OPTIONS)})[ =]\S*[^\s\"”'’`]$")
_PLURAL = re.compile(r"(?i)(cancel|retry)(\s+#?[0-9]+)((?:,\s*|\s+and\s+|\s+)#?[0-9]+)+")


def task_line(task: TaskSummary) -> str:
    facts = f"estimated {dollars(task.estimate_usd)} · {_standing(task)}"
    return f"*#{task.task_id}* {words(task.title, 150)}\n{facts}"


def _standing(task: TaskSummary) -> str:
    if task.state == "waiting" and task.why:
        # Its reason names the state itself.
        return (f"assigned to {code(task.assignee)} · " if task.assignee else "") + words(task.why)
    summary: str = task.state
    if task.taken_by and task.state in ("taken", "done", "failed"):
        summary += f" by {who(task.taken_by, task.taken_by_label or task.taken_by)}"
    elif task.assignee:
        summary += f" for {code(task.assignee)}"
    return summary + because(task.why)


def task_row(task: TaskSummary) -> Block:
    return section(task_line(task), _task_button(task))


def retry_button(task_id: int) -> Block:
    return button("Retry", "task.retry", task_id=task_id)


async def create(
    interaction: Interaction, text: str, thread: Thread | None, details: str | None = None, **options: Any
) -> Reply:
    """The first line is the title. If there is more, the whole text is kept as the details."""
    title = clip(text.split("\n")[0].strip(), MAX_LINE_CHARS)
    details = details or (text if text != title else None)
    args = CreateTask(title=title, details=details, thread=thread and thread.id, **options)
    made = await interaction.call(tasks.create, args)
    place = "this thread" if thread else "its thread in the team channel"
    where = f"Its taking and its outcome will appear in {place}."
    if thread and not thread.team:
        where += " Only agents whose token has this channel can take it."
    return said(made.message, task_row(made.task), context(where))


@routes.command(
    "Tasks",
    {"tasks [STATE|all] [AGENT]": "the open tasks, or those waiting, ready, taken, done, failed, cancelled"},
)
async def list_tasks(interaction: Interaction, parser: Parser) -> Reply:
    page = Page.of("tasks", parser)
    state = parser.accept(*_STATES, "all", "open") or "open"
    parser.accept("for")
    chosen: dict[str, Any] = {"agent": parser.agent() if parser.left else None}
    parser.end()
    if state != "open":
        chosen["states"] = list(_STATES) if state == "all" else [state]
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
        "task --after 3,4 TEXT": "held until those are done; also `--after-idle AGENT`",
        "task 12": "show one, with its details and result",
        "task cancel|retry|hand back #12 [REASON]": "steer a task of yours (operators: any)",
        "task assign 12 AGENT": "keep it for one identity or name; `unassign 12` opens it to all",
        "task after 12 3,4": "hold it until others are done; `none` for no others",
        "task take 12 [2h]": "do it yourself, then `task done #12 [RESULT]` or `task fail #12 [REASON]`",
    },
)
async def task(interaction: Interaction, parser: Parser) -> Reply:
    if _PLURAL.fullmatch(parser.left):
        raise Unclear("Name one task at a time.")
    if (steer := _VERB.fullmatch(parser.left)) and await _steers(interaction, steer):
        verb = re.sub("[ -]", "", (steer["verb"] or "show").lower())
        return await _steer(interaction, verb, int(steer["id"]), Parser(steer["rest"] or ""))
    options = _read_options(parser)
    if parser.left.lower() in ("", "show", "cancel", "retry", "assign", "take", "done", "fail", "list"):
        raise Unclear("Say what is to be done, or which task you mean.")
    if _LATE_OPTION.search(parser.left):
        raise Unclear("Put options before the text. If that is part of the task, put the text in quotes.")
    return await create(interaction, parser.reason(), await interaction.thread(), **options)


@routes.click("task.cancel")
async def cancel(interaction: Interaction, task_id: int) -> Reply:
    return await _steer(interaction, "cancel", task_id, Parser(""))


@routes.click("task.retry")
async def retry(interaction: Interaction, task_id: int) -> Reply:
    return await _steer(interaction, "retry", task_id, Parser(""))


async def _steers(interaction: Interaction, steer: re.Match[str]) -> bool:
    """`retry 500 errors with backoff` is a title. Words after a bare number might be one, or a reason."""
    verb, rest = (steer["verb"] or "").lower(), steer["rest"]
    if not rest or steer["hash"] or steer["pause"] or re.fullmatch(_WHOLE_ARGUMENTS.get(verb, ""), rest):
        return True
    try:
        await interaction.call(tasks.get, WhichTask(task_id=int(steer["id"])))
    except NotFound:
        return False
    raise Unclear(
        f"That could be about task {steer['id']} or be a new task, so nothing was done. "
        f"Write #{steer['id']} for the first, or put the text in quotes for the second."
    )


async def _steer(interaction: Interaction, verb: str, task_id: int, parser: Parser) -> Reply:
    which = WhichTask(task_id=task_id)
    match verb:
        case "cancel" | "fail" | "handback":
            operation = {"cancel": tasks.cancel, "fail": tasks.fail, "handback": tasks.hand_back}[verb]
            await interaction.call(operation, EndTask(task_id=task_id, reason=parser.reason() or None))
        case "retry":
            await interaction.call(tasks.retry, RetryTask(task_id=task_id))
        case "assign" | "unassign":
            parser.accept("to")
            assignee = parser.agent() if verb == "assign" else None
            parser.end()
            await interaction.call(tasks.assign, AssignTask(task_id=task_id, assignee=assignee))
        case "after":
            after = [] if parser.accept("none") else _read_ids(parser)
            parser.end()
            await interaction.call(tasks.set_after, SetAfter(task_id=task_id, after=after))
        case "take":
            args = TakeTask(task_id=task_id, ttl_seconds=parser.seconds())
            parser.end()
            if not isinstance(taken := await interaction.call(tasks.take, args), TaskTaken):
                return said(taken.message, failed=True)
        case "done":
            await interaction.call(tasks.done, FinishTask(task_id=task_id, result=parser.reason() or None))
    now = await interaction.call(tasks.get, which)
    if verb != "show":
        until = f" until {when(now.claim_expires_at)}" if now.claim_expires_at else ""
        return Reply([section(f"Task {task_id} is {now.state}{until}."), task_row(now)])
    facts = [f"From {who(now.creator, now.creator_label)}, {when(now.created_at)}"]
    facts += [f"project {code(now.project)}"] if now.project else []
    facts += [f"after {', '.join(f'#{each}' for each in now.after)}"] if now.after else []
    blocks = [section(task_line(now)), context(" · ".join(facts))]
    for name, text in (("Details", now.details), ("Result", now.result)):
        blocks += paragraphs(f"{name}:\n{clip(text, SHOWN_DETAIL_CHARS)}") if text else []
    return Reply(blocks + ([actions(steer)] if (steer := _task_button(now)) else []))


def _read_options(parser: Parser) -> dict[str, Any]:
    options: dict[str, Any] = {}
    while option := parser.option(*_OPTIONS):
        match option:
            case "for":
                options["assignee"] = parser.agent()
            case "estimate":
                options["estimate_usd"] = parser.dollars("the estimate")
            case "after":
                options["after"] = _read_ids(Parser(parser.word("which tasks, such as 3,4")))
            case "after-idle":
                options["after_idle"] = parser.agent()
            case _:
                options[option] = parser.word(f"the {option}")
    return options


def _read_ids(parser: Parser) -> list[int]:
    ids = [parser.number("which tasks")]
    while parser.left:
        ids.append(parser.number("which tasks"))
    return ids


def _task_button(task: TaskSummary) -> Block | None:
    if task.state == "done":
        return None
    if task.state in ("failed", "cancelled"):
        return retry_button(task.task_id)
    question = f"Task {task.task_id} is withdrawn, and whoever has taken it is told to stop."
    return button("Cancel", "task.cancel", style="danger", confirm=question, task_id=task.task_id)
