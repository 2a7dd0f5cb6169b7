"""A plain Bolt app against the sandbox, by both transports."""

import asyncio
from contextlib import AsyncExitStack
from types import SimpleNamespace

import pytest
from aiohttp.test_utils import TestServer
from slack_bolt.adapter.socket_mode.async_handler import AsyncSocketModeHandler
from slack_bolt.async_app import AsyncApp
from slack_sdk.web.async_client import AsyncWebClient

from towline.adapters.sandbox.messages import words
from towline.adapters.sandbox.server import Sandbox
from towline.adapters.sandbox.workspace import ADMIN, BOT, MEMBER, TEAM_CHANNEL, UNJOINED_CHANNEL


def plain(text):
    return {"type": "plain_text", "text": text}


BUTTON = {"type": "actions", "elements": [{"type": "button", "text": plain("Open"), "action_id": "open"}]}
MODAL = {
    "type": "modal",
    "callback_id": "form",
    "title": plain("Limit"),
    "submit": plain("Set"),
    "blocks": [
        {
            "type": "input",
            "block_id": "limit",
            "label": plain("Dollars"),
            "element": {"type": "plain_text_input", "action_id": "value"},
        }
    ],
}


async def until(check):
    async with asyncio.timeout(20):
        while not check():
            await asyncio.sleep(0.01)


@pytest.fixture(params=["socket", "http"])
async def bolt(request):
    async with AsyncExitStack() as stack:
        sandbox = await stack.enter_async_context(Sandbox.running(speed=1000))
        sandbox.delivery.ack_seconds = 20
        client = AsyncWebClient(sandbox.app.bot_token, base_url=sandbox.api_url)
        app = AsyncApp(
            client=client, signing_secret=sandbox.app.signing_secret, ignoring_self_events_enabled=False
        )
        bodies = []

        async def note(body):
            bodies.append(body)

        for event in ("message", "app_mention", "app_home_opened"):
            app.event(event)(note)
        if request.param == "socket":
            handler = AsyncSocketModeHandler(app, sandbox.app.app_token)
            stack.push_async_callback(handler.close_async)
            await handler.connect_async()
            await sandbox.connected()
        else:
            server = await stack.enter_async_context(TestServer(app.web_app()))
            sandbox.send_to(f"http://127.0.0.1:{server.port}")
        yield SimpleNamespace(sandbox=sandbox, app=app, client=client, bodies=bodies)


async def test_a_mention_comes_as_two_events_with_one_ts(bolt):
    message = await bolt.sandbox.say("@Towline is 1 < 2?")
    await until(lambda: len(bolt.bodies) == 2)
    events = [body["event"] for body in bolt.bodies]
    assert {event["type"] for event in events} == {"message", "app_mention"}
    assert {(event["ts"], event["text"]) for event in events} == {(message["ts"], f"<@{BOT}> is 1 &lt; 2?")}
    assert len({body["event_id"] for body in bolt.bodies}) == 2


async def test_the_bots_own_post_is_echoed_and_other_channels_are_silent(bolt):
    await bolt.sandbox.say("elsewhere", channel=UNJOINED_CHANNEL)
    metadata = {"event_type": "post", "event_payload": {"id": 1}}
    await bolt.client.chat_postMessage(channel=TEAM_CHANNEL, text="hi", username="claude", metadata=metadata)
    await until(lambda: bolt.bodies)
    [event] = [body["event"] for body in bolt.bodies]
    assert (event["subtype"], event["username"], event["metadata"]) == ("bot_message", "claude", metadata)


async def test_edits_deletions_and_tombstones_have_slacks_shapes(bolt):
    root = await bolt.sandbox.say("first")
    reply = await bolt.sandbox.reply(root, "second")
    await bolt.sandbox.edit(reply, "changed")
    await bolt.sandbox.delete(root)
    await bolt.sandbox.delete(reply)
    await until(lambda: len(bolt.bodies) == 5)
    _, replied, edited, buried, deleted = sorted((b["event"] for b in bolt.bodies), key=lambda e: e["ts"])
    assert replied["thread_ts"] == root["ts"]
    assert (edited["message"]["ts"], edited["previous_message"]["text"]) == (reply["ts"], "second")
    assert buried["message"]["subtype"] == "tombstone"
    assert deleted["deleted_ts"] == reply["ts"]


async def test_events_can_be_lost_doubled_and_reordered(bolt):
    for kind, text in (("lost", "a"), ("held", "b"), ("doubled", "c")):
        bolt.sandbox.fail_events(kind)
        await bolt.sandbox.say(text)
    await until(lambda: len(bolt.bodies) == 2)
    await bolt.sandbox.release_events()
    await until(lambda: len(bolt.bodies) == 3)
    assert [body["event"]["text"] for body in bolt.bodies] == ["c", "c", "b"]


async def test_an_event_that_is_not_acknowledged_is_tried_four_times(bolt):
    tries = []

    @bolt.app.middleware
    async def refuse(body):
        tries.append(body["event_id"])

    bolt.sandbox.delivery.ack_seconds = 0.1
    await bolt.sandbox.say("anyone?")
    await until(lambda: len(tries) == 4)
    assert len(set(tries)) == 1


async def test_a_response_url_works_five_times(bolt):
    statuses = []

    @bolt.app.command("/towline")
    async def command(ack, respond, command):
        await ack(f"You said {command['text']}")
        statuses.extend([(await respond(f"more {n}")).status_code for n in range(6)])

    interaction = await bolt.sandbox.command("/towline hello @Member", ADMIN)
    await until(lambda: statuses)
    assert statuses == [200] * 5 + [404]
    assert f"You said hello <@{MEMBER}|member>" in interaction.text
    assert (len(bolt.sandbox.ephemerals(ADMIN)), bolt.sandbox.ephemerals(MEMBER)) == (6, [])


async def test_a_click_opens_a_modal_whose_errors_keep_it_open(bolt):
    sandbox = bolt.sandbox

    @bolt.app.action("open")
    async def clicked(ack, body, client, respond):
        await ack()
        await client.views_open(trigger_id=body["trigger_id"], view=MODAL)
        await respond("Opened")

    @bolt.app.view("form")
    async def submitted(ack, view):
        if view["state"]["values"]["limit"]["value"]["value"].isdigit():
            await ack()
        else:
            await ack(response_action="errors", errors={"limit": "A number, please"})

    await bolt.client.chat_postMessage(channel=TEAM_CHANNEL, text="Choose", blocks=[BUTTON])
    click = await sandbox.click(sandbox.messages()[0], "Open")
    await until(lambda: click.answers)
    assert words(sandbox.messages()[0]) == "Opened"
    assert (await sandbox.submit({"Dollars": "lots"})).ack["errors"] == {"limit": "A number, please"}
    assert sandbox.modal()
    await sandbox.submit({"Dollars": "200"})
    assert sandbox.modal() is None


async def test_shortcuts_and_the_home_tab_reach_the_app(bolt):
    @bolt.app.message_shortcut("make_task")
    async def shortcut(ack, body, respond):
        await ack()
        await respond(f"Task: {body['message']['text']}")

    interaction = await bolt.sandbox.shortcut(await bolt.sandbox.say("Mend it"), "make_task")
    await bolt.sandbox.open_home(MEMBER)
    await until(lambda: interaction.answers and len(bolt.bodies) == 2)
    assert interaction.text == "Task: Mend it"
    assert {body["event"]["type"] for body in bolt.bodies} == {"message", "app_home_opened"}


async def test_connections_share_events_and_come_back_when_asked_to():
    async with Sandbox.running(speed=1000) as sandbox, AsyncExitStack() as stack:
        sandbox.delivery.ack_seconds = 20
        seen = [[], []]
        for mine in seen:
            app = AsyncApp(client=AsyncWebClient(sandbox.app.bot_token, base_url=sandbox.api_url))

            def listener(texts):
                async def note(event):
                    texts.append(event["text"])

                return note

            app.event("message")(listener(mine))
            handler = AsyncSocketModeHandler(app, sandbox.app.app_token)
            stack.push_async_callback(handler.close_async)
            await handler.connect_async()
        await sandbox.connected(2)
        await sandbox.disconnect()
        await sandbox.connected(2)
        for text in "abcd":
            await sandbox.say(text)
        await until(lambda: sum(map(len, seen)) == 4)
        assert sorted(seen) == [["a", "c"], ["b", "d"]]
        assert len(sandbox.calls("apps.connections.open")) == 4
