"""What the story is played on, and how it is shown."""

import asyncio
import html
import re
import tempfile
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import click
import yaml
from pydantic_settings import PydanticBaseSettingsSource

from towline.adapters.sandbox.messages import words
from towline.adapters.sandbox.server import Sandbox
from towline.adapters.sandbox.workspace import ADMIN, Json
from towline.bot import manifest
from towline.bot.context import BOT
from towline.cli.output import plain
from towline.cli.server.parts import Server
from towline.cli.server.startup import running
from towline.core.base.models import Nothing
from towline.core.base.settings import Settings
from towline.core.config_file import parse_config
from towline.core.identity.sessions import link
from towline.sdk.agent import AsyncAgent
from towline.sdk.client import AsyncClient

SPEED = 20
"""How much faster than Slack the sandbox lets the bot post."""
PATIENCE_SECONDS = 30
PROJECT = "acme/api"


class _Isolated(Settings):
    """Reads nothing from the environment, which may name a real workspace or database."""

    @classmethod
    def settings_customise_sources(
        cls, *unused: Any, **sources: Any
    ) -> tuple[PydanticBaseSettingsSource, ...]:
        return (sources["init_settings"],)


@dataclass
class Stage:
    slack: Sandbox
    server: Server
    admin: AsyncClient
    _closing: AsyncExitStack
    _printed: set[str] = field(default_factory=set)

    async def agent(self, name: str, host: str) -> AsyncAgent:
        token = (await self.admin.tokens.create(name=name))["token"]
        agent = await self._closing.enter_async_context(
            AsyncAgent(self.server.url, token, host=host, session="demo", project=PROJECT)
        )
        await agent.agents.set_state(state="working")
        return agent

    async def until(self, what: str, found: Callable[[], Any]) -> Any:
        try:
            async with asyncio.timeout(PATIENCE_SECONDS):
                while not (result := found()):
                    await asyncio.sleep(0.02)
        except TimeoutError:
            raise click.ClickException(f"The demo waited in vain for {what}.") from None
        return result

    async def posted(self, text: str) -> Json:
        """Wait for a message with these words, and print the channel up to it."""
        message: Json = await self.until(
            f"a post saying {text!r}",
            lambda: next((m for m in self.slack.messages() if text in words(m)), None),
        )
        self.print_channel()
        return message

    async def sent_directly(self, text: str) -> Json:
        """Wait for a direct message to the operator with these words, and print it."""
        direct = self.slack.direct(ADMIN)
        message: Json = await self.until(
            f"a direct message saying {text!r}",
            lambda: next((m for m in self.slack.messages(direct) if text in words(m)), None),
        )
        self._print("Towline, in a direct message", message)
        return message

    async def command(self, line: str) -> str:
        """Type a command as the operator, and return its answer."""
        click.secho(f"  Operator types: {line}", fg="yellow")
        interaction = await self.slack.command(line, ADMIN)
        answer: Json = (await self.until(f"an answer to {line}", lambda: interaction.answers))[0]
        if answer["ts"] not in {message["ts"] for message in self.slack.messages()}:
            self._print("Towline, privately", answer)
        return words(answer)

    async def click(self, message: Json, label: str) -> None:
        """Click a button as the operator, and wait for the answer."""
        click.secho(f"  Operator clicks: {label}", fg="yellow")
        interaction = await self.slack.click(message, label, ADMIN)
        await self.until(f"an answer to {label}", lambda: interaction.answers)

    def print_channel(self) -> None:
        for message in self.slack.messages():
            if message["ts"] not in self._printed:
                self._printed.add(message["ts"])
                self._print(
                    message.get("username") or self.slack.workspace.person(message["user"]).name, message
                )

    def _print(self, speaker: str, message: Json) -> None:
        is_reply = message.get("thread_ts", message["ts"]) != message["ts"]
        click.echo(("  │ ↳ " if is_reply else "  │ ") + click.style(plain(speaker), fg="cyan", bold=True))
        margin = "  │   " if is_reply else "  │ "
        for block in message.get("blocks") or [{"type": "text", "text": message["text"]}]:
            for line in self._lines(block):
                click.echo(f"{margin}  {plain(_readable(line))}")

    def _lines(self, block: Json) -> list[str]:
        if block["type"] == "table":
            rows = [[words({"blocks": [cell]}) for cell in row] for row in block["rows"]]
            widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
            return ["   ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
        if block["type"] == "actions":
            return [" ".join(f"[{label}]" for label in self.slack.labels({"blocks": [block]}))]
        return words({"blocks": [block]}).splitlines()


def _readable(line: str) -> str:
    """Dates in the local zone and links as their text, without Slack's emoji and marks of bold and code."""
    line = re.sub(
        r"<!date\^(\d+)[^>]*>",
        lambda date: f"{datetime.fromtimestamp(int(date[1]), UTC).astimezone():%b %-d at %H:%M}",
        line,
    )
    line = re.sub(r"^:[a-z_]+: |`", "", re.sub(r"(\*\*?)(\S.*?)\1", r"\2", line))
    return html.unescape(re.sub(r"<[^<>|]*\|([^<>]*)>", r"\1", line))


@asynccontextmanager
async def set_up(transport: str) -> AsyncIterator[Stage]:
    config = parse_config(
        {"sources": {"sales": {"path": "sales.csv"}}, "slack": {"post_interval_seconds": 1 / SPEED}},
        Path(__file__).with_name("towline.toml"),
    )
    async with AsyncExitStack() as closing:
        folder = closing.enter_context(tempfile.TemporaryDirectory(prefix="towline-demo-"))
        slack = await closing.enter_async_context(
            Sandbox.running(yaml.safe_load(manifest.text()), speed=SPEED)
        )
        given: Json = {"data_dir": folder, "port": 0, **slack.settings(transport)}
        server = await closing.enter_async_context(running(_Isolated(**given), config))
        if transport == "socket":
            await slack.connected()
        else:
            slack.send_to(server.url)
        admin = await closing.enter_async_context(AsyncClient(server.url, server.admin_token))

        async def dashboard_link(user: str) -> str:
            person = await server.app[BOT].caller_for(user)
            return server.url + (await server.dispatcher.call(link, person, Nothing())).path

        slack.dashboard_link = dashboard_link
        yield Stage(slack, server, admin, closing)
