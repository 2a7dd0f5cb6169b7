"""Fresh random inputs."""

import json
import random
import secrets
import uuid
from datetime import UTC, datetime, timedelta
from pathlib import Path

import duckdb

MODELS = ("claude-sonnet-4-5-20250929", "claude-haiku-4-5-20251001", "claude-opus-4-1-20250805")


def sales(folder: Path, rows: int) -> Path:
    path = folder / f"sales-{secrets.token_hex(4)}.csv"
    with duckdb.connect() as connection:
        connection.sql(
            f"""SELECT range AS id, DATE '2025-01-01' + (random() * 700)::INT AS day,
            ['North', 'South', 'East', 'West', 'Central', 'Islands'][1 + floor(random() * 6)::INT] AS region,
            'product ' || (random() * 200)::INT AS product, (random() * 100000)::INT AS units,
            (random() * 5000)::DECIMAL(9, 2) AS revenue FROM range({rows})"""
        ).write_csv(str(path))
    return path


def sum_by_region() -> dict[str, object]:
    """A question that no cache has seen, which keeps at least half of the rows."""
    condition = {
        "column": "units",
        "op": "between",
        "value": [random.randrange(25_000), random.randrange(75_000, 100_000)],
    }
    spec = {"source": "sales", "metric": "revenue", "aggregation": "sum", "group_by": "region"}
    return {"version": "1", "kind": "query", "spec": spec | {"filter": {"conditions": [condition]}}}


def usage() -> dict[str, int]:
    return {
        "input_tokens": random.randrange(1, 50),
        "cache_creation_input_tokens": random.randrange(4_000),
        "cache_read_input_tokens": random.randrange(100_000),
        "output_tokens": random.randrange(1, 1_500),
    }


def claude_code_usage() -> dict[str, object]:
    counts = usage()
    writes = {
        "ephemeral_5m_input_tokens": counts["cache_creation_input_tokens"],
        "ephemeral_1h_input_tokens": 0,
    }
    return {**counts, "cache_creation": writes, "service_tier": "standard"}


def transcript(path: Path, megabytes: float, wordiness: float = 1) -> Path:
    """A Claude Code session: each response is two rows, and is followed by a tool's result."""
    path.parent.mkdir(parents=True, exist_ok=True)
    at = datetime.now(UTC) - timedelta(days=random.uniform(10, 30))
    common = {"isSidechain": False, "cwd": "/home/dev/api", "sessionId": path.stem, "version": "2.1.0"}
    with path.open("w") as file:

        def row(kind: str, message: dict[str, object], **more: object) -> None:
            stamp = at.isoformat(timespec="milliseconds").replace("+00:00", "Z")
            fields = {
                **common,
                "type": kind,
                "message": message,
                "uuid": str(uuid.uuid4()),
                "timestamp": stamp,
                **more,
            }
            file.write(json.dumps(fields, separators=(",", ":")) + "\n")

        while file.tell() < megabytes * 1e6:
            at += timedelta(seconds=random.uniform(1, 20))
            name = secrets.token_hex(12)
            response = {
                "id": f"msg_{name}",
                "type": "message",
                "role": "assistant",
                "model": random.choice(MODELS),
                "usage": claude_code_usage(),
            }
            for _ in range(2):
                content = [{"type": "text", "text": "word " * random.randrange(round(150 * wordiness))}]
                row("assistant", response | {"content": content}, requestId=f"req_{name}")
            result = [
                {
                    "type": "tool_result",
                    "content": "a line of code\n" * random.randrange(round(500 * wordiness)),
                }
            ]
            row("user", {"role": "user", "content": result})
    return path
