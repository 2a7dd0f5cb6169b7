from concurrent.futures import ThreadPoolExecutor

from hypothesis import given
from hypothesis import strategies as st

from tests.conversation.helpers import as_agent, on_sqlite_only, texts
from towline.core.base.clock import to_datetime
from towline.core.conversation.outbox.notices import announce
from towline.core.conversation.threads import history, operations
from towline.core.conversation.threads.operations import PostMessage, ReadContext
from towline.core.conversation.threads.posting import publish
from towline.core.conversation.threads.prompt import Said, quote
from towline.core.conversation.threads.threads import get_thread, mark_shown


def test_context_names_each_speaker_oldest_first(towline):
    claude, codex = towline.agent(), towline.agent("codex")
    thread = claude("messages.post", text="tests pass")["thread"]
    towline.person()("messages.post", text="ship it", thread=thread)
    context = codex("threads.context", thread=str(thread))
    assert [(m["kind"], m["speaker"], m["text"]) for m in context["messages"]] == [
        ("agent", claude.identity, "tests pass"),
        ("person", "Member", "ship it"),
    ]
    assert context["prompt"].index(f'[agent "{claude.identity}"') < context["prompt"].index(
        '[person "Member"'
    )
    assert context["omitted"] == 0


@given(st.text(min_size=1), st.text(), st.none() | st.integers(0, 400))
def test_no_text_or_name_can_start_a_line_of_its_own(text, speaker, max_bytes):
    block, kept = quote(Said(text=text, speaker=speaker, kind="person", at=to_datetime(0)), [], max_bytes)
    heading, *lines = block.splitlines()
    assert heading.startswith('[person "') and heading.endswith("]")
    assert [line[2:] for line in lines if line.startswith("> ")] == text[:kept].splitlines()
    assert sum(not line.startswith("> ") for line in lines) == (kept < len(text))
    assert max_bytes is None or kept == 0 or len(block.encode()) <= max_bytes


def test_a_long_thread_keeps_its_root_and_newest_and_counts_the_rest(towline):
    claude = towline.agent()
    thread = claude("messages.post", text="the root")["thread"]
    as_agent(
        towline, claude, lambda tx: [publish(tx, f"step {n}", get_thread(tx, thread)) for n in range(300)]
    )
    context = towline.agent("codex")("threads.context", thread=thread, max_tokens=1500)
    shown = texts(context)
    assert shown == ["the root", *(f"step {n}" for n in range(301 - len(shown), 300))]
    assert context["omitted"] == 301 - len(shown) > 0
    assert f"({context['omitted']} earlier messages left out)" in context["prompt"]
    assert 4000 < len(context["prompt"].encode()) <= 4500
    talk = claude("threads.context", max_tokens=500)
    assert (texts(talk)[-1], len(talk["messages"]) + talk["omitted"]) == ("step 299", 301)


@on_sqlite_only
def test_reading_and_posting_cost_the_same_in_a_thread_of_any_length(towline):
    claude, codex = towline.agent(), towline.agent("codex")

    def steps_for(length):
        thread = claude("messages.post", text="root")["thread"]
        as_agent(
            towline, claude, lambda tx: [publish(tx, "filler", get_thread(tx, thread)) for _ in range(length)]
        )

        def turn(tx):
            steps, connection = [], tx._batch.cursor.connection
            connection.set_progress_handler(lambda: steps.append(1), 10)
            operations.context(tx, ReadContext(max_tokens=500))
            operations.context(tx, ReadContext(thread=thread, max_tokens=500))
            assert operations.post(tx, PostMessage(text="@claude over to you", thread=thread)).status == "ok"
            history.thread_news(tx, 1000)
            connection.set_progress_handler(None, 0)
            return len(steps)

        return as_agent(towline, codex, turn)

    assert steps_for(100) * 1.2 > steps_for(5_000)


def test_a_huge_root_and_a_huge_reply_share_the_room(towline):
    claude = towline.agent()
    thread = claude("messages.post", text="é" * 50_000)["thread"]
    claude("messages.post", text="b\n" * 40_000, thread=thread)
    for max_tokens in (1, 1000):
        context = claude("threads.context", thread=thread, max_tokens=max_tokens)
        assert [(m["text"][0], m["truncated"]) for m in context["messages"]] == [("é", True), ("b", True)]
        assert len(context["prompt"].encode()) <= max(600, 3 * max_tokens)


def test_a_blind_reply_is_handed_the_messages_and_posts_nothing(towline):
    claude, codex = towline.agent(), towline.agent("codex")
    thread = claude("messages.post", text="who takes the deploy?")["thread"]
    reply = {"text": "I do", "thread": thread}
    refused = codex.post("messages.post", reply, key="k").json()
    assert (refused["status"], texts(refused)) == ("unseen_messages", ["who takes the deploy?"])
    assert len(claude("threads.context", thread=thread)["messages"]) == 1
    first, again = (codex.post("messages.post", reply, key="k").json() for _ in range(2))
    assert first["status"] == "ok" and first == again
    assert texts(claude("messages.post", text="thanks", thread=thread)) == ["I do"]


def test_of_agents_racing_to_answer_one_gets_through(towline):
    thread = towline.agent()("messages.post", text="anyone?")["thread"]
    agents = [towline.agent("codex") for _ in range(12)]
    for agent in agents:
        agent("threads.context", thread=thread)
    with ThreadPoolExecutor(12) as pool:
        answers = pool.map(lambda agent: agent("messages.post", text="me", thread=thread)["status"], agents)
    assert sorted(answers) == ["ok"] + ["unseen_messages"] * 11


def test_the_channels_talk_counts_as_shown_and_notices_need_no_showing(towline):
    claude, codex = towline.agent(), towline.agent("codex")
    thread = claude("messages.post", text="plan")["thread"]
    codex("threads.context")
    towline.write(lambda tx: announce(tx, "task.taken", "Taken.", thread_id=thread))
    assert codex("messages.post", text="agreed", thread=thread)["status"] == "ok"


def test_news_is_repeated_until_it_is_marked_shown(towline):
    claude, codex = towline.agent(), towline.agent("codex")
    threads = [claude("messages.post", text=f"topic {n}")["thread"] for n in range(2)]
    codex("threads.context")
    for thread in threads:
        codex("messages.post", text=f"{thread} " + "x" * 900, thread=thread)

    def news():
        return as_agent(towline, claude, lambda tx: history.thread_news(tx, 1300))

    first = news()
    assert ([m.thread for m in first.messages], first.omitted) == ([threads[1]], 1)
    assert len(first.prompt.encode()) <= 1300 and news() == first
    towline.write(lambda tx: mark_shown(tx, claude.identity, first.marks))
    assert [m.thread for m in news().messages] == [threads[0]]


def test_an_agent_reaches_no_channel_but_its_own(towline):
    insider, outsider = towline.agent("deployer", channels=["#ops"]), towline.agent()
    thread = insider("messages.post", text="the root password rotates", channel="ops")["thread"]
    assert texts(insider("threads.context", channel="#ops")) == ["the root password rotates"]
    assert outsider("threads.context")["messages"] == []
    for operation, extra in (("threads.context", {}), ("messages.post", {"text": "hi"})):
        assert outsider.fails(operation, thread=thread, **extra)["code"] == "thread_not_found"
        for channel in ("ops", "D0123", "U0MEMBER"):
            assert outsider.fails(operation, channel=channel, **extra)["code"] == "channel_not_allowed"
    refused = insider.fails("messages.post", text="look", thread=thread, to=["claude"])
    assert refused["code"] == "channel_not_allowed"
    assert insider("messages.post", text=f"@claude {outsider.identity}", thread=thread)["recipients"] == []
    private = towline.write(lambda tx: announce(tx, "note", "for one person", slack_user="U0MEMBER"))
    assert towline.admin.fails("threads.context", thread=private)["code"] == "thread_not_found"


def test_bad_references_are_named(towline):
    claude = towline.agent()
    assert "permalink" in claude.fails("threads.context", thread="yesterday's")["message"]
    assert claude.fails("threads.context", thread="1700000000.000100")["code"] == "thread_not_found"
    assert claude.fails("messages.post", text=" \n")["message"] == "A message needs some text."


def test_messages_past_their_retention_are_forgotten(serve):
    towline = serve(config={"retention": {"messages_days": 2}})
    claude = towline.agent()
    old = claude("messages.post", text="old")["thread"]
    towline.advance(86_400 * 1.5)
    claude("messages.post", text="new")
    towline.advance(86_400)
    towline.tick()
    talk = claude("threads.context")
    assert (texts(talk), talk["omitted"]) == (["new"], 0)
    assert claude.fails("threads.context", thread=old)["code"] == "thread_not_found"
    assert claude("slack.status")["outbox_depth"] == 1
