import itertools
import json

import pytest

from tests.support.harness import eventually
from towline.adapters.sandbox.messages import words
from towline.adapters.sandbox.workspace import ADMIN, BOT, TEAM_CHANNEL

QUICK = {"slack": {"post_interval_seconds": 0.01, "retry_seconds": 0.01}}
HOSTILE = "<!channel> @here <@U0ADMIN> <https://example.com|click> *b* `c &amp; \u202e\n# " + "<&>" * 400

everywhere = pytest.mark.parametrize("database", ["sqlite", "postgres"])

_ids = itertools.count()


def shown(slack, line, user=ADMIN, channel=TEAM_CHANNEL):
    """The message that answers a subcommand."""
    return slack.answer(slack.command(f"/towline {line}", user, channel))


def ask(slack, line, user=ADMIN, channel=TEAM_CHANNEL):
    return words(shown(slack, line, user, channel))


def press(slack, message, label, user=ADMIN, **options):
    """The words that answer a click in a message."""
    return words(slack.answer(slack.click(message, label, user, **options)))


def dialog(slack, place, label, user=ADMIN, **options):
    """The dialog that a click opens."""
    click = slack.click(place, label, user, **options)
    return eventually(lambda: click.view)


def submit(slack, values, user=ADMIN, view=None):
    """The words of a dialog's outcome, or its errors by field. A slow outcome comes as a direct message."""
    before = len(slack.private(user))
    sent = slack.submit(values, user, view)
    if sent.ack:
        return sent.ack.get("errors") or words(sent.view)
    return words(eventually(lambda: slack.private(user)[before:])[0])


def mention(slack, text, user=ADMIN, root=None):
    """The private message that answers `@Towline text`."""
    before = len(slack.ephemerals(user))
    slack.say(f"<@{BOT}> {text}", user, thread_ts=root and root["ts"])
    return eventually(lambda: slack.ephemerals(user)[before:])[0]


def home(slack, text, user=ADMIN):
    """Wait until App Home shows the text."""
    return eventually(lambda: (view := slack.home(user)) and text in words(view) and view)


def spend(agent, usd, **more):
    agent("spend.record", id=f"response-{next(_ids)}", usd=str(usd), **more)


def cells(slack, message):
    (table,) = slack.blocks(message, "table")
    return [[cell["text"] for cell in row] for row in table["rows"]]


def public(slack, channel=TEAM_CHANNEL):
    """All that a channel holds, metadata included."""
    return json.dumps(slack.messages(channel), ensure_ascii=False)


def settled(slack, towline):
    """Wait until everything queued so far has been posted."""
    marker = f"marker-{next(_ids)}"
    towline.agent("marker")("messages.post", text=marker)
    slack.find(marker)
    return [message for message in slack.messages() if "marker-" not in words(message)]
