"""Words without their commonest endings, so that the forms of one word meet.

Stems are stored in the index. A change here needs a migration that sets every entry's `terms` to null.
"""

import re
from functools import lru_cache

_ENDINGS = [
    re.compile(pattern)
    for pattern in (
        # English
        r"(?<=[a-z]{2}[a-hj-rtv-z])s$",
        r"(?<=[a-z]{3})(?<!str)(?:ing|(?<!e)ed)$",
        r"(?<=[a-z]{5})(?:ment|ion)$",
        r"(?<=[a-z]{4})(?:ie|[eiy])$|(?<=[a-z]{2}x)e$",
        r"(?<=[a-z]{2}([bdgmnprt]))\1$",
        # Russian and Ukrainian
        r"(?<=[а-яі]{3})(?:[аяыи]ми|[ое]го|[ое]му|[ое]в|[аяоеыи][мх]|[аеиоуыьэюяіє]+)$",
        # Greek
        r"(?<=[α-ω]{3})[αεηιουω]+[σν]?$",
    )
]
"""Each is taken off in turn, if enough of the word stands before it."""


@lru_cache(maxsize=20_000)
def stem(word: str) -> str:
    """Takes a word in lower case, without accents."""
    for ending in _ENDINGS:
        word = ending.sub("", word)
    return word
