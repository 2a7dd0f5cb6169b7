"""Other programs' settings files: read whole, changed in memory, and written back in their own style."""

import json
import os
import re
import stat
import tomllib
from contextlib import suppress
from pathlib import Path
from typing import Any

import tomlkit

from towline.sdk.errors import ClientError
from towline.sdk.home import write_private

Table = dict[str, Any]


class SettingsError(ClientError):
    code = "bad_settings"


class SettingsFile:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._is_toml = path.suffix == ".toml"
        try:
            self._text = path.read_bytes().decode("utf-8-sig") if path.exists() else ""
            self.document, self._before = self._parse(), self._parse()
        except OSError as error:
            raise self.refusal(f"cannot be read ({error.strerror})") from None
        except UnicodeDecodeError:
            raise self.refusal("is not UTF-8 text") from None
        except (json.JSONDecodeError, tomllib.TOMLDecodeError) as error:
            kind = "valid TOML" if self._is_toml else "plain JSON, which has no comments or trailing commas"
            raise self.refusal(f"is not {kind}: {error}") from None

    def _parse(self) -> Table:
        if self._is_toml:
            return tomllib.loads(self._text)
        document = json.loads(self._text if self._text.strip() else "{}")
        if not isinstance(document, dict):
            raise self.refusal("does not hold a JSON object")
        return document

    def refusal(self, problem: str) -> SettingsError:
        return SettingsError(f"{self.path} {problem}. Nothing was changed. Mend it and run this again.")

    def table(self, key: str) -> Table:
        """A top-level table to change. Hand it back with `put`."""
        table = self.document.get(key)
        if table is None:
            return {}
        if not isinstance(table, dict):
            raise self.refusal(f"has a {key!r} that is not a table of names")
        return table

    def put(self, key: str, table: Table) -> None:
        if table and self.document.get(key) is None:
            self.document[key] = table
        elif not table and self._before.get(key):
            self.document.pop(key, None)

    @property
    def changed(self) -> bool:
        return self.document != self._before

    def save(self) -> None:
        # A dotfiles manager's link must stay a link.
        target = self.path.resolve()
        text = self._render()
        try:
            if text.strip() in ("", "{}") and not self.path.is_symlink():
                target.unlink()
                return
            mode = stat.S_IMODE(target.stat().st_mode) if target.exists() else 0o600
            write_private(target, text)
            target.chmod(mode)
        except OSError as error:
            raise SettingsError(f"Cannot write {self.path}: {error.strerror}.") from None

    def check_writable(self) -> None:
        """Raise now what `save` would, before any other file is touched."""
        if self.changed:
            if self.path.exists() and not os.access(self.path, os.W_OK):
                raise self.refusal("is read-only")
            self._render()

    def _render(self) -> str:
        if self._is_toml:
            text = self._toml()
        else:
            indent = re.search(r'^([ \t]+)"', self._text, re.MULTILINE)
            text = json.dumps(self.document, indent=indent[1] if indent else 2, ensure_ascii=False)
            # JavaScript leaves half a character behind when it cuts a string, and UTF-8 cannot hold that.
            text = text.encode(errors="backslashreplace").decode()
        text = text.rstrip() + "\n"
        return re.sub(r"\r?\n", "\r\n", text) if "\r\n" in self._text else text

    def _toml(self) -> str:
        """tomlkit keeps comments, but a table added among dotted keys can swallow the keys after it."""
        edited = tomlkit.parse(self._text)
        _apply(edited, self._before, self.document)
        appended = (
            f"{self._text.rstrip()}\n\n{tomlkit.dumps(_additions(self._before, self.document))}".lstrip()
        )
        for text in (appended, tomlkit.dumps(edited)):
            with suppress(tomllib.TOMLDecodeError):
                if tomllib.loads(text) == self.document:
                    return text
        raise self.refusal("is laid out so that editing it would change other settings")


def _apply(target: Any, before: Table, after: Table) -> None:
    for key in before.keys() - after.keys():
        del target[key]
    for key, value in after.items():
        if isinstance(value, dict) and isinstance(before.get(key), dict):
            _apply(target[key], before[key], value)
        elif before.get(key) != value:
            target[key] = value


def _additions(before: Table, after: Table) -> Table:
    return {
        key: _additions(before[key], value) if isinstance(before.get(key), dict) else value
        for key, value in after.items()
        if before.get(key) != value
    }
