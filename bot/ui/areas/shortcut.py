"""The message shortcut that turns a message into a task."""

from dataclasses import replace
from typing import Any

from towline.bot.ui.areas import tasks
from towline.bot.ui.blocks import MAX_INPUT_CHARS, context, field, modal, multiline
from towline.bot.ui.interaction import Interaction, Reply
from towline.bot.ui.mrkdwn import one_line
from towline.bot.ui.parser import Parser
from towline.bot.ui.routes import BadField, Fields, Routes
from towline.core.base.errors import NotFound
from towline.core.conversation.threads.channels import find_channel

routes = Routes()

TITLE_CHARS = 150


async def open_task_form(interaction: Interaction, message: dict[str, Any], text: str) -> None:
    """A long message is spread over several fields, so that none of it is lost or stored meanwhile."""
    text, channel = text.strip(), interaction.caller.slack_channel or ""
    title = one_line(text.split("\n")[0], TITLE_CHARS)
    pieces = [text[at : at + MAX_INPUT_CHARS] for at in range(0, len(text), MAX_INPUT_CHARS)]
    details = [
        multiline(field(f"details{n}", "Details, continued" if n else "Details", piece, optional=True))
        for n, piece in enumerate(pieces if text != title else [""])
    ]
    known = await interaction.bot.store.read(lambda tx: find_channel(tx, channel))
    here = bool(known and known.member)
    where = (
        "in this message's thread"
        if here
        else "in the team channel, since Towline is not in this conversation"
    )
    await interaction.open(
        modal(
            "Make a task",
            field("title", "What is to be done", title),
            *details,
            field(
                "assignee", "For", hint="An agent's name or identity. Left empty, any agent.", optional=True
            ),
            field("estimate", "Estimate, in dollars", optional=True),
            context(f"The task and its outcome will appear {where}."),
            form="task.create",
            submit="Make the task",
            channel=channel,
            thread_ts=(message.get("thread_ts") or message["ts"]) if here else None,
        )
    )


@routes.form("task.create")
async def submit_task(interaction: Interaction, fields: Fields, channel: str, thread_ts: str | None) -> Reply:
    interaction = replace(
        interaction, caller=replace(interaction.caller, slack_channel=channel), thread_ts=thread_ts
    )
    details = "".join(fields.get(f"details{n}", "") for n in range(len(fields)))
    title, thread = fields.need("title", Parser.rest), await interaction.thread()
    options = {
        "assignee": fields.read("assignee", Parser.agent),
        "estimate_usd": fields.read("estimate", lambda parser: parser.dollars("the estimate")),
    }
    try:
        return await tasks.create(interaction, title, thread, details.strip() or None, **options)
    except NotFound as error:
        raise BadField(error.message, field="assignee") from None
