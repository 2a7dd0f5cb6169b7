"""A teammate with no checkout pastes what `/towline connect` prints, and their agent does its job."""

import html
import json
import os
import re
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
from uv import find_uv_bin

from tests.hooks import real_clis
from tests.hooks.conftest import repository
from tests.hooks.mock_model import MockModel
from tests.hooks.test_real_clis import responses_booked
from tests.support.harness import eventually
from tests.support.outside import ROOT
from tests.support.remote import HOST, Remote
from towline.adapters.sandbox.workspace import MEMBER
from towline.cli.server.client_wheel import REQUIREMENTS

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]


@pytest.fixture
def database():
    return "sqlite"


@pytest.fixture(scope="module")
def libraries(tmp_path_factory, real_home):
    """What the client depends on, fetched ahead, because the laptop reaches only loopback."""
    folder = tmp_path_factory.mktemp("libraries")
    download = ["pip", "download", "-q", "-d", folder, "-c", ROOT / "constraints.txt", *REQUIREMENTS]
    subprocess.run([sys.executable, "-m", *download], env=os.environ | {"HOME": real_home}, check=True)
    return folder


@pytest.fixture
def join(slack, serve, libraries, tmp_path):
    """`join(kind, behind_proxy)` is that CLI on a laptop that has pasted the lines."""
    real_clis.install()
    (tmp_path / "sales.csv").write_text("region,revenue\nNorth,1200.25\nNorth,34\n")
    config = {"sources": {"sales": {"path": str(tmp_path / "sales.csv")}}}
    remotes = []

    def paste(cli):
        for remote in remotes:
            cli.ports = [model.server_port, remote.proxy_port]
            cli.environment |= remote.environment | {"NO_PROXY": "127.0.0.1"}
        (cli.home / ".config/uv").mkdir(parents=True)
        (cli.home / ".config/uv/uv.toml").write_text(f'no-index = true\nfind-links = ["{libraries}"]\n')
        programs = cli.home / "bin"
        programs.mkdir()
        (programs / "uv").symlink_to(find_uv_bin())
        (programs / "python3").symlink_to(Path(sys.executable).resolve())
        cli.environment["PATH"] = f"{programs}:{cli.environment['PATH']}"
        lines = html.unescape(slack.ask(f"/towline connect {cli.name}", MEMBER).split("```")[1])
        assert "is connected" in cli.output_of(["/bin/sh", "-ec", lines])

    def join(kind, behind_proxy):
        towline = slack.serve(serve, config=config, public_url=f"https://{HOST}" if behind_proxy else None)
        remotes.extend([Remote(towline.settings.port, tmp_path)] if behind_proxy else [])
        return kind(towline, model, tmp_path / "home", repository(tmp_path / "api"), connect=paste)

    with closing(MockModel()) as model:
        yield join
    for remote in remotes:
        remote.close()


@pytest.mark.parametrize("behind_proxy", [False, True], ids=["loopback", "proxy"])
@pytest.mark.parametrize("kind", [real_clis.Claude, real_clis.Codex, real_clis.Gemini], ids=lambda k: k.name)
def test_an_agent_answers_in_slack_respects_a_lease_queries_and_is_metered(slack, join, kind, behind_proxy):
    def asked_in_slack():
        slack.reply(slack.find("Starting"), "What did the North sell?", MEMBER)
        eventually(lambda: "North sell" in towline.admin("threads.context")["prompt"])
        return cli.tool("queryData", spec={"source": "sales", "metric": "revenue", "aggregation": "sum"})

    def answer():
        return cli.tool("postMessage", thread=slack.find("Starting")["ts"], text="It sold 1,234.25")

    cli = join(kind, behind_proxy)
    towline, cli.permissions = cli.towline, ()
    cli.run(cli.tool("postMessage", text="Starting"), asked_in_slack, answer)
    assert "North sell" in cli.model.requests[2] and "1234.25" in cli.model.requests[2]
    assert slack.find("It sold 1,234.25")["thread_ts"] == slack.find("Starting")["ts"]

    towline.agent("reviewer")("leases.acquire", resource="repo:acme/api/taken.txt")
    cli.permissions = cli.may_edit
    cli.run(cli.write("taken.txt"), cli.write("free.txt"))
    assert [path.name for path in cli.cwd.glob("*.txt")] == ["free.txt"]
    assert "taken.txt` is held by reviewer@" in cli.model.requests[-1]
    assert responses_booked(cli) == len(cli.model.requests) == 7


def test_the_client_is_small_and_the_documented_worker_changes_a_file(slack, join):
    cli = join(real_clis.Claude, False)
    [libraries] = cli.home.glob(".local/share/uv/tools/towline-client/lib/*/site-packages")
    # pipx adds bytecode, in which each file has its path. A test's home folder has a far longer one.
    as_at_home = ["-f", "-s", cli.home, "-p", "/home/teammate"]
    subprocess.run([sys.executable, "-m", "compileall", "-q", *as_at_home, libraries], check=True)
    size = sum(path.stat().st_size for path in libraries.rglob("*") if path.is_file())
    print(f"The client takes {size:,} bytes")
    assert size < 20_000_000
    (cli.home / "bin/claude").symlink_to(cli.interactive()[0])
    cli.environment["PATH"] += f":{cli.home}/.local/bin"
    assert json.loads(cli.output_of(["/bin/sh", "-c", "towline doctor --json"]))["healthy"]

    line = re.search(r"towline work -- claude [^`\n]+", (ROOT / "docs/reference/worker.md").read_text())[0]
    cli.model.steps = [cli.write("fixed.txt"), "Fixed."]
    with cli.started(["/bin/sh", "-c", f"exec {line}"]):
        slack.ask("/towline task fix the flaky test", MEMBER)
        eventually(lambda: cli.towline.admin("tasks.get", task_id=1)["state"] == "done", 120)
    assert (cli.cwd / "fixed.txt").read_text() == "text"
