"""Each parser of ours on the longest text it can get, made of one short piece again and again.

That is what turns a careless pattern quadratic. Each area's own tests fuzz what its parser answers.
"""

import json
import random
import time
from contextlib import suppress

import pytest

from tests.ledger.support import claude_row
from towline.bot import render, text
from towline.bot.ui.commands import is_command
from towline.bot.ui.parser import Parser, Unclear
from towline.core.base.errors import TowlineError
from towline.core.base.models import MAX_TEXT_CHARS
from towline.core.conversation.inbox.mentions import mentions_in
from towline.core.leases.resources import Comparer, normalise
from towline.core.ledger.spend.calls import SpendRecord
from towline.core.query.language.limits import MAX_QUESTION_CHARS
from towline.core.query.language.text import parse
from towline.sdk.hook.commands import leases_for
from towline.sdk.transcripts import bulk, reader

MAX_CPU_SECONDS = 2
MAX_SLACK_CHARS = 40_000
PIECES = [
    *" \n\t\\\"'`()[]<>|&;,.:/*?@#$!=-_1aé",
    *("```", "**/", "<@U", "<!", "1h", "--", "a@", " and ", " not ", "$(", "cat <<a\n", "sh -c ", "tow_"),
]
OPENINGS = ["", "sum a where ", "a.b(", "`", '"', "<a:"]


def glob(pattern):
    Comparer().overlap(normalise(pattern), False, normalise(pattern[::-1]), False)


def command(line):
    is_command(line)
    for read in (Parser.agent, Parser.seconds, Parser.reason, lambda typed: typed.dollars("it")):
        with suppress(Unclear):
            read(Parser(line))
    Parser(line).option_anywhere("wait", Parser.seconds)


PARSERS = {
    "Slack commands": (command, MAX_SLACK_CHARS),
    "Slack's markup": (text.unescape, MAX_SLACK_CHARS),
    "pings": (text.escape, MAX_TEXT_CHARS),
    "long posts": (render.split, MAX_TEXT_CHARS),
    "mentions": (mentions_in, MAX_TEXT_CHARS),
    "questions": (parse, MAX_QUESTION_CHARS),
    "globs": (glob, 1_000),
    "shell commands": (lambda line: leases_for(line, {"git push": "push"}), 40_000),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", PARSERS)
def test_no_repetition_crashes_or_stalls_a_parser(name):
    (parser, length), chance = PARSERS[name], random.Random(name)
    mixes = ["".join(chance.choices(PIECES, k=chance.randint(2, 4))) for _ in range(40)]
    for piece in (*PIECES, *mixes):
        opening = chance.choice(OPENINGS)
        started = time.thread_time()
        with suppress(TowlineError, Unclear):
            parser((opening + piece * length)[: length - 1] + "x")
        assert time.thread_time() - started < MAX_CPU_SECONDS, (opening, piece)


@pytest.mark.parametrize("decode", [json.loads, bulk.decode])
def test_a_transcript_line_spoilt_in_any_bytes_costs_only_that_line(tmp_path, decode):
    chance, path = random.Random(3), tmp_path / "session.jsonl"
    first, middle, last = (json.dumps(claude_row(name)).encode() for name in ("first", "middle", "last"))
    for _ in range(300):
        at = chance.randrange(len(middle))
        junk = chance.choice([chance.randbytes(3), b"[" * 5_000, b"9" * 5_000, b"\\ud800", b"e999", b""])
        path.write_bytes(
            b"\n".join([first, middle[:at] + junk + middle[at + chance.randrange(3) :], last, b""])
        )
        records = reader.read(path, decode=decode).records
        assert {"msg_first", "msg_last"} <= {record["id"] for record in records}
        for record in records:
            SpendRecord.model_validate_json(json.dumps(record))
