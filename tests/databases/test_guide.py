"""The guide's worked examples give what it shows."""

import os
import re
import shlex
import subprocess
import sys

from tests.support.outside import ROOT


def test_the_example(engine, tmp_path):
    sections = (ROOT / "docs" / "guides" / "databases.md").read_text().split("\n## ")
    [section] = [each for each in sections if each.lower().startswith(engine.name)]
    blocks = dict(re.findall(r"```(\w+)\n(.*?)```", section, re.DOTALL))
    for statement in blocks.get("sql", "").splitlines():
        engine.execute(statement)
    (tmp_path / "towline.toml").write_text(blocks["toml"])
    command, *shown = blocks["text"].splitlines()
    done = subprocess.run(
        [sys.executable, "-m", "towline.cli", *shlex.split(command)[2:]],
        cwd=tmp_path,
        env=os.environ | {re.search(r'url_env = "(\w+)"', blocks["toml"])[1]: engine.url},
        capture_output=True,
        text=True,
    )
    assert "\n".join(shown) in done.stdout, done.stdout + done.stderr
