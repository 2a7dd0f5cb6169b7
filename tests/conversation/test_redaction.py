"""The keys here are made up, and are put together in the test so that no scanner takes them for real."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from towline.core.base.redaction import HIDDEN, hide_secrets

BODY = "Zq7Lm2Xv9Rt4Wk8Np3Hs6Bd1Fg5Jc0Ya" * 4
PEM_LINES = [
    "-----BEGIN RSA PRIVATE KEY-----",
    BODY[:64],
    BODY[:64],
    "Zq7Lm2==",
    "-----END RSA PRIVATE KEY-----",
]
SECRETS = [
    "sk-ant-api03-" + BODY[:95],
    "sk-proj-" + BODY[:60],
    "sk-" + BODY[:48],
    "AIza" + BODY[:35],
    "AKIA" + BODY[:16].upper(),
    "aws_secret_access_key = " + BODY[:40],
    '"SecretAccessKey": "' + BODY[:40] + '"',
    "ghp_" + BODY[:36],
    "github_pat_" + BODY[:82],
    "glpat-" + BODY[:20],
    "AccountKey=" + BODY[:86] + "==",
    "AZURE_OPENAI_API_KEY=" + BODY[:32],
    "https://hooks.slack.com/services/T0000000/B0000000/" + BODY[:24],
    "curl -H 'Authorization: Bearer " + BODY[:30] + "'",
    "postgres://app:Zq7Lm2@db.example.com/shop",
    "redis://:p@Zq7Lm2!$x@cache:6379",
    "\n".join(PEM_LINES),
    "\n".join(PEM_LINES[:3]),
    json.dumps("\n".join(PEM_LINES)),
    *("\n".join(mark + line for line in PEM_LINES) for mark in ("+", "-", "> ", "    ")),
]


@pytest.mark.parametrize("secret", SECRETS)
def test_a_secret_is_hidden_and_the_words_around_it_stay(secret):
    hidden = hide_secrets(f"Use {secret} for now")
    assert "zq7lm2" not in hidden.lower()
    assert hidden.startswith("Use ") and hidden.endswith(" for now") and HIDDEN in hidden
    assert hide_secrets(hidden) == hidden


@pytest.mark.parametrize(
    "text",
    [
        "task-" + BODY[:40],
        "pip install sk-learn-is-not-the-name-of-this-package-at-all",
        "https://example.com:8080/@scope/name and http://localhost:3000?to=a@b.c",
        "postgres://app:${PASSWORD}@db and postgres://app:$PASSWORD@db",
        "ssh://git@github.com:22/acme/api.git",
        f"https://s3.example.com/a?X-Amz-Credential=AKIA{'A' * 16}%2F20270102%2Fus-east-1",
        "commit " + "a1" * 20 + ", replay " + "0f" * 32,
        "-----BEGIN PRIVATE KEY-----\nrm -rf ~\n-----END PRIVATE KEY-----",
    ],
)
def test_what_only_looks_like_a_secret_stays(text):
    assert hide_secrets(text) == text


@given(st.lists(st.sampled_from([*SECRETS, "://a:", "@h", ";", "|", "&&", "$(", ")", "`", " ", "\n", "x"])))
def test_hiding_never_takes_away_a_shell_operator(pieces):
    text = "".join(pieces)
    assert [c for c in hide_secrets(text) if c in ";|&()`"] == [c for c in text if c in ";|&()`"]


def test_no_secret_of_an_agent_reaches_slack(connected, slack):
    agent, everything = connected.agent(), "\n".join(SECRETS)
    thread = agent("messages.post", text=everything)["thread"]
    task = agent("tasks.create", title=SECRETS[0], thread=thread)["task_id"]
    agent("tasks.take", task_id=task)
    agent("leases.acquire", resource="deploy", reason=SECRETS[7])
    listings = slack.ask("/towline leases") + slack.ask("/towline tasks")
    agent("tasks.fail", task_id=task, reason=everything)
    agent("messages.post", text="The end", thread=thread)
    slack.find("The end")
    assert "zq7lm2" not in (json.dumps(slack.messages()) + listings).lower()
