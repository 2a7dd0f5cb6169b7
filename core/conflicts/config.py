import fnmatch
import re
from functools import cached_property
from typing import Annotated

from pydantic import Field, StringConstraints

from towline.core.base.config import ConfigPart, Section

LOCK_FILES = ("*.lock", "*.lockb", "*.lockfile", "*-lock.json", "*-lock.yaml", "*.lock.hcl", "go.sum")

FilePattern = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=200)]


class ConflictSettings(Section):
    ignore: list[FilePattern] = Field(default=list(LOCK_FILES), max_length=200)
    """Files that are never compared. A pattern matches a file or a folder, at any depth."""
    abandoned_days: int = Field(default=7, ge=1, le=365)
    """A branch that nobody has worked on for this long is forgotten."""

    def ignores(self, path: str) -> bool:
        return bool(self.ignore and self._ignored.match(f"/{path}/"))

    @cached_property
    def _ignored(self) -> re.Pattern[str]:
        return re.compile("|".join(fnmatch.translate(f"*/{_bare(pattern)}/*") for pattern in self.ignore))


def _bare(pattern: str) -> str:
    return pattern.removeprefix("./").removeprefix("**/").strip("/")


class ConflictsConfig(ConfigPart):
    conflicts: ConflictSettings = ConflictSettings()
