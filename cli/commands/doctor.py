from pathlib import Path

import click

from towline.cli.options import config_option, data_dir_option, json_option
from towline.cli.output import plain, print_json


@click.command()
@data_dir_option
@config_option
@click.option(
    "--slack", is_flag=True, help="Also try each kind of message in the team channel, and remove it."
)
@click.option("--slack-user", metavar="ID", help="With --slack: who gets the samples of private messages.")
@json_option
def command(
    data_dir: Path | None, config_path: Path | None, slack: bool, slack_user: str | None, as_json: bool
) -> None:
    """Check the server, database, tokens, Slack, sources and hooks, and say how to mend each fault.

    If no server answers, check the settings, config and database that `towline serve` would use.
    """
    from towline.cli.doctor import checks, live_slack

    findings = [*checks.of_the_server(data_dir, config_path), *checks.of_the_hooks()]
    if slack or slack_user:
        findings += live_slack.check(slack_user)
    faults = sum(finding.status == "fault" for finding in findings)
    if as_json:
        print_json({"healthy": not faults, "findings": [finding._asdict() for finding in findings]})
    else:
        for check, status, message in findings:
            colour = {"ok": "green", "note": "yellow", "fault": "red"}[status]
            click.echo(f"{click.style(status.ljust(5), fg=colour)}  {check:<8}  {plain(message)}")
    if faults:
        raise click.exceptions.Exit(1)
