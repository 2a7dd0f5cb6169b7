import os
import random
import subprocess
import sys
from itertools import pairwise

import httpx
import pytest
import tomlkit
from hypothesis import given
from hypothesis import strategies as st

from tests.conversation.conftest import QUICK
from tests.conversation.helpers import as_agent, inbox, mirrored, on_sqlite_only, sent, texts
from tests.support.harness import ADMIN_TOKEN, eventually
from tests.support.postgres import free_port
from towline.adapters.sandbox.messages import pings, words
from towline.adapters.sandbox.workspace import MEMBER, UNJOINED_CHANNEL
from towline.bot import render
from towline.bot.context import BOT
from towline.bot.sender import FAULTS_BEFORE_PLAIN_TEXT
from towline.bot.text import escape, unescape
from towline.core.base.settings import Settings
from towline.core.config_file import parse_config
from towline.core.conversation.outbox import sending
from towline.core.conversation.outbox.notices import announce
from towline.core.conversation.outbox.queue import BURST
from towline.core.conversation.threads.channels import team_channel
from towline.sdk.client import Client


def shown(slack, *channel):
    return [message["text"] for message in slack.messages(*channel)]


@pytest.mark.parametrize("fault", ["rate_limited", "server_error", "reset", "drop", "error"])
def test_each_post_arrives_once_and_in_order_through(fault, slack, connect):
    towline = connect(pacing={"timeout_seconds": 1} if fault == "drop" else {})
    claude = towline.agent()
    slack.fail("chat.postMessage", fault, seconds=0)
    thread = claude("messages.post", text="0")["thread"]
    sent(towline)
    slack.fail("chat.postMessage", fault, times=1 if fault == "drop" else 4, seconds=0)
    for number in range(1, 4):
        claude("messages.post", text=str(number), thread=thread)
    sent(towline)
    eventually(lambda: shown(slack) == ["0", "1", "2", "3"])
    slack.reply(slack.messages()[0], "thanks")
    inbox(claude)
    assert [m["kind"] for m in claude("threads.context")["messages"]] == ["agent"] * 4 + ["person"]


@pytest.mark.parametrize("seed", range(2))
def test_slack_and_the_mirror_agree_after_random_faults(seed, slack, connect):
    connected = connect(pacing={"retry_seconds": 0.002})
    chance, claude = random.Random(seed), connected.agent()
    threads = [claude("messages.post", text=f"root {number}")["thread"] for number in range(2)]
    roots, expected = [slack.find(f"root {number}") for number in range(2)], [[], []]
    for number in range(30):
        which = chance.randrange(2)
        if chance.random() < 0.5:
            method = chance.choice(["chat.postMessage", "chat.postMessage", "conversations.replies"])
            slack.fail(method, chance.choice(["rate_limited", "server_error", "reset"]), seconds=0)
        if chance.random() < 0.2:
            slack.fail("chat.postMessage", "late")
        if chance.random() < 0.3:
            slack.fail_events(chance.choice(["lost", "doubled", "held"]))
            slack.reply(roots[which], f"person {number}")
        while claude("messages.post", text=f"agent {number}", thread=threads[which])["status"] != "ok":
            pass
        expected[which].append(f"agent {number}")
    sent(connected)
    slack.heal()
    slack.land_late()
    slack.release_events(reverse=True)
    slack.disconnect()

    def in_slack(root):
        return [reply["text"] for reply in slack.replies(root)]

    for root, thread, posts in zip(roots, threads, expected, strict=True):
        eventually(lambda r=root, t=thread: texts(claude("threads.context", thread=t))[1:] == in_slack(r))
        assert [text for text in in_slack(root) if text.startswith("agent")] == posts
    from_people = [text for root in roots for text in in_slack(root) if text.startswith("person")]
    assert sorted(texts(claude("inbox.list"))) == sorted(from_people)


def test_a_duplicate_that_lands_late_is_deleted(slack, connected):
    slack.fail("chat.postMessage", "late")
    connected.agent()("messages.post", text="once")
    sent(connected)
    [first] = slack.messages()
    slack.land_late()
    eventually(lambda: slack.calls("chat.delete") and slack.messages() == [first])
    assert texts(connected.admin("threads.context")) == ["once"]


def test_a_reply_that_outruns_slacks_answer_finds_its_thread(slack, connected):
    claude = connected.agent()
    slack.fail("chat.postMessage", "slow", seconds=0.5)
    thread = claude("messages.post", text="slow")["thread"]
    slack.reply(slack.find("slow"), "quick")
    assert inbox(claude)[0]["thread"] == thread
    assert texts(claude("threads.context")) == ["slow", "quick"]


@pytest.mark.parametrize("fault", [("chat.delete", "server_error"), ("chat.postMessage", "drop"), None])
def test_a_reply_never_stays_in_the_channel_when_its_thread_is_gone(slack, connected, fault):
    claude = connected.agent()
    thread = claude("messages.post", text="root")["thread"]
    eventually(lambda: mirrored(claude, "root")["ts"])
    slack.fail_events("lost")
    slack.delete(slack.find("root"))
    if fault:
        slack.fail(*fault)
    claude.post("messages.post", {"text": "stray", "thread": thread})
    sent(connected)
    eventually(lambda: shown(slack) == [])
    assert claude.fails("messages.post", text="again", thread=thread)["code"] in (
        "thread_deleted",
        "thread_not_found",
    )


def test_posts_wait_for_slack_to_be_set_up_to_come_back_and_to_invite_the_bot(slack, serve):
    towline = serve({"slack": QUICK})
    claude = towline.agent()
    claude("messages.post", text="second", thread=claude("messages.post", text="first")["thread"])
    assert (claude("slack.status")["configured"], claude("slack.status")["outbox_depth"]) == (False, 2)
    slack.go_down()
    towline.settings = type(towline.settings)(
        **towline.settings.model_dump() | slack.settings() | {"channel": "#General"}
    )
    towline.restart()
    eventually(lambda: "not answering" in (claude("slack.status")["last_error"] or ""))
    slack.heal()
    eventually(lambda: "/invite @Towline" in claude("slack.status")["last_error"])
    slack.invite(UNJOINED_CHANNEL)
    sent(towline)
    first, second = slack.messages(UNJOINED_CHANNEL)
    assert (first["text"], second["text"], second["thread_ts"]) == ("first", "second", first["ts"])
    status = claude("slack.status")
    assert (status["team_channel_id"], status["in_team_channel"], status["missing_scopes"]) == (
        UNJOINED_CHANNEL,
        True,
        [],
    )


def test_alerts_go_first_bursts_merge_and_a_keyed_notice_is_edited(slack, connect):
    towline = connect(channel=UNJOINED_CHANNEL)

    def queue(tx):
        thread = announce(tx, "task.created", "task", alone=True)
        announce(tx, "task.failed", "after its root", thread_id=thread, urgent=True)
        for number in range(3):
            announce(tx, "note", f"note {number}")
        announce(tx, "summary", "2 agents", replace_key="summary")
        announce(tx, "budget.cap", "at the cap", urgent=True)

    towline.write(queue)
    slack.invite(UNJOINED_CHANNEL)
    sent(towline)
    towline.write(lambda tx: announce(tx, "summary", "3 agents", replace_key="summary"))
    sent(towline)
    assert shown(slack, UNJOINED_CHANNEL) == [
        "at the cap",
        "task",
        "after its root",
        "note 0\nnote 1\nnote 2",
        "3 agents",
    ]


@on_sqlite_only
def test_posts_to_a_channel_are_paced(slack, connect):
    towline = connect(pacing={"post_interval_seconds": 60})
    claude = towline.agent()
    for text in ("now", "in a minute"):
        claude("messages.post", text=text)
    slack.find("now")
    towline.write(lambda tx: announce(tx, "note", "another channel", slack_user=MEMBER))
    eventually(lambda: slack.private(MEMBER))
    assert shown(slack) == ["now"]


@on_sqlite_only
def test_retry_after_is_honoured_and_a_limit_on_reactions_holds_up_no_post(slack, connected):
    claude = connected.agent()
    slack.fail("reactions.add", "rate_limited", seconds=3600)
    slack.say("claude, hello")
    claude("inbox.ack", ids=[inbox(claude)[0]["id"]])
    eventually(lambda: slack.calls("reactions.add"))
    for number in range(10):
        claude("messages.post", text=f"post {number}")
        slack.find(f"post {number}")
    assert len(slack.calls("reactions.add")) == 1


@on_sqlite_only
def test_a_refused_post_does_not_hold_up_the_rest(slack, connected):
    claude = connected.agent()
    slack.fail("chat.postMessage", "error", error="invalid_blocks")
    slack.fail("chat.postMessage", "error", error="some_new_refusal")
    claude("messages.post", text="refused")
    sent(connected)
    slack.fail("chat.postMessage", "error", error="invalid_blocks")
    claude("messages.post", text="as plain text")
    sent(connected)
    slack.refusals.clear()
    assert shown(slack) == ["as plain text"]
    assert connected.events("message.undeliverable")[0]["data"]["code"] == "some_new_refusal"


@on_sqlite_only
@pytest.mark.parametrize("error", ["invalid_blocks", "invalid_attachments", "msg_blocks_too_long"])
def test_a_table_that_slack_refuses_comes_as_aligned_text(slack, connected, error):
    data = {"columns": ["region"], "rows": [["north"]], "total_rows": 1, "replay_hash": "a" * 64}
    slack.fail("chat.postMessage", "error", error=error)
    connected.write(lambda tx: announce(tx, "query.scheduled", "Sales", data=data))
    post = slack.find("Sales")
    assert ("```region\nnorth```" in words(post), slack.labels(post)) == (True, ["Verify"])


@on_sqlite_only
def test_blocks_that_make_slack_fail_give_way_to_plain_text(slack, connect):
    towline = connect(pacing={"retry_seconds": 0.002})
    claude = towline.agent()
    slack.fail("chat.postMessage", "error", times=FAULTS_BEFORE_PLAIN_TEXT, error="internal_error")
    for text in ("troublesome", "ordinary"):
        claude("messages.post", text=text)
    sent(towline)
    assert [(m["text"], bool(slack.blocks(m, "markdown"))) for m in slack.messages()] == [
        ("troublesome", False),
        ("ordinary", True),
    ]


@on_sqlite_only
def test_a_long_post_is_split_into_its_thread_and_pings_nobody(slack, connected):
    lines = [f"line {number} <&>" for number in range(1500)]
    shouting = "<!channel> @here <!subteam^S1|ops> <!everyone> [x](!here)"
    claude = connected.agent()
    claude("messages.post", text="\n".join([shouting, "```python", *lines, "```", "a" * 64]))
    sent(connected)
    first, *rest = posts = slack.messages()
    assert rest and {post["thread_ts"] for post in rest} == {first["ts"]}
    markdown = [post["blocks"][0]["text"] for post in posts]
    assert [line for part in markdown for line in part.splitlines() if line.startswith("line")] == lines
    assert all(part.count("```") == 2 for part in markdown[:-1])
    assert [pings(post) for post in posts] == [[]] * len(posts)
    assert slack.labels(posts[-1]) == ["Verify"]
    assert len(claude("threads.context")["messages"]) == 1


@on_sqlite_only
def test_a_post_names_its_task_and_recipients(slack, connected):
    claude, codex = connected.agent(), connected.agent("codex")
    task_id = claude("tasks.create", title="port it")["task_id"]
    claude("tasks.take")
    claude("messages.post", text="half way", to=[codex.identity])
    post = slack.find("half way")
    assert post["metadata"]["event_payload"]["task_id"] == task_id
    assert f"To {codex.identity} · Task {task_id}" in words(post)


@given(
    st.lists(
        st.tuples(st.sampled_from(["a", "&", " ", "\n", "😀", "word "]), st.integers(1, 3000)),
        min_size=1,
        max_size=8,
    )
)
def test_splitting_loses_nothing_and_every_part_fits(runs):
    text = "x" + "".join(piece * times for piece, times in runs)
    parts = render.split(text)
    assert "".join("".join(parts).split()) == "".join(text.split())
    assert all(len(escape(part)) <= 4000 for part in parts)


@given(st.text(alphabet="<>&;ampltg#U1|:/ "))
def test_escaped_text_reads_back_the_same(text):
    assert unescape(escape(text)) == text


@pytest.mark.parametrize("database", ["postgres"])
def test_replicas_send_each_post_once_and_in_order(slack, connect):
    replicas = [connect() for _ in range(3)]
    claude = replicas[0].agent()
    for number in range(45):
        claude.towline = replicas[number % len(replicas)]
        claude("messages.post", text=str(number))
        if number == 20:
            replicas.pop().stop()
    sent(replicas[0])
    eventually(lambda: shown(slack) == [str(number) for number in range(45)])
    assert {message["kind"] for message in claude("threads.context")["messages"]} == {"agent"}


@pytest.mark.parametrize("database", ["postgres"])
def test_a_replica_that_cannot_reach_slack_lets_another_send(slack, connect):
    cut_off = connect()
    cut_off.server.app[BOT].client.base_url = f"http://127.0.0.1:{free_port()}/api/"
    cut_off.agent()("messages.post", text="gets through")
    eventually(lambda: "not answering" in (cut_off.admin("slack.status")["last_error"] or ""))
    sent(connect())
    assert shown(slack) == ["gets through"]


@pytest.mark.slow
def test_a_server_killed_mid_call_posts_nothing_twice(slack, tmp_path, database_url):
    port = free_port()
    (tmp_path / "towline.toml").write_text(tomlkit.dumps({"slack": QUICK}))
    settings = {"TOWLINE_ADMIN_TOKEN": ADMIN_TOKEN, "TOWLINE_DATABASE_URL": database_url or ""}
    command = [sys.executable, "-m", "towline.cli", "serve", "--port", str(port), "--data-dir", "data"]

    def up():
        try:
            return httpx.get(f"http://127.0.0.1:{port}/healthz").is_success
        except httpx.TransportError:
            return False

    for start, end in pairwise([0, 3, 6, 9]):
        with subprocess.Popen(
            command, cwd=tmp_path, env=os.environ | settings | slack.environment()
        ) as server:
            try:
                eventually(up, seconds=60)
                with Client(f"http://127.0.0.1:{port}", ADMIN_TOKEN) as client:
                    client.register("host", "session")
                    eventually(lambda client=client: client.call("slack.status")["outbox_depth"] == 0)
                    if end < 9:
                        slack.fail("chat.postMessage", "drop")
                        for number in range(start, end):
                            client.call("messages.post", text=f"post {number}")
                        slack.find(f"post {start}")
            finally:
                server.kill()
    assert shown(slack) == [f"post {number}" for number in range(6)]


def test_one_agents_flood_gives_way_to_other_threads_and_keeps_each_thread_in_order(slack, serve):
    towline = serve()
    towline.clock.freeze()
    noisy, quiet = towline.agent("noisy"), towline.agent("quiet")
    flood = [f"flood {number}" for number in range(BURST + 10)]
    last = [noisy("messages.post", text=text) for text in flood][-1]["thread"]
    quiet("threads.context", thread=last)
    quiet("messages.post", text="a reply", thread=last)
    quiet("messages.post", text="news")
    towline.stop()
    towline.settings = Settings(**towline.settings.model_dump() | slack.settings())
    towline.config = parse_config({"slack": QUICK})
    towline.start()
    slack.find("a reply")
    assert list(map(words, slack.messages())) == [*flood[:BURST], "news", *flood[BURST:], "a reply"]


def test_a_floods_post_that_slack_may_have_is_neither_passed_nor_merged_into_another(towline):
    towline.clock.freeze()

    def flood(tx):
        for number in range(BURST + 5):
            announce(tx, "news", f"flood {number}", alone=True)
        announce(tx, "news", "in doubt")

    def lose_the_last_answer(tx):
        channel = team_channel(tx).id
        sending.take_turn(tx, "sender", 0)
        while (step := sending.next_step(tx, "sender", channel)).message.text != "in doubt":
            sending.finished(tx, step)
        announce(tx, "news", "later")
        return sending.next_step(tx, "sender", channel)

    as_agent(towline, towline.agent(), flood)
    step = towline.write(lose_the_last_answer)
    assert (step.message.text, step.doubtful) == ("in doubt", True)


@on_sqlite_only
def test_an_alert_keeps_its_buttons_when_it_passes_a_post_that_makes_slack_fail(slack, connect):
    towline = connect(pacing={"retry_seconds": 0.002})
    slack.fail("chat.postMessage", "error", times=FAULTS_BEFORE_PLAIN_TEXT, error="internal_error")
    slack.fail("chat.postMessage", "error", times=10_000, error="not_in_channel")
    towline.agent()("messages.post", text="troublesome")
    eventually(lambda: "/invite" in str(towline.admin("slack.status")))
    towline.admin("budgets.set", limit_usd="0")
    slack.heal()
    sent(towline)
    assert slack.labels(slack.find("Budget reached")) == ["Raise the limit", "Bypass"]
    assert not slack.blocks(slack.find("troublesome"), "markdown")
