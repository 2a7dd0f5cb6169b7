"""What is asked of the server, and of the agent CLIs on this machine."""

from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import httpx

from towline.cli.doctor import clock
from towline.cli.doctor.finding import Finding
from towline.cli.remote import address, connect
from towline.sdk.connect import trust
from towline.sdk.connect.health import check_all
from towline.sdk.drive import Blocking
from towline.sdk.errors import ApiError, ClientError
from towline.sdk.versions import mismatch
from towline.sdk.wire import network_advice

LATE_OUTBOX_SECONDS = 300
OLD_PRICES_DAYS = 30
PROBE_SECONDS = 20

Call = Callable[..., dict[str, Any]]


def of_the_server(data_dir: Path | None, config_path: Path | None) -> Iterator[Finding]:
    """Each of the first checks is needed for the rest, so a fault among them is the last word."""
    try:
        url, token = address()
    except ClientError as error:
        yield Finding("tokens", "fault", str(error))
        return
    if isinstance(alive := _probe(f"{url}/healthz"), str):
        yield Finding(
            "server", "fault", f"No Towline server answers at {url} ({alive}). {_advice(url, alive)}"
        )
        if find_spec("towline.cli.server"):
            # Only this needs the server's libraries, which are slow to import.
            from towline.cli.doctor import stopped

            yield from stopped.check(url, data_dir, config_path)
        return
    yield Finding("server", "ok", f"It answers at {url}.")
    if difference := mismatch(alive):
        yield Finding("version", "note", difference)
    if isinstance(cause := _probe(f"{url}/readyz"), str):
        advice = "Check that it is running and that its disk has room. The server's log has the cause."
        yield Finding("database", "fault", f"The server cannot write to it ({cause}). {advice}")
        return
    yield Finding("database", "ok", "A write was committed.")
    if not token:
        yield Finding(
            "tokens", "fault", "There is no token. Set TOWLINE_TOKEN; `towline token create` makes one."
        )
        return
    for name, check in (
        ("tokens", _tokens),
        ("clock", clock.check),
        ("slack", _slack),
        ("prices", _prices),
        ("sources", _sources),
    ):
        try:
            yield from check(connect().call)
        except ClientError as error:
            # An older server lacks what a newer check asks for, and the note on versions has said so.
            if error.code != "unknown_operation":
                yield Finding(name, "fault", str(error))
            if error.code == "unauthenticated":
                return


def _advice(url: str, cause: str) -> str:
    return network_advice(url, cause) or "Start it with `towline serve`, or set TOWLINE_URL to its address."


def _probe(url: str) -> httpx.Response | str:
    """A health check's response, or why it fails."""
    try:
        # The SDK's own client, so that proxies and certificates are as other commands find them.
        with Blocking(url).http as http:
            response = http.get(url, timeout=PROBE_SECONDS)
        return (
            response
            if response.is_success and response.json() == {"status": "ok"}
            else f"HTTP {response.status_code}"
        )
    except (httpx.HTTPError, httpx.InvalidURL, OSError, ImportError) as error:
        return str(error) or type(error).__name__
    except ValueError:
        return "its answer is not JSON"


def _tokens(call: Call) -> Iterator[Finding]:
    try:
        tokens = call("tokens.list")["tokens"]
    except ApiError as error:
        if error.code != "forbidden":
            raise
        yield Finding("tokens", "ok", "This agent token is accepted.")
        return
    if for_agents := sum(token["role"] == "agent" for token in tokens):
        yield Finding(
            "tokens", "ok", f"This operator token is accepted. Agent tokens in force: {for_agents}."
        )
    else:
        yield Finding(
            "tokens", "note", "No agent has a token yet. Make one with `towline token create NAME`."
        )


def _slack(call: Call) -> Iterator[Finding]:
    slack = call("slack.status")
    if not slack["configured"]:
        how = "see `towline manifest`, then set SLACK_BOT_TOKEN, SLACK_APP_TOKEN and TOWLINE_CHANNEL"
        yield Finding("slack", "note", f"The server runs without Slack. To connect it, {how}.")
        return
    if not slack["connected"]:
        advice = slack["last_error"] or "Check the server's Slack tokens, and that it can reach Slack."
        yield Finding("slack", "fault", f"The server is not connected. {advice}")
        return
    yield Finding("slack", "ok", f"Connected to {slack['workspace']} by {slack['transport']}.")
    if missing := ", ".join(slack["missing_scopes"]):
        advice = (
            "Update the app from `towline manifest`, reinstall it to the workspace, and restart the server."
        )
        yield Finding("scopes", "fault", f"The bot token lacks {missing}. {advice}")
    else:
        yield Finding("scopes", "ok", "The bot token has every scope that it needs.")
    if slack["in_team_channel"]:
        yield Finding("channel", "ok", f"The bot is in #{slack['team_channel']}.")
    elif slack["team_channel"]:
        advice = "Type `/invite @Towline` there, or correct TOWLINE_CHANNEL."
        yield Finding("channel", "fault", f"The bot is not in #{slack['team_channel']}. {advice}")
    else:
        yield Finding(
            "channel", "fault", "There is no team channel. Set TOWLINE_CHANNEL and restart the server."
        )
    # A server of an earlier release does not report these two.
    if slack.get("other_connections"):
        message = "Another server uses this Slack app, and takes some of its messages and commands. Stop it."
        yield Finding("slack", "fault", message)
    if slack.get("team_channel_shared"):
        yield Finding(
            "channel", "note", "Another organisation can read the team channel, and all posts in it."
        )
    if (lag := slack["outbox_lag_seconds"]) > LATE_OUTBOX_SECONDS:
        advice = slack["last_error"] or "Slack takes about one post a second in each channel; post less."
        message = f"The oldest of {slack['outbox_depth']} unsent posts is {lag / 60:.0f} minutes late."
        yield Finding("outbox", "fault", f"{message} {advice}")


def _prices(call: Call) -> Iterator[Finding]:
    prices = call("spend.prices")
    if prices["age_days"] > OLD_PRICES_DAYS:
        advice = "An operator can run `towline spend refresh-prices`."
        yield Finding("prices", "note", f"{prices['message']} {advice}")
    else:
        yield Finding("prices", "ok", prices["message"])


def _sources(call: Call) -> Iterator[Finding]:
    answer = call("sources.list")
    if answer["status"] != "ok":
        yield Finding("sources", "fault", answer.get("message") or answer["explanation"])
        return
    for source in answer["sources"]:
        if source["error"]:
            advice = f"Mend the data, or [sources.{source['name']}] in the config."
            yield Finding("sources", "fault", f"{source['name']}: {source['error']} {advice}")
    if readable := [source["name"] for source in answer["sources"] if not source["error"]]:
        yield Finding("sources", "ok", f"Readable: {', '.join(readable)}.")
    elif not answer["sources"]:
        yield Finding("sources", "note", "There is nothing to query. Add [sources.NAME] to towline.toml.")


def of_the_hooks() -> Iterator[Finding]:
    connected = [health for health in check_all() if health.connected]
    for health in connected:
        problems = health.problems or trust.obstacles(health.cli)
        for problem in problems:
            yield Finding("hooks", "fault", f"{health.title}: {problem}")
        if problems:
            continue
        works = f"{health.title} is connected, and its hook reaches the server."
        if health.fired_at:
            when = datetime.fromtimestamp(health.fired_at, UTC).astimezone()
            yield Finding("hooks", "ok", f"{works} It last ran the hook at {when:%Y-%m-%d %H:%M}.")
        else:
            advice = "Send it a prompt in a new session, and run this again."
            yield Finding("hooks", "note", f"{works} It has not run the hook itself yet. {advice}")
    if not connected:
        yield Finding(
            "hooks", "note", "No agent CLI here is connected. `towline connect claude` connects one."
        )
