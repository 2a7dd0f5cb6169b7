from datetime import UTC, datetime

import pytest

from towline.sdk.worker.endings import provider_trouble, read_status, seconds_until_reset

NOON = datetime(2027, 1, 4, 12, tzinfo=UTC)


@pytest.mark.parametrize(
    ("output", "status"),
    [
        ("I need permission. Should I use staging or prod?", "question"),
        ("Which database?\n\n1. Staging\n\n2. Production", "question"),
        ("Staging or prod? Let me know.", "question"),
        ("I need your permission to edit auth.py.", "question"),
        ("Permission to use Bash was denied, so nothing ran.", "question"),
        ("Fixed. Shall I add more tests?\n\n**STATUS: finished**", "finished"),
        ("There is no such file.\nStatus: failed", "failed"),
        ("Why did it fail? A race.\n\nIt is fixed now.", None),
        ("See https://example.com/a?b=1 and `x ? y : z`, or `colou?`", None),
        ("Admins now need permission to delete a user.", None),
        ("", None),
    ],
)
def test_an_answer_is_told_from_a_question(output, status):
    assert read_status(output).status == status


@pytest.mark.parametrize(
    ("message", "seconds"),
    [
        ("5-hour limit reached ∙ resets 3pm", 3 * 3600),
        ("You've hit your usage limit. Try again at 11:30 AM.", 23.5 * 3600),
        ("You've hit your usage limit. Try again in 2 hours 5 minutes.", 7500),
        (f"Claude AI usage limit reached|{int(NOON.timestamp()) + 90}", 90),
        ("API Error: 529 Overloaded", None),
        ("exceeded retry limit, last status: 429 Too Many Requests", None),
    ],
)
def test_a_providers_trouble_is_recognised_with_its_end(message, seconds):
    assert provider_trouble(f"Working.\n{message}\n")
    assert seconds_until_reset(message, NOON) == seconds


@pytest.mark.parametrize(
    "message", ["FAILED test_rate_limit.py::test_429", "Added a rate limit, then crashed"]
)
def test_a_failure_that_only_mentions_limits_is_still_one(message):
    assert provider_trouble(message) is None
