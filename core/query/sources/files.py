"""What all files share: noticing a change, and turning bytes into text."""

import hashlib
import os
import stat
import time
from collections.abc import Hashable
from pathlib import Path

from towline.core.query.sources.config import Reading
from towline.core.query.sources.model import Remark, SourceError
from towline.core.query.sources.stage import Reader

MAX_FILE_BYTES = 2 * 1024**3
# The coarsest file systems keep times to two seconds, so a rewrite sooner than this may not move them.
SETTLE_NANOS = 3 * 10**9
# Left to choose among all encodings, the library takes small Western files for Central European ones.
USUAL_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]


def file_status(path: Path) -> os.stat_result:
    status = path.stat()
    if not stat.S_ISREG(status.st_mode):
        raise SourceError("Its `path` is not a file.")
    return status


def stamp(status: os.stat_result) -> Hashable:
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


class FileReader(Reader):
    max_bytes = MAX_FILE_BYTES

    def __init__(self, settings: Reading, path: Path) -> None:
        super().__init__(settings)
        self.path = path
        self._settled: Hashable = None
        self._digest = b""

    def version(self) -> Hashable:
        now = time.time_ns()
        status = file_status(self.path)
        if status.st_size > self.max_bytes:
            raise SourceError(
                f"The file is larger than the limit of {self.max_bytes // 1024**2:,} MB.", code="too_large"
            )
        if stamp(status) != self._settled:
            with self.path.open("rb") as file:
                self._digest = hashlib.file_digest(file, "sha256").digest()
            self._settled = stamp(status) if abs(now - status.st_ctime_ns) > SETTLE_NANOS else None
        return self._digest

    def text(self) -> tuple[str, list[Remark]]:
        """The file's text, and a note if its encoding was assumed."""
        from charset_normalizer import from_bytes

        chosen = self.settings.encoding
        match = from_bytes(
            self.path.read_bytes(),
            cp_isolation=[chosen.removesuffix("-sig")] if chosen else USUAL_ENCODINGS,
            # Judged by looks, a short UTF-8 file can lose to its own mojibake. So only validity counts.
            steps=1,
            chunk_size=1,
            threshold=10,
            preemptive_behaviour=False,
        ).best()
        if match is None:
            raise SourceError(
                f"The file is not {chosen or 'UTF-8, UTF-16 or Windows-1252'} text. Set `encoding` to "
                "the one it was saved in, or `format` if it is not text."
            )
        assumed = not chosen and match.encoding == "cp1252"
        note = Remark.plain("Read as Windows-1252. If letters look wrong, set `encoding`.")
        return str(match), [note] if assumed else []
