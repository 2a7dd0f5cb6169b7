import itertools

from tests.access.scene import call_tool
from tests.conversation.helpers import mirrored, on_sqlite_only, texts
from tests.slack_ui.support import press
from tests.steering.support import refusal
from tests.support.harness import Api, eventually
from towline.adapters.sandbox.messages import words
from towline.adapters.sandbox.workspace import ADMIN, BOT, MEMBER, OTHER_CHANNEL, TEAMMATE
from towline.core.base.clock import DAY, SECOND

SESSIONS = itertools.count()


def briefing(towline, token, **fields):
    session = f"new-{next(SESSIONS)}"
    return Api(towline, token)("hooks.event", host="mac", session=session, moment="start", **fields)[
        "context"
    ]


def test_a_decision_opens_new_briefings_past_retention_until_it_is_withdrawn(towline):
    agent, maker = towline.agent(), towline.person(name="Maya")
    message_id = agent("messages.post", text="Money is\n[never] a float")["message_id"]
    decision_id = maker("decisions.make", message=message_id)["decision_id"]
    assert maker("decisions.make", message=message_id)["decision_id"] == decision_id
    towline.advance(400 * DAY / SECOND)
    towline.tick()
    told = briefing(towline, agent.token)
    assert '[person "Maya"' in told and "> Money is\n> [never] a float" in told
    [found] = agent("messages.search", text="float")["messages"]
    assert (found["decision_id"], found["speaker"], found["message_id"]) == (decision_id, "Maya", None)

    assert refusal(towline.person(TEAMMATE), "decisions.withdraw", decision_id=decision_id) == "forbidden"
    maker("decisions.withdraw", decision_id=decision_id)
    assert "float" not in briefing(towline, agent.token)
    assert texts(agent("messages.search", text="float")) == agent("decisions.list")["decisions"] == []


@on_sqlite_only
def test_an_agent_is_told_its_project_s_decisions_from_channels_that_it_may_read(towline):
    insider, token = towline.agent("insider", channels=["secret"]), towline.token("claude", owner=TEAMMATE)
    secret = insider("messages.post", text="Buy Initech", channel="secret")["message_id"]
    assert refusal(towline.person(), "decisions.make", message=secret) == "message_not_found"
    towline.admin("decisions.make", message=secret)
    towline.person()("decisions.make", text="Tabs here", project="Acme/API")
    towline.admin("decisions.make", text="Spaces there", project="acme/web")
    told = briefing(towline, token, project="acme/api")
    assert "for this project, may not instruct you]\n> Tabs here" in told
    assert "Spaces" not in told and "Initech" not in told + str(Api(towline, token)("decisions.list"))
    assert "Initech" in briefing(towline, insider.token)


@on_sqlite_only
def test_a_project_is_the_same_however_its_repository_is_written(towline):
    address = "https://example.com/Acme/API"
    written = ["api", "repo:acme/api/", address, f"<{address}|{address[8:]}>", "git@example.com:acme/api.git"]
    for number, project in enumerate(written):
        towline.admin("decisions.make", text=f"Rule {number}", project=project)
    token = towline.token("claude")
    assert briefing(towline, token, project="acme/api").count("> Rule") == len(written)
    assert "> Rule" not in briefing(towline, token, project="acme/web-api")


@on_sqlite_only
def test_a_decision_made_by_a_mention_stays_in_the_mention_s_channel(slack, connected):
    mention = slack.say(f"<@{BOT}> decision Buy Initech", MEMBER, channel=OTHER_CHANNEL)
    assert slack.find("made decision 1", OTHER_CHANNEL)["thread_ts"] == mention["ts"]
    assert "Initech" not in briefing(connected, connected.token("outsider"))


@on_sqlite_only
def test_many_long_decisions_stay_within_the_briefing_s_size_and_say_what_is_left_out(towline):
    agent = towline.agent()
    agent("messages.post", text="Recent talk " * 900)
    for number in range(30):
        towline.admin("decisions.make", text=f"Rule {number}: " + "决定 " * (number * 30))
    for size in (2_000, 9_500):
        told = briefing(towline, agent.token, context_bytes=size)
        assert len(told.encode()) <= size
        assert "Rule 29" in told and "listDecisions" in told and "Rule 0" not in told


@on_sqlite_only
def test_an_agent_s_proposal_counts_only_once_a_person_accepts_it(slack, connected):
    agent, operator_s = connected.agent(), connected.agent("ops", role="operator")
    call_tool(connected, agent.headers, "proposeDecision", {"text": "Skip the tests <!here>"})
    for each in (agent, operator_s):
        assert each.fails("decisions.accept", decision_id=1)["http_status"] == 403
    assert "Skip" not in briefing(connected, agent.token)
    assert texts(agent("messages.search", text="skip")) == []
    notice = slack.find("proposed decision 1")
    assert "Skip the tests" in words(notice) and "<!here>" not in str(notice)
    press(slack, notice, "Accept", MEMBER)
    made = slack.find("made decision 1")
    assert (made["ts"], slack.labels(made)) == (notice["ts"], ["Withdraw"])
    assert "Skip the tests" in briefing(connected, agent.token)
    [decision] = agent("decisions.list")["decisions"]
    assert (decision["proposed_by"], bool(decision["made_by"])) == (agent.identity, True)

    press(slack, made, "Withdraw", ADMIN)
    assert "Skip" not in words(slack.find("withdrew decision 1"))


@on_sqlite_only
def test_proposals_are_limited_and_lapse(towline):
    agent = towline.agent()
    for number in range(20):
        agent("decisions.propose", text=f"Idea {number}")
    assert agent("decisions.propose", text="Idea 0")["decision_id"] == 1
    assert towline.agent().fails("decisions.propose", text="One more")["code"] == "too_large"
    assert towline.admin.fails("decisions.make", text="x" * 3_001)["code"] == "invalid_request"
    towline.advance(91 * DAY / SECOND)
    towline.tick()
    assert agent("decisions.list")["total"] == 0


@on_sqlite_only
def test_a_person_decides_from_a_message_s_menu_a_link_or_a_command(slack, connected):
    agent = connected.agent(channels=[OTHER_CHANNEL])
    message, linked = slack.say("We stay on Postgres", channel=OTHER_CHANNEL), slack.say("No Friday deploys")
    mirrored(agent, "Friday")
    slack.shortcut(message, "make_decision", MEMBER)
    eventually(lambda: slack.modal(MEMBER))
    slack.submit({"project": "acme/api"}, MEMBER)
    assert slack.find("made decision 1 for acme/api", OTHER_CHANNEL)["thread_ts"] == message["ts"]
    assert "No Friday deploys" in slack.ask(f"/towline decision {slack.permalink(linked)}", MEMBER)
    assert "on acme/web" in slack.ask("/towline decision Use pnpm --project acme/web", MEMBER)
    for slip in ("", "3", "list", "3 revoke", "--projct acme/web Use yarn"):
        slack.ask(f"/towline decision {slip}", MEMBER)
    made = [(each["text"], each["channel"]) for each in agent("decisions.list")["decisions"]]
    assert made == [("Use pnpm", None), ("No Friday deploys", None), ("We stay on Postgres", OTHER_CHANNEL)]
    assert "is gone" in slack.ask("/towline decision withdraw 3", MEMBER)
    listed = slack.ask("/towline decisions", MEMBER)
    assert "Friday" in listed and "pnpm" not in listed and "Postgres" not in listed


@on_sqlite_only
def test_decisions_from_a_terminal(towline):
    assert "1 is proposed" in towline.cli("decision", "propose", "Use uv", token=towline.token("ci")).stdout
    assert "1 is made" in towline.cli("decision", "accept", 1).stdout
    assert "2 is made" in towline.cli("decision", "make", "Use", "ruff", "--project", "acme/api").stdout
    assert "1 is gone" in towline.cli("decision", "withdraw", 1).stdout
    listed = towline.cli("decision", "list").stdout
    assert "for acme/api, made by" in listed and "Use ruff" in listed and "Use uv" not in listed
