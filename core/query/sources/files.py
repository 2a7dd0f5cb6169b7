"""What all files share: noticing a change, waiting for a writer, and turning bytes into text."""

import fcntl
import hashlib
import os
import re
import signal
import stat
import sys
import time
from collections.abc import Hashable
from contextlib import suppress
from pathlib import Path

from towline.core.query.sources.config import Reading
from towline.core.query.sources.model import Doubt, Remark, SourceError, shown
from towline.core.query.sources.stage import Reader

MAX_FILE_BYTES = 2 * 1024**3
# The coarsest file systems keep times to two seconds, so a rewrite sooner than this may not move them.
SETTLE_NANOS = 3 * 10**9
QUIET_SECONDS = 2.0
"""How long a file must go unwritten before it is read."""
NEW_FILE_QUIET_SECONDS = 0.25
"""The same for a file that was not changed in place, and that no program has open for writing."""
OPEN_QUIET_SECONDS = 60.0
"""The same while a program has it open for writing."""
MAX_WAIT_SECONDS = 4.0

# Left to choose among all encodings, the library takes small Western files for Central European ones.
USUAL_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]
LEGACY_ENCODINGS = ("cp1252", "cp1250", "cp1254", "cp1251", "gb18030", "cp950", "cp932", "cp949")
_NOT_WESTERN = re.compile(r"[À-ÿ]{3}|[¡-¿×÷ƒ‚][¡-ÿ]|[À-ÿ][¡-¾]|[A-Za-z][£¥³¹¿±¶¼¾ƒ][a-z]")
"""Runs of accents and symbols, which is how other alphabets look in Windows-1252."""
_UNSURE_LETTERS = "".join(
    bytes([code]).decode("cp1252")
    for code in range(0xC0, 0x100)
    if bytes([code]).decode("cp1252") != bytes([code]).decode("cp1250")
)
_UNSURE = re.compile(
    f"(?!ão|ÃO|õe|ñ[aeiouó]|Ñ[AEIOU])[{_UNSURE_LETTERS}]|[ŒœŸ¥£¹³¾¯](?=[A-Za-z])|[a-z]{{2}}[¹³¾œŸ¿]"
)
"""Letters that are others in Central Europe, as `ø` is `ř`. But `é` and `ü` are the same there, and no word
has `ăo` for `ão`, or `ńa` for `ña`."""


def file_status(path: Path) -> os.stat_result:
    status = path.stat()
    if not stat.S_ISREG(status.st_mode):
        raise SourceError("Its `path` is not a file.")
    return status


def stamp(status: os.stat_result) -> Hashable:
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def being_written() -> SourceError:
    return SourceError(
        "The file is being written. Ask again when that is done or, for a log, set `growing` to true.",
        code="source_changing",
    )


def _has_a_writer(path: Path) -> bool | None:
    """Linux refuses a read lease on a file that is open for writing. None where that cannot be asked."""
    if sys.platform != "linux":
        return None
    with path.open("rb") as file:
        try:
            # A writer that arrives before the file is closed raises a signal. This one is ignored.
            fcntl.fcntl(file, fcntl.F_SETSIG, signal.SIGURG)
            fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_RDLCK)
        except BlockingIOError:
            return True
        except OSError:
            return None
    return False


class FileReader(Reader):
    max_bytes = MAX_FILE_BYTES
    has_lines = False
    """Whether the start of such a file is a table too."""

    def __init__(self, settings: Reading, path: Path) -> None:
        super().__init__(settings)
        self.path = path
        self._seen: os.stat_result | None = None
        self._settled: Hashable = None
        self._digest = b""
        self._whole_lines: bytes | None = None
        """What a growing file held at the last `version()`."""

    def version(self) -> Hashable:
        is_growing = self.settings.growing and self.has_lines
        status = file_status(self.path) if is_growing else self._wait_until_quiet()
        now = time.time_ns()
        if status.st_size > self.max_bytes:
            raise SourceError(
                f"The file is larger than the limit of {self.max_bytes // 1024**2:,} MB.", code="too_large"
            )
        if is_growing:
            content = self.path.read_bytes()
            self._whole_lines = content[: content.rfind(b"\n") + 1]
            return hashlib.sha256(self._whole_lines).digest()
        if stamp(status) != self._settled:
            with self.path.open("rb") as file:
                self._digest = hashlib.file_digest(file, "sha256").digest()
            self._settled = stamp(status) if abs(now - status.st_ctime_ns) > SETTLE_NANOS else None
        self._seen = status
        self.check_unchanged()
        return self._digest

    def can_read_again(self, version: Hashable) -> bool:
        return self._whole_lines is not None or super().can_read_again(version)

    def check_unchanged(self) -> None:
        if self._seen and stamp(file_status(self.path)) != stamp(self._seen):
            raise being_written()

    def _wait_until_quiet(self) -> os.stat_result:
        """Half of a file is often a good table, so only time tells it from the whole."""
        started = time.monotonic()
        first = status = file_status(self.path)
        while not (self._seen and stamp(status) == stamp(self._seen)):
            waited = time.monotonic() - started
            untouched = stamp(status) == stamp(first)
            # A file's time may be ahead of this machine's clock.
            age = max(time.time() - status.st_mtime, waited if untouched else 0)
            writer = _has_a_writer(self.path) if age < OPEN_QUIET_SECONDS else False
            in_place = not untouched or (self._seen and self._seen.st_ino == status.st_ino)
            is_new = writer is False and not in_place
            if not writer and age >= (NEW_FILE_QUIET_SECONDS if is_new else QUIET_SECONDS):
                break
            if waited > MAX_WAIT_SECONDS:
                raise being_written()
            time.sleep(0.05)
            status = file_status(self.path)
        return status

    def text(self) -> tuple[str, list[Remark], list[Doubt]]:
        """The file's text, with a note if its encoding was assumed, or a doubt if that is not evident."""
        from charset_normalizer import from_bytes

        chosen = self.settings.encoding
        match = from_bytes(
            self.path.read_bytes() if self._whole_lines is None else self._whole_lines,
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
        text = str(match)
        if chosen or match.encoding != "cp1252":
            return text, [], []
        if odd := _NOT_WESTERN.search(text) or _UNSURE.search(text):
            return text, [], [_encoding_doubt(text, odd.start())]
        return text, [Remark.plain("Read as Windows-1252.")], []


def _encoding_doubt(text: str, offset: int) -> Doubt:
    """Each choice shows the odd word as that encoding spells it."""
    start = max(text.rfind(mark, 0, offset) for mark in '\n\r\t ,;"') + 1
    word = re.split(r'[\s,;"]', text[start : start + 60], flags=re.ASCII)[0]
    # An accent or two among plain letters is not Cyrillic or Chinese.
    is_latin = not _NOT_WESTERN.search(text) and re.search("[A-Za-z]", word)
    choices = {}
    for encoding in LEGACY_ENCODINGS[:3] if is_latin else LEGACY_ENCODINGS:
        if encoding != "cp1254" or re.search("[ðýþÐÝÞ]", text):
            with suppress(UnicodeError):
                choices[f"encoding={encoding}"] = f"{word.encode('cp1252').decode(encoding)} ({encoding})"
    line = text.count("\n", 0, offset) + 1
    bare = "The file is not UTF-8, and does not say which encoding it has"
    return Doubt(Remark(f"{bare}: line {line} may hold {shown(word)}.", f"{bare}."), choices)
