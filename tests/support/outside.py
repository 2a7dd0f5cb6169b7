"""What the tests use from outside the checkout. Without a program a test skips, except in CI."""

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
    """A clone may have no `../shared`. Where it has one, the tests that read it are required."""
    if not DATA.parent.exists():
        pytest.skip("../shared is not beside this checkout")
    assert (DATA / name).exists(), f"../shared/data/{name} is missing"
    return DATA / name
