"""What is typed is understood or refused, and never half obeyed."""

from contextlib import suppress

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from pydantic import ValidationError

from tests.slack_ui.support import ask
from towline.adapters.sandbox.workspace import ADMIN, TEAM_CHANNEL
from towline.bot.context import BOT
from towline.bot.ui import commands
from towline.bot.ui.interaction import Interaction
from towline.bot.ui.responders import HeldReply
from towline.core.base.errors import Forbidden, TowlineError
from towline.core.leases.models import Acquire
from towline.core.leases.operations import acquire
from towline.core.query.language.spec import ListSources

COMMANDS = {command.name for command in commands.routes.commands.values()}
LOOK_UPS = ("tasks.get", "leases.list", "budgets.list", "approvals.list", "tokens.list", "schedules.list")


@pytest.fixture
def fleet(towline):
    """Tasks 1 to 9, some agents and their leases."""
    agents = [towline.agent(name) for name in ("claude", "codex", "gemini", *KINDS["AGENT"])]
    for number in range(1, 10):
        towline.admin("tasks.create", title=f"Job {number}")
    for resource in ("zebra", "quartz/src", "deploy"):
        agents[0]("leases.acquire", resource=resource)
    return agents


@pytest.fixture
def meaning(towline, fleet):
    """The operation and arguments that a line asks for, or else its answer. None if it is refused."""
    bot = towline.server.app[BOT]
    caller = towline.run(bot.caller_for(ADMIN, channel=TEAM_CHANNEL))

    refusal = towline.run(bot.dispatcher.call(acquire, caller, Acquire(resource="deploy")))
    asked = []

    class Rehearsal(Interaction):
        """Lets a command look things up, and ends it where it would act."""

        async def call(self, operation, args):
            if operation.name in LOOK_UPS or args == ListSources():
                return await super().call(operation, args)
            asked.append((operation.name, args.model_dump(mode="json", exclude_defaults=True)))
            # A lease is tried once without waiting, and only then waited for.
            if operation is acquire and not args.wait_seconds:
                return refusal
            raise Forbidden("This is a rehearsal.")

    async def rehearse(line):
        asked.clear()
        with suppress(TowlineError, ValidationError):
            reply = await commands.run(Rehearsal(bot, caller, HeldReply()), line)
            if not reply.failed:
                return "answer", reply.blocks
        return asked[-1] if asked else None

    return lambda line: towline.run(rehearse(line))


UNDERSTOOD = {
    "task 9 after 8": ("tasks.set_after", {"task_id": 9, "after": [8]}),
    "task 9 after 7 and 8": ("tasks.set_after", {"task_id": 9, "after": [7, 8]}),
    "task 8 cancel": ("tasks.cancel", {"task_id": 8}),
    "task #8 cancel not needed": ("tasks.cancel", {"task_id": 8, "reason": "not needed"}),
    "task 8 hand back": ("tasks.hand_back", {"task_id": 8}),
    "task list claude": ("tasks.list", {"agent": "claude", "limit": 20}),
    "task --after 8, 9 send it": ("tasks.create", {"title": "send it", "after": [8, 9]}),
    "task list all endpoints": ("tasks.create", {"title": "list all endpoints"}),
    "task fix #8": ("tasks.create", {"title": "fix #8"}),
    "task “add a --verbose flag”": ("tasks.create", {"title": "add a --verbose flag"}),
    "task run `git push --force`, then wait": (
        "tasks.create",
        {"title": "run `git push --force`, then wait"},
    ),
    "task “delete 8”": ("tasks.create", {"title": "delete 8"}),
    "pause fleet for 2 hours": ("fleet.pause", {"duration_seconds": 7200}),
    "pause fleet “for two hours”": ("fleet.pause", {"reason": "for two hours"}),
    "pause claude codex has the lead": ("fleet.pause", {"agent": "claude", "reason": "codex has the lead"}),
    "resume Claude": ("fleet.resume", {"agent": "claude"}),
    "stop agent claude it ran rm --force": (
        "agents.stop",
        {"agent": "claude", "reason": "it ran rm --force"},
    ),
    "lease release 2h": ("leases.acquire", {"resources": ["release"], "ttl_seconds": 7200}),
    "decision only squash merges": ("decisions.make", {"text": "only squash merges"}),
    "decision 2 reviewers for each PR": ("decisions.make", {"text": "2 reviewers for each PR"}),
    "decision drop Python 3.9": ("decisions.make", {"text": "drop Python 3.9"}),
    "decision “withdraw 3”": ("decisions.make", {"text": "withdraw 3"}),
    "decision use tabs --project acme/api": ("decisions.make", {"text": "use tabs", "project": "acme/api"}),
    "decision 3 withdraw": ("decisions.withdraw", {"decision_id": 3}),
    "decisions accept #3": ("decisions.accept", {"decision_id": 3}),
    "decisions all": ("decisions.list", {"limit": 20}),
    "decisions list for acme/api": ("decisions.list", {"project": "acme/api", "limit": 20}),
    "conflicts list": ("conflicts.list", {"limit": 20}),
    "conflicts in acme/api": ("conflicts.list", {"project": "acme/api", "limit": 20}),
    "search for blue-green “rm -rf”": ("messages.search", {"text": "blue-green “rm -rf”"}),
    "project clear": ("tasks.set_project", {}),
    "budget set 2k": ("budgets.set", {"limit_usd": "2000"}),
}

REFUSED = """
task delete 8 | task 8 delete | task delete #8 not needed | task cancle 8 | task 8 is done | task 8 --max 5
task cancel all | task cancel #7 #8 | task cancel #7 and #8 | task done 7, 8 | task cancel tasks 7 8
task cancel 7-8 | task status | task --urgent fix it | task -p 5 fix it | task fix it --urgent
task git push --force | task fix it --after 8, 9 | task fix it --estimat 5 | task report --every weekday 9:00
task --for claude --for codex fix it | task --after 7 --after 8 fix it | task --for claude and codex fix it
task --key --max 5 fix it | task --every monday and friday report | task --every day 9:00 UTC report
lease deploy for two hours | lease 2h deploy | lease two hours deploy | lease deploy overnight
lease deploy 2 hours and 30 minutes | lease deploy 1 hour and a half | lease deploy 2h until 5pm
lease deploy 2h and db | lease deploy 2h shared | lease deploy freeze 2h please | lease list
lease release deploy | break deploy and db | pause fleet for two hours | pause fleet tomorrow
pause fleet maintenance until 5pm | pause fleet maintenance for two hours please | pause fleet --for 2h
pause claude codex | pause claude and codex | pause claude, codex, gemini | pause fleet except claude
stop claude codex | stop fleet except claude | stop task 7 8 | stop claude for 2h | stop claude --all
tell claude and codex go | bypass 30m for claude hotfix | bypass 30m claude | bypass 30m task 8 hotfix
bypass 1h 2 | budget set 150,50 | budget set 5 page 2 | budget set 99999999999 | help budget zebra
spend by agent by model | spend today 7d | spend for agent claude and agent codex | promises over 5 over 6
decision withdraw 3 no longer true | decision withdraw 3 and 4 | decision withdraw all | decision withdrw 3
decision revoke 3 | decision edit 3 use tabs | decision delete | decision list acme/api | decision #3 is wrong
decision for acme/api use tabs | decision use tabs --projct acme/api | decision pass --project to gcloud
decision --project acme/api use tabs --project acme/web | decision --project acme/api and acme/web use tabs
decision https://acme.slack.com/archives/C1/p1700000000000100 too | decisions 3 | decisions withdraw
decisions --project | decisions --mine | decisions acme/api acme/web | conflicts --mine | conflicts all api
search deploy -staging | search deploy OR release | search deploy from:claude | search --project acme/api tabs
"""


def test_each_line_is_understood_whole(meaning):
    assert {line: meaning(line) for line in UNDERSTOOD} == UNDERSTOOD
    assert meaning("task list all")[0] == "tasks.list"


def test_a_list_is_the_same_with_the_word_list_or_all(meaning):
    for command in ("approvals", "priority", "sources", "tokens"):
        assert meaning(f"{command} list") == meaning(f"{command} all") == meaning(command) is not None


def test_each_near_miss_is_refused(meaning):
    lines = [line.strip() for line in REFUSED.strip().replace("\n", "|").split("|")]
    assert {line: meant for line in lines if (meant := meaning(line))} == {}


def test_a_refusal_shows_the_right_form_and_changes_nothing(slack, towline, fleet):
    before = towline.events()
    for line, form in (
        ("task delete 8", "/towline task cancel"),
        ("task git push --force", "whole text in quotes: /towline task “"),
        ("retry 8", "/towline task retry"),
        ("lease 2h deploy", "/towline lease RESOURCE [30m]"),
        ("pause claude codex", "/towline pause fleet|AGENT"),
    ):
        assert form in ask(slack, line)
    assert towline.events() == before


# Words of one kind can stand for each other, and no two of them mean the same.
KINDS = {
    "AGENT": ["scout", "planner", "tester"],
    "ID": ["7", "8", "9"],
    "#ID": ["#7", "#8", "#9"],
    "TIME": ["10m", "20m", "15m"],
    "USD": ["$50", "$70", "$90"],
    "WORD": ["zebra", "quartz", "violin"],
    "GROUP": ["owner", "project", "identity"],
    "PERIOD": ["yesterday", "today", "2026-03"],
    "DAY": ["monday", "friday", "sunday"],
    "CLOCK": ["8:30", "17:45", "6:15"],
    "STATE": ["failed", "ready", "waiting"],
    "OPTION": ["--zebra", "--quartz", "--violin"],
}
FORMS = """
agents AGENT | approvals ID | break WORD WORD | budget set USD, per TIME, for agent AGENT
budget remove, per TIME, for project WORD | budget for model WORD | bypass agent AGENT, TIME, WORD
bypass task ID, TIME, WORD | bypass end, agent AGENT | conflicts WORD | explain WORD
labour, by GROUP, over USD, PERIOD | lease WORD, and WORD, TIME, WORD, --wait TIME | leases WORD
ledger check | pause AGENT, TIME, WORD | priority AGENT ID | project WORD
promises, over USD, by GROUP | schedule remove ID
query WORD | release WORD | replay 0123456789ab | reprice WORD | resume AGENT | schedule DAY, CLOCK, WORD
sources WORD | spend, by GROUP, for agent AGENT, TIME | spend, PERIOD, for task ID | stats TIME
stop AGENT, WORD | stop task ID, WORD | task, --for AGENT, --max USD, --after ID, --project WORD, WORD
task, --every DAY CLOCK, --estimate USD, WORD | task cancel #ID, WORD | task ID after ID
task retry #ID, --max USD | task take ID, TIME | task unassign ID | task ID | tasks, STATE, AGENT
task assign ID AGENT | tell AGENT WORD | search WORD, WORD | decisions, for WORD
decision, --project WORD, WORD, WORD | decision withdraw ID
"""
_FORMS = [form.strip().split(", ") for form in FORMS.strip().replace("\n", "|").split("|")]
_FORMS += [[name] for name in sorted(COMMANDS - {form[0].split()[0] for form in _FORMS})]
_CLAUSES = sorted({*KINDS, *(clause for form in _FORMS for clause in form[1:])})


@st.composite
def templates(draw, form):
    """A way to write a command, with clauses left out, repeated, moved, or borrowed from another command."""
    head, *clauses = form
    for _ in range(draw(st.integers(0, 3))):
        at = draw(st.integers(0, len(clauses)))
        new = st.sampled_from(form[1:] or _CLAUSES) | st.sampled_from(_CLAUSES)
        clauses[at : at + draw(st.integers(0, 1))] = draw(st.lists(new, max_size=1))
    return " ".join([head, *clauses]).split()


def test_no_word_of_any_command_is_ignored(meaning):
    """If a line is accepted, then changing any one of its values changes what it does, or has it refused."""
    obeyed = set()

    @settings(max_examples=12, suppress_health_check=list(HealthCheck))
    @given(st.data())
    def check(form, data):
        template = data.draw(templates(form))
        words = [data.draw(st.sampled_from(KINDS[each][:2])) if each in KINDS else each for each in template]
        if (meant := meaning(" ".join(words))) is None:
            return
        obeyed.add(template[0])
        for at, kind in enumerate(template):
            if kind in KINDS:
                changed = " ".join([*words[:at], KINDS[kind][2], *words[at + 1 :]])
                assert meaning(changed) != meant, f"{words[at]} is ignored in: {' '.join(words)}"

    for form in _FORMS:
        check(form)
    assert obeyed == COMMANDS, "A command that needs arguments needs a line in FORMS."
