import pytest

from tests.support.harness import eventually
from tests.support.slack import slack, transport

__all__ = ["slack", "transport"]

QUICK = {"post_interval_seconds": 0, "retry_seconds": 0.02, "settle_seconds": 0, "handover_seconds": 1}


@pytest.fixture
def connect(slack, serve):
    """Starts a server on the sandbox, with no pauses between posts."""

    def connect(transport="socket", pacing=None, config=None, **settings):
        towline = slack.serve(
            serve, transport, {"slack": QUICK | (pacing or {})} | (config or {}), **settings
        )
        eventually(lambda: "channel" in settings or towline.admin("slack.status")["in_team_channel"])
        return towline

    return connect


@pytest.fixture
def connected(connect):
    return connect()
