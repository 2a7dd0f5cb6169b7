"""The Slack sandbox on a thread of its own, for synchronous tests.

    def test_a_reply_reaches_the_inbox(slack, serve):
        towline = slack.serve(serve)                    # or transport="http"
        towline.agent()("messages.post", text="Done")
        slack.reply(slack.find("Done"), "Thanks", MEMBER)
        assert "$100" in slack.ask("/towline budget set 100", ADMIN)

`Slack` has every method of `Sandbox` and `People`, without `await`.
"""

import asyncio
import inspect
import threading
from contextlib import AsyncExitStack
from pathlib import Path

import pytest
import yaml

from tests.support.harness import eventually
from towline.adapters.sandbox.messages import words
from towline.adapters.sandbox.server import Sandbox
from towline.adapters.sandbox.workspace import ADMIN, TEAM_CHANNEL

MANIFEST = Path(__file__).parents[2] / "manifest.yml"
SPEED = 1000
PATIENT_ACK_SECONDS = 20
"""A busy machine can stall for Slack's 3 s. A test of the deadline sets `slack.delivery.ack_seconds`."""
MALFORMED = (
    "invalid_blocks",
    "invalid_arguments",
    "msg_too_long",
    "msg_blocks_too_long",
    "no_text",
    "used_url",
)


class Slack:
    def __init__(self, **options):
        """`options` are those of `Sandbox.running`. The app is the one in manifest.yml."""
        manifest = yaml.safe_load(MANIFEST.read_text()) if MANIFEST.exists() else None
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        self._stack = AsyncExitStack()
        running = Sandbox.running(**{"manifest": manifest, "speed": SPEED} | options)
        self.sandbox = self._call(self._stack.enter_async_context, running)
        self.sandbox.delivery.ack_seconds = PATIENT_ACK_SECONDS

    def __getattr__(self, name):
        value = getattr(self.sandbox, name)
        if not inspect.isroutine(value):
            return value
        return lambda *args, **options: self._call(value, *args, **options)

    def _call(self, function, /, *args, **options):
        async def call():
            result = function(*args, **options)
            return await result if inspect.isawaitable(result) else result

        return asyncio.run_coroutine_threadsafe(call(), self._loop).result(120)

    def close(self):
        self._call(self._stack.aclose)
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def serve(self, serve, transport="socket", config=None, **settings):
        """Start a server through the `serve` fixture, and wait until events can reach it."""
        connections = len(self.delivery.sockets)
        towline = serve(config, **self.settings(transport) | settings)
        if transport == "socket":
            self.connected(connections + 1)
        else:
            self.send_to(towline.url)
        return towline

    def environment(self, transport="socket"):
        """The same settings for a server process. Then call `connected()` or `send_to(its url)`."""
        return {
            name.upper() if name.startswith("slack_") else f"TOWLINE_{name.upper()}": value
            for name, value in self.settings(transport).items()
        }

    def find(self, text, channel=TEAM_CHANNEL):
        """Wait for a message that shows `text`, and return the first."""
        return eventually(lambda: next((m for m in self.messages(channel) if text in words(m)), None))

    def answer(self, interaction):
        """Wait for the first message that answers a command or click."""
        assert interaction.ack is not None, "the app did not acknowledge"
        eventually(lambda: interaction.answers or self.malformed())
        assert interaction.answers, self.malformed()
        return interaction.answers[0]

    def ask(self, line, user=ADMIN, channel=TEAM_CHANNEL):
        """Type a slash command and return the words of its answer."""
        return words(self.answer(self.command(line, user, channel)))

    def malformed(self):
        """What the sandbox refused because of its shape or size."""
        return [refusal for refusal in self.refusals if refusal["error"] in MALFORMED]


@pytest.fixture
def slack():
    """The test fails if the app sent anything malformed, unless it calls `slack.refusals.clear()`."""
    slack = Slack()
    yield slack
    slack.close()
    assert not slack.malformed()


@pytest.fixture(params=["socket", "http"])
def transport(request):
    return request.param
