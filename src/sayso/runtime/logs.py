"""Logging for `sayso runner` and `sayso serve`. It names ids and statuses, and never inputs, arguments or results."""

import json
import logging
import sys
import traceback
from contextlib import AbstractContextManager
from datetime import UTC, datetime
from typing import Any, Literal

from sayso.ledger import Ledger
from sayso.ledger.signals import OWN, EventSignal

logger = logging.getLogger("sayso")

Format = Literal["json", "text"]
Level = Literal["debug", "info", "warning", "error"]

_FIELDS = ("event", "run", "status")


class _Formatter(logging.Formatter):
    def __init__(self, format: Format) -> None:
        super().__init__()
        self._format = format

    def format(self, record: logging.LogRecord) -> str:
        line: dict[str, Any] = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
        }
        line |= {name: getattr(record, name) for name in _FIELDS if hasattr(record, name)}
        # An exception's text often quotes the value at fault, so only its type and its place are told.
        if record.exc_info and (error := record.exc_info[1]):
            frames = traceback.extract_tb(error.__traceback__)
            line |= {"error": type(error).__name__, "at": [f"{it.filename}:{it.lineno}" for it in frames]}
        if self._format == "json":
            return json.dumps(line, default=str)
        message = line["message"] if line["message"].isprintable() else json.dumps(line["message"])
        cause = f" ({' at '.join([line['error'], *line['at'][-1:]])})" if "error" in line else ""
        return f"{line['time']} {line['level']:7} {message}{cause}"


def configure(format: Format | None = None, level: Level = "info") -> None:
    """Send all logging to stderr, a line to a record: as text in a terminal, and otherwise as JSON.

    Other libraries are logged from `warning` up, because below that they quote requests and URLs.
    """
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter(format or ("text" if sys.stderr.isatty() else "json")))
    logging.basicConfig(handlers=[handler], level="ERROR" if level == "error" else "WARNING", force=True)
    logging.captureWarnings(True)
    logger.setLevel(level.upper())


def changes(ledger: Ledger) -> AbstractContextManager[object]:
    """Inside the block, log each change of status that this process commits."""
    return ledger.signals.watch(OWN, _log)


def _log(event: EventSignal) -> bool:
    if event.status:
        level = logging.WARNING if event.status in ("failed", "unknown") else logging.INFO
        subject = "Run" if event.type == "run" else f"A {event.type} of run"
        fields = {"event": event.type, "run": event.run, "status": event.status}
        logger.log(level, "%s %s is %s.", subject, event.run, event.status, extra=fields)
    return False  # so that the watch, which nobody reads, keeps nothing
