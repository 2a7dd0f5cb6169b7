"""Reads `towline.toml`. This stands apart from `app`, so that a query on a file loads no server code."""

import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from towline.core.approvals.config import ApprovalsConfig
from towline.core.base.config import Config
from towline.core.base.errors import CannotStart
from towline.core.conflicts.config import ConflictsConfig
from towline.core.conversation.config import ConversationConfig
from towline.core.gateway.config import GatewayConfig
from towline.core.hooks.config import HooksConfig
from towline.core.identity.config import IdentityConfig
from towline.core.leases.config import LeasesConfig
from towline.core.ledger.config import LedgerConfig
from towline.core.query.config import QueryConfig
from towline.core.store.config import LimitsConfig
from towline.core.tasks.config import TasksConfig

PARTS = (
    LimitsConfig,
    IdentityConfig,
    ConversationConfig,
    LeasesConfig,
    LedgerConfig,
    TasksConfig,
    ApprovalsConfig,
    ConflictsConfig,
    HooksConfig,
    GatewayConfig,
    QueryConfig,
)


def parse_config(document: Mapping[str, Any] | None = None, path: Path = Path("towline.toml")) -> Config:
    """Check a config. `path` names it in errors, and relative paths in it start from that file's folder."""
    return Config(PARTS, document or {}, path)


def read_config(path: Path) -> Config:
    try:
        return parse_config(tomllib.loads(path.read_text(encoding="utf-8-sig")), path)
    except OSError as error:
        raise CannotStart(f"Cannot read {path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise CannotStart(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except (ValueError, RecursionError) as error:
        raise CannotStart(f"{path} is not valid TOML: {error}") from None
