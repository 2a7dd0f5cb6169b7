"""Showing permissions and questions, and answering them."""

from collections.abc import Mapping
from typing import Any

from towline.bot.ui.areas.stops import stop_button
from towline.bot.ui.blocks import Block, actions, button, context, field, modal, multiline, section
from towline.bot.ui.interaction import Interaction, Reply, said
from towline.bot.ui.mrkdwn import code, when
from towline.bot.ui.parser import Parser
from towline.bot.ui.routes import BadField, Fields, Routes
from towline.core.approvals.answering import answer, list_approvals
from towline.core.approvals.models import Answer, Approval
from towline.core.base.models import Nothing
from towline.core.base.units import many

routes = Routes()

MAX_LISTED = 10
MAX_LISTED_CHARS = 700
MAX_LABEL_CHARS = 30
"""Slack takes 75, but a phone cuts a button's label at about this many."""


def notice_blocks(data: Mapping[str, Any]) -> list[Block]:
    """What stands under an approval's headline."""
    is_open = data["state"] == "open"
    if "approval" not in data:
        review = button("Review (operators)", "command", text="approvals")
        return [actions(review)] if is_open else []
    approval = Approval.model_validate(data["approval"])
    if is_open:
        return [_exactly(approval), *_controls(approval)]
    return [_exactly(approval), *([_preformatted(data["answer"])] if data["answer"] else [])]


def approval_rows(approval: Approval, most_chars: int | None = MAX_LISTED_CHARS) -> list[Block]:
    """Nothing can be answered from a place that does not show all of it."""
    need = "an answer" if approval.kind == "question" else "permission"
    line = f":raising_hand: {code(approval.identity)} has needed {need} since {when(approval.asked_at)}"
    if most_chars and len(approval.text) + sum(map(len, approval.options)) > most_chars:
        return [section(f"{line}. It is long: `/towline approvals {approval.approval_id}` shows it.")]
    return [section(line), _exactly(approval), *_controls(approval)]


def _exactly(approval: Approval) -> Block:
    lines = [f"{approval.tool}:"] if approval.tool and approval.kind == "permission" else []
    lines.append(approval.text)
    if _are_numbered(approval):
        lines += [f"{number}. {option}" for number, option in enumerate(approval.options, 1)]
    if not approval.whole:
        lines.append("\n(This is not all of it, so it can be allowed only at the agent's keyboard.)")
    return _preformatted("\n".join(lines))


def _preformatted(text: str) -> Block:
    """Slack reads no markup, link or mention in this."""
    piece = {"type": "rich_text_preformatted", "elements": [{"type": "text", "text": text}]}
    return {"type": "rich_text", "elements": [piece]}


def _are_numbered(approval: Approval) -> bool:
    return any(len(option) > MAX_LABEL_CHARS for option in approval.options)


def _controls(approval: Approval) -> list[Block]:
    which: dict[str, Any] = {"approval_id": approval.approval_id}
    if approval.kind == "question":
        labels = [
            f"{n}. {each}" if _are_numbered(approval) else each for n, each in enumerate(approval.options, 1)
        ]
        buttons = [
            button(label, "approval.choose", option=option, **which)
            for label, option in zip(labels, approval.options, strict=True)
        ]
        return [actions(*buttons, button("Reply", "approval.write", deny=False, **which))]
    allow = (
        [button("Allow", "approval.decide", style="primary", allow=True, **which)] if approval.whole else []
    )
    deny = button("Deny", "approval.decide", style="danger", allow=False, **which)
    with_reason = button("Deny with a reason", "approval.write", deny=True, **which)
    return [actions(*allow, deny, with_reason, stop_button(approval.identity))]


@routes.command("Agents", {"approvals [ID]": "the permissions and questions that wait for you"})
async def approvals(interaction: Interaction, parser: Parser) -> Reply:
    parser.skip_listing_word()
    wanted = int(word) if (word := parser.peek()).isdecimal() and parser.accept(word) else None
    parser.end()
    found = await interaction.call(list_approvals, Nothing())
    if wanted is not None:
        chosen = [each for each in found.approvals if each.approval_id == wanted]
        if not chosen:
            return said(f"Approval {wanted} does not wait for you.")
        return Reply(approval_rows(chosen[0], None))
    if not found.total:
        return said("No permission or question waits for you.")
    rows = [block for each in found.approvals[:MAX_LISTED] for block in approval_rows(each)]
    rest = found.total - MAX_LISTED
    return Reply(rows + ([context(f"Not shown: {many(rest, 'later one')}.")] if rest > 0 else []))


@routes.click("approval.decide")
async def decide(interaction: Interaction, approval_id: int, allow: bool) -> Reply:
    return await _answer(interaction, Answer(approval_id=approval_id, allow=allow))


@routes.click("approval.choose")
async def choose(interaction: Interaction, approval_id: int, option: str) -> Reply:
    return await _answer(interaction, Answer(approval_id=approval_id, answer=option))


@routes.click("approval.write")
async def open_reply(interaction: Interaction, approval_id: int, deny: bool) -> None:
    title, label = ("Deny", "Reason") if deny else ("Reply", "Answer")
    entry = multiline(field("text", label, hint="The agent reads this."))
    await interaction.open(
        modal(title, entry, form="approval.answer", submit=title, approval_id=approval_id, deny=deny)
    )


@routes.form("approval.answer")
async def send_reply(interaction: Interaction, fields: Fields, approval_id: int, deny: bool) -> Reply:
    if not (text := fields.get("text", "").strip()):
        raise BadField("Fill this in.", field="text")
    return await _answer(
        interaction, Answer(approval_id=approval_id, allow=False if deny else None, answer=text)
    )


async def _answer(interaction: Interaction, args: Answer) -> Reply:
    outcome = await interaction.call(answer, args)
    return said(f"You {outcome.state} it.")
