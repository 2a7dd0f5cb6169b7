"""Turns a file's bytes into text."""

import gzip
import io
import re
import zlib
from contextlib import suppress

from charset_normalizer import from_bytes

from towline.core.query.sources import files
from towline.core.query.sources.config import Reading
from towline.core.query.sources.files import File
from towline.core.query.sources.model import Doubt, Remark, SourceError, shown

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


def _unpacked(file: File) -> bytes:
    content = file.read(0, file.size)
    if not file.name.lower().endswith(".gz"):
        return content
    unpacked = io.BytesIO()
    try:
        with gzip.open(io.BytesIO(content)) as packed:
            while piece := packed.read(2**22):
                unpacked.write(piece)
                files.check_size(unpacked.tell(), files.MAX_FILE_BYTES, "The unpacked file is")
    except (EOFError, zlib.error, gzip.BadGzipFile):
        raise SourceError("The file is not gzip, or is damaged or cut short. Write it again.") from None
    return unpacked.getvalue()


def text_of(file: File, settings: Reading) -> tuple[str, list[Remark], list[Doubt]]:
    """The file's text, with a note if its encoding was assumed, or a doubt if that is not evident."""
    chosen = settings.encoding
    match = from_bytes(
        _unpacked(file),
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
    # These encodings have only ASCII's bytes, so they are valid as UTF-8 too.
    if not chosen and "\x1b$" in text:
        raise SourceError("The file has ISO 2022's escape codes. Set `encoding` (such as iso-2022-jp).")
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
