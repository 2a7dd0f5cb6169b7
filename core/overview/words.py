_VERBS = {"was": ("was", "were"), "is": ("is", "are"), "has": ("has", "have")}


def many(count: int, noun: str, verb: str | None = None) -> str:
    """A count that agrees with its noun and verb: 1 lease was, 1,200 leases were."""
    parts = [f"{count:,}", noun and noun + "s" * (count != 1), verb and _VERBS[verb][count != 1]]
    return " ".join(part for part in parts if part)
