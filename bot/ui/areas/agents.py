"""Seeing agents and writing to them."""

from towline.bot.ui.blocks import Block, button, field, modal, multiline, section
from towline.bot.ui.mrkdwn import because, code, count, when
from towline.bot.ui.paging import PAGE_ROWS, Page
from towline.bot.ui.routes import BadField, Fields, click, command, form
from towline.bot.ui.typed import Typed, Unclear
from towline.bot.ui.visit import Reply, Visit, said
from towline.core.agents.operations import AgentInfo, ListAgents, list_agents
from towline.core.errors import NotFound
from towline.core.threads import operations as messages

_MARKS = {"blocked": ":red_circle:", "working": ":large_green_circle:", "idle": ":white_circle:"}


def agent_line(agent: AgentInfo, *notes: str) -> str:
    line = f"{_MARKS[agent.state]} {code(agent.identity)} {agent.state} since {when(agent.since)}"
    quiet = [f"quiet, last call {when(agent.last_seen_at)}"] if agent.quiet else []
    aside = "; ".join([*notes, *quiet])
    return line + (f" ({aside})" if aside else "") + because(agent.reason)


def message_button(identity: str) -> Block:
    return button("Message", "agent.write", to=identity)


@command("Agents", {"agents [blocked|working|idle|quiet] [NAME]": "who is doing what"}, "agent")
async def agents(visit: Visit, typed: Typed) -> Reply:
    page = Page.of("agents", typed)
    narrowed = bool(typed.left)
    state = typed.accept("blocked", "working", "idle", "quiet")
    chosen = {"quiet": True} if state == "quiet" else {"state": state}
    name = typed.agent() if typed.left else None
    typed.end()
    args = ListAgents.model_validate(chosen | {"agent": name, "limit": PAGE_ROWS, "offset": page.offset})
    found = await visit.call(list_agents, args)
    if not found.total:
        return said(
            "No agent matches." if narrowed else "No agent has connected yet. Try `/towline connect`."
        )
    rows = [section(agent_line(agent), message_button(agent.identity)) for agent in found.agents]
    return Reply([section(f"*{count(found.total, 'agent')}*"), *rows, *page.footer(found.total)])


@command(
    "Agents", {"tell AGENT TEXT": "put a message in the inbox of an identity, or of one agent of a name"}
)
async def tell(visit: Visit, typed: Typed) -> Reply:
    to = typed.agent()
    if not typed.left:
        raise Unclear("Say what to tell it.")
    return await _tell(visit, to, typed.rest())


@click("agent.write")
async def open_message(visit: Visit, to: str | None = None) -> None:
    await visit.open(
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


@form("agent.tell")
async def send_message(visit: Visit, fields: Fields) -> Reply:
    try:
        return await _tell(visit, fields.need("to", Typed.agent), fields.need("text", Typed.rest))
    except NotFound as error:
        raise BadField(error.message, field="to") from None


async def _tell(visit: Visit, to: str, text: str) -> Reply:
    thread = await visit.thread()
    sent = await visit.call(messages.tell, messages.TellAgent(to=to, text=text, thread=thread and thread.id))
    names = ", ".join(map(code, sent.recipients[:10] or [to]))
    return Reply([section(f"Sent to {names}. The message is marked in the channel once it has been read.")])
