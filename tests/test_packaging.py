"""Installed outside the checkout, as a user installs it."""

import csv
import json
import os
import shutil
import subprocess
import sys
import tarfile
import zipfile
from collections import defaultdict
from decimal import Decimal

import pytest

from tests.support.outside import ROOT, shared_data

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]

FOLDERS = ("adapters", "bot", "cli", "core", "sdk")


def run(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture
def for_pip(real_home):
    return os.environ | {"HOME": real_home}


@pytest.fixture
def clone(tmp_path):
    run("git", "clone", "--quiet", ROOT, tmp_path / "clone")
    return tmp_path / "clone"


def build(clone, environment):
    """The wheel is built from the sdist, so it shows what both carry."""
    run(sys.executable, "-m", "build", clone, env=environment)
    return next((clone / "dist").glob("*.whl")), next((clone / "dist").glob("*.tar.gz"))


def test_the_wheel_has_one_top_level_name_and_every_file_of_the_source(clone, for_pip):
    tracked = run("git", "ls-files", *FOLDERS, cwd=clone).split()
    wheel, sdist = build(clone, for_pip)
    with zipfile.ZipFile(wheel) as archive, tarfile.open(sdist) as source:
        names = {name for name in archive.namelist() if ".dist-info/" not in name}
        assert names == {f"towline/{name}" for name in (*tracked, "__init__.py", "py.typed")}
        assert archive.read("towline/bot/manifest.yml") == (ROOT / "manifest.yml").read_bytes()
        assert any(name.endswith("/LICENSE") for name in source.getnames())


@pytest.mark.parametrize("way", ["wheel", "git"])
def test_an_install_plays_the_demo_and_answers_on_real_tables(way, clone, tmp_path, for_pip):
    package = build(clone, for_pip)[0] if way == "wheel" else f"git+{clone.as_uri()}"
    run(sys.executable, "-m", "venv", tmp_path / "venv")
    programs = tmp_path / "venv" / "bin"
    run(programs / "pip", "install", "--no-compile", "-c", ROOT / "constraints.txt", package, env=for_pip)
    shutil.rmtree(clone)
    assert "replay hash" in run(programs / "towline", "demo", "--exit", cwd=tmp_path)
    for table, column, group in (
        ("penguins", "body_mass_g", "species"),
        ("seattle-weather", "precipitation", "weather"),
    ):
        path, expected = shared_data(f"tables/{table}.csv"), defaultdict(Decimal)
        for row in csv.DictReader(path.read_text().splitlines()):
            expected[row[group]] += Decimal(row[column].replace("NA", "0"))
        answer = json.loads(
            run(programs / "towline", "query", path, f"sum {column} by {group}", "--json", cwd=tmp_path)
        )
        assert {name: Decimal(str(total)) for name, total in answer["data"]["rows"]} == expected
    shutil.rmtree(tmp_path / "venv")
