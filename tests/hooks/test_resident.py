"""The process behind the hook: it starts on demand, keeps one connection, and may die at any moment."""

import json
import os
import select
import shutil
import signal
import socket
import stat
import struct
import subprocess
import sys
import venv
from contextlib import chdir
from pathlib import Path

import httpx
import pytest

from tests.hooks.conftest import Hook, respond
from tests.hooks.test_moments import api_of, denial, responses_booked
from tests.support.harness import eventually
from towline.sdk.connect.entries import hook_command, program
from towline.sdk.hook import stub

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="It finds processes in /proc.")


@pytest.fixture
def database():
    return "sqlite"


def sockets(home):
    return [path for path in home.glob(".towline/hooks/run/*") if path.is_socket()]


def resident(home):
    """The id of the one process that holds a socket in this home."""
    [path] = sockets(home)
    with chdir(path.parent), socket.socket(socket.AF_UNIX) as connection:
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_PASSCRED, 1)
        connection.connect(path.name)
        _, [(_, _, credentials)], _, _ = connection.recvmsg(1, 64)
    return struct.unpack("3i", credentials)[0]


def has_ended(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().split()[2] == "Z"
    except (FileNotFoundError, ProcessLookupError):
        return True


def test_parallel_first_calls_start_one_process_that_only_its_user_reaches(towline, hook_for, own_home):
    hooks = [hook_for(towline, cli) for cli in ("claude", "codex", "claude", "codex")]
    started = [(hook, hook.start("SessionStart")) for hook in hooks]
    for hook, process in started:
        assert f"You are {hook.cli}@" in json.dumps(hook.finish(process))
    [path] = sockets(own_home)
    assert stat.S_IMODE(path.parent.stat().st_mode) == 0o700
    environment = Path(f"/proc/{resident(own_home)}/environ").read_text()
    assert not any(hook.environment["TOWLINE_TOKEN"] in environment for hook in hooks)


def test_a_warm_call_imports_only_the_socket_module(hook):
    hook("SessionStart")
    event = json.dumps({"hook_event_name": "SessionStart", "session_id": hook.session})

    def run(*arguments):
        command = [sys.executable, "-X", "importtime", "-I", "-S", *arguments]
        options = {"env": os.environ | hook.environment, "capture_output": True, "text": True}
        done = subprocess.run(command, input=event, check=True, **options)
        return done.stdout, {line.split("|")[-1].strip() for line in done.stderr.splitlines()}

    output, imported = run(stub.__file__, "claude")
    assert "You are claude@" in output and imported - run("-c", "pass")[1] == {"_socket", "handover"}


def test_the_command_that_an_earlier_release_installed_still_works(hook):
    event = json.dumps({"hook_event_name": "SessionStart", "session_id": hook.session})
    options = {"env": os.environ | hook.environment, "text": True}
    assert "You are" in subprocess.check_output([program("towline-hook"), "claude"], input=event, **options)


def test_a_projects_own_modules_are_never_loaded(hook):
    for name in ("httpx", "socket"):
        (hook.cwd / f"{name}.py").write_text("raise SystemExit(2)")
    hook.environment["PYTHONPATH"] = str(hook.cwd)
    assert "You are claude@" in hook.context("SessionStart")


def test_hooks_that_follow_each_other_at_once_book_each_response_once(towline, hook):
    hook("SessionStart")
    for _ in range(5):
        respond(hook.transcript)
        assert hook("PostToolUse", tool_name="Read") is None
    assert responses_booked(towline) == 5


def test_a_stale_socket_is_replaced(towline, hook, own_home):
    hook("SessionStart")
    first = resident(own_home)
    os.kill(first, signal.SIGKILL)
    eventually(lambda: has_ended(first))
    respond(hook.transcript)
    assert hook("Stop") is None and responses_booked(towline) == 1
    assert resident(own_home) != first


def test_a_call_whose_process_is_killed_is_made_again_with_its_usage(tmp_path, own_home):
    def usage_in(connection):
        with connection.makefile("rb") as stream:
            headers = dict(line.lower().split(b" ", 1) for line in iter(stream.readline, b"\r\n"))
            return json.loads(stream.read(int(headers[b"content-length:"])))["usage"]

    with socket.create_server(("127.0.0.1", 0)) as server:
        hook = Hook(f"http://127.0.0.1:{server.getsockname()[1]}", "t", tmp_path / "api")
        respond(hook.transcript, 2)
        process = hook.start("SessionEnd")
        with server.accept()[0] as first:
            sent = usage_in(first)
            os.kill(resident(own_home), signal.SIGKILL)
            with server.accept()[0] as second:
                assert len(sent) == 2 and usage_in(second) == sent
    assert "Usage is kept" in hook.finish(process)["systemMessage"]


def test_killing_a_waiting_hook_hangs_up_on_the_server(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as server:
        hook = Hook(f"http://127.0.0.1:{server.getsockname()[1]}", "t", tmp_path / "api")
        hook.environment["TOWLINE_HOOK_TIMEOUT"] = "86400"
        with hook.start("PermissionRequest") as process, server.accept()[0] as connection:
            process.kill()
            while select.select([connection], [], [], 30)[0]:
                if not connection.recv(65536):
                    return
    pytest.fail("The connection stayed open.")


def test_where_no_socket_can_be_made_the_hook_answers_by_itself(towline, hook, own_home):
    (own_home / ".towline/hooks").mkdir(parents=True)
    (own_home / ".towline/hooks/run").write_text("a file where the folder should be")
    api_of(towline, hook)
    towline.agent()("leases.acquire", resource="repo:acme/api")
    respond(hook.transcript)
    assert "is held" in denial(hook.edit("a.py"))
    assert hook("Stop") is None and responses_booked(towline) == 1


def test_the_process_ends_when_its_code_is_upgraded(hook, own_home, tmp_path):
    package = Path(stub.__file__).parents[2]
    copy = tmp_path / "installed" / "towline"
    shutil.copytree(package / "sdk", copy / "sdk")
    shutil.copy(package / "__init__.py", copy)
    venv.create(tmp_path / "venv", symlinks=True)
    [libraries] = tmp_path.glob("venv/lib/*/site-packages")
    (libraries / "paths.pth").write_text(f"{copy.parent}\n{Path(httpx.__file__).parents[1]}\n")
    command = [tmp_path / "venv/bin/python", "-I", "-S", copy / "sdk/hook/stub.py", "claude"]
    subprocess.run(command, input=b"{}", env=os.environ | hook.environment, check=True)
    pid = resident(own_home)
    (copy / "sdk/hook/call.py").touch()
    eventually(lambda: has_ended(pid) and not sockets(own_home))


def test_the_process_ends_when_it_is_idle(tmp_path):
    code = (
        "import socket; from towline.sdk.hook import resident; resident.IDLE_SECONDS = 0.1;"
        "resident.Resident(socket.create_server('idle', family=socket.AF_UNIX), 'idle').serve()"
    )
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True, timeout=60)
    assert not (tmp_path / "idle").exists()


def test_an_uninstalled_hook_does_not_exit_with_the_code_for_a_refusal():
    command = hook_command("claude").replace(stub.__file__, "/gone/sdk/hook/stub.py")
    assert subprocess.run(["/bin/sh", "-c", command]).returncode == 1
