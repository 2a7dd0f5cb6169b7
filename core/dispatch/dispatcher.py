"""Runs operations for every front end: rights, limits, idempotency and waiting, each in this one place."""

import secrets
import time
from collections.abc import Awaitable, Callable
from typing import Any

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

POLL_SECONDS = 10
"""A waiter looks again this often even if nothing wakes it, in case a notification was lost."""


class Dispatcher:
    def __init__(self, store: Store, admin_token: str) -> None:
        self.store = store
        self.authenticate = Authenticator(store, admin_token)
        self.traffic = Traffic(store.config[LimitsConfig].limits)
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
            if operation.kind == "job":
                self._presence.note(caller)
                await self.store.read(confirm, caller)
                result: Out = await operation.function(Job(caller, self.store), args)
                return result
            if isinstance(args, Waitable) and args.wait_seconds:
                with self.traffic.waiting(caller):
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
        def work(tx: Tx) -> Out:
            confirm(tx)
            tx.wait = wait
            if key is not None and operation.kind == "write" and operation.remember:
                result = idempotency.run_once(tx, operation, args, key)
            else:
                result = operation(tx, args)
            if wait is not None and wait.retry_at is not None:
                wait.seconds_left = min(wait.seconds_left, (wait.retry_at - tx.now) / SECOND)
            return result

        self._presence.note(caller)
        # Waiters have a limit of their own, and one commit may wake them all.
        if operation.kind == "write":
            return self.store.write(work, caller, admitted=wait is not None)
        return self.store.read(work, caller, slow=operation.slow, admitted=wait is not None)

    async def _wait(
        self, operation: Operation[In, Out], caller: Caller, args: In, key: str | None, seconds: float
    ) -> Out:
        deadline = time.monotonic() + seconds
        ticket = secrets.token_hex(12)
        hub = self.store.hub
        try:
            with hub.subscribe(withdrawal_topic(caller.token_id)) as subscription:
                while not self._stopping:
                    wait = Wait(ticket, max(0.0, deadline - time.monotonic()))
                    published = hub.published
                    result = await self._run(operation, caller, args, key, wait)
                    if wait.topics is None:
                        return result
                    subscription.follow(wait.topics, since=published)
                    await subscription.wait(min(max(wait.seconds_left, 0.001), POLL_SECONDS))
            raise Unavailable("The server is shutting down. Try again shortly.")
        except BaseException:
            if (abandon := operation.abandon) is not None:
                self.store.write_soon(lambda tx: abandon(tx, ticket), caller)
            raise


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
