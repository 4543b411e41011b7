"""What one model reply cost, from the policy's own prices or else from genai-prices."""

from collections.abc import Mapping
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import Annotated, Any

from pydantic import Field

from sayso.policy.table import Table
from sayso.records import Usage

_Dollars = Annotated[float, Field(ge=0, le=10**9, strict=True)]

_PROVIDERS = {
    "google_genai": "google",
    "google_vertexai": "google",
    "google_anthropic_vertex": "google",
    "azure_openai": "azure",
    "amazon_bedrock": "aws",
    "bedrock": "aws",
    "bedrock_converse": "aws",
}
"""LangChain's names for the providers that genai-prices calls something else."""


class Price(Table):
    """Dollars for a million tokens. Cached input costs the same as `input` unless it has its own price."""

    input: _Dollars
    output: _Dollars
    cache_read: _Dollars | None = None
    cache_write: _Dollars | None = None


def measure(
    usage_metadata: Mapping[str, Any] | None,
    *,
    model: str | None,
    provider: str | None,
    prices: Mapping[str, Price],
    estimated: bool = False,
    terms: Mapping[str, str] | None = None,
) -> Usage:
    """The usage of one reply, from LangChain's figures. An `estimated` one, made offline, costs nothing.

    `terms` say how it was served, such as its `service_tier`, for the models whose listed price depends on that.
    """
    usage = usage_metadata or {}
    sent, received = _count(usage.get("input_tokens")), _count(usage.get("output_tokens"))
    # Some servers count reasoning in the total alone. It is billed as output.
    received = max(received, _count(usage.get("total_tokens")) - sent)
    if estimated:
        return Usage(tokens=sent + received, replies=1, estimated=True)
    if not sent + received:
        return Usage(replies=1, uncounted=1)

    details = usage.get("input_token_details") or {}

    def part(name: str) -> int:  # OpenAI puts the service tier in front, as in `flex_cache_read`
        return sum(_count(count) for key, count in details.items() if key.endswith(name))

    # `input_tokens` includes these. Anthropic's client zeroes `cache_creation` when it splits it by lifetime.
    read, hour = min(sent, part("cache_read")), part("ephemeral_1h_input_tokens")
    written = min(sent - read, max(part("cache_creation"), part("ephemeral_5m_input_tokens") + hour))

    if price := _own_price(model, provider, prices):
        usd = (
            (sent - read - written) * price.input
            + read * (price.input if price.cache_read is None else price.cache_read)
            + written * (price.input if price.cache_write is None else price.cache_write)
            + received * price.output
        ) / 1e6
    elif model and (listed := _listed_price(model, provider)):
        from genai_prices import Usage as Counts

        counts = Counts(
            input_tokens=sent,
            output_tokens=received,
            cache_read_tokens=read,
            cache_write_tokens=written,
            cache_write_1h_tokens=min(hour, written),
        )
        seller, product = listed
        usd = float(product.calc_price(counts, seller, price_context=terms).total_price)
    else:
        return Usage(tokens=sent + received, replies=1, unpriced=1)
    return Usage(tokens=sent + received, usd=round(usd, 12), replies=1)


def _count(value: Any) -> int:
    return int(value) if isinstance(value, int | float) and 0 < value < 10**12 else 0


def _own_price(model: str | None, provider: str | None, prices: Mapping[str, Price]) -> Price | None:
    """The price under the model's exact name, or else under the longest glob that matches it."""
    names = (f"{provider}:{model}".lower(), (model or "").lower())
    fitting = [key for key in prices if any(fnmatchcase(name, key.lower()) for name in names)]
    return prices[max(fitting, key=lambda key: (key.lower() in names, len(key)))] if fitting else None


@lru_cache(maxsize=1024)
def _listed_price(model: str, provider: str | None) -> tuple[Any, Any] | None:
    """The provider and model in genai-prices. A provider's price never stands in for another's."""
    from genai_prices.data_snapshot import get_snapshot

    seller = _PROVIDERS.get(provider, provider) if provider else None
    try:
        return get_snapshot().find_provider_model(model.removeprefix("models/"), None, seller, None)
    except LookupError:
        return None
