"""Searching the team's history, and its decisions."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from towline.bot.context import Bot
from towline.bot.ui.blocks import (
    MAX_INPUT_CHARS,
    Block,
    actions,
    button,
    context,
    field,
    modal,
    multiline,
    paragraphs,
    section,
)
from towline.bot.ui.interaction import Interaction, Reply, said
from towline.bot.ui.memory_typing import read_new_decision, read_search, read_steering
from towline.bot.ui.mrkdwn import code, when, words
from towline.bot.ui.paging import PAGE_ROWS, Page
from towline.bot.ui.parser import Parser
from towline.bot.ui.routes import Fields, Routes
from towline.core.base.units import many
from towline.core.conversation.threads.channels import find_channel
from towline.core.memory import decisions
from towline.core.memory.decisions import Decision, ListDecisions, MakeDecision, WhichDecision
from towline.core.memory.searching import EXCERPT_CHARS, Found, Search, search

routes = Routes()

LISTED_CHARS = 500


@routes.command(
    "Agents",
    {
        "search WORDS": "messages, tasks' results and decisions, here and in the team channel",
        'search "SOME WORDS"': "exactly these, in this order",
        "search auth*": "words that begin so",
    },
)
async def search_history(interaction: Interaction, parser: Parser) -> Reply:
    page = Page.of("search", parser)
    text = read_search(parser)
    found = await interaction.call(search, Search(text=text, limit=PAGE_ROWS, offset=page.offset))
    notes = [] if found.complete else [context("Older messages are still being indexed. Try again shortly.")]
    if not found.total:
        return said(
            "Nothing that you may read from here has all those words. `auth*` finds words that begin so.",
            *notes,
        )
    if found.more:
        notes.append(context("There may be older ones. Add a word to reach them."))
    rows = [_found_row(interaction.bot, each) for each in found.messages]
    lead = section(f"*{many(found.total, 'result')}* for {code(text)}")
    return Reply([lead, *rows, *page.footer(found.total), *notes])


def _found_row(bot: Bot, found: Found) -> Block:
    facts = [words(found.speaker) if found.kind == "person" else code(found.speaker), when(found.at)]
    if found.decision_id:
        facts.insert(0, f"*Decision {found.decision_id}*")
    elif found.task_id:
        facts.insert(0, f"*Task {found.task_id}*")
    if ts := found.ts or found.thread_ts:
        in_thread = f"?thread_ts={found.thread_ts}" if found.thread_ts not in (None, ts) else ""
        facts.append(f"<{bot.workspace_url}archives/{found.channel}/p{ts.replace('.', '')}{in_thread}|Open>")
    return section(f"{' · '.join(facts)}\n> {words(found.text, EXCERPT_CHARS + 2)}")


@routes.command("Agents", {"decisions [PROJECT]": "what has been decided, and what agents propose"})
async def list_decisions(interaction: Interaction, parser: Parser) -> Reply | None:
    page = Page.of("decisions", parser)
    typed = parser.left
    project = parser.project_filter()
    if project and read_steering(typed):
        return await decide(interaction, Parser(typed))
    parser.end()
    asked = ListDecisions(project=project, limit=PAGE_ROWS, offset=page.offset)
    found = await interaction.call(decisions.list_decisions, asked)
    whom = f" for {code(project)} or the whole team" if project else ""
    if not found.total:
        return Reply([section(f"Nothing has been decided{whom}. `/towline decision TEXT` records one.")])
    rows = map(_decision_row, found.decisions)
    return Reply([section(f"*{many(found.total, 'decision')}*{whom}"), *rows, *page.footer(found.total)])


def _decision_row(decision: Decision) -> Block:
    whom = code(decision.project) if decision.project else "the team"
    by = f"made by {words(decision.made_by)}" if decision.made_by else "only proposed"
    if decision.proposed_by and not decision.made_by:
        by += f", by {code(decision.proposed_by)}"
    line = f"*Decision {decision.decision_id}* for {whom} · {by} · {when(decision.at)}"
    # Nothing can be accepted from a place that does not show all of it.
    is_cut_short = decision.state == "proposed" and len(decision.text) > LISTED_CHARS
    buttons = _buttons(decision.decision_id, decision.state)
    return section(f"{line}\n> {words(decision.text, LISTED_CHARS)}", buttons[-1 if is_cut_short else 0])


def _buttons(decision_id: int, state: str) -> list[Block]:
    if state == "made":
        question = f"New agents will no longer be told of decision {decision_id}."
        return [button("Withdraw", "decision.withdraw", confirm=question, decision_id=decision_id)]
    return [
        button("Accept", "decision.accept", style="primary", decision_id=decision_id),
        button("Decline", "decision.withdraw", decision_id=decision_id),
    ]


def decision_blocks(data: Mapping[str, Any]) -> list[Block]:
    """What stands under the headline of a decision's notice."""
    if data["text"] is None:
        return []
    return [*paragraphs(data["text"]), actions(*_buttons(data["decision_id"], data["state"]))]


@routes.command(
    "Agents",
    {
        "decision TEXT": "record a decision, which every new agent is told",
        "decision --project NAME TEXT": "only for the agents that work on that repository",
        "decision LINK": "mark a message as one, as *Mark as a decision* in its menu does",
        "decision withdraw|accept|decline 3": "withdraw one of yours (operators: any), or answer a proposal",
    },
)
async def decide(interaction: Interaction, parser: Parser) -> Reply:
    if steering := read_steering(parser.left):
        return await (accept if steering.accepts else withdraw)(interaction, steering.decision_id)
    new = read_new_decision(parser)
    if new.link:
        return await _make(interaction, MakeDecision(message=new.link, project=new.project))
    # A mention is a message, and what it says stays in its channel.
    thread = await replace(interaction, thread_ts=interaction.thread_ts or interaction.mention_ts).thread()
    asked = MakeDecision(text=new.text, project=new.project, thread=thread.id if thread else None)
    return await _make(interaction, asked)


@routes.click("decision.accept")
async def accept(interaction: Interaction, decision_id: int) -> Reply:
    return _made(await interaction.call(decisions.accept, WhichDecision(decision_id=decision_id)))


@routes.click("decision.withdraw")
async def withdraw(interaction: Interaction, decision_id: int) -> Reply:
    await interaction.call(decisions.withdraw, WhichDecision(decision_id=decision_id))
    return said(f"Decision {decision_id} is gone. New agents will not be told of it.")


async def open_decision_form(interaction: Interaction, message: dict[str, Any], text: str) -> None:
    channel, text = interaction.caller.slack_channel or "", text.strip()
    known = await interaction.bot.store.read(lambda tx: find_channel(tx, channel))
    here = known is not None and known.member
    if known is None or not here:
        note = "Towline is not in this conversation, so this will be posted in the team channel."
    elif known.team:
        note = "Every new agent will be told of it."
    else:
        note = "Only agents whose token has this channel will be told of it."
    fits = len(text) <= MAX_INPUT_CHARS
    hint = "" if fits else "The message is too long for a decision. Say it in fewer words."
    await interaction.open(
        modal(
            "Mark as a decision",
            multiline(field("text", "What was decided", text if fits else None, hint)),
            field("project", "Project", hint="As owner/name. Left empty, the whole team.", optional=True),
            context(note),
            form="decision.make",
            submit="Record it",
            channel=channel,
            thread_ts=(message.get("thread_ts") or message["ts"]) if here else None,
        )
    )


@routes.form("decision.make")
async def submit_decision(
    interaction: Interaction, fields: Fields, channel: str, thread_ts: str | None
) -> Reply:
    interaction = replace(
        interaction, caller=replace(interaction.caller, slack_channel=channel), thread_ts=thread_ts
    )
    text, project = fields.need("text", Parser.rest), fields.read("project", lambda each: each.word(""))
    thread = await interaction.thread()
    return await _make(interaction, MakeDecision(text=text, project=project, thread=thread and thread.id))


async def _make(interaction: Interaction, asked: MakeDecision) -> Reply:
    return _made(await interaction.call(decisions.make, asked))


def _made(decision: Decision) -> Reply:
    agents = "new agent" + (f" on {decision.project}" if decision.project else "")
    only = " whose token has this channel" if decision.channel else ""
    return said(f"Each {agents}{only} will be told of this.", _decision_row(decision))
