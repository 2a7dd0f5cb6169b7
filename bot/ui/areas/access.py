"""Tokens and dashboard links. Each is a secret, so it goes only to the person who asked."""

import shlex

from towline.bot.text import escape
from towline.bot.ui.blocks import button, context, section
from towline.bot.ui.interaction import Interaction, Reply, said
from towline.bot.ui.mrkdwn import code, when
from towline.bot.ui.paging import PAGE_ROWS, Page
from towline.bot.ui.parser import Parser
from towline.bot.ui.routes import Routes
from towline.core.base.client import wheel_name
from towline.core.base.models import Nothing
from towline.core.base.units import many
from towline.core.identity import tokens as tokens
from towline.core.identity.sessions import link
from towline.core.ledger.books.names import remember_name

routes = Routes()

_LOOPBACK = ("//127.", "//localhost", "//[::1]")


@routes.command(
    "You",
    {
        "connect [claude|codex|gemini]": "a token of your own, and the lines that connect your agent",
        "connect claude flat-rate": "the same for a subscription, if an operator allows it",
    },
)
async def connect(interaction: Interaction, parser: Parser) -> Reply:
    program = parser.accept("claude", "codex", "gemini") or "claude"
    flat_rate = parser.accept("flat-rate", "subscription") is not None
    parser.end()
    made = await interaction.call(tokens.connect, tokens.Connect(flat_rate=flat_rate))
    await interaction.bot.store.write(lambda tx: remember_name(tx, interaction.user, interaction.caller.name))
    url = interaction.bot.public_url
    wheel = f"{url}/client/{wheel_name()}"
    lines = [
        shlex.join(["uv", "tool", "install", "--python", ">=3.11", wheel]),
        'export PATH="$PATH:$HOME/.local/bin"',
        shlex.join(["towline", "connect", program, "--url", url, "--token", made.token]),
    ]
    script = escape("\n".join(lines))
    return Reply(
        [
            section(f"Only you see this, once. Paste it into a terminal on your machine:\n```{script}```"),
            context(
                f"Without uv, the first line is {code(shlex.join(['pipx', 'install', '--force', wheel]))}. "
                "If you have `towline` already, the last line is enough. On Windows, use WSL."
            ),
            context(
                f"Your agents are called {code(made.name)}. Only you and operators can instruct them. "
                "The same token works for `claude`, `codex` and `gemini`. `--token -` asks for it, which "
                "keeps it out of your shell's history. `/towline tokens` can revoke it."
                f"{_address_note(interaction)}"
            ),
        ]
    )


@routes.command("You", {"tokens": "your tokens, each with a button to revoke it"})
async def list_tokens(interaction: Interaction, parser: Parser) -> Reply:
    page = Page.of("tokens", parser)
    parser.skip_listing_word()
    parser.end()
    found = (await interaction.call(tokens.list_tokens, Nothing())).tokens
    if not found:
        return said("You have no token. `/towline connect` makes one.")
    rows = [
        section(
            f"{code(token.name)} · {token.role} token {token.token_id} · made {when(token.created_at)}"
            + (f" · owned by <@{token.owner}>" if token.owner else ""),
            button(
                "Revoke",
                "token.revoke",
                style="danger",
                confirm=f"Whatever uses this token of {token.name} is locked out at once.",
                token_id=token.token_id,
            ),
        )
        for token in found[page.offset :][:PAGE_ROWS]
    ]
    return Reply([section(f"*{many(len(found), 'token')}*"), *rows, *page.footer(len(found))])


@routes.click("token.revoke")
async def revoke(interaction: Interaction, token_id: int) -> Reply:
    await interaction.call(tokens.revoke, tokens.WhichToken(token_id=token_id))
    return said(f"Token {token_id} is revoked.")


@routes.command("You", {"dashboard": "a link that signs you in to the web dashboard"})
async def dashboard(interaction: Interaction, parser: Parser) -> Reply:
    parser.end()
    made = await interaction.call(link, Nothing())
    return Reply(
        [
            section(f"<{escape(interaction.bot.public_url.rstrip('/') + made.path)}|Open the dashboard>"),
            context(
                f"It signs in as you, works once, and expires {when(made.expires_at)}."
                f"{_address_note(interaction)}"
            ),
        ]
    )


def _address_note(interaction: Interaction) -> str:
    if not any(host in interaction.bot.public_url for host in _LOOPBACK):
        return ""
    return (
        " This address works only on the server's own machine, until an operator sets `TOWLINE_PUBLIC_URL`."
    )
