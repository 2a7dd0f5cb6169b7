from pathlib import Path
from typing import TYPE_CHECKING

import click

from towline.cli.options import config_option, data_dir_option, load_config, load_settings

if TYPE_CHECKING:
    from towline.cli.server.parts import Server


@click.command()
@data_dir_option
@click.option("--host", help="The address to listen on. [default: 127.0.0.1]")
@click.option("--port", type=int, help="The port to listen on. [default: 7420]")
@config_option
def command(data_dir: Path | None, host: str | None, port: int | None, config_path: Path | None) -> None:
    """Run the server and, with Slack's settings, the bot."""
    import asyncio
    import os
    import signal

    import structlog
    import uvloop

    from towline.adapters.http.connections import raise_file_limit
    from towline.cli import logs
    from towline.cli.server.garbage import collect_in_small_steps
    from towline.cli.server.startup import running
    from towline.core.query.config import QueryConfig

    # Also for what libraries and the query engine write.
    os.umask(0o077)
    raise_file_limit()
    settings, config = load_settings(data_dir, host=host, port=port), load_config(config_path)
    logs.configure(secrets=settings.secrets())
    for line in config[QueryConfig].not_carried_over():
        structlog.get_logger().warning("Not carried over from Ossie", what=line)

    async def serve() -> None:
        stop = asyncio.Event()
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, stop.set)
        async with running(settings, config) as server:
            server.run_in_background(collect_in_small_steps())
            _introduce(server)
            await stop.wait()

    uvloop.run(serve())


def _introduce(server: "Server") -> None:
    from towline.cli.remote import record_local_server

    record_local_server(server.url, server.settings.data_dir)
    click.echo(f"Towline is serving on {server.url}")
    click.echo("Give an agent a token with: towline token create NAME")
    click.echo("See the fleet with: towline status, or towline dashboard --open")
    if not server.settings.slack_bot_token:
        click.echo(
            "Slack is not connected; everything else works. To connect it, create the app from the link "
            "that `towline manifest` prints, then set SLACK_BOT_TOKEN, SLACK_APP_TOKEN and TOWLINE_CHANNEL."
        )
