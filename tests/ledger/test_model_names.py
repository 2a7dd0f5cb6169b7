"""Searching many models' names at once finds what trying the rule on each name finds."""

import random

from towline.core.ledger.spend.catalog import ModelNames, _bare, _dashed
from towline.core.ledger.spend.tariffs import PriceBook

SPELLINGS = (
    "{}",
    "{}",
    "openai/{}",
    "us.anthropic.{}-v1:0",
    "{}-20250929",
    "{}@1",
    "own-{}-x",
    "İ{}",
    "{0}{0}",
)


def covers(catalog, text, model):
    named, listed = catalog.listed_name(text), catalog.listed_name(model)
    if named and listed and named != listed:
        return False
    if named and listed and _dashed(_bare(text)) == _dashed(named):
        return True
    return _dashed(_bare(text) if named else text) in _dashed(model)


def test_a_budget_covers_the_models_that_the_rule_gives(towline):
    catalog, dice = towline.read(lambda tx: tx.services[PriceBook].catalog), random.Random(1)
    makers = [each for each in catalog.providers if each.id in ("anthropic", "openai", "google")]
    listed = [model.id for maker in makers for model in maker.models]

    def spelt():
        name = dice.choice(SPELLINGS).format(dice.choice(listed))
        return dice.choice([name, name, name.upper(), name.replace(".", "-"), name.replace("-", ".")])

    models = list(dict.fromkeys(spelt() for _ in range(300)))
    texts = [*listed, *(spelt().lower() for _ in range(100))]
    # A text may also be a part of a name, or run from the end of one name into the next.
    joined = "".join(models).lower()
    texts += [joined[start : start + dice.randint(1, 12)] for start in dice.sample(range(len(joined)), 200)]
    names, pairs = ModelNames(catalog, models), 0
    for text in texts:
        expected = sorted(model for model in models if covers(catalog, text, model))
        assert sorted(names.covered_by(text)) == expected, text
        assert ModelNames(catalog, []).covered_by(text) == []
        pairs += len(expected)
    assert pairs > 1_000
