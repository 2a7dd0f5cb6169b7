import json
from datetime import datetime

import pytest
from sqlalchemy import select

from tests.query.conftest import NOW, where
from tests.support.harness import Api, TestClock, eventually
from towline.core.base.clock import to_datetime, to_micros
from towline.core.base.errors import NotFound
from towline.core.conversation.rows import MessageRow
from towline.core.conversation.threads.channels import change_channel_id, ensure_channel
from towline.core.conversation.threads.tables import messages
from towline.core.query.service.schedules import next_time
from towline.core.store.sql import Query

DAY = 86_400
QUESTION = "sum units by region from sales"


@pytest.fixture
def start(serve, sales):
    clock = TestClock()
    clock.frozen_at = to_micros(NOW.replace(year=2126))
    return lambda **config: serve({"sources": {"sales": {"path": str(sales)}}} | config, clock=clock)


def posts(towline):
    found = towline.read(lambda tx: tx.all(Query(select(messages).order_by(messages.c.id), MessageRow)))
    return [(row.channel, json.loads(row.extras)) for row in found if "query." in (row.extras or "")]


@pytest.mark.parametrize(
    ("every", "at", "after", "expected"),
    [
        ("day", "09:00", "2026-03-28T08:00Z", "2026-03-29T07:00Z"),
        ("day", "02:30", "2026-03-28T08:00Z", "2026-03-29T01:30Z"),
        ("day", "02:30", "2026-10-25T00:30Z", "2026-10-26T01:30Z"),
        ("monday", "09:00", "2026-03-30T07:00Z", "2026-04-06T07:00Z"),
    ],
)
def test_a_schedule_keeps_local_time_and_runs_once_when_clocks_change(every, at, after, expected):
    moment = next_time(every, at, "Europe/Oslo", to_micros(datetime.fromisoformat(after)))
    assert to_datetime(moment) == datetime.fromisoformat(expected)


def test_a_schedule_posts_once_under_its_creators_and_its_channels_policy(start, database, sales):
    policy = {
        "user:U0MEMBER": {"row_filters": {"sales": where("region", "ne", "west")}},
        "channel:C0SALES": {"row_filters": {"sales": where("region", "ne", "south")}},
    }
    servers = [start(policy=policy) for _ in range(2 if database == "postgres" else 1)]
    towline = servers[0]
    towline.write(lambda tx: ensure_channel(tx, "C0SALES"))
    member = towline.person(channel="C0SALES")
    added = member("schedules.add", question=QUESTION)
    assert added["next_at"] == "2126-04-16T09:00:00Z" and member("schedules.add", question=QUESTION) == added

    for server in servers:
        server.advance(3 * DAY / len(servers))
    eventually(lambda: posts(towline), 60)
    for server in servers:
        server.restart()
    sales.unlink()
    towline.advance(DAY)
    eventually(lambda: posts(towline)[-1][1]["notice"] == "query.schedule_failed", 60)
    (channel, posted), _ = posts(towline)
    assert (channel, posted["notice"], posted["data"]["rows"]) == (
        "C0SALES",
        "query.scheduled",
        [["north", 42]],
    )


def test_a_channel_that_gets_new_ids_keeps_its_policy_its_schedules_and_its_tokens(start):
    towline = start(policy={"channel:G0FIRST": {"row_filters": {"sales": where("region", "eq", "south")}}})
    towline.write(lambda tx: ensure_channel(tx, "G0FIRST"))
    towline.person(channel="G0FIRST")("schedules.add", question=QUESTION)
    agent = towline.agent(channels=["G0FIRST"])
    agent("messages.post", text="Before", channel="G0FIRST")

    towline.write(lambda tx: change_channel_id(tx, "G0FIRST", "C0SECOND"))
    towline.write(lambda tx: change_channel_id(tx, "C0SECOND", "C0THIRD"))
    assert agent("messages.post", text="After", channel="C0THIRD")["status"] == "ok"
    answer = towline.person(channel="C0THIRD")("query.run", spec={"question": QUESTION})
    assert [row[0] for row in answer["data"]["rows"]] == ["south"]
    towline.advance(2 * DAY)
    [(channel, post)] = eventually(lambda: posts(towline), 60)
    assert channel == "C0THIRD" and "south" in str(post) and "north" not in str(post)


@pytest.mark.parametrize("database", ["sqlite"])
def test_only_a_sound_question_is_scheduled_and_only_its_creator_or_an_operator_sees_it(start):
    towline = start()
    member, other = towline.person(), towline.person("U0OTHER")
    assert member("schedules.add", question="sum unirs from sales")["status"] == "needs_clarification"
    assert towline.agent().fails("schedules.add", question=QUESTION)["code"] == "forbidden"
    schedule_id = member("schedules.add", question=QUESTION, every="friday", at="7:30")["schedule_id"]
    assert [len(caller("schedules.list")["schedules"]) for caller in (member, other, towline.admin)] == [
        1,
        0,
        1,
    ]
    with pytest.raises(NotFound):
        other("schedules.remove", schedule_id=schedule_id)
    member("schedules.remove", schedule_id=schedule_id)

    token = towline.admin("tokens.create", name="reports", role="operator")
    Api(towline, token["token"])("schedules.add", question=QUESTION)
    towline.admin("tokens.revoke", token_id=token["token_id"])
    towline.advance(7 * DAY)
    eventually(lambda: not towline.admin("schedules.list")["schedules"], 60)
    assert posts(towline) == []


@pytest.mark.parametrize("database", ["sqlite"])
def test_a_question_in_plain_words_can_be_scheduled(start):
    member = start().person()
    for question in ("which region sold the most units", "is revenue correlated with units"):
        assert member("schedules.add", question=question)["question"] == question
