"""The docs' commands run, their configs load, and their links lead somewhere."""

import os
import re
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from tests.support.harness import ADMIN_TOKEN
from tests.support.outside import ROOT
from tests.support.postgres import free_port
from towline.core.config_file import parse_config
from towline.core.store import migrate
from towline.core.store.sqlite import FILE_NAME, Sqlite

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])
SALES = ROOT / "cli" / "demo" / "sales.csv"
SPEC = {"source": "sales", "metric": "revenue", "aggregation": "sum"}

# Installing, benchmarks and the fault harness have tests and targets of their own.
RUN_ELSEWHERE = re.compile(r"^(make |python3? -m |/opt/towline/|\.venv/bin/python -m )", re.MULTILINE)

# A command that runs until it is stopped passes if it is still running a while later.
PRELUDE = """set -eo pipefail
towline() {
  case "$1 $2" in
    serve*|work*|"demo "|"agent follow") timeout --foreground 6 towline "$@" && return 1; [ $? = 124 ];;
    *) command towline "$@";;
  esac
}
curl() { command curl --fail-with-body --silent --noproxy '*' "$@"; }
"""


def blocks(page, language):
    return re.findall(rf"^ *```{language}\n(.*?)^ *```", page.read_text(), re.MULTILINE | re.DOTALL)


def pages_with(language):
    chosen = [
        page for page in PAGES if any(not RUN_ELSEWHERE.search(each) for each in blocks(page, language))
    ]
    return pytest.mark.parametrize("page", chosen, ids=lambda page: str(page.relative_to(ROOT)))


@pytest.mark.slow
@pytest.mark.parametrize("database", ["sqlite"])
@pages_with("sh")
def test_the_commands_run(page, serve, slack, cluster, tmp_path, own_home):
    shutil.copy(SALES, tmp_path)
    (tmp_path / "towline.toml").write_text('[sources.sales]\npath = "sales.csv"\n')
    for program in ("deploy.sh", "claude"):
        (tmp_path / program).symlink_to(shutil.which("cat" if program == "claude" else "true"))
    adapter = tmp_path / "claude-agent-acp"
    adapter.write_text(f"#!/bin/sh\nexec {sys.executable} {ROOT}/tests/worker/scripted_agent.py {tmp_path}\n")
    adapter.chmod(0o755)
    for folder in (".claude/projects", ".codex/sessions", ".towline/data"):
        (own_home / folder).mkdir(parents=True)
        (own_home / folder / "empty.jsonl").touch()
    migrate.upgrade(Sqlite(own_home / ".towline" / "data" / FILE_NAME))
    gateway = {"anthropic": {"url": f"http://127.0.0.1:{free_port()}"}}
    towline = serve({"sources": {"sales": {"path": "sales.csv"}}, "gateway": gateway})
    agent_token = towline.token("deployer")
    towline.token("claude")
    placeholders = {
        "http://127.0.0.1:7420": towline.url,
        "connect codex --url https://towline.example.com": f"connect codex --url {towline.url}",
        "postgresql://towline@db.example.com/towline": cluster.url(cluster.create_database()),
        "replay HASH": f"replay {towline.admin('query.run', spec=SPEC)['replay_hash']}",
        "towline work": f"TOWLINE_TOKEN={agent_token} towline work",
        "work claude": "work claude --in-place",
    }
    environment = os.environ | {
        "PATH": os.pathsep.join((str(tmp_path), str(Path(sys.executable).parent), os.environ["PATH"])),
        "TOWLINE_URL": towline.url,
        "TOWLINE_TOKEN": ADMIN_TOKEN,
        "TOWLINE_PORT": "0",
        "SLACK_API_URL": slack.api_url,
    }
    for script in blocks(page, "sh"):
        if not RUN_ELSEWHERE.search(script):
            for placeholder, value in placeholders.items():
                script = script.replace(placeholder, value)
            done = subprocess.run(
                ["bash", "-c", PRELUDE + script],
                cwd=tmp_path,
                env=environment,
                input=f"{agent_token}\n",
                capture_output=True,
                text=True,
                start_new_session=True,
            )
            assert done.returncode == 0, f"{script}\n{done.stdout}\n{done.stderr}"
            assert "Traceback" not in done.stderr


@pages_with("toml")
def test_the_configs_load(page):
    document = {"sources": {name: {"path": "any.csv"} for name in ("sales", "items", "orders")}}
    for text in blocks(page, "toml"):
        for key, value in tomllib.loads(text).items():
            document[key] = document.get(key, {}) | value
    parse_config(document)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_the_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#\s]*)#?([^)\s]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            text = target.read_text()
            headings = [
                re.sub(r"[^\w -]", "", line).strip().lower() for line in re.findall("(?m)^#+ (.*)", text)
            ]
            assert anchor in [heading.replace(" ", "-") for heading in headings] or f'id="{anchor}"' in text
