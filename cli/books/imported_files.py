"""Remembers which transcripts have been imported, so that the next import reads only those that changed."""

import json
from contextlib import suppress
from hashlib import sha256
from pathlib import Path

from towline.sdk.errors import ApiError
from towline.sdk.home import home, write_private
from towline.sdk.hook import session
from towline.sdk.hook.link import Link
from towline.sdk.transcripts import formats

TIMEOUT_SECONDS = 60

Stamp = list[int]
"""Changes whenever its file does."""


def stamp_of(path: Path) -> Stamp:
    stat = path.stat()
    return [stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns]


class ImportedFiles:
    """The list holds a mark from the server, and counts only while the ledger still has that mark."""

    def __init__(self, link: Link) -> None:
        self._link = link
        self._file = home() / "imports" / sha256(f"{link.url} {link.token}".encode()).hexdigest()[:32]
        # Another installation of the client may find more in the same files.
        self._reader = stamp_of(Path(formats.__file__))
        saved = session.load(self._file)
        self._mark = saved.get("mark") if saved.get("reader") == self._reader else None
        self._stamps: dict[str, Stamp] = saved["files"] if self._ledger_continues() else {}

    def is_unchanged(self, path: Path) -> bool:
        with suppress(OSError):
            return self._stamps.get(str(path.absolute())) == stamp_of(path)
        return False

    def remember(self, stamps: dict[Path, Stamp]) -> None:
        """Call this once the server has booked all that these files held when they were stamped."""
        if stamps and not self._ledger_continues():
            return
        files = {path: stamp for path, stamp in self._stamps.items() if Path(path).exists()}
        files |= {str(path.absolute()): stamp for path, stamp in stamps.items()}
        # Without the list, the next import only takes longer.
        with suppress(OSError):
            write_private(
                self._file, json.dumps({"mark": self._mark, "reader": self._reader, "files": files})
            )

    def _ledger_continues(self) -> bool:
        """Exchanges the last mark for a new one."""
        request = {"previous": self._mark}
        try:
            answer = self._link.call("spend.mark_import", request, TIMEOUT_SECONDS, self._link.identity)
        except ApiError as error:
            if error.code != "unknown_operation":
                raise
            return False
        self._mark = answer["mark"]
        return bool(answer["continues"])
