"""One request to a provider and its answer, and what is to be booked however far they got."""

import asyncio
import io
import re

import aiohttp
import structlog
from aiohttp import web

from towline.adapters.gateway import bodies
from towline.adapters.gateway.answers import Answer, Events, EventsWithoutUsage, KeyHider, WholeAnswer
from towline.adapters.gateway.formats import GEMINI, MIB
from towline.adapters.gateway.meters import ChatMeter, Meter, plan_windows
from towline.adapters.gateway.upstreams import Credentials, Upstream
from towline.core.base.models import MAX_NAME_CHARS
from towline.core.gateway.admission import Bounds
from towline.core.gateway.settling import Settlement
from towline.core.ledger.spend.calls import PlanWindow

log = structlog.get_logger()

SILENCE_SECONDS = 900
"""How long the provider may send nothing, or the client take nothing."""

_UNIQUE_ID = re.compile(r"[!-~]{16,180}")
"""Local servers number their answers or give all the same id, and those must not be taken for one."""
_NEVER_SENT = (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError, aiohttp.ClientHttpProxyError)


class Exchange:
    def __init__(
        self,
        http: aiohttp.ClientSession,
        request: web.Request,
        upstream: Upstream,
        credentials: Credentials,
        path: str,
        body: bodies.Body,
    ) -> None:
        self._http, self._request, self._upstream, self._body = http, request, upstream, body
        self._path, self._request_bytes = path, len(body.plain)
        self._url = upstream.url(request, path, credentials)
        self._headers = upstream.headers(request.headers, credentials)
        self._meter: Meter | None = None
        self._streams = self._hides_usage = False
        self.may_cost = False
        """The request may have reached the provider, and was not answered with an error."""
        self._request_id: str | None = None
        self._plan_windows: list[PlanWindow] = []

    def prepare(self, meter: Meter, settlement: Settlement) -> tuple[bodies.Asked, Bounds]:
        """Have the answer metered, and fill in what is to be booked if it never comes."""
        body = self._body
        asked = bodies.parse(body.plain)
        in_path = self._path.rpartition("/")[2].partition(":")[0][:MAX_NAME_CHARS]
        settlement.model = (in_path if self._upstream.format is GEMINI else asked.model) or settlement.model
        bounds = asked.bounds(body.plain)
        if bounds.input_tokens is None:
            self._request_bytes = bodies.size_as_text(body.plain)
        settlement.estimate = meter.estimate(self._request_bytes)
        self._meter, self._streams = meter, bool(asked.stream)
        wants_usage = asked.stream_options and asked.stream_options.include_usage
        if isinstance(meter, ChatMeter) and asked.stream and not wants_usage:
            self._hides_usage = True
            body.sent = bodies.asking_for_usage(body.plain, asked)
            self._headers = [pair for pair in self._headers if pair[0].lower() != "content-encoding"]
        return asked, bounds

    async def run(self) -> web.StreamResponse:
        response = None
        try:
            async with asyncio.timeout(SILENCE_SECONDS) as silence, await self._send() as answer:
                if 300 <= answer.status < 400 and "Location" in answer.headers:
                    # The client would follow it with its Towline token.
                    return self._failure("It answered with a redirect. Check its url in the config")
                response = web.StreamResponse(
                    status=answer.status, headers=self._upstream.returned(answer.headers.items())
                )
                await self._pass_back(answer, response, silence)
                return response
        except (aiohttp.ClientError, ConnectionError, TimeoutError) as error:
            if response is None:
                self.may_cost &= not isinstance(error, _NEVER_SENT)
                return self._failure(type(error).__name__)
            # The client must see that the answer was cut, and not take it for a whole one.
            if transport := self._request.transport:
                transport.abort() if isinstance(error, TimeoutError) else transport.close()
            return response

    def settled(self, blank: Settlement) -> Settlement:
        meter = self._meter
        if meter is None or not self.may_cost:
            return blank.model_copy(update={"estimate": None, "plan_windows": self._plan_windows})
        ids = [one for one in (meter.id, self._request_id) if type(one) is str and _UNIQUE_ID.fullmatch(one)]
        return blank.model_copy(
            update={
                "ids": ids + blank.ids,
                "model": _label(meter.model) or blank.model,
                "service_tier": _label(meter.service_tier),
                "usage": meter.usage if meter.is_final else None,
                "estimate": meter.estimate(self._request_bytes),
                "plan_windows": self._plan_windows,
            }
        )

    async def _send(self) -> aiohttp.ClientResponse:
        self.may_cost = True
        answer = await self._http.request(
            self._request.method,
            self._url,
            headers=self._headers,
            data=io.BytesIO(self._body.sent) if len(self._body.sent) > MIB else self._body.sent or None,
            allow_redirects=False,
            proxy=self._upstream.proxy,
        )
        self._body.drop()
        self.may_cost = answer.status < 300
        self._request_id = answer.headers.get("request-id")
        self._plan_windows = plan_windows(answer.headers)
        return answer

    async def _pass_back(
        self, answer: aiohttp.ClientResponse, response: web.StreamResponse, silence: asyncio.Timeout
    ) -> None:
        reader, hider, loop = (
            self._reader(answer),
            KeyHider(self._upstream.secret),
            asyncio.get_running_loop(),
        )
        if isinstance(reader, Events):
            # Or nginx, in front of this server, would hold the stream back.
            response.headers["X-Accel-Buffering"] = "no"
        await response.prepare(self._request)
        while chunk := await answer.content.readany():
            silence.reschedule(loop.time() + SILENCE_SECONDS)
            if passed := hider.feed(reader.feed(chunk)):
                await response.write(passed)
        if rest := hider.feed(reader.finish()) + hider.held:
            await response.write(rest)

    def _reader(self, answer: aiohttp.ClientResponse) -> Answer:
        if self._meter is None or not self.may_cost:
            return Answer()
        # Not every server names the type of a stream.
        if answer.content_type == "text/event-stream" or (
            self._streams and "json" not in answer.content_type
        ):
            return EventsWithoutUsage(self._meter) if self._hides_usage else Events(self._meter)
        return WholeAnswer(self._meter)

    def _failure(self, cause: str) -> web.Response:
        """The cause is never an error's own words, which may quote the request."""
        log.warning("The gateway got no answer from a provider", provider=self._upstream.name, cause=cause)
        return self._upstream.format.error(
            502, f"The gateway got no answer from {self._upstream.name}. {cause}."
        )


def _label(value: object) -> str | None:
    return value if type(value) is str and len(value) <= MAX_NAME_CHARS and value.isprintable() else None
