"""Tells which provider's rules apply to the requests of a LangChain client."""

import os
from collections.abc import Mapping
from typing import Any, Literal
from urllib.parse import urlsplit

Dialect = Literal["anthropic", "openai", "compatible", "google", "ollama"]
"""`compatible` is any other server that speaks OpenAI's protocol, such as llama.cpp or vLLM."""

_BY_CLASS: dict[str, Dialect] = {
    "ChatAnthropic": "anthropic",
    "AzureChatOpenAI": "openai",
    "BaseChatOpenAI": "compatible",
    "ChatGoogleGenerativeAI": "google",
    "ChatOllama": "ollama",
}


def dialect_of(client: object) -> Dialect | None:
    """`None` for a client that sayso does not know. Classes go by name, as their packages may not be installed."""
    kinds = [kind.__name__ for kind in type(client).__mro__]
    dialect = next((_BY_CLASS[kind] for kind in kinds if kind in _BY_CLASS), None)
    if dialect == "compatible" and "ChatOpenAI" in kinds and is_at_openai(vars(client)):
        return "openai"
    return dialect


def is_at_openai(settings: Mapping[str, Any]) -> bool:
    """Whether a `ChatOpenAI` with these fields talks to OpenAI itself."""
    url = settings.get("openai_api_base") or os.environ.get("OPENAI_BASE_URL")
    return not url or is_under(url, "openai.com")


def is_under(url: str, domain: str) -> bool:
    return (urlsplit(url).hostname or "").endswith(f".{domain}")


def address_in(settings: Mapping[str, Any]) -> str | None:
    """The server's URL among a client's fields. Each client has its own name for it."""
    given = (settings.get(name) for name in ("openai_api_base", "anthropic_api_url", "base_url"))
    return next((each for each in given if each and isinstance(each, str)), None)


def timeout_in(settings: Mapping[str, Any]) -> float | None:
    """The timeout in seconds among a client's fields. Each client has its own name for it."""
    given = [settings.get(name) for name in ("request_timeout", "default_request_timeout", "timeout")]
    given.append((settings.get("client_kwargs") or {}).get("timeout"))
    return next((each for each in given if isinstance(each, int | float) and each > 0), None)
