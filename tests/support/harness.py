"""A real server on a loopback port, on a thread of the test's process, with a clock that the test moves."""

import asyncio
import itertools
import json
import os
import ssl
import subprocess
import sys
import threading
import time
from contextlib import AsyncExitStack

import httpx
import uvloop

from towline.cli.server.startup import running
from towline.core.app import registry
from towline.core.base.caller import Role, person
from towline.core.base.clock import SECOND, system_clock
from towline.core.base.settings import Settings
from towline.core.config_file import parse_config
from towline.core.store.hub import EVERYTHING
from towline.core.store.timekeeping import TRIAL_ENDS
from towline.core.store.transaction import AHEAD, DOUBTED

ADMIN_TOKEN = "tow_admin-token-for-tests"
NO_CERTIFICATES = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)


def eventually(check, seconds=15):
    """Poll until `check()` is truthy, and return it."""
    deadline = time.monotonic() + seconds
    while not (result := check()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.01)
    return result


class TestClock:
    """The real time plus what the test has skipped, or a standing time once frozen."""

    __test__ = False

    def __init__(self):
        self.offset = 0
        self.frozen_at = None

    def __call__(self):
        return (self.frozen_at or system_clock()) + self.offset

    def freeze(self):
        self.frozen_at = system_clock()


class Api:
    """Calls operations over HTTP as one token and identity."""

    def __init__(self, towline, token, identity=None):
        self.towline, self.token, self.identity = towline, token, identity

    @property
    def headers(self):
        agent = {"Towline-Agent": self.identity} if self.identity else {}
        return {"Authorization": f"Bearer {self.token}", **agent}

    def post(self, operation, body=None, key=None):
        headers = self.headers | ({"Idempotency-Key": key} if key else {})
        return self.towline.http.post(f"{self.towline.url}/v1/{operation}", json=body or {}, headers=headers)

    def __call__(self, operation, /, **body):
        response = self.post(operation, body)
        assert response.status_code == 200, response.text
        return response.json()

    def fails(self, operation, /, **body):
        """The failure's body, with `http_status` added."""
        response = self.post(operation, body)
        assert 400 <= response.status_code < 500, response.text
        return response.json() | {"http_status": response.status_code}


class Towline:
    def __init__(self, data_dir, config=None, clock=None, **settings):
        self.settings = Settings(**{"data_dir": data_dir, "port": 0, "admin_token": ADMIN_TOKEN} | settings)
        self.config = parse_config(config, data_dir.parent / "towline.toml")
        self.clock = clock or TestClock()
        self.http = httpx.Client(
            timeout=60, verify=NO_CERTIFICATES, limits=httpx.Limits(max_connections=None)
        )
        self.admin = Api(self, ADMIN_TOKEN)
        self._tokens = {}
        self._sessions = itertools.count()
        self._stack = AsyncExitStack()
        self._loop = uvloop.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()

    def run(self, coroutine):
        """Run a coroutine on the server's loop."""
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result(120)

    def start(self):
        self.server = self.run(
            self._stack.enter_async_context(running(self.settings, self.config, self.clock))
        )
        self.url = self.server.url
        self.settings = self.settings.model_copy(update={"port": httpx.URL(self.url).port})
        return self

    def stop(self):
        self.run(self._stack.aclose())

    def restart(self):
        self.stop()
        self.start()

    def close(self):
        self.http.close()
        self.stop()
        self.run(self._loop.shutdown_asyncgens())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def token(self, name, **options):
        return self.admin("tokens.create", name=name, **options)["token"]

    def agent(self, name="claude", host="greenmac", session=None, project=None, **token_options):
        """A newly registered agent. Agents with the same name and options share a token."""
        key = (name, json.dumps(token_options))
        if key not in self._tokens:
            self._tokens[key] = self.token(name, **token_options)
        api = Api(self, self._tokens[key])
        session = session or f"session-{next(self._sessions)}"
        api.identity = api("agents.register", host=host, session=session, project=project)["identity"]
        return api

    def person(self, user="U0MEMBER", role=Role.MEMBER, name="Member", channel=None):
        """Calls operations as the bot does for a person. Failures are raised as `TowlineError`."""

        def call(operation, /, **body):
            request = registry.find(operation), person(user, name, role, channel), json.dumps(body).encode()
            return json.loads(self.run(self.server.dispatcher.call_json(*request)))

        return call

    def read(self, work):
        return self.run(self.server.store.read(work))

    def write(self, work):
        async def write():
            return await self.server.store.write(work)

        return self.run(write())

    def advance(self, seconds):
        """Let time pass, and waiters look again. Periodic tasks run only on `tick` or in their own time."""
        before = self.write(lambda tx: {name: tx.counter(name) for name in (DOUBTED, AHEAD, TRIAL_ENDS)})
        self.clock.offset += round(seconds * SECOND)
        if seconds > 0:
            # As if the server had been running all the while.
            self.write(lambda tx: [tx.set_counter(*each) for each in before.items()])
        self._loop.call_soon_threadsafe(self.server.store.hub.publish, [EVERYTHING])

    def tick(self):
        for task in registry.periodic_tasks:
            self.write(task)

    def events(self, *kinds):
        return self.admin("events.list", cursor=0, kinds=list(kinds), limit=1000)["events"]

    def cli(self, *arguments, token=ADMIN_TOKEN, env=None, **options):
        """Run the `towline` command against this server, in a process of its own."""
        environment = {**os.environ, "TOWLINE_URL": self.url, "TOWLINE_TOKEN": token, **(env or {})}
        command = [sys.executable, "-m", "towline.cli", *map(str, arguments)]
        return subprocess.run(
            command, env=environment, capture_output=True, text=True, timeout=120, **options
        )
