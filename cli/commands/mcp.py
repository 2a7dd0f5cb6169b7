import click


@click.command()
@click.argument("cli", type=click.Choice(["claude", "codex", "gemini"]), required=False)
def command(cli: str | None) -> None:
    """Serve Towline's MCP tools on standard input and output.

    It uses TOWLINE_URL and TOWLINE_TOKEN. With the name of a connected CLI it can use that CLI's stored
    token, and acts as the same identity as its hooks.
    """
    import asyncio
    import os
    import signal

    from towline.sdk.mcp_bridge import serve

    # Gemini CLI passes on a variable that is not set as an empty one, which would turn a proxy or the
    # system's certificates off.
    for name in [name for name, value in os.environ.items() if not value]:
        del os.environ[name]
    # Python's own handler would wait for the thread that reads standard input.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    asyncio.run(serve(cli))
