"""The whole hook, as `towline connect` installs it from a server's client."""

import json
import shlex
import ssl
import subprocess
import uuid
from collections.abc import Callable, Mapping
from contextlib import closing
from functools import partial
from pathlib import Path

import httpx
from uv import find_uv_bin

from benchmarks import inputs, servers
from benchmarks.measure import Figure, Row, blocking, in_turn, run
from benchmarks.servers import BIN, Server
from tests.hooks.conftest import git
from tests.support.remote import Remote
from towline.core.base.client import wheel_name
from towline.sdk.hook.resources import project

ROUND_TRIP_MS = 40
TARGET = 1.25
REPOSITORY_FILES = 100_000


def install_client(agent: Server) -> tuple[Path, list[str]]:
    """The interpreter of a clean install, and its hook's command as a CLI runs it."""
    programs = agent.folder / "client" / "bin"
    uv, wheel = find_uv_bin(), f"{agent.url}/client/{wheel_name()}"
    subprocess.run([uv, "venv", "-q", "--python", BIN / "python", programs.parent], check=True)
    subprocess.run([uv, "pip", "install", "-q", "--python", programs / "python", wheel], check=True)
    run([programs / "towline", "connect", "claude"], agent.environment)
    hooks = json.loads((agent.folder / ".claude" / "settings.json").read_text())["hooks"]
    return programs / "python", ["/bin/sh", "-c", hooks["PostToolBatch"][0]["hooks"][0]["command"]]


def hook_call(command: list[str], environment: Mapping[str, str], megabytes: float) -> Callable[[], None]:
    """The hook after a tool, with one new response to book, in a session whose transcript has this size."""
    folder = Path(environment["HOME"])
    path = inputs.transcript(folder / f"{uuid.uuid4()}.jsonl", megabytes)
    event: dict[str, object] = {"session_id": path.stem, "transcript_path": str(path), "cwd": str(folder)}
    event |= {"hook_event_name": "PostToolBatch", "tool_calls": [{"tool_name": "Read"}]}
    responses = inputs.transcript(folder / "more.jsonl", 20).read_text().splitlines(keepends=True)

    def call() -> None:
        with path.open("a") as file:
            file.writelines(responses.pop() for _ in range(3))
        output, _ = run(command, environment, json.dumps(event).encode())
        assert b"systemMessage" not in output, output

    return call


def large_repository(folder: Path) -> Path:
    for number in range(REPOSITORY_FILES):
        file = folder / f"part{number // 100}" / f"{number}.py"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(f"number = {number % 100}\n")
    git(folder, "init")
    git(folder, "add", "--all")
    git(folder, "-c", "gc.auto=0", "commit", "--message", "Begin")
    return folder


def edit_call(command: list[str], environment: Mapping[str, str], repository: Path) -> Callable[[], None]:
    """The hook after an edit, each of which gives git something new to find.

    This is the event that names its own file, as Codex's does, so no hook has to come before it.
    """
    file = repository / "part0" / "0.py"
    event = {"session_id": str(uuid.uuid4()), "cwd": str(repository), "hook_event_name": "PostToolUse"}
    text = json.dumps(event | {"tool_name": "Edit", "tool_input": {"file_path": str(file)}}).encode()

    def call() -> None:
        file.write_text(f"number = {uuid.uuid4().int}\n")
        output, _ = run(command, environment, text)
        assert b"systemMessage" not in output, output

    return call


async def in_a_large_repository() -> list[Row]:
    async with servers.towline() as towline:
        (agent,) = await towline.agents(1)
        python, command = install_client(agent)
        repository = large_repository(agent.folder / "large")
        contenders: dict[str, Callable[[], object]] = {
            "Towline": edit_call(command, agent.environment, repository),
            "a bare interpreter": partial(_start_python, python, servers.bare_environment(towline.folder)),
        }
        results = await in_turn({name: blocking(work) for name, work in contenders.items()}, seconds=1)
        rival = {"project": project(str(repository)), "branch": "rival", "files": [{"path": "part0/0.py"}]}
        assert (await agent.call("conflicts.report", **rival))["conflicts"] == 1, "nothing was reported"
    ours, floor = (result.median for result in results.values())
    return [Row(f"The hook after an edit, {REPOSITORY_FILES:,} files in the repository", ours, floor, TARGET)]


def _start_python(python: Path, environment: Mapping[str, str]) -> None:
    run(["/bin/sh", "-c", shlex.join(["exec", str(python), "-c", "pass"])], environment)


async def _round_trip_ms(far_url: str, certificate: str, near_url: str) -> float:
    """What the relay really adds to a request on an open connection: its delay, and its own work."""
    with httpx.Client(verify=ssl.create_default_context(cafile=certificate), trust_env=False) as http:
        checks = {url: blocking(partial(http.get, f"{url}/healthz")) for url in (far_url, near_url)}
        far, near = (result.median.median for result in (await in_turn(checks, seconds=0.3)).values())
    return far - near


async def measure() -> list[Row]:
    async with servers.towline() as towline:
        (agent,) = await towline.agents(1)
        python, command = install_client(agent)
        near, bare = agent.environment, servers.bare_environment(towline.folder)
        with closing(
            Remote(int(towline.url.rpartition(":")[2]), agent.folder, ROUND_TRIP_MS / 1000)
        ) as remote:
            far = near | {"TOWLINE_URL": f"https://localhost:{remote.tls_port}"}
            contenders: dict[str, Callable[[], object]] = {
                "with a new transcript": hook_call(command, near, 0.01),
                "with TLS": hook_call(command, far | {"SSL_CERT_FILE": remote.certificate}, 0.01),
                "agent-switchboard's start-up": lambda: run(
                    [servers.PEER_BIN / "switchboard", "--help"], bare
                ),
                "a bare interpreter": partial(_start_python, python, bare),
            }
            results = await in_turn({name: blocking(work) for name, work in contenders.items()}, seconds=1)
            assert remote.handshakes == 1
            trip_ms = await _round_trip_ms(far["TOWLINE_URL"], remote.certificate, towline.url)
        # Apart from the others, because the resident process books the 100 MB meanwhile.
        sizes = {"with a new transcript": 0.01, "with 100 MB": 100}
        calls = {name: blocking(hook_call(command, near, megabytes)) for name, megabytes in sizes.items()}
        short, long = (result.median for result in (await in_turn(calls, seconds=1)).values())
        booked = await towline.call("spend.report", period_seconds=40 * 86400)
        assert float(booked["total_usd"]) > 0
    new, distant, peer, floor = (result.median for result in results.values())
    less_the_trip = Figure("Towline", "ms", [value - trip_ms for value in distant.values])
    return [
        Row("The whole hook process", new, peer, 0.5),
        Row("The whole hook process", new, floor, TARGET),
        Row(f"The hook with TLS at {ROUND_TRIP_MS} ms", distant, floor),
        Row(f"The hook with TLS at {ROUND_TRIP_MS} ms, less one round trip", less_the_trip, floor, TARGET),
        Row("The hook with a 100 MB transcript", long, short, 1.1),
    ]
