import asyncio
import gzip
import json
import re
import zlib

import httpx
import pytest
import zstandard
from aiohttp import web
from hypothesis import given
from hypothesis import strategies as st

from tests.gateway import provider as mock
from tests.gateway.conftest import (
    CALLS,
    RESPONSE_USD,
    SERVER_KEY,
    ask,
    bookings,
    config_for,
    request_of,
    spent,
)
from tests.support.harness import Api, eventually
from tests.support.postgres import free_port
from towline.adapters.gateway import bodies
from towline.adapters.gateway.answers import EventsWithoutUsage, KeyHider
from towline.adapters.gateway.meters import ChatMeter
from towline.core.base.errors import CannotStart
from towline.core.config_file import parse_config


@pytest.fixture
def database():
    return "sqlite"


@pytest.fixture
def agent(towline):
    return towline.agent(project="api")


def test_each_api_passes_unchanged_and_is_booked_exactly(towline, provider, agent):
    for api in CALLS:
        for stream in (False, True):
            more = {"stream_options": {"include_usage": True}} if stream and api == "chat" else {}
            answer = ask(agent, api, stream, headers={"anthropic-beta": "one,two"}, **more)
            assert (answer.status_code, answer.content) == (200, provider.sent[-1])
            seen = provider.requests[-1]
            assert (seen.body, seen.headers["anthropic-beta"]) == (answer.request.content, "one,two")
    assert {seen.path for seen in provider.requests} == {
        "/v1/messages?beta=true",
        "/v1/responses",
        "/v1/chat/completions",
        "/v1beta/models/gemini-2.5-pro:generateContent",
        "/v1beta/models/gemini-2.5-pro:streamGenerateContent?alt=sse",
    }
    for entry in bookings(towline, 8):
        assert (entry["amount"], entry["estimated"]) == (str(RESPONSE_USD), False)
        assert (entry["identity"], entry["project"]) == (agent.identity, "api")
    stored = b"".join(path.read_bytes() for path in towline.settings.data_dir.rglob("*") if path.is_file())
    assert b"private question" not in stored and b"Hello" not in stored and SERVER_KEY.encode() not in stored


def test_web_searches_in_a_response_are_counted(towline, provider, agent):
    async def reply(request):
        whole = mock.responses("k" * 20, "gpt-5.5", [], {})[1]
        return web.json_response(whole | {"output": [{"type": "web_search_call"}] * 2})

    provider.reply = reply
    ask(agent, "responses")
    assert bookings(towline, 1)[0]["usage"]["web_searches"] == 2


def test_a_gemini_stream_that_is_one_list_is_booked(towline, agent):
    request = request_of(agent, "gemini", stream=True)
    towline.http.request(**request | {"url": request["url"].removesuffix("?alt=sse")}).raise_for_status()
    assert spent(towline) == RESPONSE_USD


@pytest.mark.parametrize("options", [{}, {"stream_options": None}, {"stream_options": {"other": 1}}])
def test_a_chat_stream_is_asked_for_usage_that_its_client_does_not_see(towline, provider, agent, options):
    provider.id = "the-same-in-both-streams"
    answer = ask(agent, "chat", stream=True, **options)
    asked = json.loads(provider.requests[0].body)["stream_options"]
    assert asked == (options.get("stream_options") or {}) | {"include_usage": True}
    direct = towline.http.post(f"{provider.url}/v1/chat/completions", content=answer.request.content)
    assert (answer.content, spent(towline)) == (direct.content, RESPONSE_USD)


@given(st.lists(st.integers(0, 1_500)), st.sampled_from([b"\n", b"\r\n"]))
def test_where_a_stream_is_split_changes_nothing(cuts, ending):
    def stream(key, **asked):
        events, _ = mock.chat("id", "model", ["é", key, "s"], asked)
        return b"".join(map(mock.as_sse, events)).replace(b"\n", ending)

    whole, meter = stream(SERVER_KEY, stream_options={"include_usage": True}), ChatMeter()
    reader, hider, places = EventsWithoutUsage(meter), KeyHider(SERVER_KEY), [0, *sorted(cuts), None]
    pieces = [whole[places[n] : places[n + 1]] for n in range(len(places) - 1)]
    passed = b"".join(hider.feed(reader.feed(piece)) for piece in pieces) + hider.feed(reader.finish())
    assert passed + hider.held == stream(KeyHider(SERVER_KEY).feed(SERVER_KEY.encode()).decode())
    assert SERVER_KEY.encode() not in passed and meter.usage["completion_tokens"] == mock.OUTPUT_TOKENS


@pytest.mark.parametrize("api", CALLS)
@pytest.mark.parametrize("who", ["client", "provider"])
def test_a_stream_is_not_buffered_and_if_cut_is_booked_as_an_estimate(towline, provider, agent, api, who):
    provider.words = ["word " * 80] * 10
    provider.hold_after = provider.cut_after = 6
    with towline.http.stream(**request_of(agent, api, stream=True)) as answer:
        lines = answer.iter_lines()
        assert next(line for line in lines if "word" in line)
        if who == "provider":
            provider.release()
            with pytest.raises(httpx.RemoteProtocolError):
                list(lines)
    [entry] = bookings(towline, 1)
    assert entry["estimated"] and entry["output_tokens"] >= 100
    is_known = api in ("messages", "gemini")
    assert entry["input_tokens"] == (mock.INPUT_TOKENS if is_known else len(answer.request.content) // 4)
    eventually(lambda: provider.open == 0)


def test_an_image_in_a_request_that_is_cut_is_not_taken_for_millions_of_tokens(towline, provider, agent):
    provider.cut_after = 1
    with pytest.raises(httpx.RemoteProtocolError):
        ask(
            agent, "responses", stream=True, input=[{"image_url": "data:image/png;base64," + "A" * 8_000_000}]
        )
    assert 1_000 < bookings(towline, 1)[0]["input_tokens"] < 5_000


@pytest.mark.parametrize(
    "usage", [None, "text", {"input_tokens": -1}, {"input_tokens": 10**30}, {"other": 1}]
)
def test_an_answer_whose_usage_cannot_be_read_passes_and_is_booked_as_an_estimate(
    towline, provider, agent, usage
):
    async def reply(request):
        return web.json_response({"type": "message", "id": 7, "model": ["odd"], "usage": usage})

    provider.reply = reply
    assert ask(agent).json()["usage"] == usage
    [entry] = bookings(towline, 1)
    assert (entry["estimated"], entry["model"]) == (True, "claude-sonnet-4-5")


@pytest.mark.parametrize("name", ["1", "one-long-id-for-every-answer"])
def test_a_local_server_that_repeats_its_ids_is_booked_each_time(towline, provider, agent, name):
    provider.id = name
    for _ in range(3):
        ask(agent, "chat")
    assert spent(towline) == 3 * RESPONSE_USD


def test_the_token_never_goes_upstream_and_the_servers_key_does(towline, provider, agent):
    token, url = agent.token, f"{towline.url}/gateway"
    ways = [
        ("anthropic/v1/messages", {"x-api-key": token}, "x-api-key"),
        ("anthropic/v1/messages", {"Authorization": f"Bearer {token}", "x-api-key": token}, "x-api-key"),
        (
            "openai/responses",
            {"Towline-Token": token, "Cookie": "a=b", "OpenAI-Project": "p"},
            "authorization",
        ),
        (f"gemini/v1/models/m:generateContent?key={token}", {}, "x-goog-api-key"),
    ]
    for path, headers, key_header in ways:
        towline.http.post(f"{url}/{path}", json={"model": "m"}, headers=headers).raise_for_status()
        seen = provider.requests[-1]
        assert token not in repr(seen) and not {"cookie", "openai-project", "towline-token"} & set(
            seen.headers
        )
        assert [name for name, value in seen.headers.items() if SERVER_KEY in value] == [key_header]


def test_a_clients_own_login_passes_through_and_its_plan_is_noted(towline, provider):
    async def reply(request):
        headers = {
            "anthropic-ratelimit-unified-5h-utilization": "0.42",
            "x-codex-primary-used-percent": "nan",
        }
        return web.json_response(mock.messages("k" * 20, "m", [], {})[1], headers=headers)

    provider.reply, agent = reply, towline.agent(flat_rate=True)
    ask(agent, headers={"Authorization": "Bearer own-login", "Towline-Token": agent.token})
    assert provider.requests[0].headers["authorization"] == "Bearer own-login"
    assert SERVER_KEY not in repr(provider.requests) and agent.token not in repr(provider.requests)
    assert bookings(towline, 1)[0]["notional"]
    assert [window["used_percent"] for window in towline.admin("spend.plans")["windows"]] == [42]
    provider.reply = None
    ask(agent)
    assert sorted(entry["notional"] for entry in bookings(towline, 2)) == [False, True]


def test_a_plan_that_is_used_up_is_noted_from_the_providers_refusal(towline, provider, agent):
    async def reply(request):
        headers = {"x-codex-primary-used-percent": "100.0", "x-codex-primary-window-minutes": "300"}
        return web.json_response({"error": {"type": "usage_limit_reached"}}, status=429, headers=headers)

    provider.reply = reply
    assert (ask(agent, "responses").status_code, spent(towline)) == (429, 0)
    [window] = towline.admin("spend.plans")["windows"]
    assert (window["window_seconds"], window["used_percent"]) == (5 * 3600, 100)


def test_an_error_passes_without_the_key_and_costs_nothing(towline, provider, agent):
    async def reply(request):
        headers = {"Retry-After": "7", "X-Echo": SERVER_KEY}
        return web.json_response({"error": f"Bad key {SERVER_KEY}"}, status=529, headers=headers)

    provider.reply = reply
    answer = ask(agent)
    assert (answer.status_code, answer.headers["Retry-After"]) == (529, "7")
    assert "Bad key" in answer.json()["error"] and SERVER_KEY not in answer.text + repr(answer.headers)
    assert spent(towline) == 0


def test_a_redirect_is_neither_followed_nor_passed_on(provider, agent):
    async def reply(request):
        return web.Response(status=307, headers={"Location": f"{provider.url}/elsewhere"})

    provider.reply = reply
    assert (ask(agent).status_code, len(provider.requests)) == (502, 1)


def test_a_provider_that_is_away_gives_an_error_and_costs_nothing(provider, serve):
    towline = serve(config_for(f"http://127.0.0.1:{free_port()}"))
    answer = ask(towline.agent())
    assert (answer.status_code, answer.json()["error"]["type"], spent(towline)) == (502, "api_error", 0)


def test_the_servers_key_reaches_only_routes_that_are_metered_or_free(towline, provider, agent):
    def status(method, path, **headers):
        url = f"{towline.url}/gateway/{path}"
        return towline.http.request(method, url, json={}, headers=agent.headers | headers).status_code

    assert status("POST", "anthropic/v1/messages/count_tokens") == status("GET", "openai/v1/models") == 200
    assert status("GET", "openai/responses", Upgrade="websocket") == 426
    for path in (
        "anthropic/v1/messages/batches",
        "anthropic/v1/messages/",
        "anthropic/v1/models/%2e%2e/messages",
        "anthropic//v1/messages",
        "openai/v1/images/generations",
        "gemini/v1beta/models/m:batchGenerateContent",
        "other/v1/messages",
    ):
        assert status("POST", path) == status("GET", path) == 404, path
    assert ask(agent, "responses", background=True).status_code == 400
    assert (len(provider.requests), spent(towline)) == (2, 0)
    own_key = {"Authorization": "Bearer own", "Towline-Token": agent.token}
    assert status("POST", "openai/v1/files", **own_key) == 200
    towline.admin("fleet.pause")
    assert status("POST", "openai/v1/batches", **own_key) == 429
    assert status("GET", "openai/v1/batches/batch_1", **own_key) == 200
    assert status("POST", "openai/v1/batches/batch_1/cancel", **own_key) == 200


def test_the_channel_is_told_once_of_each_route_that_costs_money_unmetered(slack, serve, provider):
    towline = slack.serve(serve, config=config_for(provider.url))
    own_key = {"Authorization": "Bearer own", "Towline-Token": towline.token("nightly")}

    def send(method, path):
        return towline.http.request(method, f"{towline.url}/gateway/{path}", json={}, headers=own_key)

    async def refuse(request):
        return web.Response(status=404)

    for path in ("openai/v1/files", "gemini/upload/v1beta/files", *["anthropic/v1/messages/batches"] * 2):
        assert send("POST", path).status_code == 200
    assert send("GET", "openai/v1/batches/batch_12").status_code == 200
    provider.reply = refuse
    assert send("POST", "openai/v1/misspelt").status_code == 404
    provider.reply = None
    send("POST", "gemini/v1beta/models/gemini-2.5-pro:batchGenerateContent")
    slack.find("`gemini/models/batchGenerateContent`")
    told = re.findall(r"nightly has used `(.*?)`", towline.admin("threads.context")["prompt"])
    assert sorted(told) == ["anthropic/messages/batches", "gemini/models/batchGenerateContent"]


@pytest.mark.parametrize("separators", [(",", ":"), (", ", ": "), (",", " : ")])
@pytest.mark.parametrize("indent", [None, 2])
def test_input_that_a_request_only_points_to_is_noticed_however_its_json_is_laid_out(separators, indent):
    def most_input(**fields):
        body = json.dumps(fields, separators=separators, indent=indent).encode()
        return bodies.parse(body).bounds(body).input_tokens

    assert most_input(prompt={"id": "stored"}) is None
    assert most_input(previous_response_id="resp_1") is None
    assert most_input(tools=[{"type": "web_search"}]) is None
    assert most_input(input='A quoted {"file_id": "f"}', previous_response_id=None) < 3_000


def test_bad_tokens_and_bodies_are_refused_in_the_providers_format(towline, provider, agent):
    stranger = Api(towline, "tow_unknown")
    assert ask(stranger).json()["error"]["type"] == "authentication_error"
    assert ask(stranger, "chat").json()["error"]["code"] == "invalid_api_key"
    assert ask(stranger, "gemini").json()["error"]["status"] == "UNAUTHENTICATED"
    request = request_of(agent) | {"json": None}
    for body in (
        b"",
        b"{",
        b"[]",
        b'{"max_tokens": "many"}',
        b'{"model": "\\u0000"}',
        b'{"a":' + b"[" * 10**5,
    ):
        answer = towline.http.request(**request, content=body)
        assert (answer.status_code, answer.json()["error"]["type"]) == (400, "invalid_request_error")
    towline.admin("tokens.revoke", token_id=1)
    assert (ask(agent).status_code, provider.requests) == (401, [])


@pytest.mark.parametrize(
    ("encoding", "pack"),
    [("identity", bytes), ("gzip", gzip.compress), ("deflate", zlib.compress), ("zstd", zstandard.compress)],
)
def test_a_body_may_be_as_large_as_the_provider_allows(towline, provider, agent, encoding, pack):
    def send(body):
        request = request_of(agent, headers={"Content-Encoding": encoding}) | {"json": None}
        return towline.http.request(**request, content=body)

    fits = pack(b'{"model": "m", "system": "%s"}' % (b"a " * 15 * 2**20))
    assert send(fits).status_code == 200 and provider.requests[0].body == fits
    assert send(pack(b" " * 33 * 2**20)).json()["error"]["type"] == "request_too_large"
    assert (send(b"garbled").status_code, spent(towline)) == (400, RESPONSE_USD)


def test_a_client_that_does_not_read_holds_the_provider_back(towline, provider, agent):
    written = []

    async def reply(request):
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        await response.prepare(request)
        for _ in range(2_000):
            try:
                await asyncio.wait_for(response.write(b": " + b"x" * 2**17 + b"\n"), 1)
            except TimeoutError:
                break
            written.append(2**17)
        provider.reply = None
        return response

    provider.reply = reply
    with towline.http.stream(**request_of(agent, stream=True)):
        eventually(lambda: provider.reply is None)
    assert sum(written) < 50 * 2**20


def test_a_further_provider_is_named_in_the_config_and_priced_as_itself(provider, serve):
    towline = serve({"gateway": {"deepseek": {"url": f"{provider.url}/api/v3/", "format": "openai"}}})
    request = request_of(towline.agent(), "chat", model="deepseek-chat")
    towline.http.request(**request | {"url": request["url"].replace("openai", "deepseek/v1")})
    [entry] = bookings(towline, 1)
    assert provider.requests[0].path == "/api/v3/chat/completions"
    assert (entry["provider"], entry["estimated"]) == ("deepseek", False)


def test_the_gateway_is_off_until_configured_and_a_wrong_config_is_named(serve):
    assert ask(serve().agent()).status_code == 404
    with pytest.raises(CannotStart, match="needs the provider's key in UNSET_KEY"):
        serve(config_for("http://127.0.0.1:9", "UNSET_KEY"))
    with pytest.raises(CannotStart, match="acme needs a url and a format"):
        parse_config({"gateway": {"acme": {}}})
    with pytest.raises(CannotStart, match="not the key itself") as refusal:
        parse_config({"gateway": {"openai": {"key_env": SERVER_KEY}}})
    assert SERVER_KEY not in str(refusal.value)
