import random
from fnmatch import fnmatch

import pytest

from tests.access.scene import call_tool
from tests.conversation.helpers import as_agent, mirrored, on_sqlite_only, texts
from tests.fixtures import dumps
from tests.slack_ui.support import mention, press
from tests.support.harness import TestClock, Towline, eventually
from towline.adapters.sandbox.messages import words
from towline.adapters.sandbox.workspace import MEMBER, OTHER_CHANNEL
from towline.core.base.clock import DAY, SECOND
from towline.core.conversation.threads.channels import change_channel_id
from towline.core.conversation.threads.posting import publish
from towline.core.memory import indexing, searching
from towline.core.search import index
from towline.core.search.words import stems_in
from towline.core.store import copy
from towline.core.store.postgres import Postgres
from towline.core.store.sqlite import FILE_NAME, Sqlite

WRITTEN_AND_TYPED = {
    "We run the Migrations on Fridays": [
        "migration",
        "MIGR* friday",
        "migrating",
        "*running*",
        '"on fridays"',
    ],
    "Le café de Zoë est fermé": ["cafe zoe", "cafe\u0301", "FERMÉ"],
    "Die Straße ist GESPERRT": ["strasse", "Straße gesperrt"],
    "Ödeme İPTAL edildi, ışık yok": ["odeme iptal", "IŞIK"],
    "Откатили миграцию ещё вчера": ["миграция", "ОТКАТИЛИ еще"],
    "Η ΒΆΣΗ δεδομένων μας": ["βαση", "ΔΕΔΟΜΕΝΑ ΜΑΣ"],
    "我们决定使用数据库PostgreSQL了": ["数据库", "决定", "库", "了", "postgresql", "数据库postgres*"],
    "本番のデータベースを移行しました": ["データベース", "ﾃﾞｰﾀﾍﾞｰｽ", "移行", "本番 移行"],
    "서버를 내일 배포합니다": ["서버", "배포"],
    "เราจะย้ายฐานข้อมูลพรุ่งนี้": ["ฐานข้อมูล", "ย้าย"],
    "नया डेटाबेस तैयार है": ["डेटाबेस", "तैयार है"],
    "نَقَلْنا والبيانات إلى الخادم": ["بيانات", "نقلنا", "خادم"],
    "העברנו את הנתונים לשרת": ["נתונים", "שרת"],
    "Shipped🚀 👍🏽 for ticket ٤٢": ["🚀", "👍", "shipped 42"],
    "src/auth/user_id.py: don’t touch, see PROJ-1234": ["user_id", "auth/user", "don't", "proj-1234"],
    "x" * 3_000: ["x" * 100],
}
NOT_WRITTEN = [
    "rations",
    "migr",
    '"fridays on"',
    '"migration"',
    "数据库决定",
    "ヒース",
    "proj-12",
    "id_user",
    "टाब",
    "run zoe",
]


def search(caller, text, **options):
    return texts(caller("messages.search", text=text, **options))


def post_all(towline, agent, lines):
    return as_agent(towline, agent, lambda tx: [publish(tx, line, None).message_id for line in lines])


def test_words_are_found_in_any_script_however_they_are_typed(towline):
    agent = towline.agent()
    ids = post_all(towline, agent, WRITTEN_AND_TYPED)
    for message_id, typings in zip(ids, WRITTEN_AND_TYPED.values(), strict=True):
        for typed in typings:
            found = agent("messages.search", text=typed)["messages"]
            assert [each["message_id"] for each in found] == [message_id], typed
    assert {typed: found for typed in NOT_WRITTEN if (found := search(agent, typed))} == {}


@pytest.mark.parametrize(
    "forms",
    [
        "deploy deploys deployed deploying deployment deployments",
        "migrate migrates migrated migration migrations",
        "retry retries retried retrying",
        "log logs logged logging",
        "cache caches cached caching",
        "fix fixes fixed",
        "status statuses",
        "сервер сервера серверами серверов",
    ],
)
def test_the_forms_of_a_word_have_one_stem(forms):
    assert len(stems_in(forms)) == 1
    assert len(stems_in("note not string str need ne apple app")) == 8


def test_what_is_typed_is_never_a_database_s_syntax(towline):
    agent = towline.agent()
    post_all(towline, agent, ["near and not or", "apples"])
    for typed in ("NEAR(and, or)", "not & !or | near:*", "'and' \\ \"or", "-not ^near", "{and}: or*"):
        assert search(agent, typed) == ["near and not or"], typed
    for typed in ("", "  ", '"" * -', "word " * 51):
        assert agent.fails("messages.search", text=typed)["code"] == "invalid_request"


def test_random_searches_agree_with_a_scan_across_blocks(towline, monkeypatch):
    monkeypatch.setattr(index, "BLOCK_SIZE", 16)
    dice, vocabulary = random.Random(19), ["cat", "catalog", "dog", "db", "dbx", "7", "77"]
    lines = [" ".join(dice.choices(vocabulary, k=3)) for _ in range(90)]
    agent = towline.agent()
    post_all(towline, agent, lines)

    def has(line, word):
        return any(fnmatch(each, word) for each in line.split())

    for _ in range(15):
        wanted = dice.choices([*vocabulary, "cat*"], k=2)
        expected = [line for line in reversed(lines) if all(has(line, word) for word in wanted)]
        assert search(agent, " ".join(wanted), limit=100) == expected
        wanted = [word.rstrip("*") for word in wanted]
        in_order = [line for line in reversed(lines) if f" {' '.join(wanted)} " in f" {line} "]
        assert search(agent, f'"{" ".join(wanted)}"', limit=100) == in_order


@on_sqlite_only
def test_results_come_in_pages_and_say_when_there_may_be_more(towline, monkeypatch):
    agent = towline.agent()
    post_all(towline, agent, ["report the build", *(f"build report {n}" for n in range(130))])
    answer = agent("messages.search", text="build", limit=2, offset=3)
    assert (texts(answer), answer["total"], answer["more"]) == (
        ["build report 126", "build report 125"],
        100,
        True,
    )
    assert search(agent, '"the build"') == ["report the build"]
    monkeypatch.setattr(searching, "MAX_CHECKED", 50)
    gave_up = agent("messages.search", text='"report build"')
    assert (gave_up["total"], gave_up["more"]) == (0, True)


@on_sqlite_only
def test_a_search_says_while_a_long_history_is_still_being_indexed(towline, monkeypatch):
    agent = towline.agent()
    monkeypatch.setattr(indexing, "CHARS_AT_ONCE", 0)
    post_all(towline, agent, ["old news"])
    assert not agent("messages.search", text="news")["complete"]
    monkeypatch.setattr(indexing, "CHARS_AT_ONCE", 1_000)
    answer = agent("messages.search", text="news")
    assert (texts(answer), answer["complete"]) == (["old news"], True)


def test_the_longest_message_is_found_by_its_end_and_shown_around_the_match(towline):
    agent, dice = towline.agent(), random.Random(1)
    noise = "".join(chr(dice.randrange(0x4E00, 0x9FFF)) for _ in range(60_000))
    post_all(towline, agent, [f"{noise} the needle is here"])
    [found] = agent("messages.search", text="needle")["messages"]
    assert found["truncated"] and "the needle is here" in found["text"] and len(found["text"]) < 700


def test_a_caller_finds_only_what_is_in_its_channels(slack, connected):
    outsider, insider = connected.agent(), connected.agent("insider", channels=[OTHER_CHANNEL])
    slack.say("The merger is public")
    slack.say("The merger is secret", channel=OTHER_CHANNEL)
    thread = mirrored(insider, "secret", channel=OTHER_CHANNEL)["thread"]
    mirrored(outsider, "public")
    insider("tasks.create", title="Plan the merger", thread=thread)
    connected.admin("decisions.make", text="No merger yet", thread=thread)
    everything = {"The merger is public", "The merger is secret", "Plan the merger", "No merger yet"}
    for reader in (outsider, connected.person()):
        assert search(reader, "merger") == ["The merger is public"]
    assert outsider.fails("messages.search", text="merger", channel=OTHER_CHANNEL)["http_status"] == 404
    for reader in (insider, connected.person(channel=OTHER_CHANNEL), connected.admin):
        assert set(search(reader, "merger")) == everything
    assert search(connected.admin, "merger", channel="#agents") == ["The merger is public"]

    slack.say("@nobody-at-all the acquisition")
    eventually(lambda: slack.private(MEMBER))
    assert len(search(connected.admin, "acquisition")) == 1, "a private notice that quotes it is not found"


def test_a_channel_that_gets_a_new_id_keeps_its_messages_decisions_and_tasks(towline):
    agent = towline.agent(channels=["C0OLD", "C0NEW"])
    thread = agent("messages.post", text="Shared soon", channel="C0OLD")["thread"]
    towline.admin("decisions.make", message=thread)
    towline.admin("tasks.set_project", channel="C0OLD", project="acme/api")
    task_id = agent("tasks.create", title="Get it shared", thread=thread)["task_id"]
    assert len(search(agent, "shared")) == 3
    towline.write(lambda tx: change_channel_id(tx, "C0OLD", "C0NEW"))
    assert len(search(agent, "shared", channel="C0NEW")) == 3
    assert "task" not in towline.agent("outsider")("tasks.take")
    assert towline.agent("newcomer", channels=["C0NEW"])("tasks.take")["task"]["task_id"] == task_id
    assert towline.admin("tasks.create", title="Next", thread=thread)["task"]["project"] == "acme/api"


def test_edited_deleted_and_expired_words_are_not_found(slack, connected):
    agent = connected.agent()
    edited, deleted = slack.say("Use Redis"), slack.say("Use Mongo")
    eventually(lambda: len(search(agent, "use")) == 2)
    slack.edit(edited, "Use Valkey")
    slack.delete(deleted)
    eventually(lambda: search(agent, "use") == ["Use Valkey"])
    assert search(agent, "redis") == search(agent, "mongo") == []
    connected.advance(91 * DAY / SECOND)
    assert search(agent, "valkey") == []


@on_sqlite_only
def test_the_file_keeps_no_word_of_a_deleted_message_after_a_day(towline):
    agent = towline.agent()
    post_all(towline, agent, ["zqxjkvbwpf"])
    assert search(agent, "zqxjkvbwpf")
    towline.advance(91 * DAY / SECOND)
    towline.tick()
    towline.advance(DAY / SECOND)
    towline.tick()
    towline.stop()
    assert b"qxjkvbwpf" not in (towline.settings.data_dir / FILE_NAME).read_bytes()


def test_a_task_is_found_once_by_its_result_and_outlasts_its_thread(towline):
    agent = towline.agent(project="acme/api")
    task_id = towline.person()("tasks.create", title="Find the leak")["task_id"]
    agent("tasks.take")
    assert search(agent, "websocket") == []
    agent("tasks.done", task_id=task_id, result="It was the websocket pool.")
    for days in (0, 91):
        towline.advance(days * DAY / SECOND)
        towline.tick()
        [found] = agent("messages.search", text="leak websocket")["messages"]
        assert (found["task_id"], found["speaker"]) == (task_id, agent.identity)
        assert found["text"] == "Find the leak\nIt was the websocket pool."


def test_what_the_first_release_stored_is_found_after_the_upgrade_and_after_copies(tmp_path, cluster):
    old, clock = Sqlite(tmp_path / FILE_NAME), TestClock()
    dumps.load(dumps.RELEASES[0], old)
    counters = dumps.read(dumps.RELEASES[0])[1]["counters"]
    clock.frozen_at = next(row["value"] for row in counters if row["name"] == "now")
    url, restored = cluster.url(cluster.create_database()), tmp_path / "restored"

    def check(folder, **settings):
        towline = Towline(folder, clock=clock, **settings).start()
        try:
            assert "“naïve” ones too" in search(towline.admin, "naive 🚀")[0]
            assert "Design the schema" in search(towline.admin, "design")
        finally:
            towline.close()

    check(tmp_path)
    copy.move(old, Postgres(url))
    check(tmp_path, database_url=url)
    copy.back_up(Postgres(url), tmp_path / "backup.db")
    copy.copy(Sqlite(tmp_path / "backup.db"), Sqlite(restored / FILE_NAME))
    check(restored)


@on_sqlite_only
def test_search_from_slack_mcp_and_a_terminal(slack, connected):
    agent = connected.agent()
    reply = slack.reply(slack.say("Which queue?"), "We chose *Kafka*, <!channel>")
    eventually(lambda: search(agent, "kafka"))
    shown = slack.answer(slack.command("/towline search kafka", MEMBER))
    assert f"<{slack.permalink(reply).partition('&')[0]}|Open>" in str(shown) and "<!channel>" not in str(
        shown
    )
    assert "1 result" in words(mention(slack, "search kafka", MEMBER))
    assert "Nothing that you may read" in slack.ask("/towline search rabbit", MEMBER)
    tool = call_tool(connected, agent.headers, "searchMessages", {"text": "kafka"}).json()
    assert "We chose" in texts(tool["result"]["structuredContent"])[0]
    assert "We chose" in connected.cli("search", "kafka", "chose", token=agent.token).stdout

    post_all(connected, agent, [f"kafka {n}" for n in range(20)])
    assert "We chose" in press(slack, slack.answer(slack.command("/towline search kafka")), "Next")


@pytest.mark.parametrize(
    ("other", "is_similar"),
    [
        ("fix flaky login tests in CI", True),
        ("Please fix the login test, it is flaky!", True),
        ("Fix the flaky logout test", False),
        ("Fix the build", False),
    ],
)
@on_sqlite_only
def test_a_new_task_says_if_a_very_similar_one_is_open(towline, other, is_similar):
    agent = towline.agent()
    agent("tasks.create", title="Fix the flaky login test")
    made = agent("tasks.create", title=other)
    assert (made["status"], [each["task_id"] for each in made["similar"]]) == ("created", [1] * is_similar)
    assert ("Task 1 is very similar, and is open." in made["message"]) == is_similar


def test_a_similar_task_counts_if_it_was_just_done_in_the_same_project_and_may_be_seen(towline):
    agent, insider = towline.agent(), towline.agent("insider", channels=["secret"])

    def similar(title, **fields):
        made = agent("tasks.create", title=title, **fields)
        agent("tasks.cancel", task_id=made["task_id"])
        return [(each["title"], each["state"]) for each in made["similar"]]

    thread = insider("messages.post", text="Hush", channel="secret")["thread"]
    insider("tasks.create", title="Rotate the keys", thread=thread)
    assert similar("Rotate keys") == []
    agent("tasks.create", title="修复登录页面的不稳定测试")
    assert similar("请修复登录页面的不稳定测试") == [("修复登录页面的不稳定测试", "ready")]
    title = "Review and then merge pull request 12"
    task_id = agent("tasks.create", title=title, project="acme/api")["task_id"]
    agent("tasks.take", task_id=task_id)
    agent("tasks.done", task_id=task_id)
    assert similar(title, project="Acme/API") == [(title, "done")]
    assert similar(title, project="acme/web") == similar(title.replace("12", "13")) == []
    towline.advance(8 * DAY / SECOND)
    assert similar(title) == []
