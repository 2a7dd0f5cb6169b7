import click


@click.command()
@click.option("--exit", "then_exit", is_flag=True, help="Stop after the story.")
@click.option(
    "--transport",
    type=click.Choice(["socket", "http"]),
    default="socket",
    help="Socket Mode, or signed HTTP.",
)
def command(then_exit: bool, transport: str) -> None:
    """Play a day with two agents against a local Slack sandbox. It needs no account or key."""
    import asyncio
    import logging
    import signal
    from contextlib import suppress

    import uvloop

    from towline.cli import logs
    from towline.cli.demo import hosting, stage, story

    async def demo() -> None:
        # As Ctrl-C does, so that a closed terminal leaves no data folder behind.
        if task := asyncio.current_task():
            for number in (signal.SIGTERM, signal.SIGHUP):
                asyncio.get_running_loop().add_signal_handler(number, task.cancel)
        async with stage.set_up(transport) as scene:
            click.echo("A real Towline server and bot, a Slack sandbox, and two scripted agents.")
            fleet = [await scene.agent("claude", "greenmac"), await scene.agent("codex", "ci")]
            await story.play(scene, *fleet)
            if not then_exit:
                await hosting.host(scene, *fleet)

    logs.configure(logging.WARNING)
    with suppress(KeyboardInterrupt, asyncio.CancelledError):
        uvloop.run(demo())
