"""What one reply costs."""

import pytest

from sayso import Price, Usage
from sayso.policy.prices import measure

PRICE = Price(input=10, output=20, cache_read=1, cache_write=100)


def usage(sent, received=0, **details):
    return {"input_tokens": sent, "output_tokens": received, "input_token_details": details}


@pytest.mark.parametrize(
    ("details", "write_price"),
    [
        ({"cache_creation": 418}, 3.75),
        ({"cache_creation": 0, "ephemeral_5m_input_tokens": 418, "ephemeral_1h_input_tokens": 0}, 3.75),
        ({"cache_creation": 0, "ephemeral_1h_input_tokens": 418}, 6),
    ],
)
def test_each_part_of_anthropic_input_has_its_own_price(details, write_price):
    counts = usage(1532, cache_read=1111, **details)
    cost = measure(counts, model="claude-sonnet-4-5-20250929", provider="anthropic", prices={})
    assert cost.tokens == 1532
    assert cost.usd == pytest.approx((3 * 3 + 1111 * 0.3 + 418 * write_price) / 1e6)


def test_cached_openai_tokens_count_once():
    cost = measure(usage(1000, cache_read=800), model="gpt-4o", provider="openai", prices={})
    assert (cost.tokens, cost.usd) == (1000, pytest.approx((200 * 2.5 + 800 * 1.25) / 1e6))


@pytest.mark.parametrize("key", ["gpt-4o", "GPT-4o", "openai:gpt-4o", "gpt-*"])
def test_the_policys_own_price_comes_first(key):
    prices = {"*": Price(input=0, output=0), key: PRICE}
    counts = usage(100, 10, flex_cache_read=30, cache_creation=20)
    cost = measure(counts, model="gpt-4o", provider="openai", prices=prices)
    assert cost.usd == pytest.approx((50 * 10 + 30 * 1 + 20 * 100 + 10 * 20) / 1e6)


def test_a_model_with_no_known_price_is_counted_as_unpriced():
    assert measure(usage(5, 5), model="mine", provider="openai", prices={}) == Usage(
        tokens=10, replies=1, unpriced=1
    )
    assert measure({"input_tokens": 1}, model="mine", provider="openai", prices={}).unpriced
    assert measure({"input_tokens": 1}, model="gpt-4o", provider="ollama", prices={}).unpriced
    assert not measure({"input_tokens": 1}, model="mine", provider="openai", prices={"mine": PRICE}).unpriced
    assert not measure(
        {"input_tokens": 1}, model="gemini-2.5-pro", provider="google_genai", prices={}
    ).unpriced


@pytest.mark.parametrize("counts", [None, {}, usage(0), usage(-5), usage("many"), usage(float("nan"))])
def test_a_reply_with_no_usable_figures_is_counted_as_uncounted(counts):
    assert measure(counts, model="gpt-4o", provider="openai", prices={}) == Usage(replies=1, uncounted=1)


def test_figures_that_do_not_add_up_are_still_priced():
    counts = usage(10, cache_read=50, ephemeral_1h_input_tokens=50) | {"total_tokens": 30}
    cost = measure(counts, model="claude-sonnet-4-5", provider="anthropic", prices={})
    assert (cost.tokens, cost.usd) == (30, pytest.approx((10 * 0.3 + 20 * 15) / 1e6))


def test_an_estimate_costs_nothing_and_says_that_it_is_one():
    cost = measure(usage(7, 3), model="offline", provider=None, prices={}, estimated=True)
    assert cost == Usage(tokens=10, replies=1, estimated=True)
