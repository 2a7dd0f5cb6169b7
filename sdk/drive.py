"""Flows are written once, as generators without I/O. These drive them, blocking or on asyncio.

asyncio and certifi are imported where they are used, because they would add a quarter to a command's time.
"""

import functools
import os
import ssl
import threading
from collections.abc import Callable, Coroutine, Generator
from contextlib import suppress
from typing import Any, Concatenate, Generic, ParamSpec, TypeVar, overload

import httpx

from towline.sdk.wire import is_this_machine

T = TypeVar("T")
P = ParamSpec("P")

Outcome = httpx.Response | httpx.RequestError | None
Flow = Generator[httpx.Request | float, Outcome, T]
"""Yields a request to send, or seconds to sleep, and is sent what came of it."""


def _certificates() -> ssl.SSLContext:
    """The system's, where a company puts its own, and certifi's, since Python on macOS may find none."""
    import certifi

    context = ssl.create_default_context()
    if not (os.environ.get("SSL_CERT_FILE") or os.environ.get("SSL_CERT_DIR")):
        context.load_verify_locations(certifi.where())
    return context


def http_options(url: str) -> dict[str, Any]:
    """How every client of ours connects to the server at `url`."""
    # Loading certificates takes longer than a call, and plain HTTP uses none.
    certificates = _certificates() if url.startswith("https:") else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    return {"verify": certificates, "trust_env": not is_this_machine(url)}


class Blocking:
    def __init__(self, url: str) -> None:
        self.http = httpx.Client(**http_options(url))

    def run(self, flow: Flow[T], stop: threading.Event | None = None) -> T:
        stop = stop or threading.Event()
        outcome: Outcome = None
        while True:
            try:
                step = flow.send(outcome)
            except StopIteration as end:
                result: T = end.value
                return result
            if not isinstance(step, httpx.Request):
                if stop.wait(step):
                    raise InterruptedError
                continue
            try:
                outcome = self.http.send(step)
            except httpx.RequestError as error:
                outcome = error

    def spawn(self, flow: Flow[None]) -> Callable[[], object]:
        """Run a flow in the background. The function returned ends it."""
        stop = threading.Event()

        def run() -> None:
            with suppress(InterruptedError):
                self.run(flow, stop)

        threading.Thread(target=run, name="towline", daemon=True).start()
        return stop.set


class Async:
    def __init__(self, url: str) -> None:
        self.http = httpx.AsyncClient(**http_options(url))

    async def run(self, flow: Flow[T]) -> T:
        import asyncio

        outcome: Outcome = None
        while True:
            try:
                step = flow.send(outcome)
            except StopIteration as end:
                result: T = end.value
                return result
            if not isinstance(step, httpx.Request):
                await asyncio.sleep(step)
                continue
            try:
                outcome = await self.http.send(step)
            except httpx.RequestError as error:
                outcome = error

    def spawn(self, flow: Flow[None]) -> Callable[[], object]:
        import asyncio

        return asyncio.create_task(self.run(flow)).cancel


Driver = TypeVar("Driver", Blocking, Async)


class Driven(Generic[Driver]):
    driver: Driver


class driven(Generic[P, T]):
    """Makes a method that returns a flow into a blocking or an async one, to suit its object's driver."""

    def __init__(self, flow: Callable[Concatenate[Any, P], Flow[T]]) -> None:
        self.flow = flow
        self.__doc__ = flow.__doc__

    @overload
    def __get__(self, instance: None, owner: type) -> "driven[P, T]": ...
    @overload
    def __get__(self, instance: Driven[Blocking], owner: type) -> Callable[P, T]: ...
    @overload
    def __get__(self, instance: Driven[Async], owner: type) -> Callable[P, Coroutine[Any, Any, T]]: ...
    def __get__(self, instance: Any, owner: type) -> Any:
        if instance is None:
            return self

        @functools.wraps(self.flow.__get__(instance))
        def method(*args: P.args, **kwargs: P.kwargs) -> Any:
            return instance.driver.run(self.flow(instance, *args, **kwargs))

        return method
