"""A mention in plain words, and a task whose project is unclear: both wait for one click."""

from dataclasses import replace
from typing import Any

from towline.bot.ui.areas import queries, tasks
from towline.bot.ui.blocks import actions, button, context, section
from towline.bot.ui.interaction import Interaction, Reply, said
from towline.bot.ui.mrkdwn import code, words
from towline.bot.ui.parser import Parser
from towline.bot.ui.routes import Routes
from towline.core.base.errors import Conflict
from towline.core.conversation import slack_cache
from towline.core.conversation.inbox.unanswered import members_of
from towline.core.store.transaction import Tx
from towline.core.tasks import projects
from towline.core.tasks.projects import SetProject
from towline.core.tasks.workers import find_worker

routes = Routes()

_GONE = "That is no longer kept, so nothing was done. Ask again."


async def offer(interaction: Interaction, text: str, guesses: str) -> Reply | None:
    """Nothing is spent until the person clicks, so a mistyped subcommand is harmless."""
    store = interaction.bot.store
    thread = await interaction.thread()
    if thread is not None and await store.read(lambda tx: _has_a_worker(tx, thread.id)):
        # It reaches the thread's worker as any reply does.
        return None
    asked = {"text": text, "thread_ts": interaction.thread_ts or interaction.mention_ts}
    cache_key = await tasks.remember(interaction, asked | {"in_thread": thread is not None, "options": {}})
    choices = await tasks.project_choices(interaction, thread)
    buttons = [
        button(f"Make a task in {each}", "task.confirm", cache_key=cache_key, project=each)
        for each in choices
    ]
    buttons = buttons or [
        button("Make a task", "task.confirm", style="primary", cache_key=cache_key, project=None)
    ]
    return Reply(
        [
            section(f"What shall I do with this?\n>{words(' '.join(text.split()), 300)}"),
            actions(*buttons, button("Ask the data", "mention.query", cache_key=cache_key)),
            context(f"Nothing happens until you choose.{guesses} `/towline help` lists the subcommands."),
        ]
    )


@routes.click("task.confirm")
async def confirm(interaction: Interaction, cache_key: str, project: str | None) -> Reply:
    if (asked := await _recall(interaction, cache_key)) is None:
        return said(_GONE, failed=True)
    caller = replace(interaction.caller, slack_channel=asked["channel"])
    # With that as its idempotency key, a second click repeats the first one's answer.
    interaction = replace(interaction, caller=caller, thread_ts=asked["thread_ts"], key=cache_key)
    options = asked["options"] | ({"project": project} if project else {})
    thread = await interaction.thread()
    try:
        return replace(await tasks.submit(interaction, asked["text"], thread, options), replaces=True)
    except Conflict as error:
        if error.code != "idempotency_key_reused":
            raise
        return said("You have already made this task, for another project.", failed=True)


@routes.click("mention.query")
async def ask_the_data(interaction: Interaction, cache_key: str) -> Reply | None:
    if (asked := await _recall(interaction, cache_key)) is None:
        return said(_GONE, failed=True)
    interaction = replace(interaction, thread_ts=asked["thread_ts"] if asked.get("in_thread") else None)
    return await queries.query(interaction, Parser(asked["text"]))


@routes.command(
    "Tasks",
    {
        "project [NAME]": "this channel's default project for tasks, such as `acme/api`",
        "project none": "let this channel have none",
    },
)
async def project(interaction: Interaction, parser: Parser) -> Reply:
    if parser.left.lower() not in ("", "show", "list", "status"):
        parser.accept("set")
        chosen = (
            None if parser.accept("none", "remove", "clear", "unset", "reset") else parser.word("the project")
        )
        parser.end()
        name = (await interaction.call(projects.set_project, SetProject(project=chosen))).project
    else:
        channel = interaction.caller.slack_channel
        name = await interaction.bot.store.read(lambda tx: projects.default_project(tx, channel))
    if name is None:
        return Reply([section("This channel has no default project. `/towline project NAME` sets one.")])
    return Reply(
        [section(f"Tasks that are made in this channel are for {code(name)}, unless they say otherwise.")]
    )


async def _recall(interaction: Interaction, cache_key: str) -> dict[str, Any] | None:
    asked = await interaction.bot.store.read(lambda tx: slack_cache.recall(tx, cache_key))
    return asked if isinstance(asked, dict) and asked.get("user") == interaction.user else None


def _has_a_worker(tx: Tx, thread_id: int) -> bool:
    return any(find_worker(tx, member) for member in members_of(tx, thread_id))
