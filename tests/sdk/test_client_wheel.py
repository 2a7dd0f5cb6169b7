"""The wheel that a server hands out, unpacked beside only the libraries that it asks for."""

import io
import os
import re
import subprocess
import sys
import sysconfig
import tomllib
import zipfile
from importlib import metadata

import httpx
import pytest
from packaging.requirements import Requirement
from uv import find_uv_bin

from tests.support.harness import ADMIN_TOKEN
from tests.support.outside import ROOT
from towline import ApiError, Client
from towline.cli.server.client_wheel import REQUIREMENTS
from towline.sdk import versions

LIKE_WINDOWS = """
import asyncio, getpass, os, signal, subprocess, sys, click, httpx, pydantic
sys.modules.update(dict.fromkeys(["fcntl", "grp", "pwd", "resource", "termios"]))
del os.getuid, os.killpg, os.fork, signal.SIGHUP, signal.SIGKILL
"""


@pytest.fixture
def database():
    return "sqlite"


def needed_by(requirements):
    for requirement in map(Requirement, requirements):
        if not requirement.marker or requirement.marker.evaluate({"extra": ""}):
            yield (library := metadata.distribution(requirement.name))
            yield from needed_by(library.requires or [])


@pytest.fixture
def towline(serve, tmp_path):
    (tmp_path / "sales.csv").write_text("region,revenue\nNorth,1200.25\nNorth,34\n")
    return serve({"sources": {"sales": {"path": str(tmp_path / "sales.csv")}}})


@pytest.fixture
def python(towline, tmp_path):
    """`python(*arguments)` gives the exit code and output of an interpreter that has only the client."""
    folder = tmp_path / "site-packages"
    wheel = httpx.get(f"{towline.url}/client", follow_redirects=True, trust_env=False)
    assert re.fullmatch(r"/client/towline_client-[\d.]+-py3-none-any\.whl", wheel.url.path)
    zipfile.ZipFile(io.BytesIO(wheel.content)).extractall(folder)
    for library in needed_by(REQUIREMENTS):
        for name in {file.parts[0] for file in library.files} - {"..", "__pycache__"}:
            if not (folder / name).exists():
                (folder / name).symlink_to(library.locate_file(name))
    environment = {"PYTHONPATH": str(folder), "TOWLINE_URL": towline.url, "TOWLINE_TOKEN": ADMIN_TOKEN}
    environment["PATH"] = os.pathsep.join([sysconfig.get_path("scripts"), os.defpath])

    def python(*arguments):
        options = {"env": os.environ | environment, "cwd": tmp_path, "text": True, "capture_output": True}
        done = subprocess.run([sys.executable, "-S", *arguments], **options)
        return done.returncode, done.stdout + done.stderr

    return python


def test_the_commands_that_call_a_server_work(python):
    for line, shown in (
        (["--help"], "connect"),
        (["--version"], metadata.version("towline")),
        (["connect", "claude"], "is connected"),
        (["doctor"], "hook reaches the server"),
        (["status"], "gent"),
        (["budget", "set", "20"], "$20"),
        (["spend"], "Nothing was spent"),
        (["task", "create", "Fix it"], "1"),
        (["lease", "run", "gpu", "--", "echo", "held"], "held"),
        (["query", "sum revenue from sales"], "1234.25"),
        (["sources"], "revenue"),
    ):
        code, output = python("-m", "towline.cli", *line)
        assert code == 0 and shown in output, (line, output)


def test_a_command_with_a_stored_token_loads_only_what_it_uses(python):
    assert python("-m", "towline.cli", "connect", "claude")[0] == 0
    script = "import os; del os.environ['TOWLINE_TOKEN']; from towline.cli.main import main; main()"
    code, output = python("-X", "importtime", "-c", script, "status")
    loaded = set(re.findall(r"\| +(\S+)$", output, re.MULTILINE))
    assert code == 0 and "towline.sdk.hook.link" in loaded
    assert not loaded & {"asyncio", "pydantic", "msgspec", "tomlkit", "importlib.metadata"}


def test_what_needs_the_server_says_what_to_install(python):
    for line in (["serve"], ["demo"], ["manifest"], ["backup", "x"], ["query", "sales.csv", "sum revenue"]):
        code, output = python("-m", "towline.cli", *line)
        assert code == 1 and "install the package `towline`" in output and "Traceback" not in output, output
    assert "is in the package `towline`" in python("-c", "from towline import DataTools")[1]


def test_the_sdk_needs_nothing_posix(python):
    code = "from towline import Agent\nwith Agent() as agent: print(agent.gate.check()['allowed'])"
    assert python("-c", LIKE_WINDOWS + code) == (0, "True\n")


def test_the_client_asks_for_the_versions_that_the_server_does():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    assert set(REQUIREMENTS) <= {re.sub(r"\[.*\]", "", line) for line in project["dependencies"]}


@pytest.mark.parametrize(("ours", "advice"), [("0.1.5", "Upgrade the client"), ("9.0", "Upgrade the server")])
def test_a_call_that_another_release_does_not_know_says_which_to_upgrade(towline, monkeypatch, ours, advice):
    with Client(towline.url, ADMIN_TOKEN) as client:
        with pytest.raises(ApiError) as alike:
            client.call("agents.teleport")
        assert "Upgrade" not in str(alike.value)
        monkeypatch.setattr(versions, "own_version", lambda: ours)
        for operation, arguments in (("agents.teleport", {}), ("agents.list", {"colour": "red"})):
            with pytest.raises(ApiError, match=advice):
                client.call(operation, **arguments)


@pytest.mark.slow
@pytest.mark.parametrize("platform", ["aarch64-apple-darwin", "x86_64-apple-darwin", "windows"])
def test_the_client_resolves_to_wheels_on_other_systems(towline, platform, real_home):
    wheel = httpx.get(f"{towline.url}/client", follow_redirects=True, trust_env=False).url
    command = [find_uv_bin(), "pip", "compile", "-", "--python-platform", platform, "--only-binary", ":all:"]
    options = {"env": os.environ | {"HOME": real_home}, "text": True}
    assert "httpx==" in subprocess.check_output(command, input=f"towline-client @ {wheel}", **options)
