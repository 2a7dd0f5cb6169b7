import json
import os
import sys
from pathlib import Path

import click

NEXT_STEP = {
    "claude": "Start a new Claude Code session.",
    "codex": "Start Codex and trust the new hooks with /hooks: until then it skips them.",
    "gemini": "Start a new Gemini CLI session in a folder that it trusts: elsewhere it skips hooks.",
}
SHARES = (
    "When the agent needs a permission or an answer, Towline sends that command, file or question to the "
    "server, with known secrets hidden. It is shown to the token's owner, or to the operators if it has "
    "none, and deleted five minutes after the answer. The team sees the agent's branch, the names of its "
    "tools, and the paths and line numbers of unmerged changes. To share none of this, "
    "connect with --private."
)
KEEPS_PRIVATE = (
    "No command, file's text, question, branch or line number leaves this machine, so Slack cannot approve "
    "anything and the agent is not warned of conflicts."
)


@click.command()
@click.argument("cli", type=click.Choice(list(NEXT_STEP)))
@click.option("--url", help="The server. [default: TOWLINE_URL, the last one connected, or this machine's]")
@click.option("--token", help="An agent's token, or - to be asked for it. [default: TOWLINE_TOKEN]")
@click.option("--name", help="With an operator's rights: make a token of this name. [default: the CLI's]")
@click.option("--owner", help="With an operator's rights: make a token that this Slack user id owns.")
@click.option(
    "--private", is_flag=True, help="Send no command, file or question, so Slack cannot approve any."
)
@click.option(
    "--gateway/--no-gateway",
    "uses_gateway",
    default=None,
    help="Send its requests to the model through the server, which then must be up. [default: as before]",
)
@click.option(
    "--provider", help="For the gateway: a provider in the server's config. [default: the CLI's maker]"
)
@click.option("--dry-run", is_flag=True, help="Show what would be added, and change nothing.")
def command(
    cli: str,
    url: str | None,
    token: str | None,
    name: str | None,
    owner: str | None,
    private: bool,
    uses_gateway: bool | None,
    provider: str | None,
    dry_run: bool,
) -> None:
    """Install Towline's hooks and MCP server in an agent CLI.

    Given an operator's token, or none on the server's own machine, it makes an agent's token and stores that.
    """
    from towline.sdk.connect import gateway, health, install, tokens, trust
    from towline.sdk.hook import session
    from towline.sdk.hook.link import credentials_file

    if sys.platform == "win32":
        raise click.ClickException("Hooks need a POSIX system. On Windows, run this and your agent in WSL.")
    files = install.plan(cli, connected=True)
    click.echo(KEEPS_PRIVATE if private else SHARES)
    if uses_gateway is False:
        provider = None
    else:
        provider = (
            provider or gateway.provider_in_use(cli) or (gateway.FORMATS[cli] if uses_gateway else None)
        )
    if dry_run:
        if provider:
            click.echo(f"Would send requests to the model through the server's gateway for {provider}.")
        return _show(cli, {str(file.path): file.changed for file in files})
    for file in files:
        file.check_writable()
    if token == "-":
        token = click.prompt("Token", hide_input=True)
    link = tokens.for_agents(cli, *_address(cli, url, token), name, owner)
    link.shares = not private
    route = gateway.find(cli, link, provider) if provider else None
    tokens.save(cli, link)
    click.echo(f"The token is in {credentials_file(cli)}, which only you can read.")
    # Claude Code rewrites its files as it runs, so they are read again just before they are written.
    for file in install.plan(cli, connected=True, route=route):
        if file.changed:
            file.save()
            session.fired_file(cli).unlink(missing_ok=True)
        click.echo(f"{'Updated' if file.changed else 'Already up to date:'} {file.path}")
    if note := gateway.finish(cli, install.model_settings(cli), route):
        click.echo(note)
    click.echo(
        "Towline's own tools for messages, leases, tasks and queries are allowed without asking. Nothing "
        f"else is, and attaching a file still asks. `towline disconnect {cli}` takes this back."
    )
    checked = health.check(cli)
    if checked.problems:
        raise click.ClickException("\n".join(["The connection does not work yet.", *checked.problems]))
    if os.environ.get("TOWLINE_TOKEN", link.token).strip() not in ("", link.token):
        click.echo(
            "TOWLINE_TOKEN is set here, and agents would use it instead. Unset it before you start one."
        )
    # For the other two, the next step says it.
    for obstacle in trust.obstacles(cli) if cli == "claude" else ():
        click.echo(obstacle)
    return click.echo(f"{checked.title} is connected to {link.url}. {NEXT_STEP[cli]}")


def _address(cli: str, url: str | None, token: str | None) -> tuple[str, str | None]:
    """A token that was not typed is offered only to the server that it belongs to."""
    from towline.cli import agent_session, remote
    from towline.sdk.hook.link import Link

    usual_url = remote.usual_url()
    usual_token = os.environ.get("TOWLINE_TOKEN") if agent_session.is_inside() else remote.own_token()
    if not (url or os.environ.get("TOWLINE_URL")) and (saved := Link.saved(cli)):
        url = saved.url
    url = (url or usual_url).rstrip("/")
    is_usual = url.replace("//localhost:", "//127.0.0.1:") == usual_url or url == usual_url
    unaddressed = None if os.environ.get("TOWLINE_URL") else os.environ.get("TOWLINE_TOKEN")
    return url, token or (usual_token if is_usual else unaddressed)


def _show(cli: str, changes: dict[str, bool]) -> None:
    from towline.sdk.connect import entries, permissions
    from towline.sdk.hook.link import credentials_file

    places = entries.places(cli)
    hooks = {event: [group] for event, group in entries.hook_groups(cli).items()}
    allowed = {"permissions": {"allow": permissions.CLAUDE_RULES}} if cli == "claude" else {}
    additions: list[tuple[Path, object]] = [
        (places.hooks, {"hooks": hooks} | allowed),
        (places.servers, {places.servers_key: {entries.SERVER_NAME: entries.server(cli)}}),
    ]
    if cli == "gemini":
        additions.append((permissions.gemini_policy().path, {"rule": [permissions.GEMINI_RULE]}))
    for path, addition in additions:
        if changes[str(path)]:
            click.echo(f"Would merge into {path}:\n{json.dumps(addition, indent=2)}")
        else:
            click.echo(f"Already up to date: {path}")
    click.echo(f"Would keep the token in {credentials_file(cli)}. Nothing was changed.")
