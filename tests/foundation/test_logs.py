import json
import subprocess
import sys

SECRET = "a-signing-secret"
TOKEN = "tow_" + "a" * 43
START = f"""
import logging, structlog
from towline.cli import logs
logs.configure(secrets=[{SECRET!r}, "short"])
"""


def run(code, **options):
    return subprocess.run([sys.executable, "-c", START + code], text=True, check=True, **options)


def test_a_secret_is_hidden_whoever_logs_it():
    code = f"""
try:
    raise ValueError("short {SECRET} {TOKEN}")
except ValueError as error:
    structlog.get_logger().exception("Ours", cause=str(error))
    logging.getLogger("library").exception("Theirs: %s", error)
"""
    log = run(code, capture_output=True).stderr
    hidden = "short [secret hidden] [secret hidden]"
    ours, theirs = map(json.loads, log.splitlines())
    assert (ours["cause"], theirs["event"]) == (hidden, f"Theirs: {hidden}")
    assert ours["exception"].endswith(hidden) and theirs["exception"].endswith(hidden)
