"""Searching a million messages, over HTTP, on both databases."""

import asyncio
import random
import string
import sys
import tempfile
import time
from collections.abc import Iterator
from functools import partial
from itertools import accumulate, islice
from pathlib import Path

from benchmarks import servers
from benchmarks.measure import Figure, Row, run
from benchmarks.servers import BIN, Server
from tests.support.postgres import Cluster
from towline.core.app import open_store
from towline.core.config_file import parse_config
from towline.core.conversation.threads.channels import ensure_channel, team_channel
from towline.core.conversation.threads.messages import Author, add_message
from towline.core.memory.indexing import index_changes
from towline.core.store.sqlite import FILE_NAME, Sqlite
from towline.core.store.transaction import Tx

MESSAGES = 1_000_000
WORDS_EACH = 20
REPEATS = 9
PROMISED_MS = 50

_dice = random.Random(19)
WORDS = ["".join(_dice.choices(string.ascii_lowercase, k=_dice.randint(4, 9))) for _ in range(50_000)]
CHINESE = ["".join(chr(_dice.randrange(0x4E00, 0x5A00)) for _ in range(2)) for _ in range(5_000)]
SEARCHES = {
    "the commonest word": WORDS[0],
    "a rare word": WORDS[-1],
    "a word that is nowhere": "unheardof",
    "a common and a rare word": f"{WORDS[0]} {WORDS[-1]}",
    "five common words": " ".join(WORDS[10:15]),
    "the beginning of words": f"{WORDS[500][:3]}*",
    "a phrase of common words": f'"{WORDS[20]} {WORDS[30]}"',
    "a Chinese word": CHINESE[100],
    "two common Chinese words": " ".join(CHINESE[10:12]),
    "a word that is common only in another channel": "confidential",
}


def _messages() -> Iterator[tuple[bool, str]]:
    """Words follow Zipf's law. A tenth of the messages are Chinese, and a tenth are in another channel."""
    weights = list(accumulate(1 / rank for rank in range(1, len(WORDS) + 1)))
    chinese_weights = weights[: len(CHINESE)]
    for number in range(MESSAGES):
        if number % 10 == 0:
            text = "".join(_dice.choices(CHINESE, cum_weights=chinese_weights, k=WORDS_EACH))
        else:
            text = " ".join(_dice.choices(WORDS, cum_weights=weights, k=WORDS_EACH))
        yield (True, f"{text} confidential") if number % 10 == 1 else (False, text)


def _store(tx: Tx, messages: list[tuple[bool, str]]) -> None:
    team, other = team_channel(tx).id, ensure_channel(tx, "other").id
    for is_private, text in messages:
        add_message(tx, other if is_private else team, None, Author("person", "slack:U1", "Ada", ""), text)
    tx.unfinished = True
    while tx.unfinished:
        index_changes(tx)


async def _fill(data: Path) -> None:
    messages = _messages()
    async with open_store(Sqlite(data / FILE_NAME), parse_config()) as store:
        while some := list(islice(messages, 1_000)):
            await store.write(partial(_store, messages=some))


async def _time(agent: Server, name: str) -> Figure:
    figure = Figure(name, "ms")
    for _ in range(REPEATS):
        started = time.perf_counter()
        answer = await agent.call("messages.search", text=SEARCHES[name])
        figure.values.append(1000 * (time.perf_counter() - started))
        assert answer["complete"]
        await asyncio.sleep(0.01)
    print(f"{name}: {figure.median:.1f} ms, {answer['total']} found", file=sys.stderr)
    return figure


async def _slowest(database: str, environment: dict[str, str]) -> Row:
    async with servers.towline("", environment) as admin:
        [agent] = await admin.agents(1, "searcher")
        slowest = max([await _time(agent, name) for name in SEARCHES], key=lambda figure: figure.median)
    work = f"The slowest of {len(SEARCHES)} searches ({slowest.name}), {MESSAGES:,} messages, {database}"
    return Row(work, Figure("Towline", "ms", slowest.values), Figure("the limit", "ms", [PROMISED_MS]), 1)


async def measure() -> list[Row]:
    with tempfile.TemporaryDirectory(dir=servers.SCRATCH) as scratch:
        on_sqlite = {"TOWLINE_DATA_DIR": f"{scratch}/data"}
        await _fill(Path(scratch, "data"))
        rows = [await _slowest("SQLite", on_sqlite)]
        cluster = Cluster()
        try:
            url, environment = cluster.url(cluster.create_database()), servers.bare_environment(Path(scratch))
            run([BIN / "towline", "move-to-postgres", url], environment | on_sqlite)
            run([cluster.binaries / "vacuumdb", "--analyze", "-d", url], environment)
            return [*rows, await _slowest("PostgreSQL", {"TOWLINE_DATABASE_URL": url})]
        finally:
            cluster.remove()
