"""What sayso raises. Each error names the thing, the cause and the way out, and carries a stable `code`."""

import json
from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from typing import Any


class SaysoError(Exception):
    """The base of every error. `fields` maps the dotted path of a bad value to what is wrong with it."""

    code = "error"

    def __init__(self, message: str, *, code: str | None = None, fields: Mapping[str, str] | None = None):
        super().__init__(message)
        self.message = message
        self.code = code or self.code
        self.fields = dict(fields or {})

    def to_json(self) -> dict[str, Any]:
        return {"code": self.code, "message": self.message, "fields": self.fields}


class ConfigError(SaysoError):
    """An agent, a policy, a model or `sayso.toml` cannot be loaded as written."""

    code = "config"


class Invalid(SaysoError):
    """An input, an argument or a decision is malformed or past a limit. Nothing was changed."""

    code = "invalid"


class NotFound(SaysoError):
    """No agent, thread, run or pause goes by that name or id."""

    code = "not_found"


class Conflict(SaysoError):
    """The request came too late or too early, for example because someone else decided first."""

    code = "conflict"


class Forbidden(SaysoError):
    """This person may not do this."""

    code = "forbidden"


class TooMany(SaysoError):
    """A caller is past a limit on its rate or on its open calls. Nothing was changed."""

    code = "too_many"

    def __init__(self, message: str, *, retry_after: int = 1, **more: Any):
        super().__init__(message, **more)
        self.retry_after = retry_after
        """Seconds after which it is worth trying again."""


class LedgerError(SaysoError):
    """The ledger cannot be opened, read or written. Nothing runs meanwhile."""

    code = "ledger"


class UnknownOutcome(SaysoError):
    """Raised by a tool that cannot tell whether its effect happened. A person then decides."""

    code = "unknown_outcome"


def wrong(setting: str, problem: str) -> ConfigError:
    return ConfigError(f"{setting}: {problem}", fields={setting: problem})


def quoted(name: object) -> str:
    """A name as it appears in a message: in quotes, with control characters escaped, and cut if long."""
    text = str(name)
    return json.dumps(text if len(text) <= 80 else text[:80] + "…", ensure_ascii=not text.isprintable())


def suggest(name: str, known: Iterable[str]) -> str:
    """A sentence, with a leading space, that offers the nearest known name or else lists them."""
    names = {each.casefold(): each for each in sorted(known)}
    if nearest := get_close_matches(name[:200].casefold(), names, n=1):
        return f" Did you mean {quoted(names[nearest[0]])}?"
    listed = ", ".join(list(names.values())[:20]) + (", …" if len(names) > 20 else "")
    return f" Choose from: {listed}." if names else ""
