"""Puts prompts, arguments and results into spans, if that is asked for, with a mask on each sensitive value."""

import json
import os
import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from sayso.limits import mend
from sayso.masking.secrets import Secrets
from sayso.tools.results import to_json
from sayso.tracing.context import is_on

if TYPE_CHECKING:
    from opentelemetry.trace import Span

_SETTING = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"


def is_wanted() -> bool:
    return is_on() and os.environ.get(_SETTING, "").strip().lower() in ("true", "span_only", "span_and_event")


def add(span: "Span", name: str, masked: Any) -> None:
    """An attribute cannot hold an object, so the conventions ask for JSON text."""
    span.set_attribute(name, mend(json.dumps(masked, ensure_ascii=False)))


class Masker:
    """Masks the content of one thread's spans.

    It begins with the secrets that the ledger has. A span can end before the ledger knows a new one, as the
    request that proposes a call does. So it also learns from all that it is given.
    """

    def __init__(self, secrets: Secrets | None) -> None:
        self._secrets = secrets

    def include(self, arguments: Iterable[str], patterns: Iterable[str]) -> None:
        """Add what a policy calls sensitive, which a thread that is older than that setting does not know yet."""
        known = self._secrets or Secrets()
        self._secrets = replace(
            known,
            arguments=tuple(dict.fromkeys([*known.arguments, *arguments])),
            patterns=tuple(dict.fromkeys([*known.patterns, *patterns])),
        )

    def hide(self, value: Any) -> Any:
        """Any value as JSON, with its masks."""
        value = to_json(value, keep_iterators=True)
        if self._secrets is None:
            return value
        secrets = self._secrets = self._secrets.knowing(value)
        return secrets.hide(value)

    def hide_fields(self, text: str) -> Any:
        """A text that may spell an object, as a result does. If its fields cannot be read, all of it is masked."""
        with suppress(ValueError, RecursionError):
            if isinstance(parsed := json.loads(text), dict | list):
                return self.hide(parsed)
        names = [name.rpartition(".")[2] for name in self._secrets.arguments] if self._secrets else []
        has_field = any(re.search(rf'"{re.escape(name)}"\s*:', text, re.IGNORECASE) for name in names)
        return "[masked]" if has_field else self.hide(text)
