"""The hook with a server behind TLS and a proxy."""

from contextlib import closing

import pytest

from tests.hooks.conftest import respond
from tests.hooks.test_moments import responses_booked
from tests.support.remote import HOST, Remote


@pytest.fixture
def database():
    return "sqlite"


@pytest.fixture
def towline(serve):
    return serve(public_url=f"https://{HOST}")


@pytest.fixture
def remote(towline, hook, tmp_path):
    with closing(Remote(towline.settings.port, tmp_path)) as remote:
        hook.environment |= remote.environment | {"TOWLINE_URL": f"https://{HOST}"}
        yield remote


def test_each_call_is_one_request_on_one_connection(towline, hook, remote):
    assert "You are" in hook.context("SessionStart")
    for _ in range(3):
        respond(hook.transcript)
        assert hook.edit("a.py") is None and hook("PostToolUse") is None
    assert (remote.handshakes, remote.requests, responses_booked(towline)) == (1, 7, 3)


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ({"SSL_CERT_FILE": ""}, "certificate is not trusted"),
        ({"HTTPS_PROXY": "http://me:secret@127.0.0.1:1"}, "proxy 127.0.0.1:1."),
        ({"HTTPS_PROXY": "gopher://127.0.0.1:1"}, "proxy gopher://127.0.0.1:1."),
        ({}, "403 Forbidden). The call went to the proxy"),
    ],
)
def test_a_fault_on_the_way_is_named_and_loses_no_usage(towline, hook, remote, fault, cause):
    usual, hook.environment, remote.refuses = hook.environment, hook.environment | fault, not fault
    respond(hook.transcript, 2)
    message = hook("PostToolUse")["systemMessage"]
    assert cause in message and "secret" not in message
    hook.transcript.unlink()
    hook.environment, remote.refuses = usual, False
    assert hook("Stop") is None and responses_booked(towline) == 2
