"""Reads what follows `/towline task`. A near miss must not become a task, which agents would run and bill."""

import re
from difflib import get_close_matches
from typing import Any, NamedTuple, get_args

from towline.bot.ui.agent_names import is_agent
from towline.bot.ui.areas.schedules import read_recurrence
from towline.bot.ui.interaction import Interaction
from towline.bot.ui.mrkdwn import clip
from towline.bot.ui.parser import Parser, Unclear
from towline.core.base.errors import NotFound
from towline.core.tasks import operations as tasks
from towline.core.tasks.models import WhichTask
from towline.core.tasks.rows import TaskState

STATES: tuple[str, ...] = get_args(TaskState)

_VERBS = ("show", "cancel", "retry", "assign", "unassign", "after", "take", "done", "fail", "handback")
_OTHER_VERBS = (
    *("delete", "remove", "drop", "close", "kill", "abort", "stop", "pause", "resume", "restart", "start"),
    *("run", "rerun", "finish", "complete", "reopen", "edit", "rename", "reassign", "priority", "status"),
    *("info", "view", "get", "list"),
)
"""What people try, though Towline has no such command."""
_OPTIONS = {
    "for": "assignee",
    "estimate": "estimate_usd",
    "after": "after",
    "after-idle": "after_idle",
    "project": "project",
    "key": "key",
    "priority": "priority",
    "max": "max_usd",
    "every": "every",
}

_ID = "#?[0-9]{1,15}"
_ANY_VERB = "|".join([*_VERBS, "hand[ -]back"])
_ID_FIRST = re.compile(rf"(?is)(?P<id>{_ID})\s+(?P<verb>{_ANY_VERB})(?!\S)(?P<rest>.*)")
_ABOUT_A_TASK = re.compile(
    rf"(?is)(?:(?P<verb>hand[ -]back|[a-z]+)\s+(?:task\s+)?)?(?P<id>{_ID})"
    r"(?:\.?$|(?P<pause>[:,]|\s+[-–—]|\s+because)?\s+(?P<rest>.*))"
)
_WHOLE_ARGUMENTS = {
    "assign": r"(?i)(to\s+)?\S+",
    "after": r"(?i)(?:[#0-9,\s]|and)+|none",
    "retry": r"(?:--|[–—])max\b.*",
    "take": r"(?i)(for\s+)?\d\S*",
}
_ID_LIST = re.compile(rf"{_ID}(?:(?:\s*,\s*|,?\s+and\s+){_ID})*,?(?!\S)")
_PLURAL = re.compile(rf"(?i)(?!after)(?:{_ANY_VERB})\s+(?:tasks\s+{_ID}.*|{_ID}[,\s-]+#?[0-9][#0-9,\s-]*)")
_NO_TASK_NAMED = re.compile(r"(?i)([a-z]+)(?:\s+(?:all|everything|last|mine|it|this|that)(?:\s+tasks?)?)?")
_LIST = re.compile(
    rf"(?is)list(?:\s+(?:all|open|{'|'.join(STATES)}))?(?:\s+tasks)?(?:\s+(?P<agent>\S+))??(?:\s+for\s+\S+)?(?:\s+page\s+[0-9]+)?"
)


class Steering(NamedTuple):
    verb: str
    task_id: int
    rest: Parser


async def asks_for_a_list(interaction: Interaction, text: str) -> bool:
    """`list all claude` does, and `list all endpoints` is a title."""
    found = _LIST.fullmatch(text)
    return found is not None and (not found["agent"] or await is_agent(interaction, found["agent"]))


async def read_steering(interaction: Interaction, text: str) -> Steering | None:
    """What is to be done to a task, or None if the text is a new one. What could be either is refused."""
    if turned := _ID_FIRST.fullmatch(text):
        text = f"{turned['verb']} {turned['id']}{turned['rest']}"
    if _PLURAL.fullmatch(text):
        raise Unclear("Name one task at a time.")
    if not (found := _ABOUT_A_TASK.fullmatch(text)):
        return None
    verb, rest = re.sub("[ -]", "", found["verb"] or "").lower(), found["rest"] or ""
    task_id, has_hash = int(found["id"].lstrip("#")), found["id"].startswith("#")
    if verb in _VERBS or not (verb or rest):
        if not rest or has_hash or found["pause"] or re.fullmatch(_WHOLE_ARGUMENTS.get(verb, ""), rest):
            return Steering(verb or "show", task_id, Parser(rest))
        # `retry 500 errors with backoff` is a title, unless there is a task 500.
        if await _exists(interaction, task_id):
            Parser(rest).refuse_continuation()
            raise Unclear(
                f"That could be about task {task_id} or be a new task, so nothing was done. "
                f"Write #{task_id} for the first, or put the text in quotes for the second."
            )
    elif not verb or _is_like_a_verb(verb):
        is_short = len(text.split()) <= 2 or not rest
        if is_short or await _exists(interaction, task_id):
            raise Unclear(
                "I do not know how to do that to a task. If it is a new task, put the text in quotes."
            )
    return None


def read_new_task(parser: Parser) -> tuple[str, dict[str, Any]]:
    """The text, and the options before it as fields of `tasks.create`."""
    options = _read_options(parser)
    lone = _NO_TASK_NAMED.fullmatch(parser.left)
    if not parser.left or (lone and lone[1].lower() in (*_VERBS, *_OTHER_VERBS)):
        raise Unclear("Say what is to be done, or which task you mean. A title like that needs quotes.")
    if not parser.is_quoted:
        _refuse_late_options(parser.left.split("\n")[0])
    if options:
        parser.refuse_continuation()
    return parser.text(), options


def read_ids(parser: Parser) -> list[int]:
    ids = [parser.number("which tasks")]
    while parser.left:
        parser.accept("and")
        ids.append(parser.number("which tasks"))
    return ids


def _refuse_late_options(title: str) -> None:
    """Nothing tells `fix it --urgent`, which is meant for Towline, from `git push --force`, which is not."""
    if not (options := Parser(title).options_left()):
        return
    problem = "belongs before the text" if options[0] in _OPTIONS else "is not one of Towline's options"
    raise Unclear(
        f"“--{options[0]}” {problem}, so no task was made. If it is part of the task, put it in backticks, "
        "or put the whole text in quotes: /towline task “add a --verbose flag”"
    )


def _is_like_a_verb(word: str) -> bool:
    return word in _OTHER_VERBS or bool(get_close_matches(word[:20], _VERBS, cutoff=0.75))


async def _exists(interaction: Interaction, task_id: int) -> bool:
    try:
        await interaction.call(tasks.get, WhichTask(task_id=task_id))
    except NotFound:
        return False
    return True


def _read_options(parser: Parser) -> dict[str, Any]:
    options: dict[str, Any] = {}
    while option := parser.option(*_OPTIONS):
        if (name := _OPTIONS[option]) in options:
            raise Unclear(f"Give --{option} once.")
        if parser.left.startswith(("--", "—")):
            raise Unclear(f"Give --{option} its value.")
        match option:
            case "for" | "after-idle":
                options[name] = parser.agent()
            case "estimate":
                options[name] = parser.dollars("the estimate")
            case "max":
                options[name] = parser.dollars("the most that it may cost")
            case "priority":
                options[name] = parser.number("the priority")
            case "after":
                options[name] = _read_listed_ids(parser)
            case "every":
                options |= read_recurrence(parser)
            case _:
                options[name] = parser.word(f"the {option}")
    if unknown := re.match(r"(?:--?|[–—])[A-Za-z][A-Za-z-]*", parser.left):
        known = ", ".join(f"--{option}" for option in _OPTIONS)
        raise Unclear(
            f"There is no option {clip(unknown[0], 40)}. They are {known}. Or put the text in quotes."
        )
    return options


def _read_listed_ids(parser: Parser) -> list[int]:
    """`3,4`, `3, 4` or `3 and 4`. After a mere space, a number could also begin the title."""
    if not (found := _ID_LIST.match(parser.left)):
        return read_ids(Parser(parser.word("which tasks, such as 3,4")))
    parser.left = parser.left[found.end() :].lstrip()
    if re.match(r"#?[0-9]+,?(?!\S)", parser.left):
        raise Unclear("Put commas between the tasks. If the text begins with a number, put it in quotes.")
    return [int(each) for each in re.findall("[0-9]+", found[0])]
