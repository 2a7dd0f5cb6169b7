"""Seeing agents and writing to them."""

from towline.bot.ui.agent_names import refuse_another_agent
from towline.bot.ui.areas.stops import stop_button_for
from towline.bot.ui.blocks import Block, actions, button, field, modal, multiline, section
from towline.bot.ui.interaction import Interaction, Reply, said
from towline.bot.ui.mrkdwn import because, code, when
from towline.bot.ui.paging import PAGE_ROWS, Page
from towline.bot.ui.parser import Parser, Unclear
from towline.bot.ui.routes import BadField, Fields, Routes
from towline.core.base.errors import NotFound
from towline.core.base.units import dollars, many
from towline.core.conversation.threads import operations as messages
from towline.core.identity.agents import AgentInfo, ListAgents, list_agents

routes = Routes()

_MARKS = {"blocked": ":red_circle:", "working": ":large_green_circle:", "idle": ":white_circle:"}
_NOT_RUNNING = ":black_circle:"


def agent_line(agent: AgentInfo, *notes: str) -> str:
    line = f"{_MARKS.get(agent.status, _NOT_RUNNING)} {code(agent.identity)} {agent.status}"
    if agent.status == "revoked":
        return line
    line += f" since {when(agent.last_seen_at if agent.status == 'quiet' else agent.since)}"
    asides = [*filter(None, [agent.stop]), *notes]
    if agent.quiet:
        asides.append(
            f"was {agent.state}" if agent.status == "quiet" else f"last call {when(agent.last_seen_at)}"
        )
    aside = "; ".join(asides)
    return "\n".join(
        filter(None, [line + (f" ({aside})" if aside else "") + because(agent.reason), _doing(agent)])
    )


def _doing(agent: AgentInfo) -> str:
    facts = [code(agent.project, 60)] if agent.project else []
    if agent.branch:
        facts = [" ".join([*facts, f"on {code(agent.branch, 60)}"])]
    if agent.task_id is not None:
        facts.append(f"task #{agent.task_id}")
    if agent.step and agent.step_at:
        facts.append(f"last step {code(agent.step)}, {when(agent.step_at)}")
    if agent.turn_usd:
        facts.append(f"{dollars(agent.turn_usd)} this turn")
    return " · ".join(facts)


def message_button(identity: str) -> Block:
    return button("Message", "agent.write", to=identity)


@routes.command("Agents", {"agents [blocked|working|idle|quiet] [NAME]": "who is doing what"}, "agent")
async def agents(interaction: Interaction, parser: Parser) -> Reply:
    page = Page.of("agents", parser)
    parser.accept("list", "all")
    narrowed = bool(parser.left)
    chosen = {"status": parser.accept("blocked", "working", "idle", "quiet")}
    name = parser.agent() if parser.left else None
    parser.end()
    args = ListAgents.model_validate(chosen | {"agent": name, "limit": PAGE_ROWS, "offset": page.offset})
    found = await interaction.call(list_agents, args)
    if not found.total:
        return said(
            "No agent matches." if narrowed else "No agent has connected yet. Try `/towline connect`."
        )
    rows = []
    for agent in found.agents:
        if agent.status == "revoked":
            rows.append(section(agent_line(agent)))
        elif stop := stop_button_for(interaction, agent):
            rows += [section(agent_line(agent)), actions(message_button(agent.identity), stop)]
        else:
            rows.append(section(agent_line(agent), message_button(agent.identity)))
    return Reply([section(f"*{many(found.total, 'agent')}*"), *rows, *page.footer(found.total)])


@routes.command(
    "Agents", {"tell AGENT TEXT": "put a message in the inbox of an identity, or of one agent of a name"}
)
async def tell(interaction: Interaction, parser: Parser) -> Reply:
    to = parser.agent()
    if not parser.left:
        raise Unclear("Say what to tell it.")
    if parser.peek() == "and":
        await refuse_another_agent(interaction, parser)
    return await _tell(interaction, to, parser.rest())


@routes.click("agent.write")
async def open_message(interaction: Interaction, to: str | None = None) -> None:
    await interaction.open(
        modal(
            "Message an agent",
            field("to", "Agent", to, "An identity, or a name to reach one of its instances."),
            multiline(
                field("text", "Message", hint="It also appears in the team channel, where the agent replies.")
            ),
            form="agent.tell",
            submit="Send",
        )
    )


@routes.form("agent.tell")
async def send_message(interaction: Interaction, fields: Fields) -> Reply:
    try:
        return await _tell(interaction, fields.need("to", Parser.agent), fields.need("text", Parser.rest))
    except NotFound as error:
        raise BadField(error.message, field="to") from None


async def _tell(interaction: Interaction, to: str, text: str) -> Reply:
    thread = await interaction.thread()
    sent = await interaction.call(
        messages.tell, messages.TellAgent(to=to, text=text, thread=thread and thread.id)
    )
    names = ", ".join(map(code, sent.recipients[:10] or [to]))
    return Reply([section(f"Sent to {names}. The message is marked in the channel once it has been read.")])
