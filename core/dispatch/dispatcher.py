"""Runs operations for every front end: rights, limits, idempotency and waiting, each in this one place."""

import asyncio
import secrets
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar

import structlog
from pydantic import ValidationError

from towline.core.base.caller import Caller, Role
from towline.core.base.clock import SECOND
from towline.core.base.errors import Forbidden, Invalid, TowlineError, Unavailable, describe
from towline.core.base.models import Waitable
from towline.core.dispatch import idempotency
from towline.core.dispatch.traffic import Traffic
from towline.core.identity.authenticate import Authenticator, confirm, withdrawal_topic
from towline.core.identity.presence import Presence
from towline.core.registry import In, Job, Operation, Out
from towline.core.store.config import LimitsConfig
from towline.core.store.hub import EVERYTHING
from towline.core.store.store import Store
from towline.core.store.transaction import Tx, Wait

log = structlog.get_logger()

T = TypeVar("T")

POLL_SECONDS = 10
"""A waiter looks again this often even if nothing wakes it, in case a notification was lost."""
LATE_WRITE_SECONDS = 1
"""After this long an operation that can answer from a read does. A hook waits for two seconds."""


class Dispatcher:
    def __init__(self, store: Store, admin_token: str, room_for_waiters: int) -> None:
        self.store = store
        self.authenticate = Authenticator(store, admin_token)
        self.traffic = Traffic(store.config[LimitsConfig].limits, room_for_waiters)
        self.observers: list[Callable[[str, object, float], None]] = []
        """Told of each finished call: the operation's name, its output or error, and its seconds."""
        self._presence = Presence(store)
        self._stopping = False

    async def call(
        self, operation: Operation[In, Out], caller: Caller, args: In, key: str | None = None
    ) -> Out:
        """Run an operation and return its output, or raise a `TowlineError`. `key` is for idempotency."""
        started = time.perf_counter()
        outcome: object = None
        try:
            outcome = result = await self._admit(operation, caller, args, key)
            return result
        except TowlineError as error:
            outcome = error
            raise
        finally:
            for observe in self.observers if outcome is not None else ():
                observe(operation.name, outcome, time.perf_counter() - started)

    async def _admit(self, operation: Operation[In, Out], caller: Caller, args: In, key: str | None) -> Out:
        _authorise(operation, caller)
        self.traffic.enter(caller)
        try:
            self._presence.note(caller)
            if operation.kind == "job":
                await self.store.read(confirm, caller)
                result: Out = await operation.function(Job(caller, self.store), args)
                return result
            if isinstance(args, Waitable) and args.wait_seconds:
                with self.traffic.waiting(caller, is_idle=_is_idle(operation, args)):
                    return await self._wait(operation, caller, args, key, args.wait_seconds)
            return await self._run(operation, caller, args, key, None)
        except TowlineError:
            raise
        except Exception:
            log.exception("An operation failed unexpectedly", operation=operation.name)
            raise TowlineError(f"{operation.name} failed inside the server. Its log has the cause.") from None
        finally:
            self.traffic.leave(caller)

    async def call_json(
        self, operation: Operation[Any, Any], caller: Caller, body: bytes, key: str | None = None
    ) -> bytes:
        """The same from JSON to JSON."""
        try:
            args = operation.input.model_validate_json(body or b"{}")
        except ValidationError as error:
            await self.store.read(confirm, caller)
            _authorise(operation, caller)
            if operation.on_invalid is None:
                raise Invalid(f"{operation.name}: {describe(error)}") from None
            return operation.output.dump_json(operation.on_invalid(error), by_alias=True)
        return operation.output.dump_json(await self.call(operation, caller, args, key), by_alias=True)

    def stop_waiting(self) -> None:
        """Send every waiter away, to try again on a server that is not shutting down."""
        self._stopping = True
        self.store.hub.publish([EVERYTHING])

    def _run(
        self, operation: Operation[In, Out], caller: Caller, args: In, key: str | None, wait: Wait | None
    ) -> Awaitable[Out]:
        # Waiters have a limit of their own, and one commit may wake them all.
        store, admitted = self.store, wait is not None
        lookup = None
        if key is not None and operation.kind == "write" and operation.remember:
            lookup = idempotency.lookup_of(caller, key)
        function = partial(idempotency.run_once, operation, lookup) if lookup else operation.function
        work = partial(_work, function, args, wait)
        if operation.kind == "read":
            return store.read(work, caller, slow=operation.slow, admitted=admitted)
        # What one waiter reads of its queue, the waiter before it has usually just changed.
        read = operation.first_read if wait is None else None
        first_read = partial(_work, read, args, None) if read else None
        write = partial(store.write, work, caller, admitted=admitted, early=lookup, first_read=first_read)
        if operation.look_first is None and operation.when_unwritable is None:
            return write()
        return self._write_unless_read(operation, caller, args, wait, write)

    async def _write_unless_read(
        self,
        operation: Operation[In, Out],
        caller: Caller,
        args: In,
        wait: Wait | None,
        write: Callable[[], asyncio.Future[Out]],
    ) -> Out:
        def read(function: Callable[[Tx, In], Out | None]) -> Awaitable[Out | None]:
            return self.store.read(partial(_work, function, args, wait), caller, admitted=wait is not None)

        look = operation.look_first(args) if operation.look_first else None
        if look and (seen := await read(look)) is not None:
            return seen
        if operation.when_unwritable is None or wait is not None:
            return await write()
        return await _write_or_read(write, partial(read, operation.when_unwritable))

    async def _wait(
        self, operation: Operation[In, Out], caller: Caller, args: In, key: str | None, seconds: float
    ) -> Out:
        deadline = time.monotonic() + seconds
        ticket = secrets.token_hex(12)
        hub = self.store.hub
        is_idle = _is_idle(operation, args)
        poll_seconds = seconds if is_idle else POLL_SECONDS
        try:
            with hub.subscribe(withdrawal_topic(caller.token_id)) as subscription:
                while not self._stopping:
                    wait = Wait(ticket, max(0.0, deadline - time.monotonic()))
                    published = hub.published
                    if not is_idle:
                        self._presence.note(caller)
                    result = await self._run(operation, caller, args, key, wait)
                    if wait.topics is None:
                        return result
                    subscription.follow(wait.topics, since=published)
                    was_woken = await subscription.wait(min(max(wait.seconds_left, 0.001), poll_seconds))
                    if is_idle and not was_woken and wait.retry_at is None:
                        # Nothing has happened, and the session's next call looks again anyway.
                        return result
            raise Unavailable("The server is shutting down. Try again shortly.")
        except BaseException:
            if (abandon := operation.abandon) is not None:
                self.store.write_soon(lambda tx: abandon(tx, ticket), caller)
            raise


def _is_idle(operation: Operation[In, Out], args: In) -> bool:
    """Whether the call is of a session that only waits. There may be thousands."""
    return operation.look_first is not None and operation.look_first(args) is not None


def _work(function: Callable[[Tx, In], T], args: In, wait: Wait | None, tx: Tx) -> T:
    confirm(tx)
    if wait is None:
        return function(tx, args)
    tx.wait, wait.topics, wait.retry_at = wait, None, None
    result = function(tx, args)
    if wait.retry_at is not None:
        wait.seconds_left = min(wait.seconds_left, (wait.retry_at - tx.now) / SECOND)
    return result


async def _write_or_read(
    write: Callable[[], asyncio.Future[Out]], read: Callable[[], Awaitable[Out | None]]
) -> Out:
    """The write's answer or, if it is refused or late, the read's if that has one."""
    writing: asyncio.Future[Out] | None = None
    try:
        try:
            writing = write()
            await asyncio.wait([writing], timeout=LATE_WRITE_SECONDS)
            if writing.done():
                return writing.result()
        except Unavailable:
            if (known := await read()) is None:
                raise
            return known
        with suppress(Unavailable):
            if (known := await read()) is not None and (not writing.done() or writing.exception()):
                return known
        return await writing
    finally:
        # A write that is still queued never runs. One that is under way may yet be committed.
        if writing is not None:
            writing.cancel()


def _authorise(operation: Operation[Any, Any], caller: Caller) -> None:
    if caller.role not in operation.roles and caller.role is not Role.SYSTEM:
        allowed = " and ".join(sorted(f"{role}s" for role in operation.roles))
        raise Forbidden(f"Only {allowed} may use {operation.name}. Ask an operator.")
    if operation.needs_identity and caller.identity is None and caller.slack_user is None:
        raise Invalid(
            f"{operation.name} needs an identity. Call agents.register, and send its answer as the "
            "Towline-Agent header.",
            code="identity_required",
        )
