from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from towline.sdk.worker.programs import Program

NAMES = ("claude", "codex", "gemini")
PERMISSION_SECONDS = 60


class _Work(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """`work gemini` names an agent, and `work -- gemini` is a plain program."""
        ctx.meta["named"] = "--" not in args and any(name in args for name in NAMES)
        ctx.allow_interspersed_args = ctx.meta["named"]
        return super().parse_args(ctx, args)


@click.command(cls=_Work)
@click.argument(
    "words", metavar="claude|codex|gemini|-- COMMAND", nargs=-1, required=True, type=click.UNPROCESSED
)
@click.option("--acp", is_flag=True, help="COMMAND is an agent that speaks the Agent Client Protocol.")
@click.option("--mode", help="The agent's permission mode. By default, one in which it asks a person.")
@click.option("--project", help="It takes this project's tasks. By default, this repository's.")
@click.option(
    "--parallel", type=click.IntRange(1, 32), default=1, help="How many tasks it runs at once.", metavar="N"
)
@click.option(
    "--worktrees/--in-place",
    default=None,
    help="Give each task a git worktree and branch, or work in this folder, as a plain COMMAND does.",
)
@click.option(
    "--timeout",
    type=click.FloatRange(0, 604_800, min_open=True),
    default=3600,
    show_default=True,
    help="Seconds for each run.",
)
@click.option("--session", help="Names its identity. Without one, this folder has its own.")
@click.option("--once", is_flag=True, help="Stop after one task.")
@click.pass_context
def command(
    context: click.Context,
    words: tuple[str, ...],
    acp: bool,
    mode: str | None,
    project: str | None,
    parallel: int,
    worktrees: bool | None,
    timeout: float,
    session: str | None,
    once: bool,
) -> None:
    """Take tasks, run an agent for each, and post its answer.

    It uses the agent's token in TOWLINE_TOKEN, or else the one that the CLI was connected with. For example:

    \b
    towline work claude
    towline work --acp -- opencode acp
    towline work -- ./answer.sh
    """
    import logging
    import os
    import signal
    import sys
    from contextlib import ExitStack, suppress
    from pathlib import Path

    from towline.cli.remote import usual_url
    from towline.sdk.agent import Agent
    from towline.sdk.home import home
    from towline.sdk.hook import resources
    from towline.sdk.hook.link import Link
    from towline.sdk.hook.session import checksum
    from towline.sdk.worker.endings import CannotWork
    from towline.sdk.worker.job import Setup
    from towline.sdk.worker.worker import Worker, session_names
    from towline.sdk.worker.worktrees import Repository

    if sys.platform == "win32":
        raise click.ClickException("The worker needs a POSIX system. On Windows, run it in WSL.")
    log = logging.getLogger("towline")
    log.addHandler(logging.StreamHandler())
    log.setLevel(logging.INFO)
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
    is_named = context.meta["named"] and words[0] in NAMES
    if is_named and len(words) > 1:
        raise click.UsageError(
            f"`towline work {words[0]}` takes no more words. To give it a task, use `towline task create`. "
            "To run this as a plain command, put -- before it."
        )
    program = _named_agent(words[0], mode) if is_named else _program(words, acp, mode)
    # The command is given the token, so the local admin's is never used here.
    url, token = usual_url(), os.environ.get("TOWLINE_TOKEN")
    if not token and (saved := Link.saved(Path(words[0]).name)):
        url, token = saved.url, saved.token
        os.environ.setdefault("TOWLINE_SHARE", "1" if saved.shares else "0")
    if program.is_an_agent and os.environ.get("TOWLINE_SHARE") == "0":
        log.warning(
            "This connection shares no commands, so a request for permission is refused. "
            "To answer those in Slack, run `towline connect` again without --private."
        )
    folder = Path.cwd()
    project = project or resources.project(str(folder))
    if worktrees is None:
        worktrees = program.is_an_agent or (parallel > 1 and resources.project(str(folder)) is not None)
    permission_seconds: float = PERMISSION_SECONDS
    with suppress(KeyError, ValueError):
        permission_seconds = float(os.environ["TOWLINE_APPROVAL_SECONDS"])
    storage = home().absolute() / "work" / checksum(f"{url} {token} {folder} {project}")
    setup = Setup(
        program,
        project,
        folder,
        Repository(folder) if worktrees else None,
        storage,
        timeout,
        permission_seconds,
    )
    try:
        with ExitStack() as stack:
            names = stack.enter_context(session_names(storage, parallel, session))
            agents = [stack.enter_context(Agent(url, token, session=name, project=project)) for name in names]
            worker = Worker(agents, setup)
            worker.check_repository()
            for agent in agents:
                agent.agents.list(limit=1)
                which = f"tasks for {project}, or for no project" if project else "tasks that name no project"
                log.info("%s is waiting for %s.", agent.identity, which)
            worker.work(once=once)
    except KeyboardInterrupt:
        raise SystemExit(130) from None
    except CannotWork as error:
        raise click.ClickException(str(error)) from None
    except OSError as error:
        raise click.ClickException(f"Cannot use {error.filename}: {error.strerror}.") from None


def _named_agent(name: str, mode: str | None) -> "Program":
    import shutil
    from pathlib import Path

    from towline.sdk.worker.acp_agents import CLIS, AcpAgent
    from towline.sdk.worker.endings import CannotWork, Failed, ProviderAway
    from towline.sdk.worker.supervisor import inherited_environment

    cli = CLIS[name]
    install = f"With Node 22 or later, install it with: npm install -g {cli.package}"
    if not shutil.which(cli.command[0]):
        raise click.ClickException(
            f"The worker runs {name} through {cli.command[0]}, which is missing. {install}"
        )
    agent = AcpAgent(cli.command, mode)
    try:
        agent.try_out(Path.cwd(), inherited_environment())
    except (CannotWork, Failed, ProviderAway) as error:
        raise click.ClickException(f"{error}\n{cli.command[0]} does not start. {install}") from None
    return agent


def _program(words: tuple[str, ...], speaks_acp: bool, mode: str | None) -> "Program":
    import shutil
    from pathlib import Path

    from towline.sdk.worker.programs import PlainProgram

    if not (found := shutil.which(words[0])):
        raise click.ClickException(f"Cannot run {words[0]}: there is no such program.")
    # A relative path would mean another file in a task's worktree.
    full = [str(Path(found).absolute()), *words[1:]]
    if mode and not speaks_acp:
        raise click.UsageError("--mode is for an agent that speaks ACP. Give a plain command its own flags.")
    if not speaks_acp:
        return PlainProgram(full)
    from towline.sdk.worker.acp_agents import AcpAgent

    return AcpAgent(full, mode)
