"""What an operation that runs outside any transaction receives."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol, TypeVar, cast

from towline.core.caller import Caller
from towline.core.config import Config
from towline.core.store.store import Store
from towline.core.store.transaction import Tx

T = TypeVar("T")


class Service(Protocol):
    """Something that jobs share for the life of a server, such as a child process."""

    def __init__(self, store: Store) -> None: ...

    async def aclose(self) -> None: ...


S = TypeVar("S", bound=Service)


@dataclass(frozen=True, slots=True)
class Job:
    caller: Caller
    store: Store
    services: dict[type[Service], Service]

    @property
    def config(self) -> Config:
        return self.store.config

    async def read(self, work: Callable[[Tx], T], *, slow: bool = False) -> T:
        return await self.store.read(work, self.caller, slow=slow)

    async def write(self, work: Callable[[Tx], T]) -> T:
        return await self.store.write(work, self.caller)

    def service(self, kind: type[S]) -> S:
        """This server's one instance, made on first use."""
        if kind not in self.services:
            self.services[kind] = kind(self.store)
        return cast(S, self.services[kind])
