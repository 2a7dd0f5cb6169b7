import click


@click.command(context_settings={"allow_interspersed_args": False})
@click.argument("program", metavar="-- COMMAND", nargs=-1, required=True, type=click.UNPROCESSED)
@click.option(
    "--timeout",
    type=click.FloatRange(0, 604_800, min_open=True),
    default=3600,
    show_default=True,
    help="Seconds for each run.",
)
@click.option("--session", help="Keeps one identity, and so one inbox, across restarts.")
@click.option("--project", help="The repository it works in, for budgets and reports.")
@click.option("--once", is_flag=True, help="Stop after one task.")
def command(
    program: tuple[str, ...], timeout: float, session: str | None, project: str | None, once: bool
) -> None:
    """Give each task to COMMAND on standard input, and post its output.

    It uses the agent's token in TOWLINE_TOKEN, or else the one that COMMAND was connected with. For example:

    towline work -- claude -p --permission-mode acceptEdits
    """
    import logging
    import os
    import shutil
    import signal
    import sys
    from pathlib import Path

    from towline.cli.remote import usual_url
    from towline.sdk.agent import Agent
    from towline.sdk.hook.link import Link
    from towline.sdk.worker import Worker

    if sys.platform == "win32":
        raise click.ClickException("The worker needs a POSIX system. On Windows, run it in WSL.")
    if not shutil.which(program[0]):
        raise click.ClickException(f"Cannot run {program[0]}: there is no such program.")
    log = logging.getLogger("towline")
    log.addHandler(logging.StreamHandler())
    log.setLevel(logging.INFO)
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
    # The command is given the token, so the local admin's is never used here.
    url, token = usual_url(), os.environ.get("TOWLINE_TOKEN")
    if not token and (saved := Link.saved(Path(program[0]).name)):
        url, token = saved.url, saved.token
    with Agent(url, token, session=session, project=project) as agent:
        agent.agents.list(limit=1)
        log.info("%s is waiting for tasks.", agent.identity)
        try:
            Worker(agent, program, timeout).work(once=once)
        except KeyboardInterrupt:
            raise SystemExit(130) from None
        except OSError as error:
            raise click.ClickException(f"Cannot run {program[0]}: {error.strerror}.") from None
