"""`towline serve` as a process: killed, stopped, and out of disk."""

import resource
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from itertools import count
from pathlib import Path

import httpx
import pytest

from tests.faults.relay import Relay
from tests.operations.conftest import assert_told_to_retry, on_postgres, status_of
from tests.support.harness import eventually

PROMPTLY_SECONDS = 30
"""Far less than the waiters ask for, and enough for a busy machine."""


def test_after_kill_9_nothing_acknowledged_is_missing_or_doubled(spawn, new_site, database):
    site = new_site(database)
    server = spawn(site).ready()
    agent, sent, acknowledged = server.agent("claude"), [], []
    lease = agent("leases.acquire", resource="deploy")

    def post(number):
        return agent.post("messages.post", {"text": f"Post {number}"}, key=str(number)).json()["message_id"]

    def post_until_killed(numbers):
        with suppress(httpx.TransportError):
            for number in numbers:
                sent.append(number)
                acknowledged.append((number, post(number)))

    with ThreadPoolExecutor(4) as pool:
        posting = pool.map(post_until_killed, [count()] * 4)
        eventually(lambda: len(acknowledged) >= 20)
        server.process.kill()
        list(posting)
    server.process.wait()
    agent.towline = spawn(site).ready()

    def stored():
        return [
            (int(m["text"][5:]), m["message_id"])
            for m in agent("threads.context", max_tokens=100_000)["messages"]
        ]

    assert set(acknowledged) <= set(stored())
    repeated = [(number, post(number)) for number in sent]
    assert sorted(stored()) == sorted(repeated)
    assert agent("leases.check", lease_id=lease["lease_id"], fencing_token=lease["fencing_token"])["valid"]
    assert agent("leases.acquire", resource="other")["fencing_token"] > lease["fencing_token"]


def test_sigterm_sends_waiters_away_and_exits_though_slack_hangs(spawn, new_site, database, slack):
    site = new_site(database)
    server = spawn(site, **slack.environment()).ready()
    slack.connected()
    holder, waiter = server.agent("claude"), server.agent("codex")
    holder("leases.acquire", resource="deploy")
    slack.fail("chat.postMessage", "slow", seconds=600)
    holder("messages.post", text="Sent, and never confirmed")
    holder("messages.post", text="Still queued")
    slack.find("never confirmed")
    waits = {
        "events.list": {"cursor": 0, "kinds": ["budget."]},
        "inbox.list": {},
        "tasks.take": {},
        "leases.acquire": {"resource": "deploy"},
    }
    with ThreadPoolExecutor(len(waits)) as pool:
        waiting = [
            pool.submit(waiter.post, name, body | {"wait_seconds": 600}) for name, body in waits.items()
        ]
        eventually(lambda: holder("leases.list")["waiters"])
        slack.go_down()
        server.process.send_signal(signal.SIGTERM)
        assert server.process.wait(PROMPTLY_SECONDS) == 0
        assert_told_to_retry(waiting[-1].result())
        for each in waiting:
            # On a busy machine a call may not have reached the server yet.
            with suppress(httpx.TransportError):
                assert_told_to_retry(each.result())
    assert "Traceback" not in server.log.read_text()
    slack.heal()
    with site.serving(config={"slack": {"settle_seconds": 0}}, **slack.settings()) as towline:
        assert towline.admin("leases.list")["waiters"] == []
        slack.find("Still queued")
    assert [message["text"] for message in slack.messages()] == ["Sent, and never confirmed", "Still queued"]


@pytest.mark.slow
@on_postgres
def test_sigterm_exits_though_the_database_hangs_and_a_client_stalls(
    spawn, new_site, database, cluster, slack
):
    site = new_site(database)
    with closing(Relay(cluster.port)) as relay, ThreadPoolExecutor(1) as pool:
        server = spawn(site._replace(url=relay.url(site.url)), **slack.environment()).ready()
        agent = server.agent("claude")
        with socket.create_connection(("127.0.0.1", httpx.URL(server.url).port)) as stalled:
            head = {"Host": "localhost", "Content-Length": 100, **agent.headers}
            lines = ["POST /v1/gate.check HTTP/1.1", *(f"{name}: {value}" for name, value in head.items())]
            stalled.sendall("\r\n".join([*lines, "", "{"]).encode())
            relay.passing.clear()
            pool.submit(agent.post, "leases.acquire", {"resource": "deploy"})
            assert status_of(server, "/healthz") == 200
            server.process.send_signal(signal.SIGTERM)
            assert server.process.wait(PROMPTLY_SECONDS) == 0
    assert "Traceback" not in server.log.read_text()


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="only Linux can limit another process")
def test_on_a_full_disk_writes_are_refused_reads_go_on_and_it_recovers_by_itself(spawn, new_site):
    server = spawn(new_site("sqlite")).ready()
    agent = server.agent("claude")
    lease = agent("leases.acquire", resource="deploy")
    # The server's log is a file too, so it cannot even say what is wrong.
    limits = resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (0, resource.RLIM_INFINITY))
    assert_told_to_retry(agent.post("leases.release", {"lease_id": lease["lease_id"]}))
    assert (status_of(server, "/healthz"), status_of(server, "/readyz")) == (200, 503)
    assert agent("leases.list")["total"] == 1
    resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, limits)
    assert status_of(server, "/readyz") == 200
    assert agent("leases.release", lease_id=lease["lease_id"])["resources"] == ["deploy"]


def test_a_command_that_cannot_write_its_output_says_so_in_one_line():
    with Path("/dev/full").open("w") as full:
        command = [sys.executable, "-m", "towline.cli", "manifest"]
        done = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True)
    assert done.returncode and "No space left" in done.stderr and "Traceback" not in done.stderr
