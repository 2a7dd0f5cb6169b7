import pytest

from tests.slack_ui.support import QUICK


@pytest.fixture
def in_slack(slack, serve):
    return slack.serve(serve, config=QUICK)
