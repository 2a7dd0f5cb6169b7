"""`towline doctor --slack`: the server tries each kind of message against the real Slack."""

from collections.abc import Iterator

from towline.cli.doctor.finding import Finding
from towline.cli.remote import connect
from towline.sdk.errors import ClientError


def check(user: str | None = None) -> Iterator[Finding]:
    try:
        findings = connect().call("slack.check", user=user)["findings"]
    except ClientError as error:
        yield Finding("slack", "fault", str(error))
        return
    for finding in findings:
        yield Finding("slack", finding["status"], f"{finding['check'].capitalize()}: {finding['message']}")
