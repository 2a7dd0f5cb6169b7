import json

import pytest
from genai_prices.data_units import unit_data

from tests.ledger.support import HOURS
from tests.support.harness import eventually
from tests.support.price_server import price_list, price_server


@pytest.fixture
def published():
    with price_server(price_list(input_mtok=2)) as server:
        yield server


def cost(towline, name):
    usage = {"input_tokens": 1_000_000}
    answer = towline.admin("spend.record", id=name, provider="acme", model="acme-1", usage=usage)
    return answer["usd"], answer["estimated"]


def test_a_refresh_prices_new_usage_at_once_and_outlasts_a_restart(serve, published):
    towline = serve({"spend": {"prices_url": published.url}})
    assert (cost(towline, "a"), published.fetches) == (("15.00", True), 0)
    installed = towline.admin("spend.prices")
    assert "came with genai-prices" in installed["message"] and installed["as_of"] > "2026-12"
    assert "fetched today" in towline.cli("spend", "refresh-prices").stdout
    assert cost(towline, "b") == ("2.00", False)
    assert towline.admin("spend.reprice", model="acme-1")["change_usd"] == "-13.00"

    published.document = json.loads(json.dumps({"units": unit_data, "providers": price_list(input_mtok=3)}))
    towline.admin("spend.refresh_prices")
    towline.restart()
    assert (cost(towline, "c"), published.fetches) == (("3.00", False), 2)
    towline.advance(72 * HOURS)
    assert towline.admin("spend.prices")["age_days"] == 3


def test_a_fetched_list_may_have_tiers_dated_prices_and_extractors_for_new_units(serve, published):
    tiered = {"input_mtok": {"base": 1, "tiers": [{"start": 200_000, "price": 4}]}}
    [provider] = published.document = price_list()
    provider["models"][0]["prices"] = [
        {"prices": {"input_mtok": 9}},
        {"constraint": {"start_date": "2020-01-01"}, "prices": tiered},
    ]
    provider["extractors"] = [{"root": "usage", "mappings": [{"path": "dreams", "dest": "dream_tokens"}]}]
    towline = serve({"spend": {"prices_url": published.url}})
    towline.admin("spend.refresh_prices")
    assert cost(towline, "a") == ("4.00", False)


def test_a_bad_list_leaves_the_prices_as_they_were(serve, published):
    towline = serve({"spend": {"prices_url": published.url}})
    towline.admin("spend.refresh_prices")
    bad = ("a login page", [], {}, [{"id": 1}], price_list(dreams_mtok=1), price_list(input_mtok=-1))
    for number, (status, document) in enumerate(
        [(503, price_list(input_mtok=9)), *((200, one) for one in bad)]
    ):
        published.status, published.document = status, document
        assert "earlier prices stay in use" in towline.admin.fails("spend.refresh_prices")["message"], (
            document
        )
        assert cost(towline, str(number)) == ("2.00", False)


def test_a_schedule_refreshes_the_list_unasked(serve, published):
    towline = serve({"spend": {"prices_url": published.url, "refresh_prices_hours": 24}})
    eventually(lambda: towline.admin("spend.prices")["fetched"])
    assert (cost(towline, "a"), published.fetches) == (("2.00", False), 1)
