"""What the tests use from outside the checkout. Where it is missing a test skips, except in CI."""

import os
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
DATA = ROOT.parent / "shared" / "data"


def require(present, what):
    if not present:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{what} is not on this machine")
    return present


def shared_data(name):
    require((DATA / name).exists(), f"../shared/data/{name}")
    return DATA / name
