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
    from contextlib import suppress

    import uvloop

    from towline.cli import logs
    from towline.cli.demo import stage, story

    async def demo() -> None:
        async with stage.set_up(transport) as scene:
            click.echo("A real Towline server and bot, a Slack sandbox, and two scripted agents.")
            fleet = [await scene.agent("claude", "greenmac"), await scene.agent("codex", "ci")]
            await story.play(scene, *fleet)
            if not then_exit:
                click.secho(f"\nYour turn: open {scene.slack.url}", bold=True)
                click.echo("Reply to an agent, type /towline, or go on to the dashboard. Ctrl-C stops.")
                await asyncio.gather(*map(story.keep_answering, fleet))

    logs.configure(logging.WARNING)
    with suppress(KeyboardInterrupt):
        uvloop.run(demo())
