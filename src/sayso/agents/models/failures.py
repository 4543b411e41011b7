"""Reads the error of a failed request: whether to try again and when, or what the provider refused in it."""

import re
import time
from collections.abc import Iterator
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any, Literal
from urllib.parse import urlsplit

from langchain_core.exceptions import ContextOverflowError, ModelError
from pydantic import SecretStr

from sayso.agents.models.dialects import address_in
from sayso.agents.models.providers import NO_KEY

Refused = Literal["length", "binding", "reasoning", "images"]
"""What a provider refused in a conversation. `binding` is Claude's thinking after the text before it changed."""

_REFUSALS: dict[Refused, str] = {
    "length": r"context[ _](length|size|window|limit)|maximum model length|prompt is too long|request_too_large"
    # OpenAI has the same code for a tool's description or a call's id, which trimming would not shorten.
    r"|\.(content|output|text)\W+string too long",
    "binding": r"bound to a different conversation|prefix_mismatch_behavior",
    "reasoning": r"signature.{1,8}thinking|data.{1,8}redacted_thinking|invalid_encrypted_content"
    r"|item with id .{1,2}rs_\w+.{1,2} not found",
    "images": r"image|multimodal",
}
_PASSING_IN_A_STREAM = re.compile(
    r"overloaded|rate_limit|\b(api|server|timeout)_error|service_unavailable|slow_down", re.IGNORECASE
)


def _with_causes(error: BaseException | None) -> Iterator[Any]:
    while error is not None:
        yield error
        error = error.__cause__


def _kinds(error: BaseException) -> set[str]:
    """The names of the error's classes. The clients are built on three HTTP libraries, which may not be installed."""
    return {kind.__name__ for kind in type(error).__mro__}


def _status(error: BaseException) -> int | None:
    """The HTTP status of the refusal. An error that came in the middle of a stream may have none."""
    given = (getattr(each, name, None) for each in _with_causes(error) for name in ("status_code", "code"))
    return next((int(str(each)) for each in given if re.fullmatch(r"[45][0-9][0-9]", str(each))), None)


def _header(error: BaseException, name: str) -> str:
    found = (getattr(getattr(each, "response", None), "headers", None) for each in _with_causes(error))
    return next((str(headers[name]) for headers in found if headers and name in headers), "")


def refused_part(error: Exception) -> Refused | None:
    """What would have to change in the conversation for the provider to take it, if the error says so."""
    status, text = _status(error), str(error).lower()
    if status == 429:  # Google's client takes some rate limits for a full context
        return None
    if isinstance(error, ContextOverflowError) or status == 413:
        return "length"
    if status in (401, 403) or (is_passing(error) and not re.search("not support|exceed", text)):
        return None  # llama.cpp answers 500 to an image that it does not support
    return next((part for part, words in _REFUSALS.items() if re.search(words, text)), None)


def is_passing(error: Exception) -> bool:
    """Whether the same request may well succeed in a moment."""
    if any(isinstance(it, RuntimeError) and "event loop" in str(it).lower() for it in _with_causes(error)):
        return True  # the client took a connection of another event loop, and has dropped it since
    if (advice := _header(error, "x-should-retry")) in ("true", "false"):
        return advice == "true"
    if getattr(error, "code", None) == "insufficient_quota":  # OpenAI's 429 for an account with no credit
        return False
    if status := _status(error):
        return status in (408, 409, 429) or status >= 500
    if isinstance(error, ModelError):
        return error.is_retryable
    if _kinds(error) & {"TransportError", "ClientConnectionError", "ClientPayloadError", "ResponseError"}:
        return True  # `ResponseError` is Ollama's, in a stream
    said = f"{error} {getattr(error, 'body', '')}"
    return isinstance(error, TimeoutError | ConnectionError) or bool(_PASSING_IN_A_STREAM.search(said))


def asked_wait(error: Exception) -> float | None:
    """The seconds that the provider asks for before another attempt, if it names any."""
    number = r"([0-9]{1,12}(?:\.[0-9]+)?)"
    for name, per_second in (("retry-after-ms", 1000), ("retry-after", 1)):
        if re.fullmatch(number, value := _header(error, name).strip()):
            return float(value) / per_second
    with suppress(ValueError):
        return max(0, parsedate_to_datetime(_header(error, "retry-after")).timestamp() - time.time())
    # Google puts it in the body. So does OpenAI once a stream has begun.
    if found := re.search(rf"(?:retryDelay\W+|try again in ){number}(m?s)\b", str(error)):
        return float(found[1]) / (1000 if found[2] == "ms" else 1)
    return None


def cause(error: Exception, client: object) -> str:
    """The error on one line, and what to look at. The key is left out: some servers quote it as they refuse it."""
    text = f"{type(error).__name__}: {error}"
    for value in vars(client).values():
        if isinstance(value, SecretStr) and len(secret := value.get_secret_value().strip()) >= 8:
            text = text.replace(secret, "[key]")
    text = re.sub(r"(?<=://)[^/\s@]+@", "", text)
    line = " ".join(text.split())[:1000].rstrip(".: ")
    return f"{line}. {_advice(error, client)}".rstrip()


def _advice(error: Exception, client: object) -> str:
    """What to look at after the commonest mistakes in setting a model up."""
    status, settings = _status(error), vars(client)
    if any(_kinds(each) & {"ConnectError", "ClientConnectorError"} for each in _with_causes(error)):
        host = urlsplit(address_in(settings) or "").netloc.rpartition("@")[2]
        return f"Check that the model's server{host and f' at {host}'} is running and can be reached."
    if status in (401, 403):
        if SecretStr(NO_KEY) in (each for each in settings.values() if isinstance(each, SecretStr)):
            return "No key was sent to this server. If it needs one, add `api_key` to the model's settings."
        return "Check the key, and that it may use this model."
    return "Check the model's name, and its `base_url` if it has one." if status == 404 else ""
