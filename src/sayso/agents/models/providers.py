"""From the name of a model, or its settings, to LangChain's client for it."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from importlib import import_module
from typing import Any

from langchain_core.language_models import BaseChatModel
from pydantic import ValidationError

from sayso.agents.settings import Model
from sayso.errors import ConfigError, quoted, suggest

_TIMEOUT = 600
"""The seconds that a request may take, unless the model's settings give another `timeout`."""
NO_KEY = "none"
"""Takes the place of a key for a server that was given none, because the clients insist on one."""


@dataclass(frozen=True)
class _Provider:
    module: str
    client: str
    keys: tuple[str, ...] = ()
    """The variables that hold its key."""
    urls: tuple[str, ...] = ()
    """The variables that point its client at another server."""
    defaults: dict[str, Any] = field(default_factory=dict)


# `requests.request` does the retrying, and the clients' own would multiply it.
_PROVIDERS = {
    "anthropic": _Provider(
        "langchain_anthropic",
        "ChatAnthropic",
        ("ANTHROPIC_API_KEY",),
        ("ANTHROPIC_BASE_URL", "ANTHROPIC_API_URL"),
        {"max_retries": 0, "timeout": _TIMEOUT},
    ),
    "openai": _Provider(
        "langchain_openai",
        "ChatOpenAI",
        ("OPENAI_API_KEY",),
        ("OPENAI_BASE_URL", "OPENAI_API_BASE"),
        {"max_retries": 0, "timeout": _TIMEOUT, "stream_usage": True, "require_finish_signal": True},
    ),
    "google": _Provider(
        "langchain_google_genai",
        "ChatGoogleGenerativeAI",
        ("GOOGLE_API_KEY", "GEMINI_API_KEY"),
        defaults={"max_retries": 1, "timeout": _TIMEOUT},  # it counts the first attempt
    ),
    "ollama": _Provider("langchain_ollama", "ChatOllama"),
}


def describe(model: object) -> tuple[str, bool]:
    """The model's name, and whether it is an offline one. This needs no key and no extra."""
    if isinstance(model, str | Mapping):
        return str(model if isinstance(model, str) else model.get("name", "")).strip(), False
    name = getattr(model, "model_name", None) or getattr(model, "model", None) or getattr(model, "name", None)
    return str(name or type(model).__name__), getattr(model, "offline", False) is True


def resolve(model: Model) -> BaseChatModel:
    """The client for `provider:name`, or for a table with that as its `name`. Raises a one-line `ConfigError`."""
    if isinstance(model, BaseChatModel):
        return model
    if not isinstance(model, str | Mapping):
        raise ConfigError(
            f'A model is a name such as "openai:gpt-6.2-sol" or a LangChain chat model, not a {type(model).__name__}.'
        )
    label = describe(model)[0]
    settings = {} if isinstance(model, str) else {key: value for key, value in model.items() if key != "name"}
    try:
        return _connect(label, settings)
    except ConfigError as error:
        raise ConfigError(f"Model {quoted(label)}: {error.message}") from error.__cause__


def _connect(label: str, settings: dict[str, Any]) -> BaseChatModel:
    prefix, _, name = (part.strip() for part in label.partition(":"))
    prefix = prefix.lower().removesuffix("_genai")  # LangChain's name for Google
    if not name:
        raise ConfigError(
            f'write it as provider:name, such as "openai:gpt-6.2-sol". Providers: {", ".join(_PROVIDERS)}.'
        )
    if (provider := _PROVIDERS.get(prefix)) is None:
        raise ConfigError(f"there is no provider {quoted(prefix)}.{suggest(prefix, _PROVIDERS)}")
    try:
        client: type[BaseChatModel] = getattr(import_module(provider.module), provider.client)
    except ImportError as error:
        raise ConfigError(f"its client is not installed. Run: pip install 'sayso[{prefix}]'") from error

    if prefix == "ollama":  # its client takes a timeout only among the options of its HTTP library
        options, timeout = settings.get("client_kwargs", {}), settings.pop("timeout", _TIMEOUT)
        settings["client_kwargs"] = (
            {"timeout": timeout, **options} if isinstance(options, Mapping) else options
        )
    spellings = {each: key for key, it in client.model_fields.items() for each in (key, it.alias) if each}
    for key in settings:
        if key not in spellings or spellings[key] == spellings["model"]:
            raise ConfigError(f"there is no setting {quoted(key)}.{suggest(key, spellings.keys() - {key})}")
    url = settings.get("base_url")
    if prefix != "ollama" and url and isinstance(url, str) and "://" not in url:  # Ollama's client adds it
        raise ConfigError("its base_url has to start with http:// or https://.")
    given = {spellings[key] for key in settings}
    defaults = {key: value for key, value in provider.defaults.items() if spellings[key] not in given}
    if provider.keys and spellings["api_key"] not in given and not settings.get("vertexai"):
        has_key = any(os.environ.get(each, "").strip() for each in provider.keys)
        # The provider's key is never sent to a server that only a file names.
        if spellings["base_url"] in given or (not has_key and any(map(os.environ.get, provider.urls))):
            defaults["api_key"] = NO_KEY
        elif not has_key:
            raise ConfigError(f"it needs a key. Set {provider.keys[0]}.")
    try:
        return client(**{"model": name, **defaults, **settings})
    except ValidationError as error:  # its own text would quote the settings, and the key with them
        problems = (
            f"{'.'.join(map(str, each['loc'])) or 'settings'}: {each['msg']}" for each in error.errors()
        )
        raise ConfigError(" ".join("; ".join(problems).split())) from None
