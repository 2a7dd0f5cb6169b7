"""Towline's folder on this machine, `~/.towline` unless `TOWLINE_HOME` says otherwise."""

import os
from functools import lru_cache
from pathlib import Path

ADMIN_TOKEN_FILE = "admin-token"
LOCAL_SERVER_FILE = "local-server.json"
DEFAULT_URL = "http://127.0.0.1:7420"

# The hook asks for the folder several times at each call, and parsing a path is slow.
_as_path = lru_cache(Path)


def home() -> Path:
    return _as_path(os.environ.get("TOWLINE_HOME") or os.path.expanduser("~/.towline"))  # noqa: PTH111


def default_data_dir() -> Path:
    return Path(os.environ.get("TOWLINE_DATA_DIR") or home() / "data")


def write_private(path: Path, text: str) -> None:
    """Replace a file in one step, with one that only its owner can read."""
    # Imported here because the hook reads this module at every call, and seldom writes.
    import tempfile

    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with tempfile.NamedTemporaryFile("w", encoding="utf-8", dir=path.parent, delete=False) as file:
        file.write(text)
        file.flush()
        os.fsync(file.fileno())
    Path(file.name).replace(path)
