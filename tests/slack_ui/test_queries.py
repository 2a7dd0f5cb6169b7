import csv
import io
import re

import pytest

from tests.slack_ui.support import QUICK, ask, cells, mention, press, public, shown
from tests.support.harness import eventually
from towline.adapters.sandbox.messages import pings, words
from towline.adapters.sandbox.workspace import ADMIN, GUEST, MEMBER, TEAMMATE, UNJOINED_CHANNEL

SALES = "region,revenue,unit cost,unit price\nnorth,10.10,1,2\nsouth,5,3,4\nnorth,20.20,5,6\n"
QUESTION = "query sum revenue by region from sales"
TABLE = [["region", "revenue"], ["north", "30.30"], ["south", "5.00"]]


@pytest.fixture
def towline(slack, serve, tmp_path):
    (tmp_path / "sales.csv").write_text(SALES)
    (tmp_path / "days.csv").write_text(
        "day,shop,takings\n01/02/2026,a,1\n01/02/2026,b,2\n02/02/2026,a,4\n02/02/2026,a,6\n02/02/2026,b,0\n"
    )
    names = ["=cmd()", "<!channel>", *(f"item {n}" for n in range(148))]
    (tmp_path / "items.csv").write_text(
        "name,size\n" + "".join(f"{name},{150 - n}\n" for n, name in enumerate(names))
    )
    return slack.serve(
        serve,
        config=QUICK | {"sources": {name: {"path": f"{name}.csv"} for name in ("sales", "items", "days")}},
    )


def files_in(slack, channel):
    contents = [
        slack.file(file["id"]) for message in slack.messages(channel) for file in message.get("files", [])
    ]
    return [list(csv.reader(io.StringIO(content.decode("utf-8-sig")))) for content in contents]


def test_an_answer_is_a_private_table_until_it_is_shared_once(slack, towline):
    answer = shown(slack, QUESTION, MEMBER)
    assert cells(slack, answer) == TABLE
    assert "direct messages" in press(slack, answer, "Send me the CSV", MEMBER)
    assert files_in(slack, slack.direct(MEMBER)) == [TABLE]
    assert "no such result of yours" in press(slack, answer, "Share", TEAMMATE)
    assert slack.messages() == []

    clicks = [slack.click(answer, "Share", MEMBER) for _ in range(2)]
    eventually(lambda: all("hared" in click.text for click in clicks) and files_in(slack, answer["channel"]))
    (post,) = [message for message in slack.messages() if slack.blocks(message, "table")]
    assert cells(slack, post) == TABLE and slack.blocks(post, "data_visualization")
    assert files_in(slack, answer["channel"]) == [TABLE]
    assert "*match*" in press(slack, post, "Verify", TEAMMATE)
    assert "full members" in press(slack, post, "Verify", GUEST)


def test_a_long_answer_comes_whole_as_a_private_csv_with_no_formula(slack, towline):
    root = slack.say("Which is largest?", MEMBER)
    answer = mention(slack, "query sum size by name from items", MEMBER, root)
    assert "The first 25 of 150 rows" in words(answer)
    assert not pings(answer)
    (rows,) = files_in(slack, slack.direct(MEMBER))
    assert (len(rows), rows[1]) == (151, ["'=cmd()", "150"])
    assert "item 5" not in public(slack)
    slack.click(answer, "Share", MEMBER)
    eventually(lambda: any("files" in reply for reply in slack.replies(root)))
    assert [bool(slack.blocks(reply, "table")) for reply in slack.replies(root)] == [False, True, False]
    assert not any(map(pings, slack.messages()))
    assert "The first 3 of 150 rows" in ask(slack, "query sum size by name from items top 3", MEMBER)
    assert len(files_in(slack, slack.direct(MEMBER))) == 1


def test_sharing_where_the_bot_is_absent_says_why_there_is_no_file(slack, towline):
    click = slack.click(shown(slack, QUESTION, ADMIN, UNJOINED_CHANNEL), "Share")
    eventually(lambda: "/invite" in click.text)
    assert cells(slack, slack.messages(UNJOINED_CHANNEL)[0]) == TABLE


def test_a_clarification_is_a_row_of_buttons(slack, towline):
    question = shown(slack, "query sum unit by region from sales where revenue > 6 and region = “north”")
    assert {"unit cost", "unit price"} <= set(slack.labels(question))
    assert "no longer kept" in press(slack, question, "unit price", MEMBER)
    assert cells(slack, slack.answer(slack.click(question, "unit price")))[1:] == [["north", "8"]]
    assert len([each for each in slack.ephemerals() if "unit cost" in slack.labels(each)]) == 0


def drawn(slack, message):
    (block,) = slack.blocks(message, "data_visualization")
    series = {each["name"]: [point["value"] for point in each["data"]] for each in block["chart"]["series"]}
    return block["chart"]["type"], block["chart"]["axis_config"]["categories"], series


def test_an_answer_by_groups_comes_with_a_chart(slack, towline):
    assert drawn(slack, shown(slack, QUESTION)) == ("bar", ["north", "south"], {"revenue": [30.3, 5]})
    assert not slack.blocks(shown(slack, "query sum revenue from sales"), "data_visualization")
    (many,) = slack.blocks(shown(slack, "query sum size by name from items"), "data_visualization")
    assert "first 20 of 150" in many["title"]


def test_a_doubt_is_a_row_of_buttons_and_its_answer_a_line_for_each_group(slack, towline):
    question = shown(slack, "query avg takings by day, shop from days")
    assert slack.labels(question) == ["Day first", "Month first"] and "line 2" in words(question)
    answer = slack.answer(slack.click(question, "Day first"))
    assert drawn(slack, answer) == ("line", ["2026-02-01", "2026-02-02"], {"a": [1, 5], "b": [2, 0]})


def test_figures_are_rounded_for_show_and_whole_in_the_csv_which_comes_with_its_notes(slack, towline):
    answer = shown(slack, "query avg revenue from sales", MEMBER)
    assert cells(slack, answer)[1] == ["11.7667"] and "rounded" in words(answer)
    press(slack, answer, "Send me the CSV", MEMBER)
    assert float(files_in(slack, slack.direct(MEMBER))[0][1][0]) == pytest.approx(35.3 / 3, rel=1e-12)
    assert any("from sales" in words(message) for message in slack.messages(slack.direct(MEMBER)))


def test_a_file_in_a_thread_can_be_queried_there_and_nowhere_else(slack, towline):
    file = slack.upload("Q1 costs.csv", b"item,amount\nrent,7\nheat,5\nAll others,12\n")
    root = slack.say("Here are the costs", MEMBER, files=[file])
    question = mention(slack, "query sum amount from Q1 costs.csv", TEAMMATE, root)
    answer = slack.answer(slack.click(question, "Count as data", TEAMMATE))
    assert cells(slack, answer) == [["amount"], ["24"]]
    elsewhere = mention(slack, "query sum amount from Q1 costs.csv", TEAMMATE, slack.say("Other", MEMBER))
    assert not slack.blocks(elsewhere, "table") and "Count as data" not in slack.labels(elsewhere)


def test_explain_sources_functions_and_computations(slack, towline):
    assert "Nothing was run" in ask(slack, "explain sum revenue by region from sales")
    listing = ask(slack, "sources")
    assert all(name in listing for name in ("`sales`", "`unit cost`", "`items`"))
    assert "`items`" not in ask(slack, "sources sales")
    assert "npv" in ask(slack, "functions net present value")
    first = shown(slack, "functions finance")
    assert not set(words(first).split("\n")[:1]) & set(press(slack, first, "More").split("\n"))
    value = cells(slack, shown(slack, "query finance.npv(0.1, [-100, 60, 60])"))[1][0]
    assert float(value) == round(-100 + 60 / 1.1 + 60 / 1.21, 5)
    assert "Ask a question" in ask(slack, "query")


def test_an_agents_post_that_cites_a_hash_can_be_verified(slack, towline, tmp_path):
    agent = towline.agent()
    answer = agent("query.run", spec={"source": "sales", "metric": "revenue", "aggregation": "sum"})
    agent("messages.post", text=f"Revenue is 35.30 ({answer['replay_hash']}), image sha256:{'a' * 64}")
    post = slack.find("Revenue is")
    assert slack.labels(post) == ["Verify"]
    assert "*match*" in press(slack, post, "Verify", MEMBER)
    (tmp_path / "sales.csv").write_text(SALES + "west,1,1,1\n")
    assert "*data_changed*" in ask(slack, f"replay `{answer['replay_hash'][:12].upper()}`")
    assert "at least the first 12" in ask(slack, "replay abc")


def test_the_policy_of_the_person_applies(slack, serve, tmp_path):
    (tmp_path / "sales.csv").write_text(SALES)
    policy = {"default": {"allowed_fields": {"sales": ["region"]}}}
    slack.serve(serve, config=QUICK | {"sources": {"sales": {"path": "sales.csv"}}, "policy": policy})
    assert "policy_denied_field" in ask(slack, QUESTION, MEMBER)
    assert "revenue" not in ask(slack, "sources sales", MEMBER)


def test_a_scheduled_answer_is_posted_with_a_verify_button(slack, towline):
    assert "Every Friday at 17:30" in ask(slack, f"schedule weekly on friday at 5:30pm {QUESTION}", MEMBER)
    assert "Write the time" in ask(slack, f"schedule daily 25:00 {QUESTION}", MEMBER)
    towline.advance(7 * 86400)
    post = slack.find("replay hash")
    assert cells(slack, post) == TABLE
    assert re.search("[0-9a-f]{64}", words(post))
    assert "*match*" in press(slack, post, "Verify", TEAMMATE)
    assert "stopped" in press(slack, shown(slack, "schedules", MEMBER), "Stop", MEMBER)
    assert "You have no schedule" in ask(slack, "schedule list", MEMBER)
