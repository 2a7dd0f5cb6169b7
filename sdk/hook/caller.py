"""The hook process that an event came from."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import ClassVar


@dataclass
class Caller(ABC):
    """One process answers many hooks, so a call never reads `os.environ` or the working folder, or prints."""

    arguments: list[str]
    event: bytes
    environment: Mapping[str, str]
    cwd: str
    parent: int
    """The process id of the agent CLI."""
    is_resident: ClassVar[bool] = False
    """The resident process answers it, and can go on working afterwards."""

    @abstractmethod
    def reply(self, output: str = "", errors: str = "", code: int = 0) -> bool:
        """Give the hook its standard output, standard error and exit code. False if the CLI missed them."""

    @abstractmethod
    def is_gone(self) -> bool:
        """Whether the CLI has killed the hook or has ended, so that nobody waits for the reply."""

    @abstractmethod
    def let_go(self) -> None:
        """Let a hook that has its reply end now, and not only when the call returns."""

    @abstractmethod
    def in_background(self, work: Callable[[], None]) -> None:
        """Start work that may outlast the hook. Where there is no resident process, it is not done."""
