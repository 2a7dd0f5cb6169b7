"""Making, listing and steering tasks."""

import re
from typing import Any, get_args

from pydantic_core import to_jsonable_python

from towline.bot.ui.areas.schedules import read_recurrence, schedule_row
from towline.bot.ui.areas.stops import stop_button
from towline.bot.ui.blocks import Block, actions, button, context, paragraphs, section
from towline.bot.ui.interaction import Interaction, Reply, said
from towline.bot.ui.mrkdwn import because, clip, code, when, who, words
from towline.bot.ui.paging import PAGE_ROWS, Page
from towline.bot.ui.parser import Parser, Unclear
from towline.bot.ui.routes import Routes
from towline.core.base.errors import Invalid, NotFound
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
from towline.core.tasks.rows import WITH_AN_AGENT, TaskState

routes = Routes()

SHOWN_DETAIL_CHARS = 2_500
MAX_PROJECT_BUTTONS = 20

_STATES: tuple[str, ...] = get_args(TaskState)
_VERBS = "show|cancel|retry|assign|unassign|after|take|done|fail|hand[ -]?back"
_VERB = re.compile(
    rf"(?:(?P<verb>{_VERBS})\s+(?:task\s+)?"
    r"|(?=#?[0-9]+$))(?P<hash>#)?(?P<id>[0-9]{1,15})(?:\.?$|(?P<pause>[:,]|\s+[-–—]|\s+because)?\s+(?P<rest>.*))",
    re.IGNORECASE | re.DOTALL,
)
_WHOLE_ARGUMENTS = {
    "assign": r"(?i)(to\s+)?\S+",
    "after": r"(?i)[#0-9,\s]+|none",
    "retry": r"(?:--|[–—])max\b.*",
    "take": r"(?i)(for\s+)?\d\S*",
}
_STATE_WORDS = {"needs_input": "needs an answer", "halted": "is kept for its agent"}
_OPTIONS = ("for", "estimate", "after", "after-idle", "project", "key", "priority", "max", "every")
_LATE_OPTION = re.compile(rf"\s(?:--|[–—])(?:{'|'.join(_OPTIONS)})[ =]\S*[^\s\"”'’`]$")
_ANY_OPTION = re.compile(r"(?:--|[–—])[A-Za-z][A-Za-z-]*")
_ID_LIST = re.compile(r"#?[0-9]{1,15}(?:(?:\s*,\s*|,?\s+and\s+)#?[0-9]{1,15})*,?(?!\S)")
_ID_FIRST = re.compile(rf"(?is)(#?[0-9]{{1,15}})\s+({_VERBS})(?!\S)(.*)")
_LIST = re.compile(rf"(?is)list(?:\s+(?:all|open|{'|'.join(_STATES)}))?(?:\s+for\s+\S+)?")
_NOT_A_VERB = re.compile(
    r"(?i)(?:delete|remove|close|kill|abort|stop|resume|restart|finish|complete|reopen|edit|rename|status)"
    r"\s+(?:task\s+)?#?[0-9]+\.?"
    r"|#?[0-9]+\s+[a-z]+"
)
_PLURAL = re.compile(r"(?i)(cancel|retry)(\s+#?[0-9]+)((?:,\s*|\s+and\s+|\s+)#?[0-9]+)+")


def task_line(task: TaskSummary) -> str:
    facts = f"{_money(task)} · {_standing(task)}" + (f" · priority {task.priority}" if task.priority else "")
    return f"*#{task.task_id}* {words(task.title, 150)}\n{facts}"


def _money(task: TaskSummary) -> str:
    shared = f" together with #{task.follows}" if task.follows not in (None, task.task_id) else ""
    cost = f"cost {dollars(task.cost_usd)}{shared}, " if task.cost_usd or task.taken_by else ""
    limit = f", at most {dollars(task.max_usd)}" if task.max_usd else ""
    return f"{cost}estimated {dollars(task.estimate_usd)}{limit}"


def _standing(task: TaskSummary) -> str:
    if task.state == "waiting" and task.why:
        # Its reason names the state itself.
        return (f"assigned to {code(task.assignee)} · " if task.assignee else "") + words(task.why)
    summary = task.state.replace("_", " ")
    if task.taken_by and task.state != "cancelled":
        summary += " by" if task.state in ("taken", "done", "failed") else " with"
        summary += f" {who(task.taken_by, task.taken_by_label or task.taken_by)}"
    elif task.assignee:
        summary += f" for {code(task.assignee)}"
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
    held = paragraphs(made.held) if made.held else []
    return said(made.message, task_row(made.task), *held, context(where))


@routes.command(
    "Tasks",
    {"tasks [STATE|all] [AGENT]": "the open tasks, or those that are ready, halted, done, failed and so on"},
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
    if _LIST.fullmatch(parser.left):
        parser.accept("list")
        return await list_tasks(interaction, parser)
    if turned := _ID_FIRST.fullmatch(parser.left):
        in_order = f"{turned[2]} {turned[1]}{turned[3]}"
        if (steer := _VERB.fullmatch(in_order)) and await _steers(interaction, steer):
            parser.left = in_order
    if _NOT_A_VERB.fullmatch(parser.left):
        raise Unclear("I do not know how to do that to a task. If it is a new task, put the text in quotes.")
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
            limit = parser.dollars("the new limit") if parser.option("max") else None
            parser.end()
            await interaction.call(tasks.retry, RetryTask(task_id=task_id, max_usd=limit))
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


def _read_options(parser: Parser) -> dict[str, Any]:
    options: dict[str, Any] = {}
    while option := parser.option(*_OPTIONS):
        match option:
            case "for":
                options["assignee"] = parser.agent()
            case "estimate":
                options["estimate_usd"] = parser.dollars("the estimate")
            case "max":
                options["max_usd"] = parser.dollars("the most that it may cost")
            case "priority":
                options["priority"] = parser.number("the priority")
            case "after":
                options["after"] = _read_listed_ids(parser)
            case "every":
                options |= read_recurrence(parser)
            case "after-idle":
                options["after_idle"] = parser.agent()
            case _:
                options[option] = parser.word(f"the {option}")
    if unknown := _ANY_OPTION.match(parser.left):
        known = ", ".join(f"--{option}" for option in _OPTIONS)
        raise Unclear(
            f"There is no option {clip(unknown[0], 40)}. They are {known}. Or put the text in quotes."
        )
    return options


def _read_listed_ids(parser: Parser) -> list[int]:
    """`3,4`, `3, 4` or `3 and 4`. After a mere space, a number could also begin the title."""
    if not (found := _ID_LIST.match(parser.left)):
        return _read_ids(Parser(parser.word("which tasks, such as 3,4")))
    parser.left = parser.left[found.end() :].lstrip()
    if re.match(r"#?[0-9]+,?(?!\S)", parser.left):
        raise Unclear("Put commas between the tasks. If the text begins with a number, put it in quotes.")
    return [int(each) for each in re.findall("[0-9]+", found[0])]


def _read_ids(parser: Parser) -> list[int]:
    ids = [parser.number("which tasks")]
    while parser.left:
        ids.append(parser.number("which tasks"))
    return ids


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
