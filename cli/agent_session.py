"""Whether an agent is running this command, and if so, as whom the command acts.

This prevents accidents. It is no wall: an agent that may read the server's data folder can read its token.
"""

import os
import socket
import subprocess
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from towline.sdk.errors import ClientError

_SIGNS = {
    "codex": ("CODEX_THREAD_ID", "CODEX_SESSION_ID", "CODEX_SANDBOX"),
    "gemini": ("GEMINI_CLI",),
    "claude": ("CLAUDE_CODE_SESSION_ID", "CLAUDECODE"),
}
"""What each CLI sets for the commands that it runs."""
_SESSION_IDS = {"codex": "CODEX_SESSION_ID", "claude": "CLAUDE_CODE_SESSION_ID"}


def _clis() -> list[str]:
    """There are several where one CLI has started another."""
    signs = {name for name, value in os.environ.items() if value}
    # Claude Code's editor extensions also set this one in a person's terminal.
    if sys.stdin and sys.stdin.isatty():
        signs.discard("CLAUDECODE")
    return [cli for cli, names in _SIGNS.items() if signs.intersection(names)]


def is_inside() -> bool:
    """In an agent CLI's session, or under a worker."""
    return bool(_clis() or os.environ.get("TOWLINE_THREAD"))


def find() -> tuple[str | None, dict[str, str]]:
    """The nearest CLI, and the arguments of `agents.register` for its session if they are known."""
    from towline.sdk.hook import session

    clis = _clis()
    for pid in _ancestors() if clis else ():
        for cli in clis:
            # One Codex process runs several sessions, so only its variable tells them apart.
            if noted := session.running(cli, pid):
                return cli, (cli == "codex" and _named_session(cli)) or noted
    return (clis[0], _named_session(clis[0])) if clis else (None, {})


def _named_session(cli: str) -> dict[str, str]:
    named = os.environ.get(_SESSION_IDS.get(cli, ""))
    return {"host": socket.gethostname(), "session": named} if named else {}


def _ancestors() -> Iterator[int]:
    pid = os.getppid()
    with suppress(OSError, ValueError, subprocess.CalledProcessError):
        while pid > 1:
            yield pid
            if sys.platform == "linux":
                pid = int(Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()[1])
            else:
                pid = int(subprocess.check_output(["ps", "-o", "ppid=", "-p", str(pid)]))


def address(usual_url: str) -> tuple[str, str]:
    """The agent's server and token. An operator's token that it inherited from a shell is passed over."""
    from towline.sdk.connect.tokens import is_operator
    from towline.sdk.hook.link import Link

    cli, _ = find()
    saved = Link.saved(cli) if cli else None
    url = (os.environ.get("TOWLINE_URL") or (saved.url if saved else usual_url)).rstrip("/")
    if (token := os.environ.get("TOWLINE_TOKEN")) and not is_operator(Link(url, token)):
        return url, token
    if saved:
        return saved.url, saved.token
    raise ClientError(
        "Inside an agent's session, `towline` acts as that agent, and this one has no agent's token. "
        f"Ask your user to run `towline connect {cli or 'CLI'}` in their own terminal."
    )
