import pytest

from tests.slack_ui.support import QUICK


@pytest.fixture
def database():
    return "sqlite"


@pytest.fixture
def towline(slack, serve):
    return slack.serve(serve, config=QUICK)
