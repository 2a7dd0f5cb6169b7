"""No caller, and no other program, holds up everyone else."""

import json
import resource
import socket
import sqlite3
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from random import Random

import httpx
import pytest

from tests.operations import conftest
from tests.operations.conftest import assert_told_to_retry, status_of
from tests.support.harness import Api, eventually
from towline.adapters.http import connections
from towline.core.base.caller import Caller, Role
from towline.core.dispatch.upkeep import give_back_disk
from towline.core.leases import resources
from towline.core.leases.granting import decide, decide_each, in_the_way
from towline.core.leases.models import Acquire
from towline.core.store import store
from towline.core.store.sqlite import FILE_NAME

EDITOR = Caller(Role.AGENT, "editor@host:000000", "editor", "editor@host:000000")


@pytest.fixture
def database():
    return "sqlite"


@pytest.fixture
def limited(spawn, new_site, monkeypatch):
    """`limited(soft, hard)` starts a server with these limits on open files."""

    def limited(soft, hard):
        command = ["prlimit", f"--nofile={soft}:{hard}", sys.executable, "-m", "towline.cli"]
        monkeypatch.setattr(conftest, "TOWLINE", command)
        return spawn(new_site("sqlite")).ready()

    return limited


def connect(stack, server):
    return stack.enter_context(
        socket.create_connection(("127.0.0.1", httpx.URL(server.url).port), timeout=30)
    )


def ask(line, api, operation, **body):
    text = json.dumps(body)
    headers = "".join(f"{name}: {value}\r\n" for name, value in api.headers.items())
    start = f"POST /v1/{operation} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(text)}\r\n"
    line.sendall(f"{start}{headers}\r\n{text}".encode())


def waiting_calls(server):
    text = server.http.get(f"{server.url}/metrics", headers=server.admin.headers).text
    return float(text.partition("\ntowline_waiting_calls ")[2].split()[0])


def test_the_server_raises_its_limit_of_open_files(limited):
    server = limited(128, 1_000)
    assert resource.prlimit(server.process.pid, resource.RLIMIT_NOFILE) == (1_000, 1_000)


def test_waiters_strangers_and_idle_connections_leave_room_for_a_call(limited):
    server = limited(128, 128)
    assert "fewer waiting calls than limits.waiters" in server.log.read_text()
    agent, other = server.agent("claude"), server.agent("codex")
    with ExitStack() as stack:
        first = connect(stack, server)
        ask(first, agent, "inbox.list", wait_seconds=50)
        eventually(lambda: waiting_calls(server) == 1)
        for count in range(2, 59):
            ask(connect(stack, server), agent, "inbox.list", wait_seconds=50)
            eventually(lambda: waiting_calls(server) == count)  # noqa: B023
        assert_told_to_retry(agent.post("inbox.list", {"wait_seconds": 50}), 429)
        for _ in range(150):
            ask(idle := connect(stack, server), other, "gate.check")
            assert b"200 OK" in idle.recv(4_096)
        for _ in range(150):
            connect(stack, server)
        ask(newcomer := connect(stack, server), other, "messages.post", text="Hello", to=[agent.identity])
        assert b"200 OK" in newcomer.recv(4_096)
        assert b"200 OK" in first.recv(4_096)
    assert "The limit of open files is reached" in server.log.read_text()


def test_a_tokens_idle_sessions_do_not_use_up_the_calls_of_its_working_one(serve):
    towline = serve({"limits": {"calls_in_flight": 2}})
    hook = Api(towline, towline.token("claude"))
    with ExitStack() as stack:
        for count in range(1, 5):
            idle = {"host": "ci", "session": str(count), "moment": "idle", "wait_seconds": 50}
            ask(connect(stack, towline), hook, "hooks.event", **idle)
            eventually(lambda: waiting_calls(towline) == count)  # noqa: B023
        assert hook("hooks.event", host="ci", session="busy", moment="tool")["decision"] == "proceed"
    eventually(lambda: waiting_calls(towline) == 0)
    assert hook("hooks.event", host="ci", session="busy", moment="tool")["decision"] == "proceed"


def test_only_so_many_connections_may_stay_without_a_token(towline, monkeypatch):
    monkeypatch.setattr(connections, "MAX_STRANGERS", 3)
    monkeypatch.setattr(connections, "STRANGER_SECONDS", 0)
    with ExitStack() as stack:
        ask(known := connect(stack, towline), towline.admin, "gate.check")
        assert b"200 OK" in known.recv(4_096)
        strangers = [connect(stack, towline) for _ in range(5)]
        assert [line.recv(1) for line in strangers[:2]] == [b"", b""]
        for line in (known, strangers[2]):
            ask(line, towline.admin, "gate.check")
            assert b"200 OK" in line.recv(4_096)


def test_an_outside_lock_on_the_file_holds_up_only_writes(towline, monkeypatch):
    agent = towline.agent()
    with (
        closing(sqlite3.connect(towline.settings.data_dir / FILE_NAME, isolation_level=None)) as outside,
        ThreadPoolExecutor(1) as pool,
    ):
        outside.execute("BEGIN IMMEDIATE")
        lease = pool.submit(agent, "leases.acquire", resource="deploy")
        for _ in range(20):
            assert status_of(towline, "/healthz") == 200
            assert agent("gate.check")["allowed"]
        assert not lease.done()
        outside.execute("COMMIT")
        assert lease.result(30)["status"] == "granted"

        outside.execute("BEGIN IMMEDIATE")
        monkeypatch.setattr(store, "PATIENCE_SECONDS", 0.1)
        assert_told_to_retry(agent.post("leases.acquire", {"resource": "other"}))


def test_the_file_shrinks_after_retention(towline):
    path = towline.settings.data_dir / FILE_NAME
    towline.write(lambda tx: [tx.emit("test.old", "x" * 8_000) for _ in range(900)])
    towline.restart()
    full = path.stat().st_size
    towline.advance(91 * 86_400)
    towline.tick()
    while towline.write(lambda tx: give_back_disk(tx) or tx.unfinished):
        pass
    towline.stop()
    assert path.stat().st_size < full / 3


def as_editor(towline, work):
    async def write():
        return await towline.server.store.write(work, EDITOR)

    return towline.run(write())


def test_a_large_edit_is_not_compared_with_every_glob(towline, monkeypatch):
    compared, overlap = [], resources.Comparer.overlap
    for start in range(0, 1_024, 256):
        globs = [f"repo:x/**/part{n}-*.md" for n in range(start, start + 256)]
        towline.agent()("leases.acquire", resources=globs, mode="shared")
    monkeypatch.setattr(resources.Comparer, "overlap", lambda *args: compared.append(1) or overlap(*args))
    files = [f"repo:x/src/{n}.py" for n in range(999)] + ["repo:x/docs/part7-a.md"]
    editor, edit = towline.agent("editor"), {"host": "ci", "session": "s", "moment": "edit"}
    refused = editor("hooks.event", **edit, resources=files)
    assert (refused["decision"], "part7-*.md" in refused["context"]) == ("block", True)
    for _ in ("granted", "renewed"):
        assert editor("hooks.event", **edit, resources=files[:-1])["decision"] == "proceed"
    assert len(compared) < 2 * len(files)

    monkeypatch.setattr(resources, "MAX_STEPS", 100)
    assert "smaller parts" in editor("hooks.event", **edit, resources=files[:-1])["context"]


@pytest.mark.parametrize(
    ("moment", "count", "shape", "decision"),
    [
        ("edit", 1_000, "repo:x/" + "a-package/" * 12 + "module{0}/TheClassOfNumber{0}.java", "proceed"),
        ("edit", 1_000, "repo:x/" + "the-folder-{0}/" * 60 + "a.py", "block"),
        ("command", 200, "cluster:{0}", "proceed"),
        ("command", 1_000, "cluster:{0}", "block"),
        ("command", 300, "repo:x/**/" + "*a" * 7 + "{0}*", "block"),
    ],
    ids=["a large edit", "paths with nothing in common", "a lease for each pattern", "more", "globs"],
)
def test_all_of_an_events_resources_share_one_bound_on_the_work(towline, moment, count, shape, decision):
    wanted, agent = [shape.format(number) for number in range(count)], towline.agent()
    answer = agent("hooks.event", host="ci", session="s", moment=moment, resources=wanted)
    assert (answer["decision"], "smaller parts" in answer["context"]) == (decision, decision == "block")
    assert bool(agent("leases.list", limit=1)["leases"]) == (decision == "proceed")


@pytest.mark.parametrize("seed", range(10))
def test_files_decided_together_are_decided_as_they_are_alone(towline, seed):
    random = Random(seed)

    def path(*names):
        return "/".join(random.choices(names, k=random.randint(1, 3)))

    holder = towline.agent()
    for _ in range(6):
        asked = {
            "resource": path("a", "b", "a.py", "*", "**", "a*", "*.py", "?"),
            "files": random.random() < 0.2,
        }
        asked["mode"] = random.choice(["shared", "exclusive"])
        if random.random() < 0.7:
            holder("leases.acquire", **asked | {"resource": random.choice(["a/", "b/"]) + asked["resource"]})
        else:
            as_editor(towline, lambda tx: decide(tx, Acquire(**asked)))  # noqa: B023
    files = sorted({path("a", "b", "a.py", "ab", "b.py", "*") for _ in range(80)})
    like = Acquire(resource="any", files=True, mode=random.choice(["shared", "exclusive"]))

    def both(tx):
        alone = [bool(in_the_way(tx, like, [file], None)) for file in files]
        return alone, [answer.status == "held" for _, answer in decide_each(tx, like, files, None)]

    alone, together = as_editor(towline, both)
    assert together == alone
